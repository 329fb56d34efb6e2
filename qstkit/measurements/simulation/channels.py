"""A noisy circuit as a list of Pauli transfer matrices.

The index of a Pauli on k qubits has one base-4 digit for each qubit, the first qubit's being the
most significant. A digit is a code of `qstkit.kernels.pauli_codes`: I, X, Z, Y.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Gate
from qiskit.quantum_info import Kraus
from qiskit_aer.noise import NoiseModel, QuantumError

from qstkit.circuits import qiskit_internals as internals
from qstkit.circuits.classical import InexactError
from qstkit.circuits.steps import compute_gate_matrix
from qstkit.kernels import pauli_codes
from qstkit.measurements.simulation.noise import get_instruction_error

type Matrix = NDArray[np.float64]

# The transfer matrix of a gate on this many qubits has 65,536 entries.
_MAX_CHANNEL_QUBITS = 4
_DEPHASING = np.diag([1.0, 0, 1, 0])
#: The Pauli coefficients of |0⟩⟨0|.
ZERO_STATE = np.array([1.0, 0, 1, 0])
_RESET = np.outer(ZERO_STATE, np.eye(4)[0])


class Channel(NamedTuple):
    """A noisy operation.

    Attributes:
        qubits: The k qubits that it acts on.
        matrix: Its transfer matrix ``[output, input]``, shape (4ᵏ, 4ᵏ).
        ideal: That of the same operation without noise.
    """

    qubits: tuple[int, ...]
    matrix: Matrix
    ideal: Matrix


class ChannelConverter:
    """Converts instructions with the errors of a noise model, each of which is converted once."""

    def __init__(self, model: NoiseModel) -> None:
        self.model = model
        self._error_matrices: dict[str, Matrix] = {}
        self._matrices: dict[tuple[str, bytes], Matrix] = {}

    def list_channels(self, circuit: QuantumCircuit, qubits: Sequence[int]) -> list[Channel]:
        """Return the fused channels of ``circuit`` in the backward light cone of ``qubits``.

        Raises:
            InexactError: If an instruction has no transfer matrix, as feed-forward does not.
        """
        live_qubits, channels = set(qubits), []
        for instruction in reversed(internals.apply_noise_passes(self.model, circuit).data):
            indices = tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)
            if instruction.name != "barrier" and not live_qubits.isdisjoint(indices):
                live_qubits.update(indices)
                channels.append(self.convert_instruction(circuit, instruction, indices))
        return fuse_channels(reversed(channels))

    def convert_instruction(
        self, circuit: QuantumCircuit, instruction: CircuitInstruction, qubits: tuple[int, ...]
    ) -> Channel:
        """Return an instruction with its error, which follows a gate and precedes a measurement."""
        matrix = self._compute_matrix(instruction)
        is_noise = instruction.name in ("measure", "kraus", "quantum_channel")
        ideal = np.eye(len(matrix)) if is_noise else matrix
        if (error := get_instruction_error(self.model, circuit, instruction)) is not None:
            noise = self._compute_error_matrix(error)
            matrix = matrix @ noise if instruction.name == "measure" else noise @ matrix
        return Channel(qubits, matrix, ideal)

    def _compute_matrix(self, instruction: CircuitInstruction) -> Matrix:
        name = instruction.name
        if name in ("measure", "reset", "delay"):
            return {"measure": _DEPHASING, "reset": _RESET, "delay": np.eye(4)}[name]
        if len(instruction.qubits) > _MAX_CHANNEL_QUBITS:
            raise InexactError(f"the instruction {name!r} acts on {len(instruction.qubits)} qubits")
        if instruction.is_standard_gate():
            operators = [instruction.matrix]
        elif name == "kraus":
            operators = instruction.params
        elif name == "quantum_channel":
            operators = Kraus(instruction.operation).data
        elif name == "initialize":
            vector = np.array(instruction.params, complex)
            operators = [np.outer(vector, row) for row in np.eye(len(vector))]
        elif isinstance(instruction.operation, Gate):
            operators = [compute_gate_matrix(instruction.operation)]
        else:
            raise InexactError(f"the instruction {name!r} is not a gate or a channel")
        array = np.asarray(operators, complex)
        if (key := (str(array.shape), array.tobytes())) not in self._matrices:
            self._matrices[key] = compute_transfer_matrix(array)
        return self._matrices[key]

    def _compute_error_matrix(self, error: QuantumError) -> Matrix:
        """Return the transfer matrix of an error, ten times faster than its `to_quantumchannel`."""
        if error.id not in self._error_matrices:
            qubits = tuple(range(error.num_qubits))
            total = np.zeros((4 ** len(qubits),) * 2)
            for circuit, probability in zip(error.circuits, error.probabilities, strict=True):
                term = np.eye(len(total))
                for instruction in circuit.data:
                    axes = [circuit.find_bit(qubit).index for qubit in instruction.qubits]
                    term = apply_matrix(self._compute_matrix(instruction), term, axes, len(qubits))
                total += probability * term
            self._error_matrices[error.id] = total
        return self._error_matrices[error.id]


@functools.cache
def get_pauli_basis(k: int) -> NDArray[np.complex128]:
    """Return the Paulis of k qubits, shape (4ᵏ, 2ᵏ, 2ᵏ), as matrices in Qiskit's qubit order."""
    if k == 0:
        return np.ones((1, 1, 1), complex)
    pairs = np.einsum("pab,qcd->pqcadb", get_pauli_basis(k - 1), pauli_codes.MATRICES)
    return pairs.reshape(4**k, 2**k, 2**k)


def compute_transfer_matrix(operators: NDArray[np.complex128]) -> Matrix:
    """Return the transfer matrix of Kraus operators, shape (terms, 2ᵏ, 2ᵏ)."""
    d = operators.shape[-1]
    basis = get_pauli_basis(d.bit_length() - 1)
    images = sum(operator @ basis @ operator.conj().T for operator in operators)
    return (basis.reshape(d * d, -1).conj() @ np.reshape(images, (d * d, -1)).T).real / d


def apply_matrix(matrix: Matrix, array: Matrix, axes: Sequence[int], qubit_count: int) -> Matrix:
    """Apply ``matrix`` to the digits ``axes`` of the first index of ``array``, of size 4ⁿ."""
    if list(axes) == list(range(axes[0], axes[0] + len(axes))):
        return (matrix @ array.reshape(4 ** axes[0], len(matrix), -1)).reshape(array.shape)
    tensor = np.moveaxis(array.reshape((4,) * qubit_count + (-1,)), axes, range(len(axes)))
    tensor = (matrix @ tensor.reshape(len(matrix), -1)).reshape(tensor.shape)
    return np.moveaxis(tensor, range(len(axes)), axes).reshape(array.shape)


def fuse_channels(channels: Iterable[Channel]) -> list[Channel]:
    """Multiply each channel into the previous one, if that acts last on all of its qubits."""
    fused: list[Channel] = []
    last_indices: dict[int, int] = {}
    for channel in channels:
        indices = {last_indices.get(qubit) for qubit in channel.qubits}
        if len(indices) > 1 or (index := indices.pop()) is None:
            last_indices.update(dict.fromkeys(channel.qubits, len(fused)))
            fused.append(channel)
            continue
        qubits, matrix, ideal = fused[index]
        axes = [qubits.index(qubit) for qubit in channel.qubits]
        fused[index] = Channel(
            qubits,
            apply_matrix(channel.matrix, matrix, axes, len(qubits)),
            apply_matrix(channel.ideal, ideal, axes, len(qubits)),
        )
    return fused


def iterate_layers(channels: Iterable[Channel]) -> Iterator[list[Channel]]:
    """Yield the channels in layers of disjoint qubits, each channel as early as possible."""
    depths: dict[int, int] = {}
    layers: dict[int, list[Channel]] = {}
    for channel in channels:
        depth = max(depths.get(qubit, 0) for qubit in channel.qubits)
        depths.update(dict.fromkeys(channel.qubits, depth + 1))
        layers.setdefault(depth, []).append(channel)
    return (layers[depth] for depth in sorted(layers))
