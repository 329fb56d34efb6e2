"""``qstkit certify``: measure a circuit's fidelity to a stated precision."""

import json
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from qstkit.cli.options import (
    MeasurementOptions,
    json_option,
    measuring_options,
    record_option,
    yes_option,
)
from qstkit.cli.outputs import validate_outputs
from qstkit.cli.precision import DESIGN_OPTIONS, build_run_arguments, precision_option
from qstkit.cli.submit import confirm_plan
from qstkit.cli.terminal import create_progress_bar, replace_control_characters, terminate_on_sigint
from qstkit.cli.write_errors import defer_write_error

if TYPE_CHECKING:
    from qstkit.measurements import Plan

_DEFAULT_PRECISION = 0.01


@click.command("certify")
@precision_option
@measuring_options
@record_option
@yes_option
@click.option("--save", metavar="FILE", help="Save the counts with their design (.json, .h5).")
@click.option("--report", metavar="FILE", help="Write a page with plots (.html).")
@json_option
@click.option("-q", "--quiet", is_flag=True, help="Show no progress, and no plan for a simulator.")
def command(
    measuring: MeasurementOptions,
    precision: float | str | None,
    record: str | None,
    yes: bool,
    save: str | None,
    report: str | None,
    as_json: bool,
    quiet: bool,
) -> None:
    """Measure the fidelity of a circuit's state to a stated precision, without a fit.

    NAME is ghz, ghz-minus, graph, cluster, w, hadamard or random; it is placed on the backend's
    best qubits. A file holds OpenQASM 2 or 3. The default precision is 0.01, or the best that
    --max-qpu-seconds allows.
    """
    from qstkit import certify_state, storage
    from qstkit.measurements.backends import is_simulator

    outputs = [(record, storage.SUFFIXES), (save, storage.SUFFIXES), (report, (".html", ".htm"))]
    validate_outputs([measuring.state], outputs)
    if precision is None:
        precision = _DEFAULT_PRECISION if measuring.max_qpu_seconds is None else "best"
    arguments = build_run_arguments(measuring, precision, record)
    is_local = is_simulator(arguments["backend"])
    progress_bar = create_progress_bar("Measuring", quiet)
    with ExitStack() as stack:

        def start_run(plan: Plan) -> None:
            if not (is_local and quiet):
                confirm_plan(plan, yes or is_local)
            stack.enter_context(progress_bar)

        if is_local:  # a run on hardware must catch Ctrl-C, to report that its jobs continue
            stack.enter_context(terminate_on_sigint())
        certificate = certify_state(
            **arguments, record=record, confirm=start_run, progress=progress_bar
        )
    if save:
        with defer_write_error():
            certificate.save(save)
    text = json.dumps(certificate.to_dict()) if as_json else certificate.summary()
    click.echo(replace_control_characters(text))
    if report:
        with defer_write_error():
            certificate.report(report, command=click.get_current_context().meta["command"])


for _option in command.params:
    if isinstance(_option, click.Option) and _option.name in (*DESIGN_OPTIONS, "postselect"):
        _option.hidden = True
