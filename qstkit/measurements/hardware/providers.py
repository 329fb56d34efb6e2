"""Execution of a run's parts on the backend or the sampler of any other provider."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2, JobStatus, JobV1
from qiskit.result import Result
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import Optimize1qGatesDecomposition

from qstkit.data.bit_packing import extract_bits, pack_bits, pack_integers
from qstkit.errors import DataError
from qstkit.measurements.hardware.errors import RunError, format_error
from qstkit.measurements.hardware.plans import JobSpec, Plan, PubSpec
from qstkit.measurements.hardware.record import Run
from qstkit.measurements.hardware.results import (
    JobResult,
    PairEntries,
    get_recorded_clbits,
    read_sampler_result,
)
from qstkit.measurements.sampler_backend import SamplerBackend


def find_job_retriever(backend: BackendV2) -> Callable[[str], JobV1] | None:
    """Return the ``retrieve_job`` of a backend or of its provider, if either has one."""
    provider = getattr(backend, "provider", None)
    return getattr(backend, "retrieve_job", getattr(provider, "retrieve_job", None))


def send_job(run: Run, part_index: int, backend: BackendV2, rng: np.random.Generator) -> None:
    """Submit one part and record its job ID; wait for its counts if it cannot be retrieved."""
    plan, part = run.plan, run.plan.parts[part_index]
    pubs = plan.list_pubs(part)
    with _translate_provider_errors(run, f"job {part_index + 1} of {plan.jobs} failed"):
        if isinstance(backend, SamplerBackend):
            job = backend.sampler.run([*map(plan.create_pub, pubs)], shots=part.shots)
            result = read_sampler_result(plan, part, job.result())
        else:
            options = {"shots": part.shots}
            if "seed_simulator" in backend.options:  # a fixed seed would repeat shots in each job
                options["seed_simulator"] = int(rng.integers(2**31))
            circuits = [circuit for pub in pubs for circuit in _bind_circuits(plan, pub, backend)]
            job = backend.run(circuits, **options)
            result = None if find_job_retriever(backend) else _read_result(plan, part, job.result())
        if result is None and not find_job_retriever(backend):
            raise RunError("it finished without the counts that were requested")
    run.jobs[part_index] = str(job.job_id())
    run.failures.pop(part_index, None)
    if result is not None:
        run.results[part_index] = result
    run.save()


def refresh_jobs(run: Run, backend: BackendV2) -> None:
    """Save the results of the jobs that have finished, and note those that failed."""
    if (retrieve_job := find_job_retriever(backend)) is None:
        raise DataError(
            f"service must be the backend {run.plan.origin.backend}, whose retrieve_job fetches "
            f"the jobs of {run.path}, got {backend!r:.60}"
        )
    for part_index in (index for index in run.pending_parts if index in run.jobs):
        job_id, result = run.jobs[part_index], None
        with _translate_provider_errors(run, f"job {job_id} could not be read"):
            job = retrieve_job(job_id)
            if (status := job.status()) is JobStatus.DONE:
                result = _read_result(run.plan, run.plan.parts[part_index], job.result())
        if result is not None:
            run.results[part_index] = result
            run.save()
        elif status is JobStatus.DONE:
            run.failures[part_index] = f"Job {job_id} finished without the requested counts"
        elif status in (JobStatus.ERROR, JobStatus.CANCELLED):
            run.failures[part_index] = f"Job {job_id} ended with the status {status.name}"


def _bind_circuits(plan: Plan, pub: PubSpec, backend: BackendV2) -> Iterator[QuantumCircuit]:
    """Yield the circuit of each row, with each basis change in the fewest native gates."""
    template, (circuit, values) = plan.get_template(pub), plan.create_pub(pub)
    optimizer = PassManager(Optimize1qGatesDecomposition(target=backend.target))
    names = [parameter.name for parameter in circuit.parameters]
    for row in values.tolist():
        by_name = dict(zip(names, row, strict=True))
        measurement = template.measurement.assign_parameters(
            [by_name[parameter.name] for parameter in template.measurement.parameters]
        )
        bound = replace(template.bind_parameters(by_name), measurement=optimizer.run(measurement))
        bound.circuit.name = f"qstkit-{uuid.uuid4().hex}"  # results are looked up by name
        yield bound.circuit


def _read_result(plan: Plan, part: JobSpec, result: Result) -> JobResult | None:
    """Return the counts in a backend's result, or None if it lacks those of a circuit."""
    pubs, counted = plan.list_pubs(part), []
    if not result.success or len(result.results) != sum(len(pub.rows) for pub in pubs):
        return None
    tables = map(result.get_counts, range(len(result.results)))
    for pub in pubs:
        template, rows = plan.get_template(pub), [next(tables) for _ in pub.rows]
        width = template.circuit.num_clbits
        columns = [*range(width - len(template.qubits), width), *get_recorded_clbits(plan, pub)]
        keys = (int(key.replace(" ", ""), 2) for row in rows for key in row)
        outcomes = pack_bits(extract_bits(pack_integers(keys, width), columns))
        weights = np.rint([count for row in rows for count in row.values()]).astype(np.int64)
        pairs = pub.rows.repeat([*map(len, rows)])
        counted.append(PairEntries(pairs, np.full(len(pairs), pub.pass_index), weights, outcomes))
    return JobResult.from_pubs(plan, part, counted)


@contextmanager
def _translate_provider_errors(run: Run, subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each provider has its own exception types
        raise RunError(
            f"{subject}: {format_error(error) or type(error).__name__}. The record "
            f"{run.path} is intact; submit again with it to send only what is missing"
        ) from error
