"""Access to the columns of a table by role, with a record of which ones were read."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.formats.columns import Columns
from qstkit.formats.numerals import parse_numbers
from qstkit.formats.options import Options
from qstkit.formats.sheet import Sheet
from qstkit.formats.units import Unit

Vector = NDArray[np.float64]


class ColumnReader:
    """A table with assigned roles. Every column ends as read, redundant, or checked as unknown.

    Attributes:
        sheet: The cells.
        columns: Their roles.
        options: The options of `qstkit.load`.
        read_columns: The columns that were read.
        redundant_columns: The columns whose role cannot affect the result of this table.
    """

    def __init__(self, sheet: Sheet, columns: Columns, options: Options) -> None:
        self.sheet, self.columns, self.options = sheet, columns, options
        self.read_columns = {*sheet.roles, *columns.roles.get("analyser", ())}
        self.redundant_columns: set[int] = set()

    def __contains__(self, role: str) -> bool:
        return role in self.columns.roles

    def is_stated(self, role: str) -> bool:
        """Return whether the option ``columns`` states ``role``."""
        return bool(self.columns.stated.intersection(self.columns.roles.get(role, ())))

    def get_unit(self, role: str) -> Unit:
        """Return the unit in the header of the first column of ``role``."""
        return self.columns.units[self.columns.roles[role][0]]

    def format_names(self, role: str) -> str:
        """Return the quoted names of the columns of ``role``."""
        return self.columns.format_names(self.columns.roles[role])

    def format_advice(self, role: str, new_role: str) -> str:
        """Return the option that gives the columns of ``role`` the ``new_role``."""
        return self.columns.format_advice(self.options, self.columns.roles[role], new_role)

    def mark_redundant(self, *roles: str) -> None:
        """Record that the columns of ``roles``, where present and unread, cannot matter."""
        for role in roles:
            self.redundant_columns.update(self.columns.roles.get(role, ()))

    def read_role(self, role: str) -> Sheet:
        """Return the cells of the columns of ``role``."""
        return self.read_cells(self.columns.roles[role])

    def read_cells(self, columns: list[int]) -> Sheet:
        """Return the cells of ``columns``."""
        self.read_columns.update(columns)
        if (is_short := self.sheet.row_lengths <= max(columns)).any():
            row, sheet = int(is_short.argmax()), self.sheet
            raise DataError(
                f"{sheet.format_position(row)} has {sheet.row_lengths[row]} "
                f"cells, but the table has {len(sheet.names)} columns"
            )
        return self.sheet[columns]

    def read_numbers(
        self, role: str, sign: str = "non-negative", index: int = 0
    ) -> tuple[Vector, Unit]:
        """Return column ``index`` of ``role`` in SI units, and its unit; see `parse_numbers`."""
        column = self.columns.roles[role][index]
        unit = self.columns.units[column]
        if role in ("duration", "time", "window") and unit.dimension == "rate":
            unit = Unit("time", 1 / unit.scale)  # "time/ms" is a time in milliseconds
        elif unit.dimension == "time" and role not in ("duration", "time", "window"):
            unit = Unit()  # "singles_s" is the signal photon's
        name = {"shots": "number of shots", "value": "count", "power": "power or intensity"}.get(
            role, role.replace("_", " ")
        )
        values, unit = parse_numbers(self.read_cells([column]), name, sign, unit)
        return values[:, 0], unit
