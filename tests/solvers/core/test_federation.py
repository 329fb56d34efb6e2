import numpy as np
import pytest

from qstkit.solvers import core


def create_quadratic(center, size=1):
    return core.FiniteSum(lambda x, _: (((x - center) ** 2).sum() / 2, x - center), size)


@pytest.mark.parametrize(
    ("server", "beta1", "update_second_moment"),
    [
        (core.FedAdagrad(), 0, lambda v, d: v + d**2),
        (core.FedAdam(), 0.9, lambda v, d: 0.99 * v + 0.01 * d**2),
        (core.FedYogi(), 0.9, lambda v, d: v - 0.01 * d**2 * np.sign(v - d**2)),
    ],
)
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_adaptive_servers_follow_their_formulas(server, beta1, update_second_moment, library):
    convert = pytest.importorskip(library).asarray
    centers = np.array([[0.1, -2], [0.3, 5]])
    x = m = v = np.zeros(2)
    for _ in range(30):
        d = 0.75 * (centers.mean(0) - x)
        m, v = beta1 * m + (1 - beta1) * d, update_second_moment(v, d)
        x = x + 0.01 * m / (np.sqrt(v) + 1e-3)
    clients = [create_quadratic(center) for center in convert(centers)]
    x0 = convert(np.zeros(2))
    run = core.federate(clients, core.SGD(0.5), x0, rounds=30, local_steps=2, server=server)
    np.testing.assert_allclose(run.x.tolist(), x)


@pytest.mark.parametrize(("weighted", "mean"), [(False, 2), (True, 3)])
def test_fedavg_takes_the_mean_model(weighted, mean):
    run = core.federate(
        [create_quadratic(0, 1), create_quadratic(4, 3)],
        core.SGD(1),
        [9],
        rounds=1,
        weighted=weighted,
    )
    assert run.x == mean


def test_a_round_samples_distinct_clients_for_one_epoch_each():
    evaluated = []
    clients = [core.FiniteSum(lambda x, _, c=c: evaluated.append(c) or x, 5) for c in range(10)]
    core.federate(clients, core.SGD(1), [0], rounds=40, batch_size=2, participation=0.3, seed=0)
    rounds = np.reshape(evaluated, (40, 3, 3))
    assert all(len(set(sampled.ravel())) == 3 for sampled in rounds) and len(set(evaluated)) == 10


def test_the_decay_follows_the_rounds():
    linear_problem, points = core.FiniteSum(lambda x, _: -np.ones(1), 1), [0]
    method, record = core.SGD(1, schedule="decay"), lambda _, x, __: points.append(x[0])
    core.federate([linear_problem], method, [0], rounds=4, local_steps=3, callback=record)
    np.testing.assert_allclose(np.diff(points), [3, 3, 0.3, 0.03])


def test_a_resumed_run_equals_an_uninterrupted_one():
    rng = np.random.default_rng(0)
    clients = [core.GLM(rng.normal(size=(9, 3)), rng.normal(size=9)) for _ in range(4)]
    method, saved = core.SGD(0.3, schedule=lambda step_count: 2 / (step_count + 2)), {}
    options = dict(rounds=6, batch_size=2, participation=0.5, seed=3)
    options["callback"] = lambda step_count, x, _: saved.update({step_count: x})
    uninterrupted = core.federate(clients, method, np.zeros(3), **options)
    resumed = core.federate(clients, method, saved[4], first_round=4, **options)
    assert (resumed.x == uninterrupted.x).all() and resumed.steps == 2 and resumed.x is saved[6]


def test_a_diverging_client_is_identified():
    run = core.federate(
        [create_quadratic(0), core.FiniteSum(lambda x, _: x * np.nan, 1)], core.SGD(1), [2]
    )
    assert run.reason == "diverged at step 1: x contains NaN in client 1" and run.x == 2
    assert run.divergence == core.Divergence(core.DivergenceCause.NAN_POINT, step=1, client=1)


@pytest.mark.parametrize("mu", [0, 0.5])
def test_fedprox_converges_to_the_proximal_point(mu):
    method = core.FedProx(core.DeltaSGD(), mu)
    run = core.federate([create_quadratic(4)], method, [1], rounds=1, local_steps=50)
    assert run.x == pytest.approx((4 + mu) / (1 + mu))


@pytest.mark.parametrize("alpha", [0.01, 0.1, 1])
def test_the_split_has_dirichlet_moments(alpha):
    labels = np.arange(300) % 10 + 5
    split = core.dirichlet_split(labels, 400, alpha, samples=(400, 500), seed=0)
    assert {400, 500} <= {len(rows) for rows in split} <= set(range(400, 501))
    squares = [np.sum((np.bincount(labels[rows]) / len(rows)) ** 2) for rows in split]
    assert np.mean(squares) == pytest.approx((alpha + 1) / (10 * alpha + 1), rel=0.05)


def test_memory_does_not_grow():
    pytest.importorskip("torch")
    from benchmarks.optimizers.overhead import create_workloads, measure_peak_megabytes

    for workload in create_workloads(50_000).values():
        workload(1)
        assert measure_peak_megabytes(workload, 40) < 1.05 * measure_peak_megabytes(workload, 4)
