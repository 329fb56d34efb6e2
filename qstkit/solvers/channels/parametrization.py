"""Coordinates in which every point is a trace-preserving or a trace-non-increasing map."""

from collections.abc import Callable

import numpy as np

from qstkit.kernels import Array, get_namespace, to_host
from qstkit.likelihoods import Likelihood
from qstkit.solvers.parametrization import (
    Objective,
    Parametrization,
    PreconditionedParametrization,
    create_parametrization,
)
from qstkit.states import LowRankState
from qstkit.states.channel import ChannelState

# The loss operator enters as its square, so its gradient vanishes at zero.
_MIN_INITIAL_LOSS = 1e-4


def orthonormalize_rows(matrix: Array) -> tuple[Array, Callable[[Array], Array]]:
    """Return ``(M M†)^(−1/2) M``, and the function that pulls a gradient in it back to M."""
    xp = get_namespace(matrix)
    values, vectors = np.linalg.eigh(to_host(matrix @ matrix.conj().T).astype(complex))
    roots, adjoint = np.sqrt(values.clip(1e-30)), vectors.conj().T
    inverse_root = xp.asarray((vectors / roots @ adjoint).astype(matrix.dtype))

    def pull_back(gradient: Array) -> Array:
        # The derivative of the inverse square root, by divided differences in its eigenbasis.
        inner = adjoint @ to_host(gradient @ matrix.conj().T) @ vectors
        inner = (inner + inner.conj().T) / (roots[:, None] * roots * (roots[:, None] + roots))
        correction = xp.asarray((vectors @ inner @ adjoint).astype(matrix.dtype))
        return inverse_root @ gradient - correction @ matrix

    return inverse_root @ matrix, pull_back


class ChannelParametrization(Parametrization[ChannelState, Array, float]):
    """The coordinates of the Choi state, followed by a map onto valid channels.

    With the input as the row index, the Kraus operators form a matrix M, and trace preservation is
    ``M M† ∝ I``. So `orthonormalize_rows` makes every point a channel. A lossy map has one more
    square block L in that matrix, the operator of a lost shot, whose entries come last in x.
    """

    def __init__(self, start: ChannelState, likelihood: Likelihood) -> None:
        self._start, self._context = start, likelihood.context
        self._d_in, self._scale = 2**start.input_count, start.success or 1.0
        self._choi = PreconditionedParametrization(start.choi, likelihood)
        self._size = len(self._choi.initial_point)
        self.initial_point = self._choi.initial_point
        if start.success is not None:
            matrix = start.choi.factor.reshape(self._d_in, -1)
            values, vectors = np.linalg.eigh(self._d_in * matrix @ matrix.conj().T)
            losses = (1 - start.success * (values + start.choi.floor)).clip(_MIN_INITIAL_LOSS)
            loss_operator = self._context.as_factor(vectors * np.sqrt(losses / self._d_in))
            points = self.initial_point, loss_operator.reshape(-1)
            self.initial_point = self._context.xp.concatenate(points)

    def _constrain_trace(
        self, factor: Array, floor: float, x: Array
    ) -> tuple[Array, float, Callable[[Array], Array]]:
        """Return the orthonormal rows' Kraus block, its scale, and the pull-back of all rows."""
        matrix = factor.reshape(self._d_in, -1)
        if self._start.success is not None:
            blocks = matrix * self._scale**0.5, x[self._size :].reshape(self._d_in, -1)
            matrix = self._context.xp.concatenate(blocks, axis=1)
        rows, pull_back = orthonormalize_rows(matrix)
        norm = (max(1 - self._scale * floor, 1e-12) / self._d_in) ** 0.5
        return rows[:, : factor.size // self._d_in].reshape(factor.shape), norm, pull_back

    def to_state(self, x: Array) -> ChannelState:
        """See `Parametrization`."""
        choi = self._choi.to_state(x[: self._size])
        rows, norm, _ = self._constrain_trace(self._context.as_factor(choi.factor), choi.floor, x)
        factor, floor = norm * to_host(rows).astype(complex), self._scale * choi.floor
        success = self._start.success and float(np.vdot(factor, factor).real + floor)
        choi = LowRankState.from_factor(factor, floor)
        # Repeating the projection removes the rounding errors of single precision.
        return ChannelState.from_nearest_channel(choi, self._start.input_count, success)

    def pull_back(self, objective: Objective[Array, float], x: Array) -> tuple[float, Array]:
        """See `Parametrization`."""
        xp, d_in, loss_gradients = self._context.xp, self._d_in, []

        def evaluate_constrained(factor: Array, floor: float) -> tuple[float, Array, float]:
            rows, norm, pull_back = self._constrain_trace(factor, floor, x)
            loss, gradient, floor_derivative = objective(norm * rows, self._scale * floor)
            floor_derivative -= float(xp.vdot(rows, gradient).real) / (2 * norm * d_in)
            gradient, width = norm * gradient.reshape(d_in, -1), factor.size // d_in
            if self._start.success is not None:
                gradient = xp.concatenate([gradient, xp.zeros((d_in, d_in), x.dtype)], axis=1)
            gradient = pull_back(gradient)
            loss_gradients.append(gradient[:, width:].reshape(-1))
            gradient = gradient[:, :width].reshape(factor.shape) * self._scale**0.5
            return loss, gradient, self._scale * floor_derivative

        loss, gradient = self._choi.pull_back(evaluate_constrained, x[: self._size])
        return loss, xp.concatenate([gradient, *loss_gradients])


create_parametrization.register(ChannelState, ChannelParametrization)
