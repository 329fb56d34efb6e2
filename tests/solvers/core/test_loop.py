import pickle
import subprocess
import sys

import numpy as np
import pytest

from qstkit.solvers import core

QUADRATIC = core.Smooth(lambda x: (x @ x / 2, x))
REGRESSION = core.GLM(np.eye(3), np.ones(3))
STOCHASTIC_METHODS = [
    core.SGD(0.05, 0.5),
    core.Adam(0.02),
    core.Adagrad(0.5),
    core.SPS(1.0),
    core.DeltaSGD(),
    core.SPPAM(10),
    core.SPPAM(10, joint=True),
    core.Inertial(0.02, 0.5, core.L1(1e-4), delay=2),
    core.Nesterov(0.05),
]


@pytest.mark.parametrize("library", ["numpy", "torch", "cupy"])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("method", STOCHASTIC_METHODS, ids=repr)
def test_every_method_keeps_library_and_precision(method, dtype, library):
    xp = pytest.importorskip(library)
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 8)).view(complex if dtype == "complex64" else float)[:, :4]
    solution = features[0] / 2
    problem = core.GLM(xp.asarray(features), xp.asarray(features @ solution))
    x0 = xp.asarray(np.zeros(4, dtype))
    runs = (
        core.minimize(problem, method, x0, steps=200, batch_size=10, seed=0),
        core.federate([problem] * 2, method, x0, rounds=4, local_steps=50, batch_size=10, seed=0),
    )
    for run in runs:
        assert type(run.x) is type(x0) and run.x.dtype == x0.dtype and not x0.any()
        np.testing.assert_allclose(run.x.tolist(), solution, atol=0.03)


def test_stop_and_callback_are_called_at_every_step():
    recorded = []

    def has_converged(previous, x, losses):
        assert previous == 2 * x
        return losses[-1] < 1

    run = core.minimize(
        QUADRATIC, core.SGD(0.5), [4], stop=has_converged, callback=lambda *a: recorded.append(a)
    )
    assert recorded == [(1, 2, 8), (2, 1, 2), (3, 0.5, 0.5)]
    assert run.history.tolist() == [8, 2, 0.5]
    assert str(run) == "converged | 3 steps, 3 gradients | loss 0.5"


def test_minibatches_cover_each_epoch_and_follow_the_seed():
    def record_batches(seed):
        recorded = []
        problem = core.FiniteSum(lambda x, indices: recorded.append(indices) or x, 12)
        run = core.minimize(problem, core.SGD(0.1), [1.0], steps=6, batch_size=4, seed=seed)
        assert np.isnan(run.history).all() and not run.diverged
        return np.reshape(recorded, (2, 12)).tolist()

    assert record_batches(1) == record_batches(1) != record_batches(2)
    assert [sorted(epoch) for epoch in record_batches(1)] == [list(range(12))] * 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("problem", "cause", "message"),
    [
        (core.FiniteSum(lambda x, _: 3 * x, 1), "UNBOUNDED_POINT", "x grew without bound"),
        (core.FiniteSum(lambda x, _: np.sqrt(x - 0.1), 1), "NAN_POINT", "x contains NaN"),
        (core.Smooth(lambda x: (np.log(x[0]), np.full(1, 0.4))), "NAN_LOSS", "the loss is NaN"),
        (
            core.Smooth(lambda x: (np.exp(-99 * x[0]), np.ones(1))),
            "INFINITE_LOSS",
            "the loss is infinite",
        ),
    ],
)
def test_a_diverging_run_keeps_its_last_finite_point(problem, cause, message):
    points = []
    run = core.minimize(problem, core.SGD(1), [1.0], callback=lambda _, x, __: points.append(x))
    assert run.reason == f"diverged at step {len(points) + 1}: {message}" and not run.converged
    assert run.divergence == core.Divergence(core.DivergenceCause[cause], len(points) + 1)
    assert run.x is points[-1] and np.isfinite(run.x).all()
    with pytest.raises(core.Diverged, match=message) as caught:
        run.raise_if_diverged()
    assert pickle.loads(pickle.dumps(caught.value)).divergence == run.divergence


def test_a_distant_minimum_is_not_divergence():
    run = core.minimize(core.GLM([[1.0]], [1e30]), core.SGD(0.1), [0.0], steps=400)
    assert run.x == pytest.approx(1e30)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: core.SGD(-1), "step must be a positive number, got -1"),
        (lambda: core.SGD("0.1"), "step must be a positive number"),
        (lambda: core.SPPAM(np.nan), "step must be a positive number"),
        (lambda: core.SPPAM(1, momentum=1), "momentum must be at least 0 and below 1"),
        (lambda: core.Inertial(1, delay=1.5), "delay must be an integer of at least 0"),
        (lambda: core.Inertial(1, schedule="x"), "one of 'constant', 'diminishing', got 'x'"),
        (lambda: core.Inertial(1, prox=0.1), "prox must be an object such as core.L1"),
        (lambda: core.FiniteSum(len, 0), "size must be an integer of at least 1"),
        (lambda: core.GLM(np.eye(3), np.ones((3, 1))), r"got \(3, 3\) and \(3, 1\)"),
        (lambda: core.GLM([[1]], [np.nan]), "must be finite"),
        (lambda: core.GLM([[1]], [-1], "logistic"), "from 0 to 1, got -1"),
        (lambda: core.GLM([[1]], [1], "probit"), "'linear', 'poisson', 'logistic'"),
        (lambda: core.minimize(REGRESSION, core.SGD(1), [0, 0]), r"shape \(3,\), got \(2,\)"),
        (lambda: core.minimize(REGRESSION, core.DeltaSGD, [0] * 3), "method must be an object"),
        (lambda: core.minimize(len, core.SGD(1), [0]), "problem must be an object"),
        (lambda: core.minimize(QUADRATIC, core.SGD(1), [np.inf]), "x0 must be finite"),
        (lambda: core.minimize(QUADRATIC, core.SGD(1), np.ones(1, "f2")), "single precision"),
        (
            lambda: core.minimize(REGRESSION, core.SGD(1), [0] * 3, batch_size=4),
            "at most the 3 terms",
        ),
        (lambda: core.minimize(REGRESSION, core.LBFGS(), [0] * 3, batch_size=2), "must be None"),
        (lambda: core.minimize(core.GLM([[1j]], [1]), core.SGD(1), [0]), "must be complex"),
        (lambda: core.minimize(core.Smooth(lambda x: (0, 1j * x)), core.SGD(1), [0]), "complex"),
        (lambda: core.minimize(core.Smooth(lambda x: (0, x[:1])), core.SGD(1), [0, 0]), "shape"),
        (lambda: core.minimize(core.FiniteSum(lambda x, _: x, 1), core.SPS(), [0]), "the loss"),
        (lambda: core.federate([], core.SGD(1), [0]), "at least one problem"),
        (lambda: core.federate({1: QUADRATIC}, core.SGD(1), [0]), "numbered 0, 1"),
        (
            lambda: core.federate([QUADRATIC], core.SGD(1), [0], participation=10),
            "at most 1, got 10",
        ),
        (lambda: core.dirichlet_split([0, 1], 2, alpha=0), "alpha must be a positive number"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_numpy_run_imports_no_optional_library():
    script = (
        "import sys; from qstkit.solvers import core; core.TorchModel;"
        "core.federate([core.Smooth(lambda x: (0, x))], core.SPPAM(1), [1.0], rounds=1);"
        "print({'scipy', 'torch', 'mpi4py', 'numba', 'qiskit'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
