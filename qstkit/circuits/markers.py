"""Temporary measurements that mark the measured qubits during transpilation."""

from collections.abc import Sequence

from qiskit import ClassicalRegister, QuantumCircuit

from qstkit.circuits.preparation import Preparation, find_active_qubits
from qstkit.circuits.qiskit_internals import append_unchecked
from qstkit.circuits.variables import lower_variables

REGISTER = "qstkit_bits"


def append_measurements(
    preparation: Preparation, qubit_indices: Sequence[int] | None = None
) -> QuantumCircuit:
    """Return the circuit on the qubits ``qubit_indices``, with a barrier and Z measurements.

    The measurements let the layout pass score readout errors, and mark the final qubits.
    """
    source = lower_variables(preparation.circuit)
    kept_qubits = [source.qubits[index] for index in qubit_indices or range(source.num_qubits)]
    circuit = QuantumCircuit(kept_qubits, ClassicalRegister(len(preparation.qubits), REGISTER))
    if source.num_vars or any(item.clbits or item.name == "store" for item in source.data):
        circuit.add_bits(source.clbits)
        circuit.add_register(*source.cregs)
    for variable in source.iter_declared_vars():
        circuit.add_uninitialized_var(variable)
    for stretch in source.iter_declared_stretches():
        circuit.add_stretch(stretch)
    active = {source.qubits[index] for index in {*find_active_qubits(source), *preparation.qubits}}
    for instruction in source.data:
        if instruction.name == "barrier" and not active.isdisjoint(instruction.qubits):
            circuit.barrier([qubit for qubit in instruction.qubits if qubit in active])
        elif active.issuperset(instruction.qubits):
            append_unchecked(circuit, [instruction])
    circuit.barrier([qubit for qubit in kept_qubits if qubit in active])
    circuit.measure([source.qubits[index] for index in preparation.qubits], circuit.cregs[0])
    return circuit


def remove_measurements(circuit: QuantumCircuit, n: int) -> tuple[QuantumCircuit, tuple[int, ...]]:
    """Undo `append_measurements`, and also return the measured qubits."""
    bits = {bit: index for index, bit in enumerate(circuit.clbits[:n])}
    body = QuantumCircuit(circuit.num_qubits)
    body.add_bits(circuit.clbits[n:])
    body.add_register(*circuit.cregs[1:])
    for variable in circuit.iter_declared_vars():
        body.add_uninitialized_var(variable)
    for stretch in circuit.iter_declared_stretches():
        body.add_stretch(stretch)
    qubit_map, qubits = dict(zip(circuit.qubits, body.qubits, strict=True)), [0] * n
    for instruction in circuit.data:
        if instruction.name == "measure" and instruction.clbits[0] in bits:
            qubits[bits[instruction.clbits[0]]] = circuit.find_bit(instruction.qubits[0]).index
        else:
            mapped_qubits = [qubit_map[qubit] for qubit in instruction.qubits]
            append_unchecked(body, [instruction.replace(qubits=mapped_qubits)])
    return body, tuple(qubits)
