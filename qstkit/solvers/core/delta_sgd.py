"""Δ-SGD, whose step size adapts to the local smoothness of the loss."""

import itertools
import math
from dataclasses import dataclass

from .arrays import Array, add_scaled, compute_inner_product, compute_squared_norm, get_epsilon
from .checks import NONNEGATIVE, POSITIVE, validate_fields
from .objective import Iterates, Objective

_PROBE_LENGTH = 1e-3
# A checked step must achieve this fraction of the linearly predicted decrease. A smaller fraction
# accepts steps that saturate a cross-entropy loss, and a larger one shortens stable steps.
# `benchmarks.optimizers.federated` measures the result on CNNs, ResNets and DistilBERT.
_ARMIJO_FRACTION = 0.1
_MAX_HALVINGS = 60
# At a stationary point only the growth term limits the step size, which must not overflow.
_MAX_STEP = 1e30


@dataclass(frozen=True)
class DeltaSGD:
    """SGD whose step size adapts to the local smoothness, for federated clients.

    The step size is ``η_k = min(γ‖x_k − x_{k−1}‖ / (2‖g(x_k) − g(x_{k−1})‖), G·η_{k−1})``, with
    ``G = sqrt(1 + δθ_{k−1})`` and ``θ_k = η_k / η_{k−1}``. Both gradients are evaluated on the
    current minibatch, so a step after the first costs two, or one on a full batch. A federated
    client restarts from η₀ in each round. The published method is
    ``DeltaSGD(gamma=2, backtrack=False)``.

    Attributes:
        step: The first step size η₀; with ``backtrack``, the largest one tried.
        theta: The first ratio θ₀, which is at least 0.
        gamma: γ. On a quadratic of curvature L the step size is γ/(2L), which is stable for γ < 4.
        delta: δ, which is at least 0 and limits the growth of the step size.
        probe: Limit η₀ by the smoothness over a displacement of length 0.001, at the cost of one
            gradient. This is more conservative than ``backtrack``, and slows most networks.
        backtrack: Halve η until the step decreases its minibatch's loss by ``0.1·η‖g‖²``, at the
            cost of one gradient for each trial. This applies to the first step, and to any with
            ``η‖g‖² > 2|loss|``, which would pass the minimum of a nonnegative quadratic. If the
            problem returns no loss, the trapezoid rule estimates the first step's decrease.
            Without it, a step far above 2/L saturates a cross-entropy loss, and the gradients then
            underestimate L, so the next steps are too long as well.

    Raises:
        ValueError: If an option is out of range.
    """

    step: float = 0.2
    theta: float = 1.0
    gamma: float = 3.0
    delta: float = 0.1
    probe: bool = False
    backtrack: bool = True

    def __post_init__(self) -> None:
        validate_fields(self, step=POSITIVE, theta=NONNEGATIVE, gamma=POSITIVE, delta=NONNEGATIVE)

    def generate_iterates(self, objective: Objective, x: Array) -> Iterates:
        """Yield the iterates after ``x``; see `Method.generate_iterates`."""
        step, theta, is_full_batch = self.step, self.theta, objective.steps_per_epoch == 1
        loss, gradient = objective.draw_batch()(x)
        for step_index in itertools.count():
            squared_norm = compute_squared_norm(gradient)
            is_first = step_index == 0
            may_overshoot = loss is not None and step * squared_norm > 2 * abs(loss)
            if 0 < squared_norm < math.inf:
                if self.probe and is_first:
                    gradient = _retain_gradient(objective, gradient)
                    probe_point = add_scaled(x, -_PROBE_LENGTH / math.sqrt(squared_norm), gradient)
                    change = objective(probe_point)[1] - gradient
                    step = min(step, self._compute_smoothness_step(_PROBE_LENGTH, change))
                if self.backtrack and (is_first or may_overshoot):
                    gradient = _retain_gradient(objective, gradient)
                    step = _backtrack_step(objective, x, loss, gradient, step)
            distance = step * math.sqrt(squared_norm)
            buffer = None if is_full_batch else objective.get_reusable_buffer(gradient)
            previous, x = x, add_scaled(x, -step, gradient, buffer)
            yield x, loss
            objective.draw_batch()
            change = _retain_gradient(
                objective, gradient if is_full_batch else objective(previous)[1]
            )
            del previous
            loss, gradient = objective(x)
            change -= gradient
            max_growth = math.sqrt(1 + self.delta * theta)
            theta = min(max_growth, self._compute_smoothness_step(distance, change) / step)
            del change
            step = min(step * theta, _MAX_STEP)

    def _compute_smoothness_step(self, distance: float, gradient_change: Array) -> float:
        norm = math.sqrt(compute_squared_norm(gradient_change))
        return self.gamma * distance / (2 * norm) if distance and 0 < norm < math.inf else math.inf


def _retain_gradient(objective: Objective, gradient: Array) -> Array:
    """Return ``gradient``, copied if the next evaluation may overwrite it."""
    return 1 * gradient if objective.get_reusable_buffer(gradient) is None else gradient


def _backtrack_step(
    objective: Objective, x: Array, loss: float | None, gradient: Array, max_step: float
) -> float:
    """Return the largest ``max_step / 2**k`` that meets Armijo's condition on this minibatch.

    If none does before the decrease falls below the rounding error of ``loss``, as at a minimum or
    at a nondifferentiable point, return ``max_step``: the step size would recover only slowly.
    """
    squared_norm, step = compute_squared_norm(gradient), max_step
    for _ in range(_MAX_HALVINGS):
        if step * squared_norm <= get_epsilon(x) * abs(loss or 0.0):
            break
        trial_loss, trial_gradient = objective(add_scaled(x, -step, gradient))
        if loss is None or trial_loss is None:
            decrease = step * (squared_norm + compute_inner_product(gradient, trial_gradient)) / 2
        else:
            decrease = loss - trial_loss
        if decrease >= _ARMIJO_FRACTION * step * squared_norm:
            return step
        step /= 2
    return max_step
