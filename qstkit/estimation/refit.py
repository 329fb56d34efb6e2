"""The default estimator for any state model: a parametric bootstrap of its likelihood fit."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qstkit.data import Dataset
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.estimator import Estimator
from qstkit.estimation.goodness import Goodness, assess_goodness_of_fit
from qstkit.estimation.observables import ObservableLike, parse_observable
from qstkit.likelihoods import Likelihood
from qstkit.solvers.optimization import MEDIUM, maximize_likelihood
from qstkit.states import StateModel

_REFIT_COUNT = 24


@dataclass(frozen=True, eq=False)
class RefitEstimator(Estimator):
    """Estimates that are corrected for the bias and the spread of refits of simulated data.

    They hold only if the true state is in the model, which `goodness` tests.

    Attributes:
        likelihood: All the data.
        state: Their maximum-likelihood fit.
        parent: For a subsystem, the estimator of the entire state.
        indices: For a subsystem, its indices in that state.
    """

    likelihood: Likelihood
    state: StateModel
    parent: RefitEstimator | None = None
    indices: tuple[int, ...] = ()

    @cached_property
    def goodness(self) -> Goodness:
        """See `Estimator`."""
        if self.parent is not None:
            return self.parent.goodness
        rng = np.random.default_rng([0, 3])
        return assess_goodness_of_fit(self.likelihood, self.state, lambda: self.state, lambda: rng)

    @cached_property
    def _refits(self) -> list[StateModel]:
        rng, variance = np.random.default_rng([0, 5]), self.goodness.variance_scale
        simulated = (
            self.likelihood.simulate_data(self.state, rng, variance) for _ in range(_REFIT_COUNT)
        )
        return [
            maximize_likelihood(s, self.state, MEDIUM, stage="bootstrap").state for s in simulated
        ]

    def estimate_quantity(self, quantity: Callable[[StateModel], float]) -> Estimate:
        """See `Estimator`."""
        if self.parent is not None:
            return self.parent.estimate_quantity(
                lambda s: quantity(s.select_subsystems(self.indices))
            )
        value, scale = quantity(self.state), self.goodness.variance_scale
        if math.isinf(scale):
            return Estimate.without_bounds(value)
        draws = np.array([quantity(refit) for refit in self._refits])
        scale = (scale if self.likelihood.noise_known else 1) * (1 + 1 / len(draws))
        estimate = Estimate.from_variance(
            2 * value - draws.mean(), scale * draws.var(ddof=1), degrees_of_freedom=len(draws) - 1
        )
        return replace(estimate, modelled=1.0)

    def estimate_expectation(self, observable: ObservableLike) -> Estimate:
        """See `Estimator`."""
        dims = tuple(self.state.dims[index] for index in self.indices) or self.state.dims
        paulis, coefficients = parse_observable(observable, dims)
        return self.estimate_quantity(
            lambda s: float(s.compute_expectations(paulis) @ coefficients)
        )

    def select_subsystems(self, indices: list[int]) -> RefitEstimator:
        """See `Estimator`."""
        return RefitEstimator(self.likelihood, self.state, self, tuple(indices))

    def with_data(self, data: Dataset) -> RefitEstimator:
        """See `Estimator`."""
        if self.parent is not None:
            return self.parent.with_data(data).select_subsystems(list(self.indices))
        likelihood = self.likelihood.with_data(data)
        fit = maximize_likelihood(likelihood, self.state, MEDIUM, stage="intervals")
        return RefitEstimator(likelihood, fit.state)
