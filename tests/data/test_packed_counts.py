"""Counts from single shots, on more qubits than the dense tables hold and in any local bases."""

import pickle
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import unitary_group

import qstkit
from qstkit import Counts, DataError
from qstkit.data import Design, ShotTable
from qstkit.data.settings import parse_codes
from qstkit.data.sharding import compute_fingerprint


def draw_shots(n, setting_count=30, shots=7, seed=0):
    rng = np.random.default_rng(seed)
    labels = ["".join(row) for row in rng.choice(list("XYZ"), (setting_count, n))]
    return labels, (rng.random((setting_count, shots, n)) < np.linspace(0.02, 0.6, n)).astype(int)


def tabulate(labels, bits):
    table = {}
    for label, rows in zip(labels, bits, strict=True):
        table.setdefault(label, Counter()).update("".join(map(str, row[::-1])) for row in rows)
    return table


def draw_unitaries(setting_count, n):
    return unitary_group.rvs(2, setting_count * n, random_state=0).reshape(-1, n, 2, 2)


@pytest.mark.parametrize("n", [2, 30, 31, 64, 65, 1000])
def test_shots_and_dicts_give_the_same_counts(n):
    labels, bits = draw_shots(n)
    counts, expected = Counts.from_shots(labels, bits), tabulate(labels, bits)
    assert counts.to_dict() == expected == Counts.from_dict(expected).to_dict()
    assert Counts.from_shot_table(counts.to_shot_table()).to_dict() == expected
    assert (counts.n, counts.is_packed) == (n, n > 30) and "<table" in counts._repr_html_()


@pytest.mark.parametrize("qubits", [[99, 3, 64], list(range(99, 10, -2))])
def test_marginals_keep_order_calibration_and_passes(qubits):
    labels, bits = draw_shots(100)
    matrices = [[[1 - e, 0.1], [e, 0.9]] for e in np.linspace(0, 0.2, 100)]
    passes = [Counts.from_shots(labels, part) for part in (bits[:, :3], bits[:, 3:])]
    marginal = Counts.from_passes(passes).with_readout(matrices).marginal(qubits)
    short = ["".join(label[::-1][q] for q in qubits)[::-1] for label in labels]
    assert marginal.to_dict() == tabulate(short, bits[:, :, qubits])
    assert marginal.split_passes()[1].to_dict() == tabulate(short, bits[:, 3:, qubits])
    assert np.allclose(marginal.readout.matrices, np.array(matrices)[qubits])


@pytest.mark.parametrize("suffix", [".json", ".h5"])
@pytest.mark.parametrize("n, has_unitaries", [(5, False), (5, True), (156, False)])
def test_saved_counts_round_trip(n, has_unitaries, suffix, tmp_path):
    labels, bits = draw_shots(n)
    design = Design(None, draw_unitaries(30, n)) if has_unitaries else Design(parse_codes(labels))
    counts = Counts.from_passes([Counts.from_shots(design, bits)] * 2)
    counts = counts.with_readout([[[0.9, 0.2], [0.1, 0.8]]] * n, shots=100)
    counts.save(path := tmp_path / f"counts{suffix}")
    for loaded in qstkit.load(path), pickle.loads(pickle.dumps(counts)):
        assert compute_fingerprint(loaded) == compute_fingerprint(counts)
        assert repr(loaded) == repr(counts) and loaded.randomized is True
        assert np.array_equal(loaded.design.array, design.array)


def test_drift_of_a_parity_is_detected():
    bits = np.random.default_rng(0).integers(2, size=(4, 1, 400, 80))
    assert not Counts.from_passes(
        Counts.from_shots("X" * 80, b) for b in bits
    ).passes.drift.detected
    bits[3, :, :200, 0] = bits[3, :, :200, 1:].sum(axis=2) % 2
    assert Counts.from_passes(Counts.from_shots("X" * 80, b) for b in bits).passes.drift.detected


def test_random_settings_are_recognized():
    for n, seed in [(4, 0), (10, 1), (50, 2), (200, 3)]:
        counts = Counts.from_shots(*draw_shots(n, 60, seed=seed))
        assert counts.randomized and "count as randomized" in counts.origin.notes[0]
    labels, bits = draw_shots(10, 300)
    assert Counts.from_shots(draw_unitaries(300, 10), bits).randomized
    for chosen in (
        [label.replace("Z", "X") for label in labels],
        [label[:5] * 2 for label in labels],
        np.repeat(draw_unitaries(300, 1), 10, axis=1),
    ):
        assert Counts.from_shots(chosen, bits).randomized is False
    assert Counts.from_shots(labels, bits, randomized=False).is_randomized is False


@pytest.mark.parametrize(
    "settings, bits, message",
    [
        (["XZ"], np.zeros((2, 5, 2)), r"must have shape .* = \(1, shots, 2\), got \(2, 5, 2\)"),
        (["XZ"], [[[1, -1]]], "only 0 and 1, got -1"),
        (["XZ"], [["0", "1"]], "only the numbers 0 and 1"),
        (["XI"], [[0, 1]], "setting 'XI' may hold only X, Y, Z"),
        (["X" * 5000], [[0] * 5000], "between 1 and 4096, got 5000"),
        (np.ones((1, 2, 2, 2)), [[0, 1]], r"unitaries\[0, 0\] is not unitary"),
        (np.ones((2, 2, 2)), [[0, 1]], r"shape \(settings, qubits, 2, 2\), got \(2, 2, 2\)"),
    ],
)
def test_invalid_shots_raise(settings, bits, message):
    with pytest.raises(DataError, match=message):
        Counts.from_shots(settings, bits)


def test_invalid_tables_raise():
    table = Counts.from_shots(*draw_shots(40)).to_shot_table()
    assert isinstance(table, ShotTable)
    with pytest.raises(DataError, match="outcomes must have 40 bits"):
        Counts.from_shot_table(replace(table, outcomes=table.outcomes | np.uint64(2**40)))
    with pytest.raises(DataError, match="weights must have shape"):
        Counts.from_shot_table(replace(table, weights=table.weights[1:]))


def test_a_dense_fit_names_the_estimators():
    with pytest.raises(DataError, match="have 40 qubits; use estimate_fidelity"):
        qstkit.reconstruct(Counts.from_shots(*draw_shots(40)), qstkit.solvers.MaximumLikelihood())
