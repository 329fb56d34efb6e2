"""Operators that evaluate any loss of the outcome probabilities, with its gradient."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import factorize_rows, iterate_slices
from qstkit.kernels.arrays import Array
from qstkit.kernels.channels.transfer import compute_row_kronecker, list_digits
from qstkit.kernels.context import ComputeContext
from qstkit.kernels.pauli_codes import ROTATIONS
from qstkit.kernels.reference import GPU_BLOCK

#: Maps the probabilities ``[row, outcome]`` of a slice of the rows to a loss and its derivatives.
type CellLoss = Callable[[Array, slice], tuple[Array, Array]]

_CPU_BLOCK = 2**16
# The mean weight of the terms of a mixed input that `KrausRowOperator` may merge into others.
_MAX_OMITTED_WEIGHT = 5e-3


class ConfusionMatrix(Protocol):
    """Readout errors, as `qstkit.data.ReadoutModel` applies them."""

    def apply(self, rows: Array, *, transpose: bool = False) -> Array:
        """Return the matrix, or its transpose, times each row."""


class DenseChannelOperator:
    """Holds every input and effect as a matrix, which is fastest for three qubits or fewer.

    Args:
        states: The input density matrices ``[qubit, letter]``, shape (n_in, letters, 2, 2).
        inputs: The letter of each row and input qubit, shape (m, n_in).
        codes: The setting of each row, shape (m, n_out).
        readout: The readout errors, or None.
        context: The device and precision.
    """

    def __init__(
        self,
        states: NDArray[np.complex128],
        inputs: NDArray[np.uint8],
        codes: NDArray[np.uint8],
        readout: ConfusionMatrix | None,
        context: ComputeContext,
    ) -> None:
        self._context, self._dims = context, (2 ** inputs.shape[1], 2 ** codes.shape[1])
        inputs, input_index = factorize_rows(inputs)
        codes, setting_index = factorize_rows(codes)
        matrices = compute_row_kronecker(states[np.arange(len(states)), inputs])
        matrices = self._dims[0] * matrices.reshape(len(inputs), -1)
        self._inputs = context.as_factor(matrices)
        self._adjoint_inputs = context.as_factor(matrices.conj().T.copy())
        bras = compute_row_kronecker(ROTATIONS[codes])
        effects = bras.conj()[..., None] * bras[..., None, :]
        effects = effects.reshape(*bras.shape[:2], -1).view(float)
        if readout is not None:
            effects = readout.apply(effects.swapaxes(1, 2).copy()).swapaxes(1, 2)
        self._effects = context.as_real(effects.reshape(-1, effects.shape[2]))
        self._rows = context.xp.asarray(input_index * len(codes) + setting_index)

    def evaluate_loss(
        self, factor: Array, floor: float, cell_loss: CellLoss
    ) -> tuple[float, Array, float]:
        """Return the loss, its gradient in ``factor`` and its derivative in ``floor``."""
        (d_in, d_out), size, xp = self._dims, len(factor), self._context.xp
        columns = self._context.as_factor(factor)
        choi: Array = (columns @ columns.conj().T).reshape(-1)
        choi[:: size + 1] += floor / size
        choi = choi.reshape(d_in, d_out, d_in, d_out).transpose(0, 2, 1, 3).reshape(d_in**2, -1)
        outputs = (self._inputs @ choi).view(self._effects.dtype)
        cells = (outputs @ self._effects.T).reshape(-1, d_out)
        loss, row_derivatives = cell_loss(cells.take(self._rows, axis=0), slice(None))
        derivatives = xp.zeros_like(cells)
        derivatives[self._rows] = row_derivatives
        outputs = (derivatives.reshape(len(outputs), -1) @ self._effects).view(choi.dtype)
        matrix = (self._adjoint_inputs @ outputs).reshape(d_in, d_in, d_out, d_out)
        matrix = matrix.transpose(0, 2, 1, 3).reshape(size, size)
        trace = float(matrix.reshape(-1)[:: size + 1].sum().real)
        return float(loss), (2 * (matrix @ columns)).astype(factor.dtype), trace / size


def count_input_terms(states: NDArray[np.complex128], inputs: NDArray[np.uint8]) -> int:
    """Return the number of kets into which `KrausRowOperator` decomposes each input."""
    return len(_select_eigenvectors(np.linalg.eigvalsh(states)[..., ::-1], inputs))


def _select_eigenvectors(weights: NDArray[np.float64], inputs: NDArray[np.uint8]) -> NDArray[Any]:
    """Return ``[term, qubit]``: 1 where a term of the mixture has the qubit's minor eigenvector."""
    n = len(weights)
    means, terms = weights[np.arange(n), inputs[:4096]].mean(axis=0), list_digits(n, 2)
    orders = terms.sum(axis=1)
    totals = np.bincount(orders, means[np.arange(n), terms].prod(axis=1)).cumsum()
    return terms[orders <= np.argmax(totals >= 1 - _MAX_OMITTED_WEIGHT)]


def _decompose_inputs(states: NDArray[np.complex128], inputs: NDArray[np.uint8]) -> NDArray[Any]:
    """Return weighted kets ``[input, term, d_in]`` whose projectors sum to each input."""
    values, vectors = np.linalg.eigh(states)
    values, vectors = values[..., ::-1].clip(0), vectors[..., ::-1].astype(np.complex64)
    terms, qubits = _select_eigenvectors(values, inputs), np.arange(len(states))
    weights = np.stack([values[qubits, inputs, term].prod(axis=1) for term in terms], axis=1)
    # Omitted terms have more errors than any other, so the terms with the most take their weight.
    is_last = terms.sum(axis=1) == terms.sum(axis=1).max()
    omitted = 1 - weights.sum(axis=1, keepdims=True)
    weights[:, is_last] *= 1 + omitted / (weights[:, is_last].sum(axis=1, keepdims=True) + 1e-30)
    kets = [compute_row_kronecker(vectors[qubits, inputs, :, term][..., None]) for term in terms]
    return np.stack(kets, axis=1)[..., 0] * np.sqrt(weights.clip(0), dtype=np.float32)[..., None]


class KrausRowOperator:
    """Applies the Kraus operators to each row's input: O(m·D·rank), and no D×D matrix.

    It takes the arguments of `DenseChannelOperator`. A mixed input is a sum of kets, which
    multiplies the cost by `count_input_terms`.
    """

    def __init__(
        self,
        states: NDArray[np.complex128],
        inputs: NDArray[np.uint8],
        codes: NDArray[np.uint8],
        readout: ConfusionMatrix | None,
        context: ComputeContext,
    ) -> None:
        self._context, self._readout, xp = context, readout, context.xp
        inputs, input_index = factorize_rows(inputs)
        self._kets = context.as_factor(_decompose_inputs(states, inputs))
        self._input_index = xp.asarray(input_index)
        low_count = codes.shape[1] // 2
        halves = map(factorize_rows, (codes[:, :low_count], codes[:, low_count:]))
        self._low, self._high = (
            (context.as_factor(compute_row_kronecker(ROTATIONS[distinct])), xp.asarray(index))
            for distinct, index in halves
        )

    def evaluate_loss(
        self, factor: Array, floor: float, cell_loss: CellLoss
    ) -> tuple[float, Array, float]:
        """Return the loss, its gradient in ``factor`` and its derivative in ``floor``."""
        xp, (_, term_count, d_in), rank = self._context.xp, self._kets.shape, factor.shape[1]
        low_size, high_size = self._low[0].shape[1], self._high[0].shape[1]
        d_out = low_size * high_size
        # With the rank between the halves of the output, each rotation is one product for a row.
        kraus = factor.reshape(d_in, high_size, low_size, rank).swapaxes(2, 3).reshape(d_in, -1)
        kraus = kraus * d_in**0.5
        gradient, sums = xp.zeros_like(kraus), xp.zeros(2)
        block_size = GPU_BLOCK if self._context.on_gpu else _CPU_BLOCK
        row_count = max(32, block_size // (term_count * d_out * rank))
        for rows in iterate_slices(len(self._input_index), row_count):
            kets = self._kets.take(self._input_index[rows], axis=0).reshape(-1, d_in)
            low, high = (
                table.take(index[rows], axis=0) for table, index in (self._low, self._high)
            )
            shape = len(low), term_count, high_size, rank * low_size
            amplitudes = (kets @ kraus).reshape(len(low), -1, low_size) @ low.swapaxes(1, 2)
            amplitudes = high[:, None] @ amplitudes.reshape(shape)
            parts = amplitudes.view(self._context.real).reshape(*shape[:3], rank, -1)
            squares = _sum_axis(_sum_axis(parts * parts, 1), 2)
            cells = (squares[..., ::2] + squares[..., 1::2]).reshape(-1, d_out) + floor / d_out
            cells = cells if self._readout is None else self._readout.apply(cells)
            loss, derivatives = cell_loss(cells, rows)
            if self._readout is not None:
                derivatives = self._readout.apply(derivatives, transpose=True)
            sums[0] += loss
            sums[1] += derivatives.sum(dtype=float)
            parts *= derivatives.repeat(2, axis=1).reshape(-1, 1, high_size, 1, 2 * low_size)
            amplitudes = high.conj().swapaxes(1, 2)[:, None] @ amplitudes
            amplitudes = amplitudes.reshape(len(low), -1, low_size) @ low.conj()
            gradient += kets.conj().T @ amplitudes.reshape(len(kets), -1)
        gradient = gradient.reshape(d_in, high_size, rank, low_size).swapaxes(2, 3)
        return float(sums[0]), 2 * d_in**0.5 * gradient.reshape(-1, rank), float(sums[1]) / d_out


def _sum_axis(array: Array, axis: int) -> Array:
    """Sum over ``axis``, without a copy if it has length 1."""
    return array[(slice(None),) * axis + (0,)] if array.shape[axis] == 1 else array.sum(axis=axis)
