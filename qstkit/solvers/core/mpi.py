"""The MPI primitives of qstkit.

`comm` is an mpi4py communicator, or None for a single process, which needs no mpi4py. Unless its
docstring says otherwise, a function is collective: every rank must call it, in the same order.
Arrays travel as host buffers. The functions that take Python values pickle them, and serve the
start and the end of a run.
"""

import functools
import itertools
import os
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from .abort import abort_job
from .arrays import Array, from_host, to_host

type Comm = Any

_DATA_TAG, _OBJECT_TAG = 32001, 32003
# Libraries before MPI 4, such as Open MPI 4 and 5, count a message's items in 32 bits. Longer
# arrays travel in segments of this size.
_MAX_MESSAGE_BYTES = 2**30
# A pickle of up to this size travels in the message that announces its length.
_INLINE_BYTES = 2048
_LENGTH_BYTES = 8
# Within these limits a sum is an all-gather. On two ranks that takes one latency, where MPICH's
# nonblocking all-reduce takes four above 2 kB.
_MAX_GATHERED_SUM_RANKS, _MAX_GATHERED_SUM_BYTES = 4, 2**20
# A rank that has waited this long for a pickle sleeps between polls, for a fraction of its wait.
_SPIN_SECONDS, _SLEEP_FRACTION, _MAX_SLEEP_SECONDS = 0.05, 0.02, 0.005
_yield_core = getattr(os, "sched_yield", lambda: None)


def _import_mpi() -> ModuleType:
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise ImportError(
            "running under MPI needs mpi4py; in a clone, run pip install '.[mpi]'"
        ) from error
    except RuntimeError as error:
        raise ImportError(
            "mpi4py finds no MPI: load your system's, or pip install mpich"
        ) from error
    return MPI


def world() -> Comm:
    """Start MPI and return the communicator of all ranks."""
    return _import_mpi().COMM_WORLD


def get_rank(comm: Comm) -> int:
    """Return this process's rank. Not collective."""
    return 0 if comm is None else comm.Get_rank()


def get_size(comm: Comm) -> int:
    """Return the number of ranks. Not collective."""
    return 1 if comm is None else comm.Get_size()


def supports_threads() -> bool:
    """Return whether several threads of this process may call MPI at once. Not collective."""
    library = _import_mpi()
    return library.Query_thread() == library.THREAD_MULTIPLE


def duplicate_communicator(comm: Comm) -> Comm:
    """Return a communicator of the same ranks, whose messages cannot match those of ``comm``."""
    duplicate, request = comm.Idup()
    _wait_for_request(request)
    return duplicate


def free_communicator(comm: Comm) -> None:
    """Free a communicator from `duplicate_communicator`."""
    comm.Free()


def call_at_finalize(callback: Callable[[], object]) -> None:
    """Have an explicit ``MPI.Finalize()`` first call ``callback``. Not collective."""
    library = _import_mpi()
    key = library.Comm.Create_keyval(delete_fn=lambda *_: callback())
    library.COMM_SELF.Set_attr(key, True)


def get_node_name() -> str:
    """Return the name of the machine that runs this process. Not collective."""
    return _import_mpi().Get_processor_name()


def allreduce_sum(array: Array, comm: Comm) -> Array:
    """Return the sum over the ranks of an array, in its own library and dtype.

    The array is not changed. With one rank it is returned as it is.
    """
    if (size := get_size(comm)) == 1:
        return array
    part = np.asarray(to_host(array), order="C")
    result = np.empty_like(part)
    if size <= _MAX_GATHERED_SUM_RANKS and part.nbytes <= _MAX_GATHERED_SUM_BYTES:
        parts = np.empty((size, *part.shape), part.dtype)
        _wait_for_request(comm.Iallgather(part, parts))
        with np.errstate(all="ignore"):
            return from_host(parts.sum(axis=0, out=result), array)
    for segments in zip(_split_buffer(part), _split_buffer(result), strict=True):
        _wait_for_request(comm.Iallreduce(*segments))
    return from_host(result, array)


def allreduce_any(condition: bool, comm: Comm) -> bool:
    """Return whether a condition holds on any rank."""
    return bool(allreduce_sum(np.array([bool(condition)], np.int32), comm)[0])


def broadcast_array(array: Array, comm: Comm, root: int = 0) -> Array:
    """Return the array of rank ``root``. Every rank passes one of the same shape and dtype."""
    if get_size(comm) == 1:
        return array
    buffer = np.array(to_host(array), order="C")
    for segment in _split_buffer(buffer):
        _wait_for_request(comm.Ibcast(segment, root))
    return from_host(buffer, array)


def broadcast_bytes(payload: bytes, comm: Comm, root: int = 0) -> bytes:
    """Return the ``payload`` of rank ``root``. A rank that waits long for it frees its core."""
    size = np.array([len(payload)])
    _sleep_until(comm.Ibcast(size, root).Test)
    return broadcast_array(np.frombuffer(payload.ljust(size[0]), np.uint8), comm, root).tobytes()


def _split_buffer(buffer: np.ndarray) -> list[np.ndarray]:
    """Return flat views of a contiguous array. The last is always shorter than the limit."""
    flat, length = buffer.reshape(-1), _MAX_MESSAGE_BYTES // buffer.itemsize
    return [flat[start : start + length] for start in range(0, flat.size + 1, length)]


def allgather_object[T](value: T, comm: Comm) -> list[T]:
    """Return every rank's Python value, in rank order. A rank that waits long frees its core."""
    if (size := get_size(comm)) == 1:
        return [value]
    payload = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    inline = len(payload).to_bytes(_LENGTH_BYTES, "little") + payload[:_INLINE_BYTES]
    rows = np.empty((size, _LENGTH_BYTES + _INLINE_BYTES), np.uint8)
    row = np.frombuffer(inline.ljust(rows.shape[1]), np.uint8)
    _sleep_until(comm.Iallgather(row, rows).Test)
    sizes = rows[:, :_LENGTH_BYTES].view("<i8")[:, 0]
    if sizes.max() <= _INLINE_BYTES:
        return [pickle.loads(row[_LENGTH_BYTES:].data) for row in rows]
    if sizes.sum() >= _MAX_MESSAGE_BYTES:
        payloads = (payload if rank == get_rank(comm) else b"" for rank in range(size))
        return [pickle.loads(broadcast_bytes(p, comm, rank)) for rank, p in enumerate(payloads)]
    received = np.empty(sizes.sum(), np.uint8)
    _wait_for_request(
        comm.Iallgatherv(np.frombuffer(payload, np.uint8), (received, sizes.tolist()))
    )
    bounds = itertools.pairwise([0, *sizes.cumsum()])
    return [pickle.loads(received[start:stop].data) for start, stop in bounds]


def broadcast_object[T](value: T, comm: Comm) -> T:
    """Return rank 0's Python value."""
    if get_size(comm) == 1:
        return value
    _wait_for_request(comm.Ibarrier())
    return _create_pickle_communicator(comm).bcast(value)


def alltoall_objects[T](values: list[T], comm: Comm) -> list[T]:
    """Send ``values[k]`` to rank k, and return what each rank sent to this one."""
    if get_size(comm) == 1:
        return values
    # mpi4py's own object collectives use a hidden communicator, which `MPI.Finalize()` frees before
    # it runs the callbacks of `call_at_finalize`.
    pickling = _create_pickle_communicator(comm)
    requests = [pickling.isend(value, rank, _OBJECT_TAG) for rank, value in enumerate(values)]
    received = []
    for rank in range(len(values)):
        _sleep_until(functools.partial(comm.Iprobe, rank, _OBJECT_TAG))
        received.append(pickling.recv(source=rank, tag=_OBJECT_TAG))
    for request in requests:
        request.wait()
    return received


def wait_at_barrier(comm: Comm) -> None:
    """Wait for all ranks with sleeps between polls, which frees the core for the others."""
    if get_size(comm) > 1:
        _sleep_until(comm.Ibarrier().Test)


def _create_pickle_communicator(comm: Comm) -> Comm:
    """Return a communicator whose pickles may pass 2 GB. Not collective."""
    from mpi4py.util import pkl5

    return pkl5.Intracomm(comm)


def send_buffer(buffer: np.ndarray, destination: int, comm: Comm) -> None:
    """Send a buffer, which may be empty, to one rank. Not collective."""
    for segment in _split_buffer(buffer):
        _wait_for_request(comm.Isend(segment, destination, _DATA_TAG))


def receive_buffer(buffer: np.ndarray, source: int | None, comm: Comm) -> tuple[int, int]:
    """Fill a buffer from one rank, or from whichever sends first. Not collective.

    Returns:
        The sender, and the number of bytes received.
    """
    library = _import_mpi()
    status, sender, size = library.Status(), library.ANY_SOURCE if source is None else source, 0
    for segment in _split_buffer(buffer):
        _wait_for_request(comm.Irecv(segment, sender, _DATA_TAG), status)
        sender, size = status.Get_source(), size + status.Get_count()
        if status.Get_count() < segment.nbytes:
            break
    return sender, size


def _wait_for_request(request: Any, status: Any = None) -> None:
    # A blocking call spins for its whole time slice, which starves the very rank that it waits for
    # wherever ranks outnumber the free cores.
    while not request.Test(status):
        _yield_core()


def _sleep_until(is_complete: Callable[[], bool]) -> None:
    start_time = time.monotonic()
    while not is_complete():
        if (elapsed := time.monotonic() - start_time) < _SPIN_SECONDS:
            _yield_core()
        else:
            time.sleep(min(_SLEEP_FRACTION * elapsed, _MAX_SLEEP_SECONDS))


@contextmanager
def guard(comm: Comm) -> Iterator[None]:
    """End all ranks if an exception leaves the block on any, so that none waits for ever.

    One rank writes one message, which names the rank at fault, to standard error. The job's status
    is 2 for bad input (`ValueError`, `OSError`) and otherwise 1. Only an unexpected error gets a
    traceback. With one rank the exception passes through. Not collective; guards may nest.
    """
    try:
        yield
    except (Exception, KeyboardInterrupt, SystemExit) as error:
        if get_size(comm) == 1 or (isinstance(error, SystemExit) and not error.code):
            raise
        abort_job(error, comm)
