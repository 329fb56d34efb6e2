"""Noisy chains of qubits, simulated in the Pauli basis without the solver's tensors."""

from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit
from qiskit_aer import noise

import qstkit
from qstkit.data.bit_packing import pack_bits
from qstkit.data.design import Design
from qstkit.data.shot_table import ShotTable
from qstkit.kernels.pauli_codes import MATRICES
from qstkit.measurements.simulation.chain import evolve_chain
from qstkit.measurements.simulation.channels import ChannelConverter
from qstkit.measurements.simulation.cost import Workload
from qstkit.measurements.simulation.pauli_train import PauliTrain
from qstkit.states import TensorNetworkState

CALIBRATION_SHOTS = 20_000


def create_brickwork(n: int, layer_count: int, seed: int = 0) -> QuantumCircuit:
    """Return layers of CZ gates between Haar-random rotations."""
    circuit, rng = QuantumCircuit(n), np.random.default_rng(seed)
    for layer in range(layer_count + 1):
        for qubit in range((layer - 1) % 2, n - 1, 2) if layer else ():
            circuit.cz(qubit, qubit + 1)
        for qubit in range(n):
            circuit.u(np.arccos(1 - 2 * rng.random()), *2 * np.pi * rng.random(2), qubit)
    return circuit


def create_ising_quench(n: int, step_count: int = 3) -> QuantumCircuit:
    """Return Trotter steps of the critical transverse-field Ising chain, each of time 0.3."""
    circuit = QuantumCircuit(n)
    for _ in range(step_count):
        circuit.rx(0.6, range(n))
        for qubit in (*range(0, n - 1, 2), *range(1, n - 1, 2)):
            circuit.rzz(0.6, qubit, qubit + 1)
    return circuit


def create_noise_model(depolarizing: float = 0.006, damping: float = 0.002) -> noise.NoiseModel:
    """Return depolarizing noise after each two-qubit gate, then damping of both qubits."""
    model, decay = noise.NoiseModel(), noise.amplitude_damping_error(damping)
    error = noise.depolarizing_error(depolarizing, 2).compose(decay.tensor(decay))
    model.add_all_qubit_quantum_error(error, ["cx", "cz", "rzz"])
    return model


def simulate_train(circuit: QuantumCircuit, model: noise.NoiseModel | None = None) -> PauliTrain:
    """Return the state of a circuit on a line, by default without noise."""
    qubits = range(circuit.num_qubits)
    channels = ChannelConverter(model or noise.NoiseModel()).list_channels(circuit, qubits)
    train = evolve_chain(channels, qubits, Workload())
    assert train is not None
    return train


def convert_to_train(state: TensorNetworkState) -> PauliTrain:
    """Return a fit as a complex train of Pauli values, straight from its documented tensors."""
    pairs = (
        np.einsum("askb,pts,ctkd->acpbd", t, MATRICES, t.conj(), optimize=True)
        for t in state.tensors
    )
    return PauliTrain(tuple(p.reshape(len(p) ** 2, 4, -1) for p in pairs), state.chain)


def compute_overlap(state: TensorNetworkState, truth: PauliTrain) -> float:
    """Return tr ρσ over the larger purity."""

    def contract(first: PauliTrain, second: PauliTrain) -> float:
        environment = np.ones((1, 1))
        for a, b in zip(first.tensors, second.tensors, strict=True):
            environment = np.tensordot(a, np.tensordot(environment, b, 1), ([0, 1], [0, 1])) / 2
        return float(environment[0, 0].real)

    fit = convert_to_train(state.reorder_chain(truth.chain))
    return contract(fit, truth) / max(contract(fit, fit), contract(truth, truth))


@dataclass(frozen=True)
class Case:
    """A target circuit, and the noisy state that is prepared in its place."""

    circuit: QuantumCircuit
    truth: PauliTrain
    fidelity: float

    @classmethod
    def simulate(cls, circuit: QuantumCircuit, prepared: QuantumCircuit | None = None) -> Case:
        """Return the case in which ``prepared``, by default ``circuit``, runs with gate noise."""
        truth = simulate_train(prepared or circuit, create_noise_model())
        return cls(circuit, truth, truth.compute_overlap(simulate_train(circuit)))

    def measure(
        self,
        seed: int,
        design: Design | None = None,
        *,
        setting_count: int = 2000,
        shots: int = 500,
        readout_error: float = 0.0,
    ) -> qstkit.Counts:
        """Return counts of ``design`` or of random settings, with a calibration of finite shots."""
        n, rng = self.circuit.num_qubits, np.random.default_rng([seed, 1])
        design = design or Design(rng.integers(1, 4, (setting_count, n), np.uint8))
        rates = readout_error * rng.uniform([0.3, 0.8], [1.0, 2.0], (n, 2))
        responses = design.compute_axes() * (1 - rates.sum(axis=1))[:, None]
        responses = np.insert(responses, 0, rates[:, 1] - rates[:, 0], axis=2)
        bits = self.truth.sample_bits(responses, shots, rng).reshape(-1, n)
        starts = shots * np.arange(len(design) + 1)
        table = ShotTable(n, design.codes, None, starts, pack_bits(bits), np.ones(len(bits)))
        counts = qstkit.Counts.from_shot_table(table, design=design)
        if not readout_error:
            return counts
        a, b = rng.binomial(CALIBRATION_SHOTS, rates).T / CALIBRATION_SHOTS
        matrices = np.array([[1 - a, b], [a, 1 - b]]).transpose(2, 0, 1)
        return counts.with_readout(matrices, CALIBRATION_SHOTS)
