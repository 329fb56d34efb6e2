"""A strict fake of CuPy, backed by NumPy, for machines without a GPU.

As in CuPy, an array is never implicitly converted to or combined with a NumPy array, and a
reduction returns a zero-dimensional array. Only the functions listed below exist, and a test checks
their signatures against CuPy if it is installed. The fake verifies that code uses no other part of
CuPy, and counts transfers. It does not model the speed or the rounding of a GPU.
"""

import operator
import sys
from collections import Counter
from types import ModuleType, SimpleNamespace

import numpy as np

# Each name with the parameters that may be passed, in order.
FUNCTIONS = {
    "arange": "start stop step dtype",
    "ascontiguousarray": "a dtype",
    "bincount": "x weights minlength",
    "broadcast_to": "array shape",
    "clip": "a a_min a_max",
    "concatenate": "tup axis",
    "empty": "shape dtype",
    "empty_like": "prototype dtype",
    "flatnonzero": "a",
    "full": "shape fill_value dtype",
    "ones": "shape dtype",
    "searchsorted": "a v side",
    "stack": "tup axis",
    "take_along_axis": "a indices axis",
    "vdot": "a b",
    "tile": "A reps",
    "where": "condition x y",
    "zeros": "shape dtype",
    "zeros_like": "a dtype",
}
LINALG = {
    "cholesky": "a",
    "inv": "a",
    "eigh": "a UPLO",
    "lstsq": "a b",
    "norm": "x ord axis keepdims",
    "qr": "a mode",
}
METHODS = {
    "all": "axis",
    "any": "axis",
    "argmax": "axis",
    "astype": "dtype order casting subok copy",
    "conj": "",
    "copy": "order",
    "max": "axis",
    "mean": "axis dtype",
    "min": "axis",
    "repeat": "repeats axis",
    "sum": "axis dtype out keepdims",
    "swapaxes": "axis1 axis2",
    "take": "indices axis",
    "view": "dtype",
}
RANDOM = {"binomial": "n p size", "random": "size dtype", "standard_normal": "size dtype"}
UFUNCS = """abs arccos arccosh arcsin arcsinh arctan arctan2 arctanh fmax fmin invert isfinite isnan
left_shift log maximum minimum power right_shift sqrt""".split()
NUMPY_ALIASES = """bool_ complex64 complex128 complexfloating dtype finfo float32 float64 floating
int8 int16 int32 int64 integer intp issubdtype signedinteger uint8 uint16 uint32 uint64
unsignedinteger""".split()

#: Totals of "synchronizations" (blocking reads by the host), "downloaded_bytes" and
#: "uploaded_bytes".
transfers = Counter()
#: The size in bytes of each host-to-device copy.
upload_sizes = []
device_state = SimpleNamespace(count=1, current=0, free_bytes=2**36)


def _unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, tuple | list):
        return type(value)(map(_unwrap, value))
    return value._array if isinstance(value, ndarray) else value


def _wrap(value):
    if isinstance(value, tuple):
        return tuple(map(_wrap, value))
    return ndarray(np.asarray(value))


def _restrict_signature(function, parameters):
    names = parameters.split()

    def call(*args, **keywords):
        if len(args) > len(names) or not set(keywords) <= set(names):
            raise TypeError(f"{function.__name__} takes only ({parameters}) here")
        return _wrap(function(*_unwrap(args), **{k: _unwrap(v) for k, v in keywords.items()}))

    return call


class Device:
    def __init__(self, device=None):
        self.id = device_state.current if device is None else getattr(device, "id", device)

    def use(self):
        assert 0 <= self.id < device_state.count
        device_state.current = self.id

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


class ndarray:
    __array_ufunc__ = None  # NumPy's scalars defer their arithmetic to this class
    __hash__ = None
    device = property(lambda self: Device())

    def __init__(self, array):
        self._array = array

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize"):
            return getattr(self._array, name)
        if name in ("T", "real", "imag"):
            return ndarray(getattr(self._array, name))
        if name in ("reshape", "transpose"):
            return lambda *axes: ndarray(getattr(self._array, name)(*axes))
        if name == "flags":
            return SimpleNamespace(c_contiguous=self._array.flags.c_contiguous)
        if name in METHODS:
            return _restrict_signature(getattr(self._array, name), METHODS[name])
        raise AttributeError(name)

    def ravel(self):
        return self.reshape(-1)  # unlike NumPy's, it may be a strided view

    def get(self):
        transfers.update(synchronizations=1, downloaded_bytes=self.nbytes)
        return self._array.copy()

    def _unwrap_index(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, ndarray) and part.dtype == bool for part in parts):
            transfers.update(synchronizations=1)
        return _unwrap(key)  # CuPy would copy an index from the host, each time

    def __getitem__(self, key):
        return _wrap(self._array[self._unwrap_index(key)])

    def __setitem__(self, key, value):
        if isinstance(value, tuple | list):
            raise TypeError("only an array or a scalar can be assigned")
        self._array[self._unwrap_index(key)] = _unwrap(value)

    def __len__(self):
        return len(self._array)

    def __iter__(self):
        return map(_wrap, self._array)


def _generate_operators():
    def create_inplace_operator(name):
        return lambda a, b: (getattr(operator, name)(a._array, _unwrap(b)), a)[1]

    for name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():
        forward = _restrict_signature(getattr(operator, f"__{name}__"), "a b")
        yield f"__{name}__", forward
        yield f"__r{name}__", lambda a, b, forward=forward: forward(b, a)
        yield f"__i{name}__", create_inplace_operator(f"__i{name}__")
    for name in "lt le gt ge eq ne neg abs invert".split():
        yield f"__{name}__", _restrict_signature(getattr(operator, name), "a b")
    for kind in (bool, int, float, complex):
        yield f"__{kind.__name__}__", lambda a, kind=kind: kind(a.get())


for _name, _method in _generate_operators():
    setattr(ndarray, _name, _method)


def array(obj, dtype=None, copy=True):
    if isinstance(obj, ndarray):
        result = np.array(obj._array, dtype, copy=copy or None)
        return obj if result is obj._array else ndarray(result)
    result = np.array(obj, dtype)
    transfers.update(uploaded_bytes=result.nbytes)
    upload_sizes.append(result.nbytes)
    return ndarray(result)


def _create_generator(seed):
    rng = np.random.default_rng(operator.index(seed))
    return SimpleNamespace(
        **{k: _restrict_signature(getattr(rng, k), v) for k, v in RANDOM.items()}
    )


def _create_module(name, **members):
    module = ModuleType(name)
    vars(module).update(members)
    return module


class CUDARuntimeError(RuntimeError):
    pass


def _get_device_count():
    if not device_state.count:
        raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return device_state.count


_runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    getDeviceCount=_get_device_count,
    getDeviceProperties=lambda number: {"name": b"a fake CuPy on the CPU"},
    deviceSynchronize=lambda: None,
    memGetInfo=lambda: (device_state.free_bytes, 2**36),
)
_pool = SimpleNamespace(free_bytes=lambda: 0, total_bytes=lambda: 0, free_all_blocks=lambda: None)
cupy = _create_module(
    "cupy",
    ndarray=ndarray,
    array=array,
    asarray=lambda a, dtype=None: array(a, dtype, copy=False),
    add=SimpleNamespace(at=lambda *args: np.add.at(*_unwrap(args))),
    get_default_memory_pool=lambda: _pool,
    cuda=_create_module("cupy.cuda", Device=Device, runtime=_runtime),
    fft=_create_module("cupy.fft"),
    linalg=_create_module(
        "cupy.linalg",
        **{k: _restrict_signature(getattr(np.linalg, k), v) for k, v in LINALG.items()},
    ),
    random=_create_module("cupy.random", default_rng=_create_generator),
    **{name: _restrict_signature(getattr(np, name), names) for name, names in FUNCTIONS.items()},
    **{name: _restrict_signature(getattr(np, name), "a b") for name in UFUNCS},
    **{name: _restrict_signature(getattr(np, name), "a") for name in ("max", "min", "round")},
    **{name: getattr(np, name) for name in NUMPY_ALIASES},
)


def install(assign=operator.setitem):
    """Make ``import cupy`` return the fake, with one GPU whose memory is all free."""
    for module in (cupy, cupy.cuda, cupy.fft, cupy.linalg):
        assign(sys.modules, module.__name__, module)
    assign(sys.modules, "cupy.cuda.device", cupy.cuda)
    vars(device_state).update(count=1, current=0, free_bytes=2**36)
    transfers.clear()
    upload_sizes.clear()
    return cupy
