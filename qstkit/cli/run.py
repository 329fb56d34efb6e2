"""``qstkit run``: measure a circuit and fit its state."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from qstkit.cli import launcher
from qstkit.cli.direct import fit_or_estimate
from qstkit.cli.fitting import FitOptions
from qstkit.cli.fitting_options import fitting_options
from qstkit.cli.options import (
    MeasurementOptions,
    count_measured_qubits,
    measuring_options,
    yes_option,
)
from qstkit.cli.process import ProcessOptions, measure_from_arguments, process_options
from qstkit.cli.submit import confirm_plan
from qstkit.cli.terminal import create_progress_bar, terminate_on_sigint
from qstkit.cli.write_errors import defer_write_error
from qstkit.errors import DataError


@click.command("run")
@measuring_options
@process_options
@yes_option
@click.option("--save", metavar="FILE", help="Save the counts with their circuit (.json, .h5).")
@fitting_options
def command(
    measuring: MeasurementOptions,
    process: ProcessOptions,
    fitting: FitOptions,
    yes: bool,
    save: str | None,
) -> None:
    """Measure a circuit and reconstruct its state or, with --process, its channel.

    NAME is ghz, ghz-minus, hadamard, w, cluster or random. A file holds OpenQASM 2 or 3.
    """
    if not launcher.is_root_rank():
        fitting.fit_data(None, measuring.seed)  # rank 0 measures, and distributes the counts
        return
    import qstkit
    from qstkit.measurements.backends import is_simulator

    fitting.validate_options(measuring.state, save=save)
    measure: Callable[..., Any]
    if process.is_process:
        arguments, measure = process.build_arguments(measuring), measure_from_arguments
        process.validate_fit_options(fitting)
    else:
        arguments, measure = measuring.build_arguments(), qstkit.measure
        _validate_state_size(fitting, arguments)
    is_local = is_simulator(arguments["backend"])
    is_repeatable = is_local and measuring.seed is not None
    if fitting.checkpoint and Path(fitting.checkpoint).exists() and not is_repeatable:
        raise DataError(
            f"{fitting.checkpoint} belongs to other measurements; resume it with 'qstkit fit' "
            "on the saved counts, or name another file"
        )
    if not is_local:
        confirm_plan(qstkit.plan(**arguments), yes)
    # A run on hardware must catch Ctrl-C, to report that its jobs continue.
    with (
        terminate_on_sigint() if is_local else nullcontext(),
        create_progress_bar("Measuring", fitting.quiet) as progress_bar,
    ):
        counts = measure(**arguments, progress=progress_bar)
    if save:
        with defer_write_error():
            counts.save(save)
    if process.direct or (not process.is_process and launcher.get_communicator() is None):
        fit_or_estimate(fitting, counts, None, measuring.seed, None)
    else:
        fitting.output_result(fitting.fit_data(counts, measuring.seed))


def _validate_state_size(fitting: FitOptions, arguments: dict[str, Any]) -> None:
    import qstkit
    from qstkit.measurements.designs.crossover import MAX_DEFAULT_SETTINGS, supports_dense_fit

    n = count_measured_qubits(arguments["circuit"], arguments["qubits"])
    # Without enough shots for a dense factor, the default solver is a tensor network.
    solver, settings = fitting.create_solver(), arguments["settings"]
    shots = arguments["shots"] * (MAX_DEFAULT_SETTINGS if settings is None else len(settings))
    if solver != qstkit.solvers.Auto() or supports_dense_fit(n, shots):
        solver.validate_problem_size((2,) * n)
