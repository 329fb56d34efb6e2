"""Cross-fitting: fits that each leave out one fold of the measurements."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qstkit.estimation.goodness import run_deviance_test
from qstkit.likelihoods import FactorLikelihood
from qstkit.likelihoods.base import FoldIndex
from qstkit.solvers.identifiability import select_major_components
from qstkit.solvers.optimization import MEDIUM, maximize_likelihood
from qstkit.states import LowRankState

# Above this many values times columns, cross-fits drop the columns below a relative weight. Those
# take most of the iterations, and the estimators correct for what the cross-fits omit.
_MAX_FULL_RANK_WORKLOAD, _MIN_RELATIVE_WEIGHT = 2**16, 0.05
# A fit is saturated from this many parameters for each measured value.
# `benchmarks.incomplete_measurements` checks it.
_SATURATED_FRACTION = 0.6
# More folds leave each fit more of the data, which matters below this many values times columns.
_SMALL_WORKLOAD, _SMALL_DATA_FOLD_COUNT, _FOLD_COUNT = 2**14, 10, 5


@dataclass(frozen=True)
class Folds:
    """Cross-fits, of which ``states[k]`` excludes the measurements in fold k.

    Attributes:
        states: The fits.
        fold_index: The fold of each measurement; see `Likelihood.assign_folds`.
    """

    states: list[LowRankState]
    fold_index: FoldIndex

    @classmethod
    def from_single_fit(cls, likelihood: FactorLikelihood, state: LowRankState) -> Folds:
        """Return one fold that holds all the data, so that residuals are in-sample."""
        return cls([state], np.zeros(likelihood.fold_shape, np.uint8))


def fit_folds(likelihood: FactorLikelihood, state: LowRankState, rng: np.random.Generator) -> Folds:
    """Refit from ``state`` once for each random fold, with that fold excluded."""
    state = _select_start(likelihood, state)
    is_small = likelihood.size * state.rank < _SMALL_WORKLOAD
    index, count = likelihood.assign_folds(_SMALL_DATA_FOLD_COUNT if is_small else _FOLD_COUNT, rng)
    if count == 1:
        return Folds.from_single_fit(likelihood, state)
    parts = (likelihood.exclude_fold(index, fold, count) for fold in range(count))
    fits = (maximize_likelihood(part, state, MEDIUM, stage="intervals") for part in parts)
    return Folds([fit.state for fit in fits], index)


def is_saturated_fit(likelihood: FactorLikelihood, state: LowRankState) -> bool:
    """Return whether the fit ``state`` has nearly as many parameters as there are values."""
    return state.count_parameters() >= _SATURATED_FRACTION * likelihood.size


def is_tuned_to_settings(likelihood: FactorLikelihood, state: LowRankState) -> bool:
    """Return whether the fit ``state`` is saturated, or truncated so that it fails its test.

    Its minor columns then describe the measured Paulis, and not the prepared state.
    """
    return is_saturated_fit(likelihood, state) or (
        likelihood.noise_known and not run_deviance_test(likelihood, state).ok
    )


def _select_start(likelihood: FactorLikelihood, state: LowRankState) -> LowRankState:
    """Return ``state`` without the columns that are slow to refit, or would leak a fold's data."""
    weights, major = state.weights, select_major_components(state)
    is_large = likelihood.size * state.rank > _MAX_FULL_RANK_WORKLOAD
    rank = int((weights >= is_large * _MIN_RELATIVE_WEIGHT * weights[0]).sum())
    if major.rank < rank and is_tuned_to_settings(likelihood, state):
        return major
    return LowRankState.from_factor(state.factor[:, :rank]) if rank < state.rank else state
