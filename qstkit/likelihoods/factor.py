"""The interface that MiFGD and the other solvers for `LowRankState` need."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Counts, Dataset, Paulis
from qstkit.kernels import Array, newton
from qstkit.kernels.count_batch import CountBatch, pack_points
from qstkit.kernels.small_systems import select_statistics_kernels
from qstkit.likelihoods.base import Likelihood
from qstkit.likelihoods.deviance import STEPS_PER_E, tabulate_moments
from qstkit.states import LowRankState
from qstkit.states.low_rank import count_parameters

if TYPE_CHECKING:
    from qstkit.data import Expectations

#: Maps a factor and row indices to the mean least-squares loss of those rows, and its gradient.
type BatchLoss = Callable[[Array, NDArray[np.integer]], tuple[float, Array]]

# With fewer shots of a setting, the deviance of a small system is far from its approximation.
_MIN_ANALYTIC_SHOTS = 10


class LeastSquaresTerms(NamedTuple):
    """`FactorLikelihood.evaluate_least_squares` as a mean of terms, for minibatch solvers.

    Attributes:
        data: This rank's terms, one in each row.
        term_count: The number of terms on all ranks.
        critical_batch_size: The batch size whose noise about doubles the curvature of the loss.
        create_batch_loss: Returns the `BatchLoss` of a dataset with any of the ranks' terms.
    """

    data: Dataset
    term_count: int
    critical_batch_size: int
    create_batch_loss: Callable[[Any], BatchLoss]


class FactorLikelihood(Likelihood[LowRankState, Array, float]):
    """A likelihood of ``UU† + floor·I/d``, whose parameters are U, shape (d, rank), and the floor.

    Attributes:
        is_invertible: Whether `estimate_density_matrix` is implemented.
        has_shots: Whether the data are counts of single shots, so that `split_in_half` applies.
        is_small_system: Whether the data are complete, and `create_count_batch` applies.
    """

    is_invertible: bool = False
    has_shots: bool = False
    is_small_system: bool = False

    @abstractmethod
    def evaluate_least_squares(self, factor: Array) -> tuple[float, Array]:
        """Return a sum of squares near ``‖UU† − ρ‖²/4``, up to traces, and its gradient."""

    @abstractmethod
    def apply_backprojection(self, vectors: Array) -> Array:
        """Multiply ``vectors``, shape (d, k), by a traceless linear estimate of ``ρ − I/d``."""

    def convert_state(self, state: LowRankState) -> tuple[Array, float]:
        """See `Likelihood`."""
        return self.context.as_factor(state.factor), state.floor

    def create_least_squares_terms(self) -> LeastSquaresTerms:
        """Return the terms for minibatches. This default binds a new likelihood for each batch."""
        fit_context = self.fit_context.without_group()

        def create_batch_loss(data: Dataset) -> BatchLoss:
            def evaluate_batch(factor: Array, indices: NDArray[np.integer]) -> tuple[float, Array]:
                return type(self)(data.take(indices), fit_context).evaluate_least_squares(factor)

            return evaluate_batch

        return LeastSquaresTerms(self.data.listed(), self.row_count, self.d, create_batch_loss)

    def estimate_density_matrix(self) -> Array:
        """Return the linear inversion of complete data, shape (d, d), in double precision."""
        raise NotImplementedError

    def split_in_half(self, rng: np.random.Generator) -> list[FactorLikelihood]:
        """Return the likelihoods of two random halves of the shots."""
        raise NotImplementedError

    def create_count_batch(self) -> CountBatch:
        """Return the counts of all shards with their dense effects, on the host."""
        raise NotImplementedError

    @cached_property
    def count_batch(self) -> CountBatch:
        """The result of `create_count_batch`."""
        return self.create_count_batch()

    def sum_deviance_statistics(self, state: LowRankState) -> tuple[float, float, float]:
        """See `Likelihood`."""
        if not (
            self.is_small_system
            and self.group.size == 1
            and (compiled := select_statistics_kernels())
        ):
            return super().sum_deviance_statistics(state)
        factor, moments = np.ascontiguousarray(state.factor), tabulate_moments()
        return compiled.sum_deviance_statistics(
            *self.count_batch, factor, state.floor, moments, STEPS_PER_E
        )

    def count_fitted_parameters(self, state: LowRankState) -> float:
        """See `Likelihood`. Positivity empties some columns, and an empty one fits no noise."""
        if self.is_small_system:
            points = pack_points(state.factor[None], np.array([state.floor]))
            return float(newton.count_effective_parameters(self.count_batch, points)[0])
        return count_parameters(self.d, max(1, int((state.weights * self.information >= 1).sum())))

    def needs_bootstrap_test(self, state: LowRankState) -> bool:
        """See `Likelihood`; `count_fitted_parameters` is accurate for a small system."""
        if not self.is_small_system:
            return True
        readout = cast(Counts, self.data).readout
        has_noisy_calibration = readout is not None and readout.model.shots is not None
        return has_noisy_calibration or self.information < _MIN_ANALYTIC_SHOTS * self.row_count

    def list_pauli_values(self) -> Expectations | None:
        """Return the measured Pauli values with their variances, if they are cheap to list."""
        return None

    def may_be_conjugation_invariant(self) -> bool:
        """Return False if the data can distinguish a state from its complex conjugate."""
        return True

    def list_missing_paulis(self, max_count: int) -> Paulis | None:
        """Return Paulis or settings that incomplete data lack, or None if labels do not apply."""
        return None

    def suggest_settings(self, paulis: list[str], max_count: int) -> tuple[list[str], str]:
        """Return up to ``max_count`` settings that measure the first ``paulis``, and a remark."""
        return list(dict.fromkeys(label.replace("I", "Z") for label in paulis))[:max_count], ""
