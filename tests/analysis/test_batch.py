"""Small systems: Newton's method against L-BFGS, and batches against single fits."""

import numpy as np
import pytest

import qstkit
from benchmarks import states
from qstkit import measurements, solvers
from qstkit.kernels import count_batch, newton
from qstkit.kernels.cpu import newton as compiled_newton
from qstkit.likelihoods import create_likelihood
from qstkit.solvers.small_systems import fit_full_rank
from qstkit.startup import prefer_fast_startup
from qstkit.states import LowRankState

MATRICES = [[[0.95, 0.1], [0.05, 0.9]], [[0.9, 0.04], [0.1, 0.96]], [[0.99, 0.2], [0.01, 0.8]]]


def create_mixed_state(n, rank, seed):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(2**n, rank)) + 1j * rng.normal(size=(2**n, rank))
    return factor @ factor.conj().T / np.linalg.norm(factor) ** 2


def sample_counts(rho, shots, seed):
    return states.sample_counts(
        rho, measurements.all_settings(len(rho).bit_length() - 1), shots, seed
    )


@pytest.mark.parametrize("shots", [3, 1000, 10**8])
@pytest.mark.parametrize(("n", "rank"), [(1, 1), (2, 1), (2, 3), (3, 2), (3, 7)])
@pytest.mark.parametrize("kernels", [newton, compiled_newton])
def test_newton_reaches_the_optimum_of_lbfgs(kernels, n, rank, shots):
    rho = 0.9 * create_mixed_state(n, rank, 0) + 0.1 * np.eye(2**n) / 2**n
    counts = sample_counts(rho, shots, 1).with_readout(MATRICES[:n])
    likelihood = create_likelihood(counts)
    expected = qstkit.reconstruct(counts, solvers.MaximumLikelihood(rank, tolerance=1e-9)).state
    start = count_batch.pack_points(0.9 * expected.factor[None] + 0.02, np.array([0.1]))
    fit = kernels.minimize_deviance(likelihood.create_count_batch(), start)
    state = LowRankState.from_factor(
        count_batch.unpack_factors(fit.points, 2**n)[0], fit.points[0, -1] ** 2
    )
    assert likelihood.compute_loss(state) < likelihood.compute_loss(expected) + 0.2
    assert likelihood.compute_loss(state) == pytest.approx(fit.losses[0], abs=0.05)


def list_results(counts, target):
    fit, label = qstkit.reconstruct(counts), "YXZ"[: counts.n]
    estimates = fit.fidelity(target), fit.expectation({label: 2.0, "I" * counts.n: 0.5})
    ends = [[each.value, each.low, each.high] for each in estimates]
    return [fit.rank, fit.goodness.p_value, *np.ravel(ends), *fit.density_matrix().ravel()]


@pytest.mark.parametrize("shots", [1, 30, 10**4, 10**8])
@pytest.mark.parametrize(("n", "rank"), [(1, 2), (2, 1), (2, 3), (3, 2), (3, 8)])
def test_compiled_kernels_agree_with_the_array_code(n, rank, shots):
    rho, target = create_mixed_state(n, rank, 2), states.create_state_vector("random", n, 3)
    first = sample_counts(rho, shots, 4)
    drifted = sample_counts(0.8 * rho + 0.2 * create_mixed_state(n, 1, 5), shots, 6)
    unequal = first.take(np.arange(3**n)[::-1]) + drifted.take(slice(1, 3))
    passes = qstkit.Counts.from_passes([first, drifted, sample_counts(rho, shots, 7)])
    for counts in unequal, passes.with_readout(MATRICES[:n], 500):
        with prefer_fast_startup():
            expected = list_results(counts, target)
        np.testing.assert_allclose(list_results(counts, target), expected, atol=1e-6)


@pytest.mark.parametrize(("n", "noise", "shots"), [(2, 0, 1000), (3, 0, 1000), (3, 0.02, 20)])
def test_deviance_of_a_fit_on_the_boundary_has_the_predicted_mean(n, noise, shots):
    excesses = []
    for seed in range(60):
        pure = states.create_projector(states.create_state_vector("random", n, seed))
        likelihood = create_likelihood(
            sample_counts(states.apply_combined_noise(pure, noise), shots, seed)
        )
        state = fit_full_rank(likelihood)
        observed, mean, variance = likelihood.sum_deviance_statistics(state)
        excesses.append(
            (observed - mean + likelihood.count_fitted_parameters(state)) / variance**0.5
        )
    # Subtracting every parameter would give 0.9 or more.
    assert abs(np.mean(excesses)) < 0.4


def test_batch_equals_single_fits_of_any_kind_and_size():
    datasets = [
        sample_counts(create_mixed_state(n, rank, seed), shots, seed)
        for seed, (n, rank, shots) in enumerate(
            [(2, 1, 50), (3, 2, 2000), (2, 2, 5000), (1, 2, 100), (4, 1, 100), (2, 4, 10**5)]
        )
    ]
    datasets += [datasets[2].with_readout(MATRICES[:2], 500), datasets[1].expectations()]
    datasets.append(datasets[2].take(np.arange(9)[::-1]))
    fits = qstkit.reconstruct_batch(iter(datasets))
    assert [fit.rank for fit in fits[:3]] == [1, 2, 2]
    for fit, data in zip(fits, datasets, strict=True):
        expected = qstkit.reconstruct(data)
        assert fit.data is data and fit.solver == expected.solver
        np.testing.assert_allclose(fit.density_matrix(), expected.density_matrix(), atol=1e-6)


def test_single_outcomes_give_valid_states():
    labels = measurements.all_settings(2)
    datasets = [qstkit.Counts.from_dict({s: {"00": shots} for s in labels}) for shots in (1, 1e9)]
    for fit in qstkit.reconstruct_batch(datasets):
        assert fit.converged and np.linalg.eigvalsh(fit.density_matrix()).min() > -1e-12
        assert fit.state.compute_expectations(labels)[0] == pytest.approx(1 / 3, abs=0.02)


def test_error_names_the_dataset():
    undetermined = qstkit.Counts.from_dict({"ZZ": {"00": 500, "11": 500}})
    with pytest.raises(qstkit.UnderdeterminedError, match="dataset 1: "):
        qstkit.reconstruct_batch([sample_counts(np.eye(2) / 2, 10, 0), undetermined])
    with pytest.raises(qstkit.DataError, match="must be a list"):
        qstkit.reconstruct_batch(undetermined)
    assert qstkit.reconstruct_batch([]) == []
