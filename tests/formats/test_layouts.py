"""The same counts in the layouts of pandas, spreadsheets, Python, NumPy and MATLAB."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import scipy.io

import qstkit
from qstkit import DataError
from tests.support import dense

SETTINGS = dense.list_labels(2, "XYZ")
OUTCOMES = ["00", "01", "10", "11"]
TABLE = np.random.default_rng(0).multinomial(60, [0.02, 0.18, 0.3, 0.5], 9)
COUNTS = qstkit.Counts.from_array(SETTINGS, TABLE).to_dict()  # some outcomes never occur
VALUES = {"XI": 0.25, "ZY": -0.5, "IY": 0.125}
ROWS = [(s, o, c) for s in COUNTS for o, c in COUNTS[s].items()]
WIDE = pd.DataFrame(TABLE, SETTINGS, OUTCOMES)
FRAMES = {
    "settings as rows": (WIDE, {}, COUNTS),
    "settings as columns": (WIDE.T, {}, COUNTS),
    "missing outcomes": (pd.DataFrame(COUNTS), {}, COUNTS),
    "missing outcomes, transposed": (pd.DataFrame(COUNTS).T, {}, COUNTS),
    "numbered outcomes": (pd.DataFrame(TABLE, SETTINGS), {}, COUNTS),
    "numbered outcomes, transposed": (pd.DataFrame(TABLE, SETTINGS).T, {}, COUNTS),
    "long": (pd.DataFrame(ROWS, columns=["basis", "bits", "counts"]), {}, COUNTS),
    "array": (pd.DataFrame(TABLE), {"settings": "XYZ"}, COUNTS),
    "array by outcome": (pd.DataFrame(TABLE, columns=OUTCOMES), {"settings": "XYZ"}, COUNTS),
    "series": (pd.Series(VALUES), {}, VALUES),
    "row of values": (pd.DataFrame([VALUES]), {}, VALUES),
    "values with errors": (pd.DataFrame({"value": VALUES, "error": 0.01}), {}, VALUES),
    "errors as a row": (pd.DataFrame({"value": VALUES, "error": 0.01}).T, {}, VALUES),
}


@pytest.mark.parametrize("form", ["object", "csv", "xlsx", "columns", "index", "split", "table"])
@pytest.mark.parametrize("name", FRAMES)
def test_pandas_in_any_orientation(tmp_path, name, form):
    frame, options, expected = FRAMES[name]
    source = tmp_path / f"a.{form if form in ('csv', 'xlsx') else 'json'}"
    if form == "csv":
        frame.to_csv(source)
    elif form == "xlsx":
        frame.to_excel(source, startrow=2, startcol=1)
    elif form == "object":
        source = frame
    else:
        frame.to_json(source, orient=form)
    assert qstkit.load(source, **options).to_dict() == expected


@pytest.mark.parametrize(
    "name", ["settings as columns", "long", "array", "array by outcome", "row of values"]
)
def test_pandas_without_its_index(load_text, name):
    frame, options, expected = FRAMES[name]
    for text in (
        frame.to_csv(index=False),
        frame.to_json(orient="records"),
        frame.to_json(orient="records", lines=True),
        json.dumps(frame.to_dict("list")),
    ):
        assert load_text(text, "a.txt", **options).to_dict() == expected


def test_stacked_and_unnamed_long_frames(load_text):
    for frame in (WIDE.stack(), pd.DataFrame(ROWS)):
        assert load_text(frame.to_csv()).to_dict() == COUNTS


def test_rows_as_lists(load_text):
    assert load_text(json.dumps(ROWS), "a.json").to_dict() == COUNTS
    assert qstkit.load([("setting", "outcome", "count"), *ROWS]).to_dict() == COUNTS


def test_settings_as_columns_among_others(load_text):
    assert load_text("X,Z,,note\n6,9,0,cold\n4,1,1,\n").to_dict() == {
        "X": {"0": 6, "1": 4},
        "Z": {"0": 9, "1": 1},
    }
    with pytest.raises(DataError, match=r"column 4.*'Q'"):
        load_text(",X,Z,Q\n0,6,9,5\n1,4,1,5\n")


def test_text_in_a_workbook_may_have_thousands_separators(tmp_path):
    frame = pd.DataFrame({"setting": ["X", "X"], "outcome": [0, 1], "count": [2.019, 900]})
    frame.to_excel(tmp_path / "a.xlsx")
    assert qstkit.load(tmp_path / "a.xlsx").rows().tolist() == [[2.019, 900]]
    frame.assign(count=["2.019", 900]).to_excel(tmp_path / "a.xlsx")
    with pytest.raises(DataError, match="thousands or decimals"):
        qstkit.load(tmp_path / "a.xlsx")


def test_a_blank_count_is_zero_only_if_the_totals_show_it(load_text):
    with pytest.raises(DataError, match=r"column 3, 'Y'.*empty cell; write 0"):
        load_text(",X,Y\n0,60,\n1,40,70\n")


@pytest.mark.parametrize(
    "content",
    [
        COUNTS,
        {(s[1], s[0]): row for s, row in COUNTS.items()},
        {s: {int(o, 2): c for o, c in row.items()} for s, row in COUNTS.items()},
        {s: Counter(row) for s, row in COUNTS.items()},
        dict(zip(SETTINGS, TABLE, strict=True)),
        {s: dict(zip(OUTCOMES, row, strict=True)) for s, row in zip(SETTINGS, TABLE, strict=True)},
        {"settings": SETTINGS, "counts": TABLE.tolist(), "backend": "lab"},
        {"bases": SETTINGS, "histograms": list(COUNTS.values())},
        {"results": COUNTS},
        {"run 7": COUNTS},
        [{setting: row} for setting, row in COUNTS.items()],
    ],
)
def test_python_objects_and_their_literals(load_text, content):
    assert qstkit.load(content).to_dict() == COUNTS
    for text in (repr(content), f"# run 7\nimport numpy as np\ncounts = {content!r}\n"):
        assert load_text(text, "a.txt").to_dict() == COUNTS


def test_code_in_a_literal_is_not_run(tmp_path, load_text):
    marker = tmp_path / "marker"
    with pytest.raises(DataError, match=r"line 1 has .*never run"):
        load_text(f"{{'X': {{'0': open({str(marker)!r}, 'w')}}}}", "a.txt")
    assert not marker.exists()


@pytest.mark.parametrize(
    "array",
    [
        TABLE.ravel(),
        TABLE.ravel(order="F"),
        TABLE.reshape(36, 1),
        TABLE.reshape(1, 9, 1, 4),
        TABLE.reshape(3, 3, 4),
        TABLE.reshape(3, 3, 2, 2),
        TABLE.astype(complex),
    ],
)
def test_flat_arrays_and_axes_of_length_one(tmp_path, array):
    assert qstkit.load(array, settings="XYZ").to_dict() == COUNTS
    if array.ndim < 3:
        np.savetxt(tmp_path / "a.txt", array)
        assert qstkit.load(tmp_path / "a.txt", settings="XYZ").to_dict() == COUNTS


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize(
    "arrays", [{"labels": SETTINGS, "n": TABLE.T}, dict(zip(SETTINGS, TABLE, strict=True))]
)
def test_array_files_with_labels(tmp_path, suffix, arrays):
    path = tmp_path / f"a{suffix}"
    np.savez(path, **arrays) if suffix == ".npz" else scipy.io.savemat(path, {"run": arrays})
    assert qstkit.load(path).to_dict() == COUNTS


@pytest.mark.parametrize("suffix", [".json", ".npz"])
def test_terms_beside_counts_without_labels(tmp_path, suffix):
    def load_content(content, **options):
        path = tmp_path / f"a{suffix}"
        path.write_text(json.dumps(content)) if suffix == ".json" else np.savez(path, **content)
        return qstkit.load(path, **options)

    data = load_content({"counts": [7, 3, 6, 5], "accidentals": 2}, projectors="HVDR")
    assert (data.counts.tolist(), data.accidentals.tolist()) == ([7, 3, 6, 5], [2] * 4)
    content = {"counts": [[7, 3], [6, 5], [5, 4]], "accidentals": [[1, 2], [1, 1], [0, 1]]}
    assert load_content(content, settings="XYZ").accidentals.tolist() == [1, 2, 1, 1, 0, 1]
    with pytest.raises(DataError, match="'accidentals' could change"):
        load_content({"counts": [7, 3, 6, 5, 5, 4], "accidentals": 2}, settings="XYZ")


def test_a_malformed_object_is_a_data_error():
    with pytest.raises(DataError, match="one index a row"):
        qstkit.load({"columns": ["0", "1"], "index": ["X"], "data": [[1, 2], [3, 4]]})


def test_sheets_are_settings_or_samples(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "settings.xlsx") as writer:
        for setting, row in COUNTS.items():
            frame = pd.DataFrame({"outcome": list(row), "count": list(row.values())})
            frame.to_excel(writer, sheet_name=setting, index=False)
    assert qstkit.load(path).to_dict() == COUNTS
    with pd.ExcelWriter(path := tmp_path / "samples.xlsx") as writer:
        pd.DataFrame({"notes": ["cold"]}).to_excel(writer, sheet_name="notes")
        (2 * WIDE).to_excel(writer, sheet_name="before")
        WIDE.to_excel(writer, sheet_name="after")
    with pytest.raises(DataError, match="2 samples: 'before', 'after'"):
        qstkit.load(path)
    assert qstkit.load(path, dataset="after").to_dict() == COUNTS
    assert qstkit.load(path, all_samples=True)["after"].to_dict() == COUNTS


def test_samples_in_json_and_in_a_stack_of_arrays():
    doubled = qstkit.Counts.from_array(SETTINGS, 2 * TABLE).to_dict()
    for source, options, name in (
        ({"a": doubled, "b": {"counts": COUNTS}}, {}, "b"),
        ([doubled, COUNTS], {}, "2"),
        (np.stack([2 * TABLE, TABLE]), {"settings": "XYZ"}, "1"),
    ):
        with pytest.raises(DataError, match="2 samples"):
            qstkit.load(source, **options)
        assert qstkit.load(source, sample=name, **options).to_dict() == COUNTS
        samples = qstkit.load(source, all_samples=True, **options)
        assert [data.to_dict() for data in samples.values()] == [doubled, COUNTS]


def test_identities_are_read_in_z_or_were_not_measured(load_text):
    measured = load_text("setting,outcome,count\nIX,10,3\nIX,01,4\nZX,10,1\n")
    assert measured.to_dict() == {"ZX": {"10": 4, "01": 4}}
    values = qstkit.load({"IX": {"00": 30, "01": 10}, "YI": {"00": 10, "10": 10}})
    assert (values.to_dict(), values.shots.tolist()) == ({"IX": 0.5, "YI": 0}, [40, 20])
    with pytest.raises(DataError, match="string of 2 bits"):
        load_text("setting,outcome,count\nXI,0,3\nXI,1,4\n")


@pytest.mark.parametrize(
    ("formatted", "plain"),
    [
        ("setting,0E+00,1\nX,6.50E+02,350", "setting,0,1\nX,650,350"),
        ("setting,00,01,1.0E+01,11\nXY,6,3,1.2E+01,15", "setting,00,01,10,11\nXY,6,3,12,15"),
        (",0.0\nIX,-0.7\nZY,0.25", ",0\nIX,-0.7\nZY,0.25"),
    ],
)
def test_a_header_with_the_number_format_of_its_column(load_text, formatted, plain):
    assert load_text(formatted).to_dict() == load_text(plain).to_dict()


def test_a_header_that_its_number_format_rounded_is_rejected(load_text):
    with pytest.raises(DataError):
        load_text("setting,000,001,010,011,100,101,1.1E+02,1.1E+02\nXYZ,1,2,3,4,5,6,7,8")


def test_remarks_beside_a_kwiat_matrix(load_text):
    rows = ["1,0,750,1,0", "1,0,250,0,1", "1,0,650,0.7071,0.7071", "1,0,400,0.7071,0.7071j"]
    data = load_text("".join(f"{row},checked\n" for row in rows))
    assert data.to_dict() == {"H": 750, "V": 250, "D": 650, "R": 400}
    assert "Unused columns: '#5'." in data.origin.notes
