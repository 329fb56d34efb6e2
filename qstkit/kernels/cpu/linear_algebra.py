"""Compiled solvers for matrices so small that a call of LAPACK would take longer."""

import math

import numpy as np

from qstkit.kernels.count_batch import Complex, Real
from qstkit.kernels.cpu.common import scalar_helper

_MAX_SWEEPS, _SQUARED_TOLERANCE = 30, 1e-24


@scalar_helper
def compute_dot(a: Real, b: Real, count: int) -> float:
    """Return the dot product of the first ``count`` entries."""
    total = 0.0
    for k in range(count):
        total += a[k] * b[k]
    return total


@scalar_helper
def compute_weighted_gram(rows: Real, weights: Real, gram: Real) -> None:
    """Write the lower triangle of ``rows·diag(weights)·rowsᵀ`` to ``gram``."""
    size, count = rows.shape
    first, second = np.empty(count), np.empty(count)
    # Blocks of 2×2 entries halve the loads. With an odd size the last block repeats a row.
    for i in range(0, size, 2):
        next_i = min(i + 1, size - 1)
        for k in range(count):
            first[k], second[k] = rows[i, k] * weights[k], rows[next_i, k] * weights[k]
        for j in range(0, i + 1, 2):
            next_j = min(j + 1, size - 1)
            a, b = rows[j], rows[next_j]
            s00 = s01 = s10 = s11 = 0.0
            for k in range(count):
                s00 += first[k] * a[k]
                s01 += first[k] * b[k]
                s10 += second[k] * a[k]
                s11 += second[k] * b[k]
            gram[i, j], gram[i, next_j], gram[next_i, j], gram[next_i, next_j] = s00, s01, s10, s11


@scalar_helper
def solve_by_cholesky(matrix: Real, vector: Real) -> None:
    """Overwrite ``vector`` with the solution, and the lower triangle of ``matrix`` with L."""
    size = len(vector)
    for i in range(size):
        row = matrix[i]
        for j in range(i):
            row[j] = (row[j] - compute_dot(row, matrix[j], j)) / matrix[j, j]
        row[i] = math.sqrt(max(row[i] - compute_dot(row, row, i), 1e-15 * row[i]))
        vector[i] = (vector[i] - compute_dot(row, vector, i)) / row[i]
    for i in range(size - 1, -1, -1):
        vector[i] = value = vector[i] / matrix[i, i]
        for j in range(i):
            vector[j] -= matrix[i, j] * value


@scalar_helper
def diagonalize_hermitian(matrix: Complex, vectors: Complex) -> None:
    """Make ``matrix`` diagonal by Jacobi's rotations, and write its eigenvectors as columns."""
    d, squared_norm = len(matrix), 0.0
    for i in range(d):
        for j in range(d):
            vectors[i, j] = 1.0 if i == j else 0.0
            squared_norm += matrix[i, j].real ** 2 + matrix[i, j].imag ** 2
    for _ in range(_MAX_SWEEPS):
        is_diagonal = True
        for p in range(d):
            for q in range(p):
                entry = matrix[p, q]
                square = entry.real**2 + entry.imag**2
                if square <= _SQUARED_TOLERANCE * squared_norm:
                    continue
                is_diagonal = False
                top, bottom = matrix[p, p].real, matrix[q, q].real
                half_gap = (top - bottom) / 2
                scale = 1 / (half_gap + math.copysign(math.sqrt(half_gap**2 + square), half_gap))
                cosine = 1 / math.sqrt(1 + square * scale**2)
                sine = entry * (scale * cosine)
                for k in range(d):
                    a, b = vectors[k, p], vectors[k, q]
                    vectors[k, p] = cosine * a + sine.conjugate() * b
                    vectors[k, q] = cosine * b - sine * a
                    a, b = matrix[k, p], matrix[k, q]
                    a, b = cosine * a + sine.conjugate() * b, cosine * b - sine * a
                    if k != p and k != q:
                        matrix[k, p], matrix[k, q] = a, b
                        matrix[p, k], matrix[q, k] = a.conjugate(), b.conjugate()
                matrix[p, p], matrix[q, q] = top + square * scale, bottom - square * scale
                matrix[p, q] = matrix[q, p] = 0.0
        if is_diagonal:
            return
