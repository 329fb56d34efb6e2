import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_experiments.library import tomography
from qiskit_ibm_runtime import Sampler

from qstkit import circuits
from qstkit.experiment import MitigatedStateTomography, StateTomography, read_counts
from tests.support import fake_service, providers
from tests.support.fake_service import ibm  # noqa: F401

CIRCUIT = circuits.random(2, seed=7)


def get_values(data, name):
    return data.analysis_results(name, dataframe=True)


class DriftingBackend(providers.MinimalBackend):
    """Qubit 0 starts with a rotation that grows by 1e-4 rad with each shot."""

    max_circuits, max_shots, elapsed_shots = None, 1000, 0

    def transform_circuit(self, circuit, shots):
        rotation = QuantumCircuit(1)
        rotation.ry(1e-4 * self.elapsed_shots, 0)
        self.elapsed_shots += shots
        return circuit.compose(rotation, [0], front=True)


def test_hardware_runs_shuffled_passes_that_reveal_drift():
    backend = DriftingBackend()
    data = StateTomography(CIRCUIT).run(backend, shots=1000, backend_run=True).block_for_results()
    counts = read_counts(data)
    assert (counts.passes.shots == 100).all() and counts.passes.drift.detected
    orders = np.reshape([circuit.metadata["m_idx"] for circuit in backend.submitted[0]], (10, -1))
    assert len(np.unique(orders, axis=0)) > 5
    assert get_values(data, "state_fidelity").high.iloc[0] < 0.95


@pytest.mark.parametrize(("twirled", "shots"), [(False, 500), (True, 512)])
def test_passes_on_the_service_add_no_shots(ibm, twirled, shots):  # noqa: F811
    experiment = MitigatedStateTomography(circuits.random(1, seed=0), ibm.backend)
    experiment.set_experiment_options(passes=2)
    experiment.analysis.set_options(fitter="linear_inversion")
    sampler = Sampler(ibm.backend, options={"twirling": {"enable_measure": twirled}})
    data = experiment.run(sampler=sampler, shots=500).block_for_results()
    counts = read_counts(data)
    assert counts.passes.shots.tolist() == [[shots / 2] * 2] * 3 and len(ibm.jobs) == 1
    assert np.allclose(counts.readout.matrices.sum(), fake_service.READOUT[0].sum())
    assert get_values(data, "state_fidelity").value.iloc[0] > 0.93
    assert sampler.options.twirling.num_randomizations == "auto"


def test_conditioning_on_all_qubits_leaves_the_probabilities():
    data = StateTomography(CIRCUIT).run(AerSimulator(), seed_simulator=0).block_for_results()
    tables = []
    for analysis in (tomography.StateTomographyAnalysis(), data.experiment.analysis):
        result = analysis.run(data, conditional_measurement_indices=True).block_for_results()
        keys = ["conditional_measurement_index", "conditional_measurement_outcome"]
        tables.append(get_values(result, "state").sort_values(keys))
    assert len(tables[1]) == 36 and all(state.data == [[1]] for state in tables[1].value)
    assert np.allclose(*(table.conditional_probability.astype(float) for table in tables))


class LabellingAnalysis(tomography.StateTomographyAnalysis):
    def _run_analysis(self, experiment_data):
        results, figures = super()._run_analysis(experiment_data)
        results[0].extra["label"] = "custom"
        return results, figures


def test_a_custom_analysis_is_mitigated():
    backend = AerSimulator(noise_model=providers.MinimalBackend().noise_model)
    experiment = MitigatedStateTomography(CIRCUIT, analysis=LabellingAnalysis())
    experiment.analysis.set_options(unmitigated_fit=True)
    data = experiment.run(backend, seed_simulator=0).block_for_results()
    fidelities = get_values(data, "state_fidelity").set_index("mitigated").value
    assert fidelities[True] > 0.97 and fidelities[False] < 0.9
    assert get_values(data, "state").label.tolist() == ["custom"] * 2
