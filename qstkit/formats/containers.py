"""Opening a file as its content: a table, parsed JSON or Python literals, or named arrays."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from qstkit import storage
from qstkit.errors import DataError
from qstkit.formats.delimited import parse_delimited
from qstkit.formats.literals import is_python_text, parse_json_documents, parse_python
from qstkit.formats.matlab import read_matlab
from qstkit.formats.options import Options
from qstkit.formats.shots import is_shadow_text, parse_shadow_lines
from qstkit.formats.workbooks import read_sheets

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", *storage.HDF5_SUFFIXES)
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PICKLE_ADVICE = "pickles are not read, because they can run code; unpickle it and pass the object"
_ADVICE = {
    (".numbers",): "Numbers files are not read; export the sheet as XLSX or CSV",
    (".pkl", ".pickle"): f"{_PICKLE_ADVICE} to qstkit.load, or save it as JSON",
    (".qasm",): "this is a circuit, not measurements; measure it with 'qstkit run'",
    (".gz", ".zip", ".bz2", ".xz"): "archives are not read; unpack it first",
}


class Arrays(dict[str, Any]):
    """The arrays of a file by path, such as ``"run/counts"``. Large ones may stay on disk."""


@contextmanager
def open_content(path: Path, options: Options) -> Iterator[Any]:
    """Yield a file's content: `Arrays`, a `Workbook`, a `Sheet`, or dicts and lists."""
    suffix = path.suffix.lower()
    for suffixes, advice in _ADVICE.items():
        if suffix in suffixes:
            raise DataError(advice)
    if suffix in ARRAY_SUFFIXES:
        options.record("Container", f"arrays in a {suffix} file")
        with _open_arrays(path) as arrays:
            yield arrays
    elif suffix in _WORKBOOK_SUFFIXES:
        options.record("Container", "workbook")
        yield read_sheets(path)
    else:
        yield _parse_text(storage.read_text(path), suffix, options)


def _parse_text(text: str, suffix: str, options: Options) -> Any:
    if not text or text.isspace():
        raise DataError("the file is empty")
    # The title of a table may look like an assignment or a list.
    is_table = suffix in (".csv", ".tsv") and not re.match(r"\s*(\[?\{|tomo_input)", text)
    if not is_table and is_python_text(text):
        options.record("Container", "Python literals")
        return parse_python(text)
    if suffix in (".json", ".jsonl") or (not is_table and re.match(r"\s*(\{|\[\s*[\[{])", text)):
        options.record("Container", "JSON")
        return parse_json_documents(text)
    if is_shadow_text(text):
        options.record("Container", "text with one shot a line")
        return parse_shadow_lines(text)
    sheet = parse_delimited(text)
    options.record("Container", f"text, separated by {sheet.delimiter!r}")
    return sheet


@contextmanager
def _open_arrays(path: Path) -> Iterator[Arrays]:
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        yield _read_numpy(path)
        return
    import h5py

    with path.open("rb") as file:
        is_matlab = suffix == ".mat" and file.read(4) != b"\x89HDF"
    if is_matlab:
        yield Arrays(read_matlab(path))
        return
    with h5py.File(path, "r") as file:
        items = storage.list_hdf5_items(file)
        arrays = Arrays({k: v for k, v in items.items() if isinstance(v, h5py.Dataset)})
        size = max((8 * array.size for array in arrays.values()), default=0)
        storage.check_unpacked(path, size, resident_size=0)
        yield arrays


def _read_numpy(path: Path) -> Arrays:
    try:
        if path.suffix.lower() == ".npy":
            return Arrays({"": np.lib.format.open_memmap(path, mode="r")})
        with zipfile.ZipFile(path) as archive:
            storage.check_unpacked(path, sum(item.file_size for item in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            return Arrays(arrays.items())
    except ValueError as error:
        if "object" not in str(error).lower():
            raise
        raise DataError(
            f"the file holds pickled objects, and {_PICKLE_ADVICE} to qstkit.load"
        ) from None
