"""The variance of a linear estimate, from the spread between the passes of a run."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from qstkit.data.drift import DriftTest
from qstkit.data.passes import Passes
from qstkit.estimation.estimate import Z95
from qstkit.likelihoods import ProcessGroup

# `benchmarks.readout_drift` calibrates this.
# The spread of a few passes is a noisy variance, so it replaces that of the shots only if the
# drift test fires, or if it exceeds shot noise at this significance.
_SIGNIFICANCE = 0.05


class PassSpread:
    """Sums each pass's contribution to the error of one estimate, a block of settings at a time.

    This is the cluster-robust variance with passes as clusters. It also holds where the passes
    have different settings or shots.

    Args:
        passes: The counts by pass.
    """

    def __init__(self, passes: Passes) -> None:
        self._passes = passes
        self._residuals, self._variances = np.zeros((2, len(passes)))

    def add_settings(
        self,
        rows: NDArray[np.intp] | None,
        scores: NDArray[np.floating],
        variances: NDArray[np.floating],
    ) -> None:
        """Add the terms of some settings.

        Args:
            rows: The indices of the settings, or None for all.
            scores: ``[setting, outcome]``; the estimate has the term ``Σ score·frequency``.
            variances: The variance of each setting's term from shot noise.
        """
        index, passes, outcomes, counts = (
            self._passes if rows is None else self._passes.take(rows)
        ).list_entries()
        shots = self._passes.shots[slice(None) if rows is None else rows]
        totals = shots.sum(axis=1, keepdims=True)
        cells, terms = index * shots.shape[1] + passes, counts * scores[index, outcomes]
        sums = np.bincount(cells, terms, shots.size).reshape(shots.shape) / totals
        fractions = shots / totals
        self._residuals += (sums - fractions * sums.sum(axis=1, keepdims=True)).sum(axis=0)
        self._variances += variances @ (fractions * (1 - fractions))

    def sum_shards(self, group: ProcessGroup) -> None:
        """Add the settings of the other MPI ranks, whose `Passes` have the same drift test."""
        self._residuals, self._variances = group.sum_array(
            np.array([self._residuals, self._variances])
        )

    def compute_variance_scale(self) -> float:
        """Return `compute_spread_scale` of the settings that were added."""
        return compute_spread_scale(self._passes.drift, self._residuals, self._variances)


def compute_spread_scale(
    drift: DriftTest | None, residuals: NDArray[np.floating], variances: NDArray[np.floating]
) -> float:
    """Return the factor on the variance from shot noise, which is at least 1.

    It includes the widening from the normal distribution to Student's t.

    Args:
        drift: The run's test for drift.
        residuals: Each pass's contribution to the error of the estimate.
        variances: The variance of each from shot noise.
    """
    from scipy.special import chdtrc, stdtrit

    if drift is None or not (expected := variances.sum()) > 0:
        return 1.0
    ratio = float(residuals @ residuals / expected)
    degrees_of_freedom = max(float(expected**2 / (variances**2).sum()) - 1, 1.0)
    p_value = chdtrc(degrees_of_freedom, degrees_of_freedom * ratio)
    if not (drift.detected or p_value < _SIGNIFICANCE):
        return 1.0
    return max(1.0, ratio * float(stdtrit(degrees_of_freedom, 0.975) / Z95) ** 2)
