"""Initial channels, and the selection of the Kraus rank. `benchmarks.process` checks it."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from qstkit.likelihoods import FactorLikelihood
from qstkit.likelihoods.channel import ChannelLikelihood
from qstkit.solvers.initialization import compute_spectral_start, resize_rank
from qstkit.solvers.optimization import ROUGH, maximize_likelihood
from qstkit.solvers.solution import Solution
from qstkit.states import LowRankState
from qstkit.states.channel import ChannelState

# Akaike's criterion: a column that fits pure noise gains about this for each of its parameters.
_MIN_GAIN_PER_PARAMETER, _MIN_GAIN = 1.0, 3.0
_STEPS_PER_RANK, _FIRST_STEPS = 30, 200
_INITIAL_FLOOR = 0.02
# A small floor is kept only if it gains as much as three standard errors do.
_SMALL_FLOOR, _MIN_SMALL_FLOOR_GAIN, _MAX_DROPPED_FLOOR = 0.004, 4.5, 0.05
# Columns below this fraction of the leading weight are only sought while a gradient takes less
# than this many nanoseconds. The floor takes their place.
_SMALL_RELATIVE_WEIGHT, _MAX_EVALUATION_COST = 0.05, 1e8


def get_local_likelihood(likelihood: Any) -> ChannelLikelihood:
    """Return ``likelihood`` or, under MPI, this rank's part of it."""
    return getattr(likelihood, "local", likelihood)


def get_minimum_rank(likelihood: ChannelLikelihood) -> int:
    """Return the fewest Kraus operators that can preserve the trace."""
    return 2 ** max(likelihood.data.input_count - likelihood.n, 0)


def compute_channel_start(
    likelihood: ChannelLikelihood, rank: int, rng: np.random.Generator
) -> ChannelState:
    """Return the valid map that is nearest to the top eigenvectors of the back-projection."""
    choi = compute_spectral_start(cast(FactorLikelihood, likelihood), rank, rng)
    success = get_local_likelihood(likelihood).mean_success
    choi = choi.with_floor(_INITIAL_FLOOR)
    return ChannelState.from_nearest_channel(choi, likelihood.data.input_count, success)


def resize_kraus_rank(state: ChannelState, rank: int, rng: np.random.Generator) -> ChannelState:
    """Return ``state`` truncated to ``rank``, or with more Kraus operators of low weight."""
    choi = resize_rank(state.choi, rank, rng)
    return ChannelState.from_nearest_channel(choi, state.input_count, state.success)


def can_afford_rank(likelihood: ChannelLikelihood, rank: int) -> bool:
    """Return whether a fit at ``rank`` is fast enough to try for small Kraus operators."""
    return get_local_likelihood(likelihood).estimate_evaluation_cost(rank) < _MAX_EVALUATION_COST


def select_kraus_rank(
    likelihood: ChannelLikelihood, start: ChannelState, rng: np.random.Generator
) -> Solution[ChannelState]:
    """Double the rank of ``start`` while that gains more likelihood than shot noise would."""

    def fit_candidate(state: ChannelState, steps: int, loss: float) -> Solution[ChannelState]:
        def is_out_of_reach(losses: list[float]) -> bool:
            return len(losses) > 6 and losses[-1] - 6 * (losses[-4] - losses[-1]) > loss

        stage = f"Kraus rank {state.rank}"
        return maximize_likelihood(
            likelihood, state, ROUGH, steps=steps, stage=stage, should_stop_early=is_out_of_reach
        )

    def compute_penalty(state: ChannelState) -> float:
        return _MIN_GAIN_PER_PARAMETER * state.count_parameters()

    best, max_rank = fit_candidate(start, _FIRST_STEPS, np.inf), likelihood.d - 1
    while best.state.rank < max_rank:
        weights, rank = best.state.choi.weights, min(2 * best.state.rank, max_rank)
        is_small = weights[-1] < _SMALL_RELATIVE_WEIGHT * weights[0]
        if is_small and not can_afford_rank(likelihood, rank):
            break
        state = resize_kraus_rank(best.state, rank, rng)
        if not likelihood.complete and state.count_parameters() > likelihood.size:
            break
        required = best.loss + compute_penalty(best.state) - compute_penalty(state) - _MIN_GAIN
        larger = fit_candidate(state, _STEPS_PER_RANK, required)
        if larger.loss > required:
            break
        best = larger
    # Doubling overshoots a rank such as 3, which then shows as a drop in the weights.
    weights = best.state.choi.weights
    drops = np.flatnonzero(weights[1:] < weights[:-1] / 10) + 1
    for rank in drops[drops > max(len(weights) // 2, get_minimum_rank(likelihood))][:1].tolist():
        state = resize_kraus_rank(best.state, rank, rng)
        allowed = best.loss + compute_penalty(best.state) - compute_penalty(state) + _MIN_GAIN
        trimmed = fit_candidate(state, _STEPS_PER_RANK, allowed)
        best = trimmed if trimmed.loss < allowed else best
    return best


def drop_unsupported_floor(
    likelihood: ChannelLikelihood, state: ChannelState, loss: float
) -> ChannelState:
    """Return ``state`` without its white noise, unless that raises its ``loss`` significantly."""
    if state.choi.floor > _MAX_DROPPED_FLOOR:
        return state
    min_gain = _MIN_SMALL_FLOOR_GAIN if state.choi.floor < _SMALL_FLOOR else _MIN_GAIN_PER_PARAMETER
    choi = LowRankState.from_factor(state.choi.factor, 0.0)
    reduced = ChannelState.from_nearest_channel(choi, state.input_count, state.success)
    return reduced if likelihood.compute_loss(reduced) < loss + min_gain else state


def mix_with_random_channel(
    state: ChannelState, weight: float, rng: np.random.Generator
) -> ChannelState:
    """Return a map of the same rank, whose factor is perturbed by ``weight`` times its norm."""
    factor = state.choi.factor
    noise = rng.normal(size=(len(factor), 2 * state.rank)).view(complex)
    choi = LowRankState.from_factor(factor + weight * noise / np.linalg.norm(noise), _INITIAL_FLOOR)
    return ChannelState.from_nearest_channel(choi, state.input_count, state.success)
