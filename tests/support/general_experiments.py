"""Repeatable experiments with general measurements and mitigated data, for coverage studies.

Each maps a number of shots and a seed to data, and has a target vector and a true state.
"""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import hadamard

import qstkit
from tests.support import dense, qudits

POLARISATIONS = np.array([[1, 0], [0, 1], [1, 1], [1, 1j], [1, -1], [1, -1j]])


class Experiment(NamedTuple):
    target: np.ndarray
    rho: np.ndarray
    sample: Callable


def create_povm_experiment(dims, effects, decay, decimals=None):
    """Measure a decayed random state; ``effects`` is dense, or a list by subsystem."""
    target = qudits.create_vector(np.prod(dims), 1)
    rho = qudits.apply_decay(target, dims, decay)
    joint = qudits.multiply_effects(effects) if isinstance(effects, list) else effects
    stated = effects if decimals is None else effects.round(decimals)

    def sample(shots, seed):
        counts = qudits.draw_counts(rho, joint, shots, seed)
        return qstkit.Counts.from_effects(stated, counts, dims)

    return Experiment(target, rho, sample)


def create_qutrit_experiment(count, decay):
    bases = qudits.convert_to_projectors(qudits.create_unbiased_bases(3))
    effects = qudits.list_product_settings([bases] * count)
    return create_povm_experiment((3,) * count, effects, decay)


def create_sic_experiment(decay):
    effects = qudits.convert_to_projectors(qudits.create_sic_kets(6))[None] / 6
    return create_povm_experiment((6,), effects, decay, decimals=3)


def create_photon_experiment(letter_count, decay, fit_efficiencies=False):
    """Count pairs behind analysers that are tilted by a known angle, with 5% accidentals."""
    target = qudits.create_vector(4, 1)
    rho = qudits.apply_decay(target, (2, 2), decay)
    letters = [0, 1, 2, 3] if letter_count == 4 else [0, 1, 2, 4, 3, 5]
    tilt = np.array([[np.cos(0.2), -np.sin(0.2) * 1j**0.5], [np.sin(0.2) / 1j**0.5, np.cos(0.2)]])
    single = POLARISATIONS[letters] @ tilt.T
    single /= np.linalg.norm(single, axis=1, keepdims=True)
    pairs = itertools.product(range(letter_count), repeat=2)
    pairs = sorted(pairs, key=lambda pair: (pair[0] // 2, pair[1] // 2))  # basis by basis
    kets = np.array([np.kron(single[a], single[b]) for a, b in pairs])
    efficiencies = np.array([0.75 ** (a % 2) * 1.2 ** (b % 2) for a, b in pairs])
    durations = 1 + np.arange(len(kets)) % 5 / 2
    signal = durations * efficiencies * np.vecdot(kets, kets @ rho.T).real

    def sample(shots, seed):
        accidentals = 0.0501 * shots * durations
        counts = np.random.default_rng(seed).poisson(shots * signal + accidentals)
        stated = "fit" if fit_efficiencies else efficiencies
        return qstkit.Projections.from_kets(
            kets.round(3), counts, durations=durations, accidentals=accidentals, efficiencies=stated
        )

    return Experiment(target, rho, sample)


def create_readout_matrices(n, rate):
    """Return unequal, asymmetric confusion matrices whose mean error is ``rate``."""
    scales = rate * (1 + 0.4 * np.linspace(-1, 1, n) * (n > 1))
    return np.array([[[1 - 0.6 * s, 1.4 * s], [0.6 * s, 1 - 1.4 * s]] for s in scales])


def create_mitigated_experiment(n, rate, decay, *, as_values=False, is_ghz=True):
    """Invert a known readout error, and keep only quasi-probabilities or Pauli values."""
    target = qudits.create_vector(2**n, 1)
    if is_ghz:  # its stabilizers are near ±1, where unmitigated values have no variance
        target = np.bincount([0, 2**n - 1]) * np.append(np.ones(2**n - 1), 1j) / 2**0.5
    rho, matrices = qudits.apply_decay(target, (2,) * n, decay), create_readout_matrices(n, rate)
    labels = dense.list_labels(n, "IXYZ")[1:] if as_values else dense.list_labels(n)
    settings = [label.replace("I", "Z") for label in labels]
    probabilities = dense.compute_probabilities(rho, settings, matrices)
    inverse = np.linalg.inv(functools.reduce(np.kron, matrices[::-1]))
    masks = [int(label.translate(str.maketrans("IXYZ", "0111")), 2) for label in labels]

    def sample(shots, seed):
        quasi = np.random.default_rng(seed).multinomial(shots, probabilities) @ inverse.T / shots
        if as_values:
            values = np.vecdot(quasi, hadamard(2**n)[masks])
            return qstkit.Expectations.from_dict(dict(zip(labels, values, strict=True)), shots)
        rows = {label: dict(enumerate(row)) for label, row in zip(labels, quasi, strict=True)}
        return qstkit.Counts.from_quasi_probabilities(rows, shots)

    return Experiment(target, rho, sample)


#: By name, a function from the decay probability to an experiment.
EXPERIMENTS = {
    "one qutrit": functools.partial(create_qutrit_experiment, 1),
    "two qutrits": functools.partial(create_qutrit_experiment, 2),
    "SIC in dimension 6": create_sic_experiment,
    "16 projectors": functools.partial(create_photon_experiment, 4),
    "36 projectors": functools.partial(create_photon_experiment, 6),
    "36 projectors, fitted detectors": lambda decay: create_photon_experiment(6, decay, True),
    "quasi-probabilities": functools.partial(create_mitigated_experiment, 3, 0.04),
    "mitigated Pauli values": functools.partial(
        create_mitigated_experiment, 3, 0.04, as_values=True
    ),
}


def measure_coverage(experiment, shots, trial_count, with_purity=False):
    """Return the coverage, bias, spread and mean standard error of each estimate, by name."""
    target, rho, sample = experiment
    truths = {"fidelity": np.vdot(target, rho @ target).real, "entry": rho[0, -1].imag}
    if with_purity:
        values = np.linalg.eigvalsh(rho).clip(1e-15)
        truths |= {"purity": values @ values, "entropy": -values @ np.log2(values)}
    rows, poor_count = [], 0
    for seed in range(trial_count):
        fit = qstkit.reconstruct(sample(shots, seed))
        estimates = [fit.fidelity(target), fit.entry(0, len(rho) - 1)[1]]
        estimates += [fit.purity(), fit.entropy()] if with_purity else []
        rows.append([(e.value, e.low, e.high, e.error) for e in estimates])
        poor_count += not fit.goodness.ok
    results = {"poor fits": poor_count / trial_count}
    for (name, truth), columns in zip(truths.items(), np.transpose(rows, (1, 2, 0)), strict=True):
        values, lows, highs, errors = columns
        coverage = np.mean((lows <= truth) & (truth <= highs))
        results[name] = np.array([coverage, values.mean() - truth, values.std(), errors.mean()])
    return results
