"""Sums of an observable's terms over `Expectations`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.data import Expectations
from qstkit.estimation.folds import Folds
from qstkit.estimation.linear.base import create_linear_estimator
from qstkit.estimation.linear.counts import CountsPauliSums
from qstkit.estimation.linear.pauli_sums import PauliSums
from qstkit.estimation.linear.term_sums import (
    PSEUDO_SHOTS,
    UNIT_COUNT,
    Noise,
    TermSums,
    compute_error_sums,
    fit_prediction_error_model,
    sum_by_cell,
)
from qstkit.estimation.observables import Observable, PauliSum
from qstkit.kernels import Array, to_host
from qstkit.likelihoods import MultinomialLikelihood, PauliListLikelihood

if TYPE_CHECKING:
    from qstkit.estimation.context import EstimationContext

# The values in a block, on the CPU and on a GPU.
_BLOCK_SIZES = 2**16, 2**23

#: Returns terms to add up, given the indices of some values and their coefficients.
ColumnFunction = Callable[[Array, Array], list[Array]]


class ListPauliSums(PauliSums):
    """The sums over `Expectations`, one block of values at a time."""

    def __init__(self, likelihood: PauliListLikelihood) -> None:
        super().__init__(likelihood)
        self._likelihood, self._data, self._xp = likelihood, likelihood.data, likelihood.context.xp
        self._weight = self._xp.asarray(likelihood.data.paulis.weights)
        self._predicted: tuple[Array, Array] | None = None
        self._last: tuple[Observable, Array, Array] | None = None
        # The last observable's number of terms on all MPI ranks, and on the lower ones.
        self._term_count = self._first_term = 0

    @functools.cached_property
    def _source(self) -> CountsPauliSums | None:
        source = self._data.source
        return (
            None
            if source is None
            else CountsPauliSums(MultinomialLikelihood(source, self._likelihood.fit_context))
        )

    def _select_terms(self, observable: Observable) -> tuple[Array, Array]:
        """Return the measured Paulis that have a term, and their coefficients."""
        if self._last is None or self._last[0] is not observable:
            c = observable.compute_pauli_coefficients(self._data.paulis)
            group = self._likelihood.group
            indices = self._xp.flatnonzero(
                abs(c) > 1e-6 * max(group.allgather(float(abs(c).max())))
            )
            counts = group.allgather(len(indices))
            self._term_count, self._first_term = sum(counts), sum(counts[: group.rank])
            self._last = observable, indices, c[indices]
        return self._last[1:]

    def _predict_values(self, folds: Folds) -> tuple[Array, Array]:
        if self._predicted is None:
            fitted, held_out = self._xp.zeros((2, len(self._data)), self._likelihood.context.real)
            fold_index = self._xp.asarray(folds.fold_index)
            for fold, state in enumerate(folds.states):
                values = self._likelihood.predict_values(state)
                fitted += values / len(folds.states)
                held_out += values * (fold_index == fold)
            self._predicted = fitted, held_out
        return self._predicted

    def _sum_columns(
        self, observable: Observable, unit_count: int, columns: ColumnFunction
    ) -> NDArray[np.float64]:
        """Return ``[column, unit, weight]``, with the values assigned to the units in turn."""
        indices, c = self._select_terms(observable)
        weight_count, size = self._data.n + 1, _BLOCK_SIZES[self._likelihood.context.on_gpu]
        total: Any = 0
        offsets = (self._first_term + self._xp.arange(min(len(indices), size))) % unit_count
        offsets *= weight_count
        for block in iterate_slices(max(len(indices), 1), size):
            part = indices[block]
            cell = offsets[: len(part)] + self._weight[part]
            terms = columns(part, c[block].astype(float))
            total += sum_by_cell(cell, terms, unit_count * weight_count)
        return self._sum_shards(to_host(total)).reshape(-1, unit_count, weight_count)

    def sum_terms(self, observable: Observable, folds: Folds | None) -> TermSums:
        """See `PauliSums`."""
        sources = [self._likelihood.values, *(self._predict_values(folds) if folds else ())]
        self._select_terms(observable)
        # Without folds only the totals matter.
        unit_count = min(UNIT_COUNT, self._term_count + 1) if folds else 1
        sums = self._sum_columns(
            observable, unit_count, lambda indices, c: [c * c, *(c * v[indices] for v in sources)]
        )
        unit, weight = np.nonzero(sums[0])
        columns = list(sums[:, unit, weight])
        return TermSums(unit, weight, *columns, *[0 * columns[0]] * (4 - len(columns)))

    def compute_noise(self, observable: Observable, scales: NDArray[np.float64]) -> list[Noise]:
        """See `PauliSums`."""
        indices, coefficients = self._select_terms(observable)
        likelihood, data = self._likelihood, self._data
        if self._source is not None and len(indices):
            terms = PauliSum(
                data.paulis[to_host(indices)], to_host(coefficients), likelihood.context
            )
            return self._source.compute_noise(terms, scales)
        pseudo_shots = PSEUDO_SHOTS / max(1, self._term_count)

        def compute_cumulants(block: Array, c: Array) -> list[Array]:
            noise, y = likelihood.noise.take(block), likelihood.values[block].astype(float)
            variance_scale, third_scale = noise.compute_cumulant_scales()
            variances = (
                c * c * (noise.estimate_relative_variances(y, pseudo_shots) * variance_scale)
            )
            return [variances, variances * c * y * third_scale]

        (variances,), (thirds,) = self._sum_columns(observable, 1, compute_cumulants)
        return [Noise(s**2 @ variances, 0.0, s**3 @ thirds) for s in scales[:, : data.n + 1]]

    def fit_prediction_error_model(self, folds: Folds) -> tuple[float, float]:
        """See `PauliSums`."""
        sums = compute_error_sums(1.0, self._likelihood.values, self._predict_values(folds)[1])
        return fit_prediction_error_model(self._sum_shards(sums))

    def extract_complete_marginal(
        self, indices: list[int], fits: EstimationContext
    ) -> Expectations | None:
        """Return the values of ``indices`` with errors that include any poor fit, if complete."""
        return self.select_marginal_values(indices, fits.goodness.variance_scale)

    def select_marginal_values(
        self, indices: list[int], variance_scale: float
    ) -> Expectations | None:
        """Return this rank's values of the qubits ``indices``, or None if the data lack any."""
        rows, likelihood = self._data.find_subsystem_rows(indices), self._likelihood
        if likelihood.group.sum_scalar(len(rows)) < 4 ** len(indices) - 1:
            return None
        variances = self._xp.asarray(likelihood.noise.compute_variances(likelihood.values))
        variances = np.broadcast_to(to_host(variances), len(self._data))[rows]
        errors = np.sqrt(np.clip(variances * variance_scale, 1e-14, 1))
        return replace(self._data.select_subsystems(indices), shots=None, errors=errors)


create_linear_estimator.register(PauliListLikelihood, ListPauliSums)
