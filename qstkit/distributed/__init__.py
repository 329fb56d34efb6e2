"""Partitioning of datasets, and the distribution of any likelihood over MPI ranks."""

from qstkit.distributed.dataset import DistributedDataset
from qstkit.distributed.likelihood import DistributedLikelihood
from qstkit.distributed.mpi_group import MpiGroup
from qstkit.distributed.summaries import RankSummary

__all__ = ["DistributedDataset", "DistributedLikelihood", "MpiGroup", "RankSummary"]
