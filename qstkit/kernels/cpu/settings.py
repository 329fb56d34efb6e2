"""The kernel for few settings: rotate the factor into each, compare with the counts, rotate back.

The factor is packed as ``[r, k // 16, real or imaginary, k % 16]``. A setting's rotation is the
phase (−i)^popcount(k & y) for its Y qubits, then a Hadamard on its X and Y qubits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.cpu.common import (
    Floats,
    allocate_aligned,
    apply_hadamard,
    copy_aligned,
    evaluate_poisson,
    helper,
    kernel,
)
from qstkit.kernels.cpu.readout import apply_confusion_matrices, pack_confusion_matrices
from qstkit.kernels.cpu.simd import (
    LANES,
    apply_lane_hadamard,
    load,
    popcount,
    splat,
    store,
    sum_lanes,
)
from qstkit.kernels.reference import LOSS_ONLY, PREDICT, SQUARES, WEIGHTS
from qstkit.kernels.threads import parallel_sum

_LANE_INDICES = np.arange(LANES)
_COMPLEX_PHASES = (-1j) ** (
    np.bitwise_count(_LANE_INDICES[:, None, None] & _LANE_INDICES) + np.arange(4)[:, None]
)
# [y % 16, Y count of the higher bits, real or imaginary, k % 16]
_PHASES = copy_aligned(np.stack([_COMPLEX_PHASES.real, _COMPLEX_PHASES.imag], axis=2).round())


@helper
def _evaluate_row_loss(row: Floats, table: Floats, first: int, shots: float, mode: int) -> float:
    """Replace a row of probabilities by the derivatives of the loss, and return the loss."""
    loss, losses, weight = 0.0, splat(0), splat(shots)
    for j in range(len(row) // LANES):
        data = load(table, first + j)
        if mode != SQUARES:
            term, derivative = evaluate_poisson(load(row, j), data, weight)
        else:
            derivative = weight * load(row, j) - data
            term = splat(0.5 / shots) * derivative * derivative
        store(row, j, derivative)
        losses = losses + term
        if j & 63 == 63:
            loss, losses = loss + sum_lanes(losses), splat(0)
    return loss + sum_lanes(losses)


@kernel
def _process_settings(
    factor: Floats,
    floor_probability: float,
    xs: NDArray[np.int64],
    zs: NDArray[np.int64],
    table: Floats,
    shots: NDArray[np.float64],
    readout: Floats,
    mode: int,
    rotated: Floats,
    row: Floats,
    out: Floats,
    phases: Floats,
) -> tuple[float, float]:
    count, rank = len(row) // LANES, len(factor) // (2 * len(row))
    loss = floor_derivative = 0.0
    for s in range(len(xs)):
        x, y = xs[s], xs[s] & zs[s]
        scale = splat(1.0 / (1 << popcount(x)))
        for r in range(rank):
            column = 2 * count * r
            for j in range(count):
                index, phase = column + 2 * j, 8 * (y & 15) + 2 * (popcount(j & (y >> 4)) & 3)
                p, q = load(factor, index), load(factor, index + 1)
                cos, sin = load(phases, phase), load(phases, phase + 1)
                store(rotated, index, apply_lane_hadamard(p * cos - q * sin, x))
                store(rotated, index + 1, apply_lane_hadamard(p * sin + q * cos, x))
            apply_hadamard(rotated, column, 2 * count, x >> 4 << 1)
            for j in range(0 if mode == WEIGHTS else count):
                p, q = load(rotated, column + 2 * j), load(rotated, column + 2 * j + 1)
                store(
                    row,
                    j,
                    (load(row, j) if r else splat(floor_probability)) + scale * (p * p + q * q),
                )
        if mode == WEIGHTS:
            for j in range(count):
                store(row, j, load(table, s * count + j))
        else:
            apply_confusion_matrices(row, readout, np.int64(0))
            if mode == PREDICT:
                for j in range(count):
                    store(table, s * count + j, load(row, j))
                continue
            loss += _evaluate_row_loss(row, table, s * count, shots[s], mode)
            if mode == LOSS_ONLY:
                continue
        apply_confusion_matrices(row, readout, np.int64(1))
        derivatives = splat(0)
        for r in range(rank):
            column = 2 * count * r
            for j in range(count):
                index, derivative = column + 2 * j, load(row, j)
                derivatives = derivatives + derivative
                weight = derivative * (scale + scale)
                store(rotated, index, apply_lane_hadamard(weight * load(rotated, index), x))
                store(rotated, index + 1, apply_lane_hadamard(weight * load(rotated, index + 1), x))
            apply_hadamard(rotated, column, 2 * count, x >> 4 << 1)
            for j in range(count):
                index, phase = column + 2 * j, 8 * (y & 15) + 2 * (popcount(j & (y >> 4)) & 3)
                p, q = load(rotated, index), load(rotated, index + 1)
                cos, sin = load(phases, phase), load(phases, phase + 1)
                store(out, index, load(out, index) + p * cos + q * sin)
                store(out, index + 1, load(out, index + 1) + q * cos - p * sin)
        floor_derivative += sum_lanes(derivatives) / rank
    return loss, floor_derivative


def run_settings_kernel(
    factor: NDArray[Any],
    floor: float,
    xs: NDArray[np.int64],
    zs: NDArray[np.int64],
    table: Floats,
    shots: NDArray[np.float64],
    readout: NDArray[Any] | None,
    mode: int,
) -> tuple[float, NDArray[np.complex64], float]:
    """See `qstkit.kernels.reference.run_settings_kernel`."""
    d, rank = factor.shape
    parts = np.ascontiguousarray(factor, np.complex64).view(np.float32)
    packed = copy_aligned(parts.reshape(-1, LANES, rank, 2).transpose(2, 0, 3, 1))
    vectors = pack_confusion_matrices(readout)

    def run_range(first: int, last: int) -> tuple[float, Floats, float]:
        rows, out = slice(first, last), allocate_aligned(packed.size)
        data = xs[rows], zs[rows], table[rows].reshape(-1), shots[rows], vectors
        scratch = allocate_aligned(packed.size), allocate_aligned(d)
        loss, derivative = _process_settings(packed, floor / d, *data, mode, *scratch, out, _PHASES)
        return loss, out, derivative

    loss, out, derivative = parallel_sum(run_range, len(xs), len(xs) * d * (0.4 + 0.8 * rank))
    unpacked = np.ascontiguousarray(out.reshape(rank, -1, 2, LANES).transpose(1, 3, 0, 2))
    return loss, unpacked.reshape(d, 2 * rank).view(np.complex64), derivative / d
