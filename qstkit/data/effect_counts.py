"""Counts of the outcomes of arbitrary POVMs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qstkit import storage
from qstkit.data import display
from qstkit.data.base import Dataset
from qstkit.data.effect_parsing import NestedArrays, count_axes
from qstkit.data.effects import Effects
from qstkit.data.origin import Origin
from qstkit.data.sharding import Index
from qstkit.errors import DataError


@dataclass(frozen=True, eq=False, repr=False)
class EffectCounts(Dataset):
    """Counts for distinct POVMs on subsystems of any dimensions; see `Counts.from_effects`.

    Repeated settings add up, and settings without a shot are left out.

    Attributes:
        effects: The POVMs of the S settings.
        table: ``[setting, outcome]``. Subsystem 0 is the least significant digit of an outcome.
        numbers: Each setting's first index in the input, which labels it; shape (S,).
        origin: The provenance of the run.
    """

    kind = "effect-counts"
    row_name = "setting"
    sample_size = 16

    effects: Effects
    table: NDArray[np.float64]
    numbers: NDArray[np.int64]
    origin: Origin = field(default_factory=Origin)

    @classmethod
    def from_table(cls, effects: Effects, counts: NestedArrays) -> Self:
        """Build counts for effects that are already parsed.

        Args:
            effects: The S POVMs, such as the attribute ``effects`` of other data.
            counts: ``[setting, outcome]``; rows may differ in length as the POVMs do.

        Returns:
            The counts of the distinct settings that have a shot.

        Raises:
            DataError: If ``counts`` has another shape than the effects, has a negative or
                non-finite entry or a count of a zero effect, or has no shot.
        """
        table = _parse_counts(counts, effects.white_probabilities)
        rows = np.flatnonzero(table.any(axis=1))
        return cls(effects, table, np.arange(len(table))).take(rows)._pool_settings()

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """See `Dataset`. Repeated settings add up."""
        return replace(
            parts[0],
            effects=Effects.concatenate([part.effects for part in parts]),
            table=np.vstack([part.table for part in parts]),
            numbers=np.concatenate([part.numbers for part in parts]),
        )._pool_settings()

    def _pool_settings(self) -> Self:
        _, first, inverse = np.unique(self.row_keys, return_index=True, return_inverse=True)
        if len(first) == len(self):
            return self
        table = np.zeros((len(first), self.table.shape[1]))
        np.add.at(table, inverse, self.table)
        return replace(self.take(np.sort(first)), table=table[np.argsort(first)])

    @property
    def dims(self) -> tuple[int, ...]:
        """The dimension of each subsystem, subsystem 0 first."""
        return self.effects.dims

    @property
    def row_keys(self) -> NDArray[np.int64]:
        """See `Dataset`."""
        return self.effects.keys

    @cached_property
    def shots(self) -> NDArray[np.float64]:
        """The total of each setting, shape (S,)."""
        return self.table.sum(axis=1)

    def take(self, index: Index) -> Self:
        """Return the counts of the settings at ``index``.

        Args:
            index: A slice, indices or a mask of the settings.

        Returns:
            Data of the same type, with their original ``numbers``.
        """
        effects, table, numbers = self.effects.take(index), self.table[index], self.numbers[index]
        return replace(self, effects=effects, table=table, numbers=numbers)

    def select_subsystems(self, indices: Sequence[int]) -> Self | None:
        """See `Dataset`. It needs effects that were given for each subsystem."""
        if (effects := self.effects.select_subsystems(indices)) is None:
            return None
        tensor = self.table.reshape(len(self), *self.effects.outcome_shape[::-1])
        kept_axes = [self.n - index for index in reversed(indices)]
        table = np.einsum(tensor, range(self.n + 1), [0, *kept_axes]).reshape(len(self), -1)
        origin = self.origin.select_qubits(indices)
        return replace(self, effects=effects, table=table, origin=origin)._pool_settings()

    def iterate_columns(self) -> Iterator[Sequence[NDArray[np.number]]]:
        """See `Dataset`."""
        rows, outcomes = np.nonzero(self.table)
        yield self.row_keys[rows], outcomes, self.table[rows, outcomes]

    def list_row_labels(self) -> list[str]:
        """See `Dataset`."""
        return list(map(str, self.numbers.tolist()))

    def describe(self) -> str:
        """Describe the size of the data.

        Returns:
            The numbers of settings, outcomes and shots, as the summary prints them.
        """
        settings = display.format_count(len(self), "setting")
        return f"{settings} of {self.table.shape[1]:,} outcomes, {self.shots.sum():,.12g} shots"

    def describe_layout(self) -> str:
        """See `Dataset`."""
        return f"counts with dims {self.dims} and outcome shape {self.effects.outcome_shape}"

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, EffectCounts):
            return NotImplemented
        if (layout := self.describe_layout()) != other.describe_layout():
            raise DataError(f"cannot add {layout} to {other.describe_layout()}")
        renumbered = replace(other, numbers=other.numbers + self.numbers.max() + 1)
        total = self.concatenate([self, renumbered])
        return replace(total, origin=self.origin.merge_with(other.origin))

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"EffectCounts({display.format_dims(self.dims)}, {self.describe()})"

    def _repr_html_(self) -> str:
        head = self.table[: display.ROWS, : display.COLUMNS]
        rest = ["…"] * (head.shape[1] < self.table.shape[1])
        rows = ([number, *row, *rest] for number, row in zip(self.numbers, head, strict=False))
        header = ["setting", *map(str, range(head.shape[1])), *rest]
        return display.render_table_html(repr(self), header, rows, len(self))

    def to_record(self) -> storage.Record:
        """See `Dataset`."""
        return {
            "effects": self.effects.to_record(),
            "counts": self.table,
            "numbers": self.numbers,
            "origin": self.origin.to_record(),
        }

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        """See `Dataset`."""
        data = cls.from_table(Effects.from_record(record["effects"]), record["counts"])
        numbers = np.asarray(record["numbers"], np.int64)[data.numbers]
        return replace(data, numbers=numbers, origin=Origin.from_record(record["origin"]))


def _parse_counts(counts: NestedArrays, white: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return ``counts`` with the shape of ``white``, which is zero for absent outcomes."""
    if count_axes(counts) == 2 and len(lengths := set(map(len, counts))) > 1:
        present = np.count_nonzero(white, axis=1).tolist()
        if (found := list(map(len, counts))) != present:
            raise DataError(f"the rows of counts must have lengths {present}, got {found}")
        counts = [np.pad(row, (0, max(lengths) - len(row))) for row in counts]
    table = np.asarray(counts)
    if table.dtype.kind not in "iuf":
        raise DataError(f"counts must be real numbers, got {table.dtype}")
    if table.squeeze().shape not in (white.squeeze().shape, (white.size,)):
        raise DataError(f"counts must be [setting, outcome] of {white.shape}, got {table.shape}")
    table = table.reshape(white.shape).astype(float)
    for is_valid, rule in (
        ((table >= 0) & (table < 1e18), "a finite, non-negative number"),
        ((white > 0) | (table == 0), "0, since its effect is zero"),
    ):
        if not is_valid.all():
            row, outcome = np.argwhere(~is_valid)[0]
            raise DataError(f"counts[{row}][{outcome}] must be {rule}, got {table[row, outcome]}")
    if not table.any():
        raise DataError("the counts are empty: no setting has a shot")
    return table
