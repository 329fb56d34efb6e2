"""Estimates of many single Paulis in one pass each over the shots that measure them."""

from __future__ import annotations

import numpy as np

from qstkit.data.drift import DriftTest
from qstkit.data.readout_models import PerQubitReadoutModel
from qstkit.data.shot_matching import SettingIndex
from qstkit.estimation.direct.means import Codes, Floats, clip_interval
from qstkit.estimation.estimate import Z95, Estimate
from qstkit.estimation.linear.passes import compute_spread_scale
from qstkit.estimation.linear.term_sums import PSEUDO_SHOTS


def estimate_raw_paulis(
    index: SettingIndex, paulis: Codes, coefficients: Floats
) -> list[Estimate | None]:
    """Return Wilson's interval of each term, or None if no shot measures it."""
    shots, odd_shots = index.count_parities(paulis)
    totals = np.where(shots > 0, shots, 1)
    means = 1 - 2 * odd_shots / totals
    centers = coefficients * means * totals / (totals + Z95**2)
    errors = np.abs(coefficients) * np.sqrt(totals * (1 - means**2) + Z95**2) / (totals + Z95**2)
    columns = coefficients * means, centers - Z95 * errors, centers + Z95 * errors, errors
    values, lows, highs, errors = (column.tolist() for column in columns)
    return [
        Estimate(value, min(low, value), max(high, value), error) if is_measured else None
        for is_measured, value, low, high, error in zip(
            (shots > 0).tolist(), values, lows, highs, errors, strict=True
        )
    ]


def estimate_corrected_paulis(
    index: SettingIndex,
    paulis: Codes,
    coefficients: Floats,
    model: PerQubitReadoutModel,
    drift: DriftTest | None,
) -> list[Estimate | None]:
    """Return what `CountsPauliMeans.estimate_sum` gives for each term; None below two shots."""
    factors = model.parity_matrices[:, 1]
    moments, ones = index.sum_score_moments(paulis, factors)
    shots = moments[:, :, 0].sum(axis=1)
    totals = np.maximum(shots, 2)
    means = moments[:, :, 1].sum(axis=1) / totals
    # The central moments of each pass, shape (T, passes).
    (count, first, second, third), center = np.moveaxis(moments, 2, 0), means[:, None]
    third = third - center * (3 * second - center * (3 * first - center * count))
    second = np.maximum(second - center * (2 * first - center * count), 0)
    first = first - center * count
    weights = coefficients / totals
    scales = weights / np.sqrt(1 - 1 / totals)
    expected = scales * means
    variances = scales**2 * second.sum(axis=1) + PSEUDO_SHOTS * (expected**2 + weights**2)
    skews = scales**3 * third.sum(axis=1) - PSEUDO_SHOTS * expected * (expected**2 + 3 * weights**2)
    skews /= np.where(variances, variances, 1)
    if drift is not None:
        shares = second / np.maximum(second.sum(axis=1, keepdims=True), 1e-300)
        pairs = zip(first, second * (1 - shares), strict=True)
        variances *= [compute_spread_scale(drift, *pair) for pair in pairs]
    terms, qubits = np.nonzero(paulis)
    within, ones = (coefficients * means)[terms], weights[terms] * ones
    without = (within - ones) / factors[qubits, 0] + ones / factors[qubits, 1]
    parts = model.compute_qubit_variances(np.stack([without, within], axis=1), qubits)
    variances += np.bincount(terms, parts, len(paulis))
    rows = np.stack([shots, coefficients * means, variances, skews, np.abs(coefficients)], axis=1)
    return [
        clip_interval(Estimate.from_variance(value, variance, skew), 0.0, radius)
        if shot_count >= 2
        else None
        for shot_count, value, variance, skew, radius in rows.tolist()
    ]
