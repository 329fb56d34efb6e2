"""The parts that the likelihoods of listed and of tabled Pauli values share."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Expectations, ExpectationTable
from qstkit.kernels import Array, ComputeContext, PauliListOperator, convert_pauli_table_to_matrix
from qstkit.kernels.minibatch import evaluate_minibatch_least_squares
from qstkit.likelihoods.base import FitContext
from qstkit.likelihoods.factor import FactorLikelihood, LeastSquaresTerms


class PauliTerms(LeastSquaresTerms):
    """Terms whose `Dataset.partition_keys` are X masks.

    The terms with mask x depend only on the entries ``ρ[k, k ^ x]``, and one transform gives all.
    """


class PauliValueLikelihood(FactorLikelihood):
    """The Gaussian likelihood of m Pauli values y. No value depends on the floor."""

    data: Expectations | ExpectationTable
    is_invertible = True

    def __init__(self, data: Expectations | ExpectationTable, fit_context: FitContext) -> None:
        super().__init__(data, fit_context)
        self.size, self.complete = max(self.row_count, 1), self.row_count == self.d**2 - 1

    @abstractmethod
    def _sum_squares(self, factor: Array) -> tuple[float, Array]:
        """Return ``½ Σ (tr(P UU†) − y)²`` and its gradient."""

    @abstractmethod
    def _apply_pauli_sum(self, vectors: Array) -> Array:
        """Return ``Σ y P`` times ``vectors``."""

    @abstractmethod
    def _build_table(self) -> Array:
        """Return a new table ``[x, z]`` in double precision, with 0 outside this shard."""

    def evaluate_least_squares(self, factor: Array) -> tuple[float, Array]:
        """Return ``(d/4m) Σ (tr(P UU†) − y)²`` and its gradient."""
        loss, gradient = self._sum_squares(factor)
        scale = self.d / (2 * self.size)
        return scale * loss, scale * gradient

    def apply_backprojection(self, vectors: Array) -> Array:
        """Apply ``(d/m) Σ y P``."""
        return self._apply_pauli_sum(vectors) * (self.d / self.size)

    def estimate_density_matrix(self) -> Array:
        """Return ``(I + Σ y P)/d``."""
        table = self.context.xp.asarray(self._build_table())
        table[0, 0] = 1 / self.group.size
        return convert_pauli_table_to_matrix(table)

    def create_least_squares_terms(self) -> LeastSquaresTerms:
        """Return a term for each value."""
        listed = self.data.listed()
        terms = Expectations(listed.paulis, listed.values)
        create_loss = partial(_PauliBatchLoss, context=self.context)
        return PauliTerms(terms, self.row_count, self.d, create_loss)

    def suggest_settings(self, paulis: list[str], max_count: int) -> tuple[list[str], str]:
        """See `FactorLikelihood`."""
        settings, _ = super().suggest_settings(paulis, max_count)
        return settings, f" (for the values of {', '.join(paulis[:max_count])})"


class _PauliBatchLoss:
    def __init__(self, data: Expectations, context: ComputeContext) -> None:
        self._data, self._context = data, context

    @cached_property
    def _full_operator(self) -> PauliListOperator:
        paulis = self._data.paulis
        return PauliListOperator(paulis.x, paulis.z, self._context, self._data.values)

    def __call__(self, factor: Array, indices: NDArray[np.integer]) -> tuple[float, Array]:
        paulis, context, d = self._data.paulis, self._context, len(factor)
        if len(indices) == len(paulis) > d:
            loss, gradient = self._full_operator.evaluate_least_squares(factor)
        else:
            x, z, values = paulis.x[indices], paulis.z[indices], self._data.values[indices]
            if len(indices) > d:  # transforms of complete rows are then faster
                operator = PauliListOperator(x, z, context, values)
                loss, gradient = operator.evaluate_least_squares(factor)
            else:
                loss, gradient = evaluate_minibatch_least_squares(factor, x, z, values, context)
        scale = d / (2 * len(indices))
        return scale * loss, scale * gradient
