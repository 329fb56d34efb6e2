"""``qstkit map``: the Bell-pair fidelity of every coupler of a device."""

import json
from typing import TYPE_CHECKING, Any

import click

from qstkit.cli.backends import resolve_backend
from qstkit.cli.options import (
    json_option,
    max_qpu_seconds_option,
    mitigate_option,
    quiet_option,
    record_option,
    seed_option,
    shots_option,
    yes_option,
)
from qstkit.cli.submit import confirm_plan
from qstkit.cli.terminal import create_progress_bar, replace_control_characters
from qstkit.cli.write_errors import defer_write_error
from qstkit.errors import DataError

if TYPE_CHECKING:
    from qstkit.data.counts_list import CountsList


@click.command("map")
@click.argument("file", required=False)
@click.option("--backend", metavar="fake_NAME|ibm_NAME", help="The device to measure.")
@shots_option
@mitigate_option
@max_qpu_seconds_option
@record_option
@yes_option
@click.option("--save", metavar="FILE", help="Save the counts of all couplers (.json, .h5).")
@click.option("--plot", metavar="FILE", help="Draw the map (.pdf, .svg, .png).")
@click.option("--table", metavar="FILE", help="Write the fidelities (.csv, .tex).")
@seed_option
@json_option
@quiet_option
def command(
    file: str | None,
    backend: str | None,
    save: str | None,
    plot: str | None,
    table: str | None,
    seed: int | None,
    as_json: bool,
    quiet: bool,
    **run_options: Any,
) -> None:
    """Measure a Bell pair on every coupler of a device.

    FILE holds the counts of an earlier map, from --save or collect, in place of --backend.
    """
    import qstkit
    from qstkit import storage
    from qstkit.analysis.device_map import map_couplers
    from qstkit.analysis.tables import TABLE_SUFFIXES
    from qstkit.cli.outputs import save_figure, validate_outputs

    if (file is None) == (backend is None):
        raise DataError("give either --backend or the FILE of an earlier map")
    outputs = [(path, storage.SUFFIXES) for path in (run_options["record"], save)]
    validate_outputs([file], [*outputs, (plot, (".pdf", ".svg", ".png")), (table, TABLE_SUFFIXES)])
    counts = (
        qstkit.load(file)
        if backend is None
        else _measure_couplers(backend, seed, quiet, **run_options)
    )
    if not isinstance(counts, qstkit.measurements.CountsList):
        raise DataError(f"{file} must hold the counts of a device map, got {counts!r:.80}")
    if save:
        with defer_write_error():
            counts.save(save)
    with create_progress_bar("Fitting", quiet):
        result = map_couplers(counts, seed=seed)
    click.echo(json.dumps(result.to_dict()) if as_json else replace_control_characters(str(result)))
    if table:
        with defer_write_error():
            result.to_table().save(table)
    if plot:
        save_figure(result.draw, plot)


def _measure_couplers(
    name: str,
    seed: int | None,
    quiet: bool,
    shots: int,
    mitigate: bool | None,
    yes: bool,
    **run_options: Any,
) -> CountsList:
    import numpy as np

    from qstkit.measurements.backends import is_simulator
    from qstkit.measurements.couplers import create_coupler_request, measure_couplers
    from qstkit.measurements.hardware.planning import plan_request

    if not is_simulator(backend := resolve_backend(name)):
        request, options = create_coupler_request(backend, shots, mitigate)
        options["max_qpu_seconds"] = run_options["max_qpu_seconds"]
        confirm_plan(plan_request(request, backend, np.random.default_rng(seed), **options), yes)
    with create_progress_bar("Measuring", quiet) as progress_bar:
        return measure_couplers(
            backend, shots, mitigate, seed, progress=progress_bar, **run_options
        )
