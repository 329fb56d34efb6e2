"""Estimates from counts in GPU memory, in each storage format, against the CPU."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

import qstkit
from qstkit import measurements, solvers
from qstkit.data import device_counts
from qstkit.kernels import ComputeContext, reference, sampling, setting_operators
from qstkit.kernels.devices import select_context
from qstkit.solvers.initialization import apply_local_paulis
from tests.gpu.problems import (
    assert_close,
    assert_estimates_agree,
    create_random_factor,
    create_readout_matrices,
    sample_counts,
)


@pytest.fixture(autouse=True)
def use_double_precision_on_cpu_and_several_blocks(monkeypatch):
    monkeypatch.setattr(ComputeContext, "for_cpu", lambda n, double=False: ComputeContext())
    monkeypatch.setattr(reference, "GPU_BLOCK", 2**11)


def sample_calibrated_counts(factor, setting_count):
    n = len(factor).bit_length() - 1
    settings = measurements.random_settings(n, setting_count, seed=1)
    return sample_counts(factor, 0.05, settings, 600, create_readout_matrices(n)).with_readout(
        create_readout_matrices(n), 5000
    )


# Few settings, enough to tabulate the Paulis, and all.
@pytest.mark.parametrize(("n", "setting_count"), [(8, 24), (5, 100), (5, 243)])
@pytest.mark.parametrize("storage", ["dense", "densified", "sparse"])
def test_estimates(cupy, monkeypatch, storage, n, setting_count):
    factor = create_random_factor(n, 1)
    data = sample_calibrated_counts(factor, setting_count)
    if storage != "dense":
        data = replace(data, table=csr_array(data.table))
    if storage == "sparse":
        monkeypatch.setattr(device_counts, "_MAX_DENSE_CELLS", 0)
        monkeypatch.setattr(setting_operators, "_DENSE_CELLS", 2**10)
    actual, expected = (qstkit.reconstruct(data, device=device) for device in ("gpu", "cpu"))
    assert actual.data is data
    assert_close(actual.density_matrix(), expected.density_matrix(), 5e-3)
    assert_close(actual.residuals(), expected.residuals(), 0.02)
    observable = {data.settings[0]: 0.7, "I" * (n - 2) + "YX": -0.4, "Z" + "I" * (n - 1): 1.0}
    for estimate in (
        lambda fit: fit.fidelity(factor),
        lambda fit: fit.expectation(observable),
        lambda fit: fit.entry(1, 6)[1],
    ):
        assert_estimates_agree(estimate(actual), estimate(expected))
    if data.complete:
        assert_estimates_agree(actual.purity(), expected.purity())


@pytest.mark.parametrize(("n", "setting_count"), [(8, 24), (8, 3), (5, 100)])
def test_pauli_values(cupy, n, setting_count):
    data = sample_calibrated_counts(create_random_factor(n, 2), setting_count)
    actual = device_counts.copy_counts_to_device(data, select_context("gpu", n)).expectations()
    expected = data.expectations()
    assert np.array_equal(actual.paulis.keys, expected.paulis.keys)
    for name in ("values", "shots", "errors"):
        assert_close(getattr(actual, name), getattr(expected, name), 1e-12)


@pytest.mark.parametrize("sparse", [False, True])
def test_holdout_and_resampling_on_gpu(cupy, monkeypatch, sparse):
    monkeypatch.setattr(sampling, "_HOST_CELLS", 0)
    monkeypatch.setattr(device_counts, "_MAX_DENSE_CELLS", 0)
    factor = create_random_factor(4, 2)
    data = sample_counts(factor)
    data = replace(data, table=csr_array(data.table)) if sparse else data
    actual, expected = (qstkit.reconstruct(data, device=device) for device in ("gpu", "cpu"))
    assert actual.rank == 2
    assert actual.entropy().value == pytest.approx(expected.entropy().value, abs=0.02)
    assert actual.entropy().error == pytest.approx(expected.entropy().error, rel=0.5)
    repeated = qstkit.reconstruct(data, device="gpu")
    assert np.array_equal(repeated.factor, actual.factor)


def test_fit_includes_local_errors(cupy):
    vector = create_random_factor(7, 1)
    errors = apply_local_paulis(vector[:, 0]) * (0.15 / 21) ** 0.5
    factor = np.hstack([vector * 0.85**0.5, errors])
    data = sample_counts(factor, 0.0, measurements.random_settings(7, 40, seed=1), 1000)
    actual, expected = (qstkit.reconstruct(data, device=device) for device in ("gpu", "cpu"))
    assert "single-qubit errors" in str(actual)
    assert_close(actual.density_matrix(), expected.density_matrix(), 0.02)
    assert_estimates_agree(actual.fidelity(vector), expected.fidelity(vector))


def test_goodness_of_fit_detects_drift(cupy):
    early, late = (sample_counts(create_random_factor(4, 1, seed)) for seed in (0, 1))
    drift_fraction = (np.arange(81) % 3 == 0)[:, None] * 0.2
    data = qstkit.Counts.from_array(
        early.settings, (1 - drift_fraction) * early.table + drift_fraction * late.table
    )
    actual, expected = (
        qstkit.reconstruct(data, solvers.MiFGD(1), d).goodness for d in ("gpu", "cpu")
    )
    assert actual.ok is False and actual.ratio == pytest.approx(expected.ratio, rel=0.1)
