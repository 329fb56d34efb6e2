"""Collection of a run's results from its record."""

import numbers
import time
from collections.abc import Callable, Mapping
from typing import Any

from qstkit.errors import DataError
from qstkit.measurements.hardware import providers
from qstkit.measurements.hardware.errors import RunError, RunTimeoutError
from qstkit.measurements.hardware.record import Run, lock_record
from qstkit.storage import PathLike

_MIN_POLL_SECONDS = 0.2
# A session is billed while it idles.
_MAX_POLL_SECONDS = 5.0


def collect(
    record: PathLike,
    service: Any = None,
    *,
    timeout: float | None = None,
    partial: bool = False,
    progress: Callable[[int, int], None] | None = None,
    postselect: Mapping[int, int] | None = None,
) -> Any:
    """Wait for the jobs of a run and return its counts. No job is sent.

    Each job's counts go into the record as they arrive, so a finished record needs no service.

    Args:
        record: The file that `qstkit.submit` or `qstkit.measure` wrote.
        service: A `QiskitRuntimeService`, by default that of the saved account; or the backend of
            another provider.
        timeout: The maximum time to wait, in seconds; by default unlimited.
        partial: Whether to return the available counts if jobs failed or ``timeout`` expired.
        progress: Called with the number of jobs that are collected, and their total.
        postselect: Replaces the post-selection of the run.

    Returns:
        The raw counts, shape (settings, 2ⁿ), with their passes and any readout calibration. For
        a sweep or subsystems, a `CountsList`.

    Raises:
        DataError: If ``record`` is not a run record, or ``service`` or ``timeout`` is invalid.
        RunError: If a part has no job or its job failed, once the others are collected.
        RunTimeoutError: If jobs are still queued or running after ``timeout`` seconds.
    """
    deadline = time.monotonic() + validate_timeout(timeout)
    run, poll_seconds = Run.load(record), _MIN_POLL_SECONDS
    if progress:
        progress(len(run.results), run.plan.jobs)
    while has_remote_jobs(run):
        with lock_record(record):
            run = Run.load(record)
            service = refresh_jobs(run, service)
        if progress:
            progress(len(run.results), run.plan.jobs)
        remaining_seconds = deadline - time.monotonic()
        if not _count_active_jobs(run) or remaining_seconds <= 0:
            break
        time.sleep(min(poll_seconds, remaining_seconds))
        poll_seconds = min(1.5 * poll_seconds, _MAX_POLL_SECONDS)
    if not run.pending_parts or (partial and run.results):
        return run.to_counts(postselect)
    raise _create_incomplete_run_error(run, timeout)


def has_remote_jobs(run: Run) -> bool:
    """Return whether a service may hold jobs of ``run`` that are not collected."""
    return any(run.instance is not None or index in run.jobs for index in run.pending_parts)


def refresh_jobs(run: Run, service: Any) -> Any:
    """Save the results of the finished jobs, and return the service or backend that had them."""
    if run.instance is None:
        providers.refresh_jobs(run, service)
        return service
    from qstkit.measurements.hardware import remote

    remote.refresh_jobs(run, service := remote.get_service(service))
    return service


def _count_active_jobs(run: Run) -> int:
    return len(run.pending_parts) - len(run.parts_to_send) - len(run.unreadable)


def validate_timeout(timeout: float | None) -> float:
    """Return ``timeout`` in seconds, or infinity for None."""
    if timeout is None:
        return float("inf")
    if not (isinstance(timeout, numbers.Real) and float(timeout) >= 0):
        raise DataError(f"timeout must be a number of seconds, at least 0, got {timeout!r}")
    return float(timeout)


def _create_incomplete_run_error(run: Run, timeout: float | None) -> RunError:
    progress_text = (
        f"The counts of {len(run.results)} of {run.plan.jobs} jobs are kept in {run.path}"
    )
    if active_count := _count_active_jobs(run):
        return RunTimeoutError(
            f"{active_count} of the jobs had not finished after timeout={timeout:g} s. "
            f"{progress_text}; collect again later"
        )
    if run.unreadable:
        return RunError(
            f"{next(iter(run.unreadable.values()))}, and the service returns such a result only "
            f"once. {progress_text}; collect them with partial=True, or submit with that record "
            f"and resend_unreadable=True to run the missing parts again"
        )
    causes = list(run.failures.values())[:3]
    if unsent_count := len(run.parts_to_send) - len(run.failures):
        causes.append(f"{unsent_count} of the jobs never reached the service")
    return RunError(
        f"{'. '.join(cause.rstrip('.') for cause in causes)}. {progress_text}; submit again "
        f"with that record to send only what is missing"
    )
