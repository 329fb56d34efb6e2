import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import DensityMatrix, Statevector, partial_trace

from qstkit import DataError, circuits
from qstkit.circuits.matrix_product import convert_to_tensor_network, find_chain


@pytest.mark.parametrize("chain", [None, [3, 0, 5, 1, 4, 2]])
def test_long_range_gates_match_qiskit(chain):
    circuit = random_circuit(6, 6, max_operands=3, seed=1)
    state = convert_to_tensor_network(circuit, chain)
    expected = DensityMatrix(circuit).data
    assert state.kraus_dimension == 1
    np.testing.assert_allclose(state.to_matrix(), expected, atol=1e-10)
    np.testing.assert_allclose(state.reorder_chain(range(6)).to_matrix(), expected, atol=1e-10)
    np.testing.assert_allclose(
        state.reorder_chain(state.chain[::-1]).to_matrix(), expected, atol=1e-10
    )
    assert state.compute_entry(5, 44) == pytest.approx(expected[5, 44])
    assert state.to_low_rank().compute_overlap(state) == pytest.approx(1)


def test_reset_and_unmeasured_qubits_give_a_mixed_state():
    circuit = circuits.random(5, 3, seed=2)
    circuit.reset(2)
    circuit.compose(circuits.random(5, 1, seed=3), inplace=True)
    expected = partial_trace(DensityMatrix(circuit), [0, 2, 4]).reverse_qargs()
    state = convert_to_tensor_network(circuit, qubits=[3, 1])
    np.testing.assert_allclose(state.to_matrix(), expected.data, atol=1e-10)


def test_feed_forward_is_simulated_densely():
    circuit = QuantumCircuit(2, 1)
    circuit.h(0)
    circuit.cx(0, 1)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x([0, 1])
    circuit.ry(0.4, 1)
    expected = Statevector([np.cos(0.2), 0, np.sin(0.2), 0]).to_operator().data
    np.testing.assert_allclose(convert_to_tensor_network(circuit).to_matrix(), expected, atol=1e-10)


def test_chain_follows_the_gates_of_a_permuted_line():
    order = np.random.default_rng(0).permutation(24).tolist()
    circuit = QuantumCircuit(24).compose(circuits.random(24, 2, seed=0), order)
    assert list(find_chain(circuit)) in (order, order[::-1])
    assert convert_to_tensor_network(circuit).bond_dimension == 2


def test_excessive_entanglement_is_rejected():
    with pytest.raises(DataError, match="bond dimension above 256"):
        convert_to_tensor_network(circuits.random(20, 20, seed=0))
