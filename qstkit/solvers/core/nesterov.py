"""Projected gradient descent with Nesterov's momentum."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .arrays import Array, add_scaled, compute_inner_product, compute_squared_norm, get_epsilon
from .checks import (
    DECAY_FACTOR,
    POSITIVE,
    validate_fields,
)
from .objective import Iterates, Objective
from .results import Diverged, Divergence, DivergenceCause


@dataclass(frozen=True)
class Nesterov:
    """The update ``x⁺ = project(z − step·∇f(z))``, ``z⁺ = x⁺ + momentum·(x⁺ − x)``.

    Attributes:
        step: The step size; with ``backtrack``, the largest one tried.
        momentum: The momentum, in [0, 1); 0 is gradient descent.
        project: Maps a point onto a convex feasible set, and may do so in place.
        backtrack: Make the loss monotone, which requires a full batch. An increase restarts the
            momentum. An increase without momentum, or along a direction whose curvature makes
            momentum unstable, also halves the step size. z is then projected too, and is the
            reported iterate. The run converges when no step that changes z decreases the loss.

    Raises:
        ValueError: If an option is out of range.
    """

    step: float
    momentum: float = 0.75
    project: Callable[[Array], Array] | None = None
    backtrack: bool = False

    def __post_init__(self) -> None:
        validate_fields(self, step=POSITIVE, momentum=DECAY_FACTOR)

    def generate_iterates(self, objective: Objective, x: Array) -> Iterates:
        """Yield the iterates after ``x``; see `Method.generate_iterates`."""
        if self.backtrack:
            return self._generate_monotone(objective, x)
        return self._generate_fixed_step(objective, x)

    def _project_point(self, x: Array) -> Array:
        return x if self.project is None else self.project(x)

    def _generate_fixed_step(self, objective: Objective, x: Array) -> Iterates:
        z = x
        while True:
            loss, gradient = objective.draw_batch()(z)
            previous, x = x, self._project_point(add_scaled(z, -self.step, gradient))
            yield x, loss
            z = add_scaled(x, self.momentum, x - previous) if self.momentum else x

    def _generate_monotone(self, objective: Objective, x: Array) -> Iterates:
        objective.require_full_batch("Nesterov with backtrack=True")
        step, epsilon = self.step, get_epsilon(x)
        z = x = self._project_point(x)
        loss, gradient = objective.evaluate_with_loss(z)
        if not math.isfinite(loss):
            raise Diverged(Divergence(DivergenceCause.NONFINITE_INITIAL_LOSS))
        while True:
            # Rounding in the loss must not count as an increase: halving the step is permanent.
            max_loss = loss + 4 * epsilon * abs(loss)
            update = -step * gradient
            previous, x = x, self._project_point(z + update)
            trial = x
            if self.momentum:
                trial = self._project_point(add_scaled(x, self.momentum, x - previous))
            loss, gradient = objective.evaluate_with_loss(trial)
            while not loss <= max_loss:
                if trial is x or _is_momentum_unstable(trial - z, update, step * (loss - max_loss)):
                    squared_length = compute_squared_norm(update)
                    if not math.isfinite(squared_length):
                        raise Diverged(Divergence(DivergenceCause.NONFINITE_GRADIENT))
                    if squared_length <= epsilon**2 * compute_squared_norm(z):
                        if math.isfinite(loss):
                            return
                        raise Diverged(Divergence(DivergenceCause.NONFINITE_LINE_SEARCH))
                    step, update = step / 2, update / 2
                    x = self._project_point(z + update)
                trial = x
                loss, gradient = objective.evaluate_with_loss(trial)
            z = trial
            objective.commit_buffers()
            yield z, loss


def _is_momentum_unstable(displacement: Array, update: Array, scaled_increase: float) -> bool:
    """Return whether step × curvature along ``displacement`` exceeds momentum's limit of 4/3.

    Gradient descent is stable up to 2, so between the two limits every step would restart.
    """
    scaled_curvature = 2 * (scaled_increase + compute_inner_product(update, displacement))
    return 4 / 3 * compute_squared_norm(displacement) < scaled_curvature < math.inf
