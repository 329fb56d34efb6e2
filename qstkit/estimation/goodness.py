"""The test of whether a state model explains the data within shot noise."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qstkit.likelihoods import Likelihood
from qstkit.solvers.small_systems import refit_states
from qstkit.states import StateModel

# `benchmarks.coverage` measures the rate of false alarms that these three give.
_SIGNIFICANCE_LEVEL = 0.01
# More refits would rarely take a p-value above this down to the significance level.
_EARLY_STOP_P_VALUE = 0.2
# Large data sets make any misfit significant, but one this small changes no interval by over 5%.
_MIN_POOR_RATIO = 1.1
# The refits of the bootstrap test: a limit on values times model size times refits, and a range.
_WORKLOAD, _MIN_REFITS, _MAX_REFITS = 2**20, 3, 24


@dataclass(frozen=True)
class Goodness:
    """How well the best state explains the data, whatever rank or solver was requested.

    Attributes:
        ok: Whether shot noise explains the misfit; None if the data do not state their noise.
        ratio: The deviance over what shot noise gives. If the fit is not ok, variances are
            multiplied by it.
        p_value: The probability that shot noise alone gives a deviance as large.
        noise: For values with no stated noise, the standard deviation that the residuals show;
            infinite if the fit leaves none.
        cause: If the fit is poor and another reading of the data fits, that reading and the
            option that selects it.
    """

    ok: bool | None
    ratio: float = 1.0
    p_value: float = 1.0
    noise: float | None = None
    cause: str | None = None

    @property
    def variance_scale(self) -> float:
        """The factor on the variances that the model gives."""
        if self.noise is not None:
            return self.noise**2
        return 1.0 if self.ok else self.ratio

    def __str__(self) -> str:
        if self.noise == math.inf:
            return "not tested: the values state no shots or errors, and are too few to show noise"
        if self.noise is not None:
            return (
                f"not tested: the values state no shots or errors, so their noise, "
                f"{self.noise:.2g}, was taken from the residuals"
            )
        if self.ok:
            return "good: shot noise explains the misfit"
        if self.cause:
            return f"poor: the misfit is {self.ratio:.3g} times too large. {self.cause}"
        return (
            f"poor: no state fits within shot noise. The misfit is {self.ratio:.3g} times too "
            f"large, as from drift or miscalibration, so intervals are "
            f"{math.sqrt(self.ratio):.2f} times wider"
        )


def count_residual_degrees_of_freedom(likelihood: Likelihood, state: StateModel) -> int:
    """Return the degrees of freedom of the residuals from which an unknown noise is estimated.

    Redundant data use a full-rank fit, so that rank truncation is not mistaken for noise.
    """
    is_redundant = likelihood.size >= likelihood.d**2
    return likelihood.size - (likelihood.d**2 - 1 if is_redundant else state.count_parameters())


def assess_goodness_of_fit[State: StateModel](
    likelihood: Likelihood,
    state: State,
    fit_larger_model: Callable[[], State],
    create_rng: Callable[[], np.random.Generator],
) -> Goodness:
    """Test the deviance of ``state``. If the test fails, run `retest_fit`.

    Args:
        likelihood: The data.
        state: The fit at the model size that the data support.
        fit_larger_model: Returns a fit with more parameters, so that truncation is not reported
            as a fault of the data.
        create_rng: Returns the generator that draws data from that fit.
    """
    if not likelihood.noise_known:
        count = count_residual_degrees_of_freedom(likelihood, state)
        is_redundant = likelihood.size >= likelihood.d**2
        loss = likelihood.compute_loss(fit_larger_model() if is_redundant else state)
        noise = math.sqrt(2 * loss / count) if count > 0 else math.inf
        return Goodness(None, noise=max(noise, 1e-7))
    goodness = run_deviance_test(likelihood, state)
    return goodness if goodness.ok else retest_fit(likelihood, fit_larger_model, create_rng())


def run_deviance_test(likelihood: Likelihood, state: StateModel) -> Goodness:
    """Compare the deviance of the fit ``state`` with its analytic distribution, without refits."""
    return _DevianceTest(likelihood, state).run_analytically(state.count_parameters())


def retest_fit(
    likelihood: Likelihood, fit_model: Callable[[], StateModel], rng: np.random.Generator
) -> Goodness:
    """Run the data's fit-free test if they have one, or else test ``fit_model()`` by bootstrap."""
    if statistics := likelihood.compute_consistency_statistics():
        return _run_chi_square_test(*statistics)
    test = _DevianceTest(likelihood, state := fit_model())
    goodness = test.run_analytically(likelihood.count_fitted_parameters(state))
    if goodness.ok or not likelihood.needs_bootstrap_test(state):
        return goodness
    return test.run_bootstrap(rng)


def compute_residuals(
    likelihood: Likelihood, state: StateModel, goodness: Goodness
) -> NDArray[np.float64]:
    """Return the deviance of each row from ``state`` as a standard normal score."""
    observed, expected, variance = likelihood.compute_deviance_statistics(state)
    noise_variance = goodness.variance_scale if goodness.ok is None else 1.0
    expected = np.maximum(expected, 0.5)
    return _compute_normal_scores(observed / noise_variance / expected, expected, variance)


def _compute_normal_scores[T: (float, NDArray[np.float64])](ratio: T, mean: T, variance: T) -> T:
    """Apply Wilson and Hilferty's cube root to a scaled χ² that is ``ratio`` times its ``mean``."""
    cube_root_variance = variance / (3 * mean) ** 2
    return (np.cbrt(ratio) - 1 + cube_root_variance) / cube_root_variance**0.5


class _DevianceTest:
    """The deviance of a fit, and two methods to compute its distribution under shot noise."""

    def __init__(self, likelihood: Likelihood, state: StateModel) -> None:
        self._likelihood, self._state = likelihood, state
        self._observed, self._mean, variance = likelihood.sum_deviance_statistics(state)
        self._dispersion = variance / (self._mean + 1)

    def run_analytically(self, parameter_count: float) -> Goodness:
        """Subtract one from the expected deviance for each parameter."""
        mean = max(self._mean - min(parameter_count, self._likelihood.size), 0)
        return _run_chi_square_test(self._observed, mean, self._dispersion * (mean + 1))

    def run_bootstrap(self, rng: np.random.Generator) -> Goodness:
        """Refit simulated data, which is valid at low counts and on the boundary of the model."""
        deviances, state = [], self._state
        refit_cost = self._likelihood.size * math.prod(state.hyperparameters.values())
        for _ in range(min(max(_WORKLOAD // refit_cost, _MIN_REFITS), _MAX_REFITS)):
            simulated = self._likelihood.simulate_data(state, rng)
            (refit,) = refit_states([(simulated, state)], "goodness of fit")
            deviances.append(simulated.sum_deviance_statistics(refit)[0])
            if len(deviances) > _MIN_REFITS:
                if self._compare_with_samples(deviances).p_value > _EARLY_STOP_P_VALUE:
                    break
        return self._compare_with_samples(deviances)

    def _compare_with_samples(self, deviances: list[float]) -> Goodness:
        mean = float(np.mean(deviances))
        variance = max(float(np.var(deviances, ddof=1)), self._dispersion * (mean + 1))
        return _run_chi_square_test(self._observed, mean, variance * (1 + 1 / len(deviances)))


def _run_chi_square_test(observed: float, mean: float, variance: float) -> Goodness:
    """Compare a deviance with a scaled χ² of that ``mean`` and ``variance``."""
    ratio = float((observed + 1) / (mean + 1))
    p_value = math.erfc(_compute_normal_scores(ratio, mean + 1, variance) / math.sqrt(2)) / 2
    return Goodness(bool(p_value > _SIGNIFICANCE_LEVEL or ratio < _MIN_POOR_RATIO), ratio, p_value)
