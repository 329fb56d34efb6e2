"""Estimates from the counts of arbitrary POVMs, as sums of one score for each outcome."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from qstkit.data import Counts
from qstkit.data.passes import Passes
from qstkit.estimation.estimate import Z95, Estimate
from qstkit.estimation.linear.base import (
    MAX_DENSE_DIMENSION,
    LinearEstimator,
    create_linear_estimator,
)
from qstkit.estimation.linear.passes import PassSpread
from qstkit.estimation.linear.term_sums import PSEUDO_SHOTS
from qstkit.estimation.observables import Observable
from qstkit.likelihoods import EffectLikelihood, FactorLikelihood
from qstkit.likelihoods.frames import Frame, Matrix, ProductFrame, Table
from qstkit.states import LowRankState

if TYPE_CHECKING:
    from qstkit.estimation.context import EstimationContext

# Rounded effects leave about this fraction of a measured observable outside their span.
_NEGLIGIBLE_FRACTION = 1e-4
# With fewer settings, their spread does not show the error of the cross-fits.
_MIN_SAMPLED_SETTINGS = 16
_CALIBRATION_DRAW_COUNT = 32


def _score_matrix(traceless: Matrix, frame: Frame) -> tuple[Table, float]:
    """Return the scores, and the fraction of the observable that they do not cover."""
    scores, covered = frame.compute_scores(traceless)
    total = float(np.vdot(traceless, traceless).real)
    return scores, float(np.clip((total - covered) / (total + 1e-20), 0, 1))


class EffectEstimator(LinearEstimator):
    """The estimator for `EffectLikelihood`.

    An observable in the span of the effects has an unbiased linear estimate. Any other takes the
    cross-fits' value, corrected by their residuals if the settings are a sample of product
    settings; if they are not, the fit is bootstrapped.
    """

    likelihood: EffectLikelihood
    allows_out_of_range = True

    def __init__(self, likelihood: FactorLikelihood) -> None:
        super().__init__(likelihood)
        self.needs_profile = not likelihood.complete

    @cached_property
    def _frequencies(self) -> Table:
        counts = self.likelihood.counts
        return counts.table / counts.shots[:, None]

    @cached_property
    def _passes(self) -> Passes | None:
        source = self.likelihood.data.get_source_counts()
        return None if source is None else source.passes

    @cached_property
    def _sampled_frame(self) -> Frame | None:
        """The frame of independent settings on each subsystem, if it spans all matrices."""
        effects = self.likelihood.counts.effects
        if len(effects.tables) == 1 or len(effects) < _MIN_SAMPLED_SETTINGS:
            return None
        return frame if (frame := ProductFrame(effects)).rank == effects.d**2 else None

    def _compute_scores(self, observable: Observable, frame: Frame | None) -> tuple[Table, float]:
        if frame is None or self.likelihood.d > MAX_DENSE_DIMENSION:
            return np.zeros(0), 1.0
        return _score_matrix(observable.to_traceless_matrix(), frame)

    def estimate_measured_matrix(self, matrix: Matrix) -> Estimate | None:
        """Estimate a Hermitian ``matrix`` with no fit; None unless the effects span it."""
        if self.likelihood.frame is None:
            return None
        constant = float(np.trace(matrix).real) / len(matrix)
        traceless = matrix - constant * np.eye(len(matrix))
        scores, modelled = _score_matrix(traceless, self.likelihood.frame)
        return self.sum_scores(scores, constant) if modelled < _NEGLIGIBLE_FRACTION else None

    def estimate_expectation(self, observable: Observable, fits: EstimationContext) -> Estimate:
        """See `LinearEstimator`."""
        scores, modelled = self._compute_scores(observable, self.likelihood.frame)
        if modelled < _NEGLIGIBLE_FRACTION:
            return self.sum_scores(scores, observable.constant, fits.goodness.variance_scale)
        if self.likelihood.frame is None:
            modelled = max(1 - self.likelihood.size / self.likelihood.d**2, 0.0)
        scores, uncovered = self._compute_scores(observable, self._sampled_frame)
        if uncovered < _NEGLIGIBLE_FRACTION:
            return replace(self._correct_cross_fits(observable, scores, fits), modelled=modelled)
        estimate = self._estimate_by_profile(observable, fits)
        # The bootstrap's high-rank fit drifts along unmeasured directions, and the selected rank's
        # does not, so the interval covers both.
        fitted = observable.compute_expectation(fits.reference)
        low, high = min(estimate.low, fitted), max(estimate.high, fitted)
        estimate = Estimate(estimate.value, low, high, (high - low) / (2 * Z95), modelled)
        return estimate.add_variance(self._compute_observable_drift(observable))

    def estimate_in_sample(self, observable: Observable, state: LowRankState) -> Estimate | None:
        """See `LinearEstimator`."""
        if not self.likelihood.complete:
            return None
        scores, modelled = self._compute_scores(observable, self.likelihood.frame)
        return None if modelled == 1 else self.sum_scores(scores, observable.constant)

    def sum_scores(self, scores: Table, constant: float, variance_scale: float = 1.0) -> Estimate:
        """Estimate ``constant + Σ score·probability``, for ``scores[setting, outcome]``."""
        variances, third_moment = self._compute_shot_moments(scores)
        variance = float(variances.sum())
        derivative = variance_scale * third_moment / (variance + 1e-300)
        variance = variance_scale * (variance + self._compute_drift_variance(scores))
        variance += self._compute_calibration_variance(scores)
        value = constant + float(np.vdot(scores, self._frequencies))
        return Estimate.from_variance(value, variance, derivative)

    def _compute_shot_moments(self, scores: Table) -> tuple[Table, float]:
        """Return the variance of each setting's term from shot noise, and the third moment."""
        counts, frequencies = self.likelihood.counts, self._frequencies
        shots = counts.shots[:, None]
        blend = 1 / (1 + shots * len(counts) / PSEUDO_SHOTS)
        probabilities = frequencies + blend * (counts.effects.white_probabilities - frequencies)
        # A single shot has no sample variance; its mean square bounds the variance.
        deviations = scores - np.vecdot(probabilities, scores)[:, None] * (shots >= 2)
        squares = probabilities * deviations**2
        variances = (squares / (shots - (shots >= 2))).sum(axis=1)
        return variances, float((squares * deviations / shots**2).sum())

    def _compute_drift_variance(self, scores: Table) -> float:
        """Return the variance of the scores' sum that the passes show beyond shot noise."""
        if self._passes is None:
            return 0.0
        spread, variances = PassSpread(self._passes), self._compute_shot_moments(scores)[0]
        spread.add_settings(np.arange(len(scores)), scores, variances)
        return (spread.compute_variance_scale() - 1) * float(variances.sum())

    def _compute_observable_drift(self, observable: Observable) -> float:
        """Return the variance from drift, if the unmeasured part drifts like the measured one."""
        if self._passes is None:
            return 0.0
        frame = self.likelihood.frame
        frame = frame if self.likelihood.complete else self._sampled_frame or frame
        scores, modelled = self._compute_scores(observable, frame)
        return self._compute_drift_variance(scores) / (1 - modelled) ** 2 if modelled < 1 else 0.0

    def get_randomized_counts(self) -> Counts | None:
        """See `LinearEstimator`."""
        source = self.likelihood.data.get_source_counts()
        return source if source is not None and source.is_randomized else None

    def _compute_calibration_variance(self, scores: Table) -> float:
        """Return the variance of the scores' sum over repeated readout calibrations."""
        source = self.likelihood.data.get_source_counts()
        if source is None or source.readout is None or source.readout.shots is None:
            return 0.0
        model, rng = source.readout.model, np.random.default_rng(0)
        ideal_scores = model.apply(scores, transpose=True)
        draws = (model.resample(rng) for _ in range(_CALIBRATION_DRAW_COUNT))
        sums = [np.vdot(ideal_scores, draw.apply_inverse(self._frequencies)) for draw in draws]
        return float(np.var(sums, ddof=1))

    def _correct_cross_fits(
        self, observable: Observable, scores: Table, fits: EstimationContext
    ) -> Estimate:
        """Average, over the settings, the value of the fit without one plus its scored residual.

        The spread between settings holds both the shot noise and the error of the fits.
        """
        folds, count = fits.folds, len(scores)
        terms = np.empty(count)
        for fold, state in enumerate(folds.states):
            rows = folds.fold_index == fold
            residuals = (self._frequencies - self.likelihood.predict_probabilities(state))[rows]
            terms[rows] = count * np.vecdot(scores[rows], residuals)
            terms[rows] += observable.compute_expectation(state)
        squares = (terms - terms.mean()) ** 2
        variance = float(squares.sum()) / (count * (count - 1))
        variance += self._compute_calibration_variance(scores)
        variance += self._compute_drift_variance(scores)
        # Heavy tails leave fewer degrees of freedom than there are settings.
        degrees = min(count - 1, 3 * float(squares.sum() ** 2 / (squares @ squares + 1e-300)))
        return Estimate.from_variance(float(terms.mean()), variance, degrees_of_freedom=degrees)


create_linear_estimator.register(EffectLikelihood, EffectEstimator)
