"""How the time to load a file grows with its size, beside the time only to parse its text."""

import csv
import json
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import qstkit
from benchmarks.output import Report, create_parser

_GROWTH = 8
_MAX_EXPONENT = 1.2


def _write_files(directory: Path, n: int, shot_count: int) -> dict[str, Path]:
    """Write the same shots, each in its own random setting, in every layout."""
    rng = np.random.default_rng(0)
    labels, outcomes = (
        list(map("".join, rng.choice(list(letters), (shot_count, n)))) for letters in ("XYZ", "01")
    )
    shots = list(zip(labels, outcomes, strict=True))
    signs = {"0": "1", "1": "-1"}
    texts = {
        "counts.json": json.dumps({label: {outcome: 1} for label, outcome in shots}),
        "rows.json": json.dumps([{"setting": s, "outcome": o, "count": 1} for s, o in shots]),
        "long.csv": "setting,outcome,count\n" + "".join(f"{s},{o},1\n" for s, o in shots),
        "shadow.txt": "".join(
            " ".join(f"{a} {signs[b]}" for a, b in zip(*shot, strict=True)) + "\n" for shot in shots
        ),
    }
    for name, text in texts.items():
        (directory / name).write_text(text)
    return {name: directory / name for name in texts}


def _parse_text(path: Path) -> object:
    with path.open() as file:
        if path.suffix == ".json":
            return json.load(file)
        return list(csv.reader(file, delimiter="," if path.suffix == ".csv" else " "))


def _measure_seconds(read: Callable[[Path], object], path: Path) -> float:
    """Return the least CPU time of two reads."""
    times = []
    for _ in range(2):
        start = time.process_time()
        read(path)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    """Print the table."""
    quick = create_parser(__doc__).parse_args().quick
    small = 500 if quick else 10_000
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for n in (20, 100):
            paths = _write_files(Path(directory), n, small)
            first = {name: _measure_seconds(qstkit.load, path) for name, path in paths.items()}
            for name, path in _write_files(Path(directory), n, _GROWTH * small).items():
                seconds, parsing = (_measure_seconds(f, path) for f in (qstkit.load, _parse_text))
                exponent = math.log(seconds / first[name], _GROWTH)
                rows.append(
                    [name, n, first[name], seconds, parsing, exponent, f"≤ {_MAX_EXPONENT}"]
                )
    header = ["File", "Qubits", f"{small:,} shots", f"{_GROWTH * small:,} shots", "Parsing alone"]
    Report("loading", quick).add_table(
        "CPU seconds to load one-shot settings", [*header, "Exponent", "Target"], rows
    )


if __name__ == "__main__":
    main()
