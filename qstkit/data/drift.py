"""A test of whether each setting gives the same distribution of outcomes in every pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

DRIFT_SIGNIFICANCE = 0.01
# The variance of a statistic under permutation needs at least this many shots of a setting.
_MIN_SHOTS = 4


@dataclass(frozen=True)
class DriftTest:
    """The result of the test for drift.

    Attributes:
        pass_count: The number of passes that have shots.
        p_value: The probability that shot noise alone makes the passes differ as much.
    """

    pass_count: int
    p_value: float

    @property
    def detected(self) -> bool:
        """Whether `p_value` is below 1%."""
        return self.p_value < DRIFT_SIGNIFICANCE


def run_drift_test(
    rows: NDArray[Any],
    passes: NDArray[Any],
    outcomes: NDArray[Any],
    counts: NDArray[Any],
    shots: NDArray[np.float64],
    sum_shards: Callable[[NDArray[np.float64]], NDArray[np.float64]] = np.asarray,
) -> DriftTest:
    """Test the table of outcomes by pass of each setting for homogeneity.

    Two statistics are summed over the settings: Pearson's χ², which sees any change, and its
    component that is linear in the pass, which is far more sensitive to slow drift. Their exact
    means and variances under permutation of the shots hold at any count per outcome.

    Args:
        rows: The setting of each entry.
        passes: Its pass.
        outcomes: Its outcome.
        counts: Its count. The entries are distinct.
        shots: The totals ``[setting, pass]``.
        sum_shards: Adds up an array over all shards, if these settings are one of several.
    """
    from scipy.special import chdtrc

    setting_count, width = len(shots), int(outcomes.max()) + 1
    cells, cell_index = np.unique(rows * width + outcomes, return_inverse=True)
    cell_rows, cell_counts = cells // width, np.bincount(cell_index, counts)
    totals, pass_counts = shots.sum(axis=1), np.count_nonzero(shots, axis=1)
    tested = (pass_counts > 1) & (totals >= _MIN_SHOTS)

    def sum_by_setting(index: NDArray[Any], terms: NDArray[Any] | None) -> NDArray[Any]:
        return np.bincount(index, terms, setting_count)[tested]

    times = np.arange(shots.shape[1]) - (shots @ np.arange(shots.shape[1]) / totals)[:, None]
    second, fourth = ((shots * times**power).sum(axis=1)[tested] for power in (2, 4))
    time_sums = np.bincount(cell_index, counts * times[rows, passes])
    products = cell_counts[cell_index] * shots[rows, passes]
    total, pass_count = totals[tested], pass_counts[tested]
    trend = total * sum_by_setting(cell_rows, time_sums**2 / cell_counts) / second
    pearson = total * (sum_by_setting(rows, counts**2 / products) - 1)

    outcome_count = sum_by_setting(cell_rows, None)
    outcome_imbalance = total * sum_by_setting(cell_rows, 1 / cell_counts) - outcome_count**2
    reciprocals = np.divide(1, shots, out=np.zeros_like(shots), where=shots > 0).sum(axis=1)
    statistics = [
        (pearson, pass_count, total * reciprocals[tested] - pass_count**2),
        # A trend has the moments of a table with two columns and the kurtosis of the times.
        (trend, np.full(len(total), 2), total * fourth / second**2 - 1),
    ]
    p_value = 1.0
    for statistic, column_count, column_imbalance in statistics:
        mean = (total * (outcome_count - 1) * (column_count - 1) / (total - 1)).sum()
        a, b = outcome_imbalance / (total - 2), column_imbalance / (total - 2)
        u, v = ((k - 1) * (total - k) / (total - 1) for k in (outcome_count, column_count))
        # Haldane's variance of Pearson's χ², in Dawson's form.
        terms = 2 * total / (total - 3) * (u - a) * (v - b) + total**2 / (total - 1) * a * b
        observed, mean, variance = sum_shards(np.array([statistic.sum(), mean, terms.sum()]))
        if variance > 1e-9 and mean > 0:
            scale = variance / (2 * mean)
            p_value = min(p_value, float(chdtrc(mean / scale, max(observed, 0) / scale)))
    # Šidák's correction for the smaller of two p-values.
    return DriftTest(int(np.count_nonzero(sum_shards(shots.sum(axis=0)))), p_value * (2 - p_value))
