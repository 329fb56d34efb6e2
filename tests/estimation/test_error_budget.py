"""The error budget against dense density matrices."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, state_fidelity

import qstkit
from benchmarks import states
from qstkit import measurements


def rotate_state(rho, rotations):
    circuit = QuantumCircuit(len(rotations))
    for qubit, vector in enumerate(rotations):
        circuit.rv(*vector, qubit)
    return DensityMatrix(rho).evolve(circuit).data


def fit_state(rho, shots, seed, setting_count=None):
    n = len(rho).bit_length() - 1
    settings = measurements.all_settings(n)
    if setting_count:
        settings = measurements.random_settings(n, setting_count, seed)
    return qstkit.reconstruct(states.sample_counts(rho, settings, shots, seed))


@pytest.mark.parametrize(("n", "setting_count"), [(4, None), (8, 200)])
def test_rotation_is_found_and_its_inverse_restores_the_fidelity(n, setting_count):
    target = states.create_state_vector("random", n)
    noisy = states.apply_combined_noise(states.create_projector(target), 0.01)
    errors = np.zeros((n, 3))
    errors[2] = 0.3, -0.5, 0.8
    rho = rotate_state(noisy, errors)
    fit = fit_state(rho, 1000, 0, setting_count)
    budget = fit.estimate_error_budget(target)
    restored = state_fidelity(DensityMatrix(rotate_state(rho, budget.rotations)), target)
    assert restored > state_fidelity(DensityMatrix(noisy), target) - 0.003
    assert budget.rotated_fidelity.low < restored < budget.rotated_fidelity.high
    assert budget.incoherent == pytest.approx(1 - np.linalg.eigvalsh(rho)[-1], abs=0.02)
    assert budget.coherent + budget.incoherent == pytest.approx(1 - fit.fidelity(target).value)
    assert budget.worst_qubit == 2 and budget.readout is None
    assert ") on qubit 2" in " ".join(fit.summary(target).split())


def test_optimizing_on_few_shots_leaves_no_bias():
    target = states.create_state_vector("random", 4)
    rho = 0.6 * states.create_projector(target) + 0.4 * np.eye(16) / 16
    fits = [fit_state(rho, 12, seed) for seed in range(30)]
    budgets = [fit.estimate_error_budget(target) for fit in fits]
    gains = [
        b.rotated_fidelity.value - f.fidelity(target).value
        for b, f in zip(budgets, fits, strict=True)
    ]
    assert abs(np.mean(gains)) < 0.003
    assert (
        np.mean([b.rotated_fidelity.low < 0.625 < b.rotated_fidelity.high for b in budgets]) > 0.85
    )


def test_readout_part_is_the_gain_of_the_correction():
    backend = pytest.importorskip("qiskit_ibm_runtime.fake_provider").FakeManilaV2()
    fit = qstkit.reconstruct(qstkit.measure(qstkit.circuits.w(3), backend, shots=2000, seed=1))
    raw = qstkit.reconstruct(fit.data.with_readout(None)).fidelity().value
    assert fit.to_dict()["error_budget"]["readout"] == pytest.approx(fit.fidelity().value - raw)


def test_mixed_target_is_rejected():
    with pytest.raises(qstkit.DataError, match="pure target"):
        fit_state(np.eye(2) / 2, 100, 0).estimate_error_budget(np.eye(2) / 2)
