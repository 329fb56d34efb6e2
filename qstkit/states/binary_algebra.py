"""Linear algebra over GF(2), with rows held as Python integers."""

import numpy as np
from numpy.typing import NDArray

from qstkit.data.bit_packing import pack_bits, pack_integers, unpack_bits


def reduce_rows(matrix: NDArray[np.uint8]) -> tuple[list[int], NDArray[np.uint8]]:
    """Bring a binary matrix of shape (r, c) into reduced row echelon form.

    Returns:
        The ascending pivot columns, and an invertible T of shape (r, r). Row i of ``T @ matrix``
        has pivot i, and the remaining rows of T span the left null space of ``matrix``.
    """
    count, width = matrix.shape
    augmented = pack_bits(np.hstack([matrix, np.eye(count, dtype=np.uint8)]))
    reduced: dict[int, int] = {}
    for words in augmented:
        row = int.from_bytes(words.tobytes(), "little")
        for pivot, other in reduced.items():
            if row & pivot:
                row ^= other
        pivot = row & -row
        reduced = {key: other ^ row if other & pivot else other for key, other in reduced.items()}
        reduced[pivot] = row
    pivots = sorted(reduced)
    transform = unpack_bits(pack_integers((reduced[p] >> width for p in pivots), count + 1), count)
    return [p.bit_length() - 1 for p in pivots if p.bit_length() <= width], transform


def find_null_space(matrix: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return a basis of the rows v with ``v @ matrix = 0``, shape (dimension, r)."""
    pivots, transform = reduce_rows(matrix)
    return transform[len(pivots) :]


def multiply_matrices(first: NDArray[np.integer], second: NDArray[np.integer]) -> NDArray[np.uint8]:
    """Return the product of two binary matrices modulo 2."""
    product = first.astype(np.float32) @ second.astype(np.float32)
    return (product.astype(np.int32) & 1).astype(np.uint8)


def sample_nonzero_vectors(
    dimension: int, count: int, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Return ``count`` distinct nonzero vectors, or all if there are fewer, in random order."""
    if dimension > 60:
        return rng.integers(2, size=(count, dimension), dtype=np.uint8)
    total = 2**dimension - 1
    values = 1 + rng.choice(total, min(count, total), replace=False)
    return (values[:, None] >> np.arange(dimension) & 1).astype(np.uint8)
