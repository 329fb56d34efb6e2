"""The mapping of JSON records onto the intermediate table."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from qstkit.errors import DataError
from qstkit.formats.labels import is_label
from qstkit.formats.numerals import is_number
from qstkit.formats.roles import ANNOTATION, TERM_ROLES, find_named_columns
from qstkit.formats.sheet import Sheet, clean_cell
from qstkit.formats.units import split_name

# The keys under which the data may stand, in order of precedence, and the column that each is.
WRAPPERS = {
    **{key: key for key in ("counts", "coincidences", "rates", "probabilities", "powers")},
    **dict.fromkeys(("quasi_probabilities", "quasi_dists"), "probabilities"),
    **dict.fromkeys(("expectations", "expectation_values", "values", "data", "results"), "value"),
}
_MAX_FIELDS = 64
_MAX_FLATTENED_ITEMS = 8
# The roles for which one number beside the data applies to every row. For counts by setting,
# only the first two can matter.
_SCALAR_ROLES = ("accidentals", "window", "duration", "error", "variance")


class Record(NamedTuple):
    """One JSON object of the data, and its position among them, from 1."""

    position: int
    fields: dict[str, Any]

    @property
    def label(self) -> str:
        """The field "label", or else the longest field that is a label."""
        if isinstance(label := self.fields.get("label"), str):
            return label
        labels = [text for text in self.fields.values() if isinstance(text, str) and is_label(text)]
        if not labels:
            raise DataError(f"entry {self.position} has no label, such as XZ, X0 Z2 or HV")
        return max(labels, key=lambda text: (len(text), not text.upper().strip("IXYZ")))

    def add_columns(self, columns: dict[str, Any]) -> Record:
        """Return the record with its item of each column: a dict by label, a list or a scalar."""
        fields = dict(self.fields)
        for name, column in columns.items():
            if isinstance(column, dict):
                column = column.get(self.label)
            elif isinstance(column, list):
                column = column[self.position - 1]
            fields.setdefault(name, column)
        return Record(self.position, fields)


def select_columns(
    siblings: dict[str, Any], records: list[Record], is_nested: bool
) -> tuple[dict[str, Any], list[str]]:
    """Return the keys beside the data that are columns, and the names of the others."""
    columns = {}
    is_rate = "rates" in records[0].fields
    for name, value in siblings.items():
        if isinstance(value, dict):
            is_column = any(record.label in value for record in records[:10])
        elif isinstance(value, list):
            is_column = len(value) == len(records)
        else:
            roles = _SCALAR_ROLES[: 2 if is_nested and not is_rate else None]
            is_column = is_number(str(value)) and any(
                find_named_columns(r, [name], [0]) for r in roles
            )
        if is_column:
            columns[name] = value
        elif (
            isinstance(value, dict | list)
            and value
            and any(find_named_columns(role, [name], [0]) for role in TERM_ROLES)
        ):
            raise DataError(
                f"the key {name!r} could change the result, so it must have one item for each of "
                f"the {len(records):,} entries, as a list or by label; correct it or remove it"
            )
    return columns, [name for name in siblings if name not in columns]


def list_annotations(records: list[Record], value_name: str) -> list[str] | None:
    """Return the fields beside each setting's counts, or None if one needs the table's checks."""
    names = dict.fromkeys(name for record in records for name in record.fields)
    names.pop(value_name)
    label_names = [name for name in names if records[0].fields.get(name) == records[0].label]
    annotations = [name for name in names if name not in label_names]
    for name in annotations:
        values = [record.fields.get(name) for record in records]
        is_constant_text = isinstance(values[0], str) and values.count(values[0]) == len(values)
        if not (name == "shots" or is_constant_text or ANNOTATION.fullmatch(split_name(name)[0])):
            return None
    return annotations if len(label_names) == 1 else None


def convert_to_sheet(records: Iterable[Record], columns: dict[str, Any]) -> Sheet:
    """Return the table of all fields of the records, and of the ``columns`` beside them."""
    if columns:
        records = (record.add_columns(columns) for record in records)
    rows = [(record.position, _flatten_fields(record.fields)) for record in records]
    names = list(dict.fromkeys(name for _, row in rows for name in row))
    if not 0 < len(names) <= _MAX_FIELDS:
        raise DataError(f"the entries must have from 1 to {_MAX_FIELDS} keys, got {len(names)}")
    cells = ((position, [row.get(name, "") for name in names]) for position, row in rows)
    return Sheet.from_rows(cells, list(map(clean_cell, names)), position_name="entry")


def _flatten_fields(fields: dict[str, Any]) -> dict[str, str]:
    """Return the cells of a record; a short list or object becomes one cell for each item."""
    cells = {}
    for name, value in fields.items():
        if isinstance(value, dict) and len(value) <= _MAX_FLATTENED_ITEMS:
            prefix = "" if name.lower() == "metadata" else f"{name}_"
            cells.update({f"{prefix}{key}": _format_cell(item) for key, item in value.items()})
        elif isinstance(value, list) and len(value) <= _MAX_FLATTENED_ITEMS:
            cells.update({f"{name}_{i}": _format_cell(item) for i, item in enumerate(value)})
        else:
            cells[name] = _format_cell(value)
    return cells


def _format_cell(value: Any) -> str:
    return value if isinstance(value, str) else "null" if value is None else str(value)
