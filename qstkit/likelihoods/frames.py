"""Weighted least-squares inversion of any `Effects`, on the host.

With the map A from states to probabilities and cell weights W, the frame operator is ``F = AᵀWA``.
The linear inversion of probabilities p is ``F⁺AᵀWp``, so an observable O is estimated by the
scores ``W·A·F⁺·O``. They are unbiased for the part of O that lies in the span of the effects.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.data.effect_table import EffectTable
from qstkit.data.effects import Effects
from qstkit.kernels import ComputeContext
from qstkit.likelihoods.effect_operators import GridOperator, RotationOperator, count_grid_settings
from qstkit.likelihoods.hermitian_coordinates import (
    apply_tensor_product,
    convert_coordinates_to_matrix,
    convert_matrix_to_coordinates,
    convert_table_to_coordinates,
)
from qstkit.validation import require_memory

type Matrix = NDArray[np.complex128]
type Table = NDArray[np.float64]

# Directions of less relative sensitivity are unmeasured. Rounded effects give about 1e-6.
_MIN_EIGENVALUE = 1e-5
# Up to this many multiplications in AᵀWA, a dense A replaces a product frame, whose weights ignore
# the shots.
_MAX_PREFERRED_DENSE_WORK = 2**27
# Limits on the entries of a dense A, and on its dimension for joint and for product effects. The
# latter can be estimated without an exact frame.
_MAX_DENSE_SIZE, _MAX_JOINT_DIMENSION, _MAX_PRODUCT_DIMENSION = 2**25, 64, 36
_MAX_GRAM_CELLS = 5000
_REFINEMENT_STEPS = 4


class Frame(ABC):
    """The inversion of some effects; ``probabilities`` and scores are ``[setting, outcome]``.

    Attributes:
        rank: The dimension of the span of the effects; for a `GramFrame`, an upper bound.
    """

    rank: int

    @abstractmethod
    def compute_scores(self, observable: Matrix) -> tuple[Table, float]:
        """Return the scores of a Hermitian ``observable``, and the squared norm that they cover."""

    def invert_probabilities(self, probabilities: Table) -> Matrix:
        """Return the least-squares matrix for ``probabilities``; it needs the rank d²."""
        raise NotImplementedError

    def project_probabilities(self, probabilities: Table) -> Table:
        """Return the probabilities of `invert_probabilities`'s matrix."""
        raise NotImplementedError


def _invert_symmetric(matrix: Table, reference: Table | None = None) -> tuple[Table, int]:
    """Return the pseudo-inverse and the rank, which the unweighted ``reference`` decides."""
    values, vectors = np.linalg.eigh(matrix)
    spectrum = values if reference is None else np.linalg.eigvalsh(reference)
    # The largest eigenvalue belongs to the identity, and says nothing about the sensitivity.
    threshold = max(_MIN_EIGENVALUE * spectrum[-2:][0], 1e-13 * spectrum[-1])
    rank = int((spectrum > threshold).sum())
    return (vectors[:, -rank:] / values[-rank:]) @ vectors[:, -rank:].T, rank


class DenseFrame(Frame):
    """A frame that holds A as a matrix."""

    def __init__(self, effects: Effects, weights: Table) -> None:
        self._d, self._weights = effects.d, weights
        require_memory(48 * weights.size * self._d**2, "inverting these effects", "use fewer")
        design = convert_table_to_coordinates(effects.multiply_tables())
        self._design = design = design.reshape(effects.cell_count, -1)
        scaled = design * np.sqrt(weights.reshape(-1, 1))
        self._inverse, self.rank = _invert_symmetric(scaled.T @ scaled)
        if self.rank < self._d**2 and np.ptp(weights):  # unequal weights may be the cause
            self._inverse, self.rank = _invert_symmetric(scaled.T @ scaled, design.T @ design)

    def _solve_coordinates(self, probabilities: Table) -> Table:
        return self._inverse @ ((self._weights * probabilities).ravel() @ self._design)

    def compute_scores(self, observable: Matrix) -> tuple[Table, float]:
        """See `Frame`."""
        coordinates = convert_matrix_to_coordinates(observable, [self._d])
        scores = self._weights.ravel() * (self._design @ (self._inverse @ coordinates))
        return scores.reshape(self._weights.shape), float(scores @ self._design @ coordinates)

    def invert_probabilities(self, probabilities: Table) -> Matrix:
        """See `Frame`."""
        return convert_coordinates_to_matrix(self._solve_coordinates(probabilities), [self._d])

    def project_probabilities(self, probabilities: Table) -> Table:
        """See `Frame`."""
        return (self._design @ self._solve_coordinates(probabilities)).reshape(probabilities.shape)


def _compute_overlaps(table: EffectTable) -> Table:
    """Return ``tr(E·E′)`` for all pairs of effects, as a symmetric matrix."""
    bras = table.bras.reshape(-1, table.d)
    overlaps = np.square(abs(bras @ bras.conj().T), dtype=float)
    for responses in [] if table.responses is None else [table.responses] * 2:
        column_count = overlaps.shape[1]
        overlaps = responses @ overlaps.reshape(len(table), -1, column_count)
        overlaps = overlaps.reshape(-1, column_count).T
    return overlaps


class GramFrame(Frame):
    """A frame of few effects in a large space, from their Gram matrix ``tr(E·E′)``."""

    def __init__(self, effects: Effects, weights: Table) -> None:
        from scipy.linalg import cho_factor

        self._operator, self._roots = RotationOperator(effects, ComputeContext()), np.sqrt(weights)
        count, gram = len(effects), np.ones((len(effects), 1, len(effects), 1))
        for table, entries in zip(effects.tables, effects.index.T, strict=True):
            local = _compute_overlaps(table.take(entries))
            local = local.reshape(count, table.outcome_count, 1, count, table.outcome_count, 1)
            size = table.outcome_count * gram.shape[1]
            gram = (local * gram[:, None, :, :, None]).reshape(count, size, count, size)
        gram = gram.reshape(weights.size, -1) * np.outer(self._roots, self._roots)
        # A ridge and a few refinements act as a pseudo-inverse, at a twentieth of its cost.
        self._ridge, self.rank = _MIN_EIGENVALUE * gram.diagonal().mean(), len(gram)
        gram[np.diag_indices(len(gram))] += self._ridge
        self._cholesky = cho_factor(gram.T, overwrite_a=True, check_finite=False)

    def compute_scores(self, observable: Matrix) -> tuple[Table, float]:
        """See `Frame`."""
        from scipy.linalg import cho_solve

        values, vectors = np.linalg.eigh(observable)
        roots = (vectors * np.sqrt(np.maximum(sign * values, 0)) for sign in (1, -1))
        positive, negative = (self._operator.predict(root)[0] for root in roots)
        overlaps = (self._roots * (positive - negative)).ravel()
        scores = np.zeros(len(overlaps))
        for _ in range(_REFINEMENT_STEPS):
            scores = cho_solve(self._cholesky, overlaps + self._ridge * scores, check_finite=False)
        return self._roots * scores.reshape(positive.shape), float(scores @ overlaps)


class ProductFrame(Frame):
    """The product of the tables' own frames, which is exact if the settings form a full grid.

    For settings that are drawn independently on each subsystem, it is exact on average: the
    scores are then those of classical shadows (Huang, Kueng and Preskill, 2020).
    """

    def __init__(self, effects: Effects) -> None:
        self._effects = effects = effects.remove_redundant_entries()
        self._sizes = [table.d for table in effects.tables]
        self._coordinates = list(map(convert_table_to_coordinates, effects.tables))
        white = effects.white_probabilities
        self._weights = (white > 0) / (len(effects) * np.maximum(white, 1e-300))
        self._inverses, self._projectors, self.rank = [], [], 1
        for table, rows, entries in zip(
            effects.tables, self._coordinates, effects.index.T, strict=True
        ):
            fractions = np.bincount(entries)[:, None] / len(entries)
            weights = fractions * table.d / np.maximum(table.traces, 1e-100)
            scaled = (rows * np.sqrt(weights[..., None])).reshape(-1, table.d**2)
            inverse, rank = _invert_symmetric(frame := scaled.T @ scaled)
            self._inverses.append(inverse)
            self._projectors.append(inverse @ frame)
            self.rank *= rank

    @functools.cached_property
    def _grid(self) -> GridOperator:
        return GridOperator(self._effects, ComputeContext())

    def _predict_probabilities(self, coordinates: Table) -> Table:
        effects = self._effects
        if count_grid_settings(effects) <= 16 * len(effects):
            return self._grid.compute_effect_traces(coordinates)
        parts = []
        for rows in iterate_slices(len(effects), 2**23 // len(coordinates)):
            tensor = coordinates[None]
            for local, entries in zip(self._coordinates[::-1], effects.index.T[::-1], strict=True):
                tensor = (
                    tensor.reshape(len(tensor), local.shape[2], -1).mT @ local[entries[rows]].mT
                )
            parts.append(tensor.reshape(len(tensor), -1))
        return np.vstack(parts)

    def _solve_coordinates(self, probabilities: Table) -> Table:
        sums = self._grid.sum_effects(self._weights * probabilities)
        return apply_tensor_product(self._inverses, sums)

    def compute_scores(self, observable: Matrix) -> tuple[Table, float]:
        """See `Frame`."""
        coordinates = convert_matrix_to_coordinates(observable, self._sizes)
        scores = self._weights * self._predict_probabilities(
            apply_tensor_product(self._inverses, coordinates)
        )
        return scores, float(coordinates @ apply_tensor_product(self._projectors, coordinates))

    def invert_probabilities(self, probabilities: Table) -> Matrix:
        """See `Frame`."""
        return convert_coordinates_to_matrix(self._solve_coordinates(probabilities), self._sizes)

    def project_probabilities(self, probabilities: Table) -> Table:
        """See `Frame`."""
        return self._predict_probabilities(self._solve_coordinates(probabilities))


def create_frame(effects: Effects, weights: Table) -> Frame | None:
    """Return an exact frame, or None if the effects are too many and form no full grid.

    Args:
        effects: The settings.
        weights: The inverse variance of each observed probability, up to a common factor.
    """
    d, cell_count = effects.d, effects.cell_count
    if cell_count * d**4 <= _MAX_PREFERRED_DENSE_WORK:
        return DenseFrame(effects, weights)
    is_distinct = len(np.unique(effects.keys)) == len(effects)
    if len(effects.tables) > 1 and is_distinct and count_grid_settings(effects) == len(effects):
        return ProductFrame(effects)
    row_count = len(effects) * max(table.bras.shape[1] for table in effects.tables)
    if cell_count < d**2 and max(cell_count, row_count) <= _MAX_GRAM_CELLS:
        return GramFrame(effects, weights)
    max_dimension = _MAX_JOINT_DIMENSION if len(effects.tables) == 1 else _MAX_PRODUCT_DIMENSION
    if d <= max_dimension and cell_count * d**2 <= _MAX_DENSE_SIZE:
        return DenseFrame(effects, weights)
    return None
