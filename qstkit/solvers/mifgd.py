"""Momentum-inspired factored gradient descent."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from qstkit.kernels import Array, get_namespace
from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers import core
from qstkit.solvers.checkpoint import create_step_callback, make_resumable
from qstkit.solvers.core.loop import Stop
from qstkit.solvers.initialization import compute_spectral_start, sample_random_columns
from qstkit.solvers.low_rank_solver import LowRankSolver
from qstkit.solvers.rank_selection import select_rank
from qstkit.solvers.solution import LowRankSolution, Solution
from qstkit.states import LowRankState
from qstkit.validation import validate_choice, validate_fields

START_METHODS = ("spectral", "random")


@dataclass(frozen=True)
class LeastSquaresSolver(LowRankSolver):
    """The rank selection and initialization of solvers that minimize the sum of squares."""

    rank: int | None = None

    def solve(
        self,
        likelihood: FactorLikelihood,
        rng: np.random.Generator,
        start: LowRankState | None = None,
    ) -> LowRankSolution:
        """Fit the data, from ``start`` if one is given."""
        if start is None and self.rank is None:
            rank_1_fit = replace(self, rank=1).solve(likelihood, rng)
            start = select_rank(likelihood, rank_1_fit.state).state
            fit = rank_1_fit if start.rank == 1 else self.solve(likelihood, rng, start)
            return replace(
                fit, notes=(f"Rank {start.rank} was selected from the data.", *fit.notes)
            )
        if start is None and getattr(self, "start", None) == "random":
            start = LowRankState.from_factor(
                sample_random_columns(likelihood.d, self.rank or 1, rng), 0.0
            )
        start = start or compute_spectral_start(likelihood, self.rank or 1, rng)
        return make_resumable("least squares")(self._minimize_squares)(
            likelihood, start, rng.spawn(1)[0]
        )

    @abstractmethod
    def _minimize_squares(
        self, likelihood: FactorLikelihood, start: LowRankState, rng: np.random.Generator
    ) -> LowRankSolution:
        """Minimize the sum of squares from ``start``, at its rank."""


@dataclass(frozen=True)
class MiFGD(LeastSquaresSolver):
    """Least squares on the factor, by gradient descent with momentum (Kim et al., 2021).

    With m Paulis, ``U⁺ = Z − step·(d/m) Σ (tr(P ZZ†) − y) P Z``; ``Z⁺ = U⁺ + momentum·(U⁺ − U)``.
    U is shrunk to norm 1 if it is longer and never scaled up; the floor is ``1 − ‖U‖²``. A step
    costs O(4ⁿ·(n + rank)). It is the fastest solver, but weights all values equally, so on counts
    `MaximumLikelihood` is more accurate.

    Attributes:
        rank: The number of columns of U; None selects it from the data.
        momentum: From 0, which is plain factored gradient descent, to below 1.
        step: The step size. It is halved whenever it increases the loss.
        max_iterations: The maximum number of iterations.
        tolerance: Stop when an iteration changes UU† by less than this, relative to its norm.
        start: "spectral" for the leading eigenvectors of ``Σ y P``, or "random".
    """

    name = "MiFGD"

    rank: int | None = None
    momentum: float = 0.75
    step: float = 0.25
    max_iterations: int = 2000
    tolerance: float = 1e-4
    start: Literal["spectral", "random"] = "spectral"

    def __post_init__(self) -> None:
        validate_fields(
            self,
            optional=["rank"],
            rank="count",
            momentum="fraction",
            step="positive",
            max_iterations="count",
            tolerance="non-negative",
        )
        validate_choice("start", self.start, START_METHODS)

    def _minimize_squares(
        self, likelihood: FactorLikelihood, start: LowRankState, rng: np.random.Generator
    ) -> LowRankSolution:
        run = core.minimize(
            core.Smooth(likelihood.evaluate_least_squares),
            core.Nesterov(self.step, self.momentum, project=project_to_unit_ball, backtrack=True),
            likelihood.context.as_factor(start.factor),
            steps=self.max_iterations,
            stop=create_relative_change_criterion(self.tolerance),
            callback=create_step_callback(likelihood, self.name, LowRankState.from_factor),
        )
        return Solution(LowRankState.from_factor(run.x), run.converged, run.history)


def compute_warm_start(
    likelihood: FactorLikelihood, rank: int, rng: np.random.Generator
) -> LowRankState:
    """Return MiFGD's fit at a loose tolerance, as a start for the likelihood."""
    return MiFGD(rank, max_iterations=30, tolerance=1e-2).solve(likelihood, rng).state


def project_to_unit_ball(factor: Array) -> Array:
    """Scale ``factor`` to norm 1 if its norm is larger."""
    xp = get_namespace(factor)
    return factor / xp.maximum(xp.vdot(factor, factor).real, 1) ** 0.5  # no GPU synchronization


def create_relative_change_criterion(tolerance: float) -> Stop:
    """Return the test that UU† has changed by at most ``tolerance`` in two consecutive steps.

    With momentum, a single small step may only be the turning point of an oscillation.
    """
    small_change_count = 0

    def should_stop(previous: Array, factor: Array, losses: list[float]) -> bool:
        nonlocal small_change_count
        xp = get_namespace(factor)
        # For a displacement D, the change is DU† + UD† to first order, without cancellation.
        displacement, adjoint = factor - previous, factor.conj().T
        gram, cross_gram = adjoint @ factor, adjoint @ displacement
        change = (
            2
            * (
                xp.vdot(displacement.conj().T @ displacement, gram)
                + (cross_gram * cross_gram.T).sum()
            ).real
        )
        scale = xp.maximum(xp.vdot(gram, gram).real, 1 / len(factor))
        small_change_count = small_change_count + 1 if change <= tolerance**2 * scale else 0
        return small_change_count >= 2

    return should_stop
