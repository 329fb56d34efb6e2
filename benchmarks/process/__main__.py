"""Process tomography against the default fit of Qiskit Experiments on the same counts.

With `--coverage`, the coverage of the intervals and the bias of the fitted channel instead.
"""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

import qstkit
from benchmarks.baseline import measure_best_time
from benchmarks.output import Report, create_parser
from benchmarks.process import error_terms
from benchmarks.process.problems import Problem, create_process_analysis
from qstkit.circuits.channels import convert_to_channel
from qstkit.estimation.process.ptm import convert_to_ptm

_DAMPING = 0.02
COVERAGE_CASES = {
    "random, 1 qubit, 2% damping": Problem(1, None, _DAMPING, 0.05),
    "random, 2 qubits, 2% damping": Problem(2, None, _DAMPING, 0.05),
    "random, 3 qubits, 2% damping": Problem(3, None, _DAMPING, 0.05),
    "random, 2 qubits, 20% damping, 100 shots": Problem(2, None, 0.2, 0.05, shots=100),
    "random, 2 qubits, ideal": Problem(2),
    "S, 6 inputs, 0.05% damping": Problem(1, "s", 5e-4, letters="01+-rl"),
    "CX, 6 inputs, 0.01% damping": Problem(2, "cx", 1e-4, letters="01+-rl"),
    "CX, 0.1% damping": Problem(2, "cx", 1e-3),
    "random, 2 qubits, SPAM model": Problem(2, None, _DAMPING, 0.05, calibration="model"),
    "SX, SPAM reference": Problem(1, "sx", _DAMPING, 0.05, calibration="reference"),
    "CX, ideal, SPAM reference": Problem(2, "cx", calibration="reference"),
    "random, 2 qubits, SPAM reference": Problem(2, None, _DAMPING, 0.05, calibration="reference"),
    "Toffoli, SPAM reference": Problem(3, "ccx", 0.005, 0.02, calibration="reference"),
    "random, 3 qubits, 300 rows": Problem(3, None, _DAMPING, 0.05, "01+-rl", 300),
    "Toffoli, 4 inputs, 400 rows": Problem(3, "ccx", _DAMPING, 0.05, row_count=400),
}


def create_fit(problem: Problem, counts: qstkit.ProcessCounts) -> Callable[[], object]:
    """Return a function that fits a fresh copy of ``counts`` and estimates the fidelity."""
    return lambda: qstkit.reconstruct(replace(counts)).fidelity(problem.unitary)


def compare_small_problems(quick: bool, baseline: dict[int, float]) -> Iterator[list[object]]:
    """Yield the speed and the accuracy at up to three qubits, and record the baseline's times."""
    create_fit(warm_up := Problem(1), warm_up.sample_counts(0))()  # imports the solvers
    for n in (1, 2) if quick else (1, 2, 3):
        for damping in 0.0, _DAMPING:
            problem, name = Problem(n, damping=damping), f"n = {n}, {damping:.0%} damping"
            analyze = create_process_analysis(counts := problem.sample_counts(0), problem.unitary)
            baseline[n] = measure_best_time(analyze, 0.3 if quick else 3.0)
            seconds = measure_best_time(create_fit(problem, counts), 0.2 if quick else 1.0)
            ratio, target = baseline[n] / seconds, 20 if n == 3 else 2
            yield [f"{name}: seconds", seconds, baseline[n], ratio, f"≥ {target}"]
            if n == 3:
                fits = qstkit.reconstruct(counts), analyze()[0].value
                ours = 1 - fits[0].state.compute_fidelity(problem.channel)
                theirs = 1 - convert_to_channel(fits[1], n, n).compute_fidelity(problem.channel)
                target = 5 if damping else 100
                yield [f"{name}: Choi infidelity", ours, theirs, theirs / ours, f"≥ {target}"]


def compare_large_problems(baseline_seconds: float) -> Iterator[list[object]]:
    """Yield the time at four to six qubits, against the baseline's at three."""
    create_fit(warm_up := Problem(4), warm_up.sample_counts(0))()  # loads the kernels
    for problem, target in (
        (Problem(4, damping=_DAMPING), "≥ 1"),
        (Problem(5, damping=_DAMPING), "≥ 0.1"),
        (Problem(6, damping=_DAMPING, letters="01+-rl", row_count=3000), "≥ 0.033"),
    ):
        counts = problem.sample_counts(0)
        tracemalloc.start()
        start_time = time.perf_counter()
        estimate = create_fit(problem, counts)()
        seconds, peak = time.perf_counter() - start_time, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        name = (
            f"{problem.n} qubits, {len(counts):,} rows ({peak / 1e9:.2f} GB; fidelity {estimate}, "
            f"true {problem.fidelity:.4f}): seconds, against 3 qubits"
        )
        yield [name, seconds, baseline_seconds, baseline_seconds / seconds, target]


def measure_coverage(problem: Problem, run_count: int) -> list[float]:
    """Return the columns of the coverage table for one problem."""
    ptm, truth, rows = convert_to_ptm(problem.channel.compute_transfer()), problem.fidelity, []
    for seed in range(run_count):
        fit = qstkit.reconstruct(problem.sample_counts(seed))
        estimate, entries = fit.fidelity(problem.unitary), fit.estimate_ptm()
        rows.append(
            [
                estimate.low - 1e-9 <= truth <= estimate.high + 1e-9,
                (estimate.high - estimate.low) / 2,
                ((entries.low <= ptm + 1e-9) & (ptm - 1e-9 <= entries.high))[1:].mean(),
                fit.fitted_fidelity(problem.unitary) - truth,
                not fit.goodness.ok,
                *error_terms.measure_term_coverage(problem, fit),
            ]
        )
    return [truth, *np.mean(rows, axis=0).tolist()]


def main() -> None:
    """Run the benchmark."""
    parser = create_parser(__doc__)
    parser.add_argument("--coverage", action="store_true", help="measure coverage, not speed")
    arguments = parser.parse_args()
    report = Report("process" + "-coverage" * arguments.coverage, arguments.quick)
    if arguments.coverage:
        rows = []
        for name, problem in COVERAGE_CASES.items():
            run_count = 2 if arguments.quick else 200 if problem.n < 3 else 50
            rows.append([name, run_count, *measure_coverage(problem, run_count)])
        header = "case", "runs", "fidelity", "coverage", "half-width", "PTM coverage", "fit's bias"
        title = "Targets: coverage of at least 0.9, and a bias below 0.01"
        report.add_table(title, [*header, "poor fits", *error_terms.COLUMNS], rows)
        return
    baseline: dict[int, float] = {}
    rows = list(compare_small_problems(arguments.quick, baseline))
    rows += [] if arguments.quick else compare_large_problems(baseline[3])
    header = "work", "qstkit", "Qiskit Experiments", "ratio", "target"
    report.add_table("Process fits with their interval, at 1000 shots a row", header, rows)


if __name__ == "__main__":
    main()
