"""The options that describe a file of measurements; they are those of `qstkit.load`."""

from collections.abc import Callable
from typing import Any

import click

_ORDER = click.Choice(["right", "left"], case_sensitive=False)


def _parse_columns(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str] | None:
    if invalid := [text for text in texts if "=" not in text]:
        raise click.BadParameter(f"must be NAME=ROLE, such as pair_ab=count, got {invalid[0]!r}")
    return {name: role for name, _, role in (text.rpartition("=") for text in texts)} or None


def _parse_efficiencies(
    _: click.Context, __: click.Parameter, text: str | None
) -> list[float] | str | None:
    try:
        return text if text in (None, "fit") else [float(part) for part in str(text).split(",")]
    except ValueError:
        raise click.BadParameter(f"must be 'fit' or numbers such as 1,0.9, got {text!r}") from None


def _parse_precision(_: click.Context, __: click.Parameter, text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text  # `load` validates the names


def _parse_integers(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"must be integers such as 0,4, got {text!r}") from None


_OPTIONS = (
    click.option(
        "--qubit-order",
        type=_ORDER,
        default="right",
        help="The end of labels and bit strings that is qubit 0.  [default: right]",
    ),
    click.option("--label-order", type=_ORDER, help="The same for labels alone."),
    click.option("--bit-order", type=_ORDER, help="The same for bit strings alone."),
    click.option(
        "--shots", type=float, metavar="N", help="The shots behind probabilities or Pauli values."
    ),
    click.option(
        "--settings",
        metavar="XYZ|LABELS|FILE",
        help="The order of settings without labels; XYZ means XX, XY, XZ, YX, …",
    ),
    click.option("--dataset", metavar="NAME[INDEX]", help="The array, sheet or register to read."),
    click.option(
        "--bases", metavar="FILE", help="The bases or recipes, if FILE holds single shots."
    ),
    click.option(
        "--qubits", type=int, metavar="N", help="The number of qubits, for labels like X0 Z2."
    ),
    click.option(
        "--circular",
        type=click.Choice(["+i", "-i"]),
        default="+i",
        help="Whether R is H + iV or H - iV.  [default: +i]",
    ),
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="NAME=ROLE",
        callback=_parse_columns,
        help="A column's role, such as count, duration, accidentals, sample or ignore; repeatable.",
    ),
    click.option("--sample", metavar="NAME", help="The sample to read, if there are several."),
    click.option(
        "--all-samples", is_flag=True, help="Read each sample; output paths then need {sample}."
    ),
    click.option("--duration", type=float, metavar="SECONDS", help="Each row's integration time."),
    click.option(
        "--window",
        type=float,
        metavar="SECONDS",
        help="The coincidence window, for accidentals from singles.",
    ),
    click.option(
        "--efficiencies",
        metavar="fit|E,E,…",
        callback=_parse_efficiencies,
        help="The relative efficiency of each outcome (HH, HV, VH, VV), or fit.",
    ),
    click.option(
        "--precision",
        metavar="FRACTION|fit|counts",
        callback=_parse_precision,
        help="The relative standard error of analogue readings.",
    ),
    click.option(
        "--measured-bits",
        metavar="B,B,…",
        callback=_parse_integers,
        help="The bit of qubit 0, 1, … in outcomes that have other bits too.",
    ),
    click.option(
        "--projectors",
        metavar="HVDARL|LABELS|FILE",
        help="The order of projectors without labels; HVDR means HH, HV, HD, HR, VH, …",
    ),
    click.option(
        "--wave-plates",
        metavar="qwp,hwp",
        help="The order in which light meets the plates before an H polarizer.",
    ),
    click.option(
        "--retardance",
        type=click.Choice(["+i", "-i"]),
        help="Whether a quarter-wave plate at 0° is diag(1, +i) or diag(1, -i).",
    ),
    click.option("--configuration", metavar="FILE", help="The Kwiat library's configuration."),
    click.option("--effects", metavar="FILE", help="The measurements [setting, outcome, d, d]."),
    click.option("--kets", metavar="FILE", help="The projector of each count, [projector, d]."),
    click.option(
        "--unitaries",
        metavar="FILE",
        help="The gates before each Z measurement, [setting, qubit, 2, 2].",
    ),
    click.option(
        "--preparations",
        metavar="FILE",
        help="The state of each input letter of a process (.json).",
    ),
    click.option(
        "--dims",
        metavar="D,D,…",
        callback=_parse_integers,
        help="The dimensions of the subsystems of effects or kets.",
    ),
    click.option(
        "--readout-error",
        type=float,
        metavar="RATE",
        help="The error rate per qubit that mitigated Pauli values were corrected for.",
    ),
    click.option(
        "--calibration-shots",
        type=float,
        metavar="N",
        help="The shots behind the calibration of quasi-probabilities.",
    ),
)
#: The options that may name an input file.
FILE_OPTIONS = (
    "bases",
    "settings",
    "projectors",
    "configuration",
    "effects",
    "kets",
    "unitaries",
    "preparations",
)


def add_load_options[F: Callable[..., Any]](command: F) -> F:
    """Add the options to a command, which receives them as keyword arguments."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
