"""The noise model of `ProjectorData`, and its nuisance parameters: rates and efficiency ratios."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit.data import ProjectorData
from qstkit.kernels.reference import MIN_MEAN, evaluate_poisson

Vector = NDArray[np.float64]

# The prior standard deviation of a fitted log efficiency ratio. It matters only where the data
# cannot separate the ratio from the state, as for product states, and keeps the interval finite.
LOG_RATIO_PRIOR_ERROR = 0.5
# `benchmarks.photons` checks the coverage that it gives.
# The precision that weighs the prior against readings whose precision is unknown.
_NOMINAL_PRECISION = 0.01
# This count, spread over all projectors, keeps a variance positive where nothing was detected.
_PSEUDO_COUNT = 0.25
_MAX_NEWTON_STEPS, _NEWTON_TOLERANCE = 50, 1e-10


class Comparison(NamedTuple):
    """The data compared with the expected signal of each projector; arrays have shape (m,).

    Attributes:
        signal: The expected count without accidentals.
        background: The expected accidentals.
        losses: Half the deviance, or half the χ².
        derivatives: The derivative of each loss with respect to the signal.
        precisions: The inverse variance of each background-subtracted count.
    """

    signal: Vector
    background: Vector
    losses: Vector
    derivatives: Vector
    precisions: Vector


class PhotonNoise:
    """Poisson or Gaussian noise around ``rate · exposure · probability + accidentals``.

    Attributes:
        exposures: The known factor of each projector, shape (m,).
        accidentals: The stated accidentals, shape (m,); zeros if there are none.
        accidental_variances: Their variances; zeros unless they were measured.
        errors: The standard errors of analogue readings; the mean reading if they are unknown.
        groups: For each projector, the index of its rate.
        bits: `ProjectorData.list_detector_indicators`, with no column unless ratios are fitted.
        prior_weight: The prior's curvature in each log efficiency ratio.
        parameter_count: The number of rates and ratios.
    """

    def __init__(self, data: ProjectorData) -> None:
        self.counts, self.exposures = data.counts, data.exposures
        self.accidentals = np.zeros(len(data)) if data.accidentals is None else data.accidentals
        self.has_measured_accidentals = data.has_measured_accidentals
        self.accidental_variances = self.accidentals * self.has_measured_accidentals
        self.is_known = not data.analogue or data.errors is not None
        self.errors = data.errors if self.is_known else np.full(len(data), data.counts.mean())
        self.bits = np.zeros((len(data), 0))
        if data.fit_efficiencies:
            self.bits = data.list_detector_indicators().astype(float)
        self.prior_weight = (
            (1 if self.is_known else _NOMINAL_PRECISION) / LOG_RATIO_PRIOR_ERROR
        ) ** 2
        self.groups = self._assign_rates(data)
        self.parameter_count = int(self.groups.max()) + 1 + self.bits.shape[1]
        self._has_closed_form = not data.fit_efficiencies and (
            data.analogue or not self.accidentals.any()
        )

    def _assign_rates(self, data: ProjectorData) -> NDArray[np.intp]:
        """Give each setting its own rate if it has all its outcomes, as `Counts` do.

        That cancels source drift between settings, provided that each has a significant total.
        One subsystem has no degrees of freedom left for a fitted precision or ratio. Only the
        totals determine the ratios for a product state, so they are used if intensities are known.
        """
        groups = np.unique(data.basis_keys, return_inverse=True)[1]
        needs_totals = data.n == 1 and (data.fit_efficiencies or not self.is_known)
        needs_totals |= data.fit_efficiencies and data.intensities is not None
        totals = np.bincount(groups, self.counts - self.accidentals)
        noise = 0 if data.analogue else np.sqrt(np.bincount(groups, self.counts))
        if data.has_all_outcomes and not needs_totals and (totals > noise).all():
            return groups
        return np.zeros(len(data), np.intp)

    def sum_by_rate(self, values: Vector) -> Vector:
        """Return, for each projector, the sum of ``values`` over the projectors with its rate."""
        return np.bincount(self.groups, values)[self.groups]

    def estimate_count_variances(self) -> Vector:
        """Return the variance of each background-subtracted count, from the counts themselves."""
        if self.errors is not None:
            return self.errors**2
        return self.counts + _PSEUDO_COUNT / len(self.counts) + self.accidental_variances

    def center_bits(self, weights: Vector) -> Vector:
        """Return `bits` minus their weighted mean over the projectors with the same rate."""
        sums = [self.sum_by_rate(weights * column) for column in self.bits.T]
        return self.bits - (np.reshape(sums, self.bits.T.shape) / self.sum_by_rate(weights)).T

    def evaluate_signal(self, signal: Vector) -> Comparison:
        """Evaluate the loss of each projector for its expected ``signal``."""
        counts, background = self.counts, self.accidentals
        if self.errors is not None:
            precisions, residuals = self.errors**-2, signal + background - counts
            derivatives = precisions * residuals
            return Comparison(
                signal, background, derivatives * residuals / 2, derivatives, precisions
            )
        losses, variances = np.zeros(len(signal)), signal + background
        if self.has_measured_accidentals:
            # The count and its accidentals are both Poisson; this background maximizes both.
            half = (counts + self.accidentals) / 4 - signal / 2
            background = half + np.sqrt(half**2 + self.accidentals * signal / 2)
            losses, variances = (
                evaluate_poisson(background, self.accidentals, 1.0)[0],
                signal + 2 * background,
            )
        terms, derivatives = evaluate_poisson(signal + background, counts, 1.0)
        precisions = 1 / np.maximum(variances, MIN_MEAN)
        return Comparison(signal, background, losses + terms, derivatives, precisions)

    def fit_nuisance(self, probabilities: Vector) -> tuple[Comparison, float]:
        """Maximize the likelihood over the rates and ratios, for positive ``probabilities``.

        Returns:
            The comparison at the maximum, and the prior's loss.
        """
        signal = self.exposures * probabilities
        weights = 1.0 if self.errors is None else signal / self.errors**2
        total = self.sum_by_rate(weights * (self.counts - self.accidentals))
        scale = self.sum_by_rate(weights * abs(self.counts))
        signal *= np.maximum(total, 1e-6 * scale) / self.sum_by_rate(weights * signal)
        fit, log_ratios = self.evaluate_signal(signal), np.zeros(self.bits.shape[1])
        for _ in range(0 if self._has_closed_form else _MAX_NEWTON_STEPS):
            gradient = fit.signal * fit.derivatives
            # The larger of the expected and the observed curvature, so that no step overshoots.
            curvature = fit.signal**2 * fit.precisions + 1e-300
            background_fraction = 1 - (self.errors is None) * fit.signal * fit.precisions
            curvature += np.maximum(gradient * background_fraction, 0)
            step = -self.sum_by_rate(gradient) / self.sum_by_rate(curvature)
            ratio_step = log_ratios
            if len(log_ratios):
                centered = self.center_bits(curvature)
                hessian = (centered.T * curvature) @ centered
                hessian += self.prior_weight * np.eye(len(log_ratios))
                ratio_gradient = gradient @ centered + self.prior_weight * log_ratios
                ratio_step = -np.linalg.solve(hessian, ratio_gradient)
                step += centered @ ratio_step
            if curvature @ step**2 < _NEWTON_TOLERANCE * self.prior_weight:
                break
            damping = 1 / max(1.0, abs(step).max())
            log_ratios = log_ratios + damping * ratio_step
            fit = self.evaluate_signal(fit.signal * np.exp(damping * step))
        return fit, self.prior_weight * float(log_ratios @ log_ratios) / 2
