"""Array functions for both NumPy and CuPy."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import Array as Array
from qstkit.arrays import get_namespace as get_namespace
from qstkit.arrays import to_host as to_host


def compute_row_dots(a: Array, b: Array) -> Array:
    """Return the dot products, shape (rows,), of two (rows, k) arrays, with ``a`` conjugated."""
    return np.vecdot(a, b) if isinstance(a, np.ndarray) else (a.conj() * b).sum(axis=1)


def apply_per_qubit(rows: Array, matrices: Array) -> Array:
    """Apply one 2×2 matrix for each qubit along the last axis.

    Args:
        rows: Shape (..., B, 2ⁿ); bit q of the last index is qubit q.
        matrices: Shape (n, 2, 2), or (B, n, 2, 2) if they differ by row. Host arrays are accepted.

    Returns:
        The transformed rows, with the shape and the precision of ``rows``.
    """
    xp, shape, n = get_namespace(rows), rows.shape, matrices.shape[-3]
    batch_shape = matrices.shape[:-3]
    # Kronecker products of a few qubits' matrices reduce the stages, and each is a BLAS call.
    stage_count = -(-n // (3 if batch_shape else 5))
    low = 0
    for high in (n * (k + 1) // stage_count for k in range(stage_count)):
        block = matrices[..., low, :, :]
        for qubit in range(low + 1, high):
            block = matrices[..., qubit, :, None, :, None] * block[..., None, :, None, :]
            block = block.reshape(*batch_shape, 2 << (qubit - low), -1)
        block, size = xp.asarray(block.astype(rows.dtype)), 1 << (high - low)
        leading_shape = shape[:-1] if batch_shape else ()
        if low == 0:
            rows = rows.reshape(*leading_shape, -1, size) @ block.swapaxes(-1, -2)
        else:
            rows = block[..., None, :, :] @ rows.reshape(*leading_shape, -1, size, 1 << low)
        low = high
    return rows.reshape(shape)


def apply_walsh_hadamard(rows: Array) -> Array:
    """Return the unnormalised Walsh–Hadamard transform of ``rows``, shape (..., 2ⁿ)."""
    if rows.shape[-1] <= 32 and get_namespace(rows) is np:
        return rows @ _get_hadamard_matrix(rows.shape[-1], rows.dtype)
    n = rows.shape[-1].bit_length() - 1
    return apply_per_qubit(rows, np.broadcast_to([[1, 1], [1, -1]], (n, 2, 2)))


@functools.cache
def _get_hadamard_matrix(d: int, dtype: Any) -> NDArray[Any]:
    return ((-1.0) ** np.bitwise_count(np.arange(d)[:, None] & np.arange(d))).astype(dtype)
