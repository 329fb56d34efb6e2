"""Conversion of a circuit to a tensor network, and the order of its qubits along the chain."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from qstkit.data.origin import POSTSELECT_KEY
from qstkit.errors import DataError
from qstkit.states.tensor_algebra import Chain, trace_out_sites
from qstkit.states.tensor_network import TensorNetworkState, validate_chain

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

    from qstkit.circuits.steps import Step

# The Kraus operators of the non-unitary instructions on one qubit.
_CHANNELS = {
    "measure": np.array([[[1, 0], [0, 0]], [[0, 0], [0, 1]]], complex),
    "reset": np.array([[[1, 0], [0, 0]], [[0, 1], [0, 0]]], complex),
}
# A circuit that cannot be applied gate by gate is simulated densely up to this size.
_MAX_DENSE_QUBITS = 20


def order_qubits(qubits: Sequence[int], edges: Iterable[Sequence[int]]) -> list[int]:
    """Return an order of ``qubits`` in which the pairs ``edges`` are close to each other.

    The given order is kept unless a depth-first or a Cuthill–McKee order has a smaller sum of
    squared distances.
    """
    from scipy.sparse import csgraph, csr_array

    index = {qubit: i for i, qubit in enumerate(qubits)}
    pairs = np.array([(index[a], index[b]) for a, b in edges if a in index and b in index], int)
    if not len(pairs) or np.abs(np.diff(pairs)).max() <= 1:
        return list(qubits)
    graph = csr_array((np.ones(len(pairs)), pairs.T), (len(qubits),) * 2)
    graph = graph + graph.T
    banded = csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)
    depth_first: dict[int, None] = {}
    for root in banded.tolist():
        if root not in depth_first:
            depth_first |= dict.fromkeys(csgraph.depth_first_order(graph, root)[0].tolist())
    orders = [np.arange(len(qubits)), np.array(list(depth_first)), banded]
    best = min(orders, key=lambda order: (np.diff(np.argsort(order)[pairs]) ** 2).sum())
    return [qubits[i] for i in best]


def find_chain(circuit: QuantumCircuit, qubits: Iterable[int] | None = None) -> tuple[int, ...]:
    """Return the order along a chain in which the gates of ``circuit`` are short.

    A transpiled circuit has its gates on the device's couplers, so the order follows those.

    Args:
        circuit: The circuit.
        qubits: The circuit's qubits that hold the state, as for `convert_to_tensor_network`.

    Returns:
        A permutation of the state's qubits 0, 1, ….
    """
    steps, indices = _list_steps(circuit, qubits)
    return tuple(indices.index(q) for q in _order_wires(steps, indices) if q in indices)


def convert_to_tensor_network(
    circuit: QuantumCircuit, chain: Sequence[int] | None = None, qubits: Iterable[int] | None = None
) -> TensorNetworkState:
    """Return the state that a noiseless run of ``circuit`` prepares, without making it dense.

    Args:
        circuit: The circuit. Its final measurements are dropped. One with feed-forward,
            post-selection or a multi-qubit ``initialize`` is dense, on up to 20 qubits.
        chain: The order of the state's qubits along the chain; by default that of `find_chain`.
        qubits: The indices of the circuit's qubits that hold the state, in order. The default is
            all of them or, for a transpiled circuit, its final layout. The others are traced out.

    Returns:
        The state. Its Kraus dimension is 1 if it is pure and the circuit is unitary.

    Raises:
        DataError: If the state needs a bond dimension above 256, or ``chain`` is invalid.
    """
    from qstkit.circuits.targets import convert_to_factor

    steps, indices = _list_steps(circuit, qubits)
    wires = _order_wires(steps, indices)
    default = [indices.index(wire) for wire in wires if wire in indices]
    order = validate_chain(default if chain is None else chain, len(indices))
    reordered = (indices[qubit] for qubit in order)
    wires = [next(reordered) if wire in indices else wire for wire in wires]
    state = Chain([np.eye(2, 1, dtype=complex).reshape(1, 2, 1, 1)] * len(wires), wires)
    for step in steps:
        if not isinstance(step.action, tuple):
            state.apply_gate(step.action, step.qubits)
        elif (name := step.action[0].name) in _CHANNELS and not circuit.metadata.get(
            POSTSELECT_KEY
        ):
            state.apply_channel(_CHANNELS[name], step.qubits[0])
        elif name == "initialize" and len(step.qubits) == 1:
            vector = np.array(step.action[0].params, complex)
            state.apply_gate(np.outer(vector, [1, 0]), step.qubits)
        elif len(indices) <= _MAX_DENSE_QUBITS:
            return TensorNetworkState.from_factor(convert_to_factor(circuit, None, indices), order)
        else:
            raise DataError(
                f"a circuit with {name!r} has a tensor network only up to {_MAX_DENSE_QUBITS} "
                f"qubits, got {len(indices)}; give the intended state as a unitary circuit"
            )
    tensors = trace_out_sites(state.to_canonical_tensors(), [wire in indices for wire in wires])
    return TensorNetworkState(tensors, order)


def _list_steps(
    circuit: QuantumCircuit, qubits: Iterable[int] | None
) -> tuple[list[Step], tuple[int, ...]]:
    """Return the steps of ``circuit`` without final measurements, and the state's qubits."""
    from qstkit.circuits.preparation import Preparation
    from qstkit.circuits.steps import flatten_circuit, fuse_gates

    preparation = Preparation.from_circuit(circuit, qubits)
    circuit, indices = preparation.circuit, preparation.qubits
    steps = flatten_circuit(circuit, range(circuit.num_qubits), range(circuit.num_clbits))
    return list(fuse_gates(steps)), indices


def _order_wires(steps: list[Step], indices: tuple[int, ...]) -> list[int]:
    """Return the circuit's qubits that are measured or have a step, in the order of a chain."""
    others = {qubit for step in steps for qubit in step.qubits}.difference(indices)
    edges = [pair for step in steps for pair in combinations(step.qubits, 2)]
    return order_qubits([*indices, *sorted(others)], edges)
