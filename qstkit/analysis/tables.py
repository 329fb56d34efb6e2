"""Tables of estimates, as text, CSV, LaTeX and a DataFrame."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qstkit import storage
from qstkit.data.display import render_table_html
from qstkit.errors import DataError
from qstkit.estimation import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

TABLE_SUFFIXES = (".csv", ".tex")
_FIELDS = {"value": "", "low": "_low", "high": "_high", "error": "_error"}
# A spreadsheet evaluates a cell that starts with one of these as a formula.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"\n": " ", "\r": " "}
)

type RowLabel = str | float


@dataclass(frozen=True)
class EstimateTable:
    """Estimates with their 95% intervals; build it with `tabulate_estimates`.

    Attributes:
        index_name: The heading of the first column.
        index: The label or the parameter value of each row.
        columns: One estimate for each row, by the name of the quantity.
    """

    index_name: str
    index: Sequence[RowLabel]
    columns: Mapping[str, Sequence[Estimate]]

    def _list_numeric_rows(self) -> tuple[list[str], list[list[RowLabel]]]:
        header = [name + suffix for name in self.columns for suffix in _FIELDS.values()]
        rows = self._format_rows(lambda estimate: [getattr(estimate, key) for key in _FIELDS])
        return [self.index_name, *header], rows

    def _format_rows(self, convert: Callable[[Estimate], list[Any]]) -> list[list[Any]]:
        rows = zip(self.index, *self.columns.values(), strict=True)
        return [[label, *(cell for e in row for cell in convert(e))] for label, *row in rows]

    def to_dataframe(self) -> DataFrame:
        """Convert the table for pandas, which must be installed.

        Returns:
            The columns NAME, NAME_low, NAME_high and NAME_error for each quantity, by `index`.
        """
        from pandas import DataFrame

        header, rows = self._list_numeric_rows()
        return DataFrame(rows, columns=header).set_index(self.index_name)

    def to_csv(self) -> str:
        """Format the columns of `to_dataframe` as CSV, at full precision.

        Returns:
            The text. A label that a spreadsheet would evaluate starts with an apostrophe.
        """
        header, rows = self._list_numeric_rows()
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        writer.writerow(map(_quote_formula, header))
        writer.writerows(map(_quote_formula, row) for row in rows)
        return buffer.getvalue()

    def to_latex(self) -> str:
        """Format the table as a ``tabular`` environment, which needs no package.

        Returns:
            The text, with all labels escaped, and each interval as a sub- and a superscript.
        """
        rows = self._format_rows(lambda estimate: [_format_latex_estimate(estimate)])
        header = " & ".join(map(_format_latex_label, [self.index_name, *self.columns]))
        lines = [
            " & ".join([_format_latex_label(label), *cells]) + r" \\" for label, *cells in rows
        ]
        begin = rf"\begin{{tabular}}{{l{'r' * len(self.columns)}}}"
        rule = r"\hline"
        return "\n".join([begin, rule, header + r" \\", rule, *lines, rule, "\\end{tabular}\n"])

    def save(self, path: storage.PathLike) -> None:
        """Write `to_csv` or `to_latex` to a file.

        Args:
            path: A ``.csv`` or a ``.tex`` file.

        Raises:
            DataError: If ``path`` has another suffix or cannot be written.
        """
        storage.check_destination(path, TABLE_SUFFIXES)
        text = self.to_csv() if Path(path).suffix.lower() == ".csv" else self.to_latex()
        with storage.replace_atomically(path) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")

    def plot(self) -> Figure:
        """Draw each quantity against `index`, with its intervals.

        Returns:
            A figure of pyplot's.
        """
        from qstkit.analysis.plots.figures import create_pyplot_figure
        from qstkit.analysis.plots.series import draw_series

        return create_pyplot_figure(
            lambda figure: draw_series(figure, self.index_name, self.index, self.columns)
        )

    def _list_text_rows(self) -> list[list[str]]:
        rows = self._format_rows(lambda estimate: [str(estimate)])
        return [[_format_label(label), *cells] for label, *cells in rows]

    def __str__(self) -> str:
        rows = [[self.index_name, *self.columns], *self._list_text_rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        header = [self.index_name, *self.columns]
        return render_table_html("Estimates with 95% intervals", header, self._list_text_rows(), 0)


def tabulate_estimates[Result](
    results: Iterable[Result],
    quantities: Mapping[str, Callable[[Result], Estimate]],
    parameter_values: Iterable[RowLabel] | None = None,
    parameter_name: str = "parameter",
) -> EstimateTable:
    """Evaluate some quantities on each dataset or fit of a series.

    Args:
        results: The datasets or fits, one for each row.
        quantities: By name, functions of one result, such as `qstkit.estimate_fidelity`.
        parameter_values: The number or the label of each row; by default 0, 1, ….
        parameter_name: The heading of those values.

    Returns:
        The table.

    Raises:
        DataError: If the lengths differ, or a function returns no `Estimate`.
    """
    items = list(results)
    labels = range(len(items)) if parameter_values is None else parameter_values
    try:
        index = [label if isinstance(label, str | int) else float(label) for label in labels]
    except TypeError:
        raise DataError("parameter_values must hold one number or label for each result") from None
    if len(index) != len(items):
        raise DataError(f"parameter_values must have {len(items)} entries, got {len(index)}")
    if not isinstance(quantities, Mapping) or not all(map(callable, quantities.values())):
        raise DataError(f"quantities must map names to functions, got {quantities!r:.60}")
    columns = {str(name): list(map(function, items)) for name, function in quantities.items()}
    for name, column in columns.items():
        if invalid := [cell for cell in column if not isinstance(cell, Estimate)]:
            raise DataError(f"quantity {name!r} must return an Estimate, got {invalid[0]!r:.60}")
    return EstimateTable(parameter_name, index, columns)


def find_estimates(values: storage.Record) -> Iterator[tuple[str, Estimate]]:
    """Yield the name and the value of each estimate within the nested ``values`` of a result."""
    for key, entry in values.items():
        if isinstance(entry, dict) and _FIELDS.keys() <= entry.keys():
            yield key.replace("_", " "), Estimate(**entry)
        elif isinstance(entry, dict):
            yield from find_estimates(entry)


def _quote_formula(cell: RowLabel) -> RowLabel:
    return "'" + cell if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell


def _format_label(label: RowLabel) -> str:
    return f"{label:.6g}" if isinstance(label, float) else str(label)


def _format_latex_label(label: RowLabel) -> str:
    return (
        label.translate(_LATEX_ESCAPES) if isinstance(label, str) else f"${_format_label(label)}$"
    )


def _format_latex_estimate(estimate: Estimate) -> str:
    """Round to two significant digits of the half-width; bounds alone become an interval."""
    value, low, high = estimate.value, estimate.low, estimate.high
    width = high - low
    digits = max(0, 1 - math.floor(math.log10(width / 2))) if 1e-12 < width < math.inf else 4
    if math.isnan(value):
        return f"$[{low:z.{digits}f}, {high:z.{digits}f}]$"
    below, above = (
        f"{v:.{digits}f}".replace("inf", r"\infty") for v in (value - low, high - value)
    )
    return f"${value:z.{digits}f}_{{-{below}}}^{{+{above}}}$"
