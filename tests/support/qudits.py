"""Qudit states and general measurements, simulated by dense algebra alone."""

import functools
import itertools

import numpy as np
from scipy.stats import unitary_group

import qstkit

DIMS = 2, 3
VECTOR = np.array([0.5, 0.1j, -0.3 + 0.2j, 0.4, 0.3 - 0.5j, 0.33]) / 0.9989**0.5
RHO = 0.85 * np.outer(VECTOR, VECTOR.conj()) + 0.15 * np.diag([0.4, 0.3, 0.1, 0.1, 0.05, 0.05])


def create_vector(d, seed=0):
    vector = np.random.default_rng(seed).normal(size=2 * d).view(complex)
    return vector / np.linalg.norm(vector)


def apply_decay(vector, dims, probability):
    """Return the density matrix after each level of each subsystem may decay by one."""
    rho = np.outer(vector, vector.conj())
    for index, d in enumerate(dims):
        low = np.prod(dims[:index], dtype=int)
        tensor = rho.reshape(len(rho) // (low * d), d, low, -1, d, low)
        kraus = [np.diag([1] + [(1 - probability) ** 0.5] * (d - 1)), np.eye(d, k=1)]
        kraus = np.array([kraus[0], probability**0.5 * kraus[1]])
        tensor = np.einsum("kai,xiyujv,kbj->xayubv", kraus, tensor, kraus, optimize=True)
        rho = tensor.reshape(rho.shape)
    return rho


def create_unbiased_bases(d):
    """Return the kets ``[basis, outcome, d]`` of d + 1 mutually unbiased bases, for prime d."""
    basis, outcome, level = np.indices((d, d, d))
    phases = (basis * level**2 / (2 if d == 2 else 1) + outcome * level) / d
    return np.concatenate([[np.eye(d)], np.exp(2j * np.pi * phases) / d**0.5])


@functools.cache
def create_sic_kets(d):
    """Return the d² kets of a SIC measurement, as the Weyl orbit of a numerical fiducial vector."""
    from scipy.optimize import least_squares

    phases = np.exp(2j * np.pi * np.outer(range(d), range(d)) / d)

    def create_orbit(x):
        vector = x.copy().view(complex) / np.linalg.norm(x)
        return np.vstack([phases * np.roll(vector, shift) for shift in range(d)])

    def compute_residuals(x):
        kets = create_orbit(x)
        return abs(kets[1:] @ kets[0].conj()) ** 2 - 1 / (d + 1)

    for seed in itertools.count():
        start = np.random.default_rng(seed).normal(size=2 * d)
        if (fit := least_squares(compute_residuals, start, gtol=1e-14)).cost < 1e-18:
            return create_orbit(fit.x)


def convert_to_projectors(kets):
    return kets[..., :, None] * kets[..., None, :].conj()


def list_product_settings(povms):
    """Return, for each subsystem, its POVM in every combination of the subsystems' POVMs."""
    index = np.indices([len(each) for each in povms]).reshape(len(povms), -1)
    return [each[entries] for each, entries in zip(povms, index, strict=True)]


def multiply_effects(local_effects):
    """Return the dense ``[setting, outcome, d, d]`` of effects that are given by subsystem."""
    return np.array(
        [
            [functools.reduce(np.kron, factors) for factors in itertools.product(*povms[::-1])]
            for povms in zip(*local_effects, strict=True)
        ]
    )


def compute_probabilities(rho, effects):
    return np.einsum("soij,ji->so", effects, rho).real.clip(0)


def draw_counts(rho, effects, shots, seed=0):
    probabilities = compute_probabilities(rho, effects)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return np.random.default_rng(seed).multinomial(shots, probabilities)


def sample_counts(rho, shots, basis_count=16, seed=0):
    """Return the counts of a qubit and a qutrit in random entangled bases."""
    kets = unitary_group.rvs(len(rho), basis_count, random_state=seed)
    effects = convert_to_projectors(kets)
    return qstkit.Counts.from_effects(effects, draw_counts(rho, effects, shots, seed), DIMS)


def sample_product_counts(rho, shots, seed=0):
    """Return the counts of a qubit with readout errors and a qutrit, in unbiased bases."""
    qubit, qutrit = (convert_to_projectors(create_unbiased_bases(d)) for d in DIMS)
    qubit = np.einsum("ab,sbij->saij", [[0.97, 0.08], [0.03, 0.92]], qubit)
    effects = list_product_settings([qubit, qutrit])
    counts = draw_counts(rho, multiply_effects(effects), shots, seed)
    return qstkit.Counts.from_effects(effects, counts)


def sample_ket_counts(rho, rate, count=150, seed=0):
    """Return Poisson counts of random kets, with unequal durations and accidentals."""
    rng = np.random.default_rng(seed)
    kets, durations = rng.normal(size=(count, 2 * len(rho))).view(complex), rng.uniform(1, 2, count)
    probabilities = np.vecdot(kets, kets @ rho.T).real / np.vecdot(kets, kets).real
    counts = rng.poisson(rate * durations * probabilities + 2.5)
    return qstkit.Projections.from_kets(kets, counts, DIMS, durations=durations, accidentals=2.5)


def sample_local_unitaries(rho, setting_count, shots, seed=0, readout=None):
    """Return the counts of qubits after Haar-random local unitaries."""
    rng, n = np.random.default_rng(seed), len(rho).bit_length() - 1
    unitaries = unitary_group.rvs(2, setting_count * n, random_state=rng).reshape(-1, n, 2, 2)
    outcomes = []
    for factors in unitaries:
        unitary = functools.reduce(np.kron, factors[::-1])
        probabilities = np.vecdot(unitary, unitary @ rho).real.clip(0)
        if readout is not None:
            probabilities = functools.reduce(np.kron, readout[::-1]) @ probabilities
        outcomes.append(rng.choice(len(rho), shots, p=probabilities / probabilities.sum()))
    return qstkit.Counts.from_shots(unitaries, np.array(outcomes)[..., None] >> np.arange(n) & 1)
