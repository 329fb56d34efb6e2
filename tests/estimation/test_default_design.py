"""The default design and solver on noisy states, against an independent simulation."""

import functools

import numpy as np
import pytest
from qiskit import quantum_info as qi

import qstkit
from benchmarks import default_design
from benchmarks.noisy_states import NoisyState, prepare_noisy_state
from qstkit import circuits, measurements, solvers


@functools.cache
def fit_case(name, n, noise, shots=1000, trials=10):
    state = prepare_noisy_state(name, n, noise)
    return state, default_design.fit_trials(state, shots, trials)


def test_the_pauli_basis_simulation_matches_qiskit():
    state = prepare_noisy_state("random", 3, "damping")
    expected = qi.DensityMatrix(state.circuit)
    for qubit in range(3):
        channel = qi.Kraus([np.diag([1, 0.95**0.5]), 0.05**0.5 * np.eye(2, k=1)])
        expected = expected.evolve(channel, [qubit])
    np.testing.assert_allclose(state.compute_density_matrix(), expected.data, atol=1e-12)
    reduced = qi.partial_trace(expected, [1]).data
    np.testing.assert_allclose(state.compute_density_matrix([0, 2]), reduced, atol=1e-12)


@pytest.mark.parametrize(
    "case",
    [
        ("random", 8, "gate"),
        ("random", 8, "damping"),
        ("w", 9, "dephasing"),
        ("random", 5, "dephasing", 100, 20),
        ("ghz", 7, "dephasing", 100, 4),
    ],
    ids=str,
)
def test_the_fitted_state_is_unbiased(case):
    state, fits = fit_case(*case)
    excess = np.mean([fit.fitted_fidelity(state.target) for fit in fits]) - state.fidelity
    assert -0.01 - 2 * 2 ** case[1] / fits[0].data.shots.sum() < excess < 0.01


@pytest.mark.parametrize(
    ("case", "limit"), [(("w", 9, "dephasing"), 0.03), (("random", 8, "damping"), 0.07)], ids=str
)
def test_single_qubit_errors_are_resolved(case, limit):
    state, fits = fit_case(*case)
    assert default_design.compute_mean_infidelity(state, fits[:4]) < limit


def test_a_pure_state_keeps_the_precision_of_the_likelihood():
    state, fits = fit_case("random", 5, "none", trials=4)
    assert min(fit.fitted_fidelity(state.target) for fit in fits) > 0.9995


@pytest.mark.parametrize("case", [("random", 8, "gate"), ("w", 9, "dephasing")], ids=str)
def test_estimates_do_not_depend_on_the_seed(case):
    state, fits = fit_case(*case)
    first, second = fits[0], qstkit.reconstruct(fits[0].data, seed=12345)
    error = first.fidelity(state.target).error
    assert second.fitted_fidelity(state.target) == pytest.approx(
        first.fitted_fidelity(state.target), abs=error / 3
    )
    for estimate in (lambda fit: fit.fidelity(state.target), lambda fit: fit.purity()):
        assert estimate(second).value == pytest.approx(
            estimate(first).value, abs=estimate(first).error / 3
        )


@pytest.mark.parametrize("qubits", [None, range(5)], ids=["all", "subsystem"])
@pytest.mark.parametrize("case", [("ghz", 8, "damping"), ("random", 8, "gate")], ids=str)
@pytest.mark.slow
def test_the_purity_interval_matches_the_spread(case, qubits):
    state, fits = fit_case(*case)
    estimates = [(fit if qubits is None else fit.reduced(qubits)).purity() for fit in fits]
    truth = default_design.compute_purity(state.compute_density_matrix(qubits))
    coverage, relative_width = default_design.score_intervals(estimates, truth)
    assert coverage >= 0.9
    assert relative_width < 2
    assert estimates[0].high - estimates[0].low == pytest.approx(3.92 * estimates[0].error, rel=0.2)


@pytest.mark.slow
def test_a_subsystem_entropy_is_covered_by_a_narrow_interval():
    state, fits = fit_case("ghz", 8, "damping")
    estimates = [fit.reduced(range(4)).entropy() for fit in fits]
    truth = default_design.compute_entropy(state.compute_density_matrix(range(4)))
    assert default_design.score_intervals(estimates, truth)[0] >= 0.9
    assert max(estimate.high - estimate.low for estimate in estimates) < 0.25


def test_a_subsystem_with_unmeasured_paulis_saves_and_reduces_again(tmp_path):
    state, (fit, *_) = fit_case("random", 8, "gate")
    view = fit.reduced([6, 0, 3, 1, 7])
    view.save(tmp_path / "view.h5")
    assert qstkit.load(tmp_path / "view.h5").purity() == view.purity()
    expected = qi.DensityMatrix(state.compute_density_matrix([0, 6])).reverse_qargs().data
    np.testing.assert_allclose(view.reduced([0, 1]).density_matrix(), expected, atol=0.01)
    pair = qi.partial_trace(view.density_matrix(), [2, 3, 4]).data
    np.testing.assert_allclose(pair, expected, atol=0.02)
    view.report(tmp_path / "view.html")


@pytest.mark.parametrize("qubit", [0, 3, 7])
def test_ghz_with_a_depolarized_qubit_is_determined(qubit):
    state = NoisyState.simulate(circuits.ghz(8), 0.005).apply_channel(
        np.diag([1, 0, 0, 0]), [qubit]
    )
    estimate = qstkit.reconstruct(state.sample_default_design(1000, qubit)).fidelity(state.target)
    assert estimate.value == pytest.approx(state.fidelity, abs=3 * estimate.error)


@pytest.mark.parametrize("seed", range(6))
def test_rank_selection_finds_a_second_eigenvector_without_a_floor(seed):
    state = prepare_noisy_state("ghz", 7, "dephasing")
    fit = qstkit.reconstruct(state.sample_default_design(30, seed), solvers.MaximumLikelihood())
    assert fit.fitted_fidelity(state.target) == pytest.approx(state.fidelity, abs=0.02)


@pytest.mark.slow
def test_sparse_counts_that_disagree_between_settings_are_a_poor_fit():
    steady = prepare_noisy_state("w", 10, "dephasing")
    drifted = steady.apply_channel(np.diag([1, 0.8, 0.8, 0.8]), [2])
    settings = measurements.settings_for(steady.circuit, 260, seed=0)
    first = steady.sample_counts(settings[::2], 1000, 0)
    for state, expected in ((steady, True), (drifted, False)):
        counts = first + state.sample_counts(settings[1::2], 1000, 1)
        assert qstkit.reconstruct(counts, solvers.MiFGD(rank=1)).goodness.ok is expected
