import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit_ibm_runtime import Batch
from qiskit_ibm_runtime.fake_provider import FakeManilaV2, FakeVigoV2

import qstkit
from qstkit import circuits, measurements

VIGO = FakeVigoV2()


def test_plan_reports_executions_and_qpu_time():
    plan = qstkit.plan(circuits.ghz(3), VIGO, mitigate=True, initial_layout=[0, 1, 3])
    assert (plan.settings, plan.executions, plan.jobs) == (27, 43_000, 1)
    assert plan.qpu_seconds == pytest.approx(2 + 0.00035 * 43_000)
    for text in (str(plan), plan._repr_html_()):
        assert "43,000, of which 16,000 calibrate" in text and "0, 1, 3" in text


def list_pass_orders(seed):
    (part,) = qstkit.plan(circuits.ghz(3), VIGO, seed=seed).parts
    return [tuple(segment.rows) for segment in part.segments]


def test_each_pass_runs_all_settings_in_a_new_seeded_order():
    orders = list_pass_orders(1)
    assert orders == list_pass_orders(1) != list_pass_orders(2)
    assert len(set(orders)) == 10 and all(sorted(order) == list(range(27)) for order in orders)


@pytest.mark.parametrize(
    ("shots", "twirling", "pass_count", "job_count", "executed_shots"),
    [
        (1000, None, 10, 1, 1000),
        (4096, None, 8, 1, 4096),
        (997, None, 10, 2, 997),
        (3, None, 3, 1, 3),
        (1000, {}, 8, 1, 1024),
        (1000, {"num_randomizations": 30, "shots_per_randomization": 50}, 10, 1, 1500),
    ],
)
def test_passes_add_no_executions(shots, twirling, pass_count, job_count, executed_shots):
    options = None if twirling is None else {"twirling": {"enable_gates": True, **twirling}}
    plan = qstkit.plan(circuits.ghz(2), VIGO, shots=shots, mitigate=False, options=options)
    assert (plan.passes, plan.jobs, plan.executions) == (pass_count, job_count, 9 * executed_shots)


def test_few_settings_still_run_every_calibration_state():
    plan = qstkit.plan(circuits.ghz(5), VIGO, settings=["XXXXX"], max_job_executions=300)
    states = np.concatenate([s.calibration_states for p in plan.parts for s in p.segments])
    assert set(states) == set(range(32)) and plan.to_dict()["largest_job"] == 300
    counts = qstkit.measure(circuits.ghz(5), VIGO, settings=["XXXXX"], max_job_executions=300)
    assert counts.shots.tolist() == [1000] and len(counts.readout.calibration.states) == 32


@pytest.mark.parametrize("mitigate", [False, True])
@pytest.mark.parametrize(
    ("shots", "limit", "options"),
    [
        (1000, 9000, None),
        (1000, 9000, {"twirling": {"enable_measure": True}}),
        (25_000_001, None, None),
        (1001, 700, None),
    ],
)
def test_jobs_fit_the_limit_and_hold_every_shot(shots, limit, options, mitigate):
    arguments = {"options": options, "max_job_executions": limit}
    plan = qstkit.plan(circuits.ghz(2), VIGO, shots=shots, mitigate=mitigate, **arguments)
    totals = np.zeros(9, int)
    for part in plan.parts:
        for segment in part.segments:
            totals[segment.rows] += part.shots
            assert bool(len(segment.calibration_states)) == mitigate
        assert (
            sum(len(plan.create_pub(pub)[1]) for pub in plan.list_pubs(part)) * part.shots
            == part.executions
        )
        assert part.executions <= (limit or 10**7)
    assert (totals == (1024 if options else shots)).all()


def test_time_limits_and_long_circuits_split_a_run():
    circuit = circuits.ghz(2)
    assert qstkit.plan(circuit, VIGO, mitigate=False, options={"max_execution_time": 4}).jobs == 4
    circuit.delay(16 * round(0.01 / VIGO.dt / 16), 0)
    plan = qstkit.plan(circuit, VIGO, shots=200_000, mitigate=False)
    assert plan.qpu_seconds == pytest.approx(1.8e6 * 0.01025, rel=0.01)
    assert all(plan.select_parts([k]).qpu_seconds < 3 * 3600 for k in range(plan.jobs))


@pytest.mark.parametrize("options", [None, {"twirling": {"enable_gates": True}}])
def test_submit_on_a_fake_backend_matches_measure(tmp_path, options):
    arguments = {"settings": ["XY", "ZZ", "YX"], "shots": 4096, "mitigate": True, "seed": 0}
    circuit = circuits.random(2, depth=1, seed=0)
    record = qstkit.submit(
        circuit, Batch(VIGO), **arguments, options=options, record=tmp_path / "a.json"
    )
    counts, direct = qstkit.collect(record), qstkit.measure(circuit, VIGO, **arguments)
    assert counts.settings == direct.settings and (counts.shots == 4096).all()
    assert counts.origin.physical_qubits == direct.origin.physical_qubits
    assert np.allclose(counts.rows(), direct.rows(), atol=170)
    assert np.allclose(counts.readout.matrices, direct.readout.matrices, atol=0.01)


def test_a_simulated_measure_leaves_no_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts = qstkit.measure(circuits.ghz(2), VIGO, shots=1001, max_job_executions=700)
    assert (counts.shots == 1001).all() and not list(tmp_path.iterdir())


def create_dynamic_circuit():
    circuit = QuantumCircuit(2, 1)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x(1)
    return circuit


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"passes": 0}, "passes must be between 1 and 1000 for 1,000 shots, got 0"),
        ({"max_qpu_seconds": 5}, "max_qpu_seconds is 5"),
        ({"max_qpu_seconds": float("nan")}, "must be a number"),
        ({"max_job_executions": 10**8}, "between 1 and 10000000"),
        ({"options": {"twirl": True}}, "valid options of the Sampler"),
        ({"options": {"execution": {"meas_type": "kerneled"}}}, "got meas_type='kerneled'"),
        ({"options": {"max_execution_time": 1}}, "does not fit"),
        (
            {"circuit": create_dynamic_circuit(), "options": {"twirling": {"enable_gates": True}}},
            "feed-forward",
        ),
        ({"circuit": create_dynamic_circuit()}, "cannot run on this backend"),
        (
            {"circuit": circuits.ghz(5), "settings": measurements.all_settings(5), "shots": 10**9},
            "does not fit into 10,000 jobs",
        ),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(qstkit.DataError, match=message):
        qstkit.plan(**{"circuit": circuits.ghz(2), "backend": VIGO, **arguments})


def test_feed_forward_is_kept_where_supported():
    assert (
        qstkit.plan(create_dynamic_circuit(), FakeManilaV2())
        .templates[0]
        .circuit.has_control_flow_op()
    )
