"""Contracts with the private attributes of Qiskit's packages, checked through public behaviour."""

import ast
from pathlib import Path

import pytest
from qiskit import QuantumCircuit, transpile
from qiskit_aer import AerSimulator
from qiskit_aer import noise as aer
from qiskit_experiments.framework import BaseAnalysis
from qiskit_ibm_runtime import Batch, IBMBackend, Session
from qiskit_ibm_runtime.fake_provider import FakeVigoV2

import qstkit
from qstkit.circuits import qiskit_internals as internals
from qstkit.experiment import StateTomography

FLIP = aer.pauli_error([("X", 1)])
DAMPING = aer.amplitude_damping_error(0.3)
INVERTED_READOUT = aer.ReadoutError([[0, 1], [1, 0]])


def run_identities(model):
    circuit = QuantumCircuit(3)
    circuit.id(range(3))
    circuit.measure_all()
    return AerSimulator(noise_model=model).run(circuit, shots=10).result().get_counts()


def test_append_unchecked():
    source = qstkit.circuits.w(3)
    circuit = source.copy_empty_like()
    internals.append_unchecked(circuit, source.data)
    assert circuit == source


def test_set_layout():
    layout = transpile(QuantumCircuit(2), FakeVigoV2(), initial_layout=[3, 1]).layout
    internals.set_layout(circuit := QuantumCircuit(5), layout)
    assert circuit.layout.final_index_layout() == [3, 1]


@pytest.mark.parametrize("mode", [Session, Batch])
def test_get_session_backend(mode):
    backend = FakeVigoV2()
    assert internals.get_session_backend(mode(backend)) is backend


def test_get_backend_instance():
    fake = FakeVigoV2()
    backend = IBMBackend(fake.configuration(), service=None, api_client=None, instance="crn:test")
    assert internals.get_backend_instance(backend) == "crn:test"
    assert internals.get_backend_instance(fake) is None


def test_set_job_backend():
    job, backend = AerSimulator().run(QuantumCircuit(1)), FakeVigoV2()
    internals.set_job_backend(job, backend)
    assert job.backend() is backend


def test_tomography_experiment_attributes():
    tomography = pytest.importorskip("qiskit_experiments.library.tomography")
    circuit, basis = qstkit.circuits.w(3), tomography.basis.PauliMeasurementBasis()
    experiment = tomography.StateTomography(
        circuit, measurement_basis=basis, measurement_indices=[2, 0]
    )
    assert internals.get_prepared_circuit(experiment) == circuit
    assert internals.get_measured_indices(experiment) == (2, 0)
    assert internals.get_measurement_basis(experiment) is basis


def test_set_analysis_results_gives_the_table_of_the_framework():
    experiment = StateTomography(qstkit.circuits.w(2))
    data = experiment.run(AerSimulator(), analysis=None, shots=50).block_for_results()
    analysis, options = experiment.analysis, {"extra": {"run": [1, 2]}, "plot": False}
    runs = BaseAnalysis.run(analysis, data.copy(), **options), analysis.run(data.copy(), **options)
    expected, table = (
        run.block_for_results().analysis_results(dataframe=True, columns="all") for run in runs
    )
    assert table.dtypes.equals(expected.dtypes) and table.index.dtype == expected.index.dtype
    assert list(table.index) == [result_id[:8] for result_id in table.result_id]
    assert set(table.experiment_id) == {runs[1].experiment_id}
    for column in table.columns.drop(["result_id", "experiment_id", "created_time"]):
        assert list(map(repr, table[column])) == list(map(repr, expected[column])), column
    runs[1].add_analysis_results(name="later", value=1, other=2)
    assert len(runs[1].analysis_results(dataframe=True)) == len(table) + 1 == 4


def test_has_device_target():
    assert internals.has_device_target(AerSimulator.from_backend(FakeVigoV2()))
    assert not internals.has_device_target(AerSimulator(noise_model=aer.NoiseModel()))


def test_local_errors_have_precedence_over_default_errors():
    model = aer.NoiseModel()
    model.add_all_qubit_quantum_error(FLIP, "id")
    model.add_quantum_error(DAMPING, "id", [1], warnings=False)
    assert run_identities(model) == {"101": 10}
    errors = [internals.get_quantum_error(model, "id", (qubit,)) for qubit in range(3)]
    assert errors == [FLIP, DAMPING, FLIP]
    assert internals.get_quantum_error(model, "x", (0,)) is None


def test_readout_errors():
    model, local = aer.NoiseModel(), aer.ReadoutError([[1, 0], [0.5, 0.5]])
    assert internals.get_readout_error(model, (0,)) is None
    model.add_all_qubit_readout_error(INVERTED_READOUT)
    model.add_readout_error(local, [0], warnings=False)
    assert run_identities(model) == {"110": 10}
    assert internals.get_readout_error(model, (0,)) == local
    assert internals.get_readout_error(model, (2,)) == INVERTED_READOUT
    assert internals.list_joint_readout_qubits(model) == []
    model.add_readout_error(joint := local.tensor(INVERTED_READOUT), [2, 1], warnings=False)
    assert internals.list_joint_readout_qubits(model) == [(2, 1)]
    assert internals.get_readout_error(model, (2, 1)) == joint


def test_has_noise_passes():
    assert internals.has_noise_passes(aer.NoiseModel.from_backend(FakeVigoV2()))
    assert not internals.has_noise_passes(aer.NoiseModel())


def test_restrict_noise_model():
    model = aer.NoiseModel()
    model.add_quantum_error(FLIP, "id", [0])
    model.add_quantum_error(FLIP, "id", [1])
    model.add_readout_error(INVERTED_READOUT, [2])
    assert run_identities(internals.restrict_noise_model(model, {0})) == {"001": 10}
    assert run_identities(model) == {"111": 10}


def list_private_attributes(path):
    """Return the private attributes that a module reads on other objects and does not define."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    return {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and ast.unparse(node.value) != "self"
    } - {node.name for node in nodes if isinstance(node, ast.FunctionDef)}


def test_no_other_module_accesses_these_attributes():
    adapter = Path(internals.__file__)
    names = list_private_attributes(adapter) | {"_instance", "_meas_circ_basis"}
    names.remove("_data")  # fits have one too; the table is reached only by `_analysis_results`
    assert "_local_quantum_errors" in names
    for path in set(Path(qstkit.__file__).parent.rglob("*.py")) - {adapter}:
        assert not names & list_private_attributes(path), path


def test_noise_passes_add_relaxation_to_a_delay():

    circuit = QuantumCircuit(1)
    circuit.delay(1600, 0)
    noisy = internals.apply_noise_passes(aer.NoiseModel.from_backend(FakeVigoV2()), circuit)
    assert set(noisy.count_ops()) == {"delay", "quantum_channel"}
    assert internals.apply_noise_passes(aer.NoiseModel(), circuit) is circuit
