"""The likelihood of counts as a function of a `TensorNetworkState`."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.data import Counts
from qstkit.data.bit_packing import pack_bits
from qstkit.data.shot_table import ShotTable
from qstkit.kernels import Array, to_host
from qstkit.kernels.chain.shots import ShotOperator
from qstkit.kernels.chain.train import compute_train, stack_tensors
from qstkit.kernels.chain.windows import WindowOperator, compute_pearson_statistics
from qstkit.likelihoods import chain_shots
from qstkit.likelihoods.base import DevianceStatistics, FitContext, Likelihood, Resources
from qstkit.states import TensorNetworkState
from qstkit.storage import Record
from qstkit.validation import validate_integer, validate_number

#: The smoothing that keeps every outcome of a pure state possible in single precision.
MIN_SMOOTHING = 2e-5
DEFAULT_WINDOW, MAX_WINDOW = 4, 6


@dataclass(frozen=True)
class ChainTerms:
    """The terms of a `ChainLoss`.

    Attributes:
        chain: The qubit at each site.
        window: The number of sites in a window.
        shot_count: The number of complete shots whose likelihood is added to that of the windows.
        smoothing: The depolarizing probability of each qubit that the model is given.
        priority_keys: The `Dataset.row_keys` of settings that get most of the complete shots.
    """

    chain: tuple[int, ...]
    window: int
    shot_count: int = 0
    smoothing: float = MIN_SMOOTHING
    priority_keys: tuple[int, ...] = ()

    def to_record(self) -> Record:
        """Return the terms of a final fit, whose chain its state holds."""
        keys = np.array(self.priority_keys, "<i8").view("<u4")
        sizes = {"window": self.window, "shot_count": self.shot_count}
        return {**sizes, "smoothing": self.smoothing, "priority_keys": keys}

    @classmethod
    def from_record(cls, record: Record, chain: tuple[int, ...]) -> Self:
        """Undo `to_record`."""
        keys = tuple(np.ascontiguousarray(record["priority_keys"], "<u4").view("<i8").tolist())
        window = validate_integer(
            "the saved window", record["window"], 1, min(len(chain), MAX_WINDOW)
        )
        count = validate_integer("the saved shot_count", record["shot_count"], 0)
        return cls(
            chain,
            window,
            count,
            validate_number("smoothing", record["smoothing"], "fraction"),
            keys,
        )


class ChainLoss(Likelihood[TensorNetworkState, Array]):
    """The likelihood of each outcome given the earlier ones in its window, and of complete shots.

    Its one parameter is the train of `qstkit.kernels.chain`. The counts of the windows are
    sufficient statistics, so an evaluation costs nothing in the number of shots. Under MPI the
    ranks add up their counts, and each evaluates a range of the windows and its own shots.

    Attributes:
        table: The shots. After `split_held_out` they are a part of `data`.
        terms: The terms of the loss; see `select_terms`.
        confusion: The readout matrices ``[qubit, observed, prepared]``.
    """

    data: Counts

    def __init__(self, data: Counts, fit_context: FitContext) -> None:
        super().__init__(data, fit_context)
        self.terms = ChainTerms(tuple(range(self.n)), min(DEFAULT_WINDOW, self.n))
        self.confusion = (
            data.readout.matrices if data.readout else np.tile(np.eye(2), (self.n, 1, 1))
        )
        self._set_table(data.to_shot_table())
        self._is_pooled = self.table.codes is not None
        self.complete = self._is_pooled and self.row_count == 3**self.n
        self.size = self.row_count * self.n * 2 ** (self.terms.window - 1)

    @classmethod
    def estimate_resources(cls, data: Counts) -> Resources:
        """See `Likelihood`."""
        return Resources(needs_double=False, is_dense=False)

    def _set_table(self, table: ShotTable) -> None:
        self.table, self.information = table, self.group.sum_scalar(float(table.weights.sum()))
        # By chain, the counts of the largest window so far. Copies with other terms share it.
        self._counts: dict[tuple[int, ...], tuple[int, NDArray[np.float64]]] = {}

    def _copy_with(self, **attributes: object) -> Self:
        """Return a copy with other ``attributes``, and without the cached operators."""
        other = copy.copy(self)
        for name in ("_windows", "_shots"):
            vars(other).pop(name, None)
        vars(other).update(attributes)
        return other

    def select_terms(self, terms: ChainTerms) -> Self:
        """See `Likelihood`."""
        return self._copy_with(terms=terms)

    def with_confusion(self, confusion: NDArray[np.float64]) -> Self:
        """Return the likelihood of the same shots under other readout matrices."""
        return self._copy_with(confusion=confusion)

    def with_table(self, table: ShotTable) -> Self:
        """Return the likelihood of other shots of the same settings."""
        other = self._copy_with()
        other._set_table(table)
        return other

    def with_data(self, data: Any) -> Self:
        """See `Likelihood`."""
        return super().with_data(data).select_terms(self.terms)

    def count_windows(self) -> NDArray[np.float64]:
        """Return the counts ``[window, group, cell]``; those of Pauli settings are of all ranks."""
        chain, window = self.terms.chain, self.terms.window
        if self._counts.get(chain, (0,))[0] < window:
            counts = chain_shots.count_windows(self.table, chain, window, self._is_pooled)
            self._counts[chain] = (
                window,
                self.group.sum_array(counts) if self._is_pooled else counts,
            )
        largest, counts = self._counts[chain]
        merged = (6 if self._is_pooled else 2) ** (largest - window)
        return counts.reshape(*counts.shape[:2], -1, merged) @ np.ones(merged)

    def _compute_effects(self, table: ShotTable, is_pooled: bool) -> NDArray[np.float64]:
        axes = chain_shots.list_axes(table, self.terms.chain, is_pooled)
        confusion = self.confusion[list(self.terms.chain)]
        return chain_shots.compute_effects(axes, confusion, self.terms.smoothing)

    @cached_property
    def _windows(self) -> WindowOperator:
        rank, size = (self.group.rank, self.group.size) if self._is_pooled else (0, 1)
        owned = slice(self.n * rank // size, self.n * (rank + 1) // size)
        effects = self._compute_effects(self.table, self._is_pooled)
        return WindowOperator(effects, self.count_windows(), self.terms.window, self.context, owned)

    def create_shot_operator(self, table: ShotTable) -> ShotOperator:
        """Return the operator of the complete shots in ``table``."""
        effects = self._compute_effects(table, self._is_pooled).reshape(self.n, -1, 4)
        symbols = chain_shots.list_symbols(table, self.terms.chain)
        return ShotOperator(effects, symbols, table.weights, self.context)

    @cached_property
    def _shots(self) -> ShotOperator:
        is_priority = np.isin(self.data.row_keys, self.terms.priority_keys)
        table = chain_shots.subsample_shots(
            self.table, self.terms.shot_count, is_priority, self.group
        )
        return self.create_shot_operator(table)

    def convert_state(self, state: TensorNetworkState) -> tuple[Array]:
        """See `Likelihood`."""
        tensors = stack_tensors(state.reorder_chain(self.terms.chain).tensors)
        return (compute_train(self.context.as_factor(tensors))[0],)

    def evaluate_negative_log_likelihood(self, train: Array) -> tuple[float, Array]:
        """See `Likelihood`. The term of the complete shots is not relative to a saturated model."""
        loss, gradient = self._windows.evaluate(train)
        if not self.terms.shot_count:
            return loss, gradient
        shot_loss, shot_gradient = self._shots.evaluate(train)
        return loss + shot_loss, gradient + shot_gradient

    def compute_deviance_statistics(self, state: TensorNetworkState) -> DevianceStatistics:
        """See `Likelihood`. These are Pearson's statistics, summed over the windows."""
        chain, window, train = self.terms.chain, self.terms.window, self.convert_state(state)
        parts = []
        for rows in iterate_slices(len(self.table), 2**22 // (self.n * 2**window)):
            table = self.table.take(rows)
            counts = chain_shots.count_windows(table, chain, window, False)
            effects = self._compute_effects(table, False)
            windows = WindowOperator(effects, counts, window, self.context, slice(None))
            statistics = compute_pearson_statistics(windows.predict(*train), windows.counts)
            parts.append(to_host(statistics).sum(axis=1))
        return DevianceStatistics(*np.hstack([np.zeros((3, 0)), *parts]))

    def split_held_out(self, rng: np.random.Generator) -> tuple[Self, Self]:
        """See `Likelihood`."""
        # In the order of the keys, the draws do not depend on the number of ranks.
        order = np.argsort(self.data.row_keys[self.table.setting_index], kind="stable")
        weights = np.empty(len(order))
        weights[order] = chain_shots.draw_weights(self.table.weights[order], 0.8, rng, self.group)
        first, second = (
            self.with_table(chain_shots.drop_empty_entries(self.table, part))
            for part in (weights, self.table.weights - weights)
        )
        return first, second

    def simulate_data(
        self, state: TensorNetworkState, rng: np.random.Generator, noise_variance: float = 1.0
    ) -> Self:
        """See `Likelihood`."""
        shots, settings = np.ceil(self.table.shots).astype(int), self.table.settings
        index = np.repeat(np.arange(len(shots)), shots)

        def draw_outcomes() -> NDArray[np.uint64]:
            outcomes = np.empty((len(index), self.table.outcomes.shape[1]), np.uint64)
            for count in np.unique(shots[shots > 0]):
                rows = shots == count
                bits = state.sample_rotated_outcomes(settings[rows].to_unitaries(), count, rng)
                for qubit, matrix in enumerate(self.confusion):
                    bits[..., qubit] = rng.random(bits.shape[:2]) < matrix[1, bits[..., qubit]]
                outcomes[rows[index]] = pack_bits(bits.reshape(-1, self.n))
            return outcomes

        outcomes = self.group.run_in_rank_order(draw_outcomes, rng)
        return self.with_table(ShotTable.from_entries(settings, index, outcomes))
