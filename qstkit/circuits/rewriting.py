"""Replacement of operations in a circuit, including those in control-flow blocks."""

from collections.abc import Callable, Container, Set

from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Gate, Instruction, Operation
from qiskit.circuit.library import UnitaryGate

from qstkit.circuits.qiskit_internals import append_unchecked
from qstkit.circuits.steps import compute_gate_matrix

# Returns a new operation, a circuit to inline, or None to keep the instruction.
Replacer = Callable[[CircuitInstruction], Operation | QuantumCircuit | None]


def replace_operations(
    circuit: QuantumCircuit, replacer: Replacer, atomic_names: Container[str] = ()
) -> QuantumCircuit:
    """Apply ``replacer`` to each instruction; return ``circuit`` itself if it replaces none.

    It gets the contents of a control-flow instruction, unless its name is in ``atomic_names``.
    """
    replacements = [
        _replace_in_blocks(instruction, replacer, atomic_names)
        if instruction.is_control_flow() and instruction.name not in atomic_names
        else replacer(instruction)
        for instruction in circuit.data
    ]
    if all(replacement is None for replacement in replacements):
        return circuit
    result = circuit.copy_empty_like()
    for instruction, replacement in zip(circuit.data, replacements, strict=True):
        if isinstance(replacement, QuantumCircuit):
            clbits = instruction.clbits[: replacement.num_clbits]
            result.compose(
                replacement, instruction.qubits, clbits, inplace=True, inline_captures=True
            )
        elif replacement is None:
            append_unchecked(result, [instruction])
        else:
            result.append(replacement, instruction.qubits, instruction.clbits, copy=False)
    return result


def _replace_in_blocks(
    instruction: CircuitInstruction, replacer: Replacer, atomic_names: Container[str]
) -> Operation | None:
    blocks = instruction.operation.blocks
    replaced = [replace_operations(block, replacer, atomic_names) for block in blocks]
    if all(new is old for new, old in zip(replaced, blocks, strict=True)):
        return None
    return instruction.operation.replace_blocks(replaced)


def is_custom_operation(operation: Operation) -> bool:
    """Return whether only its definition, and not its class, determines what ``operation`` does."""
    base_class = getattr(operation, "base_class", type(operation))
    is_user_gate = isinstance(operation, Gate) and not base_class.__module__.startswith(
        ("qiskit.circuit.library", "qiskit_aer", "qiskit_ibm_runtime")
    )
    return (is_user_gate or base_class is Instruction) and operation.definition is not None


def expand_for_aer(
    circuit: QuantumCircuit, supported_names: Set[str], noisy_labels: Set[str]
) -> QuantumCircuit:
    """Return ``circuit`` in Aer's instructions, with the same labels on those it already has.

    Qiskit's transpiler would copy the label of a gate to every gate of its decomposition.

    Args:
        circuit: The circuit to expand.
        supported_names: The instructions that Aer runs. They are kept.
        noisy_labels: The names and labels for which the noise model has an error. An unsupported
            gate with one of them, or a standard gate, becomes a unitary with that label. Any other
            instruction becomes its definition.
    """

    def expand_instruction(instruction: CircuitInstruction) -> Operation | QuantumCircuit | None:
        is_supported = instruction.name in supported_names
        if is_supported and instruction.is_standard_gate():
            return None
        operation, label = instruction.operation, instruction.label or instruction.name
        if instruction.name == "initialize" and not _has_amplitudes(operation):
            return operation.definition.decompose()  # as Aer does
        is_atomic = label in noisy_labels or (
            instruction.is_standard_gate() and bool(instruction.qubits)
        )
        if is_supported and not is_custom_operation(operation):
            return None
        has_matrix = isinstance(operation, Gate) and not operation.is_parameterized()
        if is_atomic and has_matrix and "unitary" in supported_names:
            return UnitaryGate(compute_gate_matrix(operation), label, check_input=False)
        definition = getattr(operation, "definition", None)
        return None if definition is None else replace_operations(definition, expand_instruction)

    return replace_operations(circuit, expand_instruction)


def _has_amplitudes(initialize: Instruction) -> bool:
    return len(initialize.params) == 2**initialize.num_qubits
