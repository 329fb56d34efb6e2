"""Settings that were drawn for a purpose, with what their estimator needs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from qstkit.data.settings import Settings, format_codes, parse_codes
from qstkit.errors import DataError
from qstkit.storage import Record
from qstkit.validation import validate_choice

type Purpose = Literal["randomized", "fidelity", "subsystems", "observables"]


@dataclass(frozen=True, eq=False)
class PauliSample:
    """Paulis drawn for ``F = 1 − Σ weight + Σ weight·mean(⟨P⟩/value)``, with sums over strata.

    Attributes:
        paulis: ``[term, qubit]``: 0 for I, 1 for X, 2 for Z and 3 for Y.
        values: The target's expectation value of each, shape (terms,).
        strata: The stratum of each, shape (terms,).
        weights: The fraction of the target's ``Σ⟨P⟩²/d`` in each stratum.
        target: The record of the target's `StateModel`, with its ``kind``.
    """

    paulis: NDArray[np.uint8]
    values: NDArray[np.float64]
    strata: NDArray[np.int64]
    weights: NDArray[np.float64]
    target: Record

    def to_record(self) -> Record:
        """Return the sample as a record for `qstkit.storage`."""
        return {**vars(self), "paulis": format_codes(self.paulis)}

    @classmethod
    def from_record(cls, record: Record) -> PauliSample:
        """Undo `to_record`."""
        paulis, strata = parse_codes(record["paulis"]), np.asarray(record["strata"], np.int64)
        values, weights = (np.asarray(record[key], float) for key in ("values", "weights"))
        if not values.shape == strata.shape == (len(paulis),) or strata.max() >= len(weights):
            raise DataError("the saved design must have one value and one stratum for each Pauli")
        return cls(paulis, values, strata, weights, record["target"])


@dataclass(frozen=True, eq=False, repr=False)
class Design(Settings):
    """A list of settings with one row for each draw, so that rows may repeat.

    Pass it as ``settings`` to `qstkit.measure` or `Counts.from_shots`; the counts then carry it.
    ``labels()`` lists the rows, and ``to_codes()`` has them as ``[row, qubit]``.

    Attributes:
        purpose: "randomized", "fidelity", "subsystems" or "observables".
        sample: For a fidelity, the Paulis that were drawn.
        is_extra: Marks the rows, shape (rows,), that were added to the draws of `sample`; or None.
    """

    purpose: Purpose = field(default="randomized", kw_only=True)
    sample: PauliSample | None = field(default=None, kw_only=True)
    is_extra: NDArray[np.bool_] | None = field(default=None, kw_only=True)

    def mark_extra_rows(self) -> NDArray[np.bool_]:
        """Return `is_extra`, or False for every row if it is None."""
        return np.zeros(len(self), bool) if self.is_extra is None else self.is_extra

    def merge_with(self, other: Design) -> Design | None:
        """Return the design of two runs that are added up.

        Args:
            other: The design of the other run.

        Returns:
            This design if the rows are the same; all rows if both runs drew from one
            distribution; and otherwise None.
        """
        first, second = self.sample, other.sample
        if self.purpose != other.purpose or (
            first and second and not _are_records_equal(first.target, second.target)
        ):
            return None
        if np.array_equal(self.array, other.array):
            return self
        sample = None
        if first and second:
            names = "paulis", "values", "strata"
            a, b, c = (np.concatenate([getattr(first, k), getattr(second, k)]) for k in names)
            sample = replace(first, paulis=a, values=b, strata=c)
        rows = Settings.concatenate([self, other])
        is_extra = np.concatenate([self.mark_extra_rows(), other.mark_extra_rows()])
        extras = is_extra if is_extra.any() else None
        return Design(
            rows.codes, rows.unitaries, purpose=self.purpose, sample=sample, is_extra=extras
        )

    def to_record(self) -> Record:
        """Return the design as a record for `qstkit.storage`."""
        sample = self.sample and self.sample.to_record()
        extras = {} if self.is_extra is None else {"extra_rows": np.flatnonzero(self.is_extra)}
        return {**super().to_record(), "purpose": self.purpose, "sample": sample, **extras}

    @classmethod
    def from_record(cls, record: Record) -> Design:
        """Undo `to_record`."""
        rows, sample = Settings.from_record(record), record["sample"]
        purposes = "randomized", "fidelity", "subsystems", "observables"
        validate_choice("the purpose of a design", record["purpose"], purposes)
        sample = sample and PauliSample.from_record(sample)
        extras = np.isin(range(len(rows)), record["extra_rows"]) if "extra_rows" in record else None
        return cls(
            rows.codes, rows.unitaries, purpose=record["purpose"], sample=sample, is_extra=extras
        )

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, purpose={self.purpose!r})"


def _are_records_equal(first: object, second: object) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(
            _are_records_equal(value, second[key]) for key, value in first.items()
        )
    return np.array_equal(np.asarray(first), np.asarray(second))
