"""Convergence tests for the stochastic solvers, from the exact gradient after each round."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels import Array, to_host
from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers.checkpoint import create_step_callback
from qstkit.solvers.mifgd import project_to_unit_ball
from qstkit.solvers.shard_problems import ShardProblem
from qstkit.solvers.solution import LowRankSolution, Solution
from qstkit.states.low_rank import LowRankState, count_parameters

#: A fit ends after this many halvings of its step, or as many consecutive stalls.
MAX_STALLS = 24
# The loss of exact values falls no further than this in single precision.
_MIN_NOISE_LOSS = 1e-8
# Rounds have stalled if they reduce the gap by less than this fraction of what exact steps would.
_STALL_FRACTION = 0.1
# They are tested once their step sizes add up to this, since noise would hide less progress.
_MIN_WINDOW_DISTANCE = 0.25


@dataclass(frozen=True)
class OptimalityEstimate:
    """The distance of a factor from MiFGD's solution, the least squares within ``‖U‖ ≤ 1``.

    Attributes:
        factor: The factor, projected onto the unit ball.
        loss: Its sum of squares.
        gradient: The gradient of ``loss``.
        gap: An estimate of ``loss`` minus its minimum.
        relative_gap: ``gap`` over the gap that noise leaves between the solution and the true
            state, which is the ratio of their squared errors.
        multiplier: The Lagrange multiplier of the constraint; ``multiplier·U`` is its gradient.
        preconditioner: ``(U†U + damping)⁻¹``, which equalizes the curvature of the columns.
    """

    factor: Array
    loss: float
    gradient: Array
    gap: float
    relative_gap: float
    multiplier: float
    preconditioner: Array

    @classmethod
    def from_factor(cls, likelihood: FactorLikelihood, factor: Array) -> OptimalityEstimate:
        """Evaluate ``factor``, at the cost of one exact gradient."""
        factor = project_to_unit_ball(factor)
        loss, gradient = likelihood.evaluate_least_squares(factor)
        u, g = (to_host(array).astype(complex) for array in (factor, gradient))
        noise = max(loss * min(1, count_parameters(*u.shape) / likelihood.size), _MIN_NOISE_LOSS)
        gram = u.conj().T @ u
        preconditioner = np.linalg.inv(gram + 2 * math.sqrt(noise) * np.eye(len(gram)))
        slack = max(0.0, 1 - gram.trace().real)
        multiplier = max(
            0.0,
            -(np.vdot(u @ preconditioner, g).real + slack / 2) / np.vdot(preconditioner, gram).real,
        )
        g += multiplier * u
        gap = float(np.vdot(g @ preconditioner, g).real + multiplier * slack) / 2
        # Every rank branches on these, so differences in rounding must not reach them.
        loss, gap, relative_gap, multiplier = likelihood.group.broadcast(
            (loss, gap, gap / noise, float(multiplier))
        )
        return cls(
            factor,
            loss,
            gradient,
            gap,
            relative_gap,
            multiplier,
            likelihood.context.as_factor(preconditioner),
        )


class ConvergenceMonitor:
    """The `OptimalityEstimate` of each round of a fit.

    Attributes:
        last: The estimate from which the fit continues.
        best: The one with the lowest loss.
        history: The loss after each round.
        stall_count: The number of consecutive stalled windows.
    """

    def __init__(
        self, likelihood: FactorLikelihood, start: LowRankState, stage: str, tolerance: float
    ) -> None:
        self._likelihood, self._tolerance = likelihood, tolerance
        self._report_step = create_step_callback(
            likelihood, stage, lambda factor: LowRankState.from_factor(to_host(factor))
        )
        self.history: list[float] = []
        self.last = self.best = self._window_start = OptimalityEstimate.from_factor(
            likelihood, likelihood.context.as_factor(start.factor)
        )
        self.stall_count, self._distance = 0, 0.0

    @property
    def has_converged(self) -> bool:
        """Whether a round was taken, and the tolerance is met."""
        return bool(self.history) and self.best.relative_gap <= self._tolerance

    def should_continue(self, max_rounds: int, stall_count: int) -> bool:
        """Return True if the tolerance is not met, and neither limit is reached."""
        return (
            not self.has_converged and len(self.history) < max_rounds and stall_count < MAX_STALLS
        )

    def record_round(self, factor: Array, distance: float) -> bool:
        """Evaluate a round whose step sizes add up to ``distance``; return True on a stall."""
        self.last = OptimalityEstimate.from_factor(self._likelihood, factor)
        if self.last.loss <= self.best.loss or self.last.relative_gap <= self._tolerance:
            self.best = self.last
        self.history.append(self.last.loss)
        if self._report_step:
            self._report_step(len(self.history), self.best.factor, self.last.loss)
        window_start, self._distance = self._window_start, self._distance + distance
        if (
            self._distance < _MIN_WINDOW_DISTANCE
            and self.last.loss < window_start.loss + 2 * window_start.gap
        ):
            return False
        expected = -math.expm1(-2 * self._distance) * window_start.gap
        self.stall_count = (
            self.stall_count + 1
            if window_start.loss - self.best.loss <= _STALL_FRACTION * expected
            else 0
        )
        self._window_start, self._distance = self.best, 0.0
        return self.stall_count > 0

    def create_solution(self, has_stalled: bool) -> LowRankSolution:
        """Return the best state; ``has_stalled`` means that more rounds would not improve it."""
        state, relative_gap = (
            LowRankState.from_factor(to_host(self.best.factor)),
            self.best.relative_gap,
        )
        if self.has_converged or not has_stalled:
            return Solution(state, self.has_converged, np.array(self.history))
        note = (
            f"The steps settled short of the tolerance, and add about {relative_gap:.2g} times the "
            "squared error that comes from the data."
        )
        return Solution(state, relative_gap <= 1, np.array(self.history), (note,))


@dataclass
class PreconditionedShardProblem:
    """A worker's problem, corrected by the last exact gradient.

    Attributes:
        shard: The worker's terms.
        monitor: Provides the Lagrange multiplier and the preconditioner.
        is_preconditioned: Whether to apply the preconditioner.
        control_variate: A term to add to each gradient.
    """

    shard: ShardProblem
    monitor: ConvergenceMonitor
    is_preconditioned: bool
    control_variate: Array | None = None

    @property
    def size(self) -> int:
        """The number of terms."""
        return self.shard.size

    def evaluate_batch(self, x: Array, indices: NDArray[np.integer]) -> tuple[float, Array]:
        """Return the mean loss of some terms, and their corrected gradient."""
        loss, gradient = self.shard.evaluate_batch(x, indices)
        estimate = self.monitor.last
        if self.control_variate is not None:
            gradient += self.control_variate
        if estimate.multiplier:
            gradient += estimate.multiplier * x
        return loss, gradient @ estimate.preconditioner if self.is_preconditioned else gradient
