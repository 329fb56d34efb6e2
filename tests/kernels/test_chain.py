"""The chain's likelihoods against dense probabilities, and the Numba kernels against array code."""

import numpy as np
import pytest
from qiskit.quantum_info import random_unitary

import qstkit
from qstkit.kernels import ComputeContext
from qstkit.kernels.pauli_codes import ROTATIONS
from qstkit.likelihoods import FitContext
from qstkit.likelihoods.chain import ChainLikelihood
from qstkit.likelihoods.chain_loss import ChainTerms
from qstkit.solvers.parametrization import create_parametrization
from qstkit.solvers.tensor_growth import create_product_state, resize_state
from tests.support import dense

N, CHAIN = 7, (3, 0, 6, 1, 5, 2, 4)
READOUT = dense.create_readout_matrices(N)


def create_state(bond, seed=0):
    rng = np.random.default_rng(seed)
    return resize_state(create_product_state(CHAIN, rng), bond, 2, 0.7, rng)


def create_shots(is_pauli):
    rng = np.random.default_rng(1)
    bits = rng.integers(2, size=(12, 9, N))
    if is_pauli:
        codes = rng.integers(1, 4, (12, N))
        labels = ["".join("IXZY"[code] for code in row[::-1]) for row in codes]
        return qstkit.Counts.from_shots(labels, bits), ROTATIONS[codes], bits
    unitaries = np.array([random_unitary(2, seed).data for seed in range(12 * N)])
    unitaries = unitaries.reshape(12, N, 2, 2)
    return qstkit.Counts.from_shots(unitaries, bits), unitaries, bits


def bind(counts, terms, is_compiled):
    context = ComputeContext.for_cpu(N, double=not is_compiled)
    return ChainLikelihood(counts.with_readout(READOUT), FitContext(context)).select_terms(terms)


def compute_dense_distribution(matrix, unitaries):
    """Return the probabilities with one axis for each qubit, qubit 0 first."""
    rotation, confusion = np.eye(1), np.eye(1)
    for unitary, readout in zip(unitaries, READOUT, strict=True):
        rotation, confusion = np.kron(unitary, rotation), np.kron(readout, confusion)
    return (confusion @ (rotation @ matrix @ rotation.conj().T).diagonal().real).reshape([2] * N).T


@pytest.mark.parametrize("is_pauli", [True, False])
def test_loss_is_that_of_dense_conditional_and_complete_probabilities(is_pauli):
    counts, unitaries, bits = create_shots(is_pauli)

    def compute_dense_loss(state):
        matrix, loss = state.to_matrix(), 0.0
        for row, shots in zip(unitaries, bits, strict=True):
            table = compute_dense_distribution(matrix, row).transpose(CHAIN)
            outcomes = shots[:, CHAIN].T
            loss -= np.log(table[tuple(outcomes)]).sum()
            for last in range(N):
                first = max(last - 3, 0)
                window = table.sum(axis=(*range(first), *range(last + 1, N)))
                window = window / window.sum(axis=-1, keepdims=True)
                loss -= np.log(window[tuple(outcomes[first : last + 1])]).sum()
        return loss

    likelihood = bind(counts, ChainTerms(CHAIN, 4, 1000, smoothing=0.0), is_compiled=False)
    first, second = create_state(3), create_state(2, seed=5)
    actual = likelihood.compute_loss(first) - likelihood.compute_loss(second)
    assert actual == pytest.approx(compute_dense_loss(first) - compute_dense_loss(second), 1e-4)


@pytest.mark.parametrize(("is_pauli", "bond"), [(True, 2), (True, 5), (False, 3)])
def test_gradient_matches_finite_differences_and_the_compiled_kernels(is_pauli, bond):
    counts, state, results = create_shots(is_pauli)[0], create_state(bond), []
    for is_compiled in (True, False):
        likelihood = bind(counts, ChainTerms(CHAIN, 5, 1000), is_compiled)
        parametrization = create_parametrization(state, likelihood)
        objective, x = likelihood.evaluate_negative_log_likelihood, parametrization.initial_point
        results.append(parametrization.pull_back(objective, x))
    (compiled_loss, compiled_gradient), (loss, gradient) = results
    assert compiled_loss == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(compiled_gradient, gradient, atol=1e-4 * np.abs(gradient).max())
    step = 1e-6 * np.random.default_rng(2).normal(size=(*x.shape, 2)) @ [1, 1j]
    above, below = (parametrization.pull_back(objective, x + sign * step)[0] for sign in (1, -1))
    assert np.vdot(gradient, step).real == pytest.approx((above - below) / 2, rel=1e-5)
