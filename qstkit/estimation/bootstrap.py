"""A parametric bootstrap for functions of the state that depend on its small eigenvalues.

The bias of a high-rank maximum-likelihood fit depends on the eigenvalues that lie below the noise,
which the data leave open. If they are zero, noise adds rank and the fit is too mixed. If they are
spread evenly, noise separates them and the fit is too pure. The bias is therefore simulated under
both hypotheses, and the interval spans both corrected values.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qstkit.estimation.estimate import Z95, Estimate
from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers.initialization import resize_rank
from qstkit.solvers.small_systems import refit_states
from qstkit.states import LowRankState

type Quantity = Callable[[LowRankState], float]

# These three are calibrated by `benchmarks.coverage`. Eigenvalues are unresolved up to this
# multiple of the noise level √(d/N).
_RESOLUTION = 1.4
# The refits' variance is raised by this factor, since it grows with eigenvalues that a fit misses.
_VARIANCE_FACTOR = 1.4
# Measurements resolve some spectra worse than an even one, unless there is only one small
# eigenvalue. The interval extends past that hypothesis by 1 − 2/d times the difference between the
# two corrected values, up to this many half-widths.
_MAXIMUM_EXTRAPOLATION = 3
# The loss of log-likelihood at the end of a 95% profile interval.
LIKELIHOOD_TOLERANCE = 2.0
# Up to this dimension, each unresolved eigenvalue is also raised on its own.
_MAXIMUM_PROFILE_DIMENSION = 8
# The refits under each hypothesis: a limit on values times columns times refits, and a range.
_WORKLOAD, _MINIMUM_REFITS, _MAXIMUM_REFITS = 2**19, 3, 24


@dataclass(frozen=True)
class Bootstrap:
    """Refits of data simulated under two hypotheses about the unresolved eigenvalues.

    Attributes:
        fit: The high-rank maximum-likelihood fit of the real data.
        hypotheses: That fit with its unresolved eigenvalues removed, and spread evenly.
        refits: For each hypothesis, fits of the same rank to data simulated from it.
        perturbations: ``fit`` with unresolved eigenvalues raised as far as the likelihood allows.
            Where no error was observed the refits show none either, yet some may be present.
        variance_scale: The factor on the refits' variance, for data that fit poorly.
    """

    fit: LowRankState
    hypotheses: tuple[LowRankState, LowRankState]
    refits: list[list[LowRankState]]
    perturbations: list[LowRankState]
    variance_scale: float

    @classmethod
    def simulate_refits(
        cls,
        likelihood: FactorLikelihood,
        fit: LowRankState,
        variance_scale: float,
        rng: np.random.Generator,
    ) -> Bootstrap:
        """Simulate and refit the data of ``likelihood`` under both hypotheses.

        Args:
            likelihood: The data.
            fit: Their maximum-likelihood fit, at a rank above the one that they support.
            variance_scale: The noise variance over the one that ``likelihood`` assumes.
            rng: Draws the data and the refits' starts.
        """
        noise_level = _RESOLUTION * (likelihood.d * variance_scale / likelihood.information) ** 0.5
        resolved = fit.weights >= min(noise_level, fit.weights[0])
        truncated = LowRankState.from_factor(
            fit.factor[:, resolved], fit.floor * (fit.floor > noise_level * likelihood.d)
        )
        hypotheses = truncated, fit.shrink_eigenvalues(noise_level)
        noise_variance = 1.0 if likelihood.noise_known else min(variance_scale, 1.0)

        def simulate_problem(state: LowRankState) -> tuple[FactorLikelihood, LowRankState]:
            data = likelihood.simulate_data(state, rng, noise_variance)
            return data, resize_rank(state, fit.rank, rng)

        count = np.clip(_WORKLOAD // (likelihood.size * fit.rank), _MINIMUM_REFITS, _MAXIMUM_REFITS)
        refits = [
            refit_states(map(simulate_problem, [state] * count), "bootstrap")
            for state in hypotheses
        ]
        tolerance = LIKELIHOOD_TOLERANCE * variance_scale
        perturbations = _raise_small_eigenvalues(likelihood, fit, noise_level, tolerance)
        scale = variance_scale if likelihood.noise_known else 1.0
        return cls(fit, hypotheses, refits, perturbations, scale)

    def estimate_quantity(
        self, quantity: Quantity, extremes: Sequence[LowRankState] = ()
    ) -> Estimate:
        """Return the bias-corrected estimate; its ``error`` is the interval's width over 2·1.96.

        ``extremes`` are further `perturbations`, which were found for this ``quantity``.
        """
        draws = np.array([[quantity(state) for state in refits] for refits in self.refits])
        biases = draws.mean(axis=1) - [quantity(state) for state in self.hypotheses]
        truncated, spread = quantity(self.fit) - biases
        count = draws.shape[1]
        variance = _VARIANCE_FACTOR * self.variance_scale * draws.var(axis=1, ddof=1).mean()
        variance *= 1 + 1 / count
        half_width = Estimate.from_variance(0.0, variance, degrees_of_freedom=2 * count - 2).high
        limit = _MAXIMUM_EXTRAPOLATION * half_width
        extrapolation = np.clip((spread - truncated) * (1 - 2 / self.fit.d), -limit, limit)
        centres = truncated, spread + extrapolation
        fitted = quantity(self.fit)
        shifts = np.array([0, *(quantity(s) - fitted for s in (*self.perturbations, *extremes))])
        low = min(centres) - np.hypot(half_width, shifts.min())
        high = max(centres) + np.hypot(half_width, shifts.max())
        value = (truncated + spread) / 2
        return Estimate(float(value), float(low), float(high), float(high - low) / (2 * Z95))


def _raise_small_eigenvalues(
    likelihood: FactorLikelihood, fit: LowRankState, noise_level: float, tolerance: float
) -> list[LowRankState]:
    """Return mixtures of ``fit`` with white noise, and with its unresolved eigenvectors.

    Each has the largest weight, within a factor of √2, that costs at most ``tolerance``.
    """
    directions = [LowRankState(np.zeros((likelihood.d, 1), complex), 1.0)]
    if likelihood.d <= _MAXIMUM_PROFILE_DIMENSION:
        values, vectors = np.linalg.eigh(fit.to_matrix())
        directions += [
            LowRankState(vector[:, None], 0.0) for vector in vectors.T[values < noise_level]
        ]
    limit, weights = likelihood.compute_loss(fit) + tolerance, 0.5 ** np.arange(60, 0, -0.5)
    return [find_largest_mixture(likelihood, fit, each, weights, limit) for each in directions]


def find_largest_mixture(
    likelihood: FactorLikelihood,
    fit: LowRankState,
    direction: LowRankState,
    weights: NDArray[np.floating],
    limit: float,
) -> LowRankState:
    """Mix ``direction`` into ``fit``, with the last of ``weights`` whose loss is within ``limit``.

    The ``weights`` increase; the first applies if none is within the limit.
    """

    def mix_direction(weight: float) -> LowRankState:
        return LowRankState.from_mixture([fit, direction], [1 - weight, weight]).compress_columns()

    # The loss is convex in the weight, so it crosses the limit once.
    count = bisect.bisect(
        weights, limit, key=lambda weight: likelihood.compute_loss(mix_direction(weight))
    )
    return mix_direction(weights[max(count - 1, 0)])
