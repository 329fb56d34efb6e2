"""Entry point for few settings: the stages of a rotation, batching and buffers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.arrays import Array, apply_per_qubit, get_namespace, to_host
from qstkit.kernels.cuda import launching, setting_kernels, tiles
from qstkit.kernels.cuda.common import PARTIAL_SUM_COUNT
from qstkit.kernels.cuda.launching import Kernel
from qstkit.kernels.cuda.setting_kernels import (
    CELLS_PER_THREAD,
    FROM_AMPLITUDES,
    FROM_DERIVATIVES,
    FROM_FACTOR,
    Stage,
)
from qstkit.kernels.reference import PREDICT

#: A tile of high qubits includes this many low qubits, so that it reads entire cache lines.
MIN_CONTIGUOUS_BITS = 4


def _plan_stages(n: int) -> list[Stage]:
    """Return the fewest stages that transform ``n`` qubits."""
    max_bits, low_bits = tiles.get_max_tile_bits(), MIN_CONTIGUOUS_BITS
    if n <= max_bits:
        return [Stage(n, 0, 0)]
    stage_count = -(-(n - low_bits) // (max_bits - low_bits))
    high_bits = -(-(n - low_bits) // stage_count)
    tile_bits = low_bits + high_bits
    return [Stage(tile_bits, 0, 0)] + [
        Stage(tile_bits, qubit, tile_bits - min(n - qubit, high_bits))
        for qubit in range(tile_bits, n, high_bits)
    ]


def run_settings_kernel(
    factor: Array,
    floor: float,
    xs: NDArray[Any],
    zs: NDArray[Any],
    table: Array,
    shots: NDArray[Any],
    readout: NDArray[Any] | None,
    mode: int,
) -> tuple[float, Array | None, float]:
    """See `qstkit.kernels.reference.run_settings_kernel`."""
    xp, (d, rank) = get_namespace(factor), factor.shape
    launch_kernel, thread_count = launching.launch_kernel, launching.THREADS_PER_BLOCK
    n, background = d.bit_length() - 1, float(floor) / d
    stages = _plan_stages(n)
    batch_size = max(1, min(len(xs), launching.SCRATCH_SIZE // (2 * factor.size)))
    columns = xp.ascontiguousarray(factor.T, np.complex64)
    x, y = xp.asarray(np.array([xs, xs & zs], np.int32))
    totals, norms = xp.asarray(np.array([shots, 0.5 ** (np.bitwise_count(xs) / 2.0)], np.float32))
    amplitudes = xp.empty(batch_size * d * rank, np.complex64)
    saturating_group_count = 4 * launching.SATURATING_THREAD_COUNT // factor.size
    group_count = max(1, min(batch_size, saturating_group_count, 2**15)) * (mode != PREDICT)
    gradients = xp.zeros((group_count, rank, d), np.complex64)
    cells_per_block = min(2 ** stages[0].tile_bits, thread_count * CELLS_PER_THREAD)
    sums = xp.zeros((2, PARTIAL_SUM_COUNT * -(-batch_size * d // cells_per_block)))
    losses, derivative_sums = sums
    entries_per_block = min(thread_count, d)
    gradient_kernel = Kernel(setting_kernels.accumulate_gradient, entries_per_block)

    def rotate_batch(
        rows: slice, cells: Array, stages: list[Stage], source: int, last_mode: int
    ) -> None:
        inputs = n, len(cells), columns, x[rows], y[rows], norms[rows]
        outputs = amplitudes, cells, totals[rows], background, losses, derivative_sums
        for stage in stages:
            stage_mode = last_mode if stage == stages[-1] else PREDICT
            kernel = setting_kernels.create_rotation_kernel(stage, source, stage_mode)
            launch_kernel(kernel, (rank * cells.size >> stage.tile_bits,), *inputs, *outputs)
            source = FROM_AMPLITUDES

    for rows in (slice(start, start + batch_size) for start in range(0, len(xs), batch_size)):
        entries = table[rows]
        if rank == 1 and readout is None and mode != PREDICT:
            rotate_batch(rows, entries, stages, FROM_FACTOR, mode)
            rotate_batch(rows, entries, stages[:-1], FROM_AMPLITUDES, PREDICT)
        else:
            rotate_batch(rows, entries, stages, FROM_FACTOR, PREDICT)
            cells, block_count = xp.empty_like(entries), -(-entries.size // thread_count)
            kernel = Kernel(setting_kernels.compute_probabilities, thread_count)
            launch_kernel(kernel, (block_count,), amplitudes, rank, cells.size, background, cells)
            cells = cells if readout is None else apply_per_qubit(cells, readout)
            if mode == PREDICT:
                entries[...] = cells
                continue
            kernel = setting_kernels.create_cell_kernel(thread_count, mode)
            grid: tuple[int, ...] = (-(-block_count // CELLS_PER_THREAD),)
            launch_kernel(kernel, grid, n, cells.size, cells, entries, totals[rows], losses)
            cells = cells if readout is None else apply_per_qubit(cells, readout.swapaxes(1, 2))
            derivative_sums[0] += cells.sum()
            rotate_batch(rows, cells, stages, FROM_DERIVATIVES, PREDICT)
        sizes = n, len(entries), -(-len(entries) // group_count)
        grid = factor.size // entries_per_block, group_count
        arguments = *sizes, y[rows], norms[rows], amplitudes, gradients
        launch_kernel(gradient_kernel, grid, *arguments)
    if mode == PREDICT:
        return 0.0, None, 0.0
    gradient = xp.ascontiguousarray(gradients.sum(axis=0).T)
    loss, derivative_sum = to_host(xp.stack([losses.sum(), derivative_sums.sum()])).tolist()
    return loss, gradient, derivative_sum / d
