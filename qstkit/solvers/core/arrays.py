"""The array operations that differ between NumPy, CuPy and PyTorch.

A complex array is treated as a real vector of twice the length. NumPy arrays bypass the generic
dispatch, whose overhead is measurable on small problems.
"""

import math
import sys
from types import ModuleType
from typing import Any

import numpy as np
from array_api_compat import (
    array_namespace,
    device,
    is_array_api_obj,
    is_cupy_array,
    is_torch_array,
)

#: A NumPy, CuPy or PyTorch array. They share no base class, and the last two are optional.
type Array = Any


def get_namespace(x: Array) -> ModuleType:
    """Return the array API namespace of ``x``; for NumPy, without importing the slow wrapper."""
    return np if isinstance(x, np.ndarray) else array_namespace(x)


def copy_initial_point(x0: Array) -> Array:
    """Validate ``x0``, and return a floating-point copy with its library and precision."""
    x0 = detach_array(x0) if is_array_api_obj(x0) else np.asarray(x0)
    xp = get_namespace(x0)
    if xp.isdtype(x0.dtype, ("integral", "bool")):
        x0 = xp.astype(x0, xp.float64)
    if not xp.isdtype(x0.dtype, ("real floating", "complex floating")) or get_epsilon(x0) > 1e-6:
        raise TypeError(f"x0 must hold numbers of at least single precision, got dtype {x0.dtype}")
    x = xp.asarray(x0, copy=True)
    if not math.isfinite(squared_norm := compute_squared_norm(x)):
        raise ValueError(f"x0 must be finite, got a squared norm of {squared_norm}")
    return x


def detach_array(x: Array) -> Array:
    """Return ``x`` detached from PyTorch's autograd graph, which would grow with every step."""
    return x.detach() if hasattr(x, "detach") else x


def view_as_real(x: Array) -> Array:
    """Return ``x`` as a flat real vector, real and imaginary parts interleaved, without copying."""
    if type(x) is not np.ndarray and is_torch_array(x):
        x = x.resolve_conj()
    return x.ravel().view(x.real.dtype)


def view_like(vector: Array, like: Array) -> Array:
    """Invert `view_as_real`: view a flat real ``vector`` with the dtype and shape of ``like``."""
    return vector.view(like.dtype).reshape(like.shape)


def compute_squared_norm(x: Array) -> float:
    """Return the sum of |x|² over all entries."""
    if type(x) is np.ndarray:
        return float(np.vdot(x, x).real)
    vector = view_as_real(x)
    return float(vector @ vector)


def compute_inner_product(a: Array, b: Array) -> float:
    """Return the real part of the inner product over all entries."""
    return float(view_as_real(a) @ view_as_real(b))


def add_scaled(x: Array, scale: float, direction: Array, buffer: Array = None) -> Array:
    """Return ``x + scale * direction``, in a new array or in ``buffer``, even an operand."""
    if type(x) is not np.ndarray and is_torch_array(x):
        return sys.modules["torch"].add(x, direction, alpha=scale, out=buffer)
    result = scale * direction
    result += x
    return result


def to_host(x: Array) -> np.ndarray:
    """Return ``x`` as a NumPy array, which shares its memory if that is host memory."""
    if type(x) is np.ndarray:
        return x
    if is_torch_array(x):
        return x.numpy(force=True)
    return x.get() if is_cupy_array(x) else np.asarray(x)


def from_host(values: np.ndarray, like: Array) -> Array:
    """Convert a NumPy array to the library, device and dtype of ``like``."""
    if type(like) is np.ndarray:
        return values.astype(like.dtype, copy=False)
    return get_namespace(like).asarray(values, dtype=like.dtype, device=device(like))


def pack_array(x: Array) -> np.ndarray:
    """Return ``x`` as a flat real NumPy vector, which may share its memory."""
    return to_host(view_as_real(x))


def unpack_array(vector: np.ndarray, like: Array) -> Array:
    """Invert `pack_array`: return an array of the library, device, dtype and shape of ``like``."""
    return view_like(from_host(vector, like.real), like)


def create_accumulator(size: int, like: Array) -> Array:
    """Return ``size`` real zeros on the device of ``like``, in float64 if the device has it."""
    if type(like) is np.ndarray:
        return np.zeros(size)
    xp, location = get_namespace(like), device(like)
    dtype = xp.float32 if getattr(location, "type", None) == "mps" else xp.float64
    return xp.zeros(size, dtype=dtype, device=location)


def get_epsilon(x: Array) -> float:
    """Return the machine epsilon of the dtype of ``x``."""
    return float(get_namespace(x).finfo(x.dtype).eps)
