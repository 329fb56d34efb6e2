"""Minimization of one problem, in one process or across MPI ranks."""

from dataclasses import replace

import numpy as np

from . import mpi
from .agreement import append_failed_rank, broadcast_seed, broadcast_start, create_collective_stop
from .arrays import Array, copy_initial_point
from .buffers import average_buffers, broadcast_buffers, get_buffer_size, get_buffers
from .checks import require_attribute, validate_count
from .distributed import AsynchronousObjective, ShardedObjective, run_worker_loop
from .loop import Callback, Stop, run_iterations
from .objective import Method, Objective
from .problems import Problem
from .results import Run


def minimize(
    problem: Problem | None,
    method: Method,
    x0: Array,
    *,
    steps: int = 1000,
    batch_size: int | None = None,
    seed: int | np.random.Generator | None = None,
    comm: mpi.Comm = None,
    stop: Stop | None = None,
    callback: Callback | None = None,
) -> Run:
    """Minimize ``problem`` from ``x0``.

    Args:
        problem: A `Smooth`, a `FiniteSum` or a `GLM`. With ``comm`` it is this rank's shard, or
            None on a rank without data: `Smooth` shards are summed, and the others pool their
            terms. The buffers of a `TorchModel` are averaged over the ranks when the run ends.
        method: The update rule, such as ``SGD(0.1)``.
        x0: The initial point, of any shape, which is not modified.
        steps: The maximum number of steps.
        batch_size: The number of terms in a minibatch, over all ranks; None is all terms.
        seed: The seed of the minibatches, which are drawn without replacement within an epoch.
        comm: An mpi4py communicator. The call is collective, uses rank 0's ``x0`` and ``seed``, and
            returns the same result on every rank. An exception on one rank aborts all of them.
        stop: ``stop(previous_x, x, losses)`` is called after each step, and ends the run as
            converged if it returns true on any rank.
        callback: ``callback(step_count, x, loss)`` is called after each step. It may keep x, but
            not modify it. In an asynchronous run only rank 0 calls ``stop`` and ``callback``.

    Returns:
        The run, whose x has the library, device, dtype and shape of ``x0``. Divergence is
        returned in `Run.divergence`, not raised.

    Raises:
        TypeError: If ``problem`` or ``method`` lacks its protocol, or ``x0`` has less than single
            precision.
        ValueError: If an option is out of range, ``x0`` is not finite, or a gradient does not
            match ``x0``.
    """
    with mpi.guard(comm):
        require_attribute("method", method, "generate_iterates", "core.SGD(0.1)")
        validate_count("steps", steps, minimum=0)
        if problem is not None or mpi.get_size(comm) == 1:
            require_attribute(
                "problem", problem, "evaluate_batch", "core.FiniteSum(gradient, size)"
            )
        local_sizes = 0 if problem is None else int(problem.size), get_buffer_size(problem)
        sizes, buffer_sizes = map(list, zip(*mpi.allgather_object(local_sizes, comm), strict=True))
        if not any(sizes):
            raise ValueError(f"problem must have a term on at least one rank, got sizes {sizes}")
        if batch_size is not None and validate_count("batch_size", batch_size) > sum(sizes):
            raise ValueError(f"batch_size must be at most the {sum(sizes)} terms, got {batch_size}")
        asynchronous = getattr(method, "asynchronous", False)
        if problem is not None and len(sizes) == 1:
            x = copy_initial_point(x0)
            objective = Objective(problem, steps, batch_size, np.random.default_rng(seed))
            run = run_iterations(method.generate_iterates(objective, x), x, steps, stop, callback)
            delays = np.zeros(run.steps, int) if asynchronous else None
            return replace(run, evaluations=objective.evaluations, delays=delays)

        x = broadcast_start(x0, steps, comm)
        rng = np.random.default_rng([broadcast_seed(seed, comm), mpi.get_rank(comm)])
        if any(buffer_sizes):
            broadcast_buffers(get_buffers(problem), buffer_sizes, comm)
        if not asynchronous:
            sharded = ShardedObjective(problem, sizes, steps, batch_size, rng, comm)
            stop = create_collective_stop(stop, comm)
            run = run_iterations(method.generate_iterates(sharded, x), x, steps, stop, callback)
            run = replace(run, evaluations=sharded.evaluations)
            run = append_failed_rank(run, sharded.failed_ranks)
        elif mpi.get_rank(comm) == 0:
            server = AsynchronousObjective(sum(sizes[1:]), steps, batch_size or max(sizes), comm)
            run = run_iterations(method.generate_iterates(server, x), x, steps, stop, callback)
            server.stop_workers()
            delays = np.array(server.delays[: run.steps], int)
            run = replace(run, evaluations=server.evaluations, delays=delays)
            run = _broadcast_run(append_failed_rank(run, server.failed_ranks), comm)
        elif problem is None:
            raise ValueError("in an asynchronous run, problem may be None only on rank 0")
        else:
            run_worker_loop(Objective(problem, steps, batch_size, rng), x, comm)
            run = _broadcast_run(Run(x, np.empty(0)), comm)
        if any(buffer_sizes):
            weights = [0, *sizes[1:]] if asynchronous else sizes
            average_buffers(get_buffers(problem), buffer_sizes, weights, comm)
        return run


def _broadcast_run(run: Run, comm: mpi.Comm) -> Run:
    """Return rank 0's ``run``, with x on this rank's device."""
    metadata = mpi.broadcast_object(replace(run, x=None), comm)
    return replace(metadata, x=mpi.broadcast_array(run.x, comm))
