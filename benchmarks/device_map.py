"""A cold `qstkit map` of a fake device, against one state's fit by Qiskit Experiments."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import qstkit
from benchmarks.baseline import create_analysis, measure_best_time
from benchmarks.output import Report, create_parser
from qstkit.cli.backends import resolve_backend


def main() -> None:
    """Print the settings, the dead couplers and the time of a map."""
    quick = create_parser(__doc__).parse_args().quick
    name, n = ("fake_vigo", 3) if quick else ("fake_fez", 6)
    circuit = qstkit.circuits.ghz(n)
    peer_seconds = measure_best_time(create_analysis(qstkit.measure(circuit, seed=0)))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "map.h5")
        command = [sys.executable, "-m", "qstkit", "map", "--backend", name, "--seed", "0"]
        start_time = time.perf_counter()
        output = subprocess.check_output([*command, "--json", "--quiet", "--save", str(path)])
        seconds = time.perf_counter() - start_time
        members = qstkit.load(path)
    edges = json.loads(output)["edges"]
    setting_count = len({counts.origin.qpy for counts in members}) * len(members[0])
    target = resolve_backend(name).target
    gate = next(gate for gate in ("cz", "ecr", "cx") if gate in target)
    faulty = {tuple(sorted(pair)) for pair, entry in target[gate].items() if entry.error >= 1}
    dead = {tuple(edge["qubits"]) for edge in edges if edge["dead"]}
    Report("device_map", quick).add_table(
        f"Map of {name}, with {len(edges)} couplers",
        ["Figure", "Measured", "Target"],
        [
            ["Settings besides calibration", setting_count, "at most 36"],
            ["Dead couplers", len(dead), f"the backend's {len(faulty)}"],
            ["Disagreements with the backend", len(dead ^ faulty), 0],
            ["Cold start, seconds", seconds, "–"],
            [f"Qiskit Experiments' fit of {n} qubits, seconds", peer_seconds, "–"],
            ["Ratio", seconds / peer_seconds, "–" if quick else "under 5"],
        ],
    )


if __name__ == "__main__":
    main()
