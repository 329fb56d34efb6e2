"""The default fit of noisy counts with its estimates, from one qubit to fourteen."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import qstkit
from benchmarks import baseline, output, states
from qstkit import circuits, measurements

NOISE, SHOTS, PAIR_COUNT = 0.02, 1000, 176


def sample_complete_counts(n: int, seed: int, shots: int = SHOTS) -> tuple[qstkit.Counts, Any]:
    target = states.create_state_vector("random", n, seed)
    rho = states.apply_combined_noise(states.create_projector(target), NOISE)
    return states.sample_counts(rho, measurements.all_settings(n), shots, seed), target


def sample_local_errors(name: str, n: int, settings: Any, shots: int) -> tuple[qstkit.Counts, Any]:
    """Sample a state in which one qubit has an X, Y or Z error with probability 0.01·n."""
    target, qubits = states.create_state_vector(name, n), range(n)
    errors = [
        (pauli @ target.reshape(-1, 2, 2**qubit)).ravel()
        for qubit in qubits
        for pauli in (states.X, states.Y, states.Z)
    ]
    weights = np.sqrt([1 - 0.01 * n, *[0.01 / 3] * (3 * n)])
    factor = np.array([target, *errors]).T * weights
    return states.sample_counts(factor, settings, shots, 0), target


def iterate_ratio_rows(quick: bool) -> Iterator[list[Any]]:
    """Sum each tool's best time over several states."""
    budget = 0.02 if quick else 0.3
    for n, state_count in [(2, 1)] if quick else [(1, 5), (2, 5), (3, 5), (4, 3), (5, 2), (6, 1)]:
        times = np.zeros(2)
        for counts, target in (sample_complete_counts(n, seed) for seed in range(state_count)):
            jobs = create_fit_job(counts, target), baseline.create_analysis(counts, target)
            times += [baseline.measure_best_time(job, budget) for job in (jobs[0], *jobs)][1:]
        yield [n, 1, *(1000 * times / state_count), times[1] / times[0]]
    pairs = [sample_complete_counts(2, seed) for seed in range(8 if quick else PAIR_COUNT)]
    analyses = [baseline.create_analysis(*pair) for pair in pairs]

    def fit_batch() -> list[qstkit.Estimate]:
        fits = qstkit.reconstruct_batch(counts for counts, _ in pairs)
        return [fit.fidelity(target) for fit, (_, target) in zip(fits, pairs, strict=True)]

    seconds = baseline.measure_best_time(fit_batch, 3 * budget)
    peer_seconds = baseline.measure_best_time(lambda: [run() for run in analyses], 6 * budget)
    yield [2, len(pairs), 1000 * seconds, 1000 * peer_seconds, peer_seconds / seconds]


def create_fit_job(counts: qstkit.Counts, target: Any) -> Callable[[], Any]:
    return lambda: qstkit.reconstruct(counts).fidelity(target)


def iterate_large_cases(quick: bool) -> Iterator[tuple[str, qstkit.Counts, Any]]:
    n = 8 if quick else 10
    for name in ("ghz",) if quick else ("ghz", "w"):
        settings = measurements.settings_for(circuits.create_named_circuit(name, n), 263, 0)
        yield f"{name}({n}), 263 settings", *sample_local_errors(name, n, settings, SHOTS)
    if quick:
        return
    for exponent in (5, 7, 9):
        counts, target = sample_local_errors("w", n, settings, 10**exponent)
        yield f"w({n}), 263 settings of 1e{exponent} shots", counts, target
    settings = measurements.settings_for(circuits.ghz(14), 280, 0)
    yield "ghz(14), 280 settings", *sample_local_errors("ghz", 14, settings, SHOTS)
    settings = measurements.random_settings(12, 10_000, 0)
    yield "w(12), 10,000 settings of one shot", *sample_local_errors("w", 12, settings, 1)


def iterate_large_rows(quick: bool) -> Iterator[list[Any]]:
    for name, counts, target in iterate_large_cases(quick):
        qstkit.reconstruct(counts)  # compiles or loads the kernels
        fits: list[Any] = []
        jobs = (
            lambda: fits.append(qstkit.reconstruct(counts)),  # noqa: B023
            lambda: fits.append(fits[0].fidelity(target)),  # noqa: B023
            lambda: counts.n > 10 or fits[0].purity(),  # noqa: B023
        )
        times = [baseline.measure_best_time(job, 0) for job in jobs]
        yield [name, *times[:2], times[2] if counts.n <= 10 else "", fits[1]]


def main() -> None:
    quick = output.create_parser(__doc__).parse_args().quick
    report = output.Report("default_fit", quick)
    header = ["qubits", "datasets", "qstkit (ms)", "Qiskit Experiments (ms)", "times faster"]
    report.add_table("Complete counts, with the interval", header, iterate_ratio_rows(quick))
    header = ["data", "fit (s)", "fidelity (s)", "purity (s)", "fidelity"]
    report.add_table("Incomplete counts", header, iterate_large_rows(quick))


if __name__ == "__main__":
    main()
