"""What every `Likelihood` must do, in one process and distributed over several."""

import numpy as np
import pytest

from qstkit.distributed import DistributedLikelihood
from qstkit.likelihoods import ProcessGroup, create_likelihood
from qstkit.likelihoods.registry import _TYPES
from qstkit.solvers.shard_problems import partition_terms
from qstkit.states import LowRankState
from tests.support import examples
from tests.support.thread_group import run_on_threads

PROBLEMS = [*examples.FIT_PROBLEMS, *examples.PROCESSES]
for_each_problem = pytest.mark.parametrize("name", PROBLEMS)
for_each_dataset = pytest.mark.parametrize("name", examples.DATASETS)


def bind_problem(name):
    data, solver, truth = examples.create_fit_problem(name)
    return create_likelihood(data, state_type=solver.state_type), truth


def create_factor(d, seed, norm=0.8):
    factor = np.random.default_rng(seed).normal(size=(d, 4)).view(complex)
    return factor * norm / np.linalg.norm(factor)


def run_distributed(name, function, rank_count):
    """Return ``function(likelihood)`` from rank 0, while the other ranks serve their shards."""
    data, solver, _ = examples.create_fit_problem(name)

    def run_rank(group):
        shard = data.select_shard(group.rank, group.size)
        local = create_likelihood(shard, state_type=solver.state_type, group=group)
        return DistributedLikelihood(local).run_on_root(function)

    return run_on_threads(run_rank, rank_count)[0]


def test_every_likelihood_has_an_example():
    assert {type(bind_problem(name)[0]) for name in PROBLEMS} == set(_TYPES.values())


@for_each_problem
def test_gradient_matches_finite_differences(name):
    likelihood, truth = bind_problem(name)
    point, rng = likelihood.convert_state(truth), np.random.default_rng(0)
    _, *gradients = likelihood.evaluate_negative_log_likelihood(*point)
    for index, gradient in enumerate(gradients):
        shape = np.shape(gradient)
        step = rng.normal(size=shape) + (
            1j * rng.normal(size=shape) if np.iscomplexobj(gradient) else 0
        )
        losses = [
            likelihood.evaluate_negative_log_likelihood(
                *point[:index], point[index] + size * step, *point[index + 1 :]
            )[0]
            for size in (1e-7, -1e-7)
        ]
        expected = (losses[0] - losses[1]) / 2e-7
        assert np.vdot(gradient, step).real == pytest.approx(expected, rel=1e-4, abs=1e-2)


@for_each_problem
def test_deviance_of_the_true_state_has_the_stated_moments(name):
    likelihood, truth = bind_problem(name)
    observed, expected, variance = likelihood.compute_deviance_statistics(truth)
    assert len(observed) == len(likelihood.data.list_row_labels())
    assert abs(observed.sum() - expected.sum()) < 4 * variance.sum() ** 0.5
    if name != "tensor network":  # its loss pools the settings that agree on a window
        assert observed.sum() == pytest.approx(2 * likelihood.compute_loss(truth), rel=0.15)
    rng = np.random.default_rng(0)
    simulated = [likelihood.simulate_data(truth, rng) for _ in range(60)]
    totals = [each.compute_deviance_statistics(truth).observed.sum() for each in simulated]
    assert np.mean(totals) == pytest.approx(expected.sum(), rel=0.1)
    assert 0.4 < np.var(totals) / variance.sum() < 2.5


@for_each_dataset
def test_least_squares_and_backprojection_have_the_stated_scale(name):
    likelihood, truth = bind_problem(name)
    rho, factor, step = (
        truth.to_matrix(),
        create_factor(truth.d, 0),
        create_factor(truth.d, 1, 1e-6),
    )
    loss, gradient = likelihood.evaluate_least_squares(factor)
    distance = np.linalg.norm(LowRankState.from_factor(factor).to_matrix() - rho) ** 2
    assert 0.4 < loss / (distance / 4) < 2.5
    above, below = (likelihood.evaluate_least_squares(factor + s * step)[0] for s in (1, -1))
    assert np.vdot(gradient, step).real == pytest.approx((above - below) / 2, rel=1e-5)
    matrix = likelihood.apply_backprojection(np.eye(truth.d, dtype=complex))
    traceless = rho - np.eye(truth.d) / truth.d
    np.testing.assert_allclose(matrix, matrix.conj().T, atol=1e-9)
    norm, expected_norm = np.linalg.norm(matrix), np.linalg.norm(traceless)
    assert np.vdot(matrix, traceless).real > 0.75 * norm * expected_norm
    assert 0.5 < norm / expected_norm < 2


@for_each_dataset
def test_minibatches_average_to_the_least_squares_loss(name):
    likelihood, truth = bind_problem(name)
    factor, terms = create_factor(truth.d, 0), likelihood.create_least_squares_terms()
    problems = partition_terms(terms, [0] * 3, 1, ProcessGroup()).values()
    loss, gradient = 0, 0
    for problem in problems:
        for indices in np.split(np.arange(problem.size), [2]):
            batch_loss, batch_gradient = problem.evaluate_batch(factor, indices)
            loss += len(indices) / terms.term_count * batch_loss
            gradient += len(indices) / terms.term_count * batch_gradient
    expected_loss, expected_gradient = likelihood.evaluate_least_squares(factor)
    assert np.ptp([problem.size for problem in problems]) <= 1
    assert loss == pytest.approx(expected_loss)
    np.testing.assert_allclose(gradient, expected_gradient, atol=1e-12)


@for_each_problem
def test_folds_partition_the_measurements(name):
    likelihood, _ = bind_problem(name)
    index, count = likelihood.assign_folds(5, np.random.default_rng(0))
    assert (index.shape, count) == (likelihood.fold_shape, 5)
    kept = [likelihood.exclude_fold(index, fold, count).data.row_keys for fold in range(count)]
    keys, repeats = np.unique(np.concatenate(kept), return_counts=True)
    assert keys.tolist() == sorted(likelihood.data.row_keys) and set(repeats) == {count - 1}


@for_each_problem
@pytest.mark.parametrize("rank_count", [2, 9])  # nine ranks leave one without an X mask
def test_distributed_likelihood_equals_the_serial_one(name, rank_count):
    serial, truth = bind_problem(name)

    def collect_outputs(likelihood):
        outputs = [
            likelihood.row_count,
            likelihood.size,
            likelihood.information,
            likelihood.complete,
        ]
        outputs += likelihood.evaluate_negative_log_likelihood(*likelihood.convert_state(truth))
        outputs.append(np.sort(likelihood.compute_deviance_statistics(truth).observed))
        for part in likelihood.split_held_out(np.random.default_rng(0)) or ():
            outputs += part.information, part.compute_loss(truth)
        if isinstance(truth, LowRankState):
            factor = create_factor(truth.d, 0)
            outputs += likelihood.evaluate_least_squares(factor)
            outputs += (
                likelihood.apply_backprojection(factor),
                likelihood.may_be_conjugation_invariant(),
            )
            if likelihood.is_invertible and likelihood.complete:
                outputs.append(likelihood.estimate_density_matrix())
            elif likelihood.is_invertible:
                outputs.append(likelihood.list_missing_paulis(4).keys)
        return outputs

    actual = run_distributed(name, collect_outputs, rank_count)
    for value, expected in zip(actual, collect_outputs(serial), strict=True):
        np.testing.assert_allclose(value, expected, rtol=1e-7, atol=1e-7)


@for_each_problem
def test_distributed_simulation_has_independent_noise_in_each_shard(name):
    serial, truth = bind_problem(name)

    def simulate_deviances(likelihood):
        rng = np.random.default_rng(0)
        simulated = (likelihood.simulate_data(truth, rng) for _ in range(30))
        return np.array([each.compute_deviance_statistics(truth).observed for each in simulated])

    totals = run_distributed(name, simulate_deviances, 4).sum(axis=1)
    _, expected, variance = map(np.sum, serial.compute_deviance_statistics(truth))
    assert totals.mean() == pytest.approx(expected, rel=0.15) and totals.var() < 2.5 * variance
