"""The roles of a table's columns, and the option that states them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from qstkit.errors import DataError
from qstkit.formats.options import Options
from qstkit.formats.roles import (
    ROLE_ALIASES,
    ROLE_PATTERNS,
)
from qstkit.formats.sheet import quote_cell
from qstkit.formats.units import Unit

TABLE_COLUMN = "table"  # the added column that tells apart tables pasted end to end


@dataclass
class Columns:
    """The roles of a table's columns.

    Attributes:
        names: The header's cells.
        units: The unit of each column.
        roles: The columns of each role that is present. Those of "label" are in tensor order.
        stated: The columns whose role the option ``columns`` states.
        wide: For each column of a wide table, its outcome or its last photon's projector.
        is_photonic: Whether the labels are polarisations.
    """

    names: Sequence[str]
    units: list[Unit]
    roles: dict[str, list[int]] = field(default_factory=dict)
    stated: set[int] = field(default_factory=set)
    wide: dict[int, str] = field(default_factory=dict)
    is_photonic: bool = False

    def list_unassigned(self) -> list[int]:
        """Return the columns without a role."""
        assigned = {*itertools.chain(*self.roles.values()), *self.wide}
        return [column for column in range(len(self.names)) if column not in assigned]

    def get_key(self, column: int) -> str:
        """Return the key for ``columns=``: the name if it is unique, or else ``#index``."""
        name = self.names[column]
        return name if name and self.names.count(name) == 1 else f"#{column}"

    def format_names(self, columns: Iterable[int]) -> str:
        """Return the quoted keys of ``columns``, for messages."""
        return ", ".join(quote_cell(self.get_key(column)) for column in columns)

    def format_advice(self, options: Options, columns: Iterable[int], role: str) -> str:
        """Return the option that gives ``columns`` the ``role``."""
        return options.format_advice(columns=dict.fromkeys(map(self.get_key, columns), role))

    def record_roles(self, options: Options) -> None:
        """Record the role of each column, for `qstkit.formats.inspect`."""
        roles = {column: role for role, found in self.roles.items() for column in found}
        for column in range(len(self.names)):
            if column not in self.wide and (column in roles or self.names[column]):
                dimension = self.units[column].dimension
                unit = f" ({dimension})" if dimension not in ("", "other") else ""
                options.record(
                    f"Column {self.format_names([column])}", roles.get(column, "no role") + unit
                )
        if self.wide:
            names = self.format_names(list(self.wide)[:4]) + ", …" * (len(self.wide) > 4)
            options.record(f"Columns {names}", "one outcome each")


def find_stated_columns(names: Sequence[str], options: Options) -> dict[int, str]:
    """Return the role that the option ``columns`` states, by column index."""
    stated: dict[int, str] = {}
    for key, role in (options.columns or {}).items():
        if str(role) not in (valid := {**ROLE_PATTERNS, **ROLE_ALIASES}):
            raise DataError(
                f"the role of column {key!r} must be one of {', '.join(valid)}, got {role!r}"
            )
        text = f"#{key}" if isinstance(key, int) else str(key).strip().casefold()
        matches = [c for c, name in enumerate(names) if name == key]
        matches = matches or [c for c, n in enumerate(names) if text in (n.casefold(), f"#{c}")]
        if not matches and text.isdigit() and int(text) < len(names):
            matches = [int(text)]
        if not matches and text == TABLE_COLUMN:
            continue
        if len(matches) != 1:
            listed = Columns(names, []).format_names(range(min(len(names), 30)))
            raise DataError(
                f"columns names {key!r}, which must be one of the table's columns: {listed}"
            )
        if matches[0] in stated:
            raise DataError(f"columns states the column {key!r} twice")
        stated[matches[0]] = role
    return stated


def order_photons(names: Sequence[str], labels: list[int], is_reversed: bool) -> list[int]:
    """Order columns that each have one photon's projector by their names, or else by position."""
    suffixes = [re.search(r"\d{1,4}|\b[a-z]$", names[c].lower().replace("_", " ")) for c in labels]
    numbers = [int(suffix[0], 36) for suffix in suffixes if suffix]
    if len(set(numbers)) < len(labels):
        return labels
    # Columns numbered from 0 name their qubits; photons 1, 2, … or A, B, … are tensor factors.
    ordered = [column for _, column in sorted(zip(numbers, labels, strict=True))]
    return ordered[::-1] if min(numbers) == 0 and not is_reversed else ordered
