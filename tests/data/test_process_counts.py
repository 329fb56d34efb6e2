"""Building, validating, calibrating and adding process counts."""

import numpy as np
import pytest
from qiskit.quantum_info import DensityMatrix, Kraus, Statevector

import qstkit
from qstkit import DataError, ProcessCounts
from tests.support import channels, dense

ROW = {"0|Z": {"0": 1}}


def test_rightmost_characters_are_qubit_0():
    data = ProcessCounts.from_dict({"0+|XZ": {"01": 17, "10": 2}, "r 1 | yz": {"0x3": 4}})
    assert data.inputs.tolist() == [[2, 0], [1, 4]] and data.settings.labels() == ["XZ", "YZ"]
    assert data.table.tolist() == [[0, 17, 2, 0], [0, 0, 0, 4]]
    assert data.to_dict() == {"0+|XZ": {"01": 17, "10": 2}, "r1|YZ": {"11": 4}}
    assert repr(data) == "ProcessCounts(2 qubits, 2 of 36 pairs of input and setting, 23 shots)"


def test_repeated_rows_add_up_and_empty_rows_are_dropped():
    data = ProcessCounts.from_array(
        ["+|X", "0|Z", "1|Z", "+|X"], [[1, 2], [0, 0], [3, 4], [5, 0.5]]
    )
    assert data.to_dict() == {"+|X": {"0": 6, "1": 2.5}, "1|Z": {"0": 3, "1": 4}}
    assert (data + data).table.tolist() == [[12, 5], [6, 8]]


@pytest.mark.parametrize(
    "state",
    [
        [0.6, 0.8j],
        [[0.6, 0], [0, 0.8]],
        [[0.36, -0.48j], [0.48j, 0.64]],
        [[[0.36, 0], [0, -0.48]], [[0, 0.48], [0.64, 0]]],
        Statevector([0.6, 0.8j]),
        DensityMatrix([0.6, 0.8j]),
    ],
)
def test_preparations_take_kets_matrices_and_pairs(state):
    data = ProcessCounts.from_dict({"a|Z": {"0": 1}}, {"a": state})
    np.testing.assert_allclose(data.alphabet.vectors[data.inputs[0, 0]], [1, 0, -0.28, 0.96])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"0Z": {"0": 1}},), r"must be 'INPUT\|SETTING'"),
        (({"H|Z": {"0": 1}},), "define other letters with preparations"),
        (({"0|Z": {"0": 1}, "00|Z": {"0": 1}},), "has 2 letters"),
        (({"0|I": {"0": 1}},), "may hold only X, Y, Z"),
        (({"0|Z": {"00": 1}},), "string of 1 bits"),
        (({"0|Z": {"0": -1}},), "non-negative"),
        (({"0|Z": {}},), "no row has a shot"),
        (({},), "no row"),
        (({"0|" + "Z" * 40: {0: 1}},), "output qubits must be between 1 and 7"),
        ((ROW, {"a": [1, 1]}), "'a' must be a ket of norm 1"),
        ((ROW, {"a": [[1.2, 0], [0, -0.2]]}), "'a' must be a ket of norm 1"),
        ((ROW, {"ab": [1, 0]}), "one character"),
    ],
)
def test_invalid_counts_are_rejected(arguments, message):
    with pytest.raises(DataError, match=message):
        ProcessCounts.from_dict(*arguments)


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("with_preparation", 0.7, "below 0.5"),
        ("with_preparation", [0.1, 0.1], "each of the 1 input qubits"),
        ("with_preparation", {"q": [1, 0]}, "may name only"),
        ("with_readout", [np.eye(2)] * 2, "for 2 qubits"),
        ("with_loss", 0.5, "at least the 1 counts of row '0|Z'"),
        ("with_reference", ProcessCounts.from_dict(ROW), "never measures input '0' of qubit 0"),
        ("with_reference", ProcessCounts.from_dict({"0|ZZ": {0: 1}}), "1 input and output"),
    ],
)
def test_invalid_models_are_rejected(method, argument, message):
    with pytest.raises(DataError, match=message):
        getattr(ProcessCounts.from_dict(ROW), method)(argument)


def test_reference_recovers_the_readout_and_the_prepared_states(tmp_path):
    prepared, readout = channels.create_prepared_states(2, 0, 0.1), dense.create_readout_matrices(2)
    labels = [f"{k}{k}|{basis}{basis}" for k in "01+r" for basis in "XYZ"]
    reference = channels.sample_counts(
        Kraus(np.eye(4)), 10**7, 0, labels, prepared=prepared, readout=readout
    )
    data = channels.sample_counts(Kraus(np.eye(4)), 10, 0).with_reference(reference)
    data.with_readout(readout).save(tmp_path / "data.json")
    loaded, expected = qstkit.load(tmp_path / "data.json"), data.with_preparation(prepared)
    assert np.abs(loaded.spam.input_vectors - expected.spam.input_vectors).max() < 0.002
    assert np.abs(expected.spam.readout.matrices - readout).max() < 0.001


def test_runs_with_other_models_are_not_added():
    data = ProcessCounts.from_dict(ROW)
    for other in (
        data.with_preparation(0.1),
        data.with_loss(5),
        ProcessCounts.from_dict({"0|ZZ": {0: 1}}),
    ):
        with pytest.raises(DataError, match="cannot add"):
            data + other
