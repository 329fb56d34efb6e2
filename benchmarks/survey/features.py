"""Each feature beyond a dense state fit, from a cold start, on a small and a large noisy input."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.survey.commands import QSTKIT, time_commands

HEADER = ["command", "seconds", "peak GB"]
# Commands run in order, so later ones read the files of earlier ones. {} is their directory.
SMALL_COMMANDS = [
    "certify cluster --qubits 4 --backend fake_vigo --precision 0.02 --save {}/a.h5",
    "run cluster --qubits 4 --backend fake_vigo --save {}/b.h5",
    "compare {}/a.h5 {}/b.h5",
]
LARGE_COMMANDS = [
    "certify cluster --qubits 50 --backend fake_marrakesh --precision 0.05 --save {}/c.h5",
    "fit {}/c.h5 --report {}/c.html",
    "inspect {}/c.h5",
    "run cluster --qubits 8 --solver tensor --backend fake_torino",
    "run cluster --qubits 40 --backend fake_torino --out {}/d.h5",
    "fit {}/d.h5 --report {}/d.html",
    "run cz --process --backend fake_vigo",
    "run ccx --process --backend fake_vigo",
    "map --backend fake_vigo",
    "map --backend fake_torino",
]


def iterate_rows(directory: Path, quick: bool) -> Iterator[list[Any]]:
    for command in SMALL_COMMANDS + LARGE_COMMANDS * (not quick):
        arguments = [word.replace("{}", str(directory)) for word in command.split()]
        yield [f"`{command.replace('{}/', '')}`", *time_commands([*QSTKIT, *arguments])]
