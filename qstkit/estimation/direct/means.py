"""The interface of linear estimates of Pauli values, and its implementation for listed values."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import singledispatch

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Dataset, Expectations, Paulis
from qstkit.data.parities import find_sorted_indices
from qstkit.estimation.estimate import Estimate

type Codes = NDArray[np.uint8]
type Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class LinearEstimate:
    """An estimate of ``Σ coefficient·⟨P⟩`` over T Paulis, in which unmeasured ones count as 0.

    Attributes:
        value: The estimate.
        shot_variance: Its variance from the measured shots, without `drift_scale`.
        means: The estimate of each Pauli, shape (T,).
        variances: The variance of each from the shots.
        shots: The effective shots of each; 0 if it was not measured.
        calibration_variance: The variance from the readout calibration.
        drift_scale: The factor on `shot_variance` for the spread between passes.
        skew: The derivative of `shot_variance` in the true value.
        degrees_of_freedom: Those of `shot_variance`.
    """

    value: float
    shot_variance: float
    means: Floats
    variances: Floats
    shots: Floats
    calibration_variance: float = 0.0
    drift_scale: float = 1.0
    skew: float = 0.0
    degrees_of_freedom: float = math.inf

    @property
    def variance(self) -> float:
        """The total variance."""
        return self.drift_scale * self.shot_variance + self.calibration_variance

    def to_estimate(self, offset: float = 0.0) -> Estimate:
        """Return the estimate of the sum plus ``offset``, with its interval."""
        return Estimate.from_variance(
            self.value + offset, self.variance, self.skew, self.degrees_of_freedom
        )


def clip_interval(
    estimate: Estimate, center: float, radius: float, margin: float = 0.0
) -> Estimate:
    """Widen an interval by ``margin``, and clip it to ``center ± radius`` or else to its value."""
    return Estimate(
        estimate.value,
        min(max(estimate.low - margin, center - radius), estimate.value),
        max(min(estimate.high + margin, center + radius), estimate.value),
        min(estimate.error + margin / 2, radius),
    )


class PauliMeans(ABC):
    """Linear estimates of Pauli values from one dataset, with no fit.

    Attributes:
        data: The dataset.
    """

    data: Dataset

    @property
    def is_randomized(self) -> bool:
        """Whether the settings were drawn at random, so that every quantity has an estimate."""
        return False

    @abstractmethod
    def count_shots(self, paulis: Codes) -> Floats:
        """Return `LinearEstimate.shots` of ``paulis[term, qubit]``, without reading outcomes."""

    @abstractmethod
    def estimate_sum(self, paulis: Codes, coefficients: Floats) -> LinearEstimate:
        """Estimate a sum of distinct ``paulis[term, qubit]``."""

    def restrict_to_qubits(self, qubits: list[int]) -> tuple[PauliMeans, list[int]]:
        """Return the cheapest estimator of the Paulis on ``qubits``, and their indices in it."""
        return self, qubits

    def estimate_separately(self, paulis: Codes, coefficients: Floats) -> list[Estimate | None]:
        """Return the estimate of each term where a faster method than `estimate_sum` applies."""
        return [None] * len(paulis)


@singledispatch
def create_pauli_means(data: Dataset) -> PauliMeans | None:
    """Return the linear estimator for the type of ``data``, or None if they need a fit."""
    return None


class ListedPauliMeans(PauliMeans):
    """Independent Pauli values with stated shots or errors."""

    def __init__(self, data: Expectations) -> None:
        self.data, order = data, np.argsort(data.paulis.keys)
        values, shots = data.values.astype(float), data.shots
        if data.errors is not None:
            variances, shots = data.errors.astype(float) ** 2, np.full(len(values), math.inf)
        else:
            assert shots is not None
            variances = (1 - np.minimum(values**2, 1) + 1 / shots) / shots
        # The identity comes first, and the last column stands for an absent Pauli.
        self._keys = np.concatenate([[0], data.paulis.keys[order]])
        columns = np.stack([values, variances, shots])[:, order]
        self._columns = np.column_stack([np.array([1, 0, math.inf]), columns, np.zeros(3)])

    def _look_up(self, paulis: Codes) -> Floats:
        return self._columns[:, find_sorted_indices(self._keys, Paulis.from_codes(paulis).keys)]

    def count_shots(self, paulis: Codes) -> Floats:
        """See `PauliMeans`."""
        return self._look_up(paulis)[2]

    def estimate_sum(self, paulis: Codes, coefficients: Floats) -> LinearEstimate:
        """See `PauliMeans`."""
        means, variances, shots = self._look_up(paulis)
        terms = coefficients**2 * variances
        skew = -2 * (terms * coefficients * means) @ (1 / np.maximum(shots, 1))
        variance = float(terms.sum())
        value = float(coefficients @ means)
        return LinearEstimate(value, variance, means, variances, shots, skew=skew / (variance or 1))


@create_pauli_means.register(Expectations)
def _create_listed_means(data: Expectations) -> PauliMeans | None:
    if data.source is not None:
        return create_pauli_means(data.source)
    return None if data.shots is None and data.errors is None else ListedPauliMeans(data)
