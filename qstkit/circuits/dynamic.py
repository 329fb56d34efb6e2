"""Rewriting of the dynamic-circuit features that simulators or IBM's Sampler do not accept."""

from collections.abc import Container, Iterator

from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import CircuitInstruction, Measure, Operation, Reset
from qiskit.circuit.classical import expr
from qiskit.primitives import DataBin

from qstkit.circuits.rewriting import replace_operations


def iterate_instructions(circuit: QuantumCircuit) -> Iterator[CircuitInstruction]:
    """Yield every instruction, including those in control-flow blocks."""
    for instruction in circuit.data:
        yield instruction
        if instruction.is_control_flow():
            for block in instruction.operation.blocks:
                yield from iterate_instructions(block)


def inline_boxes(circuit: QuantumCircuit) -> QuantumCircuit:
    """Return ``circuit`` with each box replaced by its body between two barriers."""

    def inline_box(instruction: CircuitInstruction) -> QuantumCircuit | None:
        if instruction.name != "box":
            return None
        body = inline_boxes(instruction.operation.body)
        inlined = body.copy_empty_like()
        inlined.barrier()
        inlined.compose(body, inplace=True, inline_captures=True)
        inlined.barrier()
        return inlined

    return replace_operations(circuit, inline_box, atomic_names=("box",))


def standardize_instructions(
    circuit: QuantumCircuit, native_names: Container[str] = (), *, keep_stretches: bool = False
) -> QuantumCircuit:
    """Return ``circuit`` with standard instructions in place of IBM's variants.

    Args:
        circuit: The circuit to rewrite.
        native_names: The variants to keep, such as ``measure_2`` for `MidCircuitMeasure`.
        keep_stretches: Whether to keep the delays whose duration only a scheduler can resolve.
    """

    def standardize_instruction(
        instruction: CircuitInstruction,
    ) -> Operation | QuantumCircuit | None:
        name = instruction.name
        if name == "delay" and isinstance(instruction.params[0], expr.Expr):
            return None if keep_stretches else QuantumCircuit(1)
        if name in native_names or not name.startswith(("measure_", "reset_")):
            return None
        operation = instruction.operation
        if operation.definition is not None or operation.num_qubits != 1:
            return None
        if not name.startswith("measure_reset"):
            return Measure() if operation.num_clbits else Reset()
        replacement = QuantumCircuit(1, 1)
        replacement.measure(0, 0)
        replacement.reset(0)
        return replacement

    return replace_operations(circuit, standardize_instruction)


def list_written_clbits(circuit: QuantumCircuit) -> tuple[int, ...]:
    """Return the indices of the classical bits that a measurement or an assignment can write."""
    written = set()
    for instruction in circuit.data:
        if instruction.is_control_flow():
            blocks = instruction.operation.blocks
            written |= {instruction.clbits[i] for b in blocks for i in list_written_clbits(b)}
        elif instruction.name == "store":
            for variable in expr.iter_vars(instruction.operation.lvalue):
                is_register = isinstance(variable.var, ClassicalRegister)
                written |= set(variable.var if is_register else [variable.var])
        else:
            written.update(instruction.clbits)
    return tuple(index for index, bit in enumerate(circuit.clbits) if bit in written)


def make_clbits_readable(circuit: QuantumCircuit) -> QuantumCircuit:
    """Return ``circuit`` with every classical bit in a register that a Sampler can return.

    A Sampler returns registers only, and cannot decode one named like an attribute of `DataBin`.
    """
    reserved_names = {*dir(DataBin), *dir(DataBin())}
    loose_bits = [bit for bit in circuit.clbits if not circuit.find_bit(bit).registers]
    if not loose_bits and reserved_names.isdisjoint(r.name for r in circuit.cregs):
        return circuit
    readable = QuantumCircuit(circuit.qubits, circuit.clbits)
    readable.add_register(*circuit.qregs)
    for register in circuit.cregs:
        if register.name in reserved_names:
            register = ClassicalRegister(name=f"qstkit_{register.name}", bits=list(register))
        readable.add_register(register)
    if loose_bits:
        readable.add_register(ClassicalRegister(name="qstkit_loose", bits=loose_bits))
    readable.compose(circuit, inplace=True)  # conditions follow their bits to the new registers
    return readable
