"""Local measurement bases on any number of qubits, as Pauli letters or as unitaries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.data import display
from qstkit.data.sharding import Index
from qstkit.errors import DataError
from qstkit.kernels.pauli_codes import LETTERS, MATRICES, ROTATIONS
from qstkit.storage import Record
from qstkit.validation import validate_packed_qubit_count

#: Labels, an object with ``to_codes`` such as a design, or unitaries ``[setting, qubit, 2, 2]``.
type SettingsLike = Iterable[str] | ArrayLike

# Entries that are rounded to four decimals, or to single precision, stay within this.
_UNITARY_TOLERANCE = 1e-3
_LETTER_BYTES = np.frombuffer(LETTERS.encode(), np.uint8)
_CODES_BY_BYTE = np.full(256, 255, np.uint8)
_CODES_BY_BYTE[_LETTER_BYTES] = _CODES_BY_BYTE[_LETTER_BYTES + 32] = range(4)


def parse_codes(labels: Iterable[str], *, settings: bool = False) -> NDArray[np.uint8]:
    """Return Pauli labels as ``[label, qubit]``: 0 for I, 1 for X, 2 for Z and 3 for Y.

    Args:
        labels: Labels in either case whose rightmost letter is qubit 0, or Qiskit's Paulis.
        settings: Whether they are measurement settings, which hold no I.

    Raises:
        DataError: If there is no label, or one has an invalid letter or length.
    """
    noun, letters = ("setting", "X, Y, Z") if settings else ("Pauli", "I, X, Y, Z")
    texts = [labels] if isinstance(labels, str) else list(labels)
    if not texts:
        raise DataError(f"there must be at least one {noun}, got none")
    if hasattr(texts[0], "to_label"):
        texts = [text.to_label() for text in texts]  # type: ignore[attr-defined]
    for text in texts:
        if not isinstance(text, str) or not text:
            raise DataError(f"{noun} {text!r:.60} may hold only {letters}")
        if len(text) != len(texts[0]):
            raise DataError(
                f"{noun} {text!r:.200} has {len(text)} letters, but {texts[0]!r:.200} has "
                f"{len(texts[0])}"
            )
    content = np.frombuffer("".join(texts).encode("ascii", "replace"), np.uint8)
    codes = _CODES_BY_BYTE[content].reshape(-1, validate_packed_qubit_count(len(texts[0])))
    if (invalid := np.flatnonzero((codes.max(axis=1) > 3) | (codes.min(axis=1) < settings))).size:
        raise DataError(f"{noun} {texts[invalid[0]]!r:.60} may hold only {letters}")
    return np.ascontiguousarray(codes[:, ::-1])


def format_codes(codes: NDArray[np.uint8]) -> list[str]:
    """Invert `parse_codes`."""
    letters = np.ascontiguousarray(_LETTER_BYTES[codes[:, ::-1]])
    return letters.view(f"S{codes.shape[1]}").ravel().astype(str).tolist()


def validate_unitaries(unitaries: ArrayLike) -> NDArray[np.complex128]:
    """Return ``[setting, qubit, 2, 2]`` as a complex array, or raise a `DataError`."""
    try:
        array = np.array(unitaries, complex)
    except (TypeError, ValueError):
        raise DataError(
            f"settings must be Pauli labels, a design or unitaries, got {unitaries!r:.60}"
        ) from None
    if array.ndim != 4 or array.shape[2:] != (2, 2) or not len(array):
        raise DataError(f"unitaries must have shape (settings, qubits, 2, 2), got {array.shape}")
    validate_packed_qubit_count(array.shape[1])
    deviations = np.abs(array @ array.conj().swapaxes(2, 3) - np.eye(2)).max(axis=(2, 3))
    if (invalid := np.argwhere(~(deviations <= _UNITARY_TOLERANCE))).size:
        setting, qubit = invalid[0]
        raise DataError(
            f"unitaries[{setting}, {qubit}] is not unitary: U U† differs from the identity by "
            f"{deviations[setting, qubit]:.3g}"
        )
    return array


@dataclass(frozen=True, eq=False, repr=False)
class Settings(Sequence[str]):
    """S settings, which may repeat. Exactly one of the two attributes is None.

    Attributes:
        codes: ``[setting, qubit]``: 1 for X, 2 for Z and 3 for Y.
        unitaries: ``[setting, qubit, 2, 2]``, which act before a Z measurement.
    """

    codes: NDArray[np.uint8] | None
    unitaries: NDArray[np.complex128] | None = None

    @staticmethod
    def parse(settings: SettingsLike) -> Settings:
        """Validate measurement settings.

        Args:
            settings: Labels, a design, or unitaries of shape (S, n, 2, 2).

        Returns:
            The settings; a design is returned unchanged.

        Raises:
            DataError: If a label or a unitary is invalid.
        """
        if isinstance(settings, Settings):
            return settings
        if not np.iterable(settings):
            return Settings(None, validate_unitaries(cast(ArrayLike, settings)))
        items = [settings] if isinstance(settings, str) else list(settings)
        if not items or isinstance(items[0], str) or hasattr(items[0], "to_label"):
            return Settings(parse_codes(cast(list[str], items), settings=True))
        return Settings(None, validate_unitaries(cast(ArrayLike, items)))

    @staticmethod
    def concatenate(parts: Sequence[Settings]) -> Settings:
        """Join several lists of settings.

        Args:
            parts: Settings on the same number of qubits.

        Returns:
            Their rows, as unitaries if any part has them.
        """
        if all(part.unitaries is None for part in parts):
            return Settings(np.concatenate([part.to_codes() for part in parts]))
        return Settings(None, np.concatenate([part.to_unitaries() for part in parts]))

    @property
    def array(self) -> NDArray[np.uint8] | NDArray[np.complex128]:
        """Whichever of `codes` and `unitaries` is set."""
        return self.to_codes() if self.unitaries is None else self.unitaries

    @property
    def n(self) -> int:
        """The number of qubits."""
        return int(self.array.shape[1])

    def to_codes(self) -> NDArray[np.uint8]:
        """Return `codes`, shape (S, n).

        Raises:
            DataError: If the settings are unitaries.
        """
        if self.codes is None:
            raise DataError("the settings are local unitaries, but Pauli settings are required")
        return self.codes

    def to_unitaries(self) -> NDArray[np.complex128]:
        """Return ``[setting, qubit, 2, 2]``, the rotations before a Z measurement."""
        return ROTATIONS[self.to_codes()] if self.unitaries is None else self.unitaries

    def compute_axes(self) -> NDArray[np.float64]:
        """Return the Bloch vector of outcome 0, ``[setting, qubit, code − 1]``, in order X Z Y."""
        if self.unitaries is None:
            return np.eye(4)[:, 1:][self.to_codes()]
        row = self.unitaries[:, :, 0]
        axes = np.einsum("sqi,aij,sqj->sqa", row, MATRICES[1:], row.conj()).real
        return axes / np.linalg.norm(axes, axis=2, keepdims=True)

    def labels(self) -> list[str]:
        """Return the label of each row; a row of unitaries is called ``U`` and its index."""
        if self.codes is None:
            return [f"U{index}" for index in range(len(self))]
        return format_codes(self.codes)

    def select_qubits(self, qubits: Sequence[int]) -> Settings:
        """Return the bases of some qubits alone.

        Args:
            qubits: The qubits to keep; the first listed becomes qubit 0.

        Returns:
            As many rows, which may repeat.
        """
        return self._select_rows((slice(None), list(qubits)))

    def _select_rows(self, index: Index | list[int] | tuple[slice, list[int]]) -> Settings:
        if self.unitaries is None:
            return Settings(np.ascontiguousarray(self.to_codes()[index]))
        return Settings(None, self.unitaries[index])

    def to_record(self) -> Record:
        """Return the settings as a record for `qstkit.storage`."""
        if self.unitaries is None:
            return {"labels": self.labels()}
        return {"unitaries": np.stack([self.unitaries.real, self.unitaries.imag], axis=-1)}

    @classmethod
    def from_record(cls, record: Record) -> Settings:
        """Undo `to_record`."""
        if "labels" in record:
            return Settings(parse_codes(record["labels"], settings=True))
        return Settings(None, validate_unitaries(np.asarray(record["unitaries"], float) @ [1, 1j]))

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels())

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: Index | list[int]) -> Settings: ...
    def __getitem__(self, index: int | Index | list[int]) -> str | Settings:
        if not isinstance(index, int | np.integer):
            return self._select_rows(index)
        row = range(len(self))[index]
        return f"U{row}" if self.codes is None else format_codes(self.codes[[row]])[0]

    def __repr__(self) -> str:
        sizes = display.format_count(len(self), "setting"), display.format_count(self.n, "qubit")
        return f"{type(self).__name__}({' on '.join(sizes)})"
