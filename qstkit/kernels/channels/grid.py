"""The multinomial likelihood of many rows, on the product kernel of state tomography."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.kernels.arrays import Array
from qstkit.kernels.channels.transfer import TransferLayout, apply_kronecker, list_digits
from qstkit.kernels.context import ComputeContext
from qstkit.kernels.pauli_operators import PauliTableOperator
from qstkit.kernels.reference import GPU_BLOCK

_LANES = 16


class GridChannelOperator:
    """Expands each input's Pauli values to all 6ⁿ cells, with one input in each lane of the kernel.

    The cost is O(inputs·6ⁿ + D²·rank) for any number of settings.

    Args:
        vectors: The inputs' Pauli values ``[qubit, letter]``, shape (n_in, letters, 4).
        inputs: The letter of each row and input qubit, shape (m, n_in).
        codes: The setting of each row, shape (m, n_out).
        table: The counts, shape (m, d_out).
        readout: The confusion matrices, shape (n_out, 2, 2), or None.
        context: The device and precision.
    """

    def __init__(
        self,
        vectors: NDArray[np.float64],
        inputs: NDArray[np.uint8],
        codes: NDArray[np.uint8],
        table: NDArray[Any],
        readout: NDArray[np.float64] | None,
        context: ComputeContext,
    ) -> None:
        n, xp, self._context = codes.shape[1], context.xp, context
        self._layout = TransferLayout(inputs.shape[1], n, context)
        readout = np.broadcast_to(np.eye(2), (n, 2, 2)) if readout is None else readout
        self._response = readout[:, 0] @ np.array([[0.5, 0.5], [0.5, -0.5]])
        self._matrices, keys, self._grid_size = [], np.zeros(len(inputs), np.int64), 1
        for qubit_vectors, column in zip(vectors, inputs.T, strict=True):
            is_used = np.bincount(column, minlength=len(qubit_vectors)) > 0
            self._matrices.append(qubit_vectors[is_used])
            keys += self._grid_size * (is_used.cumsum() - 1)[column]
            self._grid_size *= int(is_used.sum())
        keys, input_index = np.unique(keys, return_inverse=True)
        self._input_count, group_count = len(keys), -(-len(keys) // _LANES)
        self._keys = xp.asarray(np.resize(keys, group_count * _LANES))

        # `run_product_kernel` requires the highest qubit's digit after those of the others.
        powers, bases = np.roll(np.arange(n), -1), codes.astype(np.int64) - 1
        groups, lanes = np.divmod(input_index, _LANES)
        counts, shots = (xp.zeros(group_count * k**n * _LANES, context.real) for k in (6, 3))
        first_cells = xp.asarray((groups * 6**n + 2 * bases @ 6**powers) * _LANES + lanes)
        settings = xp.asarray((groups * 3**n + bases @ 3**powers) * _LANES + lanes)
        offsets = xp.asarray(list_digits(n, 2) @ 6**powers * _LANES)
        for rows in iterate_slices(len(table), GPU_BLOCK >> n):
            counts[first_cells[rows, None] + offsets] = block = context.as_dense(table[rows])
            shots[settings[rows]] = block.sum(axis=1)
        self._counts = counts.reshape(group_count, -1, 6, _LANES)
        self._shots = shots.reshape(group_count, -1, 3, _LANES)
        self._cell_settings = xp.asarray(list_digits(n - 1, 6) // 2 @ 3 ** np.arange(n - 1))

    def evaluate_negative_log_likelihood(
        self, factor: Array, floor: float
    ) -> tuple[float, Array, float]:
        """Return half the deviance, its gradient in ``factor`` and its derivative in ``floor``."""
        context, count = self._context, self._input_count
        grid = apply_kronecker(self._matrices, self._layout.compute_transfer(factor, floor))
        values = grid.take(self._keys, axis=0).reshape(len(self._counts), _LANES, -1)
        values = context.as_real(values.swapaxes(1, 2))
        loss = context.kernels.run_product_kernel(
            values, self._counts, self._shots, self._cell_settings, self._response
        )
        derivatives = values.swapaxes(1, 2).reshape(len(self._keys), -1)[:count]
        if count < self._grid_size:
            grid[...] = 0
            grid[self._keys[:count]] = derivatives
            derivatives = grid
        derivatives = apply_kronecker([matrix.T for matrix in self._matrices], derivatives)
        operator = PauliTableOperator(self._layout.convert_to_table(derivatives), context)
        return loss, 2 * operator.apply(factor), float(derivatives[0, 0])
