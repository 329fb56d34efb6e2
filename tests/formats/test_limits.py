"""Input past a documented limit is rejected with a message that states the limit."""

import json
import zipfile

import numpy as np
import openpyxl
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

import qstkit
from qstkit import Counts, DataError, Projections


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps({"X" * 4097: {"0" * 4097: 1}}), "between 1 and 4096"),
        ("1000000000000\nX 1\n", "between 1 and 4096"),
        (json.dumps({"0" * 8 + "|X": {"0": 1}}), "input qubits must be between 1 and 7"),
        ("label,outcome,count\n0|" + "X" * 40 + ",0,1", "output qubits must be between 1 and 7"),
        ('{"a":' * 101 + "1" + "}" * 101, "100 levels"),
        ("a = " + "[" * 150 + "]" * 150, "100 levels"),
        ("a = " + "[" * 10**5, "100 levels"),
        ("a = [1" + "+1" * 10**5 + "]", "100 levels"),
        ('{"counts":' * 60 + '{"X": {"0": 1}}' + "}" * 60, "a setting must hold only"),
    ],
    ids=lambda value: value[:20],
)
def test_text_past_a_limit(text, message, load_text):
    with pytest.raises(DataError, match=message):
        load_text(text, "data.txt")


@pytest.mark.parametrize(
    ("cell", "span"),
    [("D1048576", "1,048,576 rows by 4 "), ("CV900000", "900,000 rows by 100 ")],
)
def test_xlsx_with_a_stray_cell_is_rejected_unopened(cell, span, tmp_path, monkeypatch):
    workbook = openpyxl.Workbook()
    workbook.active.append(["X", "0", 5])
    workbook.active[cell] = "x"
    workbook.save(tmp_path / "data.xlsx")
    monkeypatch.setattr("python_calamine.CalamineWorkbook", None)
    with pytest.raises(DataError, match=f"4,000,000 cells, but a sheet reaches {span}"):
        qstkit.load(tmp_path / "data.xlsx")


def write_ods(path, last_cell_attributes):
    """Write two rows of counts, and then 900,000 rows of 100 cells with the given attributes."""
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>"
        for row in (["X", "0", "5"], ["X", "1", "7"])
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content><table:table table:name="run">{rows}'
            '<table:table-row table:number-rows-repeated="900000">'
            f'<table:table-cell table:number-columns-repeated="100" {last_cell_attributes}/>'
            "</table:table-row></table:table></office:document-content>",
        )
    return path


def test_ods_limit_counts_repeated_cells_only_if_they_are_filled(tmp_path, monkeypatch):
    padded = write_ods(tmp_path / "padded.ods", 'table:style-name="default"')
    assert qstkit.load(padded).to_dict() == {"X": {"0": 5, "1": 7}}
    filled = write_ods(tmp_path / "filled.ods", 'office:value-type="float" office:value="1"')
    monkeypatch.setattr("python_calamine.CalamineWorkbook", None)
    with pytest.raises(DataError, match="4,000,000 cells, but a sheet reaches 900,002 rows by 100"):
        qstkit.load(filled)


def test_dimension_of_effects_and_kets():
    with pytest.raises(DataError, match=r"dimension 2\^60, got 2\^70"):
        Projections.from_kets([[[0.6, 0.8]]] * 70, [1])
    with pytest.raises(DataError, match="a table of all outcomes would need"):
        Counts.from_effects([np.array([[np.diag([1, 0]), np.diag([0, 1])]])] * 40, [[1, 2]])


def test_points_of_a_sweep():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("theta"), 0)
    with pytest.raises(DataError, match="between 1 and 100000"):
        qstkit.measure_sweep(circuit, parameter_values=np.zeros(100_001))
