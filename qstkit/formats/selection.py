"""Selection of one sample, or of each, in a source that has several."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import factorize_rows
from qstkit.errors import DataError
from qstkit.formats.columns import Columns
from qstkit.formats.entries import add_notes
from qstkit.formats.options import Loaded, Options
from qstkit.formats.sheet import Sheet, quote_cell


def list_sample_names(sheet: Sheet) -> tuple[list[str], NDArray[np.intp]]:
    """Return the names of the samples in order of appearance, and each row's index among them.

    A name joins the cells of a row with commas. A blank cell repeats the one above it, as merged
    cells of a spreadsheet do.
    """
    rows = np.where(sheet.match_cells({""}), 0, np.arange(len(sheet))[:, None])
    cells = np.take_along_axis(sheet.cells, np.maximum.accumulate(rows), axis=0)
    distinct, inverse = factorize_rows(cells)
    joined = [",".join(sheet.texts[cell] for cell in row) for row in distinct]
    names = list(dict.fromkeys(joined))
    indices = {name: index for index, name in enumerate(names)}
    return names, np.array([indices[name] for name in joined])[inverse]


def split_samples(sheet: Sheet, columns: Columns, options: Options) -> dict[str, Sheet]:
    """Return the rows of each sample by its name."""
    if "sample" not in columns.roles:
        listed = columns.format_names(range(len(columns.names)))
        raise DataError(
            f"no column names the samples; state which of {listed} does, "
            f"as in {options.format_advice(columns={'NAME': 'sample'})}"
        )
    names, index = list_sample_names(sheet[sorted(columns.roles["sample"])])
    rows = np.split(np.argsort(index, kind="stable"), np.bincount(index).cumsum()[:-1])
    return dict(zip(names, map(sheet.take, rows), strict=True))


def select_samples(readers: Mapping[str, Callable[[Options], Loaded]], options: Options) -> Loaded:
    """Return the sample that ``options.sample`` names, or with ``all_samples`` a dict of all.

    Args:
        readers: For each sample's name, the function that reads it.
        options: The options of `qstkit.load`.

    Raises:
        DataError: If the options select no sample, or an unknown one.
    """
    names = list(readers)
    listed = ", ".join(map(quote_cell, names[:20])) + ", …" * (len(names) > 20)
    options.record("Samples", listed)
    if options.sample is None and not options.all_samples:
        advice = format_sample_advice(names, options)
        raise DataError(f"there are {len(names):,} samples: {listed}. {advice}")
    if options.sample is not None and str(options.sample) not in readers:
        raise DataError(f"sample must be one of {listed}, got {options.sample!r}")
    datasets = {}
    for name in names if options.all_samples else [str(options.sample)]:
        try:
            data = readers[name](replace(options, sample=None, all_samples=False))
        except DataError as error:
            raise DataError(f"sample {quote_cell(name)}: {error}") from None
        assert not isinstance(data, dict)
        datasets[name] = add_notes(data, f"Sample {quote_cell(name)}.")
    return datasets if options.all_samples else datasets[str(options.sample)]


def format_sample_advice(names: list[str], options: Options, **stated: object) -> str:
    """Return the options that select the first sample or all, after the ``stated`` ones."""
    return (
        f"Select one with {options.format_advice(**stated, sample=names[0])}; get all with "
        f"{options.format_advice(**stated, all_samples=True)}"
    )
