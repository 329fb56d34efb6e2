"""Problem types.

For complex x, a gradient is ∂L/∂Re x + i ∂L/∂Im x. A gradient may be an array that the next call
overwrites. A problem must not modify x.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, SupportsFloat

import numpy as np

from .arrays import Array, add_scaled, compute_squared_norm
from .checks import validate_count

#: A loss, or None if it is unknown, and a gradient.
type Evaluation = tuple[SupportsFloat | None, Array]


class Problem(Protocol):
    """The mean of ``size`` terms. Any object with these two members is a problem."""

    @property
    def size(self) -> int:
        """The number of terms."""

    def evaluate_batch(self, x: Array, indices: np.ndarray) -> Evaluation:
        """Evaluate a minibatch.

        Args:
            x: The point, which must not be modified.
            indices: The indices of the terms, of shape (batch_size,).

        Returns:
            The terms' mean loss, or None if it is unknown, and their mean gradient, with the shape
            of ``x``.
        """


@dataclass(frozen=True)
class Smooth:
    """A deterministic `Problem`, which has one term.

    Attributes:
        evaluate: ``evaluate(x)`` returns the loss, and the gradient with the shape of x. The loss
            may be infinite at a trial point of a line search, and the gradient is then ignored.
    """

    evaluate: Callable[[Array], Evaluation]
    size = 1

    def evaluate_batch(self, x: Array, indices: np.ndarray) -> Evaluation:
        """Return ``evaluate(x)``; see `Problem.evaluate_batch`."""
        return self.evaluate(x)


@dataclass(frozen=True)
class FiniteSum:
    """A `Problem` that is the mean of many terms, of which each step evaluates a minibatch.

    Attributes:
        gradient: ``gradient(x, indices)`` returns the mean gradient, with the shape of x, of the
            terms in a NumPy array of indices. It may return the tuple (loss, gradient) instead.
        size: The number of terms.
        loss: ``loss(x, indices)`` returns their mean loss. Without a loss, `Run.history` is NaN.

    Raises:
        ValueError: If ``size`` is not a positive integer.
    """

    gradient: Callable[[Array, np.ndarray], Array | Evaluation]
    size: int
    loss: Callable[[Array, np.ndarray], SupportsFloat] | None = None

    def __post_init__(self) -> None:
        validate_count("size", self.size)

    def evaluate_batch(self, x: Array, indices: np.ndarray) -> Evaluation:
        """Return the mean loss and gradient of some terms; see `Problem.evaluate_batch`."""
        result = self.gradient(x, indices)
        if type(result) is tuple:
            return result
        return (None if self.loss is None else self.loss(x, indices)), result


@dataclass(frozen=True)
class ProximalProblem:
    """``problem`` plus the proximal term ``(weight/2)·‖x − center‖²``."""

    problem: Problem
    center: Array
    weight: float

    @property
    def size(self) -> int:
        """The number of terms."""
        return self.problem.size

    def evaluate_batch(self, x: Array, indices: np.ndarray) -> Evaluation:
        """Return the loss and gradient with the proximal term; see `Problem.evaluate_batch`."""
        loss, gradient = self.problem.evaluate_batch(x, indices)
        offset = x - self.center
        if loss is not None:
            loss = float(loss) + self.weight / 2 * compute_squared_norm(offset)
        return loss, None if gradient is None else add_scaled(gradient, self.weight, offset)
