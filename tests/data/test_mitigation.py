"""Data that a readout mitigation has already corrected."""

import functools
from dataclasses import replace

import numpy as np
import pytest

import qstkit
from qstkit import Counts, DataError, Expectations, ExpectationTable
from tests.support import dense, examples
from tests.support.general_experiments import create_mitigated_experiment, create_readout_matrices

TARGET = dense.create_random_factor(3, 1, 0)[:, 0]


def mitigate(counts, matrices):
    """Return the quasi-probabilities as nested dicts, and as a table."""
    inverse = np.linalg.inv(functools.reduce(np.kron, matrices[::-1]))
    table = counts.rows() @ inverse.T / counts.shots[:, None]
    rows = zip(counts.settings, table.tolist(), strict=True)
    return {label: dict(enumerate(row)) for label, row in rows}, table


def sample_raw_counts(rate, shots=1000):
    matrices = create_readout_matrices(3, rate)
    return dense.sample_counts(
        np.outer(TARGET, TARGET.conj()), shots, 0, readout=matrices
    ), matrices


@pytest.mark.parametrize(("rate", "shots"), [(0.01, 1000), (0.07, 1000), (0.04, 20)])
def test_estimates_match_those_of_the_raw_counts_with_their_calibration(rate, shots):
    raw, matrices = sample_raw_counts(rate, shots)
    values, table = mitigate(raw, matrices)
    assert table.min() < 0
    fits = map(
        qstkit.reconstruct,
        [Counts.from_quasi_probabilities(values, shots), raw.with_readout(matrices)],
    )
    actual, expected = (fit.expectation({"XYZ": 1, "IZY": 0.5}) for fit in fits)
    assert actual.value == pytest.approx(expected.value, abs=1e-6)
    assert 0.9 < actual.error / expected.error < 1.25


def test_quasi_counts_and_rounded_values_give_the_same_estimates():
    raw, matrices = sample_raw_counts(0.05)
    values, table = mitigate(raw, matrices)
    rounded = {s: {k: round(v, 4) for k, v in row.items()} for s, row in values.items()}
    scaled = {s: {k: 1000 * v for k, v in row.items()} for s, row in values.items()}
    expected, *others = (
        qstkit.estimate_expectations(data, "XYZ")[0]
        for data in (
            Counts.from_quasi_probabilities(values, dict.fromkeys(values, 1000)),
            Counts.from_quasi_probabilities(rounded, 1000),
            Counts.from_dict(scaled),
            Counts.from_array(raw.settings, 1000 * table),
        )
    )
    for estimate in others:
        assert (estimate.low, estimate.high) == pytest.approx(
            (expected.low, expected.high), abs=1e-3
        )


def test_summary_saving_and_marginals_keep_the_mitigation(tmp_path):
    values, _ = mitigate(*sample_raw_counts(0.05))
    data = Counts.from_quasi_probabilities(values, 1000)
    qstkit.reconstruct(data).save(tmp_path / "fit.json")
    fit = qstkit.load(tmp_path / "fit.json")
    assert "raw_fidelity" not in fit.to_dict(TARGET) and "own mitigation" in fit.summary(TARGET)
    assert fit.data.marginal([2, 0]).readout.model.name == "inferred"
    noisy = qstkit.reconstruct(Counts.from_quasi_probabilities(values, 1000, calibration_shots=500))
    assert noisy.fidelity(TARGET).error > 1.5 * fit.fidelity(TARGET).error
    with pytest.raises(DataError, match="already mitigated"):
        data.with_readout(create_readout_matrices(3, 0.05))


@pytest.mark.parametrize(
    ("values", "shots", "message"),
    [
        ({"Z": {"0": 3.0, "1": -2.0}}, 100, "cannot give -2"),
        ({"Z": {"0": 0.5, "1": -0.5}}, 100, "positive sum"),
        ({"Z": {"0": "a"}}, 100, "real numbers"),
        ({"Z": {"0": 1.01, "1": -0.01}}, 0, "at least 1"),
        ({"Z": {"0": 1.01, "1": -0.01}}, {"X": 100}, "no entry for setting 'Z'"),
    ],
)
def test_invalid_quasi_probabilities_name_the_cause(values, shots, message):
    with pytest.raises(DataError, match=message):
        Counts.from_quasi_probabilities(values, shots)


def test_negative_probabilities_without_shots_name_the_constructor():
    with pytest.raises(DataError, match="from_quasi_probabilities"):
        Counts.from_dict({"Z": {"0": 1.01, "1": -0.01}})


@pytest.mark.parametrize("noise", [{}, {"shots": 1000}, {"errors": 0.03}])
def test_a_pauli_value_of_3_is_an_error(noise):
    with pytest.raises(DataError, match=r"'Z' must be .* from about -1 to 1, got 3"):
        Expectations.from_dict({"X": 0.1, "Z": 3}, **noise)
    with pytest.raises(DataError, match=r"'Z' must be .* from about -1 to 1, got 3"):
        ExpectationTable.from_array([[1, 3], [0.1, 0]], **noise)


def test_saved_values_open_unchanged(tmp_path):
    data = Expectations.from_dict({"X": 0.1, "Z": 1.0}, shots=1000)
    replace(data, values=np.array([0.1, 3.0])).save(tmp_path / "values.json")
    loaded = qstkit.load(tmp_path / "values.json")
    assert loaded.to_dict() == {"X": 0.1, "Z": 3.0} and loaded.errors is None


def test_mitigated_values_are_recognized_and_raw_ones_are_not():
    mitigated = create_mitigated_experiment(3, 0.04, 0.08, as_values=True).sample(1000, 0)
    assert abs(mitigated.values).max() < 1 and "taken as mitigated" in mitigated.origin.notes[0]
    values = mitigated.to_dict()
    assert Expectations.from_dict(values, 1000, readout_error=0).errors is None
    stated = Expectations.from_dict(values, 1000, readout_error=0.04)
    index = list(stated.paulis).index("IZZ")
    assert stated.errors[index] ** 2 == pytest.approx((0.92**-4 - values["IZZ"] ** 2) / 1000)
    raw = dense.sample_counts(examples.RHO, 777, 0).expectations().to_dict()
    for decimals in 2, 4, 16:
        rounded = {label: round(value, decimals) for label, value in raw.items()}
        assert Expectations.from_dict(rounded | {"IIZ": 0.9}, 777).errors is None
    assert ExpectationTable.from_array([[1, 1.01], [0.1, 0]], 1000).errors > 1000**-0.5
