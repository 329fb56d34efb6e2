"""Option validation. Each error names the parameter, the rule and the value received."""

import math
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import NamedTuple


class Interval(NamedTuple):
    """A set of valid numbers: its membership test, and its description in error messages."""

    contains: Callable[[float], bool]
    description: str


POSITIVE = Interval(lambda value: 0 < value < math.inf, "a positive number")
NONNEGATIVE = Interval(lambda value: 0 <= value < math.inf, "a number of at least 0")
DECAY_FACTOR = Interval(lambda value: 0 <= value < 1, "at least 0 and below 1")
POSITIVE_FRACTION = Interval(lambda value: 0 < value <= 1, "above 0 and at most 1")


def validate_number(name: str, value: object, interval: Interval) -> float:
    """Return ``value`` as a float, or raise `ValueError` if it is not a number in ``interval``."""
    if not isinstance(value, Real) or not interval.contains(float(value)):
        raise ValueError(f"{name} must be {interval.description}, got {value!r}")
    return float(value)


def validate_fields(instance: object, **intervals: Interval) -> None:
    """Validate numeric fields of a frozen dataclass, and store them as Python floats.

    A NumPy scalar, as from ``np.logspace``, would promote single-precision arrays to double.
    """
    for name, interval in intervals.items():
        object.__setattr__(instance, name, validate_number(name, getattr(instance, name), interval))


def validate_count(name: str, value: object, minimum: int = 1) -> int:
    """Return ``value`` as an int, or raise `ValueError` if it is not an integer ≥ ``minimum``."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}")
    return int(value)


def validate_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise `ValueError` unless ``value`` is one of ``choices``."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def require_attribute(name: str, value: object, attribute: str, example: str) -> None:
    """Raise `TypeError` unless ``value`` is an instance that has ``attribute``."""
    if isinstance(value, type) or not hasattr(value, attribute):
        raise TypeError(f"{name} must be an object such as {example}, got {value!r}")
