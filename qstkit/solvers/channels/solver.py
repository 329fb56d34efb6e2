"""`Auto`, `MaximumLikelihood`, `MiFGD` and `LinearInversion` for process counts."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

import numpy as np

from qstkit.data import ProcessCounts
from qstkit.errors import DataError, UnderdeterminedError
from qstkit.kernels import Array, get_namespace, to_host
from qstkit.likelihoods.channel import ChannelLikelihood
from qstkit.solvers import core
from qstkit.solvers.base import Solver
from qstkit.solvers.channels import identifiability
from qstkit.solvers.channels.rank_selection import (
    compute_channel_start,
    drop_unsupported_floor,
    get_local_likelihood,
    get_minimum_rank,
    mix_with_random_channel,
    select_kraus_rank,
)
from qstkit.solvers.checkpoint import create_step_callback, make_resumable
from qstkit.solvers.linear_inversion import LinearInversion
from qstkit.solvers.maximum_likelihood import Auto, MaximumLikelihood
from qstkit.solvers.mifgd import MiFGD, create_relative_change_criterion
from qstkit.solvers.optimization import MEDIUM, ROUGH, maximize_likelihood
from qstkit.solvers.solution import Solution
from qstkit.states import LowRankState
from qstkit.states.channel import ChannelState
from qstkit.validation import require_memory, validate_integer

type ChannelSolution = Solution[ChannelState]

_BYTES_PER_TRANSFER_ENTRY = 40
_MAX_RESTARTS = 3
_WARM_START = MiFGD(max_iterations=30, tolerance=1e-2)


@dataclass(frozen=True)
class ChannelSolver(Solver[ChannelLikelihood, ChannelState]):
    """Runs the method of a state solver with every iterate a valid channel.

    Attributes:
        method: The solver that the user passed; its ``rank`` is the Kraus rank.
    """

    state_type = ChannelState

    method: Auto | MaximumLikelihood | MiFGD | LinearInversion = field(default_factory=Auto)

    def __post_init__(self) -> None:
        if not isinstance(self.method, Auto | MaximumLikelihood | MiFGD | LinearInversion):
            raise DataError(
                "solver must be Auto, MaximumLikelihood, MiFGD or LinearInversion for process "
                f"counts, got {type(self.method).__name__}"
            )

    @property
    def name(self) -> str:  # type: ignore[override]
        """See `Solver`."""
        return MaximumLikelihood.name if isinstance(self.method, Auto) else self.method.name

    @property
    def calibrates_eigenvalues(self) -> bool:  # type: ignore[override]
        """See `Solver`."""
        return self.method.calibrates_eigenvalues

    def validate_problem_size(self, dims: tuple[int, ...]) -> None:
        """See `Solver`."""
        size = _BYTES_PER_TRANSFER_ENTRY * math.prod(dims) ** 2
        require_memory(size, "the transfer matrix of the process", "measure fewer qubits")

    def solve_and_verify(
        self, likelihood: ChannelLikelihood, rng: np.random.Generator
    ) -> ChannelSolution:
        """Fit, check that the data determine the channel, and restart from any better optimum."""
        if (rank := getattr(self.method, "rank", None)) is not None:
            note = " for the Kraus rank of this process"
            validate_integer("rank", rank, get_minimum_rank(likelihood), likelihood.d, note)
        identifiability.check_operator_span(likelihood)
        solution = super().solve_and_verify(likelihood, rng)
        for _ in range(_MAX_RESTARTS):
            better = identifiability.check_channel_identifiability(likelihood, solution.state, rng)
            if better is None:
                break
            solution = self.solve(likelihood, rng, better)
        return solution

    def solve(
        self,
        likelihood: ChannelLikelihood,
        rng: np.random.Generator,
        start: ChannelState | None = None,
    ) -> ChannelSolution:
        """Fit the data, from ``start`` if one is given."""
        method, notes = self.method, []
        if isinstance(method, LinearInversion):
            return _invert_counts(likelihood)
        if start is None:
            start = compute_channel_start(
                likelihood, method.rank or get_minimum_rank(likelihood), rng
            )
            if getattr(method, "start", None) == "random":
                start = mix_with_random_channel(start, 1e6, rng)
            elif not likelihood.complete:
                start = _minimize_squares(likelihood, start, _WARM_START).state
        if method.rank is None:
            selected = select_kraus_rank(likelihood, start, rng)
            start, notes = (
                selected.state,
                [f"Kraus rank {selected.state.rank} was selected from the data."],
            )
        if isinstance(method, MiFGD):
            return replace(_minimize_squares(likelihood, start, method), notes=tuple(notes))
        if isinstance(method, MaximumLikelihood):
            fit = maximize_likelihood(
                likelihood, start, method.tolerance, steps=method.max_iterations
            )
        elif method.rank is None and selected.converged and start.rank > 1:
            fit = selected
        else:
            fit = maximize_likelihood(likelihood, start, MEDIUM if start.rank == 1 else ROUGH)
        if method.rank is None:
            fit = replace(fit, state=drop_unsupported_floor(likelihood, fit.state, fit.loss))
        return replace(fit, notes=tuple(notes), reference=None if method.rank else fit.state)


@make_resumable("least squares")
def _minimize_squares(
    likelihood: ChannelLikelihood, start: ChannelState, method: MiFGD
) -> ChannelSolution:
    """Run MiFGD, with a projection onto the multiples of trace-preserving maps."""
    d_in = 2**start.input_count

    def project_factor(factor: Array) -> Array:
        matrix = factor.reshape(d_in, -1)
        values, vectors = np.linalg.eigh(to_host(matrix @ matrix.conj().T).astype(complex))
        roots = np.sqrt(values.clip(1e-20))
        if start.success is None:
            scales = min(roots.mean(), d_in**-0.5) / roots
        else:
            scales = np.minimum((d_in * start.success) ** -0.5 / roots, 1)
            scales /= max(float(np.linalg.norm(scales * roots)), 1)
        scaling = (vectors * scales @ vectors.conj().T).astype(factor.dtype)
        return (get_namespace(factor).asarray(scaling) @ matrix).reshape(factor.shape)

    def convert_factor(factor: Array) -> ChannelState:
        choi = LowRankState.from_factor(to_host(factor))
        return ChannelState.from_nearest_channel(choi, start.input_count, start.success)

    run = core.minimize(
        core.Smooth(likelihood.evaluate_least_squares),
        core.Nesterov(method.step, method.momentum, project=project_factor, backtrack=True),
        likelihood.context.as_factor(start.choi.factor),
        steps=method.max_iterations,
        stop=create_relative_change_criterion(method.tolerance),
        callback=create_step_callback(likelihood, method.name, convert_factor),
    )
    return Solution(convert_factor(run.x), run.converged, run.history)


def _invert_counts(likelihood: ChannelLikelihood) -> ChannelSolution:
    if not likelihood.complete:
        raise UnderdeterminedError(
            "linear inversion needs every combination of the inputs' letters in every setting; "
            "use the default solver"
        )
    matrix = to_host(likelihood.estimate_density_matrix()).astype(complex)
    trace = float(matrix.trace().real)
    success = get_local_likelihood(likelihood).mean_success and trace
    choi = LowRankState.from_matrix(matrix / trace)
    return Solution(ChannelState(choi, likelihood.data.input_count, success))


@singledispatch
def adapt_solver(data: object, solver: Solver) -> Solver:
    """Return the solver that applies the method of ``solver`` to the type of ``data``."""
    return solver


@adapt_solver.register(ProcessCounts)
def _adapt_to_process(data: ProcessCounts, solver: Any) -> Solver:
    return solver if solver.state_type is ChannelState else ChannelSolver(solver)
