"""Restriction and conversion of the Aer noise model that applies to a circuit."""

from collections.abc import Sequence, Set
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Gate, Operation
from qiskit.circuit.library import UnitaryGate
from qiskit.providers import BackendV2
from qiskit.quantum_info import Kraus
from qiskit.transpiler import Target
from qiskit_aer.noise import NoiseModel

from qstkit.circuits import qiskit_internals as internals
from qstkit.circuits.rewriting import replace_operations
from qstkit.circuits.steps import compute_gate_matrix
from qstkit.data.outcomes import select_bits
from qstkit.measurements.backends import has_qiskit_base_class
from qstkit.measurements.simulation.readout_errors import ReadoutChannel

# The matrix of a gate on this many qubits takes 16 MB.
_MAX_UNITARY_QUBITS = 10

#: The name and the qubits of each instruction.
type Gates = Set[tuple[str, tuple[int, ...]]]


def get_noise_model(backend: Any, qubits: set[int], gates: Gates | None = None) -> NoiseModel:
    """Return the noise of a local backend on some qubits; it may omit all but that of ``gates``."""
    model = getattr(backend.options, "noise_model", None)
    if model is None and not has_qiskit_base_class(backend, "AerBackend"):
        return build_device_noise(backend, qubits, gates)
    return internals.restrict_noise_model(model or NoiseModel(), qubits)


def build_device_noise(backend: Any, qubits: set[int], gates: Gates | None = None) -> NoiseModel:
    """Return the model that Aer builds for a device, but only for some of its qubits."""
    target = backend.target
    restricted_target = Target(
        num_qubits=target.num_qubits, dt=target.dt, qubit_properties=target.qubit_properties
    )
    for name, properties in target.items():
        used_properties = {
            qargs: entry
            for qargs, entry in properties.items()
            if qargs and qubits.issuperset(qargs) and (gates is None or (name, qargs) in gates)
        }
        if used_properties:
            restricted_target.add_instruction(
                target.operation_from_name(name), used_properties, name
            )
    view = SimpleNamespace(
        version=2, target=restricted_target, dt=target.dt, operation_names=list(restricted_target)
    )
    return NoiseModel.from_backend(view)


def has_gate_noise(model: NoiseModel, circuit: QuantumCircuit) -> bool:
    """Return whether a quantum error acts anywhere in a circuit without control flow."""
    return any(
        get_instruction_error(model, circuit, instruction) is not None
        or (instruction.name == "delay" and internals.has_noise_passes(model))
        for instruction in circuit.data
    )


def convert_for_density_matrix(
    model: NoiseModel, circuit: QuantumCircuit, supported_names: Set[str]
) -> QuantumCircuit:
    """Return a circuit without control flow in the instructions of Aer's density-matrix method.

    A measurement becomes the channel that averages over its outcomes. An unsupported gate or
    ``initialize`` becomes a unitary whose label selects the same error of ``model``.
    """

    def convert_instruction(instruction: CircuitInstruction) -> Operation | QuantumCircuit | None:
        if instruction.name == "measure":
            channel = QuantumCircuit(1)
            if (error := get_instruction_error(model, circuit, instruction)) is not None:
                channel.append(Kraus(error), [0])
            channel.append(Kraus([np.diag([1, 0]), np.diag([0, 1])]), [0])
            return channel
        if instruction.name in supported_names or len(instruction.qubits) > _MAX_UNITARY_QUBITS:
            return None
        operation, label = instruction.operation, _get_noise_label(instruction)
        if instruction.name == "initialize":
            return _create_initialization(np.array(operation.params, complex))
        if isinstance(operation, Gate):
            return UnitaryGate(compute_gate_matrix(operation), label, check_input=False)
        return None

    return replace_operations(circuit, convert_instruction)


def _create_initialization(amplitudes: NDArray[np.complex128]) -> QuantumCircuit:
    """Return noiseless resets, then a unitary labelled "initialize" that prepares the state."""
    circuit = QuantumCircuit(len(amplitudes).bit_length() - 1)
    for qubit in circuit.qubits:
        circuit.append(Kraus([np.array([[1, 0], [0, 0]]), np.array([[0, 1], [0, 0]])]), [qubit])
    unitary = np.linalg.qr(amplitudes[:, None], "complete").Q
    circuit.append(UnitaryGate(unitary, "initialize", check_input=False), circuit.qubits)
    return circuit


def list_joint_readout_channels(backend: BackendV2, qubits: Sequence[int]) -> list[ReadoutChannel]:
    """Return the joint readout errors of a backend, on the bits that hold the physical ``qubits``.

    Aer accepts such errors but never applies them, since it measures one qubit at a time. They
    follow the errors of single qubits. A qubit of an error that is not read is taken to be 0.
    """
    model, channels = getattr(backend.options, "noise_model", None), []
    for group in internals.list_joint_readout_qubits(model) if model else ():
        measured = [index for index, qubit in enumerate(group) if qubit in qubits]
        error, states = internals.get_readout_error(model, group), np.arange(2 ** len(group))
        if measured and error is not None:
            selection = np.eye(2 ** len(measured))[select_bits(states, measured)]
            prepared = states & ~sum(1 << index for index in measured) == 0
            matrix = (error.probabilities[prepared] @ selection).T
            channels.append(ReadoutChannel([qubits.index(group[k]) for k in measured], matrix))
    return channels


def compute_readout_matrices(model: NoiseModel, qubits: tuple[int, ...]) -> NDArray[np.float64]:
    """Return the readout errors of single qubits, ``[qubit, observed, prepared]``."""
    errors = (internals.get_readout_error(model, (qubit,)) for qubit in qubits)
    return np.array([np.eye(2) if error is None else error.probabilities.T for error in errors])


def get_instruction_error(model: NoiseModel, circuit: QuantumCircuit, instruction: Any) -> Any:
    """Return the quantum error of an instruction: it follows a gate and precedes a measurement."""
    qubits = tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)
    return internals.get_quantum_error(model, _get_noise_label(instruction), qubits)


def _get_noise_label(instruction: CircuitInstruction) -> str:
    """Return the key under which Aer looks up an error: the label of a gate, or else the name."""
    ignores_label = instruction.name in ("measure", "reset", "initialize")
    return instruction.name if ignores_label else instruction.label or instruction.name
