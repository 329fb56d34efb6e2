"""The weights with which each setting's parities estimate given Paulis."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qstkit.data import ShotTable
from qstkit.data.shot_matching import SettingIndex
from qstkit.estimation.direct.means import Codes, Floats

type Indices = NDArray[np.int64]

#: Unitaries that are rounded to four decimals have their axes within this distance.
AXIS_TOLERANCE = 1e-3
_MAX_SOLVED_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Assignment:
    """U uses of settings. A term's estimate is ``Σ weight · (sum of its parity over the shots)``.

    Attributes:
        terms: The term of each use, shape (U,).
        settings: Its setting.
        weights: Its weight.
        groups: Uses in one group have the mean parity ``gain · (a value of the group)``.
        gains: That factor.
    """

    terms: Indices
    settings: Indices
    weights: Floats
    groups: Indices
    gains: Floats


class SettingAssigner:
    """Assigns the settings of a ``table`` to Paulis.

    Attributes:
        axes: The Bloch vectors ``[setting, qubit, code − 1]``; None for Pauli labels.
        codes: The letter along each axis, or 0 if there is none; shape (S, n).
        is_aligned: Whether every axis has a letter.
    """

    def __init__(self, table: ShotTable) -> None:
        self._table, self.axes = table, None
        if table.codes is None:
            self.axes = table.settings.compute_axes()
            has_letter = np.count_nonzero(np.abs(self.axes) > AXIS_TOLERANCE, axis=2) == 1
            self.codes = ((1 + np.abs(self.axes).argmax(axis=2)) * has_letter).astype(np.uint8)
        else:
            self.codes = table.codes
        self.is_aligned = self.axes is None or bool(self.codes.all())

    @cached_property
    def _index(self) -> SettingIndex:
        return SettingIndex(self.codes)

    def assign_settings(self, paulis: Codes, is_randomized: bool) -> Assignment:
        """Return the assignment of ``paulis[term, qubit]``.

        Aligned axes use the settings that match. Random axes use a regression on each one's overlap
        with the Pauli. Chosen axes use the unbiased combination of least variance, if there is one.
        """
        if self.is_aligned:
            return self._assign_by_gain(*self._match_settings(paulis), len(paulis))
        if is_randomized:
            terms, settings = np.indices((len(paulis), len(self._table))).reshape(2, -1)
            gains = np.concatenate([self._compute_overlaps(pauli) for pauli in paulis])
            return self._assign_by_gain(terms, settings, gains, len(paulis))
        return self._solve_combinations(paulis)

    def _match_settings(self, paulis: Codes) -> tuple[Indices, Indices, Floats]:
        terms, settings = self._index.list_matches(paulis)
        if self.axes is None:
            return terms, settings, np.ones(len(terms))
        flips = (paulis[terms] > 0) & (self.axes.sum(axis=2) < 0)[settings]
        return terms, settings, np.where(flips.sum(axis=1) % 2, -1.0, 1.0)

    def _compute_overlaps(self, pauli: Codes) -> Floats:
        assert self.axes is not None
        qubits = np.flatnonzero(pauli)
        return self.axes[:, qubits, pauli[qubits] - 1].prod(axis=1)

    def _assign_by_gain(
        self, terms: Indices, settings: Indices, gains: Floats, term_count: int
    ) -> Assignment:
        norms = np.bincount(terms, gains**2 * self._table.shots[settings], term_count)[terms]
        used = norms >= min(1, self._table.shots.min())
        terms = terms[used]
        return Assignment(terms, settings[used], gains[used] / norms[used], terms, gains[used])

    def _solve_combinations(self, paulis: Codes) -> Assignment:
        assert self.axes is not None
        shots = self._table.shots
        matched = self._assign_by_gain(*self._match_settings(paulis), len(paulis))
        is_solved = np.zeros(len(paulis), bool)
        parts = []
        masks, mask_index = np.unique(paulis > 0, axis=0, return_inverse=True)
        for index, qubits in enumerate(map(np.flatnonzero, masks)):
            if len(shots) * 3 ** len(qubits) > _MAX_SOLVED_CELLS:
                continue
            features = np.sqrt(shots)[:, None]
            for qubit in qubits:
                features = (self.axes[:, qubit, :, None] * features[:, None]).reshape(
                    len(shots), -1
                )
            terms = np.flatnonzero(mask_index == index)
            columns = (paulis[terms][:, qubits] - 1) @ 3 ** np.arange(len(qubits))
            solutions = np.linalg.pinv(features, AXIS_TOLERANCE)[columns]
            is_exact = np.vecdot(solutions, features.T[columns]) > 1 - AXIS_TOLERANCE**2
            rows, settings = np.nonzero(is_exact[:, None] & (np.abs(solutions) > 1e-12))
            parts.append((terms[rows], settings, (solutions / np.sqrt(shots))[rows, settings]))
            is_solved[terms[is_exact]] = True
        kept = ~is_solved[matched.terms]
        parts.append((matched.terms[kept], matched.settings[kept], matched.weights[kept]))
        terms, settings, weights = map(np.concatenate, zip(*parts, strict=True))
        return Assignment(terms, settings, weights, np.arange(len(terms)), np.ones(len(terms)))
