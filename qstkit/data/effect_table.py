"""A list of measurements on one space, each stored as weighted rank-1 operators."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import Array
from qstkit.data.sharding import Index, hash_splitmix64
from qstkit.errors import DataError
from qstkit.storage import Record

# Measurements that differ by less than about the inverse of this have equal keys.
_KEY_RESOLUTION = 2.0**28
_MAX_SAVED_ENTRY = 1e3  # valid entries are of order 1


def multiply_rowwise[T: np.inexact](low: NDArray[T], high: NDArray[T]) -> NDArray[T]:
    """Return ``kron(high[k], low[k])`` for each k, of vectors or of matrices."""
    if low.ndim == 2:
        return multiply_rowwise(low[:, None], high[:, None])[:, 0]
    shape = len(low), high.shape[1] * low.shape[1], high.shape[2] * low.shape[2]
    return (high[:, :, None, :, None] * low[:, None, :, None, :]).reshape(shape)


@dataclass(frozen=True, eq=False)
class EffectTable:
    """Entries whose effects are ``E[outcome] = Σ responses[outcome, row]·|b_row⟩⟨b_row|``.

    This form keeps every effect positive, and a basis with readout errors needs only d rows.

    Attributes:
        bras: ``[entry, row, d]``: the rows ⟨b|, which need not have norm 1.
        responses: ``[entry, outcome, row]``, non-negative; None if each row is one outcome.
    """

    bras: NDArray[np.complex128]
    responses: NDArray[np.float64] | None = None

    @classmethod
    def concatenate(cls, parts: Sequence[EffectTable]) -> EffectTable:
        """Return the entries of all ``parts``, which have equal `d` and `outcome_count`."""
        if all(part.responses is None for part in parts):
            return cls(np.concatenate([part.bras for part in parts]))
        row_count = max(part.bras.shape[1] for part in parts)
        pads = [(0, row_count - part.bras.shape[1]) for part in parts]
        pairs, none = list(zip(parts, pads, strict=True)), (0, 0)
        return cls(
            np.concatenate([np.pad(part.bras, [none, pad, none]) for part, pad in pairs]),
            np.concatenate([np.pad(p._expand_responses(), [none, none, pad]) for p, pad in pairs]),
        )

    def __len__(self) -> int:
        return len(self.bras)

    @property
    def d(self) -> int:
        """The dimension of the space."""
        return self.bras.shape[2]

    @property
    def outcome_count(self) -> int:
        """The number of outcomes of each entry."""
        return (self.bras if self.responses is None else self.responses).shape[1]

    def _expand_responses(self) -> NDArray[np.float64]:
        if self.responses is not None:
            return self.responses
        count = self.outcome_count
        return np.broadcast_to(np.eye(count), (len(self), count, count))

    def _sum_rows(self, values: Array) -> Array:
        """Map ``[entry, row, column]`` to ``[entry, outcome, column]``."""
        return values if self.responses is None else self.responses @ values

    @cached_property
    def traces(self) -> NDArray[np.float64]:
        """``tr E``, as ``[entry, outcome]``."""
        return self._sum_rows(np.vecdot(self.bras, self.bras).real[..., None])[..., 0]

    @property
    def squared_norms(self) -> NDArray[np.float64]:
        """``tr E²``, as ``[entry, outcome]``."""
        if self.responses is None:
            return self.traces**2
        overlaps = abs(self.bras @ self.bras.conj().mT) ** 2
        return np.vecdot(self.responses @ overlaps, self.responses)

    def _measure_probes(self, *, conjugate: bool = False) -> NDArray[np.float64]:
        """Return ``⟨v|E|v⟩`` for three fixed generic vectors, as ``[entry, outcome, vector]``."""
        probes = np.sin(np.arange(1.0, 6 * self.d + 1) ** 2).reshape(self.d, 6).view(complex)
        return self._sum_rows(abs(self.bras @ (probes.conj() if conjugate else probes)) ** 2)

    @cached_property
    def keys(self) -> NDArray[np.uint64]:
        """A hash of each entry's effects that does not depend on their decomposition into rows."""
        weights = np.cos(np.arange(1.0, self.outcome_count + 1) ** 2)
        signatures = np.rint(weights @ self._measure_probes() * _KEY_RESOLUTION).astype(np.int64)
        hashes = np.zeros(len(self), np.uint64)
        for column in signatures.view(np.uint64).T:
            hashes = hash_splitmix64(hashes + column)  # type: ignore[assignment]
        return hashes

    @property
    def is_real(self) -> bool:
        """Whether all effects are real matrices."""
        return np.allclose(self._measure_probes(), self._measure_probes(conjugate=True), atol=1e-6)

    def take(self, index: Index) -> EffectTable:
        """Return the entries at ``index``."""
        responses = None if self.responses is None else self.responses[index]
        return EffectTable(self.bras[index], responses)

    def compute_tensor_product(self, high: EffectTable) -> EffectTable:
        """Return the tensor product of each entry with that of ``high``, on the higher digits."""
        bras = multiply_rowwise(self.bras, high.bras)
        if self.responses is None and high.responses is None:
            return EffectTable(bras)
        responses = multiply_rowwise(self._expand_responses(), high._expand_responses())
        return EffectTable(bras, responses)

    def to_matrices(self) -> NDArray[np.complex128]:
        """Return the effects, as ``[entry, outcome, d, d]``."""
        products = self.bras.conj()[..., None] * self.bras[..., None, :]
        matrices = self._sum_rows(products.reshape(*self.bras.shape[:2], self.d**2))
        return matrices.reshape(len(self), self.outcome_count, self.d, self.d)

    def to_record(self) -> Record:
        """Return the table as a record for `qstkit.storage`."""
        real, imag = self.bras.real, self.bras.imag
        return {"bras_real": real, "bras_imag": imag, "responses": self.responses}

    @classmethod
    def from_record(cls, record: Record) -> EffectTable:
        """Undo `to_record`, or raise a `DataError` if the arrays are invalid."""
        bras = np.asarray(record["bras_real"], float) + 1j * np.asarray(record["bras_imag"], float)
        responses = None if record["responses"] is None else np.array(record["responses"], float)
        if bras.ndim != 3 or not (abs(bras) < _MAX_SAVED_ENTRY).all():
            raise DataError(f"the saved bras must be bounded with 3 axes, got shape {bras.shape}")
        if responses is not None and not (
            responses.shape[::2] == bras.shape[:2]
            and ((responses >= 0) & (responses < _MAX_SAVED_ENTRY)).all()
        ):
            raise DataError(f"the saved responses must be non-negative and match {bras.shape}")
        return cls(bras, responses)
