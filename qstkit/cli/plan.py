"""``qstkit plan``: the cost of a run, before anything is sent."""

import json

import click

from qstkit.cli.options import MeasurementOptions, json_option, measuring_options
from qstkit.cli.precision import build_run_arguments, precision_option
from qstkit.cli.process import ProcessOptions, process_options
from qstkit.cli.sweep_options import SweepOptions, sweep_options


@click.command("plan")
@measuring_options
@sweep_options
@process_options
@precision_option
@json_option
def command(
    measuring: MeasurementOptions,
    sweep: SweepOptions,
    process: ProcessOptions,
    precision: float | str | None,
    as_json: bool,
) -> None:
    """Show a run's settings, jobs and QPU time, and send nothing."""
    import qstkit

    build_arguments = process.build_arguments if process.is_process else build_run_arguments
    plan = qstkit.plan(**sweep.extend_arguments(build_arguments(measuring, precision)))
    click.echo(json.dumps(plan.to_dict()) if as_json else plan)
