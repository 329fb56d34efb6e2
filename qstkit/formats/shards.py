"""Reading only one MPI rank's part of the measurements."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qstkit import storage
from qstkit.distributed.partitioning import validate_rank_count
from qstkit.errors import DataError
from qstkit.formats.loading import from_record, load
from qstkit.formats.options import Options
from qstkit.solvers.core import mpi
from qstkit.validation import require_memory

_RANK_PLACEHOLDER = "{rank}"
# Parts of Pauli values end with an X mask if they have more rows than this many full masks.
_MIN_MASKS = 4


def load_part(
    path: storage.PathLike | Sequence[storage.PathLike], comm: mpi.Comm, **options: Any
) -> Any:
    """Read what this rank should pass to ``reconstruct(data, comm=comm)``.

    Of counts or listed Pauli values that qstkit saved as HDF5, a rank reads about an equal part.
    With ``{rank}`` in the path, it reads the file that has its number there. Any other file is
    read in full. The ranks do not wait for each other, but an error on one aborts all.

    Args:
        path: The file, or a list of the files of one run.
        comm: An mpi4py communicator, or None for one process.
        **options: Those of `qstkit.load`.

    Returns:
        This rank's part of the data, or what `qstkit.load` returns.

    Raises:
        DataError: With one rank, as for `qstkit.load`.
    """
    with mpi.guard(comm):
        if not isinstance(path, str | os.PathLike):
            return load(path, **options)
        if _RANK_PLACEHOLDER in os.fspath(path):
            *rank_files, extra = list_rank_files(path, mpi.get_size(comm) + 1)
            if Path(extra).exists():
                raise DataError(f"no rank would read {extra}; run on one rank for each file")
            return load(rank_files[mpi.get_rank(comm)], **options)
        if mpi.get_size(comm) > 1 and Path(path).suffix.lower() in storage.HDF5_SUFFIXES:
            with storage.translate_read_errors(path):
                if storage.is_saved_hdf5(path):
                    kind, record = storage.read_record(path, functools.partial(_read_part, comm))
                    if kind in _SLICERS:
                        return from_record(kind, record, Options(**options))
        return load(path, **options)


def list_rank_files(path: storage.PathLike, ranks: int) -> list[str]:
    """Return the file that each rank reads."""
    return [os.fspath(path).replace(_RANK_PLACEHOLDER, str(rank)) for rank in range(ranks)]


def _read_part(comm: mpi.Comm, kind: str, record: storage.Record) -> storage.Record:
    if kind not in _SLICERS:
        return {}
    count = len(record["settings" if kind == "counts" else "values"])
    rank, rank_count = mpi.get_rank(comm), mpi.get_size(comm)
    validate_rank_count(count, rank_count)
    bounds = [count * index // rank_count for index in (rank, rank + 1)]
    if kind == "expectations" and count // rank_count > _MIN_MASKS * (d := 2 ** record["qubits"]):
        bounds = [_find_mask_end(record["x"], bound, d) for bound in bounds]
    rows = slice(*bounds)
    record = {**record, **_SLICERS[kind](record, rows, count)}
    if rank:
        record.pop("source", None)  # only the estimates need it
    return {"source": None, **_read_datasets(record)}


def _find_mask_end(x_masks: Any, row: int, d: int) -> int:
    """Return the first row from ``row`` that starts an X mask, so that no fit has to move rows."""
    if row in (0, len(x_masks)):
        return row
    masks = x_masks[row - 1 : row + d]
    return row + int((masks[1:] != masks[0]).argmax())


def _slice_counts(record: storage.Record, rows: slice, count: int) -> storage.Record:
    table, passes = record["counts"], record["passes"]
    slice_table = _slice_sparse_table if isinstance(table, dict) else _read_rows
    return {
        "settings": record["settings"][rows],
        "counts": slice_table(table, rows, count),
        "passes": passes and _slice_sparse_table(passes, rows, count),
    }


def _slice_sparse_table(table: storage.Record, rows: slice, count: int) -> storage.Record:
    starts = _read_rows(table["starts"], slice(rows.start, rows.stop + 1), count + 1)
    entries, total = slice(starts[0], starts[-1]), int(table["starts"][-1])
    columns = {key: _read_rows(table[key], entries, total) for key in ("outcomes", "values")}
    return {**table, "starts": starts - starts[0], **columns}


def _slice_values(record: storage.Record, rows: slice, count: int) -> storage.Record:
    columns = (key for key in ("x", "z", "values", "shots", "errors") if _is_array(record[key]))
    return {key: _read_rows(record[key], rows, count) for key in columns}


_SLICERS = {"counts": _slice_counts, "expectations": _slice_values}


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape")


def _read_rows(dataset: Any, rows: slice, count: int) -> np.ndarray:
    if len(dataset) != count:
        raise DataError(f"{dataset.name[1:]} must have {count} rows, got {len(dataset)}")
    size = dataset.nbytes * (rows.stop - rows.start) / count
    require_memory(size, "reading this rank's part", "use more nodes")
    return dataset[rows]


def _read_datasets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _read_datasets(item) for key, item in value.items()}
    return value[()] if _is_array(value) else value
