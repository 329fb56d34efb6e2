import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner
from qiskit.quantum_info import Statevector, state_fidelity
from qiskit_aer import AerSimulator
from qiskit_aer import noise as aer
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeManilaV2

import qstkit
from qstkit import DataError, circuits
from qstkit.cli import main


def create_model(gate_error=0.02, readout_error=0.02):
    model = aer.NoiseModel()
    model.add_all_qubit_quantum_error(aer.depolarizing_error(gate_error, 2), ["cx", "cz"])
    model.add_all_qubit_quantum_error(aer.amplitude_damping_error(gate_error / 2), ["u", "ry"])
    low, high = readout_error / 2, 1.5 * readout_error
    model.add_all_qubit_readout_error(aer.ReadoutError([[1 - low, low], [high, 1 - high]]))
    return model


def compute_true_fidelity(circuit, model, target):
    saved = circuit.copy()
    saved.save_density_matrix()
    rho = AerSimulator(noise_model=model, method="density_matrix").run(saved).result().data()
    return state_fidelity(rho["density_matrix"], Statevector(target))


@pytest.mark.parametrize("circuit", [circuits.cluster(8), circuits.w(5), circuits.random(4, 3, 1)])
def test_fidelity_is_right_and_has_the_requested_width(circuit):
    certificate = qstkit.certify_state(circuit, model := create_model(), 0.02, seed=0)
    estimate = certificate.fidelity()
    assert abs(estimate.value - compute_true_fidelity(circuit, model, circuit)) < 3 * estimate.error
    assert 0.01 < certificate.half_width < 0.023
    measured = certificate.data.shots.sum() + certificate.data.readout.calibration.counts.sum()
    assert measured == certificate.plan.executions


def test_target_may_differ_from_the_circuit():
    circuit, model = circuits.ghz(3), create_model()
    circuit.rz(0.8, 1)
    certificate = qstkit.certify_state(circuit, model, 0.02, target=circuits.ghz(3), seed=1)
    expected = compute_true_fidelity(circuit, model, circuits.ghz(3))
    assert certificate.fidelity().value == pytest.approx(expected, abs=0.04)
    assert "measured circuit" not in certificate.to_dict()["target"]["name"]
    assert pickle.loads(pickle.dumps(certificate)).summary() == certificate.summary()


def test_ghz_state_of_a_hundred_qubits_matches_its_exact_fidelity():
    model = aer.NoiseModel()
    # Z on the target flips the sign of a GHZ state, and X leaves its subspace for good.
    model.add_all_qubit_quantum_error(
        aer.pauli_error([("ZI", 0.002), ("XI", 0.001), ("II", 0.997)]), "cx"
    )
    model.add_all_qubit_readout_error(aer.ReadoutError([[0.998, 0.002], [0.006, 0.994]]))
    certificate = qstkit.certify_state(circuits.ghz(100), model, 0.02, seed=0)
    assert certificate.fidelity().value == pytest.approx((0.999**99 + 0.995**99) / 2, abs=0.03)
    assert certificate.half_width < 0.023
    assert certificate.to_dict()["entanglement"]["genuine"]


@pytest.mark.parametrize("circuit", [circuits.ghz(50), circuits.cluster(4)])
def test_noiseless_state_needs_few_shots_and_no_calibration(circuit):
    certificate = qstkit.certify_state(circuit, seed=0)
    assert certificate.fidelity().value == pytest.approx(1) and certificate.half_width <= 0.01
    assert certificate.plan.executions < 2000 and certificate.data.readout is None


def test_budget_is_spent_and_not_exceeded():
    circuit, backend = circuits.ghz(3), FakeManilaV2()
    for options in (
        {},
        {"max_job_executions": 20_000},
        {"options": {"twirling": {"enable_measure": True}}},
    ):
        plan = qstkit.plan(circuit, backend, precision="best", max_qpu_seconds=30, **options)
        assert 27 < plan.qpu_seconds <= 30
    certificate = qstkit.certify_state(circuit, backend, None, max_qpu_seconds=10, seed=0)
    predicted = certificate.plan.prediction["predicted_precision"]
    assert certificate.half_width == pytest.approx(predicted, rel=0.2)


def test_shots_grow_as_the_inverse_square_of_the_precision():
    coarse, fine = (
        qstkit.plan(circuits.ghz(6), create_model(), precision=p) for p in (0.01, 0.002)
    )
    assert fine.executions / coarse.executions == pytest.approx(25, rel=0.1)


def test_unreachable_precision_sends_nothing_and_names_one_that_is_reachable(tmp_path):
    circuit, model, path = circuits.ghz(60), create_model(0.003), tmp_path / "run.json"
    with pytest.raises(DataError, match=r"out of reach.* readout errors") as error:
        qstkit.certify_state(circuit, model, 0.01, max_qpu_seconds=60, record=path)
    assert not path.exists()
    reachable = float(str(error.value).split("ask for precision=")[1].split(",")[0])
    assert 45 < qstkit.plan(circuit, model, precision=reachable).qpu_seconds <= 60


def test_record_resumes_without_new_jobs_and_rejects_another_precision(tmp_path):
    circuit, model, path = circuits.ghz(40), create_model(0.003, 0.003), tmp_path / "run.h5"
    run = qstkit.submit(circuit, model, precision=0.05, record=path)
    expected = qstkit.estimate_fidelity(qstkit.collect(run))
    resumed = qstkit.certify_state(
        circuit, create_model(0.004), 0.05, record=path, confirm=pytest.fail
    )
    assert resumed.fidelity() == expected
    with pytest.raises(DataError, match="differs in precision"):
        qstkit.submit(circuit, model, precision=0.04, record=path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": 0}, "precision must be a positive number"),
        ({"precision": 3}, "at most 0.5"),
        ({"precision": "best"}, "needs max_qpu_seconds"),
        ({"precision": "best", "max_qpu_seconds": 1}, "no useful precision"),
        ({"qubits": [0, 1]}, "pure target"),
        ({"target": np.eye(4)[0]}, "state of 2 qubits"),
    ],
)
def test_invalid_arguments_are_named(options, message):
    with pytest.raises(DataError, match=message):
        qstkit.certify_state(circuits.ghz(3), **options)


def test_plan_rejects_settings_with_a_precision():
    with pytest.raises(DataError, match="omit settings"):
        qstkit.plan(circuits.ghz(2), settings=["XX"], precision=0.1)


def test_command_prints_saves_and_reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = "certify graph --qubits 34 --backend fake_fez --precision 0.05 --seed 1"
    result = CliRunner().invoke(main, f"{command} --json --save c.h5 --report c.html")
    values = json.loads(result.stdout)
    assert "QPU time" in result.stderr and "planned for ±0.05" in (tmp_path / "c.html").read_text()
    assert values["fidelity"]["value"] == qstkit.estimate_fidelity(qstkit.load("c.h5")).value
    assert values["fidelity"]["value"] == pytest.approx(
        values["plan"]["expected_fidelity"], abs=0.08
    )
    layout = circuits.create_device_circuit("graph", 34, FakeFez()).layout.final_index_layout()
    assert values["physical_qubits"] == layout
    planned = CliRunner().invoke(main, f"{command.replace('certify', 'plan')} --json")
    assert json.loads(planned.stdout) == values["plan"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shots 10", "omit --shots"),
        ("--precision 1%", "not a valid float"),
        ("--save a.json --record a.json", "already read or written"),
        ("--qubits 6 --backend fake_manila", "connect at most 5"),
        ("--backend fake_manila --precision 0.0001", "out of reach"),
    ],
)
def test_command_rejects_invalid_options(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, f"certify ghz {arguments}")
    assert result.exit_code == 2 and message in result.stderr


def test_clipping_does_not_halve_the_reached_precision():
    certificate = qstkit.certify_state(circuits.ghz(3), None, precision=0.05, seed=0)
    fidelity = certificate.fidelity()
    assert fidelity.value == pytest.approx(1)
    assert certificate.half_width == pytest.approx(1 - fidelity.low)
