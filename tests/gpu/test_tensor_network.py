import numpy as np
import pytest

import qstkit
from qstkit import solvers
from qstkit.data import Design
from qstkit.kernels.pauli_codes import ROTATIONS
from qstkit.solvers.tensor_growth import create_product_state, resize_state
from qstkit.states import TensorNetworkState

N = 8


def create_ghz_like_state():
    """Return a superposition of two product states with a complex phase, so shots are needed."""
    tensor = np.zeros((2, 2, 1, 2), complex)
    tensor[0, 0, 0, 0] = tensor[1, 1, 0, 1] = 1
    first = np.tensordot([[1, np.exp(0.8j)]], tensor, 1)
    return TensorNetworkState([first, *[tensor] * (N - 2), tensor.sum(axis=3, keepdims=True)])


def create_mixed_state():
    rng = np.random.default_rng(0)
    return resize_state(create_product_state(tuple(range(N)), rng), 2, 2, 0.4, rng)


@pytest.mark.parametrize("create_state", [create_ghz_like_state, create_mixed_state])
def test_tensor_fit_on_the_gpu_equals_that_on_the_cpu(cupy, create_state):
    truth, rng = create_state(), np.random.default_rng(1)
    design = Design(rng.integers(1, 4, (600, N), np.uint8))
    bits = truth.sample_rotated_outcomes(ROTATIONS[design.codes], 40, rng)
    counts = qstkit.Counts.from_shots(design, bits)
    solver = solvers.TensorNetwork(2, truth.kraus_dimension, 4)
    on_gpu, on_cpu = (qstkit.reconstruct(counts, solver, device) for device in ("gpu", "cpu"))
    assert on_gpu._likelihood.context.xp is cupy and on_gpu.goodness.ok
    assert on_gpu.state.compute_fidelity(truth) > 0.93
    assert on_gpu.state.compute_fidelity(on_cpu.state) > 0.97
    purity = on_gpu._estimator.estimate_quantity(lambda state: state.compute_purity())
    assert purity.value == pytest.approx(truth.compute_purity(), abs=0.05)


def test_auto_keeps_a_tensor_fit_on_the_cpu(cupy):
    rng = np.random.default_rng(0)
    design = Design(rng.integers(1, 4, (200, 40), np.uint8))
    bits = np.where(design.codes[:, None] == 2, 0, rng.integers(2, size=(200, 20, 40)))
    fit = qstkit.reconstruct(qstkit.Counts.from_shots(design, bits))
    assert fit.solver == "tensor network" and not fit._likelihood.context.on_gpu
