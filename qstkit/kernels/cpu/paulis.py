"""The fused Walsh–Hadamard kernel: Pauli values of UU†, residuals and gradient, row by row.

With ``P(x, z) = i^w X^x Z^z``, ``w = popcount(x & z)`` and ``c[k] = Σ U[k, r] conj(U[k ^ x, r])``,
the transform of ``Re c + Im c`` holds ``±tr(P(x, z) UU†)`` for every z; the sign is + where w mod 4
is 0 or 3. A row stays in cache from the product to the gradient, and the data stream through once.

The factor is packed as ``[k // 16, r, real or imaginary, k % 16]``.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.cpu.common import (
    Floats,
    allocate_aligned,
    apply_hadamard,
    copy_aligned,
    helper,
    inline,
    kernel,
)
from qstkit.kernels.cpu.simd import (
    LANES,
    apply_lane_hadamard,
    load,
    mask_missing,
    permute_lanes,
    popcount,
    splat,
    store,
    sum_lanes,
)
from qstkit.kernels.reference import compute_pauli_signs
from qstkit.kernels.threads import parallel_sum

_START = np.int64(0)  # Numba would compile each callee again for a literal 0
_LANE_INDICES = np.arange(LANES)
# [x % 16, w of the higher bits, z % 16]
PAULI_SIGNS = copy_aligned(
    compute_pauli_signs(
        np.bitwise_count(_LANE_INDICES[:, None, None] & _LANE_INDICES) + np.arange(4)[:, None]
    )
)


@helper
def _compute_row(factor: Floats, rank: int, x: int, row: Floats) -> None:
    count, high = len(row) // LANES, x >> 4
    low = high & -high
    j = _START
    while j < count:  # c[k ^ x] is the conjugate of c[k], so half the products are enough
        real = imag = splat(0)
        for r in range(rank):
            a, b = 2 * (j * rank + r), 2 * ((j ^ high) * rank + r)
            p, q = load(factor, a), load(factor, a + 1)
            s, t = permute_lanes(load(factor, b), x), permute_lanes(load(factor, b + 1), x)
            real = real + p * s + q * t
            imag = imag + q * s - p * t
        store(row, j, apply_lane_hadamard(real + imag, 15))
        store(row, j ^ high, apply_lane_hadamard(permute_lanes(real - imag, x), 15))
        j = ((j | low) + 1) & ~low
    apply_hadamard(row, _START, count, count - 1)


@inline
def _accumulate_gradient(
    factor: Floats, out: Floats, rank: int, x: int, j: int, real: Any, imag: Any
) -> None:
    for r in range(rank):
        a, b = 2 * (j * rank + r), 2 * ((j ^ (x >> 4)) * rank + r)
        s, t = permute_lanes(load(factor, b), x), permute_lanes(load(factor, b + 1), x)
        store(out, a, load(out, a) + real * s - imag * t)
        store(out, a + 1, load(out, a + 1) + real * t + imag * s)


@helper
def _apply_row_adjoint(factor: Floats, rank: int, x: int, row: Floats, out: Floats) -> None:
    """Add ``2 Σ_z ±row[z] P(x, z) U`` to ``out``, and leave zeros in ``row``."""
    count, high = len(row) // LANES, x >> 4
    low = high & -high
    apply_hadamard(row, _START, count, count - 1)
    j = _START
    while j < count:
        transformed = apply_lane_hadamard(load(row, j), 15)
        partner_values = permute_lanes(apply_lane_hadamard(load(row, j ^ high), 15), x)
        store(row, j, splat(0))
        store(row, j ^ high, splat(0))
        _accumulate_gradient(
            factor, out, rank, x, j, transformed + partner_values, transformed - partner_values
        )
        if high:
            _accumulate_gradient(
                factor,
                out,
                rank,
                x,
                j ^ high,
                permute_lanes(transformed + partner_values, x),
                permute_lanes(partner_values - transformed, x),
            )
        j = ((j | low) + 1) & ~low


@kernel
def _process_table_rows(
    factor: Floats,
    xs: NDArray[np.int64],
    table: Floats,
    forward: bool,
    adjoint: bool,
    row: Floats,
    out: Floats,
    signs: Floats,
) -> float:
    count, rank, loss = len(row) // LANES, len(factor) // (2 * len(row)), 0.0
    for i in range(len(xs)):
        x, squares = xs[i], splat(0)
        if forward:
            _compute_row(factor, rank, x, row)
        for j in range(count):
            sign = load(signs, 4 * (x & 15) + (popcount(j & (x >> 4)) & 3))
            if adjoint:
                data = load(table, i * count + j)
                residual = mask_missing(data, load(row, j) - sign * data)
                squares = squares + residual * residual
                store(row, j, residual)
            else:
                store(table, i * count + j, sign * load(row, j))
        if adjoint:
            _apply_row_adjoint(factor, rank, x, row, out)
            loss += sum_lanes(squares)
    return loss


@kernel
def _process_list_rows(
    factor: Floats,
    xs: NDArray[np.int64],
    starts: NDArray[np.int64],
    zs: NDArray[np.uint32],
    values: Floats,
    weights: Floats,
    forward: bool,
    adjoint: bool,
    row: Floats,
    residuals: Floats,
    out: Floats,
) -> float:
    """As `_process_table_rows`, for values that are listed by row and include their sign."""
    rank, loss = len(factor) // (2 * len(row)), 0.0
    for i in range(len(xs)):
        if forward:
            _compute_row(factor, rank, xs[i], row)
        first, last = np.uint64(starts[i]), np.uint64(starts[i + 1])
        if not adjoint:
            for k in range(first, last):
                values[k] = row[zs[k]]
            continue
        for k in range(first, last):
            residual = row[zs[k]] - values[k]
            weighted = residual * weights[k] if len(weights) else residual
            residuals[zs[k]] = weighted
            loss += weighted * residual
        _apply_row_adjoint(factor, rank, xs[i], residuals, out)
    return loss


def run_on_packed_factor(
    factor: NDArray[Any], row_count: int, run_rows: Any
) -> tuple[float, NDArray[np.complex64]]:
    """Call ``run_rows(packed factor, rows, out)`` on ranges of rows, and sum the results."""
    d, rank = factor.shape
    parts = np.ascontiguousarray(factor, np.complex64).view(np.float32)
    packed = copy_aligned(parts.reshape(-1, LANES, 2 * rank).swapaxes(1, 2))

    def run_range(first: int, last: int) -> tuple[float, Floats]:
        out = allocate_aligned(packed.size)
        return run_rows(packed, slice(first, last), out), out

    loss, out = parallel_sum(run_range, row_count, row_count * d * (0.3 + 0.12 * rank))
    unpacked = np.ascontiguousarray(out.reshape(-1, 2 * rank, LANES).swapaxes(1, 2))
    return loss, unpacked.reshape(d, 2 * rank).view(np.complex64)


def run_table_kernel(
    factor: NDArray[Any], xs: NDArray[np.int64], table: Floats, forward: bool, adjoint: bool
) -> tuple[float, NDArray[np.complex64]]:
    """See `qstkit.kernels.reference.run_table_kernel`."""

    def run_rows(packed: Floats, rows: slice, out: Floats) -> float:
        row, block = allocate_aligned(len(factor)), table[rows].reshape(-1)
        return _process_table_rows(packed, xs[rows], block, forward, adjoint, row, out, PAULI_SIGNS)

    return run_on_packed_factor(factor, len(xs), run_rows)


def run_list_kernel(
    factor: NDArray[Any],
    xs: NDArray[np.int64],
    starts: NDArray[np.int64],
    zs: NDArray[np.uint32],
    values: Floats,
    weights: Floats,
    forward: bool,
    adjoint: bool,
) -> tuple[float, NDArray[np.complex64]]:
    """See `qstkit.kernels.reference.run_list_kernel`."""

    def run_rows(packed: Floats, rows: slice, out: Floats) -> float:
        arguments = xs[rows], starts[rows.start :], zs, values, weights
        scratch = allocate_aligned(len(factor)), allocate_aligned(len(factor))
        return _process_list_rows(packed, *arguments, forward, adjoint, *scratch, out)

    return run_on_packed_factor(factor, len(xs), run_rows)
