"""The coverage of the fidelity's interval, and the crossover with the dense solver."""

import numpy as np

import qstkit
from benchmarks.output import Report
from benchmarks.tensor_network import truth
from benchmarks.tensor_network.speed import measure_time
from qstkit import circuits
from qstkit.measurements.designs.chain import design_tensor_settings
from qstkit.solvers import MaximumLikelihood, TensorNetwork


def measure_coverage(report: Report, quick: bool, run_count: int) -> None:
    """Repeat runs of a million shots with 1% readout error and a calibration of finite shots."""
    cases = [
        ("2 CZ layers", truth.create_brickwork(20, 2), False),
        ("2 CZ layers", truth.create_brickwork(50, 2), False),
        ("Ising quench", truth.create_ising_quench(20), False),
        ("cluster, default design", circuits.cluster(50), True),
    ]
    rows = []
    for name, circuit, has_design in cases[: 1 if quick else None]:
        case, estimates = truth.Case.simulate(circuit), []
        for seed in range(2 if quick else run_count):
            design = design_tensor_settings(circuit, 2000, seed) if has_design else None
            counts = case.measure(seed, design, shots=50 if quick else 500, readout_error=0.01)
            estimates.append(qstkit.reconstruct(counts, TensorNetwork()).fidelity(circuit))
        values, lows, highs = np.array([(e.value, e.low, e.high) for e in estimates]).T
        covered = np.count_nonzero((lows <= case.fidelity) & (case.fidelity <= highs))
        errors = values - case.fidelity
        summary = [errors.mean(), errors.std(ddof=1), np.mean(highs - lows) / 2]
        rows.append([name, circuit.num_qubits, f"{covered} of {len(values)}", *summary])
    header = ["State", "Qubits", "Covered", "Bias", "Spread", "Half-width"]
    report.add_table("Target: the 95% interval covers in at least 90% of the runs.", header, rows)


def compare_with_dense_fit(report: Report, quick: bool) -> None:
    """Fit the same noiseless counts of four CZ layers with both solvers."""
    rows = []
    for n in (10,) if quick else (10, 12, 14):
        circuit = truth.create_brickwork(n, 4)
        case = truth.Case(circuit, truth.simulate_train(circuit), 1.0)
        for shots_per_amplitude in (8,) if quick else (4, 32):
            shots = shots_per_amplitude * 2**n // 512
            counts = case.measure(0, setting_count=512, shots=shots)
            row: list[object] = [n, f"{512 * shots:,}"]
            infidelities = []
            for solver in MaximumLikelihood(rank=1), TensorNetwork():
                fit, seconds = measure_time(lambda c=counts, s=solver: qstkit.reconstruct(c, s))
                infidelities.append(1 - fit.fitted_fidelity(circuit))
                row += [infidelities[-1], seconds]
            rows.append([*row, infidelities[0] / infidelities[1]])
    header = ["Qubits", "Shots", "Dense infidelity", "Seconds", "Tensor infidelity", "Seconds"]
    report.add_table(
        "The dense fit is given rank 1. Infidelity falls as 1/shots, so the ratio of the two is "
        "that of the shots for equal error.",
        [*header, "Ratio"],
        rows,
    )
