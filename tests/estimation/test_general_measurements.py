"""Fits and estimates from POVMs, kets and local unitaries, against dense algebra."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from qiskit.quantum_info import DensityMatrix, concurrence, negativity, partial_trace

import qstkit
from qstkit import Counts, DataError, Projections, UnderdeterminedError, solvers
from qstkit.cli import main
from tests.support import dense, examples, qudits
from tests.support.general_experiments import EXPERIMENTS, measure_coverage
from tests.support.paths import ROOT

GENERAL_DATASETS = ["qubit and qutrit", "product effects", "kets", "local unitaries"]
SOLVERS = [
    solvers.MiFGD(),
    solvers.MaximumLikelihood(rank=3),
    solvers.LinearInversion(),
    solvers.LocalSFGD(rank=2, workers=2),
    solvers.AsynchronousSFGD(rank=2),
]


def assert_covers(estimate, expected, max_error=0.03):
    assert abs(estimate.value - expected) < 4 * estimate.error < 4 * max_error


@pytest.mark.parametrize("name", EXPERIMENTS)
@pytest.mark.parametrize(("decay", "shots"), [(0.08, 500), (0.004, 3000)])
def test_intervals_cover(name, decay, shots):
    results = measure_coverage(EXPERIMENTS[name](decay), shots, 80)
    coverage, _, spread, error = results["fidelity"]
    assert coverage >= 0.9 and error < 2.2 * spread and results["poor fits"] <= 0.05


@pytest.mark.parametrize("name", GENERAL_DATASETS)
@pytest.mark.parametrize("solver", SOLVERS, ids=lambda solver: type(solver).__name__)
def test_every_solver_finds_the_state(name, solver):
    data, _, truth = examples.create_fit_problem(name)
    error = qstkit.reconstruct(data, solver).density_matrix() - truth.to_matrix()
    assert np.linalg.norm(error) < 0.09


def test_pauli_effects_agree_with_pauli_counts():
    counts = examples.create_dataset("counts")
    kets = np.array([dense.build_basis(setting).T for setting in counts.settings])
    data = Counts.from_effects(qudits.convert_to_projectors(kets), counts.rows())
    actual, expected = (qstkit.reconstruct(d, solvers.MaximumLikelihood(7)) for d in (data, counts))
    np.testing.assert_allclose(actual.density_matrix(), expected.density_matrix(), atol=1e-3)
    for estimate in lambda f: f.fidelity(qudits.create_vector(8)), lambda f: f.expectation("YIX"):
        assert estimate(actual).value == pytest.approx(estimate(expected).value, abs=1e-9)
        assert estimate(actual).error == pytest.approx(estimate(expected).error, rel=0.01)
    reduced = partial_trace(examples.RHO, [1])
    assert_covers(actual.concurrence(0, 2), concurrence(reduced))


@pytest.mark.parametrize("name", [*GENERAL_DATASETS, "counts", "incomplete counts", "table"])
def test_expectation_of_a_matrix(name):
    data, _, truth = examples.create_fit_problem(name)
    fit, rng = qstkit.reconstruct(data), np.random.default_rng(0)
    for part, state in (fit, truth), (fit.reduced([1]), truth.select_subsystems([1])):
        matrix = rng.normal(size=(state.d, 2 * state.d)).view(complex)
        matrix += matrix.conj().T
        assert_covers(part.expectation(matrix), np.vdot(matrix, state.to_matrix()).real, 0.2)
    assert fit.expectation(3 * np.eye(truth.d)).low == pytest.approx(3)
    with pytest.raises(DataError, match="must be Hermitian"):
        fit.expectation(np.eye(truth.d, k=1))


@pytest.mark.parametrize("name", GENERAL_DATASETS[:3])
def test_estimate_functions_accept_qudits(name):
    data, state = examples.create_dataset(name), DensityMatrix(qudits.RHO, qudits.DIMS)
    fidelity = np.vdot(qudits.VECTOR, qudits.RHO @ qudits.VECTOR).real
    assert_covers(qstkit.estimate_fidelity(data, qudits.VECTOR), fidelity)
    assert_covers(qstkit.estimate_fidelity(data, qudits.RHO), 1)
    assert_covers(*qstkit.estimate_expectations(data, qudits.RHO), state.purity().real)
    assert_covers(qstkit.estimate_purity(data, [1]), partial_trace(state, [0]).purity().real)
    assert_covers(qstkit.estimate_negativity(data, [1], [0]), negativity(state, [0]))


def test_parity_scan_determines_the_fidelity_but_not_the_state():
    directory = ROOT / "tests" / "formats" / "cases" / "parity-scan"
    rows = json.loads((directory / "scan.json").read_text())["results"].values()
    phases = np.exp(1j * np.radians([60, 120, 180]))
    kets = np.array([np.eye(2), *([[1, phase], [1, -phase]] / np.sqrt(2) for phase in phases)])
    local = [qudits.convert_to_projectors(kets)] * 3
    for effects in local, qudits.multiply_effects(local).round(3):
        data = Counts.from_effects(effects, [list(row.values()) for row in rows])
        estimate = qstkit.estimate_fidelity(data, np.load(directory / "target.npy"))
        assert estimate.low < 0.877 < estimate.high and estimate.error < 0.006
        with pytest.raises(UnderdeterminedError):  # it has only the real part of the coherence
            qstkit.reconstruct(data)


def test_one_basis_bounds_the_fidelity():
    effects = qudits.convert_to_projectors(np.eye(3))
    data, target = Counts.from_effects(effects, [500_000, 480_000, 20_000]), np.array([1, 0, 1j])
    estimate = qstkit.estimate_fidelity(data, target / 2**0.5)
    assert not estimate.determined  # the coherence is at most √(0.5·0.02)
    assert (estimate.low, estimate.high) == pytest.approx((0.16, 0.36), abs=0.005)


def test_sample_of_product_settings_has_an_unbiased_fidelity():
    target, bases = qudits.create_vector(27), qudits.create_unbiased_bases(3)
    rho, rng = qudits.apply_decay(target, (3,) * 3, 0.05), np.random.default_rng(0)
    local = list(qudits.convert_to_projectors(bases)[rng.integers(4, size=(3, 30))])
    counts = qudits.draw_counts(rho, qudits.multiply_effects(local), 1000)
    estimate = qstkit.reconstruct(Counts.from_effects(local, counts)).fidelity(target)
    assert_covers(estimate, np.vdot(target, rho @ target).real)
    assert estimate.modelled > 0.2


def test_wrong_effects_give_a_poor_fit():
    local = qudits.list_product_settings([qudits.create_unbiased_bases(3)] * 2)
    effects = qudits.multiply_effects(list(map(qudits.convert_to_projectors, local)))
    counts = qudits.draw_counts(
        qudits.apply_decay(qudits.create_vector(9), (3, 3), 0.1), effects, 500
    )
    counts[5] = counts[5, ::-1]
    fit = qstkit.reconstruct(Counts.from_effects(effects, counts, (3, 3)))
    assert fit.goodness.ok is False and fit.residuals().argmax() == 5


def test_qutrit_detectors_are_fitted_from_product_kets():
    local = qudits.list_product_settings([qudits.create_unbiased_bases(3)] * 2)
    kets = [np.tile(local[0], (1, 3, 1)).reshape(-1, 3), local[1].repeat(3, 1).reshape(-1, 3)]
    target = qudits.create_vector(9)
    rho = qudits.apply_decay(target, (3, 3), 0.05)
    effects = qudits.multiply_effects(list(map(qudits.convert_to_projectors, local)))
    means = qudits.compute_probabilities(rho, effects) * np.kron([1, 1.1, 0.7], [1, 0.8, 1.3])
    counts = np.random.default_rng(0).poisson(20_000 * means + 40.5).ravel()
    fit = qstkit.reconstruct(
        Projections.from_kets(kets, counts, accidentals=40.5, efficiencies="fit")
    )
    for estimate, ratio in zip(fit.estimate_efficiency_ratios(), [0.8, 1.3, 1.1, 0.7], strict=True):
        assert_covers(estimate, ratio)
    assert_covers(fit.fidelity(target), np.vdot(target, rho @ target).real)
    assert "subsystem 1, outcome 2 over 0: 0." in fit.summary(target)


def test_local_unitaries_are_corrected_for_readout():
    matrices, target = dense.create_readout_matrices(3), dense.create_random_factor(3, 1, 0)[:, 0]
    counts = qudits.sample_local_unitaries(examples.RHO, 60, 2000, readout=matrices)
    truth = np.vdot(target, examples.RHO @ target).real
    exact, noisy = (qstkit.reconstruct(counts.with_readout(matrices, n)) for n in (None, 500))
    assert_covers(exact.fidelity(target), truth)
    assert exact.state.kind == "low-rank"
    assert noisy.fidelity(target).error > 1.5 * exact.fidelity(target).error
    assert exact.goodness.ok and exact.to_dict(target)["raw_fidelity"]["high"] < truth - 0.1


@pytest.mark.parametrize("name", ["product effects", "kets"])
def test_command_line_fits_saved_data(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples.create_dataset(name).save("data.json")
    np.save("target.npy", qudits.VECTOR)
    arguments = "fit data.json --target target.npy --json --report report.html"
    result = CliRunner().invoke(main, arguments.split())
    assert result.exit_code == 0, result.output
    expected = qstkit.reconstruct(examples.create_dataset(name)).fidelity(qudits.VECTOR)
    assert json.loads(result.stdout)["fidelity"]["low"] == pytest.approx(expected.low)
    assert "dimensions 2×3" in (tmp_path / "report.html").read_text("utf-8")


def test_wrong_local_unitaries_give_a_poor_fit():
    table = examples.create_dataset("local unitaries").to_shot_table()
    counts = Counts.from_shot_table(replace(table, unitaries=table.unitaries[::-1]))
    assert "poor: no state fits" in qstkit.reconstruct(counts).summary(qudits.create_vector(8))
