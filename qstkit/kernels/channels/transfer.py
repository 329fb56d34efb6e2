"""Conversions between a channel's Choi factor and its transfer matrix, and Kronecker products."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.arrays import Array, get_namespace
from qstkit.kernels.context import ComputeContext
from qstkit.kernels.pauli_codes import Y
from qstkit.kernels.pauli_operators import compute_pauli_table

# Kronecker factors are merged up to this size, so that each stage is one efficient BLAS call.
_MAX_STAGE_COLUMNS = 16


def list_digits(count: int, base: int) -> NDArray[np.int64]:
    """Return the digits of 0 to ``base**count − 1``, shape (base**count, count), lowest first."""
    return np.arange(base**count)[:, None] // base ** np.arange(count) % base


def compute_row_kronecker(factors: NDArray[Any]) -> NDArray[Any]:
    """Return the Kronecker product over the qubits of ``[row, qubit, a, b]``, qubit 0 lowest."""
    product = np.ones((len(factors), 1, 1), factors.dtype)
    for factor in factors.swapaxes(0, 1):
        product = factor[:, :, None, :, None] * product[:, None, :, None, :]
        product = product.reshape(len(factors), product.shape[1] * product.shape[2], -1)
    return product


def apply_kronecker(matrices: Sequence[NDArray[Any]], array: Array) -> Array:
    """Multiply the Kronecker product of host ``matrices``, the first lowest, by a 2-D ``array``."""
    xp, stages = get_namespace(array), list(matrices[:1])
    for matrix in matrices[1:]:
        if stages[-1].shape[1] * matrix.shape[1] <= _MAX_STAGE_COLUMNS:
            stages[-1] = np.kron(matrix, stages[-1])
        else:
            stages.append(matrix)
    column_count = inner_size = array.shape[1]
    for stage in stages:
        array = xp.asarray(stage.astype(array.dtype)) @ array.reshape(
            -1, stage.shape[1], inner_size
        )
        inner_size *= len(stage)
    return array.reshape(-1, column_count)


@functools.cache
def list_pauli_masks(n: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the X masks and the Z masks of the 4ⁿ Paulis, in the order of their indices."""
    digits, bits = list_digits(n, 4), 1 << np.arange(n)
    return (digits & 1) @ bits, (digits >> 1) @ bits


class TransferLayout:
    """Reorders the table ``[x, z]`` of a Choi state's Pauli values into its transfer matrix.

    Args:
        input_count: The number of input qubits.
        output_count: The number of output qubits.
        context: The device and precision.
    """

    def __init__(self, input_count: int, output_count: int, context: ComputeContext) -> None:
        self._context, self._dims = context, (2**input_count, 2**output_count)
        keys = []
        for count in (input_count, output_count):
            x, z = list_pauli_masks(count)
            keys.append(x << count | z)
        self._keys = [context.xp.asarray(key) for key in keys]
        self._inverse_keys = [context.xp.asarray(np.argsort(key)) for key in keys]
        # The Choi state holds the transposed input, and the transpose of Y is −Y.
        y_counts = (list_digits(input_count, 4) == Y).sum(axis=1, keepdims=True)
        self._signs = context.as_real((-1.0) ** y_counts)

    def compute_transfer(self, factor: Array, floor: float) -> Array:
        """Return the transfer matrix, shape (d_in², d_out²), of a factor of shape (D, rank)."""
        table = compute_pauli_table(factor, self._context).reshape(self._dims * 2)
        table = table.transpose(0, 2, 1, 3).reshape(self._dims[0] ** 2, -1)
        transfer = table.take(self._keys[0], axis=0).take(self._keys[1], axis=1)
        transfer *= self._signs
        transfer[0, 0] += floor
        return transfer

    def convert_to_table(self, transfer: Array) -> Array:
        """Return the entries of ``transfer`` as a table ``[x, z]`` of shape (D, D)."""
        (d_in, d_out), (rows, columns) = self._dims, self._inverse_keys
        table = (transfer * self._signs).take(rows, axis=0).take(columns, axis=1)
        table = table.reshape(d_in, d_in, d_out, d_out).transpose(0, 2, 1, 3)
        return table.reshape(d_in * d_out, -1)
