"""Readout-corrected parities of bit-packed shots, with the calibration's variance.

A corrected parity is a product of one factor for each qubit of its mask. A pair of qubits with
correlated errors adds a factor of its own, which is exact for disjoint pairs and right to first
order otherwise. Flips of larger groups scale each parity by a number that the calibration measures.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.data.bit_packing import pack_bits
from qstkit.data.readout_models import PairwiseReadoutModel, PerQubitReadoutModel, ReadoutModel
from qstkit.data.settings import Settings
from qstkit.data.shot_table import ShotTable
from qstkit.kernels import apply_per_qubit, apply_walsh_hadamard

type Floats = NDArray[np.float64]
type Indices = NDArray[np.int64]

# Up to this size, a correlated model is applied exactly to tables of all outcomes.
_MAX_DENSE_QUBITS = 12
# With more pairs for each qubit, their mean effect is measured on the calibration instead.
_MAX_PAIRS_PER_QUBIT = 3
_REPLICATE_COUNT = 32
_BYTE_BITS = np.arange(256)[:, None] >> np.arange(8) & 1


@dataclass(frozen=True, eq=False)
class ParityUses:
    """U uses of T parities, each in one setting.

    Attributes:
        masks: ``[term, qubit]``, nonzero for the qubits of each parity.
        terms: The term of each use, shape (U,).
        settings: Its setting.
        weights: What each of its shots adds to the linear estimate, for a score of 1.
        total_weights: Likewise for `ParitySums.entry_totals`.
    """

    masks: NDArray[np.uint8]
    terms: Indices
    settings: Indices
    weights: Floats
    total_weights: Floats


@dataclass(frozen=True, eq=False)
class ParitySums:
    """The sums for some `ParityUses`.

    Attributes:
        sums: The corrected parities of each use, added over its shots; shape (U,).
        squares: Likewise for their squares.
        entry_totals: Each entry's weighted sum over the uses of its setting, shape (E,).
        calibration_variance: The calibration's part of the variance of ``weights @ sums``.
    """

    sums: Floats
    squares: Floats
    entry_totals: Floats
    calibration_variance: float


class ParityReader:
    """Evaluates parities of a ``table`` under a readout ``model``."""

    def __init__(self, table: ShotTable, model: ReadoutModel) -> None:
        self._table, self._model = table, model
        self._marginal = PerQubitReadoutModel(model.matrices, model.shots)
        self._factors = self._marginal.parity_matrices[:, 1]
        ratios = np.ones(-(-table.n // 8) * 8)
        ratios[: table.n] = self._factors[:, 1] / self._factors[:, 0]
        self._ratios = np.where(_BYTE_BITS, ratios.reshape(-1, 1, 8), 1.0).prod(axis=2)
        self._pairs, self._pair_factors = np.zeros((0, 2), np.int64), np.zeros((0, 16))
        self._needs_scales = False
        if isinstance(model, PairwiseReadoutModel):
            is_sparse = len(model.pairs) <= _MAX_PAIRS_PER_QUBIT * table.n
            self._needs_scales = not is_sparse or model.name != PairwiseReadoutModel.name
            if is_sparse:
                self._pairs = np.ascontiguousarray(model.pairs, np.int64)
                self._pair_factors = _compute_pair_factors(model)

    def sum_parities(self, uses: ParityUses) -> ParitySums:
        """Return the sums of ``uses``."""
        if self._model.correlated and self._table.n <= _MAX_DENSE_QUBITS:
            return self._sum_dense(uses)
        scales = self.measure_scales(uses.masks)
        if self._model.shots is None:
            uses = replace(uses, weights=np.zeros(len(uses.terms)))
        sums, totals, by_byte, by_pair = self._run_kernel(self._table, uses, scales)
        if not uses.weights.any():
            return ParitySums(sums[0], sums[1], totals, 0.0)
        contributions = np.bincount(uses.terms, uses.weights * sums[0], len(uses.masks))
        within, ones = contributions @ (uses.masks > 0), (by_byte @ _BYTE_BITS).ravel()
        ones = ones[: len(within)]
        without = (within - ones) / self._factors[:, 0] + ones / self._factors[:, 1]
        if self._needs_scales:  # the scales absorb the symmetric part of each qubit's error
            within, weights = 0 * within, self._calibration.weights
            scores = self._score_calibration(uses.masks, contributions, scales)[1]
            variance = float(np.cov(scores, aweights=weights, ddof=0) / weights.sum())
        else:
            variance = (self._pair_replicates @ by_pair.ravel()).var(ddof=1)
        variance += self._marginal.compute_parity_variance(np.stack([without, within], axis=1))
        return ParitySums(sums[0], sums[1], totals, float(variance))

    def _run_kernel(
        self, table: ShotTable, uses: ParityUses, scales: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        from qstkit.kernels.packed import shots

        masks = pack_bits(uses.masks).view(np.uint8)
        owners, used_bytes = map(np.ascontiguousarray, np.nonzero(masks))
        first_bytes = np.searchsorted(owners, np.arange(len(masks) + 1))
        products = np.where(uses.masks, self._factors[:, 0], 1.0).prod(axis=1) / scales
        results = (
            np.empty((2, len(uses.terms))),
            np.zeros(len(table.weights)),
            np.zeros_like(self._ratios),
            np.zeros_like(self._pair_factors),
        )
        columns = uses.terms, uses.settings, uses.weights, uses.total_weights
        shots.sum_corrected_parities(
            (table.starts, table.outcomes.view(np.uint8), table.weights),
            (first_bytes, used_bytes, masks, products),
            tuple(map(np.ascontiguousarray, columns)),
            (self._ratios, self._pairs, self._pair_factors),
            results,
        )
        return results

    def measure_scales(self, masks: NDArray[np.uint8]) -> Floats:
        """Return the factor by which flips of larger groups damp each parity, shape (T,)."""
        ones = np.ones(len(masks))
        return self._score_calibration(masks, ones, ones)[0] if self._needs_scales else ones

    @cached_property
    def _calibration(self) -> ShotTable:
        """The calibration's shots; each prepared state is a setting whose codes are its bits."""
        assert isinstance(self._model, PairwiseReadoutModel)
        counts = self._model.calibration
        outcomes = pack_bits(counts.unpack_bits(counts.observed))
        states = Settings(counts.states)
        return ShotTable.from_entries(states, counts.state_index, outcomes, counts.counts)

    def _score_calibration(
        self, masks: NDArray[np.uint8], weights: Floats, scales: Floats
    ) -> tuple[Floats, Floats]:
        """Return each parity's mean relative to the prepared one, and each entry's weighted sum."""
        table = self._calibration
        signs = 1 - 2 * ((masks > 0).astype(float) @ table.settings.to_codes().T % 2)
        terms, states = np.indices(signs.shape).reshape(2, -1)
        total_weights = (weights[:, None] * signs).ravel()
        uses = ParityUses(masks, terms, states, np.zeros(len(terms)), total_weights)
        sums, totals, _, _ = self._run_kernel(table, uses, scales)
        return np.vecdot(sums[0].reshape(signs.shape), signs) / table.weights.sum(), totals

    @cached_property
    def _pair_replicates(self) -> Floats:
        """The pairs' factors in bootstrap replicates, relative to the model's."""
        if not (isinstance(model := self._model, PairwiseReadoutModel) and len(self._pairs)):
            return np.zeros((2, 0))
        rng = np.random.default_rng(0)
        factors = [_compute_pair_factors(model.resample(rng)) for _ in range(_REPLICATE_COUNT)]
        return (np.array(factors) / self._pair_factors).reshape(_REPLICATE_COUNT, -1)

    def _sum_dense(self, uses: ParityUses) -> ParitySums:
        table, model, d = self._table, self._model, 2**self._table.n
        masks = pack_bits(uses.masks)[uses.terms, 0].astype(np.int64)
        used, index = np.unique(uses.settings, return_inverse=True)
        sums, totals = np.empty((2, len(masks))), np.zeros(len(table.weights))
        sensitivity, square_matrices = np.zeros(()), self._marginal.parity_matrices**2
        for rows in iterate_slices(len(used), 2**18 // d):
            part, inside = table.take(used[rows]), (index >= rows.start) & (index < rows.stop)
            cells = (index[inside] - rows.start) * d + masks[inside]
            observed, weights, total_weights = (
                np.bincount(keys, values, len(part) * d).reshape(-1, d)
                for keys, values in (
                    (part.index_cells(), part.weights),
                    (cells, uses.weights[inside]),
                    (cells, uses.total_weights[inside]),
                )
            )
            parities = model.compute_parities(observed)
            sums[0, inside] = parities.take(cells)
            sums[1, inside] = apply_per_qubit(observed, square_matrices).take(cells)
            scores = model.compute_scores(total_weights).take(part.index_cells())
            totals[np.isin(table.setting_index, used[rows])] = scores
            sensitivity = sensitivity + model.compute_sensitivity(weights, parities)
        has_variance = model.shots is not None and uses.weights.any()
        variance = model.compute_variance(sensitivity) if has_variance else 0.0
        return ParitySums(sums[0], sums[1], totals, variance)


def _compute_pair_factors(model: PairwiseReadoutModel) -> Floats:
    """Return the pairs' corrected parities over the independent ones, ``[pair, 4·mask + bits]``."""
    inverses, (first, second) = np.linalg.inv(model.matrices), model.pairs.T
    independent = np.einsum("pab,pcd->pacbd", inverses[second], inverses[first]).reshape(-1, 4, 4)
    signs = apply_walsh_hadamard(np.eye(4))
    corrected = signs @ np.linalg.inv(model.pair_matrices) @ independent
    return (corrected / (signs @ independent)).reshape(-1, 16)
