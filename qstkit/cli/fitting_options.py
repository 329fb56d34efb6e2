"""The declaration of the fitting and output options of ``run`` and ``fit``."""

import click

from qstkit.cli.fitting import SOLVER_CLASS_NAMES, FitOptions
from qstkit.cli.options import group_options, json_option, quiet_option

_PLOTS = (
    "city",
    "heatmap",
    "amplitudes",
    "paulis",
    "bloch",
    "spectrum",
    "residuals",
    "convergence",
    "parity",
    "stabilizers",
    "fidelity",
    "entropy",
    "correlations",
    "infidelity",
    "ptm",
    "chi",
    "errors",
)


fitting_options = group_options(
    "fitting",
    FitOptions,
    [
        click.option(
            "--solver",
            type=click.Choice(list(SOLVER_CLASS_NAMES), case_sensitive=False),
            default="auto",
            help="By default one is selected for the data.",
        ),
        click.option(
            "--rank",
            type=int,
            metavar="R",
            help="The rank to fit; by default selected from the data.",
        ),
        click.option(
            "--bond-dimension",
            type=int,
            metavar="D",
            help="Fit a tensor network with bonds of this size; by default selected from the data.",
        ),
        click.option("--kraus-dimension", type=int, metavar="K", help="Its Kraus size, likewise."),
        click.option("--window-size", type=int, metavar="W", help="Its window, likewise."),
        click.option(
            "--chain",
            metavar="2,0,1",
            help="Its order of the qubits; by default that of the circuit's gates.",
        ),
        click.option(
            "--device",
            type=click.Choice(["auto", "cpu", "gpu"], case_sensitive=False),
            default="auto",
            help="Where to fit; auto uses a GPU for large data, if one has enough memory.",
        ),
        click.option(
            "--checkpoint",
            metavar="FILE",
            help="Save the state of the fit to this file (.h5, .json), and resume from it.",
        ),
        click.option(
            "--checkpoint-seconds",
            type=click.FloatRange(0),
            default=60.0,
            metavar="S",
            help="The time between checkpoints.  [default: 60]",
        ),
        click.option(
            "--out",
            metavar="FILE",
            help="Save the fit (.json, .h5), its density matrix (.npy) or its factor (.npz).",
        ),
        click.option("--report", metavar="FILE", help="Write a page with plots (.html)."),
        click.option("--plot", metavar="FILE", help="Draw one figure (.pdf, .svg, .png)."),
        click.option("--kind", type=click.Choice(_PLOTS), help="The figure; by default the state."),
        click.option("--table", metavar="FILE", help="Write the estimates (.csv, .tex)."),
        json_option,
        quiet_option,
    ],
)
