"""Measurement operators on subsystems of any dimensions, stored as tensor products."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qstkit.data.effect_table import EffectTable, multiply_rowwise
from qstkit.data.sharding import Index, hash_splitmix64
from qstkit.errors import DataError
from qstkit.storage import Record
from qstkit.validation import require_memory

_MAX_DIMENSION_BITS = 60


@dataclass(frozen=True, eq=False)
class Effects:
    """The effects of S settings, each the tensor product of one entry of every table.

    The first table is the least significant digit of a basis state and of an outcome.

    Attributes:
        dims: The dimension of each subsystem, subsystem 0 first.
        tables: One table for each subsystem, or a single table for all of them.
        index: ``[setting, table]``: the entry of each table.
    """

    dims: tuple[int, ...]
    tables: tuple[EffectTable, ...]
    index: NDArray[np.intp]

    def __post_init__(self) -> None:
        if self.d > 2**_MAX_DIMENSION_BITS:
            raise DataError(
                f"effects and kets may have dimension 2^{_MAX_DIMENSION_BITS}, got "
                f"2^{math.log2(self.d):.4g}; for qubits, pass local unitaries to Counts.from_shots"
            )

    @classmethod
    def from_tables(cls, dims: tuple[int, ...], tables: Sequence[EffectTable]) -> Effects:
        """Return the effects of ``tables`` that each have one entry for each setting."""
        index = np.tile(np.arange(len(tables[0]))[:, None], len(tables))
        return cls(dims, tuple(tables), index).remove_redundant_entries()

    @classmethod
    def concatenate(cls, parts: Sequence[Effects]) -> Effects:
        """Return the settings of all ``parts``, which have equal `dims` and `outcome_shape`."""
        if len(parts) == 1:
            return parts[0]
        sizes = np.array([[len(table) for table in part.tables] for part in parts])
        offsets = sizes.cumsum(axis=0) - sizes
        index = np.vstack([part.index + start for part, start in zip(parts, offsets, strict=True)])
        columns = zip(*(part.tables for part in parts), strict=True)
        tables = tuple(map(EffectTable.concatenate, columns))
        return cls(parts[0].dims, tables, index).remove_redundant_entries()

    def __len__(self) -> int:
        return len(self.index)

    @property
    def d(self) -> int:
        """The dimension of the state."""
        return math.prod(self.dims)

    @property
    def outcome_shape(self) -> tuple[int, ...]:
        """The number of outcomes of each table."""
        return tuple(table.outcome_count for table in self.tables)

    @property
    def cell_count(self) -> int:
        """The number of pairs of a setting and an outcome."""
        return len(self) * math.prod(self.outcome_shape)

    @cached_property
    def keys(self) -> NDArray[np.int64]:
        """A 62-bit hash of each setting's effects, shape (S,)."""
        hashes = np.zeros(len(self), np.uint64)
        for table, entries in zip(self.tables, self.index.T, strict=True):
            hashes = hash_splitmix64(hashes + table.keys[entries])  # type: ignore[assignment]
        return (hashes >> 2).astype(np.int64)

    @cached_property
    def white_probabilities(self) -> NDArray[np.float64]:
        """``tr(E)/d``, the probabilities in the maximally mixed state; ``[setting, outcome]``."""
        advice = "for qubits, pass local unitaries to Counts.from_shots"
        require_memory(32 * self.cell_count, "a table of all outcomes", advice)
        traces = (t.traces[entries] for t, entries in zip(self.tables, self.index.T, strict=True))
        return functools.reduce(multiply_rowwise, traces) / self.d

    @cached_property
    def sharpness(self) -> NDArray[np.float64]:
        """Each setting's information from one shot, relative to a basis measurement; shape (S,)."""
        ratios = [
            (table.squared_norms / np.maximum(table.traces, 1e-300)).sum(axis=1)[entries]
            for table, entries in zip(self.tables, self.index.T, strict=True)
        ]
        return np.maximum((np.prod(ratios, axis=0) - 1) / (self.d - 1), 1e-12)

    @property
    def is_real(self) -> bool:
        """Whether all effects are real, so that they cannot tell a state from its conjugate."""
        return all(table.is_real for table in self.remove_redundant_entries().tables)

    def take(self, index: Index) -> Effects:
        """Return the settings at ``index``."""
        return replace(self, index=self.index[index])

    def remove_redundant_entries(self) -> Effects:
        """Return the same settings with tables whose entries are distinct and all in use."""
        tables, index = [], np.empty_like(self.index)
        for column, (table, entries) in enumerate(zip(self.tables, self.index.T, strict=True)):
            _, first, inverse = np.unique(table.keys[entries], True, return_inverse=True)
            tables.append(table.take(entries[first]))
            index[:, column] = inverse
        return Effects(self.dims, tuple(tables), index)

    def multiply_tables(self, columns: range | None = None) -> EffectTable:
        """Return the tensor product of consecutive tables, with one entry for each setting."""
        columns = columns or range(len(self.tables))
        factors = (self.tables[column].take(self.index[:, column]) for column in columns)
        return functools.reduce(EffectTable.compute_tensor_product, factors)

    def select_subsystems(self, indices: Sequence[int]) -> Effects | None:
        """Return the effects on some subsystems alone, or None if they are not stored apart."""
        if len(self.tables) < len(self.dims):
            return None
        dims, tables = (tuple(self.dims[i] for i in indices), [self.tables[i] for i in indices])
        return Effects(dims, tuple(tables), self.index[:, list(indices)])

    def to_record(self) -> Record:
        """Return the effects as a record for `qstkit.storage`."""
        tables = {str(column): table.to_record() for column, table in enumerate(self.tables)}
        return {"dims": list(self.dims), "index": self.index, "tables": tables}

    @classmethod
    def from_record(cls, record: Record) -> Effects:
        """Undo `to_record`, or raise a `DataError` if the shapes do not match."""
        dims, index, saved = tuple(record["dims"]), np.array(record["index"]), record["tables"]
        tables = tuple(EffectTable.from_record(saved[str(k)]) for k in range(len(saved)))
        if (
            tuple(table.d for table in tables) not in (dims, (math.prod(dims),))
            or index.shape[1:] != (len(tables),)
            or not ((index >= 0) & (index < list(map(len, tables)))).all()
        ):
            raise DataError(f"the saved effects do not match their index and dims {dims}")
        return cls(dims, tables, index.astype(np.intp))
