"""The fit and the outputs that the options of ``run`` and ``fit`` request."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from qstkit.cli import launcher
from qstkit.cli.options import parse_qubit_indices
from qstkit.cli.terminal import create_progress_bar, replace_control_characters, terminate_on_sigint
from qstkit.cli.write_errors import (
    collect_checkpoint_errors,
    defer_write_error,
)
from qstkit.errors import DataError

if TYPE_CHECKING:
    from qstkit.analysis import Reconstruction
    from qstkit.solvers import Solver

SOLVER_CLASS_NAMES = {
    "auto": "Auto",
    "mifgd": "MiFGD",
    "local-sfgd": "LocalSFGD",
    "async-sfgd": "AsynchronousSFGD",
    "mle": "MaximumLikelihood",
    "linear": "LinearInversion",
    "tensor": "TensorNetwork",
}


@dataclass(frozen=True)
class FitOptions:
    """The fitting and output options, as parsed."""

    solver: str
    rank: int | None
    bond_dimension: int | None
    kraus_dimension: int | None
    window_size: int | None
    chain: str | None
    device: str
    checkpoint: str | None
    checkpoint_seconds: float
    out: str | None
    report: str | None
    plot: str | None
    kind: str | None
    table: str | None
    as_json: bool
    quiet: bool

    def validate_options(self, *inputs: str | None, save: str | None = None) -> None:
        """Reject conflicting options, and outputs that are unwritable or would replace an input."""
        from qstkit import storage
        from qstkit.analysis.tables import TABLE_SUFFIXES
        from qstkit.cli.outputs import validate_outputs
        from qstkit.formats.exporting import SUFFIXES

        if self.solver == "linear" and self.rank is not None:
            raise DataError("linear inversion has no rank; omit --rank")
        if self.rank is not None and self.is_tensor_fit:
            raise DataError("a tensor network has no rank; omit --rank, or use --bond-dimension")
        if self.solver not in ("auto", "tensor") and self.is_tensor_fit:
            option = next(iter(self._collect_tensor_options())).replace("_", "-")
            raise DataError(f"--{option} requires --solver tensor, got --solver {self.solver}")
        if self.kind and not self.plot:
            raise DataError("--kind selects the figure of --plot, and requires --plot FILE")
        if not launcher.is_root_rank():
            return
        outputs = [
            (save, storage.SUFFIXES),
            (self.checkpoint, storage.SUFFIXES),
            (self.out, SUFFIXES),
            (self.report, (".html", ".htm")),
            (self.plot, (".pdf", ".svg", ".png")),
            (self.table, TABLE_SUFFIXES),
        ]
        validate_outputs(inputs, outputs)

    def _collect_tensor_options(self) -> dict[str, Any]:
        names = "bond_dimension", "kraus_dimension", "window_size", "chain"
        options = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if self.chain is not None:
            options["chain"] = parse_qubit_indices("--chain", self.chain)
        return options

    @property
    def is_tensor_fit(self) -> bool:
        """Whether the options ask for a tensor network."""
        return self.solver == "tensor" or bool(self._collect_tensor_options())

    def create_solver(self) -> Solver:
        """Return the solver that the options name."""
        from qstkit import solvers

        if self.is_tensor_fit:
            return solvers.TensorNetwork(**self._collect_tensor_options())
        options = {} if self.rank is None else {"rank": self.rank}
        return getattr(solvers, SOLVER_CLASS_NAMES[self.solver])(**options)

    def fit_data(self, data: Any, seed: int | None) -> Reconstruction:
        """Fit the data, with progress on standard error."""
        with (
            terminate_on_sigint(),
            create_progress_bar("Fitting", self.quiet) as progress_bar,
            collect_checkpoint_errors(),
        ):
            from qstkit import reconstruct

            return reconstruct(
                data,
                self.create_solver(),
                self.device,
                launcher.get_communicator(),
                seed,
                progress=progress_bar,
                checkpoint=self.checkpoint,
                checkpoint_seconds=self.checkpoint_seconds,
            )

    def output_result(
        self, fit: Reconstruction, target: Any = None, sample: str | None = None
    ) -> None:
        """Save the fit, print the result and draw; a write error is reported only at the end."""
        if not launcher.is_root_rank():
            return
        if self.out:
            from qstkit.formats import export

            with defer_write_error():
                export(fit, self.out)
        with terminate_on_sigint(), create_progress_bar("Estimating", self.quiet):
            text = self._format_result(fit, target, sample)
        click.echo(replace_control_characters(text))
        if self.table:
            with defer_write_error():
                fit.to_table(target).save(self.table)
        if self.report or self.plot:
            with create_progress_bar("Drawing", self.quiet):
                self._write_figures(fit, target)

    def _format_result(self, fit: Reconstruction, target: Any, sample: str | None) -> str:
        if sample is None:
            return json.dumps(fit.to_dict(target)) if self.as_json else fit.summary(target)
        if self.as_json:
            return json.dumps({"sample": sample, **fit.to_dict(target)})
        return f"Sample {sample}\n{fit.summary(target)}\n"

    def _write_figures(self, fit: Reconstruction, target: Any) -> None:
        from qstkit import storage
        from qstkit.analysis import plots, report

        if self.plot:
            with defer_write_error(), storage.replace_atomically(self.plot) as temporary_path:
                plots.figure(fit, self.kind, target).savefig(temporary_path, dpi=300)
        if self.report:
            command = click.get_current_context().meta["command"]
            with defer_write_error():
                report.write_report(fit, self.report, target, command)
