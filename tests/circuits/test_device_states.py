import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import GraphStateGate
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Clifford, Statevector
from qiskit.transpiler import CouplingMap, InstructionProperties
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeSherbrooke

from qstkit import DataError, circuits
from qstkit.circuits.template import is_native


def count_layers(circuit):
    return circuit.depth(lambda instruction: len(instruction.qubits) == 2)


def list_pairs(circuit):
    pairs = (item.qubits for item in circuit.data if len(item.qubits) == 2)
    return [{circuit.find_bit(qubit).index for qubit in pair} for pair in pairs]


@pytest.mark.parametrize("name", circuits.NAMES)
def test_circuit_is_native_and_prepares_the_named_state(name):
    backend = FakeSherbrooke()
    circuit = circuits.create_device_circuit(name, 6, backend, seed=1)
    assert is_native(circuit, backend.target)
    expected = Statevector(circuits.create_named_circuit(name, 6, seed=1)).data
    assert abs(expected.conj() @ circuits.convert_to_factor(circuit)[:, 0]) == pytest.approx(1)


def test_large_states_have_low_depth_and_no_routing():
    backend = FakeFez()
    ghz = circuits.create_device_circuit("ghz", 100, backend)
    assert ghz.count_ops()["cz"] == 99 and count_layers(ghz) <= 30
    assert Clifford(ghz).num_qubits == 156
    assert circuits.create_device_circuit("cluster", 100, backend).count_ops()["cz"] == 99
    assert count_layers(circuits.create_device_circuit("graph", 100, backend)) == 3


def test_faulty_and_poor_components_are_avoided():
    backend = GenericBackendV2(12, coupling_map=CouplingMap.from_grid(3, 4), seed=0)
    backend.target.update_instruction_properties("measure", (5,), InstructionProperties(error=0.2))
    for pair in (0, 1), (1, 0), (0, 4), (4, 0):
        backend.target.update_instruction_properties("cx", pair, InstructionProperties(error=1))
    for name, n in ("cluster", 9), ("ghz", 10), ("graph", 10):
        circuit = circuits.create_device_circuit(name, n, backend)
        assert {0, 5}.isdisjoint(circuit.layout.final_index_layout())
    assert len(list_pairs(circuit)) == 11  # of the grid's 17 couplers, 6 touch qubit 0 or 5
    with pytest.raises(DataError, match=r"needs 12 connected qubits, .* at most 11"):
        circuits.create_device_circuit("ghz", 12, backend)


def test_backend_without_a_coupling_map_gets_the_line():
    assert circuits.create_device_circuit("w", 4, AerSimulator()) == circuits.w(4)
    assert circuits.create_device_circuit("graph", 4, None) == circuits.cluster(4)


def test_graph_state_matches_qiskit():
    edges, adjacency, expected = (
        [(0, 3), (3, 1), (1, 0), (4, 1), (3, 0)],
        np.zeros((6, 6)),
        QuantumCircuit(6),
    )
    for first, second in edges:
        adjacency[first, second] = adjacency[second, first] = 1
    expected.append(GraphStateGate(adjacency), range(6))
    assert Statevector(circuits.create_graph_state(edges, 6)).equiv(Statevector(expected))
    for invalid in [(1, 1)], [3], [(0, 6)], [(0, 1, 1)]:
        with pytest.raises(DataError, match="edges"):
            circuits.create_graph_state(invalid, 6)
