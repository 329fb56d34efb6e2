"""Measured processes, against Qiskit's algebra of the same circuits and noise."""

import pytest
from qiskit import QuantumCircuit, quantum_info
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import Kraus, Operator
from qiskit_aer import noise
from qiskit_ibm_runtime.fake_provider import FakeVigoV2

import qstkit
from qstkit import DataError, measure_process, measure_process_fidelity
from tests.support import channels
from tests.support.statistics import passes_chi_square_test

CX = Operator([[1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 0, 0]])
DAMPING = channels.create_damping(0.08).tensor(channels.create_damping(0.02))


def create_noise_model(has_spam=True):
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(noise.QuantumError(DAMPING), "cx")
    if has_spam:
        model.add_all_qubit_quantum_error(noise.depolarizing_error(0.005, 1), "sx")
        model.add_all_qubit_readout_error([[0.98, 0.02], [0.05, 0.95]])
    return model


def create_teleportation(has_corrections=True):
    circuit = QuantumCircuit(3, 2)
    circuit.h(1)
    circuit.cx([1, 0], [2, 1])
    circuit.h(0)
    circuit.measure([0, 1], [0, 1])
    for bit, apply_gate in ((1, circuit.x), (0, circuit.z)) if has_corrections else ():
        with circuit.if_test((bit, 1)):
            apply_gate(2)
    circuit.t(2)
    return circuit


def assert_covers(estimate, expected, max_error):
    assert abs(estimate.value - expected) < 3 * estimate.error < 3 * max_error


@pytest.mark.parametrize(
    ("design", "row_count"),
    [({}, 144), ({"inputs": 6}, 324), ({"pairs": 50}, 50), ({"pairs": ["l+|XY", "-1|ZX"]}, 2)],
)
def test_counts_follow_the_born_rule(design, row_count):
    unitary = quantum_info.random_unitary(4, seed=1)
    counts = measure_process(UnitaryGate(unitary), seed=0, **design)
    expected = channels.compute_probabilities(unitary, counts.list_row_labels())
    assert len(counts) == row_count and counts.reference is None
    assert passes_chi_square_test(counts.table, expected)


def test_reference_removes_preparation_and_readout_errors():
    counts = measure_process("cx", create_noise_model(), shots=20_000, seed=0)
    fit, expected = qstkit.reconstruct(counts), quantum_info.process_fidelity(DAMPING)
    assert_covers(fit.fidelity(), expected, 0.003)
    assert fit.goodness.ok and fit.estimate_raw_fidelity().high < expected - 0.08
    assert measure_process("cx", create_noise_model(False), shots=1).reference is None
    assert not measure_process("cx", create_noise_model(), shots=1, mitigate=False).spam.readout


def test_qubit_order_and_different_inputs_and_outputs():
    circuit = QuantumCircuit(3)
    circuit.unitary(unitary := quantum_info.random_unitary(8, seed=2), range(3))
    fit = qstkit.reconstruct(
        measure_process(circuit, qubits=[2, 0], input_qubits=[1], shots=5000, seed=0)
    )
    operators = unitary.data[:, [0, 2]].reshape(2, 2, 2, 2).transpose(1, 2, 0, 3).reshape(2, 4, 2)
    assert channels.compute_choi_fidelity(fit.to_qiskit(), Kraus(list(operators))) > 0.99
    assert fit.fitted_fidelity() == pytest.approx(fit.fitted_fidelity(operators))


def test_teleportation_is_a_dynamic_circuit():
    counts = measure_process(create_teleportation(), qubits=[2], input_qubits=[0], seed=0)
    fit = qstkit.reconstruct(counts)
    assert fit.fitted_fidelity() == pytest.approx(fit.fitted_fidelity("t"))
    assert fit.fitted_fidelity() > 0.995


def test_postselected_teleportation_is_lossy():
    options = {"qubits": [2], "input_qubits": [0], "postselect": {0: 0, 1: 0}, "seed": 0}
    fit = qstkit.reconstruct(measure_process(create_teleportation(False), shots=8000, **options))
    assert_covers(fit.estimate_success_probability(), 0.25, 0.003)
    assert fit.fitted_fidelity() == pytest.approx(fit.fitted_fidelity("t"))
    assert fit.fitted_fidelity() > 0.99


def test_routed_gate_through_plan_submit_and_collect(tmp_path):
    circuit, backend = QuantumCircuit(2), FakeVigoV2()
    circuit.swap(0, 1)
    circuit.s(0)
    options = {"process": True, "initial_layout": [0, 2], "seed": 0, "shots": 400, "passes": 2}
    plan = qstkit.plan(circuit, backend, **options)
    qstkit.submit(circuit, backend, record=tmp_path / "run.json", **options)
    counts = qstkit.collect(tmp_path / "run.json")
    shots = counts.shots.sum() + counts.reference.shots.sum() + counts.readout.shots[0].sum()
    assert shots == plan.executions and len(counts.passes) == 2
    assert counts.reference_qubits != (0, 1)  # routing moves an input to another physical qubit
    counts.save(tmp_path / "counts.h5")
    fit = qstkit.reconstruct(qstkit.load(tmp_path / "counts.h5"))
    assert 0.85 < fit.fidelity().value < 0.99 and "none detected" in fit.summary()


def test_swap_is_not_optimized_away():
    plan = qstkit.plan("swap", FakeVigoV2(), process=True)
    assert plan.templates[0].preparation.count_ops()["cx"] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": 5}, "inputs must be 4 or 6"),
        ({"pairs": 1000}, "pairs must be between 1 and 324"),
        ({"pairs": ["0|Z"]}, "2 input letters"),
        ({"input_qubits": [2]}, "input_qubits is invalid"),
        ({"circuit": QuantumCircuit(50)}, "measure_process_fidelity"),
    ],
)
def test_invalid_arguments(options, message):
    with pytest.raises(DataError, match=message):
        measure_process(**{"circuit": "cx", **options})


@pytest.mark.parametrize("pair_count", [1, 10])
def test_direct_fidelity_of_a_clifford_layer(pair_count, tmp_path):
    circuit = QuantumCircuit(2 * pair_count)
    circuit.s(range(0, 2 * pair_count, 2))
    circuit.h(range(1, 2 * pair_count, 2))
    circuit.cx(range(0, 2 * pair_count, 2), range(1, 2 * pair_count, 2))
    counts = measure_process_fidelity(circuit, create_noise_model(), shots=2000, pairs=60, seed=0)
    counts.save(tmp_path / "counts.h5")
    expected = quantum_info.process_fidelity(DAMPING) ** pair_count
    assert_covers(qstkit.estimate_fidelity(qstkit.load(tmp_path / "counts.h5")), expected, 0.03)
    assert qstkit.estimate_fidelity(counts.with_readout(None)).high < 0.92 * expected


def test_direct_fidelity_needs_a_unitary_clifford_circuit():
    for circuit in "t", create_teleportation():
        with pytest.raises(DataError, match="unitary Clifford circuit"):
            measure_process_fidelity(circuit)
