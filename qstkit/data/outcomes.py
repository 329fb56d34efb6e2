"""Reading the keys and values of a dict of counts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError


def parse_outcomes(
    counts: Mapping[Any, float], n: int, where: str
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the outcomes, as integers whose bit q is qubit q, and their counts.

    Args:
        counts: Counts by outcome. A key is a string of ``n`` bits, which may hold spaces, a
            hexadecimal string such as ``"0x1f"``, or an integer.
        n: The number of qubits.
        where: What the counts belong to, for messages.
    """
    values = parse_count_values(counts, where)
    return np.array([parse_outcome(key, n, where) for key in counts], np.int64), values


def parse_count_values(counts: Mapping[Any, float], where: str) -> NDArray[np.float64]:
    """Return the validated values of a dict of counts; the arguments are `parse_outcomes`'s."""
    if not isinstance(counts, Mapping):
        raise DataError(f"{where} must map outcomes to counts, got {type(counts).__name__}")
    for key, value in counts.items():
        if not isinstance(value, int | float | np.integer | np.floating) or not 0 <= value < 1e18:
            raise DataError(
                f"the count of {key!r} in {where} must be a finite, non-negative number, "
                f"got {value!r}"
            )
    return np.fromiter(counts.values(), float, len(counts))


def select_bits(masks: NDArray[Any], qubits: Sequence[int]) -> NDArray[Any]:
    """Return the integers whose bit k is bit ``qubits[k]`` of ``masks``."""
    bits = ((masks >> qubit & 1) << index for index, qubit in enumerate(qubits))
    return sum(bits, np.zeros_like(masks))


def parse_outcome(key: Any, n: int, where: str) -> int:
    """Return one key as an integer of any size; the arguments are `parse_outcomes`'s."""
    value = -1
    if isinstance(key, str):
        text = key.replace(" ", "").lower()
        if len(text) == n and not text.strip("01"):
            return int(text, 2)
        if text.startswith("0x") and text[2:] and not text[2:].strip("0123456789abcdef"):
            value = int(text, 16)
    elif isinstance(key, int | np.integer):
        value = int(key)
    if not 0 <= value < 2**n:
        raise DataError(f"outcome {key!r} in {where} must be a string of {n} bits, 0 or 1")
    return value
