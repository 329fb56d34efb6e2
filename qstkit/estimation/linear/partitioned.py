"""The sums over data that stay on their MPI ranks: each rank runs the estimator of its shard."""

from __future__ import annotations

import io
import pickle
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Dataset
from qstkit.distributed.partitioned_data import gather_parts
from qstkit.distributed.partitioned_likelihood import PartitionedLikelihood
from qstkit.errors import DataError
from qstkit.estimation.folds import Folds
from qstkit.estimation.linear.base import PurityTerms, create_linear_estimator
from qstkit.estimation.linear.pauli_sums import PauliSums
from qstkit.estimation.linear.term_sums import Noise, TermSums
from qstkit.estimation.observables import Observable
from qstkit.kernels import ComputeContext, to_host

if TYPE_CHECKING:
    from qstkit.estimation.context import EstimationContext


@dataclass
class _RankState:
    """A rank's estimator, whose sums are collective, and its copy of the current observable."""

    sums: Any
    observable: Observable | None = None


class PartitionedPauliSums(PauliSums):
    """Rank 0's estimator for a `PartitionedLikelihood`."""

    likelihood: PartitionedLikelihood

    def __init__(self, likelihood: PartitionedLikelihood) -> None:
        super().__init__(likelihood)
        self._ranks = likelihood.call_on_all_ranks(_create_rank_state)
        self._observable: Observable | None = None

    def _call_sums(self, method: str, observable: Observable, *arguments: object) -> Any:
        if observable is not self._observable:
            payload = _pickle_without_context(observable, self.likelihood.context)
            self._ranks.call_on_all_ranks(_set_observable, payload)
            self._observable = observable
        return self._ranks.call_on_all_ranks(_call_with_observable, method, *arguments)

    def sum_terms(self, observable: Observable, folds: Folds | None) -> TermSums:
        """See `PauliSums`."""
        return self._call_sums("sum_terms", observable, folds)

    def compute_noise(self, observable: Observable, scales: NDArray[np.float64]) -> list[Noise]:
        """See `PauliSums`."""
        return self._call_sums("compute_noise", observable, scales)

    def sum_measured_terms(self, observable: Observable) -> tuple[float, Noise]:
        """See `PauliSums`."""
        return self._call_sums("sum_measured_terms", observable)

    def fit_prediction_error_model(self, folds: Folds) -> tuple[float, float]:
        """See `PauliSums`."""
        return self._ranks.call_on_all_ranks(_fit_prediction_error_model, folds)

    def linearize_purity(self) -> PurityTerms | None:
        """See `LinearEstimator`. For Pauli values, each rank keeps its own terms."""
        if self.likelihood.has_shots:
            return super().linearize_purity()
        terms = self._ranks.call_on_all_ranks(_linearize_purity)
        self._observable = terms and terms.gradient
        return terms

    def _sum_shards(self, sums: NDArray[np.float64]) -> NDArray[np.float64]:
        return sums  # Rank 0 alone runs the methods of this class.

    def extract_complete_marginal(
        self, indices: list[int], fits: EstimationContext
    ) -> Dataset | None:
        """See `LinearEstimator`."""
        if self.likelihood.has_shots:
            has_enough_settings = self.likelihood.row_count >= 3 ** len(indices)
            return super().extract_complete_marginal(indices, fits) if has_enough_settings else None
        scale = fits.goodness.variance_scale
        marginal = self._ranks.call_on_all_ranks(_gather_marginal_values, indices, scale)
        if isinstance(marginal, str):
            raise DataError(marginal)
        return marginal


def _create_rank_state(wrapper: PartitionedLikelihood) -> PartitionedLikelihood:
    likelihood = wrapper.wrap_local()
    likelihood.fold_indices = wrapper.fold_indices
    likelihood.attachment = _RankState(create_linear_estimator(wrapper.local))
    return likelihood


def _localize_folds(likelihood: PartitionedLikelihood, argument: object) -> object:
    """Return ``argument``; if it is a `Folds`, with this rank's part of the assignment."""
    if not isinstance(argument, Folds):
        return argument
    return replace(argument, fold_index=likelihood.fold_indices[argument.fold_index[0]])


def _call_with_observable(
    likelihood: PartitionedLikelihood, method: str, *arguments: object
) -> Any:
    state, local = likelihood.attachment, (_localize_folds(likelihood, each) for each in arguments)
    return getattr(state.sums, method)(state.observable, *local)


def _fit_prediction_error_model(likelihood: PartitionedLikelihood, folds: Folds) -> Any:
    return likelihood.attachment.sums.fit_prediction_error_model(_localize_folds(likelihood, folds))


def _linearize_purity(likelihood: PartitionedLikelihood) -> PurityTerms | None:
    terms = likelihood.attachment.sums.linearize_purity()
    likelihood.attachment.observable = terms and terms.gradient
    return terms


def _gather_marginal_values(
    likelihood: PartitionedLikelihood, indices: list[int], variance_scale: float
) -> Dataset | str | None:
    values = likelihood.attachment.sums.select_marginal_values(indices, variance_scale)
    return None if values is None else gather_parts(values, likelihood.group)


def _pickle_without_context(observable: Observable, context: ComputeContext) -> bytes:
    """Pickle ``observable`` so that each rank can bind it to its own device."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> object:
            if context.on_gpu and isinstance(value, context.xp.ndarray):
                return [to_host(value)]
            return [] if isinstance(value, ComputeContext) else None

    Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(observable)
    return buffer.getvalue()


def _set_observable(likelihood: PartitionedLikelihood, payload: bytes) -> None:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, arrays: list[NDArray[np.generic]]) -> object:
            return likelihood.context.xp.asarray(arrays[0]) if arrays else likelihood.context

    likelihood.attachment.observable = Unpickler(io.BytesIO(payload)).load()


create_linear_estimator.register(PartitionedLikelihood, PartitionedPauliSums)
