"""Estimates from the counts of single projectors, by linear inversion."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from qstkit.data import Dataset
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.goodness import count_residual_degrees_of_freedom
from qstkit.estimation.linear.base import LinearEstimator, create_linear_estimator
from qstkit.estimation.linear.projector_reduction import reduce_projections
from qstkit.estimation.observables import Observable
from qstkit.likelihoods import FactorLikelihood, ProjectionsLikelihood, ProjectorLikelihood
from qstkit.likelihoods.photon_inversion import Linearization

if TYPE_CHECKING:
    from qstkit.estimation.context import EstimationContext


class ProjectorEstimator(LinearEstimator):
    """The estimator for any projectors. Incomplete ones are bootstrapped."""

    likelihood: ProjectorLikelihood

    def __init__(self, likelihood: FactorLikelihood) -> None:
        super().__init__(likelihood)
        self.needs_profile = not likelihood.complete

    def estimate_expectation(self, observable: Observable, fits: EstimationContext) -> Estimate:
        """See `LinearEstimator`."""
        if not self.likelihood.complete:
            return super().estimate_expectation(observable, fits)
        linear = self.likelihood.inversion.linearize_expectation(observable.to_traceless_matrix())
        return self._create_estimate(
            linear._replace(value=linear.value + observable.constant), fits
        )

    def estimate_nuisance_parameters(self, fits: EstimationContext) -> dict[str, list[Estimate]]:
        """Return each detector's efficiency over that for outcome 0, if they are fitted."""
        if not self.likelihood.data.fit_efficiencies:
            return {}
        ratios = []
        for detector in range(self.likelihood.noise.bits.shape[1]):
            log = self._create_estimate(
                self.likelihood.inversion.linearize_log_ratio(detector), fits
            )
            value, low, high = np.exp([log.value, log.low, log.high]).tolist()
            ratios.append(Estimate(value, low, high, value * log.error))
        return {"efficiency_ratios": ratios}

    def _create_estimate(self, linear: Linearization, fits: EstimationContext) -> Estimate:
        if math.isinf(scale := fits.goodness.variance_scale):
            return Estimate.without_bounds(linear.value)
        likelihood, count_variances = (
            self.likelihood,
            self.likelihood.noise.estimate_count_variances(),
        )
        variance = float(linear.gradient**2 @ count_variances)
        derivative, degrees_of_freedom = 0.0, math.inf
        if not likelihood.data.analogue:
            # Subtracted accidentals add to the variance, and subtract from the third cumulant.
            third_cumulants = count_variances - 2 * likelihood.noise.accidental_variances
            derivative = scale * float(linear.gradient**3 @ third_cumulants) / (variance + 1e-300)
        elif not likelihood.noise_known:
            degrees_of_freedom = count_residual_degrees_of_freedom(likelihood, fits.reference)
        variance = scale * variance + linear.prior_variance
        return Estimate.from_variance(linear.value, variance, derivative, degrees_of_freedom)


class ProjectionsEstimator(ProjectorEstimator):
    """The estimator for `Projections`, whose subsystems have data of their own."""

    likelihood: ProjectionsLikelihood

    def extract_complete_marginal(
        self, indices: list[int], fits: EstimationContext
    ) -> Dataset | None:
        """See `LinearEstimator`."""
        return reduce_projections(self.likelihood, indices, fits.goodness)


create_linear_estimator.register(ProjectorLikelihood, ProjectorEstimator)
create_linear_estimator.register(ProjectionsLikelihood, ProjectionsEstimator)
