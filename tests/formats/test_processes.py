"""Process counts in each layout give the same data."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

import qstkit
from qstkit import DataError, ProcessCounts
from tests.support import channels
from tests.support.paths import get_published_data_directory

COUNTS = channels.sample_counts(channels.create_noisy_gate(2, 0, 0.1)[1], 100, 0).to_dict()
OUTCOMES = ["00", "01", "10", "11"]
LONG = [[*label.split("|"), *item] for label, row in COUNTS.items() for item in row.items()]
WIDE = [[*label.split("|"), *(row.get(k, 0) for k in OUTCOMES)] for label, row in COUNTS.items()]
HEADER = ["input", "setting", "outcome", "count"]


def load_table(path, rows, delimiter=",", **options):
    with (path / "counts.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return qstkit.load(path / "counts.csv", **options)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *LONG],
        [
            ["Counts", "Basis", "Prepared state", "Bitstring"],
            *([d, b, a, c] for a, b, c, d in LONG),
        ],
        [["preparation", "setting", *OUTCOMES], *WIDE],
        [["label", *OUTCOMES], *([f"{a}|{b}", *rest] for a, b, *rest in WIDE)],
        [["label", "outcome", "count"], *([f"{a}|{b}", int(c), d] for a, b, c, d in LONG)],
        [[f"{a}|{b}", c, d] for a, b, c, d in LONG],
    ],
    ids=["long", "other names", "wide", "wide labels", "no leading zeros", "no header"],
)
def test_tables(rows, delimiter, tmp_path):
    assert load_table(tmp_path, rows, delimiter).to_dict() == COUNTS


@pytest.mark.parametrize(
    "content",
    [
        COUNTS,
        {"counts": COUNTS, "metadata": {"run": 1}},
        {f"{a}|{b}": counts for a, b, *counts in WIDE},
        {a: {k[3:]: row for k, row in COUNTS.items() if k[:2] == a} for a, *_ in WIDE},
        [{"input": k[:2], "setting": k[3:], "counts": row} for k, row in COUNTS.items()],
        [dict(zip(HEADER, row, strict=True)) for row in LONG],
    ],
)
def test_json(content, tmp_path):
    (path := tmp_path / "counts.json").write_text(json.dumps(content))
    assert qstkit.load(path).to_dict() == COUNTS


def test_orders_probabilities_and_trials(tmp_path):
    mirrored = [HEADER, *([a[::-1], b[::-1], c[::-1], d] for a, b, c, d in LONG)]
    assert load_table(tmp_path, mirrored, qubit_order="left").to_dict() == COUNTS
    fractions = [HEADER, *([*row[:3], row[3] / 100] for row in LONG)]
    assert load_table(tmp_path, fractions, shots=100).to_dict() == COUNTS
    with pytest.raises(DataError, match="are probabilities; state their shots"):
        load_table(tmp_path, fractions)
    lossy = load_table(tmp_path, [[*HEADER, "trials"], *([*row, 150] for row in LONG)])
    assert set(lossy.trials) == {150} and lossy.to_dict() == COUNTS


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [HEADER, *LONG[:80], ["1", "XX", "00", 5]],
            "line 82: input '1' has 1 letters.*spreadsheet",
        ),
        ([HEADER, *([a.replace("0", "H"), *rest] for a, *rest in LONG)], "--preparations"),
        ([HEADER, *LONG, ["00", "XX", "00", "-3"]], "count"),
        ([HEADER, *(["", *row[1:]] for row in LONG)], "'input' is empty"),
        ([["label", *HEADER[2:]], ["XX", "00", 5], ["0+|XZ", "00", 5]], "line 2: .*input qubits"),
        ([[*HEADER, "day"], *([*row, day] for day in "ab" for row in LONG)], "'day' separates 2"),
        ([["input", "setting", *OUTCOMES[:3]], *(row[:-1] for row in WIDE)], "each of the 4"),
    ],
)
def test_ambiguous_tables_name_the_cause(rows, message, tmp_path):
    with pytest.raises(DataError, match=message):
        load_table(tmp_path, rows)


def test_published_files():
    directory = get_published_data_directory()
    paths = [directory / "ibm_teleport1" / f"{name}.json" for name in ("counts", "preparations")]
    counts, preparations = (json.loads(path.read_text()) for path in paths)
    expected = ProcessCounts.from_dict(counts, preparations)
    for data in (
        qstkit.load(paths[0], preparations=paths[1]),
        qstkit.load({"counts": counts, "preparations": preparations}),
    ):
        assert data.to_dict() == counts
        assert np.array_equal(data.alphabet.vectors, expected.alphabet.vectors)
    assert len(qstkit.load(directory / "kwiat_process1" / "counts.json")) == 18


DOUBLED = [[*row[:3], 2 * row[3]] for row in LONG]
SECOND = {label: {k: 2 * v for k, v in row.items()} for label, row in COUNTS.items()}


def join_labels(rows):
    return [[f"{row[0]}|{row[1]}", *row[2:]] for row in rows]


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        ([HEADER, *LONG, HEADER, *DOUBLED], "12"),
        ([HEADER, *LONG, [], *DOUBLED], "12"),
        ([["# sample: A"], HEADER, *LONG, ["# sample: B"], *DOUBLED], "AB"),
        ([*join_labels(LONG), [], *join_labels(DOUBLED)], "12"),
        ([r for t in (LONG, DOUBLED) for r in (["label", *HEADER[2:]], *join_labels(t))], "12"),
        ([r for t in (LONG, DOUBLED) for r in (["Input state", *HEADER[1:]], *t)], "12"),
        ([[*HEADER, "sample"], *([*r, "A"] for r in LONG), *([*r, "B"] for r in DOUBLED)], "AB"),
    ],
    ids=["header", "blank line", "titles", "no header", "labels", "input state", "column"],
)
def test_several_processes_in_one_table(rows, names, tmp_path):
    with pytest.raises(DataError, match="Select one with"):
        load_table(tmp_path, rows)
    samples = load_table(tmp_path, rows, all_samples=True)
    assert {k: v.to_dict() for k, v in samples.items()} == {names[0]: COUNTS, names[1]: SECOND}
    assert load_table(tmp_path, rows, sample=names[1]).to_dict() == SECOND


def test_samples_that_share_no_row_are_not_merged(tmp_path):
    rows = [[*HEADER, "sample"], *([*row, "AB"[row[0] < "1"]] for row in LONG)]
    with pytest.raises(DataError, match="separates 2 samples"):
        load_table(tmp_path, rows)
    assert load_table(tmp_path, rows, columns={"sample": "ignore"}).to_dict() == COUNTS


def test_one_table_for_each_input_is_one_process(tmp_path):
    inputs = dict.fromkeys(row[0] for row in LONG)
    rows = [r for state in inputs for r in (HEADER, *(r for r in LONG if r[0] == state), [])]
    assert load_table(tmp_path, rows).to_dict() == COUNTS


@pytest.mark.parametrize(
    ("name", "create_cell", "message"),
    [
        ("gain", lambda k: 1 + k % 3 / 10, "'gain' could change the result"),
        ("duration", lambda k: 1 + k % 3, "'duration' could change the result"),
        ("valid", lambda k: ["yes", "no"][k % 7 == 0], "'valid' could change the result"),
        ("background", lambda k: 2, "no model of the background"),
        ("shots", lambda k: 150, "add up to 100, which differs from 'shots'"),
    ],
)
def test_columns_that_could_change_the_result(name, create_cell, message, tmp_path):
    rows = [[*HEADER, name], *([*row, create_cell(k)] for k, row in enumerate(LONG))]
    with pytest.raises(DataError, match=message):
        load_table(tmp_path, rows)
    assert load_table(tmp_path, rows, columns={name: "ignore"}).to_dict() == COUNTS


def test_probabilities_with_a_column_of_shots(tmp_path):
    rows = [[*row[:3], row[3], 100] for row in LONG]
    header = [*HEADER[:3], "probability (%)", "shots"]
    assert load_table(tmp_path, [header, *rows]).to_dict() == COUNTS
    fractions = [[*row[:3], row[3] / 100] for row in LONG]
    with pytest.raises(DataError, match="add up to 2, above 1"):
        load_table(tmp_path, [HEADER, *fractions, *fractions])


def test_several_processes_in_json():
    assert qstkit.load({"before": COUNTS, "after": SECOND}, sample="after").to_dict() == SECOND
    with pytest.raises(DataError, match="2 samples"):
        qstkit.load([COUNTS, SECOND])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"counts": COUNTS, "qubit_order": "left"}, "'qubit_order' is not read"),
        ({"counts": COUNTS, "preparations": "other.json"}, "must map letters to states"),
        ({**COUNTS, "00|XX": [1, 2, 3]}, "must list all 4 counts"),
        ({"+": {"X": {"0": 1}}, "r": {"X": {"0": 1}}, "0": 5}, "'0|' must be a label"),
    ],
)
def test_ambiguous_json_names_the_cause(content, message):
    with pytest.raises(DataError, match=message):
        qstkit.load(content)


@pytest.mark.parametrize("orient", ["split", "columns", "index", "table", "records"])
def test_orientations_of_pandas(orient, load_text):
    text = pd.DataFrame(LONG, columns=HEADER).to_json(orient=orient)
    assert load_text(text, "counts.json").to_dict() == COUNTS
