"""Maps from unconstrained points to valid states, on which L-BFGS runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import singledispatch

import numpy as np

from qstkit.kernels import Array
from qstkit.likelihoods import Likelihood
from qstkit.states import LowRankState, StateModel

#: A loss with the signature of `Likelihood.evaluate_negative_log_likelihood`.
type Objective[*Parameters] = Callable[[*Parameters], tuple[float, *Parameters]]

#: An eigenvalue above this weight is dominant.
DOMINANT_WEIGHT = 0.5
# These gave the fewest steps over noisy GHZ, W, random and thermal states.
_DAMPING, _DOMINANT_DAMPING, _FLOOR_SCALE = 0.04, 0.15, 2.0
_MIN_DIMENSION = 32  # of a fit with the dominant damping
# A floor that is within this ratio of its optimum converges without a restart.
_MIN_RESTART_RATIO, _MAX_RESTART_FLOOR = 4, 0.01
# The L-BFGS history holds about twenty copies of the factor.
_GPU_BYTES_PER_FACTOR_ENTRY = 300


class Parametrization[State: StateModel, *Parameters](ABC):
    """Coordinates x around a start, in which every point is a valid state.

    Register a subclass with ``create_parametrization.register(StateType, Subclass)``. Scale x so
    that the curvature of the loss is about `Likelihood.information`, which sets the first step.

    Attributes:
        initial_point: The x of the start, as one device array.
    """

    initial_point: Array

    @abstractmethod
    def __init__(self, start: State, likelihood: Likelihood) -> None: ...

    @abstractmethod
    def to_state(self, x: Array) -> State:
        """Return the state at ``x``."""

    @abstractmethod
    def pull_back(self, objective: Objective[*Parameters], x: Array) -> tuple[float, Array]:
        """Return ``objective`` of the parameters at ``x``, and its gradient in ``x``."""

    def propose_restart(self, state: State) -> tuple[State, float] | None:
        """Return a new start and its expected gain, if ``state`` is at a saddle point of x alone.

        ``state`` is at or near the point of the last `pull_back`.
        """
        return None


@singledispatch
def create_parametrization(start: StateModel, likelihood: Likelihood) -> Parametrization:
    """Return the parametrization that is registered for the type of ``start``."""
    raise TypeError(f"no parametrization is registered for {type(start).__name__}")


class PreconditionedParametrization(Parametrization[LowRankState, Array, float]):
    """Unit-trace coordinates in which the likelihood has about equal curvature in all directions.

    The state is ``(UU† + t²·I/d) / (‖U‖² + t²)``. The curvature along a column grows with its
    weight, and between two columns with the sum of theirs. Without the preconditioner, the
    low-weight columns of a noisy state would take hundreds of steps.
    """

    def __init__(self, start: LowRankState, likelihood: Likelihood) -> None:
        context = likelihood.context
        size = _GPU_BYTES_PER_FACTOR_ENTRY * start.factor.size
        context.check_gpu_memory(size, f"a fit of rank {start.rank}")
        # The floor enters as t², so its gradient vanishes at zero.
        noise_level = likelihood.d / likelihood.information if likelihood.noise_known else 1e-4
        start = start.with_floor(min(0.01, noise_level))
        self._xp, self._start = context.xp, context.as_factor(start.factor)
        self._floor_root = start.floor**0.5
        self._information, self._mixing_derivative = likelihood.information, 0.0
        self.initial_point = context.xp.zeros(start.factor.size + 1, self._start.dtype)
        # Counts add curvature to small columns, where the dominant one predicts few of them.
        is_dominated = start.weights[0] > DOMINANT_WEIGHT and likelihood.cell_count < np.inf
        damping = _DOMINANT_DAMPING if is_dominated and start.d >= _MIN_DIMENSION else _DAMPING
        weights = start.weights + damping * start.weights[0] + start.floor / start.d
        # The scales are complex, since NumPy would convert real ones in each product.
        self._scales = context.as_factor(weights**-0.5)
        self._span_scales: Array | None = None
        if start.rank > 1:
            basis = start.factor / np.sqrt(np.maximum(start.weights, 1e-14))
            self._basis, self._adjoint = context.as_factor(basis), context.as_factor(basis.conj().T)
            pair_weights = np.maximum.outer(weights, weights)
            self._span_scales = context.as_factor(pair_weights**-0.5 - weights**-0.5)

    def _apply_preconditioner(self, displacement: Array) -> Array:
        result = displacement * self._scales
        if self._span_scales is not None:
            result += self._basis @ (self._adjoint @ displacement * self._span_scales)
        return result

    def _normalize_point(self, x: Array) -> tuple[Array, float, float]:
        """Return U and t scaled to trace 1, and their norm before that."""
        factor = self._start + self._apply_preconditioner(x[:-1].reshape(self._start.shape))
        root = self._floor_root + _FLOOR_SCALE * float(x[-1].real)
        norm = (float(self._xp.vdot(factor, factor).real) + root**2) ** 0.5
        factor *= 1 / norm
        return factor, root / norm, norm

    def to_state(self, x: Array) -> LowRankState:
        """See `Parametrization`."""
        factor, root, _ = self._normalize_point(x)
        return LowRankState.from_factor(factor, root**2)

    def pull_back(self, objective: Objective[Array, float], x: Array) -> tuple[float, Array]:
        """See `Parametrization`."""
        factor, root, norm = self._normalize_point(x)
        loss, gradient, floor_derivative = objective(factor, root**2)
        radial = float(self._xp.vdot(factor, gradient).real) + 2 * floor_derivative * root**2
        result = self._xp.empty_like(x)
        result[:-1] = self._apply_preconditioner((gradient - radial * factor) * (1 / norm)).reshape(
            -1
        )
        result[-1] = _FLOOR_SCALE * root * (2 * floor_derivative - radial) / norm
        self._mixing_derivative = floor_derivative - radial / 2
        return loss, result

    def propose_restart(self, state: LowRankState) -> tuple[LowRankState, float] | None:
        """Return ``state`` with the floor of a Newton step, if that is much higher.

        Near t = 0 the gradient in t vanishes, even where white noise would lower the loss.
        """
        # The columns can absorb white noise within their span, so only the rest has curvature.
        curvature = self._information * max(state.d - state.rank, 1) / state.d**2
        floor = min(-self._mixing_derivative / curvature, _MAX_RESTART_FLOOR)
        if floor <= _MIN_RESTART_RATIO * state.floor:
            return None
        return state.with_floor(floor), -self._mixing_derivative * floor / 2


create_parametrization.register(LowRankState, PreconditionedParametrization)
