"""Fits of so many shots that rounding and convergence could exceed the shot noise."""

import numpy as np
import pytest

import qstkit
from benchmarks import states
from qstkit import kernels, measurements, solvers
from qstkit.likelihoods import FitContext, MultinomialLikelihood, create_likelihood
from qstkit.states import LowRankState

QUBIT_COUNT, SHOTS = 7, 10**9


def create_noisy_w_state():
    """Return a W state with complex amplitudes, and an X or Z error on each of three qubits."""
    rng, indices = np.random.default_rng(0), np.arange(2**QUBIT_COUNT)
    vector = np.zeros(2**QUBIT_COUNT, complex)
    vector[1 << np.arange(QUBIT_COUNT)] = rng.standard_normal(2 * QUBIT_COUNT).view(complex)
    errors = [vector[indices ^ bit] for bit in (1, 4, 32)]
    errors += [vector * (-1.0) ** (indices & bit > 0) for bit in (2, 8, 64)]
    return LowRankState.from_factor(np.array([vector, *0.1 * np.array(errors)]).T, 0.0)


def sample_counts(state, setting_count, shots=SHOTS):
    settings = measurements.random_settings(QUBIT_COUNT, setting_count, 1)
    table = kernels.compute_probabilities(
        state.factor, settings.x, settings.z, context=kernels.ComputeContext()
    )
    rows = np.random.default_rng(2).multinomial(shots, table / table.sum(axis=1, keepdims=True))
    return qstkit.Counts.from_array(settings, rows)


@pytest.mark.parametrize("setting_count", [60, 500])
def test_single_precision_loss_is_within_shot_noise(setting_count):
    state = create_noisy_w_state()
    counts = sample_counts(state, setting_count)
    single = create_likelihood(counts)
    double = MultinomialLikelihood(counts, FitContext(kernels.ComputeContext()))
    assert single.context.real is np.float32
    assert single.compute_loss(state) == pytest.approx(double.compute_loss(state), abs=0.5)
    expected = double.sum_deviance_statistics(state)
    assert single.sum_deviance_statistics(state) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("setting_count", "shots"), [(2000, SHOTS), (60, 2**33)])
def test_many_settings_or_more_shots_use_double_precision(setting_count, shots):
    counts = sample_counts(create_noisy_w_state(), setting_count, shots)
    assert create_likelihood(counts).context.real is np.float64


def test_default_fit_converges_to_the_shot_noise():
    state = create_noisy_w_state()
    fit = qstkit.reconstruct(sample_counts(state, 150))
    assert fit.state.compute_fidelity(state) > 1 - 1e-4
    assert fit.goodness.ok


def test_few_settings_limit_the_rank_of_the_free_fit():
    target = states.create_state_vector("haar", 6)
    rho = states.apply_damping(states.create_projector(target), 0.06)
    counts = states.sample_counts(rho, measurements.settings_for(target, 40, 0), 10**5, 0)
    likelihood = create_likelihood(counts)
    solution = solvers.Auto().solve(likelihood, np.random.default_rng(0))
    assert solution.reference.count_parameters() < likelihood.size / 2
