"""Samplers whose outcomes end with the classical bits that the circuit writes."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import Qubit
from qiskit.providers import BackendV2
from qiskit.quantum_info import Kraus
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from qstkit.circuits.exact import compute_branch_states
from qstkit.circuits.preparation import find_active_qubits
from qstkit.circuits.template import Template
from qstkit.errors import DataError
from qstkit.measurements.simulation import noise
from qstkit.measurements.simulation.aer import (
    AerEngine,
    get_aer_simulator,
    get_job_result,
)
from qstkit.measurements.simulation.channels import ChannelConverter
from qstkit.measurements.simulation.component_sampler import (
    ComponentSampler,
    evaluate_letter_responses,
)
from qstkit.measurements.simulation.cost import Workload, require_simulation_time
from qstkit.measurements.simulation.responses import compute_response_coefficients
from qstkit.measurements.simulation.sources import (
    JointReadoutSampler,
    NoisySampler,
    ShotSampler,
    StateSampler,
)

# The limits on the qubits and the bits together, with and without noise.
_MAX_NOISY_WIDTH, _MAX_IDEAL_WIDTH = 11, 16


class _BitEngine(AerEngine):
    """An engine whose last `clbits` are those of the circuit, which have no basis change."""

    def sample_bits(
        self, angles: NDArray[np.float64], shots: int, rng: np.random.Generator
    ) -> NDArray[np.uint8]:
        return super().sample_bits(angles[:, : self.circuit.num_parameters // 2], shots, rng)


def create_bit_sampler(
    backend: BackendV2, template: Template, clbits: Sequence[int], workload: Workload
) -> ShotSampler:
    """Return a sampler of the measured qubits and ``clbits``, for settings with Z on the bits.

    Raises:
        DataError: If the estimated time exceeds the limit.
    """
    circuit, n = template.preparation, len(template.qubits)
    active = find_active_qubits(template.circuit)
    model = noise.get_noise_model(backend, active)
    channels = noise.list_joint_readout_channels(backend, template.qubits)
    sampler: ShotSampler | None = None
    if workload.is_pauli and model.is_ideal() and n + len(clbits) <= _MAX_IDEAL_WIDTH:
        with suppress(DataError):  # the state is inexact, or too wide to be dense
            sampler = _create_ideal_sampler(template, clbits)
    elif workload.is_pauli and len(active) + len(clbits) <= _MAX_NOISY_WIDTH:
        if not (circuit.has_control_flow_op() or "store" in circuit.count_ops()):
            sampler = _create_noisy_sampler(template, clbits, model)
    if sampler is not None:
        return JointReadoutSampler(sampler, channels) if channels else sampler
    columns = (*range(circuit.num_clbits, circuit.num_clbits + n), *clbits)
    engine = _BitEngine(template.circuit, columns, model, get_aer_simulator(backend))
    require_simulation_time(
        engine.select_method(workload)[1],
        workload,
        f"Aer must run {len(active)} qubits shot by shot to record their classical bits",
        "use fewer qubits",
    )
    return ComponentSampler(
        [], [([*range(len(columns))], engine)], np.zeros((len(columns), 9, 4)), channels
    )


def _create_ideal_sampler(template: Template, clbits: Sequence[int]) -> StateSampler:
    """Return the sampler of the mixture of all branches, each marked by its bits."""
    states = compute_branch_states(template.preparation, template.qubits, clbits)
    markers = np.eye(2 ** len(clbits))
    blocks = [
        np.kron(markers[:, [value]], state.to_matrix(template.qubits))
        for value, state in states.items()
    ]
    return StateSampler(np.ascontiguousarray(np.hstack(blocks), complex))


def _create_noisy_sampler(
    template: Template, clbits: Sequence[int], model: NoiseModel
) -> NoisySampler | None:
    """Return the sampler of a density matrix in which a noiseless ancilla holds each bit.

    Returns None if Aer's density-matrix method lacks one of the instructions.
    """
    simulator, source = AerSimulator(method="density_matrix"), template.preparation
    names = {*simulator.configuration().basis_gates, "barrier", "reset", "kraus", "quantum_channel"}
    ancillas = {source.clbits[clbit]: Qubit() for clbit in clbits}
    circuit = QuantumCircuit([*source.qubits, *ancillas.values()], source.clbits)
    for instruction in source.data:
        circuit.append(instruction)
        if instruction.name == "measure" and instruction.clbits[0] in ancillas:
            qubit = source.find_bit(instruction.qubits[0]).index
            amplitudes = np.sqrt(noise.compute_readout_matrices(model, (qubit,))[0])
            # The ancilla is set to the observed bit, whatever it held.
            operators = np.zeros((2, 2, 2, 4, 4))
            for observed, actual, previous in np.ndindex(2, 2, 2):
                row, column = 2 * observed + actual, 2 * previous + actual
                operators[observed, actual, previous, row, column] = amplitudes[observed, actual]
            targets = [instruction.qubits[0], ancillas[instruction.clbits[0]]]
            circuit.append(Kraus(list(operators.reshape(8, 4, 4))), targets)
    circuit = noise.convert_for_density_matrix(model, circuit, names).copy()
    if not names.issuperset(circuit.count_ops()):
        return None
    circuit.save_density_matrix([*template.qubits, *range(source.num_qubits, circuit.num_qubits)])
    job = simulator.run(circuit, shots=1, noise_model=model)
    state = get_job_result(job).data(0)["density_matrix"].data
    responses = evaluate_letter_responses(
        compute_response_coefficients(ChannelConverter(model), template)
    )
    return NoisySampler(state, np.concatenate([responses, np.tile(np.eye(4), (len(clbits), 1, 1))]))
