"""Incomplete measurements of decayed random states, with true values by dense algebra."""

import functools

import numpy as np
from scipy.stats import unitary_group

import qstkit
from tests.support import dense, qudits

QUANTITIES = "purity", "entropy", "mixed target", "pure target"


def sample_joint_bases(rho, dims, basis_count, shots, rng):
    kets = unitary_group.rvs(len(rho), basis_count, random_state=rng)
    effects = qudits.convert_to_projectors(kets)
    return qstkit.Counts.from_effects(effects, qudits.draw_counts(rho, effects, shots, rng), dims)


def sample_qutrit_settings(rho, dims, setting_count, shots, rng):
    """Return the counts of distinct random products of the qutrits' unbiased bases."""
    kets, n, counts = qudits.create_unbiased_bases(3), len(dims), []
    index = np.unravel_index(rng.choice(4**n, setting_count, replace=False), (4,) * n)
    for bases in np.transpose(index):
        bras = functools.reduce(np.kron, kets[bases[::-1]]).conj()
        counts.append(rng.multinomial(shots, np.vecdot(bras, bras @ rho).real.clip(0)))
    effects = qudits.convert_to_projectors(kets)
    return qstkit.Counts.from_effects([effects[entries] for entries in index], counts)


def sample_pauli_settings(rho, dims, setting_count, shots, rng):
    settings = rng.choice(dense.list_labels(len(dims)), setting_count, replace=False).tolist()
    return dense.sample_counts(rho, shots, rng, settings)


#: The sampler, the dimensions and the number of settings.
DESIGNS = {
    "3 qubits, 10 of 27 settings": (sample_pauli_settings, (2, 2, 2), 10),
    "5 bases in dimension 8": (sample_joint_bases, (2, 2, 2), 5),
    "2 qutrits, 8 of 16 settings": (sample_qutrit_settings, (3, 3), 8),
    "3 qutrits, 12 of 64 settings": (sample_qutrit_settings, (3, 3, 3), 12),
}


def compute_fidelity(rho, sigma):
    values, vectors = np.linalg.eigh(sigma)
    root = vectors * np.sqrt(values.clip(0))
    return np.sqrt(np.linalg.eigvalsh(root.conj().T @ rho @ root).clip(0)).sum() ** 2


def run_trial(design, decay, shots, seed):
    """Return the estimate and the true value of each of `QUANTITIES`; None if underdetermined."""
    sample, dims, setting_count = DESIGNS[design]
    vector = qudits.create_vector(np.prod(dims), seed)
    rho, target = (qudits.apply_decay(vector, dims, each) for each in (decay, 0.3))
    data = sample(rho, dims, setting_count, shots, np.random.default_rng([seed, 1]))
    try:
        fit = qstkit.reconstruct(data, seed=0)
    except qstkit.UnderdeterminedError:
        return None
    values = np.linalg.eigvalsh(rho).clip(1e-30)
    return [
        (fit.purity(), values @ values),
        (fit.entropy(), -values @ np.log2(values)),
        (fit.fidelity(target), compute_fidelity(rho, target)),
        (fit.fidelity(vector), np.vdot(vector, rho @ vector).real),
    ]


def measure_coverage(design, decay, shots, seeds):
    """Return the number of fits, and the coverage, bias and half-width as ``[quantity, 3]``."""
    trials = filter(None, (run_trial(design, decay, shots, seed) for seed in seeds))
    results = [
        [(e.low <= true <= e.high, e.value - true, (e.high - e.low) / 2) for e, true in trial]
        for trial in trials
    ]
    return len(results), np.mean(results, axis=0)
