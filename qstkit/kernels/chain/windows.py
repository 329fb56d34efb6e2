"""The likelihood of each qubit's outcome given the outcomes of the qubits before it in a window.

Window j holds the sites j − w + 1 … j. Sites before 0 are maximally mixed, and have outcome 0.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.kernels.arrays import Array, get_namespace
from qstkit.kernels.chain import train as trains
from qstkit.kernels.chain_limits import MIN_CELL_PROBABILITY
from qstkit.kernels.context import ComputeContext

_CHUNK_CELLS, _GPU_CHUNK_CELLS = 2**17, 2**26


def _multiply_effects(effects: NDArray[np.floating], first: int, last: int, n: int) -> Array:
    """Return the effects of the positions ``first`` to ``last − 1`` of each of n windows.

    The last position is the most significant digit of the outcome, and the least significant one
    of the Pauli.
    """
    product = np.ones((n, effects.shape[1], 1, 1), effects.dtype)
    for position in range(first, last):
        factor = effects[position : position + n]
        product = factor[:, :, :, None, None, :] * product[:, :, None, :, :, None]
        product = product.reshape(n, effects.shape[1], -1, 4 ** (position - first + 1))
    return product


class WindowOperator:
    """The probabilities of the outcomes in every window, and the likelihood of their counts.

    Args:
        effects: ``[site, group, symbol, Pauli]``: the probability of a symbol is its effect's
            product with the site's Pauli values. Pauli settings are one group of six symbols;
            other settings are each a group of two. The first half of the symbols has outcome 0.
        counts: ``[window, group, cell]``. Digit i of a cell is the symbol at position i.
        window: The number w of sites in a window.
        context: The device and the precision.
        owned: The windows that `evaluate` sums over.
    """

    def __init__(
        self,
        effects: NDArray[np.floating],
        counts: NDArray[np.floating],
        window: int,
        context: ComputeContext,
        owned: slice,
    ) -> None:
        n, self.window, self._split, self._owned = len(effects), window, window // 2, owned
        padding = np.zeros((window - 1, *effects.shape[1:]))
        padding[..., 0] = 1
        effects = np.concatenate([padding, effects], dtype=context.real)
        self._left_effects = context.as_real(_multiply_effects(effects, 0, self._split, n))
        self._right_effects = context.as_real(_multiply_effects(effects, self._split, window, n))
        self.counts = context.as_real(counts.reshape(n, counts.shape[1], 2, -1))
        frequencies = self.counts / context.xp.maximum(
            self.counts.sum(axis=2, keepdims=True), 1e-20
        )
        self._frequencies = context.xp.maximum(frequencies, 1e-20)
        self._chunk_size = (_GPU_CHUNK_CELLS if context.on_gpu else _CHUNK_CELLS) // counts[0].size
        self._compare: Callable[..., tuple[Any, Array]] = compare_outcomes
        if context.real is np.float32 and not context.on_gpu:
            from qstkit.kernels.cpu import chain

            if self.counts.shape[3] % chain.LANES == 0:
                self._compare = chain.compare_outcomes

    def _contract_windows(self, train: Array) -> tuple[Array, Array, list[Array], list[Array]]:
        """Return the padded train, the environments, and the products from each window's ends."""
        xp, n, size = get_namespace(train), len(train), train.shape[1]
        train = trains.pad_train(train, self.window - 1, 0)
        environments = trains.compute_left_environments(train[:n])
        lefts = [environments[:, None]]
        rights = [xp.tile(trains.create_trace_vector(train)[:, None], (n, 1, 1))]
        for position in range(self._split):
            matrices = train[position : position + n].reshape(n, size, -1)
            lefts.append((lefts[-1] @ matrices).reshape(n, -1, size))
        for position in range(self.window - 1, self._split - 1, -1):
            matrices = train[position : position + n].reshape(n, -1, size)
            rights.append((matrices @ rights[-1]).reshape(n, size, -1))
        return train, environments, lefts, rights

    def _predict_chunk(self, values: Array, rows: slice) -> Array:
        """Return the probabilities ``[window, group, outcome, cell]`` of the Pauli ``values``."""
        left, right = self._left_effects[rows], self._right_effects[rows]
        half = left.reshape(len(left), -1, left.shape[3]) @ values[rows]
        product = right @ half.reshape(*left.shape[:3], -1).swapaxes(2, 3)
        return product.reshape(*left.shape[:2], 2, -1)

    def project_cells(self, cells: Array, rows: slice = slice(None)) -> Array:
        """Return the sum of ``cells`` times their effects, in the shape of `compute_values`."""
        left, right = self._left_effects[rows], self._right_effects[rows]
        half = cells.reshape(*right.shape[:3], -1).swapaxes(2, 3) @ right
        left = left.reshape(len(left), -1, left.shape[3])
        return left.swapaxes(1, 2) @ half.reshape(*left.shape[:2], -1)

    def compute_values(self, train: Array) -> Array:
        """Return the Pauli values ``[window, first half, second half]``, position 0 first."""
        _, _, lefts, rights = self._contract_windows(train)
        return lefts[-1] @ rights[-1]

    def predict(self, train: Array) -> Array:
        """Return the probabilities, like `counts` as ``[window, group, outcome, cell]``."""
        products = self._predict_chunk(self.compute_values(train), slice(None))
        return get_namespace(train).maximum(products, 0) + MIN_CELL_PROBABILITY

    def evaluate(self, train: Array) -> tuple[float, Array]:
        """Return half the binomial deviance of the last outcomes, and its gradient in ``train``."""
        xp, n, size = get_namespace(train), len(train), train.shape[1]
        train, environments, lefts, rights = self._contract_windows(train)
        values = lefts[-1] @ rights[-1]
        derivatives, loss = xp.zeros_like(values), 0.0
        first, last, _ = self._owned.indices(n)
        for chunk in iterate_slices(last - first, self._chunk_size):
            rows = slice(first + chunk.start, first + chunk.stop)
            products = self._predict_chunk(values, rows)
            chunk_loss, residuals = self._compare(
                products, self.counts[rows], self._frequencies[rows]
            )
            derivatives[rows] = self.project_cells(residuals, rows)
            loss = loss + chunk_loss

        gradient = xp.zeros_like(train)
        left = derivatives @ rights[-1].swapaxes(1, 2)
        right = lefts[-1].swapaxes(1, 2) @ derivatives
        for position in range(self._split - 1, -1, -1):
            sites, left = slice(position, position + n), left.reshape(n, -1, 4 * size)
            gradient[sites] += _multiply_thin(lefts[position].swapaxes(1, 2), left, size)
            left = left @ train[sites].reshape(n, size, -1).swapaxes(1, 2)
        for position in range(self._split, self.window):
            sites, right = slice(position, position + n), right.reshape(n, 4 * size, -1)
            factor = rights[self.window - 1 - position].swapaxes(1, 2)
            gradient[sites] += _multiply_thin(right, factor, size)
            right = train[sites].reshape(n, -1, size).swapaxes(1, 2) @ right
        trains.add_environment_gradient(train[:n], environments, left[:, 0], gradient[:n])
        return float(loss), gradient[self.window - 1 :]


def compare_outcomes(products: Array, counts: Array, frequencies: Array) -> tuple[Array, Array]:
    """Return half the binomial deviance, and its gradient in the probabilities ``products``.

    All arrays are ``[window, group, outcome, cell]``. This is the reference implementation of
    `qstkit.kernels.cpu.chain.compare_outcomes`.
    """
    xp = get_namespace(products)
    probabilities = xp.maximum(products, 0) + MIN_CELL_PROBABILITY
    marginals = probabilities[:, :, :1] + probabilities[:, :, 1:]
    loss = (counts * xp.log(frequencies * marginals / probabilities)).sum(dtype=np.float64)
    return loss, (counts[:, :, :1] + counts[:, :, 1:]) / marginals - counts / probabilities


def _multiply_thin(left: Array, right: Array, size: int) -> Array:
    """Return ``left @ right`` as a train. NumPy has no BLAS call for an inner dimension of 1."""
    product = left * right if left.shape[2] == 1 else left @ right
    return product.reshape(-1, size, 4, size)


def compute_pearson_statistics(probabilities: Array, counts: Array) -> Array:
    """Return the χ² of the last outcomes, its mean and its variance: (3, windows, groups).

    Half a count is added to each variance in the denominator, which bounds the tails where an
    outcome is nearly certain.
    """
    totals = counts.sum(axis=2)
    conditional = probabilities[:, :, 0] / probabilities.sum(axis=2)
    bernoulli = conditional * (1 - conditional)
    variances = totals * bernoulli
    terms = (
        (counts[:, :, 0] - totals * conditional) ** 2 / (variances + 0.5),
        variances / (variances + 0.5),
        variances * (2 * variances + 1 - 6 * bernoulli) / (variances + 0.5) ** 2,
    )
    return get_namespace(counts).stack([term.sum(axis=2, dtype=np.float64) for term in terms])
