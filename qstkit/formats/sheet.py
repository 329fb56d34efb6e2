"""The intermediate table of text cells, onto which every labelled layout is mapped."""

from __future__ import annotations

import datetime
import itertools
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError


def clean_cell(cell: str) -> str:
    """Return a cell without the padding and quoting that editors and spreadsheets add."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    return cell.strip(" \t\r\n\0\"'=\ufeff")


def format_cell(value: object) -> str:
    """Return the text of a value from a workbook, a data frame or an array; NaN is blank."""
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()} s"
    if isinstance(value, float | np.floating):
        text = "" if np.isnan(value) else str(float(value)).removesuffix(".0")
        return text + "0" * (text[-4:-3] == "." and text[-3:].isdigit())  # 1.234 may be thousands
    return "" if value is None else str(value)


def quote_cell(text: str) -> str:
    """Return a cell as error messages show it."""
    return repr(text if len(text) <= 40 else text[:40] + "…") if text else "an empty cell"


@dataclass(frozen=True)
class Sheet:
    """Cells stored as indices into a list of distinct texts, so that each text is parsed once.

    Attributes:
        texts: The cleaned texts.
        cells: ``[row, column]``: an index into ``texts``.
        names: The header's cell for each column; empty strings if there is no header.
        line_numbers: The position of each row in its file, from 1.
        row_lengths: The number of cells that each row had before padding.
        delimiter: The file's delimiter, which can determine the decimal mark.
        position_name: The noun for a position in error messages, such as "line".
        row_labels: For each row, the index in ``texts`` of the label that error messages show.
        titles: The comments and titles above and between the rows, by line number.
        roles: The roles of the columns that a reader has added or has already interpreted.
        kets: ``[row, photon, 2]``: each row's Jones vectors, if they replace its label.
        files: For a table of several files, each one's name and the shift of its line numbers,
            by its first shifted line number.
    """

    texts: list[str]
    cells: NDArray[np.intc]
    names: Sequence[str]
    line_numbers: NDArray[np.intc]
    row_lengths: NDArray[np.intc]
    delimiter: str = ","
    position_name: str = "line"
    row_labels: NDArray[np.intc] | None = None
    titles: Mapping[int, str] = field(default_factory=dict)
    roles: Mapping[int, str] = field(default_factory=dict)
    kets: NDArray[np.complex128] | None = None
    files: Mapping[int, tuple[str, int]] = field(default_factory=dict)

    @classmethod
    def from_rows(
        cls,
        rows: Iterable[tuple[int, Sequence[str]]],
        names: Sequence[str],
        delimiter: str = ",",
        position_name: str = "line",
    ) -> Sheet:
        """Build a sheet from pairs of a line number and cells, padded or cut to ``len(names)``."""
        indices: dict[str, int] = defaultdict(itertools.count().__next__)
        cells, line_numbers, lengths = array("i"), array("i"), array("i")
        get_index, width = indices.__getitem__, len(names)
        for line_number, row in rows:
            lengths.append(length := len(row))
            cells.extend(map(get_index, row if length == width else [*row, *[""] * width][:width]))
            line_numbers.append(line_number)
        return cls(
            list(map(clean_cell, indices)),
            np.array(cells, np.intc).reshape(-1, width),
            names,
            np.array(line_numbers, np.intc),
            np.array(lengths, np.intc),
            delimiter,
            position_name,
        )

    @classmethod
    def concatenate(cls, sheets: Mapping[str, Sheet]) -> Sheet:
        """Return the rows of several files, given by name, that have the same header."""
        (first_name, first), files = next(iter(sheets.items())), {}
        titles: dict[int, str] = {}
        indices: dict[str, int] = defaultdict(itertools.count().__next__)
        cells, lines, next_line = [], [], 1
        for name, sheet in sheets.items():
            if list(sheet.names) != list(first.names):
                raise DataError(
                    f"{name} has the columns {list(sheet.names)}, but {first_name} has "
                    f"{list(first.names)}; give all the same header"
                )
            shift = next_line - int(start := sheet.line_numbers[0])
            files[next_line] = name, shift
            titles |= {
                n + shift: t for n, t in sheet.titles.items() if start < n < sheet.line_numbers[-1]
            }
            cells.append(np.array([indices[text] for text in sheet.texts], np.intc)[sheet.cells])
            lines.append(sheet.line_numbers + shift)
            next_line = int(lines[-1][-1]) + 1
        return replace(
            first,
            texts=list(indices),
            cells=np.concatenate(cells),
            line_numbers=np.concatenate(lines),
            row_lengths=np.concatenate([sheet.row_lengths for sheet in sheets.values()]),
            titles=titles,
            files=files,
        )

    def format_position(self, row: int) -> str:
        """Return the position of ``row`` in its file, such as ``"line 7"``."""
        line = int(self.line_numbers[row])
        if not self.files:
            return f"{self.position_name} {line}"
        name, shift = self.files[max(start for start in self.files if start <= line)]
        return f"{name}, {self.position_name} {line - shift}"

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, columns: Sequence[int]) -> Sheet:
        names = [self.names[column] for column in columns]
        return replace(self, cells=self.cells[:, list(columns)], names=names)

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Sheet:
        """Return the rows at the indices or the mask ``rows``."""
        return replace(
            self,
            cells=self.cells[rows],
            line_numbers=self.line_numbers[rows],
            row_lengths=self.row_lengths[rows],
            row_labels=None if self.row_labels is None else self.row_labels[rows],
            kets=None if self.kets is None else self.kets[rows],
        )

    def add_column(
        self, name: str, texts: Sequence[str], index: NDArray[np.intp], role: str
    ) -> Sheet:
        """Return the sheet with a last column of ``texts[index]``, which has the given role."""
        width = len(self.names)
        return replace(
            self,
            texts=[*self.texts, *texts],
            cells=np.column_stack([self.cells, (len(self.texts) + index).astype(np.intc)]),
            names=[*self.names, name],
            row_lengths=np.full_like(self.row_lengths, width + 1),
            roles={**self.roles, width: role},
        )

    def get_row(self, row: int) -> list[str]:
        """Return the texts of one row."""
        return [self.texts[cell] for cell in self.cells[row]]

    def match_cells(self, expected: set[str]) -> NDArray[np.bool_]:
        """Return which cells, in lower case, are in ``expected``."""
        return np.array([text.lower() in expected for text in self.texts], bool)[self.cells]

    def factorize(self) -> tuple[list[str], NDArray[np.intp]]:
        """Return the texts that the cells use, and each cell's index among them."""
        used = np.zeros(len(self.texts), bool)
        used[self.cells] = True
        return list(itertools.compress(self.texts, used)), (np.cumsum(used) - 1)[self.cells]

    def parse_texts[T](self, texts: Iterable[str], convert: Callable[[str], T]) -> list[T]:
        """Convert texts; a `DataError` is raised again with the first line that has the text."""
        values = []
        for text in texts:
            try:
                values.append(convert(text))
            except DataError as error:
                raise self.create_cell_error(text, str(error)) from None
        return values

    def create_cell_error(self, text: str, reason: str) -> DataError:
        """Return an error that names the first line that has ``text``."""
        found = np.array([other == text for other in self.texts])[self.cells].any(axis=1)
        return self.create_row_error(int(found.argmax()), reason)

    def create_row_error(self, row: int, reason: str) -> DataError:
        """Return an error that names the line of ``row``."""
        label = (
            "" if self.row_labels is None else f", {quote_cell(self.texts[self.row_labels[row]])}"
        )
        return DataError(f"{self.format_position(row)}{label}: {reason}")
