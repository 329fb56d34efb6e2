"""Conversion of a target to the state model that holds it without a table of 2ⁿ."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from qstkit.circuits.matrix_product import convert_to_tensor_network
from qstkit.circuits.targets import (
    Target,
    convert_to_factor,
    require_qubit_count,
    select_target_qubits,
)
from qstkit.states import LowRankState, StabilizerState, StateModel, TensorNetworkState

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

# A circuit on more qubits is first tried as a tensor network.
_MAX_DENSE_QUBITS = 14


def convert_to_compact_state(
    target: Target, n: int | None = None, qubits: Iterable[int] | None = None
) -> StateModel:
    """Return a stabilizer state, a pure tensor network or, for a mixed target, any state model.

    The arguments and errors are those of `convert_to_factor`, but without its limit on qubits.
    """
    if isinstance(target, StabilizerState | TensorNetworkState):
        state: StateModel = target
    elif hasattr(target, "clifford"):
        state = StabilizerState.from_labels(target.clifford.to_labels(mode="S"))
    elif hasattr(target, "count_ops"):
        state = _convert_circuit(target, n, qubits)
    else:
        state = _compress_factor(LowRankState(convert_to_factor(target, n), 0.0))
    require_qubit_count(len(state.dims), n)
    return state


def _convert_circuit(
    circuit: QuantumCircuit, n: int | None, qubits: Iterable[int] | None
) -> StateModel:
    from qiskit.exceptions import QiskitError
    from qiskit.quantum_info import Clifford

    from qstkit.circuits.preparation import Preparation

    indices = select_target_qubits(circuit, n, qubits)
    stripped = Preparation.from_circuit(circuit, indices[:1]).circuit
    with suppress(QiskitError):
        labels = Clifford(stripped).to_labels(mode="S")
        return StabilizerState.from_labels(labels).select_subsystems(indices)
    if len(indices) > _MAX_DENSE_QUBITS:
        return convert_to_tensor_network(circuit, qubits=indices)
    return _compress_factor(LowRankState(convert_to_factor(circuit, n, indices), 0.0))


def _compress_factor(state: LowRankState) -> StateModel:
    if state.rank > 1:
        return state
    stabilizer = StabilizerState.from_vector(state.factor[:, 0])
    return stabilizer or TensorNetworkState.from_factor(state.factor)
