import numpy as np
import pytest
from scipy.special import expit

from benchmarks.optimizers import sppam as study
from qstkit.solvers import core

MEANS = {"linear": lambda z: z, "poisson": np.exp, "logistic": expit}


def create_data(family, rows, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(rows, 5))
    targets = {"linear": rng.normal, "poisson": rng.poisson}.get(family)
    targets = targets(2, size=rows) if targets else rng.integers(2, size=rows)
    return features, targets, rng.normal(size=5)


def compute_glm_gradient(family, features, targets, x):
    return features.T @ (MEANS[family](features @ x) - targets) / len(targets)


def record_iterates(problem, method, x0, steps, **options):
    points = [x0]
    run = core.minimize(
        problem, method, x0, steps=steps, callback=lambda _, x, __: points.append(x), **options
    )
    assert run.steps == steps
    return np.array(points)


@pytest.mark.parametrize("family", MEANS)
@pytest.mark.parametrize("rows", [1, 3, 30])
@pytest.mark.parametrize("step", [1e-3, 1.0, 1e3])
def test_a_step_solves_the_implicit_equation(family, rows, step):
    for seed in range(5):
        features, targets, x0 = create_data(family, rows, seed)
        problem = core.GLM(features, targets, family)
        points = record_iterates(problem, core.SPPAM(step, joint=True), 3 * x0, steps=2)
        for y, x in (points[0], points[1]), (1.9 * points[1] - 0.9 * points[0], points[2]):
            np.testing.assert_allclose(
                x, y - step * compute_glm_gradient(family, features, targets, x), atol=1e-8
            )


@pytest.mark.parametrize("family", MEANS)
def test_the_averaged_step_is_the_mean_of_the_single_ones(family):
    features, targets, x0 = create_data(family, 8)
    features[3] = 0

    def take_step(rows):
        return record_iterates(
            core.GLM(features[rows], targets[rows], family), core.SPPAM(2), x0, 1
        )[1]

    np.testing.assert_allclose(
        take_step(slice(None)), np.mean([take_step([i]) for i in range(8)], axis=0)
    )
    np.testing.assert_array_equal(take_step([3]), x0)


@pytest.mark.parametrize("joint", [False, True])
def test_poisson_steps_recover_from_an_overflowing_start(joint):
    problem = core.GLM([[1.0], [1.0]], [3, 3], "poisson")
    run = core.minimize(problem, core.SPPA(100, joint=joint), [5000.0], steps=20)
    assert run.x == pytest.approx(np.log(3))


@pytest.mark.parametrize("family", MEANS)
@pytest.mark.parametrize("with_loss", [False, True])
def test_the_inner_solve_finds_the_exact_step(family, with_loss):
    features, targets, x0 = create_data(family, 30)
    problem = core.GLM(features, targets, family)
    generic_problem = core.FiniteSum(
        lambda x, i: compute_glm_gradient(family, features[i], targets[i], x),
        30,
        (lambda x, i: problem.evaluate_batch(x, i)[0]) if with_loss else None,
    )
    options = {"steps": 5, "batch_size": 10, "seed": 0}
    run = core.minimize(generic_problem, core.SPPAM(3), x0, **options)
    exact = core.minimize(problem, core.SPPAM(3, joint=True), x0, **options)
    np.testing.assert_allclose(run.x, exact.x, atol=1e-5)
    assert run.evaluations > 3 * exact.evaluations


def test_without_momentum_it_is_sppa():
    features, targets, x0 = create_data("linear", 1)
    expected = x0
    for _ in range(3):
        matrix = np.eye(5) + 0.1 * features.T @ features
        expected = np.linalg.solve(matrix, expected + 0.1 * features.T @ targets)
    for method in core.SPPAM(0.1, momentum=0), core.SPPA(0.1):
        np.testing.assert_allclose(
            record_iterates(core.GLM(features, targets), method, x0, 3)[-1], expected
        )


@pytest.mark.parametrize(("family", "condition"), [("linear", 5), ("poisson", 3)])
def test_it_converges_at_every_step_size_and_needs_fewer_steps_than_sppa(family, condition):
    problem = study.create_regression(family, condition, seed=0)
    counts = {
        name: np.array([study.count_iterations(problem, method(s), 10_000, 0) for s in study.STEPS])
        for name, method in list(study.METHODS.items())[:4]
    }
    assert np.isfinite(counts["SPPAM"]).all()
    assert np.isfinite(counts["SGD"]).sum() <= 3 and np.isfinite(counts["SGDM"]).sum() <= 3
    assert (2 * counts["SPPAM"] <= counts["SPPA"]).all()


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("batch_size", [1, 2, 3, 5, 6, 10, 99])
def test_the_default_is_stable_where_the_literal_update_may_not_be(batch_size, joint):
    problem = study.create_regression("linear", 5, seed=0)

    def compute_error(**options):
        method = core.SPPAM(1000, joint=joint, **options)
        x = core.minimize(
            problem, method, np.zeros(100), steps=500, batch_size=batch_size, seed=0
        ).x
        return np.sum((problem.features @ x - problem.targets) ** 2) / np.sum(problem.targets**2)

    assert compute_error() < 0.01
    if batch_size <= (10 if joint else 3):
        assert compute_error(relaxation=1) > 1


@pytest.mark.parametrize(("step", "beta"), [(0.1, 0.9), (1, 0.5), (30, 0.9), (5, 0)])
def test_modes_of_a_quadratic_follow_the_characteristic_roots(step, beta):
    modes = np.array([0.3, 1.7, 9.0])
    quadratic = core.Smooth(lambda x: (modes @ x**2 / 2, modes * x))
    points = record_iterates(quadratic, core.SPPAM(step, beta), np.ones(3), steps=10)
    for mode, measured in zip(modes, points.T, strict=True):
        r, s = np.roots([1 + step * mode, -1 - beta, beta]).astype(complex)
        k = np.arange(1, 12)
        expected = ((1 - s) * r**k - (1 - r) * s**k) / (r - s)
        np.testing.assert_allclose(measured, expected.real, atol=2e-5)


@pytest.mark.parametrize("beta", [0, 0.5, 0.9])
def test_the_heavy_ball_is_stable_up_to_two_plus_twice_beta(beta):
    limit = 2 + 2 * beta
    rates = [
        study.measure_contraction(core.SGD(limit * factor, beta), 300) for factor in (0.99, 1.01)
    ]
    assert rates[0] < 1 < rates[1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.complex64, np.float32])
@pytest.mark.parametrize("has_loss", [True, False])
def test_single_precision_run_continues_when_squared_norms_underflow(dtype, has_loss):
    problem = core.Smooth(lambda x: (np.vdot(x, x).real.item() / 2 if has_loss else None, x))
    run = core.minimize(problem, core.SPPAM(1.0), np.ones(3, dtype))
    assert len(run.history) == 1000 and run.x.dtype == dtype and np.abs(run.x).max() < 1e-15
    assert run.evaluations < 10_000
