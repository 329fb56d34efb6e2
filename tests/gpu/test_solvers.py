"""End-to-end fits and their estimates on the GPU, against NumPy in double precision."""

import re
from dataclasses import replace

import numpy as np
import pytest

import qstkit
from benchmarks.gpu import __main__ as benchmark
from qstkit import measurements, solvers
from qstkit.data import table as tables
from qstkit.estimation import linear
from qstkit.kernels import ComputeContext, sampling
from qstkit.storage import lazy_rows
from tests.gpu.problems import (
    assert_close,
    assert_estimates_agree,
    create_random_factor,
    create_readout_matrices,
    sample_counts,
)


@pytest.fixture(autouse=True)
def use_double_precision_on_cpu(monkeypatch):
    monkeypatch.setattr(ComputeContext, "for_cpu", lambda n, double=False: ComputeContext())
    monkeypatch.setattr(tables, "_GPU_BLOCK_CELLS", 2**9)


def assert_fits_agree(data, solver, factor):
    actual, expected = (qstkit.reconstruct(data, solver, device) for device in ("gpu", "cpu"))
    assert type(actual.factor) is np.ndarray and actual.converged
    assert actual.rank == expected.rank
    assert_close(actual.density_matrix(), expected.density_matrix(), 5e-3)
    assert actual.fitted_fidelity(factor @ factor.conj().T) > 0.85
    target = factor[:, 0] / np.linalg.norm(factor[:, 0])
    assert_estimates_agree(actual.fidelity(target), expected.fidelity(target))
    assert actual.goodness.ok and expected.goodness.ok
    return actual, expected


@pytest.mark.parametrize("rank", [1, 2, 5])
@pytest.mark.parametrize("kind", ["counts", "list", "table"])
@pytest.mark.parametrize("name", ["Auto", "MiFGD", "MaximumLikelihood", "LinearInversion"])
def test_solvers(cupy, name, kind, rank):
    factor = create_random_factor(5 if kind == "table" else 4, rank)
    table = measurements.simulate_paulis(factor, 10_000, floor=0.05, seed=rank)
    data = {"counts": sample_counts(factor), "list": table.listed(), "table": table}[kind]
    options = {"rank": rank} if name in ("MiFGD", "MaximumLikelihood") else {}
    actual, _ = assert_fits_agree(data, getattr(solvers, name)(**options), factor)
    assert actual.rank >= rank


@pytest.mark.parametrize(
    ("kind", "rank"), [("table", 1), ("counts", 2), ("list", 5), ("settings", 1)]
)
@pytest.mark.parametrize("name", ["LocalSFGD", "AsynchronousSFGD"])
def test_stochastic_solvers_converge_to_the_mifgd_solution(cupy, name, kind, rank):
    factor = create_random_factor(7 if kind == "settings" else 4, rank)
    if kind in ("counts", "settings"):
        settings = measurements.random_settings(7, 30, seed=0) if kind == "settings" else None
        data = sample_counts(factor, settings=settings)
    else:
        data = measurements.simulate_paulis(factor, 10_000, floor=0.05, device="gpu", seed=0)
        data = data.listed() if kind == "list" else data
    actual = qstkit.reconstruct(data, getattr(solvers, name)(rank), "gpu")
    expected = qstkit.reconstruct(data, solvers.MiFGD(rank), "cpu").density_matrix()
    noise = np.linalg.norm(expected - 0.95 * factor @ factor.conj().T)
    assert actual.converged and np.linalg.norm(actual.density_matrix() - expected) < 0.3 * noise


@pytest.mark.parametrize("kind", ["settings", "list", "table"])
def test_incomplete_data_are_checked_for_identifiability_and_cross_fitted(cupy, kind):
    factor = create_random_factor(7 if kind == "settings" else 5, 1)
    if kind == "settings":
        data = sample_counts(
            factor,
            0.05,
            measurements.random_settings(7, 30, seed=0),
            2000,
            create_readout_matrices(7),
        )
    else:
        data = measurements.simulate_paulis(factor, fraction=0.4, floor=0.05, seed=0)
    actual, expected = assert_fits_agree(data.listed() if kind == "list" else data, None, factor)
    assert actual.fidelity(factor).modelled > 0.5
    assert_estimates_agree(*(fit.reduced([3, 0]).expectation("XY") for fit in (actual, expected)))
    assert 0.5 < actual.residuals().std() < 1.5


@pytest.mark.parametrize("noise", ["shots", "errors", "unknown", "counts"])
def test_lists_in_any_order_and_with_any_noise(cupy, monkeypatch, noise):
    monkeypatch.setattr(sampling, "_HOST_CELLS", 0)
    monkeypatch.setattr(linear.pauli_list, "_BLOCK_SIZES", (2**16, 100))
    factor, rng = create_random_factor(5, 1), np.random.default_rng(0)
    complete = sample_counts(factor, shots=500).expectations()
    data = complete.take(rng.permutation(1023)[:600])
    errors = {"errors": ((1 - data.values**2) / data.shots) ** 0.5}.get(noise)
    if noise != "counts":
        data = replace(
            data, shots=data.shots if noise == "shots" else None, errors=errors, source=None
        )
    actual, expected = (qstkit.reconstruct(data, device=device) for device in ("gpu", "cpu"))
    assert_estimates_agree(actual.fidelity(factor), expected.fidelity(factor))
    # The two devices simulate different data.
    assert actual.purity().value == pytest.approx(
        expected.purity().value, abs=expected.purity().error
    )
    assert_estimates_agree(*(fit.expectation(data.paulis[7]) for fit in (actual, expected)))
    assert_close(actual.residuals(), expected.residuals(), 0.05)


def test_projectors(cupy):
    factor = create_random_factor(2, 2)
    complete = sample_counts(factor)
    index, outcomes, values = (column[1:] for column in complete.list_entries())
    assert_fits_agree(
        qstkit.Projections(complete.settings[index], outcomes, values.astype(float)), None, factor
    )


@pytest.mark.parametrize("kind", ["counts", "table"])
def test_bootstrap(cupy, kind):
    factor = create_random_factor(3, 2)
    data = (
        sample_counts(factor) if kind == "counts" else measurements.simulate_paulis(factor, seed=0)
    )
    actual, expected = (qstkit.reconstruct(data, device=d).entropy() for d in ("gpu", "cpu"))
    # The two devices sample different data.
    assert actual.value == pytest.approx(expected.value, abs=expected.error)
    assert actual.error == pytest.approx(expected.error, rel=0.5)


@pytest.mark.parametrize("listed", [False, True])
def test_unidentifiable_state_is_detected(cupy, listed):
    ghz = np.zeros(16)
    ghz[[0, -1]] = 0.5**0.5
    values = measurements.simulate_paulis(ghz, seed=0).values
    values[-1] = np.nan  # the only Paulis that depend on the phase
    data = qstkit.ExpectationTable.from_array(values, 1000)
    with pytest.raises(qstkit.UnderdeterminedError) as error_info:
        qstkit.reconstruct(data.listed() if listed else data, device="gpu")
    assert "Z" not in error_info.value.settings[0]


@pytest.mark.parametrize("fraction", [1, 0.5])
def test_table_is_simulated_fitted_and_saved_on_gpu(cupy, tmp_path, fraction):
    factor = create_random_factor(5, 2)
    table = measurements.simulate_paulis(factor, 10_000, fraction=fraction, device="gpu", seed=1)
    assert isinstance(table.values, cupy.ndarray)
    assert len(table) == pytest.approx(fraction * 1023, abs=80 * (fraction < 1))
    original_values = table.values.get()
    actual, _ = assert_fits_agree(table, None, factor)
    actual.save(tmp_path / "fit.h5")
    np.testing.assert_array_equal(qstkit.load(tmp_path / "fit.h5").data.values, original_values)
    np.testing.assert_array_equal(table.values.get(), original_values)


@pytest.mark.parametrize("suffix", ["h5", "npy"])
def test_file_backed_table_is_uploaded_in_blocks(cupy, monkeypatch, tmp_path, suffix):
    factor, path = create_random_factor(6, 1), tmp_path / f"table.{suffix}"
    table = measurements.simulate_paulis(factor, floor=0.05, seed=0)
    table.save(path) if suffix == "h5" else np.save(path, table.values)
    stored = lazy_rows.open_hdf5(path, "values") if suffix == "h5" else lazy_rows.open_npy(path)
    assert_fits_agree(qstkit.ExpectationTable.from_array(stored, 1000), None, factor)


@pytest.mark.slow
def test_benchmark_runs(cupy, monkeypatch, tmp_path):
    monkeypatch.setattr(benchmark, "RESULTS_DIRECTORY", tmp_path)
    benchmark.main(["--quick"])
    text = (tmp_path / "gpu-quick.md").read_text(encoding="utf-8")
    fidelities = [float(match) for match in re.findall(r"fidelity ([\d.]+)", text)]
    assert len(fidelities) == 12 and min(fidelities) > 0.94 and "Complete counts" in text
