"""The time for 1000 Paulis from 100,000 snapshots of 50 qubits, beside NumPy and PennyLane.

PennyLane pins libraries that others need newer, so it runs in an environment of its own:
``python -m benchmarks.shadows --pennylane-python other-venv/bin/python``.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import qstkit
from benchmarks import output

QUBIT_COUNT, PAULI_COUNT = 50, 1000
# PennyLane's time is linear in the Paulis, so it is measured on this many and scaled.
PENNYLANE_PAULI_COUNT = 40
PENNYLANE_PROGRAM = """
import sys, time
import numpy as np, pennylane as qml
data = np.load(sys.argv[1])
shadow = qml.ClassicalShadow(data["bits"], data["recipes"])
letters = qml.X, qml.Y, qml.Z
words = [[letters[c](q) for q, c in enumerate(row) if c >= 0] for row in data["paulis"]]
observables = [qml.prod(*word) for word in words]
start = time.process_time()
values = shadow.expval(observables)
print(time.process_time() - start, *values)
"""


def measure_seconds[T](function: Callable[[], T]) -> tuple[float, T]:
    """Return the shortest CPU time of five calls, and the result."""
    times = []
    for _ in range(5):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return min(times), result


def multiply_columns(
    recipes: NDArray[np.int8], bits: NDArray[np.int8], paulis: NDArray[np.int8]
) -> NDArray[np.float64]:
    """Return each Pauli's mean over the matching snapshots, as products of int8 columns."""
    letters, signs = np.ascontiguousarray(recipes.T), np.ascontiguousarray(1 - 2 * bits.T)
    columns = np.stack([signs * (letters == letter) for letter in range(3)])
    values = np.empty(len(paulis))
    for index, pauli in enumerate(paulis):
        qubits = np.flatnonzero(pauli >= 0)
        product = columns[pauli[qubits], qubits].prod(axis=0, dtype=np.int8)
        values[index] = product.sum(dtype=np.int32) / np.count_nonzero(product)
    return values


def format_labels(letters: NDArray[np.int8]) -> list[str]:
    return ["".join(row) for row in np.array(list("XYZI"))[letters[:, ::-1]]]


def main() -> None:
    parser = output.create_parser(__doc__)
    parser.add_argument("--pennylane-python", help="a Python that can import PennyLane")
    arguments = parser.parse_args()
    rng, count = np.random.default_rng(0), 10_000 if arguments.quick else 100_000
    recipes = rng.integers(3, size=(count, QUBIT_COUNT), dtype=np.int8)
    bits = (rng.random(recipes.shape) < np.array([0.3, 0.6, 0.1])[recipes]).astype(np.int8)
    paulis = np.full((PAULI_COUNT, QUBIT_COUNT), -1, np.int8)
    for index, row in enumerate(paulis):
        row[rng.choice(QUBIT_COUNT, 1 + index % 4, replace=False)] = rng.integers(
            3, size=1 + index % 4
        )
    settings, observables = format_labels(recipes), format_labels(paulis)

    build_seconds, counts = measure_seconds(lambda: qstkit.Counts.from_shots(settings, bits))
    seconds, estimates = measure_seconds(lambda: qstkit.estimate_expectations(counts, observables))
    values = np.array([estimate.value for estimate in estimates])
    peer_seconds, expected = measure_seconds(lambda: multiply_columns(recipes, bits, paulis))
    np.testing.assert_allclose(values, expected, atol=1e-12)
    rows = [
        ["qstkit, with intervals", 1e3 * seconds, 1.0, ""],
        ["NumPy int8 product, no intervals", 1e3 * peer_seconds, peer_seconds / seconds, "≥ 5"],
    ]
    readout = qstkit.measurements.Readout.from_matrices(
        [[[0.99, 0.03], [0.01, 0.97]]] * QUBIT_COUNT, 10_000
    )
    calibrated = counts.with_readout(readout)
    slower_seconds = measure_seconds(lambda: qstkit.estimate_expectations(calibrated, observables))[
        0
    ]
    rows.append(["qstkit, with a calibration", 1e3 * slower_seconds, slower_seconds / seconds, ""])
    if arguments.pennylane_python:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "shadow.npz"
            np.savez(path, bits=bits, recipes=recipes, paulis=paulis[:PENNYLANE_PAULI_COUNT])
            command = [arguments.pennylane_python, "-c", PENNYLANE_PROGRAM, path]
            peer_seconds, *others = map(float, subprocess.check_output(command).split())
        errors = np.array([estimate.error for estimate in estimates[: len(others)]])
        assert (np.abs(others - values[: len(others)]) < 5 * errors).all()
        peer_seconds *= PAULI_COUNT / len(others)
        name = f"PennyLane `ClassicalShadow`, scaled from {len(others)} Paulis"
        rows.append([name, 1e3 * peer_seconds, peer_seconds / seconds, "≥ 1000"])
    title = (
        f"{PAULI_COUNT} Paulis of weight 1 to 4, from {count:,} snapshots of {QUBIT_COUNT} qubits. "
        f"Building the counts from labels takes {1e3 * build_seconds:.0f} ms, once."
    )
    header = ["Method", "CPU ms", "Times qstkit's", "Target"]
    output.Report("shadows", arguments.quick).add_table(title, header, rows)


if __name__ == "__main__":
    main()
