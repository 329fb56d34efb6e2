"""One wrapper that distributes any likelihood over the ranks of a `ProcessGroup`.

Only rank 0 runs the solver. If every rank did, processors that round differently would take
different branches and deadlock. Rank 0 broadcasts each call, and all ranks execute it together.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from qstkit.data import Paulis
from qstkit.distributed.array_trees import copy_tree_to_device, copy_tree_to_host, sum_tree
from qstkit.kernels import Array
from qstkit.kernels.count_batch import CountBatch
from qstkit.likelihoods import DevianceStatistics, FactorLikelihood, LeastSquaresTerms
from qstkit.states import StateModel


@dataclass
class _Session:
    """The wrappers of one fit, which every rank creates in the same order."""

    wrappers: list[DistributedLikelihood] = field(default_factory=list)
    is_coordinating: bool = False


class DistributedLikelihood(FactorLikelihood):
    """The sum of the ranks' likelihoods. Constructing it is collective.

    Within `run_on_root`, rank 0 calls it like a serial likelihood. Elsewhere, all ranks make each
    call together. The methods of `FactorLikelihood` apply if the wrapped likelihood has them; any
    other method is available through `call_and_sum` and `call_local`.

    Args:
        local: This rank's likelihood, of any state model, bound to its shard and its group.
        session: The session of the wrapper from which this one derives, if any.
    """

    def __init__(self, local: Any, session: _Session | None = None) -> None:
        # With the group, the base class would count the rows again, at the cost of a message.
        super().__init__(local.data, local.fit_context.without_group())
        self.fit_context, self.group = local.fit_context, local.group
        self.row_count = local.row_count
        self.local, self._session = local, session or _Session()
        self._index = len(self._session.wrappers)
        self._session.wrappers.append(self)
        self.size, self.noise_known = local.size, local.noise_known
        self.cell_count = local.cell_count
        self.is_invertible = getattr(local, "is_invertible", False)
        self.is_small_system = getattr(local, "is_small_system", False)

    def run_on_root[T](self, function: Callable[[Self], T]) -> T | None:
        """Return ``function(self)`` on rank 0. The other ranks execute its calls, and get None."""
        if self.group.rank == 0:
            self._session.is_coordinating = True
            result = function(self)
            self._session.is_coordinating = False
            self.group.broadcast(None)
            return result
        call: Any = None
        while (call := self.group.broadcast(call)) is not None:
            index, called, arguments = call
            called(self._session.wrappers[index], *arguments)
        return None

    def release_shards(self) -> None:
        """Free the operators of this wrapper and of all that derive from it. Not collective."""
        for wrapper in self._session.wrappers:
            del wrapper.local, wrapper.data

    def call_on_all_ranks[T](self, function: Callable[..., T], *arguments: object) -> T:
        """See `Likelihood`. ``function`` and ``arguments`` are pickled."""
        if not self._session.is_coordinating:
            return function(self, *arguments)
        self.group.broadcast((self._index, function, copy_tree_to_host(arguments)))
        self._session.is_coordinating = False
        try:
            return function(self, *arguments)
        finally:
            self._session.is_coordinating = True

    def call_local(self, method: str, *arguments: object) -> Any:
        """Call ``method`` of every rank's likelihood, and return this rank's result."""
        return self.call_on_all_ranks(_call_local, method, *arguments)

    def call_and_sum(self, method: str, *arguments: object) -> Any:
        """Call ``method`` of every rank's likelihood, and sum the results in one all-reduce.

        Arguments and results are numbers, device arrays, and tuples or lists of these.
        """
        return self.call_on_all_ranks(_call_and_sum, method, *arguments)

    @property
    def complete(self) -> bool:  # type: ignore[override]
        """See `Likelihood`."""
        return self.local.complete

    @cached_property
    def information(self) -> float:  # type: ignore[override]
        """See `Likelihood`; the wrapped likelihood may compute it collectively on first use."""
        return self.call_local("__getattribute__", "information")

    def convert_state(self, state: StateModel) -> Any:
        """See `Likelihood`."""
        return self.local.convert_state(state)

    def evaluate_negative_log_likelihood(self, *parameters: Any) -> Any:
        """See `Likelihood`."""
        return self.call_and_sum("evaluate_negative_log_likelihood", *parameters)

    def evaluate_least_squares(self, factor: Array) -> tuple[float, Array]:
        """See `FactorLikelihood`."""
        return self.call_and_sum("evaluate_least_squares", factor)

    def apply_backprojection(self, vectors: Array) -> Array:
        """See `FactorLikelihood`."""
        return self.call_and_sum("apply_backprojection", vectors)

    def estimate_density_matrix(self) -> Array:
        """See `FactorLikelihood`."""
        return self.call_and_sum("estimate_density_matrix")

    def create_count_batch(self) -> CountBatch:
        """See `FactorLikelihood`."""
        return self.call_local("create_count_batch")

    def compute_deviance_statistics(self, state: StateModel) -> DevianceStatistics:
        """See `Likelihood`; the rows are in rank order."""
        return self.call_on_all_ranks(_gather_deviance_statistics, state)

    def simulate_data(
        self, state: StateModel, rng: np.random.Generator, noise_variance: float = 1.0
    ) -> Self:
        """See `Likelihood`."""
        return self.call_on_all_ranks(_call_and_wrap, "simulate_data", state, rng, noise_variance)

    def split_held_out(self, rng: np.random.Generator) -> tuple[Self, Self] | None:
        """See `Likelihood`."""
        return self.call_on_all_ranks(_call_and_wrap, "split_held_out", rng)

    def select_terms(self, terms: Any) -> Self:
        """See `Likelihood`."""
        return self.call_on_all_ranks(_call_and_wrap, "select_terms", terms)

    def create_least_squares_terms(self) -> LeastSquaresTerms:
        """See `FactorLikelihood`."""
        return self.call_local("create_least_squares_terms")

    def may_be_conjugation_invariant(self) -> bool:
        """See `FactorLikelihood`."""
        return self.call_local("may_be_conjugation_invariant")

    def list_missing_paulis(self, max_count: int) -> Paulis | None:
        """See `FactorLikelihood`."""
        return self.call_local("list_missing_paulis", max_count)

    def suggest_settings(self, paulis: list[str], max_count: int) -> tuple[list[str], str]:
        """See `FactorLikelihood`."""
        return self.call_local("suggest_settings", paulis, max_count)


def _call_local(wrapper: DistributedLikelihood, method: str, *arguments: object) -> Any:
    return getattr(wrapper.local, method)(*arguments)


def _call_and_sum(wrapper: DistributedLikelihood, method: str, *arguments: object) -> Any:
    result = _call_local(wrapper, method, *copy_tree_to_device(arguments, wrapper.context))
    return sum_tree(result, wrapper.group, wrapper.context)


def _call_and_wrap(wrapper: DistributedLikelihood, method: str, *arguments: object) -> Any:
    result = _call_local(wrapper, method, *arguments)
    if isinstance(result, tuple):
        return tuple(DistributedLikelihood(part, wrapper._session) for part in result)
    return result and DistributedLikelihood(result, wrapper._session)


def _gather_deviance_statistics(
    wrapper: DistributedLikelihood, state: StateModel
) -> DevianceStatistics:
    shards = wrapper.group.allgather(wrapper.local.compute_deviance_statistics(state))
    return DevianceStatistics(*map(np.concatenate, zip(*shards, strict=True)))
