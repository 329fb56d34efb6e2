"""The estimator for fits of a `ChannelState`, and the calibration of their fidelity."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Dataset
from qstkit.estimation.estimate import Z95, Estimate
from qstkit.estimation.estimator import Estimator
from qstkit.estimation.goodness import Goodness
from qstkit.estimation.observables import ObservableLike
from qstkit.estimation.process.diagnosis import assess_channel_fit
from qstkit.estimation.process.ptm import PtmEstimate, convert_to_ptm
from qstkit.estimation.process.transfer_estimator import TransferEstimator
from qstkit.estimation.refit import RefitEstimator
from qstkit.kernels.channels.transfer import list_digits
from qstkit.likelihoods.channel import ChannelLikelihood
from qstkit.solvers.channels.solver import ChannelSolver
from qstkit.solvers.solution import Solution
from qstkit.states import LowRankState, StateModel
from qstkit.states.channel import ChannelState

# A fit is calibrated if one Kraus operator has this much of its weight.
_MIN_DOMINANT_WEIGHT = 0.4
# The fit and the linear estimate are weighted by their squared errors. That of the fit is their
# difference if it exceeds this many standard errors, and at least these fractions of the white
# noise and of all noise.
_MIN_DEVIATION, _TYPICAL_FLOOR_ERROR, _TYPICAL_NOISE_ERROR = 2.5, 0.25, 0.2
# The fit keeps this much of its noise, so that no observed outcome becomes impossible.
_MIN_NOISE_SCALE = 0.2


def _get_transfer_estimator(
    likelihood: ChannelLikelihood, state: ChannelState
) -> TransferEstimator:
    """Return the linear estimator, which the calibration and the result share."""
    if state not in likelihood.estimator_cache:
        likelihood.estimator_cache[state] = TransferEstimator(likelihood, state)
    return likelihood.estimator_cache[state]


class ChannelEstimator(Estimator):
    """Estimates that depend on neither the solver nor its Kraus rank.

    The methods of `Estimator` refer to the Choi state.

    Args:
        likelihood: All the data.
        reference: Their maximum-likelihood fit at the selected rank, if the solver made one.
    """

    def __init__(self, likelihood: ChannelLikelihood, reference: ChannelState | None) -> None:
        self._likelihood, self._reference = likelihood, reference

    @cached_property
    def state(self) -> ChannelState:
        """The maximum-likelihood fit at the rank that the data support."""
        if self._reference is not None:
            return self._reference
        return ChannelSolver().solve(self._likelihood, np.random.default_rng(0)).state

    @cached_property
    def linear(self) -> TransferEstimator:
        """The estimator of functions of the transfer matrix."""
        return _get_transfer_estimator(self._likelihood, self.state)

    @cached_property
    def goodness(self) -> Goodness:
        """See `Estimator`."""
        return assess_channel_fit(self._likelihood, self.state)

    @cached_property
    def _refit_estimator(self) -> RefitEstimator:
        estimator = RefitEstimator(self._likelihood, self.state)
        vars(estimator)["goodness"] = self.goodness
        return estimator

    def estimate_quantity(self, quantity: Callable[[StateModel], float]) -> Estimate:
        """See `Estimator`."""
        return self._refit_estimator.estimate_quantity(quantity)

    def estimate_expectation(self, observable: ObservableLike) -> Estimate:
        """See `Estimator`."""
        return self._refit_estimator.estimate_expectation(observable)

    def select_subsystems(self, indices: list[int]) -> Estimator:
        """See `Estimator`."""
        return self._refit_estimator.select_subsystems(indices)

    def with_data(self, data: Dataset) -> ChannelEstimator:
        """See `Estimator`. The goodness of fit stays that of this estimator's data."""
        estimator = ChannelEstimator(self._likelihood.with_data(data), self.state)
        estimator.goodness = self.goodness
        return estimator

    def estimate_fidelity(self, target: StateModel) -> Estimate:
        """See `Estimator`. It is linear in the counts if ``target`` has one Kraus operator."""
        channel = cast(ChannelState, target)
        if channel.rank > 1 or channel.choi.floor:
            return self.estimate_quantity(lambda state: state.compute_fidelity(target))
        weights = channel.compute_transfer(self._likelihood.design.context) / channel.choi.d
        return self.linear.estimate_linear(weights, self.goodness.variance_scale)

    def _estimate_squared_norm(self, first: int, divisor: float) -> Estimate:
        def compute_norm(transfer: NDArray[Any]) -> NDArray[np.float64]:
            return np.square(transfer[first:, first:]).sum(dtype=float, keepdims=True)[0] / divisor

        return self.linear.estimate_smooth(compute_norm, self.goodness.variance_scale)[0]

    def estimate_purity(self) -> Estimate:
        """See `Estimator`."""
        return self._estimate_squared_norm(0, self._likelihood.d)

    def estimate_unitarity(self) -> Estimate:
        """Estimate the mean purity of the outputs' traceless parts, which is 1 for a unitary."""
        d_in, d_out = 2**self._likelihood.data.input_count, 2**self._likelihood.n
        return self._estimate_squared_norm(1, (d_in**2 - 1) * d_out / d_in)

    def estimate_success(self) -> Estimate:
        """Estimate the probability that a maximally mixed input gives a count."""
        weights = np.zeros_like(self.linear.transfer)
        weights[0, 0] = 1
        return self.linear.estimate_linear(weights, self.goodness.variance_scale, is_scaled=False)

    @cached_property
    def ptm(self) -> PtmEstimate:
        """The entries of the Pauli transfer matrix."""
        data, values = self._likelihood.data, self.linear.transfer
        errors = np.sqrt(self.linear.compute_entry_variances(self.goodness.variance_scale))
        # An entry changes with the split between preparation and readout error on each qubit
        # that only one of its two Paulis acts on.
        minimum, maximum = np.ones((2, *values.shape), values.dtype)
        on_input, on_output = (list_digits(n, 4) > 0 for n in (data.input_count, data.n))
        for output, index, factor in data.spam.list_gauge_bounds():
            is_input = np.zeros((1, 1), bool) if index is None else on_input[:, index, None]
            minimum *= np.where(on_output[:, output] & ~is_input, factor, 1)
            maximum /= np.where(is_input & ~on_output[:, output], factor, 1)
        ends = values * minimum, values * maximum
        low, high = np.minimum(*ends) - Z95 * errors, np.maximum(*ends) + Z95 * errors
        return PtmEstimate(*map(convert_to_ptm, (values, low, high, errors)))


def calibrate_channel(
    state: ChannelState, likelihood: ChannelLikelihood, solution: Solution[ChannelState]
) -> Solution[ChannelState]:
    """Scale the noise so that the fidelity to the fit's own unitary is the linear estimate.

    Local noise damps heavy Paulis most, while light ones dominate the likelihood, so a fit of low
    rank overestimates that fidelity. With few shots, positivity makes a fit underestimate it.
    """
    choi = state.choi
    if solution.reference is None or state.success or state.output_count < state.input_count:
        return solution
    if choi.weights[0] < _MIN_DOMINANT_WEIGHT or 1 - choi.weights[0] < 1e-4:
        return solution
    isometry = state.compute_nearest_isometry()
    weights = isometry.compute_transfer(likelihood.design.context) / choi.d
    estimate = _get_transfer_estimator(likelihood, state).estimate_linear(weights)
    excess = (fitted := state.compute_overlap(isometry)) - estimate.value
    is_significant = abs(excess) > _MIN_DEVIATION * estimate.error
    expected_square = excess**2 - estimate.error**2 if is_significant else 0.0
    noise = 1 - choi.weights[0]
    typical = _TYPICAL_FLOOR_ERROR * choi.floor + _TYPICAL_NOISE_ERROR * noise
    expected_square = max(expected_square, typical**2)
    excess *= expected_square / (expected_square + estimate.error**2 + 1e-30)
    if excess > 0:
        scale = max(1 - excess / (fitted - 1 / choi.d), 0)
        calibrated = LowRankState(choi.factor * scale**0.5, 1 - scale * (1 - choi.floor))
    else:
        scale = max(1 + excess / noise, _MIN_NOISE_SCALE)
        weights = np.append(1 - scale * noise, scale * choi.weights[1:])
        calibrated = LowRankState(choi.factor * np.sqrt(weights / choi.weights), scale * choi.floor)
    return replace(solution, state=ChannelState.from_nearest_channel(calibrated, state.input_count))
