"""Submission of a new run, or of the missing parts of a recorded one."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qstkit.circuits.qiskit_internals import get_backend_instance
from qstkit.data.settings import SettingsLike
from qstkit.measurements.backends import (
    is_ibm_backend,
    is_simulator,
    resolve_device,
    unwrap_sampler,
)
from qstkit.measurements.hardware import providers
from qstkit.measurements.hardware.collecting import has_remote_jobs, refresh_jobs
from qstkit.measurements.hardware.planning import plan_request, require_budget, require_native
from qstkit.measurements.hardware.plans import Plan
from qstkit.measurements.hardware.record import Run, create_record_path, lock_record
from qstkit.measurements.hardware.resuming import require_same_arguments
from qstkit.measurements.points import Circuits
from qstkit.measurements.precision_goal import Precision, PrecisionGoal
from qstkit.measurements.process.request import create_request
from qstkit.measurements.request import Request
from qstkit.measurements.run_options import reject_unknown_options
from qstkit.storage import PathLike
from qstkit.validation import Seed

_REQUEST_OPTIONS = ("parameter_values", "subsystems", "process", "postselect")


def submit(
    circuit: Circuits | None,
    backend: Any,
    qubits: Iterable[int] | None = None,
    settings: SettingsLike | None = None,
    shots: int = 1000,
    mitigate: bool | None = None,
    seed: Seed = None,
    *,
    precision: Precision | None = None,
    record: PathLike | None = None,
    max_qpu_seconds: float | None = None,
    confirm: Callable[[Plan], None] | None = None,
    resend_unreadable: bool = False,
    **plan_options: Any,
) -> Run:
    """Send a run's jobs and return immediately; `qstkit.collect` fetches the counts in any process.

    The record is written before the first job and after each one. Submitting again with the same
    record sends only the parts that have no job or whose job failed. Simulators run synchronously,
    and so do samplers and the backends of providers that cannot retrieve a job.

    Args:
        circuit: The circuit, or those of a sweep; or None, to take the run from an existing record.
        backend: Any backend or sampler that `qstkit.measure` takes.
        qubits: The circuit's qubits to measure; see `qstkit.measure`.
        settings: The labels to measure; None also accepts those of an existing record.
        shots: The shots for each setting.
        mitigate: Whether to calibrate the readout. None takes the value of an existing record,
            and otherwise calibrates wherever the backend has readout errors.
        seed: Fixes the default settings and the order in which the settings run.
        precision: Sends the run of `qstkit.certify_state` for this half-width of the fidelity's
            interval, in place of ``settings`` and ``shots``.
        record: A ``.json`` or ``.h5`` file; by default a new one in the working directory.
        max_qpu_seconds: The maximum estimated QPU time of the jobs to send.
        confirm: Called with the plan of the jobs to send. An exception from it aborts them.
        resend_unreadable: Whether to pay again for private jobs whose result was read before.
        **plan_options: The other keyword arguments of `qstkit.plan`, such as ``parameter_values``,
            ``subsystems``, ``process``, ``postselect``, ``initial_layout`` and ``options``.

    Returns:
        The run record, which `qstkit.collect` accepts in place of its path.

    Raises:
        DataError: If an argument is invalid or differs from an existing record, or the jobs exceed
            ``max_qpu_seconds``.
        RunError: If a job could not be sent. The record resumes the run.
    """
    reject_unknown_options(plan_options, *_REQUEST_OPTIONS)
    rng, request = np.random.default_rng(seed), None
    variants = {name: plan_options.pop(name) for name in _REQUEST_OPTIONS if name in plan_options}
    if precision is not None:
        variants["goal"] = PrecisionGoal.from_arguments(precision, max_qpu_seconds)
    if circuit is not None:
        request = create_request(
            circuit, backend, qubits, settings, shots, mitigate, rng, **variants
        )
    return submit_request(
        request,
        backend,
        rng,
        record=record,
        max_qpu_seconds=max_qpu_seconds,
        confirm=confirm,
        resend_unreadable=resend_unreadable,
        has_settings=settings is not None,
        **plan_options,
    )


def submit_request(
    request: Request | None,
    backend: Any,
    rng: np.random.Generator,
    *,
    record: PathLike | None = None,
    max_qpu_seconds: float | None = None,
    confirm: Callable[[Plan], None] | None = None,
    resend_unreadable: bool = False,
    has_settings: bool = False,
    **plan_options: Any,
) -> Run:
    """Send the jobs of a validated request; see `submit`.

    An existing record must have the same settings only if ``has_settings``, since default ones may
    be random.
    """
    device, path = resolve_device(backend), create_record_path() if record is None else Path(record)
    requested = None if request is None else plan_request(request, backend, rng, **plan_options)
    with lock_record(path):
        if requested is not None and not path.exists():
            run = Run(path, requested)
        else:
            run = Run.load(path)
            given = {name for name, value in plan_options.items() if value is not None}
            given |= {"settings"} if has_settings else set()
            given |= {"mitigate"} if request and request.mitigate is not None else set()
            require_same_arguments(run, device.name, requested or run.plan, given)
            if requested is not None and "options" in given:
                run.plan = replace(run.plan, options=requested.options)
            if has_remote_jobs(run):
                refresh_jobs(run, device)
            if resend_unreadable:
                run.failures |= run.unreadable
        if part_indices := run.parts_to_send:
            require_budget(run.plan.select_parts(part_indices), max_qpu_seconds)
            if confirm:
                confirm(run.plan.select_parts(part_indices))
            _send_parts(run, part_indices, backend, rng)
    return run


def _send_parts(run: Run, part_indices: list[int], backend: Any, rng: np.random.Generator) -> None:
    device, plan, generators = resolve_device(backend), run.plan, rng.spawn(run.plan.jobs)
    if is_simulator(device):
        from qstkit.measurements.hardware.local import simulate_job
        from qstkit.measurements.simulation.running import PointSimulator

        simulator = PointSimulator(
            device, plan.manifest, plan.templates, plan.calibration_template, plan.shots
        )
        for index in part_indices:
            run.results[index] = simulate_job(plan, plan.parts[index], simulator, generators[index])
            run.save()
        return
    for template in plan.templates:
        require_native(template, device.target)
    run.instance = get_backend_instance(device) if is_ibm_backend(device) else None
    run.save()
    for index in part_indices:
        if is_ibm_backend(device):
            from qstkit.measurements.hardware import remote

            remote.send_job(run, index, unwrap_sampler(backend)[0])
        else:
            providers.send_job(run, index, device, generators[index])
