"""The common stochastic gradient methods. Those that `torch.optim` has match it step for step."""

from collections.abc import Callable
from dataclasses import dataclass

from .arrays import Array, add_scaled, compute_squared_norm, view_as_real, view_like
from .checks import (
    DECAY_FACTOR,
    POSITIVE,
    validate_choice,
    validate_fields,
)
from .objective import Iterates, Objective


@dataclass(frozen=True)
class SGD:
    """The update ``u = momentum·u + g``, ``x −= step·u``: at a constant step, the heavy ball.

    Attributes:
        step: The step size.
        momentum: The momentum, in [0, 1).
        schedule: "constant"; "decay", which divides the step by 10 at 50% and again at 75% of the
            run; or a function from the step index to a factor on the step size. A federated
            client's index includes the steps of earlier rounds.

    Raises:
        ValueError: If an option is out of range.
    """

    step: float
    momentum: float = 0.0
    schedule: str | Callable[[int], float] = "constant"

    def __post_init__(self) -> None:
        validate_fields(self, step=POSITIVE, momentum=DECAY_FACTOR)
        if not callable(self.schedule):
            validate_choice("schedule", self.schedule, ("constant", "decay"))

    def generate_iterates(self, objective: Objective, x: Array) -> Iterates:
        """Yield the iterates after ``x``; see `Method.generate_iterates`."""
        velocity = 0 * x if self.momentum else None
        for step_index in range(objective.first_step, objective.total_steps):
            loss, gradient = objective.draw_batch()(x)
            direction = gradient
            if velocity is not None:
                direction = velocity = add_scaled(gradient, self.momentum, velocity, velocity)
            step = self.step * self._compute_step_factor(step_index, objective.total_steps)
            x = add_scaled(x, -step, direction, objective.get_reusable_buffer(gradient))
            yield x, loss

    def _compute_step_factor(self, step_index: int, total_steps: int) -> float:
        if callable(self.schedule):
            return float(self.schedule(step_index))
        if self.schedule == "decay":
            return 0.1 ** ((step_index >= 0.5 * total_steps) + (step_index >= 0.75 * total_steps))
        return 1.0


@dataclass(frozen=True)
class Adam:
    """Adam with bias correction. Real and imaginary parts are scaled separately.

    Attributes:
        step: The step size.
        beta1: The decay factor of the gradient's first moment, in [0, 1).
        beta2: The decay factor of its second moment, in [0, 1).
        epsilon: A positive term added to the denominator.

    Raises:
        ValueError: If an option is out of range.
    """

    step: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        validate_fields(
            self, step=POSITIVE, beta1=DECAY_FACTOR, beta2=DECAY_FACTOR, epsilon=POSITIVE
        )

    def generate_iterates(self, objective: Objective, x: Array) -> Iterates:
        """Yield the iterates after ``x``; see `Method.generate_iterates`."""
        first_moment, second_moment = 0 * view_as_real(x), 0 * view_as_real(x)
        for step_count in range(1, objective.steps + 1):
            loss, gradient = objective.draw_batch()(x)
            gradient = view_as_real(gradient)
            # In-place operations: on a large model, new arrays cost more than the gradient.
            first_moment *= self.beta1
            first_moment = add_scaled(first_moment, 1 - self.beta1, gradient, first_moment)
            scale = gradient * gradient
            second_moment *= self.beta2
            second_moment = add_scaled(second_moment, 1 - self.beta2, scale, second_moment)
            scale[:] = second_moment
            scale /= 1 - self.beta2**step_count
            scale **= 0.5
            scale += self.epsilon
            scale **= -1
            scale *= first_moment
            direction = view_like(scale, x)
            x = add_scaled(x, -self.step / (1 - self.beta1**step_count), direction, direction)
            yield x, loss


@dataclass(frozen=True)
class Adagrad:
    """The update ``x −= step·g / (sqrt(Σ g²) + epsilon)``, on each real and imaginary part.

    Attributes:
        step: The step size.
        epsilon: A positive term added to the denominator.

    Raises:
        ValueError: If an option is out of range.
    """

    step: float = 1e-2
    epsilon: float = 1e-10

    def __post_init__(self) -> None:
        validate_fields(self, step=POSITIVE, epsilon=POSITIVE)

    def generate_iterates(self, objective: Objective, x: Array) -> Iterates:
        """Yield the iterates after ``x``; see `Method.generate_iterates`."""
        second_moment = 0 * view_as_real(x)
        while True:
            loss, gradient = objective.draw_batch()(x)
            gradient = view_as_real(gradient)
            second_moment += gradient * gradient
            x = add_scaled(
                x, -self.step, view_like(gradient / (second_moment**0.5 + self.epsilon), x)
            )
            yield x, loss


@dataclass(frozen=True)
class SPS:
    """SGD with the stochastic Polyak step size ``loss / (scale·‖g‖² + epsilon)``.

    The problem must return a loss whose minimum is 0.

    Attributes:
        scale: A positive factor on the squared gradient norm.
        epsilon: A positive term added to the denominator.

    Raises:
        ValueError: If an option is out of range.
    """

    scale: float = 0.5
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        validate_fields(self, scale=POSITIVE, epsilon=POSITIVE)

    def generate_iterates(self, objective: Objective, x: Array) -> Iterates:
        """Yield the iterates after ``x``; see `Method.generate_iterates`."""
        while True:
            loss, gradient = objective.draw_batch().evaluate_with_loss(x)
            if loss < 0:
                raise ValueError(f"SPS requires a loss of at least 0, got {loss}")
            step = loss / (self.scale * compute_squared_norm(gradient) + self.epsilon)
            x = add_scaled(x, -step, gradient)
            yield x, loss
