"""`TorchModel` with buffers, on the CPU and on a GPU if there is one."""

import copy

import numpy as np
import pytest

from qstkit.solvers import core

torch = pytest.importorskip("torch")
nn = torch.nn
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture
def module(device):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1))
    module.register_buffer("mask", torch.tensor([-torch.inf, 0.5]))
    return module.double().to(device)


@pytest.fixture
def inputs(device):
    return torch.asarray(np.random.default_rng(0).normal(2, 3, (24, 3)), device=device)


def create_problem(model, inputs):
    return model.problem(lambda m, i: (m(inputs[i]) - inputs[i, :1]).square().mean(), len(inputs))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("one_model_per_client", [False, True])
def test_federate_equals_averaging_state_dicts(module, inputs, weighted, one_model_per_client):
    shards, weights = inputs.split([6, 18]), (0.25, 0.75) if weighted else (0.5, 0.5)
    models = [core.TorchModel(copy.deepcopy(module)) for _ in shards]
    models = models if one_model_per_client else [models[0]] * 2
    clients = [create_problem(*pair) for pair in zip(models, shards, strict=True)]
    run = core.federate(
        clients, core.SGD(0.1), models[0].vector(), rounds=3, local_steps=2, weighted=weighted
    )
    for _ in range(3):
        states = []
        for shard in shards:
            local = copy.deepcopy(module)
            optimizer = torch.optim.SGD(local.parameters(), lr=0.1)
            for _ in range(2):
                optimizer.zero_grad()
                (local(shard) - shard[:, :1]).square().mean().backward()
                optimizer.step()
            states.append(local.state_dict())
        module.load_state_dict(
            {key: weights[0] * states[0][key] + weights[1] * states[1][key] for key in states[0]}
        )
    assert module[1].num_batches_tracked == 6 and run.x.device == inputs.device
    for model in models:
        torch.testing.assert_close(model.at(run.x).state_dict(), module.state_dict())


@pytest.mark.parametrize(
    ("method", "batch_size"),
    [
        (core.DeltaSGD(1e3), 8),
        (core.SPPAM(0.1), 8),
        (core.LBFGS(), None),
        (core.Nesterov(10, backtrack=True), None),
    ],
)
def test_each_step_updates_the_buffers_once(module, inputs, method, batch_size):
    model = core.TorchModel(module)
    problem = create_problem(model, inputs)
    run = core.minimize(problem, method, model.vector(), steps=4, batch_size=batch_size, seed=0)
    assert run.evaluations > module[1].num_batches_tracked == 4


def test_a_diverged_round_restores_the_last_global_buffers(module, inputs):
    model, saved = core.TorchModel(module), []

    def corrupt_last_client(round_count, x, loss):
        saved.append(copy.deepcopy(model.at(x).state_dict()))
        inputs[-1] = torch.nan

    clients = [create_problem(model, shard) for shard in inputs.split(12)]
    run = core.federate(clients, core.SGD(0.1), model.vector(), callback=corrupt_last_client)
    assert (run.divergence.step, run.divergence.client) == (2, 1)
    torch.testing.assert_close(model.at(run.x).state_dict(), saved[0])


def test_a_nan_loss_leaves_the_buffers_unchanged(module, inputs):
    model, expected = core.TorchModel(module), copy.deepcopy(module.state_dict())
    run = core.minimize(create_problem(model, inputs * torch.nan), core.SGD(0.1), model.vector())
    assert run.diverged
    torch.testing.assert_close(model.at(run.x).state_dict(), expected)


def test_a_run_resumed_from_a_state_dict_equals_an_uninterrupted_one(module, inputs):
    def run_rounds(module, **options):
        model = core.TorchModel(module)
        clients = [create_problem(model, shard) for shard in inputs.split(12)]
        run = core.federate(
            clients, core.DeltaSGD(), model.vector(), batch_size=4, seed=0, **options
        )
        return model.at(run.x).state_dict()

    expected = run_rounds(copy.deepcopy(module), rounds=4)
    module.load_state_dict(run_rounds(copy.deepcopy(module), rounds=2))
    torch.testing.assert_close(run_rounds(module, rounds=4, first_round=2), expected)


def test_evaluations_of_one_minibatch_use_the_same_random_numbers(module, inputs, device):
    model, draws = core.TorchModel(module), []

    def compute_loss(module, indices):
        draws.append((torch.rand(1).item(), torch.rand(1, device=device).item()))
        return module(inputs[indices]).square().mean()

    core.minimize(
        model.problem(compute_loss, 24), core.DeltaSGD(), model.vector(), steps=3, batch_size=8
    )
    assert len(draws) >= 6 and len(set(draws)) == 3


def test_mismatched_models_and_vectors_are_rejected(module, inputs, device):
    model = core.TorchModel(module)
    with pytest.raises(ValueError, match="on the module's device"):
        model.at(model.vector().to("meta"))
    clients = [create_problem(model, inputs), core.Smooth(lambda x: (0, x))]
    with pytest.raises(ValueError, match="client 1 has 0 buffer values, but another client has 11"):
        core.federate(clients, core.SGD(0.1), model.vector())
    module[0].float()
    with pytest.raises(ValueError, match=f"one dtype on one device, got torch.float32 on {device}"):
        core.TorchModel(module)
