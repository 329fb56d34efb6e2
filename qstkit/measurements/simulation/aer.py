"""Circuits that Aer runs setting by setting, and the time that this takes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from qstkit.arrays import iterate_slices
from qstkit.circuits.preparation import find_active_qubits
from qstkit.errors import DataError
from qstkit.measurements.backends import has_qiskit_base_class
from qstkit.measurements.simulation.cost import Workload
from qstkit.measurements.simulation.noise import has_gate_noise

# Shot by shot, each row of a job repeats the random numbers of the row before from shot 2113 on.
MAX_SHOTS_PER_JOB = 2000
MAX_ROWS_PER_JOB = 64
TENSOR_NETWORK_METHODS = ("matrix_product_state", "tensor_network")
# A state vector of this many qubits takes 4 GB.
_MAX_STATE_VECTOR_QUBITS = 28
_STOCHASTIC_INSTRUCTIONS = {"reset", "initialize", "kraus", "quantum_channel"}


@dataclass(frozen=True, eq=False)
class AerEngine:
    """A circuit with a parametrized measurement, and the simulator that runs it.

    Attributes:
        circuit: The instructions of a template's circuit that involve some of its qubits.
        clbits: The classical bit of each measured qubit, in the order of the parameters.
        model: The noise.
        simulator: The simulator, with the user's options.
    """

    circuit: QuantumCircuit
    clbits: tuple[int, ...]
    model: NoiseModel
    simulator: Any

    def select_method(self, workload: Workload) -> tuple[str, float]:
        """Return Aer's method for ``workload``, and its approximate CPU time in seconds."""
        options, bonds = self.simulator.options, _bound_bond_dimensions(self.circuit)
        bonds = np.minimum(bonds, options.matrix_product_state_max_bond_dimension or np.inf)
        gate_seconds = 1e-5 + 2e-9 * float(np.mean(bonds**3))
        train_seconds = self._count_runs(workload) * self.circuit.size() * gate_seconds
        dense_seconds = self.estimate_dense_seconds(workload)
        if options.method in TENSOR_NETWORK_METHODS:
            return options.method, train_seconds
        is_too_wide = len(bonds) > _MAX_STATE_VECTOR_QUBITS
        if options.method == "automatic" and (is_too_wide or train_seconds < dense_seconds / 10):
            return TENSOR_NETWORK_METHODS[0], train_seconds
        return options.method, dense_seconds

    def estimate_dense_seconds(self, workload: Workload) -> float:
        """Return the approximate CPU time with a state vector or, where Aer takes one, a matrix."""
        size = 2.0 ** min(len(find_active_qubits(self.circuit)), 99)
        run_count = self._count_runs(workload)
        if size < workload.shots and run_count > workload.setting_count and not self._is_dynamic:
            size, run_count = size**2, workload.setting_count
        return run_count * self.circuit.size() * (1e-6 + 4e-9 * size)

    @property
    def _is_dynamic(self) -> bool:
        measurement_count = self.circuit.count_ops()["measure"]
        return self.circuit.has_control_flow_op() or measurement_count > len(self.clbits)

    def _count_runs(self, workload: Workload) -> int:
        """Return how often a pure state is simulated: for each shot, or else for each setting."""
        is_stochastic = (
            self._is_dynamic
            or not _STOCHASTIC_INSTRUCTIONS.isdisjoint(self.circuit.count_ops())
            or has_gate_noise(self.model, self.circuit)
        )
        return workload.total_shots if is_stochastic else workload.setting_count

    def sample_bits(
        self, angles: NDArray[np.float64], shots: int, rng: np.random.Generator
    ) -> NDArray[np.uint8]:
        """Return ``[setting, shot, qubit]`` for the template's ``angles[setting, qubit, 2]``."""
        circuit, method = self.circuit, self.select_method(Workload(len(angles), shots))[0]
        columns = angles.reshape(len(angles), -1).T.tolist()
        values = dict(zip(circuit.parameters, columns, strict=True))
        parts = []
        for job_shots, seed in split_shots(shots, rng):
            job = self.simulator.run(
                circuit,
                parameter_binds=[values],
                shots=job_shots,
                noise_model=self.model,
                seed_simulator=seed,
                method=method,
            )
            parts.append([self._unpack_counts(r.data.counts) for r in get_job_result(job).results])
        # Counts are sorted by outcome, which would correlate them with those of other components.
        shuffle = rng.spawn(1)[0].permutation
        return np.array([shuffle(row) for row in np.concatenate(parts, axis=1)])

    def _unpack_counts(self, counts: dict[str, int]) -> NDArray[np.uint8]:
        byte_count = -(-self.circuit.num_clbits // 8)
        data = b"".join(int(key, 16).to_bytes(byte_count, "little") for key in counts)
        packed = np.frombuffer(data, np.uint8).reshape(-1, byte_count)
        bits = np.unpackbits(packed, axis=1, bitorder="little")[:, self.clbits]
        return bits.repeat([*counts.values()], axis=0)


def _bound_bond_dimensions(circuit: QuantumCircuit) -> NDArray[np.float64]:
    """Return an upper bound on the Schmidt rank at each cut of the active qubits, in order."""
    active = sorted(find_active_qubits(circuit))
    sites = {qubit: site for site, qubit in enumerate(active)}
    exponents = np.zeros(len(active))
    for instruction in circuit.data:
        if len(instruction.qubits) > 1 and instruction.name != "barrier":
            touched = [sites[circuit.find_bit(qubit).index] for qubit in instruction.qubits]
            is_controlled = instruction.name in ("cx", "cz", "ecr", "rzz")
            exponents[min(touched) : max(touched)] += 1 if is_controlled else len(touched)
    sizes = np.arange(1, len(active) + 1)
    return 2.0 ** np.minimum(exponents, np.minimum(np.minimum(sizes, sizes[::-1] - 1), 99))


def split_shots(
    shots: int, rng: np.random.Generator, *, is_one_job: bool = False
) -> Iterator[tuple[int, int]]:
    """Yield the shots and an independent simulator seed for each of Aer's jobs."""
    for job in iterate_slices(shots, shots if is_one_job else MAX_SHOTS_PER_JOB):
        yield job.stop - job.start, int(rng.integers(2**62))


def get_aer_simulator(backend: Any) -> Any:
    """Return a simulator with the options of ``backend``, without its noise or basis gates."""
    simulator = AerSimulator()
    if has_qiskit_base_class(backend, "AerSimulator", "QasmSimulator"):
        options = {k: v for k, v in backend.options.items() if k in simulator.options}
        simulator.set_options(**{**options, "noise_model": None})
    return simulator


def get_job_result(job: Any) -> Any:
    """Return the result of one of Aer's jobs, or raise a `DataError` if it failed."""
    try:
        result = job.result()
    except (QiskitError, AttributeError) as error:
        raise DataError(f"Aer cannot simulate the circuit: {error}") from error
    if not result.success:
        raise DataError(f"Aer cannot simulate the circuit: {result.status}")
    return result
