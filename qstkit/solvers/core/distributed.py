"""Objectives whose gradients come from several MPI ranks, synchronously or asynchronously."""

import math

import numpy as np

from . import mpi
from .arrays import Array, pack_array, unpack_array
from .objective import Objective
from .problems import Problem, Smooth


def _encode_message(loss: float | None, vector: Array) -> np.ndarray:
    """Concatenate ``vector``, ``loss``, and a flag that is 0 if ``loss`` is None."""
    return np.concatenate([pack_array(vector), (0.0, 0.0) if loss is None else (loss, 1.0)])


def _decode_message(message: np.ndarray, like: Array) -> tuple[float | None, Array]:
    return float(message[-2]) if message[-1] else None, unpack_array(message[:-2], like)


def _is_finite(message: np.ndarray) -> bool:
    return math.isfinite(message.sum())


class _EmptyProblem:
    """The problem of a rank that has no data."""

    size = 1

    def evaluate_batch(self, x: Array, indices: np.ndarray) -> tuple[None, Array]:
        return None, 0 * x


class ShardedObjective(Objective):
    """Each rank evaluates its part of a minibatch, and all receive the total loss and gradient.

    `Smooth` shards are summed. Finite sums are shards of one mean, and divide a minibatch in
    proportion to their sizes.

    Attributes:
        failed_ranks: The ranks whose part of the last evaluation was not finite.
    """

    is_sharded = True

    def __init__(
        self,
        problem: Problem | None,
        sizes: list[int],
        steps: int,
        batch_size: int | None,
        rng: np.random.Generator,
        comm: mpi.Comm,
    ) -> None:
        total_size, rank = sum(sizes), mpi.get_rank(comm)
        offsets = np.cumsum([0, *sizes]) * (batch_size or total_size) // total_size
        batch_sizes = np.maximum(np.diff(offsets), np.sign(sizes))
        super().__init__(problem or _EmptyProblem(), steps, int(batch_sizes[rank]), rng)
        self.batch_size = int(batch_sizes.sum())
        self.steps_per_epoch = total_size / self.batch_size
        self.failed_ranks: list[int] = []
        self._weight = 1.0 if isinstance(problem, Smooth) else sizes[rank] / total_size
        self._comm = comm

    def allreduce_mean(self, loss: float | None, vector: Array) -> tuple[float | None, Array]:
        """Sum the ranks' weighted losses and vectors, in one message."""
        local_message = _encode_message(loss, vector)
        local_message *= self._weight
        message = mpi.allreduce_sum(local_message, self._comm)
        self.failed_ranks = []
        if not _is_finite(message):
            flags = mpi.allgather_object(_is_finite(local_message) or not self._weight, self._comm)
            self.failed_ranks = [rank for rank, is_finite in enumerate(flags) if not is_finite]
        return _decode_message(message, vector)

    def allreduce_any(self, condition: bool) -> bool:
        """Return whether ``condition`` is true on any rank."""
        return mpi.allreduce_any(condition, self._comm)


class AsynchronousObjective(Objective):
    """The objective of rank 0 in an asynchronous run: a call returns the next gradient received.

    The call's point is sent to the worker that replied last, so the gradient is of an older point.

    Attributes:
        delays: The age in steps of each gradient.
        failed_ranks: The worker that replied last, if its gradient was not finite.
    """

    def __init__(self, size: int, steps: int, batch_size: int, comm: mpi.Comm) -> None:
        super().__init__(_EmptyProblem(), steps, None, np.random.default_rng(0))
        self.batch_size, self.steps_per_epoch = batch_size, size / batch_size
        self.delays: list[int] = []
        self.failed_ranks: list[int] = []
        self._comm = comm
        self._idle_workers = list(range(1, mpi.get_size(comm)))
        self.mean_delay = len(self._idle_workers) - 1
        self._pending: dict[int, tuple[Array, int]] = {}  # Each busy worker's point and its step.
        self._gradient_point: Array = None
        self._message_size = 0

    def __call__(self, x: Array) -> tuple[float | None, Array]:
        """Send ``x`` to the idle workers, and return the first loss and gradient received."""
        packed_point = pack_array(x)
        self._message_size = packed_point.size + 2
        for worker in self._idle_workers:
            mpi.send_buffer(packed_point, worker, self._comm)
            self._pending[worker] = x, self.evaluations
        message = np.empty(self._message_size)
        worker, _ = mpi.receive_buffer(message, None, self._comm)
        self._idle_workers = [worker]
        self._gradient_point, request_step = self._pending.pop(worker)
        self.delays.append(self.evaluations - request_step)
        self.evaluations += 1
        self.failed_ranks = [] if _is_finite(message) else [worker]
        return _decode_message(message, x)

    def get_gradient_origin(self, x: Array) -> tuple[Array, int]:
        """Return the point of the last gradient received, and its delay in steps."""
        return self._gradient_point, self.delays[-1]

    def stop_workers(self) -> None:
        """Discard the pending gradients, and send every worker the empty termination message."""
        for worker in self._pending:
            mpi.receive_buffer(np.empty(self._message_size), worker, self._comm)
        for worker in range(1, mpi.get_size(self._comm)):
            mpi.send_buffer(np.empty(0), worker, self._comm)


def run_worker_loop(objective: Objective, like: Array, comm: mpi.Comm) -> None:
    """Reply to each point from rank 0 with a minibatch gradient, until an empty message arrives."""
    with np.errstate(all="ignore"):
        while mpi.receive_buffer(point := np.empty_like(pack_array(like)), 0, comm)[1]:
            loss, gradient = objective.draw_batch()(unpack_array(point, like))
            mpi.send_buffer(_encode_message(loss, gradient), 0, comm)
