"""Records in HDF5 files, with a checksum on every byte that holds data."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qstkit.arrays import iterate_slices
from qstkit.errors import DataError
from qstkit.storage import lazy_rows
from qstkit.storage.deferred_errors import DeferredErrorFile, open_with_deferred_errors

if TYPE_CHECKING:
    import h5py

_CHUNK_BYTES = 2**20
# HDF5 stores an attribute of over 4 kB outside its checksummed blocks, so a long one gets a second
# attribute, with this suffix, that holds its CRC-32.
_MIN_UNCHECKED_ATTRIBUTE_BYTES, _CHECKSUM_SUFFIX = 2048, ".crc32"


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """Write arrays as datasets, records as groups, and other values as attributes in JSON."""
    import h5py

    with open_with_deferred_errors(path) as stream:
        # This is the first version with checksums on the chunk indices too.
        with h5py.File(stream, "w", libver=("v110", "v110")) as file:
            _write_group(file, record, stream)


def _write_group(group: h5py.Group, record: Mapping[str, Any], stream: DeferredErrorFile) -> None:
    for key, value in record.items():
        if isinstance(value, np.ndarray | lazy_rows.LazyRows):
            _write_dataset(group, key, value, stream)
        elif isinstance(value, dict):
            _write_group(group.create_group(key), value, stream)
        else:
            text = encode_json(value).encode()
            group.attrs[key] = np.bytes_(text)
            if len(text) >= _MIN_UNCHECKED_ATTRIBUTE_BYTES:
                group.attrs[key + _CHECKSUM_SUFFIX] = np.uint32(zlib.crc32(text))
        stream.raise_deferred_error()


def _write_dataset(
    group: h5py.Group, key: str, array: np.ndarray | lazy_rows.LazyRows, stream: DeferredErrorFile
) -> None:
    """Write ``array`` in chunks of whole rows, each with a Fletcher-32 checksum."""
    if isinstance(array, np.ndarray) and not (array.ndim and array.size):
        group[key] = array  # only a chunked dataset has checksums, and this one cannot be chunked
        return
    row_count, *row_shape = array.shape
    chunk_count = math.ceil(math.prod(array.shape) * array.dtype.itemsize / _CHUNK_BYTES)
    rows_per_chunk = math.ceil(row_count / chunk_count)
    dataset = group.create_dataset(
        key, array.shape, array.dtype, chunks=(rows_per_chunk, *row_shape), fletcher32=True
    )
    if isinstance(array, lazy_rows.LazyRows):
        dataset.attrs[lazy_rows.LAZY_ATTRIBUTE] = 1
    for block in iterate_slices(row_count, 8 * rows_per_chunk):
        dataset[block] = array[block]
        stream.raise_deferred_error()


def read_attributes(group: h5py.Group) -> dict[str, Any]:
    """Return the values that `write_record` stored as attributes of ``group``."""
    values = {}
    for key in group.attrs:
        # HDF5 can loop forever on damaged variable-length text, so only fixed-length text is read.
        if group.attrs.get_id(key).dtype.kind == "S":
            text = bytes(group.attrs[key])
            checksum = zlib.crc32(text)
            if group.attrs.get(key + _CHECKSUM_SUFFIX, checksum) != checksum:
                raise DataError(f"the file is damaged: the attribute {key!r} fails its checksum")
            values[key] = json.loads(text)
    return values


def encode_json(value: object) -> str:
    """Return ``value`` as JSON, with arrays as nested lists."""
    return json.dumps(value, default=lambda array: array.tolist())
