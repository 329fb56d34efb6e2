"""The purity of dense fits of counts after local unitaries, and drift between their passes."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import unitary_group

import qstkit
from qstkit.data import ShotTable
from tests.support import dense, qudits
from tests.support.paths import get_published_data_directory


def compute_leading_purity(rho, qubit_count):
    """Return the purity of the qubits 0 to ``qubit_count - 1``."""
    d = 2**qubit_count
    reduced = np.einsum("aiaj->ij", rho.reshape(len(rho) // d, d, -1, d))
    return np.vdot(reduced, reduced).real


def test_purity_of_incomplete_random_bases_is_model_free():
    rho = qudits.apply_decay(qudits.create_vector(128, 1), (2,) * 7, 0.06)
    counts = qudits.sample_local_unitaries(rho, 300, 150)
    fit = qstkit.reconstruct(counts)
    for count, result in (7, fit), (6, fit.reduced(range(6))), (2, fit.reduced([0, 1])):
        purity = result.purity()
        assert purity.low < compute_leading_purity(rho, count) < purity.high
        assert purity.value == pytest.approx(qstkit.estimate_purity(counts, range(count)).value)


def test_complete_data_keep_the_more_precise_fitted_purity():
    rho = qudits.apply_decay(qudits.create_vector(4, 1), (2, 2), 0.1)
    counts = qudits.sample_local_unitaries(rho, 30, 2000)
    purity = qstkit.reconstruct(counts).purity()
    assert counts.is_randomized
    assert purity.value == pytest.approx(compute_leading_purity(rho, 2), abs=3 * purity.error)
    assert purity.error < qstkit.estimate_purity(counts).error / 4


@pytest.mark.parametrize("ion_count", [3, 5])
def test_purity_of_trapped_ions_matches_the_published_value(ion_count):
    data = np.load(get_published_data_directory() / "innsbruck_ion10" / "t1ms.npz")
    counts = qstkit.Counts.from_shots(data["unitaries"], data["bits"]).marginal(range(ion_count))
    published, error = (data[f"published_purity{key}"][ion_count - 1] for key in ("", "_error"))
    assert qstkit.reconstruct(counts).purity().value == pytest.approx(published, abs=error / 3)


def sample_passes(states, setting_count, shots, rng):
    """Return the counts of one pass over the same random bases for each of ``states``."""
    n, parts = len(states[0]).bit_length() - 1, []
    unitaries = unitary_group.rvs(2, setting_count * n, random_state=rng).reshape(-1, n, 2, 2)
    joint = np.array([functools.reduce(np.kron, factors[::-1]) for factors in unitaries])
    for index, rho in enumerate(states):
        cumulative = np.vecdot(joint, joint @ rho).real.cumsum(axis=1)[:, None, :-1]
        outcomes = (rng.random((setting_count, shots, 1)) > cumulative).sum(axis=2)
        bits = outcomes[..., None] >> np.arange(n) & 1
        table = qstkit.Counts.from_shots(unitaries, bits).to_shot_table()
        parts.append(replace(table, passes=np.full(len(table.weights), index)))
    return qstkit.Counts.from_shot_table(ShotTable.concatenate(parts))


@pytest.mark.parametrize("n, setting_count", [(2, 30), (4, 12), (5, 24)])
def test_intervals_include_the_spread_between_passes(n, setting_count):
    rng, target = np.random.default_rng(0), qudits.create_vector(2**n, 1)
    decays = np.array([0.02, 0.3, 0.05, 0.25, 0.1, 0.35]) / n * 2
    states = [qudits.apply_decay(target, (2,) * n, decay) for decay in decays]
    counts = sample_passes(states, setting_count, 600, rng)
    pooled = qstkit.Counts.from_shot_table(replace(counts.to_shot_table(), passes=None))
    fit, pooled_fit = qstkit.reconstruct(counts), qstkit.reconstruct(pooled)
    mean = np.mean(states, axis=0)
    for method, arguments, gradient in (
        ("fidelity", [target], np.outer(target, target.conj())),
        ("purity", [], 2 * mean),
    ):
        values = [np.vdot(gradient, rho).real for rho in states]
        # Student's t with five degrees of freedom, over the normal quantile.
        expected = np.std(values, ddof=1) / len(states) ** 0.5 * 2.571 / 1.96
        errors = [getattr(each, method)(*arguments).error for each in (fit, pooled_fit)]
        assert 0.6 < (errors[0] ** 2 - errors[1] ** 2) ** 0.5 / expected < 1.5


@pytest.mark.parametrize("is_pauli", [False, True])
def test_entropy_includes_the_spread_between_passes(is_pauli):
    rng, target = np.random.default_rng(0), qudits.create_vector(4, 1)
    states = [qudits.apply_decay(target, (2, 2), p) for p in (0.02, 0.3, 0.05, 0.25, 0.1, 0.35)]
    counts = sample_passes(states, 30, 2000, rng)
    if is_pauli:
        counts = qstkit.Counts.from_passes([dense.sample_counts(rho, 6000, rng) for rho in states])
    values, vectors = np.linalg.eigh(np.mean(states, axis=0))
    gradient = -(vectors * np.log2(values)) @ vectors.conj().T
    terms = [np.vdot(gradient, rho).real for rho in states]
    expected = np.std(terms, ddof=1) / len(states) ** 0.5 * 2.571 / 1.96
    pooled = counts.with_pass_weights([1] * 6)
    errors = [qstkit.reconstruct(data).entropy().error for data in (counts, pooled)]
    assert (errors[0] ** 2 - errors[1] ** 2) ** 0.5 == pytest.approx(expected, rel=0.2)


def test_passes_without_drift_keep_the_interval():
    target = qudits.create_vector(4, 1)
    states = [qudits.apply_decay(target, (2, 2), 0.1)] * 6
    counts = sample_passes(states, 30, 200, np.random.default_rng(0))
    pooled = qstkit.Counts.from_shot_table(replace(counts.to_shot_table(), passes=None))
    errors = [qstkit.reconstruct(data).fidelity(target).error for data in (counts, pooled)]
    assert errors[0] == pytest.approx(errors[1])
