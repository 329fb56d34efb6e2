"""Fits and estimates under correlated readout errors, and what the summary says of the readout."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, partial_trace
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2

import qstkit
from benchmarks.readout_channels import create_channel, exponentiate_transitions
from benchmarks.readout_drift import study_readout
from qstkit import circuits, measurements, solvers
from qstkit.cli import main
from qstkit.likelihoods import create_likelihood
from tests.support import dense
from tests.support.calibrations import sample_calibration
from tests.support.paths import FIXTURES

CASE = FIXTURES / "joint-readout"


def create_counts(rho, channel, shots, settings=None):
    """Return the expected counts, with an expected calibration."""
    settings = list(settings or dense.list_labels(len(rho).bit_length() - 1))
    table = shots * dense.compute_probabilities(rho, settings) @ channel.T
    return qstkit.Counts.from_array(settings, table).with_readout(sample_calibration(channel, 4000))


@pytest.mark.parametrize(("n", "tolerance"), [(3, 1e-9), (6, 2e-4)])
def test_the_likelihood_and_its_derivatives(n, tolerance):
    channel, factor = create_channel("2% joint decay", n), dense.create_random_factor(n, 2, 0, 0.9)
    settings = measurements.random_settings(n, 20, seed=0)
    counts = create_counts(
        dense.create_density_matrix(dense.create_random_factor(n, 1, 1)), channel, 100, settings
    )
    counts = qstkit.Counts.from_array(settings, counts.rows().round()).with_readout(channel)

    def compute_loss(factor, floor):
        rho = factor @ factor.conj().T + floor * np.eye(2**n) / 2**n
        means = dense.compute_probabilities(rho, settings) @ channel.T * rho.trace().real
        means, table = means * counts.shots[:, None], counts.rows()
        return (table * np.log(np.maximum(table, 1) / means) + means - table).sum()

    model, step = create_likelihood(counts), 1e-6 * dense.create_random_factor(n, 2, 2)
    loss, gradient, derivative = model.evaluate_negative_log_likelihood(
        model.context.as_factor(factor), 0.19
    )
    assert loss == pytest.approx(compute_loss(factor, 0.19), rel=tolerance)
    change = compute_loss(factor + step, 0.19 + 1e-6) - compute_loss(factor - step, 0.19 - 1e-6)
    assert 2 * (np.vdot(gradient, step).real + 1e-6 * derivative) == pytest.approx(change, rel=1e-3)


@pytest.mark.parametrize(
    ("solver", "n", "setting_count"),
    [
        (None, 4, 81),
        (solvers.MiFGD(1), 4, 81),
        (solvers.LinearInversion(), 3, 27),
        (solvers.LocalSFGD(1), 4, 81),
        (solvers.MaximumLikelihood(1), 9, 30),
        (solvers.MiFGD(1), 9, 30),
    ],
)
def test_solvers_correct_joint_errors(solver, n, setting_count):
    vector, channel = dense.create_random_factor(n, 1, 3), create_channel("2% joint decay", n)
    settings = measurements.random_settings(n, setting_count, seed=0)
    counts = create_counts(dense.create_density_matrix(0.9**0.5 * vector), channel, 10**5, settings)
    assert counts.readout.model.name == "pairwise"
    fit = qstkit.reconstruct(counts, solver)
    assert fit.fitted_fidelity(vector) == pytest.approx(0.9 + 0.1 / 2**n, abs=0.004)


def test_marginals_remove_the_crosstalk_of_the_other_qubits():
    rho = dense.create_density_matrix(0.9 * dense.create_random_factor(3, 1, 0))
    channel = exponentiate_transitions(3, [([0], lambda bits: 0.2 * bits[:, 1])])
    counts = create_counts(rho, channel, 10**6)
    expected = partial_trace(DensityMatrix(rho), [1]).reverse_qargs().data
    marginal = counts.marginal([2, 0])
    np.testing.assert_allclose(marginal.shots, 3e6)
    fitted = qstkit.reconstruct(marginal, solvers.LinearInversion()).density_matrix()
    assert abs(fitted - expected).max() < 1e-9
    summed = counts.with_readout(None).marginal([2, 0]).with_readout(marginal.readout)
    assert abs(qstkit.reconstruct(summed).density_matrix() - expected).max() > 0.005


def test_errors_of_pauli_values_follow_the_joint_flips():
    flips = np.eye(4) * 0.9 + np.eye(4)[::-1] * 0.1
    counts = qstkit.Counts.from_dict({"ZZ": {"00": 900, "11": 100}}).with_readout(flips)
    values = counts.expectations(["IZ", "ZZ"])
    np.testing.assert_allclose(values.values, 1)
    np.testing.assert_allclose(values.errors, [0.6 / 0.8 / 999**0.5, 0], atol=1e-8)


@pytest.mark.slow
def test_intervals_cover_where_the_per_qubit_model_fails():
    coverage, bias, _, _, per_qubit_coverage, _ = study_readout("ghz", 3, "0.5% joint flips", 100)
    assert coverage >= 0.9 and abs(bias) < 0.003 and per_qubit_coverage < 0.5


@pytest.mark.parametrize("file_name", ["calibration.json", "confusion.npy"])
def test_stored_joint_calibration_is_applied(file_name):
    arguments = [f"{CASE}/counts.json", "--target", f"{CASE}/target.npy"]
    arguments += ["--readout", f"{CASE}/{file_name}", "--json"]
    result = json.loads(CliRunner().invoke(main, ["fit", *arguments]).stdout)
    assert result["fidelity"]["low"] < 0.925 < result["fidelity"]["high"] < 0.93
    assert result["readout_model"]["name"] == "full-matrix"
    path = CASE / file_name
    calibration = np.load(path) if path.suffix == ".npy" else json.loads(path.read_text())
    fit = qstkit.reconstruct(qstkit.load(CASE / "counts.json").with_readout(calibration))
    target = np.load(CASE / "target.npy")
    assert fit.fidelity(target).value == pytest.approx(result["fidelity"]["value"])
    assert fit.fitted_fidelity(target) == pytest.approx(0.925, abs=0.006)
    assert fit.purity().low < 0.8575 < fit.purity().high and fit.goodness.ok


def test_a_full_matrix_follows_the_qubit_order(tmp_path):
    channel = create_channel("2% crosstalk", 2)
    np.save(tmp_path / "left.npy", channel[[0, 2, 1, 3]][:, [0, 2, 1, 3]])
    loaded = qstkit.formats.load_readout(tmp_path / "left.npy", "left")
    np.testing.assert_allclose(loaded.model.matrix, channel)


def test_calibration_states_that_repeat_in_a_file_add_up(tmp_path):
    path = tmp_path / "calibration.json"
    path.write_text('{"0": {"0": 90, "1": 2}, "1": {"1": 50, "0": 5, "1": 45}, "0": {"0": 8}}')
    assert qstkit.formats.load_readout(path).matrices.tolist() == [[[0.98, 0.05], [0.02, 0.95]]]


def test_default_on_a_device_estimates_the_prepared_fidelity(tmp_path):
    backend, circuit = FakeGuadalupeV2(), circuits.ghz(8)
    counts = qstkit.measure(circuit, backend, seed=1)
    (template,) = qstkit.plan(circuit, backend).templates
    saving = template.preparation.copy()
    saving.save_density_matrix(template.qubits)
    simulator = AerSimulator.from_backend(backend, method="density_matrix")
    rho = simulator.run(saving, shots=1).result().data()["density_matrix"].data
    truth, fit = rho[np.ix_([0, -1], [0, -1])].sum().real / 2, qstkit.reconstruct(counts)
    result, raw = fit.to_dict(), qstkit.reconstruct(counts.with_readout(None)).fidelity()
    assert result["fidelity"]["value"] == pytest.approx(truth, abs=0.015) and raw.high < truth - 0.1
    assert result["raw_fidelity"]["value"] == pytest.approx(raw.value, abs=raw.error / 2)
    fit.report(tmp_path / "report.html")
    for text in (str(fit), (tmp_path / "report.html").read_text()):
        assert "Raw fidelity" in text and f"{result['raw_fidelity']['value']:.4f}" in text
        assert f"{result['preparation_error']['fidelity']:.4f}" in text


def test_a_subsystem_of_incomplete_data_has_a_raw_fidelity():
    vector = dense.create_random_factor(3, 1, 0)[:, 0]
    rho, readout = (
        dense.create_density_matrix(np.kron([0.6, 0.8], vector)[:, None]),
        dense.create_readout_matrices(4),
    )
    settings = [label for label in dense.list_labels(4) if not label.endswith("XYZ")]
    counts = dense.sample_counts(rho, 5000, 0, settings, readout)
    result = qstkit.reconstruct(counts.with_readout(readout)).reduced([0, 1, 2]).to_dict(vector)
    raw = qstkit.reconstruct(counts).reduced([0, 1, 2]).fidelity(vector)
    assert result["raw_fidelity"]["value"] == pytest.approx(raw.value, abs=raw.error)
    assert raw.high < 0.9 and result["fidelity"]["value"] > 0.99


def test_the_preparation_bound_reaches_the_true_fidelity():
    # Qubits start in |1⟩ 1% of the time; the readout error is 1 → 0 alone, so the bound is tight.
    circuit = QuantumCircuit(3)
    circuit.ry(1.0, 0)
    rho = DensityMatrix(np.diag(np.kron(np.kron([0.99, 0.01], [0.99, 0.01]), [0.99, 0.01])))
    decay, start = np.array([[1, 0.04], [0, 0.96]]), np.array([[0.99, 0.01], [0.01, 0.99]])
    table = 10**6 * dense.compute_probabilities(
        rho.evolve(circuit).data, dense.list_labels(3), [decay] * 3
    )
    counts = qstkit.Counts.from_array(dense.list_labels(3), table).with_readout([decay @ start] * 3)
    for data in (counts, counts.expectations()):
        result = qstkit.reconstruct(data).to_dict(circuit)
        assert result["fidelity"]["value"] == pytest.approx(1)
        assert result["preparation_error"] == pytest.approx({"maximum": 0.01, "fidelity": 0.99**3})
