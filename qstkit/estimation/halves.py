"""Independent fits of two halves of the shots, whose product estimates the purity without bias."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers.initialization import resize_rank
from qstkit.solvers.local_errors import count_major_columns
from qstkit.solvers.mifgd import compute_warm_start
from qstkit.solvers.optimization import ROUGH, maximize_likelihood
from qstkit.states import LowRankState

# A start from half of the data has missed the optimum if its fidelity to the full fit is lower.
_MINIMUM_START_FIDELITY = 0.6
# A limit on data values times columns times steps, and a range of steps. Only fits of many shots
# reach it, whose further steps change the purity by far less than the unmeasured Paulis' error.
_WORKLOAD, _MIN_STEPS, _MAX_STEPS = 2**26, 15, 40


@dataclass(frozen=True)
class Half:
    """A random half of the data, and its maximum-likelihood fit."""

    likelihood: FactorLikelihood
    state: LowRankState


def fit_halves(
    likelihood: FactorLikelihood, reference: LowRankState, rng: np.random.Generator
) -> tuple[Half, Half]:
    """Fit each half at the rank of ``reference``.

    Each starts from its own least-squares fit. A start from ``reference`` would give both halves
    the same values of the Paulis that the data leave undetermined.
    """
    major = LowRankState.from_factor(reference.factor[:, : count_major_columns(reference)])
    steps = min(max(_WORKLOAD // (likelihood.size * reference.rank), _MIN_STEPS), _MAX_STEPS)

    def fit_half(half: FactorLikelihood) -> Half:
        start = compute_warm_start(half, major.rank, rng)
        if start.compute_fidelity(major) < _MINIMUM_START_FIDELITY:
            start = major
        start = resize_rank(start.with_floor(0.02), reference.rank, rng)
        state = maximize_likelihood(half, start, ROUGH, steps=steps, stage="intervals").state
        return Half(half, state)

    first, second = map(fit_half, likelihood.split_in_half(rng))
    return first, second
