"""Single shots from dense matrices and from Stim, independent of the package's simulators."""

import functools

import numpy as np
import stim
from scipy.stats import unitary_group

from qstkit import Counts
from qstkit.data import CalibrationCounts
from qstkit.data.calibration import design_calibration_states

HADAMARD = np.array([[1, 1], [1, -1]]) / 2**0.5
ROTATIONS = {"X": HADAMARD, "Y": HADAMARD @ np.diag([1, -1j]), "Z": np.eye(2)}


def draw_labels(n, count, rng):
    return ["".join(row) for row in rng.choice(list("XYZ"), (count, n))]


def draw_unitaries(n, count, rng):
    return unitary_group.rvs(2, count * n, random_state=rng).reshape(count, n, 2, 2)


def create_equatorial_unitaries(angles):
    """Return the rotations that measure cos θ X + sin θ Y, for ``angles[setting, qubit]``."""
    phases = np.exp(-1j * np.asarray(angles))
    return HADAMARD * np.stack([np.ones_like(phases), phases], axis=-1)[..., None, :]


def sample_dense_bits(rho, settings, shots, rng):
    if not isinstance(settings, np.ndarray):
        settings = np.array([[ROTATIONS[letter] for letter in row[::-1]] for row in settings])
    outcomes = []
    for row in settings:
        unitary = functools.reduce(np.kron, row[::-1])
        probabilities = np.maximum(((unitary @ rho) * unitary.conj()).sum(axis=1).real, 0)
        outcomes.append(rng.choice(len(rho), shots, p=probabilities / probabilities.sum()))
    return np.array(outcomes)[..., None] >> np.arange(settings.shape[1]) & 1


def sample_clifford_bits(circuit, labels, shots, rng):
    """Return shots of a noisy Stim circuit."""
    bits = []
    for label in labels:
        readout = stim.Circuit("\n".join(f"M{c} {q}" for q, c in enumerate(label[::-1])))
        sampler = (circuit + readout).compile_sampler(seed=int(rng.integers(2**32)))
        bits.append(sampler.sample(shots))
    return np.array(bits, np.uint8)


def create_noisy_ghz(n, error):
    """Return a Stim circuit with two-qubit depolarizing noise, and its fidelity by sampling."""
    gates = ["H 0", *(f"CX {q} {q + 1}" for q in range(n - 1))]
    noise = ["", *(f"DEPOLARIZE2({error}) {q} {q + 1}" for q in range(n - 1))]
    circuit = stim.Circuit("\n".join(map("\n".join, zip(gates, noise, strict=True))))
    undone = circuit + stim.Circuit("\n".join([*gates[::-1], f"M {' '.join(map(str, range(n)))}"]))
    return circuit, 1 - undone.compile_sampler(seed=0).sample(10**6, bit_packed=True).any(1).mean()


def misread_bits(bits, rng, rate, joint_decay=0.0, burst=0.0):
    """Flip 0 at ``rate`` and 1 at twice that; decay pairs 11 → 00; flip qubits 0 to 2 jointly."""
    bits = np.array(bits, np.uint8)
    for first in range(0, bits.shape[-1] - 1, 3) if joint_decay else ():
        pair = bits[..., first : first + 2]
        pair[pair.all(axis=-1) & (rng.random(bits.shape[:-1]) < joint_decay)] = 0
    bits[..., :3] ^= rng.random(bits.shape[:-1])[..., None] < burst
    return bits ^ (rng.random(bits.shape) < rate * (1 + bits))


def create_calibrated_counts(settings, bits, rng, calibration_shots=20000, **noise):
    states = design_calibration_states(bits.shape[-1])
    prepared = states.repeat(calibration_shots // len(states), axis=0)
    calibration = CalibrationCounts.from_bits(prepared, misread_bits(prepared, rng, **noise))
    return Counts.from_shots(settings, misread_bits(bits, rng, **noise)).with_readout(calibration)
