"""Accuracy and speed of tensor-network tomography, beside Qiskit Experiments' fit of 6 qubits.

The default table has the noisy states. ``--table`` selects the others. `benchmarks.gpu` times
156 qubits on a GPU.
"""

from benchmarks.output import Report, create_parser
from benchmarks.tensor_network import speed, studies

_TABLES = ("states", "scaling", "commands", "coverage", "crossover")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--table", choices=_TABLES, default="states")
    parser.add_argument("--runs", type=int, default=20, help="the runs of each coverage case")
    arguments = parser.parse_args()
    name = arguments.table
    report = Report(f"tensor-network-{name}", arguments.quick)
    if name == "coverage":
        studies.measure_coverage(report, arguments.quick, arguments.runs)
    elif name == "crossover":
        studies.compare_with_dense_fit(report, arguments.quick)
    else:
        tables = {"states": speed.fit_states, "scaling": speed.measure_scaling}
        tables.get(name, speed.time_commands)(report, arguments.quick)


if __name__ == "__main__":
    main()
