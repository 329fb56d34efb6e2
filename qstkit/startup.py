"""The choice between a short start-up and short fits of up to three qubits.

Loading Numba takes as long as several hundred such fits. The command line and the Qiskit
Experiments add-on make few of them, so they run the array code instead of the compiled kernels.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_prefers_startup = ContextVar("prefers_startup", default=False)


@contextmanager
def prefer_fast_startup() -> Iterator[None]:
    """Fit small systems without Numba, within this context and thread."""
    token = _prefers_startup.set(True)
    try:
        yield
    finally:
        _prefers_startup.reset(token)


def is_fast_startup_preferred() -> bool:
    """Return whether the caller is within `prefer_fast_startup`."""
    return _prefers_startup.get()
