"""Rank 0's view of a dataset whose rows stay on their ranks."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import TYPE_CHECKING, Any

from qstkit.data import Dataset, Origin
from qstkit.errors import DataError
from qstkit.likelihoods import ProcessGroup
from qstkit.likelihoods.count_pooling import gather_setting_totals
from qstkit.validation import require_memory

if TYPE_CHECKING:
    from qstkit.distributed.partitioned_likelihood import PartitionedLikelihood

# Rank 0 holds the received parts and their concatenation, and then the estimators' arrays.
_GATHERED_COPY_COUNT = 3
# The attributes that every shard shares with the entire dataset. Of `passes`, only the length and
# the drift test apply to it.
_SHARED_ATTRIBUTES = frozenset(
    ["dims", "n", "kind", "row_name", "readout", "passes", "classical_bits"]
)

type Transform = Callable[[Any], Dataset]


@dataclass(frozen=True, eq=False, repr=False)
class PartitionedData:
    """The members of a `Dataset` that summaries and estimates use. Any other gathers the rows.

    Attributes:
        likelihood: The likelihood that holds the shards.
        origin: The provenance of the run.
        transforms: Functions that each rank applies to its shard, in order. They are pickled.
    """

    likelihood: PartitionedLikelihood
    origin: Origin
    transforms: tuple[Transform, ...] = ()

    @property
    def shard(self) -> Any:
        """This rank's rows."""
        shard = self.likelihood.local.data
        for transform in self.transforms:
            shard = transform(shard)
        return shard

    def map_shards(self, transform: Transform) -> PartitionedData:
        """Return the view of ``transform(shard)``, which must keep the rows on their ranks."""
        return replace(self, transforms=(*self.transforms, transform))

    def gather_rows(self) -> Dataset:
        """Return the entire dataset, with its rows in rank order.

        Raises:
            DataError: If it exceeds the memory of rank 0.
        """
        result = self.likelihood.call_on_all_ranks(_gather_transformed, self.transforms)
        if isinstance(result, str):
            raise DataError(f"{result}. fit.data and save() need all the data there")
        assert result is not None
        return replace(result, origin=self.origin)

    def select_subsystems(self, indices: Sequence[int]) -> Dataset:
        """See `Dataset`. Only the subsystem's rows are gathered."""
        marginal = self.map_shards(methodcaller("select_subsystems", indices))
        return replace(marginal, origin=self.origin.select_qubits(indices)).gather_rows()

    def get_source_counts(self) -> PartitionedData | None:
        """See `Dataset`. Values that have source counts are never left partitioned."""
        return self if self.likelihood.has_shots else None

    def replace_source_counts(self, counts: PartitionedData) -> PartitionedData:
        """See `Dataset`."""
        return counts

    def with_readout(self, *arguments: object) -> PartitionedData:
        """See `Counts`."""
        return self.map_shards(methodcaller("with_readout", *arguments))

    def with_pass_weights(self, weights: object) -> PartitionedData:
        """See `Counts`."""
        return self.map_shards(methodcaller("with_pass_weights", weights))

    @property
    def circuit(self) -> Any:
        """See `Dataset`."""
        return self.origin.circuit

    def list_row_labels(self) -> Sequence[str]:
        """See `Dataset`."""
        return self._call_outline("list_row_labels") or self.gather_rows().list_row_labels()

    def describe(self) -> str:
        """See `Dataset`."""
        return self._call_outline("describe") or type(self.shard).describe(self)

    def _call_outline(self, method: str) -> Any:
        """Call a method of counts that reads only their settings and shots; None for values.

        The descriptions of Pauli values read only their number, so they apply to this view.
        """
        if not self.likelihood.has_shots:
            return None
        return getattr(self.likelihood.call_on_all_ranks(_gather_outline), method)()

    def __len__(self) -> int:
        return self.likelihood.row_count

    def __repr__(self) -> str:
        shard_type: Any = type(self.shard)
        return self._call_outline("__repr__") or shard_type.__repr__(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(shard := self.shard, name):
            raise AttributeError(name)
        return getattr(shard if name in _SHARED_ATTRIBUTES else self.gather_rows(), name)


def gather_parts(part: Dataset, group: ProcessGroup) -> Dataset | str | None:
    """Return the concatenated parts on rank 0, and None on the other ranks. Collective.

    If they exceed the memory of rank 0, every rank gets the text of that error instead.
    """
    message = part.drop_provenance()
    size, failure = _GATHERED_COPY_COUNT * group.sum_scalar(count_bytes(message)), None
    try:
        require_memory(size, "gathering the data on MPI rank 0", "give its node more")
    except DataError as error:
        failure = str(error)
    if failure := group.broadcast(failure):
        return failure
    received = group.alltoall([message if group.rank else None, *[None] * (group.size - 1)])
    return None if group.rank else part.concatenate([part, *filter(None, received)])


def count_bytes(data: Dataset) -> int:
    """Return the pickled size of ``data``, without copying its contiguous arrays."""
    buffers: list[pickle.PickleBuffer] = []
    header = pickle.dumps(data, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
    return len(header) + sum(buffer.raw().nbytes for buffer in buffers)


def _gather_transformed(
    wrapper: PartitionedLikelihood, transforms: tuple[Transform, ...]
) -> Dataset | str | None:
    return gather_parts(replace(wrapper.data, transforms=transforms).shard, wrapper.group)


def _gather_outline(wrapper: PartitionedLikelihood) -> Dataset:
    return gather_setting_totals(wrapper.local.data, wrapper.group)[0]
