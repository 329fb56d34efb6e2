"""Estimates of expectation values, the fidelity to a pure state among them.

Measured Paulis enter with their measured values, so complete data need no fit and have no bias.
The others enter with fitted values, corrected by the cross-fits' errors on held-out Paulis of
similar weight. That is a ratio estimator, stratified because noise damps high-weight
Paulis most, while few settings measure mostly low-weight ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qstkit.estimation.estimate import Estimate
from qstkit.estimation.folds import Folds
from qstkit.estimation.linear.term_sums import Noise, TermSums
from qstkit.estimation.observables import Observable

if TYPE_CHECKING:
    from qstkit.estimation.linear.pauli_sums import PauliSums

# `benchmarks.coverage` calibrates these constants.
# The effective number of units that a stratum should have, and that any correction needs.
_TARGET_UNIT_COUNT, _MIN_UNIT_COUNT = 8, 3
_NEGLIGIBLE_FRACTION = 1e-5
# The folds' fits share most of their data, so their errors are correlated. That can double the
# variance from their noise and leaves alone the variance from their bias; this is midway.
_FOLD_CORRELATION_FACTOR = 1.5


def compute_linear_estimate(
    observable: Observable,
    sums: PauliSums,
    get_folds: Callable[[], Folds] | None,
    variance_scale: float,
    degrees_of_freedom: float,
) -> Estimate:
    """Estimate an observable.

    Args:
        observable: The observable.
        sums: The data.
        get_folds: Computes the cross-fits if they are needed; None for complete data.
        variance_scale: The factor on the variance from shots.
        degrees_of_freedom: The degrees of freedom behind that factor.
    """
    if get_folds is None:
        total, noise = sums.sum_measured_terms(observable)
        value = observable.constant + total
        return _create_estimate(value, noise, variance_scale, 0.0, degrees_of_freedom)
    terms = sums.sum_terms(observable, None)
    totals = observable.sum_squared_coefficients_by_weight()
    measured = np.bincount(terms.weight, terms.squared_coefficients, len(totals))
    modelled = float(1 - measured.sum() / totals.sum())
    value = observable.constant + terms.measured.sum()
    if modelled < _NEGLIGIBLE_FRACTION:
        (noise,) = sums.compute_noise(observable, np.ones((1, len(totals))))
        return _create_estimate(value, noise, variance_scale, 0.0, degrees_of_freedom)

    folds = get_folds()
    terms = sums.sum_terms(observable, folds)
    fitted = np.mean([observable.compute_expectation(state) for state in folds.states])
    predicted = fitted - observable.constant - terms.fitted.sum()
    value += predicted
    unmeasured = np.maximum(totals - measured, 0)
    unmeasured *= modelled * totals.sum() / unmeasured.sum()
    ratios, errors, unit_count = np.zeros(len(totals)), np.zeros(terms.unit.max(initial=0) + 1), 0.0
    for weights in _group_strata(terms, unmeasured > _NEGLIGIBLE_FRACTION * totals):
        unit_totals, residual = _sum_by_unit(terms, weights, len(errors))
        ratio = unmeasured[weights].sum() / unit_totals.sum()
        ratios[weights] = ratio
        value += ratio * residual.sum()
        spread = residual - unit_totals * (residual.sum() / unit_totals.sum())
        # The measured units add an error of ratio·spread, and the others √ratio times as much.
        errors += np.sqrt(ratio * (1 + ratio) / (1 - unit_totals / unit_totals.sum())) * spread
        unit_count += _count_effective_units(unit_totals)

    value += _correct_weight_trend(terms, measured, (ratios > 0) * unmeasured - ratios * measured)

    noise, repeated = sums.compute_noise(
        observable, np.stack([1 + ratios, np.sqrt(ratios * (1 + ratios))])
    )
    if unit_count:
        sampling = _FOLD_CORRELATION_FACTOR * max(
            0.0, float(errors @ errors) - variance_scale * repeated.shots
        )
        sampling_fraction = sampling / (
            sampling + variance_scale * noise.shots + noise.calibration + 1e-300
        )
        kurtosis_count = (errors @ errors) ** 2 / ((errors**4).sum() + 1e-300)
        degrees_of_freedom = min(
            degrees_of_freedom,
            min(unit_count - 1, 3 * float(kurtosis_count)) / max(sampling_fraction**2, 1e-9),
        )
    else:
        absolute, relative = sums.fit_prediction_error_model(folds)
        sampling = absolute * unmeasured.sum() + relative * predicted**2
    return replace(
        _create_estimate(value, noise, variance_scale, sampling, degrees_of_freedom),
        modelled=modelled,
    )


def _correct_weight_trend(
    terms: TermSums, measured: NDArray[np.float64], imbalance: NDArray[np.float64]
) -> float:
    """Return the error of strata whose unmeasured Paulis are heavier than their measured ones.

    The residuals change with the Pauli weight, by a slope that is fitted to all measured terms.

    Args:
        terms: The measured terms, with their held-out predictions.
        measured: Their ``Σ c²`` by weight.
        imbalance: The unmeasured ``Σ c²`` by weight, less what the strata's ratios stand for.
    """
    weights = np.arange(len(measured)) - np.arange(len(measured)) @ measured / (measured.sum() or 1)
    if (spread := weights**2 @ measured) <= _NEGLIGIBLE_FRACTION * measured.sum():
        return 0.0
    slope = weights[terms.weight] @ (terms.measured - terms.held_out) / spread
    return float(slope * (weights @ imbalance))


def _create_estimate(
    value: float, noise: Noise, variance_scale: float, sampling: float, degrees_of_freedom: float
) -> Estimate:
    if math.isinf(variance_scale):
        return Estimate.without_bounds(value)
    variance = variance_scale * noise.shots + noise.calibration + sampling
    return Estimate.from_variance(
        value, variance, variance_scale * noise.third / (noise.shots + 1e-300), degrees_of_freedom
    )


def _sum_by_unit(
    terms: TermSums, weights: list[int], unit_count: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each unit's ``Σ c²`` and its held-out residual, within a stratum."""
    is_member = np.zeros(32, bool)
    is_member[weights] = True
    mask = is_member[terms.weight]
    residuals = terms.measured[mask] - terms.held_out[mask]
    return np.bincount(terms.unit[mask], terms.squared_coefficients[mask], unit_count), np.bincount(
        terms.unit[mask], residuals, unit_count
    )


def _count_effective_units(unit_totals: NDArray[np.float64]) -> float:
    return float(unit_totals.sum() ** 2 / (unit_totals @ unit_totals + 1e-300))


def _group_strata(terms: TermSums, unmeasured: NDArray[np.bool_]) -> list[list[int]]:
    """Group the Pauli weights, from the highest that lacks a term, until each has enough units."""
    strata: list[list[int]] = []
    group: list[int] = []
    unit_totals = np.zeros(terms.unit.max(initial=0) + 1)
    for weight in range(len(unmeasured) - 1, 0, -1):
        if group or unmeasured[weight]:
            group.append(weight)
            mask = terms.weight == weight
            np.add.at(unit_totals, terms.unit[mask], terms.squared_coefficients[mask])
        if group and _count_effective_units(unit_totals) >= _TARGET_UNIT_COUNT:
            strata.append(group)
            group, unit_totals = [], np.zeros_like(unit_totals)
    if group and strata:
        strata[-1] += group
    elif group and _count_effective_units(unit_totals) >= _MIN_UNIT_COUNT:
        strata.append(group)
    return strata
