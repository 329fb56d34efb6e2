"""The summary, the JSON values, the plots and the report of data that have no fit."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import qstkit
from qstkit import DirectResult, circuits, measurements
from qstkit.data import Origin
from tests.support import shots
from tests.support.paths import FIXTURES


@pytest.fixture(scope="module")
def result():
    rng, n = np.random.default_rng(0), 156
    design = measurements.design_fidelity_settings(circuits.ghz(n), 40, seed=0)
    bits = shots.sample_clifford_bits(shots.create_noisy_ghz(n, 0.001)[0], design, 100, rng)
    counts = shots.create_calibrated_counts(design, bits, rng, rate=0.001)
    origin = Origin(qpy=Origin.encode_circuit(circuits.ghz(n)), backend="<b>device</b>")
    return DirectResult(replace(counts, origin=origin), ["A note."])


def test_values_of_156_qubits(result):
    values = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert values["fidelity"]["low"] < 0.999**155 < values["fidelity"]["high"]
    assert values["raw_fidelity"]["high"] < values["fidelity"]["low"]
    assert values["entanglement"]["genuine"] and values["design"] == "fidelity"
    assert f"Fidelity         {result.fidelity()} (95% interval)" in str(result)
    assert "circuit 'ghz'" in str(result) and "A note." in str(result)


def test_report_and_saved_copies(result, tmp_path):
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") == 2 and "&lt;b&gt;device" in page and "Goodness" not in page
    assert f"Fidelity {result.fidelity().value:.4f}" in result._repr_html_()
    result.save(tmp_path / "result.json")
    for copy in (
        DirectResult(qstkit.load(tmp_path / "result.json")),
        pickle.loads(pickle.dumps(result)),
    ):
        assert copy.summary() == result.summary()
    assert result.plot().axes[0].get_title() == "Stabilizer generators"


def test_bounds_have_no_value(tmp_path):
    result = DirectResult(qstkit.load(FIXTURES / "direct/two_setting_bound.json"))
    target = circuits.cluster(4)
    fidelity = json.loads(json.dumps(result.to_dict(target), allow_nan=False))["fidelity"]
    assert fidelity["value"] is None and fidelity["determined"] is False
    assert "between 0.7" in result.summary(target) and "give a target" in result.summary()
    result.report(tmp_path / "report.html", target)
    assert "Fidelity between 0.7" in (tmp_path / "report.html").read_text()
    with pytest.raises(qstkit.DataError, match="kind must be one of 'stabilizers', 'fidelity'"):
        result.plot("parity", target)
