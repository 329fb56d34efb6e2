"""Model state that is not optimized, such as the running statistics of batch normalization."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from . import mpi


class Buffers(Protocol):
    """The optional ``buffers`` attribute of a problem: state that evaluations update."""

    @property
    def size(self) -> int:
        """The number of real values."""

    def read_values(self) -> np.ndarray:
        """Return a float64 copy of the values, of shape (size,)."""

    def write_values(self, values: np.ndarray) -> None:
        """Replace the values with an array of shape (size,)."""

    def commit_update(self) -> None:
        """Keep the last evaluation's update, even if the same minibatch is evaluated again."""


def get_buffers(problem: object) -> Buffers | None:
    """Return the buffers of ``problem``, or None if it has none."""
    return getattr(problem, "buffers", None)


def get_buffer_size(problem: object) -> int:
    """Return the number of real values in the buffers of ``problem``."""
    buffers = get_buffers(problem)
    return 0 if buffers is None else buffers.size


def average_buffers(
    buffers: Buffers | None, sizes: Sequence[int], weights: Sequence[float], comm: mpi.Comm
) -> np.ndarray:
    """Replace every rank's ``buffers`` with their weighted mean, and return it. Collective.

    Args:
        buffers: This rank's buffers, or None.
        sizes: Each rank's buffer size, which is 0 for a rank without buffers.
        weights: Each rank's weight. Ranks without buffers are excluded.
        comm: The communicator.

    Raises:
        ValueError: If the nonzero ``sizes`` differ.
    """
    if len(set(sizes) - {0}) > 1:
        raise ValueError(f"the ranks' models must have equal buffer sizes, got {list(sizes)}")
    effective_weights = np.multiply(weights, np.sign(sizes))
    values = np.zeros(max(sizes))
    if not effective_weights.any():
        return values
    weight = effective_weights[mpi.get_rank(comm)] / effective_weights.sum()
    if buffers is not None and weight:
        values = weight * buffers.read_values()
    values = mpi.allreduce_sum(values, comm)
    if buffers is not None:
        buffers.write_values(values)
    return values


def broadcast_buffers(buffers: Buffers | None, sizes: Sequence[int], comm: mpi.Comm) -> np.ndarray:
    """Copy the buffers of the lowest rank that has any to all ranks, and return their values."""
    source = int(np.argmax(sizes))
    return average_buffers(buffers, sizes, [rank == source for rank in range(len(sizes))], comm)
