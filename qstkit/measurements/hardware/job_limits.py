"""The size and the duration of the jobs that a backend accepts."""

import contextlib
import math
from collections.abc import Sequence

from qiskit.exceptions import QiskitError
from qiskit.providers import BackendV2
from qiskit.transpiler import Target

from qstkit.circuits.template import Template
from qstkit.measurements.backends import (
    has_qiskit_base_class,
    is_simulator,
)
from qstkit.measurements.hardware.plans import JOB_SECONDS
from qstkit.measurements.hardware.scheduling import JobLimits
from qstkit.measurements.hardware.service_limits import (
    MAX_JOB_EXECUTIONS,
    count_max_circuits,
    require_service_rules,
)
from qstkit.measurements.sampler_backend import SamplerBackend
from qstkit.storage import Record
from qstkit.validation import validate_integer

# IBM's limit on a job's time, and the figures behind its estimate of 0.35 ms an execution.
_MAX_JOB_SECONDS = 3 * 3600
_REPETITION_DELAY = 250e-6
_CIRCUIT_SECONDS = 100e-6
# A job that exceeds its time limit is billed without results, and the estimate is approximate.
_TIME_MARGIN = 0.8


def find_job_limits(
    device: BackendV2,
    templates: Sequence[Template],
    options: Record,
    max_job_executions: int | None,
    shot_seconds: float,
) -> JobLimits:
    """Return the limits on a job, and raise `DataError` if IBM's service would reject any job."""
    executions = MAX_JOB_EXECUTIONS
    if max_job_executions is not None:
        executions = validate_integer("max_job_executions", max_job_executions, 1, executions)
    job_seconds = min(options.get("max_execution_time") or math.inf, _MAX_JOB_SECONDS)
    executions = min(executions, int((_TIME_MARGIN * job_seconds - JOB_SECONDS) / shot_seconds))
    if has_qiskit_base_class(device, "IBMBackend", "FakeBackendV2"):
        circuits = [template.circuit for template in templates]
        require_service_rules(circuits, options)
        return JobLimits(executions, executions, count_max_circuits(circuits))
    if is_simulator(device):
        return JobLimits(executions, executions, executions)
    max_shots = _get_max_shots(device)
    return JobLimits(executions, max_shots or executions, device.max_circuits or executions)


def _get_max_shots(device: BackendV2) -> int | None:
    """Return a provider's limit on the shots of a circuit; `BackendV2` has no attribute for it."""
    if isinstance(device, SamplerBackend):
        return device.device and _get_max_shots(device.device)
    configuration = device.configuration() if hasattr(device, "configuration") else None
    bounds = device.options.validator.get("shots")
    candidates = (
        *(getattr(owner, "max_shots", None) for owner in (device, configuration)),
        max(bounds) if isinstance(bounds, tuple | list) else None,
    )
    return min((int(limit) for limit in candidates if limit), default=None)


def estimate_shot_seconds(template: Template, target: Target, options: Record) -> float:
    """Return the approximate QPU time of one execution, with the delay before the next."""
    duration = _CIRCUIT_SECONDS
    with contextlib.suppress(
        QiskitError, TypeError
    ):  # simulators and dynamic circuits have no duration
        duration = max(duration, template.circuit.estimate_duration(target))
    delay = options.get("execution", {}).get("rep_delay")
    return duration + (_REPETITION_DELAY if delay is None else delay)
