"""The entry point: from data to a reconstruction."""

import time
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from qstkit.analysis.process.reconstruction import ProcessReconstruction
from qstkit.analysis.reconstruction import Reconstruction
from qstkit.analysis.result import get_result_type
from qstkit.analysis.tensor_reconstruction import TensorReconstruction
from qstkit.data import Dataset
from qstkit.errors import DataError, UnderdeterminedError
from qstkit.estimation.registry import calibrate_fit
from qstkit.kernels.threads import limit_threads
from qstkit.likelihoods import Likelihood, Progress, create_likelihood
from qstkit.solvers import Auto, Solver
from qstkit.solvers.channels.solver import adapt_solver
from qstkit.solvers.checkpoint import CheckpointManager
from qstkit.solvers.core import mpi
from qstkit.solvers.default_solver import select_solver, summarize_shots
from qstkit.solvers.solution import Solution
from qstkit.states import ChannelState, TensorNetworkState
from qstkit.storage import PathLike
from qstkit.validation import Seed, validate_integer, validate_number

get_result_type.register(TensorNetworkState, lambda state: TensorReconstruction)
get_result_type.register(ChannelState, lambda state: ProcessReconstruction)

_NOT_ROOT = "this rank holds only a part of the data, so only rank 0 can estimate or save"
_NOT_CALIBRATED = "The eigenvalues are not calibrated, since rank 0 cannot hold all the data."


def reconstruct(
    data: Dataset,
    solver: Solver | None = None,
    device: str = "auto",
    comm: mpi.Comm = None,
    seed: Seed = None,
    *,
    progress: Progress | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 60.0,
) -> Reconstruction:
    """Fit a state to measurement data. No solver ever sees a target state.

    Args:
        data: `Counts`, `Expectations`, `ExpectationTable` or `Projections`; or `ProcessCounts`,
            for which the result is a `ProcessReconstruction`.
        solver: A value from `qstkit.solvers`; None is `Auto`, which needs no tuning. For counts
            with too few shots for a dense factor, both stand for `TensorNetwork`.
        device: "auto", "cpu" or "gpu".
        comm: An mpi4py communicator over which to distribute the fit. Every rank calls, with the
            same data or each with its own part, and gets the same state. Rank 0's solver, seed,
            progress and checkpoint apply. With parts, only rank 0 can ask for estimates, which the
            other ranks' background threads help to compute. No later call is collective.
            `UnderdeterminedError` is raised on every rank; any other error
            aborts the job with one message.
        seed: Fixes the solver's random starts and minibatches; None is seed 0. Held-out shots and
            resampling use fixed streams, so that the seed does not change published figures.
        progress: Called with the name of the current stage and its step.
        checkpoint: An ``.h5`` or ``.json`` file for the state of the fit. If it exists, the fit
            resumes from it; one for other data, solver or seed is an error.
        checkpoint_seconds: The time between two writes of it.

    Returns:
        The fitted state, with methods for estimates, plots and saving.

    Raises:
        DataError: For invalid input, or a job that exceeds the memory.
        UnderdeterminedError: If a second state fits as well, because of what was not measured.
    """
    with mpi.guard(comm):
        solver = Auto() if solver is None else solver
        if not isinstance(solver, Solver):
            raise DataError(f"solver must be a value such as solvers.MiFGD(rank=1), got {solver!r}")
        solver = adapt_solver(data, solver)
        seed = resolve_seed(seed)
        if checkpoint_seconds != np.inf:
            validate_number("checkpoint_seconds", checkpoint_seconds, "non-negative")
        job = _Job(solver, seed, checkpoint, checkpoint_seconds)
        if mpi.get_size(comm) > 1:
            result = _fit_distributed(job, data, device, comm, progress)
        else:
            start_time = time.perf_counter()
            job = replace(job, solver=select_solver(data, solver, [summarize_shots(data)]))
            likelihood = create_likelihood(
                data, job.resolve_device(device, data), progress, state_type=job.solver.state_type
            )
            solution = job.calibrate_solution(likelihood, job.run_solver(likelihood))
            result = job.create_result(likelihood, solution, time.perf_counter() - start_time)
            result.measurements_per_rank = None if comm is None else [len(data)]
    if isinstance(result, UnderdeterminedError):
        raise result
    return result


def resolve_seed(seed: Seed) -> int:
    """Return the integer that a fit stores as its seed."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**32))
    return validate_integer("seed", 0 if seed is None else seed, 0)


@dataclass(frozen=True)
class _Job:
    solver: Solver
    seed: int
    checkpoint: PathLike | None
    checkpoint_seconds: float

    def resolve_device(self, device: str, data: Dataset) -> str:
        """Return ``device``, with "cpu" for "auto" if the solver gains nothing from a GPU."""
        may_use_gpu = self.solver.benefits_from_gpu or getattr(data, "on_gpu", False)
        return "cpu" if device == "auto" and not may_use_gpu else device

    def run_solver(self, likelihood: Likelihood) -> Solution:
        """Run the solver and its checks, with the checkpoint if there is one."""
        checkpoint = None
        if self.checkpoint is not None:
            options = self.checkpoint, self.checkpoint_seconds, likelihood, self.solver, self.seed
            checkpoint = likelihood.fit_context.checkpoint = CheckpointManager(*options)
        with limit_threads():
            solution = self.solver.solve_and_verify(likelihood, np.random.default_rng(self.seed))
        if checkpoint is None:
            return solution
        checkpoint.write_entries()  # so that a job that fails in its estimates need not refit
        likelihood.fit_context.checkpoint = None
        return (
            solution.add_note("Resumed from a checkpoint.") if checkpoint.has_resumed else solution
        )

    def solve_or_return_error(self, likelihood: Likelihood) -> Solution | UnderdeterminedError:
        """Return the error as a value, since it is a result for all ranks and aborts none."""
        try:
            return self.run_solver(likelihood)
        except UnderdeterminedError as error:
            return error

    def calibrate_solution(self, likelihood: Likelihood, solution: Solution) -> Solution:
        """Remove the bias of the default solver's eigenvalues; ``likelihood`` has all the data."""
        if not self.solver.calibrates_eigenvalues:
            return solution
        with limit_threads():
            return calibrate_fit(solution.state, likelihood, solution)

    def create_result(
        self, likelihood: Likelihood, solution: Solution, seconds: float
    ) -> Reconstruction:
        """Return the result, in the class that is registered for its state model."""
        result_type = cast(type[Reconstruction], get_result_type(solution.state))
        return result_type(
            likelihood, solution, self.solver.describe_method(likelihood), seconds, self.seed
        )


def _fit_distributed(
    job: _Job,
    data: Dataset,
    device: str,
    comm: mpi.Comm,
    progress: Progress | None,
) -> Reconstruction | UnderdeterminedError:
    from qstkit.distributed import DistributedDataset, MpiGroup, RankSummary

    group = MpiGroup(comm)
    ranks = group.allgather(RankSummary.from_data(data))  # rank 0 may still be measuring
    start_time = time.perf_counter()
    solver = select_solver(data, job.solver, [rank.shots for rank in ranks])
    job = group.broadcast(replace(job, solver=solver))
    device, state_type = job.resolve_device(device, data), job.solver.state_type
    dataset = DistributedDataset(data, device, group, ranks, state_type)
    with limit_threads(dataset.thread_count):
        distributed = dataset.create_likelihood(progress)
        solution = distributed.run_on_root(job.solve_or_return_error)
        shard = distributed.local
        distributed.release_shards()  # the estimates need the memory
    solution, seconds = group.broadcast((solution, time.perf_counter() - start_time))
    if not isinstance(solution, Solution):
        assert solution is not None
        return solution

    partitioned = dataset.start_estimate_service(shard)
    del shard
    try:
        all_data, memory_error = (None if partitioned else dataset.gather_on_root()), None
    except MemoryError as error:
        all_data, memory_error = None, f"{error}. Estimates and save() need all the data there"
    local_data = dataset.data if all_data is None else all_data
    try:
        likelihood = create_likelihood(local_data, device, progress, state_type=state_type)
    except DataError:  # the GPU holds only a shard
        likelihood = create_likelihood(local_data, "cpu", progress, state_type=state_type)
    has_all_data = all_data is not None
    if partitioned is not None and group.rank == 0:
        likelihood, has_all_data = partitioned, True
    if job.solver.calibrates_eigenvalues and memory_error is None:
        calibrated = solution if group.rank else job.calibrate_solution(likelihood, solution)
        solution = group.broadcast(calibrated)
    elif job.solver.calibrates_eigenvalues:
        solution = solution.add_note(_NOT_CALIBRATED)
    result = job.create_result(likelihood, solution, seconds)
    result.measurements_per_rank = dataset.row_counts
    if not has_all_data:
        result._missing_data_error = memory_error or _NOT_ROOT
    return result
