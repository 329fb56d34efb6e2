"""Estimators that are linear in the data. Importing a `LinearEstimator` here registers it."""

from qstkit.estimation.linear.base import LinearEstimator, create_linear_estimator
from qstkit.estimation.linear.counts import CountsPauliSums
from qstkit.estimation.linear.effect_counts import EffectEstimator
from qstkit.estimation.linear.partitioned import PartitionedPauliSums
from qstkit.estimation.linear.pauli_list import ListPauliSums
from qstkit.estimation.linear.pauli_table import TablePauliSums
from qstkit.estimation.linear.projections import ProjectionsEstimator

__all__ = [
    "CountsPauliSums",
    "EffectEstimator",
    "LinearEstimator",
    "ListPauliSums",
    "PartitionedPauliSums",
    "ProjectionsEstimator",
    "TablePauliSums",
    "create_linear_estimator",
]
