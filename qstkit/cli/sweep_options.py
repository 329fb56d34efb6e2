"""The options that turn one circuit into a sweep, or into subsystems."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click

from qstkit.cli.options import group_options, parse_qubit_indices
from qstkit.errors import DataError


@dataclass(frozen=True)
class SweepOptions:
    """The options of a sweep, as parsed."""

    parameters: Sequence[str]
    appended: Sequence[str]
    subsystems: str | None

    def extend_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the keyword arguments of `qstkit.plan` with those of the sweep."""
        from qstkit import circuits

        extra: dict[str, Any] = {}
        if self.appended:
            extra["circuit"] = [arguments["circuit"], *map(circuits.load, self.appended)]
        if self.parameters:
            extra["parameter_values"] = values = dict(map(_parse_parameter, self.parameters))
            if len(values) < len(self.parameters):
                raise DataError(f"--parameter must name each parameter once, got {self.parameters}")
        if self.subsystems is not None:
            extra["subsystems"] = [
                parse_qubit_indices("--subsystems", group) for group in self.subsystems.split("/")
            ]
        return arguments | extra


def _parse_parameter(text: str) -> tuple[str, list[float]]:
    import numpy as np

    from qstkit.validation import MAX_SWEEP_POINTS

    name, _, values = text.partition("=")
    try:
        if ":" not in values:
            return name.strip(), [*map(float, values.split(","))]
        start, stop, count = values.split(":")
        if 1 <= int(count) <= MAX_SWEEP_POINTS:
            return name.strip(), np.linspace(float(start), float(stop), int(count)).tolist()
    except ValueError:
        pass
    raise DataError(
        f"--parameter must be NAME=START:STOP:COUNT, with at most {MAX_SWEEP_POINTS:,} points, or "
        f"NAME=V,V,…, got {text!r}"
    )


sweep_options = group_options(
    "sweep",
    SweepOptions,
    [
        click.option(
            "--parameter",
            "parameters",
            multiple=True,
            metavar="NAME=START:STOP:COUNT|NAME=V,V,…",
            help="Sweep an input of an OpenQASM 3 file, or label the circuits. Repeat it for each.",
        ),
        click.option(
            "--append",
            "appended",
            multiple=True,
            metavar="FILE.qasm",
            help="Add a circuit to the sweep. Repeat it for each.",
        ),
        click.option(
            "--subsystems", metavar="Q,Q/Q,Q/…", help="Measure these groups in the same shots."
        ),
    ],
)
