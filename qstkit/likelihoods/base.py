"""The interface between a dataset and the solvers and estimators."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Dataset
from qstkit.data.sharding import hash_splitmix64
from qstkit.kernels import ComputeContext
from qstkit.likelihoods.process_group import ProcessGroup
from qstkit.states import StateModel

if TYPE_CHECKING:
    from qstkit.solvers.checkpoint import CheckpointManager

#: Called with the name of the current stage and its step.
type Progress = Callable[[str, int], object]
#: The fold of each row, or another encoding that `Likelihood.exclude_fold` reads.
type FoldIndex = NDArray[np.integer]

# Up to this many rows, folds have equal sizes. No fold depends on the order of the rows.
_MAX_BALANCED_FOLD_ROWS = 2**16


@dataclass
class FitContext:
    """The resources of one call of `qstkit.reconstruct`, shared by all of its likelihoods.

    Attributes:
        compute: The device and precision of the operators.
        progress: The progress callback, if any.
        group: The processes that each hold a shard of the data.
        checkpoint: The checkpoint, while the solver runs.
        row_count: The rows of all shards of the next likelihood, if known; that saves a message.
    """

    compute: ComputeContext
    progress: Progress | None = None
    group: ProcessGroup = field(default_factory=ProcessGroup)
    checkpoint: CheckpointManager | None = None
    row_count: int | None = None

    def without_group(self) -> FitContext:
        """Return the context for a likelihood that this process evaluates on its own."""
        return replace(self, group=ProcessGroup())


class Resources(NamedTuple):
    """The needs of a likelihood, from which its device and precision are selected.

    Attributes:
        workload: The cost of one evaluation, as a number of counts; 0 keeps "auto" on the CPU.
        device_values: The real numbers that it copies to a GPU.
        needs_double: Whether it needs double precision.
        is_dense: Whether its operators act on vectors of the state's full dimension.
    """

    workload: int = 0
    device_values: int = 0
    needs_double: bool = True
    is_dense: bool = True


class DevianceStatistics(NamedTuple):
    """The deviance from a state, for each of `Dataset.list_row_labels`.

    Attributes:
        observed: The deviance, or χ².
        expected: Its mean if the state is true.
        variance: Its variance if the state is true.
    """

    observed: NDArray[np.float64]
    expected: NDArray[np.float64]
    variance: NDArray[np.float64]


class Likelihood[State: StateModel, *Parameters](ABC):
    """A dataset as a function of the ``Parameters`` of a ``State``; see `register_likelihood`.

    A gradient in a complex array is ``∂/∂Re + i ∂/∂Im``. Under MPI, `data` is one shard and every
    method is collective. Losses and gradients are then the shard's terms, which
    `qstkit.distributed.DistributedLikelihood` sums, whereas the attributes describe all shards.

    Attributes:
        data: The dataset, or this rank's shard.
        fit_context: The resources of the fit.
        context: Its device and precision.
        group: Its processes.
        dims: The dimension of each subsystem.
        n: The number of subsystems.
        d: The dimension of the state.
        row_count: The number of rows.
        complete: Whether the data determine every state. Subclasses set it.
        size: The number of independent values in the data. Subclasses set it.
        information: The approximate χ² between two states per unit of squared Frobenius distance,
            for evenly spread measurements; about the number of shots. Subclasses set it.
        noise_known: Whether the noise level is known. If not, the loss takes it as 1.
    """

    data: Dataset
    complete: bool
    size: int
    information: float
    noise_known: bool = True

    def __init__(self, data: Dataset, fit_context: FitContext) -> None:
        self.data, self.fit_context = data, fit_context
        self.context, self.group = fit_context.compute, fit_context.group
        self.dims, self.n, self.d = data.dims, data.n, math.prod(data.dims)
        self.row_count = fit_context.row_count or self.group.sum_scalar(len(data))
        if fit_context.row_count:  # likelihoods that derive from this one have other rows
            self.fit_context = replace(fit_context, row_count=None)

    @abstractmethod
    def convert_state(self, state: State) -> tuple[*Parameters]:
        """Return the parameters of ``state``, with their arrays on the device."""

    @abstractmethod
    def evaluate_negative_log_likelihood(
        self, *parameters: *Parameters
    ) -> tuple[float, *Parameters]:
        """Return half the deviance, followed by its gradient in each of the ``parameters``."""

    @abstractmethod
    def compute_deviance_statistics(self, state: State) -> DevianceStatistics:
        """Compare each row of the data with ``state``."""

    @abstractmethod
    def simulate_data(
        self, state: State, rng: np.random.Generator, noise_variance: float = 1.0
    ) -> Self:
        """Return the likelihood of the same measurements, drawn from ``state``.

        ``noise_variance`` applies unless `noise_known`. Draw in `ProcessGroup.run_in_rank_order`.
        """

    @classmethod
    def estimate_resources(cls, data: Any) -> Resources:
        """Return the needs of the likelihood of ``data``."""
        return Resources()

    def count_cells(self) -> float:
        """Return the number of multinomial cells on all ranks, or infinity for other data."""
        return math.inf

    @cached_property
    def cell_count(self) -> float:
        """About the largest deviance that noise gives; a larger one loosens a fit's tolerance."""
        return self.call_local("count_cells")

    def with_data(self, data: Dataset) -> Self:
        """Return the likelihood of other data of the same kind."""
        return type(self)(data, self.fit_context)

    def select_terms(self, terms: Any) -> Self:
        """Return the likelihood of the same data with other terms, if its loss is a composite."""
        raise TypeError(f"{type(self).__name__} has no terms to select, got {terms!r}")

    def compute_loss(self, state: State) -> float:
        """Return the negative log-likelihood of ``state``."""
        return self.evaluate_negative_log_likelihood(*self.convert_state(state))[0]

    def sum_deviance_statistics(self, state: State) -> tuple[float, float, float]:
        """Return the totals of `compute_deviance_statistics`."""
        observed, expected, variance = self.compute_deviance_statistics(state)
        return float(observed.sum()), float(expected.sum()), float(variance.sum())

    def call_on_all_ranks[T](self, function: Callable[..., T], *arguments: object) -> T:
        """Return ``function(self, *arguments)``. Under MPI all ranks make the call together."""
        return function(self, *arguments)

    def call_local(self, method: str, *arguments: object) -> Any:
        """Return the result of a subclass's ``method``. Under MPI all ranks call it together."""
        return getattr(self, method)(*arguments)

    def split_held_out(self, rng: np.random.Generator) -> tuple[Self, Self] | None:
        """Return likelihoods of 80% and 20% of the shots, or None if the data have no shots."""
        return None

    @property
    def fold_shape(self) -> tuple[int, ...]:
        """The shape of a `FoldIndex`. All zeros is one fold that holds all the data."""
        return (len(self.data),)

    def assign_folds(self, count: int, rng: np.random.Generator) -> tuple[FoldIndex, int]:
        """Assign the rows at random to about ``count`` folds; also return their actual number."""
        keys, count = self.data.row_keys, min(count, self.row_count)
        if self.row_count >= _MAX_BALANCED_FOLD_ROWS:
            hashes = hash_splitmix64(keys.astype(np.uint64) + rng.integers(2**63, dtype=np.uint64))
            return (hashes % count).astype(np.uint8), count
        shard_keys = self.group.allgather(keys)
        fold_index = np.empty(self.row_count, np.uint8)
        fold_index[np.argsort(np.concatenate(shard_keys))] = rng.permutation(self.row_count) % count
        return fold_index[sum(map(len, shard_keys[: self.group.rank])) :][: len(keys)], count

    def exclude_fold(self, fold_index: FoldIndex, fold: int, count: int) -> Self:
        """Return the likelihood of all but one of the ``count`` folds from `assign_folds`."""
        return self.with_data(self.data.take(fold_index != fold))

    def compute_consistency_statistics(self) -> tuple[float, float, float] | None:
        """Return a fit-free χ² with its mean and variance, if it is to replace high-rank refits."""
        return None

    def count_fitted_parameters(self, state: State) -> float:
        """Return the mean deviance that fitting ``state`` to the noise removes."""
        return state.count_parameters()

    def needs_bootstrap_test(self, state: State) -> bool:
        """Return False if simulated data could not overturn a failed deviance test of ``state``."""
        return True
