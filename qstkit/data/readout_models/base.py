"""The interface of a readout model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from qstkit.data.calibration import CalibrationCounts
from qstkit.kernels import Array, apply_walsh_hadamard
from qstkit.storage import Record

# A model is rejected if it scales the difference between two states by less than this.
MIN_CONTRAST = 1e-3


class ReadoutModel(ABC):
    """A confusion matrix ``M[observed][prepared]`` of n qubits, with its statistical error.

    ``rows`` is a NumPy or CuPy array of shape (rows, 2ⁿ) in which bit q of the last index is qubit
    q. Each method returns a new array on the same device and in the same precision.

    Attributes:
        name: The model's name in summaries and saved files.
        correlated: Whether M differs from a tensor product of 2×2 matrices.
        is_calibrated: False if M was inferred from data that are already mitigated.
        matrices: Each qubit's marginal matrix ``[qubit, observed, prepared]``, shape (n, 2, 2).
        shots: The shots behind each of their columns, shape (n, 2); None if M is exact.
    """

    name: ClassVar[str]
    correlated: ClassVar[bool] = True
    is_calibrated: ClassVar[bool] = True
    matrices: NDArray[np.float64]
    shots: NDArray[np.float64] | None

    @property
    def n(self) -> int:
        """The number of qubits."""
        return len(self.matrices)

    @abstractmethod
    def apply(self, rows: Array, *, transpose: bool = False) -> Array:
        """Return M, or Mᵀ if ``transpose``, times each row."""

    @abstractmethod
    def apply_inverse(self, rows: Array, *, transpose: bool = False) -> Array:
        """Return M⁻¹, or its transpose, times each row."""

    def compute_parities(self, frequencies: Array) -> Array:
        """Return the corrected mean parity of each mask of qubits, ``[row, mask]``."""
        return apply_walsh_hadamard(self.apply_inverse(frequencies))

    def compute_scores(self, weights: Array) -> Array:
        """Return what one shot of each outcome adds to ``Σ weights[row, mask]·parity``."""
        return self.apply_inverse(apply_walsh_hadamard(weights), transpose=True)

    @abstractmethod
    def marginalize(self, qubits: Sequence[int]) -> ReadoutModel:
        """Return the model of some qubits, averaged over the prepared bits of the others."""

    @abstractmethod
    def find_coupled_qubits(self, qubits: Sequence[int]) -> list[int]:
        """Return the other qubits whose state changes the error rates of ``qubits``."""

    @abstractmethod
    def compute_sensitivity(self, weights: Array, parities: Array) -> NDArray[np.float64]:
        """Return how ``Σ weights·parities`` depends on the model's parameters.

        Args:
            weights: The coefficients of a linear estimate, ``[row, mask]``.
            parities: What `compute_parities` returns for the same rows.

        Returns:
            A host array for `compute_variance`. Those of disjoint sets of rows add up.
        """

    @abstractmethod
    def compute_variance(self, sensitivity: NDArray[np.float64]) -> float:
        """Return the variance that the calibration's shot noise adds to a linear estimate."""

    @abstractmethod
    def resample(self, rng: np.random.Generator) -> Self:
        """Return the same kind of model as a repeated calibration would give it."""

    @abstractmethod
    def to_record(self) -> Record:
        """Return what `from_record` needs beside the calibration's counts."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record, calibration: CalibrationCounts | None) -> Self:
        """Undo `to_record`."""

    def list_parameters(self) -> list[object]:
        """Return rounded plain values that identify the model, for comparisons and fingerprints.

        Checkpoints of format version 1 hold a digest of the per-qubit model's list.
        """
        return self.matrices.round(12).tolist()

    def describe(self) -> str:
        """Return the model as a phrase for the summary."""
        return f"{self.name} model"
