"""The stochastic proximal point method with momentum, of Kim, Toulis and Kyrillidis."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from .arrays import Array, add_scaled, compute_inner_product, compute_squared_norm, get_namespace
from .checks import (
    DECAY_FACTOR,
    POSITIVE,
    POSITIVE_FRACTION,
    validate_fields,
)
from .lbfgs import LBFGS
from .objective import Iterates, Objective
from .problems import Smooth

_INNER_TOLERANCE, _INNER_STEPS = 1e-6, 50


@dataclass(frozen=True)
class SPPAM:
    """The update ``y = x + β(x − x⁻)``, ``x⁺ = y − η∇f(x⁺)``, where f is the minibatch's loss.

    It converges over a very wide range of η. A `GLM` takes exact steps. Any other problem is solved
    by up to 50 steps of L-BFGS, whose gradients count in `Run.evaluations`. `Run.history` holds
    the loss at y.

    Attributes:
        step: η.
        momentum: β, in [0, 1).
        joint: For a `GLM`, take the proximal point of the minibatch's mean loss, as other problems
            always do. By default each row takes its own implicit step and the updates are averaged.
        relaxation: ω in ``x⁺ = y + ω(prox(y) − y)``; 1 is the literal update. With sampling noise,
            large steps are stable only for about ``ω < 2(1 − β)``, where averaging B rows acts as
            1/B. So the default is 1 − β for joint steps, B(1 − β) for averaged ones outside
            that range, and otherwise, as on a full batch, 1.

    Raises:
        ValueError: If an option is out of range.
    """

    step: float
    momentum: float = 0.9
    joint: bool = False
    relaxation: float | None = None

    def __post_init__(self) -> None:
        validate_fields(self, step=POSITIVE, momentum=DECAY_FACTOR)
        if self.relaxation is not None:
            validate_fields(self, relaxation=POSITIVE_FRACTION)

    def generate_iterates(self, objective: Objective, x: Array) -> Iterates:
        """Yield the iterates after ``x``; see `Method.generate_iterates`."""
        exact_update = getattr(objective.problem, "compute_implicit_update", None)
        # Across ranks, a joint step would need all rows, and all ranks must branch alike.
        if objective.is_sharded and objective.allreduce_any(self.joint or exact_update is None):
            exact_update = None
        relaxation = self.relaxation or self._select_relaxation(
            objective, self.joint or not exact_update
        )
        solver = _InnerSolver(objective, self.step)
        y = x
        while True:
            objective.draw_batch()
            if exact_update:
                objective.evaluations += 1
                loss, update = objective.allreduce_mean(
                    *exact_update(y, objective.indices, self.step, self.joint)
                )
            else:
                loss, update = solver.compute_implicit_update(y)
            previous, x = x, add_scaled(y, relaxation, update)
            yield x, loss
            y = add_scaled(x, self.momentum, x - previous) if self.momentum else x

    def _select_relaxation(self, objective: Objective, joint: bool) -> float:
        if objective.steps_per_epoch == 1:
            return 1.0
        if joint:
            return 1 - self.momentum
        relaxation = objective.batch_size * (1 - self.momentum)
        return 1.0 if relaxation > 0.5 + 1e-9 else relaxation


@dataclass(frozen=True)
class SPPA(SPPAM):
    """`SPPAM` without momentum. Its options are ``step``, ``joint`` and ``relaxation``."""

    momentum: float = field(default=0.0, init=False)


class _InnerSolver:
    """Minimizes ``f(y + update) + ‖update‖²/2η`` on the current minibatch."""

    def __init__(self, objective: Objective, step: float) -> None:
        self._objective, self._step = objective, step
        self._first_step = step  # Adapted after each solve, to shorten the first line search.
        self._rng = np.random.default_rng(0)  # A deterministic problem never draws from it.

    def compute_implicit_update(self, y: Array) -> tuple[float | None, Array]:
        """Return the loss at y, and the update to the proximal point."""
        update = 0 * y
        start_loss, gradient = self._objective(y)
        start_norm = math.sqrt(compute_squared_norm(gradient))
        if not 0 < start_norm < math.inf:
            return start_loss, gradient
        if start_norm**2 < get_namespace(y).finfo(y.dtype).smallest_normal:
            return start_loss, update  # The line search's inner products would underflow.
        start = update
        accepted = latest = update, start_loss or 0.0, 1 * gradient

        def evaluate_trial(trial: Array) -> tuple[float, Array]:
            nonlocal latest
            if trial is not start:
                loss, gradient = self._objective(y + trial)
                gradient = add_scaled(gradient, 1 / self._step, trial)
                if loss is None:  # The trapezoid rule estimates it, exactly for a quadratic.
                    loss = (
                        accepted[1]
                        + compute_inner_product(gradient + accepted[2], trial - accepted[0]) / 2
                    )
                else:
                    loss += compute_squared_norm(trial) / (2 * self._step)
                latest = trial, loss, gradient
            return latest[1:]

        tolerance = _INNER_TOLERANCE * max(1.0, math.sqrt(compute_squared_norm(y)))
        problem = Objective(Smooth(evaluate_trial), _INNER_STEPS, None, self._rng)
        updates = LBFGS(step=self._first_step).generate_iterates(problem, start)
        for update, _ in itertools.islice(updates, _INNER_STEPS):
            # In single precision the squared norm underflows to 0 near a minimum at the origin.
            if accepted[0] is start and (update_norm := math.sqrt(compute_squared_norm(update))):
                self._first_step = min(self._step, 2 * update_norm / start_norm)
            accepted = latest
            if self._step * math.sqrt(compute_squared_norm(accepted[2])) <= tolerance:
                break
        return start_loss, update
