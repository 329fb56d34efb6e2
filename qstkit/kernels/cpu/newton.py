"""Compiled versions of the fits in `qstkit.kernels.newton`.

The effects are transposed to ``[real or imaginary, row, column, effect]``, so that every inner loop
runs over contiguous effects and is vectorized.
"""

import math

import numpy as np

from qstkit.kernels.count_batch import (
    MAX_STEPS,
    MIN_DAMPING,
    RETRY_DAMPING,
    TINY,
    TOLERANCE,
    Complex,
    CountBatch,
    NewtonFit,
    Real,
)
from qstkit.kernels.cpu.common import scalar_helper, scalar_kernel
from qstkit.kernels.cpu.linear_algebra import (
    compute_dot,
    compute_weighted_gram,
    diagonalize_hermitian,
    solve_by_cholesky,
)


def diagonalize_linear_fit(data: CountBatch, probabilities: Real) -> tuple[Real, Complex]:
    """See `qstkit.kernels.newton.diagonalize_linear_fit`."""
    shape = len(probabilities), data.effects.shape[-1]
    values, vectors = np.empty(shape), np.empty((*shape, shape[1]), complex)
    _run_linear_fits(*data, probabilities, values, vectors)
    return values, vectors


def minimize_deviance(data: CountBatch, points: Real) -> NewtonFit:
    """See `qstkit.kernels.newton.minimize_deviance`."""
    histories = np.empty((len(points), MAX_STEPS))
    step_counts, losses = np.empty(len(points), np.int64), np.empty(len(points))
    fit = NewtonFit(points.copy(), np.empty(data.counts.shape), histories, step_counts, losses)
    _run_newton_fits(*data, *fit)
    return fit


@scalar_kernel
def _run_linear_fits(
    effects: Complex, counts: Real, shots: Real, probabilities: Real, values: Real, vectors: Complex
) -> None:
    count, d = effects.shape[1], effects.shape[2]
    design, normal = np.empty((d * d, count)), np.empty((d * d, d * d))
    weights, weighted_counts, solution = np.empty(count), np.empty(count), np.empty(d * d)
    matrix, unsorted = np.empty((d, d), np.complex128), np.empty((d, d), np.complex128)
    for b in range(len(counts)):
        for k in range(count):
            weight = 1 / (probabilities[b, k] + 0.5 / shots[b, k])
            weights[k], weighted_counts[k] = weight * shots[b, k], weight * counts[b, k]
            for i in range(d if b < len(effects) else 0):
                for j in range(d):
                    design[i * d + j, k] = effects[b, k, i, j].real + effects[b, k, i, j].imag
        compute_weighted_gram(design, weights, normal)
        for i in range(d * d):
            solution[i] = compute_dot(design[i], weighted_counts, count)
        solve_by_cholesky(normal, solution)
        for i in range(d):
            for j in range(d):
                upper, lower = solution[i * d + j], solution[j * d + i]
                matrix[i, j] = complex((upper + lower) / 2, (upper - lower) / 2)
        diagonalize_hermitian(matrix, unsorted)
        for i in range(d):
            index, value = 0, matrix[i, i].real
            for j in range(d):
                index += matrix[j, j].real > value or (matrix[j, j].real == value and j < i)
            values[b, index] = value
            for j in range(d):
                vectors[b, j, index] = unsorted[j, i]


@scalar_helper
def _evaluate_point(
    effects: Real, counts: Real, shots: Real, point: Real, jacobian: Real, probabilities: Real
) -> float:
    """Write half the Jacobian, shape (size, K), and the probabilities, and return the loss."""
    d, (size, count) = effects.shape[1], jacobian.shape
    rank, floor_row = size // (2 * d), jacobian[size - 1]
    jacobian.fill(0.0)
    for i in range(d):
        for column in range(rank):
            index = 2 * (i * rank + column)
            real, imag = jacobian[index], jacobian[index + 1]
            for j in range(d):
                x, y = point[2 * (j * rank + column)], point[2 * (j * rank + column) + 1]
                a, b = effects[0, i, j], effects[1, i, j]
                for k in range(count):
                    real[k] += a[k] * x - b[k] * y
                    imag[k] += a[k] * y + b[k] * x
        diagonal, x = effects[0, i, i], point[size - 1] / d
        for k in range(count):
            floor_row[k] += diagonal[k] * x
    probabilities.fill(0.0)
    for i in range(size):
        row, x = jacobian[i], point[i]
        for k in range(count):
            probabilities[k] += row[k] * x
    loss = 0.0
    for k in range(count):
        probabilities[k] = max(probabilities[k], TINY)
        mean = shots[k] * probabilities[k]
        loss += counts[k] * (math.log((counts[k] + TINY) / (mean + TINY)) - 1) + mean
    return loss


@scalar_helper
def _add_curvature(effects: Real, derivatives: Real, hessian: Real) -> None:
    """Add the positive part of ``Σ derivative·effect`` to each column's block of ``hessian``."""
    d, size, count = effects.shape[1], len(hessian), len(derivatives)
    matrix, vectors = np.empty((d, d), np.complex128), np.empty((d, d), np.complex128)
    rank, trace = size // (2 * d), 0.0
    for i in range(d):
        for j in range(i + 1):
            real = compute_dot(effects[0, i, j], derivatives, count)
            imag = compute_dot(effects[1, i, j], derivatives, count)
            matrix[j, i], matrix[i, j] = complex(real, -imag), complex(real, imag)
        trace += matrix[i, i].real
    hessian[size - 1, size - 1] += max(trace, 0.0) / d
    diagonalize_hermitian(matrix, vectors)
    for i in range(d):
        for j in range(i + 1):
            entry = 0j
            for k in range(d):
                entry += vectors[i, k] * vectors[j, k].conjugate() * max(matrix[k, k].real, 0.0)
            for column in range(rank):
                p, q = 2 * (i * rank + column), 2 * (j * rank + column)
                hessian[p, q] += entry.real
                hessian[p, q + 1] -= entry.imag
                hessian[p + 1, q] += entry.imag
                hessian[p + 1, q + 1] += entry.real


@scalar_kernel
def _run_newton_fits(
    all_effects: Complex,
    all_counts: Real,
    all_shots: Real,
    points: Real,
    all_probabilities: Real,
    histories: Real,
    step_counts: Real,
    losses: Real,
) -> None:
    count, d, size = all_effects.shape[1], all_effects.shape[2], points.shape[1]
    effects, hessian = np.empty((2, d, d, count)), np.empty((size, size))
    jacobian, trial_jacobian = np.empty((size, count)), np.empty((size, count))
    derivatives, weights, trial_probabilities = np.empty(count), np.empty(count), np.empty(count)
    gradient, trial = np.empty(size), np.empty(size)
    for b in range(len(points)):
        counts, shots, point = all_counts[b], all_shots[b], points[b]
        probabilities, total = all_probabilities[b], 0.0
        for k in range(count):
            total += counts[k]
            for i in range(d if b < len(all_effects) else 0):
                for j in range(d):
                    entry = all_effects[b, k, i, j]
                    effects[0, i, j, k], effects[1, i, j, k] = entry.real, entry.imag
        damping = MIN_DAMPING * total
        loss = _evaluate_point(effects, counts, shots, point, jacobian, probabilities)
        for step in range(MAX_STEPS):
            for k in range(count):
                ratio = counts[k] / probabilities[k]
                derivatives[k], weights[k] = shots[k] - ratio, 2 * ratio / probabilities[k]
            compute_weighted_gram(jacobian, weights, hessian)
            _add_curvature(effects, derivatives, hessian)
            for i in range(size):
                hessian[i, i] += damping
                gradient[i] = trial[i] = compute_dot(jacobian[i], derivatives, count)
            solve_by_cholesky(hessian, trial)
            predicted_gain = compute_dot(gradient, trial, size)
            for i in range(size):
                trial[i] = point[i] - trial[i]
            trial_loss = _evaluate_point(
                effects, counts, shots, trial, trial_jacobian, trial_probabilities
            )
            if trial_loss <= loss:
                loss, jacobian, trial_jacobian = trial_loss, trial_jacobian, jacobian
                for i in range(size):
                    point[i] = trial[i]
                for k in range(count):
                    probabilities[k] = trial_probabilities[k]
                damping = max(damping / 4, MIN_DAMPING * total)
            else:
                damping = 10 * damping + RETRY_DAMPING * total
            histories[b, step], step_counts[b], losses[b] = loss, step + 1, loss
            if predicted_gain <= TOLERANCE + 1e-14 * total:
                break
