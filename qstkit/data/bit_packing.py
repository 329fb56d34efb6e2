"""Rows of bits as 64-bit words: bit ``q % 64`` of word ``q // 64`` is qubit q."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def count_words(n: int) -> int:
    """Return the number of words that hold ``n`` bits."""
    return -(-n // 64)


def pack_bits(bits: NDArray[np.integer | np.bool_]) -> NDArray[np.uint64]:
    """Pack the last axis, shape (..., n), into words, shape (..., ⌈n/64⌉). Nonzero is 1."""
    n = bits.shape[-1]
    packed = np.zeros((*bits.shape[:-1], 8 * count_words(n)), np.uint8)
    packed[..., : -(-n // 8)] = np.packbits(bits, axis=-1, bitorder="little")
    return packed.view("<u8")


def unpack_bits(words: NDArray[np.uint64], n: int) -> NDArray[np.uint8]:
    """Invert `pack_bits`."""
    packed = np.ascontiguousarray(words, "<u8").view(np.uint8)
    return np.unpackbits(packed, axis=-1, count=n, bitorder="little")


def extract_bits(words: NDArray[np.uint64], qubits: Iterable[int]) -> NDArray[np.uint8]:
    """Return the bits of ``qubits`` alone, shape (rows, qubits), without unpacking the others."""
    index = np.fromiter(qubits, np.intp)
    packed = np.ascontiguousarray(words, "<u8").view(np.uint8)
    return np.asarray(packed[:, index // 8] >> (index % 8).astype(np.uint8) & 1, np.uint8)


def pack_integers(values: Iterable[int], n: int) -> NDArray[np.uint64]:
    """Return Python integers of up to ``n`` bits as rows of words."""
    width = count_words(n)
    content = b"".join(value.to_bytes(8 * width, "little") for value in values)
    return np.frombuffer(content, "<u8").reshape(-1, width).copy()
