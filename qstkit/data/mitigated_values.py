"""The range and the errors of Pauli values that a readout mitigation has already corrected."""

from __future__ import annotations

import bisect
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qstkit.data.readout_models.inferred import ERROR_RATES, compute_variance_gain
from qstkit.data.rounding import find_rounding_step
from qstkit.data.value_columns import Column
from qstkit.errors import DataError
from qstkit.validation import validate_number

if TYPE_CHECKING:
    from qstkit.data.expectations import Expectations

VALUE_RULE = "a finite number from about -1 to 1"
#: The error rate per qubit that is assumed unless the values show a higher one.
#: `benchmarks.general_measurements` checks the coverage that it gives.
DEFAULT_ERROR_RATE = 0.06
#: Rounding and single precision keep an unmitigated value within this magnitude.
MAX_RAW_VALUE = 1 + 1e-5
# Mitigation takes a value up to this magnitude, or this many stated standard errors past 1.
_MAX_MITIGATED_VALUE, _MAX_DEVIATION = 1.5, 5
# Mitigation changes the variance of a value beyond this magnitude by a large factor, which the
# goodness of fit cannot show, since the fit absorbs such values.
_MIN_CRITICAL_VALUE = 0.7
_MAX_ROUNDED_DECIMALS, _MIN_TESTED_VALUES, _MAX_TESTED_VALUES = 8, 3, 1000


def validate_magnitudes(data: Expectations) -> None:
    """Raise a `DataError` if a value exceeds `compute_value_limit`."""
    if max(data.values.max(), -data.values.min()) > _MAX_MITIGATED_VALUE:
        is_valid = abs(data.values) <= compute_value_limit(data.errors)
        if not is_valid[index := int(is_valid.argmin())]:
            label, value = data.paulis[index], data.values[index]
            raise DataError(f"the value of {label!r} must be {VALUE_RULE}, got {value}")


def add_mitigated_errors[T: Expectations](data: T, rate: float | None) -> T:
    """Return ``data`` with the errors for ``readout_error=rate``; see `Expectations.from_dict`."""
    if data.shots is None or data.errors is not None:
        if rate is not None:
            raise DataError(f"readout_error={rate!r} needs shots, and no errors")
        return data
    columns, origin = (data.values, data.paulis.weights, data.shots), data.origin
    if rate is None:
        if not appear_mitigated(*columns):
            return data
        rate = estimate_error_rate(*columns)
        origin = replace(origin, notes=(describe_assumed_rate(rate),))
    elif validate_number("readout_error", rate, "non-negative") >= 0.5:
        raise DataError(f"readout_error must be below 0.5, got {rate!r}")
    errors = compute_mitigated_errors(*columns, rate) if rate else None
    return replace(data, errors=errors, origin=origin)


def appear_mitigated(values: Column, weights: NDArray[np.integer], shots: Column) -> bool:
    """Return True if values past ±1, or large ones that no counts could give, show a mitigation.

    Raw values are ``2k/shots − 1``. Only Paulis of the highest weight are tested for that, since
    the others may pool several settings.
    """
    if not _MIN_CRITICAL_VALUE < (magnitude := abs(values).max()) <= MAX_RAW_VALUE:
        return bool(magnitude > MAX_RAW_VALUE)
    rows = np.flatnonzero(weights == weights.max())[:_MAX_TESTED_VALUES]
    sample = values[rows].astype(float)
    step = max(find_rounding_step(sample, _MAX_ROUNDED_DECIMALS), 1e-6)
    counts = (1 + sample) * shots[rows] / 2
    is_fractional = abs(counts - counts.round()) > step * shots[rows] / 2
    return bool(len(rows) >= _MIN_TESTED_VALUES and is_fractional.mean() > 0.5)


def compute_value_limit(errors: Column | float | None) -> Column | float:
    """Return the largest plausible magnitude of values with the stated ``errors``."""
    return np.maximum(_MAX_MITIGATED_VALUE, 1 + _MAX_DEVIATION * (0 if errors is None else errors))


def estimate_error_rate(values: Column, weights: NDArray[np.integer], shots: Column) -> float:
    """Return `DEFAULT_ERROR_RATE`, or the higher rate that explains the excesses over ±1."""
    if not len(rows := np.flatnonzero(abs(values) > MAX_RAW_VALUE)):
        return DEFAULT_ERROR_RATE
    squares, rates = shots[rows] * (abs(values[rows]) - 1) ** 2, ERROR_RATES[1:]

    def is_sufficient(rate: float) -> bool:
        return bool(np.mean(squares / (compute_variance_gain(rate) ** weights[rows] - 1)) <= 1)

    index = bisect.bisect_left(rates, True, hi=len(rates) - 1, key=is_sufficient)
    return max(DEFAULT_ERROR_RATE, float(rates[index]))


def compute_mitigated_errors(
    values: Column | float, weights: NDArray[np.integer] | int, shots: Column | float, rate: float
) -> Column:
    """Return the standard errors of values whose qubits were corrected for the flip ``rate``."""
    return np.sqrt((compute_variance_gain(rate) ** weights - np.minimum(values**2, 1)) / shots)


def describe_assumed_rate(rate: float) -> str:
    """Return the summary's note on values that were recognized as mitigated."""
    return (
        f"Raw counts of the stated shots cannot give these values, so they are taken as mitigated, "
        f"and their errors allow for readout errors of {rate:.1%} per qubit. Stating standard "
        "errors gives tighter intervals."
    )
