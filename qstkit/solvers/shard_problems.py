"""The least-squares loss as finite sums, one for each worker's shard of the terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Dataset
from qstkit.data.sharding import compute_shard_bounds, hash_splitmix64, index_key_range
from qstkit.errors import DataError
from qstkit.likelihoods import LeastSquaresTerms, ProcessGroup
from qstkit.likelihoods.factor import BatchLoss


@dataclass(frozen=True)
class ShardProblem:
    """The mean of a worker's terms, as a `qstkit.solvers.core.Problem`.

    Attributes:
        size: The number of terms.
        evaluate_batch: Returns the mean loss and gradient of the terms at some indices.
        masks: For a shard of entire X masks, their range.
    """

    size: int
    evaluate_batch: BatchLoss
    masks: slice | None = None


def partition_terms(
    terms: LeastSquaresTerms, worker_ranks: Sequence[int], seed: int, group: ProcessGroup
) -> dict[int, ShardProblem]:
    """Assign the terms to workers at random, and return this rank's problems by worker index.

    With M workers, each gets one of every M terms in the order of their keys, so that all sample
    every X mask equally. The result does not depend on the number of ranks. It is collective.

    Args:
        terms: This rank's terms; the key ranges of different ranks must not overlap.
        worker_ranks: The rank that runs each worker.
        seed: The seed of the assignment.
        group: The ranks.

    Raises:
        DataError: If there are more workers than terms.
    """
    data, worker_count = terms.data.drop_provenance(), len(worker_ranks)
    if worker_count > terms.term_count:
        raise DataError(
            f"there are more workers ({worker_count}) than measurements ({terms.term_count})"
        )
    keys = data.row_keys
    order = np.argsort(keys, kind="stable")
    key_ranges = group.allgather((int(keys.min(initial=2**62)), len(keys)))
    offset = sum(count for lowest, count in key_ranges if lowest < key_ranges[group.rank][0])
    indices = np.arange(offset, offset + len(keys), dtype=np.uint64)
    cycles, positions = np.divmod(indices, worker_count)
    workers = (hash_splitmix64(cycles + seed) % worker_count + positions) % worker_count
    splits = np.bincount(workers.astype(np.intp), minlength=worker_count).cumsum()[:-1]
    order = order[np.argsort(workers.astype(np.min_scalar_type(worker_count)), kind="stable")]
    messages: list[dict[int, Dataset]] = [{} for _ in range(group.size)]
    for worker, rows in enumerate(np.split(order, splits)):
        messages[worker_ranks[worker]][worker] = data.take(rows)
    received = group.alltoall(messages)
    senders = sorted(range(group.size), key=key_ranges.__getitem__)
    shards = {
        worker: data.concatenate([received[sender][worker] for sender in senders])
        for worker in received[0]
    }
    return {
        worker: ShardProblem(len(shard), terms.create_batch_loss(shard))
        for worker, shard in shards.items()
    }


def partition_masks(
    terms: LeastSquaresTerms,
    mask_counts: NDArray[np.integer],
    worker_count: int,
    group: ProcessGroup,
    row_counts: NDArray[np.integer],
) -> dict[int, ShardProblem]:
    """Give each worker a range of entire X masks, and return this rank's problems. Collective.

    If ``worker_count`` is a multiple of the rank count, the ranges subdivide the ranks' shards, so
    no data move. The result does not depend on the number of ranks.

    Args:
        terms: This rank's terms; the masks must ascend from rank to rank.
        mask_counts: The number of terms of all ranks with each X mask, shape (d,).
        worker_count: The number of workers, which is at most that of the measured masks.
        group: The ranks.
        row_counts: The number of terms on each rank.
    """
    data, measured = terms.data.drop_provenance(), np.flatnonzero(mask_counts)
    bounds = compute_shard_bounds([(measured, mask_counts[measured])], worker_count)
    keys = data.partition_keys
    messages: list[dict[int, Dataset]] = [{} for _ in range(group.size)]
    for worker, (start, stop) in enumerate(pairwise(bounds)):
        if len(piece := data.take(index_key_range(keys, start, stop) if len(keys) else slice(0))):
            messages[worker * group.size // worker_count][worker] = piece
    own_pieces, messages[group.rank] = messages[group.rank], {}
    first_workers = -(-np.arange(group.size + 1) * worker_count // group.size)
    assigned_counts = np.diff(np.append(0, mask_counts.cumsum())[np.take(bounds, first_workers)])
    received = messages if np.array_equal(assigned_counts, row_counts) else group.alltoall(messages)
    received[group.rank] = own_pieces
    problems = {}
    for worker in sorted(set().union(*received)):
        pieces = [message[worker] for message in received if worker in message]
        shard = pieces[0] if len(pieces) == 1 else data.concatenate(pieces)
        masks = slice(bounds[worker], bounds[worker + 1])
        problems[worker] = ShardProblem(len(shard), terms.create_batch_loss(shard), masks)
    return problems
