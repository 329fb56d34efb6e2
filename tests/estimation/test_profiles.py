"""Intervals from incomplete general measurements span the states that fit the data."""

import numpy as np
import pytest

import qstkit
from tests.support import qudits
from tests.support.incomplete_experiments import (
    compute_fidelity,
    measure_coverage,
    sample_joint_bases,
)


def test_coverage_for_a_sample_of_qutrit_settings():
    fit_count, results = measure_coverage("2 qutrits, 8 of 16 settings", 0.2, 5000, range(10))
    coverage, _, half_width = results.T
    assert fit_count >= 9
    assert (coverage >= 0.85).all()
    assert (half_width < [0.1, 0.4, 0.1, 0.1]).all()


@pytest.mark.parametrize("seed", range(3))
def test_subsystem_of_incomplete_joint_bases(seed):
    dims, vector = (2, 3, 2), qudits.create_vector(12, seed)
    states = [qudits.apply_decay(vector, dims, decay) for decay in (0.08, 0.3)]
    data = sample_joint_bases(states[0], dims, 9, 5000, np.random.default_rng(seed))
    # Subsystem 1 becomes subsystem 0, and subsystem 0 becomes subsystem 1.
    rho, target = (
        np.einsum("abcaef->cbfe", state.reshape(dims * 2)).reshape(6, 6) for state in states
    )
    reduced = qstkit.reconstruct(data, seed=0).reduced([1, 0])
    for estimate, expected in (
        (reduced.purity(), np.vdot(rho, rho).real),
        (reduced.fidelity(target), compute_fidelity(rho, target)),
    ):
        assert estimate.low < expected < estimate.high < estimate.low + 0.15


def test_mixed_target_coverage_for_incomplete_kets():
    is_covered = []
    for seed in range(8):
        vector = qudits.create_vector(6, seed)
        rho, target = (qudits.apply_decay(vector, (2, 3), decay) for decay in (0.15, 0.3))
        fit = qstkit.reconstruct(qudits.sample_ket_counts(rho, 20000, 26, seed), seed=0)
        fidelity = fit.fidelity(target)
        is_covered.append(fidelity.low < compute_fidelity(rho, target) < fidelity.high)
    assert sum(is_covered) >= 7


def test_coverage_for_few_pauli_settings_of_many_shots():
    fit_count, results = measure_coverage("3 qubits, 10 of 27 settings", 0.2, 5000, range(10, 22))
    coverage, _, half_width = results.T
    assert fit_count >= 11
    assert (coverage >= 0.9).all()
    assert half_width[[0, 3]].max() < 0.1
