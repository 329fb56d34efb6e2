"""The likelihood of single projectors, maximized over rates and efficiency ratios."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qstkit.data import KetProjections, ProjectorData
from qstkit.data.effects import Effects
from qstkit.data.parities import find_sorted_indices
from qstkit.kernels import Array, to_host
from qstkit.kernels.devices import VALUES_PER_CELL
from qstkit.likelihoods.base import DevianceStatistics, FitContext, Resources
from qstkit.likelihoods.deviance import compute_deviance
from qstkit.likelihoods.effect_operators import Amplitudes, OperatorSelector
from qstkit.likelihoods.factor import BatchLoss, FactorLikelihood, LeastSquaresTerms
from qstkit.likelihoods.photon_inversion import PhotonInversion
from qstkit.likelihoods.photon_noise import Comparison, PhotonNoise, Vector
from qstkit.likelihoods.registry import register_likelihood
from qstkit.states import LowRankState

# Up to this many entries, minibatches slice dense kets instead of multiplying out their factors.
_MAX_EXPANDED_KET_SIZE = 2**22


@register_likelihood(KetProjections)
class ProjectorLikelihood(FactorLikelihood):
    """Poisson counts or Gaussian readings of projectors; see `PhotonNoise`.

    If the precision of readings is unknown, their standard error is taken as the mean reading.

    Under MPI a rank's operator has only its shard's rows of d amplitudes. The rates couple all
    projectors, so every rank fits them to all the counts, which take one number for each row.

    Attributes:
        noise: The noise model of all the projectors.
    """

    data: ProjectorData
    is_invertible = True

    def __init__(self, data: ProjectorData, fit_context: FitContext) -> None:
        super().__init__(data, fit_context)
        shards = self.group.allgather(data)
        start = sum(map(len, shards[: self.group.rank]))
        self._all_data, self._rows = (
            data.concatenate(shards) if len(shards) > 1 else data,
            slice(start, start + len(data)),
        )
        self._operator = OperatorSelector(data.effects, self.context)
        self.noise = noise = PhotonNoise(self._all_data)
        self.noise_known = noise.is_known
        # The estimate of an unknown noise level uses the redundant projectors too.
        maximum_size = self.d**2 - 1 if noise.is_known else self.row_count
        self.size = max(1, min(self.row_count - noise.parameter_count, maximum_size))
        signal = max(float((noise.counts - noise.accidentals).sum()), 1e-3 * noise.counts.sum())
        if noise.errors is None:
            self.information = signal
        else:
            self.information = (signal / float(np.median(noise.errors))) ** 2 / self.row_count

    @classmethod
    def estimate_resources(cls, data: ProjectorData) -> Resources:
        """See `Likelihood`."""
        return Resources(round(len(data) / VALUES_PER_CELL), 4 * len(data) * data.effects.d)

    @cached_property
    def inversion(self) -> PhotonInversion:
        """The linear inversion of all the projectors."""
        return PhotonInversion(self._all_data, self.noise)

    @cached_property
    def complete(self) -> bool:  # type: ignore[override]
        """See `Likelihood`."""
        return self.inversion.frame is not None

    @cached_property
    def _observed_fractions(self) -> Vector:
        return self.inversion.probabilities / self.inversion.probabilities.sum()

    def _predict_probabilities(self, factor: Array, floor: float) -> tuple[Amplitudes, Vector]:
        """Return this shard's amplitudes, and the probabilities of all the projectors."""
        probabilities = np.zeros(self.row_count)
        probabilities[self._rows], amplitudes = _predict_rows(self._operator, factor, floor)
        return amplitudes, self.group.sum_array(probabilities)

    def _pull_back(
        self, derivatives: Vector, factor: Array, amplitudes: Amplitudes
    ) -> tuple[Array, float]:
        column = self.context.as_real(derivatives[self._rows, None])
        return self._operator.pull_back(column, factor, amplitudes)

    def evaluate_negative_log_likelihood(
        self, factor: Array, floor: float
    ) -> tuple[float, Array, float]:
        """See `Likelihood`."""
        amplitudes, probabilities = self._predict_probabilities(factor, floor)
        fit, prior_loss = self.noise.fit_nuisance(probabilities)
        # The nuisance parameters are at their optimum, so they add nothing to the gradient.
        derivatives = fit.derivatives * fit.signal / probabilities
        loss = float(fit.losses[self._rows].sum()) + prior_loss / self.group.size
        return loss, *self._pull_back(derivatives, factor, amplitudes)

    def evaluate_least_squares(self, factor: Array) -> tuple[float, Array]:
        """Return ``(m/4) Σ (p/Σp − f)²`` for m observed fractions f, and its gradient."""
        floor, rows = 1 - float(self.context.xp.vdot(factor, factor).real), self._rows
        amplitudes, probabilities = self._predict_probabilities(factor, floor)
        fractions = probabilities / probabilities.sum()
        residuals = fractions - self._observed_fractions
        derivatives = self.row_count / 2 * (residuals - residuals @ fractions) / probabilities.sum()
        gradient, floor_derivative = self._pull_back(derivatives, factor, amplitudes)
        loss = self.row_count / 4 * float(residuals[rows] @ residuals[rows])
        return loss, gradient - 2 * floor_derivative * factor

    def create_least_squares_terms(self) -> LeastSquaresTerms:
        """Return a term for each projector. Σp is exact, from the sum of all the projectors."""
        context, count = self.context, self.row_count
        ones, identity = context.as_real(np.ones((len(self.data), 1))), np.eye(self.d)
        shard_sum = to_host(self._operator.apply(ones, context.as_factor(identity)))
        projector_sum = context.as_factor(self.group.sum_array(shard_sum))
        order = np.argsort(keys := self._all_data.row_keys)

        def create_batch_loss(data: ProjectorData) -> BatchLoss:
            effects = data.effects
            if len(effects) * self.d <= _MAX_EXPANDED_KET_SIZE:
                effects = Effects(
                    self.dims, (effects.multiply_tables(),), np.arange(len(data))[:, None]
                )
            rows = order[find_sorted_indices(keys[order], data.row_keys)]
            observed = self._observed_fractions[rows]

            def evaluate_batch(factor: Array, indices: NDArray[np.integer]) -> tuple[float, Array]:
                # This is half the gradient of Σp, in which the floor is 1 − ‖U‖².
                image = projector_sum @ factor - count / self.d * factor
                total = float(context.xp.vdot(factor, image).real) + count / self.d
                floor = 1 - float(context.xp.vdot(factor, factor).real)
                batch = OperatorSelector(effects.take(indices), context)
                probabilities, amplitudes = _predict_rows(batch, factor, floor)
                residuals = probabilities / total - observed[indices]
                scale = count**2 / (4 * len(indices))
                derivatives = 2 * scale * residuals / total
                gradient, floor_derivative = batch.pull_back(
                    context.as_real(derivatives[:, None]), factor, amplitudes
                )
                gradient -= 2 * floor_derivative * factor
                gradient -= 2 * float(derivatives @ probabilities) / total * image
                return scale * float(residuals @ residuals), gradient

            return evaluate_batch

        return LeastSquaresTerms(self.data, count, self.d, create_batch_loss)

    def apply_backprojection(self, vectors: Array) -> Array:
        """See `FactorLikelihood`."""
        weights = self.d * (self._observed_fractions[self._rows] - 1 / self.row_count)
        return self._operator.apply(self.context.as_real(weights[:, None]), vectors)

    def estimate_density_matrix(self) -> Array:
        """Return the weighted least-squares inversion."""
        return self.context.xp.asarray(self.inversion.compute_density_matrix() / self.group.size)

    def _fit_noise_model(self, state: LowRankState) -> Comparison:
        probabilities = self._predict_probabilities(*self.convert_state(state))[1]
        return self.noise.fit_nuisance(np.maximum(probabilities, 1e-30))[0]

    def compute_deviance_statistics(self, state: LowRankState) -> DevianceStatistics:
        """Return the deviance or the χ² of each projector."""
        fit, count = self._fit_noise_model(state), self.row_count
        expected, variance = count - 1.0, 2 * (count - 1.0)
        if not self.data.analogue:
            moments = compute_deviance(1 / fit.precisions[None], self.noise.counts[None])
            _, expected, variance = moments[:, 0]
        other_parameter_count = self.noise.parameter_count - 1  # one rate is already subtracted
        expected = max(expected - other_parameter_count, 0.0)
        variance = max(variance - 2 * other_parameter_count, 2 * expected, 0.1)
        per_row = (np.full(len(self.data), total / count) for total in (expected, variance))
        return DevianceStatistics(2 * fit.losses[self._rows], *per_row)

    def simulate_data(
        self, state: LowRankState, rng: np.random.Generator, noise_variance: float = 1.0
    ) -> Self:
        """Draw the readings again, or the counts with the same total and measured accidentals."""
        fit, data = self._fit_noise_model(state), self._all_data
        means = fit.signal + fit.background
        if self.noise.errors is not None:
            errors = self.noise.errors * (1.0 if self.noise_known else noise_variance**0.5)
            counts = rng.normal(means, errors)
        else:
            if self.noise.has_measured_accidentals:
                data = replace(data, accidentals=rng.poisson(fit.background).astype(float))
            counts = rng.multinomial(np.ceil(data.counts.sum()), means / means.sum()).astype(float)
        data = replace(data, counts=counts)  # type: ignore[call-arg]
        return self.with_data(data.take(self._rows))

    def may_be_conjugation_invariant(self) -> bool:
        """Return True if all projectors are real."""
        return self._all_data.effects.is_real


def _predict_rows(
    operator: OperatorSelector, factor: Array, floor: float
) -> tuple[Vector, Amplitudes]:
    """Return positive probabilities on the host, shape (m,), and the operator's amplitudes."""
    probabilities, amplitudes = operator.predict(factor, floor)
    return to_host(probabilities)[:, 0] + 1e-30, amplitudes
