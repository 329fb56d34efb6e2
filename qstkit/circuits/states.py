"""Circuits for the built-in states. Each uses only nearest-neighbour gates on a line."""

from typing import TYPE_CHECKING

import numpy as np

from qstkit.errors import DataError
from qstkit.validation import Seed, validate_integer

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

NAMES = ("ghz", "ghz-minus", "hadamard", "w", "cluster", "random")

# A circuit may be wider than a fit, since a subset of its qubits can be measured.
_MAX_CIRCUIT_WIDTH = 1000


def ghz(n: int) -> QuantumCircuit:
    """Return a circuit for (|0…0⟩ + |1…1⟩)/√2.

    Args:
        n: The number of qubits, from 1 to 1000.

    Returns:
        The circuit, without measurements.

    Raises:
        DataError: If ``n`` is out of range.
    """
    circuit = _create_empty_circuit(n, "ghz")
    circuit.h(0)
    for qubit in range(n - 1):
        circuit.cx(qubit, qubit + 1)
    return circuit


def ghz_minus(n: int) -> QuantumCircuit:
    """Return a circuit for (|0…0⟩ − |1…1⟩)/√2.

    Args:
        n: The number of qubits, from 1 to 1000.

    Returns:
        The circuit, without measurements.

    Raises:
        DataError: If ``n`` is out of range.
    """
    circuit = ghz(n)
    circuit.name = "ghz-minus"
    circuit.z(0)
    return circuit


def hadamard(n: int) -> QuantumCircuit:
    """Return a circuit for |+…+⟩.

    Args:
        n: The number of qubits, from 1 to 1000.

    Returns:
        The circuit, without measurements.

    Raises:
        DataError: If ``n`` is out of range.
    """
    circuit = _create_empty_circuit(n, "hadamard")
    circuit.h(range(n))
    return circuit


def w(n: int) -> QuantumCircuit:
    """Return a circuit for (|0…01⟩ + |0…10⟩ + … + |10…0⟩)/√n.

    Args:
        n: The number of qubits, from 1 to 1000.

    Returns:
        The circuit, without measurements.

    Raises:
        DataError: If ``n`` is out of range.
    """
    circuit = _create_empty_circuit(n, "w")
    circuit.x(0)
    for qubit in range(n - 1):
        # The next qubit is still |0⟩, so one CX is enough for a controlled rotation.
        angle = np.arcsin((n - qubit) ** -0.5)
        circuit.ry(angle, qubit + 1)
        circuit.cx(qubit, qubit + 1)
        circuit.ry(-angle, qubit + 1)
        circuit.cx(qubit + 1, qubit)
    return circuit


def cluster(n: int) -> QuantumCircuit:
    """Return a circuit for the linear cluster state: |+…+⟩, then CZ between neighbours.

    Args:
        n: The number of qubits, from 1 to 1000.

    Returns:
        The circuit, without measurements.

    Raises:
        DataError: If ``n`` is out of range.
    """
    circuit = hadamard(n)
    circuit.name = "cluster"
    for qubit in (*range(0, n - 1, 2), *range(1, n - 1, 2)):
        circuit.cz(qubit, qubit + 1)
    return circuit


def random(n: int, depth: int | None = None, seed: Seed = None) -> QuantumCircuit:
    """Return a random circuit: a brickwork of CX gates between Haar-random rotations.

    Args:
        n: The number of qubits.
        depth: The number of CX layers. By default ``n``, so that each light cone covers all
            qubits, and at least 6.
        seed: The same seed gives the same circuit.

    Returns:
        The circuit, without measurements.

    Raises:
        DataError: If ``n`` or ``depth`` is out of range.
    """
    circuit = _create_empty_circuit(n, "random")
    layer_count = max(n, 6) if depth is None else validate_integer("depth", depth, 0, 10_000)
    uniform_samples = np.random.default_rng(seed).random((layer_count + 1, n, 3))
    angles = 2 * np.pi * uniform_samples
    angles[..., 0] = np.arccos(1 - 2 * uniform_samples[..., 0])
    for layer, rotations in enumerate(angles.tolist()):
        if layer:
            for qubit in range((layer - 1) % 2 if n > 2 else 0, n - 1, 2):
                circuit.cx(qubit, qubit + 1)
        for qubit, rotation in enumerate(rotations):
            circuit.u(*rotation, qubit)
    return circuit


def create_named_circuit(name: str, n: int, seed: Seed = None) -> QuantumCircuit:
    """Return the circuit of a built-in state.

    Args:
        name: One of `NAMES`.
        n: The number of qubits.
        seed: Used only by ``"random"``.

    Returns:
        The circuit, without measurements.

    Raises:
        DataError: If ``name`` is unknown, or ``n`` is out of range.
    """
    key = normalize_state_name(name)
    if key not in NAMES:
        raise DataError(f"the state must be one of {', '.join(NAMES)}, got {name!r}")
    if key == "random":
        return random(n, seed=seed)
    constructors = {
        "ghz": ghz,
        "ghz-minus": ghz_minus,
        "hadamard": hadamard,
        "w": w,
        "cluster": cluster,
    }
    return constructors[key](n)


def normalize_state_name(name: str) -> str:
    """Return ``name`` as it is spelled in `NAMES`: in lower case, with hyphens."""
    return str(name).lower().replace("_", "-")


def _create_empty_circuit(n: int, name: str) -> QuantumCircuit:
    width = validate_integer("the number of qubits", n, 1, _MAX_CIRCUIT_WIDTH)
    from qiskit import QuantumCircuit

    return QuantumCircuit(width, name=name)
