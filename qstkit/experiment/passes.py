"""Interleaved passes for the drop-in experiments on hardware."""

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from qstkit.arrays import iterate_slices
from qstkit.measurements.backends import is_ibm_backend
from qstkit.measurements.hardware.options import compute_randomizations, is_twirled
from qstkit.measurements.hardware.pacing import submit_paced
from qstkit.measurements.hardware.scheduling import choose_pass_count
from qstkit.measurements.hardware.service_limits import MAX_JOB_EXECUTIONS, count_max_circuits

# Every pass sends its own copy of each circuit, so large designs default to fewer passes.
_MAX_DEFAULT_CIRCUITS, _MIN_DEFAULT_PASSES = 10_000, 4


def choose_experiment_passes(
    passes: int | None, circuit_count: int, unit_count: int, twirled: bool = False
) -> int:
    """Return the number of passes that share ``unit_count`` shots or twirling randomizations."""
    if passes is None and 10 * circuit_count > _MAX_DEFAULT_CIRCUITS:
        passes = min(unit_count, _MIN_DEFAULT_PASSES)
    return choose_pass_count(passes, unit_count, twirled)


def run_in_passes(
    run_jobs: Callable[..., list[Any]],
    backend: BackendV2,
    circuits: Sequence[QuantumCircuit],
    sampler: Any,
    run_options: Mapping[str, Any],
    passes: int | None,
) -> list[Any]:
    """Run every circuit in each of several passes, in a new random order, and return the jobs.

    Args:
        run_jobs: The ``_run_jobs`` of Qiskit Experiments' base class.
        backend: The experiment's backend.
        circuits: The circuits; their copies get the metadata ``pass_index``.
        sampler: The user's sampler, or None.
        run_options: The experiment's run options, with the total ``shots`` of each circuit.
        passes: The number of passes, or None for about ten.
    """
    options: dict[str, Any] = getattr(getattr(sampler, "options", None), "model_dump", dict)()
    unit_count, unit_shots = compute_randomizations(run_options["shots"], options)
    twirled, rng, jobs = is_twirled(options), np.random.default_rng(), []
    pass_count = choose_experiment_passes(passes, len(circuits), unit_count, twirled)
    for units, group in itertools.groupby(
        range(pass_count), lambda k: (unit_count + k) // pass_count
    ):
        shots, sequence = units * unit_shots, list(_shuffle_circuits(circuits, group, rng))
        if twirled:
            sampler = copy.copy(sampler)
            sampler.options = copy.deepcopy(sampler.options)
            sampler.options.twirling.num_randomizations = units
            sampler.options.twirling.shots_per_randomization = unit_shots
        job_size = MAX_JOB_EXECUTIONS // shots
        if is_ibm := is_ibm_backend(backend):
            job_size = min(job_size, count_max_circuits(circuits[:1]) // (units if twirled else 1))
        for block in iterate_slices(len(sequence), max(1, job_size)):
            submit = partial(run_jobs, sequence[block], sampler, **{**run_options, "shots": shots})
            jobs += submit_paced(submit) if is_ibm else submit()
    return jobs


def _shuffle_circuits(
    circuits: Sequence[QuantumCircuit], pass_indices: Iterator[int], rng: np.random.Generator
) -> Iterator[QuantumCircuit]:
    for pass_index in pass_indices:
        for index in rng.permutation(len(circuits)):
            circuit = circuits[index].copy(f"{circuits[index].name}_pass_{pass_index}")
            circuit.metadata["pass_index"] = pass_index
            yield circuit
