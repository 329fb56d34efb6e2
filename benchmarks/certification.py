"""Certification at device scale: time from a cold start, QPU time, achieved width, simulation."""

import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np
from qiskit import QuantumCircuit
from qiskit_aer import noise
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import qstkit
from benchmarks import baseline, output
from qstkit import circuits, measurements
from qstkit.measurements.simulation.chain import evolve_chain
from qstkit.measurements.simulation.channels import ChannelConverter
from qstkit.measurements.simulation.cost import Workload

type Row = tuple[str, str, str]

COMPLETE_TOMOGRAPHY_SECONDS = 384


def create_noise_model(
    gate_error: float, readout_error: float, angle: float = 0.0
) -> noise.NoiseModel:
    """Return depolarizing noise, damping and a Z rotation after each two-qubit gate."""
    local = noise.amplitude_damping_error(gate_error / 3).compose(
        noise.coherent_unitary_error(np.diag([1, np.exp(1j * angle)]))
    )
    model, low, high = noise.NoiseModel(), readout_error / 2, 1.5 * readout_error
    error = noise.depolarizing_error(gate_error, 2).compose(local.tensor(local))
    model.add_all_qubit_quantum_error(error, ["cx", "cz"])
    model.add_all_qubit_readout_error(noise.ReadoutError([[1 - low, low], [high, 1 - high]]))
    return model


def compute_true_fidelity(circuit: QuantumCircuit, model: noise.NoiseModel) -> float:
    """Return the overlap of the noisy and the noiseless tensor train."""
    qubits = range(circuit.num_qubits)
    noisy, ideal = (
        evolve_chain(ChannelConverter(item).list_channels(circuit, qubits), qubits, Workload())
        for item in (model, noise.NoiseModel())
    )
    return noisy.compute_overlap(ideal)


def measure_times(quick: bool) -> Iterator[Row]:
    """Yield wall times, beside the default fit of Qiskit Experiments."""
    n = 4 if quick else 6
    counts = qstkit.measure(circuits.random(n, seed=0), seed=0)
    reference = baseline.measure_best_time(baseline.create_analysis(counts))
    yield f"Qiskit Experiments' fit of {n} qubits", f"{reference:.1f} s", ""
    for width, target in [(6, "")] if quick else [(40, "Under 5 times"), (100, "Works")]:
        command = f"certify ghz --qubits {width} --backend fake_fez --precision 0.03"
        start_time = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "qstkit", *command.split()], check=True, capture_output=True
        )
        seconds = time.perf_counter() - start_time
        yield (
            f"`qstkit {command}`",
            f"{seconds:.1f} s, {seconds / reference:.1f} times that",
            target,
        )
    settings = measurements.random_settings(100, 20 if quick else 2000, seed=0)
    start_time = time.perf_counter()
    qstkit.measure(
        circuits.random(100, 2, 0), create_noise_model(0.006, 0.01), None, settings, 500, False
    )
    seconds = time.perf_counter() - start_time
    yield f"Simulating {500 * len(settings):,} noisy shots of 100 qubits", f"{seconds:.1f} s", ""


def measure_qpu_time() -> Iterator[Row]:
    """Yield the QPU time for ±0.005 on four qubits."""
    certificate = qstkit.certify_state(circuits.ghz(4), FakeManilaV2(), 0.005, seed=0)
    yield (
        "QPU time for ±0.005 on GHZ(4), on `FakeManilaV2`",
        f"{certificate.plan.qpu_seconds:.0f} s, for ±{certificate.half_width:.4f}",
        f"{COMPLETE_TOMOGRAPHY_SECONDS / 5:.0f} s, a fifth of complete tomography's",
    )


def measure_widths(run_count: int, quick: bool) -> Iterator[Row]:
    """Yield the achieved half-width over the requested one, and the coverage."""
    cases = [
        ("GHZ(4)", circuits.ghz(4), create_noise_model(0.02, 0.03), 0.01),
        ("W(6)", circuits.w(6), create_noise_model(0.01, 0.02), 0.02),
        ("Random(5)", circuits.random(5, 4, 0), create_noise_model(0.01, 0.02, 0.05), 0.02),
        ("Cluster(20)", circuits.cluster(20), create_noise_model(0.006, 0.01, 0.05), 0.02),
        ("GHZ(20), coherent errors", circuits.ghz(20), create_noise_model(0.003, 0.01, 0.02), 0.02),
        ("GHZ(50)", circuits.ghz(50), create_noise_model(0.003, 0.005), 0.03),
    ]
    for name, circuit, model, precision in cases[: 1 if quick else None]:
        truth = compute_true_fidelity(circuit, model)
        runs = [qstkit.certify_state(circuit, model, precision, seed=s) for s in range(run_count)]
        ratios = np.array([run.half_width for run in runs]) / precision
        covered = sum(run.fidelity().low <= truth <= run.fidelity().high for run in runs)
        yield (
            f"Half-width over the requested ±{precision}: {name}",
            f"Median {np.median(ratios):.2f}; at most 1.15 in {(ratios <= 1.15).sum()} of "
            f"{run_count}; truth covered in {covered}",
            "At most 1.15 in 9 of 10",
        )


def main() -> None:
    parser = output.create_parser(__doc__)
    parser.add_argument("--runs", type=int, default=10, help="the runs of each state")
    parser.add_argument("--no-times", action="store_true", help="omit the wall times")
    arguments = parser.parse_args()
    quick = arguments.quick
    rows = [
        *(() if arguments.no_times else measure_times(quick)),
        *(() if quick else measure_qpu_time()),
        *measure_widths(2 if quick else arguments.runs, quick),
    ]
    output.Report("certification", quick).add_table(
        "Certification", ["Work", "Result", "Target"], rows
    )


if __name__ == "__main__":
    main()
