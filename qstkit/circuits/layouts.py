"""The choice of physical qubits for one circuit, or for several that share them."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from qiskit import QuantumCircuit
from qiskit.transpiler import Target

from qstkit.circuits.markers import append_measurements, remove_measurements
from qstkit.circuits.preparation import Preparation, find_active_qubits
from qstkit.errors import DataError
from qstkit.validation import validate_integer


def validate_layout(layout: Sequence[int], circuit: QuantumCircuit, width: int) -> list[int]:
    """Return ``layout`` as one distinct qubit below ``width`` for each qubit of ``circuit``."""
    candidates = layout if np.iterable(layout) else [layout]
    qubits = [
        validate_integer("each of initial_layout", qubit, 0, width - 1) for qubit in candidates
    ]
    if not len(set(qubits)) == len(qubits) == circuit.num_qubits:
        raise DataError(
            f"initial_layout must name {circuit.num_qubits} distinct qubits, one for each of "
            f"the circuit's, got {qubits}"
        )
    return qubits


def has_physical_qubits(preparation: Preparation, target: Target) -> bool:
    """Return whether a circuit is transpiled, or is as wide as the device and has idle qubits."""
    circuit, width = preparation.circuit, target.num_qubits
    if circuit.layout is not None and circuit.num_qubits <= width:
        return True
    return len(find_active_qubits(circuit) | set(preparation.qubits)) < circuit.num_qubits == width


def merge_interactions(preparations: Sequence[Preparation]) -> Preparation:
    """Return the largest circuit, extended by each interaction that only the others have.

    A layout that suits it suits all of them.
    """
    largest = max(preparations, key=lambda item: item.circuit.num_nonlocal_gates())
    merged, known = largest.circuit.copy(), _find_interactions(largest.circuit)
    for preparation in preparations:
        for pair in sorted(_find_interactions(preparation.circuit) - known):
            merged.cz(*pair)
            known.add(pair)
    active = set().union(*(find_active_qubits(item.circuit) for item in preparations))
    for qubit in active - find_active_qubits(merged):
        merged.sx(qubit)
    return Preparation(merged, largest.qubits)


def remove_idle_qubits(preparations: Sequence[Preparation]) -> list[Preparation]:
    """Return the circuits on the qubits that any of them uses or measures, in the same order."""
    used = sorted({q for p in preparations for q in (*find_active_qubits(p.circuit), *p.qubits)})
    results = []
    for preparation in preparations:
        circuit, qubits = remove_measurements(
            append_measurements(preparation, used), len(preparation.qubits)
        )
        results.append(replace(preparation, circuit=circuit, qubits=qubits, source=None))
    return results


def _find_interactions(circuit: QuantumCircuit) -> set[tuple[int, int]]:
    return {
        pair
        for instruction in circuit.data
        if len(instruction.qubits) > 1 and instruction.name != "barrier"
        for pair in itertools.pairwise(
            sorted(circuit.find_bit(qubit).index for qubit in instruction.qubits)
        )
    }
