"""Data frames in any of the orientations that pandas writes, and dicts of columns."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from qstkit.errors import DataError
from qstkit.formats.headers import convert_rows
from qstkit.formats.json_rows import WRAPPERS
from qstkit.formats.labels import is_label
from qstkit.formats.malformed import require_structure
from qstkit.formats.options import Options
from qstkit.formats.outcomes import extract_outcome_digits
from qstkit.formats.roles import MEASURED_ROLES, TERM_ROLES, find_named_columns
from qstkit.formats.sheet import Sheet
from qstkit.formats.stated_labels import resolve_projectors, resolve_settings


def convert_pandas(frame: Any) -> Sheet:
    """Return a ``DataFrame`` or a ``Series`` as the table that its CSV file would hold."""
    frame = frame.to_frame() if hasattr(frame, "to_frame") else frame
    index_names = [name or "" for name in frame.index.names]
    rows = (
        [*(index if isinstance(index, tuple) else [index]), *cells]
        for index, *cells in frame.itertuples(name=None)
    )
    return convert_rows([[*index_names, *frame.columns], *rows])


def convert_frame(content: Any, options: Options) -> Any:
    """Return a frame as a `Sheet` or as rows with labels, and other content unchanged."""
    if isinstance(content, list):
        return _convert_records(content) if content and isinstance(content[0], dict) else content
    if not isinstance(content, dict) or not content:
        return content
    if {"schema", "data"} <= content.keys():
        return _convert_table_orientation(content)
    if "data" in content and content.keys() & {"columns", "index"}:
        return _convert_split_orientation(content)
    columns = {
        key: value if isinstance(value, dict) else dict(enumerate(value))
        for key, value in content.items()
        if isinstance(value, dict) or _is_sequence(value)
    }
    if not columns:
        return content
    if all(map(_is_index, content)) and all(_has_label_value(row) for row in columns.values()):
        return list(columns.values())  # one record for each index
    for name, column in columns.items():
        if column and all(isinstance(v, str) and is_label(v) for v in _take_head(column.values())):
            is_overridden = options.settings is not None or options.projectors is not None
            return content if is_overridden else _zip_columns(content, columns, name)
    return _convert_columns(columns) if _is_frame(content, columns, options) else content


def attach_stated_labels(content: Any, options: Options) -> dict[Any, Any] | None:
    """Return counts that stand beside terms such as accidentals, with their stated labels.

    With a column of labels they are a table, whose reader uses every term. Returns None for
    other content.
    """
    is_stated = options.settings is not None or options.projectors is not None
    if not isinstance(content, dict) or not is_stated or options.dataset or options.columns:
        return None
    names = list(map(str, content))
    roles = (*TERM_ROLES, *["shots"] * ("probabilities" in names))
    terms = [names[c] for role in roles for c in find_named_columns(role, names, range(len(names)))]
    arrays = [v for k, v in content.items() if str(k) not in terms and _is_sequence(v)]
    if not terms or len(arrays) != 1:
        return None
    resolve = resolve_settings if options.projectors is None else resolve_projectors
    try:
        return {**content, "label": resolve(options, len(arrays[0]))}
    except DataError as error:
        raise DataError(
            f"{terms[0]!r} could change the result, so the counts must have one row for each "
            f"label, or be selected with dataset= or --dataset to leave it unused: {error}"
        ) from None


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list) or getattr(value, "ndim", 0) > 0


def _take_head[T](values: Iterable[T]) -> list[T]:
    return list(itertools.islice(values, 20))


def _is_index(key: Any) -> bool:
    return str(key).isdigit()


def _has_label_value(row: Mapping[Any, Any]) -> bool:
    is_named = not all(map(_is_index, row))
    return is_named and any(isinstance(v, str) and is_label(v) for v in _take_head(row.values()))


def _is_flat(row: Any) -> bool:
    values = _take_head(row.values()) if isinstance(row, dict) else [[]]
    return not any(isinstance(value, dict | list | np.ndarray) for value in values)


def _convert_records(rows: list[Any]) -> Any:
    """Return flat records that have no label among their values as a `Sheet`."""
    if not all(map(_is_flat, rows)) or any(map(_has_label_value, rows[:20])):
        return rows
    names = list(dict.fromkeys(name for row in rows for name in row))
    has_blanks = any(None in row.values() for row in rows)
    if not has_blanks and all(extract_outcome_digits(str(name)) for name in names):
        return rows  # one dict of counts for each setting
    is_values = all(is_label(str(name)) for name in names) and len(rows) != 2 ** len(str(names[0]))
    if is_values or (all(is_label(str(name)) for name in names) and not _has_counts(rows)):
        return rows  # one dict of Pauli values or projectors for each sample
    return convert_rows([names, *([row.get(name) for name in names] for row in rows)])


def _has_counts(rows: list[dict[Any, Any]]) -> bool:
    is_pauli = not str(next(iter(rows[0]))).upper().strip("XYZ")
    return is_pauli and any(isinstance(v, int | float) and v > 2 for r in rows for v in r.values())


def _is_frame(
    content: dict[Any, Any], columns: dict[Any, dict[Any, Any]], options: Options
) -> bool:
    """Return whether a dict of columns without one of labels is a table."""
    names, first = list(map(str, columns)), next(iter(columns.values()))
    if not all(map(_is_flat, columns.values())):
        return False
    if all(map(is_label, names)):  # pandas writes a missing outcome as null
        values = [value for column in columns.values() for value in column.values()]
        is_one_row = all(list(map(str, column)) == ["0"] for column in columns.values())
        return None in values or (
            is_one_row and any(isinstance(v, float) and v % 1 for v in values)
        )
    is_measured = any(find_named_columns(r, names, range(len(names))) for r in MEASURED_ROLES)
    are_outcomes = all(map(extract_outcome_digits, names))
    if all(is_label(str(key)) for key in _take_head(first)):
        return are_outcomes or (
            is_measured and not {name.lower() for name in names} & WRAPPERS.keys()
        )
    is_numbered = all(
        list(map(str, c)) == list(map(str, range(len(first)))) for c in columns.values()
    )
    is_plain = len(columns) == len(content) or options.settings is None
    has_kets = "kets" in content or options.kets is not None or options.dataset is not None
    return (
        is_numbered
        and len(columns) > 1
        and is_plain
        and not has_kets
        and (are_outcomes or is_measured)
    )


def _convert_columns(columns: dict[Any, dict[Any, Any]]) -> Sheet:
    index = dict.fromkeys(key for column in columns.values() for key in column)
    rows = ([key, *(column.get(key) for column in columns.values())] for key in index)
    return convert_rows([["", *columns], *rows])


def _zip_columns(
    content: dict[Any, Any], columns: dict[Any, dict[Any, Any]], label_name: Any
) -> dict[str, Any]:
    """Return the columns that match the labels as rows under "data", beside the other keys."""
    index, matched = columns[label_name], {}
    for name, column in columns.items():
        array = content[name]
        if getattr(array, "ndim", 0) == 2 and len(array) != len(index) == array.shape[1]:
            column = dict(enumerate(array.T))
        if column.keys() == index.keys():
            matched[name] = column
    others = {name: _convert_to_builtin(v) for name, v in content.items() if name not in matched}
    nested = [name for name, column in matched.items() if not _is_flat(column)]
    if len(nested) == 1 and str(nested[0]).lower() not in WRAPPERS:
        matched["data"] = matched.pop(nested[0])
    rows = [{str(n): _convert_to_builtin(c[key]) for n, c in matched.items()} for key in index]
    return {**others, "data": rows}


def _convert_to_builtin(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


@require_structure("each row of pandas's 'data' must have every field that 'schema' names")
def _convert_table_orientation(content: dict[str, Any]) -> Sheet:
    names = [field["name"] for field in content["schema"]["fields"]]
    header = ["" if name == "index" else name for name in names]
    return convert_rows([header, *([row[str(n)] for n in names] for row in content["data"])])


@require_structure("pandas's 'columns', 'index' and 'data' must be lists, with one index a row")
def _convert_split_orientation(content: dict[str, Any]) -> Sheet:
    rows = [row if isinstance(row, list) else [row] for row in content["data"]]
    header = content.get("columns") or [content.get("name") or 0]
    index = content.get("index") or range(len(rows))
    return convert_rows([["", *header], *([i, *row] for i, row in zip(index, rows, strict=True))])
