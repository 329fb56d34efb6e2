"""``qstkit sweep``: many states in one run, and a table of their estimates."""

import json
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from qstkit.cli.options import (
    MeasurementOptions,
    json_option,
    measuring_options,
    parse_qubit_indices,
    record_option,
    yes_option,
)
from qstkit.cli.submit import confirm_plan
from qstkit.cli.sweep_options import SweepOptions, sweep_options
from qstkit.cli.terminal import create_progress_bar, replace_control_characters
from qstkit.cli.write_errors import defer_write_error
from qstkit.errors import DataError, UnderdeterminedError

if TYPE_CHECKING:
    from qstkit.analysis.tables import EstimateTable
    from qstkit.data.counts_list import CountsList


@click.command("sweep")
@measuring_options
@sweep_options
@click.option(
    "--entropy", multiple=True, metavar="Q,Q,…", help="Add the Rényi-2 entropy of these qubits."
)
@record_option
@yes_option
@click.option("--save", metavar="FILE", help="Save all counts as one file (.json, .h5).")
@click.option("--table", metavar="FILE", help="Write the estimates (.csv, .tex).")
@click.option("--plot", metavar="FILE", help="Draw the estimates (.pdf, .svg, .png).")
@json_option
def command(
    measuring: MeasurementOptions,
    sweep: SweepOptions,
    entropy: tuple[str, ...],
    record: str | None,
    yes: bool,
    save: str | None,
    table: str | None,
    plot: str | None,
    as_json: bool,
) -> None:
    """Measure several circuits, parameter values or subsystems in one run.

    It prints the fidelity and the purity of each. FILE may also be a saved sweep (.json, .h5).
    """
    import qstkit
    from qstkit import storage
    from qstkit.analysis.plots.series import draw_series
    from qstkit.analysis.tables import TABLE_SUFFIXES
    from qstkit.cli.outputs import save_figure, validate_outputs
    from qstkit.data.counts_list import CountsList

    subsystems = [parse_qubit_indices("--entropy", text) or [] for text in entropy]
    outputs = [(path, storage.SUFFIXES) for path in (record, save)]
    validate_outputs(
        [measuring.state, *sweep.appended],
        [*outputs, (table, TABLE_SUFFIXES), (plot, (".pdf", ".svg", ".png"))],
    )
    if Path(measuring.state).suffix.lower() not in storage.SUFFIXES:
        members = _measure_points(measuring, sweep, record, yes)
    elif not isinstance(members := qstkit.load(measuring.state), CountsList):
        raise DataError(f"{measuring.state} must hold a sweep, got {members!r:.80}")
    if save:
        with defer_write_error():
            members.save(save)
    with create_progress_bar("Estimating"):
        estimates = _tabulate_members(members, subsystems)
    parameters = members.parameter_values
    points = [
        {
            "parameters": {name: values[row] for name, values in parameters.items()},
            "acceptance_rate": counts.acceptance_rate,
            **{name: asdict(column[row]) for name, column in estimates.columns.items()},
        }
        for row, counts in enumerate(members)
    ]
    text = json.dumps({"points": points}) if as_json else replace_control_characters(str(estimates))
    click.echo(text)
    if table:
        with defer_write_error():
            estimates.save(table)
    if plot:
        series = estimates.index_name, estimates.index, estimates.columns
        save_figure(lambda figure: draw_series(figure, *series), plot)


def _measure_points(
    measuring: MeasurementOptions, sweep: SweepOptions, record: str | None, yes: bool
) -> CountsList:
    import qstkit
    from qstkit.measurements.backends import is_simulator

    if not (sweep.parameters or sweep.appended or sweep.subsystems is not None):
        raise DataError("a sweep needs --parameter, --append or --subsystems")
    arguments = sweep.extend_arguments(measuring.build_arguments())
    if not is_simulator(arguments["backend"]):
        confirm_plan(qstkit.plan(**arguments), yes)
    circuit = arguments.pop("circuit")
    with create_progress_bar("Measuring") as progress_bar:
        if sweep.subsystems is None:
            return qstkit.measure_sweep(circuit, **arguments, record=record, progress=progress_bar)
        if arguments.pop("qubits") is not None or sweep.parameters or sweep.appended:
            raise DataError("--subsystems excludes --measure, --parameter and --append")
        return qstkit.measure_subsystems(circuit, **arguments, record=record, progress=progress_bar)


def _tabulate_members(members: CountsList, subsystems: list[list[int]]) -> EstimateTable:
    """Return the entropies of ``subsystems``, after the fidelity and purity where determined."""
    import qstkit
    from qstkit.analysis.tables import EstimateTable

    columns = {}
    with suppress(UnderdeterminedError):
        columns["fidelity"] = [*map(qstkit.estimate_fidelity, members)]
    with suppress(UnderdeterminedError):
        columns["purity"] = [*map(qstkit.estimate_purity, members)]
    for qubits in subsystems:
        estimate_entropy = partial(qstkit.estimate_renyi_entropy, qubits=qubits)
        columns[f"entropy {','.join(map(str, qubits))}"] = [*map(estimate_entropy, members)]
    if not columns:
        raise DataError("the settings determine no fidelity or purity; give --entropy")
    if len(members.parameter_names) == 1:
        ((name, values),) = members.parameter_values.items()
        return EstimateTable(name, values.tolist(), columns)
    return EstimateTable("index", range(len(members)), columns)
