"""The settings and the shots that measure given Paulis."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.data.bit_packing import count_words, pack_bits
from qstkit.data.shot_table import ShotTable

type Codes = NDArray[np.uint8]
type Indices = NDArray[np.int64]

_BLOCK_WORDS = 2**15


class SettingIndex:
    """Rows of letters, transposed so that a Pauli is compared with 64 of them at a time.

    Args:
        codes: ``[setting, qubit]``; a letter 0 measures nothing.
        table: If given, the rows are its entries, with their outcomes.
    """

    def __init__(self, codes: Codes, table: ShotTable | None = None) -> None:
        from qstkit.kernels.packed import shots

        self._table, n = table, codes.shape[1]
        rows = np.arange(len(codes)) if table is None else table.setting_index
        outcomes = np.zeros((len(rows), 0), np.uint64) if table is None else table.outcomes
        self._all_rows = pack_bits(np.ones(len(rows), bool))
        self._planes = np.empty((n, 3, count_words(len(rows))), np.uint64)
        shots.fill_planes(codes, rows, outcomes, np.empty((3, n), np.uint64), self._planes)

    def _iterate_matches(
        self, paulis: Codes
    ) -> Iterator[tuple[slice, Indices, Indices, NDArray[np.uint64]]]:
        """Yield blocks of ``paulis`` with their starts, qubits and the bits of matching rows."""
        from qstkit.kernels.packed import shots

        terms, qubits = np.nonzero(paulis)
        letters, qubits = paulis[terms, qubits], np.ascontiguousarray(qubits)
        starts = np.searchsorted(terms, np.arange(len(paulis) + 1))
        for block in iterate_slices(len(paulis), _BLOCK_WORDS // len(self._all_rows)):
            matches = np.empty((block.stop - block.start, len(self._all_rows)), np.uint64)
            matches[:] = self._all_rows
            block_starts = starts[block.start : block.stop + 1]
            shots.match_terms(self._planes, block_starts, qubits, letters, matches)
            yield block, block_starts, qubits, matches

    def list_matches(self, paulis: Codes) -> tuple[Indices, Indices]:
        """Return the index of the Pauli, ascending, and of the row, for every match."""
        from qstkit.kernels.packed import shots

        parts = [np.zeros((2, 0), np.int64)]
        for block, _, _, matches in self._iterate_matches(paulis):
            parts.append(part := np.empty((2, int(np.bitwise_count(matches).sum())), np.int64))
            shots.list_matches(matches, part[0], part[1])
            part[0] += block.start
        terms, rows = np.hstack(parts)
        return terms, rows

    def count_parities(self, paulis: Codes) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the shots that measure each Pauli, and those of odd parity; it needs ``table``."""
        from qstkit.kernels.packed import shots

        assert self._table is not None
        weights, totals = self._table.weights, np.empty((len(paulis), 2))
        weighted, scratch = pack_bits(weights != 1), np.empty_like(self._all_rows)
        weighted = weighted[: len(weighted) * weighted.any()]
        for block, starts, qubits, matches in self._iterate_matches(paulis):
            shots.count_parities(
                self._planes, starts, qubits, matches, weights, weighted, scratch, totals[block]
            )
        return totals[:, 0], totals[:, 1]

    def sum_score_moments(
        self, paulis: Codes, factors: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Sum the scores ``Π factors[qubit, bit]`` of the shots that measure each Pauli.

        Returns:
            The sums of the powers 0 to 3, ``[term, pass, power]``. And for each nonzero letter of
            ``paulis``, the sum of the scores in which that qubit gave 1.
        """
        from qstkit.kernels.packed import shots

        assert self._table is not None
        weights, passes = self._table.weights, self._table.passes
        passes = np.zeros(len(weights), np.int64) if passes is None else passes
        moments = np.zeros((len(paulis), passes.max() + 1, 4))
        ones, factors = np.zeros(np.count_nonzero(paulis)), np.array(factors)
        for block, starts, qubits, matches in self._iterate_matches(paulis):
            rows, results = (self._planes, weights, passes), (moments[block], ones)
            shots.sum_score_moments(rows, starts, qubits, matches, factors, results)
        return moments, ones
