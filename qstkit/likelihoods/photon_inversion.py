"""Linear inversion of `ProjectorData`, with the derivatives that its intervals need."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from qstkit.data import ProjectorData
from qstkit.likelihoods.frames import DenseFrame, Frame, Matrix, create_frame
from qstkit.likelihoods.photon_noise import LOG_RATIO_PRIOR_ERROR, PhotonNoise, Vector

_MAX_STEPS, _TOLERANCE = 30, 1e-9


class Linearization(NamedTuple):
    """An estimate to first order in the noise.

    Attributes:
        value: The estimate.
        gradient: Its derivative with respect to each count, shape (m,).
        prior_variance: The variance from efficiency ratios that the data leave undetermined.
    """

    value: float
    gradient: Vector
    prior_variance: float


class PhotonInversion:
    """Weighted least squares from corrected counts to a density matrix.

    The weights are the inverse variances of the maximally mixed state. They do not depend on
    the individual counts, which would bias the estimate of a nearly pure state.
    """

    def __init__(self, data: ProjectorData, noise: PhotonNoise) -> None:
        self._data, self._noise, self._dimension = data, noise, data.effects.d
        self._corrected = (data.counts - noise.accidentals) / noise.exposures
        signal = noise.exposures * self._compute_rates(self._corrected)
        variances = signal / self._dimension + noise.accidentals + noise.accidental_variances
        self._weights = signal**2 / (variances if noise.errors is None else noise.errors**2)

    def _compute_rates(self, corrected: Vector) -> Vector:
        """Return the rate of each projector at which the mean probability is 1/d."""
        sum_by_rate = self._noise.sum_by_rate
        totals = np.maximum(sum_by_rate(corrected), 1e-3 * sum_by_rate(abs(corrected)))
        return totals * self._dimension / sum_by_rate(np.ones(len(corrected)))

    @cached_property
    def frame(self) -> Frame | None:
        """The inversion of the projectors; None unless they are known to be complete."""
        if len(self._data) < self._dimension**2:
            return None
        # The ratios' normal equations need the frame to have exactly these weights.
        create = DenseFrame if self._data.fit_efficiencies else create_frame
        frame = create(self._data.effects, self._weights[:, None])
        return frame if frame is not None and frame.rank == self._dimension**2 else None

    def _project_probabilities(self, probabilities: Vector) -> Vector:
        assert self.frame is not None
        return self.frame.project_probabilities(probabilities[:, None])[:, 0]

    def _compute_scores(self, observable: Matrix) -> Vector:
        assert self.frame is not None
        return self.frame.compute_scores(observable)[0][:, 0]

    @cached_property
    def _trace_scores(self) -> Vector:
        return self._compute_scores(np.eye(self._dimension, dtype=complex))

    def _normalize_counts(self, log_ratios: Vector) -> tuple[Vector, Vector]:
        """Return the observed probabilities, and the count that probability 1 stands for."""
        efficiencies = np.exp(self._noise.bits @ log_ratios)
        rates = self._compute_rates(corrected := self._corrected / efficiencies)
        return corrected / rates, rates * efficiencies * self._noise.exposures

    def _linearize_ratios(self, probabilities: Vector) -> tuple[Vector, Vector, Vector]:
        """Return ∂probabilities/∂log_ratios, its weighted residual, and the ratios' covariance."""
        fitted = self._project_probabilities(probabilities)
        jacobian = -fitted[:, None] * self._noise.center_bits(fitted)
        residual = jacobian - np.transpose(
            [self._project_probabilities(column) for column in jacobian.T]
        )
        weighted = residual.T * self._weights
        prior = self._noise.prior_weight * np.eye(jacobian.shape[1])
        return jacobian, weighted, np.linalg.inv(weighted @ residual + prior)

    @cached_property
    def log_ratios(self) -> Vector:
        """For each detector, the fitted log of its efficiency over that of its outcome 0."""
        log_ratios = np.zeros(self._noise.bits.shape[1])
        for _ in range(_MAX_STEPS if len(log_ratios) and self.frame is not None else 0):
            probabilities = self._normalize_counts(log_ratios)[0]
            _, weighted, covariance = self._linearize_ratios(probabilities)
            step = -covariance @ (weighted @ probabilities + self._noise.prior_weight * log_ratios)
            log_ratios += np.clip(step, -0.3, 0.3)
            if abs(step).max() < _TOLERANCE:
                break
        return log_ratios

    @cached_property
    def probabilities(self) -> Vector:
        """The observed probability of each projector, up to a common factor; shape (m,)."""
        return self._normalize_counts(self.log_ratios)[0]

    def compute_density_matrix(self) -> Matrix:
        """Return the estimate of the state, which need not be positive; shape (d, d)."""
        assert self.frame is not None
        matrix = self.frame.invert_probabilities(self.probabilities[:, None])
        return matrix / np.trace(matrix).real

    def linearize_expectation(self, observable: Matrix) -> Linearization:
        """Estimate the expectation value of a Hermitian matrix, shape (d, d)."""
        scores, trace = self._compute_scores(observable), self._trace_scores @ self.probabilities
        value = float(scores @ self.probabilities / trace)
        gradient = (scores - value * self._trace_scores) / trace
        return self._propagate_gradient(value, gradient, np.zeros(len(self.log_ratios)))

    def linearize_log_ratio(self, detector: int) -> Linearization:
        """Estimate one element of `log_ratios`."""
        unit = np.eye(len(self.log_ratios))[detector]
        return self._propagate_gradient(self.log_ratios[detector], np.zeros(len(self._data)), unit)

    def _propagate_gradient(
        self, value: float, gradient: Vector, ratio_gradient: Vector
    ) -> Linearization:
        """Apply the chain rule from the probabilities and the log ratios to the counts."""
        noise, (probabilities, scales) = self._noise, self._normalize_counts(self.log_ratios)
        prior_variance = 0.0
        if len(ratio_gradient):
            jacobian, weighted, covariance = self._linearize_ratios(probabilities)
            response = (ratio_gradient + gradient @ jacobian) @ covariance
            gradient = gradient - response @ weighted
            prior_variance = (noise.prior_weight * LOG_RATIO_PRIOR_ERROR) ** 2 * sum(response**2)
        mean = noise.sum_by_rate(gradient * probabilities) / noise.sum_by_rate(probabilities)
        return Linearization(float(value), (gradient - mean) / scales, float(prior_variance))
