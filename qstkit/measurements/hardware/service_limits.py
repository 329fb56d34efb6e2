"""The rules by which IBM's service rejects a job, which its client does not check."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit

from qstkit.circuits.dynamic import iterate_instructions
from qstkit.errors import DataError
from qstkit.storage import Record

MAX_JOB_EXECUTIONS = 10_000_000
#: The low-level instructions on each qubit, summed over the circuits of a job.
MAX_QUBIT_INSTRUCTIONS = 26_800_000
_MAX_TAGS, _OWN_TAG_COUNT = 8, 2
# These approximate the service's count. Any other gate counts as sx, or as cz on two qubits.
_INSTRUCTION_COSTS = {"rz": 1, "delay": 1, "measure": 10, "reset": 17, "barrier": 0}
_ONE_QUBIT_COST, _TWO_QUBIT_COST, _INITIALIZATION_COST = 2, 5, 50
_CONDITIONALS = ("if_else", "switch_case")


def require_service_rules(circuits: Sequence[QuantumCircuit], options: Record) -> None:
    """Raise `DataError` if the service would reject transpiled ``circuits`` with ``options``."""
    tags = options.get("environment", {}).get("job_tags", ())
    if len(tags) > _MAX_TAGS - _OWN_TAG_COUNT:
        raise DataError(
            f"options.environment.job_tags may hold {_MAX_TAGS - _OWN_TAG_COUNT} tags, since a job "
            f"takes {_MAX_TAGS} and the run record needs {_OWN_TAG_COUNT}, got {len(tags)}"
        )
    twirling = options.get("twirling", {})
    has_clifford_twirling = twirling.get("enable_gates") and twirling.get("group") != "local_pauli"
    for circuit in circuits:
        if _has_nested_conditional(circuit):
            raise DataError(
                "IBM's service does not run nested conditionals; join the conditions with "
                "expr.logic_and, in if_test blocks that follow each other"
            )
        if has_clifford_twirling and "rzz" in circuit.count_ops():
            raise DataError(
                "the Sampler cannot twirl rzz gates with this group; disable "
                "options.twirling.enable_gates, set its group to 'local_pauli', or "
                "open the backend with use_fractional_gates=False"
            )


def count_max_circuits(circuits: Sequence[QuantumCircuit]) -> int:
    """Return how many of the largest of ``circuits`` fit into a job's limit on instructions.

    Raises:
        DataError: If a single circuit exceeds it.
    """
    costs = max(map(_count_qubit_instructions, circuits), key=np.max) + _INITIALIZATION_COST
    if costs.max() > MAX_QUBIT_INSTRUCTIONS:
        raise DataError(
            f"the circuit needs {costs.max():,} low-level instructions on qubit {costs.argmax()}, "
            f"but IBM's service allows {MAX_QUBIT_INSTRUCTIONS:,}; use a shorter circuit"
        )
    return int(MAX_QUBIT_INSTRUCTIONS // costs.max())


def _count_qubit_instructions(circuit: QuantumCircuit) -> NDArray[np.int64]:
    indices = {qubit: index for index, qubit in enumerate(circuit.qubits)}
    costs = [0] * len(indices)
    for instruction in circuit.data:
        qubits = instruction.qubits
        if instruction.is_control_flow():
            blocks = instruction.operation.blocks
            cost = np.sum([*map(_count_qubit_instructions, blocks)], axis=0).tolist()
        else:
            default = _ONE_QUBIT_COST if len(qubits) == 1 else _TWO_QUBIT_COST
            cost = [_INSTRUCTION_COSTS.get(instruction.name.split("_")[0], default)] * len(qubits)
        for qubit, amount in zip(qubits, cost, strict=True):
            costs[indices[qubit]] += amount
    return np.array(costs, np.int64)


def _has_nested_conditional(circuit: QuantumCircuit) -> bool:
    return circuit.has_control_flow_op() and any(
        inner.name in _CONDITIONALS
        for outer in iterate_instructions(circuit)
        if outer.name in _CONDITIONALS
        for block in outer.operation.blocks
        for inner in iterate_instructions(block)
    )
