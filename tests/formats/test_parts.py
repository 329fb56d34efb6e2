"""Several files as one run, outcomes with unmeasured bits, and counts above 30 qubits."""

import json

import numpy as np
import pytest

import qstkit
from qstkit import DataError
from tests.support import dense

SETTINGS = dense.list_labels(2, "XYZ")
TABLE = np.random.default_rng(0).multinomial(200, [0.1, 0.2, 0.3, 0.4], 9)
COUNTS = qstkit.Counts.from_array(SETTINGS, TABLE).to_dict()
WRITERS = {
    "table.csv": lambda row: "bits,n\n" + "".join(f"{o},{c}\n" for o, c in row.items()),
    "bare.csv": lambda row: "".join(f"{o},{c}\n" for o, c in row.items()),
    "wide.csv": lambda row: f"{','.join(row)}\n{','.join(map(str, row.values()))}\n",
    "shots.txt": lambda row: "".join(f"{o}\n" * c for o, c in row.items()),
    "vector.txt": lambda row: "".join(f"{c}\n" for c in row.values()),
    "dict.json": json.dumps,
    "wrapped.json": lambda row: json.dumps({"counts": row, "shots": 200}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_one_file_for_each_setting(tmp_path, name):
    for index, (setting, row) in enumerate(COUNTS.items(), 5):
        (tmp_path / f"a_{setting.lower()}_{name}").write_text(WRITERS[name](row))
        (tmp_path / f"run{index}_{name}").write_text(WRITERS[name](row))
    assert qstkit.load(tmp_path / "a_*").to_dict() == COUNTS
    assert qstkit.load(list(tmp_path.glob("a_*"))).to_dict() == COUNTS
    assert qstkit.load(tmp_path / "run*", settings="XYZ").to_dict() == COUNTS
    with pytest.raises(DataError, match="--settings XYZ"):
        qstkit.load(tmp_path / "run*")


def test_an_error_names_the_file_and_its_line(tmp_path):
    (tmp_path / "X.csv").write_text("bits,n\n0,5\n1,6\n")
    (tmp_path / "Y.csv").write_text("# cold\nbits,n\n0,5\n1,n/a\n")
    with pytest.raises(DataError, match=r"Y.csv, line 4.*'n/a'"):
        qstkit.load(tmp_path / "*.csv")
    with pytest.raises(DataError, match="listed twice"):
        qstkit.load([tmp_path / "X.csv", tmp_path / "*.csv"])


def test_files_with_labels_add_up_or_are_samples(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"X": {"0": 5}, "Z": {"1": 2}}))
    (tmp_path / "b.csv").write_text("setting,0,1\nX,1,2\n")
    assert qstkit.load(tmp_path / "*").to_dict() == {"X": {"0": 6, "1": 2}, "Z": {"1": 2}}
    assert list(qstkit.load(tmp_path / "*", all_samples=True)) == ["a.json", "b.csv"]
    (tmp_path / "c.tsv").write_text("projector\tcount\tduration\nH\t5\t1\nV\t6\t1\n")
    (tmp_path / "d.tsv").write_text("projector\tcount\tduration\nH\t9\t2\nD\t7\t1\n")
    pooled = qstkit.load(tmp_path / "*.tsv")
    assert (pooled.counts.tolist(), pooled.durations.tolist()) == ([14, 6, 7], [3, 1, 1])
    with pytest.raises(DataError, match="one layout"):
        qstkit.load(tmp_path / "*")


@pytest.mark.parametrize(
    ("outcomes", "options"),
    [
        (["10010", "10110", "00011"], {"measured_bits": [4, 0]}),
        (["0x12", "0x16", "0x3"], {"measured_bits": [4, 0]}),
        (["10010", "10110", "11"], {"measured_bits": [4, 0]}),
        (["01001", "01101", "11000"], {"measured_bits": [4, 0], "bit_order": "left"}),
    ],
)
def test_measured_bits(load_text, outcomes, options):
    rows = dict(zip(outcomes, [1, 2, 4], strict=True))
    expected = {"XZ": {"01": 3, "10": 4}}
    text = "setting,outcome,count\n" + "".join(f"XZ,{o},{c}\n" for o, c in rows.items())
    assert load_text(text, **options).to_dict() == expected
    if "11" not in rows:
        assert qstkit.load({"XZ": rows}, **options).to_dict() == expected
        assert qstkit.load({"ZIIIX": rows}, **options).to_dict() == expected
    with pytest.raises(DataError, match="measured_bits must list 2"):
        load_text(text, measured_bits=[0, 1, 2])


@pytest.mark.parametrize("n", [3, 31, 70])
def test_shots_of_any_width_in_every_layout(tmp_path, load_text, n):
    rng = np.random.default_rng(n)
    recipes, bits = rng.integers(0, 3, (40, n)), rng.integers(0, 2, (40, n))
    labels = ["".join("XYZ"[k] for k in row[::-1]) for row in recipes]
    strings = ["".join(map(str, row[::-1])) for row in bits]
    expected = {}
    for label, string in zip(labels, strings, strict=True):
        expected.setdefault(label, {}).setdefault(string, 0)
        expected[label][string] += 1
    pairs = list(zip(labels, strings, strict=True))
    shadow = "".join(
        " ".join(f"{a} {1 - 2 * int(b)}" for a, b in zip(s[::-1], o[::-1], strict=True)) + "\n"
        for s, o in pairs
    )
    np.savez(tmp_path / "shadow.npz", bits=bits, recipes=recipes)
    np.save(tmp_path / "bits.npy", bits)
    np.save(tmp_path / "recipes.npy", recipes)
    (tmp_path / "bases.txt").write_text("\n".join(labels))
    mirrored = "".join(f"{s[::-1]},{o[::-1]},1\n" for s, o in pairs)
    for data in (
        load_text(json.dumps(expected), "a.json"),
        qstkit.load([{hex(int(o, 2)): 1} for o in strings], settings=labels),
        load_text("setting,outcome\n" + "".join(f"{s},{o}\n" for s, o in pairs)),
        load_text("setting,outcome,count\n" + mirrored, qubit_order="left"),
        load_text(f"{n}\n{shadow}", "a.txt", qubit_order="left"),
        load_text(shadow, "a.txt", qubit_order="left"),
        load_text("\n".join(strings), "a.txt", bases=tmp_path / "bases.txt"),
        qstkit.load(np.stack([bits, recipes])),
        qstkit.load((bits, recipes)),
        qstkit.load(tmp_path / "shadow.npz"),
        qstkit.load(tmp_path / "bits.npy", bases=tmp_path / "recipes.npy"),
    ):
        assert data.to_dict() == expected


def test_a_damaged_shadow_line(load_text):
    with pytest.raises(DataError, match=r"line 3 must have 2 pairs.*'X 1 Z'"):
        load_text("2\nX 1 Y -1\nX 1 Z\n", "a.txt")
