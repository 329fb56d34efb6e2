"""The inertial proximal subgradient method of Xu, Xu, Yan and Chen, and its proximal maps."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from array_api_compat import array_namespace

from .arrays import Array, add_scaled
from .checks import (
    DECAY_FACTOR,
    NONNEGATIVE,
    POSITIVE,
    require_attribute,
    validate_choice,
    validate_count,
    validate_fields,
)
from .delay_control import DelayStepLimiter
from .objective import Iterates, Objective


@dataclass(frozen=True)
class Inertial:
    """The update ``x⁺ = prox(x − α·g + β·(x − x⁻), α)``, where the subgradient g may be stale.

    Inertia acts mostly as a step size of α/(1 − β). `Run.history` holds the loss without the
    regularizer.

    Attributes:
        step: α; with ``stabilize`` and a delay, its maximum.
        momentum: β, in [0, 1).
        prox: ``prox(x, α)`` is the proximal map of α times the regularizer, such as `L1`.
        delay: Simulate asynchrony reproducibly: evaluate g at the point this many steps old, as
            with ``delay + 1`` equally fast workers. 0 is the synchronous method.
        schedule: "constant", or "diminishing", which suits a nonsmooth loss: in epoch e = 0, 1, …
            it uses ``α/sqrt(e + 1)`` and ``min(β, 2/(e + 1)^¼)``.
        asynchronous: With ``comm``, rank 0 applies gradients as they arrive from the other ranks,
            and its own problem is not evaluated. Faster workers contribute more, so each should
            hold a random shard of the data, or all of it. The result depends on timing.
        stabilize: With a mean delay τ > 0, reduce α where needed to keep ``αλτ/(1 − β) ≤ 0.75``,
            where λ is the curvature measured along the recent path. If the problem returns its loss
            and there is no ``prox``, up to 16 directions of high curvature have their own α. α also
            warms up over the first 2(τ + 1) steps, and g is evaluated where τ steps of inertia
            would move x. This stores τ points and τ gradients. False is the published update,
            which is unstable above about ``αλτ/(1 − β) = 1``.

    Raises:
        TypeError: If ``prox`` is not callable.
        ValueError: If an option is out of range, or both ``asynchronous`` and ``delay`` are set.
    """

    step: float
    momentum: float = 0.9
    prox: Callable[[Array, float], Array] | None = None
    delay: int = 0
    schedule: str = "constant"
    asynchronous: bool = False
    stabilize: bool = True

    def __post_init__(self) -> None:
        validate_fields(self, step=POSITIVE, momentum=DECAY_FACTOR)
        validate_count("delay", self.delay, minimum=0)
        validate_choice("schedule", self.schedule, ("constant", "diminishing"))
        if self.prox is not None:
            require_attribute("prox", self.prox, "__call__", "core.L1(weight)")
        if self.asynchronous and self.delay:
            raise ValueError(f"delay must be 0 with asynchronous=True, got {self.delay}")

    def generate_iterates(self, objective: Objective, x: Array) -> Iterates:
        """Yield the iterates after ``x``; see `Method.generate_iterates`."""
        mean_delay = int(self.delay) + objective.mean_delay
        limiter = DelayStepLimiter(mean_delay, x) if self.stabilize and mean_delay else None
        # x⁻ − x is stored as `velocity_scale * velocity`, which saves one array operation a step.
        velocity_scale, velocity = self.step, 0 * x
        recent_points = deque([x], maxlen=int(self.delay) + 1)
        for step_index in range(objective.first_step, objective.total_steps):
            step, momentum = self._compute_schedule(step_index // objective.steps_per_epoch)
            loss, gradient = objective.draw_batch()(recent_points[0])
            if limiter is not None:
                point, delay = objective.get_gradient_origin(recent_points[0])
                limiter.record_gradient(point, gradient, delay + len(recent_points) - 1)
                # Unequal scales would move the fixed points of a proximal step.
                if self.prox is None and loss is not None:
                    gradient = limiter.precondition_gradient(gradient, loss, step / (1 - momentum))
                else:
                    step *= limiter.compute_scale(step / (1 - momentum))
            direction = gradient
            if momentum:
                scale = momentum * velocity_scale / step
                direction = add_scaled(gradient, scale, velocity, velocity)
                velocity_scale, velocity = step, direction
            buffer = objective.get_reusable_buffer(gradient)
            previous, x = x, add_scaled(x, -step, direction, buffer)
            if self.prox is not None:
                x = self.prox(x, step)
                if momentum:
                    velocity_scale, velocity = 1.0, add_scaled(previous, -1.0, x, velocity)
            # The displacement from inertia alone during the delay, in units of the last step.
            lookahead = momentum * (1 - momentum**mean_delay) / (1 - momentum) if limiter else 0
            recent_points.append(
                add_scaled(x, -lookahead * velocity_scale, velocity) if lookahead else x
            )
            yield x, loss

    def _compute_schedule(self, epoch: float) -> tuple[float, float]:
        """Return α and β for ``epoch``, counted from 0."""
        if self.schedule == "constant":
            return self.step, self.momentum
        return self.step / math.sqrt(epoch + 1), min(self.momentum, 2 / (epoch + 1) ** 0.25)


@dataclass(frozen=True)
class L1:
    """The regularizer ``weight·Σ|x|``, whose proximal map sets small entries to exactly 0.

    Attributes:
        weight: The coefficient, which is at least 0.

    Raises:
        ValueError: If ``weight`` is negative or not finite.
    """

    weight: float

    def __post_init__(self) -> None:
        validate_fields(self, weight=NONNEGATIVE)

    def __call__(self, x: Array, step: float) -> Array:
        """Apply the proximal map.

        Args:
            x: A real or complex array of any shape.
            step: The step size.

        Returns:
            A new array in which the modulus of each entry is reduced by ``step·weight``, or is 0.
        """
        return _apply_soft_threshold(x, abs(x), step * self.weight)


@dataclass(frozen=True)
class GroupL1:
    """The ℓ2,1 regularizer ``weight·Σ‖group‖₂``, whose proximal map sets groups to exactly 0.

    Attributes:
        weight: The coefficient, which is at least 0.
        axis: The axes that a group spans. The default makes each row of a matrix a group.

    Raises:
        ValueError: If ``weight`` is negative or not finite.
    """

    weight: float
    axis: int | tuple[int, ...] = -1

    def __post_init__(self) -> None:
        validate_fields(self, weight=NONNEGATIVE)

    def __call__(self, x: Array, step: float) -> Array:
        """Apply the proximal map.

        Args:
            x: A real or complex array that has the axes in ``axis``.
            step: The step size.

        Returns:
            A new array in which the norm of each group is reduced by ``step·weight``, or is 0.
        """
        norms = array_namespace(x).linalg.vector_norm(x, axis=self.axis, keepdims=True)
        return _apply_soft_threshold(x, norms, step * self.weight)


def _apply_soft_threshold(x: Array, norms: Array, threshold: float) -> Array:
    return x * ((norms - threshold).clip(min=0) / (norms + (norms == 0)))
