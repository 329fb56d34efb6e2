"""The check that the arguments of a resumed run are those of its record."""

from collections.abc import Set

import numpy as np

from qstkit.errors import DataError
from qstkit.measurements.hardware.options import select_physical_options
from qstkit.measurements.hardware.plans import Plan
from qstkit.measurements.hardware.record import Run
from qstkit.measurements.manifest import Manifest
from qstkit.storage import hdf5

# A run resumes with the record's value of these, unless the caller gives one.
_OPTIONAL_ARGUMENTS = ("settings", "mitigate", "passes", "initial_layout", "options")


def require_same_arguments(run: Run, backend: str, new: Plan, given: Set[str]) -> None:
    """Raise `DataError` if ``new``, with the optional arguments ``given``, is another run."""
    old = run.plan
    first, second = new.manifest, old.manifest
    matches = {
        "backend": backend == old.origin.backend,
        "circuit": _list_circuits(new) == _list_circuits(old),
        "qubits": [item.qubits for item in new.origins] == [item.qubits for item in old.origins],
        "parameter_values": np.array_equal(first.parameter_values, second.parameter_values),
        "postselect": first.postselect == second.postselect,
        "subsystems or kind of run": _encode_output(first) == _encode_output(second),
        "settings": _list_pairs(first) == _list_pairs(second),
        # The shots for a precision depend on the day's error rates.
        "shots": new.shots == old.shots or bool(new.prediction),
        "precision": _get_precision(new) == _get_precision(old),
        "mitigate": new.mitigate == old.mitigate,
        "passes": new.passes == old.passes,
        "initial_layout": new.physical_qubits == old.physical_qubits,
        "options": select_physical_options(new.options) == select_physical_options(old.options),
    }
    ignored = set(_OPTIONAL_ARGUMENTS) - given
    if different := [name for name, equal in matches.items() if not (equal or name in ignored)]:
        raise DataError(
            f"{run.path} is the record of another run, which differs in {', '.join(different)}; "
            f"repeat its arguments to resume it, or name a new record"
        )


def _get_precision(plan: Plan) -> object:
    return plan.prediction and (plan.prediction["requested_precision"] or "best")


def _list_circuits(plan: Plan) -> list[object]:
    """Return the circuits with the same fixed values for any parameters.

    Parameters of the same name compare unequal if they were created in different processes.
    """
    circuits = []
    for circuit in (origin.circuit for origin in plan.origins):
        if circuit is not None and circuit.num_parameters:
            circuit = circuit.assign_parameters(np.sqrt(np.arange(circuit.num_parameters) + 0.3))
        circuits.append(circuit)
    return circuits


def _list_pairs(manifest: Manifest) -> list[tuple[int, bytes]]:
    rows = [row.tobytes() for row in manifest.settings.array]
    return sorted((point, rows[index]) for point, index in manifest.pairs.tolist())


def _encode_output(manifest: Manifest) -> str:
    return hdf5.encode_json(dict(sorted(manifest.output.items())))
