"""What the ranks of a distributed run must agree on, or else drift apart or hang."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from . import mpi
from .arrays import Array, copy_initial_point
from .loop import Stop
from .results import Run


def broadcast_start(x0: Array, steps: int, comm: mpi.Comm) -> Array:
    """Return a copy of rank 0's start, after checking that all ranks plan the same run."""
    x = copy_initial_point(x0)
    plans = mpi.allgather_object(f"{steps} steps from {x.dtype} of shape {tuple(x.shape)}", comm)
    for rank, plan in enumerate(plans):
        if plan != plans[0]:
            raise ValueError(f"rank 0 plans {plans[0]}, but rank {rank} plans {plan}")
    return mpi.broadcast_array(x, comm)


def broadcast_seed(seed: int | np.random.Generator | None, comm: mpi.Comm) -> int:
    """Return an integer drawn from rank 0's seed."""
    return mpi.broadcast_object(int(np.random.default_rng(seed).integers(2**63)), comm)


def create_collective_stop(stop: Stop | None, comm: mpi.Comm) -> Stop | None:
    """Return a rule that stops every rank as soon as `stop` holds on one."""
    if mpi.get_size(comm) == 1 or not mpi.allreduce_any(stop is not None, comm):
        return stop
    return lambda *state: mpi.allreduce_any(stop is not None and stop(*state), comm)


def append_failed_rank(run: Run, ranks: Sequence[int]) -> Run:
    """Record the first of ``ranks``, whose values were not finite, in the run's divergence."""
    if run.divergence is None or not ranks:
        return run
    return replace(run, divergence=replace(run.divergence, rank=ranks[0]))
