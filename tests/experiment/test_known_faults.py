"""Regression tests for faults of Qiskit Experiments that the drop-in must not have."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.quantum_info import Statevector, state_fidelity
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_experiments.framework import ExperimentData
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.fake_provider import FakeSherbrooke

import qstkit
from qstkit import circuits
from qstkit.experiment import MitigatedStateTomography, StateTomography, read_counts
from tests.support import dense, fake_service
from tests.support.experiments import (
    create_line_backend,
    get_first_result,
    run_experiment,
    wait_for_results,
)
from tests.support.fake_service import ibm as ibm


def disable_plots(experiment):
    experiment.analysis.set_options(plot=False)
    return experiment


def test_routing_is_the_same_for_all_settings_and_mitigation_follows_it():
    circuit = QuantumCircuit(4)
    circuit.ry(2, 0)
    circuit.cx(0, [1, 2, 3])
    circuit.x(2)
    experiment = disable_plots(MitigatedStateTomography(circuit, create_line_backend(4)))
    maps = {
        tuple(
            submitted.find_bit(step.qubits[0]).index
            for step in submitted.get_instructions("measure")
        )
        for submitted in experiment._transpiled_circuits()
    }
    assert len(maps) == 1 and sorted(*maps) != list(*maps)
    data = run_experiment(experiment, create_line_backend(4), shots=4000)
    assert get_first_result(data, "state_fidelity").value > 0.985
    assert get_first_result(data, "state_fidelity").fitted_fidelity > 0.985


@pytest.mark.parametrize(("n", "error"), [(3, 0), (2, 0), (2, 0.08)])
@pytest.mark.slow
def test_intervals_cover_the_true_fidelity(n, error):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(error, 2), "cx")
    experiment, true_fidelity = disable_plots(StateTomography(circuits.ghz(n))), 1 - 0.75 * error
    backend = AerSimulator(noise_model=model)
    results = [
        get_first_result(run_experiment(experiment, backend, 1000, seed), "state_fidelity")
        for seed in range(20)
    ]
    assert sum(row.low <= true_fidelity <= row.high + 1e-9 for row in results) >= 17
    assert max(row.high - row.low for row in results) < 0.03


def test_one_seed_does_not_correlate_the_settings():
    circuit = QuantumCircuit(1)
    counts = read_counts(run_experiment(StateTomography(circuit, analysis=None))).to_dict()
    assert counts["X"] != counts["Y"]


def test_a_few_qubits_of_a_wide_circuit():
    wide = disable_plots(StateTomography(circuits.ghz(40), measurement_indices=[3, 39]))
    assert np.allclose(wide.analysis.options.target, np.diag([0.5, 0, 0, 0.5]))
    device = FakeSherbrooke()
    routed = transpile(circuits.ghz(2), device, seed_transpiler=0)
    for indices in (routed.layout.final_index_layout(), None):
        experiment = disable_plots(MitigatedStateTomography(routed, measurement_indices=indices))
        assert get_first_result(run_experiment(experiment, device), "state_fidelity").value > 0.95


def test_a_trailing_measure_all():
    circuit = circuits.ghz(3)
    circuit.measure_all()
    data = run_experiment(disable_plots(StateTomography(circuit)))
    assert (
        state_fidelity(get_first_result(data, "state").value, Statevector(circuits.ghz(3))) > 0.98
    )
    assert get_first_result(data, "state_fidelity").value > 0.98
    assert "3 final measurements were dropped" in " ".join(get_first_result(data, "state").notes)
    assert circuit.count_ops()["measure"] == 3


def test_missing_setting_is_reported():
    data = run_experiment(
        disable_plots(StateTomography(circuits.ghz(2), settings=dense.list_labels(2)[1:]))
    )
    assert get_first_result(data, "state_fidelity").high > 0.99
    assert "XX was not measured" in get_first_result(data, "state").measured
    single_setting = StateTomography(circuits.ghz(2), settings=["ZZ"]).run(AerSimulator())
    assert "UnderdeterminedError" in single_setting.block_for_results().errors()


def test_maximum_likelihood_and_goodness_of_fit():
    def analyze_counts(n, counts):
        data = ExperimentData()
        for index, outcome_counts in counts:
            data.add_data(
                {"counts": outcome_counts, "metadata": {"m_idx": index, "clbits": [*range(n)]}}
            )
        return get_first_result(
            wait_for_results(disable_plots(StateTomography(QuantumCircuit(n))).analysis.run(data)),
            "state",
        )

    outside = [([1], {"0": 80, "1": 20}), ([2], {"0": 50, "1": 50}), ([0], {"0": 100})]
    state = analyze_counts(1, outside).value.data
    assert [dense.compute_expectation(state, p) for p in "XYZ"] == pytest.approx(
        [0.406, 0, 0.914], abs=0.002
    )
    drifted = analyze_counts(1, [([i], {"0": 1000}) for i in range(3)])
    assert drifted.quality == "bad" and drifted.chisq > 10 and "poor" in drifted.goodness


def test_jobs_split_by_executions_and_their_time_is_estimated(ibm):
    experiment = StateTomography(circuits.ghz(2), ibm.backend, analysis=None)
    experiment.set_run_options(shots=2_500_000)
    assert experiment.job_info()["Total number of jobs"] == experiment.plan().jobs == 3
    assert experiment.plan().qpu_seconds == pytest.approx(6 + 0.00035 * 22.5e6)
    sampler = Sampler(ibm.backend, {"twirling": {"enable_measure": True, "num_randomizations": 7}})
    for job_sampler, sizes in ((None, [40, 40, 10]), (sampler, [27, 27, 9])):
        ibm.jobs.clear()
        ibm.script = ["Cancelled"] * 3
        experiment.run(sampler=job_sampler).block_for_results()
        assert [len(fake_service.decode_program(job).items) for job in ibm.jobs.values()] == sizes


def test_counts_save_and_load_without_the_framework(tmp_path):
    read_counts(run_experiment(StateTomography(circuits.w(2), analysis=None))).save(
        tmp_path / "counts.json"
    )
    assert qstkit.reconstruct(qstkit.load(tmp_path / "counts.json")).fidelity().value > 0.98
