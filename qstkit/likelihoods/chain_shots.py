"""Shots along a chain of qubits: their effects, the counts of their windows, and subsamples."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qstkit.data.bit_packing import extract_bits
from qstkit.data.shot_table import ShotTable
from qstkit.likelihoods.process_group import ProcessGroup
from qstkit.validation import require_memory

type Floats = NDArray[np.float64]

#: The fraction of their 81 settings that every four neighbours need. Every two need all 9.
MIN_COVERAGE = 0.5


def find_uncovered_sites(codes: NDArray[np.uint8], group: ProcessGroup) -> range:
    """Return neighbours that lack too many bases in ``codes[setting, site]``, or an empty range."""
    n, letters = codes.shape[1], codes.astype(np.int64) - 1
    for size, coverage in ((min(2, n), 1.0), (min(4, n), MIN_COVERAGE)):
        count, cells = n - size + 1, 3**size
        keys = sum(letters[:, i : i + count] * 3**i for i in range(size)) + cells * np.arange(count)
        totals = group.sum_array(np.bincount(keys.ravel(), minlength=count * cells))
        found = np.count_nonzero(totals.reshape(count, cells), axis=1)
        if found.min() < coverage * cells:
            return range(found.argmin(), found.argmin() + size)
    return range(0)


def compute_effects(axes: Floats, confusion: Floats, smoothing: float) -> Floats:
    """Return the effects ``[site, group, symbol, Pauli]`` of `WindowOperator`.

    Args:
        axes: The Bloch vectors of outcome 0, ``[site, group, basis, 3]``.
        confusion: The readout matrices ``[site, observed, prepared]``.
        smoothing: The depolarizing probability that is added to each site.
    """
    offsets = confusion.mean(axis=2)[:, None, :, None, None]
    contrasts = (confusion @ [0.5, -0.5])[:, None, :, None, None]
    vectors = (1 - smoothing) * contrasts * axes[:, :, None]
    effects = np.concatenate([np.broadcast_to(offsets, (*vectors.shape[:4], 1)), vectors], axis=4)
    return effects.reshape(*axes.shape[:2], -1, 4)


def compute_dual_effects(axes: Floats, confusion: Floats) -> tuple[Floats, Floats]:
    """Return each symbol's readout-corrected score for each Pauli, and the mean of that score.

    The arguments and the shapes are those of `compute_effects`.
    """
    scores = (np.array([1, -1]) @ np.linalg.inv(confusion))[:, None, :, None, None]
    parts = scores * axes[:, :, None], np.stack([axes**2] * 2, axis=2)
    first, second = (
        np.insert(part, 0, 1, axis=4).reshape(*axes.shape[:2], -1, 4) for part in parts
    )
    return first, second


def list_axes(table: ShotTable, chain: tuple[int, ...], is_pooled: bool) -> Floats:
    """Return the axes of `compute_effects`: X, Z and Y if ``is_pooled``, or each setting's own."""
    if is_pooled:
        return np.broadcast_to(np.eye(3), (table.n, 1, 3, 3))
    return table.settings.compute_axes().swapaxes(0, 1)[list(chain), :, None]


def count_windows(table: ShotTable, chain: tuple[int, ...], window: int, is_pooled: bool) -> Floats:
    """Return the counts ``[window, group, cell]`` of `WindowOperator`.

    If ``is_pooled``, the Pauli settings that agree on a window are added up.
    """
    from qstkit.kernels.cpu import chain as kernels

    n, base, group_count = (table.n, 6, 1) if is_pooled else (table.n, 2, len(table))
    size, digits = n * group_count * base**window, base ** np.arange(window)
    require_memory(32 * size, f"the windows of {window} qubits", "use a smaller window_size")
    bits = np.arange(2**window)[:, None] >> np.arange(window) & 1
    groups = np.zeros(len(table), int) if is_pooled else np.arange(len(table))
    bases = (np.arange(n) * group_count + groups[:, None]) * base**window
    if is_pooled:
        letters = table.settings.to_codes()[:, list(chain)].astype(np.int64) - 1
        for lag in range(window):
            bases[:, lag:] += letters[:, : n - lag] * digits[-1 - lag]
    columns = table.outcomes, table.starts, table.weights
    counts = kernels.count_windows(*columns, chain, bases, bits @ digits * (base // 2), size)
    return counts.reshape(n, group_count, -1)


def list_symbols(table: ShotTable, chain: tuple[int, ...]) -> NDArray[np.integer]:
    """Return the symbols ``[site, entry]`` of `ShotOperator`, for effects without their groups."""
    bits = extract_bits(table.outcomes, chain).T
    if table.codes is None:
        return 2 * table.setting_index.astype(np.int32) + bits
    return 3 * bits + table.codes[:, list(chain)].T[:, table.setting_index] - 1


def draw_weights(
    weights: Floats, fraction: float | Floats, rng: np.random.Generator, group: ProcessGroup
) -> Floats:
    """Return the weights of a subsample that holds each shot with probability ``fraction``."""
    counts = weights.astype(np.int64)
    drawn = group.run_in_rank_order(lambda: rng.binomial(counts, fraction), rng)
    return drawn + fraction * (weights - counts)


def drop_empty_entries(table: ShotTable, weights: Floats) -> ShotTable:
    """Return ``table`` with the given ``weights``, and without the entries whose weight is 0."""
    kept = np.flatnonzero(weights)
    starts = np.searchsorted(kept, table.starts)
    outcomes = table.outcomes.take(kept, axis=0)
    return replace(table, starts=starts, outcomes=outcomes, weights=weights[kept], passes=None)


def subsample_shots(
    table: ShotTable, count: int, is_priority: NDArray[np.bool_], group: ProcessGroup
) -> ShotTable:
    """Return a random subsample with about ``count`` entries on all ranks, or all if they are few.

    Seven eighths are from the settings that are marked in ``is_priority``, if there are any.
    """
    is_marked = is_priority[table.setting_index]
    totals = group.sum_array(np.bincount(is_marked, table.weights, 2))
    if group.sum_scalar(len(table.weights)) <= count:
        return table
    priority_count = min(count * 7 / 8 if totals[0] else count, totals[1])
    fractions = np.minimum([count - priority_count, priority_count] / np.maximum(totals, 1), 1)
    rng = np.random.default_rng([0, 11])
    return drop_empty_entries(
        table, draw_weights(table.weights, fractions[1 * is_marked], rng, group)
    )


def subsample_settings(table: ShotTable, count: int) -> ShotTable:
    """Return up to ``count`` evenly spaced entries of each setting, with their weights."""
    lengths = np.diff(table.starts)[:, None]
    offsets = (2 * np.arange(count) + 1) * lengths // (2 * count)
    index = (table.starts[:-1, None] + offsets)[lengths[:, 0] > 0]
    weights = np.zeros_like(table.weights)
    weights[index] = table.weights[index]
    return drop_empty_entries(table, weights)
