"""The speed of fits, as ratios to the default fit of Qiskit Experiments within one run."""

import multiprocessing
import resource
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import qstkit
from benchmarks import baseline, output, states
from qstkit import measurements, solvers


def sample_complete_counts(n: int, noise: float) -> tuple[qstkit.Counts, Any]:
    target = states.create_state_vector("random", n)
    rho = states.apply_combined_noise(states.create_projector(target), noise) if noise else target
    return states.sample_counts(rho, measurements.all_settings(n), 1000, 0), target


def time_default_fit(n: int, noise: float) -> tuple[float, float]:
    counts, target = sample_complete_counts(n, noise)
    fit = qstkit.reconstruct(counts)
    return baseline.measure_best_time(
        lambda: qstkit.reconstruct(counts).fidelity(target)
    ), fit.fitted_fidelity(target)


def time_solver(data: Any, solver: solvers.Solver, target: Any) -> tuple[float, float]:
    fits = []
    seconds = baseline.measure_best_time(
        lambda: fits.append(qstkit.reconstruct(data, solver).fitted_fidelity(target))
    )
    return seconds, fits[0]


def time_pauli_fraction(n: int) -> tuple[float, float]:
    target = states.create_state_vector("random", n)
    data = states.sample_pauli_values(target, measurements.random_paulis(n, 0.2, 0), 2048, 0)
    return time_solver(data, solvers.MiFGD(rank=1), target)


def time_few_settings(n: int) -> tuple[float, float]:
    target = states.create_state_vector("random", n)
    data = states.sample_counts(target, measurements.random_settings(n, 60, 0), 2 << n, 0)
    return time_solver(data, solvers.MaximumLikelihood(rank=1), target)


def time_numpy_gradient(n: int) -> float:
    """Time one gradient in vectorised NumPy that processes each of 20% of the Paulis separately."""
    u, paulis = states.create_state_vector("random", n), measurements.random_paulis(n, 0.2, 0)
    k, parity = np.arange(2**n), (-1.0) ** np.bitwise_count(np.arange(2**n))

    def compute_gradient() -> Any:
        total = np.zeros_like(u)
        for start in range(0, len(paulis), 32):
            x, z = paulis.x[start : start + 32, None], paulis.z[start : start + 32, None]
            shifted = u[k ^ x] * parity[(k ^ x) & z]
            phases = 1j ** np.bitwise_count(x & z)[:, 0]
            total += ((phases * (shifted @ u.conj())).real * phases) @ shifted
        return total

    return baseline.measure_best_time(compute_gradient)


def _run_with_peak_memory(
    function: Callable[..., Any], arguments: tuple[Any, ...]
) -> tuple[Any, ...]:
    time_default_fit(4, 0.02)  # loads the kernels
    return *function(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def iterate_rows(quick: bool) -> Iterator[list[Any]]:
    """Yield each job, with a ratio only where a peer can solve the same problem."""
    n, gradient_n = (4, 7) if quick else (7, 10)
    jobs: list[tuple[str, Callable[..., Any], tuple[Any, ...], str]] = [
        (f"default fit and interval, {size} qubits, {kind}", time_default_fit, (size, noise), peer)
        for size, peer in ((n, "Qiskit Experiments"), (n + 1, ""))
        for kind, noise in (("clean", 0.0), ("noisy", 0.02))
    ]
    for size in (gradient_n,) if quick else (gradient_n, 12, 14):
        peer = "one NumPy gradient" * (size == gradient_n)
        jobs.append((f"MiFGD, 20% of Paulis, {size} qubits", time_pauli_fraction, (size,), peer))
    for size in (8,) if quick else (16, 20):
        jobs.append((f"rank 1, 60 settings, {size} qubits", time_few_settings, (size,), ""))
    # A child inherits its parent's peak memory, so the peers run last.
    jobs, results = jobs[:: 4 if quick else 1], []
    for _, function, arguments, _ in jobs:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results.append(pool.apply(_run_with_peak_memory, (function, arguments)))
    analysis = baseline.create_analysis(sample_complete_counts(n, 0.0)[0])
    peers = {
        "Qiskit Experiments": baseline.measure_best_time(analysis),
        "one NumPy gradient": time_numpy_gradient(gradient_n),
        "": np.nan,
    }
    for (name, _, _, peer), (seconds, fidelity, peak) in zip(jobs, results, strict=True):
        yield [name, seconds, fidelity, peak, peer, peers[peer], peers[peer] / seconds]


def main() -> None:
    quick = output.create_parser(__doc__).parse_args().quick
    header = [
        "work",
        "seconds",
        "fitted fidelity",
        "peak GB",
        "peer",
        "its seconds",
        "times faster",
    ]
    output.Report("speed", quick).add_table("Fits", header, iterate_rows(quick))


if __name__ == "__main__":
    main()
