"""Kernels for many settings: each qubit in turn expands four Pauli values into six cells.

One kernel fuses the last qubit's expansion, the likelihood and the first adjoint step, so the 6ⁿ
probabilities are never stored.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.arrays import Array, get_namespace
from qstkit.kernels.cuda import launching
from qstkit.kernels.cuda.common import (
    PARTIAL_SUM_COUNT,
    Pointer,
    accumulate_block_sum,
    cuda,
    divide_uint32,
    evaluate_poisson,
    float32,
)
from qstkit.kernels.cuda.launching import Kernel


def _expand_qubit(
    values: Pointer, size: int, stride: int, offset: float, contrast: float, cells: Pointer
) -> None:
    index = cuda.grid(1)
    if index < size:
        outer = divide_uint32(index, stride) * stride
        source, target = index + 3 * outer, index + 5 * outer
        identity = values[source]
        paulis = values[source + stride], values[source + 2 * stride], values[source + 3 * stride]
        for basis in range(3):
            probability = offset * identity + contrast * paulis[basis]
            cells[target + 2 * basis * stride] = probability
            cells[target + (2 * basis + 1) * stride] = identity - probability


def _contract_qubit(
    values: Pointer, size: int, stride: int, offset: float, contrast: float, cells: Pointer
) -> None:
    index = cuda.grid(1)
    if index < size:
        outer = divide_uint32(index, stride) * stride
        identity_derivative = float32(0)
        derivatives = cuda.local.array(3, float32)
        source, target = index + 5 * outer, index + 3 * outer
        for basis in range(3):
            p, q = cells[source + 2 * basis * stride], cells[source + (2 * basis + 1) * stride]
            identity_derivative = identity_derivative + offset * (p - q) + q
            derivatives[basis] = contrast * (p - q)
        values[target] = identity_derivative
        for basis in range(3):
            values[target + (basis + 1) * stride] = derivatives[basis]


@functools.cache
def _create_likelihood_kernel(thread_count: int, lane_count: int) -> Kernel:
    def evaluate_last_qubit(
        values: Pointer,
        stride: int,
        offset: float,
        contrast: float,
        counts: Pointer,
        shots: Pointer,
        setting_count: int,
        setting_of: Pointer,
        losses: Pointer,
    ) -> None:
        index, group, loss = cuda.grid(1), cuda.blockIdx.y, float32(0)
        if index < stride:
            lane, source = index % lane_count, 4 * group * stride + index
            cell = 6 * (group * stride + index - lane) + lane
            setting = group * setting_count + 3 * setting_of[index // lane_count]
            setting = setting * lane_count + lane
            identity = values[source]
            identity_derivative = float32(0)
            derivatives = cuda.local.array(3, float32)
            for basis in range(3):
                probability = offset * identity + contrast * values[source + (basis + 1) * stride]
                total, first = shots[setting + basis * lane_count], cell + 2 * basis * lane_count
                loss_0, p = evaluate_poisson(probability, counts[first], total)
                loss_1, q = evaluate_poisson(
                    identity - probability, counts[first + lane_count], total
                )
                loss += loss_0 + loss_1
                identity_derivative = identity_derivative + offset * (p - q) + q
                derivatives[basis] = contrast * (p - q)
            values[source] = identity_derivative
            for basis in range(3):
                values[source + (basis + 1) * stride] = derivatives[basis]
        accumulate_block_sum(loss, losses, group * cuda.gridDim.x + cuda.blockIdx.x)

    return Kernel(evaluate_last_qubit, thread_count, 8 * thread_count)


def run_product_kernel(
    values: Array, counts: Array, shots: Array, setting_of: Array, response: NDArray[Any]
) -> float:
    """See `qstkit.kernels.reference.run_product_kernel`."""
    xp, lane_count, responses = get_namespace(values), values.shape[-1], response.tolist()
    levels, thread_count = [values], launching.THREADS_PER_BLOCK

    def launch_level(function: Callable[..., None], qubit: int) -> None:
        size = levels[qubit].size // 4
        sizes = size, 6**qubit * lane_count
        grid = (-(-size // thread_count),)
        launching.launch_kernel(
            Kernel(function, thread_count),
            grid,
            levels[qubit],
            *sizes,
            *responses[qubit],
            levels[qubit + 1],
        )

    for qubit in range(len(responses) - 1):
        levels.append(xp.empty(levels[-1].size // 4 * 6, np.float32))
        launch_level(_expand_qubit, qubit)
    stride = len(setting_of) * lane_count
    grid = -(-stride // thread_count), len(values)
    losses = xp.zeros(grid[0] * grid[1] * PARTIAL_SUM_COUNT)
    arguments = levels[-1], stride, *responses[-1], counts, shots, 3 ** len(responses), setting_of
    kernel = _create_likelihood_kernel(thread_count, lane_count)
    launching.launch_kernel(kernel, grid, *arguments, losses)
    for qubit in reversed(range(len(responses) - 1)):
        launch_level(_contract_qubit, qubit)
    return float(losses.sum())
