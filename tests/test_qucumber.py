from dataclasses import replace

import numpy as np
import pytest

import qstkit
from benchmarks.qucumber import comparison, networks
from tests.support import dense


def test_single_shots_keep_qiskits_order():
    samples, bases = networks.expand_single_shots(
        qstkit.Counts.from_dict({"XZ": {"01": 2}, "ZY": {"10": 1}})
    )
    assert samples.tolist() == [[0, 1], [0, 1], [1, 0]]
    assert bases.tolist() == [["X", "Z"], ["X", "Z"], ["Z", "Y"]]


def test_shots_are_limited_and_include_the_all_z_setting():
    counts, _ = comparison.simulate_counts("ghz", 4, shots=200, max_shots=1000, seed=0)
    assert 900 < counts.shots.sum() <= 1000 and "ZZZZ" in counts.settings


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("method", "required_module"), [("complex", "qucumber"), ("qiskit-linear", "resource")]
)
def test_baselines_use_the_same_conventions(method, required_module, monkeypatch):
    pytest.importorskip(required_module)
    monkeypatch.setitem(
        networks.TRAINING_CONFIGS,
        "complex",
        replace(networks.TRAINING_CONFIGS["complex"], epochs=8),
    )
    target = np.kron([1, 1j], [0.28, 0.96]) / 2**0.5  # a wrong order or sign of Y gives at most 0.3
    counts = dense.sample_counts(np.outer(target, target.conj()), 500, seed=0)
    rows = list(
        comparison.compare_methods(counts, target, [method], max_seconds=100, state="product")
    )
    assert [row.method for row in rows] == ["qstkit", method]
    assert all(row.fidelity > 0.8 for row in rows)
