"""From a container's content to datasets, through the reader for its layout."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.formats.analysers import add_analysed_projectors
from qstkit.formats.arrays import (
    convert_array,
    explain_missing_labels,
    is_stack,
    list_arrays,
    select_array,
)
from qstkit.formats.containers import Arrays
from qstkit.formats.count_dicts import is_count_dict
from qstkit.formats.entries import add_notes
from qstkit.formats.frames import attach_stated_labels, convert_frame
from qstkit.formats.general import read_general_arrays
from qstkit.formats.headers import convert_rows, count_numbers
from qstkit.formats.json_rows import WRAPPERS
from qstkit.formats.jsonfiles import read_json
from qstkit.formats.kwiat import is_kwiat_matrix, read_kwiat, read_kwiat_matrix
from qstkit.formats.labels import has_labels, is_label, is_polarisation
from qstkit.formats.literals import get_pairs
from qstkit.formats.numerals import parse_complex_cells
from qstkit.formats.options import Loaded, Options
from qstkit.formats.pauli_tables import is_pauli_table, read_pauli_table
from qstkit.formats.processes import has_process_keys, read_process_counts
from qstkit.formats.qiskit_outputs import read_count_rows, read_qiskit_output
from qstkit.formats.roles import find_named_columns, parse_wide_name
from qstkit.formats.selection import select_samples
from qstkit.formats.sheet import Sheet, format_cell, quote_cell
from qstkit.formats.shots import is_shadow_array, read_shot_arrays, read_shot_lines
from qstkit.formats.stated_labels import resolve_projectors, resolve_settings
from qstkit.formats.tables import read_table

# Readers that recognize their own layout, and return None for any other.
_LAYOUT_READERS: tuple[Callable[[Any, Options], Loaded | None], ...] = (
    read_process_counts,
    read_shot_lines,
    read_qiskit_output,
    read_kwiat,
)
_ARRAY_NAMES = {"bits", "effects", "kets"}
_MAX_INSPECTED_KEYS = 20
_MAX_INSPECTED_DEPTH = 4


def read_content(content: Any, options: Options) -> Loaded:
    """Return the data in a `Sheet`, `Arrays`, an array, dicts and lists, or a Qiskit object."""
    for reader in _LAYOUT_READERS:
        if (data := reader(content, options)) is not None:
            return data
    if isinstance(content, np.ndarray) and not options.dataset and is_pauli_table(content):
        return _read_array(content, options)  # without a copy, since it may fill the memory
    if isinstance(content, Arrays | np.ndarray):
        return _read_arrays(dict(list_arrays(content)), options)
    if isinstance(content, dict) and content.keys() & _ARRAY_NAMES:
        if (data := _read_named_arrays(dict(list_arrays(content)), options)) is not None:
            return data
    if (labelled := attach_stated_labels(content, options)) is not None:
        content, options = labelled, replace(options, settings=None, projectors=None)
    content = convert_frame(content, options)
    if isinstance(content, Sheet):
        return _read_sheet(content, options)
    if not isinstance(content, dict | list) or not content or _has_label_keys(content):
        return read_json(content, options)
    return _read_nested(content, options)


def _has_label_keys(content: Any, depth: int = _MAX_INSPECTED_DEPTH) -> bool:
    """Return whether a dict has labels as keys, rather than samples that are named A, B, …."""
    if not isinstance(content, dict) or not content:
        return False
    items = [(str(k), v) for k, v in itertools.islice(content.items(), _MAX_INSPECTED_KEYS)]
    # A matrix of projectors has labels below its keys too.
    if depth and all(_is_tomography(value, depth - 1) for _, value in items):
        return all(is_polarisation(str(name)) for key, value in items for name in (key, *value))
    return any(is_label(key) for key, _ in items)


def _is_tomography(value: Any, depth: int = _MAX_INSPECTED_DEPTH) -> bool:
    """Return whether a value has labels as keys, directly or under a wrapper."""
    inner = (
        [v for k, v in value.items() if str(k).lower() in WRAPPERS]
        if isinstance(value, dict)
        else []
    )
    return any(_has_label_keys(part, depth) or has_process_keys(part) for part in [value, *inner])


def _read_nested(content: dict[Any, Any] | list[Any], options: Options) -> Loaded:
    """Read dicts and lists whose outer keys are no labels."""
    items = list(enumerate(content, 1) if isinstance(content, list) else get_pairs(content))
    wrapped = [value for key, value in items if str(key).lower() in WRAPPERS]
    containers = {
        str(key): value
        for key, value in items
        if isinstance(value, dict | list) and key != "metadata"
    }
    if len(containers) < sum(
        isinstance(value, dict | list) and key != "metadata" for key, value in items
    ):
        raise DataError("a key that is no label repeats; give each set of counts its own name")
    rows = list(containers.values())
    if is_count_dict(content):
        return read_count_rows([content], options, "the counts of one setting")
    if rows and all(map(is_count_dict, rows)):
        if (
            options.settings is None
            and not options.states_general_settings
            and isinstance(content, dict)
        ):
            raise DataError(
                f"the keys {', '.join(map(quote_cell, list(containers)[:4]))} are no labels; "
                "correct them, as in XZ, or state each one's setting in their order (settings= or "
                "--settings) or its bases (unitaries= or --unitaries, effects= or --effects)"
            )
        return read_count_rows(rows, options, "one dict of counts for each setting")
    if not wrapped and rows and all(map(_is_tomography, rows)):
        return _read_samples(containers, isinstance(content, list), options)
    inner = (
        wrapped[0] if wrapped else rows[0] if len(rows) == 1 and isinstance(content, dict) else None
    )
    if inner and _has_unlabelled_rows(inner) and not options.dataset:
        return read_content(inner, options)
    has_records = any(
        isinstance(v, list) and v and isinstance(v[0], dict) for v in [content, *wrapped]
    )
    if not (has_records or any(map(_has_label_keys, wrapped))):
        arrays = dict(list_arrays(content))
        tables = [a for a in arrays.values() if a.ndim == 2 and a.dtype.kind not in "biufc"]
        if len(tables) == 1:  # rows that mix labels and numbers
            return _read_sheet(convert_rows(tables[0].tolist()), options)
        if numeric := {k: a for k, a in arrays.items() if a.dtype.kind in "biufc"}:
            return _read_arrays(numeric, options)
    return read_json(content, options)


def _has_unlabelled_rows(value: Any) -> bool:
    """Return whether a dict or a list holds only dicts of counts, or only tomographies."""
    if not isinstance(value, dict | list) or _has_label_keys(value):
        return False
    rows = list(value.values() if isinstance(value, dict) else value)
    return all(map(is_count_dict, rows)) or all(map(_is_tomography, rows))


def _read_samples(samples: dict[str, Any], is_list: bool, options: Options) -> Loaded:
    """Read several tomographies, or a list of the parts of one that share no label."""
    is_selecting = options.sample is not None or options.all_samples
    if len(samples) == 1 and not is_selecting:
        return read_content(next(iter(samples.values())), options)
    if is_list and not is_selecting:
        merged = {key: value for sample in samples.values() for key, value in sample.items()}
        if len(merged) == sum(map(len, samples.values())):
            return read_content(merged, options)
    readers = {name: functools.partial(read_content, sample) for name, sample in samples.items()}
    return select_samples(readers, options)


def _read_named_arrays(arrays: Mapping[str, Any], options: Options) -> Loaded | None:
    data = read_shot_arrays(arrays, options)
    return read_general_arrays(arrays, options) if data is None else data


def _read_arrays(arrays: Mapping[str, Any], options: Options) -> Loaded:
    """Read arrays that are named after labels, columns or roles, or else the selected one."""
    leaves = {name.rpartition("/")[2]: array for name, array in arrays.items()}
    named = leaves if len(leaves) == len(arrays) else arrays
    if (data := _read_named_arrays(named, options)) is not None:
        return data
    if len(named) > 1 and options.dataset is None and sum(a.size for a in named.values()) < 10**7:
        columns = {name: np.squeeze(array) for name, array in named.items()}
        if all(map(is_label, named)):
            return read_json({name: array.tolist() for name, array in columns.items()}, options)
        if attach_stated_labels(columns, options) is not None:
            return read_content(columns, options)
        if options.settings is None and (frame := convert_frame(columns, options)) is not columns:
            return read_content(frame, options)
    name, array = select_array(arrays, options)
    data = _read_array(array, replace(options, dataset=None))
    others = [quote_cell(k) for k, a in arrays.items() if k != name and a.dtype.kind != "U"]
    if not others or isinstance(data, dict):
        return data
    return add_notes(data, f"Unused arrays: {', '.join(others[:10])}.")


def _read_array(array: NDArray[Any], options: Options) -> Loaded:
    """Read one array of numbers."""
    if (data := read_general_arrays({"": array}, options)) is not None:
        return data
    if options.settings is None and options.projectors is None and not options.columns:
        if is_pauli_table(array):
            return read_pauli_table(array, options)
        if is_shadow_array(array):
            return _read_arrays({"bits": array[0], "recipes": array[1]}, options)
        if is_kwiat_matrix(array.squeeze()):
            return read_kwiat_matrix(array.squeeze(), options)
    array = array.squeeze()
    if is_stack(array, options):
        readers = {str(k): functools.partial(_read_array, part) for k, part in enumerate(array)}
        return select_samples(readers, options)
    if options.projectors is None and not options.columns:
        return convert_array(array, options)
    is_products = array.ndim != 2 or (array.shape[0] == array.shape[1] and not options.columns)
    rows = (array.reshape(-1, 1) if is_products else array).tolist()
    cells = enumerate((list(map(format_cell, row)) for row in rows), 1)
    sheet = Sheet.from_rows(cells, [""] * len(rows[0]), position_name="row")
    return _read_sheet(sheet, options, may_be_array=False)


def _read_sheet(sheet: Sheet, options: Options, *, may_be_array: bool = True) -> Loaded:
    """Read a table whose labels are in its cells, follow from them, or are stated as an option."""
    if (analysed := add_analysed_projectors(sheet, options)) is not None:
        return read_table(analysed, replace(options, wave_plates=None, retardance=None))
    if has_labels(sheet):
        return read_table(sheet, options)
    if find_named_columns("outcome", sheet.names, range(len(sheet.names))):
        if options.settings is None or len(labels := resolve_settings(options, 3)) != 1:
            raise DataError(
                "the table has outcomes, but no settings; add a column 'setting', or name one file "
                "for each setting, with its label in the file's name"
            )
        sheet = sheet.add_column("label", labels, np.zeros(len(sheet), np.intp), "label")
        return read_table(sheet, replace(options, settings=None))
    is_wide = sum(bool(parse_wide_name(name, False)) for name in sheet.names) > 1
    is_named = any(sheet.names) and options.projectors is not None
    if may_be_array and not (is_wide or is_named or options.columns):
        return _read_number_sheet(sheet, options)
    if options.projectors is None and options.settings is None and not is_wide:
        raise DataError(explain_missing_labels(sheet.cells.shape, options))
    resolve = resolve_settings if options.projectors is None else resolve_projectors
    if len(labels := resolve(options, len(sheet))) != len(sheet):
        raise DataError(f"settings lists {len(labels):,} labels for {len(sheet):,} rows")
    sheet = sheet.add_column("label", labels, np.arange(len(sheet)), "label")
    return read_table(sheet, replace(options, settings=None, projectors=None))


def _read_number_sheet(sheet: Sheet, options: Options) -> Loaded:
    """Read a table without labels as an array; a Kwiat matrix may end in a column of remarks."""
    *columns, last = range(len(sheet.names))
    remarks = sheet[[last]].factorize()[0]
    if columns and any(remarks) and not count_numbers(remarks):
        matrix = parse_complex_cells(sheet[columns])
        if is_kwiat_matrix(matrix):
            return add_notes(read_kwiat_matrix(matrix, options), f"Unused columns: '#{last}'.")
    return _read_array(parse_complex_cells(sheet), options)
