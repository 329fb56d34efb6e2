"""The likelihood of a tensor network, with the statistics that its solver and estimator need."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qstkit.circuits.matrix_product import find_chain
from qstkit.circuits.targets import select_target_qubits
from qstkit.data import Counts
from qstkit.data.settings import format_codes
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError
from qstkit.kernels import to_host
from qstkit.kernels.chain.windows import WindowOperator, compute_pearson_statistics
from qstkit.likelihoods import chain_shots
from qstkit.likelihoods.base import DevianceStatistics
from qstkit.likelihoods.chain_loss import ChainLoss, ChainTerms
from qstkit.likelihoods.registry import register_likelihood
from qstkit.states import TensorNetworkState

# Two branches interfere in a setting if the mean square of its fringes exceeds this.
_MIN_VISIBILITY = 0.05
_SCREENING_SHOTS_PER_SETTING, _INTERFERENCE_SHOTS = 8, 2**13


def find_counts_chain(counts: Counts) -> tuple[int, ...]:
    """Return the order of the qubits that the gates of the counts' circuit suggest, or 0, 1, …."""
    # Stored counts are also fitted without Qiskit, or with a circuit that cannot be read.
    with suppress(ImportError, DataError):
        if (circuit := counts.circuit) is not None:
            return find_chain(
                circuit, select_target_qubits(circuit, counts.n, counts.origin.qubits)
            )
    return tuple(range(counts.n))


@register_likelihood(Counts, TensorNetworkState)
class ChainLikelihood(ChainLoss):
    """A `ChainLoss` with checks of its settings, and with residuals."""

    def draw_half(self, rng: np.random.Generator) -> Self:
        """Return the likelihood of a random half of the shots."""
        weights = chain_shots.draw_weights(self.table.weights, 0.5, rng, self.group)
        return self.with_table(chain_shots.drop_empty_entries(self.table, weights))

    def select_block(self, qubits: Sequence[int], table: ShotTable) -> Self:
        """Return the likelihood of ``table``, which has the shots of ``qubits`` alone."""
        terms = ChainTerms(tuple(range(len(qubits))), 1)
        block = self._copy_with(n=len(qubits), terms=terms, confusion=self.confusion[list(qubits)])
        return block.with_table(table)

    def find_missing_settings(self) -> tuple[tuple[int, ...], list[str]] | None:
        """Return neighbours that lack too many bases, and periodic settings to add; or None."""
        chain, period = self.terms.chain, min(4, self.n)
        if self._is_pooled:
            codes = self.table.settings.to_codes()[:, list(chain)]
            sites = chain_shots.find_uncovered_sites(codes, self.group)
        else:
            sites = range(period * (self.row_count < chain_shots.MIN_COVERAGE * 3**period))
        if not sites:
            return None
        digits = np.arange(3**period)[:, None] // 3 ** (np.argsort(chain) % period) % 3
        return chain[sites.start : sites.stop], format_codes((digits + 1).astype(np.uint8))

    def find_chain(self) -> tuple[int, ...]:
        """See `find_counts_chain`."""
        return find_counts_chain(self.data)

    def measure_interference(
        self, rotations: Sequence[TensorNetworkState]
    ) -> tuple[tuple[int, ...], NDArray[np.float64], NDArray[np.float64]]:
        """Regress the shots on the coherence c of two branches, in ``p = p̄·(1 + c·v)``.

        Args:
            rotations: The state with 0, 1, 2 and 3 quarter turns of the phase between them.

        Returns:
            The keys of the settings in which the branches interfere, and ``Σv`` and ``Σvvᵀ`` over
            the shots of those settings.
        """

        def compute_scores(table: ShotTable) -> NDArray[np.float64]:
            shots = self.create_shot_operator(table)
            logs = [to_host(shots.predict_logarithms(*self.convert_state(s))) for s in rotations]
            return np.tanh(np.subtract(logs[:2], logs[2:]) / 2)

        def mark_visible(table: ShotTable, squares: NDArray[np.float64]) -> NDArray[np.bool_]:
            sums = np.bincount(table.setting_index, squares * table.weights, len(table))
            return sums > _MIN_VISIBILITY * table.shots

        table = chain_shots.subsample_settings(self.table, _SCREENING_SHOTS_PER_SETTING)
        interferes = mark_visible(table, (compute_scores(table) ** 2).sum(axis=0))
        keys = np.concatenate(self.group.allgather(self.data.row_keys[interferes])).tolist()
        selected, group = self.table.take(interferes), self.group
        table = chain_shots.subsample_shots(
            selected, _INTERFERENCE_SHOTS, interferes[interferes], group
        )
        totals = group.sum_array(np.array([selected.weights.sum(), table.weights.sum()]))
        scores, weights = compute_scores(table), table.weights * totals[0] / max(totals[1], 1)
        # A setting that measures one component shows a trace of the other, from the fit's errors.
        axes = np.linalg.eigh(group.sum_array(scores * weights @ scores.T))[1]
        scores = axes @ [
            v * mark_visible(table, v**2)[table.setting_index] for v in axes.T @ scores
        ]
        return (
            tuple(keys),
            group.sum_array(scores @ weights),
            group.sum_array(scores * weights @ scores.T),
        )

    def compute_window_values(self, state: TensorNetworkState) -> NDArray[np.float64]:
        """Return the Pauli values of each window, shape (n, 4ʷ), with its last site last."""
        values = self._windows.compute_values(*self.convert_state(state))
        return to_host(values).reshape(self.n, -1).astype(float)

    def estimate_window_errors(self, state: TensorNetworkState) -> NDArray[np.float64]:
        """Return linear estimates of the true `compute_window_values` minus those of ``state``.

        Each is the mean readout-corrected residual of the shots that measure its Pauli, or 0.
        """
        windows, chain, window = self._windows, self.terms.chain, self.terms.window
        counts, base = self.count_windows(), 6 if self._is_pooled else 2
        shape = (*counts.shape[:2], *(2, base // 2) * window)
        totals = counts.reshape(shape).sum(axis=tuple(range(2, len(shape), 2)), keepdims=True)
        means = to_host(windows.predict(*self.convert_state(state))).reshape(shape).astype(float)
        # A site before the chain has one outcome, but its effects are those of a certain outcome.
        for site in range(window - 1):
            for position in range(window - 1 - site):
                np.moveaxis(means[site], -2 - 2 * position, 0)[1] = 0
        axes = chain_shots.list_axes(self.table, chain, self._is_pooled)
        sums, weights = (
            to_host(
                WindowOperator(effects, counts, window, self.context, slice(None)).project_cells(
                    self.context.as_real(cells)
                )
            )
            for effects, cells in zip(
                chain_shots.compute_dual_effects(axes, self.confusion[list(chain)]),
                (counts - (totals * means).reshape(counts.shape), counts),
                strict=True,
            )
        )
        return (sums / np.maximum(weights, 1.0)).reshape(self.n, -1)

    def compute_site_statistics(self, state: TensorNetworkState) -> DevianceStatistics:
        """Compare the counts of each window with ``state``; the rows are the sites."""
        probabilities = self._windows.predict(*self.convert_state(state))
        statistics = to_host(compute_pearson_statistics(probabilities, self._windows.counts))
        statistics = statistics.sum(axis=2)
        return DevianceStatistics(
            *statistics if self._is_pooled else self.group.sum_array(statistics)
        )
