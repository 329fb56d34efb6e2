"""Compiled sums over small complete counts, for the goodness of fit and for linear estimates.

Their reference implementations are the array code for counts of any size:
`qstkit.likelihoods.deviance.compute_deviance` and `qstkit.estimation.linear.CountsPauliSums`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.count_batch import Complex, Real
from qstkit.kernels.cpu.common import scalar_helper, scalar_kernel
from qstkit.kernels.cpu.linear_algebra import compute_dot
from qstkit.kernels.reference import MIN_MEAN


@scalar_helper
def _compute_trace_product(a: Complex, b: Complex) -> float:
    """Return ``tr ab`` of two Hermitian matrices."""
    total = 0.0
    for i in range(len(a)):
        for j in range(len(a)):
            total += a[i, j].real * b[i, j].real + a[i, j].imag * b[i, j].imag
    return total


@scalar_kernel
def sum_deviance_statistics(
    effects: Complex,
    counts: Real,
    shots: Real,
    factor: Complex,
    floor: float,
    moments: Real,
    steps_per_e: int,
) -> tuple[float, float, float]:
    """Return the deviance of a batch of one from ``UU† + floor·I/d``, its mean and its variance.

    ``moments`` is the table of a cell's moments, with ``steps_per_e`` columns for each factor of e.
    """
    d, rank = factor.shape
    matrix = np.empty((d, d), np.complex128)
    for i in range(d):
        for j in range(d):
            matrix[i, j] = floor / d if i == j else 0.0
            for column in range(rank):
                matrix[i, j] += factor[i, column] * factor[j, column].conjugate()
    observed = expected = total_variance = 0.0
    for first in range(0, counts.shape[1], d):
        mean_sum = deviance_mean = variance = covariance = 0.0
        for k in range(first, first + d):
            mean = max(shots[0, k] * _compute_trace_product(effects[0, k], matrix), MIN_MEAN)
            count = counts[0, k]
            observed += 2 * (count * math.log(max(count / mean, 1e-30)) + (mean - count))
            index = min(int(math.log(mean / MIN_MEAN) * steps_per_e + 0.5), moments.shape[1] - 1)
            mean_sum += mean
            deviance_mean += moments[0, index]
            variance += moments[1, index]
            covariance += moments[2, index]
        expected += max(deviance_mean - 1, 0.0)
        total_variance += max(variance - 2 - covariance**2 / mean_sum, 0.1)
    return observed, expected, total_variance


@scalar_kernel
def sum_pauli_terms(
    matrix: Complex,
    paulis: Complex,
    keys: NDArray[np.int64],
    counts: Real,
    shots: Real,
    parities: Real,
    pseudo_shots: float,
    terms: Real,
) -> tuple[float, float, float]:
    """Return the linear estimate of the traceless part of ``matrix``, and its two cumulants.

    Args:
        matrix: The observable, shape (d, d).
        paulis: Every Pauli's matrix by its key, shape (d², d, d).
        keys: The key of each of the S settings.
        counts: ``[setting, outcome]``.
        shots: The total of each setting.
        parities: The corrected parity of one shot, ``[outcome, mask]``.
        pseudo_shots: The shots of each setting that are spread over its outcomes.
        terms: Receives the weights and the values ``[setting, mask]``, the centred scores
            ``[setting, outcome]``, and each setting's variance in column 0; shape (4, S, d).
    """
    d = len(matrix)
    coefficients, probabilities = np.empty(d * d), np.empty(d)
    coefficients.fill(0.0)
    for row in range(len(keys)):
        for mask in range(d):
            coefficients[keys[row] & mask * (d + 1)] += shots[row]
    coefficients[0] = 0
    for key in range(1, d * d):  # c_P for each shot that measures P
        coefficients[key] = _compute_trace_product(paulis[key], matrix) / (d * coefficients[key])
    total = variance = third_cumulant = 0.0
    for row in range(len(keys)):
        weights, values, scores, count = terms[0, row], terms[1, row], terms[2, row], shots[row]
        for mask in range(d):
            weights[mask], values[mask] = count * coefficients[keys[row] & mask * (d + 1)], 0.0
            for outcome in range(d):
                values[mask] += counts[row, outcome] * parities[outcome, mask] / count
        total += compute_dot(weights, values, d)
        for outcome in range(d):
            scores[outcome] = compute_dot(parities[outcome], weights, d)
            probabilities[outcome] = counts[row, outcome] + pseudo_shots / d
            probabilities[outcome] /= count + pseudo_shots
        mean = compute_dot(probabilities, scores, d) if count >= 2 else 0.0
        second = 0.0
        for outcome in range(d):
            scores[outcome] = score = scores[outcome] - mean
            second += probabilities[outcome] * score**2
            third_cumulant += probabilities[outcome] * score**3 / count**2
        terms[3, row, 0] = second / (count - 1 if count >= 2 else count)
        variance += terms[3, row, 0]
    return total, variance, third_cumulant
