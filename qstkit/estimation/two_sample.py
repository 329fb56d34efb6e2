"""The test that two sets of replicates have the same mean, and their distance and overlap."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from qstkit.estimation.estimate import Estimate
from qstkit.estimation.replicates import REPLICATE_COUNT, Replicates, Values

#: The number of random sign patterns, which sets the smallest p-value to 1/10,000.
FLIP_COUNT = 9999
# The statistic for a difference in a single coordinate covers this many, those with most shots.
_MAX_SCANNED_COORDINATES = 1024
_DEGREES_OF_FREEDOM = REPLICATE_COUNT - 1


def compute_equality_p_value(
    first: Replicates, second: Replicates, rng: np.random.Generator
) -> float:
    """Return the p-value of equal means, by random sign flips of the paired differences.

    The sum of the squared scores detects a difference in many coordinates, and the largest score
    one in a few. The smaller of their two p-values is calibrated by the same flips.
    """
    shots = np.minimum(first.shots, second.shots)
    differences = (first.values - second.values) * (shots > 0)
    differences /= np.maximum(np.linalg.norm(differences, axis=0), 1e-9)
    signs = rng.choice([-1.0, 1.0], (FLIP_COUNT + 1, REPLICATE_COUNT))
    signs[0] = 1
    scanned = differences[:, np.argsort(-shots.sum(axis=0))[:_MAX_SCANNED_COORDINATES]]
    sums = np.vecdot(signs @ (differences @ differences.T), signs)
    maxima = np.abs(signs @ scanned).max(axis=1)
    ranks = np.minimum(_count_at_least(sums), _count_at_least(maxima))
    return float(np.mean(ranks <= ranks[0]))


def _count_at_least(statistics: Values) -> NDArray[np.intp]:
    """Return, for each statistic, the number of statistics that reach it up to rounding."""
    return len(statistics) - np.searchsorted(np.sort(statistics), statistics * (1 - 1e-9))


def estimate_squared_distance(first: Replicates, second: Replicates, weights: Values) -> Estimate:
    """Estimate ``Σ weights·(difference of the means)²`` without bias."""
    scale = np.sqrt(weights)
    difference = (first.compute_mean() - second.compute_mean()) * scale
    residuals = (first.compute_residuals() - second.compute_residuals()) * scale
    gram, count = residuals @ residuals.T, _DEGREES_OF_FREEDOM
    trace, squared_norm = float(gram.trace()), float(difference @ difference)
    # The unbiased estimate of tr Σ², for a Wishart matrix.
    square_trace = (np.vdot(gram, gram) - trace**2 / count) * count**2 / ((count - 1) * (count + 2))
    second_order = 2 * float(square_trace) * (1 + 1 / count)
    along = float(np.square(residuals @ difference).sum())
    variance = second_order + 4 * max(along - float(square_trace), 0.0)
    derivative = 4 * along / (squared_norm + 1e-300)
    return Estimate.from_variance(squared_norm - trace, variance, derivative, count)


def estimate_inner_product(first: Replicates, second: Replicates, weights: Values) -> Estimate:
    """Estimate ``Σ weights·(first mean)·(second mean)``."""
    means = first.compute_mean(), second.compute_mean()
    residuals = first.compute_residuals(), second.compute_residuals()
    errors = residuals[0] @ (weights * means[1]) + residuals[1] @ (weights * means[0])
    # Each mean's own noise is in the other's term, so the product of the noises counts twice.
    second_order = float(np.square((residuals[0] * weights) @ residuals[1].T).sum())
    variance = max(float(errors @ errors) - second_order, second_order)
    value = float(weights @ (means[0] * means[1]))
    return Estimate.from_variance(value, variance, 0.0, _DEGREES_OF_FREEDOM)


def find_largest_differences(
    first: Replicates, second: Replicates, count: int
) -> dict[int, Estimate]:
    """Return the ``count`` differences that are largest beyond their noise, by coordinate index.

    Their intervals hold for all coordinates at once, so the selection does not bias them.
    """
    from scipy.special import stdtrit

    differences = first.compute_mean() - second.compute_mean()
    errors = np.linalg.norm(first.compute_residuals() - second.compute_residuals(), axis=0)
    widths = errors * stdtrit(_DEGREES_OF_FREEDOM, 1 - 0.025 / len(errors))
    is_resolved = np.count_nonzero(first.shots * second.shots, axis=0) > REPLICATE_COUNT // 2
    candidates = np.flatnonzero(is_resolved & (errors + np.abs(differences) > 1e-9))
    order = candidates[np.argsort((widths / 2 - np.abs(differences))[candidates])[:count]]
    columns = differences, differences - widths, differences + widths, errors
    return {int(i): Estimate(*(float(column[i]) for column in columns)) for i in order}
