"""Evaluation of the classical conditions in a dynamic circuit."""

import operator
from collections.abc import Callable, Mapping

from qiskit.circuit import ClassicalRegister, Clbit
from qiskit.circuit.classical import expr, types

from qstkit.errors import DataError

type Condition = Clbit | ClassicalRegister | tuple[Clbit | ClassicalRegister, int] | expr.Expr
#: The value of each classical bit and variable in scope.
type Values = Mapping[Clbit | expr.Var, int]


class InexactError(DataError):
    """The circuit has no exact simulation, and must be simulated shot by shot."""


_BINARY_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "BIT_AND": operator.and_,
    "BIT_OR": operator.or_,
    "BIT_XOR": operator.xor,
    "LOGIC_AND": operator.and_,
    "LOGIC_OR": operator.or_,
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "SHIFT_LEFT": operator.lshift,
    "SHIFT_RIGHT": operator.rshift,
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
}


def evaluate_condition(node: Condition, bits: Values) -> int:
    """Return the value of a bit, a register, a ``(target, value)`` pair or an expression."""
    if isinstance(node, Clbit):
        return int(bits[node])
    if isinstance(node, ClassicalRegister):
        return sum(bits[bit] << index for index, bit in enumerate(node))
    if isinstance(node, tuple):
        return int(evaluate_condition(node[0], bits) == node[1])
    value = _evaluate_expression(node, bits)
    return value % 2**node.type.width if node.type.kind is types.Uint else int(bool(value))


def _evaluate_expression(node: expr.Expr, bits: Values) -> int:
    if isinstance(node, expr.Var):
        return bits.get(node, 0) if node.standalone else evaluate_condition(node.var, bits)
    if isinstance(node, expr.Value) and isinstance(node.value, int):
        return node.value
    if isinstance(node, expr.Cast):
        return evaluate_condition(node.operand, bits)
    if isinstance(node, expr.Index):
        return evaluate_condition(node.target, bits) >> evaluate_condition(node.index, bits) & 1
    if isinstance(node, expr.Unary) and node.op.name.endswith("NOT"):
        operand = evaluate_condition(node.operand, bits)
        return ~operand if node.type.kind is types.Uint else not operand
    if isinstance(node, expr.Binary) and node.op.name in _BINARY_OPERATORS:
        left, right = evaluate_condition(node.left, bits), evaluate_condition(node.right, bits)
        return _BINARY_OPERATORS[node.op.name](left, right)
    raise InexactError(f"the condition {node} cannot be simulated exactly")


def evaluate_assignment(target: expr.Expr, value: int, bits: Values) -> dict[Clbit | expr.Var, int]:
    """Return the new value of each bit or variable that ``target = value`` writes."""
    if isinstance(target, expr.Index):
        mask = 1 << evaluate_condition(target.index, bits)
        others = evaluate_condition(target.target, bits) & ~mask
        return evaluate_assignment(target.target, others | mask * value, bits)
    if target.standalone:
        return {target: value}
    if isinstance(target.var, Clbit):
        return {target.var: value}
    return {bit: value >> index & 1 for index, bit in enumerate(target.var)}
