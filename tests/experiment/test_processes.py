"""Process tomography in Qiskit Experiments, against its own results and Qiskit's algebra."""

import json

import numpy as np
import pytest
from qiskit import QuantumCircuit, quantum_info
from qiskit.circuit.library import UGate
from qiskit_aer import AerSimulator, noise
from qiskit_experiments import library
from qiskit_experiments.framework import ExperimentDecoder, ExperimentEncoder
from qiskit_experiments.library.tomography import basis
from qiskit_ibm_runtime.fake_provider import FakeVigoV2

import qstkit
from qstkit import experiment
from tests.support import channels

DAMPING = channels.create_damping(0.1).tensor(channels.create_damping(0.02))
CIRCUIT = QuantumCircuit(2)
CIRCUIT.u(0.4, 0.9, 0.2, 0)
CIRCUIT.sx(1)
CIRCUIT.cx(0, 1)
CHANNEL = quantum_info.Kraus(CIRCUIT).compose(DAMPING)
TETRAHEDRON = basis.LocalPreparationBasis(
    "tetrahedron", [UGate(1.9106 * (k > 0), 2.0944 * k, 0) for k in range(4)]
)


def run_experiment(tomography, has_readout_error=False, shots=4000):
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(noise.QuantumError(DAMPING), "cx")
    if has_readout_error:
        model.add_all_qubit_readout_error([[0.98, 0.02], [0.06, 0.94]])
    backend = AerSimulator(noise_model=model, seed_simulator=0)
    data = tomography.run(backend, shots=shots, backend_run=True).block_for_results()
    assert not data.errors()
    return data, data.analysis_results(dataframe=True)


def get_values(results, name):
    return list(results[results.name == name].value)


@pytest.mark.parametrize("states", [basis.Pauli6PreparationBasis(), TETRAHEDRON])
def test_fitter_inside_the_original_experiment(states):
    tomography = library.ProcessTomography(CIRCUIT, preparation_basis=states)
    tomography.analysis.set_options(fitter=experiment.Fitter())
    data, results = run_experiment(tomography)
    (choi,) = get_values(results, "state")
    assert choi.is_cptp() and channels.compute_choi_fidelity(choi, CHANNEL) > 0.99
    fit = qstkit.reconstruct(qstkit.load(data))
    assert fit.fitted_fidelity() == pytest.approx(
        *get_values(results, "process_fidelity"), abs=1e-3
    )


def test_fitter_inside_the_original_mitigated_experiment():
    tomography = library.MitigatedProcessTomography(CIRCUIT)
    tomography.analysis.set_options(fitter=experiment.Fitter())
    (fidelity,) = get_values(run_experiment(tomography, True, 8000)[1], "process_fidelity")
    assert fidelity == pytest.approx(quantum_info.process_fidelity(DAMPING), abs=0.02)


def test_conditional_outcomes_get_lossy_fits():
    circuit = QuantumCircuit(1, 1)
    circuit.s(0)
    circuit.measure(0, 0)
    tomography = library.ProcessTomography(circuit, conditional_circuit_clbits=True)
    tomography.analysis.set_options(fitter=experiment.Fitter())
    for outcome, choi in enumerate(get_values(run_experiment(tomography)[1], "state")):
        assert np.abs(choi.data / 2 - np.diag(np.eye(4)[3 * outcome])).max() < 0.03


def test_drop_in_has_the_original_results_with_an_interval():
    (_, ours), (_, theirs) = (
        run_experiment(module.ProcessTomography(CIRCUIT)) for module in (experiment, library)
    )
    assert list(ours.name) == list(theirs.name) and get_values(ours, "trace_preserving") == [True]
    (choi,), row = get_values(ours, "state"), ours[ours.name == "process_fidelity"].iloc[0]
    assert channels.compute_choi_fidelity(choi, CHANNEL) > 0.99
    assert abs(row.value - quantum_info.process_fidelity(DAMPING)) < 3 * row.error < 0.015
    assert row.low < row.value < row.high and row.quality == "good"


def test_mitigated_drop_in_measures_a_reference():
    tomography = experiment.MitigatedProcessTomography(CIRCUIT)
    tomography.analysis.set_options(unmitigated_fit=True)
    data, results = run_experiment(tomography, True)
    corrected, raw = get_values(results, "process_fidelity")
    assert corrected == pytest.approx(quantum_info.process_fidelity(DAMPING), abs=0.015)
    assert raw < corrected - 0.08
    counts = experiment.read_counts(data)
    assert counts.reference.shots.sum() == 72 * 4000 and counts.readout is not None
    assert qstkit.reconstruct(counts).fidelity().value == pytest.approx(corrected)
    assert len(tomography.circuits()) == len(data.data()) == tomography.plan(shots=1).executions
    restored = json.loads(json.dumps(tomography, cls=ExperimentEncoder), cls=ExperimentDecoder)
    assert type(restored) is type(tomography)


def test_drop_in_on_a_device_with_other_input_and_output_qubits():
    circuit = QuantumCircuit(2)
    circuit.t(0)
    circuit.swap(0, 1)
    options = {"measurement_indices": [1], "preparation_indices": [0], "physical_qubits": [0, 2]}
    tomography = experiment.MitigatedProcessTomography(circuit, FakeVigoV2(), **options)
    data = tomography.run(shots=4000, seed_simulator=0).block_for_results()
    (choi,) = get_values(data.analysis_results(dataframe=True), "state")
    assert channels.compute_choi_fidelity(choi, quantum_info.Operator(np.diag([1, 1j**0.5]))) > 0.93
    assert data.figure(0).figure.axes[0].get_title() == "Pauli transfer matrix"
