"""The rules by which the fake service fails a job, from IBM's guides and its client's checks."""

from collections import Counter

from qiskit.circuit import Measure
from qiskit_ibm_runtime.utils.utils import is_isa_circuit

MAX_EXECUTIONS, MAX_QUBIT_INSTRUCTIONS = 10_000_000, 26_800_000
COSTS = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "cx": 5, "rzz": 5, "measure": 10, "reset": 17}


def find_violation(program, target):
    """Return why the service rejects a decoded program, or None."""
    instruction_counts = Counter()
    for item in program.items:
        circuits = [item.circuit]
        if "rzz" in item.circuit.count_ops() and not hasattr(item, "samplex"):
            circuits = map(item.circuit.assign_parameters, item.circuit_arguments)
        for circuit in circuits:
            if message := is_isa_circuit(circuit, target):
                return message
        for instruction in item.circuit.data:
            if instruction.name == "if_else":
                if any("if_else" in block.count_ops() for block in instruction.operation.blocks):
                    return "Conditionals may not nest"
            for qubit in instruction.qubits:
                index = item.circuit.find_bit(qubit).index
                instruction_counts[index] += COSTS.get(instruction.name, 0) * item.size()
    if max(instruction_counts.values()) > MAX_QUBIT_INSTRUCTIONS:
        return "Too many low-level instructions"
    if sum(item.size() for item in program.items) * program.shots > MAX_EXECUTIONS:
        return "Too many executions"
    return None


def convert_for_aer(circuit):
    """Return a circuit without delays, and with Aer's measurement in place of IBM's variant."""
    converted = circuit.copy_empty_like()
    for instruction in circuit.data:
        if instruction.name == "measure_2":
            instruction = instruction.replace(operation=Measure())
        if instruction.name != "delay":
            converted.append(instruction, copy=False)
    return converted
