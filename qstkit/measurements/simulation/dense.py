"""Dense states of a few qubits, measured in any bases."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qstkit import kernels
from qstkit.arrays import iterate_slices
from qstkit.measurements.simulation.channels import ZERO_STATE, Channel, apply_matrix
from qstkit.measurements.simulation.responses import apply_flips

_BLOCK_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class FactorState:
    """The state F F†, with F of shape (2ⁿ, rank)."""

    factor: NDArray[np.complex128]

    def sample_bits(
        self, responses: NDArray[np.float64], shots: int, rng: np.random.Generator
    ) -> NDArray[np.uint8]:
        """Return ``[setting, shot, qubit]`` for the ``responses[setting, qubit, Pauli]``."""
        # A noisy measurement of a qubit is an ideal one along its response, followed by flips.
        operators = np.tensordot(responses[..., 1:], kernels.pauli_codes.MATRICES[1:], 1)
        values, vectors = np.linalg.eigh(operators)
        rotations, parts = vectors[..., ::-1].conj().swapaxes(-1, -2), []
        for block in iterate_slices(len(responses), _BLOCK_CELLS // self.factor.size):
            rows = self.factor.T[:, None].repeat(block.stop - block.start, axis=1)
            amplitudes = kernels.apply_per_qubit(rows, rotations[block])
            parts.append(_sample_outcomes((np.abs(amplitudes) ** 2).sum(axis=0), shots, rng))
        return apply_flips(np.concatenate(parts), responses[..., 0], values[..., 1], rng)


@dataclass(frozen=True, eq=False)
class PauliVectorState:
    """The expectation values of all Paulis, shape (4ⁿ,); qubit 0 is the most significant digit."""

    values: NDArray[np.float64]

    @classmethod
    def from_channels(cls, channels: Sequence[Channel], qubits: Sequence[int]) -> PauliVectorState:
        """Return the state of ``qubits`` after ``channels``."""
        members = sorted({*qubits}.union(*(channel.qubits for channel in channels)))
        values = functools.reduce(np.kron, [ZERO_STATE] * len(members))
        for channel in channels:
            axes = [members.index(qubit) for qubit in channel.qubits]
            values = apply_matrix(channel.matrix, values, axes, len(members))
        tensor = values.reshape((4,) * len(members))
        tensor = np.moveaxis(tensor, [members.index(q) for q in qubits], range(len(qubits)))
        return cls(tensor.reshape(4 ** len(qubits), -1)[:, 0].copy())

    def sample_bits(
        self, responses: NDArray[np.float64], shots: int, rng: np.random.Generator
    ) -> NDArray[np.uint8]:
        """Return ``[setting, shot, qubit]`` for the ``responses[setting, qubit, Pauli]``."""
        effects, parts = (np.eye(4)[0] + responses[:, :, None] * [[1], [-1]]) / 2, []
        for block in iterate_slices(len(responses), _BLOCK_CELLS // self.values.size):
            table = self.values[None, None]  # [setting, outcomes so far, remaining Paulis]
            for qubit in range(responses.shape[1]):
                table = effects[block, qubit, None] @ table.reshape(*table.shape[:2], 4, -1)
                table = table.reshape(len(table), 2 << qubit, -1)
            parts.append(_sample_outcomes(table[..., 0], shots, rng)[..., ::-1])
        return np.concatenate(parts)


def _sample_outcomes(
    weights: NDArray[np.float64], shots: int, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Return independent shots ``[setting, shot, bit]`` from ``weights[setting, outcome]``."""
    setting_count, d = weights.shape
    cumulative, rows = np.maximum(weights, 0).cumsum(axis=1), np.arange(setting_count)[:, None]
    boundaries = (cumulative / cumulative[:, -1:] + rows).ravel()
    cells = boundaries.searchsorted(rng.random((setting_count, shots)) + rows, "right")
    outcomes = np.minimum(cells - rows * d, d - 1).astype("<u4")
    return np.unpackbits(outcomes[..., None].view(np.uint8), -1, d.bit_length() - 1, "little")
