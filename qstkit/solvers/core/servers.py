"""Server rules, which map D, the mean client model minus the global model, to an update.

The adaptive rules are those of Reddi et al. (2021), without bias correction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from .arrays import Array, get_namespace
from .checks import DECAY_FACTOR, POSITIVE, validate_fields


class Server(Protocol):
    """An update rule for the global model."""

    def create_update(self) -> Callable[[Array], Array]:
        """Initialize the server's state.

        Returns:
            A function from D to the update of the global model. Both are flat real vectors on the
            device of ``x0``.
        """


@dataclass(frozen=True)
class FedAvg:
    """The server rule that replaces the global model with the mean client model."""

    def create_update(self) -> Callable[[Array], Array]:
        """Return the identity function; see `Server.create_update`."""
        return lambda change: change


@dataclass(frozen=True)
class _AdaptiveServer:
    step: float = 0.01
    beta1: float = 0.9
    tau: float = 1e-3

    def __post_init__(self) -> None:
        validate_fields(self, step=POSITIVE, beta1=DECAY_FACTOR, tau=POSITIVE)

    def create_update(self) -> Callable[[Array], Array]:
        """Return a function from D to the update, with m = v = 0; see `Server.create_update`."""
        first_moment: Array = 0.0
        second_moment: Array = 0.0

        def compute_update(change: Array) -> Array:
            nonlocal first_moment, second_moment
            first_moment += (1 - self.beta1) * (change - first_moment)
            second_moment += self._compute_increment(second_moment, change * change)
            return self.step * first_moment / (second_moment**0.5 + self.tau)

        return compute_update

    def _compute_increment(self, second_moment: Array, squared_change: Array) -> Array:
        return squared_change


@dataclass(frozen=True)
class FedAdagrad(_AdaptiveServer):
    """The server rule ``m = β₁m + (1 − β₁)D``, ``v += D²``, ``x += step·m / (sqrt(v) + τ)``.

    D is the mean client model minus the global model x, and m and v start at 0.

    Attributes:
        step: The server's step size.
        beta1: β₁, in [0, 1).
        tau: τ, which is positive.

    Raises:
        ValueError: If an option is out of range.
    """

    beta1: float = 0.0


@dataclass(frozen=True)
class FedAdam(_AdaptiveServer):
    """The server rule of `FedAdagrad` with ``v = β₂v + (1 − β₂)D²``, without bias correction.

    Attributes:
        step: The server's step size.
        beta1: β₁, in [0, 1).
        tau: τ, which is positive.
        beta2: β₂, in [0, 1).

    Raises:
        ValueError: If an option is out of range.
    """

    beta2: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_fields(self, beta2=DECAY_FACTOR)

    def _compute_increment(self, second_moment: Array, squared_change: Array) -> Array:
        return (1 - self.beta2) * (squared_change - second_moment)


@dataclass(frozen=True)
class FedYogi(FedAdam):
    """The server rule of `FedAdam`, and its options, with ``v −= (1 − β₂)D²·sign(v − D²)``."""

    def _compute_increment(self, second_moment: Array, squared_change: Array) -> Array:
        sign = get_namespace(squared_change).sign(squared_change - second_moment)
        return (1 - self.beta2) * squared_change * sign
