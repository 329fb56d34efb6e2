"""Sums of an observable's terms over `Counts`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Dataset, parities
from qstkit.data.sharding import Index
from qstkit.estimation.folds import Folds
from qstkit.estimation.linear.base import create_linear_estimator
from qstkit.estimation.linear.passes import PassSpread
from qstkit.estimation.linear.pauli_sums import PauliSums
from qstkit.estimation.linear.small_counts import sum_small_counts
from qstkit.estimation.linear.term_sums import (
    PSEUDO_SHOTS,
    Noise,
    TermSums,
    compute_error_sums,
    fit_prediction_error_model,
)
from qstkit.estimation.observables import Observable, compute_state_parities
from qstkit.kernels import Array, compute_row_dots, to_host
from qstkit.kernels.small_systems import select_statistics_kernels
from qstkit.likelihoods import MultinomialLikelihood
from qstkit.likelihoods.count_pooling import gather_setting_totals

if TYPE_CHECKING:
    from qstkit.estimation.context import EstimationContext

_MAX_CACHED_CELLS = 2**24


class CountsPauliSums(PauliSums):
    """The sums over `Counts`, one block of settings at a time."""

    def __init__(self, likelihood: MultinomialLikelihood) -> None:
        super().__init__(likelihood)
        self._counts, self._context = likelihood.counts, likelihood.context
        self._real, self._readout = self._context.real, parities.get_readout_model(likelihood.data)
        self._observable: Observable | None = None
        self._coefficients: dict[int, Array] = {}
        self._factors: list[Array] = []
        self._cache: dict[tuple[str, int], list[Array]] | None = (
            {} if likelihood.d * len(likelihood.data) <= _MAX_CACHED_CELLS else None
        )
        if likelihood.group.size > 1:  # it is collective, and a rank may never use it
            self._get_pooled_shots = _gather_pooled_shot_lookup(likelihood)

    @cached_property
    def _get_pooled_shots(self) -> Callable[[Array], Array]:
        return parities.create_pooled_shot_lookup(self._counts)

    @cached_property
    def _weight(self) -> Array:
        return self._context.xp.asarray(np.bitwise_count(np.arange(self.likelihood.d)))

    def _iterate_blocks(self, observable: Observable) -> Iterator[tuple[slice, Index]]:
        """Yield each block in which settings measure a term, and the index of those."""
        is_compatible = observable.find_compatible_settings(self._counts.settings)
        for block in self._counts.iterate_blocks():
            if is_compatible[block].any():
                yield (
                    block,
                    slice(None)
                    if is_compatible[block].all()
                    else np.flatnonzero(is_compatible[block]),
                )

    def _compute_cached(
        self,
        name: str,
        block: slice,
        part: Index,
        compute: Callable[[NDArray[np.intp]], list[Array]],
    ) -> list[Array]:
        """Return ``compute``'s arrays for ``part`` of a block; small data cache entire blocks."""
        if self._cache is None:
            return compute(np.arange(len(self._counts))[block][part])
        if (name, block.start) not in self._cache:
            self._cache[name, block.start] = compute(np.arange(len(self._counts))[block])
        part = part if isinstance(part, slice) else self._context.xp.asarray(part)
        return [array[part] for array in self._cache[name, block.start]]

    def _compute_values(self, rows: NDArray[np.intp]) -> list[Array]:
        """Return the frequencies, the Pauli values, and each setting's fraction of their shots."""
        frequencies = parities.compute_frequencies(self._counts, rows).astype(self._real)
        shots = self._context.xp.asarray(self._counts.shots[rows, None])
        fractions = (shots / self._get_pooled_shots(rows)).astype(self._real)
        fractions[:, 0] = 0
        return [frequencies, self._readout.compute_parities(frequencies), fractions]

    def _predict_values(self, folds: Folds, block: slice, part: Index) -> list[Array]:
        context, xp = self._context, self._context.xp
        self._factors = self._factors or [context.as_factor(state.factor) for state in folds.states]

        def compute(rows: NDArray[np.intp]) -> list[Array]:
            settings = self._counts.settings[rows]
            values_by_fold = xp.stack(
                [compute_state_parities(u, settings, context) for u in self._factors]
            )
            return [
                values_by_fold.mean(axis=0),
                values_by_fold[xp.asarray(folds.fold_index[rows]), xp.arange(len(rows))],
            ]

        return self._compute_cached("predictions", block, part, compute)

    def sum_terms(self, observable: Observable, folds: Folds | None) -> TermSums:
        """See `PauliSums`."""
        weight_count = self._counts.n + 1
        by_weight = (self._weight[:, None] == self._context.xp.arange(weight_count)).astype(
            self._real
        )
        sums = np.zeros((4, len(self._counts), weight_count))
        for block, part in self._iterate_blocks(observable):
            _, values, fractions = self._compute_cached("data", block, part, self._compute_values)
            c = self._compute_coefficients(observable, block, part)
            others = [c, values, *(self._predict_values(folds, block, part) if folds else [])]
            fractions = fractions * c
            for total, other in zip(sums, others, strict=False):
                total[block][part] = to_host((fractions * other) @ by_weight)
        sums = np.concatenate(self.likelihood.group.allgather(sums), axis=1)
        unit, weight = np.nonzero(sums[0])
        return TermSums(unit, weight, *sums[:, unit, weight])

    def compute_noise(self, observable: Observable, scales: NDArray[np.float64]) -> list[Noise]:
        """See `PauliSums`."""
        return self._sum_with_noise(observable, scales)[1]

    def sum_measured_terms(self, observable: Observable) -> tuple[float, Noise]:
        """See `PauliSums`; one pass over the counts gives both."""
        likelihood = self.likelihood
        is_local = likelihood.group.size == 1 and not self._context.on_gpu
        if likelihood.is_small_system and is_local and select_statistics_kernels():
            return sum_small_counts(self._counts, self._readout, observable)
        total, (noise,) = self._sum_with_noise(observable, np.ones((1, self._counts.n + 1)))
        return total, noise

    def _compute_coefficients(self, observable: Observable, block: slice, part: Index) -> Array:
        """Return c as ``[setting, mask]``; small data keep those of the last observable."""
        if observable is not self._observable:
            self._observable, self._coefficients = observable, {}
        if (c := self._coefficients.get(block.start)) is None:
            c = observable.compute_setting_coefficients(self._counts.settings[block][part])
            if self._cache is not None:
                self._coefficients[block.start] = c
        return c

    def _sum_with_noise(
        self, observable: Observable, scales: NDArray[np.float64]
    ) -> tuple[float, list[Noise]]:
        counts, n, as_real, readout = (
            self._counts,
            self._counts.n,
            self._context.as_real,
            self._readout,
        )
        total, cumulants, sensitivity = 0.0, np.zeros((len(scales), 2)), np.zeros(())
        group, is_compatible = (
            self.likelihood.group,
            observable.find_compatible_settings(counts.settings),
        )
        pseudo_shots = PSEUDO_SHOTS / max(1, group.sum_scalar(int(is_compatible.sum())))
        spread = counts.passes and PassSpread(counts.passes)
        for block, part in self._iterate_blocks(observable):
            frequencies, values, fractions = self._compute_cached(
                "data", block, part, self._compute_values
            )
            shots = counts.shots[block][part]
            blend = as_real(pseudo_shots / (shots + pseudo_shots))[:, None]
            probabilities = frequencies * (1 - blend) + blend / 2**n
            fractions = fractions * self._compute_coefficients(observable, block, part)
            total += float(compute_row_dots(fractions, values).sum(dtype=float))
            for k, scale in enumerate(as_real(scales)):
                weights = fractions * scale[self._weight]
                scores = readout.compute_scores(weights)
                # A single shot has no sample variance; its mean square bounds the variance.
                scores -= (compute_row_dots(probabilities, scores) * as_real(shots >= 2))[:, None]
                squares = probabilities * scores * scores
                second, third = map(
                    to_host, (squares.sum(axis=1), compute_row_dots(squares, scores))
                )
                variances = second / np.where(shots < 2, shots, shots - 1)
                cumulants[k] += variances.sum(), third @ shots**-2.0
                if k == 0 and readout.shots is not None:
                    sensitivity = sensitivity + readout.compute_sensitivity(weights, values)
                if k == 0 and spread:
                    rows = np.arange(len(counts))[block][part]
                    spread.add_settings(rows, to_host(scores), variances)
        # An MPI rank without a compatible setting has a scalar sensitivity of 0.
        sensitivity = sum(group.allgather(sensitivity), np.zeros(()))
        total, cumulants = group.sum_scalar(total), group.sum_array(cumulants)
        calibration = readout.compute_variance(sensitivity) if sensitivity.ndim else 0.0
        if spread:
            spread.sum_shards(group)
            cumulants[0, 0] *= spread.compute_variance_scale()
        return total, [Noise(variance, calibration, third) for variance, third in cumulants]

    def fit_prediction_error_model(self, folds: Folds) -> tuple[float, float]:
        """See `PauliSums`."""
        sums = np.zeros(5)
        for block in self._counts.iterate_blocks():
            _, values, fractions = self._compute_cached(
                "data", block, slice(None), self._compute_values
            )
            sums += compute_error_sums(
                fractions, values, self._predict_values(folds, block, slice(None))[1]
            )
        return fit_prediction_error_model(self._sum_shards(sums))

    def extract_complete_marginal(
        self, indices: list[int], fits: EstimationContext
    ) -> Dataset | None:
        """See `LinearEstimator`."""
        has_enough_settings = len(self._counts) >= 3 ** len(indices)
        return super().extract_complete_marginal(indices, fits) if has_enough_settings else None


def _gather_pooled_shot_lookup(likelihood: MultinomialLikelihood) -> Callable[[Array], Array]:
    """Return `parities.create_pooled_shot_lookup` over the settings of all MPI ranks."""
    totals, first_row = gather_setting_totals(likelihood.data, likelihood.group)
    get_shots, xp = parities.create_pooled_shot_lookup(totals), likelihood.context.xp
    return lambda rows: xp.asarray(get_shots(first_row + rows))


create_linear_estimator.register(MultinomialLikelihood, CountsPauliSums)
