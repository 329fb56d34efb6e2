"""Step size limits that keep momentum methods stable under stale gradients."""

import math
from collections import deque

import numpy as np
from numpy.typing import NDArray

from .arrays import (
    Array,
    compute_inner_product,
    from_host,
    get_namespace,
    to_host,
    view_as_real,
    view_like,
)

# On a quadratic of curvature λ, the heavy ball with delay τ is stable for αλτ/(1 − β) below a
# bound that lies between about 1 and π/2. `benchmarks.optimizers.inertia` measures this margin.
_STABILITY_MARGIN = 0.75
# The curvature is averaged over this many times τ + 1 steps.
_AVERAGING_WINDOWS = 4
_MAX_DIRECTION_COUNT = 16
# The factor on the second moment of earlier gradients at each update of the principal directions.
_MOMENT_DECAY = 0.5
# A squared norm below this fraction of the largest is inaccurate in single precision.
_MIN_RELATIVE_SQUARED_NORM = 1e-4
# The maximum linearly predicted decrease of a positive loss in τ steps, relative to that loss.
_MAX_RELATIVE_DECREASE = 0.25
# In that bound the loss counts as at least this fraction of the first, so that it can pass 0.
_MIN_RELATIVE_LOSS = 0.05
# The weight of the latest update in the moving average from which that decrease is predicted.
_UPDATE_WEIGHT = 0.2


class DelayStepLimiter:
    """Scales the gradient so that ``αλτ/(1 − β) ≤ 0.75``, with λ estimated along the path.

    λ is the ratio of exponential moving averages of ``⟨Δg, Δx⟩`` and ``‖Δx‖²``, where Δ compares a
    gradient with one up to τ steps earlier. The later point was fixed before the earlier gradient
    was applied, so minibatch noise does not bias the estimate, and it needs no extra evaluation.
    An unstable mode dominates Δx as it grows, which raises λ to that mode's curvature.

    A network's curvature is high in only a few directions, which also dominate its gradients. Each
    principal direction of the recent gradients therefore has its own λ and scale, and their
    orthogonal complement has one more.

    The estimates lag a rising curvature, so two further limits apply: the scale rises quadratically
    from 0 to 1 over the first 2(τ + 1) steps, and the predicted decrease of a positive loss is
    at most that loss in one step, and a quarter of it in τ steps. The limiter stores τ points, τ
    gradients and up to 16 directions.

    Args:
        mean_delay: τ, which is at least 1.
        x: The initial point.
    """

    def __init__(self, mean_delay: int, x: Array) -> None:
        self._mean_delay, self._step_count, self._first_loss = mean_delay, 0, 0.0
        self._history: deque[tuple[Array, Array]] = deque(maxlen=mean_delay)
        self._decay = 1 - 1 / (_AVERAGING_WINDOWS * (mean_delay + 1))
        self._directions, self._moments = view_as_real(x)[None][:0], np.zeros(0)
        self._mean_update = 0 * view_as_real(x)
        # The moving sums of ΔgΔxᵀ and ΔxΔxᵀ in the directions, and their traces in the complement.
        self._direction_sums, self._complement_sums = np.zeros((2, 0, 0)), np.zeros(2)

    def record_gradient(self, point: Array, gradient: Array, delay: int) -> None:
        """Update the curvatures with a copy of ``gradient``, evaluated at ``point``.

        ``delay`` is the age of ``point`` in steps.
        """
        point, gradient = view_as_real(point), view_as_real(gradient)
        if lag := min(delay, len(self._history)):
            earlier_point, earlier_gradient = self._history[-lag]
            changes = gradient - earlier_gradient, point - earlier_point
            coordinates = np.array([self._project_vector(change) for change in changes])
            totals = np.array([compute_inner_product(change, changes[1]) for change in changes])
            remainders = totals - coordinates @ coordinates[1]
            self._direction_sums *= self._decay
            self._direction_sums += coordinates[:, :, None] * coordinates[1]
            self._complement_sums *= self._decay
            if remainders[1] > _MIN_RELATIVE_SQUARED_NORM * totals[1]:
                self._complement_sums += remainders
        self._history.append((point, 1 * gradient))
        self._step_count += 1

    def compute_scale(self, effective_step: float) -> float:
        """Return the factor in (0, 1] outside the directions; ``effective_step`` is α/(1 − β)."""
        return float(self._compute_limits(self._complement_sums, effective_step, 1.0))

    def precondition_gradient(self, gradient: Array, loss: float, effective_step: float) -> Array:
        """Return the last recorded ``gradient`` with each direction scaled, as a new array.

        Only this method creates directions, so without calls to it `compute_scale` covers the
        entire space.
        """
        vector, scale = view_as_real(gradient), self.compute_scale(effective_step)
        limits = self._compute_limits(self._direction_sums.diagonal(0, 1, 2), effective_step, scale)
        corrections = (limits - scale) * self._project_vector(vector)
        result = scale * vector + from_host(corrections, vector) @ self._directions
        self._first_loss = self._first_loss or loss
        # Minibatch noise counts in one step only, so the mean excludes this gradient.
        derivative = compute_inner_product(self._mean_update, vector)
        decrease = effective_step * max(
            compute_inner_product(result, vector),
            self._mean_delay * derivative / _MAX_RELATIVE_DECREASE,
        )
        self._mean_update += _UPDATE_WEIGHT * (result - self._mean_update)
        max_decrease = max(loss, _MIN_RELATIVE_LOSS * self._first_loss)
        if loss > 0 and decrease > max_decrease:
            result *= max_decrease / decrease
        if self._step_count % self._mean_delay == 0:
            self._update_directions()
        return view_like(result, gradient)

    def _project_vector(self, vector: Array) -> NDArray[np.float64]:
        return to_host(self._directions @ vector).astype(float)

    def _compute_limits(
        self, sums: NDArray[np.float64], step: float, default: float
    ) -> NDArray[np.float64]:
        """Return the stable scales for the moving ``sums``; ``default`` where λ is not positive."""
        products, squared_distances = sums
        is_positive = (products > 0) & (products < math.inf) & (squared_distances > 0)
        limits = np.full_like(products, default)
        numerators = _STABILITY_MARGIN / (step * self._mean_delay) * squared_distances
        np.divide(numerators, products, out=limits, where=is_positive)
        return np.minimum(limits, min(1.0, self._step_count / (2 * (self._mean_delay + 1))) ** 2)

    def _update_directions(self) -> None:
        """Add the last τ gradients to the low-rank second moment, and truncate it again."""
        previous = self._directions
        weights = from_host(np.sqrt(_MOMENT_DECAY * self._moments), previous)
        gradients = (gradient[None] for _, gradient in self._history)
        rows = get_namespace(previous).concat([weights[:, None] * previous, *gradients])
        if not np.isfinite(gram := to_host(rows @ rows.T).astype(float)).all():
            return
        values, vectors = np.linalg.eigh(gram)
        is_accurate = values > max(_MIN_RELATIVE_SQUARED_NORM * values[-1], 1e-30)
        indices = np.flatnonzero(is_accurate)[-min(_MAX_DIRECTION_COUNT, self._mean_delay) :]
        self._moments = values[indices]
        self._directions = from_host((vectors[:, indices] / np.sqrt(self._moments)).T, rows) @ rows
        rotation = to_host(self._directions @ previous.T)
        self._direction_sums = rotation @ self._direction_sums @ rotation.T
