"""Fit the same shots with QuCumber, Qiskit Experiments and qstkit; tabulate fidelity and time.

Needs ``pip install ".[benchmarks]" && pip install --no-deps qucumber==1.3.3``.
"""

import argparse
import importlib.util
import json
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

# One thread for all methods; the libraries read this as they load.
for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[_name] = "1"

from qiskit.quantum_info import DensityMatrix  # noqa: E402

import qstkit  # noqa: E402
from benchmarks.qucumber.comparison import METHODS, Row, compare_methods, simulate_counts  # noqa: E402
from qstkit import circuits, formats  # noqa: E402

STATES = ["ghz", "ghz-minus", "hadamard", "random"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.qucumber", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="a random 3-qubit state, and at most 5 s a method")
    add("--qubits", type=int, nargs="+", default=range(3, 9), help="default: 3 to 8")
    add("--states", nargs="+", choices=circuits.NAMES, default=STATES)
    add("--methods", nargs="+", choices=METHODS, default=METHODS)
    add("--shots", type=int, default=200, help="for each setting (default: 200)")
    add("--max-shots", type=int, default=200_000, help="in all (default: 200,000)")
    add("--max-seconds", type=float, default=60, help="of CPU for each fit (default: 60)")
    add("--data", help="your own file of counts, in place of simulated ones")
    add("--target", help="the name or the file of the state to score your data against")
    add("--seed", type=int, default=0)
    add("--out", type=Path, default=Path(__file__).parents[1] / "results" / "qucumber.json")
    options = parser.parse_args()
    if options.quick:
        options.qubits, options.states, options.max_seconds = [3], ["random"], 5
    needs_qucumber = any(not method.startswith(("qiskit", "qstkit")) for method in options.methods)
    if needs_qucumber and not importlib.util.find_spec("qucumber"):
        parser.error(
            "QuCumber is missing: pip install tqdm && pip install --no-deps qucumber==1.3.3"
        )
    return options


def load_user_data(options: argparse.Namespace) -> tuple[qstkit.Counts, Any]:
    counts = qstkit.load(options.data)
    if not isinstance(counts, qstkit.Counts) or "Z" * counts.n not in counts.settings.labels():
        raise qstkit.DataError(
            "QuCumber needs counts by setting, with the all-Z setting among them"
        )
    if counts.shots.sum() > options.max_shots:
        raise qstkit.DataError(f"the data hold {counts.shots.sum():,.0f} shots; raise --max-shots")
    if options.target in circuits.NAMES and options.target != "random":
        target = circuits.create_named_circuit(options.target, counts.n)
    elif (
        target := formats.load_target(options.target) if options.target else counts.circuit
    ) is None:
        raise qstkit.DataError("the data carry no circuit, so give --target")
    factor = circuits.convert_to_factor(target, counts.n, counts.origin.qubits)
    # QuCumber takes integer counts and no calibration, so every method gets only those.
    integer_counts = qstkit.Counts.from_array(counts.settings, counts.rows().round())
    return integer_counts, DensityMatrix(factor @ factor.conj().T)


def iterate_rows(options: argparse.Namespace) -> Iterator[Row]:
    methods, max_seconds, seed = list(options.methods), options.max_seconds, options.seed
    if options.data:
        yield from compare_methods(
            *load_user_data(options), methods, max_seconds, Path(options.data).stem, seed
        )
        return
    for n in sorted(options.qubits):
        for state in options.states:
            case = simulate_counts(state, n, options.shots, options.max_shots, seed)
            for row in compare_methods(*case, list(methods), max_seconds, state, seed):
                if row.timed_out and row.fidelity is None:
                    methods.remove(row.method)  # it would also time out on the larger cases
                yield row


def main() -> None:
    options = parse_arguments()
    options.out.parent.mkdir(exist_ok=True)
    limits = {"max_seconds": options.max_seconds, "max_shots": options.max_shots}
    print(f"One thread; at most {options.max_seconds:g} CPU seconds a fit and ", end="")
    print(f"{options.max_shots:,} shots a state.\n\n{Row.HEADER}")
    completed_rows = []
    try:
        for row in iterate_rows(options):
            print(row, flush=True)
            completed_rows.append(asdict(row))
            options.out.write_text(json.dumps({**limits, "rows": completed_rows}, indent=1))
    except qstkit.DataError as error:
        raise SystemExit(f"Error: {error}") from None


if __name__ == "__main__":
    main()
