"""What the fit of any dataset and state model offers without code of its own."""

import functools
import json
import pickle

import numpy as np
import pytest

import qstkit
from qstkit import DataError, UnderdeterminedError
from qstkit.states import LowRankState
from tests.support import dense, examples, product_states, qudits

for_each_problem = pytest.mark.parametrize("name", examples.FIT_PROBLEMS)


@functools.cache
def fit_problem(name):
    data, solver, truth = examples.create_fit_problem(name)
    return qstkit.reconstruct(data, solver), truth


def get_leading_eigenvector(state):
    return np.linalg.eigh(state.to_matrix())[1][:, -1]


def assert_covers(estimate, expected, max_error=0.05):
    assert abs(estimate.value - expected) < 4 * estimate.error < 4 * max_error


@for_each_problem
def test_estimates_cover_the_true_state(name):
    fit, truth = fit_problem(name)
    rho, target = truth.to_matrix(), get_leading_eigenvector(truth)
    assert fit.converged and fit.goodness.ok and fit.dims == truth.dims
    assert fit.fitted_fidelity(truth) > 0.9
    assert_covers(fit.fidelity(target), (target.conj() @ rho @ target).real)
    assert_covers(fit.purity(), truth.compute_purity())
    assert_covers(fit.entry(1, 4)[1], rho[1, 4].imag)
    assert_covers(fit.reduced([1]).entropy(), truth.select_subsystems([1]).compute_entropy(), 0.1)
    assert len(fit.residuals()) == len(fit.data.list_row_labels())
    assert np.abs(fit.residuals()).max() < 5


@for_each_problem
def test_saved_fit_gives_the_same_summary(name, tmp_path):
    fit, truth = fit_problem(name)
    target = get_leading_eigenvector(truth)
    fit.save(tmp_path / "fit.h5")
    assert qstkit.load(tmp_path / "fit.h5").summary(target) == fit.summary(target)
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).density_matrix(), fit.density_matrix())
    values = json.loads(json.dumps(fit.to_dict(target)))
    assert (values["data"], values["state"]["kind"]) == (fit.data.describe(), fit.state.kind)


@for_each_problem
def test_interrupted_fit_resumes_from_its_checkpoint(name, tmp_path):
    data, solver, _ = examples.create_fit_problem(name)
    options = {"checkpoint": tmp_path / "checkpoint.h5", "checkpoint_seconds": 0}

    def interrupt_at_step_2(stage, step):
        if step == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        qstkit.reconstruct(data, solver, progress=interrupt_at_step_2, **options)
    fit = qstkit.reconstruct(data, solver, checkpoint=options["checkpoint"])
    assert "Resumed from a checkpoint." in fit.notes
    assert fit.fitted_fidelity(fit_problem(name)[0].state) > 0.99


@pytest.mark.parametrize(
    ("name", "phrase"),
    [("qubit and qutrit", "dimensions 2×3"), ("product state", "a product state")],
)
def test_report_of_an_extension(name, phrase, tmp_path):
    fit, truth = fit_problem(name)
    fit.report(tmp_path / "report.html", get_leading_eigenvector(truth))
    page = (tmp_path / "report.html").read_text("utf-8")
    assert phrase in page and page.count("<figure>") == len(fit.list_report_plots()) >= 4


def test_other_state_model_has_its_own_values_and_no_rank():
    fit, truth = fit_problem("product state")
    values = fit.to_dict()
    assert (values["rank"], values["floor"]) == (None, None)
    assert np.abs(values["bloch_vectors"] - truth.vectors).max() < 0.03
    assert_covers(fit.expectation("YIX"), dense.compute_expectation(truth.to_matrix(), "YIX"))


def test_state_outside_the_model_is_a_poor_fit():
    fit = qstkit.reconstruct(examples.create_dataset("counts"), product_states.ProductFit())
    assert fit.goodness.ok is False and fit.goodness.ratio > 10


def test_qudit_data_reject_qubit_operations_with_the_dimensions():
    fit, _ = fit_problem("qubit and qutrit")
    calls = fit.concurrence, lambda: fit.expectation("XZ"), lambda: fit.fidelity([1, 0, 0, 0])
    for call in (*calls, lambda: fit.plot("bloch")):
        with pytest.raises(DataError, match=r"\(2, 3\)"):
            call()
    assert fit.to_qiskit().dims() == (2, 3) and "|12>" not in fit.summary(qudits.VECTOR)
    assert "|20>" in fit.summary(np.eye(6)[4])


def test_too_few_qudit_bases_are_underdetermined():
    rho = LowRankState.from_factor(qudits.VECTOR[:, None]).to_matrix()
    with pytest.raises(UnderdeterminedError, match="other bases"):
        qstkit.reconstruct(qudits.sample_counts(rho, 3000, basis_count=2).take(slice(1)))
