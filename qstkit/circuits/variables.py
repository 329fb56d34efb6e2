"""Replacement of classical variables by classical bits.

Aer cannot run a Boolean variable, and Qiskit cannot translate the gates of a block that captures a
variable. Both handle assignments to bits and registers.
"""

from collections.abc import Iterator, Mapping

from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Store
from qiskit.circuit.classical import expr, types

from qstkit.circuits.dynamic import iterate_instructions


def lower_variables(circuit: QuantumCircuit) -> QuantumCircuit:
    """Return ``circuit`` with one more register for each Boolean or integer variable."""
    variables = [item for item in _iterate_variables(circuit) if _get_width(item)]
    registers = {
        variable: ClassicalRegister(_get_width(variable), f"qstkit_variable_{index}")
        for index, variable in enumerate(variables)
    }
    return _lower_block(circuit, registers) if registers else circuit


def _get_width(variable: expr.Var) -> int:
    return 1 if variable.type.kind is types.Bool else getattr(variable.type, "width", 0)


def _iterate_variables(circuit: QuantumCircuit) -> Iterator[expr.Var]:
    yield from circuit.iter_declared_vars()
    for instruction in iterate_instructions(circuit) if circuit.has_control_flow_op() else ():
        for block in instruction.operation.blocks if instruction.is_control_flow() else ():
            yield from block.iter_declared_vars()


def _lower_block(
    block: QuantumCircuit, registers: Mapping[expr.Var, ClassicalRegister]
) -> QuantumCircuit:
    lowered = block.copy_empty_like(vars_mode="drop")
    lowered.add_register(*registers.values())
    new_bits = lowered.clbits[block.num_clbits :]
    for item in (*block.iter_captured_vars(), *block.iter_captured_stretches()):
        if item not in registers:
            lowered.add_capture(item)
    for variable in block.iter_declared_vars():
        if variable not in registers:
            lowered.add_uninitialized_var(variable)
    for stretch in block.iter_declared_stretches():
        lowered.add_stretch(stretch)
    for instruction in block.data:
        operation, clbits = instruction.operation, instruction.clbits
        if instruction.name == "store":
            sides = operation.lvalue, operation.rvalue
            operation = Store(*(_substitute_variables(side, registers) for side in sides))
        elif instruction.name in ("break_loop", "continue_loop"):
            clbits = (*clbits, *new_bits)
            operation = operation.base_class(operation.num_qubits, len(clbits))
        elif instruction.is_control_flow():
            clbits = (*clbits, *new_bits)
            blocks = [_lower_block(inner, registers) for inner in operation.blocks]
            operation = operation.replace_blocks(blocks)
            for name in ("condition", "target"):
                if isinstance(node := getattr(operation, name, None), expr.Expr):
                    setattr(operation, name, _substitute_variables(node, registers))
        lowered.append(operation, instruction.qubits, clbits, copy=False)
    return lowered


def _substitute_variables(
    node: expr.Expr, registers: Mapping[expr.Var, ClassicalRegister]
) -> expr.Expr:
    if isinstance(node, expr.Var) and node in registers:
        return expr.lift(registers[node][0] if node.type.kind is types.Bool else registers[node])
    if isinstance(node, expr.Unary):
        return expr.Unary(node.op, _substitute_variables(node.operand, registers), node.type)
    if isinstance(node, expr.Cast):
        return expr.Cast(_substitute_variables(node.operand, registers), node.type, node.implicit)
    if isinstance(node, expr.Binary):
        left, right = (_substitute_variables(side, registers) for side in (node.left, node.right))
        return expr.Binary(node.op, left, right, node.type)
    if isinstance(node, expr.Index):
        target, index = (
            _substitute_variables(side, registers) for side in (node.target, node.index)
        )
        if isinstance(index, expr.Value) and isinstance(
            getattr(target, "var", None), ClassicalRegister
        ):
            return expr.lift(target.var[index.value])  # Aer has no indexing
        return expr.Index(target, index, node.type)
    return node
