"""Estimates for a state that was fitted as a tensor network."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from qstkit.data import Counts, Dataset
from qstkit.estimation.chain.corrections import CorrectedFit, select_residual_windows
from qstkit.estimation.chain.goodness import assess_chain_fit
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.estimator import Estimator
from qstkit.estimation.goodness import Goodness
from qstkit.estimation.model_free import ModelFreeEstimates, embed_observable, select_estimate
from qstkit.estimation.observables import ObservableLike
from qstkit.likelihoods.chain import ChainLikelihood
from qstkit.likelihoods.chain_loss import ChainTerms
from qstkit.solvers.optimization import ROUGH, maximize_likelihood
from qstkit.solvers.tensor_growth import resize_state
from qstkit.states import StateModel, TensorNetworkState

_REPLICATE_COUNT, _REPLICATE_STEPS = 10, 40
# Refits take this many times fewer complete shots, so long-range order gets a wider interval.
_SHOT_DIVISOR = 6
# The weights of the correction need not be exact, so they come from a truncated target.
_MAX_WEIGHT_BOND = 8


class ChainEstimator(Estimator):
    """Model-free estimates where the data allow them, and otherwise those of the fit.

    The error of the latter comes from refits of random halves of the shots, each
    with a resampled readout calibration. After a poor fit they have no bounds.

    Args:
        likelihood: All the data.
        state: Their fit.
        terms: The terms of the loss that it minimizes.
    """

    def __init__(
        self, likelihood: ChainLikelihood, state: TensorNetworkState, terms: ChainTerms
    ) -> None:
        self._state, self._terms, self._data = state, terms, likelihood.data
        self._likelihood = select_residual_windows(likelihood, state, terms.window)

    @cached_property
    def goodness(self) -> Goodness:
        """See `Estimator`."""
        return assess_chain_fit(self._likelihood, self._state)

    @cached_property
    def _direct(self) -> ModelFreeEstimates:
        return ModelFreeEstimates(self._data)

    @cached_property
    def _fit(self) -> CorrectedFit:
        return CorrectedFit.from_fit(self._likelihood, self._state)

    @cached_property
    def _replicates(self) -> list[CorrectedFit]:
        rng, readout, fits = np.random.default_rng([0, 5]), self._data.readout, []
        terms = replace(self._terms, shot_count=self._terms.shot_count // _SHOT_DIVISOR)
        for _ in range(_REPLICATE_COUNT):
            half = self._likelihood.draw_half(rng)
            if readout is not None:
                half = half.with_confusion(readout.model.resample(rng).matrices)
            half.count_windows()  # the narrower windows of the loss are then their sums
            refit = maximize_likelihood(
                half.select_terms(terms),
                self._state,
                ROUGH,
                steps=_REPLICATE_STEPS,
                stage="intervals",
            )
            fits.append(CorrectedFit.from_fit(half, refit.state))
        return fits

    def _estimate_from_fit(self, quantity: Callable[[CorrectedFit], float]) -> Estimate:
        value = quantity(self._fit)
        if not self.goodness.ok:
            return replace(Estimate.without_bounds(value), modelled=1.0)
        # A half differs from the whole by about the whole's own bias and variance.
        changes = np.array([quantity(fit) for fit in self._replicates]) - value
        estimate = Estimate.from_variance(
            value, np.mean(changes**2), degrees_of_freedom=len(changes)
        )
        return replace(estimate, modelled=1.0)

    def estimate_quantity(self, quantity: Callable[[StateModel], float]) -> Estimate:
        """See `Estimator`."""
        return self._estimate_from_fit(lambda fit: quantity(fit.state))

    def estimate_overlap(self, other: StateModel) -> Estimate:
        """See `Estimator`."""
        if not isinstance(other, TensorNetworkState):
            return super().estimate_overlap(other)
        target = weights = other.reorder_chain(self._state.chain)
        if target.bond_dimension > _MAX_WEIGHT_BOND:
            sizes = _MAX_WEIGHT_BOND, target.kraus_dimension
            weights = resize_state(target, *sizes, 1e-9, np.random.default_rng(0))
        values = self._likelihood.compute_window_values(weights)
        return self._estimate_from_fit(lambda fit: fit.estimate_overlap(target, values))

    def estimate_fidelity(self, target: StateModel) -> Estimate:
        """See `Estimator`."""
        if abs(target.compute_purity() - 1) > 1e-9:
            return super().estimate_fidelity(target)
        return select_estimate(
            self._direct.estimate_fidelity(target),
            lambda: self.estimate_overlap(TensorNetworkState.from_state(target, self._state.chain)),
        )

    def estimate_purity(self) -> Estimate:
        """See `Estimator`."""
        direct = self._direct.estimate_purity(range(self._state.n))
        return select_estimate(
            direct, lambda: self._estimate_from_fit(CorrectedFit.estimate_purity)
        )

    def estimate_expectation(self, observable: ObservableLike) -> Estimate:
        """See `Estimator`."""
        return _Subsystem(self, list(range(self._state.n))).estimate_expectation(observable)

    def estimate_entry(self, row: int, column: int) -> tuple[Estimate, Estimate]:
        """See `Estimator`."""
        return _Subsystem(self, list(range(self._state.n))).estimate_entry(row, column)

    def extract_complete_marginal(self, indices: list[int]) -> Dataset | None:
        """See `Estimator`."""
        return self._direct.extract_complete_marginal(indices)

    def select_subsystems(self, indices: list[int]) -> Estimator:
        """See `Estimator`."""
        return _Subsystem(self, indices)

    def with_data(self, data: Dataset) -> Estimator:
        """See `Estimator`."""
        return _Recalibrated(self, cast(Counts, data))


class _Recalibrated(ChainEstimator):
    """The same shots under another calibration, with the relative errors of the first fit."""

    def __init__(self, parent: ChainEstimator, data: Counts) -> None:
        self._parent, self._data, self._terms = parent, data, parent._terms
        identity = np.tile(np.eye(2), (data.n, 1, 1))
        confusion = data.readout.matrices if data.readout else identity
        self._likelihood = parent._likelihood.with_confusion(confusion)

    @cached_property
    def _state(self) -> TensorNetworkState:  # type: ignore[override]
        # Uncorrected readout errors become noise of the state, which needs Kraus indices.
        first, rng = self._parent._state, np.random.default_rng(0)
        kraus, noise = max(first.kraus_dimension, 3), min(0.1, first.n**-0.5)
        start = resize_state(first, first.bond_dimension, kraus, noise, rng)
        terms = replace(self._terms, shot_count=self._terms.shot_count // _SHOT_DIVISOR)
        likelihood = self._likelihood.select_terms(terms)
        return maximize_likelihood(likelihood, start, ROUGH, steps=100, stage="intervals").state

    def _estimate_from_fit(self, quantity: Callable[[CorrectedFit], float]) -> Estimate:
        value, estimate = quantity(self._fit), self._parent._estimate_from_fit(quantity)
        scale = abs(value / estimate.value) if value and estimate.value else 1.0
        return estimate.transform_affine(scale, value - scale * estimate.value)


class _Subsystem(Estimator):
    """The estimates for some of the qubits, from the fit and the data of all."""

    def __init__(self, parent: ChainEstimator, indices: list[int]) -> None:
        self._parent, self._indices = parent, indices

    @property
    def goodness(self) -> Goodness:
        return self._parent.goodness

    def estimate_quantity(self, quantity: Callable[[StateModel], float]) -> Estimate:
        return self._parent.estimate_quantity(
            lambda s: quantity(s.select_subsystems(self._indices))
        )

    def estimate_purity(self) -> Estimate:
        direct = self._parent._direct.estimate_purity(self._indices)
        return select_estimate(direct, super().estimate_purity)

    def estimate_expectation(self, observable: ObservableLike) -> Estimate:
        parent = self._parent
        terms = embed_observable(observable, self._indices, parent._data.n)
        return select_estimate(
            parent._direct.estimate_expectation(terms),
            lambda: parent._estimate_from_fit(
                lambda fit: float(
                    fit.state.compute_code_expectations(terms.codes) @ terms.coefficients
                )
            ),
        )

    def estimate_entry(self, row: int, column: int) -> tuple[Estimate, Estimate]:
        def compute_entry(state: StateModel) -> complex:
            return cast(TensorNetworkState, state).compute_entry(row, column)

        real = self.estimate_quantity(lambda state: compute_entry(state).real)
        return real, self.estimate_quantity(lambda state: compute_entry(state).imag)

    def select_subsystems(self, indices: list[int]) -> Estimator:
        return _Subsystem(self._parent, [self._indices[index] for index in indices])

    def with_data(self, data: Dataset) -> Estimator:
        return self._parent.with_data(data).select_subsystems(self._indices)
