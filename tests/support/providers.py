"""A minimal backend of another provider, with r and cz gates and small limits."""

import numpy as np
from qiskit.circuit import Measure, Parameter
from qiskit.circuit.library import CZGate, RGate
from qiskit.providers import BackendV2, JobStatus, Options
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError

from tests.support import dense

READOUT = dense.create_readout_matrices(4)


class MinimalBackend(BackendV2):
    """Four qubits on a line, with perfect gates and `READOUT`. It rejects what exceeds a limit."""

    max_circuits, max_shots, target = 40, 300, None

    def __init__(self):
        super().__init__(name="minimal")
        self.target, self.jobs, self.submitted = Target(num_qubits=4), {}, []
        qubits = {(qubit,): None for qubit in range(4)}
        self.target.add_instruction(RGate(Parameter("theta"), Parameter("phi")), qubits)
        self.target.add_instruction(CZGate(), {(qubit, qubit + 1): None for qubit in range(3)})
        self.target.add_instruction(Measure(), qubits)
        self.noise_model, self.rng = NoiseModel(), np.random.default_rng(0)
        for qubit, matrix in enumerate(READOUT):
            self.noise_model.add_readout_error(ReadoutError(matrix.T), [qubit])

    @classmethod
    def _default_options(cls):
        return Options(shots=100)

    def transform_circuit(self, circuit, shots):
        return circuit

    def run(self, circuits, shots, meas_level=2):
        assert len(circuits) <= (self.max_circuits or np.inf) and shots <= self.max_shots
        for circuit in circuits:
            assert not circuit.parameters
            for item in circuit.data:
                qubits = tuple(circuit.find_bit(qubit).index for qubit in item.qubits)
                assert item.name == "barrier" or self.target.instruction_supported(
                    item.name, qubits
                )
        self.submitted.append(circuits)
        job = AerSimulator().run(
            [self.transform_circuit(circuit, shots) for circuit in circuits],
            shots=shots,
            noise_model=self.noise_model,
            seed_simulator=int(self.rng.integers(2**31)),
        )
        self.jobs[job.job_id()] = job
        return job


class RetrievingBackend(MinimalBackend):
    """It also fetches jobs by ID; `statuses` overrides the status of a job, by its index."""

    def __init__(self):
        super().__init__()
        self.statuses = {}

    def retrieve_job(self, job_id):
        job = self.jobs[job_id]
        job.status = lambda: self.statuses.get(list(self.jobs).index(job_id), JobStatus.DONE)
        return job
