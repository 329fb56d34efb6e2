"""From the intermediate table to datasets: roles, samples, and the reader for the layout."""

import functools
from dataclasses import replace

import numpy as np

from qstkit.errors import DataError
from qstkit.formats.assignment import assign_columns
from qstkit.formats.column_reader import ColumnReader
from qstkit.formats.columns import TABLE_COLUMN, Columns
from qstkit.formats.count_tables import read_count_table
from qstkit.formats.options import Data, Loaded, Options
from qstkit.formats.process_columns import assign_process_roles
from qstkit.formats.process_tables import read_process_table
from qstkit.formats.sections import drop_non_data_rows, find_pasted_tables
from qstkit.formats.selection import format_sample_advice, select_samples, split_samples
from qstkit.formats.sheet import Sheet, quote_cell
from qstkit.formats.value_tables import read_value_table


def read_table(sheet: Sheet, options: Options) -> Loaded:
    """Read a table of counts, Pauli values or projectors; with ``all_samples``, one for each."""
    sheet = assign_process_roles(sheet, options) or sheet
    has_table_role = TABLE_COLUMN in (options.columns or {}) and TABLE_COLUMN not in sheet.names
    columns = assign_columns(sheet, options)
    sheet, titles = drop_non_data_rows(sheet, columns)
    names, starts = find_pasted_tables(sheet, columns, titles)
    is_selecting = options.sample is not None or options.all_samples
    if len(starts) > 1 or has_table_role:
        if not (has_table_role or is_selecting):
            raise _create_pasted_error(sheet, names, int(starts[1]), options)
        index = np.searchsorted(starts, np.arange(len(sheet)), "right") - 1
        sheet = sheet.add_column(TABLE_COLUMN, names, index, "sample")
        columns = assign_columns(sheet, options)
    options.record("Table", f"{len(sheet):,} rows, from {sheet.format_position(0)}")
    columns.record_roles(options)
    sheet = replace(sheet, row_labels=sheet.cells[:, columns.roles["label"][0]])
    if not is_selecting:
        return _read_sample(ColumnReader(sheet, columns, options))
    readers = {
        name: functools.partial(_read_selected_rows, rows, columns)
        for name, rows in split_samples(sheet, columns, options).items()
    }
    return select_samples(readers, options)


def _create_pasted_error(sheet: Sheet, names: list[str], row: int, options: Options) -> DataError:
    listed = ", ".join(map(quote_cell, names[:6])) + ", …" * (len(names) > 6)
    return DataError(
        f"the file has {len(names):,} tables end to end, {listed}; the second starts at "
        f"{sheet.format_position(row)}. {format_sample_advice(names, options)}; "
        f"or add them up with {options.format_advice(columns={TABLE_COLUMN: 'ignore'})}"
    )


def _read_selected_rows(sheet: Sheet, columns: Columns, options: Options) -> Data:
    reader = ColumnReader(sheet, columns, options)
    reader.read_role("sample")
    return _read_sample(reader)


def _read_sample(reader: ColumnReader) -> Data:
    if "input" in reader:
        return read_process_table(reader)
    if reader.columns.is_photonic or reader.columns.wide or "outcome" in reader:
        return read_count_table(reader)
    if "value" in reader:
        return read_value_table(reader)
    raise reader.sheet.create_row_error(0, "the table has counts but no column named 'outcome'")
