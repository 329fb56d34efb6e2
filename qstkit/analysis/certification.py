"""From a circuit to its fidelity, at a stated precision."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from qiskit import QuantumCircuit

from qstkit.analysis.direct.result import DirectResult
from qstkit.circuits.targets import Target
from qstkit.data import Counts
from qstkit.measurements.hardware.plans import Plan
from qstkit.measurements.hardware.record import Run
from qstkit.measurements.measuring import create_generator, measure_request
from qstkit.measurements.precision_goal import Precision, PrecisionGoal
from qstkit.measurements.request import Request
from qstkit.storage import PathLike
from qstkit.validation import Seed

# An interval that is wider than this multiple of the plan's gets a note.
_TOLERATED_WIDTH_RATIO = 1.15


class Certificate(DirectResult):
    """The fidelity from `certify_state`, with the plan that it came from.

    It has all the members of a `DirectResult`, such as ``fidelity()``, ``summary()`` and
    ``report(path)``. Its ``data`` are the counts.

    Args:
        data: The counts of the plan.
        plan: A plan that was made for a precision.

    Attributes:
        plan: The plan.
        half_width: Half the width of the fidelity's 95% interval or, if that is clipped at 0 or
            1, its longer side.
    """

    def __init__(self, data: Counts, plan: Plan) -> None:
        super().__init__(data)
        fidelity, prediction = self.fidelity(), plan.prediction or {}
        self.plan, self.half_width = plan, (fidelity.high - fidelity.low) / 2
        if fidelity.low <= 0 or fidelity.high >= 1:
            self.half_width = max(fidelity.value - fidelity.low, fidelity.high - fidelity.value)
        goal = prediction["requested_precision"] or prediction["predicted_precision"]
        note = (
            f"The run was planned for ±{goal:.2g}, and reached ±{self.half_width:.2g} in about "
            f"{plan.qpu_seconds:,.0f} s of QPU time."
        )
        if self.half_width > _TOLERATED_WIDTH_RATIO * goal:
            note += " The errors or the drift were larger than the backend's figures predict."
        self.notes = (note, *self.notes)

    def to_dict(self, target: Target | None = None) -> dict[str, Any]:
        """Collect the results.

        Args:
            target: As for `estimate_fidelity`.

        Returns:
            The values of `DirectResult.to_dict`, and the ``plan`` as `Plan.to_dict` gives it.

        Raises:
            DataError: As `estimate_fidelity` does.
        """
        return {**super().to_dict(target), "plan": self.plan.to_dict()}

    def __reduce__(self) -> tuple[type[Certificate], tuple[Any, Any]]:
        return type(self), (self.data, self.plan)


def certify_state(
    circuit: QuantumCircuit,
    backend: Any = None,
    precision: Precision | None = 0.01,
    *,
    max_qpu_seconds: float | None = None,
    target: Target | None = None,
    qubits: Iterable[int] | None = None,
    mitigate: bool | None = None,
    seed: Seed = None,
    confirm: Callable[[Plan], None] | None = None,
    record: PathLike | None = None,
    **run_options: Any,
) -> Certificate:
    """Measure the fidelity of a circuit's state to a stated precision, without a fit.

    The backend's error rates predict the variance. From it come the smallest design, and the
    division of shots between its settings and the readout calibration. `qstkit.plan` shows that
    plan for the same ``precision``, and sends nothing.

    Args:
        circuit: The circuit; `circuits.create_device_circuit` places the built-in ones well.
        backend: Any backend that `qstkit.measure` takes; None for a noiseless simulation.
        precision: The half-width of the 95% interval. ``"best"`` or None spends all of
            ``max_qpu_seconds``.
        max_qpu_seconds: The budget of estimated QPU time; by default an hour.
        target: A pure state; by default the circuit's noiseless output. A stabilizer state or a
            matrix product state may have any size.
        qubits: The circuit's qubits that hold the state; by default all.
        mitigate: Whether to calibrate the readout and correct for it; by default if it has errors.
        seed: Fixes the design and, on a simulator, the counts.
        confirm: Called with the plan before any job is sent. An exception from it aborts the run.
        record: The run record. With an existing one, only the jobs that it lacks are sent.
        **run_options: ``initial_layout``, ``optimization_level``, ``options``, ``passes``,
            ``max_job_executions``, ``progress`` or ``timeout``, as for `qstkit.measure`.

    Returns:
        The fidelity with its interval, the counts and the plan.

    Raises:
        DataError: If an argument is invalid, the target is mixed, or the precision is out of reach
            within the budget. No job has then been sent.
        RunError: If a job could not be submitted, or failed. The record resumes the run.
        RunTimeoutError: If jobs have not finished after ``timeout`` seconds.
    """
    precision = "best" if precision is None else precision
    goal, rng = (
        PrecisionGoal.from_arguments(precision, max_qpu_seconds, target),
        create_generator(seed, backend),
    )
    request = Request.from_arguments(circuit, qubits, None, 1, mitigate, rng, goal=goal)
    plans: list[Plan] = []

    def confirm_plan(plan: Plan) -> None:
        plans.append(plan)
        if confirm:
            confirm(plan)

    counts = measure_request(
        request, backend, rng, record=record, confirm=confirm_plan, **run_options
    )
    return Certificate(counts, plans[0] if record is None else Run.load(record).plan)
