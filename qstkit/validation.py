"""Checks of arguments, whose errors name the argument, the rule and the value received."""

import math
import numbers
from collections.abc import Callable, Collection, Iterable
from typing import Literal

import numpy as np

from qstkit.errors import DataError
from qstkit.memory import get_available_memory

type Rule = Literal["positive", "non-negative", "fraction", "positive fraction", "count"]
Seed = int | np.random.Generator | None

#: The limit of integer Pauli keys and tables of all outcomes, and that of bit-packed shots.
MAX_QUBITS, MAX_PACKED_QUBITS = 30, 4096
MAX_SWEEP_POINTS = 100_000

_REAL_RULES: dict[Rule, tuple[Callable[[float], bool], str]] = {
    "positive": (lambda value: 0 < value < math.inf, "a positive number"),
    "non-negative": (lambda value: 0 <= value < math.inf, "a number of at least 0"),
    "fraction": (lambda value: 0 <= value < 1, "at least 0 and below 1"),
    "positive fraction": (lambda value: 0 < value <= 1, "above 0 and at most 1"),
}


def validate_integer(
    name: str, value: object, low: int = 1, high: int | None = None, note: str = ""
) -> int:
    """Return ``value`` as an int, or raise a `DataError` unless it is an integer in range."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
        if low <= number and (high is None or number <= high):
            return number
    rule = f"an integer of at least {low}" if high is None else f"between {low} and {high}"
    if high is not None and type(value) is not int:
        rule = f"an integer {rule}"
    raise DataError(f"{name} must be {rule}{note}, got {value!r}")


def validate_number(name: str, value: object, rule: Rule) -> float:
    """Return ``value`` as a Python number, or raise a `DataError` unless it follows ``rule``.

    A "fraction" is in [0, 1), a "positive fraction" in (0, 1], and a "count" a positive integer.
    """
    if rule == "count":
        return validate_integer(name, value)
    is_valid, requirement = _REAL_RULES[rule]
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not is_valid(float(value)):
        raise DataError(f"{name} must be {requirement}, got {value!r}")
    return float(value)


def validate_fields(options: object, *, optional: Collection[str] = (), **rules: Rule) -> None:
    """Validate fields of a frozen dataclass, of which the ``optional`` ones may be None.

    They are stored as Python numbers, since a NumPy scalar would promote single precision.
    """
    for name, rule in rules.items():
        if (value := getattr(options, name)) is not None or name not in optional:
            object.__setattr__(options, name, validate_number(name, value, rule))


def validate_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise a `DataError` unless ``value`` is one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise DataError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r:.60}")


def validate_qubit_count(n: object) -> int:
    """Return ``n`` as an int, or raise a `DataError` unless that many qubits are supported."""
    return validate_integer("the number of qubits", n, 1, MAX_QUBITS)


def validate_packed_qubit_count(n: object) -> int:
    """Return ``n`` as an int, or raise a `DataError` if it exceeds the limit of packed shots."""
    return validate_integer("the number of qubits", n, 1, MAX_PACKED_QUBITS)


def validate_qubits(name: str, qubits: Iterable[int], n: int) -> list[int]:
    """Return a list of one or more distinct indices below ``n``, or raise a `DataError`."""
    if not np.iterable(qubits):
        raise DataError(f"{name} must be a list of qubits, got {qubits!r}")
    indices = [validate_integer(f"each of {name}", qubit, 0, n - 1) for qubit in qubits]
    if not indices or len(set(indices)) < len(indices):
        raise DataError(f"{name} must be one or more different qubits, got {indices}")
    return indices


def require_memory(size: float, job: str, advice: str) -> None:
    """Raise a `DataError` if a job exceeds the available memory.

    Args:
        size: The bytes that the job needs.
        job: The job, as the subject of a sentence.
        advice: The alternative to suggest, as a clause.
    """
    if size < 2**28:
        return
    available = get_available_memory()
    if size > available:
        raise DataError(
            f"{job} would need {size / 1e9:,.1f} GB of memory, but {available / 1e9:,.1f} GB are "
            f"free; {advice}"
        )
