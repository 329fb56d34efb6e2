"""The likelihood of data that stay on their ranks, with all the methods that estimates use."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from qstkit.data import Dataset, Expectations
from qstkit.distributed.array_trees import copy_tree_to_host
from qstkit.distributed.likelihood import DistributedLikelihood
from qstkit.distributed.partitioned_data import PartitionedData
from qstkit.distributed.service import RankService
from qstkit.likelihoods import FactorLikelihood, create_likelihood
from qstkit.likelihoods.base import FoldIndex
from qstkit.likelihoods.count_pooling import pool_complete_values
from qstkit.states import StateModel


class PartitionedLikelihood(DistributedLikelihood):
    """A `DistributedLikelihood` that rank 0 may call after the fit. Constructing it is collective.

    Args:
        local: This rank's likelihood of `Counts` or `Expectations`, bound to its group.
        service: The service of that group.

    Attributes:
        fold_indices: This rank's part of each fold assignment. A `FoldIndex` of this class holds
            only an index into that list.
        attachment: An object of an estimator's, which lives on each rank as long as this one.
    """

    def __init__(self, local: FactorLikelihood, service: RankService) -> None:
        super().__init__(local)
        self._session.wrappers.clear()  # `service` tracks the wrappers, and frees unused ones
        self._service, self._key = service, service.register_object(self)
        self.has_shots = local.has_shots
        self.fold_indices: list[FoldIndex] = [np.zeros(local.fold_shape, np.uint8)]
        self.attachment: Any = None

    @property  # type: ignore[override]
    def data(self) -> PartitionedData:
        """The data of all ranks."""
        return PartitionedData(self, self.local.data.origin)

    @data.setter
    def data(self, shard: Dataset) -> None:
        """Ignore the shard that the base class assigns, which is in ``local``."""

    def call_on_all_ranks[T](self, function: Callable[..., T], *arguments: object) -> T:
        """See `Likelihood`. ``function`` and ``arguments`` are pickled."""
        return self._service.call_function(self._key, function, *copy_tree_to_host(arguments))

    def wrap_local(self, local: FactorLikelihood | None = None) -> Self:
        """Return a new wrapper of ``local``, by default of this one's. All ranks call it."""
        return type(self)(local or self.local, self._service)

    def with_data(self, data: Dataset) -> Self:
        """See `Likelihood`; ``data`` must derive from `data`, or else be on this rank entirely."""
        if not isinstance(data, PartitionedData):
            return create_likelihood(data)  # type: ignore[return-value]
        return data.likelihood.call_on_all_ranks(_transform_shard, data.transforms)

    def simulate_data(
        self, state: StateModel, rng: np.random.Generator, noise_variance: float = 1.0
    ) -> Self:
        """See `Likelihood`."""
        return self.call_on_all_ranks(_call_and_wrap, "simulate_data", state, rng, noise_variance)

    def split_held_out(self, rng: np.random.Generator) -> tuple[Self, Self] | None:
        """See `Likelihood`."""
        return self.call_on_all_ranks(_call_and_wrap, "split_held_out", rng)

    def split_in_half(self, rng: np.random.Generator) -> list[FactorLikelihood]:
        """See `FactorLikelihood`."""
        return self.call_on_all_ranks(_call_and_wrap, "split_in_half", rng)

    @property
    def fold_shape(self) -> tuple[int, ...]:
        """See `fold_indices`."""
        return (1,)

    def assign_folds(self, count: int, rng: np.random.Generator) -> tuple[FoldIndex, int]:
        """See `Likelihood`."""
        return self.call_on_all_ranks(_assign_folds, count, rng)

    def exclude_fold(self, fold_index: FoldIndex, fold: int, count: int) -> Self:
        """See `Likelihood`."""
        return self.call_on_all_ranks(_exclude_fold, int(fold_index[0]), fold, count)

    def sum_deviance_statistics(self, state: StateModel) -> tuple[float, float, float]:
        """See `Likelihood`."""
        return self.call_and_sum("sum_deviance_statistics", state)

    def compute_consistency_statistics(self) -> tuple[float, float, float] | None:
        """See `Likelihood`."""
        return self.call_local("compute_consistency_statistics")

    def list_pauli_values(self) -> Expectations | None:
        """Return the values of complete counts, which take less memory than those; else None."""
        is_listed = self.has_shots and self.complete
        return self.call_on_all_ranks(_pool_values) if is_listed else None


def _call_and_wrap(wrapper: PartitionedLikelihood, method: str, *arguments: object) -> Any:
    result = getattr(wrapper.local, method)(*arguments)
    if isinstance(result, tuple | list):
        return type(result)(map(wrapper.wrap_local, result))
    return result and wrapper.wrap_local(result)


def _transform_shard(
    wrapper: PartitionedLikelihood, transforms: tuple[Callable[[Dataset], Dataset], ...]
) -> Any:
    shard = replace(wrapper.data, transforms=transforms).shard
    return wrapper.wrap_local(wrapper.local.with_data(shard))


def _assign_folds(
    wrapper: PartitionedLikelihood, count: int, rng: np.random.Generator
) -> tuple[FoldIndex, int]:
    fold_index, count = wrapper.local.assign_folds(count, rng)
    wrapper.fold_indices.append(fold_index)
    return np.array([len(wrapper.fold_indices) - 1]), count


def _exclude_fold(wrapper: PartitionedLikelihood, index: int, fold: int, count: int) -> Any:
    return _call_and_wrap(wrapper, "exclude_fold", wrapper.fold_indices[index], fold, count)


def _pool_values(wrapper: PartitionedLikelihood) -> Expectations:
    return pool_complete_values(wrapper.local.list_pauli_values(), wrapper.group)
