"""Laboratory files with simulated numbers, whose true fidelities are known."""

import json
from pathlib import Path

import numpy as np
import pytest

import qstkit
from qstkit import DataError

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize(
    ("path", "options", "expected", "max_width"),
    [
        ("accidentals-column/counts.csv", {}, 0.925, 0.02),
        ("intensity-column/counts.csv", {}, 0.700, 0.03),
        ("rate-column/counts.csv", {}, 0.700, 0.03),
        ("clipped-headline/counts.csv", {}, 0.955, 0.15),
        ("opposite-orders/counts.json", {"label_order": "left"}, 0.9125, 0.02),
        ("optical-powers/powers.npy", {"settings": "ZXY"}, 0.950, 0.01),
        ("optical-powers/powers.npy", {"settings": "ZXY", "precision": 0.002}, 0.950, 0.003),
    ],
)
def test_the_interval_contains_the_true_fidelity(path, options, expected, max_width):
    fit = qstkit.reconstruct(qstkit.load(CASES / path, **options))
    estimate = fit.fidelity(np.load((CASES / path).with_name("target.npy")))
    assert estimate.low < expected < estimate.high < estimate.low + max_width
    assert estimate.value == pytest.approx(expected, abs=0.01)
    assert (fit.goodness.ok is False) == path.startswith("clipped")


SCAN_KETS = [np.eye(2)] + [
    np.array([[1, np.exp(1j * angle)], [1, -np.exp(1j * angle)]]) / 2**0.5
    for angle in np.radians([60, 120, 180])
]
LOG_ROLES = {"pair_ab": "count", "comment": "label"}
LOG_ROLES |= dict.fromkeys(["pair_cd", "single_1", "single_2"], "ignore")


@pytest.mark.parametrize(
    ("path", "options", "expected"),
    [
        ("result-dict/result.json", {"settings": "XYZ"}, 0.925),
        ("result-dict/result.json", {}, 0.925),
        ("runtime-job-json/job-result.json", {"settings": "XYZ"}, 0.925),
        ("experiment-data-json/experiment.json", {}, 0.925),
        ("experiment-data-json/rows.json", {}, 0.925),
        ("tuple-names/counts.json", {}, 0.925),
        ("tuple-names/counts.json", {"label_order": "left"}, 0.925),
        ("identity-in-settings/counts.json", {}, 0.9125),
        ("negative-quasi-probabilities/corrected.json", {"shots": 1000}, 0.9913),
        ("kwiat-json/data.json", {}, 0.925),
        ("shadow-lines/shots.txt", {"qubit_order": "left"}, 0.9125),
        ("flat-count-vector/run.mat", {"dataset": "n", "settings": "XYZ"}, 0.925),
        ("flat-count-vector/run.mat", {"settings": "XYZ"}, 0.925),
        ("lab-log-columns/counts.csv", {"columns": LOG_ROLES}, 0.925),
        (
            "unlabelled-projectors/run.json",
            {"columns": {3: "count"}, "projectors": "HVDARL"},
            0.925,
        ),
        ("one-file-per-setting/*.csv", {"measured_bits": [0, 4]}, 0.925),
        ("wave-plate-angles/counts.csv", {"wave_plates": "qwp,hwp", "retardance": "+i"}, 0.950),
    ],
)
def test_other_tools_layouts_give_the_true_fidelity(path, options, expected):
    fit = qstkit.reconstruct(qstkit.load(CASES / path, **options))
    estimate = fit.fidelity(np.load((CASES / path).with_name("target.npy")))
    assert abs(estimate.value - expected) < 3 * estimate.error < 0.06
    assert fit.goodness.ok is not False


def test_a_parity_scan_with_its_bases():
    unitaries = [[rows.conj()] * 3 for rows in SCAN_KETS]
    data = qstkit.load(CASES / "parity-scan/scan.json", unitaries=unitaries)
    estimate = qstkit.estimate_fidelity(data, np.load(CASES / "parity-scan/target.npy"))
    assert abs(estimate.value - 0.877) < 3 * estimate.error < 0.03


def test_two_settings_bound_the_fidelity():
    data = qstkit.load(CASES / "two-setting-bound/counts.json")
    estimate = qstkit.estimate_fidelity(data, np.load(CASES / "two-setting-bound/target.npy"))
    assert not estimate.determined
    assert (estimate.low, estimate.high) == pytest.approx((0.726, 0.811), abs=0.012)


def test_the_means_of_a_logger_count_all_their_samples():
    counts = qstkit.load(CASES / "lab-log-columns/counts.csv", columns=LOG_ROLES)
    assert counts.to_dict()["ZZ"] == {"00": 5405, "01": 522, "10": 210, "11": 2817}


@pytest.mark.parametrize(
    ("name", "options", "reference"),
    [
        ("pandas_settings_as_columns.csv", {}, "reference_counts.json"),
        ("python_dict.txt", {}, "reference_counts.json"),
        ("pandas_array.csv", {"settings": "XYZ"}, "reference_counts.json"),
        ("pandas_series.csv", {}, "reference_values.json"),
    ],
)
def test_small_files_equal_their_reference(name, options, reference):
    expected = json.loads((CASES / reference).read_text())
    assert qstkit.load(CASES / name, **options).to_dict() == expected


def test_a_complex_target_in_matlab_73():
    target = qstkit.formats.load_target(CASES / "complex_target_v73.mat")
    assert target.tolist() == [[0.5, -0.5j], [0.5j, 0.5]]


def test_durations_with_a_unit_suffix():
    fit = qstkit.reconstruct(qstkit.load(CASES / "duration_s.csv"))
    assert fit.expectation("X").value == pytest.approx(0, abs=1e-9)
    # ⟨X⟩ = D/(H + V) − 1, and all three counts enter with their own shot noise.
    assert fit.expectation("X").error == pytest.approx((1 / 1000 + 1 / 1000) ** 0.5, rel=1e-3)


def test_standard_deviations_of_pauli_values():
    fit = qstkit.reconstruct(qstkit.load(CASES / "pauli_std.csv"))
    assert fit.expectation("Y").error == pytest.approx(0.03)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("two_samples.csv", {}, "column 'sample' separates 2 samples: 'A', 'B'"),
        ("percent.csv", {}, "state the shots"),
        ("side_by_side.csv", {}, "second table starts at column 'basis2'"),
        ("labels_only_v73.mat", {}, "MATLAB char matrix"),
        ("labels_only_v73.mat", {"settings": "XYZ"}, "MATLAB char matrix"),
        ("counts_and_labels_v73.mat", {"settings": "XYZ", "dataset": "labels"}, "char matrix"),
    ],
)
def test_ambiguous_files_are_rejected(name, options, message):
    with pytest.raises(DataError, match=message):
        qstkit.load(CASES / name, **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("counts_and_labels_v73.mat", {"settings": "XYZ"}),
        ("counts_and_labels_v73.mat", {}),
        ("counts_in_struct_v7.mat", {"settings": "XYZ"}),
        ("counts_in_struct_v7.mat", {"settings": "XYZ", "dataset": "run.counts"}),
    ],
)
def test_matlab_versions_behave_alike(name, options):
    counts = qstkit.load(CASES / name, **options)
    assert counts.rows().ravel().tolist() == list(range(1, 37))
    assert counts.settings[1] == "XY"
