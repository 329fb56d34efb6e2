"""Calls from rank 0 that the other ranks execute after `reconstruct` has returned.

A program may ask for estimates on rank 0 alone, while the other ranks run any code or reach the end
of the script. Each of them therefore executes rank 0's calls in a thread, on a communicator that
the program does not use, until rank 0 drops its last reference to the fit, exits or finalizes MPI.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, MutableMapping

from qstkit.distributed.mpi_group import MpiGroup
from qstkit.kernels.threads import limit_threads
from qstkit.solvers.core import mpi


class RankService:
    """Objects of which every rank has its own instance, and the calls on them.

    Args:
        group: The ranks, on a duplicate of the program's communicator, which the service frees.
        thread_count: The number of kernel threads of this rank.
    """

    def __init__(self, group: MpiGroup, thread_count: int) -> None:
        self._group, self._thread_count = group, thread_count
        self._keys, self._is_coordinating = itertools.count(), False
        self._released_keys: list[int] = []
        self._objects: MutableMapping[int, object] = (
            {} if group.rank else weakref.WeakValueDictionary()
        )

    def register_object(self, instance: object) -> int:
        """Return the key of ``instance``, which lives as long as rank 0's does.

        Every rank must register its objects in the same order.
        """
        self._objects[key := next(self._keys)] = instance
        if self._group.rank == 0:
            weakref.finalize(instance, self._released_keys.append, key)
        return key

    def call_function[T](self, key: int, function: Callable[..., T], *arguments: object) -> T:
        """Return ``function(instance, *arguments)``, which all ranks execute on their object.

        Before `start` and within such a call, all ranks make this call; otherwise only rank 0.
        """
        if not self._is_coordinating:
            return function(self._objects[key], *arguments)
        # An error would leave the other ranks inside a collective operation.
        with mpi.guard(self._group.comm), limit_threads(self._thread_count):
            released = [self._released_keys.pop() for _ in range(len(self._released_keys))]
            self._group.broadcast((released, key, function, arguments))
            self._is_coordinating = False
            result = function(self._objects[key], *arguments)
            self._is_coordinating = True
        return result

    def start(self, initialize_thread: Callable[[], object]) -> None:
        """Let rank 0 call on its own; the other ranks' threads first run ``initialize_thread``."""
        if self._group.rank == 0:
            self._is_coordinating = True
            mpi.call_at_finalize(weakref.finalize(self, _stop_workers, self._group))
            return
        thread = threading.Thread(
            target=self._run_worker_loop, args=(initialize_thread,), name="qstkit-estimates"
        )
        thread.start()
        mpi.call_at_finalize(thread.join)
        # Python shuts down the kernels' thread pool before it joins threads or runs `atexit`.
        threading._register_atexit(thread.join)  # type: ignore[attr-defined]

    def _run_worker_loop(self, initialize_thread: Callable[[], object]) -> None:
        with mpi.guard(self._group.comm):
            initialize_thread()
            message: tuple[list[int], int, Callable[..., object], tuple[object, ...]] | None = None
            while (message := self._group.broadcast(message)) is not None:
                released, key, function, arguments = message
                for released_key in released:
                    del self._objects[released_key]
                with limit_threads(self._thread_count):
                    function(self._objects[key], *arguments)
            self._objects.clear()
            mpi.free_communicator(self._group.comm)


def _stop_workers(group: MpiGroup) -> None:
    group.broadcast(None)
    mpi.free_communicator(group.comm)
