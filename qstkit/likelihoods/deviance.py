"""The deviance of counts, with its mean and variance at any number of shots.

It is far from χ² where cells expect a few counts or less, so its moments are tabulated from the
Poisson distribution itself.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels import Array, get_namespace, to_host
from qstkit.kernels.reference import MIN_MEAN, evaluate_poisson

_MAX_TABULATED_MEAN, STEPS_PER_E = 60.0, 32


@functools.cache
def tabulate_moments() -> NDArray[np.float64]:
    """Return the deviance's mean, mean square, and covariance with the count, by log mean."""
    steps = int(np.log(_MAX_TABULATED_MEAN / MIN_MEAN) * STEPS_PER_E)
    means = MIN_MEAN * np.exp(np.arange(steps) / STEPS_PER_E)[:, None]
    counts = np.arange(130.0)
    log_factorials = np.log(np.maximum(counts, 1)).cumsum()
    probabilities = np.exp(counts * np.log(means) - means - log_factorials)
    terms = 2 * evaluate_poisson(means, counts, 1.0)[0]
    mean = (probabilities * terms).sum(axis=1)
    variance = (probabilities * terms**2).sum(axis=1) - mean**2
    table = np.stack([mean, variance, (probabilities * terms * (counts - means)).sum(axis=1)])
    return np.hstack([table, [[1.0], [2.0], [0.0]]])


def compute_deviance(means: Array, counts: Array) -> NDArray[np.float64]:
    """Return the deviance of each row of counts, its mean and its variance: shape (3, rows).

    Each row's total is taken as fixed.
    """
    xp = get_namespace(means)
    means, moments = xp.maximum(means, MIN_MEAN), xp.asarray(tabulate_moments())
    steps = xp.log(means / MIN_MEAN) * STEPS_PER_E + 0.5
    index = xp.minimum(steps, moments.shape[1] - 1).astype(np.intp)
    mean, variance, covariance = (row.take(index).sum(axis=1) for row in moments)
    observed = 2 * evaluate_poisson(means, counts.astype(means.dtype), 1.0)[0].sum(
        axis=1, dtype=float
    )
    # Fixing the total removes one degree of freedom, and the variance that the total explains.
    variance = variance - 2 - covariance**2 / means.sum(axis=1)
    return to_host(xp.stack([observed, xp.maximum(mean - 1, 0), xp.maximum(variance, 0.1)]))
