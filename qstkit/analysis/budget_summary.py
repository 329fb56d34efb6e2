"""The error budget's lines in summaries and reports."""

import math

from qstkit.estimation import Estimate
from qstkit.storage import Record

# Smaller rotations, in radians, and those below this fraction of the largest, are not listed.
_MIN_ANGLE, _MIN_RELATIVE_ANGLE, _MAX_LISTED_ROTATIONS = 0.02, 0.25, 4


def format_budget_rows(values: Record) -> list[tuple[str, str]]:
    """Return the labelled lines for the ``error_budget`` of `FitResult.to_dict`, if it has one."""
    if (budget := values.get("error_budget")) is None:
        return []
    line = f"{budget['coherent']:.4f} coherent, {budget['incoherent']:.4f} incoherent"
    if budget["readout"] is not None:
        line += f", and {budget['readout']:z.4f} from readout before its correction"
    if (worst := budget["worst_qubit"]) is not None:
        first, second = sorted(budget["qubit_errors"], reverse=True)[:2]
        line += f"; worst qubit {worst} ({first:.3f}, the next {second:.3f})"
    rows = [("Error budget", line)]
    if budget["rotated_fidelity"] is not None:
        rotated = Estimate(**budget["rotated_fidelity"])
        if rotated.value - values["fidelity"]["value"] > rotated.error:
            rotations = _format_rotations(budget["rotations"])
            rows.append(("After rotations", f"fidelity {rotated}, with {rotations}"))
    return rows


def _format_rotations(rotations: list[list[float]]) -> str:
    angles = [math.hypot(*vector) for vector in rotations]
    threshold = min(max(_MIN_ANGLE, _MIN_RELATIVE_ANGLE * max(angles)), max(angles))
    qubits = sorted((q for q, a in enumerate(angles) if a >= threshold), key=lambda q: -angles[q])
    texts = [
        f"rv({', '.join(f'{angle:z.2f}' for angle in rotations[qubit])}) on qubit {qubit}"
        for qubit in qubits[:_MAX_LISTED_ROTATIONS]
    ]
    omitted_count = len(qubits) - len(texts)
    return ", ".join(texts) + f" and {omitted_count} more" * (omitted_count > 0)
