"""Transpilation and execution for the drop-in experiments."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.providers import BackendV2, JobV1

from qstkit.arrays import iterate_slices
from qstkit.circuits.preparation import Preparation, find_active_qubits
from qstkit.circuits.qiskit_internals import set_job_backend
from qstkit.circuits.template import Template
from qstkit.measurements.backends import (
    SIMULATORS,
    compile_template,
    has_qiskit_base_class,
    resolve_device,
)
from qstkit.measurements.hardware.options import count_executed_shots, select_physical_options
from qstkit.measurements.hardware.service_limits import MAX_JOB_EXECUTIONS
from qstkit.measurements.simulation.readout_errors import ReadoutChannel, sample_misreads
from qstkit.storage import Record

_DEFAULT_SAMPLER_SHOTS = 4096
_STOCHASTIC_INSTRUCTIONS = {"reset", "initialize", "kraus", "quantum_channel"}


def is_local_backend(backend: Any) -> bool:
    """Return whether a backend is a supported local simulator."""
    return has_qiskit_base_class(backend, *SIMULATORS)


def is_uncoupled_aer(backend: Any) -> bool:
    """Return whether a backend is an Aer simulator without a coupling map."""
    return has_qiskit_base_class(backend, "AerBackend") and backend.coupling_map is None


def compile_experiment_template(
    state: Preparation, backend: Any, layout: Sequence[int], options: Mapping[str, Any]
) -> Template:
    """Transpile once, with an experiment's transpile options."""
    extra_options = dict(options)
    level = extra_options.pop("optimization_level")
    if extra_options or not has_qiskit_base_class(backend, "IBMBackend", *SIMULATORS):
        return Template.from_transpile_options(
            state, list(layout), level, backend=backend, **extra_options
        )
    return compile_template(state, resolve_device(backend), layout, level)[0]


def get_shot_count(run_options: Mapping[str, Any], sampler: Any = None) -> int:
    """Return the number of shots for each circuit; ``sampler`` may also be a backend."""
    options = getattr(sampler, "options", None)
    default = getattr(options, "default_shots", getattr(options, "shots", None))
    return run_options.get("shots") or (
        default if isinstance(default, int) else _DEFAULT_SAMPLER_SHOTS
    )


def compute_max_circuits(run_options: Mapping[str, Any], sampler: Any = None) -> int:
    """Return the maximum number of circuits in one job of IBM's service."""
    dump_options = getattr(getattr(sampler, "options", None), "model_dump", dict)
    return max(
        1,
        MAX_JOB_EXECUTIONS
        // count_executed_shots(get_shot_count(run_options, sampler), dump_options()),
    )


def extract_sampler_options(sampler: object) -> Record | None:
    """Return a Sampler's non-default options that change what is measured; None if unknown."""
    options = getattr(sampler, "options", None)
    if options is None or not hasattr(options, "model_dump"):
        return None
    return select_physical_options(options.model_dump(mode="json", exclude_defaults=True))


def _apply_joint_readout_errors(
    job: JobV1, circuits: list[QuantumCircuit], device: BackendV2, rng: np.random.Generator
) -> None:
    """Apply the joint readout errors of ``device``, which Aer omits, to the counts of a job."""
    from qstkit.measurements.simulation.noise import list_joint_readout_channels

    qubits = circuits[0].metadata["read_qubits"]
    channels = list_joint_readout_channels(device, qubits)
    if not channels or not job.result().success:
        return
    for circuit, result in zip(circuits, job.result().results, strict=True):
        first_clbit = circuit.num_clbits - len(qubits)
        shifted = [ReadoutChannel([first_clbit + bit for bit in bits], m) for bits, m in channels]
        keys = np.array([int(key, 16) for key in result.data.counts])
        keys, counts = sample_misreads(keys, np.array([*result.data.counts.values()]), shifted, rng)
        result.data.counts = dict(zip(map(hex, keys), counts.tolist(), strict=True))


def decompose_for_twirling(circuits: list[QuantumCircuit]) -> list[QuantumCircuit]:
    """Return ``circuits`` in gates that the Sampler twirls correctly; Aer's target has others."""
    basis_gates = ["id", "x", "h", "sx", "rz", "cx", "cz", "ecr"]
    return transpile(circuits, basis_gates=basis_gates, optimization_level=0)


def run_on_aer(
    backend: Any,
    circuits: list[QuantumCircuit],
    run_options: Mapping[str, Any],
    circuits_per_job: int,
) -> list[Any]:
    """Run on Aer directly, with ``circuits_per_job`` circuits in each job.

    The local Sampler would give every circuit the same seed, and would serialize a device's whole
    noise model for each.
    """
    from qstkit.measurements.simulation import noise
    from qstkit.measurements.simulation.device import get_aer_simulator, split_shots

    device, shots, first_circuit = resolve_device(backend), get_shot_count(run_options), circuits[0]
    simulator, active_qubits = get_aer_simulator(device), find_active_qubits(first_circuit)
    options = {
        "noise_model": noise.get_noise_model(device, active_qubits),
        "method": simulator.options.method,
    }
    options.update((k, v) for k, v in run_options.items() if hasattr(simulator.options, k))
    rng = np.random.default_rng(options.get("seed_simulator", simulator.options.seed_simulator))
    # Shots that are not drawn from one final state are split, to keep the circuits independent.
    samples_final_state = first_circuit.num_clbits == len(
        first_circuit.cregs[-1]
    ) and _STOCHASTIC_INSTRUCTIONS.isdisjoint(first_circuit.count_ops())
    if (
        samples_final_state
        and options["noise_model"] is not None
        and not options["noise_model"].is_ideal()
    ):
        if options["method"] == "automatic" and 2 ** len(active_qubits) <= min(shots, 4096):
            options["method"] = "density_matrix"
        samples_final_state = options["method"] == "density_matrix"
    jobs = []
    for block in iterate_slices(len(circuits), circuits_per_job):
        for job_shots, seed in split_shots(shots, rng, is_one_job=samples_final_state):
            options.update(shots=job_shots, seed_simulator=seed)
            job_circuits = circuits[block]
            jobs.append(job := simulator.run(job_circuits, **options))
            _apply_joint_readout_errors(job, job_circuits, device, rng)
            set_job_backend(job, backend)  # the experiment's data take their backend from the job
    return jobs
