"""Lists of Pauli operators and measurement settings, held as bit masks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.data import display
from qstkit.data.outcomes import select_bits
from qstkit.data.settings import format_codes, parse_codes
from qstkit.data.sharding import Index
from qstkit.errors import DataError
from qstkit.kernels.pauli_codes import compute_codes
from qstkit.validation import validate_qubit_count


class Paulis(Sequence[str]):
    """A sequence of Pauli labels on ``n`` qubits, whose rightmost character is qubit 0.

    Bit q of a mask is qubit q: X sets ``x``, Z sets ``z`` and Y sets both. A measurement setting
    is a label without I.

    Attributes:
        n: The number of qubits.
        x: The X masks, shape (m,), in the smallest unsigned type that holds them.
        z: The Z masks, likewise.
    """

    def __init__(self, n: int, x: ArrayLike, z: ArrayLike) -> None:
        self.n = validate_qubit_count(n)
        self.x, self.z = self._validate_masks("x", x), self._validate_masks("z", z)
        if self.x.shape != self.z.shape:
            raise DataError(f"x and z must be equally long, got {len(self.x)} and {len(self.z)}")

    def _validate_masks(self, name: str, values: ArrayLike) -> NDArray[np.unsignedinteger]:
        masks = np.asarray(values)
        if masks.ndim != 1 or (masks.size and masks.dtype.kind not in "iu"):
            raise DataError(
                f"{name} must be a list of integer masks, got {masks.dtype} of shape {masks.shape}"
            )
        for mask in (masks.min(), masks.max()) if masks.size else ():
            if not 0 <= int(mask) < 2**self.n:
                raise DataError(
                    f"{name} masks must be between 0 and {2**self.n - 1} for {self.n} qubits, "
                    f"got {mask}"
                )
        return masks.astype(np.uint16 if self.n <= 16 else np.uint32, copy=False)

    @classmethod
    def from_labels(cls, labels: Iterable[str], *, settings: bool = False) -> Paulis:
        """Parse labels such as ``"XIZ"`` in either case, or Qiskit's Paulis.

        Args:
            labels: The labels, all of one length. A `Paulis` is returned unchanged.
            settings: Whether they are measurement settings, which hold no I.

        Returns:
            The labels as masks.

        Raises:
            DataError: If there is no label, or one has an invalid letter or length.
        """
        if isinstance(labels, Paulis):
            paulis = labels
        else:
            paulis = cls.from_codes(parse_codes(labels, settings=settings))
        if settings and (partial := np.flatnonzero(paulis.weights < paulis.n)).size:
            raise DataError(f"setting {paulis[int(partial[0])]!r:.60} may hold only X, Y, Z")
        return paulis

    @classmethod
    def from_keys(cls, n: int, keys: NDArray[np.integer]) -> Paulis:
        """Return the Paulis with the given `keys`.

        Args:
            n: The number of qubits.
            keys: Shape (m,).

        Returns:
            The m labels.
        """
        return cls(n, keys >> n, keys & (2**n - 1))

    @classmethod
    def from_codes(cls, codes: NDArray[np.integer]) -> Paulis:
        """Invert `to_codes`.

        Args:
            codes: ``[label, qubit]``, shape (m, n).

        Returns:
            The m labels.

        Raises:
            DataError: If n exceeds the limit of dense data.
        """
        bits = 1 << np.arange(validate_qubit_count(codes.shape[1]))
        return cls(len(bits), (codes & 1) @ bits, (codes >> 1) @ bits)

    @classmethod
    def concatenate(cls, parts: Sequence[Paulis]) -> Paulis:
        """Return the labels of all ``parts`` in order.

        Args:
            parts: One or more lists of labels.

        Returns:
            One list.

        Raises:
            DataError: If they differ in their number of qubits.
        """
        n = parts[0].n
        if other_n := next((part.n for part in parts if part.n != n), None):
            raise DataError(f"cannot join labels on {n} and on {other_n} qubits")
        return cls(n, np.concatenate([p.x for p in parts]), np.concatenate([p.z for p in parts]))

    def select_qubits(self, qubits: Sequence[int]) -> Paulis:
        """Return the letters on ``qubits`` alone; the first listed becomes qubit 0.

        Args:
            qubits: The qubits to keep.

        Returns:
            The shorter labels, which may repeat.
        """
        return Paulis(len(qubits), select_bits(self.x, qubits), select_bits(self.z, qubits))

    def embed_qubits(self, qubits: Sequence[int], n: int) -> Paulis:
        """Return labels on ``n`` qubits that have these letters on ``qubits``, and I elsewhere.

        Args:
            qubits: The new index of each of these labels' qubits.
            n: The new number of qubits.

        Returns:
            The longer labels.
        """
        masks = np.stack([self.x, self.z]).astype(np.int64)
        x, z = np.sum([(masks >> index & 1) << q for index, q in enumerate(qubits)], axis=0)
        return Paulis(n, x, z)

    @property
    def keys(self) -> NDArray[np.int64]:
        """One integer for each Pauli, ``x · 2ⁿ + z``: its flat index in a table ``[x, z]``."""
        return (self.x.astype(np.int64) << self.n) | self.z

    @property
    def weights(self) -> NDArray[np.uint8]:
        """The number of letters other than I in each label."""
        return np.bitwise_count(self.x | self.z)

    def to_codes(self) -> NDArray[np.uint8]:
        """Return ``[label, qubit]``, shape (m, n): 0 for I, 1 for X, 2 for Z and 3 for Y."""
        return compute_codes(self.x, self.z, self.n).astype(np.uint8)

    def labels(self) -> list[str]:
        """Return the labels as a list."""
        return format_codes(self.to_codes())

    def find_duplicate(self) -> str | None:
        """Return a label that occurs more than once, if there is one."""
        keys = self.keys
        keys.sort()
        repeats = keys[1:][keys[1:] == keys[:-1]]
        return Paulis.from_keys(self.n, repeats[:1])[0] if repeats.size else None

    def __len__(self) -> int:
        return len(self.x)

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels())

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: Index | list[int]) -> Paulis: ...
    def __getitem__(self, index: int | Index | list[int]) -> str | Paulis:
        if isinstance(index, int | np.integer):
            return self[[int(index)]].labels()[0]
        part = object.__new__(Paulis)  # the masks are already valid
        part.n, part.x, part.z = self.n, self.x[index], self.z[index]
        return part

    def __add__(self, other: Iterable[str]) -> Paulis:
        return Paulis.concatenate([self, Paulis.from_labels(other)])

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Paulis):
            return self.n == other.n and np.array_equal(self.keys, other.keys)
        return isinstance(other, list | tuple) and self.labels() == list(other)

    def __repr__(self) -> str:
        shown = ", ".join(self[:6]) + (", …" if len(self) > 6 else "")
        return f"Paulis({len(self):,} on {display.format_count(self.n, 'qubit')}: {shown})"
