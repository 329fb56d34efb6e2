"""Counts or analogue readings of arbitrary rank-1 projectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit import storage
from qstkit.data.effects import Effects
from qstkit.data.origin import Origin
from qstkit.data.projector_data import ProjectorData, Terms, read_saved_terms
from qstkit.data.sharding import Index, hash_splitmix64
from qstkit.errors import DataError
from qstkit.kernels.pauli_codes import ROTATIONS

# Kets that are rounded to two decimals are orthogonal within this overlap.
_MAX_BASIS_OVERLAP = 0.02
# Bases are not sought where the dense kets would have more entries than this.
_MAX_BASIS_SEARCH_SIZE = 2**23


@dataclass(frozen=True, eq=False, repr=False)
class KetProjections(ProjectorData):
    """Raw counts of any m projectors, which may repeat; see `Projections.from_kets`.

    The attributes that are not listed here are those of `Projections`.

    Attributes:
        kets: The projectors, as m settings of one outcome.
        numbers: Each projector's index in the input, which labels it; shape (m,).
        outcomes: Each projector's index in its basis; zeros unless ``in_bases``.
        in_bases: Whether each d consecutive kets of the input form an orthonormal basis.
    """

    kind = "ket-projections"

    kets: Effects
    numbers: NDArray[np.int64]
    outcomes: NDArray[np.int64]
    counts: NDArray[np.float64]
    in_bases: bool = False
    origin: Origin = field(default_factory=Origin)

    @classmethod
    def from_effects(cls, kets: Effects, counts: ArrayLike, terms: Terms) -> Self:
        """Build the data of projectors that are already parsed.

        Args:
            kets: The m projectors, such as the attribute ``kets`` of other data.
            counts: The count or the reading of each, shape (m,).
            terms: The keyword arguments of `Projections.from_kets`, such as ``durations``.

        Returns:
            The validated data.

        Raises:
            DataError: If ``counts`` or a term has an invalid shape or value.
            TypeError: If ``terms`` has an unknown key.
        """
        numbers, in_bases = np.arange(len(kets)), _form_bases(kets)
        outcomes = numbers % kets.d * in_bases
        data = cls(kets, numbers, outcomes, parse_ket_counts(counts, len(kets)), in_bases)
        return data._attach_terms(terms)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """See `Dataset`."""
        names = ("numbers", "outcomes", "counts", *parts[0].terms)
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in names
        }
        return replace(parts[0], kets=Effects.concatenate([p.kets for p in parts]), **columns)

    @property
    def dims(self) -> tuple[int, ...]:
        """The dimension of each subsystem, subsystem 0 first."""
        return self.kets.dims

    @property
    def effects(self) -> Effects:
        """The projectors, as m settings of one outcome."""
        return self.kets

    @cached_property
    def row_keys(self) -> NDArray[np.int64]:
        """See `Dataset`."""
        hashes = hash_splitmix64((self.kets.keys + self.numbers).astype(np.uint64))
        return (hashes >> 2).astype(np.int64)

    @property
    def basis_keys(self) -> NDArray[np.int64]:
        """An integer that is equal for the projectors of one orthonormal basis; shape (m,)."""
        return self.numbers - self.outcomes

    @property
    def has_all_outcomes(self) -> bool:
        """Whether the projectors form whole orthonormal bases."""
        keys, sizes = np.unique(self.basis_keys, return_counts=True)
        return self.in_bases and bool(len(keys) and (sizes == self.kets.d).all())

    def labels(self) -> list[str]:
        """List the labels of the projectors.

        Returns:
            Each of ``numbers`` as text.
        """
        return list(map(str, self.numbers.tolist()))

    def _require_fittable_efficiencies(self) -> None:
        if not self.in_bases:
            raise DataError(
                f"efficiencies='fit' needs kets of which each {self.kets.d} consecutive ones form "
                "a basis, one for each detector; order them so, or pass one efficiency for each ket"
            )

    def _select_efficiencies(self, efficiencies: ArrayLike) -> ArrayLike:
        values = np.asarray(efficiencies)
        return values[self.outcomes] if self.in_bases and values.shape == (self.kets.d,) else values

    def take(self, index: Index) -> Self:
        """Return the projectors at ``index``.

        Args:
            index: A slice, indices or a mask of the projectors.

        Returns:
            Data of the same type, with their original ``numbers``.
        """
        names = ("numbers", "outcomes", "counts", *self.terms)
        columns = {name: getattr(self, name)[index] for name in names}
        return replace(self, kets=self.kets.take(index), **columns)

    def iterate_columns(self) -> Iterator[Sequence[NDArray[np.number]]]:
        """See `Dataset`."""
        yield self.row_keys, self.counts, *self.terms.values()

    def to_record(self) -> storage.Record:
        """See `Dataset`."""
        fields = {"kets": self.kets.to_record(), "numbers": self.numbers, "in_bases": self.in_bases}
        return fields | super().to_record()

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        """See `Dataset`."""
        kets = Effects.from_record(record["kets"])
        numbers, outcomes = (
            np.asarray(record[key], np.int64).reshape(len(kets)) for key in ("numbers", "outcomes")
        )
        if not isinstance(in_bases := record["in_bases"], bool):
            raise DataError(f"the saved in_bases must be true or false, got {in_bases!r:.40}")
        counts, origin = parse_ket_counts(record["counts"], len(kets)), record["origin"]
        data = cls(kets, numbers, outcomes, counts, in_bases, Origin.from_record(origin))
        return data._attach_terms(read_saved_terms(record))


def parse_ket_counts(counts: ArrayLike, ket_count: int) -> NDArray[np.float64]:
    """Return ``counts`` with shape (m,), or raise a `DataError`."""
    values = np.asarray(counts)
    if values.dtype.kind not in "iuf":
        raise DataError(f"counts must be real numbers, got {values.dtype}")
    if values.size != ket_count or values.squeeze().ndim > 1:
        raise DataError(f"there are {ket_count} kets, but counts has shape {values.shape}")
    return values.astype(float).ravel()


def _form_bases(kets: Effects) -> bool:
    """Return True if each d consecutive kets are orthonormal."""
    if len(kets) % kets.d or len(kets) * kets.d > _MAX_BASIS_SEARCH_SIZE:
        return False
    bases = kets.multiply_tables().bras.reshape(-1, kets.d, kets.d)
    return bool(abs(bases @ bases.conj().mT - np.eye(kets.d)).max() < _MAX_BASIS_OVERLAP)


def match_pauli_eigenstates(kets: Effects) -> tuple[list[str], NDArray[np.int64]] | None:
    """Return the setting and outcome of distinct products of Pauli eigenstates, or else None."""
    if set(kets.dims) != {2} or len(np.unique(kets.keys)) < len(kets):
        return None
    eigenstates, columns = ROTATIONS[1:].reshape(6, 2).conj(), []
    for table, entries in zip(kets.tables, kets.index.T, strict=True):
        for qubit in range(table.d.bit_length() - 1):
            pairs = table.bras.reshape(len(table), -1, 2, 2**qubit)
            overlaps = (abs(eigenstates @ pairs) ** 2).sum(axis=(1, 3))
            if overlaps.max(axis=1).min() < 1 - 1e-9:
                return None
            columns.append(overlaps.argmax(axis=1)[entries])
    codes, bits = np.divmod(np.transpose(columns), 2)
    settings = ["".join(row) for row in np.array(list("XZY"))[codes[:, ::-1]].tolist()]
    return settings, bits @ 2 ** np.arange(len(columns))
