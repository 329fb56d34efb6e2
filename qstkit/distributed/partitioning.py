"""The redistribution of the ranks' parts of a dataset into shards with disjoint keys."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from qstkit.data import Dataset
from qstkit.data.sharding import compute_shard_bounds, count_keys, index_key_range
from qstkit.errors import DataError
from qstkit.likelihoods import ProcessGroup


def validate_rank_count(row_count: int, rank_count: int) -> None:
    """Raise a `DataError` if there are more ranks than rows."""
    if row_count < rank_count:
        raise DataError(
            f"there are more ranks ({rank_count}) than measurements ({row_count}); run on at "
            f"most {row_count}"
        )


def are_ranges_ascending(key_ranges: Sequence[tuple[int, int]]) -> bool:
    """Return True if parts with these results of `Dataset.find_key_range` are shards already."""
    return all(a[1] < b[0] for a, b in pairwise(key_ranges))


def partition_dataset[T: Dataset](part: T, group: ProcessGroup) -> T:
    """Return this rank's shard, given its ``part``. Keys ascend from rank to rank. Collective.

    Raises:
        DataError: If several ranks have a measurement that `Dataset.concatenate` does not add up.
    """
    part = part.drop_provenance()
    if are_ranges_ascending(group.allgather(part.find_key_range())):
        return part
    keys = part.partition_keys
    bounds = compute_shard_bounds(group.allgather(count_keys(keys)), group.size)
    pieces = [part.take(index_key_range(keys, start, stop)) for start, stop in pairwise(bounds)]
    shard = part.concatenate(group.alltoall(pieces))
    keys = np.sort(shard.row_keys)
    if (duplicates := keys[1:][keys[1:] == keys[:-1]]).size:
        label = shard.take(shard.row_keys == duplicates[0]).list_row_labels()[0]
        raise DataError(f"{shard.row_name} {label!r} is listed by more than one rank")
    return shard
