"""Readout errors that are joint among any number of qubits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.data.readout_models.base import ReadoutModel
from qstkit.data.readout_models.pairwise import PairwiseReadoutModel
from qstkit.kernels import Array, apply_walsh_hadamard, get_namespace, to_host

_BLOCK_CELLS = 2**20


class FlipPatternReadoutModel(PairwiseReadoutModel):
    """A pairwise model times any distribution of flip patterns that is the same for all states.

    It serves where pair terms do not explain a calibration that has too few states for a full
    matrix. The extra factor scales the parity of each mask of qubits by one number: the mean of
    that parity over the calibration's shots, as the pairwise factor corrects it, relative to the
    prepared one. The arguments are those of `PairwiseReadoutModel`, and ``pairs`` may be empty.
    """

    name = "flip-pattern"

    @cached_property
    def _parity_scales(self) -> NDArray[np.float64]:
        d, index = 2**self.n, self.calibration.state_index
        states = self.calibration.states.astype(np.int64) @ 2 ** np.arange(self.n)
        observed, size = self.calibration.to_integers()[1], max(1, _BLOCK_CELLS // d)
        patterns = np.zeros(d)
        for rows in iterate_slices(len(states), size):
            block, inside = states[rows], (index >= rows.start) & (index < rows.stop)
            cells = (index[inside] - rows.start) * d + observed[inside]
            table = np.bincount(cells, self._counts[inside], len(block) * d).reshape(-1, d)
            corrected = super().apply_inverse(table)
            patterns += np.take_along_axis(corrected, np.arange(d) ^ block[:, None], 1).sum(axis=0)
        return apply_walsh_hadamard(patterns[None])[0] / self._counts.sum()

    def _scale_parities(self, rows: Array, exponent: int) -> Array:
        scales = self._parity_scales**exponent / 2**self.n
        return apply_walsh_hadamard(
            apply_walsh_hadamard(rows) * get_namespace(rows).asarray(scales.astype(rows.dtype))
        )

    def apply(self, rows: Array, *, transpose: bool = False) -> Array:
        """See `ReadoutModel`."""
        if transpose:
            return self._scale_parities(super().apply(rows, transpose=True), 1)
        return super().apply(self._scale_parities(rows, 1))

    def apply_inverse(self, rows: Array, *, transpose: bool = False) -> Array:
        """See `ReadoutModel`."""
        if transpose:
            return super().apply_inverse(self._scale_parities(rows, -1), transpose=True)
        return self._scale_parities(super().apply_inverse(rows), -1)

    def marginalize(self, qubits: Sequence[int]) -> ReadoutModel:
        """See `ReadoutModel`."""
        if len(qubits) == 1:
            return super().marginalize(qubits)
        calibration = self.calibration.select_qubits(qubits)
        return FlipPatternReadoutModel(calibration, self._select_pairs(qubits))

    def compute_sensitivity(self, weights: Array, parities: Array) -> NDArray[np.float64]:
        """See `PairwiseReadoutModel`."""
        by_mask = -to_host((weights * parities).sum(axis=0, dtype=float))
        return np.concatenate([super().compute_sensitivity(weights, parities), by_mask])

    def _compute_relative_parameters(self, replicate: Self) -> NDArray[np.float64]:
        ratios = replicate._parity_scales / self._parity_scales
        return np.concatenate([super()._compute_relative_parameters(replicate), ratios])
