"""Channels and their counts from Qiskit's dense algebra, independent of qstkit's kernels."""

import functools
import itertools

import numpy as np
from qiskit.quantum_info import Choi, DensityMatrix, Kraus, Operator, random_unitary

from qstkit import ProcessCounts
from tests.support.dense import create_readout_matrices

STATES = {letter: DensityMatrix.from_label(letter).data for letter in "01+-rl"}
_EIGENSTATES = {"Z": "01", "X": "+-", "Y": "rl"}


def create_damping(rate):
    return Kraus([np.diag([1, (1 - rate) ** 0.5]), np.array([[0, rate**0.5], [0, 0]])])


def create_noisy_gate(n, seed, damping=0.0, rotation=0.0):
    """Return a random unitary, and that unitary followed by unequal local errors."""
    unitary = random_unitary(2**n, seed=seed)
    channel = Kraus(unitary)
    for qubit in range(n):
        angle = rotation * (qubit + 1)
        error = Operator(
            np.cos(angle / 2) * np.eye(2) + np.sin(angle / 2) * np.array([[0, -1], [1, 0]])
        )
        channel = channel.compose(Kraus(error), [qubit])
        if damping:
            channel = channel.compose(create_damping(damping), [qubit])
    return unitary, channel


def list_pairs(input_count, output_count, letters="01+r"):
    inputs = map("".join, itertools.product(letters, repeat=input_count))
    settings = list(map("".join, itertools.product("XYZ", repeat=output_count)))
    return [f"{state}|{setting}" for state in inputs for setting in settings]


def compute_probabilities(channel, labels, prepared=None, readout=None):
    """Return ``[row, outcome]``. ``prepared`` lists each qubit's states by letter."""
    operators = np.array(Kraus(channel).data)

    @functools.cache
    def compute_output(letters):
        states = [(prepared[q] if prepared else STATES)[k] for q, k in enumerate(letters[::-1])]
        state = functools.reduce(np.kron, states[::-1])
        return (operators @ state @ operators.conj().swapaxes(1, 2)).sum(axis=0)

    @functools.cache
    def compute_basis(setting):
        columns = [
            np.array([np.linalg.eigh(STATES[k])[1][:, 1] for k in _EIGENSTATES[letter]]).T
            for letter in setting
        ]
        return functools.reduce(np.kron, columns)

    rows = []
    for letters, setting in (label.split("|") for label in labels):
        basis = compute_basis(setting)
        rows.append((basis.conj() * (compute_output(letters) @ basis)).sum(axis=0).real)
    table = np.clip(rows, 0, None)
    return table if readout is None else table @ functools.reduce(np.kron, readout[::-1]).T


def sample_counts(channel, shots, seed, labels=None, *, probabilities=None, **errors):
    """Return counts of ``channel``; those of a map that loses shots have ``shots`` trials."""
    labels = labels or list_pairs(*(d.bit_length() - 1 for d in Kraus(channel).dim))
    table = (
        compute_probabilities(channel, labels, **errors) if probabilities is None else probabilities
    )
    lost = 1 - table.sum(axis=1, keepdims=True)
    is_lossy = lost.max() > 1e-9
    table = np.hstack([table, lost.clip(0)])
    counts = np.random.default_rng(seed).multinomial(shots, table / table.sum(axis=1)[:, None])
    data = ProcessCounts.from_array(labels, counts[:, :-1])
    return data.with_loss(shots) if is_lossy else data


def create_prepared_states(n, flip=0.01, rotation=0.03):
    """Return each qubit's states by letter, with unequal flips and an over-rotation."""
    prepared = []
    for qubit in range(n):
        turn, rate = np.diag([1, np.exp(1j * rotation * (qubit + 1))]), flip * (1 + qubit / 2)
        states = {k: (1 - 2 * rate) * state + rate * np.eye(2) for k, state in STATES.items()}
        prepared.append(states | {"+": turn @ states["+"] @ turn.conj().T})
    return prepared


def create_encoder(loss=0.0):
    """Return a noisy map from one qubit to two, which loses up to ``loss`` of the shots."""
    isometry = random_unitary(4, seed=5).data[:, :2] @ np.diag([1 - loss / 3, 1 - loss]) ** 0.5
    encoder = Kraus(isometry @ random_unitary(2, seed=6).data)
    return encoder.compose(create_damping(0.2), [0]).compose(create_damping(0.1), [1])


def sample_calibrated_counts(channel, shots, seed, labels=None):
    """Return counts with preparation and readout errors, and with exact models of both."""
    input_count, n = (d.bit_length() - 1 for d in Kraus(channel).dim)
    errors = {
        "prepared": create_prepared_states(input_count),
        "readout": create_readout_matrices(n),
    }
    data = sample_counts(channel, shots, seed, labels, **errors)
    return data.with_preparation(errors["prepared"]).with_readout(errors["readout"])


def compute_choi_fidelity(first, second):
    """Return the squared Uhlmann fidelity of two maps' normalized Choi matrices."""
    roots = []
    for channel in first, second:
        values, vectors = np.linalg.eigh(Choi(channel).data)
        roots.append(vectors * np.sqrt(values.clip(0) / values.sum()))
    return np.linalg.norm(roots[0].conj().T @ roots[1], "nuc") ** 2
