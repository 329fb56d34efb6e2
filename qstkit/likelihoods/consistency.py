"""A model-free test that different settings agree on the Paulis that they share.

With far fewer shots than outcomes, a high-rank fit absorbs most of the deviance, and calibrating
the remainder takes several slow refits. Any state predicts equal values for a shared Pauli, so
this test needs no fit.
"""

import itertools

import numpy as np

from qstkit.data import Counts
from qstkit.likelihoods.process_group import ProcessGroup


def compute_marginal_chi_square(counts: Counts, group: ProcessGroup) -> tuple[float, float, float]:
    """Compare each setting's raw one- and two-qubit parities with their pooled values.

    Args:
        counts: This rank's settings.
        group: The ranks; the call is collective.

    Returns:
        The χ², its mean under shot noise, and its variance. Parities of one setting share their
        shots, so the variance is estimated from the spread between settings.
    """
    n, shots, codes = counts.n, counts.shots, counts.settings.to_codes().astype(np.int64)
    rows, outcomes, values = counts.list_entries()
    chi_squares, means = np.zeros((2, len(counts)))
    # Each qubit with itself gives its one-qubit parity; neighbours give two-qubit parities.
    for first, second in itertools.chain(
        zip(range(n), range(n), strict=True), itertools.pairwise(range(n))
    ):
        odd = np.bitwise_count(outcomes & (1 << first | 1 << second)) & 1
        odd_counts = np.bincount(rows, values * odd, len(counts))
        pauli = 4 * codes[:, first] + codes[:, second]
        sums = group.sum_array(np.array([np.bincount(pauli, w, 16) for w in (shots, odd_counts)]))
        pooled_shots, rate = sums[0, pauli], sums[1, pauli] / sums[0, pauli]
        # A parity that is constant, or measured by one setting, has no degree of freedom.
        variances = shots * rate * (1 - rate)
        chi_squares += (odd_counts - shots * rate) ** 2 / np.where(variances > 0, variances, np.inf)
        means += (variances > 0) * (1 - shots / pooled_shots)
    chi_squares, means = np.hstack(group.allgather(np.array([chi_squares, means])))
    ratio = chi_squares.sum() / max(means.sum(), 1)
    variance = ((chi_squares - ratio * means) ** 2).sum() / max(ratio, 1) ** 2
    return float(chi_squares.sum()), float(means.sum()), float(max(variance, 2 * means.sum(), 1))
