"""Selection of the rank from the data. `benchmarks.accuracy` checks its thresholds."""

from typing import NamedTuple

import numpy as np

from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers.initialization import resize_rank
from qstkit.solvers.local_errors import (
    can_resolve_local_errors,
    count_major_columns,
    fit_local_errors,
)
from qstkit.solvers.optimization import ROUGH, maximize_likelihood
from qstkit.solvers.parametrization import DOMINANT_WEIGHT
from qstkit.states.low_rank import LowRankState, count_parameters

# A column that fits pure noise gains about 1 in log-likelihood for each of its parameters; it
# starts to lower the error of the state at 4/3 (the optimal hard threshold for eigenvalues).
_MIN_GAIN_PER_PARAMETER = 4 / 3
# Columns of less weight than this stay in the floor where too few Paulis were measured to fix them.
_MIN_UNDERSAMPLED_WEIGHT = 0.1
# A rank that is held out need not converge, since the next one starts from it. Beside a dominant
# eigenvalue, later steps only rotate columns among small eigenvalues that are almost equal.
_MAX_STEPS, _HELD_OUT_STEPS, _DOMINATED_STEPS = 200, 25, 12
#: Positivity takes the columns that are not needed below this weight.
EMPTY_COLUMN_WEIGHT = 1e-7
# Shot noise alone often changes the held-out log-likelihood by less than this.
_MIN_HELD_OUT_GAIN = 2
# Columns below this fraction of the leading weight are only sought up to this many data values
# times columns. The local-error fit and the floor take their place.
_SMALL_RELATIVE_WEIGHT, _MAXIMUM_WORKLOAD = 0.05, 2**23
# The noise of the leading column alone costs d/4 in held-out log-likelihood. The search ends after
# a doubling that gains less than this multiple of d.
_MIN_RELATIVE_GAIN = 1 / 16
# New columns take their weight from the floor, which is raised to the noise level, up to this.
# Otherwise they stay at a saddle point if the last fit had no floor, as for a dephased GHZ state.
_MAX_START_FLOOR = 0.06

# The weights of the local-error fit, in its mixture with the free fit, that are compared.
_LOCAL_ERROR_WEIGHTS = (0.35, 0.7, 1.0)
# The split is part of the estimator, so that no choice of `seed` changes the selected model.
_SELECTION_SEED = 0


class Selection(NamedTuple):
    """The model that predicts held-out data best.

    Attributes:
        state: A low-tolerance fit at the selected rank.
        threshold: The argument of `LowRankState.shrink_eigenvalues`.
        local_fit: A fit from `fit_local_errors`, if mixing it in improves the prediction.
        local_weight: Its weight in that mixture.
    """

    state: LowRankState
    threshold: float
    local_fit: LowRankState | None = None
    local_weight: float = 0.0


class _Candidate(NamedTuple):
    state: LowRankState
    loss: float
    threshold: float
    is_misfit: bool  # its deviance is over twice what noise can give


def select_rank(
    likelihood: FactorLikelihood, start: LowRankState, *, local_errors: bool = False
) -> Selection:
    """Double the rank for as long as the data support it.

    Counts are split, and a rank must raise the likelihood of the held-out 20%. Other data have
    no shots to split, so a rank must gain more than noise would give its new parameters.

    Args:
        likelihood: The data.
        start: A state of rank 1.
        local_errors: Whether to try a mixture with the fit of `fit_local_errors` as well.
    """
    if likelihood.d == 2:
        return Selection(start, 0.0)
    rng = np.random.default_rng(_SELECTION_SEED)
    train, test = likelihood.split_held_out(rng) or (likelihood, None)
    if test is not None and not (train.information and test.information):  # a shot or two in all
        train, test = likelihood, None
    best = _search_ranks(likelihood, train, test, start, rng)
    if not (local_errors and can_resolve_local_errors(train, best.state)):
        return Selection(best.state, best.threshold)
    local_fit = fit_local_errors(train, best.state)
    can_be_free = best.is_misfit and not _is_overparametrized(likelihood, local_fit)
    if test and can_be_free and test.compute_loss(local_fit) < best.loss:
        # With this many shots the free fit is far from converged, so it starts from the better one.
        return Selection(local_fit, 0.0)
    weight = _select_local_weight(train, test, best, local_fit)
    return Selection(best.state, best.threshold, local_fit if weight else None, weight)


def _select_local_weight(
    train: FactorLikelihood,
    test: FactorLikelihood | None,
    free: _Candidate,
    local_fit: LowRankState,
) -> float:
    """Return the weight of ``local_fit`` in the mixture with ``free`` that predicts best."""
    if test is None:
        # Akaike's criterion; positivity leaves about half of the subspace's parameters free.
        major_count = count_major_columns(free.state)
        extra = count_parameters(train.d, major_count) + (3 * train.n) ** 2 / 2
        extra -= count_parameters(train.d, free.state.rank)
        return _LOCAL_ERROR_WEIGHTS[1] * (train.compute_loss(local_fit) + extra < free.loss)
    states = [local_fit, free.state.shrink_eigenvalues(free.threshold)]
    best_weight, best_loss = 0.0, free.loss - _MIN_HELD_OUT_GAIN
    for weight in _LOCAL_ERROR_WEIGHTS:
        mixture = LowRankState.from_mixture(states, [weight, 1 - weight])
        if (loss := test.compute_loss(_add_minimum_floor(mixture, train))) >= best_loss:
            break
        best_weight, best_loss = weight, loss
    return best_weight


def _search_ranks(
    likelihood: FactorLikelihood,
    train: FactorLikelihood,
    test: FactorLikelihood | None,
    start: LowRankState,
    rng: np.random.Generator,
) -> _Candidate:
    max_rank = likelihood.d - 1  # with the floor, that gives every state

    def fit_candidate(start: LowRankState, smaller: _Candidate | None = None) -> _Candidate:
        steps = _get_step_limit(start.rank, smaller) if test else _MAX_STEPS
        fit = maximize_likelihood(train, start, ROUGH, steps=steps, stage=f"rank {start.rank}")
        loss, threshold = _select_shrinkage(test, fit.state, train) if test else (fit.loss, 0)
        return _Candidate(fit.state, loss, threshold, fit.loss > train.cell_count)

    def is_supported(larger: _Candidate, smaller: _Candidate) -> bool:
        if (
            _is_overparametrized(likelihood, larger.state)
            and larger.state.weights[smaller.state.rank :].sum() < _MIN_UNDERSAMPLED_WEIGHT
        ):
            return False
        return smaller.loss - larger.loss > (
            _MIN_HELD_OUT_GAIN if test else _compute_minimum_gain(likelihood, smaller, larger)
        )

    best = fit_candidate(start)
    start_floor = min(_MAX_START_FLOOR, 2 * (train.d / train.information) ** 0.5) if test else 0.0
    while (rank := best.state.rank) < max_rank and count_parameters(
        likelihood.d, rank
    ) < likelihood.size:
        if _is_unaffordable(likelihood, best.state):
            break
        padded = best.state.with_floor(start_floor if rank <= 2 else 0.0)
        larger = fit_candidate(resize_rank(padded, min(2 * rank, max_rank), rng), best)
        if not is_supported(larger, best):
            break
        if not likelihood.complete and rank <= 2:
            # The lower rank may have failed only by a local minimum, which the higher one has left.
            refit = fit_candidate(LowRankState.from_factor(larger.state.factor[:, :rank]))
            if not is_supported(larger, refit):
                return refit
        best, gain = larger, best.loss - larger.loss
        if test and rank > 2 and gain < _MIN_RELATIVE_GAIN * likelihood.d:
            break
    # Doubling overshoots a rank such as 3, which then shows as a drop in the weights.
    weights = best.state.weights
    drops = np.flatnonzero(weights[1:] < weights[:-1] / 10) + 1
    if (drops := drops[drops > len(weights) // 2]).size:
        trimmed = fit_candidate(LowRankState.from_factor(best.state.factor[:, : drops[0]]))
        best = best if is_supported(best, trimmed) else trimmed
    return best


def _get_step_limit(rank: int, smaller: _Candidate | None) -> int:
    """Return the steps of a candidate that is tested on held-out shots, and follows ``smaller``."""
    if rank > 2 and smaller and not smaller.is_misfit:
        if smaller.state.weights[0] > DOMINANT_WEIGHT:
            return _DOMINATED_STEPS
    return _HELD_OUT_STEPS if rank > 1 else _MAX_STEPS


def _is_unaffordable(likelihood: FactorLikelihood, state: LowRankState) -> bool:
    """Return True if doubling the rank would be slow, and could only add small eigenvalues."""
    has_small_column = state.weights[-1] < _SMALL_RELATIVE_WEIGHT * state.weights[0]
    return bool(has_small_column and 2 * state.rank * likelihood.size > _MAXIMUM_WORKLOAD)


def _add_minimum_floor(state: LowRankState, train: FactorLikelihood) -> LowRankState:
    """Give every outcome some probability, or one outlying held-out shot would decide."""
    return state.with_floor(min(0.01, 1 / train.information))


def _select_shrinkage(
    test: FactorLikelihood, state: LowRankState, train: FactorLikelihood
) -> tuple[float, float]:
    """Return the held-out loss at the best shrinkage threshold, and that threshold."""
    state = _add_minimum_floor(state, train)
    best, threshold = test.compute_loss(state), 0.0
    noise_level = (
        train.d / train.information
    ) ** 0.5  # the size of the eigenvalues that noise makes
    for multiple in (0.125, 0.25, 0.5, 1.0) if state.rank > 2 else ():
        if (loss := test.compute_loss(state.shrink_eigenvalues(multiple * noise_level))) > best + 1:
            break
        best, threshold = min(loss, best), multiple * noise_level
    return best, threshold


def _is_overparametrized(likelihood: FactorLikelihood, state: LowRankState) -> bool:
    """Return True if ``state`` has more parameters than the measured values can constrain."""
    measured_fraction = likelihood.size / (likelihood.d**2 - 1)
    return (
        count_parameters(likelihood.d, state.rank)
        > likelihood.size * (1 + 2 * measured_fraction) / 3
    )


def compute_gain_threshold(d: int, rank: int, larger_rank: int) -> float:
    """Return the log-likelihood that ``larger_rank`` must gain over ``rank``, at known noise."""
    return (
        _MIN_GAIN_PER_PARAMETER * (count_parameters(d, larger_rank) - count_parameters(d, rank)) + 2
    )


def _compute_minimum_gain(
    likelihood: FactorLikelihood, smaller: _Candidate, larger: _Candidate
) -> float:
    """Return the gain in log-likelihood below which more columns would mostly fit noise."""
    larger_count = count_parameters(likelihood.d, larger.state.rank)
    minimum_gain = compute_gain_threshold(likelihood.d, smaller.state.rank, larger.state.rank)
    if not likelihood.noise_known:
        if likelihood.size <= larger_count:
            return np.inf
        # Single precision leaves residuals of its own, even on exact values.
        minimum_gain *= max(2 * larger.loss / (likelihood.size - larger_count), 1e-12) * (
            1 + 4 / (likelihood.size - larger_count)
        )
    return minimum_gain
