"""Clifford circuits with Pauli noise, on Stim."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import stim
from numpy.typing import NDArray

from qstkit.kernels.pauli_codes import LETTERS, X, Y
from qstkit.measurements.simulation.channels import Channel
from qstkit.measurements.simulation.cost import Workload
from qstkit.measurements.simulation.responses import apply_flips

_TOLERANCE = 1e-9
# [error, Pauli]: whether two letters commute, with the errors in Stim's order I, X, Y, Z.
_SIGNS = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, -1, 1], [1, -1, 1, -1]])


@dataclass(frozen=True, eq=False)
class CliffordState:
    """A stabilizer state under Pauli errors, sampled by Pauli frames that all settings share.

    Attributes:
        circuit: The noisy circuit, whose first ``n`` qubits are measured.
        n: The number of measured qubits.
        is_twirled: Whether other noise was replaced by the Pauli channel of the same fidelity.
    """

    circuit: stim.Circuit
    n: int
    is_twirled: bool

    @classmethod
    def from_channels(
        cls, channels: Sequence[Channel], qubits: Sequence[int]
    ) -> CliffordState | None:
        """Return the state of ``qubits``, or None unless every gate is a Clifford gate."""
        indices = {qubit: index for index, qubit in enumerate(qubits)}
        lines, is_twirled = [], False
        for channel in channels:
            rounded = np.rint(channel.ideal).astype(np.int8)
            is_permutation = (np.abs(rounded).sum(axis=0) == 1).all()
            if not is_permutation or np.abs(channel.ideal - rounded).max() > _TOLERANCE:
                return None
            if (k := len(channel.qubits)) > 2:
                return None
            targets = [indices.setdefault(qubit, len(indices)) for qubit in channel.qubits]
            for name, gate_qubits in _decompose_clifford(rounded.tobytes(), k):
                lines.append(f"{name} {' '.join(str(targets[q]) for q in gate_qubits)}")
            noise = channel.matrix @ channel.ideal.T
            is_twirled |= bool(np.abs(noise - np.diag(noise.diagonal())).max() > _TOLERANCE)
            signs = functools.reduce(np.kron, [_SIGNS] * k)
            probabilities = np.maximum(signs[1:] @ noise.diagonal() / 4**k, 0).round(15)
            if probabilities.sum() > _TOLERANCE:
                arguments = ",".join(map(str, probabilities.tolist()))
                lines.append(f"PAULI_CHANNEL_{k}({arguments}) {' '.join(map(str, targets))}")
        reset = f"R {' '.join(map(str, indices.values()))}"
        return cls(stim.Circuit("\n".join([reset, *lines])), len(qubits), is_twirled)

    def estimate_seconds(self, workload: Workload) -> float:
        """Return the approximate CPU time of sampling ``workload``."""
        width = self.circuit.num_qubits
        setting_seconds = 5e-5 + 1e-6 * width + 1e-8 * width**2 + 1e-11 * width**3
        shot_seconds = 1e-8 * width + 2e-10 * len(self.circuit)
        return workload.setting_count * setting_seconds + workload.total_shots * shot_seconds

    @functools.cached_property
    def _ideal_simulator(self) -> stim.TableauSimulator:
        simulator = stim.TableauSimulator()
        simulator.do(self.circuit.without_noise())
        return simulator

    def sample_bits(
        self, responses: NDArray[np.float64], shots: int, rng: np.random.Generator
    ) -> NDArray[np.uint8]:
        """Return ``[setting, shot, qubit]`` for the ``responses`` of Pauli measurements."""
        codes = 1 + np.abs(responses[..., 1:]).argmax(axis=-1).astype(np.uint8)
        references = np.array([self._sample_reference(row, rng) for row in codes], np.uint8)
        shot_count = len(codes) * shots
        simulator = stim.FlipSimulator(
            # A multiple of every vector width makes a seed's shots the same on all processors.
            batch_size=-(-shot_count // 256) * 256,
            seed=int(rng.integers(2**62)),
        )
        simulator.do(self.circuit)
        frames = simulator.to_numpy(
            bit_packed=True, transpose=True, output_xs=True, output_zs=True
        )[:2]
        x, z = (
            np.unpackbits(frame[:shot_count], 1, self.n, "little").reshape(-1, shots, self.n)
            for frame in frames
        )
        bits = references[:, None] ^ x & (codes >> 1)[:, None] ^ z & (codes & 1)[:, None]
        contrasts = np.take_along_axis(responses, codes[..., None], -1)[..., 0]
        return apply_flips(bits.astype(np.uint8, copy=False), responses[..., 0], contrasts, rng)

    def _sample_reference(self, codes: NDArray[np.uint8], rng: np.random.Generator) -> list[bool]:
        """Return one noiseless shot; the frames randomize it over all the others."""
        simulator = self._ideal_simulator.copy(seed=int(rng.integers(2**62)))
        simulator.h(*np.flatnonzero(codes == X).tolist())
        simulator.h_yz(*np.flatnonzero(codes == Y).tolist())
        return simulator.measure_many(*range(self.n))


@functools.cache
def _decompose_clifford(matrix_bytes: bytes, k: int) -> list[tuple[str, list[int]]]:
    """Return Stim's gates, with their qubits, for the int8 transfer matrix of a Clifford gate."""
    matrix = np.frombuffer(matrix_bytes, np.int8).reshape(4**k, 4**k)

    def get_image(letter: str, qubit: int) -> stim.PauliString:
        column = matrix[:, LETTERS.index(letter) * 4 ** (k - 1 - qubit)]
        row = np.abs(column).argmax()
        letters = "".join(LETTERS[digit] for digit in np.unravel_index(row, (4,) * k))
        return stim.PauliString(letters) * int(column[row])

    xs, zs = ([get_image(letter, qubit) for qubit in range(k)] for letter in "XZ")
    circuit = stim.Tableau.from_conjugated_generators(xs=xs, zs=zs).to_circuit()
    return [(gate.name, [target.value for target in gate.targets_copy()]) for gate in circuit]
