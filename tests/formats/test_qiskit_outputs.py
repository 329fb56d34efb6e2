"""Results that Qiskit, Qiskit Runtime and Qiskit Experiments produce, live and saved."""

import json
import sys

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.primitives import StatevectorSampler
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError
from qiskit_experiments.framework import ExperimentEncoder, ParallelExperiment
from qiskit_experiments.library import MitigatedStateTomography, StateTomography
from qiskit_ibm_runtime import RuntimeEncoder

import qstkit
from qstkit import DataError
from qstkit.experiment import read_counts

SETTINGS = ["ZZ", "XZ"]
EXPECTED = {"ZZ": {"01": 20}, "XZ": {"10": 20}}


def create_circuits(width=2, qubits=(0, 1)):
    circuits = [QuantumCircuit(width) for _ in qubits]
    for circuit, qubit in zip(circuits, qubits, strict=True):
        circuit.x(qubit)
        circuit.measure_all()
    return circuits


@pytest.mark.parametrize(("width", "qubits"), [(2, None), (11, [9, 3])])
def test_results_as_objects_and_as_files(load_text, width, qubits):
    circuits = create_circuits(width, qubits or (0, 1))
    options = {"settings": SETTINGS, "measured_bits": qubits}
    result = AerSimulator().run(circuits, shots=20).result()
    sampled = StatevectorSampler().run(circuits, shots=20).result()
    for source in (result, result.to_dict(), result.get_counts(), sampled):
        assert qstkit.load(source, **options).to_dict() == EXPECTED
    samples = [[hex(int(bits, 2)) for bits in pub.data.meas.get_bitstrings()] for pub in sampled]
    service = {"results": [{"data": {"c": {"samples": s, "num_bits": width}}} for s in samples]}
    for text in (
        json.dumps(result.to_dict(), default=str),
        json.dumps(result, cls=RuntimeEncoder),
        json.dumps(result.get_counts()),
        repr(result.get_counts()),
        json.dumps(sampled, cls=RuntimeEncoder),
        json.dumps(service),
    ):
        assert load_text(text, "a.json", **options).to_dict() == EXPECTED
    for source in (result, sampled) if qubits else ():
        with pytest.raises(DataError, match="--measured-bits 3,9"):
            qstkit.load(source, settings=SETTINGS)


def test_circuits_that_ignis_named():
    circuits = create_circuits()
    circuits[0].name, circuits[1].name = "('Z', 'Z')", "('Z', 'X')"
    assert qstkit.load(AerSimulator().run(circuits, shots=20).result()).to_dict() == EXPECTED


def run_experiment(experiment):
    noise = NoiseModel()
    noise.add_all_qubit_readout_error(ReadoutError([[0.95, 0.05], [0.1, 0.9]]))
    backend = AerSimulator(noise_model=noise)
    return experiment.run(backend, analysis=None, shots=100, seed_simulator=1).block_for_results()


@pytest.mark.parametrize("experiment_class", [StateTomography, MitigatedStateTomography])
def test_experiment_data_live_and_saved(load_text, experiment_class):
    circuit = QuantumCircuit(2)
    circuit.rx(1, 0)
    data = run_experiment(experiment_class(circuit))
    expected = read_counts(data)
    assert qstkit.load(data).circuit == expected.circuit
    saved = load_text(json.dumps(data, cls=ExperimentEncoder), "a.json")
    assert saved.to_dict() == expected.to_dict()
    assert (saved.readout is None) == (experiment_class is StateTomography)
    assert saved.readout is None or np.array_equal(
        saved.readout.matrices, expected.readout.matrices
    )


def test_parallel_experiments_are_samples(load_text):
    flipped = QuantumCircuit(1)
    flipped.x(0)
    parts = [
        StateTomography(c, physical_qubits=[q]) for q, c in enumerate([QuantumCircuit(1), flipped])
    ]
    text = json.dumps(run_experiment(ParallelExperiment(parts)), cls=ExperimentEncoder)
    with pytest.raises(DataError, match="2 samples"):
        load_text(text, "a.json")
    samples = load_text(text, "a.json", all_samples=True)
    assert [data.to_dict()["Z"]["0"] > 50 for data in samples.values()] == [True, False]


def test_a_module_that_a_file_names_is_not_imported(tmp_path, monkeypatch, load_text):
    (tmp_path / "named_module.py").write_text("class Payload: pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    named = {"__type__": "type", "__value__": {"name": "Payload", "module": "named_module"}}
    rows = [{"counts": {"0": 5}, "metadata": {"m_idx": [0], "extra": named}}]
    content = {"class": named, "settings": {"_result_data": rows}}
    counts = load_text(json.dumps({"__type__": "object", "__value__": content}), "a.json")
    assert counts.to_dict() == {"Z": {"0": 5}}
    assert "named_module" not in sys.modules
