"""Coverage and width of the 95% intervals of the estimators that take a dataset.

Each case is a six-qubit state under one kind of noise. Every run draws new settings, shots and,
with readout errors, a new calibration. The width is the mean half-width over 1.96 times the
root-mean-square error, so 1 is ideal. A case has no width if its true value is within that
error of 0, and 0 is the end of the range.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from qiskit import quantum_info
from scipy.stats import unitary_group

import qstkit
from benchmarks import output
from benchmarks.noisy_states import STATE_NAMES, NoisyState, prepare_noisy_state
from qstkit import measurements
from qstkit.circuits.compact_targets import convert_to_compact_state
from qstkit.states import StateModel

QUBIT_COUNT = 6
#: The noise of the state, and whether there are readout errors.
NOISES = {
    "local": ("damping", False),
    "gate": ("gate", False),
    "coherent": ("coherent", False),
    "readout": ("dephasing", True),
}
CALIBRATION_SHOTS = 5000
ERROR_RATES = np.linspace(0.01, 0.03, QUBIT_COUNT)[:, None] * [1, 2]
HAMILTONIAN = quantum_info.SparsePauliOp.from_sparse_list(
    [(p, [q, q + 1], c) for q in range(5) for p, c in (("XX", 1), ("YY", 0.7), ("ZZ", -0.5))]
    + [("Z", [q], 0.3) for q in range(6)],
    QUBIT_COUNT,
)
_HADAMARD = np.array([[1, 1], [1, -1]]) / 2**0.5
_ROTATIONS = np.array([_HADAMARD, _HADAMARD @ np.diag([1, -1j]), np.eye(2)])


@dataclass(frozen=True, eq=False)
class Case:
    state: NoisyState
    has_readout_errors: bool

    @functools.cached_property
    def target(self) -> StateModel:
        return convert_to_compact_state(self.state.circuit)

    @functools.cached_property
    def spectrum(self) -> tuple[NDArray[np.float64], NDArray[np.complex128]]:
        values, vectors = np.linalg.eigh(self.state.compute_density_matrix())
        return np.maximum(values, 0) / np.maximum(values, 0).sum(), vectors.T

    def reduce_state(self, qubits: list[int]) -> quantum_info.DensityMatrix:
        return quantum_info.DensityMatrix(self.state.compute_density_matrix(qubits))

    def measure(self, settings: object, shots: int, rng: np.random.Generator) -> qstkit.Counts:
        """Sample each shot qubit by qubit, from a random eigenvector of the state."""
        unitaries = settings
        if not isinstance(settings, np.ndarray):
            unitaries = _ROTATIONS[[["XYZ".index(c) for c in row[::-1]] for row in settings]]
        weights, vectors = self.spectrum
        amplitudes = vectors.astype(np.complex64)[
            rng.choice(64, (len(unitaries), shots), p=weights)
        ]
        bits = np.empty((len(unitaries), shots, QUBIT_COUNT), np.uint8)
        for qubit in reversed(range(QUBIT_COUNT)):
            low, high = np.split(amplitudes, 2, axis=2)
            u = unitaries[:, qubit, :, :, None, None].astype(np.complex64)
            zero, one = (u[:, row, 0] * low + u[:, row, 1] * high for row in (0, 1))
            p0, p1 = (np.vecdot(part, part).real for part in (zero, one))
            bits[..., qubit] = rng.random(p0.shape) * (p0 + p1) >= p0
            amplitudes = np.where(bits[..., qubit, None], one, zero)
        if not self.has_readout_errors:
            return qstkit.Counts.from_shots(settings, bits)
        bits ^= rng.random(bits.shape) < ERROR_RATES[np.arange(QUBIT_COUNT), bits]
        rates = rng.binomial(CALIBRATION_SHOTS, ERROR_RATES)[:, None] / CALIBRATION_SHOTS
        matrices = np.where(np.eye(2, dtype=bool), 1 - rates, rates)
        return qstkit.Counts.from_shots(settings, bits).with_readout(matrices, CALIBRATION_SHOTS)


def draw_labels(count: int, rng: np.random.Generator) -> list[str]:
    return ["".join(row) for row in rng.choice(list("XYZ"), (count, QUBIT_COUNT))]


#: The settings and the shots of each.
DESIGNS: dict[str, tuple[Callable[[Case, np.random.Generator], object], int]] = {
    "40 × 100, fidelity design": (
        lambda case, rng: measurements.design_fidelity_settings(case.target, 40, rng),
        100,
    ),
    "200 × 25, random Paulis": (lambda case, rng: draw_labels(200, rng), 25),
    "2000 × 1, random Paulis": (lambda case, rng: draw_labels(2000, rng), 1),
    "200 × 25, random unitaries": (
        lambda case, rng: unitary_group.rvs(2, 1200, random_state=rng).reshape(200, -1, 2, 2),
        25,
    ),
}
#: The estimator and the true value of each quantity.
QUANTITIES: dict[str, tuple[Callable[..., qstkit.Estimate], Callable[[Case], float]]] = {
    "Fidelity": (
        lambda data, case: qstkit.estimate_fidelity(data, case.target),
        lambda case: case.state.fidelity,
    ),
    "One Pauli": (
        lambda data, case: qstkit.estimate_expectations(data, "IIIXXI")[0],
        lambda case: case.state.values[0, 0, 0, 1, 1, 0],
    ),
    "Hamiltonian": (
        lambda data, case: qstkit.estimate_expectations(data, HAMILTONIAN)[0],
        lambda case: case.reduce_state(list(range(6))).expectation_value(HAMILTONIAN).real,
    ),
    "Purity of 2": (
        lambda data, case: qstkit.estimate_purity(data, [0, 1]),
        lambda case: case.reduce_state([0, 1]).purity().real,
    ),
    "Rényi entropy of 5": (
        lambda data, case: qstkit.estimate_renyi_entropy(data, range(5)),
        lambda case: -np.log2(case.reduce_state(list(range(5))).purity().real),
    ),
    "Negativity": (
        lambda data, case: qstkit.estimate_negativity(data, [0], [1]),
        lambda case: quantum_info.negativity(case.reduce_state([0, 1]), [0]),
    ),
    "Negativity of 1 and 2": (
        lambda data, case: qstkit.estimate_negativity(data, [0], [1, 2]),
        lambda case: quantum_info.negativity(case.reduce_state([0, 1, 2]), [0]),
    ),
    "Mutual information": (
        lambda data, case: qstkit.estimate_mutual_information(data, [0], [1]),
        lambda case: quantum_info.mutual_information(case.reduce_state([0, 1])),
    ),
}


def run_case(case: Case, design: str, quantities: list[str], runs: int) -> Iterator[list[float]]:
    """Yield the coverage and the relative width of each quantity."""
    (draw_settings, shots), rng = DESIGNS[design], np.random.default_rng(0)
    datasets = [case.measure(draw_settings(case, rng), shots, rng) for _ in range(runs)]
    for estimate, compute_truth in map(QUANTITIES.__getitem__, quantities):
        estimates, truth = [estimate(data, case) for data in datasets], compute_truth(case)
        value, low, high = np.array([(e.value, e.low, e.high) for e in estimates]).T
        required = 1.96 * np.sqrt(np.mean((value - truth) ** 2))
        # At the end of its range an estimate is mostly exact, so its spread sets no width.
        is_interior = abs(truth) > required or low.min() < 0
        width = np.mean(high - low) / 2 / required if is_interior and required else np.nan
        yield [np.mean((low <= truth + 1e-9) & (truth - 1e-9 <= high)), width]


def main() -> None:
    parser = output.create_parser(__doc__)
    parser.add_argument("--runs", type=int, default=15, help="the runs of each case")
    parser.add_argument("--quantities", nargs="+", choices=QUANTITIES, default=list(QUANTITIES))
    parser.add_argument("--cases", action="store_true", help="also list every case")
    arguments = parser.parse_args()
    names = list(itertools.product(STATE_NAMES, NOISES))[:: 5 if arguments.quick else 1]
    cases = [
        Case(prepare_noisy_state(s, QUBIT_COUNT, NOISES[k][0]), NOISES[k][1]) for s, k in names
    ]
    runs, rows, details = 2 if arguments.quick else arguments.runs, [], []
    for design in DESIGNS:
        quantities = [q for q in arguments.quantities if "random" in design or q == "Fidelity"]
        results = np.array([list(run_case(case, design, quantities, runs)) for case in cases])
        for index, quantity in enumerate(quantities):
            coverage, width = results[:, index].T
            width = width[~np.isnan(width)] if np.isfinite(width).any() else width
            cells = f"{coverage.mean():.1%}", f"{coverage.min():.1%}"
            rows.append(
                [quantity, design, *cells, f"{np.median(width):.2f}", f"{np.max(width):.2f}"]
            )
            details.append([quantity, design, *(f"{c:.0%} {w:.1f}" for c, w in results[:, index])])
    report = output.Report("direct_coverage", arguments.quick)
    title = f"{len(cases)} cases of {runs} runs. Targets: coverage ≥ 90%, width ≤ 1.3."
    header = ["Quantity", "Settings × shots", "Coverage", "Lowest case", "Width", "Widest case"]
    report.add_table(title, header, sorted(rows, key=lambda row: list(QUANTITIES).index(row[0])))
    if arguments.cases:
        report.add_table("Each case", [*header[:2], *map(", ".join, names)], details)


if __name__ == "__main__":
    main()
