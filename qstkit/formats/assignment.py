"""Assignment of a role to each column of a table."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from qstkit.errors import DataError
from qstkit.formats.columns import Columns, find_stated_columns, order_photons
from qstkit.formats.labels import is_label, is_polarisation
from qstkit.formats.numerals import is_number, parse_float
from qstkit.formats.options import Options
from qstkit.formats.outcomes import extract_outcome_digits
from qstkit.formats.roles import (
    MEASURED_ROLES,
    METADATA,
    ROLE_ALIASES,
    ROLE_PATTERNS,
    find_named_columns,
    parse_wide_name,
)
from qstkit.formats.sheet import Sheet
from qstkit.formats.units import split_name

_INSPECTED_ROWS = 200
_MULTIPLE = ("label", "sample", "singles", "analyser", "ignore")


def assign_columns(sheet: Sheet, options: Options) -> Columns:
    """Assign roles from the option ``columns``, then from the header, then from the cells."""
    columns = Columns(sheet.names, [split_name(name)[1] for name in sheet.names])
    rows = [sheet.get_row(row) for row in range(min(len(sheet), _INSPECTED_ROWS))]
    rows = [row for row in rows if any(map(is_label, row))]
    if not rows:
        raise sheet.create_row_error(0, "there is no label, such as XZ, X0 Z2 or HV")
    _assign_stated(columns, options)
    for column, role in sheet.roles.items():
        if column not in columns.stated:
            columns.roles.setdefault(role, []).append(column)
    _assign_named("sample", columns, rows[0], options)
    _assign_labels(columns, rows, options)
    for role in list(ROLE_PATTERNS)[2:]:
        _assign_named(role, columns, rows[0], options)
    columns.is_photonic = is_polarisation(rows[0][columns.roles["label"][0]])
    long_roles = {"outcome", "value", *(MEASURED_ROLES[:-1] if columns.is_photonic else ())}
    if not columns.roles.keys() & long_roles:
        wide = {
            c: parse_wide_name(sheet.names[c], columns.is_photonic)
            or (None if sheet.kets is None else parse_wide_name(sheet.names[c], False))
            for c in columns.list_unassigned()
        }
        columns.wide = {column: text for column, text in wide.items() if text}
        columns.wide = columns.wide if len(columns.wide) > 1 else {}
    if not columns.wide and not columns.roles.keys() & {"outcome", *MEASURED_ROLES}:
        _assign_by_content(columns, rows, options)
    return columns


def _assign_stated(columns: Columns, options: Options) -> None:
    for column, stated_role in find_stated_columns(columns.names, options).items():
        role, unit = ROLE_ALIASES.get(stated_role, (stated_role, None))
        if unit and columns.units[column].dimension != unit.dimension:
            columns.units[column] = unit
        if role in columns.roles and role not in _MULTIPLE:
            raise DataError(f"columns states the role {stated_role!r} twice")
        columns.roles.setdefault(role, []).append(column)
        columns.stated.add(column)


def _assign_named(role: str, columns: Columns, row: Sequence[str], options: Options) -> None:
    if role in columns.roles and role != "singles":
        return
    found = find_named_columns(role, columns.names, columns.list_unassigned())
    # The names "state", "result" and "time" are too vague without a matching cell.
    if role == "outcome":
        is_vague = re.compile(ROLE_PATTERNS[role][1], re.IGNORECASE).fullmatch
        found = [
            c for c in found if not is_vague(columns.names[c]) or extract_outcome_digits(row[c])
        ]
    elif role == "time":
        found = [column for column in found if is_number(row[column])]
    if len(found) > 1 and role not in _MULTIPLE:
        raise DataError(
            f"columns {columns.format_names(found)} both name the {role}; to read only the first, "
            f"pass {columns.format_advice(options, found[1:], 'ignore')}"
        )
    if found:
        columns.roles.setdefault(role, []).extend(found)


def _assign_labels(columns: Columns, rows: Sequence[Sequence[str]], options: Options) -> None:
    first, names = rows[0], columns.names
    found = columns.roles.get("label") or [
        c for c in columns.list_unassigned() if is_label(first[c])
    ]
    if not found:
        raise DataError("no column without another role has labels, such as XZ, X0 Z2 or HV")
    photons = [c for c in found if is_polarisation(first[c]) and len(first[c]) == 1]
    if len(photons) > 1 and "label" not in columns.roles:  # the others are names, such as "x1"
        found = sorted({*photons, *find_named_columns("label", names, found)})
    is_photons = set(found) <= set(photons)
    if len(found) > 1 and "label" not in columns.roles:
        _reject_second_table(columns, rows, found, is_photons, options)
        named = find_named_columns("label", names, found)
        found = named if named and not (is_photons and len(named) > 1) else found
    if len(found) > 1 and not is_photons:
        raise DataError(
            f"columns {columns.format_names(found)} all have labels; to read only the first, pass "
            f"{columns.format_advice(options, found[1:], 'ignore')}"
        )
    columns.roles["label"] = order_photons(names, found, options.reverses_labels)


def _reject_second_table(
    columns: Columns,
    rows: Sequence[Sequence[str]],
    labels: list[int],
    is_photons: bool,
    options: Options,
) -> None:
    """Raise an error if two label columns are each followed by numbers."""
    first, width = rows[0], len(columns.names)
    for previous, start, end in zip(labels, labels[1:], [*labels[2:], width], strict=False):
        has_gap = any(not any(row[c] for row in rows) for c in range(previous, start))
        if (
            any(map(is_number, first[previous:start]))
            and any(map(is_number, first[start:end]))
            and all(is_label(row[start]) for row in rows if row[start])
            and (has_gap or not is_photons or columns.names[start] == columns.names[previous])
        ):
            raise DataError(
                f"a second table starts at column {columns.format_names([start])}; move its rows "
                f"below the first table or, to read only the first, pass "
                f"{columns.format_advice(options, range(start, width), 'ignore')}"
            )


def _measure_variation(cells: list[str]) -> float:
    """Return the mean step between rows over the mean size; counts vary most from row to row."""
    numbers = np.nan_to_num(list(map(parse_float, cells)))
    return float(abs(np.diff(numbers)).sum() / max(abs(numbers).sum(), 1e-300))


def _assign_by_content(columns: Columns, rows: Sequence[Sequence[str]], options: Options) -> None:
    """Assign columns with unknown names where their cells allow only one interpretation."""
    label = columns.roles["label"][0]
    rows = [row for row in rows if is_label(row[label])]
    free = [
        column
        for column in columns.list_unassigned()
        if any(is_number(row[column]) or extract_outcome_digits(row[column]) for row in rows)
        and not METADATA.fullmatch(split_name(columns.names[column])[0])
    ]
    has_repeats = len({row[label] for row in rows}) < len(rows)
    if len(free) == 1:
        is_shots = has_repeats and not columns.is_photonic
        is_shots &= all(re.fullmatch("[01]+", row[free[0]]) for row in rows)
        columns.roles["outcome" if is_shots else "value"] = free
        return
    if len(free) == 2 and label in (free[0] - 1, free[1] + 1) and not columns.is_photonic:
        outcomes = (extract_outcome_digits(row[free[0]]) or "?" for row in rows)
        if has_repeats and all(re.fullmatch("[01]+|0x.*", outcome) for outcome in outcomes):
            columns.roles |= {"outcome": free[:1], "value": free[1:]}
            return
    if not free:
        raise DataError("no column has counts or values; add one named 'count' or 'value'")
    advice = ""
    if free and columns.is_photonic:
        count = max(free, key=lambda column: _measure_variation([row[column] for row in rows]))
        others = [column for column in free if columns.names[column]]
        roles = {columns.get_key(c): "count" if c == count else "ignore" for c in [count, *others]}
        advice = f"; or state their roles, as in {options.format_advice(columns=roles)}"
    raise DataError(
        f"the role of the columns {columns.format_names(free[:10])} is unknown. They need a "
        "header, such as 'setting, outcome, count', 'setting, 00, 01, 10, 11', "
        f"'pauli, value, shots' or 'projector, count'{advice}"
    )
