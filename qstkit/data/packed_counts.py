"""Counts that keep their shots bit-packed: above 30 qubits, or in bases other than Pauli's."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from qstkit import storage
from qstkit.data import display
from qstkit.data.counts import Counts
from qstkit.data.counts_records import collect_metadata, restore_metadata
from qstkit.data.drift import DriftTest, run_drift_test
from qstkit.data.passes import PassEntries
from qstkit.data.settings import Settings
from qstkit.data.sharding import Index
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError
from qstkit.validation import MAX_QUBITS


@dataclass(frozen=True, eq=False, repr=False)
class PackedPasses:
    """The passes of a `ShotTable`, with the members of `Passes` that need no dense outcomes."""

    table: ShotTable

    def __len__(self) -> int:
        return int(self.table.get_pass_index().max(initial=0)) + 1

    def take(self, index: Index) -> PackedPasses:
        """Return the passes of the settings at ``index``."""
        return PackedPasses(self.table.take(index))

    def list_entries(self) -> PassEntries:
        """Return the row, the pass, the outcome and the count of each entry, up to 63 qubits."""
        table = self.table
        outcomes = table.outcomes[:, 0].astype(np.int64)
        return table.setting_index, table.get_pass_index(), outcomes, table.weights

    @cached_property
    def shots(self) -> NDArray[np.float64]:
        """The totals ``[setting, pass]``."""
        table, count = self.table, len(self)
        cells = table.setting_index * count + table.get_pass_index()
        return np.bincount(cells, table.weights, len(table) * count).reshape(-1, count)

    @cached_property
    def drift(self) -> DriftTest | None:
        """The test for drift; None if no setting was measured in two passes.

        Long outcomes hardly repeat, so it compares the parity and the majority of each one's bits.
        """
        if not (np.count_nonzero(self.shots, axis=1) > 1).any():
            return None
        table, count = self.table, len(self)
        ones = np.bitwise_count(table.outcomes).sum(axis=1, dtype=np.int64)
        keys = 4 * (table.setting_index * count + table.get_pass_index())
        cells, index = np.unique(keys + ones % 2 + 2 * (2 * ones > table.n), return_inverse=True)
        rows, passes = np.divmod(cells // 4, count)
        return run_drift_test(
            rows, passes, cells % 4, np.bincount(index, table.weights), self.shots
        )


@dataclass(frozen=True, eq=False, repr=False)
class PackedCounts(Counts):
    """`Counts` whose `table` is a `ShotTable` of distinct settings; see `Counts.from_shots`."""

    kind = "packed_counts"

    settings: Settings  # type: ignore[assignment]
    table: ShotTable

    @classmethod
    def wrap_table(cls, table: ShotTable) -> Self:
        """Return the counts of a table whose settings are distinct."""
        passes = None if table.passes is None else PackedPasses(table)
        return cls(table.settings, table, passes=passes)  # type: ignore[arg-type]

    def _replace_table(self, table: ShotTable) -> Self:
        passes = self.wrap_table(table).passes
        return replace(self, settings=table.settings, table=table, passes=passes)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """See `Counts`."""
        table = ShotTable.concatenate([part.table for part in parts])
        return replace(parts[0]._replace_table(table.merge_duplicates()), classical_bits=None)

    @cached_property
    def row_keys(self) -> NDArray[np.int64]:
        """See `Dataset`; these are 62-bit digests of the settings."""
        digests = (
            hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in self.settings.array
        )
        return (np.frombuffer(b"".join(digests), "<u8") >> np.uint64(2)).astype(np.int64)

    @cached_property
    def shots(self) -> NDArray[np.float64]:
        """See `Counts`."""
        return self.table.shots

    @property
    def complete(self) -> bool:
        """See `Counts`."""
        return False

    @property
    def is_packed(self) -> bool:
        """See `Counts`."""
        return True

    @property
    def sparse(self) -> bool:
        """Raise a `DataError`, since there is no table of all outcomes."""
        self._raise_not_dense()

    def _raise_not_dense(self) -> NoReturn:
        actual = f"{self.n} qubits" if self.settings.unitaries is None else "local unitaries"
        raise DataError(
            f"a dense table or fit needs Pauli settings on at most {MAX_QUBITS} qubits, but these "
            f"counts have {actual}; use estimate_fidelity, estimate_expectations or "
            f"estimate_purity, which need no fit, or take a marginal"
        )

    def rows(self, index: Index = slice(None)) -> NoReturn:
        """Raise a `DataError`; use `to_shot_table`."""
        self._raise_not_dense()

    def list_entries(self) -> NoReturn:
        """Raise a `DataError`; use `to_shot_table`."""
        self._raise_not_dense()

    def expectations(self, paulis: Iterable[str] | None = None) -> NoReturn:
        """Raise a `DataError`; use `qstkit.estimate_expectations`."""
        self._raise_not_dense()

    def to_shot_table(self) -> ShotTable:
        """See `Counts`."""
        return self.table

    def iterate_columns(self) -> Iterator[Sequence[NDArray[np.number]]]:
        """See `Dataset`."""
        words = self.table.outcomes.view("<u4").astype(np.int64)
        yield self.row_keys[self.table.setting_index], *words.T, self.table.weights

    def take(self, index: Index) -> Self:
        """See `Counts`."""
        return self._replace_table(self.table.take(index))._restrict_classical_bits()

    def describe(self) -> str:
        """See `Dataset`."""
        bases = "" if self.settings.unitaries is None else " of local unitaries"
        settings = display.format_count(len(self), "setting")
        return f"{settings}{bases}, {self.shots.sum():,.12g} shots"

    def describe_layout(self) -> str:
        """See `Dataset`."""
        return f"packed counts on {self.n} qubits"

    def to_record(self) -> storage.Record:
        """See `Dataset`."""
        return {"shots": self.table.to_record(), **collect_metadata(self)}

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        """See `Dataset`."""
        table = ShotTable.from_record(record["shots"]).merge_duplicates()
        return restore_metadata(cls.wrap_table(table), record)
