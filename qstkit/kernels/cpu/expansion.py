"""The steps before and after `qstkit.kernels.cpu.product`, for `PauliExpansionOperator`.

BLAS forms UU†, so only two matrix products depend on the rank. Its Pauli values come from the
transform of `qstkit.kernels.cpu.paulis`. The three lowest qubits are then expanded for 16 Paulis of
the other qubits at a time, and transposed, so that their cells fill the lanes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.cpu.common import Floats, allocate_aligned, apply_hadamard, helper, kernel
from qstkit.kernels.cpu.paulis import PAULI_SIGNS
from qstkit.kernels.cpu.product import collapse_qubit, expand_qubit
from qstkit.kernels.cpu.simd import LANES, apply_lane_hadamard, load, popcount, store

_LOW_PAULIS, _LOW_CELLS = 4**3, 6**3
_GROUP_COUNT = -(-_LOW_CELLS // LANES)
# The first vector of each stage of the expansion, of 64, 96, 144 and 216 vectors.
_STARTS = (0, 64, 160, 304)
_SCRATCH_SIZE = LANES * (_STARTS[3] + _LOW_CELLS)
_unsigned = np.uint64  # an index that Numba need not test for a negative value


@helper
def _transform_rows(table: Floats, d: int, signs: Floats, is_adjoint: bool) -> None:
    """Apply the Walsh–Hadamard transform and the Paulis' signs to each row ``x`` of ``[x, k]``."""
    count = d // LANES
    for x in range(d):
        if not is_adjoint:
            apply_hadamard(table, x * count, count, count - 1)
        for j in range(count):
            sign = load(signs, 4 * (x & 15) + (popcount(j & (x >> 4)) & 3))
            value = load(table, x * count + j)
            value = apply_lane_hadamard(sign * value if is_adjoint else value, 15)
            store(table, x * count + j, value if is_adjoint else sign * value)
        if is_adjoint:
            apply_hadamard(table, x * count, count, count - 1)


@kernel
def _convert_matrix(
    matrix: Floats,
    d: int,
    floor: float,
    order: NDArray[np.int64],
    response: NDArray[np.float64],
    signs: Floats,
    table: Floats,
    scratch: Floats,
    values: Floats,
    is_adjoint: bool,
) -> float:
    """Fill ``values`` from ``matrix``, or the reverse; return the identity's entry of ``table``."""
    high_count = d * d // _LOW_PAULIS
    lane_count = min(high_count, LANES)
    if not is_adjoint:
        for k in range(d):
            for x in range(d):
                entry = 2 * (k * d + (k ^ x))
                table[_unsigned(x * d + k)] = (
                    matrix[_unsigned(entry)] + matrix[_unsigned(entry + 1)]
                )
        _transform_rows(table, d, signs, is_adjoint)
        table[0] += floor
    for first in range(0, high_count, LANES):
        if is_adjoint:
            for cell in range(_LOW_CELLS):
                index = (cell // LANES * high_count + first) * LANES + cell % LANES
                for lane in range(lane_count):
                    value = values[_unsigned(index + lane * LANES)]
                    scratch[_unsigned((_STARTS[3] + cell) * LANES + lane)] = value
            for qubit in range(2, -1, -1):
                shape = 16 >> 2 * qubit, 6**qubit
                collapse_qubit(scratch, _STARTS[qubit + 1], *shape, response, qubit)
            for lane in range(lane_count):
                for low in range(_LOW_PAULIS):
                    pauli = order[_unsigned((first + lane) * _LOW_PAULIS + low)]
                    table[_unsigned(pauli)] = scratch[_unsigned(low * LANES + lane)]
            continue
        for lane in range(lane_count):
            for low in range(_LOW_PAULIS):
                pauli = order[_unsigned((first + lane) * _LOW_PAULIS + low)]
                scratch[_unsigned(low * LANES + lane)] = table[_unsigned(pauli)]
        for qubit in range(3):
            expand_qubit(scratch, _STARTS[qubit], 16 >> 2 * qubit, 6**qubit, response, qubit)
        for cell in range(_LOW_CELLS):
            index = (cell // LANES * high_count + first) * LANES + cell % LANES
            for lane in range(lane_count):
                value = scratch[_unsigned((_STARTS[3] + cell) * LANES + lane)]
                values[_unsigned(index + lane * LANES)] = value
    identity = table[0]
    if is_adjoint:
        _transform_rows(table, d, signs, is_adjoint)
        for x in range(d):
            for k in range(d):
                p, q = table[_unsigned(x * d + k)], table[_unsigned(x * d + (k ^ x))]
                entry = 2 * (k * d + (k ^ x))
                matrix[_unsigned(entry)], matrix[_unsigned(entry + 1)] = p + q, p - q
    return identity


def run_expansion_kernel(
    factor: NDArray[np.complex64],
    floor: float,
    order: NDArray[np.int64],
    response: NDArray[np.float64],
    evaluate_loss: Callable[[NDArray[Any]], float],
) -> tuple[float, NDArray[np.complex64], float]:
    """Evaluate a loss of the expansion of ``UU† + floor·I/d`` over its three lowest qubits.

    Args:
        factor: U, shape (d, rank).
        floor: The weight of the maximally mixed state.
        order: The index in the table ``[x, z]`` of each Pauli, with base-4 digit q for qubit q.
        response: Shape (3, 2); see `qstkit.kernels.reference.build_effect_matrix`.
        evaluate_loss: Returns the loss of the ``values`` of `run_product_kernel`, and overwrites
            them with its derivatives.

    Returns:
        The loss, its gradient in U of shape (d, rank), and its derivative in ``floor``.
    """
    d, matrix = len(factor), factor @ factor.conj().T
    buffer = allocate_aligned(_SCRATCH_SIZE + d * d + _GROUP_COUNT * LANES * d * d // _LOW_PAULIS)
    end = _SCRATCH_SIZE + d * d
    scratch, table, values = buffer[:_SCRATCH_SIZE], buffer[_SCRATCH_SIZE:end], buffer[end:]
    entries = matrix.view(np.float32).reshape(-1)
    arguments = entries, d, float(floor), order, response, PAULI_SIGNS, table, scratch, values
    _convert_matrix(*arguments, False)
    loss = evaluate_loss(values.reshape(_GROUP_COUNT, -1, LANES))
    floor_derivative = _convert_matrix(*arguments, True)
    return loss, matrix @ factor, floor_derivative
