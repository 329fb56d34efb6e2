import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from qstkit.solvers import core

MONOTONE = [core.LBFGS(), core.Nesterov(100.0, backtrack=True)]


def create_least_squares(dtype, convert=np.asarray):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(40, k)) + 1j * rng.normal(size=(40, k)) for k in (12, 2))
    if np.dtype(dtype).kind == "f":
        a, b = a.real, b.real
    solution = np.linalg.lstsq(a, b)[0]
    a, b, x0 = (convert(v.astype(dtype)) for v in (a, b, 0 * solution))
    buffer = x0 * 0

    def evaluate_loss(x):
        residual = a @ x - b
        buffer[...] = a.conj().T @ residual
        return (abs(residual) ** 2).sum() / 2, buffer

    return core.Smooth(evaluate_loss), x0, solution


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("method", [*MONOTONE, core.Nesterov(np.float64(0.004))])
def test_least_squares_in_every_dtype(method, dtype, library):
    problem, x0, solution = create_least_squares(dtype, pytest.importorskip(library).asarray)
    run = core.minimize(problem, method, x0, steps=200)
    assert type(run.x) is type(x0) and run.x.dtype == x0.dtype
    assert not run.diverged and not x0.any()
    np.testing.assert_allclose(run.x.tolist(), solution, atol=10 * np.finfo(dtype).eps ** 0.5)


def test_lbfgs_equals_the_dense_bfgs_recursion():
    problem, x0, _ = create_least_squares("float64")
    points = [x0]
    method = core.LBFGS(memory=3, step=0.01)
    core.minimize(problem, method, x0, steps=9, callback=lambda _, x, __: points.append(x))
    gradients = np.array([problem.evaluate(x)[1].flatten() for x in points])
    s, y = np.diff(np.reshape(points, (10, -1)), axis=0), np.diff(gradients, axis=0)
    for k in range(1, 9):
        h = np.eye(24) * (s[k - 1] @ y[k - 1]) / (y[k - 1] @ y[k - 1])
        for i in range(max(0, k - 3), k):
            v = np.eye(24) - np.outer(y[i], s[i]) / (s[i] @ y[i])
            h = v.T @ h @ v + np.outer(s[i], s[i]) / (s[i] @ y[i])
        np.testing.assert_allclose(s[k], -h @ gradients[k], atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_lbfgs_solves_rosenbrock_with_about_one_evaluation_a_step(dtype):
    problem = core.Smooth(lambda x: (rosen(x), rosen_der(x)))
    run = core.minimize(problem, core.LBFGS(), np.full(20, -1.2, dtype), steps=500)
    assert run.converged and run.evaluations < 1.4 * run.steps
    np.testing.assert_allclose(run.x, 1, atol=1e-3)


def test_nesterov_follows_its_formula():
    problem, x0, _ = create_least_squares("complex128")

    def project_to_ball(x):
        return x / max(1, 4 * np.linalg.norm(x))

    x = z = x0
    for _ in range(7):
        previous, x = x, project_to_ball(z - 0.004 * problem.evaluate(z)[1])
        z = x + 0.75 * (x - previous)
    run = core.minimize(problem, core.Nesterov(0.004, project=project_to_ball), x0, steps=7)
    np.testing.assert_allclose(run.x, x)
    assert (run.evaluations, run.reason, run.converged) == (7, "step limit", False)


def test_backtracking_finds_a_minimum_on_the_boundary():
    weights, center = np.array([1.0, 30.0]), np.array([2.0, 0.5])
    problem = core.Smooth(lambda x: (weights @ (x - center) ** 2 / 2, weights * (x - center)))
    method = core.Nesterov(10, project=lambda x: x / max(1, np.linalg.norm(x)), backtrack=True)
    run = core.minimize(problem, method, [0, 0], steps=200)
    gradient = problem.evaluate(run.x)[1]
    np.testing.assert_allclose(run.x, -gradient / np.linalg.norm(gradient), atol=1e-6)
    assert np.diff(run.history).max() < 1e-14


@pytest.mark.parametrize("method", MONOTONE)
def test_the_line_search_backtracks_from_an_infinite_loss(method):
    def evaluate_barrier(x):
        return (np.inf, None) if x.min() <= 0 else ((5 * x - np.log(x)).sum(), 5 - 1 / x)

    run = core.minimize(core.Smooth(evaluate_barrier), method, [1.0, 3.0], steps=300)
    np.testing.assert_allclose(run.x, 0.2, atol=1e-6)


@pytest.mark.parametrize("method", MONOTONE)
@pytest.mark.parametrize(
    "evaluate",
    [
        lambda x: (np.nan, x),
        lambda x: (x @ x, x * np.nan),
        lambda x: (1.0 if x[0] == 1 else np.nan, np.ones(1)),
    ],
)
def test_a_nan_is_never_reported_as_convergence(method, evaluate):
    run = core.minimize(core.Smooth(evaluate), method, [1.0], steps=50)
    assert not run.converged and np.isfinite(run.x).all()
