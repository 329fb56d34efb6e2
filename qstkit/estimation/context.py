"""The fits and refits behind the estimates of a `LowRankState`, whichever solver ran."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from qstkit.data import Dataset
from qstkit.estimation.bootstrap import Bootstrap, Quantity
from qstkit.estimation.diagnosis import diagnose_fit
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.folds import Folds, fit_folds, is_tuned_to_settings
from qstkit.estimation.goodness import Goodness, assess_goodness_of_fit
from qstkit.estimation.halves import Half, fit_halves
from qstkit.estimation.linear import LinearEstimator, create_linear_estimator
from qstkit.estimation.observables import Observable, Projector
from qstkit.estimation.profiles import LikelihoodProfile, list_minor_weight_extremes
from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers import MaximumLikelihood
from qstkit.solvers.initialization import resize_rank
from qstkit.solvers.optimization import MEDIUM, maximize_likelihood
from qstkit.solvers.small_systems import fit_full_rank
from qstkit.solvers.solution import LowRankSolution
from qstkit.states import LowRankState

# The higher-rank fit has at least twice the selected rank, and this rank if the limit on data
# values times columns allows it. `benchmarks.coverage` checks both.
_MAX_EXTRA_RANK, _HIGHER_RANK_WORKLOAD = 32, 2**20
# The refits of a profile take too long above this dimension, unless the estimator needs them.
_MAX_PROFILE_DIMENSION = 2**8


def _create_rng(stream: int) -> np.random.Generator:
    return np.random.default_rng([0, stream])


class EstimationContext:
    """The fits behind the estimates. Each is computed on first use, and once.

    Each has its own fixed random stream, so no estimate depends on the fit's seed, or on which
    estimates were requested before it.

    Args:
        likelihood: All the data.
        solution: The solver's result.
        original: For data under another readout calibration, the context of the original data.
            It provides the rank and the goodness of fit.

    Attributes:
        dims: The dimensions of the subsystems that are estimated.
        indices: Their indices in the data.
        compute: The device on which observables of those subsystems are evaluated.
    """

    def __init__(
        self,
        likelihood: FactorLikelihood,
        solution: LowRankSolution,
        original: EstimationContext | None = None,
    ) -> None:
        self.likelihood, self._solution, self._original = likelihood, solution, original
        self.dims, self.compute = likelihood.dims, likelihood.context
        self.indices = list(range(likelihood.n))
        self._tested_state: LowRankState | None = None

    def with_data(self, data: Dataset) -> EstimationContext:
        """Return the context of the same measurements under another readout calibration."""
        return EstimationContext(self.likelihood.with_data(data), self._solution, self)

    @cached_property
    def reference(self) -> LowRankState:
        """The likelihood fit at the rank that the data support."""
        if self._original is not None:
            start = self._original.reference.with_floor(0.02)
            return maximize_likelihood(self.likelihood, start, MEDIUM, stage="intervals").state
        if self._solution.reference is not None:
            return self._solution.reference
        start = resize_rank(self._solution.state, 1, _create_rng(1))
        solver = MaximumLikelihood(tolerance=MEDIUM)
        return solver.solve(self.likelihood, _create_rng(1), start).state

    @cached_property
    def unshrunk_mle(self) -> LowRankState:
        """The maximum-likelihood state at the rank of `reference`, without eigenvalue shrinkage."""
        return maximize_likelihood(self.likelihood, self.reference, MEDIUM, stage="bootstrap").state

    @cached_property
    def higher_rank_mle(self) -> LowRankState:
        """The maximum-likelihood refit at a higher rank, at most d − 1, to detect truncation."""
        if self.likelihood.is_small_system:
            return fit_full_rank(self.likelihood)
        affordable_rank = min(_MAX_EXTRA_RANK, _HIGHER_RANK_WORKLOAD // self.likelihood.size)
        rank = min(self.likelihood.d - 1, max(2 * self.reference.rank, affordable_rank, 4))
        if rank <= self.reference.rank:
            return self.unshrunk_mle
        start = resize_rank(self.reference, rank, _create_rng(2))
        return maximize_likelihood(self.likelihood, start, MEDIUM, stage=f"rank {rank}").state

    @cached_property
    def goodness(self) -> Goodness:
        """The goodness of fit."""
        if self._original is not None:
            return self._original.goodness
        return assess_goodness_of_fit(
            self.likelihood, self.reference, self._fit_tested_state, lambda: _create_rng(3)
        )

    def _fit_tested_state(self) -> LowRankState:
        self._tested_state = self.higher_rank_mle
        return self._tested_state

    @cached_property
    def diagnosed_goodness(self) -> Goodness:
        """`goodness` with the cause of a poor fit, whose search no estimate waits for."""
        if self._original is not None:
            return self._original.diagnosed_goodness
        goodness = self.goodness
        if goodness.ok is not False:
            return goodness
        state = self._tested_state or self.reference
        return diagnose_fit(self.likelihood, goodness, state, _create_rng(8))

    @cached_property
    def folds(self) -> Folds:
        """The cross-fits."""
        return fit_folds(self.likelihood, self.reference, _create_rng(4))

    @cached_property
    def resamples(self) -> Bootstrap:
        """The refits of simulated data."""
        scale = self.goodness.variance_scale
        return Bootstrap.simulate_refits(
            self.likelihood, self.higher_rank_mle, scale, _create_rng(5)
        )

    @property
    def has_unprofiled_gaps(self) -> bool:
        """Whether the data are incomplete, and their estimator does not always take a profile."""
        return not (self.likelihood.complete or self.linear_estimator.needs_profile)

    @cached_property
    def has_open_minor_columns(self) -> bool:
        """Whether missing Paulis limit the minor eigenvectors, beyond what a profile finds.

        The profile of an estimator that always needs one is checked to find the entire range.
        """
        return self.has_unprofiled_gaps and is_tuned_to_settings(self.likelihood, self.reference)

    @cached_property
    def leading_weight(self) -> float:
        """The weight of the leading column in the fit of the entire state."""
        return float(self.reference.weights[0])

    @cached_property
    def _halves(self) -> tuple[Half, Half]:
        return fit_halves(self.likelihood, self.reference, _create_rng(6))

    @cached_property
    def half_states(self) -> list[LowRankState]:
        """The fits of two independent halves of the shots."""
        return [half.state for half in self._halves]

    @cached_property
    def linear_estimator(self) -> LinearEstimator:
        """The estimator for this kind of data."""
        return create_linear_estimator(self.likelihood)

    def estimate_linear(self, observable: Observable) -> Estimate:
        """Estimate an expectation value, without clipping it to its range."""
        return self.linear_estimator.estimate_expectation(observable, self)

    def estimate_overlap(self, state: LowRankState) -> Estimate:
        """Estimate ``tr ρσ``, where σ is ``state`` and counts as exact."""
        estimate = self.estimate_linear(Projector(state.factor, self.compute))
        return estimate.transform_affine(1, state.floor / state.d)

    def estimate_on_half(self, observable: Observable, index: int) -> float:
        """Return the linear estimate of ``observable`` from half ``index`` of the shots alone."""
        half = self._halves[index]
        estimate = create_linear_estimator(half.likelihood).estimate_in_sample(
            observable, half.state
        )
        assert estimate is not None, "data with has_shots need a linear estimator"
        return estimate.value

    def create_profile(self, indices: list[int]) -> LikelihoodProfile | None:
        """Return the profile of the data's subsystems ``indices``, if the bootstrap needs one."""
        if math.isinf(scale := self.goodness.variance_scale):
            return None
        is_affordable = self.likelihood.d <= _MAX_PROFILE_DIMENSION
        if not (
            self.linear_estimator.needs_profile or (is_affordable and self.has_open_minor_columns)
        ):
            return None
        return LikelihoodProfile(self.likelihood, self.higher_rank_mle, scale, indices)

    @cached_property
    def _purity_extremes(self) -> list[LowRankState]:
        profile = self.create_profile(self.indices)
        return profile.find_purity_extremes() if profile else []

    def estimate_by_bootstrap(
        self, quantity: Quantity, extremes: Sequence[LowRankState] | None = None
    ) -> Estimate:
        """Estimate any function of the state; see `Bootstrap`.

        ``extremes`` are states from `create_profile`; by default, those of the purity.
        """
        if math.isinf(self.goodness.variance_scale):
            return Estimate.without_bounds(quantity(self.reference))
        extremes = self._purity_extremes if extremes is None else extremes
        if self.has_unprofiled_gaps and not self.likelihood.has_shots:
            # A high-rank fit shrinks the values that were not measured, and the reference does not.
            extremes = [*extremes, self.reference]
        if self.has_open_minor_columns:
            extremes = [*extremes, *list_minor_weight_extremes(self.higher_rank_mle)]
        return self.resamples.estimate_quantity(quantity, extremes)

    def is_consistent_with(self, state: LowRankState) -> bool:
        """Return True if ``state``, chosen without the data, could be the true state."""
        # The true state's loss exceeds the fit's by about ½ for each of the fit's parameters, and
        # by up to 1 where a column fits pure noise, as for a maximally mixed state.
        count, compute_loss = self.reference.count_parameters(), self.likelihood.compute_loss
        tolerance = (2 + count + 2 * count**0.5) * self.goodness.variance_scale
        return compute_loss(state) < compute_loss(self.reference) + tolerance
