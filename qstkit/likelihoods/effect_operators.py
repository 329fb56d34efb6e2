"""The maps from a factor to the probabilities of any `Effects`, and their adjoints.

Probabilities and weights are ``[setting, outcome]`` on the device.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from qstkit.arrays import iterate_slices
from qstkit.data.effects import Effects
from qstkit.kernels import Array, ComputeContext
from qstkit.likelihoods.hermitian_coordinates import (
    apply_tensor_product,
    convert_coordinates_to_matrix,
    convert_matrix_to_coordinates,
    convert_table_to_coordinates,
)
from qstkit.validation import require_memory

# Up to this many entries, all bras form one matrix. Otherwise each setting has matrices of up to
# the second size, which BLAS multiplies near its peak rate.
_MAX_DENSE_SIZE, _MAX_GROUP_SIZE = 2**15, 2**10
# Single projectors have no outcomes to share products, so one matrix serves up to this size.
_MAX_DENSE_KET_SIZE = 2**24
# The amplitudes in a block, on the CPU and on a GPU, and those that are kept for the gradient.
_BLOCK_SIZES, _MAX_KEPT_AMPLITUDES = (2**16, 2**23), 2**24
_MAX_GRID_CELLS = 2**26

#: Intermediate results of a prediction, by block; empty if none were kept.
type Amplitudes = Sequence[Array]


class EffectOperator(Protocol):
    """The linear map ``ρ ↦ tr(Eρ)`` on ``ρ = UU†``."""

    def predict(self, factor: Array) -> tuple[Array, Amplitudes]:
        """Return the probabilities, and an intermediate result that `apply` can reuse."""

    def apply(self, weights: Array, vectors: Array, amplitudes: Amplitudes = ()) -> Array:
        """Return ``Σ weight·E`` times ``vectors``, given `predict`'s second result if known."""


class RotationOperator:
    """Multiplies the factor by each setting's bras, in O(S·d^1.5·rank) for product bases."""

    def __init__(self, effects: Effects, context: ComputeContext) -> None:
        sizes, self._xp = [table.bras[0].size for table in effects.tables], context.xp
        is_kets = all(table.bras.shape[1] == 1 for table in effects.tables)
        dense_limit = _MAX_DENSE_KET_SIZE if is_kets else _MAX_DENSE_SIZE
        groups = [range(len(sizes))]
        if len(effects) * math.prod(sizes) > dense_limit:
            groups = list(_group_tables(sizes))
        size = len(effects) * sum(math.prod(sizes[k] for k in group) for group in groups)
        require_memory(64 * size, f"{len(effects):,} settings", "measure fewer, with more shots")
        tables = [effects.multiply_tables(group) for group in groups]
        self._bras = [context.as_factor(table.bras) for table in tables]
        self._kets = [context.as_factor(table.bras.conj()) for table in tables]
        self._responses = [t.responses is not None and context.as_real(t.responses) for t in tables]
        self._row_counts = [table.bras.shape[1] for table in tables]
        self._setting_count, self._d = len(effects), effects.d
        self._width = math.prod(max(table.bras.shape[1:]) for table in tables)
        self._block_size = _BLOCK_SIZES[context.on_gpu]
        self._has_responses = any(table.responses is not None for table in tables)

    def _rotate_factor(self, factor: Array, rows: slice) -> Array:
        """Return the amplitudes ``[setting, column, row]`` for a block of settings."""
        tensor = factor[None]
        for bras in reversed(self._bras):
            tensor = tensor.reshape(len(tensor), bras.shape[2], -1).swapaxes(1, 2)
            tensor = tensor @ bras[rows].swapaxes(1, 2)
        return tensor.reshape(len(tensor), factor.shape[1], -1)

    def _apply_responses(self, values: Array, *, transpose: bool) -> Array:
        """Map ``[setting, row]`` to ``[setting, outcome]``, or the reverse if ``transpose``."""
        for matrices, row_count in zip(self._responses[::-1], self._row_counts[::-1], strict=True):
            size = matrices.shape[1] if transpose and matrices is not False else row_count
            values = values.reshape(self._setting_count, size, -1).swapaxes(1, 2)
            if matrices is not False:
                values = values @ (matrices if transpose else matrices.swapaxes(1, 2))
        return values.reshape(self._setting_count, -1)

    def _list_blocks(self, rank: int) -> list[slice]:
        return list(iterate_slices(self._setting_count, self._block_size // (rank * self._width)))

    def predict(self, factor: Array) -> tuple[Array, Amplitudes]:
        """See `EffectOperator`."""
        if len(self._bras) == 1:
            amplitudes = [block := self._bras[0].reshape(-1, self._d) @ factor]
            squares = (block.real**2 + block.imag**2).sum(axis=1)
        else:
            parts, kept = [], []
            is_kept = self._setting_count * self._width * factor.shape[1] <= _MAX_KEPT_AMPLITUDES
            for rows in self._list_blocks(factor.shape[1]):
                block = self._rotate_factor(factor, rows)
                parts.append((block.real**2 + block.imag**2).sum(axis=1))
                kept += [block] * is_kept
            squares, amplitudes = self._xp.concatenate(parts), kept
        if self._has_responses:
            squares = self._apply_responses(squares, transpose=False)
        return squares.reshape(self._setting_count, -1), amplitudes

    def apply(self, weights: Array, vectors: Array, amplitudes: Amplitudes = ()) -> Array:
        """See `EffectOperator`."""
        if self._has_responses:
            weights = self._apply_responses(weights, transpose=True)
        if len(self._bras) == 1:
            block = amplitudes[0] if amplitudes else self._bras[0].reshape(-1, self._d) @ vectors
            return self._kets[0].reshape(-1, self._d).T @ (weights.reshape(-1, 1) * block)
        result = 0 * vectors
        for index, rows in enumerate(self._list_blocks(vectors.shape[1])):
            tensor = amplitudes[index] if amplitudes else self._rotate_factor(vectors, rows)
            tensor = tensor * weights[rows][:, None]
            for kets in self._kets:
                tensor = tensor.reshape(len(tensor), -1, kets.shape[1]).swapaxes(1, 2)
                tensor = kets[rows].swapaxes(1, 2) @ tensor
            result += tensor.sum(axis=0).reshape(vectors.shape)
        return result


def _group_tables(sizes: list[int]) -> Iterator[range]:
    """Yield the fewest ranges of tables whose products have about `_MAX_GROUP_SIZE` entries."""
    count = min(len(sizes), math.ceil(math.log(math.prod(sizes), _MAX_GROUP_SIZE) - 1e-9))
    for group in np.array_split(np.arange(len(sizes)), max(count, 1)):
        yield range(group[0], group[-1] + 1)


class GridOperator:
    """Expands ρ into the probabilities of every combination of the tables' entries.

    It costs about the number of those combinations, whatever the rank.

    Attributes:
        sizes: The dimension of each table.
        matrices: For each table, the coordinates of its effects as ``[entry·outcome, d²]``.
    """

    def __init__(self, effects: Effects, context: ComputeContext) -> None:
        effects, self._xp = effects.remove_redundant_entries(), context.xp
        self.sizes = [table.d for table in effects.tables]
        coordinates = map(convert_table_to_coordinates, effects.tables)
        self.matrices = [context.as_real(c.reshape(-1, c.shape[2])) for c in coordinates]
        cells, self._cell_count = np.zeros((len(effects), 1), np.intp), 1
        for table, entries in zip(effects.tables, effects.index.T, strict=True):
            local = entries[:, None] * table.outcome_count + np.arange(table.outcome_count)
            cells = (local[:, :, None] * self._cell_count + cells[:, None]).reshape(len(cells), -1)
            self._cell_count *= len(table) * table.outcome_count
        self._cells = context.xp.asarray(cells)

    def compute_effect_traces(self, coordinates: Array) -> Array:
        """Return ``tr(E·M)`` for the Hermitian matrix M with the given ``coordinates``."""
        return apply_tensor_product(self.matrices, coordinates)[self._cells]

    def sum_effects(self, weights: Array) -> Array:
        """Return the coordinates of ``Σ weight·E``."""
        grid = self._xp.bincount(self._cells.reshape(-1), weights.reshape(-1), self._cell_count)
        return apply_tensor_product(
            [matrix.T for matrix in self.matrices], grid.astype(weights.dtype, copy=False)
        )

    def predict(self, factor: Array) -> tuple[Array, Amplitudes]:
        """See `EffectOperator`."""
        coordinates = convert_matrix_to_coordinates(factor @ factor.conj().T, self.sizes)
        return self._xp.maximum(self.compute_effect_traces(coordinates), 0), ()

    def apply(self, weights: Array, vectors: Array, amplitudes: Amplitudes = ()) -> Array:
        """See `EffectOperator`."""
        return convert_coordinates_to_matrix(self.sum_effects(weights), self.sizes) @ vectors


def count_grid_settings(effects: Effects) -> int:
    """Return the number of combinations of the table entries that the settings use."""
    return math.prod(int(np.count_nonzero(np.bincount(entries))) for entries in effects.index.T)


class OperatorSelector:
    """Builds each operator of some effects on first use, and selects the faster one by rank.

    Attributes:
        white: The probabilities of the maximally mixed state, on the device.
    """

    def __init__(self, effects: Effects, context: ComputeContext) -> None:
        self._effects, self._context = effects, context
        self.white = context.as_real(effects.white_probabilities)
        # The costs are in nanoseconds, as measured on one CPU core.
        d, rows = effects.d, len(effects) * math.prod(t.bras.shape[1] for t in effects.tables)
        grid_cells = count_grid_settings(effects) * math.prod(effects.outcome_shape)
        self._rotation_cost = max(rows * (15 + 1.2 * d**0.5), len(effects) * d)
        self._grid_cost = 1e5 + 10 * grid_cells + 10 * len(effects.tables) * d**2
        if len(effects.tables) == 1 or grid_cells > _MAX_GRID_CELLS:
            self._grid_cost = math.inf

    @cached_property
    def _rotation(self) -> RotationOperator:
        return RotationOperator(self._effects, self._context)

    @cached_property
    def _grid(self) -> GridOperator:
        return GridOperator(self._effects, self._context)

    def select_operator(self, rank: int) -> EffectOperator:
        """Return the operator for a factor with ``rank`` columns."""
        return self._grid if self._grid_cost < rank * self._rotation_cost else self._rotation

    def predict(self, factor: Array, floor: float) -> tuple[Array, Amplitudes]:
        """Return `EffectOperator.predict` of ``UU† + floor·I/d``."""
        probabilities, amplitudes = self.select_operator(factor.shape[1]).predict(factor)
        return probabilities + floor * self.white, amplitudes

    def apply(self, weights: Array, vectors: Array, amplitudes: Amplitudes = ()) -> Array:
        """See `EffectOperator`."""
        return self.select_operator(vectors.shape[1]).apply(weights, vectors, amplitudes)

    def pull_back(
        self, derivatives: Array, factor: Array, amplitudes: Amplitudes
    ) -> tuple[Array, float]:
        """Map ``derivatives`` in the probabilities to those in the factor and in the floor."""
        floor_derivative = float(self._context.xp.vdot(derivatives, self.white))
        return 2 * self.apply(derivatives, factor, amplitudes), floor_derivative
