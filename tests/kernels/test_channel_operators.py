"""The operators of process tomography, against Qiskit's dense algebra."""

import numpy as np
import pytest
from qiskit.quantum_info import PTM, Kraus, random_quantum_channel

from qstkit.data.process.input_states import convert_to_matrices
from qstkit.estimation.process.ptm import convert_to_ptm
from qstkit.kernels import ComputeContext
from qstkit.kernels.channels.grid import GridChannelOperator
from qstkit.kernels.channels.operators import DenseChannelOperator, KrausRowOperator
from qstkit.likelihoods import create_likelihood
from qstkit.states import ChannelState
from tests.support import channels, dense


def create_problem(input_count, n, flip=0.02):
    """Return a subset of rows with preparation and readout errors, and their probabilities."""
    rank = 2 * 2 ** max(input_count - n, 0)
    channel = Kraus(random_quantum_channel(2**input_count, 2**n, rank, seed=n))
    pairs = channels.list_pairs(input_count, n)
    labels = np.random.default_rng(0).permutation(pairs)[: min(len(pairs) - 2, 300)].tolist()
    prepared = channels.create_prepared_states(input_count, flip)
    errors = {"prepared": prepared, "readout": dense.create_readout_matrices(n)}
    data = channels.sample_counts(channel, 200, 0, labels, **errors)
    state = ChannelState.from_kraus_operators(np.array(channel.data))
    expected = channels.compute_probabilities(channel, labels, **errors)
    return data.with_preparation(prepared).with_readout(errors["readout"]), state, expected


def test_transfer_matrix_is_qiskits_ptm():
    channel = random_quantum_channel(4, rank=3, seed=1)
    state = ChannelState.from_kraus_operators(np.array(Kraus(channel).data))
    np.testing.assert_allclose(
        convert_to_ptm(state.compute_transfer()), PTM(channel).data, atol=1e-12
    )


@pytest.mark.parametrize(("input_count", "n"), [(1, 1), (2, 3), (3, 1), (4, 4), (5, 2)])
def test_predictions_follow_the_born_rule(input_count, n):
    data, state, expected = create_problem(input_count, n)
    actual = create_likelihood(data, state_type=ChannelState).predict_probabilities(state)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("input_count", "n", "flip", "tolerance"),
    [(1, 1, 0.1, 1e-5), (2, 3, 0.2, 1e-4), (3, 2, 0, 1e-5), (4, 4, 0, 1e-4), (4, 4, 0.01, 0.01)],
)
def test_operators_have_the_same_loss_and_gradient(input_count, n, flip, tolerance):
    data, state, probabilities = create_problem(input_count, n, flip)
    likelihood, floor = create_likelihood(data, state_type=ChannelState), 0.1
    context, vectors = likelihood.context, data.spam.physical_vectors
    factor, rows = context.as_factor(state.choi.factor), (data.inputs, data.settings.to_codes())
    results = [
        cls(convert_to_matrices(vectors), *rows, data.spam.readout, context).evaluate_loss(
            factor, floor, likelihood._evaluate_cells
        )
        for cls in (DenseChannelOperator, KrausRowOperator)
    ]
    if n > 1:
        grid = GridChannelOperator(vectors, *rows, data.table, data.readout.matrices, context)
        results.append(grid.evaluate_negative_log_likelihood(factor, floor))
    means = 200 * (probabilities + floor * data.spam.readout.apply(np.ones((1, 2**n))) / 2**n)
    expected = (data.table * np.log(data.table.clip(1) / means) + means - data.table).sum()
    for loss, gradient, derivative in results:
        assert (loss, derivative) == pytest.approx((expected, results[0][2]), rel=tolerance)
        assert np.linalg.norm(gradient - results[0][1]) < tolerance * np.linalg.norm(gradient)


def test_scores_are_the_adjoint_of_the_inversion():
    data, _, probabilities = create_problem(4, 2)
    design = create_likelihood(data, state_type=ChannelState).design
    weights = np.random.default_rng(0).normal(size=(256, 16))
    expected = (weights * design.invert_frequencies(probabilities)).sum()
    assert (design.compute_scores(weights) * probabilities).sum() == pytest.approx(expected, 1e-4)
    assert design.context == ComputeContext.for_cpu(4)
