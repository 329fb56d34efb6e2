"""The classical-shadow score of each shot for a pure target, dense or as a tensor train.

A shot that finds qubit q along the Bloch vector ``±a`` has the score ``⟨ψ| ⊗ (I ± 3 a·σ)/2 |ψ⟩``.
Its mean over uniformly random settings is the fidelity.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.data.bit_packing import pack_bits, unpack_bits
from qstkit.data.readout_models import PerQubitReadoutModel, ReadoutModel
from qstkit.data.settings import Settings
from qstkit.data.shot_table import ShotTable
from qstkit.kernels import apply_per_qubit, apply_walsh_hadamard
from qstkit.kernels.pauli_codes import MATRICES
from qstkit.states.tensor_network import TensorNetworkState

type Floats = NDArray[np.float64]

_BLOCK_CELLS = 2**18
# About a minute of multiplications.
_MAX_WORKLOAD = 2e11
_INVERSE_CHANNEL = np.array([[2.0, -1.0], [-1.0, 2.0]])


class ShadowScorer(ABC):
    """Scores for one target."""

    @abstractmethod
    def compute_ideal_means(self, settings: Settings) -> Floats:
        """Return the mean score of each setting if the target itself is measured, shape (S,)."""

    @abstractmethod
    def score_entries(self, table: ShotTable, model: ReadoutModel) -> Floats:
        """Return the score of each entry, corrected for the readout ``model``; shape (E,)."""

    @abstractmethod
    def compute_calibration_variance(
        self, table: ShotTable, model: ReadoutModel, weights: Floats
    ) -> float:
        """Return the calibration's contribution to the variance of ``weights @ scores``."""


def create_shadow_scorer(
    target: TensorNetworkState, setting_count: int, entry_count: int, is_correlated: bool = False
) -> ShadowScorer | None:
    """Return the cheaper scorer for a pure ``target``, or None if both would take minutes.

    Only the dense one corrects correlated readout errors, so ``is_correlated`` prefers it.
    """
    bonds = np.array([(len(t), t.shape[3]) for t in target.tensors], float) ** 2
    sizes = bonds.prod(axis=1)
    train = entry_count * (8 * sizes + 200).sum() + 4 * setting_count * sizes @ bonds.sum(axis=1)
    dense = 40.0 * setting_count * target.n * 2.0 ** min(target.n, 64)
    if dense < _MAX_WORKLOAD and (dense < train or is_correlated):
        return DenseShadowScorer(target.to_low_rank().factor[:, 0])
    return TrainShadowScorer(target) if train < _MAX_WORKLOAD else None


class DenseShadowScorer(ShadowScorer):
    """Scores from the outcome probabilities of a state ``vector`` of shape (2ⁿ,)."""

    def __init__(self, vector: NDArray[np.complex128]) -> None:
        self._vector = vector

    def _iterate_blocks(self, settings: Settings) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield rows of ``settings`` with their probabilities and scores ``[setting, outcome]``."""
        inverse = np.broadcast_to(_INVERSE_CHANNEL, (settings.n, 2, 2))
        for rows in iterate_slices(len(settings), _BLOCK_CELLS // len(self._vector)):
            unitaries = settings[rows].to_unitaries()
            amplitudes = apply_per_qubit(np.tile(self._vector, (len(unitaries), 1)), unitaries)
            probabilities = amplitudes.real**2 + amplitudes.imag**2
            yield rows, probabilities, apply_per_qubit(probabilities, inverse)

    def compute_ideal_means(self, settings: Settings) -> Floats:
        """See `ShadowScorer`."""
        return np.concatenate([np.vecdot(p, s) for _, p, s in self._iterate_blocks(settings)])

    def score_entries(self, table: ShotTable, model: ReadoutModel) -> Floats:
        """See `ShadowScorer`."""
        blocks = self._iterate_blocks(table.settings)
        return np.concatenate(
            [
                model.apply_inverse(scores, transpose=True).take(table.take(rows).index_cells())
                for rows, _, scores in blocks
            ]
        )

    def compute_calibration_variance(
        self, table: ShotTable, model: ReadoutModel, weights: Floats
    ) -> float:
        """See `ShadowScorer`."""
        sensitivity = np.zeros(())
        for rows, _, scores in self._iterate_blocks(table.settings):
            entries = slice(table.starts[rows.start], table.starts[rows.stop])
            observed = np.bincount(table.take(rows).index_cells(), weights[entries], scores.size)
            parities = model.compute_parities(observed.reshape(scores.shape))
            coefficients = apply_walsh_hadamard(scores) / scores.shape[1]
            sensitivity = sensitivity + model.compute_sensitivity(coefficients, parities)
        return model.compute_variance(sensitivity)


class TrainShadowScorer(ShadowScorer):
    """Scores from the real tensor train of the Pauli values of a matrix product ``state``.

    It corrects each qubit's own readout errors.
    """

    def __init__(self, state: TensorNetworkState) -> None:
        self._chain, self._cores = state.chain, []
        for tensor in (tensor[:, :, 0] for tensor in state.tensors):
            pair = np.einsum("asb,pts,ctd->acpbd", tensor, MATRICES, tensor.conj(), optimize=True)
            # A Hermitian matrix H on a bond is the real matrix Re H + Im H.
            core = pair.real + pair.imag.swapaxes(0, 1)
            self._cores.append(core.reshape(len(tensor) ** 2, 4, -1) / 2)
        self._bond = max(map(len, self._cores))

    def compute_ideal_means(self, settings: Settings) -> Floats:
        """See `ShadowScorer`."""
        means = np.empty(len(settings))
        for rows in iterate_slices(len(settings), _BLOCK_CELLS // self._bond**2):
            axes = settings[rows].compute_axes()
            gram = np.ones((len(axes), 1, 1))
            for qubit, core in zip(self._chain, self._cores, strict=True):
                along = np.tensordot(axes[:, qubit], core[:, 1:], (1, 1))
                gram = 2 * (core[:, 0].T @ gram @ core[:, 0] + 3 * along.mT @ gram @ along)
            means[rows] = gram[:, 0, 0]
        return means

    def _iterate_blocks(
        self, table: ShotTable, model: ReadoutModel
    ) -> Iterator[tuple[slice, list[Floats], Floats, Floats]]:
        """Yield entries with their left environments, axes and corrected signs, by qubit."""
        factors = PerQubitReadoutModel(model.matrices).parity_matrices[:, 1]
        size = 8 * _BLOCK_CELLS // (table.n * max(self._bond, 4))
        for entries in iterate_slices(len(table.weights), size):
            used, index = np.unique(table.setting_index[entries], return_inverse=True)
            axes = 3 * table.settings[used].compute_axes().transpose(1, 2, 0)[:, :, index]
            signs = np.take_along_axis(factors, unpack_bits(table.outcomes[entries], table.n).T, 1)
            environments = [np.ones((1, len(index)))]
            for qubit, core in zip(self._chain, self._cores, strict=True):
                parts = np.tensordot(core, environments[-1], (0, 0))
                along = np.einsum("pe,pbe->be", axes[qubit], parts[1:])
                environments.append(parts[0] + signs[qubit] * along)
            yield entries, environments, axes, signs

    def score_entries(self, table: ShotTable, model: ReadoutModel) -> Floats:
        """See `ShadowScorer`."""
        return np.concatenate([left[-1][0] for _, left, _, _ in self._iterate_blocks(table, model)])

    def compute_calibration_variance(
        self, table: ShotTable, model: ReadoutModel, weights: Floats
    ) -> float:
        """See `ShadowScorer`."""
        sums = np.zeros((table.n, 2))
        for entries, left, axes, signs in self._iterate_blocks(table, model):
            right = weights[None, entries]
            for site, qubit in reversed(list(enumerate(self._chain))):
                parts = self._cores[site] @ right
                along = np.einsum("pe,ape->ae", axes[qubit], parts[:, 1:])
                derivatives = np.einsum("ae,ae->e", left[site], along)
                sums[qubit] += derivatives.sum(), derivatives @ signs[qubit]
                right = parts[:, 0] + signs[qubit] * along
        return PerQubitReadoutModel(model.matrices, model.shots).compute_parity_variance(sums)


def simulate_ideal_scores(
    scorer: ShadowScorer,
    target: TensorNetworkState,
    settings: Settings,
    shots: int,
    errors: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Return corrected scores ``[setting, shot]`` of ``target``, read with ``errors`` (n,)."""
    bits = target.sample_rotated_outcomes(settings.to_unitaries(), shots, rng).reshape(-1, target.n)
    outcomes = pack_bits(bits ^ (rng.random(bits.shape, np.float32) < errors))
    table = ShotTable.from_entries(settings, np.arange(len(bits)) // shots, outcomes)
    flips = errors[:, None, None]
    model = PerQubitReadoutModel(np.where(np.eye(2, dtype=bool), 1 - flips, flips))
    return scorer.score_entries(table, model).reshape(-1, shots)
