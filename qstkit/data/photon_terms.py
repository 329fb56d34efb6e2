"""Validation of the counts and the per-projector terms of `ProjectorData`."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.errors import DataError

if TYPE_CHECKING:
    from qstkit.data.projector_data import ProjectorData

# One number for all projectors, one for each in their order, or a mapping by label.
Term = ArrayLike | Mapping[str, float] | None

# A relative precision cannot hold down to zero. It applies down to this fraction of the mean.
_PRECISION_FLOOR = 0.1
_MAXIMUM = 1e30


def expand_term(
    name: str, term: Term, labels: Sequence[str], *, allow_zero: bool = False
) -> NDArray[np.float64] | None:
    """Return one validated number for each projector in ``labels``, or None if ``term`` is None."""
    if term is None:
        return None
    if isinstance(term, Mapping):
        by_label = {str(label).upper(): value for label, value in term.items()}
        if missing := [label for label in labels if label not in by_label]:
            raise DataError(f"{name} has no entry for projector {missing[0]!r}")
        term = [by_label[label] for label in labels]
    values = np.asarray(term)
    if values.dtype.kind not in "iuf" or values.shape not in ((), (len(labels),)):
        raise DataError(
            f"{name} must be one real number, or one for each of the {len(labels)} projectors, "
            f"got {values.dtype} of shape {values.shape}"
        )
    values = np.broadcast_to(values, len(labels)).astype(float)
    valid = (values >= 0 if allow_zero else values > 0) & (values < _MAXIMUM)
    if not valid.all():
        index = int(valid.argmin())
        raise DataError(
            f"{name} must be finite and {'non-negative' if allow_zero else 'positive'}, got "
            f"{values[index]} for projector {labels[index]!r}"
        )
    return values


def select_by_outcome(
    efficiencies: ArrayLike, outcomes: NDArray[np.int64], qubit_count: int
) -> NDArray[np.float64]:
    """Return each projector's efficiency, given one for each of the 2ⁿ outcomes."""
    values = np.asarray(efficiencies)
    if values.shape != (2**qubit_count,):
        raise DataError(
            f"efficiencies must be 'fit', or one number for each of the {2**qubit_count} outcomes "
            f"in binary order, got shape {values.shape}"
        )
    return values[outcomes]


def compute_reading_errors(readings: NDArray[np.float64], precision: object) -> NDArray[np.float64]:
    """Return the standard errors of analogue readings with a relative ``precision``."""
    if not (isinstance(precision, numbers.Real) and 0 < float(precision) < 1):
        raise DataError(
            f"precision must be 'fit' or a fraction between 0 and 1, such as 0.002 for 0.2%, "
            f"got {precision!r}"
        )
    return float(precision) * np.maximum(readings, _PRECISION_FLOOR * readings.mean())


def validate_counts(data: ProjectorData, labels: list[str]) -> None:
    """Raise a `DataError` unless the counts of ``data`` are valid for its ``labels`` and terms."""
    # Noise can take an analogue reading below zero once its offset is subtracted.
    valid = (abs(data.counts) < 1e18) & (data.analogue | (data.counts >= 0))
    if not valid.all():
        raise DataError(
            f"the count of {labels[valid.argmin()]!r} must be a finite, non-negative number, "
            f"got {data.counts[valid.argmin()]}"
        )
    distinct, repeats = np.unique(labels, return_counts=True)
    if repeats.max() > 1:
        raise DataError(f"projector '{distinct[repeats.argmax()]}' is listed more than once")
    if data.counts.sum() <= 0:
        raise DataError("the counts are empty: no projector has a count")
    if data.accidentals is not None and data.accidentals.sum() >= data.counts.sum():
        raise DataError(
            f"the accidentals total {data.accidentals.sum():,.6g}, but the counts that include "
            f"them total {data.counts.sum():,.6g}; check their units"
        )
