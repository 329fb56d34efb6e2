"""Selection of the kernels for complete counts of up to three qubits.

At that size a NumPy call costs more than its arithmetic, so the compiled kernels are several times
faster than the array code. Both use double precision, and differ only by rounding.
"""

import functools
from importlib import import_module
from typing import Any

from qstkit.kernels import newton
from qstkit.startup import is_fast_startup_preferred


def select_newton_kernels() -> Any:
    """Return `qstkit.kernels.cpu.newton`, or its reference `qstkit.kernels.newton`."""
    return newton if is_fast_startup_preferred() else _import_kernels("newton")


def select_statistics_kernels() -> Any:
    """Return `qstkit.kernels.cpu.count_statistics`, or None to run the code for any size."""
    return None if is_fast_startup_preferred() else _import_kernels("count_statistics")


@functools.cache
def _import_kernels(name: str) -> Any:
    return import_module(f"qstkit.kernels.cpu.{name}")
