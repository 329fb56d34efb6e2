"""The losses of counts under a readout model that the kernels cannot apply themselves."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from qstkit import kernels
from qstkit.data import Counts
from qstkit.data.readout_models import ReadoutModel
from qstkit.kernels import Array, ComputeContext

# A calibration's noise can make the probability of a rare outcome negative. Below this fraction of
# the uniform probability, the logarithm continues as its tangent, which keeps the loss smooth.
_MIN_RELATIVE_PROBABILITY = 1e-4

#: Maps a block's index and its predicted counts to the loss and its derivative in those counts.
_Comparison = Callable[[int, Array], tuple[Array, Array]]


class CorrelatedReadoutOperator:
    """`BasisRotationOperator` with any readout model between its forward and its adjoint kernel.

    Args:
        counts: The counts, on the device of ``context``.
        model: The readout model.
        context: The device and precision.
    """

    def __init__(self, counts: Counts, model: ReadoutModel, context: ComputeContext) -> None:
        self._counts, self._model, self._context = counts, model, context
        self._blocks = list(counts.iterate_blocks())

    @cached_property
    def _observed(self) -> list[tuple[Array, Array, Array]]:
        """For each block, the flat index, the count and the minimum mean of its non-empty cells."""
        counts, context, observed = self._counts, self._context, []
        for block in self._blocks:
            rows = counts.rows(block).ravel()
            cells = context.xp.flatnonzero(rows)
            minimum = context.as_real(counts.shots[block] * _MIN_RELATIVE_PROBABILITY / 2**counts.n)
            observed.append((cells, context.as_real(rows[cells]), minimum[cells >> counts.n]))
        return observed

    def _compare_deviance(self, index: int, means: Array) -> tuple[Array, Array]:
        xp, (cells, counts, minimum) = self._context.xp, self._observed[index]
        predicted = means.take(cells)
        clipped = xp.maximum(predicted, minimum)
        ratios = counts / clipped
        terms = counts * xp.log(ratios) + ratios * (clipped - predicted)
        loss = terms.sum(dtype=float) + (means.sum(dtype=float) - counts.sum(dtype=float))
        derivatives = xp.ones(means.size, means.dtype)
        derivatives[cells] = 1 - ratios
        return loss, derivatives.reshape(means.shape)

    def _compare_squares(self, index: int, means: Array) -> tuple[Array, Array]:
        context, block = self._context, self._blocks[index]
        residuals = means - context.as_real(self._counts.rows(block))
        derivatives = residuals / context.as_real(self._counts.shots[block, None])
        return (residuals * derivatives).sum(dtype=float) / 2, derivatives

    def _evaluate_loss(
        self, factor: Array, floor: float, compare: _Comparison
    ) -> tuple[float, Array, float]:
        context, settings = self._context, self._counts.settings
        loss, gradient, floor_derivative = 0.0, context.xp.zeros_like(factor), 0.0
        for index, block in enumerate(self._blocks):
            x, z, shots = settings.x[block], settings.z[block], self._counts.shots[block]
            totals = context.as_real(shots[:, None])
            ideal = kernels.compute_probabilities(factor, x, z, floor, None, context)
            block_loss, derivatives = compare(index, self._model.apply(ideal) * totals)
            weights = self._model.apply(derivatives * totals, transpose=True)
            gradient += 2 * kernels.BasisRotationOperator(
                x, z, weights, shots, None, context
            ).apply(factor)
            loss += float(block_loss)
            floor_derivative += float(weights.sum(dtype=np.float64)) / len(factor)
        return loss, gradient, floor_derivative

    def evaluate_negative_log_likelihood(
        self, factor: Array, floor: float
    ) -> tuple[float, Array, float]:
        """Return half the deviance of the counts, its gradient, and its derivative in the floor."""
        return self._evaluate_loss(factor, floor, self._compare_deviance)

    def evaluate_least_squares(self, factor: Array, floor: float) -> tuple[float, Array, float]:
        """Return ``Σ (Np − count)² / 2N``, its gradient, and its derivative in the floor."""
        return self._evaluate_loss(factor, floor, self._compare_squares)
