"""The estimator for data that measure Paulis, in terms of sums over those Paulis."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qstkit.estimation.estimate import Z95, Estimate
from qstkit.estimation.folds import Folds
from qstkit.estimation.linear.base import LinearEstimator
from qstkit.estimation.linear.stratified import compute_linear_estimate
from qstkit.estimation.linear.term_sums import Noise, TermSums
from qstkit.estimation.observables import Observable
from qstkit.likelihoods import FactorLikelihood
from qstkit.states import LowRankState

if TYPE_CHECKING:
    from qstkit.estimation.context import EstimationContext

# Below this many shots, the residuals are too few to show how poorly a fit predicts.
_MIN_PREDICTION_SHOTS = 32
# Up to this many qubits, a few settings of many shots can resolve every eigenvalue and yet leave
# the state open. On more, only a fit that is truncated or saturated gets a profile.
_MAX_PROFILE_QUBITS = 4


class PauliSums(LinearEstimator, ABC):
    """The sums over one layout of data, which `compute_linear_estimate` combines."""

    allows_out_of_range = True

    def __init__(self, likelihood: FactorLikelihood) -> None:
        super().__init__(likelihood)
        self.needs_profile = not likelihood.complete and likelihood.n <= _MAX_PROFILE_QUBITS

    @abstractmethod
    def sum_terms(self, observable: Observable, folds: Folds | None) -> TermSums:
        """Return the sums of the measured terms of ``observable``, and of their predictions."""

    @abstractmethod
    def compute_noise(self, observable: Observable, scales: NDArray[np.float64]) -> list[Noise]:
        """Return the noise of ``Σ scale[weight of P] c y`` for each row of ``scales``.

        The calibration's variance and the spread between passes are those of the first row.
        Unknown noise counts as variance 1.
        """

    @abstractmethod
    def fit_prediction_error_model(self, folds: Folds) -> tuple[float, float]:
        """Return `term_sums.fit_prediction_error_model` of all measured values."""

    def sum_measured_terms(self, observable: Observable) -> tuple[float, Noise]:
        """Return ``Σ c y`` over the measured terms, and its noise."""
        (noise,) = self.compute_noise(observable, np.ones((1, self.likelihood.n + 1)))
        return float(self.sum_terms(observable, None).measured.sum()), noise

    def estimate_expectation(self, observable: Observable, fits: EstimationContext) -> Estimate:
        """See `LinearEstimator`."""
        likelihood, degrees_of_freedom = self.likelihood, math.inf
        if not likelihood.noise_known:
            degrees_of_freedom = likelihood.size - fits.reference.count_parameters()
        get_folds = None if likelihood.complete else lambda: fits.folds
        estimate = compute_linear_estimate(
            observable, self, get_folds, fits.goodness.variance_scale, degrees_of_freedom
        )
        has_few_shots = likelihood.noise_known and likelihood.information < _MIN_PREDICTION_SHOTS
        if estimate.modelled and has_few_shots:  # assume the prediction error of a random state
            total = observable.sum_squared_coefficients_by_weight().sum()
            return estimate.add_variance(estimate.modelled * total / likelihood.information)
        if estimate.modelled and self.is_saturated(fits.reference):
            profiled = self._estimate_by_profile(observable, fits)
            low, high = min(estimate.low, profiled.low), max(estimate.high, profiled.high)
            return replace(estimate, low=low, high=high, error=(high - low) / (2 * Z95))
        return estimate

    def estimate_in_sample(self, observable: Observable, state: LowRankState) -> Estimate:
        """See `LinearEstimator`."""
        likelihood = self.likelihood
        folds = Folds.from_single_fit(likelihood, state)
        get_folds = None if likelihood.complete else lambda: folds
        return compute_linear_estimate(observable, self, get_folds, 1.0, math.inf)
