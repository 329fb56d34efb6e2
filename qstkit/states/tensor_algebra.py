"""Gauge changes of a chain of tensors ``[left, physical, kraus, right]``."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.kernels.pauli_codes import MATRICES

type Tensor = NDArray[np.complex128]

#: The largest bond dimension of a state that is built from a circuit or a vector.
MAX_BOND_DIMENSION = 256
# Singular values below this fraction of the largest are rounding errors.
_CUTOFF = 1e-7


def factorize_by_svd(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return ``(U·S, V†)`` of the singular value decomposition, without zero singular values."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    rank = max(1, int((values > _CUTOFF * values[0]).sum()))
    return left[:, :rank] * values[:rank], right[:rank]


def compress_kraus(tensor: Tensor) -> Tensor:
    """Return a tensor of the same state with the smallest Kraus dimension."""
    if tensor.shape[2] == 1:
        return tensor
    left, physical, kraus, right = tensor.shape
    columns = factorize_by_svd(tensor.swapaxes(2, 3).reshape(-1, kraus))[0]
    return columns.reshape(left, physical, right, -1).swapaxes(2, 3)


def is_isometry(tensor: Tensor) -> bool:
    """Return whether the slices of ``tensor`` along its left bond are orthonormal."""
    rows = tensor.reshape(len(tensor), -1)
    return bool(np.abs(rows @ rows.conj().T - np.eye(len(rows))).max() < 1e-12)


class Chain:
    """A mutable chain in mixed canonical form, to which gates and swaps are applied.

    Args:
        tensors: The tensors, which are isometries from their left bonds after index ``center``.
        qubits: The qubit of each tensor.
        center: The index of the orthogonality center.
    """

    def __init__(self, tensors: Sequence[Tensor], qubits: Sequence[int], center: int = 0) -> None:
        self.tensors, self.qubits, self._center = list(tensors), list(qubits), center

    def move_center(self, index: int) -> None:
        """Move the orthogonality center to ``index``."""
        tensors = self.tensors
        for site in range(self._center, index):
            isometry, rest = np.linalg.qr(tensors[site].reshape(-1, tensors[site].shape[3]))
            tensors[site] = isometry.reshape(*tensors[site].shape[:3], -1)
            tensors[site + 1] = np.tensordot(rest, tensors[site + 1], 1)
        for site in range(self._center, index, -1):
            isometry, rest = np.linalg.qr(tensors[site].reshape(len(tensors[site]), -1).T)
            tensors[site] = isometry.T.reshape(-1, *tensors[site].shape[1:])
            tensors[site - 1] = tensors[site - 1] @ rest.T
        self._center = index

    def split_block(self, start: int, block: Tensor) -> None:
        """Replace the tensors from ``start`` by ``block[left, (physical, kraus)…, right]``.

        Raises:
            DataError: If a bond exceeds `MAX_BOND_DIMENSION`.
        """
        for site in range(start + block.ndim // 2 - 2, start, -1):
            rest, isometry = factorize_by_svd(block.reshape(-1, math.prod(block.shape[-3:])))
            if len(isometry) > MAX_BOND_DIMENSION:
                raise DataError(
                    f"the state needs a bond dimension above {MAX_BOND_DIMENSION}, so it has too "
                    "much entanglement for a tensor network; use a shallower circuit"
                )
            self.tensors[site] = isometry.reshape(-1, *block.shape[-3:])
            block = rest.reshape(*block.shape[:-3], -1)
        self.tensors[start], self._center = block, start

    def _merge_block(self, start: int, count: int) -> Tensor:
        self.move_center(min(max(self._center, start), start + count - 1))
        block = self.tensors[start]
        for tensor in self.tensors[start + 1 : start + count]:
            block = np.tensordot(block, tensor, 1)
        return block

    def move_qubit(self, qubit: int, index: int) -> None:
        """Swap ``qubit`` with its neighbours until it has the position ``index``."""
        while (position := self.qubits.index(qubit)) != index:
            site = position - (position > index)
            self.split_block(site, self._merge_block(site, 2).transpose(0, 3, 4, 1, 2, 5))
            self.qubits[site : site + 2] = self.qubits[site + 1], self.qubits[site]

    def apply_gate(self, matrix: Tensor, qubits: Sequence[int]) -> None:
        """Apply a unitary ``matrix``, in which ``qubits[0]`` is the least significant bit."""
        if len(qubits) == 1:
            site = self.qubits.index(qubits[0])
            self.tensors[site] = np.einsum("ts,lskr->ltkr", matrix, self.tensors[site])
            return
        positions = sorted((self.qubits.index(qubit), qubit) for qubit in qubits)
        start, count = positions[0][0], len(qubits)
        for offset, (_, qubit) in enumerate(positions):
            self.move_qubit(qubit, start + offset)
        axes = [1 + 2 * (self.qubits.index(qubit) - start) for qubit in reversed(qubits)]
        gate, block = matrix.reshape((2,) * 2 * count), self._merge_block(start, count)
        block = np.tensordot(gate, block, (list(range(count, 2 * count)), axes))
        self.split_block(start, np.moveaxis(block, range(count), axes))
        for position, qubit in reversed(positions):
            self.move_qubit(qubit, position)

    def apply_channel(self, operators: Tensor, qubit: int) -> None:
        """Apply the one-qubit channel with the Kraus ``operators``, shape (m, 2, 2)."""
        site = self.qubits.index(qubit)
        tensor = np.einsum("mts,lskr->ltmkr", operators, self.tensors[site])
        self.tensors[site] = compress_kraus(tensor.reshape(len(tensor), 2, -1, tensor.shape[-1]))

    def apply_projector(self, codes: NDArray[np.uint8], sign: float) -> None:
        """Apply ``1 + sign·P`` for the Pauli ``codes[site]`` to a pure chain, and normalize it."""
        first, last = np.flatnonzero(codes)[[0, -1]].tolist()
        self.move_center(first)
        for site in range(first, last + 1):
            tensor = self.tensors[site]
            pair = np.stack([tensor, np.einsum("ts,lskr->ltkr", MATRICES[codes[site]], tensor)])
            left = np.array([[1, sign]]) if site == first else np.eye(2)
            right = np.ones((2, 1)) if site == last else np.eye(2)
            block = np.einsum("ab,blskr,bc->alskcr", left, pair, right)
            self.tensors[site] = block.reshape(len(left) * len(tensor), 2, 1, -1)
        self.move_center(last)
        self.tensors[last] = self.tensors[last] / np.linalg.norm(self.tensors[last])
        for site in range(last - 1, first - 1, -1):
            self.split_block(site, np.tensordot(self.tensors[site], self.tensors[site + 1], 1))

    def to_canonical_tensors(self) -> list[Tensor]:
        """Return the tensors as isometries from their left bonds, which makes the trace 1."""
        self.move_center(0)
        return [self.tensors[0] / np.linalg.norm(self.tensors[0]), *self.tensors[1:]]


def trace_out_sites(tensors: Sequence[Tensor], is_kept: Sequence[bool]) -> list[Tensor]:
    """Return isometric ``tensors`` with each site that is not kept merged into a Kraus index."""
    last = max(site for site, kept in enumerate(is_kept) if kept)
    result: list[Tensor] = []
    # The traced sites since the previous kept one, as a tensor without a physical index.
    pending: Tensor | None = None
    for site, tensor in enumerate(tensors[: last + 1]):
        if site == last:
            tensor = tensor.reshape(len(tensor), 2, -1, 1)
        if pending is not None:
            tensor = np.tensordot(pending[:, 0], tensor, 1).swapaxes(1, 2)
        tensor = tensor.reshape(len(tensor), 1 + is_kept[site], -1, tensor.shape[-1])
        if is_kept[site]:
            result.append(tensor if pending is None and site < last else compress_kraus(tensor))
        pending = None if is_kept[site] else compress_kraus(tensor)
    return result
