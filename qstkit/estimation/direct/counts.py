"""Linear estimates from `Counts`, in time and memory that follow the number of shots."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from qstkit.data import Counts
from qstkit.data.parities import get_readout_model
from qstkit.data.readout_models import PerQubitReadoutModel
from qstkit.data.shot_matching import SettingIndex
from qstkit.data.shot_parities import ParityReader, ParityUses
from qstkit.estimation.direct.assignment import Assignment, SettingAssigner
from qstkit.estimation.direct.means import (
    Codes,
    Floats,
    LinearEstimate,
    PauliMeans,
    create_pauli_means,
)
from qstkit.estimation.direct.single_paulis import estimate_corrected_paulis, estimate_raw_paulis
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.linear.passes import compute_spread_scale
from qstkit.estimation.linear.term_sums import PSEUDO_SHOTS


class CountsPauliMeans(PauliMeans):
    """Means of parities over the shots whose settings measure them.

    Attributes:
        counts: The counts.
        table: Their shots.
        assigner: The weights of their settings.
    """

    def __init__(self, counts: Counts) -> None:
        self.data = self.counts = counts
        self.table = counts.to_shot_table()
        self.assigner = SettingAssigner(self.table)

    @property
    def is_randomized(self) -> bool:
        """See `PauliMeans`."""
        return self.counts.is_randomized

    @cached_property
    def reader(self) -> ParityReader:
        """The corrected parities."""
        return ParityReader(self.table, get_readout_model(self.counts))

    @cached_property
    def has_random_axes(self) -> bool:
        """Whether the settings are random unitaries, so that each is a cluster of errors."""
        return not self.assigner.is_aligned and self.is_randomized

    def _assign_settings(self, paulis: Codes) -> Assignment:
        return self.assigner.assign_settings(paulis, self.has_random_axes)

    def _count_effective_shots(self, uses: Assignment, term_count: int) -> Floats:
        norms = np.bincount(
            uses.terms, uses.weights**2 * self.table.shots[uses.settings], term_count
        )
        return np.divide(1, norms, out=np.zeros(term_count), where=norms > 0).round(9)

    def count_shots(self, paulis: Codes) -> Floats:
        """See `PauliMeans`."""
        return self._count_effective_shots(self._assign_settings(paulis), len(paulis))

    def restrict_to_qubits(self, qubits: list[int]) -> tuple[PauliMeans, list[int]]:
        """Return the estimator of the marginal counts, if those pool many settings exactly."""
        is_smaller = len(qubits) < self.table.n and 2 * 3 ** len(qubits) < len(self.table)
        if not is_smaller or self.table.codes is None or get_readout_model(self.counts).correlated:
            return self, qubits
        return CountsPauliMeans(self.counts.marginal(qubits)), list(range(len(qubits)))

    def estimate_separately(self, paulis: Codes, coefficients: Floats) -> list[Estimate | None]:
        """See `PauliMeans`; it applies to Pauli settings without correlated readout errors."""
        counts, model = self.counts, get_readout_model(self.counts)
        if self.table.codes is None or not isinstance(model, PerQubitReadoutModel):
            return super().estimate_separately(paulis, coefficients)
        index = SettingIndex(self.table.codes, self.table)
        if not (counts.readout or counts.passes):
            return estimate_raw_paulis(index, paulis, coefficients)
        drift = counts.passes.drift if counts.passes else None
        return estimate_corrected_paulis(index, paulis, coefficients, model, drift)

    def estimate_sum(self, paulis: Codes, coefficients: Floats) -> LinearEstimate:
        """See `PauliMeans`."""
        return self.estimate_assigned(paulis, coefficients, self._assign_settings(paulis))

    def estimate_assigned(
        self, masks: Codes, coefficients: Floats, uses: Assignment
    ) -> LinearEstimate:
        """Estimate a sum of the parities of ``masks[term, qubit]`` with given weights."""
        table, term_count = self.table, len(masks)
        shots, weights = table.shots[uses.settings], coefficients[uses.terms] * uses.weights
        group_shots = np.bincount(uses.groups, uses.gains**2 * shots)[uses.groups]
        leverages = uses.gains**2 * (shots if self.has_random_axes else 1) / group_shots
        # A single shot has no sample variance; its mean square bounds the variance.
        is_centered = leverages < 0.75
        inflations = 1 / np.sqrt(1 - leverages * is_centered)
        result = self.reader.sum_parities(
            ParityUses(masks, uses.terms, uses.settings, weights, weights * inflations)
        )
        group_sums = np.bincount(uses.groups, uses.gains * result.sums)[uses.groups]
        centers = is_centered * uses.gains * group_sums / group_shots
        deviations = result.sums - shots * centers
        squares = result.squares - centers * (result.sums + deviations)
        squares = deviations**2 if self.has_random_axes else np.maximum(squares, 0)
        means, variances = (
            np.bincount(uses.terms, values, term_count).astype(float)
            for values in (uses.weights * result.sums, (uses.weights * inflations) ** 2 * squares)
        )
        expected, spreads = (
            np.bincount(uses.settings, values, len(table)).astype(float)
            for values in (weights * inflations * centers, weights**2)
        )
        residuals = result.entry_totals - expected[table.setting_index]
        variance, third, degrees_of_freedom = self._sum_moments(residuals)
        drift_scale = self._compute_drift_scale(residuals)
        if spreads.any():  # shots with random outcomes keep the variance of a perfect run above 0
            fractions = table.shots * (spreads > 0)
            fractions *= PSEUDO_SHOTS / fractions.sum()
            variance += fractions @ (expected**2 + spreads)
            third -= fractions @ (expected * (expected**2 + 3 * spreads))
        return LinearEstimate(
            float(coefficients @ means),
            variance,
            means,
            variances,
            self._count_effective_shots(uses, term_count),
            result.calibration_variance,
            drift_scale,
            third / (variance or 1),
            degrees_of_freedom,
        )

    def _sum_moments(self, residuals: Floats) -> tuple[float, float, float]:
        """Return the second and third moment of the sum, and the variance's degrees of freedom."""
        table, counts = self.table, self.table.weights
        if not self.has_random_axes:
            squares = counts * residuals**2
            return float(squares.sum()), float(squares @ residuals), math.inf
        sums = np.add.reduceat(counts * residuals, table.starts[:-1])
        variance = float(sums @ sums)
        return variance, float((sums**3).sum()), 3 * variance**2 / ((sums**4).sum() or 1)

    def _compute_drift_scale(self, residuals: Floats) -> float:
        table = self.table
        if not self.counts.passes or table.passes is None or self.has_random_axes:
            return 1.0
        sums, squares = (np.bincount(table.passes, table.weights * residuals**k) for k in (1, 2))
        variances = squares * (1 - squares / (squares.sum() or 1))
        return compute_spread_scale(self.counts.passes.drift, sums, variances)


create_pauli_means.register(Counts, CountsPauliMeans)
