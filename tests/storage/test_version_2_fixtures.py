"""Files of the kinds that format version 2 added, which every later qstkit must open.

They were saved from `tests.support.sample_files.create_saved_samples`. Never remake them.
"""

import subprocess
import sys

import numpy as np
import pytest

import qstkit
from tests.support import qudits
from tests.support.paths import FIXTURES


@pytest.fixture(params=["json", "h5"])
def load_fixture(request):
    return lambda name: qstkit.load(FIXTURES / f"{name}.v2.{request.param}")


def test_packed_counts(load_fixture):
    counts = load_fixture("packed-counts")
    label = "ZYYXXXXXXZYZYYZZYYYZXZZXYZYXZZZXXZXYXXYYYXXXXZYYXYZYYZZZYZZYZZZYZXYZZY"
    outcome = "0111111000001011111101000010000110110001011000111010001101101101100110"
    assert counts.n == 70 and counts.shots.tolist() == [4, 4, 4]
    assert counts.to_dict()[label][outcome] == 1


def test_counts_of_local_unitaries(load_fixture):
    table = load_fixture("unitary-counts").to_shot_table()
    assert table.unitaries[1, 0, 0, 1] == pytest.approx(0.11663213 - 0.14048281j)
    assert table.outcomes.ravel().tolist() == [0, 1, 2, 3] * 3
    assert table.weights.tolist() == [2, 1, 3, 3, 2, 3, 1, 3, 1, 3, 4, 1]


def test_effect_counts(load_fixture):
    counts = load_fixture("effect-counts")
    assert counts.dims == (2, 3)
    assert counts.table.tolist() == [[10, 3, 5, 0, 9, 73], [25, 17, 33, 5, 15, 5]]
    expected = qudits.sample_counts(np.eye(6) / 6, 100, basis_count=2).effects
    assert counts.effects.keys.tolist() == expected.keys.tolist()


def test_kets(load_fixture):
    data = load_fixture("kets")
    assert data.counts.tolist() == [75, 25, 60, 9] and data.durations.tolist() == [1, 2, 1, 4]
    kets = [[1, 0, 0], [0, 0.6, 0.8j], [0.6, 0, -0.8], [0, 1, 0]]
    expected = qstkit.Projections.from_kets(kets, [1] * 4).effects
    assert data.effects.keys.tolist() == expected.keys.tolist()


def test_process_counts(load_fixture):
    counts = load_fixture("process-counts")
    assert counts.to_dict()["r|X"] == {"0": 10, "1": 90}
    assert counts.trials.tolist() == [150] * 12 and counts.has_known_trials


def test_sweep(load_fixture):
    sweep = load_fixture("sweep")
    assert sweep.parameter_values["theta"].tolist() == [0.25, 0.5]
    assert sweep[1].to_dict() == {"ZY": {"00": 2, "01": 40, "10": 50, "11": 8}}


def test_process_fit(load_fixture):
    fit = load_fixture("process-fit")
    assert fit.data.to_dict()["+|Y"] == {"0": 20, "1": 80}
    assert fit.choi_matrix()[0, 1] == pytest.approx(-0.24162079 - 0.18381553j, abs=1e-6)


def test_tensor_network_fit(load_fixture):
    fit = load_fixture("tensor-fit")
    assert fit.data.to_dict()["XXX"] == {"000": 13, "011": 11, "101": 9, "110": 17}
    assert fit.state.bond_dimension == 2
    assert fit.fitted_fidelity() == pytest.approx(0.995811, abs=1e-6)


def test_direct_result(load_fixture):
    result = qstkit.DirectResult(load_fixture("direct-result"))
    assert "No fit was requested." in result.notes
    assert result.data.to_dict() == load_fixture("packed-counts").to_dict()


def test_fits_keep_their_class_in_a_process_that_has_fitted_nothing():
    code = "import sys, qstkit; print(*(type(qstkit.load(p)).__name__ for p in sys.argv[1:]))"
    paths = [FIXTURES / f"{name}-fit.v2.json" for name in ("process", "tensor")]
    output = subprocess.check_output([sys.executable, "-c", code, *paths], text=True, timeout=300)
    assert output.split() == ["ProcessReconstruction", "TensorReconstruction"]
