"""The ranks of an MPI communicator, as a `ProcessGroup`."""

import pickle

import numpy as np
from numpy.typing import NDArray

from qstkit.likelihoods import ProcessGroup
from qstkit.solvers.core import mpi


class MpiGroup(ProcessGroup):
    """The collective operations of ``comm``, an mpi4py communicator."""

    def __init__(self, comm: mpi.Comm) -> None:
        self.comm, self.rank, self.size = comm, mpi.get_rank(comm), mpi.get_size(comm)

    def allgather[T](self, value: T) -> list[T]:
        """See `ProcessGroup`."""
        return mpi.allgather_object(value, self.comm)

    def alltoall[T](self, values: list[T]) -> list[T]:
        """See `ProcessGroup`."""
        return mpi.alltoall_objects(values, self.comm)

    def broadcast[T](self, value: T, root: int = 0) -> T:
        """See `ProcessGroup`. It runs in every iteration, so it avoids a barrier."""
        payload = pickle.dumps(value, pickle.HIGHEST_PROTOCOL) if self.rank == root else b""
        payload = mpi.broadcast_bytes(payload, self.comm, root)
        return value if self.rank == root else pickle.loads(payload)

    def sum_array[T: np.generic](self, array: NDArray[T]) -> NDArray[T]:
        """See `ProcessGroup`."""
        return mpi.allreduce_sum(array, self.comm)
