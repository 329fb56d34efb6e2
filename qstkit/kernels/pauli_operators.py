"""Operators between a factor and Pauli values, given as a list or as a table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.arrays import Array, apply_walsh_hadamard, get_namespace
from qstkit.kernels.context import ComputeContext
from qstkit.kernels.reference import compute_pauli_signs


def compute_pauli_table(
    factor: Array, context: ComputeContext, xs: NDArray[Any] | None = None
) -> Array:
    """Compute the Pauli values ``tr(P(x, z) UU†)``.

    Args:
        factor: U, shape (d, rank).
        context: The device and precision.
        xs: The X mask of each row, shape (rows,); by default all d masks.

    Returns:
        The values ``[row, z]``, shape (rows, d), on the context's device.
    """
    xs = np.arange(len(factor)) if xs is None else xs.astype(np.int64)
    table = context.xp.empty((len(xs), len(factor)), context.real)
    context.kernels.run_table_kernel(context.as_factor(factor), xs, table, True, False)
    return table


class PauliTableOperator:
    """Least squares against rows of a table ``[x, z]``, with NaN where nothing was measured.

    Args:
        table: Shape (rows, d). It is not copied if it is zero-copy compatible with the context.
        context: The device and precision.
        xs: The X mask of each row, shape (rows,); by default 0, 1, ….
    """

    def __init__(
        self, table: Array, context: ComputeContext, xs: NDArray[Any] | None = None
    ) -> None:
        self.context, self.table = context, context.as_real(table)
        self.xs = np.arange(len(table)) if xs is None else xs.astype(np.int64)

    def evaluate_least_squares(self, factor: Array) -> tuple[float, Array]:
        """Return ``½ Σ (tr(P UU†) − y)²`` and its gradient.

        Args:
            factor: U, shape (d, rank), from ``context.as_factor``.

        Returns:
            The loss, and its gradient of shape (d, rank).
        """
        loss, gradient = self.context.kernels.run_table_kernel(
            factor, self.xs, self.table, True, True
        )
        return loss / 2, gradient

    def apply(self, vectors: Array) -> Array:
        """Multiply vectors by ``Σ y P``.

        Args:
            vectors: Shape (d, k), from ``context.as_factor``.

        Returns:
            The products, shape (d, k).
        """
        return (
            self.context.kernels.run_table_kernel(vectors, self.xs, self.table, False, True)[1] / -2
        )


class PauliListOperator:
    """Weighted least squares against the values y of listed, distinct Paulis.

    Args:
        x: The X masks, shape (m,), on the host.
        z: The Z masks, likewise.
        context: The device and precision.
        values: y, shape (m,); required by `evaluate_least_squares` and `apply`.
        weights: The weights w, shape (m,); by default 1.
    """

    def __init__(
        self,
        x: NDArray[Any],
        z: NDArray[Any],
        context: ComputeContext,
        values: Array | None = None,
        weights: Array | None = None,
    ) -> None:
        self.context, xp = context, context.xp
        self._order: Any = slice(None)
        if (x[1:] < x[:-1]).any():
            order = np.argsort(x, kind="stable")
            x, z, self._order = x[order], z[order], xp.asarray(order)
        starts = np.concatenate([[0], np.flatnonzero(x[1:] != x[:-1]) + 1, [len(x)]])
        self._rows = x[starts[:-1]].astype(np.int64), starts, xp.asarray(z).astype(np.uint32)
        self._signs = compute_pauli_signs(xp.asarray(np.bitwise_count(x & z)))
        self._values = self._weights = context.as_real(xp.empty(0))
        if values is not None:
            self._values = context.as_real(xp.asarray(values)[self._order] * self._signs)
        if weights is not None:
            self._weights = context.as_real(weights)[self._order]

    def _run_kernel(self, factor: Array, values: Array, forward: bool, adjoint: bool) -> Any:
        return self.context.kernels.run_list_kernel(
            factor, *self._rows, values, self._weights, forward, adjoint
        )

    def predict_values(self, factor: Array) -> Array:
        """Compute ``tr(P UU†)`` for each Pauli.

        Args:
            factor: U, shape (d, rank).

        Returns:
            The values, shape (m,), in the order of ``x`` and ``z``.
        """
        values = self.context.xp.empty(len(self._signs), self.context.real)
        self._run_kernel(self.context.as_factor(factor), values, True, False)
        values[self._order] = values * self._signs
        return values

    def evaluate_least_squares(self, factor: Array) -> tuple[float, Array]:
        """Return ``½ Σ w (tr(P UU†) − y)²`` and its gradient.

        Args:
            factor: U, shape (d, rank), from ``context.as_factor``.

        Returns:
            The loss, and its gradient of shape (d, rank).
        """
        loss, gradient = self._run_kernel(factor, self._values, True, True)
        return loss / 2, gradient

    def apply(self, vectors: Array) -> Array:
        """Multiply vectors by ``Σ w y P``.

        Args:
            vectors: Shape (d, k), from ``context.as_factor``.

        Returns:
            The products, shape (d, k).
        """
        return self._run_kernel(vectors, self._values, False, True)[1] / -2


def compute_row_weights(factor: Array) -> Array:
    """Estimate the fraction of ``Σ ⟨P⟩²`` that each X mask holds; exact for a pure state.

    Args:
        factor: U, shape (d, rank).

    Returns:
        The weights, shape (d,), which sum to 1.
    """
    populations = (abs(factor) ** 2).sum(axis=1, dtype=float)
    weights = apply_walsh_hadamard(
        apply_walsh_hadamard(populations / populations.sum())[None] ** 2
    )[0] / len(factor)
    weights[weights < 1e-14] = 0
    return weights / weights.sum()


def convert_pauli_table_to_matrix(table: Array) -> Array:
    """Compute the dense matrix ``Σ table[x, z] P(x, z) / d``.

    Args:
        table: The Pauli values, shape (d, d), without NaN.

    Returns:
        The Hermitian matrix, shape (d, d), in the table's precision.
    """
    xp, d = get_namespace(table), len(table)
    k = np.arange(d, dtype=np.int32)
    signs = xp.asarray(compute_pauli_signs(np.bitwise_count(k[:, None] & k)))
    # Entry (k, l) comes from the row x = k ^ l of the transform.
    parts = apply_walsh_hadamard(table * signs)[
        xp.asarray(k[:, None] ^ k), xp.asarray(k[:, None])
    ] / (2 * d)
    return (parts + parts.T) + 1j * (parts - parts.T)
