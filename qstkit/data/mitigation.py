"""Counts from quasi-probabilities, which a readout mitigation has already corrected."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.data.outcomes import parse_outcome
from qstkit.data.parities import compute_measured_pauli_keys
from qstkit.data.paulis import Paulis
from qstkit.data.readout import Readout
from qstkit.data.readout_models.inferred import InferredReadoutModel, infer_readout_matrices
from qstkit.data.value_columns import validate_column
from qstkit.errors import DataError
from qstkit.validation import require_memory

if TYPE_CHECKING:
    from qstkit.data.counts import Counts

type QuasiProbabilities = Mapping[str, Mapping[str, float] | Mapping[int, float]]
type Shots = ArrayLike | Mapping[str, float]

_BYTES_PER_CELL = 80
# Rows with a lower total are probabilities.
_MIN_QUASI_COUNT_TOTAL = 1.5


def parse_quasi_probabilities(values: QuasiProbabilities) -> tuple[Paulis, NDArray[np.float64]]:
    """Return the settings of nested dicts, and their table ``[setting, outcome]``."""
    if not isinstance(values, Mapping) or not all(isinstance(v, Mapping) for v in values.values()):
        raise DataError(f"values must map settings to dicts by outcome, got {values!r:.60}")
    settings = Paulis.from_labels(values, settings=True)
    size = _BYTES_PER_CELL * len(settings) << settings.n
    require_memory(size, "these quasi-probabilities", "pass the raw counts with their calibration")
    table = np.zeros((len(settings), 2**settings.n))
    for row, (label, entries) in zip(table, values.items(), strict=True):
        if (numbers := np.array(list(entries.values()))).dtype.kind not in "iuf":
            raise DataError(f"setting {label!r} must hold real numbers, got {entries!r:.60}")
        outcomes = [parse_outcome(key, settings.n, f"setting {label!r}") for key in entries]
        np.add.at(row, outcomes, numbers)
    return settings, table


def create_mitigated_counts(
    counts_type: type[Counts],
    settings: Paulis,
    table: NDArray[np.float64],
    shots: Shots,
    calibration_shots: float | None = None,
) -> Counts:
    """Return `Counts.from_quasi_probabilities` of ``table[setting, outcome]``."""
    if isinstance(shots, Mapping):
        if missing := [label for label in settings if label not in shots]:
            raise DataError(f"shots has no entry for setting {missing[0]!r}")
        shots = [shots[label] for label in settings]
    totals = np.array(validate_column("shots", shots, settings, 1, 1e18, "at least 1"), float)
    sums = table.sum(axis=1, keepdims=True)
    if not (is_valid := (sums > 0) & (sums < np.inf)).all():
        index = int(is_valid.argmin())
        raise DataError(
            f"the quasi-probabilities of setting {settings[index]!r} must have a finite, positive "
            f"sum, got {sums[index, 0]}"
        )
    # Rounded probabilities are normalized last, so that their rounding stays visible.
    quasi = table if abs(sums - 1).max() < 0.02 else table / sums
    matrices = infer_readout_matrices(quasi, totals, compute_measured_pauli_keys(settings))
    model = InferredReadoutModel.from_matrices(matrices, calibration_shots)
    frequencies = np.maximum(model.apply(quasi), 0)
    frequencies /= frequencies.sum(axis=1, keepdims=True)
    counts = counts_type.from_array(settings, frequencies * totals[:, None])
    return replace(counts, readout=Readout(model))


def has_negative_fraction(counts: Mapping[str, object]) -> bool:
    """Return True if nested dicts hold a negative number that is no integer."""
    rows = (row.values() for row in counts.values() if isinstance(row, Mapping))
    return any(isinstance(v, float | np.floating) and v < 0 and v % 1 > 0 for r in rows for v in r)


def convert_quasi_counts(
    counts_type: type[Counts], settings: Paulis, array: NDArray[np.float64]
) -> Counts | None:
    """Return the counts of a table with negative fractions, which only a mitigation gives.

    Returns:
        None for any other table, so that a negative integer stays an error.

    Raises:
        DataError: If the rows are probabilities, whose shots are unknown.
    """
    if array.shape != (len(settings), 2**settings.n):
        return None
    if not (np.isfinite(array).all() and (array[array < 0] % 1).any()):
        return None
    if (totals := array.sum(axis=1)).min() < _MIN_QUASI_COUNT_TOTAL:
        raise DataError(
            f"counts must be non-negative, got {array.min()}; pass mitigated probabilities to "
            "Counts.from_quasi_probabilities, with their shots"
        )
    return create_mitigated_counts(counts_type, settings, array, totals)
