"""The counts of a readout calibration, and the choice of the basis states that it prepares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.arrays import factorize_rows, iterate_slices
from qstkit.data.outcomes import parse_count_values, parse_outcome
from qstkit.errors import DataError
from qstkit.storage import Record
from qstkit.validation import validate_integer

# Up to this many qubits, a calibration prepares all 2ⁿ basis states.
ALL_STATES_MAX_QUBITS = 5
_BLOCK_BITS = 2**24


def design_calibration_states(n: int) -> NDArray[np.uint8]:
    """Return the basis states that calibrate ``n`` qubits, as bits ``[state, qubit]``.

    The first state is |0…0⟩, and state 2k + 1 is the complement of state 2k. Above five qubits
    they are the rows of a Hadamard matrix and their complements: fewer than 4n states, in which
    any three qubits take all eight values equally often. That separates each pair's errors from
    those of every other pair.
    """
    if n <= ALL_STATES_MAX_QUBITS:
        first_half = np.arange(2 ** (n - 1))[:, None] >> np.arange(n) & 1
    else:
        rows = np.arange(2 ** (n - 1).bit_length())
        first_half = np.bitwise_count(rows[:, None] & np.arange(n)) & 1
    return np.stack([first_half, 1 - first_half], axis=1).reshape(-1, n).astype(np.uint8)


@dataclass(frozen=True, eq=False, repr=False)
class CalibrationCounts:
    """Entry i says that the state ``prepared[i]`` was read as ``observed[i]``, ``counts[i]`` times.

    The entries are distinct. Bits are packed: qubit q is bit q % 8 of byte q // 8.

    Attributes:
        n: The number of qubits.
        prepared: Shape (entries, ⌈n/8⌉).
        observed: Shape (entries, ⌈n/8⌉).
        counts: Shape (entries,), all positive.
    """

    n: int
    prepared: NDArray[np.uint8]
    observed: NDArray[np.uint8]
    counts: NDArray[np.float64]

    @classmethod
    def from_bits(
        cls, prepared: ArrayLike, observed: ArrayLike, counts: ArrayLike = 1
    ) -> CalibrationCounts:
        """Build calibration counts from arrays of bits; entries that repeat add up.

        Args:
            prepared: ``[entry, qubit]``, where index q is qubit q.
            observed: The same shape.
            counts: One number for each entry; by default each entry is one shot.

        Returns:
            The validated counts.

        Raises:
            DataError: If the shapes differ, a bit is not 0 or 1, or a count is negative.
        """
        arrays = np.asarray(prepared), np.asarray(observed)
        if arrays[0].ndim != 2 or arrays[0].shape != arrays[1].shape:
            raise DataError(
                f"prepared and observed must both have shape (entries, qubits), got "
                f"{arrays[0].shape} and {arrays[1].shape}"
            )
        if not all(((array == 0) | (array == 1)).all() for array in arrays):
            raise DataError("prepared and observed must hold only the bits 0 and 1")
        packed = [np.packbits(array == 1, axis=1, bitorder="little") for array in arrays]
        return cls._from_packed(arrays[0].shape[1], packed[0], packed[1], counts)

    @classmethod
    def from_dict(cls, counts: Mapping[str, Mapping[Any, float]]) -> CalibrationCounts:
        """Build calibration counts from ``{prepared bits: {observed bits: count}}``.

        Args:
            counts: The rightmost bit of each key is qubit 0.

        Returns:
            The validated counts.

        Raises:
            DataError: If a key is not a string of the same number of bits, or a count is invalid.
        """
        if not counts:
            raise DataError("the calibration counts are empty")
        n = len(str(next(iter(counts))).replace(" ", ""))
        width, prepared, observed, values = -(-n // 8), [], [], []
        for label, row in counts.items():
            state, where = (
                parse_outcome(label, n, "the calibration"),
                f"calibration state {label!r}",
            )
            values.append(parse_count_values(row, where))
            prepared.append(state.to_bytes(width, "little") * len(row))
            observed += [parse_outcome(key, n, where).to_bytes(width, "little") for key in row]
        packed = [np.frombuffer(b"".join(part), np.uint8) for part in (prepared, observed)]
        return cls._from_packed(n, packed[0], packed[1], np.concatenate(values))

    @classmethod
    def concatenate(cls, parts: Sequence[CalibrationCounts]) -> CalibrationCounts:
        """Return the sum of calibrations of the same qubits.

        Args:
            parts: One or more calibrations.

        Returns:
            Their sum.
        """
        columns = zip(*((p.prepared, p.observed, p.counts) for p in parts), strict=True)
        return cls._from_packed(parts[0].n, *map(np.concatenate, columns))

    @classmethod
    def _from_packed(
        cls, n: int, prepared: ArrayLike, observed: ArrayLike, counts: ArrayLike
    ) -> CalibrationCounts:
        width = -(-validate_integer("the number of calibrated qubits", n) // 8)
        rows = np.hstack([np.asarray(p, np.uint8).reshape(-1, width) for p in (prepared, observed)])
        values = np.asarray(counts, float)
        if values.shape not in ((), (len(rows),)) or not ((values >= 0) & (values < np.inf)).all():
            raise DataError(
                f"the calibration counts must be {len(rows)} finite, non-negative numbers"
            )
        rows, index = factorize_rows(rows, sort=True)
        totals = np.bincount(index, np.broadcast_to(values, index.shape), len(rows))
        if not totals.any():
            raise DataError("the calibration counts are empty")
        return cls(n, rows[totals > 0, :width], rows[totals > 0, width:], totals[totals > 0])

    def unpack_bits(self, packed: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Return rows of `prepared` or `observed` as bits ``[entry, qubit]``.

        Args:
            packed: Bit-packed rows, shape (entries, ⌈n/8⌉).

        Returns:
            The bits, shape (entries, n).
        """
        return np.unpackbits(packed, axis=1, count=self.n, bitorder="little")

    @cached_property
    def state_index(self) -> NDArray[np.intp]:
        """The row of `states` that each entry prepared, shape (entries,)."""
        return factorize_rows(self.prepared, sort=True)[1]

    @cached_property
    def states(self) -> NDArray[np.uint8]:
        """The distinct prepared states, as bits ``[state, qubit]``."""
        return self.unpack_bits(self.prepared[np.unique(self.state_index, return_index=True)[1]])

    @cached_property
    def flips(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The entry and the column ``2·qubit + prepared bit`` of every misread bit."""
        entries, columns = [], []
        for block in iterate_slices(len(self.counts), _BLOCK_BITS // self.n):
            entry, qubit = np.nonzero(self.unpack_bits(self.prepared[block] ^ self.observed[block]))
            entries.append(block.start + entry)
            columns.append(2 * qubit + self.states[self.state_index[block.start + entry], qubit])
        return np.concatenate(entries), np.concatenate(columns)

    def count_qubit_outcomes(self) -> NDArray[np.float64]:
        """Return each qubit's own counts ``[qubit, observed, prepared]``, shape (n, 2, 2)."""
        entry, column = self.flips
        misread = np.bincount(column, self.counts[entry], 2 * self.n).reshape(-1, 2)
        state_shots = np.bincount(self.state_index, self.counts)
        shots = np.stack([state_shots @ (1 - self.states), state_shots @ self.states], axis=1)
        correct = np.maximum(shots - misread, 0)
        return np.where(np.eye(2, dtype=bool), correct[:, None], misread[:, None])

    def to_integers(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return `prepared` and `observed` as integers whose bit q is qubit q; n must be < 63."""
        values = 1 << 8 * np.arange(self.prepared.shape[1])
        return self.prepared @ values, self.observed @ values

    def select_qubits(self, qubits: Sequence[int]) -> CalibrationCounts:
        """Return the counts of some qubits alone; the first listed becomes qubit 0.

        Args:
            qubits: The qubits to keep.

        Returns:
            The counts summed over the other qubits.
        """
        index = np.asarray(qubits)
        bits = (part[:, index // 8] >> index % 8 & 1 for part in (self.prepared, self.observed))
        return CalibrationCounts.from_bits(next(bits), next(bits), self.counts)

    def to_dict(self) -> dict[str, dict[str, float]]:
        """Return the counts in the form that `from_dict` takes."""
        prepared, observed = (
            [f"{int.from_bytes(row.tobytes(), 'little'):0{self.n}b}" for row in part]
            for part in (self.prepared, self.observed)
        )
        result: dict[str, dict[str, float]] = {}
        for state, outcome, count in zip(prepared, observed, self.counts.tolist(), strict=True):
            result.setdefault(state, {})[outcome] = count
        return result

    def to_record(self) -> Record:
        """Return the counts as a record for `qstkit.storage`."""
        arrays = {name: getattr(self, name) for name in ("prepared", "observed", "counts")}
        return {"qubits": self.n, **arrays}

    @classmethod
    def from_record(cls, record: Record) -> CalibrationCounts:
        """Undo `to_record`."""
        columns = (record[key] for key in ("qubits", "prepared", "observed", "counts"))
        return cls._from_packed(*columns)

    def __repr__(self) -> str:
        shots = f"{self.counts.sum():,.10g} shots"
        return f"CalibrationCounts(n={self.n}, {len(self.states):,} states, {shots})"
