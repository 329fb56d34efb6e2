"""What the ranks exchange before a fit. Each summary replaces several messages by one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import psutil

from qstkit.data import Dataset
from qstkit.data.sharding import compute_fingerprint
from qstkit.distributed.partitioned_data import count_bytes
from qstkit.kernels import threads
from qstkit.likelihoods import MultinomialLikelihood, PauliListLikelihood, get_likelihood_type
from qstkit.likelihoods.base import Resources
from qstkit.solvers.core import mpi
from qstkit.solvers.default_solver import summarize_shots
from qstkit.states import StateModel

# The estimates of fewer qubits take less time than their messages.
_MIN_PARTITIONED_QUBITS = 4


@dataclass(frozen=True)
class RankSummary:
    """The facts about a rank that do not depend on the solver.

    Attributes:
        node: The name of its machine.
        cores: The cores that it may use.
        digest: Identifies its data; None if it passed None.
        shots: The result of `summarize_shots`.
    """

    node: str
    cores: frozenset[int]
    digest: tuple[str, str] | None
    shots: tuple[int, float] | None

    @classmethod
    def from_data(cls, data: Dataset | None) -> Self:
        """Return the summary of this rank, which passed ``data``."""
        cores = os.sched_getaffinity(0) if psutil.LINUX else range(os.cpu_count() or 1)
        digest = None
        if data is not None:
            is_dataset = isinstance(data, Dataset)  # `get_likelihood_type` rejects anything else.
            digest = repr(data), compute_fingerprint(data.take_sample()) if is_dataset else ""
        return cls(mpi.get_node_name(), frozenset(cores), digest, summarize_shots(data))

    def compute_thread_count(self, ranks: Sequence[Self]) -> int:
        """Divide this rank's cores among those of all ``ranks`` that may use them."""
        rank_count = sum(rank.node == self.node and bool(rank.cores & self.cores) for rank in ranks)
        return max(1, min(threads.count_available_threads(), len(self.cores) // rank_count))


@dataclass(frozen=True)
class ShardSummary:
    """The size and the needs of a rank's shard.

    Attributes:
        row_count: The number of rows.
        resources: The needs of its likelihood.
        pass_count: The number of passes.
        supports_estimates: Whether estimates can run on the shard, without gathering it.
        byte_count: Its size, if ``supports_estimates``.
    """

    row_count: int
    resources: Resources
    pass_count: int
    supports_estimates: bool
    byte_count: int

    @classmethod
    def from_shard(cls, shard: Dataset, part: Dataset | None, state_type: type[StateModel]) -> Self:
        """Return the summary of ``shard``; ``part`` is what the rank passed, or None for a copy."""
        likelihood_type = get_likelihood_type(shard, state_type)
        counts = None if part is None else part.get_source_counts()
        is_supported = (
            part is not None
            and likelihood_type in (MultinomialLikelihood, PauliListLikelihood)
            and (counts is None or counts is part)  # a source is on rank 0 already
            and (counts is None or counts.classical_bits is None)
            and shard.n >= _MIN_PARTITIONED_QUBITS
            and len(shard) > 0
            and mpi.supports_threads()
        )
        return cls(
            len(shard),
            likelihood_type.estimate_resources(shard),
            len(getattr(shard, "passes", None) or ()),
            is_supported,
            count_bytes(shard.drop_provenance()) if is_supported else 0,
        )
