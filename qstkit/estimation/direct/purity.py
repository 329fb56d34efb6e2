"""Unbiased estimates of the purity of a subsystem."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from qstkit.arrays import iterate_slices
from qstkit.data import ShotTable
from qstkit.data.bit_packing import unpack_bits
from qstkit.data.parities import get_readout_model
from qstkit.data.randomness import count_draws
from qstkit.data.readout_models import PerQubitReadoutModel, ReadoutModel
from qstkit.estimation.direct import bounds
from qstkit.estimation.direct.counts import CountsPauliMeans
from qstkit.estimation.direct.means import Floats, PauliMeans
from qstkit.estimation.estimate import Estimate
from qstkit.kernels import apply_per_qubit

_MAX_LISTED_QUBITS, _MAX_HISTOGRAM_QUBITS, _MAX_PAIRED_QUBITS = 8, 14, 40
# With fewer shots for each setting, pairs from different settings give the smaller variance.
_MIN_PAIRED_SHOTS = 10
_GROUP_COUNT, _REPLICATE_COUNT = 64, 20
_PAIR_KERNEL = np.array([[2.0, -1.0], [-1.0, 2.0]])


def estimate_subsystem_purity(means: PauliMeans, qubits: list[int]) -> Estimate | None:
    """Return the unclipped purity of ``qubits``, or None if the data do not determine it."""
    counts = means if isinstance(means, CountsPauliMeans) else None
    if len(qubits) <= _MAX_LISTED_QUBITS and not (counts and counts.has_random_axes):
        marginal, indices = means.restrict_to_qubits(qubits)
        paulis = bounds.list_subsystem_paulis(indices, marginal.data.n)
        if marginal.count_shots(paulis).min() >= 2:
            return _sum_squared_means(marginal, paulis, 2 ** len(qubits))
    if counts is None or not counts.is_randomized:
        return None
    table, draws = counts.table.select_qubits(qubits), count_draws(counts.table.shots)
    shots = table.shots.sum() / draws.sum()
    estimator: Callable[[ShotTable, np.ndarray, ReadoutModel], Estimate]
    if table.n <= _MAX_LISTED_QUBITS and shots < _MIN_PAIRED_SHOTS and len(table) > 3:
        estimator = _pair_different_settings
    elif table.n <= _MAX_PAIRED_QUBITS and np.count_nonzero(table.shots >= 2) > 1:
        estimator = _pair_within_settings
    else:
        return bounds.create_range_estimate(2.0**-table.n, 1.0)
    model = get_readout_model(counts.counts).marginalize(qubits)
    estimate = estimator(table, draws, model)
    if model.shots is None:
        return estimate
    rng = np.random.default_rng(0)
    values = [estimator(table, draws, model.resample(rng)).value for _ in range(_REPLICATE_COUNT)]
    return estimate.add_variance(float(np.var(values, ddof=1)))


def bound_subsystem_purity(means: PauliMeans, qubits: list[int]) -> Estimate:
    """Return the lower bound from the measured Paulis of the first eight ``qubits``.

    Raises:
        UnderdeterminedError: If they bound nothing.
    """
    paulis = bounds.list_subsystem_paulis(qubits[:_MAX_LISTED_QUBITS], means.data.n)
    is_measured, d, result = means.count_shots(paulis) >= 2, 2.0 ** min(len(qubits), 1000), None
    if is_measured.any():
        lower = _sum_squared_means(means, paulis[is_measured], d)
        result = bounds.create_bounds(lower, bounds.create_constant(1.0))
    return bounds.require_informative(result, 1 / d, 1.0, "the purity", paulis[~is_measured])


def _sum_squared_means(means: PauliMeans, paulis: np.ndarray, d: float) -> Estimate:
    """Estimate ``(1 + Σ⟨P⟩²)/d``, with each square reduced by the variance of its mean."""
    first = means.estimate_sum(paulis, np.zeros(len(paulis)))
    linear = means.estimate_sum(paulis, 2 * first.means / d)
    value = (1 + (first.means**2 - first.variances).sum()) / d
    squares = first.variances**2 * (1 + 2 / np.maximum(first.shots - 1, 1))
    quadratic = 2 * float(squares.sum()) / d**2
    skew = 8 * (first.variances**3).sum() / d**3 + linear.skew * linear.shot_variance
    return _combine_orders(value, linear.variance, quadratic, skew)


def _combine_orders(value: float, linear: float, quadratic: float, third: float) -> Estimate:
    """Return a U-statistic whose plug-in ``linear`` variance holds the ``quadratic`` one twice."""
    variance = max(linear - quadratic, quadratic)
    return Estimate.from_variance(value, variance, 2 * third / (variance or 1))


def _pair_within_settings(table: ShotTable, draws: np.ndarray, model: ReadoutModel) -> Estimate:
    """Return the mean of ``2ᵏ(−2)^(−Hamming distance)`` over distinct shots of one setting."""
    used = table.shots >= 2
    table, draws = table.take(used), draws[used]
    inverses = np.linalg.inv(model.matrices)
    kernels = inverses.mT @ _PAIR_KERNEL @ inverses
    bits, qubits = unpack_bits(table.outcomes, table.n), np.arange(table.n)
    same_shot = np.bincount(
        table.setting_index, table.weights * kernels[qubits, bits, bits].prod(axis=1)
    )
    entries_per_setting = len(table.weights) / len(table)
    if table.n <= _MAX_HISTOGRAM_QUBITS and (
        model.correlated or 2**table.n < 4 * entries_per_setting**2 + 1024
    ):
        sums = _sum_histogram_pairs(table, model)
    else:
        sums = np.empty(len(table))
        logarithms = np.log(np.abs(kernels))[qubits, bits].reshape(len(bits), -1)
        indicators = np.eye(2)[bits].reshape(len(bits), -1)
        signed = table.weights * (1 - 2.0 * (bits.sum(axis=1) % 2))
        for row, entries in enumerate(map(slice, table.starts[:-1], table.starts[1:])):
            sums[row] = sum(
                signed[entries][block]
                @ np.exp(logarithms[entries][block] @ indicators[entries].T)
                @ signed[entries]
                for block in iterate_slices(entries.stop - entries.start, 256)
            )
    values = (sums - same_shot) / (table.shots * (table.shots - 1))
    fractions = draws / draws.sum()
    changes = fractions * (values - fractions @ values) / np.sqrt(1 - fractions)
    variance = float(changes @ changes)
    if variance and table.n > 2 * math.log2(table.shots.sum() + 1):  # pairs of shots hardly repeat
        return bounds.create_range_estimate(2.0**-table.n, 1.0)
    skew = (changes**3).sum() / (variance or 1)
    return Estimate.from_variance(fractions @ values, variance, skew, len(table) - 1)


def _sum_histogram_pairs(table: ShotTable, model: ReadoutModel) -> Floats:
    sums, d = np.empty(len(table)), 2**table.n
    for rows in iterate_slices(len(table), 2**18 // d):
        part = table.take(rows)
        observed = np.bincount(part.index_cells(), part.weights, len(part) * d).reshape(-1, d)
        corrected = model.apply_inverse(observed)
        kernel = np.broadcast_to(_PAIR_KERNEL, (table.n, 2, 2))
        sums[rows] = np.vecdot(corrected, apply_per_qubit(corrected, kernel))
    return sums


def _pair_different_settings(table: ShotTable, draws: np.ndarray, model: ReadoutModel) -> Estimate:
    """Return the mean overlap of the classical shadows of different groups of settings."""
    n, group_count = table.n, min(_GROUP_COUNT, len(table))
    independent = PerQubitReadoutModel(model.matrices)
    signs = independent.parity_matrices[np.arange(n), 1, unpack_bits(table.outcomes, n)]
    vectors = np.ones((len(signs), n, 4))
    vectors[:, :, 1:] = 3 * signs[:, :, None] * table.settings.compute_axes()[table.setting_index]
    # Each draw of a repeated setting goes to a group of its own.
    repeats = table.weights.round().astype(np.int64) if draws.max() > 1 else 1
    entries = np.repeat(np.arange(len(signs)), repeats)
    weights = table.weights[entries] / np.maximum(np.repeat(repeats, repeats), 1)
    rng, settings = np.random.default_rng(0), table.setting_index[entries]
    units = (draws.cumsum() - draws)[settings] + rng.integers(draws[settings])
    groups = rng.permutation(draws.sum())[units] % group_count
    sums = np.empty((group_count, 4**n))
    for group in range(group_count):
        members = groups == group
        halves = [weights[members, None], np.ones((members.sum(), 1))]
        for qubit in range(n):
            half = int(qubit >= n // 2)
            product = vectors[entries[members], qubit, :, None] * halves[half][:, None]
            halves[half] = product.reshape(len(product), 4 * product.shape[2])
        sums[group] = (halves[1].T @ halves[0]).ravel()
    if model.correlated:  # the mean damping of each parity by the joint flips
        masks = (bounds.list_subsystem_paulis(range(n), n) > 0) @ 2 ** np.arange(n)
        ideal = PerQubitReadoutModel(np.broadcast_to(np.eye(2), (n, 2, 2)))
        damped = independent.compute_parities(model.apply(np.eye(2**n)))
        sums[:, 1:] /= (damped * ideal.compute_parities(np.eye(2**n))).mean(axis=0)[masks]
    sizes, d = sums[:, 0], 2**n
    total, pair_count = sums.sum(axis=0), sizes.sum() ** 2 - sizes @ sizes
    value = (total @ total - (sums**2).sum()) / pair_count / d
    mean = total / sizes.sum()
    residuals = (sums - sizes[:, None] * mean) / sizes.sum()
    changes, gram = 2 * residuals @ mean / d, residuals @ residuals.T / d
    np.fill_diagonal(gram, 0)
    gram -= gram.sum() / (group_count * (group_count - 1)) * (1 - np.eye(group_count))
    third = (changes**3).sum() + 8 * abs(np.trace(gram @ gram @ gram))
    linear = float(changes @ changes) * group_count / (group_count - 1)
    return _combine_orders(value, linear, 2 * float((gram**2).sum()), third)
