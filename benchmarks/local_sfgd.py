"""Local SFGD against MiFGD on 20% of the Paulis, in one process and on two MPI ranks."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import qstkit
from benchmarks import output, states
from qstkit import formats, measurements, solvers
from qstkit.solvers.core import mpi

SOLVERS = solvers.MiFGD(rank=1), solvers.LocalSFGD(rank=1)


def sample_values(name: str, n: int, fraction: float = 0.2) -> qstkit.Expectations:
    paulis = measurements.random_paulis(n, fraction, seed=0)
    return states.sample_pauli_values(states.create_state_vector(name, n), paulis, 10 * 2**n, 0)


def run_under_mpi(rank_count: int, *arguments: object) -> list:
    """Run ``python -m *arguments`` with one thread a rank, and return the JSON that it prints."""
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [launcher, "-n", str(rank_count), sys.executable, "-m", *map(str, arguments)]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=environment))


def time_solvers(path: str, comm: mpi.Comm) -> None:
    """Print each solver's iterations and least time in three fits, after one to warm up."""
    part, results = formats.load_part(path, comm), []
    for solver in SOLVERS:
        fits = (qstkit.reconstruct(part, solver, "cpu", comm) for _ in range(4))
        results.append(np.min([(fit.iterations, fit.seconds) for fit in fits][1:], 0).tolist())
    if mpi.get_rank(comm) == 0:
        print(json.dumps(results))


def main() -> None:
    parser = output.create_parser(__doc__)
    parser.add_argument("--fit", metavar="FILE", help="time one file, already under mpiexec")
    options = parser.parse_args()
    if options.fit:
        with mpi.guard(comm := mpi.world()):
            return time_solvers(options.fit, comm)
    rows = []
    cases = [(name, n) for n in (11, 13) for name in ("haar", "ghz")]
    for name, n in [("ghz", 8)] if options.quick else cases:
        with tempfile.TemporaryDirectory() as directory:
            sample_values(name, n).save(path := Path(directory, "values.h5"))
            (exact, local), (_, pair) = (
                run_under_mpi(k, __spec__.name, "--fit", path) for k in (1, 2)
            )
        rows.append([name, n, *exact, *local, local[1] / exact[1], local[1] / pair[1]])
    header = ["state", "qubits", "MiFGD iterations", "MiFGD (s)", "rounds", "Local SFGD (s)"]
    output.Report("local-sfgd", options.quick).add_table(
        "`fit.seconds` at rank 1, one thread a rank",
        [*header, "time ratio (target ≤ 2)", "speed-up on two ranks (target ≥ 1.8 at 13 qubits)"],
        rows,
    )


if __name__ == "__main__":
    main()
