"""Several files, or the sheets of a workbook, as one run or as several samples."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from qstkit.data import Counts
from qstkit.data.pooling import pool_counts
from qstkit.errors import DataError
from qstkit.formats.arrays import list_arrays
from qstkit.formats.contents import read_content
from qstkit.formats.count_dicts import is_count_dict
from qstkit.formats.labels import has_labels
from qstkit.formats.numerals import parse_complex_cells
from qstkit.formats.options import Data, Loaded, Options
from qstkit.formats.selection import select_samples
from qstkit.formats.sheet import Sheet, quote_cell
from qstkit.formats.stated_labels import count_factors, resolve_settings
from qstkit.formats.workbooks import Workbook

_LABEL_IN_NAME = re.compile(r"(?<![^\W\d_])(?:[IXYZ]+|[HVDARL]+)(?![^\W\d_])", re.IGNORECASE)


def read_workbook(workbook: Workbook, options: Options) -> Loaded:
    """Read the sheet that ``options.dataset`` names, or one sheet for each setting or sample."""
    if options.dataset is not None:
        if options.dataset not in workbook:
            listed = ", ".join(map(quote_cell, workbook))
            raise DataError(f"dataset must be one of the sheets {listed}, got {options.dataset!r}")
        workbook, options = (
            Workbook({options.dataset: workbook[options.dataset]}),
            replace(options, dataset=None),
        )
    options.record("Sheets", ", ".join(map(quote_cell, workbook)))
    if len(workbook) == 1:
        return read_content(next(iter(workbook.values())), options)
    if (data := read_one_setting_each(workbook, options)) is not None:
        return data
    return select_samples(
        {k: functools.partial(read_content, v) for k, v in workbook.items()}, options
    )


def find_labels(names: list[str]) -> list[str] | None:
    """Return the label in each name, such as XZ in ``run3_XZ``, if exactly one part varies."""
    found = [[label.upper() for label in _LABEL_IN_NAME.findall(name)] for name in names]
    if len(set(map(len, found))) != 1:
        return None
    varying = [labels for labels in zip(*found, strict=True) if len(set(labels)) > 1]
    labels = list(map("".join, zip(*varying, strict=True)))  # X_Z is XZ
    return labels if varying and len(set(map(len, labels))) == 1 else None


def read_one_setting_each(parts: Mapping[str, Any], options: Options) -> Loaded | None:
    """Read parts without labels whose settings are in their names or stated; else return None."""
    contents = [_convert_vector(content) for content in parts.values()]
    are_tables = all(isinstance(part, Sheet) and _is_one_setting(part) for part in contents)
    if not (are_tables or all(is_count_dict(part) for part in contents)):
        return None
    labels = find_labels([re.sub(r"\.\w+$", "", name) for name in parts])
    if options.settings is not None or labels is None:
        if options.settings is None and not count_factors(len(parts), 3):
            return None
        labels = resolve_settings(options, len(parts))
        if len(labels) != len(parts):
            raise DataError(
                f"settings lists {len(labels):,} labels for {len(parts):,} files or sheets"
            )
    pairs = [f"{name} is {label}" for name, label in zip(parts, labels, strict=True)]
    options.record("Settings", ", ".join(pairs[:3]) + ", …" * (len(pairs) > 3))
    options = replace(options, settings=None)
    if not are_tables:
        rows = [
            {"setting": label, "data": row} for label, row in zip(labels, contents, strict=True)
        ]
        return read_content(rows, options)
    sheets = {
        name: sheet.add_column("label", [label], np.zeros(len(sheet), np.intp), "label")
        for name, sheet, label in zip(parts, contents, labels, strict=True)
    }
    return read_content(Sheet.concatenate(sheets), options)


def _is_one_setting(sheet: Sheet) -> bool:
    return not has_labels(sheet) and (any(sheet.names) or len(sheet.names) <= 2)


def _convert_vector(content: Any) -> Any:
    """Return one setting's bare vector of 2ⁿ counts, or its wrapped dict, as a dict by outcome."""
    if isinstance(content, Sheet):
        is_vector = 1 in content.cells.shape and not any(content.names) and not has_labels(content)
        is_bits = not any(text.strip("01") for text in content.factorize()[0])
        vectors = [parse_complex_cells(content)] if is_vector and not is_bits else []
    elif isinstance(content, dict) and is_count_dict(content.get("counts")):
        return content["counts"]
    else:
        vectors = [array for _, array in list_arrays(content)]
    if (
        len(vectors) != 1
        or not count_factors(size := vectors[0].size, 2)
        or size not in vectors[0].shape
    ):
        return content
    return dict(enumerate(np.ravel(vectors[0]).tolist()))


def read_one_run(
    parts: Mapping[str, Any], read_part: Callable[[str, Options], Loaded], options: Options
) -> Loaded:
    """Read the contents of several files as one run, or with a selection as one sample each.

    Args:
        parts: The content of each file, by name.
        read_part: Reads one file by its name.
        options: The options of `qstkit.load`.
    """
    if (data := read_one_setting_each(parts, options)) is not None:
        return data
    if options.sample is not None or options.all_samples:
        return select_samples({name: functools.partial(read_part, name) for name in parts}, options)
    sheets = list(parts.values())
    if all(isinstance(s, Sheet) and s.names == sheets[0].names and has_labels(s) for s in sheets):
        return read_content(Sheet.concatenate(parts), options)
    return _pool_datasets({name: read_part(name, options) for name in parts}, options)


def _pool_datasets(datasets: Mapping[str, Any], options: Options) -> Data:
    parts = list(datasets.values())
    if all(isinstance(part, Counts) for part in parts):
        return pool_counts(parts, keep_passes=any(part.passes for part in parts))
    layouts = {
        (type(part), getattr(part, "dims", None), *getattr(part, "terms", ())) for part in parts
    }
    if len(layouts) == 1 and hasattr(parts[0], "row_keys"):
        pooled: Data = type(parts[0]).concatenate(parts)
        if len(np.unique(pooled.row_keys)) == len(pooled):
            return pooled
    listed = "; ".join(f"{name} has {data!r:.60}" for name, data in list(datasets.items())[:3])
    raise DataError(
        "files of other data than counts by setting form one run only if they have one layout and "
        f"no label in common: {listed}. For one result each, pass "
        f"{options.format_advice(all_samples=True)}"
    )
