"""Shared kernel code: compilation, aligned memory, the Hadamard transform and the losses."""

import ctypes
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

from qstkit.kernels import compile_notice
from qstkit.kernels.cpu.simd import LANES, clip_below, load, log, splat, store
from qstkit.kernels.reference import MIN_MEAN

Floats = NDArray[np.float32]

_L1_VECTORS = 256
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Kernels allocate nothing, so they need no reference counts; helpers also need no wrappers.
_INTERNAL_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
helper: Callable[..., Any] = numba.njit(**_INTERNAL_OPTIONS)
inline: Callable[..., Any] = numba.njit(forceinline=True, **_INTERNAL_OPTIONS)
# The scalar code for small systems allocates its work arrays, and lets LLVM vectorize its sums.
_SCALAR_OPTIONS: dict[str, Any] = {"_nrt": True, "fastmath": {"reassoc", "contract"}}
scalar_helper: Callable[..., Any] = numba.njit(**_INTERNAL_OPTIONS | _SCALAR_OPTIONS)


class _CompilationListener(event.Listener):
    def on_start(self, compile_event: Any) -> None:
        if compile_event.data["dispatcher"].__module__.startswith(__package__):
            compile_notice.log_compilation()

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())


@functools.cache
def _hash_sources() -> str:
    """Return a digest of every module that a kernel can take functions or constants from."""
    directory = Path(__file__).parent
    paths = sorted([*directory.glob("*.py"), *directory.parent.glob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls, cached on disk and releasing the GIL."""
    # Numba checks only the function's own file for edits, and names its cache after the function.
    function.__qualname__ += f"_{_hash_sources()}"
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS | options)(function)
    except RuntimeError:  # neither the installation nor the user's cache directory is writable
        return numba.njit(nogil=True, **_OPTIONS | options)(function)


scalar_kernel: Callable[..., Any] = functools.partial(kernel, **_SCALAR_OPTIONS)


def allocate_aligned(size: int) -> Floats:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(size + LANES, np.float32)
    start = -ctypes.addressof(ctypes.c_float.from_buffer(raw)) % 64 // 4
    return raw[start : start + size]


def copy_aligned(array: NDArray[Any]) -> Floats:
    """Return a flat float32 copy that starts on a cache line."""
    copy = allocate_aligned(array.size)
    copy.reshape(array.shape)[...] = array
    return copy


@helper
def _apply_butterflies(buffer: Floats, start: int, count: int, mask: int) -> None:
    """Transform ``count`` vectors over the index bits in ``mask``, up to three bits per sweep."""
    while mask:
        a = mask & -mask
        b = (mask ^ a) & -(mask ^ a)
        c = (mask ^ a ^ b) & -(mask ^ a ^ b)
        bits = a | b | c
        mask ^= bits
        index = 0
        while index < count:
            i = start + index
            index = ((index | bits) + 1) & ~bits
            p, q = load(buffer, i), load(buffer, i + a)
            v0, v1 = p + q, p - q
            if b:
                p, q = load(buffer, i + b), load(buffer, i + b + a)
                p, q = p + q, p - q
                v0, v1, v2, v3 = v0 + p, v1 + q, v0 - p, v1 - q
                if c:
                    p, q = load(buffer, i + c), load(buffer, i + c + a)
                    r, s = load(buffer, i + c + b), load(buffer, i + c + b + a)
                    p, q, r, s = p + q, p - q, r + s, r - s
                    p, q, r, s = p + r, q + s, p - r, q - s
                    store(buffer, i + c, v0 - p)
                    store(buffer, i + c + a, v1 - q)
                    store(buffer, i + c + b, v2 - r)
                    store(buffer, i + c + b + a, v3 - s)
                    v0, v1, v2, v3 = v0 + p, v1 + q, v2 + r, v3 + s
                store(buffer, i + b, v2)
                store(buffer, i + b + a, v3)
            store(buffer, i, v0)
            store(buffer, i + a, v1)


@helper
def apply_hadamard(buffer: Floats, start: int, count: int, mask: int) -> None:
    """Apply an unnormalised Hadamard for each bit of the vector index that is set in ``mask``."""
    block = count if count <= 2 * _L1_VECTORS else _L1_VECTORS
    for offset in range(start, start + count, block):
        _apply_butterflies(buffer, offset, block, mask & (block - 1))
    _apply_butterflies(buffer, start, count, mask & -block)


@inline
def evaluate_poisson(probability: Any, count: Any, shots: Any) -> tuple[Any, Any]:
    """Return half the Poisson deviance of each lane, and its derivative in the probability."""
    mean = clip_below(probability * shots, MIN_MEAN)
    ratio = count / mean
    excess = splat(1) - ratio
    return count * log(ratio) + mean * excess, shots * excess
