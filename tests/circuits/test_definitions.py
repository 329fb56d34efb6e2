"""The default target is the state that backends prepare, for gates with several meanings."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm3, transpile
from qiskit.circuit import AnnotatedOperation, ControlModifier, Gate, PowerModifier
from qiskit.circuit.library import PauliEvolutionGate, UCGate, XXPlusYYGate
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import (
    DensityMatrix,
    SparsePauliOp,
    Statevector,
    random_unitary,
    state_fidelity,
)
from qiskit.synthesis import QDrift, SuzukiTrotter
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeVigoV2
from scipy.linalg import expm

import qstkit
from qstkit import circuits
from qstkit.circuits.definitions import resolve_definitions
from tests.support import dense


def create_evolution(*labels, **options):
    return PauliEvolutionGate(SparsePauliOp(list(labels)), 1.0, **options)


def embed_gate(gate, name="outer"):
    circuit = QuantumCircuit(gate.num_qubits, name=name)
    circuit.append(gate, circuit.qubits)
    return circuit.to_gate()


class InconsistentGate(Gate):
    def __init__(self):
        super().__init__("inconsistent", 1, [])

    def __array__(self, dtype=None, copy=None):
        return np.eye(2, dtype=dtype)

    def _define(self):
        self.definition = QuantumCircuit(1)
        self.definition.ry(1.3, 0)


GATES = {
    "one qubit": create_evolution("X", "Z"),
    "two qubits": create_evolution("XX", "ZI"),
    "three qubits": create_evolution("XXY", "ZIZ", "IYI", synthesis=SuzukiTrotter(2)),
    "nested": embed_gate(embed_gate(create_evolution("XX", "ZI"), "inner")),
    "controlled": embed_gate(create_evolution("X", "Z")).control(1, annotated=False),
    "annotated": AnnotatedOperation(
        create_evolution("XX", "ZI"), [PowerModifier(2), ControlModifier(1)]
    ),
    "own matrix": InconsistentGate(),
    "up to diagonal": UCGate([random_unitary(2, s).data for s in (1, 2)], up_to_diagonal=True),
}


def create_circuit(gate):
    circuit = circuits.random(3, depth=1, seed=0)
    circuit.append(gate, [2, 0, 1][: gate.num_qubits])
    return circuit


def create_backends():
    weak_noise = NoiseModel()
    weak_noise.add_all_qubit_quantum_error(depolarizing_error(1e-6, 2), "cx")
    device = AerSimulator.from_backend(GenericBackendV2(3, seed=0), noise_model=NoiseModel())
    return [None, AerSimulator(), weak_noise, device]


def assert_backends_prepare_default_target(circuit):
    for backend in create_backends():
        counts = qstkit.measure(circuit, backend, shots=10**6, seed=0)
        vector = circuits.convert_to_factor(counts.circuit)[:, 0]
        assert state_fidelity(vector, circuits.convert_to_factor(circuit)[:, 0]) == pytest.approx(1)
        expected = dense.compute_probabilities(np.outer(vector, vector.conj()), counts.settings)
        assert np.abs(counts.rows() / 10**6 - expected).max() < 0.003


@pytest.mark.parametrize("name", GATES)
def test_target_is_the_state_of_the_transpiled_circuit(name):
    circuit = create_circuit(GATES[name])
    transpiled = transpile(circuit, basis_gates=["u", "cx"], optimization_level=0)
    assert Statevector(transpiled).equiv(circuits.convert_to_factor(circuit)[:, 0])
    assert_backends_prepare_default_target(circuit)


def test_random_product_formula_is_drawn_once():
    gate = create_evolution("XX", "ZI", "YZ", synthesis=QDrift(reps=1))
    assert_backends_prepare_default_target(create_circuit(gate))


@pytest.mark.parametrize("name", ["swap", "unitary", "rzz"])
def test_custom_gate_with_a_reserved_name_acts_as_its_definition(name):
    circuit = create_circuit(embed_gate(circuits.random(2, seed=1).to_gate(), name))
    expected = Statevector(circuit.decompose([name]))
    assert expected.equiv(circuits.convert_to_factor(circuit)[:, 0])
    assert_backends_prepare_default_target(circuit)


def test_exported_standard_gate_stays_native():
    circuit = QuantumCircuit(2)
    circuit.ecr(0, 1)
    circuit.rzx(0.4, 1, 0)
    resolved = resolve_definitions(qasm3.loads(qasm3.dumps(circuit)))
    assert [item.operation for item in resolved.data] == [item.operation for item in circuit.data]


def test_noiseless_evolution_has_fidelity_one_and_is_noisy_on_a_device():
    circuit = QuantumCircuit(2)
    circuit.append(create_evolution("XX", "ZI"), [0, 1])
    fit = qstkit.reconstruct(qstkit.measure(circuit, AerSimulator(), shots=10**5, seed=0))
    assert fit.fidelity().value > 0.998
    exact = expm(-1j * SparsePauliOp(["XX", "ZI"]).to_matrix())[:, 0]
    expected = state_fidelity(Statevector(circuit.decompose()), exact)
    assert expected < 0.9 and fit.fidelity(exact).value == pytest.approx(expected, abs=0.004)
    plan = qstkit.plan(circuit, FakeVigoV2(), optimization_level=0)
    assert {item.label for item in plan.templates[0].preparation.data} == {None}


def test_gates_may_depend_on_the_variable_of_a_for_loop():
    circuit, unrolled = circuits.random(3, depth=1, seed=0), circuits.random(3, depth=1, seed=0)

    def append_gates(output, value):
        output.append(PauliEvolutionGate(SparsePauliOp(["XX", "ZI"]), value), [0, 1])
        output.append(XXPlusYYGate(value), [0, 2])

    with circuit.for_loop(range(1, 3)) as variable:
        append_gates(circuit, variable)
    append_gates(unrolled, 1)
    append_gates(unrolled, 2)
    expected = DensityMatrix(unrolled.decompose()).data
    for backend in (None, AerSimulator()):
        counts = qstkit.measure(circuit, backend, shots=10**6, seed=0)
        probabilities = dense.compute_probabilities(expected, counts.settings)
        assert np.abs(counts.rows() / 10**6 - probabilities).max() < 0.003
