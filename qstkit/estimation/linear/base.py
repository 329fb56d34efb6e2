"""The interface of the estimators that depend on the kind of data."""

from __future__ import annotations

from functools import singledispatch
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Counts, Dataset
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.folds import is_saturated_fit
from qstkit.estimation.observables import Observable, PauliSum
from qstkit.likelihoods import FactorLikelihood, create_likelihood
from qstkit.states import LowRankState

if TYPE_CHECKING:
    from qstkit.estimation.context import EstimationContext

#: Above this dimension, dense observables take too long.
MAX_DENSE_DIMENSION = 2**11


class PurityTerms(NamedTuple):
    """The purity ``(1 + Σ y² − Σ var y)/d`` of complete Pauli values y.

    Attributes:
        gradient: ``Σ 2 y P/d``.
        square_sum: ``Σ y²``.
        variance_sum: ``Σ var y``, from shot noise.
    """

    gradient: Observable
    square_sum: float
    variance_sum: float


class LinearEstimator:
    """Expectation values from one kind of data. This default bootstraps the fit instead.

    Register a subclass with ``create_linear_estimator.register(LikelihoodType, Subclass)``. The
    argument ``fits`` computes each fit on first use, so an estimator that reads none costs none.

    Attributes:
        likelihood: The data.
        allows_out_of_range: Whether an estimate outside the physical range is only shot noise,
            if the fit is good; see `constrain_estimate`.
        needs_profile: Whether bootstrap intervals must include a `LikelihoodProfile`.
    """

    allows_out_of_range = needs_profile = False

    def __init__(self, likelihood: Any) -> None:
        self.likelihood = likelihood

    def estimate_expectation(self, observable: Observable, fits: EstimationContext) -> Estimate:
        """Estimate ``observable``, without clipping it to its range."""
        return fits.estimate_by_bootstrap(observable.compute_expectation)

    def _estimate_by_profile(self, observable: Observable, fits: EstimationContext) -> Estimate:
        """Bootstrap ``observable``, with the extremes of its own profile likelihood."""
        extremes, is_small = None, self.likelihood.d <= MAX_DENSE_DIMENSION
        if is_small and (profile := fits.create_profile(fits.indices)):
            extremes = profile.find_expectation_extremes(observable.to_traceless_matrix())
        return fits.estimate_by_bootstrap(observable.compute_expectation, extremes)

    def estimate_in_sample(self, observable: Observable, state: LowRankState) -> Estimate | None:
        """Estimate ``observable`` with ``state`` for its unmeasured part; None if not linear."""
        return None

    def get_randomized_counts(self) -> Counts | None:
        """Return the data if they are counts after random local unitaries, or else None."""
        return None

    def is_saturated(self, fit: LowRankState) -> bool:
        """Return whether ``fit`` has so many parameters that cross-fits understate its error.

        A cross-fit starts at ``fit``, and does not leave it along directions that its own data do
        not constrain, so its held-out residuals are too small.
        """
        return self.needs_profile and is_saturated_fit(self.likelihood, fit)

    def linearize_purity(self) -> PurityTerms | None:
        """Return the terms of complete data, or None if they lack Pauli values or their noise."""
        likelihood = self.likelihood
        if not (likelihood.noise_known and (values := likelihood.list_pauli_values())):
            return None
        y, shots = values.values, values.shots
        if shots is not None and shots.min() < 2:
            variance_sum = np.inf
        elif values.errors is not None:
            variance_sum = (values.errors**2).sum()
        else:
            variance_sum = (np.maximum(1 - y**2, 0) / (shots - 1)).sum()
        square_sum, variance_sum = self._sum_shards(np.array([y @ y, variance_sum], float))
        if not square_sum or np.isinf(variance_sum):
            return None
        gradient = PauliSum(values.paulis, 2 * y / likelihood.d, likelihood.context)
        return PurityTerms(gradient, float(square_sum), float(variance_sum))

    def _sum_shards(self, sums: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the total of ``sums`` over the MPI ranks that run this method together."""
        return self.likelihood.group.sum_array(sums)

    def extract_complete_marginal(
        self, indices: list[int], fits: EstimationContext
    ) -> Dataset | None:
        """Return the data of the subsystems ``indices`` if they determine their state, or None."""
        marginal = self.likelihood.data.select_subsystems(indices)
        return marginal if marginal and create_likelihood(marginal, "cpu").complete else None

    def estimate_nuisance_parameters(self, fits: EstimationContext) -> dict[str, list[Estimate]]:
        """Return the fitted parameters of the apparatus, by their key in the results."""
        return {}


@singledispatch
def create_linear_estimator(likelihood: FactorLikelihood) -> LinearEstimator:
    """Return the estimator that is registered for the type of ``likelihood``."""
    return LinearEstimator(likelihood)
