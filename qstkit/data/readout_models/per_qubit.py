"""Independent readout errors: one 2×2 confusion matrix for each qubit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.data.calibration import CalibrationCounts
from qstkit.data.readout_models.base import MIN_CONTRAST, ReadoutModel
from qstkit.errors import DataError
from qstkit.kernels import Array, apply_per_qubit
from qstkit.storage import Record

# Published matrices are rounded, so their columns miss 1 in the last digit.
COLUMN_SUM_TOLERANCE = 2e-3
# Up to this many qubits, building the Kronecker product takes longer than applying it.
_MAX_DENSE_QUBITS = 4


@dataclass(frozen=True, eq=False)
class PerQubitReadoutModel(ReadoutModel):
    """The tensor product of `matrices`; see `ReadoutModel` for the members."""

    name = "per-qubit"
    correlated = False

    matrices: NDArray[np.float64]
    shots: NDArray[np.float64] | None = None

    @classmethod
    def from_matrices(cls, matrices: ArrayLike, shots: ArrayLike | None = None) -> Self:
        """Validate and wrap matrices ``[qubit, observed, prepared]``."""
        array = np.array(matrices, dtype=float)
        if array.ndim != 3 or array.shape[1:] != (2, 2):
            raise DataError(
                f"a calibration must hold one 2×2 matrix for each qubit, or be one 2ⁿ×2ⁿ matrix, "
                f"got shape {array.shape}"
            )
        for qubit, matrix in enumerate(array):
            if not (matrix >= 0).all() or abs(matrix.sum(axis=0) - 1).max() > COLUMN_SUM_TOLERANCE:
                raise DataError(
                    f"the calibration of qubit {qubit} is not stochastic: each column of "
                    f"M[observed][prepared] must be non-negative and sum to 1, "
                    f"got {matrix.tolist()}"
                )
            if abs(matrix[0, 0] - matrix[0, 1]) < MIN_CONTRAST:
                raise DataError(
                    f"the calibration of qubit {qubit} is singular: prepared 0 and 1 read alike, "
                    f"got {matrix.tolist()}"
                )
        sums = array.sum(axis=1, keepdims=True)
        array /= np.where(np.abs(sums - 1) < 1e-12, 1, sums)
        return cls(array, validate_shots(shots, (len(array), 2)))

    @classmethod
    def from_outcome_counts(cls, counts: NDArray[np.float64]) -> Self:
        """Estimate the matrices from counts ``[qubit, observed, prepared]``."""
        shots = counts.sum(axis=1)
        if (missing := np.argwhere(shots == 0)).size:
            raise DataError(
                f"the calibration never prepares qubit {missing[0, 0]} as {missing[0, 1]}"
            )
        return cls.from_matrices(counts / shots[:, None, :], shots)

    @cached_property
    def parity_matrices(self) -> NDArray[np.float64]:
        """``[qubit, in mask, observed]``: the factor of each bit in a corrected parity."""
        return np.array([[1.0, 1.0], [1.0, -1.0]]) @ np.linalg.inv(self.matrices)

    @cached_property
    def _parity_transform(self) -> NDArray[np.float64]:
        return apply_per_qubit(np.eye(2**self.n), self.parity_matrices)

    def apply(self, rows: Array, *, transpose: bool = False) -> Array:
        """See `ReadoutModel`."""
        return apply_per_qubit(rows, self.matrices.swapaxes(1, 2) if transpose else self.matrices)

    def apply_inverse(self, rows: Array, *, transpose: bool = False) -> Array:
        """See `ReadoutModel`."""
        inverses = np.linalg.inv(self.matrices)
        return apply_per_qubit(rows, inverses.swapaxes(1, 2) if transpose else inverses)

    def compute_parities(self, frequencies: Array) -> Array:
        """See `ReadoutModel`."""
        if self.n <= _MAX_DENSE_QUBITS and isinstance(frequencies, np.ndarray):
            return frequencies @ self._parity_transform.astype(frequencies.dtype, copy=False)
        return apply_per_qubit(frequencies, self.parity_matrices)

    def compute_scores(self, weights: Array) -> Array:
        """See `ReadoutModel`."""
        if self.n <= _MAX_DENSE_QUBITS and isinstance(weights, np.ndarray):
            return weights @ self._parity_transform.T.astype(weights.dtype, copy=False)
        return apply_per_qubit(weights, self.parity_matrices.swapaxes(1, 2))

    def marginalize(self, qubits: Sequence[int]) -> PerQubitReadoutModel:
        """See `ReadoutModel`."""
        shots = None if self.shots is None else self.shots[list(qubits)]
        return PerQubitReadoutModel(self.matrices[list(qubits)], shots)

    def find_coupled_qubits(self, qubits: Sequence[int]) -> list[int]:
        """See `ReadoutModel`."""
        return []

    def compute_sensitivity(self, weights: Array, parities: Array) -> NDArray[np.float64]:
        """Return the derivative in each error rate, ``[qubit, prepared]``."""
        sums = np.empty((self.n, 2))
        for qubit in range(self.n):
            w, y = (array.reshape(-1, 2, 2**qubit) for array in (weights, parities))
            sums[qubit] = [float((w[:, 1] * y[:, k]).sum(dtype=float)) for k in (0, 1)]
        return self._differentiate_rates(sums)

    def _differentiate_rates(
        self, sums: NDArray[np.float64], qubits: NDArray[np.intp] | slice = slice(None)
    ) -> NDArray[np.float64]:
        return sums @ [[1, -1], [1, 1]] / np.linalg.det(self.matrices)[qubits, None]

    def compute_qubit_variances(
        self, sums: NDArray[np.float64], qubits: NDArray[np.intp]
    ) -> NDArray[np.float64]:
        """Return the terms of `compute_parity_variance`, for rows of ``sums`` on any ``qubits``."""
        variances = self.compute_rate_variances()[qubits]
        return (self._differentiate_rates(sums, qubits) ** 2 * variances).sum(axis=1)

    def compute_parity_variance(self, sums: NDArray[np.float64]) -> float:
        """Return the calibration's variance in a weighted sum of corrected parities.

        Args:
            sums: For each qubit, the sum over the parities that include it, first without and then
                with that qubit's factor; shape (n, 2).
        """
        return self.compute_variance(self._differentiate_rates(sums))

    def compute_variance(self, sensitivity: NDArray[np.float64]) -> float:
        """See `ReadoutModel`."""
        return float((sensitivity**2 * self.compute_rate_variances()).sum())

    def compute_rate_variances(self) -> NDArray[np.float64]:
        """Return the variance of each error rate, ``[qubit, prepared]``; zero if exact."""
        if self.shots is None:
            return np.zeros((self.n, 2))
        rate = (self.matrices[:, 0] * self.shots + 0.5) / (self.shots + 1)
        return rate * (1 - rate) / self.shots

    def resample(self, rng: np.random.Generator) -> Self:
        """See `ReadoutModel`."""
        if self.shots is None:
            return self
        shots = np.ceil(self.shots).astype(np.int64)
        zeros = rng.binomial(shots, self.matrices[:, 0]) / shots
        return type(self)(np.stack([zeros, 1 - zeros], axis=1), self.shots)

    def to_record(self) -> Record:
        """See `ReadoutModel`."""
        return {"matrices": self.matrices, "shots": self.shots}

    @classmethod
    def from_record(cls, record: Record, calibration: CalibrationCounts | None) -> Self:
        """See `ReadoutModel`."""
        return cls.from_matrices(record["matrices"], record["shots"])


def validate_shots(shots: ArrayLike | None, shape: tuple[int, ...]) -> NDArray[np.float64] | None:
    """Return the shots behind each column of a calibration, broadcast to ``shape``."""
    if shots is None:
        return None
    try:
        totals = np.broadcast_to(np.asarray(shots, float), shape).copy()
    except (TypeError, ValueError):
        raise DataError(
            f"calibration shots must be one number or have shape {shape}, got {shots!r:.60}"
        ) from None
    if not (np.isfinite(totals) & (totals > 0)).all():
        raise DataError(f"calibration shots must be positive, got {totals.min()}")
    return totals
