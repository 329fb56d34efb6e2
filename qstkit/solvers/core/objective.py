"""The interface between a problem and a method: minibatch sampling and evaluation counts."""

import itertools
import math
from collections.abc import Generator, Iterator
from typing import Protocol, Self

import numpy as np
from array_api_compat import array_namespace

from .arrays import Array, detach_array
from .buffers import get_buffers
from .problems import Problem

#: A method's points, each with the loss evaluated in its step. Returning signals convergence.
type Iterates = Generator[tuple[Array, float | None]]


class Objective:
    """The loss and gradient of the current minibatch.

    Attributes:
        problem: The problem.
        indices: The terms of the current minibatch; a new array object after each draw.
        batch_size: The number of terms in a minibatch.
        evaluations: The number of gradient evaluations so far.
        steps: The maximum number of steps of this run.
        steps_per_epoch: The number of minibatches that cover the problem once.
        first_step: The index of this run's first step, which counts earlier federated rounds.
        total_steps: The number of steps planned over all rounds.
    """

    #: Whether other processes evaluate a part of each minibatch.
    is_sharded = False
    #: The mean age in steps of the gradients that calls return.
    mean_delay = 0

    def __init__(
        self, problem: Problem, steps: int, batch_size: int | None, rng: np.random.Generator
    ) -> None:
        size = problem.size
        batch_size = min(batch_size or size, size)
        self.problem = problem
        self.batch_size = batch_size
        self.evaluations = 0
        self.steps = self.total_steps = steps
        self.steps_per_epoch = size / batch_size
        self.first_step = 0
        self.indices = np.arange(batch_size)
        self._buffers = get_buffers(problem)
        self._batches: Iterator[np.ndarray] = (
            map(np.ndarray.view, itertools.repeat(self.indices))
            if batch_size == size
            else _generate_shuffled_batches(size, batch_size, steps, rng)
        )

    def draw_batch(self) -> Self:
        """Advance to the next minibatch."""
        self.indices = next(self._batches)
        return self

    def __call__(self, x: Array) -> tuple[float | None, Array]:
        """Return the loss (None if unknown) and a gradient that the next call may overwrite."""
        self.evaluations += 1
        loss, gradient = self.problem.evaluate_batch(detach_array(x), self.indices)
        if loss is not None:
            loss = float(detach_array(loss))
            if not math.isfinite(loss):
                gradient = x * math.nan
        if getattr(gradient, "shape", None) != x.shape or gradient.dtype != x.dtype:
            gradient = _cast_gradient(gradient, x)
        return self.allreduce_mean(loss, detach_array(gradient))

    def evaluate_with_loss(self, x: Array) -> tuple[float, Array]:
        """Return the loss and gradient, or raise `ValueError` if the problem has no loss."""
        loss, gradient = self(x)
        if loss is None:
            raise ValueError("this method requires the loss, got None: pass loss= to FiniteSum")
        return loss, gradient

    def get_gradient_origin(self, x: Array) -> tuple[Array, int]:
        """Return the point at which the call with ``x`` was evaluated, and its delay in steps."""
        return x, 0

    def get_reusable_buffer(self, gradient: Array) -> Array | None:
        """Return ``gradient`` if the problem allows the method to overwrite it, otherwise None.

        On a large model, one array fewer in each step saves about 10% of the time.
        """
        return gradient if getattr(self.problem, "returns_new_gradients", False) else None

    def commit_buffers(self) -> None:
        """Keep the last update of the problem's buffers, in a method that never draws a batch."""
        if self._buffers is not None:
            self._buffers.commit_update()

    def allreduce_mean(self, loss: float | None, vector: Array) -> tuple[float | None, Array]:
        """Convert means over this process's part of the minibatch to means over all of it."""
        return loss, vector

    def allreduce_any(self, condition: bool) -> bool:
        """Return whether ``condition`` is true on any process that evaluates the minibatch."""
        return condition

    def require_full_batch(self, method_name: str) -> None:
        """Raise `ValueError` for minibatches, in a method that compares losses between steps."""
        if self.steps_per_epoch > 1:
            raise ValueError(
                f"{method_name} compares losses between steps, so batch_size must be None, "
                f"got {self.batch_size}"
            )


class Method(Protocol):
    """An update rule. Its state is local to the generator, so a method is an immutable value."""

    def generate_iterates(self, objective: Objective, x: Array) -> Iterates:
        """Run the update rule.

        Args:
            objective: ``objective.draw_batch()`` advances to the next minibatch, and
                ``objective(x)`` returns its loss (None if unknown) and gradient.
            x: The initial point, which must not be modified.

        Yields:
            Each iterate, as a new array with the shape of ``x`` that is not modified afterwards,
            and the loss evaluated in its step. Returning signals convergence.

        Raises:
            Diverged: To end the run as diverged.
        """


def _generate_shuffled_batches(
    size: int, batch_size: int, steps: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield minibatches without replacement; reshuffle when fewer than ``batch_size`` remain."""
    # A short run on a large problem draws only the indices that it uses.
    batch_count = max(1, min(size // batch_size, steps))
    while True:
        yield from rng.choice(size, (batch_count, batch_size), replace=False)


def _cast_gradient(gradient: Array, x: Array) -> Array:
    """Cast ``gradient`` to the dtype of ``x``, or raise `ValueError` if they are incompatible."""
    shape = getattr(gradient, "shape", None)
    if shape != x.shape:
        actual = type(gradient).__name__ if shape is None else tuple(shape)
        raise ValueError(
            f"the gradient must be an array of x0's shape {tuple(x.shape)}, got {actual}"
        )
    xp = array_namespace(x, gradient)
    if xp.isdtype(gradient.dtype, "complex floating") > xp.isdtype(x.dtype, "complex floating"):
        raise ValueError(f"the gradient is complex, so x0 must be too, got dtype {x.dtype}")
    return xp.astype(gradient, x.dtype)
