"""Tables of estimates, and figures for papers."""

import csv
import io

import numpy as np
import pytest
from click.testing import CliRunner

import qstkit
from qstkit import Estimate
from qstkit.cli import main

ESTIMATES = [Estimate(0.91234, 0.9, 0.92, 0.005), Estimate(-0.5, -0.7, -0.2, 0.12)]
LABELS = ["=1+1", r"50% of a_b & $\bad{ <b>"]


def create_table(labels=LABELS):
    return qstkit.tabulate_estimates(ESTIMATES, {"F_1": lambda e: e}, labels, "sample")


def test_csv_keeps_numbers_exact_and_labels_as_text():
    rows = list(csv.reader(io.StringIO(create_table().to_csv())))
    assert rows[0] == ["sample", "F_1", "F_1_low", "F_1_high", "F_1_error"]
    assert rows[1] == ["'=1+1", "0.91234", "0.9", "0.92", "0.005"]
    assert rows[2][:2] == [LABELS[1], "-0.5"]


def test_latex_and_html_escape_labels():
    table = create_table()
    assert r"sample & F\_1 \\" in table.to_latex()
    assert r"$0.912_{-0.012}^{+0.008}$" in table.to_latex()
    assert r"50\% of a\_b \& \$\textbackslash{}bad\{ \textless{}b" in table.to_latex()
    assert "<b>" not in table._repr_html_()


def test_dataframe_is_indexed_by_the_parameter():
    pytest.importorskip("pandas")
    assert create_table(np.array([0.1, 0.2])).to_dataframe().loc[0.2, "F_1_low"] == -0.7


@pytest.mark.parametrize("labels", [LABELS, [0.2, 0.1]])
def test_plot_shows_the_values_and_embeds_no_type_3_font(labels):
    figure, buffer = create_table(labels).plot(), io.BytesIO()
    figure.savefig(buffer, format="pdf")
    assert sorted(figure.axes[0].lines[0].get_ydata()) == [-0.5, 0.91234]
    assert b"/TrueType" in buffer.getvalue() or b"/CIDFontType2" in buffer.getvalue()
    assert b"/Type3" not in buffer.getvalue()


@pytest.mark.parametrize(
    ("quantities", "labels", "message"),
    [({"a": lambda e: e}, [1], "must have 2 entries"), ({"a": float}, None, "return an Estimate")],
)
def test_invalid_arguments_are_rejected(quantities, labels, message):
    with pytest.raises(qstkit.DataError, match=message):
        qstkit.tabulate_estimates(ESTIMATES, quantities, labels)


def test_command_writes_a_table_and_a_pdf(tmp_path):
    table, plot = tmp_path / "table.csv", tmp_path / "plot.pdf"
    options = ["--seed", "1", "--table", str(table), "--plot", str(plot), "--kind", "heatmap"]
    result = CliRunner().invoke(main, ["run", "w", "--qubits", "4", *options])
    name, value, *_ = table.read_text().splitlines()[1].split(",")
    assert name == "fidelity" and f"{float(value):.4f}" in result.stdout
    assert b"/Type3" not in plot.read_bytes()
