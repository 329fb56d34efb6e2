"""The likelihood of complete shots, as a product of one matrix for each block of sites."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.kernels.arrays import Array, get_namespace
from qstkit.kernels.chain import train as trains
from qstkit.kernels.chain_limits import MIN_BLOCK_PROBABILITY
from qstkit.kernels.context import ComputeContext

# Each bond gets this much white noise. A branch that a shot's first outcomes exclude would
# otherwise fall below the rounding error, and could return with a negative weight.
_BOND_MIXING = 4e-6
_CHUNK_ENTRIES = 2**24
# Blocks grow while the matrices of one block have at most this many entries.
_MAX_BLOCK_ENTRIES, _MAX_BLOCK_SIZE = 2**16, 4


def run_shot_kernel(
    table: Array, symbols: Array, weights: Array, trace: Array, needs_gradient: bool
) -> tuple[Array, Array]:
    """Return the conditional probabilities, and the gradient of ``−Σ weights·log`` in ``table``.

    This is the reference implementation of `qstkit.kernels.cpu.chain.run_shot_kernel`.

    Args:
        table: The matrices ``[block, symbol, left, right]``.
        symbols: ``[block, shot]``, the layout of the probabilities too.
        weights: Shape (shots,).
        trace: The right environment.
        needs_gradient: Whether to compute the gradient; otherwise it is zero.
    """
    xp, size = get_namespace(table), table.shape[2]
    probabilities, gradient = xp.empty(symbols.shape, table.dtype), xp.zeros_like(table)
    for shots in iterate_slices(symbols.shape[1], _CHUNK_ENTRIES // (size * (size + len(table)))):
        vectors = [xp.zeros((shots.stop - shots.start, size), table.dtype)]
        vectors[0][:, 0] = 1
        for block, matrices in enumerate(table):
            product = (vectors[-1][:, :, None] * matrices[symbols[block, shots]]).sum(axis=1)
            probabilities[block, shots] = xp.maximum(product @ trace, MIN_BLOCK_PROBABILITY)
            vectors.append(product / probabilities[block, shots, None])
        right = -weights[shots, None] * trace
        for block in range(len(table) - 1, -1, -1) if needs_gradient else ():
            index, right = symbols[block, shots], right / probabilities[block, shots, None]
            xp.add.at(gradient[block], index, vectors[block][:, :, None] * right[:, None])
            right = (table[block][index] * right[:, None]).sum(axis=2)
    return probabilities, gradient


class ShotOperator:
    """The probabilities of complete shots, and their likelihood.

    Args:
        effects: ``[site, symbol, Pauli]``, as for `WindowOperator` but without groups.
        symbols: ``[site, shot]``.
        weights: The count of each shot.
        context: The device and the precision.
    """

    def __init__(
        self,
        effects: NDArray[np.floating],
        symbols: NDArray[np.integer],
        weights: NDArray[np.floating],
        context: ComputeContext,
    ) -> None:
        self._effects, self._symbols, self._context = effects, symbols, context
        self._weights = context.as_real(weights)
        self._layouts: dict[int, tuple[Array, Array]] = {}
        self._run_kernel = run_shot_kernel
        if context.real is np.float32 and not context.on_gpu:
            from qstkit.kernels.cpu import chain

            self._run_kernel = chain.run_shot_kernel

    def _get_layout(self, block_size: int) -> tuple[Array, Array]:
        """Return the effects of the padded sites, and the symbols ``[block, shot]``."""
        if block_size not in self._layouts:
            (n, base, _), extra = self._effects.shape, -len(self._effects) % block_size
            padding = np.zeros((extra, base, 4))
            padding[..., 0] = 1
            symbols = np.zeros(((n + extra) // block_size, self._symbols.shape[1]), np.int32)
            for position in range(block_size):
                symbols *= base
                symbols[: len(range(position, n, block_size))] += self._symbols[
                    position::block_size
                ]
            effects = self._context.as_real(np.concatenate([self._effects, padding]))
            self._layouts[block_size] = effects, self._context.xp.asarray(symbols)
        return self._layouts[block_size]

    def _evaluate_shots(self, train: Array, needs_gradient: bool) -> tuple[Array, Array]:
        """Return the log-probability of each shot, and the gradient in ``train`` if needed."""
        xp, n, size, base = get_namespace(train), len(train), train.shape[1], self._effects.shape[1]
        sizes = range(1, _MAX_BLOCK_SIZE + 1)
        block_size = max(k for k in sizes if k == 1 or base**k * size**2 <= _MAX_BLOCK_ENTRIES)
        effects, symbols = self._get_layout(block_size)
        trace = trains.create_trace_vector(train)
        mixing = _BOND_MIXING * (trace[:, None] * trace / size**0.5)
        mixed = train + (train.reshape(-1, size) @ mixing).reshape(train.shape)
        count, padded = len(symbols), trains.pad_train(mixed, 0, len(effects) - n)
        sites = (effects[:, None] @ padded).reshape(count, block_size, size, -1)
        products = [sites[:, 0].reshape(count, -1, size)]
        for position in range(1, block_size):
            products.append((products[-1] @ sites[:, position]).reshape(count, -1, size))
        table = products[-1].reshape(count, size, -1, size).swapaxes(1, 2)
        factors, gradient = self._run_kernel(table, symbols, self._weights, trace, needs_gradient)
        logarithms = xp.log(factors).sum(axis=0, dtype=np.float64)
        if not needs_gradient:
            return logarithms, xp.zeros_like(train)
        gradient, by_site = gradient.swapaxes(1, 2), xp.empty_like(sites)
        for position in range(block_size - 1, 0, -1):
            gradient = gradient.reshape(count, -1, base * size)
            by_site[:, position] = products[position - 1].swapaxes(1, 2) @ gradient
            gradient = gradient @ sites[:, position].swapaxes(1, 2)
        by_site[:, 0] = gradient.reshape(count, size, -1)
        by_site = by_site.reshape(-1, size, base, size)
        result = (effects.swapaxes(1, 2)[:, None] @ by_site)[:n]
        return logarithms, result + (result.reshape(-1, size) @ mixing).reshape(train.shape)

    def predict_logarithms(self, train: Array) -> Array:
        """Return the logarithm of the probability of each shot."""
        return self._evaluate_shots(train, False)[0]

    def evaluate(self, train: Array) -> tuple[float, Array]:
        """Return the negative log-likelihood, and its gradient in ``train``."""
        logarithms, gradient = self._evaluate_shots(train, True)
        return -float((logarithms * self._weights).sum()), gradient
