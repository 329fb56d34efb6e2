"""Entry points for tables and lists of Pauli values: batching and buffers."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels import reference
from qstkit.kernels.arrays import Array, get_namespace
from qstkit.kernels.cuda import launching, pauli_kernels, tiles
from qstkit.kernels.cuda.common import PARTIAL_SUM_COUNT
from qstkit.kernels.cuda.pauli_kernels import ENTRIES_PER_THREAD

# Each part of a row computes all its products, so with more parts the array code is faster.
_MAX_PART_COUNT = 16
# At this size, two parts with 16 entries per thread are faster than one part with 32.
_TWO_PART_QUBITS = 14
_COLUMNS_PER_THREAD = 4


class _RowBatches:
    """The buffers of the row and gradient kernels, for ``row_count`` rows processed in batches."""

    def __init__(self, factor: Array, row_count: int) -> None:
        self._xp = xp = get_namespace(factor)
        d, self._rank = factor.shape
        self.n = d.bit_length() - 1
        self._tile_bits = min(self.n - 1, tiles.get_max_tile_bits())
        if self.n == _TWO_PART_QUBITS:
            self._tile_bits = min(self._tile_bits, self.n - 2)
        self._part_count = d >> (self._tile_bits + 1)
        self.batch_size = size = min(row_count, max(1, launching.SCRATCH_SIZE // d))
        self.slices = [slice(row, row + size) for row in range(0, row_count, size)]
        self._column_count = 1 if self._rank == 1 else _COLUMNS_PER_THREAD
        if self._rank == 1:
            self._columns = xp.ascontiguousarray(factor.T, np.complex64)
        else:
            padded_rank = -(-self._rank // _COLUMNS_PER_THREAD) * _COLUMNS_PER_THREAD
            self._columns = xp.zeros((padded_rank, d), np.complex64)
            self._columns[: self._rank] = factor.T
        threads_per_group = self._columns.size // (self._column_count * ENTRIES_PER_THREAD)
        saturating_group_count = launching.SATURATING_THREAD_COUNT // threads_per_group
        self._group_count = max(1, min(size // 8, saturating_group_count))
        self.losses = xp.zeros(size * self._part_count * PARTIAL_SUM_COUNT)

    @functools.cached_property
    def _residuals(self) -> Array:
        return self._xp.empty(self.batch_size << (self.n - 1), np.complex64)

    @functools.cached_property
    def _gradients(self) -> Array:
        return self._xp.zeros((self._group_count, *self._columns.shape), np.complex64)

    def launch_batch(self, xs: Array, table: Array, forward: bool, adjoint: bool) -> None:
        columns, shape = self._columns, (self.n, self._tile_bits)
        residuals = self._residuals if adjoint else columns
        arguments = columns, self._rank * forward, xs, table, adjoint, residuals, self.losses
        kernel = pauli_kernels.create_row_kernel(*shape)
        launching.launch_kernel(kernel, (len(xs) * self._part_count,), *arguments)
        if adjoint:
            thread_count = min(launching.THREADS_PER_BLOCK, 2**self.n // ENTRIES_PER_THREAD)
            block_count = 2**self.n // (thread_count * ENTRIES_PER_THREAD)
            grid = block_count, len(columns) // self._column_count, self._group_count
            sizes = len(xs), -(-len(xs) // self._group_count)
            kernel = pauli_kernels.create_gradient_kernel(*shape, self._column_count, thread_count)
            launching.launch_kernel(kernel, grid, columns, xs, *sizes, residuals, self._gradients)

    def reduce_results(self, losses: Array) -> tuple[float, Array]:
        gradient = self._xp.ascontiguousarray(self._gradients.sum(axis=0)[: self._rank].T)
        return float(losses.sum()), gradient


def _exceeds_part_limit(factor: Array) -> bool:
    return len(factor) >> (tiles.get_max_tile_bits() + 1) > _MAX_PART_COUNT


def run_table_kernel(
    factor: Array, xs: NDArray[Any], table: Array, forward: bool, adjoint: bool
) -> tuple[float, Array | None]:
    """See `qstkit.kernels.reference.run_table_kernel`."""
    if _exceeds_part_limit(factor) or not len(xs):
        return reference.run_table_kernel(factor, xs, table, forward, adjoint)
    batches, masks = (
        _RowBatches(factor, len(xs)),
        get_namespace(factor).asarray(xs.astype(np.int32)),
    )
    for rows in batches.slices:
        batches.launch_batch(masks[rows], table[rows], forward, adjoint)
    return batches.reduce_results(batches.losses) if adjoint else (0.0, None)


def run_list_kernel(
    factor: Array,
    xs: NDArray[Any],
    starts: NDArray[Any],
    zs: Array,
    values: Array,
    weights: Array,
    forward: bool,
    adjoint: bool,
) -> tuple[float, Array | None]:
    """See `qstkit.kernels.reference.run_list_kernel`."""
    if _exceeds_part_limit(factor) or not len(xs):
        return reference.run_list_kernel(factor, xs, starts, zs, values, weights, forward, adjoint)
    xp, batches = get_namespace(factor), _RowBatches(factor, len(xs))
    masks, offsets = xp.asarray(xs.astype(np.int32)), xp.asarray(starts.astype(np.int64))
    # Unlisted Paulis have derivative zero, so the adjoint of a table also applies to a list.
    predicted, derivatives = xp.zeros((2, batches.batch_size, len(factor)), np.float32)
    losses = xp.zeros(batches.batch_size * PARTIAL_SUM_COUNT)
    kernel = pauli_kernels.create_list_kernel(launching.THREADS_PER_BLOCK)
    for rows in batches.slices:
        if forward:
            batches.launch_batch(masks[rows], predicted, True, False)
        inputs = masks[rows], offsets[rows.start :], zs, values, weights, len(weights) > 0, adjoint
        grid = (len(masks[rows]),)
        launching.launch_kernel(kernel, grid, batches.n, *inputs, predicted, derivatives, losses)
        if adjoint:
            batches.launch_batch(masks[rows], derivatives, False, True)
            derivatives.fill(0)
    return batches.reduce_results(losses) if adjoint else (0.0, None)
