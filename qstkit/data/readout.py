"""A readout calibration: its counts, and the model of readout errors that fits apply."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.data.calibration import CalibrationCounts
from qstkit.data.readout_models import (
    MODELS_BY_NAME,
    FullReadoutModel,
    PerQubitReadoutModel,
    ReadoutModel,
    select_readout_model,
)
from qstkit.data.readout_models.per_qubit import validate_shots
from qstkit.errors import DataError
from qstkit.storage import Record

# Two calibrations are pooled if no error rate differs by more standard deviations than this.
_MAX_POOLED_DEVIATION = 5


@dataclass(frozen=True, eq=False, repr=False)
class Readout:
    """A readout calibration; build it with a ``from_`` method.

    Attributes:
        model: The confusion matrix of all qubits, which fits and estimates apply.
        calibration: The counts that the model was selected from, if they are known.
    """

    model: ReadoutModel
    calibration: CalibrationCounts | None = None

    @classmethod
    def from_matrices(cls, matrices: ArrayLike, shots: ArrayLike | None = None) -> Readout:
        """Build a calibration from confusion matrices ``M[observed][prepared]``.

        Args:
            matrices: One matrix for each qubit 0, 1, …, shape (n, 2, 2); or the full matrix,
                shape (2ⁿ, 2ⁿ), in which bit q of an index is qubit q.
            shots: The shots behind each column. Without it the matrices count as exact.

        Returns:
            The calibration.

        Raises:
            DataError: If a matrix has the wrong shape, is not stochastic or is singular.
        """
        try:
            array = np.array(matrices, dtype=float)
        except (TypeError, ValueError) as error:
            raise DataError(f"a calibration must hold matrices of real numbers: {error}") from None
        if array.ndim != 2:
            return cls(PerQubitReadoutModel.from_matrices(array, shots))
        model = FullReadoutModel.from_matrix(array, shots)
        product = functools.reduce(np.kron, model.matrices[::-1])
        if model.n == 1 or (shots is None and np.allclose(model.matrix, product, 0, 1e-12)):
            return cls(PerQubitReadoutModel(model.matrices, model.shots))
        return cls(model)

    @classmethod
    def from_counts(
        cls,
        counts: Mapping[str, Mapping[Any, float]] | CalibrationCounts,
        shots: ArrayLike | None = None,
    ) -> Readout:
        """Keep a calibration's counts, and select the simplest model that explains them.

        Args:
            counts: ``{prepared bits: {observed bits: count}}``, whose rightmost bit is qubit 0.
                Each qubit must be prepared as 0 and as 1 at least once.
            shots: The shots of each state, if ``counts`` holds probabilities.

        Returns:
            The calibration.

        Raises:
            DataError: If the counts are malformed, incomplete or singular.
        """
        calibration = CalibrationCounts.from_dict(counts) if isinstance(counts, Mapping) else counts
        totals = np.bincount(calibration.state_index, calibration.counts)
        if (calibration.counts % 1).any() and np.allclose(totals, 1, atol=0.02):
            if (shots := validate_shots(shots, ())) is None:
                raise DataError(
                    "the calibration holds probabilities, which cannot be tested for correlated "
                    "errors; give counts, or pass shots to with_readout"
                )
            calibration = replace(calibration, counts=calibration.counts * shots)
        return cls(select_readout_model(calibration), calibration)

    @property
    def n(self) -> int:
        """The number of qubits."""
        return self.model.n

    @property
    def matrices(self) -> NDArray[np.float64]:
        """Each qubit's own matrix ``[qubit, observed, prepared]``, shape (n, 2, 2)."""
        return self.model.matrices

    @property
    def shots(self) -> NDArray[np.float64] | None:
        """The shots behind each column of `matrices`, shape (n, 2); None if they are exact."""
        return self.model.shots

    def __getitem__(self, qubits: Sequence[int]) -> Readout:
        calibration = self.calibration and self.calibration.select_qubits(qubits)
        return Readout(self.model.marginalize(qubits), calibration)

    def merge_with(self, other: Readout) -> Readout:
        """Return the calibration of two runs that are added up.

        Args:
            other: The calibration of the other run.

        Returns:
            The calibration of the pooled counts.

        Raises:
            DataError: If the calibrations differ by more than shot noise, or if they differ and
                one has correlated errors whose counts are not known.
        """
        if self.model.list_parameters() == other.model.list_parameters():
            return self
        if self.shots is not None and other.shots is not None:
            shots = self.shots + other.shots
            fraction = (self.shots / shots)[:, None, :]
            matrices = fraction * self.matrices + (1 - fraction) * other.matrices
            pooled = PerQubitReadoutModel(matrices, shots)
            variances = pooled.compute_rate_variances() * shots**2 / (self.shots * other.shots)
            differences = (self.matrices - other.matrices)[:, 0]
            if (differences**2 <= _MAX_POOLED_DEVIATION**2 * variances).all():
                if self.calibration and other.calibration:
                    parts = [self.calibration, other.calibration]
                    return Readout.from_counts(CalibrationCounts.concatenate(parts))
                if not (self.model.correlated or other.model.correlated):
                    return Readout(pooled)
        raise DataError(
            "the two runs have readout calibrations that differ by more than shot noise, or in "
            "their correlations; fit them apart, or give both the same calibration with "
            "with_readout"
        )

    def to_record(self) -> Record:
        """Return the calibration as a record for `qstkit.storage`."""
        calibration = self.calibration and self.calibration.to_record()
        return {"model": self.model.name, **self.model.to_record(), "calibration": calibration}

    @classmethod
    def from_record(cls, record: Record) -> Readout:
        """Undo `to_record`."""
        counts = record["calibration"]
        calibration = None if counts is None else CalibrationCounts.from_record(counts)
        if record["model"] not in MODELS_BY_NAME:
            raise DataError(
                f"the readout model must be one of {', '.join(MODELS_BY_NAME)}, got "
                f"{record['model']!r}"
            )
        return cls(MODELS_BY_NAME[record["model"]].from_record(record, calibration), calibration)

    def __repr__(self) -> str:
        return f"Readout(n={self.n}, {self.model.describe()})"
