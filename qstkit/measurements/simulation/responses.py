"""The noisy measurement of one qubit in any basis.

A response is the vector r for which the mean of the outcome ±1 is r · (1, ⟨X⟩, ⟨Z⟩, ⟨Y⟩). It holds
the noise of the basis change and of the readout.
"""

import numpy as np
from numpy.typing import NDArray

from qstkit.circuits.template import Template
from qstkit.measurements.simulation.channels import ChannelConverter
from qstkit.measurements.simulation.noise import compute_readout_matrices

_GRID = 2 * np.pi * np.array(np.divmod(np.arange(9), 3)).T / 3


def compute_response_coefficients(
    converter: ChannelConverter, template: Template
) -> NDArray[np.float64]:
    """Return the coefficients for `evaluate_responses`, shape (n, 9, 4).

    A response has degree 1 in the sine and the cosine of each of the template's two angles, so its
    values on a 3×3 grid determine it.
    """
    n = len(template.qubits)
    indices = {qubit: index for index, qubit in enumerate(template.qubits)}
    matrices = np.tile(np.eye(4), (n, len(_GRID), 1, 1))
    for point, angles in enumerate(_GRID):
        circuit = template.measurement.assign_parameters(np.tile(angles, n))
        for instruction in circuit.data:
            qubit = circuit.find_bit(instruction.qubits[0]).index
            matrix = converter.convert_instruction(circuit, instruction, (qubit,)).matrix
            matrices[indices[qubit], point] = matrix @ matrices[indices[qubit], point]
    readout = compute_readout_matrices(converter.model, template.qubits)
    signs = (readout[:, 0] - readout[:, 1]) @ [[0.5, 0, 0.5, 0], [0.5, 0, -0.5, 0]]
    return np.linalg.solve(_compute_harmonics(_GRID), np.einsum("qo,qgoi->qgi", signs, matrices))


def evaluate_responses(
    coefficients: NDArray[np.float64], angles: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the responses ``[setting, qubit, Pauli]`` for the angles ``[setting, qubit, 2]``."""
    return (_compute_harmonics(angles).swapaxes(0, 1) @ coefficients).swapaxes(0, 1)


def apply_flips(
    bits: NDArray[np.uint8],
    offsets: NDArray[np.float64],
    contrasts: NDArray[np.float64],
    rng: np.random.Generator,
) -> NDArray[np.uint8]:
    """Return ideal ``bits[setting, shot, qubit]`` after the flips of a noisy measurement.

    The mean of the noisy ±1 is ``offsets + contrasts`` times the ideal ±1. Both have shape
    (settings, qubits).
    """
    if np.abs(contrasts - 1).max() < 1e-12:
        return bits
    base_rates, derivatives = (
        rates[:, None].astype(np.float32) for rates in ((1 - offsets - contrasts) / 2, contrasts)
    )
    return (rng.random(bits.shape, np.float32) < base_rates + derivatives * bits).view(np.uint8)


def _compute_harmonics(angles: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the products of (1, cos, sin) of two angles, shape (..., 9), for shape (..., 2)."""
    terms = np.stack([np.ones_like(angles), np.cos(angles), np.sin(angles)], axis=-1)
    return (terms[..., 0, :, None] * terms[..., 1, None, :]).reshape(*angles.shape[:-1], 9)
