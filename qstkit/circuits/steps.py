"""Conversion of a circuit to a flat sequence of unitary matrices and non-unitary operations."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import Clbit, Instruction, Operation, Reset
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator

from qstkit.circuits.classical import InexactError

_MAX_FUSED_QUBITS = 4


class Step(NamedTuple):
    """An operation on bit indices of the outermost circuit.

    Attributes:
        action: A unitary matrix, or a non-unitary operation with the index of each `Clbit`.
        qubits: The indices of its qubits.
        clbits: The indices of its classical bits.
    """

    action: NDArray[np.complex128] | tuple[Instruction, dict[Clbit, int]]
    qubits: tuple[int, ...]
    clbits: tuple[int, ...] = ()


def flatten_circuit(
    circuit: QuantumCircuit, qubits: Iterable[int], clbits: Iterable[int]
) -> Iterator[Step]:
    """Yield the steps of ``circuit``, whose bits have the indices ``qubits`` and ``clbits``.

    An operation other than a standard gate or a unitary is expanded into its definition.
    """
    indices = dict(zip((*circuit.qubits, *circuit.clbits), (*qubits, *clbits), strict=True))
    for instruction in circuit.data:
        qargs = tuple(indices[qubit] for qubit in instruction.qubits)
        cargs = tuple(indices[clbit] for clbit in instruction.clbits)
        if instruction.is_standard_gate():
            if qargs:
                yield Step(instruction.matrix, qargs)
            continue
        name, operation = instruction.name, instruction.operation
        if name in ("barrier", "delay") or name.startswith("save_"):
            continue
        if name == "initialize":
            yield from _flatten_initialize(operation, qargs)
        elif name == "for_loop":
            values, parameter, body = operation.params
            for value in values:
                bound = body if parameter is None else body.assign_parameters({parameter: value})
                yield from flatten_circuit(bound, qargs, cargs)
        elif name == "box":
            yield from flatten_circuit(operation.body, qargs, cargs)
        elif name == "store":  # it does not list the bits that it uses
            scope = {bit: indices[bit] for bit in circuit.clbits}
            yield Step((operation, scope), (), tuple(scope.values()))
        elif name in ("measure", "reset", "kraus", "if_else", "switch_case", "while_loop"):
            yield Step((operation, dict(zip(instruction.clbits, cargs, strict=True))), qargs, cargs)
        elif name != "unitary" and getattr(operation, "definition", None) is not None:
            yield from flatten_circuit(operation.definition, qargs, cargs)
        else:
            yield Step(compute_gate_matrix(operation), qargs)


def _flatten_initialize(operation: Instruction, qubits: tuple[int, ...]) -> Iterator[Step]:
    """Yield the steps of ``initialize``, whose definition is slow to build for a vector."""
    if len(operation.params) != 2 ** len(qubits):
        yield from flatten_circuit(operation.definition, qubits, ())
        return
    yield from (Step((Reset(), {}), (qubit,)) for qubit in qubits)
    yield Step((operation, {}), qubits)


def compute_gate_matrix(operation: Operation) -> NDArray[np.complex128]:
    """Return the unitary matrix of ``operation``, or raise an `InexactError` if it has none."""
    try:
        return Operator(operation).data
    except QiskitError, TypeError:
        raise InexactError(
            f"the instruction {operation.name!r} cannot be simulated exactly"
        ) from None


def fuse_gates(steps: Iterable[Step]) -> Iterator[Step]:
    """Yield ``steps`` with each one-qubit gate multiplied into the next multi-qubit gate."""
    pending: dict[int, NDArray[np.complex128]] = {}
    for step in steps:
        matrix = step.action
        if isinstance(matrix, tuple) or len(step.qubits) > _MAX_FUSED_QUBITS:
            yield from (Step(pending.pop(q), (q,)) for q in step.qubits if q in pending)
            yield step
        elif len(step.qubits) == 1:
            (qubit,) = step.qubits
            pending[qubit] = matrix @ pending[qubit] if qubit in pending else matrix
        else:
            for index, qubit in enumerate(step.qubits):
                if qubit in pending:
                    columns = matrix.reshape(-1, 2, 2**index)
                    matrix = (pending.pop(qubit).T @ columns).reshape(matrix.shape)
            yield Step(matrix, step.qubits)
    yield from (Step(matrix, (qubit,)) for qubit, matrix in pending.items())
