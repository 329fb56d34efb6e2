"""The data that the ranks of a fit pass: copies of one dataset, or disjoint parts of it."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np

from qstkit.data import Dataset
from qstkit.data.drift import run_drift_test
from qstkit.data.passes import Passes
from qstkit.distributed.likelihood import DistributedLikelihood
from qstkit.distributed.mpi_group import MpiGroup
from qstkit.distributed.partitioned_data import gather_parts
from qstkit.distributed.partitioned_likelihood import PartitionedLikelihood
from qstkit.distributed.partitioning import (
    are_ranges_ascending,
    partition_dataset,
    validate_rank_count,
)
from qstkit.distributed.service import RankService
from qstkit.distributed.summaries import RankSummary, ShardSummary
from qstkit.errors import DataError
from qstkit.kernels import devices
from qstkit.likelihoods import (
    FactorLikelihood,
    Likelihood,
    Progress,
    create_likelihood,
    get_likelihood_type,
)
from qstkit.solvers.core import mpi
from qstkit.states import StateModel

# Smaller parts are gathered on rank 0, since their estimates take less time than the messages.
_MIN_PARTITIONED_BYTES = 2**20


class DistributedDataset:
    """The ranks' data. Constructing it, and each method, is collective.

    Args:
        data: This rank's data. If all ranks but 0 pass None, they receive rank 0's.
        device: "auto", "cpu" or "gpu". The ranks of a node use its GPUs in turn.
        group: The ranks.
        ranks: The summary of each rank.
        state_type: The state model to fit.

    Attributes:
        data: This rank's copy or part. Parts have the merged origin and calibration of all.
        is_replicated: Whether every rank has all the data.
        thread_count: This rank's share of the cores that it may use.
        row_counts: The number of rows in each rank's shard, after `create_likelihood`.

    Raises:
        DataError: If the ranks' data are neither copies nor compatible parts.
    """

    def __init__(
        self,
        data: Dataset,
        device: str,
        group: MpiGroup,
        ranks: Sequence[RankSummary],
        state_type: type[StateModel],
    ) -> None:
        self._device, self._group, self._state_type = device, group, state_type
        digests = [rank.digest for rank in ranks]
        if not any(digests[1:]):
            data, digests = mpi.broadcast_object(data, group.comm), digests[:1]
        workload = get_likelihood_type(data, state_type).estimate_resources(data).workload
        self.data, self.is_replicated = data, len(set(digests)) == 1
        self._shards: list[ShardSummary] = []
        if not self.is_replicated:
            self.data = self._validate_part(data.listed(), digests)
        own = ranks[group.rank]
        self.thread_count = own.compute_thread_count(ranks)
        workload = max(workload, sum(part.resources.workload for part in self._shards))
        if devices.should_use_gpu(device, workload) and not data.on_gpu:
            with suppress(DataError):  # `create_likelihood` reports what is missing
                devices.select_gpu(sum(rank.node == own.node for rank in ranks[: group.rank]))

    def _validate_part(self, part: Dataset, digests: list[tuple[str, str] | None]) -> Dataset:
        """Return ``part`` with the merged metadata of all parts, if they belong together."""
        group, layout = self._group, part.describe_layout()
        own_fields = {name: getattr(part, name) for name in part.merged_fields}
        own = layout, own_fields, part.find_key_range(), self._summarize_shard(part, part)
        layouts, fields, self._key_ranges, shards = zip(*group.allgather(own), strict=True)
        self._shards = list(shards)
        if layout != layouts[0]:
            raise DataError(f"this rank holds {layout}, but rank 0 holds {layouts[0]}")
        if (first_rank := digests.index(digests[group.rank])) != group.rank:
            raise DataError(
                f"this rank holds the same data as rank {first_rank}; either all ranks pass the "
                "same data, or each passes its own part"
            )
        if len(set(layouts)) > 1 or len(set(digests)) < group.size:
            mpi.wait_at_barrier(group.comm)  # The rank at fault aborts the job.
        for name in part.merged_fields:
            if values := [rank_fields[name] for rank_fields in fields if rank_fields[name]]:
                merged = functools.reduce(lambda a, b: a.merge_with(b), values)
                part = replace(part, **{name: merged})
        return part

    def _summarize_shard(self, shard: Dataset, part: Dataset | None) -> ShardSummary:
        return ShardSummary.from_shard(shard, part, self._state_type)

    def create_likelihood(self, progress: Progress | None) -> DistributedLikelihood:
        """Return the likelihood in which each rank's operators hold one shard."""
        group = self._group
        if self.is_replicated:
            validate_rank_count(len(self.data), group.size)
            shard = self.data.select_shard(group.rank, group.size)
            self._shards = group.allgather(self._summarize_shard(shard, None))
        elif are_ranges_ascending(self._key_ranges):
            shard = self.data.drop_provenance()
        else:
            shard = partition_dataset(self.data, group)
            validate_rank_count(group.sum_scalar(len(shard)), group.size)
            self._shards = group.allgather(self._summarize_shard(shard, self.data))
        self.row_counts = [summary.row_count for summary in self._shards]
        return DistributedLikelihood(
            create_likelihood(
                shard,
                self._device,
                None if group.rank else progress,
                state_type=self._state_type,
                group=group,
                needs_double=any(summary.resources.needs_double for summary in self._shards),
                row_count=sum(self.row_counts),
            )
        )

    def gather_on_root(self) -> Dataset | None:
        """Return all the data on the ranks that then have them, and None on the others.

        Raises:
            MemoryError: On every rank, if the parts exceed the memory of rank 0.
        """
        result = self.data if self.is_replicated else gather_parts(self.data, self._group)
        if isinstance(result, str):
            raise MemoryError(result)
        return result

    def start_estimate_service(self, shard: Likelihood) -> PartitionedLikelihood | None:
        """Return rank 0's likelihood for estimates on all ranks, or None if they need gathering.

        Args:
            shard: The likelihood of this rank's shard, from the fit.
        """
        data, shards = shard.data, self._shards
        if (
            not all(summary.supports_estimates for summary in shards)
            or len({summary.pass_count for summary in shards}) > 1
            or sum(summary.byte_count for summary in shards) < _MIN_PARTITIONED_BYTES
        ):
            return None
        group = MpiGroup(mpi.duplicate_communicator(self._group.comm))
        data = replace(data, origin=self.data.origin)
        if passes := getattr(data, "passes", None):
            data = replace(data, passes=_share_drift_test(passes, group))  # type: ignore[call-arg]
        fit_context = replace(shard.fit_context, group=group, row_count=shard.row_count)
        local = cast(FactorLikelihood, type(shard)(data, fit_context))
        service = RankService(group, self.thread_count)
        likelihood = PartitionedLikelihood(local, service)
        service.start(local.context.xp.cuda.Device().use if local.context.on_gpu else lambda: None)
        return likelihood


def _share_drift_test(passes: Passes, group: MpiGroup) -> Passes:
    """Return a copy of a shard's ``passes`` whose cached ``drift`` is the test of all shards."""
    passes, drift = replace(passes), None
    if group.holds_on_any_rank(bool((np.count_nonzero(passes.shots, axis=1) > 1).any())):
        drift = run_drift_test(*passes.list_entries(), passes.shots, group.sum_array)
    vars(passes)["drift"] = drift
    return passes
