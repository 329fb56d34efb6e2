"""Tables of process counts: rows that have an input state beside their setting."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qstkit import storage
from qstkit.data import ProcessCounts
from qstkit.data.ordering import reverse_bits
from qstkit.data.process import rows
from qstkit.data.process.input_states import InputAlphabet
from qstkit.errors import DataError
from qstkit.formats.column_reader import ColumnReader, Vector
from qstkit.formats.count_tables import is_proportional
from qstkit.formats.entries import add_notes, round_if_close
from qstkit.formats.literals import parse_json_documents
from qstkit.formats.numerals import parse_numbers
from qstkit.formats.options import ORDER_OPTIONS, Options
from qstkit.formats.outcomes import parse_outcomes
from qstkit.formats.sheet import Sheet
from qstkit.formats.units import Unit
from qstkit.formats.unused import check_unused_columns
from qstkit.validation import require_memory

# The rounding error that the sum of one row's probabilities may have.
_PROBABILITY_TOLERANCE = 0.02


def read_process_table(reader: ColumnReader) -> ProcessCounts:
    """Read a table that has a column with the role "input"."""
    options = reader.options
    options.reject_others("process counts", *ORDER_OPTIONS, "shots", "preparations", "columns")
    alphabet = _read_alphabet(options)
    label_cells = reader.read_cells(reader.columns.roles["input"] + reader.columns.roles["label"])
    labels, index = _read_labels(replace(label_cells, row_labels=None), alphabet, options)
    inputs, settings = rows.parse_row_labels(labels, alphabet)
    n = settings.n
    require_memory(32 * len(labels) << n, "reading the table", "split it")
    outcomes, values, role = _read_entries(reader, n)
    cells = index[:, None] << n | (reverse_bits(outcomes, n) if options.reverses_bits else outcomes)
    table = np.bincount(cells.ravel(), values.ravel(), len(labels) << n).reshape(len(labels), -1)
    totals = {r: reader.columns.roles[r] for r in ("shots", "trials") if r in reader and r != role}
    reader.read_columns.update(*totals.values())
    notes = _check_other_columns(reader, cells[:, 0], index, values.sum(axis=1))
    if totals and len(np.unique(cells[:, 0])) < len(cells):
        raise DataError(
            f"rows repeat, so {reader.format_names(next(iter(totals)))} is ambiguous; add up the "
            "rows of each input and setting, or split the file"
        )
    shots = _read_totals(reader, "shots", index) if "shots" in totals else options.shots
    if role == "probability" or (values.max() <= 1 and (values % 1).any()):
        table = _scale_probabilities(reader, table, index, shots)
    elif options.shots is not None:
        raise DataError("the numbers are counts, so shots does not apply; omit it")
    elif shots is not None:
        for row in np.flatnonzero(~np.isclose(table.sum(axis=1), shots)[index])[:1]:
            raise reader.sheet.create_row_error(
                row,
                f"the counts add up to {table[index[row]].sum():.12g}, which differs from "
                f"{reader.format_names('shots')}; if that column includes lost shots, name it "
                f"'trials', or else pass {reader.format_advice('shots', 'ignore')}",
            )
    data = ProcessCounts(alphabet, inputs, settings, round_if_close(table))
    if "trials" in totals:
        data = data.with_loss(_read_totals(reader, "trials", index))
    data = rows.validate_rows(data)
    return add_notes(data.take(np.argsort(data.row_keys)), *notes)


def _read_alphabet(options: Options) -> InputAlphabet:
    if isinstance(path := options.preparations, Mapping | None):
        return InputAlphabet.from_preparations(path)
    with storage.translate_read_errors(path):
        return InputAlphabet.from_preparations(parse_json_documents(storage.read_text(path)))


def _read_labels(
    cells: Sheet, alphabet: InputAlphabet, options: Options
) -> tuple[list[str], NDArray[np.intp]]:
    """Return the distinct labels in Qiskit's order, and the index of each row's."""
    _, first_rows, index = np.unique(cells.cells, axis=0, return_index=True, return_inverse=True)
    step, index = -1 if options.reverses_labels else 1, index.ravel()
    pairs = (cells.get_row(row) for row in first_rows)
    labels = [f"{state[::step]}|{basis[::step].upper()}".replace(" ", "") for state, basis in pairs]
    try:
        rows.parse_row_labels(labels, alphabet)
    except DataError:
        for position in np.argsort(first_rows):
            try:
                rows.parse_row_labels([labels[index[0]], labels[position]], alphabet)
            except DataError as error:
                cause = "; a spreadsheet shortens 01 and +1 unless they are text"
                reason = str(error) + cause * bool(re.match("input.*letters, but", str(error)))
                reason = reason.replace("with preparations", "with preparations= or --preparations")
                raise cells.create_row_error(first_rows[position], reason) from None
    distinct, inverse = np.unique(labels, return_inverse=True)
    return distinct.tolist(), inverse[index]


def _read_entries(reader: ColumnReader, n: int) -> tuple[NDArray[np.int64], Vector, str]:
    """Return the outcomes and the numbers ``[row, entry]``, and the role of the numbers."""
    if wide := reader.columns.wide:
        outcomes = parse_outcomes(
            list(wide.values()), n, reader.options, lambda _, why: DataError(f"the header: {why}")
        )[None]
        if len(np.unique(outcomes)) != len(wide) or len(wide) != 2**n:
            raise DataError(f"the header must name each of the {2**n} outcomes of {n} qubits once")
        role, columns = "count", list(wide)
    else:
        roles = [role for role in ("count", "probability", "value", "shots") if role in reader]
        if "outcome" not in reader or not roles:
            raise DataError(
                "a table of process counts needs one column 'outcome' and one column 'count', or "
                f"a column for each outcome, got {list(reader.columns.names)[:12]}"
            )
        texts, index = (cells := reader.read_role("outcome")).factorize()
        outcomes = parse_outcomes(texts, n, reader.options, cells.create_cell_error)[index]
        role = next(filter(reader.is_stated, roles), roles[0])
        columns = reader.columns.roles[role]
    units = {reader.columns.units[column] for column in columns}
    values, unit = parse_numbers(reader.read_cells(columns), "count", unit=next(iter(units)))
    if len(units) > 1 or unit.dimension not in ("", "other", "fraction"):
        raise DataError(
            f"{reader.columns.format_names(columns[:8])} must have counts or probabilities, all "
            "in one unit; multiply rates by their durations"
        )
    return outcomes, values, "probability" if unit.dimension == "fraction" else role


def _read_totals(reader: ColumnReader, role: str, index: NDArray[np.intp]) -> Vector:
    """Return the number in the column of ``role`` for each label."""
    stated, totals = reader.read_numbers(role)[0], np.zeros(index.max() + 1)
    totals[index] = stated
    for row in np.flatnonzero(totals[index] != stated)[:1]:
        raise reader.sheet.create_row_error(row, f"{role} must be equal for one input and setting")
    return totals


def _scale_probabilities(
    reader: ColumnReader, table: Vector, index: NDArray[np.intp], shots: Vector | float | None
) -> Vector:
    """Return the counts of probabilities ``[label, outcome]``."""
    sums = table.sum(axis=1)[index]
    for row in np.flatnonzero(sums > 1 + _PROBABILITY_TOLERANCE)[:1]:
        raise reader.sheet.create_row_error(
            row, f"the probabilities of this input and setting add up to {sums[row]:.4g}, above 1"
        )
    if shots is None:
        advice = reader.options.format_advice(shots=...)
        raise DataError(f"the numbers are probabilities; state their shots with {advice}")
    if reader.options.shots is not None and np.any(shots != reader.options.shots):
        raise DataError(f"shots differs from the column {reader.format_names('shots')}; omit it")
    return table * np.reshape(shots, (-1, 1))


def _check_other_columns(
    reader: ColumnReader, keys: NDArray[np.int64], index: NDArray[np.intp], values: Vector
) -> tuple[str, ...]:
    """Reject backgrounds, and unread columns that vary other than with the counts ``values``."""
    if "accidentals" in reader and reader.read_numbers("accidentals")[0].any():
        raise DataError(
            f"a process has no model of the background in {reader.format_names('accidentals')}"
            f"; to leave it in the counts, pass {reader.format_advice('accidentals', 'ignore')}"
        )

    def could_matter(row_numbers: Vector, _: Unit) -> bool:
        numbers = np.nan_to_num(row_numbers)
        is_derived = any(is_proportional(numbers, v, index) for v in (values, values**0.5))
        return bool(np.ptp(numbers)) and not is_derived

    return check_unused_columns(reader, keys, could_matter, "count, probability, shots, sample")
