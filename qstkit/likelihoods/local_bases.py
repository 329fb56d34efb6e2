"""The likelihood of counts whose settings are local unitaries, as product effects."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

import numpy as np

from qstkit.data import EffectCounts, PackedCounts, Readout
from qstkit.data.effect_table import EffectTable
from qstkit.data.effects import Effects
from qstkit.errors import DataError
from qstkit.likelihoods.base import Resources
from qstkit.likelihoods.effect_counts import EffectLikelihood, estimate_cell_resources
from qstkit.likelihoods.registry import register_likelihood
from qstkit.states import LowRankState
from qstkit.validation import require_memory

# Beyond this, the shots of a run cannot determine a dense state.
_MAX_QUBITS = 16
_BYTES_PER_CELL = 200
_ADVICE = "use estimate_fidelity or estimate_purity, which need no fit, or take a marginal"


@register_likelihood(PackedCounts)
class LocalBasisLikelihood(EffectLikelihood):
    """The likelihood of `Counts.from_shots` with unitaries, with readout errors inside it."""

    data: PackedCounts

    @classmethod
    def estimate_resources(cls, data: PackedCounts) -> Resources:  # type: ignore[override]
        """See `Likelihood`."""
        if data.n > _MAX_QUBITS:
            raise DataError(
                f"a dense fit of bit-packed counts takes at most {_MAX_QUBITS} qubits, but these "
                f"have {data.n} qubits; {_ADVICE}"
            )
        return estimate_cell_resources(len(data) << data.n, float(data.shots.max()))

    @staticmethod
    def _convert_data(data: PackedCounts) -> EffectCounts:  # type: ignore[override]
        shots, count, d = data.table, len(data), 2**data.n
        model = None if data.readout is None else data.readout.model
        is_correlated = model is not None and model.correlated
        size = _BYTES_PER_CELL * count * d * (d if is_correlated else 1)
        require_memory(size, f"a dense fit of {count:,} settings", _ADVICE)
        assert shots.unitaries is not None, "Pauli settings are packed only above 30 qubits"
        tables = [EffectTable(bras) for bras in shots.unitaries.swapaxes(0, 1)]
        matrices = [] if model is None else list(model.matrices)
        if model is not None and is_correlated:
            tables = [Effects.from_tables(data.dims, tables).multiply_tables()]
            matrices = [model.apply(np.eye(d)).T]
        for index, matrix in enumerate(matrices):
            tables[index] = replace(tables[index], responses=np.tile(matrix, (count, 1, 1)))
        cells = shots.setting_index * d + shots.outcomes[:, 0].astype(np.int64)
        table = np.bincount(cells, shots.weights, count * d).reshape(count, d).astype(float)
        return EffectCounts(Effects.from_tables(data.dims, tables), table, np.arange(count))

    def simulate_data(
        self, state: LowRankState, rng: np.random.Generator, noise_variance: float = 1.0
    ) -> Self:
        """Draw the counts again, and the calibration too if its shots are known."""
        simulated, readout = super().simulate_data(state, rng), self.data.readout
        if readout is None or readout.shots is None:
            return simulated
        resampled = self._convert_data(self.data.with_readout(Readout(readout.model.resample(rng))))
        counts = replace(resampled, table=simulated.counts.table)
        return EffectLikelihood(counts, self.fit_context)  # type: ignore[return-value]
