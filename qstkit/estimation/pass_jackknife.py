"""The variance from drift of any function of the state, by a jackknife over the passes of a run."""

from functools import cached_property

import numpy as np

from qstkit.estimation.bootstrap import Quantity
from qstkit.estimation.context import EstimationContext
from qstkit.estimation.estimate import Z95, Estimate
from qstkit.estimation.subsystems import get_entire_context
from qstkit.solvers.optimization import MEDIUM, maximize_likelihood
from qstkit.states import LowRankState

# More passes are merged into this many blocks of consecutive ones.
_MAX_BLOCK_COUNT = 10
# A block is down-weighted and not deleted, so that every setting keeps some shots.
_BLOCK_WEIGHT = 0.5


class PassJackknife:
    """Refits that each down-weight one block of passes. They are computed only under drift.

    Args:
        fits: The data and their fits, which may be those of a subsystem.
    """

    def __init__(self, fits: EstimationContext) -> None:
        self._fits = fits

    @cached_property
    def _refits(self) -> list[LowRankState]:
        entire = get_entire_context(self._fits)
        likelihood, counts = entire.likelihood, entire.likelihood.data.get_source_counts()
        if not (counts and counts.passes and counts.passes.drift and counts.passes.drift.detected):
            return []
        pass_count, states = len(counts.passes), []
        block_count = min(pass_count, _MAX_BLOCK_COUNT)
        block_index = np.arange(pass_count) * block_count // pass_count
        for block in range(block_count):
            weighted = counts.with_pass_weights(np.where(block_index == block, _BLOCK_WEIGHT, 1))
            variant = likelihood.with_data(likelihood.data.replace_source_counts(weighted))
            refit = maximize_likelihood(variant, entire.higher_rank_mle, MEDIUM, stage="intervals")
            states.append(refit.state.with_dims(likelihood.dims))
        if entire is self._fits:
            return states
        return [state.select_subsystems(self._fits.indices) for state in states]

    def add_drift_variance(self, estimate: Estimate, quantity: Quantity) -> Estimate:
        """Return ``estimate`` widened by the spread of ``quantity`` between the passes.

        That spread includes shot noise, which ``estimate`` already has, so this is conservative.
        """
        if not (count := len(self._refits)):
            return estimate
        from scipy.special import stdtrit

        # A refit moves by −ε/(count − ε) times its block's deviation from the mean.
        removed_weight = 1 - _BLOCK_WEIGHT
        values = np.array([quantity(state) for state in self._refits])
        variance = values.var(ddof=1) * (count / removed_weight - 1) ** 2 / count
        return estimate.add_variance(float(variance * (stdtrit(count - 1, 0.975) / Z95) ** 2))
