"""The fidelity from settings that were drawn uniformly, or by importance sampling."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from qstkit.arrays import find_distinct_rows
from qstkit.data import Design
from qstkit.data.parities import get_readout_model
from qstkit.data.randomness import count_draws
from qstkit.estimation.direct.counts import CountsPauliMeans
from qstkit.estimation.direct.means import Floats
from qstkit.estimation.estimate import Estimate
from qstkit.states import TensorNetworkState
from qstkit.states.shadow_scores import (
    DenseShadowScorer,
    ShadowScorer,
    create_shadow_scorer,
    simulate_ideal_scores,
)

# A deficit of the target's own mean score counts as missed weight beyond this many standard errors.
_DEFICIT_THRESHOLD = 2.0
# Above this size, the rare outcomes of one setting can hold much of its mean score.
_MAX_UNCHECKED_QUBITS = 12


def estimate_shadow_fidelity(
    means: CountsPauliMeans, target: TensorNetworkState, design: Design | None
) -> Estimate | None:
    """Estimate the fidelity to a pure ``target``, or return None if its scores are out of reach.

    Each setting has a mean score f, and the mean t that the target itself would give. A fidelity
    ``design`` draws settings in proportion to t, so the estimate is the mean of f/t. With uniform
    settings it is the regression of f on t at t = 1, which is the known mean of t.
    """
    table, model = means.table, get_readout_model(means.counts)
    scorer = create_shadow_scorer(target, len(table), len(table.weights), model.correlated)
    if scorer is None or (model.correlated and not isinstance(scorer, DenseShadowScorer)):
        return None
    draws = count_draws(table.shots) if design is None else _count_design_rows(means, design)
    ideal, scores = scorer.compute_ideal_means(table.settings), scorer.score_entries(table, model)
    if design is not None:
        draws *= ideal > 0
        scores /= np.where(draws, ideal, 1)[table.setting_index]
    if (count := int(draws.sum())) < 3:
        return None
    values = np.bincount(table.setting_index, table.weights * scores) / table.shots
    squares = table.weights * (scores - values[table.setting_index]) ** 2
    noise = np.bincount(table.setting_index, squares) / (
        table.shots * np.maximum(table.shots - 1, 1)
    )
    centered = (ideal - draws @ ideal / count) * (design is None)
    deficit, norm = (1 - draws @ ideal / count) * (design is None), draws @ centered**2 + 1e-300
    slope = float(np.clip(draws @ (centered * values) / norm, 0, 1))
    # The weight of one draw in the regression, and the change when the jackknife leaves it out.
    weights = 1 / count + deficit * centered / (norm + deficit**2)
    residuals = values - draws @ values / count - slope * centered
    changes = weights * residuals / np.maximum(1 - 1 / count - centered**2 / norm, 1 / count)
    variance = float(draws @ changes**2)
    degrees_of_freedom = 3 * variance**2 / (draws @ changes**4 + 1e-300)
    skew = draws @ changes**3 / (variance or 1)
    if design is None and table.codes is not None and draws.max() == 1:
        fraction = count * 3.0**-table.n  # distinct settings are a sample without replacement
        variance = (1 - fraction) * variance + fraction * weights**2 @ noise
    # Repeated draws are pooled, which hides a part of their shot noise from the spread.
    variance += (draws * (draws - 1) * weights**2) @ noise
    if model.shots is not None:
        scales = (
            draws * weights / table.shots / (1 if design is None else np.where(draws, ideal, 1))
        )
        entry_weights = scales[table.setting_index] * table.weights
        variance += scorer.compute_calibration_variance(table, model, entry_weights)
    value = float(draws @ values / count + slope * deficit)
    estimate = Estimate.from_variance(value, variance, skew, min(degrees_of_freedom, count - 1))
    missed = math.sqrt(max(max(deficit, 0) ** 2 - _DEFICIT_THRESHOLD**2 * norm / count**2, 0))
    rare = 0.0
    if table.n > _MAX_UNCHECKED_QUBITS:
        rare = _measure_missed_outcomes(means, scorer, target, ideal, draws, design is not None)
    low, high = estimate.low - slope * missed, estimate.high + (1 - slope) * missed + rare
    return replace(estimate, low=low, high=high, error=estimate.error + (missed + rare) / 4)


def _count_design_rows(means: CountsPauliMeans, design: Design) -> np.ndarray:
    """Return how many draws of ``design`` each measured setting is."""
    codes = means.assigner.codes
    first, index = find_distinct_rows(
        np.vstack([codes, design.to_codes()[~design.mark_extra_rows()]])
    )
    return np.bincount(index[len(codes) :], minlength=len(first))[index[: len(codes)]]


def _measure_missed_outcomes(
    means: CountsPauliMeans,
    scorer: ShadowScorer,
    target: TensorNetworkState,
    ideal: Floats,
    draws: np.ndarray,
    is_importance_sampled: bool,
) -> float:
    """Return the part of the mean score that as many simulated shots of the target fail to find."""
    table, rng = means.table, np.random.default_rng(0)
    shots = int(np.clip(np.median(table.shots), 1, 2**17 // len(table) + 1))
    scores = simulate_ideal_scores(scorer, target, table.settings, shots, np.zeros(table.n), rng)
    scales = draws / draws.sum() / (np.where(draws, ideal, 1) if is_importance_sampled else 1)
    differences = (scales[:, None] * (ideal[:, None] - scores) / shots).ravel()
    if is_importance_sampled:  # the mean of the ideal ratios is exact, so only the scores vary
        differences_error = np.std(scales[:, None] * scores / shots) * math.sqrt(scores.size)
    else:
        differences_error = np.linalg.norm(differences)
    return max(float(differences.sum() - 3 * differences_error), 0.0)
