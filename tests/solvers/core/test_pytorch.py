import copy
from functools import partial

import numpy as np
import pytest

from qstkit.solvers import core

torch = pytest.importorskip("torch")
nn, optim = torch.nn, torch.optim


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(
    ("method", "create_optimizer", "milestones"),
    [
        (core.SGD(0.1), partial(optim.SGD, lr=0.1), []),
        (core.SGD(0.1, schedule="decay"), partial(optim.SGD, lr=0.1), [10, 15]),
        (core.SGD(0.1, 0.9), partial(optim.SGD, lr=0.1, momentum=0.9), []),
        (core.SGD(0.1, 0.9, "decay"), partial(optim.SGD, lr=0.1, momentum=0.9), [10, 15]),
        (core.Adam(), optim.Adam, []),
        (core.Adagrad(), optim.Adagrad, []),
    ],
)
def test_baselines_match_torch_optim_step_for_step(method, create_optimizer, milestones, dtype):
    torch.manual_seed(0)
    inputs, targets = torch.randn(40, 5, dtype=dtype) / 3, torch.randn(40, 2, dtype=dtype)
    module = nn.Sequential(nn.Linear(5, 4, dtype=dtype), nn.Tanh(), nn.Linear(4, 2, dtype=dtype))
    model, batches, points = core.TorchModel(copy.deepcopy(module)), [], []

    def compute_loss(module, indices):
        batches.append(indices)
        return (module(inputs[indices]) - targets[indices]).abs().square().mean()

    options = dict(steps=20, batch_size=8, seed=0, callback=lambda _, x, __: points.append(x))
    assert (
        core.minimize(model.problem(compute_loss, 40), method, model.vector(), **options).steps
        == 20
    )
    optimizer = create_optimizer(module.parameters())
    scheduler = optim.lr_scheduler.MultiStepLR(optimizer, milestones)
    for indices, point in zip(batches.copy(), points, strict=True):
        optimizer.zero_grad()
        compute_loss(module, indices).backward()
        optimizer.step()
        scheduler.step()
        expected = nn.utils.parameters_to_vector(module.parameters())
        torch.testing.assert_close(point, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.filterwarnings("error")
def test_a_problem_may_use_autograd_on_the_point_itself():
    def evaluate_loss(x):
        loss = (x.requires_grad_() - 1).square().sum()
        loss.backward()
        return loss, x.grad

    run = core.minimize(core.Smooth(evaluate_loss), core.SGD(0.2, 0.5), torch.zeros(2), steps=50)
    assert not run.x.requires_grad and torch.allclose(run.x, torch.ones(2))


def test_sps_takes_the_polyak_step():
    problem = core.Smooth(lambda x: (3.0, torch.tensor([3.0, 4.0])))
    run = core.minimize(problem, core.SPS(), torch.zeros(2, requires_grad=True), steps=1)
    torch.testing.assert_close(run.x, -3 / 12.5 * torch.tensor([3.0, 4.0]))


@pytest.mark.parametrize("method", [core.DeltaSGD(), core.DeltaSGD(probe=True)])
def test_dropout_has_one_mask_for_each_minibatch(method):
    model, masks = core.TorchModel(nn.Linear(1, 1)), []

    def compute_loss(module, indices):
        masks.append(tuple(nn.functional.dropout(torch.ones(64)).tolist()))
        return module(torch.ones(1)).square().sum()

    for batch_size in 2, None:
        masks.clear()
        core.minimize(
            model.problem(compute_loss, 4), method, model.vector(), steps=5, batch_size=batch_size
        )
        assert len(set(masks)) == 5


@pytest.mark.parametrize("batch_size", [4, None])
@pytest.mark.parametrize(
    "method", [core.SGD(0.1, 0.5), core.DeltaSGD(), core.Inertial(0.1, delay=2)]
)
def test_reused_memory_never_overwrites_a_point_in_use(method, batch_size):
    model, inputs = core.TorchModel(nn.Linear(3, 1)), torch.randn(8, 3)
    problem, x0 = model.problem(lambda m, i: m(inputs[i]).square().mean(), 8), model.vector()

    def record_views(problem):
        kept = []
        options = dict(steps=12, batch_size=batch_size, seed=0)
        core.minimize(
            problem, method, x0, callback=lambda k, x, _: k % 3 or kept.append(x[1:]), **options
        )
        return torch.stack(kept)

    assert torch.equal(
        record_views(problem), record_views(core.FiniteSum(problem.evaluate_batch, 8))
    )


def test_moon_changes_the_run_only_through_mu():
    from benchmarks.optimizers import classification, models, splits

    rng = np.random.default_rng(0)
    examples = splits.Examples(rng.standard_normal((32, 28, 28, 1), np.float32), np.arange(32) % 10)

    def run_federation(method):
        torch.manual_seed(0)
        model = core.TorchModel(models.create_cnn(28, 1, 10))
        clients = [
            classification.Client(model, examples, rows) for rows in np.arange(32).reshape(2, 16)
        ]
        return core.federate(clients, method, model.vector(), rounds=3, batch_size=8, seed=0).x

    baseline = run_federation(core.DeltaSGD())
    assert torch.equal(run_federation(classification.Moon(core.DeltaSGD(), mu=0)), baseline)
    assert torch.equal(run_federation(core.FedProx(core.DeltaSGD(), mu=0)), baseline)
    assert not torch.allclose(
        run_federation(classification.Moon(core.DeltaSGD())), baseline, atol=1e-4
    )
