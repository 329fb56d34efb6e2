"""Limited-memory BFGS in the compact form of Byrd, Nocedal and Schnabel (1994)."""

import math
from dataclasses import dataclass

import numpy as np
from array_api_compat import device

from .arrays import (
    Array,
    add_scaled,
    from_host,
    get_epsilon,
    get_namespace,
    to_host,
    view_as_real,
    view_like,
)
from .checks import (
    POSITIVE,
    validate_count,
    validate_fields,
)
from .objective import Iterates, Objective
from .results import Diverged, Divergence, DivergenceCause

_ARMIJO_FRACTION = 1e-4


@dataclass(frozen=True)
class LBFGS:
    """A quasi-Newton method for deterministic problems, with a backtracking line search.

    A step usually takes one evaluation, and two matrix-vector products with the history. The run
    converges when the line search cannot decrease the loss at the precision of x.

    Attributes:
        memory: The number of past steps in the inverse Hessian approximation.
        step: The first direction is ``−step·∇f``; later ones are scaled by the measured curvature.

    Raises:
        ValueError: If an option is out of range.
    """

    memory: int = 8
    step: float = 1.0

    def __post_init__(self) -> None:
        validate_count("memory", self.memory)
        validate_fields(self, step=POSITIVE)

    def generate_iterates(self, objective: Objective, x: Array) -> Iterates:
        """Yield the iterates after ``x``; see `Method.generate_iterates`."""
        objective.require_full_batch("LBFGS")
        epsilon, like = get_epsilon(x), x
        loss, gradient = objective.evaluate_with_loss(x)
        if not math.isfinite(loss):
            raise Diverged(Divergence(DivergenceCause.NONFINITE_INITIAL_LOSS))
        point = view_as_real(x)
        hessian = _InverseHessian(view_as_real(gradient), self.memory, self.step)
        length = 1.0
        while True:
            direction, derivative = hessian.compute_direction()
            if not math.isfinite(derivative):
                raise Diverged(Divergence(DivergenceCause.NONFINITE_GRADIENT))
            if derivative == 0:
                return
            while True:
                trial = point + direction if length == 1 else add_scaled(point, length, direction)
                x = view_like(trial, like)
                trial_loss, gradient = objective.evaluate_with_loss(x)
                change, predicted = trial_loss - loss, length * derivative
                if change <= _ARMIJO_FRACTION * predicted:
                    break
                if -predicted <= epsilon * abs(loss) or (
                    length**2 * float(direction @ direction) <= epsilon**2 * float(point @ point)
                ):
                    if math.isfinite(trial_loss):
                        return
                    raise Diverged(Divergence(DivergenceCause.NONFINITE_LINE_SEARCH))
                # The minimum of the parabola through both losses and the derivative, clipped.
                parabola = predicted / (2 * (predicted - change)) if math.isfinite(change) else 0.25
                length *= min(max(parabola, 0.1), 0.5)
            objective.commit_buffers()
            yield x, trial_loss
            is_convex = hessian.add_pair(trial - point, view_as_real(gradient))
            # Negative curvature cannot update the matrix, so double the step to leave the region.
            length = 1.0 if is_convex else 2 * length
            point, loss = trial, trial_loss


class _InverseHessian:
    """The product H g = γg + Sᵀp − γYᵀu, with u = R⁻¹Sg and p = R⁻ᵀ(Du + γ(YYᵀu − Yg)).

    The rows of S and Y are past steps and changes of the gradient, R is the part of SYᵀ in which
    the step is no later than the change, and D is its diagonal. The rows form a ring buffer. R⁻¹
    has the same order, since dropping the oldest pair only deletes its row and column. An unused
    slot is zero in R⁻¹, and so has no effect. The small matrices are float64 host arrays.
    """

    def __init__(self, gradient: Array, memory: int, scale: float) -> None:
        shape = (2 * memory + 1, gradient.shape[0])
        xp = get_namespace(gradient)
        self.rows = xp.zeros(shape, dtype=gradient.dtype, device=device(gradient))  # S, Y and g
        self.gradient = self.rows[-1]
        self.gradient[...] = gradient
        self.memory, self.scale, self.slot = memory, scale, 0
        self.r_inverse = np.zeros((memory, memory))
        self.yy = np.zeros((memory, memory))
        self.diagonal = np.zeros(memory)
        self.weights = np.zeros(shape[0])
        self.products = self._multiply_gradient()

    def _multiply_gradient(self) -> np.ndarray:
        return to_host(self.rows @ self.gradient).astype(np.float64)

    def compute_direction(self) -> tuple[Array, float]:
        """Return the direction −Hg, and the directional derivative of the loss."""
        m, scale, products, weights = self.memory, self.scale, self.products, self.weights
        u = self.r_inverse.dot(products[:m])
        weights[:m] = (scale * (products[m:-1] - self.yy.dot(u)) - self.diagonal * u).dot(
            self.r_inverse
        )
        weights[m:-1] = scale * u
        weights[-1] = -scale
        derivative = float(weights.dot(products))
        if not derivative < 0 and self.r_inverse.any():  # Rounding made H indefinite.
            self.r_inverse[:] = 0
            return self.compute_direction()
        return from_host(weights, self.gradient) @ self.rows, derivative

    def add_pair(self, step: Array, gradient: Array) -> bool:
        """Record ``step`` and the gradient after it; return whether the curvature was positive."""
        m, k = self.memory, self.slot
        change = gradient - self.gradient
        self.gradient[...] = gradient
        sy, yy = float(step @ change), float(change @ change)
        if not (sy > 0 and yy > 0):
            self.products = self._multiply_gradient()
            return False
        self.rows[k], self.rows[m + k] = step, change
        old_products, self.products = self.products, self._multiply_gradient()
        # The older rows times the new change, without reading the history again.
        cross = self.products - old_products
        cross[m + k] = yy
        self.yy[k] = self.yy[:, k] = cross[m:-1]
        self.r_inverse[k] = 0  # The oldest pair's column holds only its diagonal entry.
        self.r_inverse[:, k] = self.r_inverse.dot(cross[:m]) * (-1 / sy)
        self.r_inverse[k, k] = 1 / sy
        self.diagonal[k] = sy
        self.scale, self.slot = sy / yy, (k + 1) % m
        return True
