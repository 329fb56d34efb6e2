"""Exact simulation of the reduced state of some qubits of a circuit.

Only gates in the backward light cone of those qubits are applied. A qubit is allocated at its first
gate and traced out after its last. A measurement splits the state into one branch for each value of
the classical bits that later instructions read. Nothing is sampled.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import CASE_DEFAULT, Clbit
from qiskit.circuit.classical import expr

from qstkit.circuits.classical import (
    Condition,
    InexactError,
    Values,
    evaluate_assignment,
    evaluate_condition,
)
from qstkit.circuits.dynamic import iterate_instructions
from qstkit.circuits.mixture import Mixture
from qstkit.circuits.steps import Step, flatten_circuit, fuse_gates
from qstkit.errors import DataError
from qstkit.validation import require_memory

# The indices of the classical bits that are 1, and each assigned variable with its value.
_Memory = frozenset[int | tuple[expr.Var, int]]
# The classical memory and the unnormalized state.
_Branch = tuple[_Memory, Mixture]

_MAX_BRANCH_COUNT = 4096
_MAX_LOOP_ITERATIONS = 10_000
_MIN_BRANCH_PROBABILITY = 1e-16
_PROJECTORS = (np.diag([1.0, 0.0]), np.diag([0.0, 1.0]))


def compute_reduced_factor(
    circuit: QuantumCircuit, qubits: Sequence[int]
) -> NDArray[np.complex128]:
    """Return F, shape (2ⁿ, rank), where F F† is the state of ``qubits``, the first as bit 0."""
    return compute_conditional_factors(circuit, qubits, ())[0]


def compute_conditional_factors(
    circuit: QuantumCircuit, qubits: Sequence[int], clbits: Sequence[int]
) -> dict[int, NDArray[np.complex128]]:
    """Return the factor of ``qubits`` for each possible value of ``clbits``, the first as bit 0."""
    return {
        value: np.ascontiguousarray(state.to_matrix(qubits) / np.sqrt(state.trace))
        for value, state in compute_branch_states(circuit, qubits, clbits).items()
    }


def compute_branch_states(
    circuit: QuantumCircuit, qubits: Sequence[int], clbits: Sequence[int]
) -> dict[int, Mixture]:
    """Return the state for each possible value of ``clbits``, whose probability is its trace."""
    branches: Iterable[_Branch] = [(frozenset(), Mixture(np.ones(1, complex)))]
    for step, dead_qubits, dead_bits in _schedule_steps(circuit, qubits, clbits):
        branches = _merge_branches(
            (set_bits - dead_bits, state.trace_out_qubits(dead_qubits))
            for set_bits, state in _apply_steps(branches, [step])
        )
    return dict(
        _merge_branches(
            (
                sum(1 << index for index, bit in enumerate(clbits) if bit in set_bits),
                state.trace_out_qubits(set(state.qubits).difference(qubits)),
            )
            for set_bits, state in branches
        )
    )


def _schedule_steps(
    circuit: QuantumCircuit, qubits: Sequence[int], clbits: Sequence[int]
) -> list[tuple[Step, set[int], frozenset[int]]]:
    """Return the steps in the light cone, with the qubits and the bits dead after each."""
    live_qubits, live_bits = set(qubits), set(clbits)
    schedule, all_bits = [], frozenset(range(circuit.num_clbits))
    # Steps do not list the variables that they use, so with an assignment all of them are kept.
    has_store = any(item.name == "store" for item in iterate_instructions(circuit))
    steps = flatten_circuit(circuit, range(circuit.num_qubits), range(circuit.num_clbits))
    for step in reversed(list(fuse_gates(steps))):
        if has_store or not (
            live_qubits.isdisjoint(step.qubits) and live_bits.isdisjoint(step.clbits)
        ):
            schedule.append((step, set(step.qubits) - live_qubits, all_bits - live_bits))
            live_qubits.update(step.qubits)
            live_bits.update(step.clbits)
    schedule.reverse()
    allocated_qubits, width = set[int](), len(qubits)
    for step, dead_qubits, _ in schedule:
        allocated_qubits.update(step.qubits)
        width = max(width, len(allocated_qubits))
        allocated_qubits -= dead_qubits
    byte_count = 48 * 2.0 ** min(width, 64)
    require_memory(byte_count, f"simulating {width} qubits at once", "use a narrower circuit")
    return schedule


def _apply_steps(branches: Iterable[_Branch], steps: Iterable[Step]) -> Iterable[_Branch]:
    for step in steps:
        branches = _merge_branches(new for old in branches for new in _apply_step(step, *old))
    return branches


def _merge_branches[Key](branches: Iterable[tuple[Key, Mixture]]) -> list[tuple[Key, Mixture]]:
    """Sum the states of the branches that have the same classical bits."""
    groups = defaultdict(list)
    for set_bits, state in branches:
        groups[set_bits].append(state)
    if len(groups) > _MAX_BRANCH_COUNT:
        raise InexactError(f"the circuit's measurements have over {_MAX_BRANCH_COUNT} outcomes")
    return [(set_bits, Mixture.sum_states(states)) for set_bits, states in groups.items()]


def _apply_step(step: Step, set_bits: _Memory, state: Mixture) -> Iterator[_Branch]:
    """Yield the branches that result from applying ``step`` to one branch."""
    if isinstance(step.action, np.ndarray):
        yield set_bits, state.apply_channel([step.action], step.qubits)
        return
    operation = step.action[0]
    if operation.name == "reset":
        yield set_bits, state.trace_out_qubits(step.qubits)
    elif operation.name == "store":
        yield _apply_store(step, set_bits), state
    elif operation.name == "kraus":
        yield set_bits, state.apply_channel(operation.params, step.qubits)
    elif operation.name == "initialize":
        vector = np.array(operation.params, complex).reshape((2,) * len(step.qubits))
        tensor = np.multiply.outer(vector, state.tensor)
        yield set_bits, Mixture(tensor, step.qubits[::-1] + state.qubits)
    elif operation.name == "measure":
        bit = frozenset(step.clbits)
        for projector, new_bits in zip(_PROJECTORS, (set_bits - bit, set_bits | bit), strict=True):
            projected = state.apply_channel([projector], step.qubits)
            if projected.trace > _MIN_BRANCH_PROBABILITY:
                yield new_bits, projected
    else:
        yield from _apply_control_flow(step, set_bits, state)


def _read_values(memory: _Memory, bit_indices: dict[Clbit, int]) -> Values:
    variables = dict(item for item in memory if isinstance(item, tuple))
    return {bit: index in memory for bit, index in bit_indices.items()} | variables


def _apply_store(step: Step, memory: _Memory) -> _Memory:
    """Return the classical memory after an assignment."""
    operation, bit_indices = step.action
    values = _read_values(memory, bit_indices)
    result = evaluate_condition(operation.rvalue, values)
    for target, value in evaluate_assignment(operation.lvalue, result, values).items():
        if isinstance(target, Clbit):
            bit = {bit_indices[target]}
            memory = memory | bit if value else memory - bit
        else:
            memory = memory - {(target, values.get(target, 0))} | {(target, value)}
    return memory


def _apply_control_flow(step: Step, set_bits: _Memory, state: Mixture) -> Iterator[_Branch]:
    """Yield the branches that result from applying ``if``, ``switch`` or ``while`` to one."""
    operation, bit_indices = step.action

    def evaluate_node(node: Condition, set_bits: _Memory) -> int:
        return evaluate_condition(node, _read_values(set_bits, bit_indices))

    def flatten_block(block: QuantumCircuit | None) -> list[Step]:
        return [] if block is None else list(flatten_circuit(block, step.qubits, step.clbits))

    if operation.name == "if_else":
        block = operation.params[0 if evaluate_node(operation.condition, set_bits) else 1]
        yield from _apply_steps([(set_bits, state)], flatten_block(block))
    elif operation.name == "switch_case":
        cases = operation.cases()
        block = cases.get(evaluate_node(operation.target, set_bits), cases.get(CASE_DEFAULT))
        yield from _apply_steps([(set_bits, state)], flatten_block(block))
    else:
        steps, branches = flatten_block(operation.params[0]), [(set_bits, state)]
        for _ in range(_MAX_LOOP_ITERATIONS):
            yield from (b for b in branches if not evaluate_node(operation.condition, b[0]))
            looping = [b for b in branches if evaluate_node(operation.condition, b[0])]
            if not (branches := list(_apply_steps(looping, steps))):
                return
        raise DataError(f"a while loop of the circuit exceeds {_MAX_LOOP_ITERATIONS} iterations")
