import json

import pytest

from qstkit import DataError

COUNTS = {"XZ": {"00": 5, "10": 3}, "YZ": {"01": 2.5}}
ROWS = [{"basis": s, "outcome": o, "count": c} for s in COUNTS for o, c in COUNTS[s].items()]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(COUNTS),
        "\ufeff" + json.dumps(COUNTS, indent=2).lower().replace("\n", "\r\n"),
        '{"XZ": {"0x0": 5, "0x2": 3}, "YZ": {"0 1": 2.5}}',
        '{"XZ": [5, 0, 3, 0], "YZ": [0, 2.5, 0, 0]}',
        '{"XZ": {"00": 1, "00": 2}, "YZ": {"01": 2.5}, "XZ": {"10": 3}, "xz": {"00": 2}}',
        json.dumps({"comment": "cold", **COUNTS}),
        json.dumps({"backend": "lab", "shots": 8, "counts": COUNTS}),
        json.dumps([{"setting": s, "counts": c} for s, c in COUNTS.items()]),
        json.dumps(ROWS),
    ],
)
def test_counts(load_text, text):
    assert load_text(text, "data.json").to_dict() == COUNTS


@pytest.mark.parametrize(
    ("content", "shots"),
    [
        ({"XI": 0.5, "iz": -1}, None),
        ({"X1": 0.5, "Z0": -1}, None),
        ({"expectations": {"II": 1, "XI": 0.5, "IZ": -1}, "shots": 9}, [9, 9]),
        ({"XI": {"value": 0.5, "shots": 8}, "IZ": {"shots": 9, "value": -1}}, [8, 9]),
    ],
)
def test_values(load_text, content, shots):
    data = load_text(json.dumps(content), "data.json")
    assert data.to_dict() == {"XI": 0.5, "IZ": -1}
    assert (data.shots if shots is None else data.shots.tolist()) == shots


def test_projectors(load_text):
    assert load_text('{"HH": 9, "DR": 0}', "data.json").to_dict() == {"HH": 9, "DR": 0}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "expected counts"),
        ("17", "expected counts"),
        ('{"XZ": \n{"00" 1}}', "line 2 is not valid JSON"),
        ('\n{"XZ": {"00": 1},}', "line 2 is not valid JSON"),
        ('{"XQ": {"00": 1}}', "'XQ'"),
        ('{"XZ": {"00": 1}, "X": {"0": 1}}', "'X' has 1 letters"),
        ('{"XZ": {"0": 1}}', "'0' in setting 'XZ'"),
        ('{"XZ": {"00": -1}}', "'00' in setting 'XZ'"),
        ('{"XZ": {"00": NaN}}', "finite"),
        ('{"XZ": {"00": true}}', "must be a number"),
        ('{"XZ": {"00": 1}, "YZ": 3}', "'YZ' must map"),
        ('{"XZ": {}}', "empty"),
        ('{"XI": 0.5, "XI": 0.6}', "already given"),
        ('{"XI": null}', "'XI'.*null"),
        ('{"X": {"0": 0.4, "1": 0.6}}', "state the shots"),
        ('{"counts": {"X": {"0": 4}}, "qubit_order": "left"}', "not read"),
        pytest.param("[" * 100_000, "100 levels deep", id="deep"),
    ],
)
def test_bad_files(load_text, text, message):
    with pytest.raises(DataError, match=message):
        load_text(text, "data.json")
