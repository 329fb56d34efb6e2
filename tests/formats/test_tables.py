import re

import numpy as np
import pytest

import qstkit
from qstkit import DataError

COUNTS = {"XZ": {"00": 1205, "01": 17, "10": 3}, "YZ": {"01": 250.5, "11": 40}}
LONG = "setting,outcome,count\nXZ,00,1205\nXZ,01,17\nXZ,10,3\nYZ,01,250.5\nYZ,11,40\n"
WIDE = "setting,00,01,10,11\nXZ,1205,17,3,0\nYZ,0,250.5,0,40\n"
VALUES = {"IIX": 0.25, "ZIX": -0.5, "YZI": 1.01}
PAULIS = "pauli,value\nIIX,0.25\nZIX,-0.5\nYZI,1.01\n"


def map_lines(transform):
    return lambda text: "".join(transform(line) + "\n" for line in text.splitlines())


VARIANTS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "byte-order mark": lambda text: "\ufeff" + text,
    "Windows": lambda text: text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "lower case": str.lower,
    "upper case": str.upper,
    "title": lambda text: 'Run 7, "cold"\nShots,1000\n\n' + text,
    "comments": lambda text: "# " + text + "# XZ,00,99\n",
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n"),
    "totals": lambda text: text + "Total,1515.5\n",
    "quotes": map_lines(lambda line: '"' + line.replace(",", '", "') + '"'),
    "reversed columns": map_lines(lambda line: ",".join(line.split(",")[::-1])),
    "trailing separator": map_lines(lambda line: line + ","),
    "extra column": map_lines(lambda line: line + ",note"),
    "dropped zeros": lambda text: text.replace(",00,", ",0,").replace(",01,", ",1,"),
    "typographic minus": lambda text: text.replace("-", "−"),
    "thousands": lambda text: text.replace("1205", '"1,205"'),
    "German thousands": lambda t: t.replace(",", ";").replace(".", ",").replace("1205", "1.205"),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("text", "expected"), [(LONG, COUNTS), (WIDE, COUNTS), (PAULIS, VALUES)])
def test_formatting_variants_give_the_same_data(load_text, variant, text, expected):
    assert load_text(VARIANTS[variant](text)).to_dict() == expected


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_spreadsheet_encodings(load_text, encoding):
    assert load_text("Messung bei 4 °C\n" + LONG, encoding=encoding).to_dict() == COUNTS


@pytest.mark.parametrize(
    "text",
    [
        LONG.partition("\n")[2],
        LONG.replace("setting,outcome,count", "Einstellung,Ergebnis,Anzahl"),
        LONG.replace("setting,outcome,count", "Measurement Basis,Bit String,Counts (raw)"),
        LONG.replace(",00,", ",0x0,").replace(",10,", ",0x2,"),
        re.sub(",([01]{2}),", lambda bits: f",{int(bits[1], 2)},", LONG),
        LONG.replace(",01,", ',="01",').replace(",10,", ",1 0,").replace(",11,", ",|11>,"),
        LONG.replace("XZ,00,1205", "XZ,00,1200\nxz,0,5"),
        LONG.replace("YZ,01", "setting,outcome,count\nYZ,01"),
        LONG.replace("XZ", "Z0 X1").replace("YZ", "Y1 Z0"),
        WIDE.replace("setting,00,01,10,11", ",n00,n01,n10,n11"),
        ",setting,n,00,01,10,11\n0,XZ,1225,1205,17,3,0\n1,YZ,290.5,0,250.5,0,40\n",
        WIDE.replace("setting,00,01,10,11", "basis,++,+-,-+,--"),
        WIDE.replace("XZ,1205,17,3,0", "XZ,1000,7,3,0\nXZ,205,10,0,0"),
    ],
)  # fmt: skip
def test_other_spellings_of_counts(load_text, text):
    assert load_text(text).to_dict() == COUNTS


def test_rows_of_single_shots(load_text):
    counts = load_text("setting,outcome\nXZ,01\nXZ,01\nYY,10\n")
    assert counts.to_dict() == {"XZ": {"01": 2}, "YY": {"10": 1}}


def test_qubit_0_on_the_left(load_text):
    mirrored = {"ZX": {"00": 1205, "10": 17, "01": 3}, "ZY": {"10": 250.5, "11": 40}}
    assert load_text(LONG, qubit_order="left").to_dict() == mirrored
    assert load_text(PAULIS, qubit_order="left").to_dict() == {
        "XII": 0.25,
        "XIZ": -0.5,
        "IZY": 1.01,
    }


@pytest.mark.parametrize("order", ["right", "left"])
def test_sparse_labels_name_their_qubits_in_either_order(load_text, order):
    text = "pauli,value\nI,1\nX0,0.25\nX0 Z2,-0.5\nY2*Z1,1.01\n"
    assert load_text(text, qubit_order=order).to_dict() == VALUES
    assert list(load_text(text, qubit_order=order, qubits=4).paulis) == ["IIIX", "IZIX", "IYZI"]


def test_shots_and_errors_of_values(load_text):
    data = load_text("pauli;value;shots;std. error\nII;1;;\nXI;0,125;2 000;0,02\nZZ;-1,000;500;0\n")
    assert data.to_dict() == {"XI": 0.125, "ZZ": -1}
    assert (data.shots.tolist(), data.errors.tolist()) == ([2000, 500], [0.02, 0])
    assert load_text(PAULIS, shots=100).shots.tolist() == [100] * 3


@pytest.mark.parametrize(
    ("text", "shots"),
    [
        ("setting,0,1\nX,0.65,0.35\nZ,1,0\n", 200),
        ("setting,0,1\nX,65%,35%\nZ,100%,0%\n", 200),
        ("setting,0,1,shots\nX,0.65,0.35,200\nZ,1,0,200\n", None),
        ("setting,outcome,probability\nX,0,0.65\nX,1,0.35\nZ,0,1\n", 200),
        ("setting,outcome,p,shots\nX,0,0.65,200\nX,1,0.35,200\nZ,0,1,200\n", None),
    ],
)
def test_probabilities_become_counts(load_text, text, shots):
    assert load_text(text, shots=shots).to_dict() == {"X": {"0": 130, "1": 70}, "Z": {"0": 200}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("setting,outcome,count\n", "line 1"),
        (LONG.replace("XZ,00", "XQ,00"), "line 2.*'XQ'"),
        (LONG.partition("\n")[2].replace("XZ,00", "XQ,00"), "line 1.*'XQ'"),
        (LONG.replace("YZ,11", "YZZ,11"), "line 6.*3 letters"),
        (LONG.replace("YZ,11", "#REF!,11"), "line 6.*#REF"),
        (LONG.replace(",11,", ",111,"), "line 6.*2 bits"),
        (LONG.replace(",11,", ",2,"), "line 6.*2 bits"),
        (LONG.replace("1205", "n/a"), "line 2.*'n/a'"),
        (LONG.replace("17", "-17"), "line 3.*non-negative"),
        (LONG.replace("17", "nan"), "line 3.*finite"),
        (LONG.replace("250.5", "250,5"), "line 5.*decimal mark"),
        (LONG.replace(",17", ""), "line 3 has 2 cells"),
        (LONG.replace("count", "things"), "'things' could change the result"),
        (WIDE.replace(",17,", ",,"), "line 2.*empty cell"),
        ("setting,00,01,10\nXZ,1,2,3\n", "each of the 4 outcomes"),
        ("setting;outcome;count\nX;0;1.205\nX;1;17\n", "line 2.*thousands or decimals"),
        ("setting,outcome,count\nXXXX,10,5\nXXXX,1,5\n", "line 2.*a number or bits"),
        ("setting,outcome,count,counts\nX,0,1,2\n", "both name the count"),
        ("setting,count\nXZ,17\n", "no column named 'outcome'"),
        ("X,650,350\nY,600,400\n", "'#1', '#2'.*need a header"),
        ("1,2\n3,4\n5,6\n", "state their order"),
        ("setting,0,1\nX,0.65,0.35\n", "state the shots"),
        ("setting,outcome,p\nX,0,0.65\nX,1,0.15\n", "'X' sums to 0.8"),
        ("setting,0,1\nX,0.3,0.02\n", "'X' sums to 0.32"),
        (PAULIS + "iix,0.3\n", "line 5.*already given in line 2"),
        (PAULIS.replace("0.25", "25"), "line 2.*'IIX'.*-1 to 1"),
        (PAULIS.replace("-0.5", "(0.5)"), "line 3"),
        ("pauli,value\nX1 Z2,0.5\n", "numbered from 0"),
        ("pauli,value\nX0 Z0,0.5\n", "line 2.*at most once"),
        ("pauli,value\nX0 Z1,0.5\nXX,0.1\n", "line 3.*name their qubits"),
    ],
)
def test_errors_name_the_line_and_the_cause(load_text, text, message):
    with pytest.raises(DataError, match=f"data.csv: .*{message}"):
        load_text(text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shots": 100}, "only for probabilities"),
        ({"shots": -1}, "positive"),
        ({"dataset": "a"}, "does not apply"),
        ({"qubits": 3}, "labels are for 2 qubits"),
        ({"qubit_order": "big"}, "'right' or 'left'"),
    ],
)
def test_no_option_is_ignored(load_text, options, message):
    with pytest.raises(DataError, match=message):
        load_text(LONG, **options)


def test_a_table_longer_than_the_header_search(load_text):
    settings = qstkit.measurements.all_settings(4)
    table = np.random.default_rng(0).integers(1, 50, (81, 16))
    rows = [f"{s},{o:b},{table[i, o]}" for i, s in enumerate(settings) for o in range(16)]
    counts = load_text("\n".join(["basis,bits,n", *rows]))
    assert counts.settings == settings
    assert np.array_equal(counts.rows(), table)
