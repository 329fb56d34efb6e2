"""The photon-counting terms of the likelihood, against dense algebra and a direct optimization."""

import numpy as np
import pytest
from qiskit.quantum_info import partial_trace
from scipy.optimize import minimize
from scipy.stats import poisson

import qstkit
from benchmarks import photons
from qstkit import Projections, solvers
from qstkit.likelihoods import create_likelihood
from qstkit.states.low_rank import LowRankState
from tests.support import dense

TARGET = dense.create_random_factor(2, 1, 5)[:, 0]
RHO = dense.apply_damping(TARGET, 0.15)


def simulate_projections(name, rate, rho=RHO, seed=0):
    return photons.EXPERIMENTS[name](rho, rate, np.random.default_rng(seed))


@pytest.mark.parametrize("name", photons.EXPERIMENTS)
def test_precise_data_give_the_state(name):
    data = simulate_projections(name, 1e8)
    for solver in (solvers.LinearInversion(), solvers.MiFGD(rank=4, tolerance=1e-6), None):
        fit = qstkit.reconstruct(data, solver)
        np.testing.assert_allclose(fit.density_matrix(), RHO, atol=5e-3)
    assert fit.goodness.ok is not False
    assert fit.expectation("YX").value == pytest.approx(
        dense.compute_expectation(RHO, "YX"), abs=1e-3
    )


@pytest.mark.parametrize("name", list(photons.EXPERIMENTS)[1::2])
@pytest.mark.slow
def test_the_standard_error_is_the_spread_of_the_estimates(name):
    fits = (
        qstkit.reconstruct(simulate_projections(name, 3000, seed=seed), solvers.LinearInversion())
        for seed in range(40)
    )
    estimates = [fit.fidelity(TARGET) for fit in fits]
    deviations = np.array([e.value for e in estimates]) - (TARGET.conj() @ RHO @ TARGET).real
    assert np.mean([e.error for e in estimates]) == pytest.approx(
        np.sqrt(np.mean(deviations**2)), rel=0.3
    )


def test_the_loss_is_the_poisson_likelihood_at_the_best_rate():
    data = simulate_projections("16 counts", 200)
    states = [
        LowRankState.from_factor(dense.create_random_factor(2, 2, seed, 0.8)) for seed in (0, 1)
    ]

    def minimize_directly(state):
        probabilities = list(photons.compute_probabilities(state.to_matrix(), "HVDR").values())
        signal = data.durations * data.intensities * data.efficiencies * probabilities
        return minimize(
            lambda x: -poisson.logpmf(data.counts, np.exp(x) * signal + data.accidentals).sum(), 5.0
        ).fun

    losses = [
        create_likelihood(data).compute_loss(state) - minimize_directly(state) for state in states
    ]
    assert losses[0] == pytest.approx(losses[1], abs=1e-5)


@pytest.mark.parametrize("name", photons.EXPERIMENTS)
def test_the_gradient_matches_finite_differences(name):
    model = create_likelihood(simulate_projections(name, 500))
    factor, step = (
        dense.create_random_factor(2, 2, 0, 0.8),
        dense.create_random_factor(2, 2, 1, 1e-5),
    )
    _, gradient, floor_derivative = model.evaluate_negative_log_likelihood(factor, 0.3)
    above, below = (
        model.evaluate_negative_log_likelihood(factor + s * step, 0.3 + s * 1e-5)[0]
        for s in (1, -1)
    )
    expected = np.vdot(gradient, step).real + 1e-5 * floor_derivative
    assert (above - below) / 2 == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("n", "rate"), [(1, 1e6), (2, 1e5), (3, 1e5)])
def test_fitted_efficiencies_are_estimated_and_summarized(n, rate):
    rho = dense.apply_damping(dense.create_random_factor(n, 1, 2), 0.1)
    fit = qstkit.reconstruct(simulate_projections("36 counts, fitted efficiencies", rate, rho))
    ratios = fit.estimate_efficiency_ratios()
    for ratio, expected in zip(ratios, photons.EFFICIENCY_RATIOS[:n][::-1], strict=True):
        assert abs(ratio.value - expected) < 3 * ratio.error < 0.05
    assert f"qubit 0, outcome 1 over 0: {ratios[0]:.3f}" in fit.summary()
    assert "with durations, intensities, accidentals, fitted efficiencies" in " ".join(
        fit.summary().split()
    )


@pytest.mark.parametrize("name", photons.EXPERIMENTS)
@pytest.mark.parametrize("qubits", [[2, 0], [1, 2, 0]])
def test_reduced_states(name, qubits):
    rho = dense.apply_damping(dense.create_random_factor(3, 1, 1), 0.1)
    reduced = qstkit.reconstruct(simulate_projections(name, 1e7, rho)).reduced(qubits)
    if len(qubits) == 2:
        expected = partial_trace(rho, [1]).reverse_qargs().data
    else:
        expected = rho.reshape([2] * 6).transpose(2, 0, 1, 5, 3, 4).reshape(8, 8)
    np.testing.assert_allclose(reduced.density_matrix(), expected, atol=0.01)


def test_a_reduced_state_keeps_the_correlations_between_its_pauli_values():
    probabilities = photons.compute_probabilities(RHO, "HVDR")
    fit = qstkit.reconstruct(Projections.from_dict({k: 1e4 * p for k, p in probabilities.items()}))
    expected = fit.expectation({"XI": 1, "YI": 1})
    estimate = fit.reduced([1]).expectation({"X": 1, "Y": 1})
    assert (estimate.value, estimate.error) == pytest.approx((expected.value, expected.error), 1e-3)


@pytest.mark.parametrize("name", photons.EXPERIMENTS)
@pytest.mark.parametrize("suffix", ["json", "h5"])
def test_a_saved_fit_keeps_the_terms(tmp_path, name, suffix):
    fit = qstkit.reconstruct(simulate_projections(name, 1000))
    fit.save(tmp_path / f"fit.{suffix}")
    assert qstkit.load(tmp_path / f"fit.{suffix}").summary(TARGET) == fit.summary(TARGET)


def test_complete_settings_agree_with_counts():
    rng = np.random.default_rng(0)
    probabilities = photons.compute_probabilities(RHO, "HVDARL")
    counts = {k: rng.poisson(p * (500 if k[0] in "HV" else 3000)) for k, p in probabilities.items()}
    data = Projections.from_dict(counts)
    estimate, expected = (qstkit.reconstruct(d).fidelity(TARGET) for d in (data, data.simplest()))
    assert estimate.value == pytest.approx(expected.value, abs=1e-5)
    assert estimate.error == pytest.approx(expected.error, rel=0.03)


def test_incomplete_projectors_with_terms():
    data = simulate_projections(
        "36 counts, measured accidentals", 1e5, np.outer(TARGET, TARGET.conj())
    )
    without_yy = np.array([bool(label.strip("RL")) for label in data.labels()])
    estimate = qstkit.reconstruct(data.take(without_yy)).fidelity(TARGET)
    assert 0.99 < estimate.low < estimate.high == 1
