"""Bit-packed shots, grouped by setting. Memory follows the number of shots, and never 2ⁿ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.arrays import find_distinct_rows
from qstkit.data.bit_packing import count_words, extract_bits, pack_bits
from qstkit.data.passes import MAX_PASSES
from qstkit.data.settings import Settings
from qstkit.data.sharding import Index
from qstkit.errors import DataError
from qstkit.storage import Record
from qstkit.validation import validate_packed_qubit_count


@dataclass(frozen=True, eq=False, repr=False)
class ShotTable:
    """The outcomes of S settings as E entries. Settings and entries may repeat.

    Attributes:
        n: The number of qubits.
        codes: ``[setting, qubit]``: 1 for X, 2 for Z and 3 for Y; None with `unitaries`.
        unitaries: ``[setting, qubit, 2, 2]``, which act before a Z measurement; or None.
        starts: Shape (S + 1,); setting s has the entries ``starts[s]:starts[s + 1]``.
        outcomes: ``[entry, word]``; bit ``q % 64`` of word ``q // 64`` is qubit q.
        weights: The count of each entry, shape (E,).
        passes: The pass of each entry, shape (E,), if the run had several.
    """

    n: int
    codes: NDArray[np.uint8] | None
    unitaries: NDArray[np.complex128] | None
    starts: NDArray[np.int64]
    outcomes: NDArray[np.uint64]
    weights: NDArray[np.float64]
    passes: NDArray[np.int64] | None = None

    @classmethod
    def from_entries(
        cls,
        settings: Settings,
        index: ArrayLike,
        outcomes: NDArray[np.uint64],
        weights: ArrayLike = 1.0,
        passes: NDArray[np.int64] | None = None,
    ) -> ShotTable:
        """Group entries in any order by their setting.

        Args:
            settings: The bases.
            index: The setting of each entry, shape (E,).
            outcomes: Shape (E, words).
            weights: The count of each entry.
            passes: The pass of each entry, if any.

        Returns:
            The table, which is not validated.
        """
        rows = np.asarray(index, np.int64)
        order = np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(len(settings) + 1))
        values = np.broadcast_to(np.asarray(weights, float), rows.shape)[order]
        columns = outcomes[order], values, None if passes is None else passes[order]
        return cls(settings.n, settings.codes, settings.unitaries, starts, *columns)

    @classmethod
    def concatenate(cls, parts: Sequence[ShotTable]) -> ShotTable:
        """Join several tables.

        Args:
            parts: Tables on the same number of qubits; one without passes counts as pass 0.

        Returns:
            Their rows in order.
        """
        settings = Settings.concatenate([part.settings for part in parts])
        starts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum()
        outcomes, weights = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("outcomes", "weights")
        )
        passes = None
        if any(part.passes is not None for part in parts):
            passes = np.concatenate([part.get_pass_index() for part in parts])
        return cls(
            settings.n, settings.codes, settings.unitaries, starts, outcomes, weights, passes
        )

    @cached_property
    def settings(self) -> Settings:
        """The bases of each row."""
        return Settings(self.codes, self.unitaries)

    @cached_property
    def setting_index(self) -> NDArray[np.int64]:
        """The setting of each entry, shape (E,)."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @cached_property
    def shots(self) -> NDArray[np.float64]:
        """The total of each setting, shape (S,)."""
        return np.asarray(np.bincount(self.setting_index, self.weights, len(self)), float)

    def get_pass_index(self) -> NDArray[np.int64]:
        """Return `passes`, or zeros if there are none."""
        return np.zeros(len(self.weights), np.int64) if self.passes is None else self.passes

    def index_cells(self) -> NDArray[np.int64]:
        """Return each entry's flat index in a table ``[setting, outcome]``; n must be small."""
        return self.setting_index << self.n | self.outcomes[:, 0].astype(np.int64)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def take(self, index: Index) -> ShotTable:
        """Select some settings.

        Args:
            index: A slice, an integer array or a mask.

        Returns:
            Those settings with their entries.
        """
        lengths = np.diff(self.starts)[index]
        starts = np.concatenate([[0], lengths.cumsum()])
        entries = np.repeat(self.starts[:-1][index] - starts[:-1], lengths) + np.arange(starts[-1])
        settings, passes = self.settings[index], self.passes
        columns = self.outcomes[entries], self.weights[entries]
        passes = None if passes is None else passes[entries]
        return ShotTable(self.n, settings.codes, settings.unitaries, starts, *columns, passes)

    def select_qubits(self, qubits: Sequence[int]) -> ShotTable:
        """Select some qubits.

        Args:
            qubits: The qubits to keep; the first listed becomes qubit 0.

        Returns:
            The same rows and entries on those qubits.
        """
        bases = self.settings.select_qubits(qubits)
        outcomes = pack_bits(extract_bits(self.outcomes, qubits))
        return replace(
            self, n=bases.n, codes=bases.codes, unitaries=bases.unitaries, outcomes=outcomes
        )

    def merge_duplicates(self) -> ShotTable:
        """Return distinct settings with distinct entries, without those that have no shot."""
        used = self.take(self.shots > 0) if not self.shots.all() else self
        first, merged = find_distinct_rows(used.settings.array)
        keys = [*used.outcomes.T, used.get_pass_index(), merged[used.setting_index]]
        order = np.lexsort(keys)
        order = order[used.weights[order] > 0]
        is_new = np.arange(len(order)) == 0
        for key in keys:
            is_new[1:] |= np.diff(key[order]) != 0
        weights = np.bincount(is_new.cumsum() - 1, used.weights[order])
        order = order[is_new]
        passes = None if used.passes is None else used.passes[order]
        return self.from_entries(
            used.settings[first], keys[-1][order], used.outcomes[order], weights, passes
        )

    def validate(self) -> ShotTable:
        """Return the table with the documented dtypes.

        Raises:
            DataError: If its arrays are inconsistent.
        """
        n = validate_packed_qubit_count(self.n)
        if (self.codes is None) == (self.unitaries is None):
            raise DataError("a shot table must have either codes or unitaries")
        codes = None if self.codes is None else np.ascontiguousarray(self.codes, np.uint8)
        starts, weights = np.asarray(self.starts, np.int64), np.asarray(self.weights, float)
        outcomes, passes = np.ascontiguousarray(self.outcomes, np.uint64), self.get_pass_index()
        for name, actual, expected in (
            ("settings", self.settings.array.shape[:2], (len(starts) - 1, n)),
            ("outcomes", outcomes.shape, (int(starts[-1]), count_words(n))),
            ("weights", weights.shape, (int(starts[-1]),)),
            ("passes", np.shape(passes), weights.shape),
        ):
            if actual != expected:
                raise DataError(f"the shots' {name} must have shape {expected}, got {actual}")
        if not weights.any():
            raise DataError("the counts are empty: no setting has a shot")
        for is_valid, rule in (
            (starts[0] == 0 and np.diff(starts).min() >= 0, "starts must ascend from 0"),
            (codes is None or 1 <= codes.min() <= codes.max() <= 3, "codes must be 1, 2 or 3"),
            (not int(outcomes[:, -1].max()) >> (n - 1) % 64 + 1, f"outcomes must have {n} bits"),
            (0 <= weights.min() <= weights.max() <= 1e18, "weights must be finite, from 0 to 1e18"),
            (0 <= np.min(passes) <= np.max(passes) < MAX_PASSES, f"passes must be < {MAX_PASSES}"),
        ):
            if not is_valid:
                raise DataError(f"the shots' {rule}")
        pass_index = None if self.passes is None else np.asarray(passes, np.int64)
        return ShotTable(n, codes, self.unitaries, starts, outcomes, weights, pass_index)

    def to_record(self) -> Record:
        """Return the table as a record. Outcomes are 32-bit words, which any JSON reader keeps."""
        weights = self.weights if (self.weights % 1).any() else self.weights.astype(np.int64)
        outcomes = np.ascontiguousarray(self.outcomes, "<u8").view("<u4")
        arrays = {"starts": self.starts, "outcomes": outcomes, "weights": weights}
        return {**self.settings.to_record(), **arrays, "passes": self.passes}

    @classmethod
    def from_record(cls, record: Record) -> ShotTable:
        """Undo `to_record`."""
        bases = Settings.from_record(record)
        outcomes = np.ascontiguousarray(record["outcomes"], "<u4").view("<u8")
        columns = record["starts"], outcomes, record["weights"], record["passes"]
        return cls(bases.n, bases.codes, bases.unitaries, *columns).validate()

    def __repr__(self) -> str:
        return f"ShotTable(n={self.n}, {len(self):,} settings, {self.weights.sum():,.10g} shots)"
