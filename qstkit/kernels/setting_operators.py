"""Operators between a state and the outcomes of measurement settings.

A state is ``UU† + floor·I/d``. Settings are X and Z masks, and a readout calibration is
``[qubit, observed, prepared]``. Each loss is returned with its derivatives in U and the floor.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.kernels import reference
from qstkit.kernels.arrays import Array, apply_per_qubit
from qstkit.kernels.context import ComputeContext, SparseRows
from qstkit.kernels.pauli_codes import ROTATIONS, compute_codes
from qstkit.kernels.pauli_operators import PauliTableOperator, compute_pauli_table

_DENSE_CELLS = 2**27
_LOW_QUBITS, _LANES = 3, 16
#: Up to this many qubits, a matrix of all effects is the fastest operator.
MAX_DENSE_EFFECT_QUBITS = 3


def compute_probabilities(
    factor: Array,
    x: NDArray[Any],
    z: NDArray[Any],
    floor: float = 0.0,
    readout: NDArray[Any] | None = None,
    context: ComputeContext | None = None,
) -> Array:
    """Compute the outcome probabilities of ``UU† + floor·I/d`` in each setting.

    Args:
        factor: U, shape (d, rank).
        x: The settings' X masks, shape (S,).
        z: Their Z masks.
        floor: The weight of the maximally mixed state.
        readout: The confusion matrices, shape (n, 2, 2), or None.
        context: The device and precision. By default the CPU, in double precision for small inputs.

    Returns:
        The probabilities ``[setting, outcome]``, shape (S, d); bit q of an outcome is qubit q.
    """
    n = len(factor).bit_length() - 1
    context = context or ComputeContext.for_cpu(n, double=len(x) * factor.size <= 2**14)
    if n <= MAX_DENSE_EFFECT_QUBITS and context.real is np.float64 and not context.on_gpu:
        matrix = (factor @ factor.conj().T).astype(complex, copy=False)
        table = _compute_dense_effects(2**n)[x, z] @ matrix.ravel().view(float) + floor / 2**n
        table = np.maximum(table, 0) if floor >= 0 else table
        return table if readout is None else apply_per_qubit(table, readout)
    table = context.xp.empty((len(x), len(factor)), context.real)
    masks = x.astype(np.int64), z.astype(np.int64)
    context.kernels.run_settings_kernel(
        context.as_factor(factor), floor, *masks, table, np.ones(len(x)), readout, reference.PREDICT
    )
    return table


class BasisRotationOperator:
    """Rotates the factor into each setting: O(S·n·d·rank) in time, and no d×d matrix.

    Args:
        x: The settings' X masks, shape (S,).
        z: Their Z masks.
        table: Counts or weights ``[setting, outcome]``, shape (S, d), dense or SciPy sparse.
        shots: The total of each setting, shape (S,).
        readout: The confusion matrices, shape (n, 2, 2), or None.
        context: The device and precision.
    """

    def __init__(
        self,
        x: NDArray[Any],
        z: NDArray[Any],
        table: Any,
        shots: NDArray[Any],
        readout: NDArray[Any] | None,
        context: ComputeContext,
    ) -> None:
        self._x, self._z = x.astype(np.int64), z.astype(np.int64)
        self._shots, self._readout, self.context = shots, readout, context
        self._sparse = hasattr(table, "toarray") and len(x) * table.shape[1] > _DENSE_CELLS
        rows = SparseRows(table, context) if hasattr(table, "toarray") else context.as_real(table)
        self._table = rows if self._sparse else rows[: len(x)]

    def _run_kernel(self, factor: Array, floor: float, mode: int) -> tuple[float, Array, float]:
        cells = _DENSE_CELLS if self.context.on_gpu else _DENSE_CELLS // 16
        block_size = max(2, cells // len(factor)) if self._sparse else len(self._x)
        sums: Any = (0.0, 0.0, 0.0)
        for rows in iterate_slices(len(self._x), block_size):
            data = self._x[rows], self._z[rows], self._table[rows], self._shots[rows]
            block_sums = self.context.kernels.run_settings_kernel(
                factor, floor, *data, self._readout, mode
            )
            sums = (
                tuple(a + b for a, b in zip(sums, block_sums, strict=True))
                if rows.start
                else block_sums
            )
        return sums

    def evaluate_negative_log_likelihood(
        self, factor: Array, floor: float
    ) -> tuple[float, Array, float]:
        """Return half the deviance of the counts.

        Args:
            factor: U, shape (d, rank), from ``context.as_factor``.
            floor: The weight of the maximally mixed state.

        Returns:
            The loss, its gradient in U of shape (d, rank), and its derivative in ``floor``.
        """
        return self._run_kernel(factor, floor, reference.LIKELIHOOD)

    def compute_loss(self, factor: Array, floor: float) -> float:
        """Return the loss of `evaluate_negative_log_likelihood`; a CPU skips the adjoint.

        Args:
            factor: U, shape (d, rank), from ``context.as_factor``.
            floor: The weight of the maximally mixed state.

        Returns:
            Half the deviance of the counts.
        """
        mode = reference.LIKELIHOOD if self.context.on_gpu else reference.LOSS_ONLY
        return self._run_kernel(factor, floor, mode)[0]

    def evaluate_least_squares(self, factor: Array, floor: float) -> tuple[float, Array, float]:
        """Return ``Σ (Np − count)² / 2N``.

        Args:
            factor: U, shape (d, rank), from ``context.as_factor``.
            floor: The weight of the maximally mixed state.

        Returns:
            The loss, its gradient in U of shape (d, rank), and its derivative in ``floor``.
        """
        return self._run_kernel(factor, floor, reference.SQUARES)

    def apply(self, vectors: Array) -> Array:
        """Multiply vectors by ``Σ table[setting, outcome] · effect``.

        Args:
            vectors: Shape (d, k), from ``context.as_factor``.

        Returns:
            The products, shape (d, k).
        """
        return self._run_kernel(vectors, 0.0, reference.WEIGHTS)[1] / 2


class DenseEffectOperator:
    """Holds every outcome's effect as a matrix, which is fastest for three qubits or fewer.

    It takes the arguments of `BasisRotationOperator`, with a dense table.
    """

    def __init__(
        self,
        x: NDArray[Any],
        z: NDArray[Any],
        table: NDArray[Any],
        shots: NDArray[Any],
        readout: NDArray[Any] | None,
        context: ComputeContext,
    ) -> None:
        d = table.shape[1]
        effects = _compute_dense_effects(d)[x, z]
        if readout is not None:
            effects = apply_per_qubit(effects.swapaxes(1, 2), readout).swapaxes(1, 2)
        self._effects, self._counts = (
            context.as_real(effects.reshape(table.size, -1)),
            context.as_real(table.ravel()),
        )
        self._shots = context.as_real(shots.repeat(d))

    def evaluate_negative_log_likelihood(
        self, factor: Array, floor: float
    ) -> tuple[float, Array, float]:
        """Return half the deviance of the counts.

        Args:
            factor: U, shape (d, rank), from ``context.as_factor``.
            floor: The weight of the maximally mixed state.

        Returns:
            The loss, its gradient in U of shape (d, rank), and its derivative in ``floor``.
        """
        d = len(factor)
        matrix = (factor @ factor.conj().T).reshape(-1)
        matrix[:: d + 1] += floor / d
        predicted = self._effects @ matrix.view(self._effects.dtype)
        terms, derivatives = reference.evaluate_poisson(predicted, self._counts, self._shots)
        gradient = (derivatives @ self._effects).view(matrix.dtype)
        trace = float(gradient[:: d + 1].sum().real)
        return float(terms.sum()), 2 * (gradient.reshape(d, d) @ factor), trace / d


@functools.cache
def _compute_dense_effects(d: int) -> NDArray[np.float64]:
    """Return ``[x, z, outcome]``: a projector's entries, real and imaginary parts interleaved."""
    x, z = np.divmod(np.arange(d * d), d)
    columns = np.broadcast_to(np.eye(d, dtype=complex)[:, None], (d, d * d, d))
    rotations = ROTATIONS[compute_codes(x, z, d.bit_length() - 1)]
    bras = apply_per_qubit(columns, rotations).transpose(1, 2, 0)
    projectors = np.ascontiguousarray(bras.conj()[..., None] * bras[..., None, :])
    return projectors.view(float).reshape(d, d, d, -1)


@functools.cache
def list_complete_effects(n: int) -> NDArray[np.complex128]:
    """Return every outcome's projector, shape (1, 6ⁿ, d, d), by ascending key of the setting."""
    x, z = np.divmod(np.arange(4**n), 2**n)
    is_setting = (x | z) == 2**n - 1
    effects = _compute_dense_effects(2**n)[x[is_setting], z[is_setting]]
    return effects.view(complex).reshape(1, 6**n, 2**n, 2**n)


class PauliExpansionOperator:
    """Expands the Pauli values to all 6ⁿ cells: O(6ⁿ + 4ⁿ·rank) for any number of settings.

    It takes the arguments of `BasisRotationOperator`, with a dense table.
    """

    def __init__(
        self,
        x: NDArray[Any],
        z: NDArray[Any],
        table: Array,
        shots: NDArray[Any],
        readout: NDArray[Any] | None,
        context: ComputeContext,
    ) -> None:
        self.context, xp = context, context.xp
        n = table.shape[1].bit_length() - 1
        low = min(_LOW_QUBITS, n - 1)
        readout = np.broadcast_to(np.eye(2), (n, 2, 2)) if readout is None else readout
        response = readout[:, 0] @ np.array([[0.5, 0.5], [0.5, -0.5]])
        self._low_response, self._response = response[:low], response[low:]
        self._width = -(-(6**low) // _LANES) * _LANES
        self._order = xp.asarray(_compute_interleaved_indices(n))
        self._cell_settings = xp.asarray(_compute_cell_settings(n - low - 1))

        # A cell's index has the base-6 digit 2·basis + outcome for each qubit.
        qubits, bases = np.arange(n), compute_codes(x, z, n) - 1
        setting_indices, totals = xp.asarray(bases @ 3**qubits), xp.zeros(3**n, context.real)
        by_setting = xp.zeros((3**n, 2**n), context.real)
        by_setting[setting_indices], totals[setting_indices] = xp.asarray(table), xp.asarray(shots)
        # `run_product_kernel` requires the highest qubit's axis after those of the middle qubits.
        axes = [*range(1, n - low), 0, *range(n - low, n)]
        cells = by_setting.reshape((3,) * n + (2,) * n).transpose(
            [axis + offset for axis in axes for offset in (0, n)]
        )
        totals = totals.reshape((3,) * n).transpose(axes).reshape(-1, 3**low)
        self._counts = self._split_into_lanes(cells.reshape(-1, 6**low), 6)
        self._shots = self._split_into_lanes(totals[:, xp.asarray(_compute_cell_settings(low))], 3)

    @functools.cached_property
    def _low_matrices(self) -> tuple[Array, Array]:
        """The expansion of the lowest qubits as ``[group, Pauli, lane]``, and ``[cell, Pauli]``."""
        product: NDArray[Any] = np.ones((1, 1))
        for response in self._low_response:
            product = np.kron(reference.build_effect_matrix(response), product)
        padded = np.pad(product, ((0, self._width - len(product)), (0, 0)))
        by_group = padded.reshape(-1, _LANES, padded.shape[1]).swapaxes(1, 2)
        return self.context.as_real(by_group), self.context.as_real(padded)

    def _evaluate_cells(self, values: Array) -> float:
        return self.context.kernels.run_product_kernel(
            values, self._counts, self._shots, self._cell_settings, self._response
        )

    def _split_into_lanes(self, cells: Array, digit_count: int) -> Array:
        """Split the last axis into groups of lanes, padded with cells that have no shots."""
        padded = self.context.xp.zeros((len(cells), self._width), self.context.real)
        padded[:, : cells.shape[1]] = cells
        return self.context.as_real(
            padded.reshape(len(cells) // digit_count, digit_count, -1, _LANES).transpose(2, 0, 1, 3)
        )

    def evaluate_negative_log_likelihood(
        self, factor: Array, floor: float
    ) -> tuple[float, Array, float]:
        """Return half the deviance of the counts.

        Args:
            factor: U, shape (d, rank), from ``context.as_factor``.
            floor: The weight of the maximally mixed state.

        Returns:
            The loss, its gradient in U of shape (d, rank), and its derivative in ``floor``.
        """
        if run_kernel := getattr(self.context.kernels, "run_expansion_kernel", None):
            return run_kernel(factor, floor, self._order, self._low_response, self._evaluate_cells)
        expand, collapse = self._low_matrices
        table = compute_pauli_table(factor, self.context)
        table[0, 0] += floor
        values = table.take(self._order).reshape(-1, expand.shape[1]) @ expand
        loss = self._evaluate_cells(values)
        derivatives = values.swapaxes(0, 1).reshape(values.shape[1], -1) @ collapse
        table.reshape(-1)[self._order] = derivatives.reshape(-1)
        return loss, 2 * PauliTableOperator(table, self.context).apply(factor), float(table[0, 0])


@functools.cache
def _compute_interleaved_indices(n: int) -> NDArray[np.int64]:
    """Return the flat index in ``[x, z]`` of each Pauli with base-4 digits ``x_q + 2 z_q``."""
    axes = [axis + offset for axis in range(n) for offset in (n, 0)]
    return np.arange(4**n).reshape((2,) * 2 * n).transpose(axes).ravel()


@functools.cache
def _compute_cell_settings(n: int) -> NDArray[np.int64]:
    """Return the base-3 index of the setting of each of the 6ⁿ cells."""
    qubits = np.arange(n)
    return (np.arange(6**n)[:, None] // 6**qubits % 6 // 2) @ 3**qubits
