"""The cost of a plan as JSON values and as rows of text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qstkit.storage import Record

if TYPE_CHECKING:
    from qstkit.measurements.hardware.plans import Plan

_MAX_LISTED_QUBITS = 30


def summarize_plan(plan: Plan) -> Record:
    """Return the values of `Plan.to_dict`."""
    calibration = 0
    for part in plan.parts:
        row_counts = [(len(rows), len(states)) for _, rows, states in part.segments]
        setting_count, state_count = map(sum, zip(*row_counts, strict=True))
        calibration += part.executions * state_count // (setting_count + state_count)
    return {
        "backend": plan.origin.backend,
        "qubits": plan.manifest.settings.n,
        "physical_qubits": list(plan.physical_qubits),
        "points": plan.manifest.point_count,
        "settings": plan.settings,
        "shots": plan.shots,
        "passes": plan.passes,
        "calibration_executions": calibration,
        "executions": plan.executions,
        "jobs": plan.jobs,
        "largest_job": max(part.executions for part in plan.parts),
        "qpu_seconds": round(plan.qpu_seconds, 1),
        **(plan.prediction or {}),
    }


def format_plan_rows(plan: Plan) -> list[tuple[str, str]]:
    """Return the label and the text of each row of a printed plan."""
    values, seconds, qubits = summarize_plan(plan), plan.qpu_seconds, plan.physical_qubits
    executions = f"{plan.executions:,}"
    if plan.mitigate:
        executions += f", of which {values['calibration_executions']:,} calibrate the readout"
    listed = ", ".join(map(str, qubits[:_MAX_LISTED_QUBITS]))
    listed += f", … ({len(qubits)} in all)" * (len(qubits) > _MAX_LISTED_QUBITS)
    points = f" for {values['points']:,} states" if values["points"] > 1 else ""
    largest = f", of at most {values['largest_job']:,} executions" if plan.jobs > 1 else ""
    passes = f", in {plan.passes} passes" if plan.passes > 1 else ""
    minutes = f" ({seconds / 60:,.0f} min)" if seconds > 120 else ""
    notes = dict.fromkeys(note for origin in plan.origins for note in origin.notes)
    return [
        ("Backend", values["backend"]),
        ("Physical qubits", listed),
        ("Settings", f"{plan.settings}{points}, at {plan.shots:,} shots each{passes}"),
        ("Executions", executions),
        ("Jobs", f"{plan.jobs}{largest}"),
        ("QPU time", f"about {seconds:.0f} s{minutes}"),
        *([("Precision", _format_prediction(plan.prediction))] if plan.prediction else []),
        *(("Note", note) for note in notes),
    ]


def _format_prediction(prediction: Record) -> str:
    return (
        f"±{prediction['predicted_precision']:.2g} on a fidelity that the gate errors put at about "
        f"{prediction['expected_fidelity']:.2f}"
    )
