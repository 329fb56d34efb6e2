"""Sums of an observable's terms over an `ExpectationTable`, one block of rows at a time.

Nothing is stored for each value. Values are assigned at random to a fixed number of units, which
are as independent as the values are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Expectations
from qstkit.data.sharding import Index
from qstkit.estimation.folds import Folds
from qstkit.estimation.linear.base import create_linear_estimator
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
from qstkit.estimation.observables import Observable, PauliSum, list_all_paulis
from qstkit.kernels import Array, to_host
from qstkit.likelihoods import PauliTableLikelihood

if TYPE_CHECKING:
    from qstkit.estimation.context import EstimationContext

# Single precision leaves coefficients of up to this relative size where the true one is zero.
_ROUNDING_TOLERANCE = 2e-6

#: Returns terms to add up, given a block's rows, the flat indices of values, and their c and y.
ColumnFunction = Callable[[slice, Index, Array, Array], list[Array]]


class TablePauliSums(PauliSums):
    """The sums over an `ExpectationTable`."""

    def __init__(self, likelihood: PauliTableLikelihood) -> None:
        super().__init__(likelihood)
        self._likelihood, xp = likelihood, likelihood.context.xp
        self._unit_hashes = xp.asarray(
            np.random.default_rng(0).integers(UNIT_COUNT, size=(2, likelihood.d))
        )
        self._weight = xp.asarray(np.bitwise_count(np.arange(likelihood.d)))
        self._last: tuple[Observable, NDArray[np.float64]] | None = None
        self._error_model: tuple[float, float] | None = None

    def _iterate_blocks(self, observable: Observable) -> Iterator[slice]:
        """Yield the part of each block that lies between the observable's first and last row."""
        x_masks = observable.list_x_masks()
        for block in self._likelihood.blocks:
            first, last = np.searchsorted(x_masks, [block.start, block.stop])
            if first < last:
                yield slice(int(x_masks[first]), int(x_masks[last - 1]) + 1)

    def _compute_masks(self, rows: slice, indices: Array) -> tuple[Array, Array]:
        return rows.start + (indices >> self._likelihood.n), indices & (self._likelihood.d - 1)

    def _sum_columns(self, observable: Observable, columns: ColumnFunction) -> NDArray[np.float64]:
        """Return ``[column, unit, weight]``; complete data need just one unit and one weight."""
        likelihood, xp = self._likelihood, self._likelihood.context.xp
        unit_count, weight_count = (1, 1) if likelihood.complete else (UNIT_COUNT, likelihood.n + 1)
        total: Any = 0
        for rows in self._iterate_blocks(observable):
            # At a scale of 1, cubes stay within single precision.
            c, y = (
                observable.compute_row_coefficients(rows).ravel(),
                likelihood.read_rows(rows).ravel(),
            )
            c *= 1 / observable.max_coefficient
            if likelihood.complete:
                indices: Index = slice(int(rows.start == 0), None)
                sums = xp.stack(
                    [
                        term.sum(dtype=float)
                        for term in columns(rows, indices, c[indices], y[indices])
                    ]
                )
            else:
                indices = kept = xp.flatnonzero((abs(c) > _ROUNDING_TOLERANCE) & ~xp.isnan(y))
                x, z = self._compute_masks(rows, kept)
                cell = (
                    self._unit_hashes[0][x] ^ self._unit_hashes[1][z]
                ) * weight_count + self._weight[x | z]
                sums = sum_by_cell(
                    cell, columns(rows, indices, c[indices], y[indices]), unit_count * weight_count
                )
            total = total + sums
        return to_host(total).reshape(-1, unit_count, weight_count)

    def _sum_measured_terms(self, observable: Observable) -> NDArray[np.float64]:
        """Return the sums of c², c y, and the variance and third cumulant of c y."""
        if self._last is not None and self._last[0] is observable:
            return self._last[1]
        data, noise, scale = (
            self._likelihood.data,
            self._likelihood.noise,
            observable.max_coefficient,
        )
        term_count = observable.sum_squared_coefficients_by_weight().sum() / scale**2
        pseudo_shots = float(PSEUDO_SHOTS / max(1, term_count * len(data) / 4**data.n))

        def compute_columns(rows: slice, indices: Index, c: Array, y: Array) -> list[Array]:
            squares, terms = c * c, c * y
            variances = squares * noise.estimate_relative_variances(y, pseudo_shots)
            return [squares, terms, variances, variances * terms]

        variance_scale, third_scale = noise.compute_cumulant_scales()
        scales = scale ** np.array([2, 1, 2, 3])
        scales *= np.array([1, 1, variance_scale, variance_scale * third_scale])
        self._last = (
            observable,
            self._sum_columns(observable, compute_columns) * scales[:, None, None],
        )
        return self._last[1]

    def _predict_values(self, folds: Folds, rows: slice, indices: Array) -> tuple[Array, Array]:
        """Return the mean of the folds' values, and those of the fit that excludes each."""
        xp, count = self._likelihood.context.xp, len(folds.states)
        (x, z), fold_index = self._compute_masks(rows, indices), xp.asarray(folds.fold_index)
        fold = (fold_index[0][x] + fold_index[1][z]) % count
        fitted = held_out = xp.zeros((), np.float32)
        for k, state in enumerate(folds.states):
            values = self._likelihood.predict_rows(state.factor, rows).ravel()[indices]
            fitted, held_out = fitted + values, held_out + values * (fold == k)
        return fitted / count, held_out

    def sum_terms(self, observable: Observable, folds: Folds | None) -> TermSums:
        """See `PauliSums`."""
        sums = self._sum_measured_terms(observable)[:2]
        predicted = 0 * sums
        if folds:
            predicted = observable.max_coefficient * self._sum_columns(
                observable,
                lambda rows, indices, c, y: [
                    c * v for v in self._predict_values(folds, rows, cast(Array, indices))
                ],
            )
        unit, weight = np.nonzero(sums[0])
        return TermSums(unit, weight, *sums[:, unit, weight], *predicted[:, unit, weight])

    def compute_noise(self, observable: Observable, scales: NDArray[np.float64]) -> list[Noise]:
        """See `PauliSums`."""
        variances, thirds = self._sum_measured_terms(observable)[2:].sum(axis=1)
        return [Noise(s**2 @ variances, 0.0, s**3 @ thirds) for s in scales[:, : len(thirds)]]

    def fit_prediction_error_model(self, folds: Folds) -> tuple[float, float]:
        """See `PauliSums`."""
        if self._error_model is None:
            xp, sums = self._likelihood.context.xp, np.zeros(5)
            for rows in self._likelihood.blocks:
                y = self._likelihood.read_rows(rows).ravel()
                indices = xp.flatnonzero(~xp.isnan(y))
                sums += compute_error_sums(
                    1.0, y[indices], self._predict_values(folds, rows, indices)[1]
                )
            self._error_model = fit_prediction_error_model(sums)
        return self._error_model

    def extract_complete_marginal(
        self, indices: list[int], fits: EstimationContext
    ) -> Expectations | None:
        """Return the estimates of all Paulis of ``indices``, if each was measured."""
        likelihood = self._likelihood
        if likelihood.row_count < 4 ** len(indices) - 1:
            return None
        paulis = list_all_paulis(len(indices))
        embedded, estimates = paulis.embed_qubits(indices, likelihood.n), []
        for row in range(len(paulis)):
            observable = PauliSum(embedded[[row]], np.ones(1), likelihood.context)
            estimates.append(self.estimate_expectation(observable, fits))
            if estimates[-1].modelled:
                return None
        values, errors = np.array([(e.value, min(e.error, 1)) for e in estimates]).T
        origin = likelihood.data.origin.select_qubits(indices)
        return Expectations(paulis, values, None, errors, origin)


create_linear_estimator.register(PauliTableLikelihood, TablePauliSums)
