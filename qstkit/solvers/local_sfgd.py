"""Local stochastic factored gradient descent."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from qstkit.errors import DataError
from qstkit.kernels import Array
from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers import core
from qstkit.solvers.convergence import MAX_STALLS, ConvergenceMonitor, PreconditionedShardProblem
from qstkit.solvers.corrected_rounds import CorrectedWorkers
from qstkit.solvers.mifgd import START_METHODS, LeastSquaresSolver
from qstkit.solvers.shard_problems import partition_terms
from qstkit.solvers.solution import LowRankSolution
from qstkit.states import LowRankState
from qstkit.validation import validate_choice, validate_fields

_SCHEDULES = ("adaptive", "constant", "diminishing", "delta")
_MIN_DEFAULT_WORKERS = 4


@dataclass(frozen=True)
class LocalSFGD(LeastSquaresSolver):
    """MiFGD's least squares, by workers that average periodically (Kim et al., 2022).

    Each worker holds a shard of the Pauli values, of the settings where those are few, or of the
    projectors. In a round it takes ``local_steps`` steps, and then all adopt a mean U. One exact
    gradient after each round tests convergence, and keeps ``‖U‖ ≤ 1``; the floor is ``1 − ‖U‖²``.
    It needs fewer messages than `MiFGD`, and suits networks with high latency.

    By default a step uses the worker's entire shard and a control variate, and shards consist of
    entire X masks, so that a step costs its fraction of an exact gradient. With a ``batch_size`` or
    another ``schedule`` it is the published method: random shards, the plain mean, and the steps
    ``U −= step·(d/B) Σ (tr(P UU†) − y) P U`` on minibatches of B.

    Attributes:
        rank: The number of columns of U; None selects it from the data.
        local_steps: The steps of each worker in a round.
        workers: Their number, which with the seed fixes the result on any number of ranks. None is
            the smallest multiple of the number of ranks that is at least 4.
        batch_size: B. With None, the schedules other than "adaptive" start with d values or 4
            settings, and switch to a worker's entire shard at the first stall.
        step: The first step size. None derives it from the size of the shard or the minibatch.
        schedule: "adaptive" halves the step at each stall, and lengthens it for low-weight
            columns; "constant" keeps it; "diminishing" takes ``step/(1 + 0.15·step·t)`` at step t;
            "delta" is Δ-SGD's. All but the first can stall before they reach the tolerance.
        max_iterations: The maximum number of rounds.
        tolerance: Stop when the squared distance to MiFGD's solution is this fraction of the
            squared error that noise gives that solution.
        start: "spectral" for the leading eigenvectors of ``Σ y P``, or "random".
    """

    name = "Local SFGD"
    benefits_from_gpu = False  # small minibatches are limited by kernel launches

    rank: int | None = None
    local_steps: int = 5
    workers: int | None = None
    batch_size: int | None = None
    step: float | None = None
    schedule: Literal["adaptive", "constant", "diminishing", "delta"] = "adaptive"
    max_iterations: int = 2000
    tolerance: float = 0.01
    start: Literal["spectral", "random"] = "spectral"

    def __post_init__(self) -> None:
        validate_fields(
            self,
            optional=["rank", "workers", "batch_size", "step"],
            rank="count",
            local_steps="count",
            workers="count",
            batch_size="count",
            step="positive",
            max_iterations="count",
            tolerance="non-negative",
        )
        validate_choice("schedule", self.schedule, _SCHEDULES)
        validate_choice("start", self.start, START_METHODS)

    def _minimize_squares(
        self, likelihood: FactorLikelihood, start: LowRankState, rng: np.random.Generator
    ) -> LowRankSolution:
        return likelihood.call_on_all_ranks(self._run_rounds, start, rng)

    def _run_rounds(
        self, likelihood: FactorLikelihood, start: LowRankState, rng: np.random.Generator
    ) -> LowRankSolution:
        group, terms, seed = (
            likelihood.group,
            likelihood.create_least_squares_terms(),
            int(rng.integers(2**63)),
        )
        rank_count, is_adaptive = group.size, self.schedule == "adaptive"
        workers = self.workers or min(
            -(-_MIN_DEFAULT_WORKERS // rank_count) * rank_count, terms.term_count
        )
        if workers < rank_count:
            raise DataError(f"workers must be at least the {rank_count} ranks, got {workers}")
        corrected = None
        if is_adaptive and self.batch_size is None:
            corrected = CorrectedWorkers(terms, workers, seed, likelihood)
        monitor = ConvergenceMonitor(likelihood, start, self.name, self.tolerance)
        if corrected is not None:
            return self._run_corrected_rounds(corrected, monitor)
        shards = partition_terms(
            terms, [worker % rank_count for worker in range(workers)], seed, group
        )
        clients = {
            worker: PreconditionedShardProblem(shard, monitor, is_adaptive)
            for worker, shard in shards.items()
        }
        shard_size = -(-terms.term_count // workers)
        batch_size, stall_count = min(self.batch_size or terms.critical_batch_size, shard_size), 0

        def should_stop(step: float, previous: Array, factor: Array, losses: list[float]) -> bool:
            step *= self._compute_decay(step, len(monitor.history) * self.local_steps)
            return monitor.record_round(factor, step * self.local_steps) or monitor.has_converged

        while monitor.should_continue(self.max_iterations, stall_count):
            step = (
                self.step or compute_stable_step(terms.critical_batch_size, batch_size)
            ) / 2 ** (is_adaptive * stall_count)
            run = core.federate(
                clients,
                self._create_method(step),
                monitor.last.factor,
                rounds=self.max_iterations,
                first_round=len(monitor.history),
                local_steps=self.local_steps,
                batch_size=batch_size,
                weighted=True,
                seed=seed,
                comm=group.comm,
                stop=functools.partial(should_stop, step),
            )
            if is_adaptive:
                monitor.last = monitor.best
            if not is_adaptive or stall_count == MAX_STALLS - 1:
                run.raise_if_diverged()
            if self.batch_size is None and batch_size < shard_size and not run.diverged:
                batch_size = shard_size
            else:
                stall_count = stall_count + 1 if is_adaptive else monitor.stall_count
        return monitor.create_solution(has_stalled=len(monitor.history) < self.max_iterations)

    def _run_corrected_rounds(
        self, workers: CorrectedWorkers, monitor: ConvergenceMonitor
    ) -> LowRankSolution:
        step, stall_count = self.step or workers.stable_step, 0
        while monitor.should_continue(self.max_iterations, stall_count):
            factor = workers.run_round(monitor.last, step, self.local_steps)
            # Local steps converge, so a round gains at most as much as an exact step of 1.
            if factor is None or monitor.record_round(factor, min(step * self.local_steps, 1)):
                monitor.last, step, stall_count = monitor.best, step / 2, stall_count + 1
        return monitor.create_solution(has_stalled=len(monitor.history) < self.max_iterations)

    def _create_method(self, step: float) -> core.DeltaSGD | core.SGD:
        if self.schedule == "delta":
            return core.DeltaSGD(step, gamma=2, backtrack=False)
        return core.SGD(step, schedule=functools.partial(self._compute_decay, step))

    def _compute_decay(self, step: float, step_count: int) -> float:
        return 1 / (1 + 0.15 * step * step_count) if self.schedule == "diminishing" else 1.0


def compute_stable_step(critical_batch_size: int, batch_size: int) -> float:
    """Return MiFGD's step, shortened for the curvature that a minibatch's noise adds."""
    return 0.25 / (1 + critical_batch_size / batch_size)
