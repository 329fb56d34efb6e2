"""Removal of the excess purity that a tensor network gets from leaving out rare errors."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from qstkit.estimation.chain.corrections import CorrectedFit, select_residual_windows
from qstkit.likelihoods.chain import ChainLikelihood
from qstkit.solvers.isometric_parametrization import diagonalize_gauge
from qstkit.solvers.solution import Solution
from qstkit.states import TensorNetworkState

# The fit is more precise than its residuals, so they count only beyond this many standard errors.
_MIN_SCORE = 1.5
_MAX_SCALE, _PROBE_SCALE = 1.5, 1.1


def calibrate_purity(
    state: TensorNetworkState, likelihood: ChainLikelihood, solution: Solution[TensorNetworkState]
) -> Solution[TensorNetworkState]:
    """Scale up the errors of ``state`` as far as the residuals show its purity to be too high.

    The likelihood fit stays the solution's reference, from which the estimates are made.
    """
    if state.kraus_dimension == 1 or state.n < 8:
        return solution
    windows = select_residual_windows(likelihood, state, int(solution.selection["window"]))
    fit = CorrectedFit.from_fit(windows, state)
    terms = 2 * fit.estimate_relative_changes(fit.values)
    excess, threshold = -terms.sum(), _MIN_SCORE * math.sqrt(len(terms)) * terms.std(ddof=1)
    if excess <= threshold:
        return solution
    tensors = diagonalize_gauge(state)

    def scale_errors(scale: float) -> TensorNetworkState:
        factors = np.where(np.arange(state.kraus_dimension), math.sqrt(scale), 1)[:, None]
        return TensorNetworkState([t * factors[: t.shape[2]] for t in tensors], state.chain)

    # The logarithm of the purity is about linear in the weight of the errors.
    purities = [max(s.compute_purity(), 1e-300) for s in (state, scale_errors(_PROBE_SCALE))]
    derivative = math.log(purities[0] / purities[1]) / (_PROBE_SCALE - 1)
    scale = min(1 + (excess - threshold**2 / excess) / max(derivative, 1e-12), _MAX_SCALE)
    note = f"The fitted errors are scaled by {scale:.3f}, for those that are too rare to fit."
    return replace(solution, state=scale_errors(scale), reference=state).add_note(note)
