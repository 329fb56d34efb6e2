"""The asynchronous inertial method against the synchronous one, on MPI, with one slow worker.

Rank 0 applies updates, and the others hold equal shards of phase retrieval. Both methods use the
same total batch for each update. A worker sleeps in proportion to its batch, which simulates an
expensive model and lets the ranks outnumber the cores. The messages and the clock are real.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import output
from qstkit.solvers import core
from qstkit.solvers.core import mpi

from .phase_retrieval import PhaseRetrieval

BATCH_SIZE, SECONDS_PER_TERM, TOLERANCE = 20, 2e-4, 0.05


def time_run(asynchronous: bool, slowdown: int, seed: int, comm: mpi.Comm) -> tuple[core.Run, list]:
    """Run until the distance falls to `TOLERANCE`, and return rank 0's times and distances."""
    problem = PhaseRetrieval(1000, 100, seed)
    rank, worker_count = mpi.get_rank(comm), mpi.get_size(comm) - 1
    shard_rows = np.arange(rank - 1, problem.size, worker_count)

    def evaluate_shard(x: np.ndarray, indices: np.ndarray) -> tuple[float, np.ndarray]:
        time.sleep(SECONDS_PER_TERM * len(indices) * (slowdown if rank == 1 else 1))
        return problem.evaluate_batch(x, shard_rows[indices])

    def has_converged(previous: np.ndarray, x: np.ndarray, losses: list[float]) -> bool:
        curve.append((time.perf_counter() - start, problem.compute_distance(x)))
        return curve[-1][1] <= TOLERANCE

    curve: list[tuple[float, float]] = []
    mpi.allreduce_any(False, comm)  # The ranks start together.
    start = time.perf_counter()
    run = core.minimize(
        core.FiniteSum(evaluate_shard, len(shard_rows)) if rank else None,
        core.Inertial(2e-4, asynchronous=asynchronous, stabilize=False),
        problem.initial_point,
        steps=5000,
        batch_size=BATCH_SIZE,
        seed=seed,
        comm=comm,
        stop=has_converged,
    )
    if not run.converged:
        raise RuntimeError(f"the distance did not reach {TOLERANCE}: {run}")
    return run, curve


def compare_methods(quick: bool, comm: mpi.Comm) -> None:
    seeds, slowdowns = (range(1), (5,)) if quick else (range(5), (1, 5))
    results = {
        (slowdown, asynchronous): [time_run(asynchronous, slowdown, seed, comm) for seed in seeds]
        for slowdown in slowdowns
        for asynchronous in (False, True)
    }
    if mpi.get_rank(comm):
        return
    figure, ((left, right),) = output.create_figure(1, 2)
    rows, seconds = [], {}
    for (slowdown, asynchronous), trials in results.items():
        name = f"{'a' * asynchronous}synchronous, slowest worker ×{slowdown}"
        seconds[asynchronous] = np.median([curve[-1][0] for _, curve in trials])
        delays = np.concatenate([run.delays if asynchronous else [0] for run, _ in trials])
        steps = np.median([run.steps for run, _ in trials])
        speed_up = seconds[False] / seconds[asynchronous]
        rows.append([name, steps, seconds[asynchronous], speed_up, delays.mean(), delays.max()])
        left.semilogy(*np.transpose(trials[0][1]), label=name)
        if asynchronous:
            right.stairs(np.bincount(delays) / len(delays), label=name)
    left.set(xlabel="seconds", ylabel="distance")
    right.set(xlabel="delay", ylabel="fraction of gradients")
    for axis in left, right:
        axis.legend(fontsize="small")
    report = output.Report("asynchronous", quick)
    report.add_table(
        f"To distance {TOLERANCE} with {mpi.get_size(comm) - 1} workers, "
        f"median of {len(seeds)} trial(s)",
        ["method", "steps", "seconds", "speed-up", "mean delay", "maximum delay"],
        rows,
    )
    report.save_figure(figure)


def main() -> None:
    parser = output.create_parser(__doc__)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--launched", action="store_true", help="already running under mpiexec")
    options = parser.parse_args()
    if options.launched:
        with mpi.guard(comm := mpi.world()):
            compare_methods(options.quick, comm)
        return
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [sys.executable, "-m", __spec__.name, "--launched", *sys.argv[1:]]
    sys.exit(subprocess.run([launcher, "-n", str(options.workers + 1), *command]).returncode)


if __name__ == "__main__":
    main()
