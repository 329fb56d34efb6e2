"""Removing the bias of a fit's dominant eigenvalues.

Local noise damps high-weight Paulis most, while low-weight ones dominate the likelihood. A fit that
models unresolved eigenvalues as white noise therefore overestimates its leading eigenvalue. The
linear estimate of ``⟨u|ρ|u⟩`` for the fit's own eigenvector u has no such bias, and uses no target.
"""

from dataclasses import replace

import numpy as np

from qstkit.estimation.linear import create_linear_estimator
from qstkit.estimation.observables import Projector
from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers.local_errors import count_major_columns
from qstkit.solvers.solution import LowRankSolution
from qstkit.states import LowRankState

# Below this weight, an eigenvalue may be noise that the linear estimate would restore.
_MINIMUM_WEIGHT = 0.25
# The other eigenvalues keep at least this fraction of their weight, so that the rank is unchanged.
_MINIMUM_REMAINDER = 0.1
# A correction this far below the standard error of a linear estimate is not computed.
_NEGLIGIBLE_CORRECTION = 0.1
# u is fitted to the same noise as its estimate, which raises that by a multiple of d/N. Part of it
# offsets u's own error in overlaps; this much is removed. See `benchmarks.accuracy`.
_IN_SAMPLE_BIAS = 0.5
# Complete counts of two qubits leave a bias below their shot noise, which calibration keeps.
_MAX_UNCALIBRATED_DIMENSION = 4


def calibrate_eigenvalues(
    likelihood: FactorLikelihood, solution: LowRankSolution
) -> LowRankSolution:
    """Return ``solution`` with its dominant eigenvalues moved towards their linear estimates.

    An eigenvalue moves by the fraction ``b²/(b² + variance)``, where b is the plausible bias. That
    is twice the likelihood fit's floor, or the part of the difference that exceeds two standard
    errors. A fit that resolves all its eigenvalues thus keeps the likelihood's higher precision.
    The other eigenvalues are scaled to keep the trace at 1. ``likelihood`` must hold all the data.
    """
    state, unresolved_weight = solution.state, (solution.reference or solution.state).floor
    if likelihood.is_small_system and likelihood.d <= _MAX_UNCALIBRATED_DIMENSION:
        return solution
    count = int((state.weights >= _MINIMUM_WEIGHT).sum())
    eigenvalues = state.weights[:count] + state.floor / state.d
    remainder = 1 - float(eigenvalues.sum())
    if (
        not (count and likelihood.noise_known and likelihood.d > 2)
        or remainder < _NEGLIGIBLE_CORRECTION * likelihood.information**-0.5
    ):
        return solution
    major = LowRankState.from_factor(state.factor[:, : count_major_columns(state)])
    estimator, vectors = (
        create_linear_estimator(likelihood),
        state.factor[:, :count] / state.weights[:count] ** 0.5,
    )
    for index, vector in enumerate(vectors.T):
        projector = Projector(vector[:, None], likelihood.context)
        if (estimate := estimator.estimate_in_sample(projector, major)) is None:
            return solution
        in_sample_bias = _IN_SAMPLE_BIAS * min(likelihood.d / likelihood.information, 0.1)
        difference = estimate.value - in_sample_bias - eigenvalues[index]
        variance = estimate.error**2
        squared_bias = max((2 * unresolved_weight) ** 2, difference**2 - 4 * variance, 1e-30)
        eigenvalues[index] += difference * squared_bias / (squared_bias + variance)
    scale = max((1 - float(eigenvalues.sum())) / remainder, _MINIMUM_REMAINDER)
    factor, floor = state.factor * scale**0.5, state.floor * scale
    factor[:, :count] = vectors * np.sqrt(np.maximum(eigenvalues - floor / state.d, 0))
    return replace(solution, state=LowRankState.from_factor(factor, floor).with_dims(state.dims))
