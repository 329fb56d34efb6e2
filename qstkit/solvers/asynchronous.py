"""Factored gradient descent in which no worker waits for another."""

from dataclasses import dataclass

import numpy as np

from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers import core
from qstkit.solvers.convergence import MAX_STALLS, ConvergenceMonitor, PreconditionedShardProblem
from qstkit.solvers.local_sfgd import compute_stable_step
from qstkit.solvers.mifgd import LeastSquaresSolver
from qstkit.solvers.shard_problems import partition_terms
from qstkit.solvers.solution import LowRankSolution
from qstkit.states import LowRankState
from qstkit.validation import validate_fields


@dataclass(frozen=True)
class AsynchronousSFGD(LeastSquaresSolver):
    """MiFGD's least squares by the asynchronous inertial method, for machines of uneven speed.

    Every rank but 0 holds a random shard of the data, and rank 0 applies their gradients as they
    arrive. The ranks synchronize only after each round, for one exact gradient. It tests
    convergence, and serves as a control variate for each shard's gradient, so that fast workers do
    not bias the result. The trajectory depends on timing, but the result only within the
    tolerance. Without MPI there is one worker.

    Attributes:
        rank: The number of columns of U; None selects it from the data.
        momentum: The inertia, from 0 to below 1.
        updates: The mean number of gradients that a round applies from each worker.
        max_iterations: The maximum number of rounds.
        tolerance: As for `LocalSFGD`.
    """

    name = "asynchronous SFGD"
    benefits_from_gpu = False

    rank: int | None = None
    momentum: float = 0.5
    updates: int = 20
    max_iterations: int = 2000
    tolerance: float = 0.01

    def __post_init__(self) -> None:
        validate_fields(
            self,
            optional=["rank"],
            rank="count",
            momentum="fraction",
            updates="count",
            max_iterations="count",
            tolerance="non-negative",
        )

    def _minimize_squares(
        self, likelihood: FactorLikelihood, start: LowRankState, rng: np.random.Generator
    ) -> LowRankSolution:
        return likelihood.call_on_all_ranks(self._run_rounds, start, rng)

    def _run_rounds(
        self, likelihood: FactorLikelihood, start: LowRankState, rng: np.random.Generator
    ) -> LowRankSolution:
        group, terms = likelihood.group, likelihood.create_least_squares_terms()
        worker_ranks = range(1, group.size) or range(1)
        monitor = ConvergenceMonitor(likelihood, start, self.name, self.tolerance)
        shards = partition_terms(terms, worker_ranks, int(rng.integers(2**63)), group).values()
        problem = next(
            (
                PreconditionedShardProblem(shard, monitor, is_preconditioned=True)
                for shard in shards
            ),
            None,
        )
        steps, stall_count, max_delay = self.updates * len(worker_ranks), 0, 0
        # A gradient is about as many steps old as there are workers, which shortens a stable step.
        step = compute_stable_step(
            terms.critical_batch_size, terms.term_count // len(worker_ranks)
        ) * min(1, 2 / len(worker_ranks))
        while monitor.should_continue(self.max_iterations, stall_count):
            anchor = monitor.last = monitor.best
            if problem is not None:
                _, shard_gradient = problem.shard.evaluate_batch(
                    anchor.factor, np.arange(problem.size)
                )
                problem.control_variate = anchor.gradient - shard_gradient
            method = core.Inertial(
                step * (1 - self.momentum), self.momentum, asynchronous=True, stabilize=False
            )
            run = core.minimize(
                problem, method, anchor.factor, steps=steps, seed=0, comm=group.comm
            )
            max_delay = max([max_delay, *([] if run.delays is None else run.delays.tolist())])
            if stall_count == MAX_STALLS - 1:
                run.raise_if_diverged()
            if run.diverged or monitor.record_round(run.x, step * steps):
                step, stall_count = step / 2, stall_count + 1
        fit = monitor.create_solution(has_stalled=len(monitor.history) < self.max_iterations)
        return fit.add_note(f"Gradients were up to {max_delay} steps old.")
