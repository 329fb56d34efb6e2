"""The kernel for many settings: all 6ⁿ probabilities from the 4ⁿ Pauli values, qubit by qubit.

The caller expands the three lowest qubits, whose 216 cells fill 14 vectors. Each of those is an
independent problem, in which every further qubit turns four vectors into six. The last qubit's
expansion, the likelihood and the first adjoint step are one loop, so 6ⁿ numbers are never stored.
"""

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.cpu.common import Floats, allocate_aligned, evaluate_poisson, helper, kernel
from qstkit.kernels.cpu.simd import LANES, load, splat, store, sum_lanes
from qstkit.kernels.threads import parallel_sum


@helper
def expand_qubit(
    scratch: Floats, source: int, outer: int, inner: int, response: NDArray[np.float64], qubit: int
) -> None:
    """Write ``[outer, 6 cells, inner]`` after the vectors ``[outer, 4 Paulis, inner]``."""
    offset, contrast = splat(response[qubit, 0]), splat(response[qubit, 1])
    target = source + 4 * outer * inner
    for o in range(outer):
        for j in range(inner):
            index, target_index = source + 4 * o * inner + j, target + 6 * o * inner + j
            identity = load(scratch, index)
            for basis in range(3):
                zero = offset * identity + contrast * load(scratch, index + (basis + 1) * inner)
                store(scratch, target_index + 2 * basis * inner, zero)
                store(scratch, target_index + (2 * basis + 1) * inner, identity - zero)


@helper
def collapse_qubit(
    scratch: Floats, source: int, outer: int, inner: int, response: NDArray[np.float64], qubit: int
) -> None:
    """Apply the transpose of `expand_qubit` to the cells at ``source``."""
    offset, contrast = splat(response[qubit, 0]), splat(response[qubit, 1])
    target = source - 4 * outer * inner
    for o in range(outer):
        for j in range(inner):
            index, target_index = source + 6 * o * inner + j, target + 4 * o * inner + j
            derivative = splat(0)
            for basis in range(3):
                p = load(scratch, index + 2 * basis * inner)
                q = load(scratch, index + (2 * basis + 1) * inner)
                derivative = derivative + offset * (p - q) + q
                store(scratch, target_index + (basis + 1) * inner, contrast * (p - q))
            store(scratch, target_index, derivative)


@kernel
def _process_groups(
    values: Floats,
    counts: Floats,
    shots: Floats,
    cell_settings: NDArray[np.int64],
    response: NDArray[np.float64],
    group_count: int,
    scratch: Floats,
) -> float:
    qubit_count, loss = len(response), 0.0
    size, inner_cells = 4**qubit_count, 6 ** (qubit_count - 1)
    for group in range(group_count):
        for j in range(size):
            store(scratch, j, load(values, group * size + j))
        source, outer, inner = 0, size // 4, 1
        for qubit in range(qubit_count - 1):
            expand_qubit(scratch, source, outer, inner, response, qubit)
            source, outer, inner = source + 4 * outer * inner, outer // 4, inner * 6

        offset, contrast = splat(response[qubit_count - 1, 0]), splat(response[qubit_count - 1, 1])
        losses = splat(0)
        for j in range(inner):
            identity, derivative = load(scratch, source + j), splat(0)
            cell, setting = (
                6 * (group * inner_cells + j),
                group * 3**qubit_count + 3 * cell_settings[j],
            )
            for basis in range(3):
                index, weight = source + (basis + 1) * inner + j, load(shots, setting + basis)
                zero_probability = offset * identity + contrast * load(scratch, index)
                first, p = evaluate_poisson(
                    zero_probability, load(counts, cell + 2 * basis), weight
                )
                second, q = evaluate_poisson(
                    identity - zero_probability, load(counts, cell + 2 * basis + 1), weight
                )
                losses = losses + first + second
                derivative = derivative + offset * (p - q) + q
                store(scratch, index, contrast * (p - q))
            store(scratch, source + j, derivative)
            if j & 15 == 15:
                loss, losses = loss + sum_lanes(losses), splat(0)
        loss += sum_lanes(losses)

        outer = 1
        for qubit in range(qubit_count - 2, -1, -1):
            outer, inner = outer * 4, inner // 6
            collapse_qubit(scratch, source, outer, inner, response, qubit)
            source -= 4 * outer * inner
        for j in range(size):
            store(values, group * size + j, load(scratch, j))
    return loss


def run_product_kernel(
    values: Floats,
    counts: Floats,
    shots: Floats,
    cell_settings: NDArray[np.int64],
    response: NDArray[np.float64],
) -> float:
    """See `qstkit.kernels.reference.run_product_kernel`."""
    qubit_count = len(response)
    size = 2 * LANES * (6**qubit_count - 4**qubit_count)  # Σ 4ⁿ⁻ᵏ·6ᵏ vectors, for k < n

    def run_range(first: int, last: int) -> tuple[float]:
        data = [array[first:last].ravel() for array in (values, counts, shots)]
        return (
            _process_groups(*data, cell_settings, response, last - first, allocate_aligned(size)),
        )

    return parallel_sum(run_range, len(values), 0.5 * counts.size)[0]
