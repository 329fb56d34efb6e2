"""Noisy gates, their counts, and the process analysis of Qiskit Experiments."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from qiskit.quantum_info import Operator, random_unitary

import qstkit
from qstkit.circuits.channels import create_gate_circuit
from qstkit.data import Paulis
from qstkit.data.process.input_states import InputAlphabet
from qstkit.likelihoods import create_likelihood
from qstkit.states import ChannelState

_ALPHABET = InputAlphabet.from_preparations(None)


@dataclass(frozen=True)
class Problem:
    """A gate followed by damping and a rotation of each qubit, and how it is measured.

    Attributes:
        n: The number of qubits.
        gate: The name of the gate; by default a random unitary.
        damping: The amplitude damping of each qubit.
        rotation: The angle of each qubit's rotation about Y.
        letters: The input states.
        row_count: The size of a random subset of the rows; by default all rows.
        shots: The shots of each row.
        calibration: None for perfect preparation and readout. Otherwise they have errors, and the
            data carry their exact "model" or a measured "reference".
    """

    n: int
    gate: str | None = None
    damping: float = 0.0
    rotation: float = 0.0
    letters: str = "01+r"
    row_count: int | None = None
    shots: int = 1000
    calibration: str | None = None

    @functools.cached_property
    def unitary(self) -> np.ndarray:
        """The intended gate."""
        if self.gate is None:
            return random_unitary(2**self.n, seed=1).data
        return Operator(create_gate_circuit(self.gate)).data

    @functools.cached_property
    def error_operators(self) -> np.ndarray:
        """The Kraus operators of the error that follows the gate."""
        cos, sin, rate = np.cos(self.rotation / 2), np.sin(self.rotation / 2), self.damping
        damping = np.array([np.diag([1, (1 - rate) ** 0.5]), [[0, rate**0.5], [0, 0]]])
        return functools.reduce(np.kron, [damping @ [[cos, -sin], [sin, cos]]] * self.n)

    @functools.cached_property
    def channel(self) -> ChannelState:
        """The gate with its errors."""
        return ChannelState.from_kraus_operators(self.error_operators @ self.unitary)

    @property
    def fidelity(self) -> float:
        """The true process fidelity."""
        return self.channel.compute_overlap(ChannelState.from_kraus_operators(self.unitary[None]))

    def sample_counts(self, seed: int) -> qstkit.ProcessCounts:
        """Return the counts of one run."""
        rng, n, base = np.random.default_rng(seed), self.n, len(self.letters)
        total = (3 * base) ** n
        keys = rng.choice(total, self.row_count, replace=False) if self.row_count else range(total)
        digits = np.array(keys)[:, None] // (3 * base) ** np.arange(n) % (3 * base)
        data = self._sample_rows(self.channel, digits, self.shots, rng)
        if self.calibration != "reference":
            return data
        identity = ChannelState.from_kraus_operators(np.eye(2**n, dtype=complex)[None])
        digits = np.arange(3 * base)[:, None].repeat(n, axis=1)
        reference = self._sample_rows(identity, digits, self.shots * 6 ** (n - 1), rng)
        return data.drop_calibration().with_reference(reference)

    def _sample_rows(
        self, channel: ChannelState, digits: np.ndarray, shots: int, rng: np.random.Generator
    ) -> qstkit.ProcessCounts:
        inputs = _ALPHABET.parse_labels(list(self.letters))[digits // 3, 0]
        settings, ones = Paulis.from_codes(digits % 3 + 1), np.ones((len(digits), 2**self.n))
        data = qstkit.ProcessCounts(_ALPHABET, inputs, settings, ones)
        if self.calibration:
            errors = 1 + np.arange(self.n) / 2
            readout = [[[1 - e / 100, e / 40], [e / 100, 1 - e / 40]] for e in errors]
            data = data.with_readout(readout).with_preparation(errors * 0.004)
        table = create_likelihood(data, state_type=ChannelState).predict_probabilities(channel)
        table = table.astype(float).clip(0)
        counts = rng.multinomial(shots, table / table.sum(axis=1, keepdims=True))
        return replace(data, table=counts.astype(np.int32))


def create_process_analysis(counts: qstkit.ProcessCounts, target: np.ndarray) -> Callable[[], Any]:
    """Return a function that runs the default analysis of Qiskit Experiments on ``counts``."""
    from qiskit_experiments.framework import ExperimentData
    from qiskit_experiments.library.tomography import ProcessTomographyAnalysis

    qubits, data = list(range(counts.n)), ExperimentData()
    for label, row in counts.to_dict().items():
        letters, setting = label.split("|")
        metadata = {
            "clbits": qubits,
            "cond_clbits": None,
            "p_idx": ["01+r".index(letter) for letter in letters[::-1]],
            "m_idx": ["ZXY".index(letter) for letter in setting[::-1]],
        }
        data.add_data({"counts": row, "shots": sum(row.values()), "metadata": metadata})
    analysis = ProcessTomographyAnalysis()
    analysis.set_options(
        target=Operator(target), measurement_qubits=qubits, preparation_qubits=qubits
    )
    return lambda: analysis._run_analysis(data)[0]
