"""The tables of noisy states, of the scaling in qubits and shots, and of the command line."""

import json
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable

import qstkit
from benchmarks import baseline
from benchmarks.output import Report
from benchmarks.tensor_network import truth
from qstkit import circuits, measurements
from qstkit.measurements.designs.chain import design_tensor_settings
from qstkit.solvers import TensorNetwork

_GHZ_PHASE = 0.7


def measure_time[T](function: Callable[[], T]) -> tuple[T, float]:
    """Return the result of ``function`` and its seconds."""
    start_time = time.perf_counter()
    return function(), time.perf_counter() - start_time


def time_peer(quick: bool) -> float:
    """Return the seconds of Qiskit Experiments' default fit of 6 qubits, and load the kernels."""
    qstkit.reconstruct(qstkit.measure(circuits.ghz(10), shots=1, seed=0), TensorNetwork(2, 1, 5))
    counts = qstkit.measure(circuits.random(3 if quick else 6, seed=0), seed=0)
    return baseline.measure_best_time(baseline.create_analysis(counts))


def fit_states(report: Report, quick: bool) -> None:
    """Fit each state from a million shots, with the dimensions selected."""
    peer_seconds, rows = time_peer(quick), []
    shifted = circuits.ghz(50)
    shifted.rz(_GHZ_PHASE, 3)
    cases = [
        ("100 qubits, 2 CZ layers", truth.create_brickwork(20 if quick else 100, 2), None, False),
        ("40 qubits, 4 CZ layers", truth.create_brickwork(40, 4), None, False),
        ("GHZ(50), phase error", circuits.ghz(50), shifted, True),
        ("W(30)", circuits.w(30), None, True),
        ("cluster(100)", circuits.cluster(100), None, True),
        ("Ising quench, 50 qubits", truth.create_ising_quench(50), None, True),
    ]
    for name, circuit, prepared, has_design in cases[: 1 if quick else None]:
        case = truth.Case.simulate(circuit, prepared)
        design = design_tensor_settings(circuit, 1000, seed=0) if has_design else None
        counts = case.measure(0, design, shots=1000 if has_design else 500)
        fit, seconds = measure_time(lambda counts=counts: qstkit.reconstruct(counts))
        fidelity, extra = measure_time(lambda fit=fit, circuit=circuit: fit.fidelity(circuit))
        rows.append(
            [
                "20 qubits, 2 CZ layers" if quick else name,
                f"{fit.bond_dimension}, {fit.kraus_dimension}, {fit.window_size}",
                truth.compute_overlap(fit.state, case.truth),
                0.95 if has_design else 0.97,
                case.fidelity,
                f"{fidelity:.3f}",
                seconds / peer_seconds,
                (seconds + extra) / peer_seconds,
            ]
        )
    header = ["State", "Bond, Kraus, window", "Overlap", "Target", "True fidelity", "Estimate"]
    report.add_table(
        f"Times are in units of Qiskit Experiments' fit, which took {peer_seconds:.2g} s. The "
        "targets of the first row are 1 and 2, and an estimate within 0.02 with ±0.05.",
        [*header, "Fit", "With interval"],
        rows,
    )


def measure_scaling(report: Report, quick: bool) -> None:
    """Fit two CZ layers at several numbers of qubits and shots."""
    time_peer(True)
    rows = []
    sizes = [(156, 50), (156, 500), (156, 2000), (1000, 500)]
    for n, shots in [(40, 20)] if quick else sizes:
        case = truth.Case.simulate(truth.create_brickwork(n, 2))
        counts = case.measure(0, shots=shots)
        fit, seconds = measure_time(lambda counts=counts: qstkit.reconstruct(counts))
        tracemalloc.start()
        qstkit.reconstruct(counts, TensorNetwork(2, 3, 5))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        overlap = truth.compute_overlap(fit.state, case.truth)
        rows.append(
            [n, f"{2000 * shots:,}", overlap, seconds, 1000 * seconds / n, peak_bytes >> 20]
        )
    header = ["Qubits", "Shots", "Overlap", "Seconds", "ms per qubit", "Peak MiB"]
    report.add_table("Target: linear in qubits; past counting, independent of shots.", header, rows)


def time_commands(report: Report, quick: bool) -> None:
    """Run the command line from a cold start, and fit a circuit that is too deep."""
    peer_seconds, rows = time_peer(quick), []
    for name, n in [("ghz", 20), ("w", 30), ("cluster", 60)][: 1 if quick else None]:
        arguments = f"-m qstkit run {name} --qubits {n} --seed 0 --json -q".split()
        output, seconds = measure_time(
            lambda arguments=arguments: subprocess.check_output([sys.executable, *arguments])
        )
        fidelity = json.loads(output)["fitted_fidelity"]
        rows.append([f"qstkit run {name} --qubits {n}", fidelity, seconds / peer_seconds])
    if not quick:
        settings = measurements.random_settings(16, 2000, seed=0)
        counts = qstkit.measure(circuits.random(16, 32, 0), settings=settings, shots=500, seed=0)
        fit, seconds = measure_time(lambda: qstkit.reconstruct(counts))
        verdict = str(fit.goodness).partition(":")[0]
        rows.append(["32 layers on 16 qubits", f"{verdict} fit", seconds / peer_seconds])
    report.add_table(
        f"Targets: a fitted fidelity of 0.97 within 3 times Qiskit Experiments' {peer_seconds:.2g} "
        "s, and a poor fit of the deep circuit.",
        ["Run", "Fitted fidelity", "Time"],
        rows,
    )
