"""The default fit of complete counts on up to three qubits, for one dataset or many at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import cast

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels import newton
from qstkit.kernels.count_batch import (
    MAX_STEPS,
    Complex,
    CountBatch,
    NewtonFit,
    Real,
    pack_points,
    unpack_factors,
)
from qstkit.kernels.small_systems import select_newton_kernels
from qstkit.likelihoods import FactorLikelihood, Likelihood
from qstkit.solvers.checkpoint import create_step_callback, make_resumable
from qstkit.solvers.optimization import MEDIUM, maximize_likelihood
from qstkit.solvers.rank_selection import EMPTY_COLUMN_WEIGHT, compute_gain_threshold
from qstkit.solvers.solution import LowRankSolution, Solution
from qstkit.states import StateModel
from qstkit.states.low_rank import LowRankState

# A higher rank is fitted if its start already gains this fraction of the threshold.
_MIN_START_GAIN = 0.3
# After a gain of this many thresholds, the noise of the previous fit was a poor guide.
_MIN_REPEAT_GAIN, _MAX_ROUNDS = 10, 3


type Minimizer = Callable[[CountBatch, Real], NewtonFit]


def fit_small_system(likelihood: FactorLikelihood) -> LowRankSolution:
    """Run `fit_small_systems` on one dataset, with its progress callback and its checkpoint."""
    data, d = likelihood.count_batch, likelihood.d

    def minimize(_: CountBatch, points: Real) -> NewtonFit:
        stage = f"rank {points.shape[1] // (2 * d)}"
        fit = _minimize_deviance(data, points)
        # The kernel cannot call back, so its steps are reported after it, with its final point.
        if callback := create_step_callback(likelihood, stage, partial(_create_state, d=d)):
            for step, loss in enumerate(fit.get_history(0).tolist(), 1):
                callback(step, fit.points[0], loss)
        return fit

    @make_resumable("newton")
    def refine_state(_: FactorLikelihood, state: LowRankState) -> LowRankSolution:
        fit = minimize(data, _pack_state(state))
        return Solution(_create_state(fit.points[0], d), history=fit.get_history(0))

    def minimize_with_checkpoint(_: CountBatch, points: Real) -> NewtonFit:
        solution = refine_state(likelihood, _create_state(points[0], d))
        return newton.restore_fit(data, _pack_state(solution.state), solution.history)

    has_checkpoint = likelihood.fit_context.checkpoint is not None
    return fit_small_systems(data, minimize_with_checkpoint if has_checkpoint else minimize)[0]


def _minimize_deviance(data: CountBatch, points: Real) -> NewtonFit:
    return select_newton_kernels().minimize_deviance(data, points)


def fit_small_systems(
    data: CountBatch, minimize: Minimizer = _minimize_deviance
) -> list[LowRankSolution]:
    """Return the maximum-likelihood state of each dataset, at the rank that it supports.

    Each starts at rank 1. The eigenvectors of a weighted linear fit then give a start for every
    other rank, and the most promising one is fitted and kept if it gains more than noise would.
    """
    d, indices = data.effects.shape[-1], np.arange(len(data.counts))
    spectra, vectors = _propose_spectra(data, data.counts / data.shots)
    fit = minimize(data, _create_points(spectra[0], vectors, 1))
    updates = [(indices, fit)]
    if d > 2:  # rank 1 with its floor is any state of one qubit
        updates += _iterate_better_fits(data, fit, minimize)
    selected = {}
    for indices, fit in updates:
        for row, (index, state) in enumerate(
            zip(indices.tolist(), _create_states(fit.points, d), strict=True)
        ):
            selected[index] = state, fit.get_history(row)
    return [_create_solution(*pair) for pair in selected.values()]


def _iterate_better_fits(
    data: CountBatch, first_fit: NewtonFit, minimize: Minimizer
) -> Iterator[tuple[NDArray[np.intp], NewtonFit]]:
    """Yield the indices of datasets with fits of another rank, each better than those before."""
    penalties, active = _list_rank_penalties(data.effects.shape[-1]), np.arange(len(data.counts))
    probabilities, scores = first_fit.probabilities.copy(), first_fit.losses.copy()
    ranks = np.ones(len(active), int)
    for _ in range(_MAX_ROUNDS):
        part = data.take(active)
        spectra, vectors = _propose_spectra(part, probabilities[active])
        populations = np.vecdot(vectors.mT[:, None], part.apply_effects(vectors).mT).real
        candidates = part.compute_loss(np.matvec(populations, spectra)) + penalties[:, None]
        candidates[0] = np.inf
        proposed, before = candidates.argmin(axis=0) + 1, scores[active]
        slack = (1 - _MIN_START_GAIN) * np.abs(
            penalties[proposed - 1] - penalties[ranks[active] - 1]
        )
        is_promising = (candidates.min(axis=0) - slack < before) & (proposed != ranks[active])
        for rank in set(proposed[is_promising].tolist()):
            rows = np.flatnonzero(is_promising & (proposed == rank))
            start = _create_points(spectra[rank - 1, rows], vectors[rows], rank)
            fit = minimize(part.take(rows), start)
            is_better = fit.losses + penalties[rank - 1] < scores[active[rows]]
            if is_better.any():
                indices, fit = active[rows[is_better]], NewtonFit(*(a[is_better] for a in fit))
                scores[indices], ranks[indices] = fit.losses + penalties[rank - 1], rank
                probabilities[indices] = fit.probabilities
                yield indices, fit
        if not len(active := active[before - scores[active] > _MIN_REPEAT_GAIN * penalties[1]]):
            break


@cache
def _list_rank_penalties(d: int) -> Real:
    """Return the gain that each rank from 1 to d − 1 needs over rank 1."""
    return np.array([0.0, *(compute_gain_threshold(d, 1, rank) for rank in range(2, d))])


def refit_states[State: StateModel](
    problems: Iterable[tuple[Likelihood, State]],
    stage: str,
    tolerance: float = MEDIUM,
    steps: int = 2000,
) -> list[State]:
    """Maximize each likelihood from its start, all of one size; small systems share their steps.

    ``tolerance`` and ``steps`` are those of `maximize_likelihood`, which fits the larger systems.
    """
    states, batches, points = [], [], []
    for likelihood, start in problems:
        is_small = getattr(likelihood, "is_small_system", False)
        if is_small and isinstance(start, LowRankState):
            batches.append(cast(FactorLikelihood, likelihood).count_batch)
            points.append(_pack_state(start.with_floor(min(0.01, 1 / likelihood.information))))
        else:
            states.append(
                maximize_likelihood(likelihood, start, tolerance, steps=steps, stage=stage).state
            )
    if not batches:
        return states
    fit = _minimize_deviance(CountBatch.concatenate(batches), np.concatenate(points))
    return cast(list[State], _create_states(fit.points, likelihood.d))


def fit_full_rank(likelihood: FactorLikelihood) -> LowRankState:
    """Return the maximum-likelihood state of a small system, among all states."""
    data, d = likelihood.count_batch, likelihood.d
    spectra, vectors = _propose_spectra(data, data.counts / data.shots)
    fit = _minimize_deviance(data, _create_points(spectra[-1], vectors, d - 1))
    return _create_state(fit.points[0], d)


def _propose_spectra(data: CountBatch, probabilities: Real) -> tuple[Real, Complex]:
    """Return the linear fit's eigenvalues as ``[rank − 1, dataset, index]``, and its eigenvectors.

    For each rank the other eigenvalues are replaced by their mean. All are then positive, since a
    zero column or floor would have no gradient.
    """
    values, vectors = select_newton_kernels().diagonalize_linear_fit(data, probabilities)
    is_tail, tail_weights = _list_tail_masks(values.shape[1])
    minimum = np.minimum(1 / data.counts.sum(axis=1, keepdims=True), 0.01)
    level = np.maximum(values @ tail_weights, minimum)
    spectra = np.where(is_tail, level, np.maximum(values, level + minimum))
    return spectra / spectra.sum(axis=2, keepdims=True), vectors


@cache
def _list_tail_masks(d: int) -> tuple[NDArray[np.bool_], Real]:
    """Return the eigenvalues that each rank omits, as masks (d − 1, 1, d) and averaging columns."""
    is_tail = np.arange(d) > np.arange(d - 1)[:, None, None]
    return is_tail, (is_tail / is_tail.sum(axis=2, keepdims=True)).mT


def _create_points(spectra: Real, vectors: Complex, rank: int) -> Real:
    weights = spectra[:, :rank] - spectra[:, -1:]
    factors = vectors[..., :rank] * np.sqrt(weights)[:, None]
    return pack_points(factors, spectra[:, -1] * spectra.shape[1])


def _pack_state(state: LowRankState) -> Real:
    return pack_points(state.factor[None], np.array([state.floor]))


def _create_states(points: Real, d: int) -> list[LowRankState]:
    return LowRankState.from_factors(unpack_factors(points, d), points[:, -1] ** 2)


def _create_state(point: Real, d: int) -> LowRankState:
    return _create_states(point[None], d)[0]


def _create_solution(state: LowRankState, history: Real) -> LowRankSolution:
    if state.rank > 1:
        state = state.shrink_eigenvalues(EMPTY_COLUMN_WEIGHT)
    note = f"Rank {state.rank} was selected from the data."
    return Solution(state, len(history) < MAX_STEPS, history, (note,), state)
