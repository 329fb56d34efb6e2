import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.primitives import BackendSamplerV2, BaseSamplerV2, StatevectorSampler
from qiskit.providers import JobStatus
from qiskit.quantum_info import DensityMatrix
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import Sampler

import qstkit
from qstkit import circuits
from qstkit.measurements import RunError, RunTimeoutError
from tests.support import dense, providers

CIRCUIT = circuits.random(2, seed=7)
ARGUMENTS = {"shots": 1200, "passes": 2, "seed": 0, "record": "run.json"}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class CustomSampler(BaseSamplerV2):
    def __init__(self, inner, backend=None):
        self.inner, self.backend = inner, backend

    def run(self, pubs, *, shots=None):
        return self.inner.run(pubs, shots=shots)


def assert_counts_complete(counts, has_readout_error=True):
    errors = providers.READOUT[list(counts.origin.physical_qubits)] if has_readout_error else None
    expected = dense.compute_probabilities(DensityMatrix(CIRCUIT).data, counts.settings, errors)
    assert counts.complete and (counts.shots == 1200).all()
    assert np.allclose(counts.rows() / 1200, expected, atol=0.05)
    assert errors is None or np.allclose(counts.readout.matrices, errors, atol=0.015)


@pytest.mark.parametrize("is_sampler", [False, True])
def test_minimal_backend_runs_within_its_limits(is_sampler):
    backend = providers.MinimalBackend()
    if is_sampler:
        backend.run = lambda circuits, shots, **_: AerSimulator(
            noise_model=backend.noise_model, seed_simulator=int(backend.rng.integers(2**31))
        ).run(circuits, shots=min(shots, backend.max_shots), memory=True)
    source = CustomSampler(BackendSamplerV2(backend=backend), backend) if is_sampler else backend
    counts = qstkit.measure(CIRCUIT, source, **ARGUMENTS, initial_layout=[3, 2])
    assert_counts_complete(counts)
    assert counts.origin.backend == "minimal" and len(counts.origin.job_ids) == 2


def test_basis_changes_take_at_most_two_gates_and_single_circuits_run():
    backend = providers.MinimalBackend()
    backend.max_circuits = 1
    counts = qstkit.measure(QuantumCircuit(1), backend, shots=300, passes=1, seed=0)
    assert counts.complete and len(backend.submitted) == 3 + 6
    assert max(job[0].count_ops().get("r", 0) for job in backend.submitted) <= 2


def test_postselection_on_a_backend():
    circuit = circuits.ghz(2).measure_all(inplace=False)
    backend = providers.MinimalBackend()
    counts = qstkit.measure(circuit, backend, [0], ["Z"], 600, postselect={1: 1}, passes=2, seed=0)
    assert counts.acceptance_rate == pytest.approx(0.5, abs=0.1)
    assert counts.rows()[0, 1] > 0.8 * counts.shots[0]


def test_a_backend_that_retrieves_jobs_resumes():
    backend = providers.RetrievingBackend()
    backend.statuses = {0: JobStatus.ERROR, 1: JobStatus.QUEUED}
    assert not qstkit.submit(CIRCUIT, backend, **ARGUMENTS).results
    with pytest.raises(qstkit.DataError, match="service must be the backend minimal"):
        qstkit.collect("run.json")
    with pytest.raises(RunTimeoutError):
        qstkit.collect("run.json", backend, timeout=0)
    del backend.statuses[1]
    with pytest.raises(RunError, match=r"status ERROR.* 1 of 2 jobs are kept"):
        qstkit.collect("run.json", backend)
    qstkit.submit(None, backend, record="run.json")
    assert_counts_complete(qstkit.collect("run.json", backend))
    assert len(backend.submitted) == 3


def test_finished_jobs_are_kept_if_a_later_one_raises(monkeypatch):
    backend = providers.MinimalBackend()
    with monkeypatch.context() as patch:
        patch.setattr(backend, "transform_circuit", lambda c, _: 1 / 0 if backend.jobs else c)
        with pytest.raises(RunError, match="job 2 of 2 failed: division by zero"):
            qstkit.measure(CIRCUIT, backend, **ARGUMENTS)
    assert_counts_complete(qstkit.measure(CIRCUIT, backend, **ARGUMENTS))
    assert len(backend.jobs) == 2


@pytest.mark.parametrize(
    "sampler",
    [
        StatevectorSampler(seed=1),
        SamplerV2(seed=1),
        BackendSamplerV2(backend=AerSimulator(), options={"seed_simulator": 1}),
        Sampler(AerSimulator()),
        CustomSampler(StatevectorSampler(seed=np.random.default_rng(0))),
    ],
)
def test_samplers_give_independent_passes(sampler):
    counts = qstkit.measure(CIRCUIT, sampler, **ARGUMENTS)
    assert_counts_complete(counts, has_readout_error=False)
    first, second = counts.split_passes()
    assert (first.rows() != second.rows()).any(axis=1).all()


def test_options_of_ibm_are_rejected_for_another_provider():
    with pytest.raises(qstkit.DataError, match="options are those of IBM's Sampler"):
        qstkit.plan(CIRCUIT, providers.MinimalBackend(), options={"max_execution_time": 99})
