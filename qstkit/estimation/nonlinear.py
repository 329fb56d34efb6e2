"""Estimates of the purity and of the fidelity to a mixed target, and the concurrence."""

import math
from dataclasses import replace

import numpy as np

from qstkit.estimation.context import EstimationContext
from qstkit.estimation.estimate import Z95, Estimate
from qstkit.estimation.model_free import ModelFreeEstimates, select_estimate
from qstkit.estimation.observables import Projector
from qstkit.estimation.pass_jackknife import PassJackknife
from qstkit.estimation.subsystems import get_entire_context
from qstkit.kernels import ComputeContext
from qstkit.states import LowRankState, StateModel

# Eigenvectors below this fraction of the leading weight add too little purity to be corrected.
_RELATIVE_WEIGHT = 0.03
# Below this leading weight, the fit does not predict the Paulis that were not measured.
_DOMINANT_WEIGHT = 0.35
# Positivity no longer fixes the minor eigenvectors if this fraction of a projector is unmeasured.
_OPEN_FRACTION = 0.5
# With fewer shots, each half is too small to fit.
_MIN_SHOTS_PER_QUBIT = 32
# Calibrated by `benchmarks.coverage`: the error of the purity from two halves over its
# first-order error from all the data, and its second-order error over a half fit's variance.
_SPLIT_ERROR_FACTOR, _SECOND_ORDER_FRACTION = 1.2, 0.25


def compute_signed_concurrence(model: StateModel) -> float:
    """Return Wootters's ``λ₁ − λ₂ − λ₃ − λ₄``, which is the concurrence where it is positive."""
    state = model.to_low_rank()
    root = np.hstack([state.factor, max(state.floor, 0) ** 0.5 / 2 * np.eye(4)])
    flipped = root[::-1] * np.array([-1, 1, 1, -1])[:, None]  # (Y ⊗ Y) times the root
    return float(np.linalg.svdvals(root.T @ flipped)[:4] @ [1, -1, -1, -1])


def estimate_mixed_fidelity(fits: EstimationContext, target: LowRankState) -> Estimate:
    """Estimate the fidelity to ``target``; it may be 1 if the target itself fits."""
    profile = fits.create_profile(fits.indices)
    extremes = (
        [*profile.find_purity_extremes(), profile.find_closest_state(target)] if profile else []
    )
    estimate = fits.estimate_by_bootstrap(lambda state: state.compute_fidelity(target), extremes)
    low, high = estimate.low, estimate.high
    is_entire = fits is get_entire_context(fits)
    if is_entire and fits.has_open_minor_columns:  # the fidelity is at least tr ρσ
        low = min(low, fits.estimate_overlap(target).low)
    if high < 1 and fits.is_consistent_with(target):
        high = 1.0
    elif is_entire and fits.has_unprofiled_gaps and fits.leading_weight >= _DOMINANT_WEIGHT:
        high = _raise_to_overlap_bound(fits, target, high)
    return replace(estimate, low=low, high=high, error=(high - low) / (2 * Z95))


def _raise_to_overlap_bound(fits: EstimationContext, target: LowRankState, high: float) -> float:
    """Raise ``high`` towards the bound from the overlap with the target's leading eigenvector.

    Incomplete data leave the minor eigenvectors open, and they may equal the target's where those
    of a fit do not. No measurement lowers the fidelity, so that of this projection bounds it.
    """
    if not target.weights[0]:
        return high
    vector = target.factor[:, :1] / target.weights[0] ** 0.5
    overlap = fits.estimate_linear(Projector(vector, fits.compute)).clip_to_range(0, 1)
    expected = min(target.weights[0] + target.floor / target.d, 1)
    nearest = min(max(expected, overlap.low), overlap.high)
    bound = (math.sqrt(nearest * expected) + math.sqrt((1 - nearest) * (1 - expected))) ** 2
    return high + min(overlap.modelled / _OPEN_FRACTION, 1) * max(bound - high, 0)


def estimate_purity(fits: EstimationContext, jackknife: PassJackknife) -> Estimate:
    """Estimate ``tr ρ²``, with no fit if the settings are random local unitaries.

    The fit replaces that estimate only if it is good, has complete data and is much more precise.
    """
    counts = fits.linear_estimator.get_randomized_counts()
    estimate = None if counts is None else ModelFreeEstimates(counts).estimate_purity(fits.indices)
    if estimate is None and (linearized := _estimate_linearized_purity(fits)):
        return linearized  # its variance already includes drift
    if estimate is None or (fits.likelihood.complete and fits.goodness.ok):
        estimate = select_estimate(
            estimate, lambda: fits.estimate_by_bootstrap(LowRankState.compute_purity)
        )
    return jackknife.add_drift_variance(estimate, LowRankState.compute_purity)


def _estimate_linearized_purity(fits: EstimationContext) -> Estimate | None:
    """Estimate ``tr ρ²`` if it needs no bootstrap; from complete data as ``Σ (y² − var y)/d``."""
    likelihood, estimator = fits.likelihood, fits.linear_estimator
    if not likelihood.complete:
        has_enough_shots = likelihood.information >= _MIN_SHOTS_PER_QUBIT * likelihood.n
        if likelihood.has_shots and has_enough_shots and fits.leading_weight >= _DOMINANT_WEIGHT:
            is_saturated = estimator.is_saturated(get_entire_context(fits).reference)
            return None if is_saturated else _estimate_incomplete_purity(fits)
    elif fits.dims == likelihood.dims and (terms := estimator.linearize_purity()):
        constant = 1 - terms.square_sum - fits.goodness.variance_scale * terms.variance_sum
        return fits.estimate_linear(terms.gradient).transform_affine(1, constant / likelihood.d)
    return None


def _estimate_incomplete_purity(fits: EstimationContext) -> Estimate:
    """Estimate the purity from the fits α and β of two independent halves of the data.

    ``tr ρ² = tr αβ + tr α(ρ − β) + tr β(ρ − α) + tr (ρ − α)(ρ − β)``. The middle terms are linear
    in ρ, and each is estimated from the half that is independent of its first factor. The last
    has the mean ``‖bias‖²``, of which the component along the fit is known from the middle terms.

    The halves have the same settings, so with many shots their residuals miss the bias of a
    truncated fit. The cross-fits leave settings out, and their difference from the halves on one
    observable corrects that.
    """
    context, states = fits.likelihood.context, fits.half_states
    gradients = [_create_purity_gradient(state, context) for state in states]
    full_gradient = _create_purity_gradient(fits.reference, context)
    linear, squared_norm = (
        fits.estimate_linear(full_gradient),
        full_gradient.compute_squared_norm(),
    )
    corrections = [
        fits.estimate_on_half(gradient, 1 - index) - gradient.compute_expectation(states[1 - index])
        for index, gradient in enumerate(gradients)
    ]
    value = states[0].compute_overlap(states[1]) + sum(corrections)
    value += corrections[0] * corrections[1] / squared_norm
    value += 2 * linear.value - sum(fits.estimate_on_half(full_gradient, index) for index in (0, 1))
    if math.isinf(linear.error):
        return replace(linear, value=value)
    scale = 2 * _SPLIT_ERROR_FACTOR * max(1 + sum(corrections) / (2 * squared_norm), 0.5)
    fit_variance = sum(state.compute_purity() for state in states) / 2 - states[0].compute_overlap(
        states[1]
    )
    estimate = linear.transform_affine(scale, value - scale * linear.value)
    return estimate.add_variance((_SECOND_ORDER_FRACTION * fit_variance) ** 2)


def _create_purity_gradient(state: LowRankState, context: ComputeContext) -> Projector:
    return Projector(state.factor[:, state.weights >= _RELATIVE_WEIGHT * state.weights[0]], context)
