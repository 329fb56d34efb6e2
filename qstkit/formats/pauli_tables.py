"""Bare arrays that are tables ``[x, z]`` of Pauli values."""

from pathlib import Path
from typing import Any

import numpy as np

from qstkit import storage
from qstkit.data import ExpectationTable
from qstkit.data.table import is_table_shape
from qstkit.formats.options import Options
from qstkit.storage import lazy_rows


def read_pauli_table(array: Any, options: Options) -> ExpectationTable:
    """Return an array for which `is_pauli_table` holds as data."""
    options.reject_others("a table [x, z] of Pauli values", "shots", "dataset")
    return ExpectationTable.from_array(array, options.shots)


def is_pauli_table(array: Any) -> bool:
    """Return whether an array is square and starts with the identity's value."""
    if not is_table_shape(array.shape) or array.dtype.kind != "f":
        return False
    first_rows = array[:16]
    # Probabilities, and the density matrix of |0…0⟩, can also start with 1, with zeros after it.
    is_one_hot = (first_rows >= 0).all() and first_rows[0, 1:].sum() < 0.05
    return bool(np.isnan(first_rows[0, 0]) or (abs(first_rows[0, 0] - 1) < 1e-4 and not is_one_hot))


def open_lazy_table(path: Path, options: Options) -> Any:
    """Return a large table that reads its rows from the file, if the file has one."""
    array, name = None, (options.dataset or "").strip("/")
    if path.suffix.lower() == ".npy" and not name:
        array = lazy_rows.open_npy(path)
    elif path.suffix.lower() in storage.HDF5_SUFFIXES:
        import h5py

        with h5py.File(path, "r") as file:
            items = storage.list_hdf5_items(file)
            names = [key for key, item in items.items() if getattr(item, "ndim", 0) > 1]
        if name in names or (not name and len(names) == 1):
            array = lazy_rows.open_hdf5(path, name or names[0])
    if array is None or not is_table_shape(array.shape):
        return None
    if (size := array.shape[0] ** 2 * array.dtype.itemsize) <= lazy_rows.MAX_EAGER_BYTES:
        return None
    storage.check_unpacked(path, size, resident_size=0)
    return array if is_pauli_table(array) else None
