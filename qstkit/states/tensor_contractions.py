"""Contractions of a chain of isometric tensors ``[left, physical, kraus, right]``."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.kernels.pauli_codes import MATRICES
from qstkit.states.tensor_algebra import Tensor
from qstkit.validation import require_memory

_BLOCK_ENTRIES = 2**20


def is_pure(tensors: Sequence[Tensor]) -> bool:
    """Return whether every Kraus dimension is 1."""
    return all(tensor.shape[2] == 1 for tensor in tensors)


def compute_left_environments(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Return the density matrix of each tensor's left bond, and of the last right bond."""
    environments = [np.ones((1, 1), complex)]
    for tensor in tensors:
        right = tensor.shape[3]
        ket = (environments[-1].T @ tensor.reshape(len(tensor), -1)).reshape(-1, right)
        environments.append(ket.T @ tensor.reshape(-1, right).conj())
    return environments


def compute_prefix_overlaps(first: Sequence[Tensor], second: Sequence[Tensor]) -> list[float]:
    """Return ``tr(ρσ)`` of the first 1, 2, … sites of two chains."""
    size = max(
        a.size * b.size // (a.shape[2] * b.shape[2]) for a, b in zip(first, second, strict=True)
    )
    require_memory(16 * size, "the overlap of two tensor networks", "use a less entangled target")
    environment, overlaps = np.ones((1, 1, 1, 1), complex), []
    for a, b in zip(first, second, strict=True):
        # The axes are the ket and bra bonds of ρ, then those of σ.
        environment = np.tensordot(environment, a, (0, 0))
        environment = np.tensordot(environment, a.conj(), ((0, 4), (0, 2)))
        environment = np.tensordot(environment, b, ((0, 4), (0, 1)))
        environment = np.tensordot(environment, b.conj(), ((0, 1, 4), (0, 1, 2)))
        overlaps.append(float(np.einsum("aabb", environment).real))
    return overlaps


def compute_overlap(first: Sequence[Tensor], second: Sequence[Tensor]) -> float:
    """Return ``tr(ρσ)`` of two chains with the same qubit order."""
    if not (is_pure(first) and is_pure(second)):
        return compute_prefix_overlaps(first, second)[-1]
    environment = np.ones((1, 1), complex)
    for a, b in zip(first, second, strict=True):
        ket = np.tensordot(environment, a[:, :, 0], (0, 0))
        environment = np.tensordot(ket, b[:, :, 0].conj(), ((0, 1), (0, 1)))
    return float(abs(environment[0, 0]) ** 2)


def compute_product_expectations(
    tensors: Sequence[Tensor], operators: Tensor, codes: NDArray[np.integer]
) -> Tensor:
    """Return the expectation values of the products ``⊗ operators[codes[i, site]]``, shape (m,)."""
    values = np.empty(len(codes), complex)
    for rows in iterate_slices(len(codes), _BLOCK_ENTRIES // max(t.size for t in tensors)):
        environments = np.ones((len(codes[rows]), 1, 1), complex)
        for tensor, column in zip(tensors, codes[rows].T, strict=True):
            left, _, _, right = tensor.shape
            ket = environments.swapaxes(1, 2) @ tensor.reshape(left, -1)
            ket = operators[column][:, None] @ ket.reshape(len(column), left, 2, -1)
            ket = ket.reshape(len(column), -1, right)
            environments = ket.swapaxes(1, 2) @ tensor.reshape(-1, right).conj()
        values[rows] = environments[:, 0, 0]
    return values


def compute_pauli_expectations(
    tensors: Sequence[Tensor], codes: NDArray[np.integer]
) -> NDArray[np.float64]:
    """Return the expectation values of the Paulis ``codes[i, site]``, shape (m,)."""
    return compute_product_expectations(tensors, MATRICES, codes).real


def sample_bits(
    tensors: Sequence[Tensor], unitaries: Tensor, shots: int, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Return ``bits[setting, shot, site]`` of Z measurements after ``unitaries[setting, site]``.

    The Kraus index is sampled along with each bit, so that a shot carries a vector and no matrix.
    """
    bits = np.empty((len(unitaries), shots, len(tensors)), np.uint8)
    width = max(tensor[0].size for tensor in tensors)
    for rows in iterate_slices(len(unitaries), _BLOCK_ENTRIES // (shots * width)):
        count = len(unitaries[rows])
        vectors, index = np.ones((count, shots, 1), np.complex64), np.arange(count * shots)
        for site, tensor in enumerate(tensors):
            left, _, kraus, right = tensor.shape
            rotated = unitaries[rows, site, None] @ tensor.reshape(left, 2, -1)
            branches = vectors @ rotated.reshape(count, left, -1).astype(np.complex64)
            branches = branches.reshape(-1, 2 * kraus, right)
            parts = branches.view(np.float32)
            weights = np.einsum("skr,skr->ks", parts, parts, order="C")
            totals = weights.cumsum(axis=0)
            choice = (totals[:-1] <= totals[-1] * rng.random(len(index))).sum(axis=0)
            vectors = branches[index, choice] / np.sqrt(weights[choice, index])[:, None]
            vectors = vectors.reshape(count, shots, right)
            bits[rows, :, site] = (choice >= kraus).reshape(count, shots)
    return bits


def contract_vector(tensors: Sequence[Tensor]) -> Tensor:
    """Return the vector of a pure chain, shape (2ⁿ,); site 0 is the most significant bit."""
    vector = np.ones((1, 1), complex)
    for tensor in tensors:
        vector = (vector @ tensor.reshape(len(tensor), -1)).reshape(-1, tensor.shape[3])
    return vector[:, 0]


def contract_matrix(tensors: Sequence[Tensor]) -> Tensor:
    """Return the density matrix, with the axes (row, column) of each site in turn."""

    def compute_transfer_tensor(tensor: Tensor) -> Tensor:
        pair = np.tensordot(tensor, tensor.conj(), (2, 2)).transpose(0, 3, 1, 4, 2, 5)
        return pair.reshape(len(tensor) ** 2, 4, -1)

    middle, left, right = len(tensors) // 2, np.ones((1, 1), complex), np.ones((1, 1), complex)
    for pair in map(compute_transfer_tensor, tensors[:middle]):
        left = np.tensordot(left, pair, 1).reshape(-1, pair.shape[2])
    for pair in map(compute_transfer_tensor, reversed(tensors[middle:])):
        right = np.tensordot(pair, right, 1).reshape(len(pair), -1)
    return (left @ right).reshape((2,) * 2 * len(tensors))
