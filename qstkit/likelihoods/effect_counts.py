"""The multinomial likelihood of arbitrary POVMs."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Dataset, EffectCounts
from qstkit.data.effects import Effects
from qstkit.kernels import Array, ComputeContext, sampling, to_host
from qstkit.kernels.reference import evaluate_poisson
from qstkit.likelihoods.base import DevianceStatistics, FitContext, Resources
from qstkit.likelihoods.count_sampling import HELD_OUT_FRACTION
from qstkit.likelihoods.deviance import compute_deviance
from qstkit.likelihoods.effect_operators import OperatorSelector
from qstkit.likelihoods.factor import BatchLoss, FactorLikelihood, LeastSquaresTerms
from qstkit.likelihoods.frames import Frame, create_frame
from qstkit.likelihoods.registry import register_likelihood
from qstkit.states import LowRankState

_CRITICAL_BATCH_SIZE = 4
_MAX_EXACT_SIZE_DIMENSION = 16
# The counts, their held-out parts, the probabilities and the derivatives.
_DEVICE_COPY_COUNT = 12
# Single precision halves the time of large tables, but would blur the rarest of many shots.
_MIN_SINGLE_PRECISION_CELLS, _MAX_SINGLE_PRECISION_SHOTS = 2**17, 2**16


def estimate_cell_resources(cell_count: int, max_shots: float) -> Resources:
    """Return the needs of a table of ``cell_count`` counts."""
    needs_double = (
        cell_count < _MIN_SINGLE_PRECISION_CELLS or max_shots > _MAX_SINGLE_PRECISION_SHOTS
    )
    return Resources(0, _DEVICE_COPY_COUNT * cell_count, needs_double)


class _Design:
    """All that depends on the settings alone, which split and simulated data share.

    Attributes:
        operator: The operator of this rank's settings.
        effects: The settings of all ranks.
        rows: This rank's settings among them.
    """

    def __init__(self, data: EffectCounts, fit_context: FitContext) -> None:
        self.operator = OperatorSelector(data.effects, fit_context.compute)
        effects, shots = zip(*fit_context.group.allgather((data.effects, data.shots)), strict=True)
        start = sum(map(len, effects[: fit_context.group.rank]))
        self.effects, self.rows = Effects.concatenate(effects), slice(start, start + len(data))
        self._shots = np.concatenate(shots)

    @cached_property
    def frame(self) -> Frame | None:
        """The frame whose weights are the inverse variances of the maximally mixed state."""
        white = self.effects.white_probabilities
        weights = self._shots[:, None] * (white > 0) / np.maximum(white, 1e-100)
        return create_frame(self.effects, weights)


@register_likelihood(EffectCounts)
class EffectLikelihood(FactorLikelihood):
    """The likelihood of `EffectCounts`.

    Attributes:
        counts: The data as `EffectCounts`.
    """

    is_invertible = True

    def __init__(
        self, data: Dataset, fit_context: FitContext, design: _Design | None = None
    ) -> None:
        super().__init__(data, fit_context)
        self.counts = counts = self._convert_data(data)
        self.row_count = self.group.sum_scalar(len(counts))
        self._design = design or _Design(counts, fit_context)
        self._table = self.context.as_real(counts.table)
        self._shots = self.context.as_real(counts.shots[:, None])
        self.information = self.group.sum_scalar(float(counts.shots @ counts.effects.sharpness))

    @staticmethod
    def _convert_data(data: Dataset) -> EffectCounts:
        assert isinstance(data, EffectCounts)
        return data

    @classmethod
    def estimate_resources(cls, data: EffectCounts) -> Resources:
        """See `Likelihood`."""
        return estimate_cell_resources(data.table.size, float(data.shots.max()))

    @property
    def frame(self) -> Frame | None:
        """The exact linear inversion of all the settings, if it is affordable."""
        return self._design.frame

    @cached_property
    def complete(self) -> bool:  # type: ignore[override]
        """See `Likelihood`."""
        return self.size == self.d**2 - 1 and self.frame is not None

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        """See `Likelihood`. Large, incomplete sets of effects are taken as linearly independent."""
        bound = self._design.effects.cell_count - self.row_count
        is_incomplete = self.d > _MAX_EXACT_SIZE_DIMENSION and bound < self.d**2 - 1
        if is_incomplete or self.frame is None:
            return max(min(bound, self.d**2 - 1), 1)
        return max(self.frame.rank - 1, 1)

    def predict_probabilities(self, state: LowRankState) -> NDArray[np.float64]:
        """Return ``[setting, outcome]`` on the host."""
        return to_host(self._design.operator.predict(*self.convert_state(state))[0]).astype(float)

    def evaluate_negative_log_likelihood(
        self, factor: Array, floor: float
    ) -> tuple[float, Array, float]:
        """See `Likelihood`."""
        operator = self._design.operator
        probabilities, amplitudes = operator.predict(factor, floor)
        losses, derivatives = evaluate_poisson(probabilities, self._table, self._shots)
        return float(losses.sum(dtype=float)), *operator.pull_back(derivatives, factor, amplitudes)

    @cached_property
    def _squares(self) -> _ChiSquare:
        return _ChiSquare(self.counts, self._design.operator, self.context)

    def evaluate_least_squares(self, factor: Array) -> tuple[float, Array]:
        """Return the χ² under the variances of the maximally mixed state, over 4·`information`."""
        return self._squares.evaluate(factor, 1 / self.information)

    def create_least_squares_terms(self) -> LeastSquaresTerms:
        """Return a term for each setting."""

        def create_batch_loss(data: EffectCounts) -> BatchLoss:
            def bind_settings(part: EffectCounts) -> _ChiSquare:
                return _ChiSquare(part, OperatorSelector(part.effects, self.context), self.context)

            full = bind_settings(data)

            def evaluate_batch(factor: Array, indices: NDArray[np.integer]) -> tuple[float, Array]:
                batch = full if len(indices) == len(data) else bind_settings(data.take(indices))
                return batch.evaluate(factor, self.row_count / (self.information * len(indices)))

            return evaluate_batch

        terms = self.counts
        return LeastSquaresTerms(terms, self.row_count, _CRITICAL_BATCH_SIZE, create_batch_loss)

    def apply_backprojection(self, vectors: Array) -> Array:
        """See `FactorLikelihood`."""
        operator, squares = self._design.operator, self._squares
        weights = squares.weights * (squares.frequencies - operator.white) / self.information
        return operator.apply(weights, vectors)

    def estimate_density_matrix(self) -> Array:
        """Return the weighted least-squares inversion."""
        assert self.frame is not None
        frequencies = np.zeros((self.row_count, self.counts.table.shape[1]))
        frequencies[self._design.rows] = self.counts.table / self.counts.shots[:, None]
        return self.context.xp.asarray(self.frame.invert_probabilities(frequencies))

    def compute_deviance_statistics(self, state: LowRankState) -> DevianceStatistics:
        """Return the deviance of each setting."""
        probabilities = self._design.operator.predict(*self.convert_state(state))[0]
        return DevianceStatistics(*compute_deviance(probabilities * self._shots, self._table))

    def _with_table(self, table: NDArray[np.number]) -> Self:
        data = replace(self.counts, table=table.astype(float))
        return EffectLikelihood(data, self.fit_context, self._design)  # type: ignore[return-value]

    def simulate_data(
        self, state: LowRankState, rng: np.random.Generator, noise_variance: float = 1.0
    ) -> Self:
        """Draw the counts again, with the same shots."""
        probabilities = np.maximum(self.predict_probabilities(state), 0)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        shots = np.ceil(self.counts.shots).astype(np.int64)
        table = self.group.run_in_rank_order(lambda: rng.multinomial(shots, probabilities), rng)
        return self._with_table(table * (probabilities > 0))

    def split_held_out(self, rng: np.random.Generator) -> tuple[Self, Self]:
        """See `Likelihood`. Shards hold out the same shots as one process would."""
        table, order = self.counts.table, np.argsort(self.data.row_keys)
        held_out = np.empty_like(table)
        held_out[order] = self.group.run_in_rank_order(
            lambda: sampling.thin_counts(table[order], HELD_OUT_FRACTION, rng), rng
        )
        return self._with_table(table - held_out), self._with_table(held_out)

    def may_be_conjugation_invariant(self) -> bool:
        """Return True if all effects are real."""
        return self._design.effects.is_real


class _ChiSquare:
    """``¼ Σ shots·(p − f)²/q``, for the probabilities q of the maximally mixed state."""

    def __init__(
        self, data: EffectCounts, operator: OperatorSelector, context: ComputeContext
    ) -> None:
        white, shots = data.effects.white_probabilities, data.shots[:, None]
        self._operator, self._xp = operator, context.xp
        self.weights = context.as_real(shots * (white > 0) / np.maximum(white, 1e-100))
        self.frequencies = context.as_real(data.table / np.maximum(shots, 1e-100))

    def evaluate(self, factor: Array, scale: float) -> tuple[float, Array]:
        """Return the sum and its gradient, times ``scale``; the floor is ``1 − ‖U‖²``."""
        floor = 1 - float(self._xp.vdot(factor, factor).real)
        probabilities, amplitudes = self._operator.predict(factor, floor)
        residuals = probabilities - self.frequencies
        derivatives = scale / 2 * self.weights * residuals
        # The floor adds no gradient, since the residuals of a setting add up to zero.
        gradient = 2 * self._operator.apply(derivatives, factor, amplitudes)
        return float(self._xp.vdot(derivatives, residuals)) / 2, gradient
