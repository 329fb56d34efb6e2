"""The option ``--precision`` of ``certify``, ``plan`` and ``submit``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from qstkit.cli.options import MeasurementOptions, count_measured_qubits, is_builtin_state
from qstkit.errors import DataError

#: The measuring options that a precision replaces.
DESIGN_OPTIONS = ("settings", "paulis", "shots")


def _parse_precision(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return text if text in (None, "best") else click.FLOAT(text, option, context)


precision_option = click.option(
    "--precision",
    metavar="HALF_WIDTH|best",
    callback=_parse_precision,
    help="Choose the settings and shots for a fidelity with a 95% interval of this half-width, "
    "or with the narrowest within --max-qpu-seconds.",
)


def build_run_arguments(
    measuring: MeasurementOptions, precision: float | str | None, record: str | None = None
) -> dict[str, Any]:
    """Return the keyword arguments of a run; with a ``precision``, those of `certify_state`.

    A built-in state is then placed on the backend's best qubits, unless options name qubits. An
    existing ``record`` keeps its placement, since the backend's figures change every day.
    """
    if precision is None:
        return measuring.build_arguments()
    from qstkit.circuits import create_device_circuit
    from qstkit.measurements import Run

    if measuring.postselect is not None:
        raise DataError("the precision assumes that every shot counts; omit --postselect")
    for name in DESIGN_OPTIONS:
        if click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT:
            raise DataError(f"the precision determines the settings and the shots; omit --{name}")
    is_graph = measuring.state.lower() == "graph"
    arguments = (replace(measuring, state="cluster") if is_graph else measuring).build_arguments()
    if (is_graph or is_builtin_state(measuring.state)) and not (
        measuring.layout or measuring.measure
    ):
        n, backend = arguments["circuit"].num_qubits, arguments["backend"]
        circuit = create_device_circuit(measuring.state, n, backend, measuring.seed)
        saved = Run.load(record).plan.origin.circuit if record and Path(record).exists() else None
        if saved and (saved.name, count_measured_qubits(saved, None)) == (circuit.name, n):
            circuit = saved
        arguments["circuit"] = circuit
    del arguments["settings"], arguments["shots"]
    return {**arguments, "precision": precision}
