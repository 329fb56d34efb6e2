"""Counts of a noisy process and of a noisy chain of qubits, and the jobs to time on them."""

import itertools

import numpy as np

import qstkit
from benchmarks.gpu.jobs import Job
from qstkit import measurements, solvers
from qstkit.data import Design
from qstkit.kernels import devices, sampling, to_host
from qstkit.kernels.channels.transfer import compute_row_kronecker
from qstkit.kernels.pauli_codes import MATRICES, ROTATIONS
from qstkit.states import TensorNetworkState
from qstkit.states.tensor_algebra import Chain

_LOCAL_ERROR, _WHITE_NOISE = 0.01, 0.03
_INPUT_KETS = {"0": [1, 0], "1": [0, 1], "+": [0.5**0.5] * 2, "r": [0.5**0.5, 1j * 0.5**0.5]}


def _create_random_unitary(dimension: int, rng: np.random.Generator) -> np.ndarray:
    return np.linalg.qr(rng.normal(size=(dimension, dimension, 2)) @ [1, 1j])[0]


def simulate_process_counts(unitary: np.ndarray, shots: int) -> qstkit.ProcessCounts:
    """Return complete counts of ``unitary``, then a phase flip of one qubit or white noise."""
    d, n, rng = len(unitary), len(unitary).bit_length() - 1, np.random.default_rng(0)
    context, settings = devices.select_context("gpu", n), measurements.all_settings(n)
    inputs = list(itertools.product(_INPUT_KETS, repeat=n))
    kets = np.array([[_INPUT_KETS[letter] for letter in reversed(label)] for label in inputs])
    outputs = context.as_factor(compute_row_kronecker(kets[..., None])[..., 0] @ unitary.T)
    bras = compute_row_kronecker(ROTATIONS[settings.to_codes()]).reshape(-1, d)
    errors = [(1 - n * _LOCAL_ERROR - _WHITE_NOISE, bras)]
    errors += [(_LOCAL_ERROR, bras * (-1) ** (np.arange(d) >> qubit)) for qubit in range(n)]
    probabilities = _WHITE_NOISE / d
    for weight, matrix in errors:
        probabilities = probabilities + weight * abs(outputs @ context.as_factor(matrix.T)) ** 2
    probabilities = probabilities.reshape(-1, d)
    table = sampling.sample_multinomial(np.full(len(probabilities), shots), probabilities, rng)
    labels = map("|".join, itertools.product(map("".join, inputs), settings))
    return qstkit.ProcessCounts.from_array(labels, to_host(table.astype(np.int32)))


def prepare_process_fit(n: int) -> tuple[Job, int]:
    unitary = _create_random_unitary(2**n, np.random.default_rng(n))
    counts = simulate_process_counts(unitary, 1000)
    true_fidelity = 1 - n * _LOCAL_ERROR - _WHITE_NOISE * (1 - 4.0**-n)

    def run_fit() -> str:
        fit = qstkit.reconstruct(counts, device="gpu")
        return f"fidelity {fit.fidelity(unitary):.5f} (true: {true_fidelity:.5f})"

    return run_fit, 24**n


def create_chain_state(n: int, rng: np.random.Generator) -> TensorNetworkState:
    """Return four CZ layers between Haar-random rotations, and then local depolarizing noise."""
    chain = Chain([np.eye(2, 1, dtype=complex).reshape(1, 2, 1, 1)] * n, range(n))
    for layer in range(5):
        for qubit in range((layer - 1) % 2, n - 1, 2) if layer else ():
            chain.apply_gate(np.diag([1, 1, 1, -1 + 0j]), [qubit, qubit + 1])
        for qubit in range(n):
            chain.apply_gate(_create_random_unitary(2, rng), [qubit])
    weights = np.array([4 - 3 * _LOCAL_ERROR, *[_LOCAL_ERROR] * 3]) / 4
    for qubit in range(n):
        chain.apply_channel(weights[:, None, None] ** 0.5 * MATRICES, qubit)
    return TensorNetworkState(chain.to_canonical_tensors())


def prepare_chain_fit(n: int, device: str = "gpu") -> tuple[Job, int]:
    rng = np.random.default_rng(0)
    state, design = create_chain_state(n, rng), Design(rng.integers(1, 4, (2000, n), np.uint8))
    bits = state.sample_rotated_outcomes(ROTATIONS[design.to_codes()], 250, rng)
    counts, true_purity = qstkit.Counts.from_shots(design, bits), state.compute_purity()

    def run_fit() -> str:
        fit = qstkit.reconstruct(counts, solvers.TensorNetwork(), device)
        overlap = fit.state.compute_overlap(state) / max(true_purity, fit.state.compute_purity())
        return f"overlap {overlap:.3f}"

    return run_fit, bits.size // 32
