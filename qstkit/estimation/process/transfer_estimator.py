"""The linear estimate of a transfer matrix, and the variance of its functions.

Complete data are inverted, so the estimate is unbiased and does not depend on any fit. For a subset
of the rows it is a fit plus the inverted residuals. Each residual is that of a fit without its row,
which keeps the estimate unbiased over the choice of the subset even if the fit's rank is too low.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.data.readout_models import PerQubitReadoutModel
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.linear.passes import PassSpread
from qstkit.kernels import Array, apply_per_qubit, compute_row_dots, to_host
from qstkit.likelihoods.channel import ChannelLikelihood
from qstkit.solvers.optimization import ROUGH, maximize_likelihood
from qstkit.states.channel import ChannelState

type Floats = NDArray[Any]

_FOLD_COUNT, _FOLD_STEPS = 4, 12
# Shots spread over each row's outcomes, so that an outcome that never occurred has a variance.
_PSEUDO_SHOTS = 4.0
# The number of replicas is this over the number of counts and entries, within the range.
_REPLICA_WORKLOAD, _MIN_REPLICAS, _MAX_REPLICAS = 2**22, 16, 100


def _apply_to_qubit(matrix: Floats, transfer: Floats, stride: int) -> Floats:
    return (matrix.astype(transfer.dtype) @ transfer.reshape(-1, 4, stride)).reshape(transfer.shape)


class TransferEstimator:
    """Estimates functions of the transfer matrix ``T[Q, P]`` of `qstkit.kernels.channels`.

    For lossy data T is scaled to ``T[0, 0] = 1``, so that it describes the shots that were kept.

    Args:
        likelihood: All the data.
        state: Their maximum-likelihood fit.
    """

    def __init__(self, likelihood: ChannelLikelihood, state: ChannelState) -> None:
        self._likelihood, self._state = likelihood, state
        self._data, self._design = likelihood.data, likelihood.design

    @cached_property
    def _baseline(self) -> tuple[Floats, Array]:
        """A transfer matrix, and residual frequencies on the device, whose inversion adds to it."""
        likelihood, design = self._likelihood, self._design
        baseline = np.zeros((4**self._data.input_count, 4**self._data.n), design.context.real)
        if likelihood.complete:
            return baseline, design.frequencies
        residuals = design.frequencies.copy()
        fold_index, count = likelihood.assign_folds(_FOLD_COUNT, np.random.default_rng(0))
        for fold in range(count):
            training, rows = likelihood.exclude_fold(fold_index, fold, count), fold_index == fold
            options: dict[str, Any] = {"steps": _FOLD_STEPS, "stage": "cross-fitting"}
            fit = maximize_likelihood(training, self._state, ROUGH, **options).state
            transfer = fit.compute_transfer(design.context)
            transfer *= fit.success or 1
            held_out = likelihood.with_data(self._data.take(rows)).design
            predicted = held_out.predict_probabilities(transfer, design.spam.input_vectors)
            residuals[likelihood.context.xp.asarray(rows)] -= predicted
            baseline += float(rows.mean()) * transfer
        return baseline, residuals

    @cached_property
    def _unscaled(self) -> Floats:
        baseline, residuals = self._baseline
        return baseline + self._design.invert_frequencies(residuals)

    @property
    def success(self) -> float:
        """The probability that a maximally mixed input gives a count."""
        return 1.0 if self._data.trials is None else float(self._unscaled[0, 0])

    @cached_property
    def transfer(self) -> Floats:
        """The estimate of T, shape (d_in², d_out²)."""
        return self._unscaled / self.success

    @cached_property
    def _fitted(self) -> Floats:
        return self._state.compute_transfer(self._design.context)

    def _iterate_spam_maps(self) -> Iterator[list[tuple[Floats, int]]]:
        """Yield, for each calibration error, the 4×4 maps that change T and their strides."""
        design = self._design
        for output, output_map, index, vectors in design.spam.iterate_deviations():
            maps = [(output_map, 4**output)] if output_map.any() else []
            if index is not None:
                maps.append((-design.duals[index].T @ vectors, 4 ** (self._data.n + index)))
            yield maps

    def _iterate_spam_changes(self) -> Iterator[Floats]:
        """Yield the change of T from each independent error of the calibration."""
        for maps in filter(None, self._iterate_spam_maps()):
            yield np.sum([_apply_to_qubit(m, self._fitted, stride) for m, stride in maps], axis=0)

    def _compute_spam_variance(self, weights: Floats) -> float:
        gradients: dict[int, Floats] = {}
        variance = 0.0
        for maps in self._iterate_spam_maps():
            for stride in {stride for _, stride in maps} - gradients.keys():
                left, right = (a.reshape(-1, 4, stride) for a in (weights, self._fitted))
                gradients[stride] = np.tensordot(left, right, ((0, 2), (0, 2)))
            variance += sum(float(np.vdot(m, gradients[stride])) for m, stride in maps) ** 2
        return variance

    def estimate_linear(
        self, weights: Floats, variance_scale: float = 1.0, *, is_scaled: bool = True
    ) -> Estimate:
        """Estimate ``Σ weights · T``; unless ``is_scaled``, T includes `success`."""
        data, design, (baseline, residuals) = self._data, self._design, self._baseline
        offset, success = 0.0, self.success if is_scaled else 1.0
        if data.trials is not None and is_scaled:  # the linearization of a ratio
            weights, offset = weights.copy(), float((weights * self.transfer).sum(dtype=float))
            weights[0, 0] -= offset
        scores = design.compute_scores(weights) / success
        terms = to_host(compute_row_dots(scores, residuals)).astype(float)
        value = offset + terms.sum()
        if not self._likelihood.complete:
            value += (weights * baseline).sum(dtype=float) / success
        means = compute_row_dots(scores, design.frequencies)
        squares, means = (scores - means[:, None]) ** 2, to_host(means)
        lost = means**2 * (1 - data.shots / data.attempts)
        row_variances = (
            to_host(compute_row_dots(squares, design.frequencies)) + lost
        ) / data.attempts
        variance, degrees_of_freedom = row_variances.sum(), np.inf
        # Near a deterministic outcome the variance grows with any noise that changes the value.
        shift = (to_host(scores.mean(axis=1, dtype=float)) - means).sum()
        growth = (to_host(squares.mean(axis=1)) / data.attempts).sum() - variance
        is_informative = data.trials is None and abs(shift) > 0.1 and growth > 0
        if data.passes is not None:
            spread = PassSpread(data.passes)
            spread.add_settings(np.arange(len(data)), to_host(scores), row_variances)
            variance_scale = max(variance_scale, spread.compute_variance_scale())
        if not self._likelihood.complete:
            deviations, fraction = (terms - terms.mean()) ** 2, 1 / design.row_weight
            variance = fraction * variance + (1 - fraction) * deviations.sum()
            degrees_of_freedom = 3 * deviations.sum() ** 2 / (deviations @ deviations + 1e-300)
        variance = variance * variance_scale + self._compute_spam_variance(weights)
        derivative = growth / shift if is_informative else 0.0
        return Estimate.from_variance(value, variance, derivative, degrees_of_freedom)

    @cached_property
    def _smoothed_frequencies(self) -> Floats:
        data = self._data
        pseudo_counts = _PSEUDO_SHOTS / 2**data.n
        smoothed = (data.table + pseudo_counts) / (data.attempts + _PSEUDO_SHOTS * 1.0)[:, None]
        return smoothed.astype(self._design.context.real)

    def compute_entry_variances(self, variance_scale: float = 1.0) -> Floats:
        """Return the variance of each entry of `transfer`."""
        data, design, frequencies = self._data, self._design, self._smoothed_frequencies
        readout = design.spam.readout
        matrices = np.tile(np.eye(2), (data.n, 1, 1)) if readout is None else readout.matrices
        moments = apply_per_qubit(frequencies, PerQubitReadoutModel(matrices).parity_matrices ** 2)
        moments = (moments - design.compute_parities(frequencies) ** 2).clip(0)
        moments /= data.attempts[:, None]
        weights, squared_duals = design.mask_weights**2, design.duals**2
        variances = design.row_map.apply_adjoint(moments * weights, squared_duals)
        if not self._likelihood.complete:
            # Few rows measure one entry, so the squared residuals are also pooled over the rows.
            squares = to_host(design.compute_parities(self._baseline[1])) ** 2
            fraction = 1 / design.row_weight
            observed = design.row_map.apply_adjoint(squares * weights, squared_duals)
            pooled = design.compute_expected_squares(np.maximum(squares, moments).mean(axis=0))
            variances = fraction * variances + (1 - fraction) * np.maximum(observed, pooled)
        if data.trials is not None:
            variances = (variances + self.transfer**2 * variances[0, 0]) / self.success**2
            variances[0, 0] = 0
        variances *= variance_scale
        for change in self._iterate_spam_changes():
            variances += change**2
        return variances

    def _iterate_shot_noise(self, count: int) -> Iterator[Floats]:
        """Yield random changes of `transfer` with the covariance of its shot and row noise."""
        data, design, rng = self._data, self._design, np.random.default_rng(0)
        frequencies, real = self._smoothed_frequencies, design.context.real
        lost = np.sqrt((1 - frequencies.sum(axis=1, keepdims=True)).clip(0))
        fraction = 1 / design.row_weight
        for _ in range(count):
            noise = np.sqrt(frequencies) * rng.standard_normal(frequencies.shape, real)
            totals = noise.sum(axis=1, keepdims=True) + lost * rng.standard_normal(lost.shape, real)
            noise = (noise - frequencies * totals) * np.sqrt(fraction / data.attempts)[:, None]
            if fraction < 1:
                signs = rng.choice([-1.0, 1.0], lost.shape)
                noise += (1 - fraction) ** 0.5 * signs * to_host(self._baseline[1])
            change = design.invert_frequencies(noise) / self.success
            yield change - change[0, 0] * self.transfer

    def estimate_smooth(
        self, function: Callable[[Floats], Floats], variance_scale: float = 1.0
    ) -> list[Estimate]:
        """Estimate each value of a smooth ``function`` of T, without its second-order bias."""
        size = self._data.table.size + self.transfer.size
        count = min(max(_REPLICA_WORKLOAD // size, _MIN_REPLICAS), _MAX_REPLICAS)
        values = function(self.transfer)
        odd, even = np.zeros((2, count, len(values)))
        for index, change in enumerate(self._iterate_shot_noise(count)):
            above, below = function(self.transfer + change), function(self.transfer - change)
            odd[index], even[index] = (above - below) / 2, (above + below) / 2 - values
        variances = variance_scale * ((odd**2).mean(axis=0) + even.var(axis=0, ddof=1))
        for change in self._iterate_spam_changes():
            variances += (function(self.transfer + change) - values) ** 2
        return [
            Estimate.from_variance(value, variance, degrees_of_freedom=count)
            for value, variance in zip(values - even.mean(axis=0), variances, strict=True)
        ]
