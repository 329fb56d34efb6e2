import numpy as np
import pytest

from benchmarks.optimizers.bilinear import BilinearRegression
from benchmarks.optimizers.phase_retrieval import PhaseRetrieval, count_epochs_to
from benchmarks.optimizers.splits import Examples
from qstkit.solvers import core


def run_phase_retrieval(epochs, step=2e-4, **options):
    method = core.Inertial(step, **options)
    curves = [PhaseRetrieval(1000, 100, s).trace_distances(method, epochs, 20, s) for s in range(3)]
    return np.median([count_epochs_to(0.05, c) for c in curves]), np.median([c[-1] for c in curves])


def test_no_delay_is_the_synchronous_heavy_ball():
    problem = core.GLM(np.random.default_rng(0).normal(size=(30, 4)), np.arange(30))
    inertial, heavy_ball = (
        core.minimize(problem, method, np.ones(4), steps=50, batch_size=5, seed=1).x
        for method in (core.Inertial(0.01, delay=0), core.SGD(0.01, 0.9))
    )
    np.testing.assert_allclose(inertial, heavy_ball)


def test_the_update_with_delay_schedule_and_prox():
    points = [4.0, 4.0]
    for k in range(60):
        epoch = k // 2 + 1
        step, beta = 0.02 / epoch**0.5, min(0.9, 2 / epoch**0.25)
        v = points[-1] - step * (points[max(0, k - 2)] - 2) + beta * (points[-1] - points[-2])
        points.append(np.sign(v) * max(abs(v) - step * 0.3, 0))
    method = core.Inertial(
        0.02, prox=core.L1(0.3), delay=3, schedule="diminishing", stabilize=False
    )
    run = core.minimize(core.GLM(np.ones((4, 1)), [2] * 4), method, [4], steps=60, batch_size=2)
    assert run.x == pytest.approx(points[-1], rel=1e-12)


def test_inertia_acts_as_a_longer_step():
    inertial = run_phase_retrieval(15)[0]
    assert inertial < run_phase_retrieval(100, momentum=0)[0] / 3 < np.inf
    assert run_phase_retrieval(15, step=2e-3, momentum=0)[0] == pytest.approx(inertial, abs=2)


def test_with_diminishing_steps_delay_costs_few_epochs():
    synchronous, *delayed = (
        run_phase_retrieval(70, schedule="diminishing", delay=delay) for delay in (0, 4, 19)
    )
    assert max(epochs for epochs, _ in delayed) < 1.25 * synchronous[0] < np.inf
    assert max(distance for _, distance in delayed) < 0.005


@pytest.mark.parametrize("delay", [1, 4, 19])
@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("batch_size", [None, 20])
def test_the_default_converges_where_the_published_update_diverges(delay, momentum, batch_size):
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(200, 8)) + 1j * rng.normal(size=(200, 8))) * np.geomspace(1, 3, 8)
    solution = rng.normal(size=8) + 1j * rng.normal(size=8)
    problem = core.GLM(features, features @ solution)
    step = 1.3 * (1 - momentum / 2) / np.linalg.eigvalsh(features.conj().T @ features / 200)[-1]
    published, default = (
        core.minimize(
            problem,
            core.Inertial(step, momentum, delay=delay, **options),
            np.zeros(8, complex),
            steps=4000,
            batch_size=batch_size,
            seed=0,
        )
        for options in ({"stabilize": False}, {})
    )
    assert published.diverged
    np.testing.assert_allclose(default.x, solution, atol=1e-3)


def test_a_stable_step_size_is_reached_after_the_warm_up():
    points, problem = [], core.Smooth(lambda x: (100 + x @ x / 2, x))
    method = core.Inertial(0.02, momentum=0, delay=19)
    core.minimize(problem, method, [1.0], steps=120, callback=lambda _, x, __: points.append(x[0]))
    step_sizes = -np.diff(points)[19:] / points[:-20]
    np.testing.assert_allclose(step_sizes[20:], 0.02)
    assert step_sizes[0] == pytest.approx(0.02 * (21 / 40) ** 2)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("offset", [0, -5])
def test_sharp_directions_do_not_limit_the_step_size_of_the_others(library, offset):
    xp, rng = pytest.importorskip(library), np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(60, 60)))[0]
    hessian = rotation * [60, 30, 20, *np.linspace(0.2, 0.4, 57)] @ rotation.T
    hessian, x0 = (xp.asarray(a.astype("float32")) for a in (hessian, rng.normal(size=60)))
    problem = core.Smooth(lambda x: (offset + x @ hessian @ x / 2, hessian @ x))
    # With a proximal map, even the identity, all directions have one step size.
    separate, shared = (
        core.minimize(problem, core.Inertial(0.005, delay=19, prox=prox), x0, steps=1500).x
        for prox in (None, core.L1(0))
    )
    assert separate @ separate < 1e-3 and shared @ shared > 1


def test_minibatch_noise_does_not_make_a_delayed_run_diverge():
    rng = np.random.default_rng(0)
    features, solution = rng.normal(size=(300, 100)), rng.normal(size=100)
    problem = core.GLM(features, features @ solution)
    # The step is stable for the mean curvature, but not for that of a minibatch.
    method = core.Inertial(0.15, momentum=0, delay=3)
    run = core.minimize(problem, method, np.zeros(100), steps=1000, batch_size=5, seed=0)
    assert np.linalg.norm(run.x - solution) < 0.2 * np.linalg.norm(solution)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_the_proximal_maps_give_exact_zeros(library):
    x = pytest.importorskip(library).asarray(np.array([[3, 4j], [0.3, -0.4], [0, 0]]))
    for prox, expected in [
        (core.L1(2), [[2, 3j], [0, 0], [0, 0]]),
        (core.GroupL1(2), [[2.4, 3.2j], [0, 0], [0, 0]]),
        (core.L1(0), x.tolist()),
    ]:
        np.testing.assert_allclose(prox(x, 0.5).tolist(), expected, rtol=1e-14, atol=0)


def test_it_solves_the_lasso_like_scikit_learn():
    linear_model = pytest.importorskip("sklearn.linear_model")
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50, 12))
    targets = features[:, :3] @ [2, -1, 1] + 0.3 * rng.normal(size=50)
    expected = linear_model.Lasso(0.2, fit_intercept=False, tol=1e-12).fit(features, targets).coef_
    method = core.Inertial(0.1, prox=core.L1(0.2))
    run = core.minimize(core.GLM(features, targets), method, np.zeros(12), steps=500)
    np.testing.assert_allclose(run.x, expected, rtol=1e-7, atol=0)
    assert (run.x == 0).sum() >= 6


def test_the_bilinear_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    problem = BilinearRegression(Examples(rng.normal(size=(6, 28, 28, 1)), np.arange(6)), seed=0)
    x, direction, indices = problem.initial_point.astype(float), rng.normal(size=2810), np.arange(6)
    above, below = (problem.evaluate_batch(x + h * direction, indices)[0] for h in (1e-6, -1e-6))
    assert problem.evaluate_batch(x, indices)[1] @ direction == pytest.approx(
        (above - below) / 2e-6
    )
