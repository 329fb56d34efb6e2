"""The long form of counts and readings, onto which tables, JSON and arrays are mapped."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Counts
from qstkit.data.bit_packing import pack_bits, pack_integers, unpack_bits
from qstkit.data.projections import POLARISATIONS, parse_polarisations
from qstkit.data.settings import Settings, parse_codes
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError
from qstkit.formats.options import Data, Options
from qstkit.formats.order import convert_to_qiskit_order, mark_opposite_orders
from qstkit.validation import MAX_QUBITS

Vector = NDArray[np.float64]
Kets = NDArray[np.complex128]  # [projector, photon, 2]

_POLARISATION_KETS = (
    np.array([[2**0.5, 0], [0, 2**0.5], [1, 1], [1, -1], [1, 1j], [1, -1j]]) / 2**0.5
)
# A ket within a milliradian of a polarisation is that polarisation with rounded amplitudes.
_MIN_OVERLAP = 1 - 1e-6


@dataclass(frozen=True)
class Entries:
    """One measured number for each listed outcome, in the source's qubit order.

    Attributes:
        settings: The labels of the settings; they may repeat.
        index: For each entry, the index of its setting, shape (m,).
        outcomes: The outcome of each entry, shape (m,); Python integers above `MAX_QUBITS`.
        values: The measured numbers, shape (m,).
        quantity: "count", "probability", "reading", or "" if the source does not say.
        terms: Arrays of shape (m,): "shots", "passes", and the terms of `Projections`.
        is_projector_list: Whether an outcome that is not listed was not measured, rather than zero.
        create_error: Returns an error that names the source's line for an entry.
        notes: Remarks for the data's origin.
        kets: The projector of each setting, if they are not products of H, V, D, A, R and L.
    """

    settings: Sequence[str]
    index: NDArray[np.intp]
    outcomes: NDArray[Any]
    values: Vector
    quantity: str = ""
    terms: dict[str, Vector] = field(default_factory=dict)
    is_projector_list: bool = False
    create_error: Callable[[int, str], DataError] = lambda _, reason: DataError(reason)
    notes: tuple[str, ...] = ()
    kets: Kets | None = None

    @classmethod
    def from_kets(cls, kets: Kets, values: Vector) -> Entries:
        """Return one entry for each row of Jones vectors, ``[row, photon, 2]``."""
        kets = kets / np.linalg.norm(kets, axis=2, keepdims=True)
        nearest, overlaps = find_nearest_polarisations(kets)
        rows = np.arange(len(kets))
        if overlaps.min() > _MIN_OVERLAP:
            letters = np.array(list(POLARISATIONS))[nearest]
            labels, outcomes = parse_polarisations(map("".join, letters))
            return cls(labels, rows, np.array(outcomes), values, is_projector_list=True)
        projectors = (kets[..., None] * kets[..., None, :].conj()).reshape(len(kets), -1)
        _, first, index = np.unique(
            projectors.round(6), axis=0, return_index=True, return_inverse=True
        )
        labels = [f"#{row}" for row in first]
        return cls(
            labels, index.ravel(), 0 * rows, values, is_projector_list=True, kets=kets[first]
        )

    @classmethod
    def from_array(cls, settings: Sequence[str], array: Vector, quantity: str = "") -> Entries:
        """Return every cell of ``array[setting, outcome]``."""
        index, outcomes = np.indices(array.shape).reshape(2, -1)
        return cls(settings, index, outcomes, array.ravel().astype(float), quantity)

    @property
    def n(self) -> int:
        """The number of qubits."""
        return len(self.settings[0]) if self.kets is None else self.kets.shape[1]

    @cached_property
    def setting_ids(self) -> NDArray[np.intp]:
        """For each entry, an index from 0 that is equal for equal settings."""
        return _factorize_items(list(self.settings))[self.index]

    @cached_property
    def keys(self) -> NDArray[np.int64]:
        """For each entry, an integer that is equal for equal projectors."""
        outcomes = (
            self.outcomes if self.n <= MAX_QUBITS else _factorize_items(self.outcomes.tolist())
        )
        return self.setting_ids.astype(np.int64) * (int(outcomes.max()) + 1) + outcomes

    @cached_property
    def lists_all_outcomes(self) -> bool:
        """Whether every outcome of each setting is listed, and equally often within it."""
        keys, repeats = np.unique(self.keys, return_counts=True)
        if len(keys) != len(np.unique(self.setting_ids)) << self.n:
            return False
        return not np.ptp(repeats.reshape(-1, 2**self.n), axis=1).any()

    @property
    def has_complete_settings(self) -> bool:
        """Whether each setting has a number for every outcome, listed or implicitly zero."""
        return not self.is_projector_list or self.lists_all_outcomes

    def is_cancelled(self, factors: Vector) -> bool:
        """Return whether a factor for each entry is absorbed by the fitted rates."""
        return is_constant_within(factors, self.setting_ids * self.has_complete_settings)

    def to_counts(self, options: Options, mask: NDArray[np.bool_] | slice = slice(None)) -> Counts:
        """Return the sum of the entries in ``mask`` in Qiskit's order, without their terms."""
        index, outcomes, values = self.index[mask], self.outcomes[mask], self.values[mask]
        if self.n <= MAX_QUBITS:
            counts = Counts.from_entries(self.settings, index, outcomes, values)
            return convert_to_qiskit_order(counts, options)
        codes = parse_codes(self.settings)[:, :: -1 if options.reverses_labels else 1]
        settings = Settings(np.ascontiguousarray(codes))
        counts = create_packed_counts(settings, index, outcomes, values, options)
        return mark_opposite_orders(counts, options)


def create_packed_counts(
    settings: Settings,
    index: NDArray[np.intp],
    outcomes: NDArray[Any],
    values: Vector,
    options: Options,
) -> Counts:
    """Return counts of any width from ``outcomes`` that are integers in the source's bit order."""
    words = pack_integers(outcomes.tolist(), settings.n)
    if options.reverses_bits:
        words = pack_bits(unpack_bits(words, settings.n)[:, ::-1])
    return Counts.from_shot_table(ShotTable.from_entries(settings, index, words, values))


def _factorize_items(items: list[Any]) -> NDArray[np.intp]:
    ids: dict[Any, int] = {}
    return np.array([ids.setdefault(item, len(ids)) for item in items], np.intp)


def find_nearest_polarisations(kets: Kets) -> tuple[NDArray[np.intp], Vector]:
    """Return the index in HVDARL of the polarisation nearest each ket, and their overlap."""
    overlaps = abs(kets @ _POLARISATION_KETS.conj().T) ** 2
    return overlaps.argmax(axis=-1), overlaps.max(axis=-1) / (abs(kets) ** 2).sum(axis=-1)


def select_detectors(kets: Kets, outcomes: NDArray[np.intp]) -> Kets:
    """Return the kets, each replaced by its orthogonal one where the outcome's bit is 1."""
    bits = outcomes[:, None] >> np.arange(kets.shape[1])[::-1] & 1
    return np.where(bits[..., None], kets[..., ::-1].conj() * [1, -1], kets)


def is_constant_within(values: Vector, groups: NDArray[np.intp], tolerance: float = 1e-9) -> bool:
    """Return whether ``values`` are equal, to a relative ``tolerance``, within each group."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return bool(np.allclose(values, values[first][inverse], rtol=tolerance, atol=0))


def round_if_close(counts: Vector) -> Vector:
    """Remove the floating-point error from products that are all nearly integers."""
    rounded = counts.round()
    return rounded if np.allclose(counts, rounded, rtol=1e-6, atol=1e-9) else counts


def add_notes[T: Data](data: T, *notes: str) -> T:
    """Return ``data`` with ``notes`` appended to those of its origin."""
    return replace(data, origin=replace(data.origin, notes=(*data.origin.notes, *notes)))  # type: ignore[return-value]
