"""The iteration loop that all methods share."""

import itertools
import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np

from .arrays import Array, compute_squared_norm
from .objective import Iterates
from .results import Diverged, Divergence, DivergenceCause, Run

#: ``stop(previous_x, x, losses)`` returns whether the run has converged.
type Stop = Callable[[Array, Array, list[float]], bool]
#: ``callback(step_count, x, loss)`` is called after each step; its result is ignored.
type Callback = Callable[[int, Array, float], object]

# A run diverges when ‖x‖ exceeds this factor times max(1, ‖x0‖, ‖first iterate‖).
_MAX_NORM_GROWTH = 1e10


def run_iterations(
    iterates: Iterates,
    x: Array,
    steps: int,
    stop: Stop | None = None,
    callback: Callback | None = None,
) -> Run:
    """Consume at most ``steps`` iterates that follow ``x``. The caller sets `Run.evaluations`."""
    losses: list[float] = []
    max_squared_norm = math.inf
    # Overflow is reported once, as a `Divergence`, instead of as repeated warnings.
    with closing(iterates), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        try:
            for point, loss in itertools.islice(iterates, steps):
                squared_norm = compute_squared_norm(point)
                if cause := _detect_divergence(loss, squared_norm, max_squared_norm):
                    raise Diverged(Divergence(cause))
                if not losses:
                    scale = max(1.0, squared_norm, compute_squared_norm(x))
                    max_squared_norm = _MAX_NORM_GROWTH**2 * scale
                losses.append(math.nan if loss is None else loss)
                if callback is not None:
                    callback(len(losses), point, losses[-1])
                x, converged = point, stop is not None and stop(x, point, losses)
                if converged:
                    return Run(x, np.array(losses), converged=True)
        except Diverged as error:
            divergence = replace(error.divergence, step=len(losses) + 1)
            return Run(x, np.array(losses), divergence=divergence)
    return Run(x, np.array(losses), converged=len(losses) < steps)


def _detect_divergence(
    loss: float | None, squared_norm: float, max_squared_norm: float
) -> DivergenceCause | None:
    if loss is not None and not math.isfinite(loss):
        return DivergenceCause.NAN_LOSS if math.isnan(loss) else DivergenceCause.INFINITE_LOSS
    if math.isnan(squared_norm):
        return DivergenceCause.NAN_POINT
    return None if squared_norm < max_squared_norm else DivergenceCause.UNBOUNDED_POINT
