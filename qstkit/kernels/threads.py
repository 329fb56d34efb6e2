"""A thread pool that runs a kernel on ranges of its rows.

The threads sleep when idle. Numba's and OpenMP's spin, which makes a short kernel a hundred times
slower when another process competes for the same cores.
"""

import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import psutil
from threadpoolctl import LibController, ThreadpoolController

# Waking a thread takes some 50 µs, so a task must take several times as long.
_MIN_TASK_NS = 250_000
_limit: int | None = None


def count_available_threads() -> int:
    """Return the threads that kernels may use: this process's cores, or ``OMP_NUM_THREADS``."""
    if _limit is not None:
        return _limit
    core_count = len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count() or 1
    requested = os.environ.get("OMP_NUM_THREADS", "")
    return (
        min(core_count, int(requested)) if requested.isdecimal() and int(requested) else core_count
    )


@contextmanager
def limit_threads(threads: int | None = None, *, blas: int = 1) -> Iterator[None]:
    """Limit the kernels to ``threads``, and BLAS to ``blas``; more only slow small matrices."""
    global _limit
    previous_limit, _limit = _limit, threads or _limit
    counts = ((library, library.get_num_threads()) for library in _list_blas_libraries())
    changed = [(library, count) for library, count in counts if count != blas]
    try:
        for library, _ in changed:
            library.set_num_threads(blas)
        yield
    finally:
        _limit = previous_limit
        for library, count in changed:
            library.set_num_threads(count)


@functools.cache
def _list_blas_libraries() -> list[LibController]:
    """Return the controllers; their own ``limit`` takes a tenth of the time of a small fit."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


@functools.cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Return the pool of a process; a forked child cannot use its parent's."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="qstkit")


def parallel_sum(
    run_range: Callable[[int, int], tuple[Any, ...]], item_count: int, estimated_ns: float
) -> tuple[Any, ...]:
    """Run ``run_range(start, stop)`` on ranges of the items in threads, and sum the results.

    Args:
        run_range: Processes one range and returns a tuple. It should release the GIL.
        item_count: The number of items.
        estimated_ns: The approximate time for all items on one thread, in nanoseconds.

    Returns:
        The element-wise sum of the tuples.
    """
    task_count = min(item_count, int(estimated_ns / _MIN_TASK_NS))
    if task_count < 2 or (task_count := min(task_count, count_available_threads())) < 2:
        return run_range(0, item_count)
    boundaries = [item_count * k // task_count for k in range(task_count + 1)]
    futures = [
        _get_thread_pool(os.getpid()).submit(run_range, *boundaries[k : k + 2])
        for k in range(1, task_count)
    ]
    results = [run_range(*boundaries[:2]), *(future.result() for future in futures)]
    return tuple(sum(column[1:], column[0]) for column in zip(*results, strict=True))
