"""Few settings of many shots, where a truncated fit is tuned to the settings that it saw."""

import numpy as np
import pytest
from qiskit.quantum_info import DensityMatrix, Pauli, entropy, partial_trace, state_fidelity

import qstkit
from benchmarks import states
from qstkit import measurements


@pytest.mark.parametrize("shots", [10**4, 10**5])
def test_fidelity_and_purity_are_unbiased_under_local_noise(shots):
    rows = []
    for seed in range(10):
        target = states.create_state_vector("random", 6, seed)
        rho = states.apply_rotation(states.create_projector(target), 0.05)
        rho = states.apply_combined_noise(rho, 0.02)
        settings = measurements.random_settings(6, 30, seed)
        fit = qstkit.reconstruct(states.sample_counts(rho, settings, shots, seed))
        truths = np.vdot(target, rho @ target).real, np.vdot(rho, rho).real
        pairs = zip((fit.fidelity(target), fit.purity()), truths, strict=True)
        rows.append([(each.value - truth, each.low < truth < each.high) for each, truth in pairs])
    biases, coverages = np.mean(rows, axis=0).T
    assert (np.abs(biases) < [0.006, 0.015]).all()
    assert (coverages >= 0.8).all()


def test_merged_strata_do_not_bias_the_fidelity():
    target, errors = states.create_state_vector("ghz", 5), []
    rho = states.apply_depolarizing(states.create_projector(target), 0.04)
    for seed in range(16):
        settings = measurements.settings_for(qstkit.circuits.ghz(5), 30, seed)
        fit = qstkit.reconstruct(states.sample_counts(rho, settings, 10**5, seed))
        errors.append(fit.fidelity(target).value - np.vdot(target, rho @ target).real)
    assert np.abs(errors).max() < 0.005


@pytest.mark.parametrize("is_listed", [False, True])
@pytest.mark.parametrize("minor_rank", [None, 5])
def test_nonlinear_intervals_allow_for_open_minor_eigenvectors(is_listed, minor_rank):
    rng, shots = np.random.default_rng(0), 10**5
    pure = states.create_projector(states.create_state_vector("random", 6, 1))
    rho, target = (states.apply_combined_noise(pure, noise) for noise in (0.02, 0.05))
    if minor_rank:
        minor = rng.normal(size=(64, 2 * minor_rank)).view(complex)
        rho = 0.75 * pure + 0.25 * minor @ minor.conj().T / np.linalg.norm(minor) ** 2
    data = states.sample_counts(rho, measurements.random_settings(6, 30, 1), shots, 1)
    if is_listed:
        labels = list(measurements.random_paulis(6, 0.15, 1))
        values = np.array([DensityMatrix(rho).expectation_value(Pauli(p)).real for p in labels])
        values = 2 * rng.binomial(shots, (1 + values) / 2) / shots - 1
        data = qstkit.Expectations.from_dict(dict(zip(labels, values, strict=True)), shots=shots)
    fit, reduced = qstkit.reconstruct(data), partial_trace(rho, [4, 5])
    for estimate, truth in [
        (fit.entropy(), entropy(DensityMatrix(rho))),
        (fit.fidelity(target), state_fidelity(rho, target, validate=False)),
        (fit.reduced(range(4)).purity(), reduced.purity().real),
    ]:
        assert estimate.low < truth < estimate.high
