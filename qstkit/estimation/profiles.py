"""States that fit incomplete data about as well as the best fit, and differ from it most.

Incomplete data constrain the unmeasured directions only through positivity, so many states have
about the same likelihood. The bootstrap's refits start at the state that they were simulated from
and stay near it, and so do not show that range. A fit whose loss includes a multiple of the
estimated quantity moves to the end of the range.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qstkit.estimation.bootstrap import LIKELIHOOD_TOLERANCE, find_largest_mixture
from qstkit.kernels import Array, to_host
from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers.identifiability import select_major_components
from qstkit.solvers.optimization import MEDIUM, maximize_likelihood
from qstkit.states import LowRankState

type Matrix = NDArray[np.complex128]
#: Maps a factor U to a function of ``UU†`` whose range is about 1, and its gradient in U.
type Penalty = Callable[[Matrix], tuple[float, Matrix]]

_MAX_STEPS = 100
# This offset keeps the derivative of the entropy finite.
_MIN_EIGENVALUE = 1e-4
# Above this dimension, the penalty omits a target's floor, whose factor has d columns.
_MAX_FLOOR_DIMENSION = 2**10
_MIXTURE_WEIGHTS = np.linspace(0, 1, 33)
# Noise in every direction lowers the fidelity to a mixed target, so its profile extends further.
# `benchmarks.incomplete_measurements` checks the coverage.
_FIDELITY_MULTIPLIER = 4.0
# The entropy changes several times faster than the purity.
_ENTROPY_MULTIPLIER = 0.3


def _evaluate_purity(factor: Matrix) -> tuple[float, Matrix]:
    product = np.linalg.multi_dot([factor, factor.conj().T, factor])
    return float(np.vdot(factor, product).real), 4 * product


def _evaluate_entropy(factor: Matrix) -> tuple[float, Matrix]:
    """Return the entropy in nats, with the floor's weight ``1 − ‖U‖²`` on d other eigenvalues."""
    left, values, right = np.linalg.svd(factor, full_matrices=False)
    weights = np.append(values**2, max(1 - float(values @ values), 0.0))
    logarithms = np.log(weights + _MIN_EIGENVALUE)
    logarithms[-1] -= math.log(len(factor))
    derivatives = -logarithms - weights / (weights + _MIN_EIGENVALUE)
    return float(-weights @ logarithms), 2 * (
        left * values * (derivatives[:-1] - derivatives[-1])
    ) @ right


def list_minor_weight_extremes(fit: LowRankState) -> list[LowRankState]:
    """Return ``fit`` with the weight of its minor columns spread evenly, and in one column."""
    spread = select_major_components(fit)
    column = fit.factor[:, spread.rank :][:, :1]
    if not (norm := np.linalg.norm(column)):
        return [spread]
    factor = np.hstack([spread.factor, column * (math.sqrt(spread.floor) / norm)])
    return [spread, LowRankState.from_factor(factor, 0.0)]


@dataclass(frozen=True)
class LikelihoodProfile:
    """Finds the extreme states of some quantities; each is a state of all subsystems.

    Attributes:
        likelihood: The data.
        fit: Their maximum-likelihood fit, at a rank above the one that they support.
        variance_scale: The noise variance over the one that ``likelihood`` assumes.
        indices: The subsystems of which the quantities are functions.
    """

    likelihood: FactorLikelihood
    fit: LowRankState
    variance_scale: float
    indices: Sequence[int]

    def find_purity_extremes(self) -> list[LowRankState]:
        """Return the states of the highest and the lowest purity, and of the lowest entropy."""
        states = [self._minimize_penalty(_evaluate_purity, sign) for sign in (-1, 1)]
        return [*states, self._minimize_penalty(_evaluate_entropy, _ENTROPY_MULTIPLIER)]

    def find_expectation_extremes(self, traceless: Matrix) -> list[LowRankState]:
        """Return the states of the highest and the lowest value of a ``traceless`` observable."""
        scaled = traceless / (np.ptp(np.linalg.eigvalsh(traceless)) or 1.0)

        def evaluate_expectation(factor: Matrix) -> tuple[float, Matrix]:
            product = scaled @ factor
            return float(np.vdot(factor, product).real), 2 * product

        return [self._minimize_penalty(evaluate_expectation, sign) for sign in (-1, 1)]

    def find_closest_state(self, target: LowRankState) -> LowRankState:
        """Return the state of the highest fidelity to a mixed ``target``."""
        root = target.factor
        if target.floor and target.d <= _MAX_FLOOR_DIMENSION:
            root = np.hstack([root, math.sqrt(target.floor / target.d) * np.eye(target.d)])

        def evaluate_fidelity(factor: Matrix) -> tuple[float, Matrix]:
            left, values, right = np.linalg.svd(root.conj().T @ factor, full_matrices=False)
            return float(values.sum() ** 2), 2 * values.sum() * root @ (left @ right)

        tolerance = LIKELIHOOD_TOLERANCE + math.sqrt(self.likelihood.size)
        return self._minimize_penalty(evaluate_fidelity, -_FIDELITY_MULTIPLIER, tolerance)

    def _minimize_penalty(
        self, penalty: Penalty, multiplier: float, tolerance: float = LIKELIHOOD_TOLERANCE
    ) -> LowRankState:
        """Refit with ``penalty``, and mix the result with `fit` to cost at most ``tolerance``.

        A ``multiplier`` of 1 would move a measured quantity by about its standard error.
        """
        likelihood, dims = self.likelihood, self.likelihood.dims
        weight = multiplier * math.sqrt(likelihood.information * self.variance_scale)
        # With the axes of the subsystems first, the factor is one of their reduced state.
        source = [len(dims) - 1 - index for index in reversed(self.indices)]
        destination, size = list(range(len(source))), math.prod(dims[i] for i in self.indices)

        def evaluate_objective(factor: Array, floor: float) -> tuple[float, Array, float]:
            loss, gradient, derivative = likelihood.evaluate_negative_log_likelihood(factor, floor)
            tensor = np.moveaxis(to_host(factor).reshape(*dims[::-1], -1), source, destination)
            value, change = penalty(tensor.reshape(size, -1))
            change = np.moveaxis(change.reshape(tensor.shape), destination, source)
            change = likelihood.context.as_factor(weight * change.reshape(factor.shape))
            return loss + weight * value, gradient + change, derivative

        refit = maximize_likelihood(
            likelihood,
            self.fit,
            MEDIUM,
            steps=_MAX_STEPS,
            stage="intervals",
            objective=evaluate_objective,
            should_stop_early=lambda losses: False,  # disables restarts, which ignore the penalty
        )
        limit = likelihood.compute_loss(self.fit) + tolerance * self.variance_scale
        return find_largest_mixture(likelihood, self.fit, refit.state, _MIXTURE_WEIGHTS, limit)
