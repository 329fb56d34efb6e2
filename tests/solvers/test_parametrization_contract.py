"""What every `Parametrization` must do."""

import numpy as np
import pytest
from qiskit.quantum_info import DensityMatrix

from qstkit.likelihoods import create_likelihood
from qstkit.solvers.optimization import maximize_likelihood
from qstkit.solvers.parametrization import create_parametrization
from tests.support import examples

NAMES = ["counts", "qubit and qutrit", "product state", "tensor network", *examples.PROCESSES]


@pytest.fixture(params=NAMES)
def problem(request):
    data, solver, truth = examples.create_fit_problem(request.param)
    likelihood = create_likelihood(data, state_type=solver.state_type)
    return likelihood, truth, create_parametrization(truth, likelihood)


def sample_step(like, seed):
    real_shape = like.view(like.real.dtype).shape
    return np.random.default_rng(seed).normal(size=real_shape).view(like.dtype)


def test_every_parametrization_has_an_example():
    state_types = {type(examples.create_fit_problem(name)[2]) for name in NAMES}
    assert state_types == set(create_parametrization.registry) - {object}


def test_initial_point_is_the_start(problem):
    _, truth, parametrization = problem
    start = parametrization.to_state(parametrization.initial_point)
    assert start.compute_fidelity(truth) > 0.999


@pytest.mark.parametrize("scale", [0.1, 100])
def test_every_point_is_a_valid_state_of_the_same_size(problem, scale):
    _, truth, parametrization = problem
    state = parametrization.to_state(scale * sample_step(parametrization.initial_point, 0))
    assert DensityMatrix(state.to_matrix()).is_valid()
    assert state.hyperparameters == truth.hyperparameters


def test_pull_back_is_the_gradient_of_the_loss_of_the_state(problem):
    likelihood, _, parametrization = problem
    x = parametrization.initial_point + 0.01 * sample_step(parametrization.initial_point, 0)
    step = 1e-7 * sample_step(x, 1)
    loss, gradient = parametrization.pull_back(likelihood.evaluate_negative_log_likelihood, x)
    at, above, below = (
        likelihood.compute_loss(parametrization.to_state(x + sign * step)) for sign in (0, 1, -1)
    )
    assert loss == pytest.approx(at)
    assert np.vdot(gradient, step).real == pytest.approx((above - below) / 2, rel=1e-4)


def test_maximization_gains_what_fitting_noise_gives(problem):
    likelihood, truth, _ = problem
    solution = maximize_likelihood(likelihood, truth)
    gain = likelihood.compute_loss(truth) - solution.loss
    assert solution.converged and 0.1 < gain / truth.count_parameters() < 1.5
