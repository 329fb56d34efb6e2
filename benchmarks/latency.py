"""The network latency above which Local SFGD finishes before the exact distributed fit, MiFGD.

Two MPICH ranks run in separate network namespaces, and communicate by TCP over a delayed link. It
needs Linux, root privileges and the program `ip`.
"""

import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import qstkit
from benchmarks import network, output
from benchmarks.local_sfgd import SOLVERS, run_under_mpi, sample_values
from qstkit import formats
from qstkit.solvers import Solver
from qstkit.solvers.core import mpi

LATENCY = 0.02
#: The state, the number of qubits and the fraction of the Paulis.
CASES = (
    *((name, n, 0.2) for n in (9, 11) for name in ("haar", "ghz")),
    ("ghz", 11, 0.01),
)
# These make MPICH use TCP on the link, although both ranks are on one machine.
_MPICH_ENVIRONMENT = {
    "MPIR_CVAR_NOLOCAL": "1",
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": network.INTERFACE,
}


def time_fit(data: qstkit.Expectations, solver: Solver, comm: mpi.Comm) -> float:
    """Return this rank's seconds in ``reconstruct``, from a simultaneous start."""
    start_time = max(mpi.allgather_object(time.monotonic(), comm)) + 4 * LATENCY
    time.sleep(max(0.0, start_time - time.monotonic()))
    qstkit.reconstruct(data, solver, "cpu", comm)
    return time.monotonic() - start_time


def time_files(paths: list[str], repeat_count: int, comm: mpi.Comm) -> list[list[float]]:
    """Return each solver's least time on each file, with copies of the data and then with parts."""
    return [
        [min(time_fit(data, solver, comm) for _ in range(repeat_count)) for solver in SOLVERS]
        for path in paths
        for data in (qstkit.load(path), formats.load_part(path, comm))
    ]


def compare_solvers(direct: np.ndarray, delayed: np.ndarray) -> list[object]:
    """Return a table row from the solvers' seconds without latency, and with `LATENCY`."""
    hops = (delayed - direct) / LATENCY  # The time is linear in the latency.
    deficit, saved_hops = direct[1] - direct[0], hops[0] - hops[1]
    crossover = 0.0 if deficit <= 0 else deficit / saved_hops if saved_hops > 0 else np.inf
    pairs = "{:.0f} / {:.0f}".format(*hops), "{:.2f} / {:.2f}".format(*delayed)
    return [*pairs, f"{delayed[0] / delayed[1]:.2f}", round(1000 * crossover, 2)]


def main() -> None:
    parser = output.create_parser(__doc__)
    parser.add_argument("--fit", nargs="+", metavar="FILE", help="already under mpiexec -n 2")
    parser.add_argument("--namespaces", nargs=2, metavar="PATH", help="one for each rank of --fit")
    options = parser.parse_args()
    if options.fit:
        network.enter_namespace(options.namespaces[int(os.environ["PMI_RANK"])])
        with mpi.guard(comm := mpi.world()):
            seconds = time_files(options.fit, 2 if options.quick else 3, comm)
            return None if mpi.get_rank(comm) else print(json.dumps(seconds))
    try:
        link = network.DelayedLink()
    except OSError as error:
        parser.exit(0 if options.quick else 2, f"Skipped: cannot create the namespaces: {error}\n")
    os.environ.update(_MPICH_ENVIRONMENT)
    cases, seconds = [("haar", 8, 0.2)] if options.quick else CASES, []
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.h5") for index in range(len(cases))]
        for case, path in zip(cases, paths, strict=True):
            sample_values(*case).save(path)
        arguments = "--fit", *paths, "--namespaces", *link.namespace_paths
        for link.latency in 0.0, LATENCY:
            seconds.append(
                run_under_mpi(2, __spec__.name, *arguments, *["--quick"] * options.quick)
            )
    labels = [(*case, kind) for case in cases for kind in ("copies", "parts")]
    header = ["state", "qubits", "Paulis", "data", "hops", "seconds at 20 ms"]
    output.Report("latency", options.quick).add_table(
        "`reconstruct` on two ranks, MiFGD / Local SFGD; a hop adds one latency to the time",
        [*header, "speed-up at 20 ms (target ≥ 2)", "crossover (ms)"],
        [
            [*label, *compare_solvers(*pair)]
            for label, *pair in zip(labels, *np.array(seconds), strict=True)
        ],
    )


if __name__ == "__main__":
    main()
