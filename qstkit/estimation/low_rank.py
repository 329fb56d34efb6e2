"""The estimator for fits of a `LowRankState`, which is linear in the data wherever possible."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Dataset
from qstkit.estimation import nonlinear
from qstkit.estimation.constrained import constrain_estimate
from qstkit.estimation.context import EstimationContext
from qstkit.estimation.error_budget import ErrorBudget, estimate_error_budget
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.estimator import Estimator
from qstkit.estimation.goodness import Goodness
from qstkit.estimation.matrix_observables import factorize_hermitian, parse_matrix_observable
from qstkit.estimation.observables import (
    Observable,
    ObservableLike,
    PauliSum,
    Projector,
    create_entry_observables,
    parse_observable,
)
from qstkit.estimation.pass_jackknife import PassJackknife
from qstkit.estimation.subsystems import SubsystemContext
from qstkit.states import LowRankState, StateModel


class LowRankEstimator(Estimator):
    """Estimates that depend on neither the solver nor its rank.

    Attributes:
        fits: The data and their refits.
    """

    def __init__(self, fits: EstimationContext) -> None:
        self.fits, self._jackknife = fits, PassJackknife(fits)

    @property
    def goodness(self) -> Goodness:
        """See `Estimator`."""
        return self.fits.diagnosed_goodness

    def estimate_quantity(self, quantity: Callable[[StateModel], float]) -> Estimate:
        """See `Estimator`."""

        def evaluate_quantity(state: LowRankState) -> float:
            return quantity(state.with_dims(self.fits.dims))

        estimate = self.fits.estimate_by_bootstrap(evaluate_quantity)
        return self._jackknife.add_drift_variance(estimate, evaluate_quantity)

    def estimate_fidelity(self, target: StateModel) -> Estimate:
        """See `Estimator`."""
        dense = target.to_low_rank()
        if dense.rank == 1 and not dense.floor:
            estimate = self.fits.estimate_linear(Projector(dense.factor, self.fits.compute))
        else:
            estimate = nonlinear.estimate_mixed_fidelity(self.fits, dense)
            estimate = self._jackknife.add_drift_variance(estimate, dense.compute_fidelity)
        return constrain_estimate(estimate, lambda s: s.compute_fidelity(dense), self.fits, 0, 1)

    def estimate_overlap(self, other: StateModel) -> Estimate:
        """See `Estimator`."""
        return self.fits.estimate_overlap(other.to_low_rank())

    def estimate_error_budget(self, target: StateModel, fidelity: float) -> ErrorBudget | None:
        """See `Estimator`."""
        dense, is_entire = target.to_low_rank(), not isinstance(self.fits, SubsystemContext)
        if dense.rank > 1 or dense.floor or not is_entire or self.fits.goodness.noise == math.inf:
            return None
        return estimate_error_budget(self.fits, dense.factor[:, 0], fidelity)

    def estimate_purity(self) -> Estimate:
        """See `Estimator`."""
        estimate = nonlinear.estimate_purity(self.fits, self._jackknife)
        minimum = 1 / math.prod(self.fits.dims)
        return constrain_estimate(estimate, LowRankState.compute_purity, self.fits, minimum, 1.0)

    def estimate_expectation(self, observable: ObservableLike) -> Estimate:
        """See `Estimator`."""
        if (matrix := parse_matrix_observable(observable, self.fits.dims)) is not None:
            return self._estimate_matrix(matrix)
        terms = parse_observable(observable, self.fits.dims)
        return self._estimate_pauli_sum(PauliSum(*terms, self.fits.compute))

    def estimate_entry(self, row: int, column: int) -> tuple[Estimate, Estimate]:
        """See `Estimator`."""
        if set(self.fits.dims) != {2}:
            unit = np.zeros((math.prod(self.fits.dims),) * 2, complex)
            unit[row, column] = 0.5
            real, imag = (self._estimate_matrix(m + m.conj().T) for m in (unit, 1j * unit))
            return real, imag
        parts = create_entry_observables(row, column, len(self.fits.dims), self.fits.compute)
        return self._estimate_pauli_sum(parts[0]), self._estimate_pauli_sum(parts[1])

    def _estimate_matrix(self, matrix: NDArray[np.complex128]) -> Estimate:
        factor, low, high = factorize_hermitian(matrix)
        if not factor.size:
            return Estimate.from_variance(low, 0.0)
        estimate = self._estimate_in_range(Projector(factor, self.fits.compute), 0.0, 1.0)
        return estimate.transform_affine(high - low, low)

    def _estimate_pauli_sum(self, terms: PauliSum) -> Estimate:
        if not terms.bound:
            return Estimate.from_variance(terms.constant, 0.0)
        low, high = terms.constant - terms.bound, terms.constant + terms.bound
        return self._estimate_in_range(terms, low, high)

    def _estimate_in_range(self, terms: Observable, low: float, high: float) -> Estimate:
        estimate = self.fits.estimate_linear(terms)
        estimate = constrain_estimate(estimate, terms.compute_expectation, self.fits, low, high)
        return estimate.clip_to_range(min(low, estimate.value), max(high, estimate.value))

    def extract_complete_marginal(self, indices: list[int]) -> Dataset | None:
        """See `Estimator`."""
        return self.fits.linear_estimator.extract_complete_marginal(indices, self.fits)

    def select_subsystems(self, indices: list[int]) -> LowRankEstimator:
        """See `Estimator`."""
        return LowRankEstimator(SubsystemContext(self.fits, indices))

    def with_data(self, data: Dataset) -> LowRankEstimator:
        """See `Estimator`."""
        return LowRankEstimator(self.fits.with_data(data))

    def estimate_nuisance_parameters(self) -> dict[str, list[Estimate]]:
        """See `Estimator`."""
        return self.fits.linear_estimator.estimate_nuisance_parameters(self.fits)
