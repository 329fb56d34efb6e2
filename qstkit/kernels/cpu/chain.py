"""Numba kernels for a chain: the counts of its windows, and the likelihood of complete shots."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.chain_limits import MIN_BLOCK_PROBABILITY, MIN_CELL_PROBABILITY
from qstkit.kernels.cpu.common import Floats, allocate_aligned, inline, kernel
from qstkit.kernels.cpu.simd import LANES, clip_below, load, log, splat, store, sum_lanes
from qstkit.kernels.threads import parallel_sum

_CHUNK_SHOTS = 512


@kernel
def _count_sites(
    outcomes: Any,
    starts: Any,
    weights: Any,
    chain: Any,
    bases: Any,
    offsets: Any,
    window: int,
    counts: Any,
    first: int,
    last: int,
) -> None:
    start = max(first - window + 1, 0)
    for setting in range(len(starts) - 1):
        for entry in range(starts[setting], starts[setting + 1]):
            weight, key = weights[entry], 0
            for site in range(start, last):
                index = np.uint64(site)
                word = outcomes[np.uint64(entry), np.uint64(chain[index] >> 6)]
                key = key >> 1 | (word >> (chain[index] & 63) & 1) << window - 1
                if site >= first:
                    counts[np.uint64(bases[setting, index] + offsets[np.uint64(key)])] += weight


def count_windows(
    outcomes: NDArray[np.uint64],
    starts: NDArray[np.int64],
    weights: NDArray[np.floating],
    chain: tuple[int, ...],
    bases: NDArray[np.integer],
    offsets: NDArray[np.integer],
    size: int,
) -> NDArray[np.float64]:
    """Return the counts, shape (size,), with each shot at ``bases[setting, site] + offsets[bits]``.

    ``outcomes``, ``starts`` and ``weights`` are those of a `ShotTable`. ``bits`` are the outcomes
    of the window that ends at a site, with that site as the most significant one.
    """
    counts, window = np.zeros(size), len(offsets).bit_length() - 1
    arrays = [
        np.require(a, np.int64, ["C", "W"])
        for a in (outcomes.view(np.int64), chain, bases, offsets)
    ]
    columns = (
        arrays[0],
        np.require(starts, np.int64, ["C", "W"]),
        np.require(weights, float, ["C", "W"]),
    )

    def run_range(first: int, last: int) -> tuple[()]:
        _count_sites(*columns, *arrays[1:], window, counts, first, last)
        return ()

    parallel_sum(run_range, len(chain), 2.0 * len(outcomes) * len(chain))
    return counts


@kernel
def _compare_rows(products: Floats, counts: Floats, frequencies: Floats, width: int) -> float:
    """Replace ``products`` by the gradient; each outcome of a row has ``width`` vectors."""
    loss = 0.0
    for start in range(0, len(products) // LANES, 2 * width):
        total = splat(0.0)
        for i in range(start, start + width):
            j = i + width
            first = clip_below(load(products, i), 0.0) + splat(MIN_CELL_PROBABILITY)
            second = clip_below(load(products, j), 0.0) + splat(MIN_CELL_PROBABILITY)
            a, b, marginal = load(counts, i), load(counts, j), first + second
            first, second = splat(1.0) / first, splat(1.0) / second
            total = total + a * log(load(frequencies, i) * marginal * first)
            total = total + b * log(load(frequencies, j) * marginal * second)
            mean = (a + b) / marginal
            store(products, i, mean - a * first)
            store(products, j, mean - b * second)
        loss += sum_lanes(total)
    return loss


def compare_outcomes(products: Floats, counts: Floats, frequencies: Floats) -> tuple[float, Floats]:
    """See `qstkit.kernels.chain.windows.compare_outcomes`; the cells must fill whole vectors."""
    result = np.ascontiguousarray(products)
    flat = (array.reshape(-1) for array in (result, counts, frequencies))
    return _compare_rows(*flat, products.shape[3] // LANES), result


@inline
def _combine_rows(vector: Floats, start: int, size: int, table: Floats, row: int, step: int) -> Any:
    """Return ``Σ vector[start + a]·table[row + a·step]`` over ``a < size``."""
    even = odd = splat(0.0)
    for a in range(0, size - 1, 2):
        even = even + splat(vector[np.uint64(start + a)]) * load(table, row + a * step)
        odd = odd + splat(vector[np.uint64(start + a + 1)]) * load(table, row + (a + 1) * step)
    if size & 1:
        even = even + splat(vector[start + size - 1]) * load(table, row + (size - 1) * step)
    return even + odd


@inline
def _propagate_forward(
    table: Floats, symbols: Any, trace: Floats, size: int, vectors: Floats, factors: Any, first: int
) -> None:
    """Fill ``vectors[block, shot]`` and ``factors`` for one chunk of shots from ``first``."""
    width = (size + LANES - 1) // LANES
    stride = len(table) // (LANES * len(symbols))
    for block in range(len(symbols)):
        for shot in range(min(_CHUNK_SHOTS, symbols.shape[1] - first)):
            matrix = block * stride + symbols[block, first + shot] * size * width
            source = (block * _CHUNK_SHOTS + shot) * width
            target, total = source + _CHUNK_SHOTS * width, splat(0.0)
            for part in range(width):
                product = _combine_rows(vectors, source * LANES, size, table, matrix + part, width)
                store(vectors, target + part, product)
                total = total + product * load(trace, part)
            factor = max(sum_lanes(total), MIN_BLOCK_PROBABILITY)
            factors[block, first + shot] = factor
            for part in range(width):
                store(vectors, target + part, load(vectors, target + part) * splat(1 / factor))


@inline
def _propagate_backward(
    transposed: Floats,
    symbols: Any,
    size: int,
    vectors: Floats,
    factors: Any,
    first: int,
    rights: Floats,
    gradient: Floats,
) -> None:
    """Add one chunk's gradient. ``rights`` starts as the weighted traces, and has a spare row."""
    width = (size + LANES - 1) // LANES
    stride, spare = len(gradient) // (LANES * len(symbols)), _CHUNK_SHOTS * width
    for block in range(len(symbols) - 1, -1, -1):
        for shot in range(min(_CHUNK_SHOTS, symbols.shape[1] - first)):
            matrix = block * stride + symbols[block, first + shot] * size * width
            source = (block * _CHUNK_SHOTS + shot) * width * LANES
            scale = splat(1 / factors[block, first + shot])
            for part in range(width):
                right = load(rights, shot * width + part) * scale
                store(rights, spare + part, right)
                for a in range(size):
                    row = matrix + a * width + part
                    left = splat(vectors[np.uint64(source + a)])
                    store(gradient, row, load(gradient, row) + left * right)
            for part in range(width):
                right = _combine_rows(rights, spare * LANES, size, transposed, matrix + part, width)
                store(rights, shot * width + part, right)


@kernel
def _run_chunk(
    table: Floats,
    transposed: Floats,
    symbols: Any,
    trace: Floats,
    size: int,
    vectors: Floats,
    factors: Any,
    first: int,
    rights: Floats,
    gradient: Floats,
) -> None:
    """Run one chunk forward, and backward unless ``gradient`` is empty."""
    # With a constant size, the loops of the most frequent bond dimension are unrolled.
    if size == 4:
        _propagate_forward(table, symbols, trace, 4, vectors, factors, first)
    else:
        _propagate_forward(table, symbols, trace, size, vectors, factors, first)
    if len(gradient) and size == 4:
        _propagate_backward(transposed, symbols, 4, vectors, factors, first, rights, gradient)
    elif len(gradient):
        _propagate_backward(transposed, symbols, size, vectors, factors, first, rights, gradient)


def _pad_rows(array: Floats) -> Floats:
    """Return a flat aligned copy in which each row is a whole number of vectors."""
    shape = (*array.shape[:-1], -(-array.shape[-1] // LANES) * LANES)
    copy = allocate_aligned(int(np.prod(shape)))
    copy.reshape(shape)[..., : array.shape[-1]] = array
    return copy


def run_shot_kernel(
    table: Floats, symbols: NDArray[np.int32], weights: Floats, trace: Floats, needs_gradient: bool
) -> tuple[Floats, Floats]:
    """See `qstkit.kernels.chain.shots.run_shot_kernel`."""
    size, rows, trace = table.shape[2], _pad_rows(table), _pad_rows(trace)
    transposed = _pad_rows(table.swapaxes(2, 3)) if needs_gradient else rows
    factors = np.empty(symbols.shape, np.float32)

    def run_range(first_chunk: int, last_chunk: int) -> tuple[Floats]:
        vectors = allocate_aligned((len(table) + 1) * _CHUNK_SHOTS * len(trace))
        vectors[: _CHUNK_SHOTS * len(trace) : len(trace)] = 1
        rights = allocate_aligned((_CHUNK_SHOTS + 1) * len(trace))
        gradient = allocate_aligned(len(rows))
        for first in range(first_chunk * _CHUNK_SHOTS, last_chunk * _CHUNK_SHOTS, _CHUNK_SHOTS):
            chunk = -weights[first : first + _CHUNK_SHOTS, None]
            np.multiply(chunk, trace, out=rights.reshape(-1, len(trace))[: len(chunk)])
            buffers = vectors, factors, first, rights, gradient[: len(rows) * needs_gradient]
            _run_chunk(rows, transposed, symbols, trace, size, *buffers)
        return (gradient,)

    chunk_count = -(-symbols.shape[1] // _CHUNK_SHOTS)
    (gradient,) = parallel_sum(run_range, chunk_count, symbols.size * size * len(trace) / 10)
    return factors, gradient.reshape(*table.shape[:3], -1)[..., :size]
