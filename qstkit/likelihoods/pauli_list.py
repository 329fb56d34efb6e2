"""The likelihood of listed Pauli values, each with its own weight."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Expectations, Paulis
from qstkit.data.value_columns import compress_column
from qstkit.kernels import Array, PauliListOperator, sampling, to_host
from qstkit.kernels.devices import VALUES_PER_CELL
from qstkit.likelihoods.base import DevianceStatistics, FitContext, Resources
from qstkit.likelihoods.pauli_noise import MAX_WEIGHT_RATIO, PauliNoise
from qstkit.likelihoods.pauli_values import PauliValueLikelihood
from qstkit.likelihoods.registry import get_likelihood_type, register_likelihood
from qstkit.states import LowRankState

# Among this many values nearly all are small, so equal shots mean equal weights.
_MIN_UNWEIGHTED_SIZE = 2**20
# A listed value has its masks, weights, predictions and coefficients beside it.
_DEVICE_VALUES_PER_PAULI = 20


@register_likelihood(Expectations)
class PauliListLikelihood(PauliValueLikelihood):
    """The likelihood of `Expectations`. A shard may be empty."""

    data: Expectations

    def __init__(self, data: Expectations, fit_context: FitContext) -> None:
        super().__init__(data, fit_context)
        errors = data.errors  # All shards have this column, or none has.
        self._has_errors = errors is not None and self.group.holds_on_any_rank(bool(errors.any()))
        self.noise_known = self._has_errors or data.shots is not None

    @classmethod
    def estimate_resources(cls, data: Expectations) -> Resources:
        """See `Likelihood`."""
        workload = round(len(data) / VALUES_PER_CELL)
        return Resources(workload, len(data) * _DEVICE_VALUES_PER_PAULI, needs_double=False)

    @cached_property
    def _weights(self) -> NDArray[np.floating] | float:
        values, shots, errors = self.data.values, self.data.shots, self.data.errors
        if errors is not None and self._has_errors:
            if error := self.group.find_constant(errors):
                return error**-2
            # An error of zero comes from equal outcomes, and does not mean an exact value.
            if shots is None:
                typical_variance = self.group.compute_median(errors[errors > 0]) ** 2
            minimum = (typical_variance if shots is None else 1 / shots) / MAX_WEIGHT_RATIO
            return 1 / np.maximum(errors**2, minimum)
        if shots is None:
            return 1.0
        if self.size > _MIN_UNWEIGHTED_SIZE and (weight := self.group.find_constant(shots)):
            return weight
        return shots / np.maximum(1 - values**2, 1 / MAX_WEIGHT_RATIO + 10 / (shots + 10))

    @cached_property
    def information(self) -> float:  # type: ignore[override]
        """See `Likelihood`. It uses the median, since a few precise values do not fix a state."""
        weights = self._weights
        median = weights if isinstance(weights, float) else self.group.compute_median(weights)
        return median * self.size / self.d

    @cached_property
    def values(self) -> Array:
        """The measured values on the device, shape (m,)."""
        return self.context.xp.asarray(self.data.values)

    @cached_property
    def noise(self) -> PauliNoise:
        """The noise model."""

        def copy_to_device(column: NDArray[np.floating] | float | None) -> Array | float:
            return column if isinstance(column, float) else self.context.xp.asarray(column)

        if self.data.shots is None or self._has_errors:
            return PauliNoise(None, 1 / copy_to_device(self._weights), self.noise_known)
        return PauliNoise(copy_to_device(compress_column(self.data.shots)))

    def _create_operator(self, weights: NDArray[np.floating] | None) -> PauliListOperator | None:
        x, z = self.data.paulis.x, self.data.paulis.z
        return PauliListOperator(x, z, self.context, self.values, weights) if len(x) else None

    @cached_property
    def _operator(self) -> PauliListOperator | None:
        return self._create_operator(None)

    @cached_property
    def _weighted_operator(self) -> tuple[PauliListOperator | None, float]:
        if isinstance(self._weights, float):
            return self._operator, self._weights
        return self._create_operator(self._weights), 1.0

    def evaluate_negative_log_likelihood(
        self, factor: Array, floor: float
    ) -> tuple[float, Array, float]:
        """Return half the χ² and its gradient."""
        operator, scale = self._weighted_operator
        loss, gradient = operator.evaluate_least_squares(factor) if operator else (0.0, 0 * factor)
        return scale * loss, scale * gradient, 0.0

    def _sum_squares(self, factor: Array) -> tuple[float, Array]:
        operator = self._operator
        return operator.evaluate_least_squares(factor) if operator else (0.0, 0 * factor)

    def _apply_pauli_sum(self, vectors: Array) -> Array:
        return self._operator.apply(vectors) if self._operator else 0 * vectors

    def _build_table(self) -> Array:
        table = np.zeros((self.d, self.d))
        table[self.data.paulis.x, self.data.paulis.z] = self.data.values
        return table

    def predict_values(self, state: LowRankState) -> Array:
        """Return the value of each measured Pauli in ``state``, shape (m,)."""
        return self._operator.predict_values(state.factor) if self._operator else self.values

    def compute_deviance_statistics(self, state: LowRankState) -> DevianceStatistics:
        """Return the χ² of each value."""
        squares = self.noise.compute_chi_squares(self.predict_values(state), self.values)
        observed = to_host(squares.astype(float, copy=False))
        return DevianceStatistics(
            observed, *(np.broadcast_to(v, len(observed)) for v in (1.0, 2.0))
        )

    def simulate_data(
        self, state: LowRankState, rng: np.random.Generator, noise_variance: float = 1.0
    ) -> Self:
        """Draw the values again: from the counts behind them, or else independently."""
        if (source := self.data.source) is not None:
            likelihood = get_likelihood_type(source)(source, self.fit_context.without_group())
            counts = likelihood.simulate_data(state, rng).data.get_source_counts()
            assert counts is not None
            return self.with_data(self.data.replace_source_counts(counts))
        values = self.predict_values(state)
        normals = self.group.run_in_rank_order(lambda: sampling.sample_normal(values, rng), rng)
        drawn = self.noise.add_noise(values, normals.astype(float), noise_variance)
        return self.with_data(replace(self.data, values=to_host(drawn.astype(values.dtype))))

    def list_pauli_values(self) -> Expectations:
        """See `FactorLikelihood`."""
        return self.data

    def may_be_conjugation_invariant(self) -> bool:
        """Return True if every measured Pauli has an even number of Ys."""
        x, z = self.data.paulis.x, self.data.paulis.z
        strides = 1 + len(x) // 1024, 1  # the sample nearly always decides it
        has_odd = any((np.bitwise_count(x[::k] & z[::k]) & 1).any() for k in strides)
        return not self.group.holds_on_any_rank(has_odd)

    def list_missing_paulis(self, max_count: int) -> Paulis:
        """Return the unmeasured Paulis with the lowest keys."""
        is_missing = np.arange(min(self.row_count + max_count + 1, self.d**2)) > 0
        keys = self.data.paulis.keys
        counts = np.bincount(keys[keys < len(is_missing)], minlength=len(is_missing))
        is_missing &= self.group.sum_array(counts) == 0
        return Paulis.from_keys(self.n, np.flatnonzero(is_missing)[:max_count])
