"""The plan that estimates a fidelity to a stated precision in the least QPU time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from qiskit.providers import BackendV2

from qstkit.circuits.compact_targets import convert_to_compact_state
from qstkit.errors import DataError
from qstkit.measurements.certification.allocation import Allocation, Allocator
from qstkit.measurements.certification.expected_errors import ExpectedErrors, predict_errors
from qstkit.measurements.compilation import CompiledRequest
from qstkit.measurements.designs.fidelity import design_fidelity_settings, predict_fidelity_variance
from qstkit.measurements.hardware.options import count_executed_shots, is_twirled
from qstkit.measurements.hardware.plans import JOB_SECONDS, Plan
from qstkit.measurements.precision_goal import PrecisionGoal
from qstkit.measurements.request import Request
from qstkit.states import StateModel
from qstkit.storage import Record

# A factor in the variance above this is named as a cause of a precision that is out of reach.
_NOTABLE_FACTOR = 2.0


def plan_for_precision(
    goal: PrecisionGoal,
    compiled: CompiledRequest,
    device: BackendV2,
    options: Record,
    shot_seconds: float,
    create_plan: Callable[[Request, int | None], Plan],
    rng: np.random.Generator,
) -> Plan:
    """Return the plan for ``goal``, with a fidelity design in place of the request's settings.

    Args:
        goal: The precision and the budget.
        compiled: The transpiled circuit, with its calibration states.
        device: The backend, whose error rates predict the variance.
        options: The Sampler's options.
        shot_seconds: The QPU time of one execution.
        create_plan: Schedules a request, given a number of passes or None for the default.
        rng: Draws the design.

    Raises:
        DataError: If the target is not pure, or the precision is out of reach within the budget.
    """
    request, preparation = compiled.request, compiled.request.preparations[0]
    if goal.target is None:
        state = convert_to_compact_state(preparation.circuit, None, preparation.qubits)
    else:
        state = convert_to_compact_state(goal.target, len(preparation.qubits))
    expected = predict_errors(device, compiled.templates[0])
    state_count = len(compiled.calibration_states)
    errors = expected.readout_errors * bool(state_count)
    # A device also has errors that its figures omit, so the plan must hold for twice as many.
    fidelities = expected.fidelity, expected.fidelity**2
    if not state_count:
        fidelities = fidelities[0], fidelities[1] * np.prod(1 - expected.readout_errors)
    allocator = Allocator(
        [predict_fidelity_variance(state, errors, max(f, 1e-9)) for f in fidelities],
        state_count,
        lambda shots: count_executed_shots(shots, options),
    )
    overhead_seconds = JOB_SECONDS
    while True:
        max_executions = (goal.max_qpu_seconds - overhead_seconds) / shot_seconds
        allocation = best = allocator.allocate_budget(max_executions)
        if goal.precision is not None:
            allocation = allocator.allocate_precision(goal.precision)
        if allocation.executions > max_executions or allocation.precision > 0.5:
            seconds = overhead_seconds + allocation.executions * shot_seconds
            causes = _list_causes(state, expected._replace(readout_errors=errors))
            reached = best if best.executions <= max_executions else None
            raise _create_unreachable_error(goal, seconds, reached, causes)
        design = design_fidelity_settings(
            state, allocation.setting_count, rng, readout_errors=errors
        )
        pairs = np.column_stack([np.zeros(len(design), np.int64), np.arange(len(design))])
        allocated = replace(
            request,
            manifest=replace(request.manifest, settings=design, pairs=pairs),
            shots=allocation.shots,
            calibration_shots=allocation.calibration_shots or None,
        )
        plan = create_plan(allocated, None if is_twirled(options) else allocation.passes)
        if plan.qpu_seconds <= goal.max_qpu_seconds:
            prediction = {
                "requested_precision": goal.precision,
                "predicted_precision": allocation.precision,
                "expected_fidelity": expected.fidelity,
            }
            return replace(plan, prediction=prediction)
        overhead_seconds = plan.qpu_seconds - allocation.executions * shot_seconds + 1e-3


def _list_causes(state: StateModel, expected: ExpectedErrors) -> list[str]:
    """Return the clauses that explain why a shot carries little information."""
    ideal, actual = (
        max(predict_fidelity_variance(state, errors, 0.5).within, 1e-9)
        for errors in (0.0, expected.readout_errors)
    )
    factors = {
        "correcting the readout errors of these qubits": actual / ideal,
        "a target that is far from a stabilizer state": ideal,
    }
    return [
        f"{cause} multiplies the shots by {_format_large_number(factor)}"
        for cause, factor in factors.items()
        if factor > _NOTABLE_FACTOR
    ]


def _create_unreachable_error(
    goal: PrecisionGoal, seconds: float, reached: Allocation | None, causes: list[str]
) -> DataError:
    limit = f"max_qpu_seconds={goal.max_qpu_seconds:g}"
    text = f"no useful precision is within reach of {limit}"
    if goal.precision is not None:
        cost = f"about {_format_large_number(seconds)} s" if seconds < 1e9 else "years"
        text = f"precision={goal.precision:g} is out of reach: it takes {cost} of QPU time, but "
        text += f"the limit is {limit}"
    if causes:
        text += f". The cause is that {' and '.join(causes)}"
    advice = "Raise max_qpu_seconds"
    if reached is not None and reached.precision < 0.5:
        digit = 10.0 ** np.floor(np.log10(reached.precision) - 1)
        advice += f", ask for precision={np.ceil(reached.precision / digit) * digit:.2g}"
    return DataError(f"{text}. {advice}, or certify fewer qubits. No job was sent")


def _format_large_number(value: float) -> str:
    return f"{value:,.0f}" if value < 1e7 else f"{value:.0e}"
