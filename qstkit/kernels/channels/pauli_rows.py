"""The linear map from a transfer matrix to the parities that each row measures."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import factorize_rows, iterate_slices
from qstkit.kernels.arrays import Array, to_host
from qstkit.kernels.channels.transfer import compute_row_kronecker, list_digits

_LOW_QUBITS = 3
_BLOCK_ENTRIES = 2**24


class _Group(NamedTuple):
    """The rows with equal letters on the high input qubits."""

    rows: Array
    low_inputs: Array
    entries: Array


class PauliRowMap:
    """Computes ``parities[row, mask] = Σ_Q vector[row, Q] · T[Q, P(row, mask)]``, and its adjoint.

    A row's vector is the Kronecker product of ``vectors[qubit, letter]``, shape (n_in, letters, 4).
    ``P(row, mask)`` has the setting's letters on the qubits in ``mask``.

    Args:
        inputs: The letter of each row and input qubit, shape (m, n_in).
        codes: The setting of each row, shape (m, n_out).
        xp: The array module of the parities. Transfer matrices are on the host.
    """

    def __init__(self, inputs: NDArray[np.uint8], codes: NDArray[np.uint8], xp: ModuleType) -> None:
        n, self._xp = codes.shape[1], xp
        self._shape, self._pauli_count = (len(codes), 2**n), 4**n
        self._low, low_index = factorize_rows(inputs[:, :_LOW_QUBITS])
        self._high, high_index = factorize_rows(inputs[:, _LOW_QUBITS:])
        settings, setting_index = factorize_rows(codes)
        paulis = xp.asarray((settings * 4 ** np.arange(n)) @ list_digits(n, 2).T)
        order = np.argsort(high_index, kind="stable")
        self._groups = []
        for rows in np.split(order, np.cumsum(np.bincount(high_index))[:-1]):
            low_inputs, index = np.unique(low_index[rows], return_inverse=True)
            entries = xp.asarray(index[:, None] * 4**n) + paulis[xp.asarray(setting_index[rows])]
            self._groups.append(_Group(xp.asarray(rows), xp.asarray(low_inputs), entries))

    def _expand_vectors(self, vectors: NDArray[Any], dtype: np.dtype) -> list[Array]:
        halves = (vectors[:_LOW_QUBITS], self._low), (vectors[_LOW_QUBITS:], self._high)
        factors = (part[np.arange(len(part)), letters, None] for part, letters in halves)
        return [self._xp.asarray(compute_row_kronecker(f)[:, 0].astype(dtype)) for f in factors]

    def _iterate_blocks(self, low_size: int) -> Iterator[slice]:
        return iterate_slices(len(self._groups), _BLOCK_ENTRIES // (low_size * self._pauli_count))

    def compute_parities(self, transfer: NDArray[Any], vectors: NDArray[Any]) -> Array:
        """Return ``[row, mask]``, shape (m, d_out), for ``transfer`` of shape (d_in², d_out²)."""
        low, high = self._expand_vectors(vectors, transfer.dtype)
        parities = self._xp.empty(self._shape, transfer.dtype)
        matrices = self._xp.asarray(transfer.reshape(high.shape[1], -1))
        for block in self._iterate_blocks(low.shape[1]):
            contracted = high[block] @ matrices
            for group, matrix in zip(self._groups[block], contracted, strict=True):
                values = low[group.low_inputs] @ matrix.reshape(low.shape[1], -1)
                parities[group.rows] = values.take(group.entries)
        return parities

    def apply_adjoint(self, weights: Array, vectors: NDArray[Any]) -> NDArray[Any]:
        """Return the gradient of ``Σ weights · parities`` in the transfer matrix."""
        xp, weights = self._xp, self._xp.asarray(weights)
        low, high = self._expand_vectors(vectors, weights.dtype)
        result = xp.zeros((high.shape[1], low.shape[1] * self._pauli_count), weights.dtype)
        for block in self._iterate_blocks(low.shape[1]):
            groups = self._groups[block]
            contracted = xp.empty((len(groups), result.shape[1]), weights.dtype)
            for index, (rows, low_inputs, entries) in enumerate(groups):
                size = len(low_inputs) * self._pauli_count
                sums = xp.bincount(entries.ravel(), weights[rows].ravel(), size)
                matrix = sums.astype(weights.dtype).reshape(len(low_inputs), -1)
                contracted[index] = (low[low_inputs].T @ matrix).ravel()
            result += high[block].T @ contracted
        return to_host(result).reshape(-1, self._pauli_count)
