"""Submission of a run's parts to IBM's service, and polling of their status."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from functools import partial
from typing import Any

from qiskit.exceptions import QiskitError
from qiskit_ibm_runtime import QiskitRuntimeService, Sampler

from qstkit.errors import DataError
from qstkit.measurements.backends import resolve_device
from qstkit.measurements.hardware.errors import RunError, format_error
from qstkit.measurements.hardware.pacing import call_with_backoff, submit_paced
from qstkit.measurements.hardware.record import Run
from qstkit.measurements.hardware.results import JobResult, read_sampler_result

_PART_TAG = "qstkit-part-{}"
# The client passes on the last of these as it is, and does not know that it is final.
_FAILED_STATES = ("ERROR", "CANCELLED", "CANCELLED - RAN TOO LONG")
_SERVICE_ERRORS = (QiskitError, OSError, ValueError)


def get_service(source: Any) -> Any:
    """Return ``source`` if it is a service, or else its service; None opens the saved account."""
    if source is None:
        try:
            return QiskitRuntimeService()
        except QiskitError as error:
            raise DataError(f"cannot open the saved IBM account: {error.message}") from None
    service = getattr(source, "service", source)
    if not hasattr(service, "jobs"):
        raise DataError(f"service must be a QiskitRuntimeService, got {type(source).__name__}")
    return service


def send_job(run: Run, part_index: int, mode: Any) -> None:
    """Submit one part, at a pace that the service accepts, and record its job ID."""
    part = run.plan.parts[part_index]
    options = run.plan.create_options(part)
    tags = options.setdefault("environment", {}).setdefault("job_tags", [])
    tags += [run.tag, _PART_TAG.format(part_index)]
    service, send_error = resolve_device(mode).service, None
    pubs = [*map(run.plan.create_pub, run.plan.list_pubs(part))]
    try:
        job = submit_paced(lambda: Sampler(mode=mode, options=options).run(pubs, shots=part.shots))
    except _SERVICE_ERRORS as error:
        send_error = error
    else:
        run.jobs[part_index] = job.job_id()
        run.failures.pop(part_index, None)
        run.save()
    # The reply may have been lost, and the client repeats a request after a server error.
    with suppress(RunError):
        refresh_jobs(run, service, [part_index])
    if send_error is not None and part_index in run.parts_to_send:
        raise RunError(
            f"job {part_index + 1} of {run.plan.jobs} could not be sent: "
            f"{format_error(send_error)}. Submit again with the record {run.path} to send only "
            "what is missing"
        ) from send_error


def refresh_jobs(run: Run, service: Any, part_indices: list[int] | None = None) -> None:
    """Find the jobs of pending parts by tag, cancel duplicates, and save finished results."""
    part_indices = run.pending_parts if part_indices is None else part_indices
    tags = [run.tag, _PART_TAG.format(part_indices[0])] if len(part_indices) == 1 else [run.tag]
    jobs_by_tag: dict[str, dict[str, Any]] = defaultdict(dict)
    with _translate_service_errors(run):
        query = partial(service.jobs, None, job_tags=tags, instance=run.instance, descending=False)
        for job in call_with_backoff(query):
            for tag in job.tags:
                jobs_by_tag[tag][job.job_id()] = job
    errors = []
    for part_index in part_indices:
        jobs, recorded_id = jobs_by_tag[_PART_TAG.format(part_index)], run.jobs.get(part_index)
        try:
            with _translate_service_errors(run):
                if recorded_id is not None and recorded_id not in jobs:
                    jobs[recorded_id] = call_with_backoff(partial(service.job, recorded_id))
                _reconcile_duplicate_jobs(run, part_index, list(jobs.values()))
        except RunError as error:  # an unreadable job must not block the others
            errors.append(error)
        if part_index in run.results or run.jobs.get(part_index) != recorded_id:
            run.save()
    if errors:
        raise errors[0]


def _reconcile_duplicate_jobs(run: Run, part_index: int, jobs: list[Any]) -> None:
    """Assign a part the most advanced of its ``jobs``, oldest first, and cancel the others."""
    states = {job.job_id(): call_with_backoff(job.status) for job in jobs}
    order = {"DONE": 0, "RUNNING": 1, **dict.fromkeys(_FAILED_STATES, 3)}
    jobs.sort(key=lambda job: order.get(states[job.job_id()], 2))
    reasons = []
    for index, job in enumerate(jobs):
        job_id, state = job.job_id(), states[job.job_id()]
        if state in _FAILED_STATES:
            cause = f"Job {job_id} was {state.lower()}"
            cause = call_with_backoff(job.error_message) if state == "ERROR" else cause
            reasons.append(" ".join(cause.split()))
            continue
        if state == "DONE":
            if (job_result := _read_job(run, part_index, job)) is None:
                if job.private and job_id == run.jobs.get(part_index, job_id):
                    run.jobs[part_index] = job_id
                    run.unreadable[part_index] = f"The private job {job_id} has been read before"
                    return
                reasons.append(f"Job {job_id} finished without the counts that were requested")
                continue
            run.results[part_index] = job_result
        run.jobs[part_index] = job_id
        run.failures.pop(part_index, None)
        for duplicate in jobs[index + 1 :]:
            if states[duplicate.job_id()] not in ("DONE", *_FAILED_STATES):
                with suppress(QiskitError):  # the job finished after its status was read
                    duplicate.cancel()
        return
    if reasons:
        run.failures[part_index] = reasons[-1]


def _read_job(run: Run, part_index: int, job: Any) -> JobResult | None:
    """Return the counts of a finished job, or None if its result does not hold the part's rows."""
    result = call_with_backoff(job.result)
    spans = result and getattr(result.metadata.get("executor"), "chunk_timing", None)
    time = spans[0].start.astimezone(UTC).isoformat(timespec="seconds") if spans else None
    return read_sampler_result(run.plan, run.plan.parts[part_index], result, time)


@contextmanager
def _translate_service_errors(run: Run) -> Iterator[None]:
    try:
        yield
    except _SERVICE_ERRORS as error:
        raise RunError(
            f"the jobs could not be read from the service: {format_error(error)}. The record "
            f"{run.path} is intact; check the connection and the account, and try again"
        ) from error
