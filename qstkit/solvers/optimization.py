"""Maximization of a likelihood by L-BFGS, for any state model at fixed hyperparameters."""

from collections.abc import Callable
from functools import partial

import numpy as np

from qstkit.kernels import Array
from qstkit.likelihoods import Likelihood
from qstkit.solvers import core
from qstkit.solvers.checkpoint import create_step_callback, make_resumable
from qstkit.solvers.parametrization import Objective, Parametrization, create_parametrization
from qstkit.solvers.solution import Solution
from qstkit.states import StateModel

# Tolerances: a step's gain in log-likelihood for each parameter. Fitting noise alone gains ½.
FINE, MEDIUM, ROUGH = 2e-6, 1e-4, 1e-3
_WINDOW_STEPS = 3
# A smaller gain in log-likelihood is within shot noise, and is not worth a second run.
_MIN_RESTART_GAIN = 1.0


@make_resumable("likelihood")
def maximize_likelihood[State: StateModel, *Parameters](
    likelihood: Likelihood[State, *Parameters],
    start: State,
    tolerance: float = FINE,
    *,
    steps: int = 2000,
    stage: str = "likelihood",
    objective: Objective[*Parameters] | None = None,
    should_stop_early: Callable[[list[float]], bool] | None = None,
) -> Solution[State]:
    """Return the maximum-likelihood state near ``start``, with the same hyperparameters.

    Args:
        likelihood: The data.
        start: The initial state; its type selects the `Parametrization`.
        tolerance: Stop when a step gains less than this for each parameter.
        steps: The maximum number of steps.
        stage: The label in progress reports and checkpoints.
        objective: A loss to minimize in place of the negative log-likelihood.
        should_stop_early: Ends the run if it is true of the losses so far.
    """
    objective = objective or likelihood.evaluate_negative_log_likelihood
    min_gain = _WINDOW_STEPS * tolerance * start.count_parameters()

    def estimate_noise_variance(loss: float) -> float:
        if not likelihood.noise_known:
            return 2 * loss / likelihood.size
        # The errors of a model that misfits the data grow with its deviance.
        return max(1, 2 * loss / likelihood.cell_count)

    def should_stop(previous: Array, x: Array, losses: list[float]) -> bool:
        if len(losses) > _WINDOW_STEPS:
            gain = losses[-_WINDOW_STEPS - 1] - losses[-1]
            if gain <= min_gain * estimate_noise_variance(losses[-1]):
                return True
        return should_stop_early is not None and should_stop_early(losses)

    def run_lbfgs(parametrization: Parametrization, max_steps: int) -> Solution[State]:
        evaluate = partial(parametrization.pull_back, objective)
        run = core.minimize(
            core.Smooth(evaluate),
            core.LBFGS(step=0.25 / likelihood.information),
            parametrization.initial_point,
            steps=max_steps,
            stop=should_stop,
            callback=create_step_callback(likelihood, stage, parametrization.to_state),
        )
        history = run.history if run.steps else np.array([evaluate(run.x)[0]])
        return Solution(parametrization.to_state(run.x), run.converged, history)

    fit = run_lbfgs(parametrization := create_parametrization(start, likelihood), steps)
    if not fit.converged or should_stop_early is not None or len(fit.history) >= steps:
        return fit
    restart, gain = parametrization.propose_restart(fit.state) or (start, 0.0)
    if gain <= max(min_gain, _MIN_RESTART_GAIN) * estimate_noise_variance(fit.loss):
        return fit
    refit = run_lbfgs(create_parametrization(restart, likelihood), steps - len(fit.history))
    return min(fit, refit, key=lambda solution: solution.loss)
