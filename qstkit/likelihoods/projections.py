"""The likelihood of projectors on Pauli eigenstates, which can name the missing settings."""

import numpy as np

from qstkit.data import Paulis, Projections
from qstkit.likelihoods.count_pooling import list_missing_settings
from qstkit.likelihoods.projectors import ProjectorLikelihood
from qstkit.likelihoods.registry import register_likelihood


@register_likelihood(Projections)
class ProjectionsLikelihood(ProjectorLikelihood):
    """The likelihood of `Projections`."""

    data: Projections

    def list_missing_paulis(self, max_count: int) -> Paulis:
        """Return settings that lack a projector."""
        keys, outcome_counts = np.unique(self._all_data.basis_keys, return_counts=True)
        return list_missing_settings(self.n, keys[outcome_counts == self.d], max_count)
