"""The plan of a run, and its cost."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, Unpack

import numpy as np
from qiskit.transpiler import Target

from qstkit.circuits.template import Template, is_native
from qstkit.data.origin import Origin
from qstkit.data.settings import SettingsLike
from qstkit.errors import DataError
from qstkit.measurements.backends import (
    is_ibm_backend,
    is_simulator,
    resolve_device,
    unwrap_sampler,
)
from qstkit.measurements.compilation import compile_request
from qstkit.measurements.hardware.job_limits import estimate_shot_seconds, find_job_limits
from qstkit.measurements.hardware.options import validate_options
from qstkit.measurements.hardware.plans import Plan
from qstkit.measurements.hardware.precision import plan_for_precision
from qstkit.measurements.hardware.scheduling import schedule_jobs
from qstkit.measurements.points import Circuits, ParameterValues
from qstkit.measurements.precision_goal import Precision, PrecisionGoal
from qstkit.measurements.process.request import create_request
from qstkit.measurements.request import Request
from qstkit.measurements.run_options import PlanOptions, reject_unknown_options
from qstkit.measurements.sampler_backend import SamplerBackend
from qstkit.validation import Seed


def plan(
    circuit: Circuits,
    backend: Any = None,
    qubits: Iterable[int] | None = None,
    settings: SettingsLike | None = None,
    shots: int = 1000,
    mitigate: bool | None = None,
    seed: Seed = None,
    *,
    precision: Precision | None = None,
    parameter_values: ParameterValues | None = None,
    subsystems: Iterable[Iterable[int]] | None = None,
    process: bool | Mapping[str, Any] = False,
    postselect: Mapping[int, int] | None = None,
    **plan_options: Unpack[PlanOptions],
) -> Plan:
    """Return the settings, executions, jobs and estimated QPU time of a run, and send nothing.

    `qstkit.measure` describes the arguments in full.

    Args:
        circuit: The circuit that prepares the state, or the list of circuits of a sweep.
        backend: The backend to transpile for.
        qubits: The circuit's qubits to measure.
        settings: The labels to measure, or None for the default design.
        shots: The shots for each setting.
        mitigate: Whether to calibrate the readout; by default wherever it has errors.
        seed: Fixes the default settings and the order in which the settings run.
        precision: Plans the run of `qstkit.certify_state` for this half-width of the fidelity's
            interval, which determines the settings and the shots.
        parameter_values: The points of a sweep; see `qstkit.measure_sweep`.
        subsystems: Groups of qubits to measure in parallel; see `qstkit.measure_subsystems`.
        process: Plans the run of `qstkit.measure_process`: True, or a dict of its ``input_qubits``,
            ``inputs`` and ``pairs``.
        postselect: The value of each classical bit in the shots to keep.
        **plan_options: ``initial_layout``, ``optimization_level``, ``options``,
            ``max_qpu_seconds``, ``max_job_executions`` or ``passes``.

    Returns:
        The plan, which prints as a table of its cost.

    Raises:
        DataError: If an argument is invalid, the backend cannot run the circuit, or the run exceeds
            ``max_qpu_seconds``.
    """
    reject_unknown_options(plan_options)
    rng, budget = np.random.default_rng(seed), plan_options.get("max_qpu_seconds")
    request = create_request(
        circuit,
        backend,
        qubits,
        settings,
        shots,
        mitigate,
        rng,
        process=process,
        parameter_values=parameter_values,
        subsystems=subsystems,
        postselect=postselect,
        goal=None if precision is None else PrecisionGoal.from_arguments(precision, budget),
    )
    return plan_request(request, backend, rng, **plan_options)


def plan_request(
    request: Request,
    backend: Any,
    rng: np.random.Generator,
    *,
    initial_layout: Sequence[int] | None = None,
    optimization_level: int | None = None,
    options: Any = None,
    max_qpu_seconds: float | None = None,
    max_job_executions: int | None = None,
    passes: int | None = None,
) -> Plan:
    """Return the plan of a validated request; the other arguments are those of `plan`."""
    device = resolve_device(backend)
    options = unwrap_sampler(backend)[1] if options is None else options
    options = validate_options(options, [item.circuit for item in request.preparations])
    if is_simulator(device):
        request = request.limit_recorded_clbits()
    elif options and not is_ibm_backend(device):
        raise DataError(
            f"options are those of IBM's Sampler, but the backend is {device.name}; use its "
            f"set_options, or pass a sampler that has its options"
        )
    if passes is None and isinstance(device, SamplerBackend) and device.has_fixed_seed:
        passes = 1  # every pass would repeat the same shots
    twirling = options.get("twirling")
    compiled = compile_request(request, device, initial_layout, optimization_level, twirling)
    templates, states = compiled.templates, compiled.calibration_states
    for template in templates:
        require_native(template, compiled.target)
    shot_seconds = fmean(
        estimate_shot_seconds(item, compiled.target, options) for item in templates
    )
    limits = find_job_limits(device, templates, options, max_job_executions, shot_seconds)

    def create_plan(sized: Request, default_passes: int | None = None) -> Plan:
        pass_count = default_passes if passes is None else passes
        return Plan(
            manifest=sized.manifest,
            shots=sized.shots,
            parts=tuple(schedule_jobs(sized, len(states), pass_count, options, limits, rng)),
            calibration_states=states,
            origins=compiled.origins,
            circuits=tuple(
                (Origin.encode_circuit(item.preparation), Origin.encode_circuit(item.measurement))
                for item in templates
            ),
            calibration_circuit=Origin.encode_circuit(compiled.calibration.measurement),
            options=options,
            shot_seconds=shot_seconds,
        )

    if request.goal:
        return plan_for_precision(
            request.goal, compiled, device, options, shot_seconds, create_plan, rng
        )
    result = create_plan(compiled.request)
    require_budget(result, max_qpu_seconds)
    return result


def require_budget(plan: Plan, max_qpu_seconds: float | None) -> None:
    """Raise `DataError` if the estimated QPU time of ``plan`` exceeds ``max_qpu_seconds``."""
    if max_qpu_seconds is None:
        return
    if not (isinstance(max_qpu_seconds, numbers.Real) and float(max_qpu_seconds) >= 0):
        raise DataError(f"max_qpu_seconds must be a number of at least 0, got {max_qpu_seconds!r}")
    if plan.qpu_seconds > max_qpu_seconds:
        raise DataError(
            f"the run would take about {plan.qpu_seconds:,.1f} s of QPU time, but "
            f"max_qpu_seconds is {max_qpu_seconds:,g}; use fewer settings or shots"
        )


def require_native(template: Template, target: Target) -> None:
    """Raise `DataError` unless ``target`` supports ``template``; IBM's client does not check."""
    if not is_native(template.circuit, target):
        raise DataError(
            "the transpiled circuit has instructions that the backend does not support; it uses "
            f"{sorted(template.circuit.count_ops())}, and the backend has "
            f"{sorted(target.operation_names)} on its coupled qubits"
        )
