"""The linear relation between a transfer matrix and the frequencies of process counts."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.data import ProcessCounts
from qstkit.data.process.rows import count_grid_rows
from qstkit.kernels import Array, ComputeContext, apply_walsh_hadamard
from qstkit.kernels.channels.pauli_rows import PauliRowMap
from qstkit.kernels.channels.transfer import compute_row_kronecker, list_digits

type Floats = NDArray[Any]


class ProcessDesign:
    """Predicts and inverts the frequencies ``[row, outcome]`` of process counts.

    The inversion is least squares on complete data. On a random subset of the rows it is scaled by
    `row_weight`, so that it is unbiased over the choice of the subset (Horvitz–Thompson).

    Args:
        data: The counts, or a shard of them.
        used_letters: `ProcessCounts.used_letters` of all shards.
        row_count: The number of rows in all shards.
        double: Whether to compute in double precision even above three qubits.
        xp: The array module of arrays ``[row, outcome]``. Transfer matrices are on the host.

    Attributes:
        context: The precision of transfer matrices.
        row_weight: The rows of complete data over ``row_count``.
        duals: The vectors ``[qubit, letter]`` that invert the prepared states, shape (n_in, k, 4).
    """

    def __init__(
        self,
        data: ProcessCounts,
        used_letters: NDArray[np.bool_],
        row_count: int,
        double: bool,
        xp: ModuleType,
    ) -> None:
        self.data, self.used_letters, self.spam = data, used_letters, data.spam
        self.context = ComputeContext.for_cpu(max(data.n, data.input_count), double=double)
        self._row_context = replace(self.context, xp=xp)
        self.row_weight = count_grid_rows(used_letters, data.n) / row_count
        vectors = self.spam.input_vectors * used_letters[..., None]
        self.duals = np.linalg.pinv(vectors).swapaxes(1, 2)
        # A Pauli with k identities is measured by 3ᵏ settings.
        identity_counts = data.n - np.bitwise_count(np.arange(2**data.n))
        self.mask_weights = (self.row_weight / 3.0**identity_counts).astype(self.context.real)

    @cached_property
    def row_map(self) -> PauliRowMap:
        """The map between transfer matrices and the parities of the rows."""
        return PauliRowMap(self.data.inputs, self.data.settings.to_codes(), self._row_context.xp)

    @cached_property
    def frequencies(self) -> Array:
        """The counts over the attempts, shape (m, 2ⁿ)."""
        context = self._row_context
        return context.as_dense(self.data.table) / context.as_real(self.data.attempts[:, None])

    def predict_probabilities(self, transfer: Floats, vectors: Floats) -> Array:
        """Return ``[row, outcome]`` with readout errors, if the inputs are ``vectors``."""
        parities = self.row_map.compute_parities(transfer, vectors)
        probabilities = apply_walsh_hadamard(parities) / parities.shape[1]
        return (
            probabilities if self.spam.readout is None else self.spam.readout.apply(probabilities)
        )

    def compute_parities(self, frequencies: Array) -> Array:
        """Return the readout-corrected parities ``[row, mask]``."""
        readout = self.spam.readout
        return (
            readout.compute_parities(frequencies) if readout else apply_walsh_hadamard(frequencies)
        )

    def invert_frequencies(self, frequencies: Array) -> Floats:
        """Return the linear estimate of the transfer matrix, shape (d_in², d_out²)."""
        as_real = self._row_context.as_real
        parities = self.compute_parities(as_real(frequencies))
        return self.row_map.apply_adjoint(parities * as_real(self.mask_weights), self.duals)

    def compute_scores(self, weights: Floats) -> Array:
        """Return s with ``Σ s · frequencies = Σ weights · invert_frequencies(frequencies)``."""
        weights = weights.astype(self.context.real, copy=False)
        weights = self.row_map.compute_parities(weights, self.duals)
        weights *= self._row_context.as_real(self.mask_weights)
        readout = self.spam.readout
        return readout.compute_scores(weights) if readout else apply_walsh_hadamard(weights)

    def compute_expected_squares(self, mask_squares: Floats) -> Floats:
        """Return the variance of `invert_frequencies` over all subsets of as many rows.

        Args:
            mask_squares: The mean squared parity of each mask, shape (2ⁿ,).
        """
        n, sums = self.data.n, (self.duals**2).sum(axis=1)
        inputs = compute_row_kronecker(sums[None, :, :, None])[0]
        masks = (list_digits(n, 4) > 0) @ (1 << np.arange(n))
        return (inputs * (mask_squares * self.mask_weights)[masks]).astype(self.context.real)
