"""Splitting a run into interleaved passes, and those into jobs that the service accepts."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.measurements.hardware.options import compute_randomizations, is_twirled
from qstkit.measurements.hardware.plans import JobSpec, Segment
from qstkit.measurements.request import Request
from qstkit.storage import Record
from qstkit.validation import validate_integer

_MAX_JOBS = 10_000
_MAX_REQUESTED_PASSES = 1000
# The rows of a job share one shot count, so the default is the first of these that divides it.
_PREFERRED_PASS_COUNTS = (10, 8, 9, 11, 12, 7, 13, 14, 15, 16, 6, 5)


class JobLimits(NamedTuple):
    """The most that one job may hold.

    Attributes:
        executions: Its shots in all.
        shots: The shots of each circuit.
        circuits: Its circuits, which are its parameter rows times their twirling randomizations.
    """

    executions: int
    shots: int
    circuits: int


def schedule_jobs(
    request: Request,
    state_count: int,
    passes: int | None,
    options: Record,
    limits: JobLimits,
    rng: np.random.Generator,
) -> list[JobSpec]:
    """Return the jobs of a run, in which each pass measures all pairs in a new random order.

    Every setting thus samples the whole duration of the run, and so does the calibration. The
    passes divide the shots or, with twirling, the randomizations, so they add no executions.

    Args:
        request: The settings and their shots.
        state_count: The number of calibration states; 0 for no calibration.
        passes: The number of passes, or None for about ten. More are used if a setting's shots
            would otherwise not fit into a job.
        options: The Sampler's options.
        limits: The limits on one job.
        rng: Shuffles the settings.

    Returns:
        The specification of each job, in the order of submission.

    Raises:
        DataError: If ``passes`` is out of range, or the run needs too many jobs.
    """
    unit_count, unit_shots = compute_randomizations(request.shots, options)
    max_executions, twirled = limits.executions, is_twirled(options)
    job_limit_error = DataError(
        f"the run does not fit into {_MAX_JOBS:,} jobs of {max(max_executions, 0):,} "
        "executions; use fewer settings or shots, or raise max_job_executions or max_execution_time"
    )
    max_units = min(max_executions // (3 if state_count else 1), limits.shots) // unit_shots
    if (max_units := min(max_units, limits.circuits) if twirled else max_units) < 1:
        raise job_limit_error
    pass_count = choose_pass_count(passes, unit_count, twirled)
    pass_count = max(pass_count, -(-unit_count // max_units))
    if pass_count > _MAX_JOBS:
        raise job_limit_error
    setting_count = len(request.manifest.pairs)
    circuit_indices = request.manifest.circuit_indices[request.manifest.pairs[:, 0]]
    pair_count = state_count and request.count_calibration_circuits(state_count, pass_count) // 2
    states = itertools.cycle(range(state_count))

    def create_segments(pass_index: int, chunk_count: int) -> Iterator[Segment]:
        # With more chunks than settings, the last ones hold calibration states alone.
        for rows in np.array_split(_shuffle_pairs(circuit_indices, rng), chunk_count):
            calibrated = itertools.islice(states, 2 * -(-pair_count // chunk_count))
            yield Segment(pass_index, rows, np.fromiter(calibrated, np.int64))

    parts: list[JobSpec] = []
    by_units = itertools.groupby(range(pass_count), lambda k: (unit_count + k) // pass_count)
    for units, group in by_units:
        indices, shots = list(group), units * unit_shots
        row_limit = max_executions // shots
        chunk_count = _count_chunks(setting_count, pair_count, row_limit)
        passes_per_job = max(1, row_limit // (setting_count + 2 * pair_count))
        job_count = -(-len(indices) // passes_per_job) * chunk_count
        if len(parts) + job_count > _MAX_JOBS:
            raise job_limit_error
        segments = [s for k in indices for s in create_segments(k, chunk_count)]
        for members in np.array_split(np.arange(len(segments)), job_count):
            max_rows = limits.circuits // (units if twirled else 1)
            for job_segments in _split_segments([segments[k] for k in members], max_rows):
                row_count = sum(len(s.rows) + len(s.calibration_states) for s in job_segments)
                parts.append(JobSpec(job_segments, shots, row_count * shots, units * twirled))
                if len(parts) > _MAX_JOBS:
                    raise DataError(
                        f"the run does not fit into {_MAX_JOBS:,} jobs of {max_rows:,} circuits; "
                        "use fewer settings or passes"
                    )
    return parts


def _shuffle_pairs(
    circuit_indices: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return the pairs in a random order that keeps those of each circuit together, as one PUB."""
    order = rng.permutation(len(circuit_indices))
    if not circuit_indices.any():
        return order
    ranks = rng.permutation(circuit_indices.max() + 1)
    return order[np.argsort(ranks[circuit_indices[order]], kind="stable")]


def _split_segments(segments: list[Segment], max_rows: int) -> Iterator[tuple[Segment, ...]]:
    """Yield the segments of each job, in the same order, with at most ``max_rows`` rows in each."""
    job: list[Segment] = []
    free_rows = max_rows
    for pass_index, rows, states in segments:
        while len(rows) or len(states):
            state_count = max(0, free_rows - len(rows))
            job.append(part := Segment(pass_index, rows[:free_rows], states[:state_count]))
            rows, states = rows[free_rows:], states[state_count:]
            free_rows -= len(part.rows) + len(part.calibration_states)
            if not free_rows:
                yield tuple(job)
                job, free_rows = [], max_rows
    if job:
        yield tuple(job)


def choose_pass_count(passes: int | None, unit_count: int, twirled: bool) -> int:
    """Return the validated ``passes`` or, for None, about ten that divide ``unit_count``."""
    if passes is not None:
        note = f" for {unit_count:,} {'randomizations' if twirled else 'shots'}"
        return validate_integer("passes", passes, 1, min(unit_count, _MAX_REQUESTED_PASSES), note)
    divisors = (count for count in _PREFERRED_PASS_COUNTS if unit_count % count == 0)
    return next(divisors, min(unit_count, _PREFERRED_PASS_COUNTS[0]))


def _count_chunks(setting_count: int, pair_count: int, row_limit: int) -> int:
    """Return the number of jobs that one pass needs, each with its part of the calibration."""
    chunk_count = -(-setting_count // row_limit)
    while -(-setting_count // chunk_count) + 2 * -(-pair_count // chunk_count) > row_limit:
        chunk_count += 1
    return chunk_count
