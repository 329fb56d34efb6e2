"""A full 2ⁿ×2ⁿ confusion matrix."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.data.calibration import CalibrationCounts
from qstkit.data.outcomes import select_bits
from qstkit.data.readout_models.base import MIN_CONTRAST, ReadoutModel
from qstkit.data.readout_models.per_qubit import (
    COLUMN_SUM_TOLERANCE,
    PerQubitReadoutModel,
    validate_shots,
)
from qstkit.errors import DataError
from qstkit.kernels import Array, apply_walsh_hadamard, get_namespace, to_host
from qstkit.storage import Record

FULL_MAX_QUBITS = 12


class FullReadoutModel(ReadoutModel):
    """Any confusion matrix; see `ReadoutModel` for the members.

    Args:
        matrix: ``[observed, prepared]``, shape (2ⁿ, 2ⁿ); bit q of an index is qubit q.
        column_shots: The shots of each prepared state, shape (2ⁿ,); None if ``matrix`` is exact.
    """

    name = "full-matrix"

    def __init__(
        self, matrix: NDArray[np.float64], column_shots: NDArray[np.float64] | None = None
    ) -> None:
        self.matrix, self.column_shots = matrix, column_shots
        marginals = [self._average_matrix([qubit]) for qubit in range(len(matrix).bit_length() - 1)]
        self.matrices = np.array([marginal for marginal, _ in marginals])
        self.shots = None if column_shots is None else np.array([shots for _, shots in marginals])

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, shots: ArrayLike | None = None) -> Self:
        """Validate and wrap a confusion matrix, with the shots behind each column."""
        array = np.array(matrix, dtype=float)
        if array.shape not in [(2**n, 2**n) for n in range(1, FULL_MAX_QUBITS + 1)]:
            raise DataError(
                f"a confusion matrix must have shape (2ⁿ, 2ⁿ) for 1 to {FULL_MAX_QUBITS} qubits, "
                f"got {array.shape}"
            )
        if not (array >= 0).all():
            raise DataError(f"a confusion matrix must be non-negative, got the entry {array.min()}")
        # Each entry is rounded, so the error of a sum grows with the square root of their number.
        tolerance, sums = COLUMN_SUM_TOLERANCE * (len(array) / 2) ** 0.5, array.sum(axis=0)
        if abs(sums - 1).max() > tolerance:
            column = int(abs(sums - 1).argmax())
            transposed = abs(array.sum(axis=1) - 1).max() <= tolerance
            raise DataError(
                f"each column of the confusion matrix M[observed][prepared] must sum to 1, but "
                f"column {column} sums to {sums[column]:.6g}"
                + "; its rows sum to 1, so pass its transpose"
                * int(transposed)
            )
        array /= np.where(abs(sums - 1) < 1e-12, 1, sums)
        model = cls(array, validate_shots(shots, (len(array),)))
        PerQubitReadoutModel.from_matrices(model.matrices)  # names a qubit that is singular
        if not abs(model._inverse).max() < MIN_CONTRAST**-2:
            raise DataError("the confusion matrix is singular: two prepared states read alike")
        return model

    @classmethod
    def from_calibration(cls, calibration: CalibrationCounts) -> Self:
        """Estimate the matrix from a calibration that prepares every basis state."""
        table = tabulate_counts(calibration)
        return cls.from_matrix(table / table.sum(axis=0), table.sum(axis=0))

    @cached_property
    def _inverse(self) -> NDArray[np.float64]:
        try:
            return np.asarray(np.linalg.inv(self.matrix), float)
        except np.linalg.LinAlgError:
            return np.full_like(self.matrix, np.inf)

    def apply(self, rows: Array, *, transpose: bool = False) -> Array:
        """See `ReadoutModel`."""
        return _multiply_rows(self.matrix, rows, transpose)

    def apply_inverse(self, rows: Array, *, transpose: bool = False) -> Array:
        """See `ReadoutModel`."""
        return _multiply_rows(self._inverse, rows, transpose)

    def _average_matrix(
        self, qubits: Sequence[int]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64] | None]:
        """Return the marginal matrix, and the shots per column that would give its variance."""
        d, size = len(self.matrix), 2 ** len(qubits)
        groups = np.eye(size)[select_bits(np.arange(d), qubits)]
        matrix = groups.T @ self.matrix @ groups * (size / d)
        if self.column_shots is None:
            return matrix, None
        return matrix, (d / size) ** 2 / ((1 / self.column_shots) @ groups)

    def marginalize(self, qubits: Sequence[int]) -> ReadoutModel:
        """See `ReadoutModel`."""
        if len(qubits) == 1:
            return PerQubitReadoutModel(self.matrices, self.shots).marginalize(qubits)
        return FullReadoutModel(*self._average_matrix(qubits))

    def find_coupled_qubits(self, qubits: Sequence[int]) -> list[int]:
        """See `ReadoutModel`."""
        return [qubit for qubit in range(self.n) if qubit not in qubits]

    def compute_sensitivity(self, weights: Array, parities: Array) -> NDArray[np.float64]:
        """Return the derivative in each entry of the matrix."""
        probabilities = apply_walsh_hadamard(parities) / len(self.matrix)
        return -to_host(self.compute_scores(weights).T @ probabilities).astype(float)

    def compute_variance(self, sensitivity: NDArray[np.float64]) -> float:
        """Return the sum of the columns' multinomial variances."""
        if self.column_shots is None:
            return 0.0
        # Half a shot, spread over a column, keeps its variance above 0 where it shows no error.
        shots = self.column_shots
        smoothed = (self.matrix * shots + 0.5 / len(shots)) / (shots + 0.5)
        centered = sensitivity - (smoothed * sensitivity).sum(axis=0)
        return float(((smoothed * centered**2).sum(axis=0) / shots).sum())

    def resample(self, rng: np.random.Generator) -> Self:
        """See `ReadoutModel`."""
        if self.column_shots is None:
            return self
        shots = np.ceil(self.column_shots).astype(np.int64)
        return type(self)(rng.multinomial(shots, self.matrix.T).T / shots, self.column_shots)

    def list_parameters(self) -> list[object]:
        """See `ReadoutModel`."""
        return [self.name, hashlib.sha256(self.matrix.round(12).tobytes()).hexdigest()]

    def to_record(self) -> Record:
        """See `ReadoutModel`."""
        return {"matrix": self.matrix, "shots": self.column_shots}

    @classmethod
    def from_record(cls, record: Record, calibration: CalibrationCounts | None) -> Self:
        """See `ReadoutModel`."""
        return cls.from_matrix(record["matrix"], record["shots"])


def tabulate_counts(calibration: CalibrationCounts) -> NDArray[np.float64]:
    """Return the counts of a calibration of few qubits as ``[observed, prepared]``."""
    table = np.zeros((2**calibration.n, 2**calibration.n))
    prepared, observed = calibration.to_integers()
    table[observed, prepared] = calibration.counts
    return table


def _multiply_rows(matrix: NDArray[np.float64], rows: Array, transpose: bool) -> Array:
    placed = get_namespace(rows).asarray(matrix.astype(rows.dtype, copy=False))
    return rows @ (placed if transpose else placed.T)
