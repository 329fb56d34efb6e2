"""The template of a process, whose parameters prepare the input states."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qstkit.arrays import find_distinct_rows
from qstkit.circuits.channels import create_gate_circuit, get_input_qubits
from qstkit.circuits.preparation import Preparation
from qstkit.data.settings import Settings
from qstkit.errors import DataError
from qstkit.measurements.backends import has_qiskit_base_class, resolve_device
from qstkit.measurements.manifest import Manifest
from qstkit.measurements.process.design import ALPHABET, Codes
from qstkit.measurements.request import Request, encode_circuit
from qstkit.storage import Record
from qstkit.validation import validate_integer

# (a, b) of sx rz(a) sx rz(b), which takes |0⟩ to each of the letters 0 1 + - r l.
_INPUT_ANGLES = np.pi * np.array([[1, 0], [0, 0], [-0.5, 1], [-0.5, 0], [-0.5, -0.5], [-0.5, 0.5]])
_SPAM_INSTRUCTIONS = {"sx", "rz", "measure"}
_MAX_SHOTS = 10**9


def resolve_process(
    process: Any,
    qubits: Iterable[int] | None,
    input_qubits: Iterable[int] | None,
    postselect: Mapping[int, int] | None,
) -> tuple[Preparation, tuple[int, ...]]:
    """Return the validated circuit with its output qubits, and its input qubits."""
    circuit = create_gate_circuit(process) if isinstance(process, str) else process
    if not isinstance(circuit, QuantumCircuit) and has_qiskit_base_class(
        circuit, "Instruction", "BaseOperator"
    ):
        instruction = circuit.to_instruction() if hasattr(circuit, "to_instruction") else circuit
        circuit = QuantumCircuit(instruction.num_qubits, name=instruction.name)
        circuit.append(instruction, circuit.qubits)
    preparation = Preparation.from_circuit(circuit, qubits, postselect=postselect)
    if input_qubits is None:
        return preparation, get_input_qubits(circuit) if qubits is None else preparation.qubits
    try:
        return preparation, Preparation.from_circuit(circuit, input_qubits).qubits
    except DataError as error:
        raise DataError(f"input_qubits is invalid: {error}") from None


def prepend_input_layer(
    preparation: Preparation, input_qubits: Sequence[int], name: str = "input"
) -> Preparation:
    """Return ``preparation`` after gates whose parameters are `get_input_angles`."""
    angles = ParameterVector(name, 2 * len(input_qubits))

    def prepend_gates(circuit: QuantumCircuit) -> QuantumCircuit:
        result = circuit.copy_empty_like()
        for index, angle in enumerate(angles):
            result.sx(input_qubits[index // 2])
            result.rz(angle, input_qubits[index // 2])
        result.barrier(*input_qubits)  # so that the transpiler merges no gate of the process
        result.data.extend(circuit.data)
        return result

    source = None if preparation.source is None else prepend_gates(preparation.source)
    return replace(preparation, circuit=prepend_gates(preparation.circuit), source=source)


def get_input_angles(letters: Codes) -> Any:
    """Return the parameter values, shape (rows, 2·n_in), of the letters ``[row, qubit]``."""
    return _INPUT_ANGLES[letters].reshape(len(letters), -1)


def needs_reference(backend: Any, mitigate: bool | None) -> bool:
    """Return ``mitigate`` or, if that is None, whether preparation or readout can have errors."""
    if mitigate is not None or backend is None:
        return bool(mitigate)
    if not has_qiskit_base_class(device := resolve_device(backend), "AerBackend"):
        return True
    model = device.options.noise_model
    return model is not None and not _SPAM_INSTRUCTIONS.isdisjoint(model.noise_instructions)


def assemble_request(
    preparation: Preparation,
    input_qubits: tuple[int, ...],
    parts: Sequence[tuple[Codes, Codes]],
    shots: int,
    mitigate: bool | None,
    output: Record,
) -> Request:
    """Return the request that measures each row of ``parts``.

    Args:
        preparation: The process and its output qubits.
        input_qubits: Its input qubits.
        parts: The letters and the settings of the process's rows, and those of any reference.
        shots: The shots of each row.
        mitigate: Whether to calibrate the readout as well; None for wherever it has errors.
        output: The kind of result and its values, to which the letters of each point are added.
    """
    n, labels, point_indices = len(preparation.qubits), list[str](), []
    identity = Preparation(QuantumCircuit(n, name="reference"), tuple(range(n)))
    layered = [
        prepend_input_layer(preparation, input_qubits),
        prepend_input_layer(identity, range(n), "reference"),
    ][: len(parts)]
    names = [[parameter.name for parameter in item.circuit.parameters] for item in layered]
    circuit_indices, blocks = list[int](), []
    for index, (letters, _) in enumerate(parts):
        first, inverse = find_distinct_rows(letters)
        point_indices.append(len(labels) + inverse)
        labels += ALPHABET.format_labels(letters[first])
        circuit_indices += [index] * len(first)
        padding = sum(map(len, names[:index])), sum(map(len, names[index + 1 :]))
        blocks.append(np.pad(get_input_angles(letters[first]), ((0, 0), padding)))
    first, setting_indices = find_distinct_rows(codes := np.concatenate([c for _, c in parts]))
    manifest = Manifest(
        Settings(codes[first]),
        np.column_stack([np.concatenate(point_indices), setting_indices]),
        np.array(circuit_indices),
        tuple(name for group in names for name in group),
        np.concatenate(blocks),
        tuple(tuple(item.postselect) for item in layered),
        preparation.postselect,
        {
            **output,
            "inputs": labels,
            "parts": circuit_indices,
            "input_qubits": list(input_qubits),
            "output_qubits": list(preparation.qubits),
            "qpy": encode_circuit(preparation.native_circuit),
        },
    )
    shots = validate_integer("shots", shots, 1, _MAX_SHOTS)
    references = tuple(range(1, len(parts)))
    return Request(tuple(layered), manifest, shots, mitigate, reference_indices=references)
