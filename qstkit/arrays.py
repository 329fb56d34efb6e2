"""The array helpers that every layer shares."""

import math
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: A NumPy array, or a CuPy array, which has the same interface.
type Array = NDArray[Any]


def get_namespace(array: Array) -> ModuleType:
    """Return the module, NumPy or CuPy, that ``array`` belongs to."""
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


def to_host(array: Any) -> NDArray[Any]:
    """Return an array of NumPy, CuPy or PyTorch as NumPy's; only a GPU's is copied."""
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    if hasattr(array, "detach"):
        return array.numpy(force=True)
    return array.get() if hasattr(array, "get") else np.asarray(array)


def iterate_slices(count: int, size: int) -> Iterator[slice]:
    """Yield the consecutive slices of ``range(count)`` with ``max(size, 1)`` items, or fewer."""
    size = max(size, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def find_distinct_rows(
    rows: NDArray[np.generic], *, sort: bool = False
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the first index of each distinct row, and each row's index among those.

    They are in the order of their first occurrence or, with ``sort``, of their bytes.
    """
    keys = np.ascontiguousarray(rows).reshape(len(rows), math.prod(rows.shape[1:])).view(np.uint8)
    if (width := keys.shape[1]) <= 8:  # integers sort several times faster than byte strings
        keys = np.pad(keys, ((0, 0), (0, 8 - width))).view(">u8").astype(np.uint64)
    else:
        keys = keys.view(f"V{width}")
    _, first, inverse = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    if sort:
        return first, inverse
    order = np.argsort(first)
    return first[order], np.argsort(order)[inverse]


def factorize_rows[T: np.generic](
    rows: NDArray[T], *, sort: bool = False
) -> tuple[NDArray[T], NDArray[np.intp]]:
    """Return the rows that `find_distinct_rows` finds, and each row's index among them."""
    first, index = find_distinct_rows(rows, sort=sort)
    return rows[first], index
