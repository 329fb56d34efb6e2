"""``qstkit submit``: submit a run's jobs and exit."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qstkit.cli.options import MeasurementOptions, json_option, measuring_options, yes_option
from qstkit.cli.precision import build_run_arguments, precision_option
from qstkit.cli.process import ProcessOptions, process_options
from qstkit.cli.sweep_options import SweepOptions, sweep_options
from qstkit.cli.terminal import replace_control_characters

if TYPE_CHECKING:
    from qstkit.measurements import Plan


@click.command("submit")
@measuring_options
@sweep_options
@process_options
@precision_option
@click.option("--record", required=True, metavar="FILE", help="The run record (.json, .h5).")
@yes_option
@json_option
def command(
    measuring: MeasurementOptions,
    sweep: SweepOptions,
    process: ProcessOptions,
    precision: float | str | None,
    record: str,
    yes: bool,
    as_json: bool,
) -> None:
    """Submit a run's jobs and exit; collect fetches the counts.

    Repeating the command submits only the parts that have no job, or whose job failed.
    """
    from qstkit.measurements import Run, submit
    from qstkit.measurements.backends import is_simulator

    if process.is_process:
        # A repeated command must draw the same pairs as its record has.
        arguments = process.build_arguments(measuring, precision) | {"seed": measuring.seed or 0}
    else:
        arguments = build_run_arguments(measuring, precision, record)
        if measuring.seed is None and Path(record).exists():
            arguments |= _restore_random_arguments(measuring, arguments, Run.load(record).plan)
    arguments = sweep.extend_arguments(arguments)
    confirm_callback = (
        None if is_simulator(arguments["backend"]) else lambda plan: confirm_plan(plan, yes)
    )
    run = submit(**arguments, record=record, confirm=confirm_callback)
    if as_json:
        click.echo(json.dumps({**run.plan.to_dict(), "record": record, "job_ids": run.job_ids}))
    else:
        collect_command = f"qstkit collect {shlex.quote(record)} --save FILE"
        click.echo(
            replace_control_characters(
                f"{run.format_status()}. Get the counts with: {collect_command}"
            )
        )


def confirm_plan(plan: Plan, yes: bool) -> None:
    """Show a plan on standard error and, unless ``yes``, end the command if the user declines."""
    click.echo(replace_control_characters(str(plan)), err=True)
    if not yes:
        click.confirm("Spend this QPU time? (--yes skips this question)", abort=True, err=True)


def _restore_random_arguments(
    measuring: MeasurementOptions, arguments: dict[str, Any], plan: Plan
) -> dict[str, Any]:
    """Return the record's random circuit and settings, which an unseeded command cannot repeat."""
    restored: dict[str, Any] = {}
    if measuring.state.lower() == "random" and (saved_circuit := plan.origin.circuit) is not None:
        if (saved_circuit.name, saved_circuit.num_qubits) == (
            "random",
            arguments["circuit"].num_qubits,
        ):
            restored["circuit"] = saved_circuit
    if measuring.paulis is not None or measuring.settings == str(len(plan.labels)):
        restored["settings"] = None
    return restored
