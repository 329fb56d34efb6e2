"""What IBM documents of its service, each enforced by the fake."""

import subprocess
import sys

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import IfElseOp, Parameter
from qiskit.circuit.classical import expr, types
from qiskit.circuit.library import RZZGate
from qiskit.quantum_info import DensityMatrix, Statevector
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.circuit import MidCircuitMeasure

import qstkit
from qstkit import circuits
from qstkit.measurements import Run, RunError
from qstkit.measurements.hardware import service_limits
from tests.support import dense, fake_service, service_rules

CIRCUIT = circuits.random(2, seed=7)
SMALL_RUN = {"settings": ["XY"], "shots": 900, "mitigate": False, "record": "run.json"}
TELEPORTED = Statevector([np.cos(0.55), np.exp(0.4j) * np.sin(0.55)])


@pytest.fixture
def device(ibm):
    """The backend, with fractional gates, feed-forward and mid-circuit measurements."""
    target = ibm.backend.target
    edges = dict.fromkeys(target.build_coupling_map().get_edges())
    target.add_instruction(RZZGate(Parameter("t")), edges, angle_bounds=[(0, np.pi / 2)])
    target.add_instruction(MidCircuitMeasure(), {(qubit,): None for qubit in range(7)})
    if "if_else" not in target:
        target.add_instruction(IfElseOp, name="if_else")
    return ibm.backend


def assert_counts_match(counts, state):
    errors = fake_service.READOUT[list(counts.origin.physical_qubits)]
    expected = dense.compute_probabilities(DensityMatrix(state).data, counts.settings, errors)
    assert np.allclose(counts.rows() / counts.shots[:, None], expected, atol=0.06)


def test_nine_jobs_are_paced_without_a_rejection(ibm):
    counts = qstkit.measure(CIRCUIT, ibm.backend, **SMALL_RUN, passes=9, max_job_executions=100)
    assert ibm.list_job_indices() == [*range(9)] and counts.shots.tolist() == [900]
    assert ibm.throttled_count == 0 and 60 <= ibm.clock.now < 62


def test_status_429_is_retried_after_a_delay(ibm):
    ibm.submission_times += [0.0] * 5  # another process has used this minute's submissions
    ibm.script = ["Queued"]
    qstkit.submit(CIRCUIT, ibm.backend, **SMALL_RUN)
    ibm.complete_jobs()
    ibm.throttled_until = ibm.clock.now + 20
    assert qstkit.collect("run.json", ibm.service).shots.tolist() == [900]
    assert len(ibm.jobs) == 1 and ibm.throttled_count == 6 + 5


def test_a_permanent_429_ends_with_the_record_intact(ibm):
    ibm.throttled_until = np.inf
    with pytest.raises(RunError, match=r"job 1 of 1 could not be sent.*429"):
        qstkit.submit(CIRCUIT, ibm.backend, **SMALL_RUN)
    assert Run.load("run.json").parts_to_send == [0]


def create_rzz_circuit(angle, width=7):
    circuit = QuantumCircuit(width)
    circuit.sx([0, 1])
    circuit.rzz(angle, 0, 1)
    return circuit


def test_rzz_angles_are_moved_into_their_range(ibm, device):
    arguments = {"qubits": [0, 1], "passes": 1, "mitigate": False}
    counts = qstkit.measure(create_rzz_circuit(-0.7), device, **arguments)
    assert_counts_match(counts, create_rzz_circuit(-0.7, 2))
    angles = [0.4, -0.7, 2.5]
    sweep = qstkit.measure_sweep(create_rzz_circuit(Parameter("t")), device, angles, **arguments)
    for counts, angle in zip(sweep, angles, strict=True):
        assert_counts_match(counts, create_rzz_circuit(angle, 2))


def create_nested_circuit():
    circuit = QuantumCircuit(2, 2)
    circuit.measure([0, 1], [0, 1])
    with circuit.if_test((0, 1)), circuit.if_test((1, 1)):
        circuit.x(0)
    return circuit


@pytest.mark.parametrize(
    ("circuit", "options", "message"),
    [
        (CIRCUIT, {"environment": {"job_tags": list("abcdefg")}}, "may hold 6 tags"),
        (create_nested_circuit(), None, "nested conditionals"),
        (create_rzz_circuit(0.7), {"twirling": {"enable_gates": True}}, "cannot twirl rzz"),
    ],
)
def test_plan_rejects_what_the_service_would(ibm, device, monkeypatch, circuit, options, message):
    with pytest.raises(qstkit.DataError, match=message):
        qstkit.plan(circuit, device, [0, 1], options=options)
    monkeypatch.setattr(
        "qstkit.measurements.hardware.job_limits.require_service_rules", lambda *_: None
    )
    with pytest.raises(
        Exception, match=r"400 Client|may not nest|fractional entanglers"
    ) as error_info:
        qstkit.measure(circuit, device, [0, 1], options=options, passes=1, **SMALL_RUN)
    assert not isinstance(error_info.value, qstkit.DataError)


def test_jobs_stay_within_the_limit_on_instructions(ibm, monkeypatch):
    monkeypatch.setattr(service_rules, "MAX_QUBIT_INSTRUCTIONS", 5000)
    circuit, arguments = QuantumCircuit(7), {"qubits": [0], "mitigate": False, "passes": 2}
    for _ in range(500):
        circuit.x(0)
    with pytest.raises(RunError, match="Too many low-level instructions"):
        qstkit.measure(circuit, ibm.backend, **arguments)
    monkeypatch.setattr(service_limits, "MAX_QUBIT_INSTRUCTIONS", 5000)
    assert len(qstkit.measure(circuit, ibm.backend, **arguments).origin.job_ids) == 2
    with pytest.raises(qstkit.DataError, match="5,066 low-level instructions on qubit 0"):
        qstkit.plan(circuit.repeat(5).decompose(), ibm.backend, **arguments)


def create_transfer_circuit(feature):
    """Move `TELEPORTED` from qubit 0 to qubit 1 by a measurement and feed-forward."""
    register = ClassicalRegister(1, feature if feature in ("size", "shape") else "c")
    circuit = QuantumCircuit(QuantumRegister(2), register)
    if feature == "box":
        with circuit.box():
            circuit.u(1.1, 0.4, 0, 0)
    else:
        circuit.u(1.1, 0.4, 0, 0)
    circuit.cx(0, 1)
    circuit.h(0)
    if feature == "stretch":
        circuit.delay(circuit.add_stretch("gap"), 1)
    if feature == "MidCircuitMeasure":
        circuit.append(MidCircuitMeasure(), [0], [0])
    else:
        circuit.measure(0, 0)
    condition = (register, 1)
    if feature == "store":
        condition = circuit.add_var("flag", expr.lift(False))
        circuit.store(condition, expr.logic_or(condition, register[0]))
    with circuit.if_test(condition):
        circuit.z(1)
    return circuit


FEATURES = ["store", "stretch", "box", "MidCircuitMeasure", "size", "shape"]


@pytest.mark.parametrize("feature", FEATURES)
def test_dynamic_features_run_and_the_data_keep_their_circuit(ibm, device, feature):
    circuit = create_transfer_circuit(feature)
    counts = qstkit.measure(circuit, device, [1], passes=1, mitigate=False, seed=0)
    assert_counts_match(counts, TELEPORTED)
    assert 0.4 < counts.postselect({0: 1}).acceptance_rate < 0.6
    target = circuits.convert_to_factor(counts.circuit, 1, [1])
    assert np.allclose(target @ target.conj().T, DensityMatrix(TELEPORTED).data)
    sent = fake_service.decode_program(ibm.jobs["job-0"]).items[0].circuit
    name = {"store": "store", "stretch": "delay", "MidCircuitMeasure": "measure_2"}.get(feature)
    assert name is None or (name in sent.count_ops() and name in counts.circuit.count_ops())


@pytest.mark.parametrize("is_noisy", [False, True])
@pytest.mark.parametrize("feature", FEATURES[:4])
def test_dynamic_features_run_on_aer(feature, is_noisy):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.01, 2), "cx")
    counts = qstkit.measure(
        create_transfer_circuit(feature), model if is_noisy else None, [1], seed=0
    )
    expected = dense.compute_probabilities(DensityMatrix(TELEPORTED).data, counts.settings)
    assert np.allclose(counts.rows() / 1000, expected, atol=0.05)


def test_variables_in_loops_and_blocks_run_on_noisy_aer():
    circuit = QuantumCircuit(2, 1)
    count = circuit.add_var("count", expr.lift(0, types.Uint(2)))
    with circuit.while_loop(expr.equal(count, 0)):
        circuit.x(0)
        circuit.measure(0, 0)
        is_zero = circuit.add_var("is_zero", expr.logic_not(circuit.clbits[0]))
        with circuit.if_test(is_zero):
            circuit.store(count, 2)
            circuit.break_loop()
    with circuit.if_test(expr.index(count, 1)):
        circuit.x(1)
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.001, 1), "x")
    counts = qstkit.measure(circuit, model, settings=["ZZ"], seed=0)
    assert counts.to_dict()["ZZ"]["10"] > 990


def test_a_job_that_ran_too_long_has_failed(ibm):
    ibm.script = ["Cancelled - Ran too long"]
    with pytest.raises(RunError, match="job-0 was cancelled - ran too long"):
        qstkit.measure(CIRCUIT, ibm.backend, **SMALL_RUN, timeout=1)
    assert qstkit.measure(CIRCUIT, ibm.backend, **SMALL_RUN).origin.job_ids == ("job-1",)


def test_a_private_job_is_read_once_and_not_resent_unasked(ibm):
    ibm.script = ["Completed", "Queued"]
    sampler = Sampler(ibm.backend, options={"environment": {"private": True}})
    qstkit.submit(CIRCUIT, sampler, **SMALL_RUN, passes=2, max_job_executions=450)
    ibm.complete_jobs()
    assert ibm.service.job("job-1").result() is not None
    qstkit.submit(None, ibm.backend, record="run.json")
    with pytest.raises(RunError, match="private job job-1 has been read before"):
        qstkit.collect("run.json", ibm.service)
    assert len(ibm.jobs) == 2
    assert qstkit.collect("run.json", ibm.service, partial=True).shots.tolist() == [450]
    qstkit.submit(None, ibm.backend, record="run.json", resend_unreadable=True)
    assert qstkit.collect("run.json", ibm.service).origin.job_ids == ("job-0", "job-2")


SWEEP_CODE = """
from qiskit.circuit import Parameter, QuantumCircuit
circuit = QuantumCircuit(2)
circuit.ry(Parameter("t"), 0)
circuit.cx(0, 1)
circuit.t(1)
arguments = dict(parameter_values=[0.4, 1.3, 2.9], max_job_executions=16_000, record="run.json")
"""


def test_a_sweep_killed_between_jobs_resumes_with_every_count_once(ibm, tmp_path, pytestconfig):
    code = f"""
import sys; sys.path.insert(0, {str(pytestconfig.rootpath)!r})
import pytest, qstkit
from tests.support import fake_service
service = fake_service.connect_client(pytest.MonkeyPatch(), {ibm.server_port}, {str(tmp_path)!r})
{SWEEP_CODE}
qstkit.measure_sweep(circuit, service.backend(fake_service.BACKEND), **arguments)
"""
    ibm.script = ["Completed", "Queued", lambda: child.kill()]
    child = subprocess.Popen([sys.executable, "-c", code])
    assert child.wait() != 0 and Run.load("run.json").job_ids == ["job-0", "job-1"]
    ibm.complete_jobs()
    exec(SWEEP_CODE, names := {})
    circuit, arguments = names["circuit"], names["arguments"]
    with pytest.raises(qstkit.DataError, match="differs in parameter_values"):
        qstkit.submit(circuit, ibm.backend, **{**arguments, "parameter_values": [0.4, 1.3, 3]})
    sweep = qstkit.measure_sweep(circuit, ibm.backend, **arguments)
    assert ibm.list_job_indices() == [0, 1, 2, 3]
    for counts, value in zip(sweep, arguments["parameter_values"], strict=True):
        assert counts.passes.shots.shape == (9, 10) and (counts.passes.shots == 100).all()
        assert_counts_match(counts, circuit.assign_parameters([value]))
