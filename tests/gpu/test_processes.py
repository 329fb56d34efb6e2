"""Process fits on a GPU give the CPU's results."""

from dataclasses import replace

import numpy as np
import pytest

import qstkit
from qstkit import solvers
from qstkit.data import Paulis
from qstkit.data.process.input_states import InputAlphabet
from qstkit.likelihoods import ChannelLikelihood, create_likelihood
from qstkit.states import ChannelState
from tests.gpu.problems import assert_close, assert_estimates_agree


def sample_process_counts(n, row_count, loss=0.0):
    rng, d = np.random.default_rng(n), 2**n
    unitaries = np.linalg.qr(rng.normal(size=(2, d, 2 * d)).view(complex))[0]
    weights = np.sqrt([0.9, 0.1])[:, None, None] * np.linspace(1, 1 - loss, d)
    truth = ChannelState.from_kraus_operators(unitaries * weights)
    digits = rng.permutation(12**n)[:row_count, None] // 12 ** np.arange(n) % 12
    inputs, settings = np.uint8([0, 1, 2, 4])[digits // 3], Paulis.from_codes(digits % 3 + 1)
    alphabet = InputAlphabet.from_preparations(None)
    data = qstkit.ProcessCounts(alphabet, inputs, settings, np.ones((len(digits), d)))
    data = data.with_readout([[[0.98, 0.05], [0.02, 0.95]]] * n).with_preparation(0.01)
    data = data.with_loss(2000) if loss else replace(data, table=data.table * 2000 / d)
    return create_likelihood(data, state_type=ChannelState).simulate_data(truth, rng).data, truth


@pytest.mark.parametrize(
    ("n", "row_count", "loss", "solver"),
    [
        (2, None, 0, None),
        (2, None, 0.3, None),
        (2, 100, 0, solvers.MiFGD()),
        (2, None, 0, solvers.LinearInversion()),
        (2, 100, 0.3, None),
        (4, 400, 0, solvers.MaximumLikelihood(rank=2, tolerance=1e-3)),
    ],
)
def test_gpu_fit_equals_the_cpu_fit(cupy, n, row_count, loss, solver):
    data, truth = sample_process_counts(n, row_count, loss)
    on_gpu, on_cpu = (qstkit.reconstruct(data, solver, device) for device in ("gpu", "cpu"))
    assert on_gpu._likelihood.context.on_gpu and on_gpu.goodness.ok
    assert np.linalg.norm(on_gpu.state.to_matrix() - on_cpu.state.to_matrix()) < 0.01
    target = truth.compute_nearest_isometry()
    assert on_gpu.fidelity(target).value == pytest.approx(on_cpu.fidelity(target).value, abs=0.003)
    assert_estimates_agree(on_gpu.fidelity(target), on_cpu.fidelity(target))
    assert_estimates_agree(on_gpu.estimate_unitarity(), on_cpu.estimate_unitarity())
    assert_close(on_gpu.estimate_ptm().error, on_cpu.estimate_ptm().error, 0.05)


@pytest.mark.parametrize(("row_count", "uses_grid"), [(30, False), (15_000, True)])
def test_row_and_grid_operators_on_the_gpu(cupy, row_count, uses_grid):
    data, truth = sample_process_counts(4, row_count)
    results = []
    for device in "gpu", "cpu":
        likelihood = create_likelihood(data, device, state_type=ChannelState)
        results.append(
            likelihood.evaluate_negative_log_likelihood(*likelihood.convert_state(truth))
        )
        assert ("_grid_operator" in vars(likelihood)) == uses_grid
    assert results[0][0] == pytest.approx(results[1][0], rel=1e-4)
    assert_close(results[0][1], results[1][1], 1e-3)


def test_auto_never_selects_a_gpu():
    assert ChannelLikelihood.estimate_resources(sample_process_counts(2, None)[0]).workload == 0
