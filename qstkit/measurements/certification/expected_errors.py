"""The errors that a backend's own figures predict for a template."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.transpiler import Target

from qstkit.circuits.classical import InexactError
from qstkit.circuits.template import Template

_MAX_READOUT_ERROR = 0.499
_MIN_FIDELITY = 1e-6


class ExpectedErrors(NamedTuple):
    """What a run is planned for.

    Attributes:
        readout_errors: The mean error rate of each measured qubit, with its basis change.
        fidelity: The probability that no gate of the preparation has an error.
    """

    readout_errors: NDArray[np.float64]
    fidelity: float


def predict_errors(device: BackendV2, template: Template) -> ExpectedErrors:
    """Return the errors in the noise model of ``device`` or, if it has none, in its target."""
    if getattr(device.options, "noise_model", None) is not None:
        errors, fidelity = _read_noise_model(device, template)
    else:
        errors, fidelity = _read_target(device.target, template)
    return ExpectedErrors(np.clip(errors, 0, _MAX_READOUT_ERROR), max(fidelity, _MIN_FIDELITY))


def _read_target(target: Target, template: Template) -> ExpectedErrors:
    def iterate_errors(circuit: QuantumCircuit) -> Iterator[tuple[tuple[int, ...], float]]:
        for instruction in circuit.data:
            if instruction.name in target:
                qubits = tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)
                yield qubits, getattr(target[instruction.name].get(qubits), "error", None) or 0.0

    contrasts = dict.fromkeys(template.qubits, 1.0)
    for (qubit,), error in iterate_errors(template.measurement):
        contrasts[qubit] *= max(1 - 2 * error, 0)
    # A target holds average gate errors, which are d/(d + 1) times the error probabilities.
    fidelity = math.prod(
        max(1 - error * (1 + 2 ** -len(qubits)), 0)
        for qubits, error in iterate_errors(template.preparation)
    )
    return ExpectedErrors((1 - np.array([*contrasts.values()])) / 2, fidelity)


def _read_noise_model(device: BackendV2, template: Template) -> ExpectedErrors:
    from qstkit.kernels.pauli_codes import Z
    from qstkit.measurements.simulation.channels import ChannelConverter
    from qstkit.measurements.simulation.component_sampler import evaluate_letter_responses
    from qstkit.measurements.simulation.noise import list_joint_readout_channels
    from qstkit.measurements.simulation.responses import compute_response_coefficients

    converter, circuit = ChannelConverter(device.options.noise_model), template.preparation
    responses = evaluate_letter_responses(compute_response_coefficients(converter, template))
    contrasts, fidelity = responses[:, Z, Z], 1.0
    for indices, matrix in list_joint_readout_channels(device, template.qubits):
        signs = 1 - 2 * (np.arange(len(matrix))[:, None] >> np.arange(len(indices)) & 1)
        contrasts[indices] *= np.einsum("oq,op,pq->q", signs, matrix, signs) / len(matrix)
    for instruction in circuit.data:
        with suppress(InexactError):  # barriers and control flow
            qubits = tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)
            _, matrix, ideal = converter.convert_instruction(circuit, instruction, qubits)
            fidelity *= min(float(np.vdot(ideal, matrix) / np.vdot(ideal, ideal)), 1.0)
    return ExpectedErrors((1 - contrasts) / 2, float(fidelity))
