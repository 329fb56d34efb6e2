"""The result of a run, and the typed description of a divergence."""

import math
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from .arrays import Array


class DivergenceCause(Enum):
    """The condition that ended a diverged run. Each value is its wording in `Run.reason`."""

    UNBOUNDED_POINT = "x grew without bound"
    NAN_POINT = "x contains NaN"
    NAN_LOSS = "the loss is NaN"
    INFINITE_LOSS = "the loss is infinite"
    NONFINITE_INITIAL_LOSS = "the loss at x0 is not finite"
    NONFINITE_GRADIENT = "the gradient is not finite"
    NONFINITE_LINE_SEARCH = "the loss is not finite at any step size of the line search"


@dataclass(frozen=True)
class Divergence:
    """Why and where a run diverged.

    Attributes:
        cause: The condition that was detected.
        step: The step or federated round that failed, counted from 1 in this run. It is None
            only until the loop has caught the `Diverged` that a method raised.
        client: The index of the federated client that diverged, or None.
        rank: The MPI rank whose loss, gradient or client diverged; None if no single rank's did.
    """

    cause: DivergenceCause
    step: int | None = None
    client: int | None = None
    rank: int | None = None

    def __str__(self) -> str:
        step = "" if self.step is None else f" at step {self.step}"
        client = "" if self.client is None else f" in client {self.client}"
        rank = "" if self.rank is None else f" on rank {self.rank}"
        return f"diverged{step}: {self.cause.value}{client}{rank}"


class Diverged(ArithmeticError):
    """A run diverged. A method raises it to end its run, and `Run.raise_if_diverged` raises it.

    Attributes:
        divergence: The cause and location.
    """

    def __init__(self, divergence: Divergence) -> None:
        super().__init__(divergence)
        self.divergence = divergence


@dataclass(frozen=True, eq=False)
class Run:
    """The result of `minimize` or `federate`.

    Attributes:
        x: The last point, with the library, dtype and shape of ``x0``; after divergence, the last
            finite one.
        history: The loss of each step or round, of shape (steps,); NaN if the problem returns
            none. It is evaluated where the step's gradient was, on that step's minibatch.
        converged: Whether ``stop`` returned true, or a line search could not decrease the loss.
        divergence: The cause and location if the run diverged, and otherwise None.
        evaluations: The number of gradient evaluations, including line searches and inner solves.
        delays: For an asynchronous run, the age in steps of each gradient, of shape (steps,).
    """

    x: Array = field(repr=False)
    history: np.ndarray = field(repr=False)
    converged: bool = False
    divergence: Divergence | None = None
    evaluations: int = 0
    delays: np.ndarray | None = field(default=None, repr=False)

    @property
    def steps(self) -> int:
        """The number of completed steps or federated rounds."""
        return len(self.history)

    @property
    def diverged(self) -> bool:
        """Whether the loss or x became non-finite, or x unbounded."""
        return self.divergence is not None

    @property
    def reason(self) -> str:
        """For display: "converged", "step limit", or "diverged at step N: " and the cause."""
        if self.divergence is not None:
            return str(self.divergence)
        return "converged" if self.converged else "step limit"

    def raise_if_diverged(self) -> None:
        """Turn a divergence into an exception.

        Raises:
            Diverged: If the run diverged. Its message is `reason`.
        """
        if self.divergence is not None:
            raise Diverged(self.divergence)

    def __str__(self) -> str:
        text = f"{self.reason} | {self.steps} steps, {self.evaluations} gradients"
        if self.steps and not math.isnan(self.history[-1]):
            text += f" | loss {self.history[-1]:.6g}"
        return text
