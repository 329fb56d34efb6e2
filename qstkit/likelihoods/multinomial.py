"""The multinomial likelihood of counts, with readout errors inside it."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qstkit import kernels
from qstkit.data import Counts, Expectations, Paulis, Readout
from qstkit.data.count_arrays import CountTable
from qstkit.data.device_counts import copy_counts_to_device, count_device_values
from qstkit.data.parities import compute_expectations
from qstkit.kernels import Array, BasisRotationOperator, DenseEffectOperator, PauliExpansionOperator
from qstkit.kernels.count_batch import CountBatch
from qstkit.likelihoods import count_pooling, count_sampling
from qstkit.likelihoods.base import DevianceStatistics, FitContext, FoldIndex, Resources
from qstkit.likelihoods.consistency import compute_marginal_chi_square
from qstkit.likelihoods.correlated_readout import CorrelatedReadoutOperator
from qstkit.likelihoods.deviance import compute_deviance
from qstkit.likelihoods.factor import BatchLoss, FactorLikelihood, LeastSquaresTerms
from qstkit.likelihoods.pauli_list import PauliListLikelihood
from qstkit.likelihoods.registry import register_likelihood
from qstkit.states import LowRankState

# The maximum number of qubits whose 6ⁿ cells are held, on the CPU and on a GPU.
_MAX_PAULI_EXPANSION_QUBITS = 10, 11
# Above these shots of a setting, single precision would blur the rarest outcomes. An expansion of
# Pauli values has its rounding errors in the probabilities, and a rotation in the amplitudes.
_MAX_EXPANSION_SHOTS, _MAX_ROTATION_SHOTS = 2**20, 2**32
# From this many qubits, single-precision rotations are faster than a double-precision expansion.
_MIN_ROTATION_QUBITS = 7
# A fit holds the counts, their two held-out parts, and weights or another layout for each.
_DEVICE_COPY_COUNT = 6
# Incomplete counts that measure more Paulis than this are tested for consistency, without refits.
_MIN_CONSISTENCY_TEST_SIZE = 2**17
_CRITICAL_BATCH_SIZE = 4


def _exceeds_expansion_shots(data: Counts) -> bool:
    return bool(data.shots.max() > max(_MAX_EXPANSION_SHOTS, 4**data.n))


@register_likelihood(Counts)
class MultinomialLikelihood(FactorLikelihood):
    """The likelihood of `Counts`."""

    data: Counts
    is_invertible = has_shots = True

    def __init__(self, data: Counts, fit_context: FitContext) -> None:
        super().__init__(data, fit_context)
        self.complete = self.row_count == 3**self.n
        self.is_small_system = self.complete and self.n <= kernels.MAX_DENSE_EFFECT_QUBITS
        self.information = self.group.sum_scalar(float(data.shots.sum()))
        # The kernels apply per-qubit matrices; for a correlated model these only guide the start.
        self._matrices = None if data.readout is None else data.readout.matrices
        model = data.readout and data.readout.model
        self._correlated_model = model if model and model.correlated else None

    @classmethod
    def estimate_resources(cls, data: Counts) -> Resources:
        """See `Likelihood`."""
        has_few_settings = data.n >= _MIN_ROTATION_QUBITS and 4 * len(data) <= 3**data.n
        needs_double = _exceeds_expansion_shots(data) and not (
            has_few_settings and data.shots.max() <= _MAX_ROTATION_SHOTS
        )
        device_values = _DEVICE_COPY_COUNT * count_device_values(data)
        return Resources(len(data) << data.n, device_values, needs_double)

    @cached_property
    def counts(self) -> Counts:
        """The data on the device."""
        return copy_counts_to_device(self.data, self.context)

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        """The number of measured Paulis; for incomplete data, that of as many random settings."""
        if self.complete:
            return self.d**2 - 1
        return count_pooling.count_measured_paulis(self.n, self.row_count)

    def count_cells(self) -> float:
        """See `Likelihood`."""
        return self.row_count * self.d

    def _create_operator[T: (BasisRotationOperator, DenseEffectOperator, PauliExpansionOperator)](
        self, cls: type[T], table: CountTable
    ) -> T:
        settings = self.data.settings
        return cls(settings.x, settings.z, table, self.data.shots, self._matrices, self.context)

    @cached_property
    def _rotation_operator(self) -> BasisRotationOperator | CorrelatedReadoutOperator:
        if self._correlated_model is not None:
            return CorrelatedReadoutOperator(self.counts, self._correlated_model, self.context)
        return self._create_operator(BasisRotationOperator, self.counts.table)

    @cached_property
    def _expansion_operator(self) -> DenseEffectOperator | PauliExpansionOperator:
        if self.n <= kernels.MAX_DENSE_EFFECT_QUBITS:
            return self._create_operator(DenseEffectOperator, self.counts.rows())
        return self._create_operator(PauliExpansionOperator, self.counts.rows())

    @cached_property
    def _is_expansion_allowed(self) -> bool:
        return (
            self._correlated_model is None
            and self.n <= _MAX_PAULI_EXPANSION_QUBITS[self.context.on_gpu]
            and (self.context.real is np.float64 or not _exceeds_expansion_shots(self.data))
        )

    def _is_expansion_faster(self, rank: int) -> bool:
        """Compare the operators by their measured costs."""
        if not self._is_expansion_allowed:
            return False
        expansion_cost = 0.6 * 6**self.n + 4**self.n * (1 + 0.13 * rank)
        rotation_cost = len(self.data) * self.d * (0.4 + 0.5 * rank)
        return self.n <= kernels.MAX_DENSE_EFFECT_QUBITS or expansion_cost < rotation_cost

    def evaluate_negative_log_likelihood(
        self, factor: Array, floor: float
    ) -> tuple[float, Array, float]:
        """See `Likelihood`."""
        if not len(self.data):  # an MPI rank whose settings are all in an excluded fold
            return 0.0, 0 * factor, 0.0
        if self._is_expansion_faster(factor.shape[1]):
            return self._expansion_operator.evaluate_negative_log_likelihood(factor, floor)
        return self._rotation_operator.evaluate_negative_log_likelihood(factor, floor)

    def compute_loss(self, state: LowRankState) -> float:
        """See `Likelihood`."""
        if len(self.data) and not self._is_expansion_faster(state.rank):
            if isinstance(operator := self._rotation_operator, BasisRotationOperator):
                return operator.compute_loss(*self.convert_state(state))
        return super().compute_loss(state)

    def _pool_values(self, *, by_shots: bool) -> PauliListLikelihood:
        values = compute_expectations(self.counts, by_shots=by_shots)
        pooled = count_pooling.pool_pauli_values(values, self.group)
        return PauliListLikelihood(pooled, self.fit_context)

    @cached_property
    def _pooled(self) -> PauliListLikelihood | None:
        """The Pauli values, if the settings are so many that least squares is faster on those."""
        has_few_settings = self.row_count < 2 * self.d and self.n > 8
        return None if has_few_settings else self._pool_values(by_shots=True)

    def _evaluate_squares(self, factor: Array, scale: float) -> tuple[float, Array]:
        floor = 1 - float(self.context.xp.vdot(factor, factor).real)
        loss, gradient, _ = self._rotation_operator.evaluate_least_squares(factor, floor)
        return scale * loss, scale * gradient

    def evaluate_least_squares(self, factor: Array) -> tuple[float, Array]:
        """See `FactorLikelihood`."""
        if self._pooled is not None:
            return self._pooled.evaluate_least_squares(factor)
        return self._evaluate_squares(factor, self.d / (2 * self.information))

    def create_least_squares_terms(self) -> LeastSquaresTerms:
        """Return a term for each Pauli value, or for each setting if the settings are few."""
        if self._pooled is not None:
            return self._pooled.create_least_squares_terms()
        bind_counts = partial(MultinomialLikelihood, fit_context=self.fit_context.without_group())

        def create_batch_loss(data: Counts) -> BatchLoss:
            full = bind_counts(data)

            def evaluate_batch(factor: Array, indices: NDArray[np.integer]) -> tuple[float, Array]:
                batch = full if len(indices) == len(data) else bind_counts(data.take(indices))
                scale = self.d * self.row_count / (2 * self.information * len(indices))
                return batch._evaluate_squares(factor, scale)

            return evaluate_batch

        terms = replace(self.data, passes=None)
        return LeastSquaresTerms(terms, self.row_count, _CRITICAL_BATCH_SIZE, create_batch_loss)

    @cached_property
    def _backprojection(self) -> tuple[BasisRotationOperator, float, float]:
        """Effects weighted by their saturated counts, their mean eigenvalue, and their scale."""
        counts, shots = self.counts, self.data.shots
        table = counts.table.astype(np.float32)
        saturation = np.maximum(shots / self.d, 1).astype(np.float32)
        if counts.sparse:
            table.data /= table.data + np.repeat(saturation, np.diff(table.indptr))
            overlaps = (table * counts.table).sum(axis=1)
        else:
            overlaps = np.empty(len(counts))
            for rows in counts.iterate_blocks():
                table[rows] /= table[rows] + counts.xp.asarray(saturation[rows, None])
                overlaps[rows] = kernels.to_host((table[rows] * counts.table[rows]).sum(axis=1))
        mean, overlap = float(table.sum()) / self.d, float((overlaps / shots).sum())
        scale = max(self.group.sum_scalar(overlap - mean), 1e-6)
        return self._create_operator(BasisRotationOperator, table), mean, scale

    def apply_backprojection(self, vectors: Array) -> Array:
        """See `FactorLikelihood`."""
        if self._pooled is not None:
            return self._pooled.apply_backprojection(vectors)
        operator, mean, scale = self._backprojection
        return (operator.apply(vectors) - mean * vectors) / scale

    def estimate_density_matrix(self) -> Array:
        """Invert each Pauli's unweighted mean over the settings that measure it."""
        return self._pool_values(by_shots=False).estimate_density_matrix()

    def predict_probabilities(self, factor: Array, floor: float, rows: slice) -> Array:
        """Return ``[setting, outcome]`` for a slice of the settings, with readout errors."""
        x, z, model = self.data.settings.x[rows], self.data.settings.z[rows], self._correlated_model
        matrices = self._matrices if model is None else None
        table = kernels.compute_probabilities(factor, x, z, floor, matrices, self.context)
        return table if model is None else model.apply(table)

    def compute_deviance_statistics(self, state: LowRankState) -> DevianceStatistics:
        """Return the deviance of each setting."""
        blocks, parameters = [], self.convert_state(state)
        for rows in self.counts.iterate_blocks():
            means = self.predict_probabilities(*parameters, rows)
            means *= self.context.as_real(self.data.shots[rows, None])
            blocks.append(compute_deviance(means, self.counts.rows(rows)))
        return DevianceStatistics(*np.hstack(blocks))

    def simulate_data(
        self, state: LowRankState, rng: np.random.Generator, noise_variance: float = 1.0
    ) -> Self:
        """Draw the counts again, and the calibration too if its shots are known."""
        predict = partial(self.predict_probabilities, *self.convert_state(state))
        draw = partial(count_sampling.resample_counts, self.counts, predict, self.context, rng)
        counts = self.group.run_in_rank_order(draw, rng)
        readout = counts.readout and Readout(counts.readout.model.resample(rng))
        return self.with_data(replace(counts, readout=readout))

    def split_held_out(self, rng: np.random.Generator) -> tuple[Self, Self]:
        """See `Likelihood`. Shards hold out the same shots as one process would."""
        split = partial(count_sampling.split_held_out_shots, self.counts, rng)
        train, test = self.group.run_in_rank_order(split, rng)
        return self.with_data(train), self.with_data(test)

    def split_in_half(self, rng: np.random.Generator) -> list[FactorLikelihood]:
        """See `FactorLikelihood`."""
        split = partial(count_sampling.split_shots_in_half, self.data, rng)
        return [self.with_data(half) for half in self.group.run_in_rank_order(split, rng)]

    def exclude_fold(self, fold_index: FoldIndex, fold: int, count: int) -> Self:
        """See `Likelihood`; the counts stay on the device."""
        return self.with_data(self.counts.take(fold_index != fold))

    def compute_consistency_statistics(self) -> tuple[float, float, float] | None:
        """See `Likelihood`."""
        is_sparse = not self.complete and self.size > _MIN_CONSISTENCY_TEST_SIZE
        return compute_marginal_chi_square(self.data, self.group) if is_sparse else None

    def create_count_batch(self) -> CountBatch:
        """See `FactorLikelihood`."""
        data = self.data
        shards = self.group.allgather((data.row_keys, kernels.to_host(data.rows()), data.shots))
        keys, rows, shots = (
            shards[0] if len(shards) == 1 else map(np.concatenate, zip(*shards, strict=True))
        )
        effects = kernels.list_complete_effects(self.n)
        if data.readout is not None:
            confusion = data.readout.model.apply(np.eye(self.d)).T
            effects = (confusion @ effects.reshape(-1, self.d, self.d**2)).reshape(effects.shape)
        order = keys.argsort()
        counts = rows.take(order, axis=0).astype(float).reshape(1, -1)
        return CountBatch(effects, counts, shots[order].repeat(self.d)[None])

    def list_pauli_values(self) -> Expectations:
        """See `FactorLikelihood`."""
        return self.counts.expectations()

    def may_be_conjugation_invariant(self) -> bool:
        """Return True if no setting has a Y."""
        settings = self.data.settings
        return not self.group.holds_on_any_rank(bool((settings.x & settings.z).any()))

    def list_missing_paulis(self, max_count: int) -> Paulis:
        """Return unmeasured settings."""
        keys = np.concatenate(self.group.allgather(self.data.row_keys))
        return count_pooling.list_missing_settings(self.n, keys, max_count)

    def suggest_settings(self, paulis: list[str], max_count: int) -> tuple[list[str], str]:
        """Return settings that were not measured yet, if there are any."""
        measured = set(Paulis.concatenate(self.group.allgather(self.data.settings)))
        unmeasured = [label for label in paulis if label.replace("I", "Z") not in measured]
        return super().suggest_settings(unmeasured or paulis, max_count)
