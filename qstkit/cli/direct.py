"""The output of ``fit`` for data that determine a fidelity, or bounds on it, but no state."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qstkit.cli.fitting import FitOptions
from qstkit.cli.terminal import create_progress_bar
from qstkit.cli.write_errors import defer_write_error
from qstkit.errors import DataError, UnderdeterminedError

if TYPE_CHECKING:
    from qstkit.data import Dataset

# Fewer settings do not determine the state of any two qubits, so a large fit is not attempted.
_MIN_SETTINGS = 9


def fit_or_estimate(
    options: FitOptions, data: Dataset, target: Any, seed: int | None, sample: str | None
) -> None:
    """Output the fit or, where the default solver has no state to give, the direct estimates.

    Counts of a fidelity design are not fitted. Others are, and if they do not determine the state,
    their fidelity to a target is estimated or bounded instead.
    """
    from qstkit import DirectResult, solvers, storage
    from qstkit.analysis.direct.estimator import MAX_FITTED_QUBITS
    from qstkit.analysis.direct.values import has_default_target

    counts, notes = data.get_source_counts(), []
    writes_state = options.out and Path(options.out).suffix.lower() not in storage.SUFFIXES
    allows_direct = options.create_solver() == solvers.Auto() and not writes_state
    allows_direct &= target is not None or has_default_target(data)
    design, is_large = counts.design if counts else None, data.n > MAX_FITTED_QUBITS
    is_fidelity_design = design is not None and design.sample and design.is_extra is None
    if not (allows_direct and (is_fidelity_design or (is_large and len(data) < _MIN_SETTINGS))):
        try:
            fit = options.fit_data(data, seed)
        except DataError as error:
            if not (allows_direct and (is_large or isinstance(error, UnderdeterminedError))):
                raise
            reason = (
                "the data do not determine it" if isinstance(error, UnderdeterminedError) else error
            )
            notes.append(f"No state was fitted, because {reason}.")
        else:
            options.output_result(fit, target, sample)
            return
    result: Any = DirectResult(data, notes)
    replace(options, plot=None, report=None).output_result(result, target, sample)
    with create_progress_bar("Drawing", options.quiet or not (options.plot or options.report)):
        if options.plot:
            with defer_write_error(), storage.replace_atomically(options.plot) as path:
                result.draw_figure(options.kind, target).savefig(path, dpi=300)
        if options.report:
            with defer_write_error():
                result.report(options.report, target, click.get_current_context().meta["command"])
