"""The reference implementations against Qiskit's dense Paulis, and the kernels against them."""

import numpy as np
import pytest
from qiskit.quantum_info import Pauli
from scipy.sparse import csr_array

from qstkit import kernels
from qstkit.kernels import ComputeContext, setting_operators, threads
from qstkit.measurements import Paulis
from tests.support import dense


def assert_close(actual, expected, tolerance):
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


def create_pauli_problem(n, rank, count):
    rng = np.random.default_rng(n)
    paulis = Paulis.from_keys(n, rng.permutation(4**n)[:count])
    values, weights = rng.normal(size=len(paulis)), rng.uniform(1, 2, len(paulis))
    table = np.full((2**n, 2**n), np.nan)
    table[paulis.x, paulis.z] = values
    return dense.create_random_factor(n, rank, n), paulis, values, weights, table


def create_settings_problem(n, rank, calibrated, count):
    rng = np.random.default_rng(n)
    settings = Paulis.from_labels({"".join(rng.choice(list("XYZ"), n)): 0 for _ in range(count)})
    table = rng.poisson(2.0, (len(settings), 2**n)) + np.eye(1, 2**n)
    readout = dense.create_readout_matrices(n % 9).tolist() * 9 if calibrated else None
    readout = readout and np.array(readout[:n])
    data = settings.x, settings.z, table, table.sum(axis=1), readout
    return dense.create_random_factor(n, rank, n, 0.9), settings, data


@pytest.mark.parametrize(("n", "rank"), [(1, 1), (2, 2), (3, 5), (6, 2)])
def test_pauli_operators_match_qiskit(n, rank):
    factor, paulis, values, weights, table = create_pauli_problem(n, rank, min(100, 4**n - 1))
    matrices = np.array([Pauli(label).to_matrix() for label in paulis])
    exact = np.einsum("pij,ji->p", matrices, factor @ factor.conj().T).real
    list_operator = kernels.PauliListOperator(paulis.x, paulis.z, ComputeContext(), values, weights)
    assert_close(list_operator.predict_values(factor), exact, 1e-13)
    assert_close(
        kernels.compute_pauli_table(factor, ComputeContext())[paulis.x, paulis.z], exact, 1e-13
    )
    for operator, w in (
        (list_operator, weights),
        (kernels.PauliTableOperator(table, ComputeContext()), 1),
    ):
        loss, gradient = operator.evaluate_least_squares(factor)
        assert_close(loss, (w * (exact - values) ** 2).sum() / 2, 1e-13)
        assert_close(gradient, 2 * np.tensordot(w * (exact - values), matrices, 1) @ factor, 1e-13)
        assert_close(operator.apply(factor), np.tensordot(w * values, matrices, 1) @ factor, 1e-13)


@pytest.mark.parametrize(("n", "rank"), [(4, 1), (5, 2), (6, 5), (8, 1), (10, 2)])
def test_pauli_kernels_match_the_reference(n, rank):
    factor, paulis, values, weights, table = create_pauli_problem(n, rank, 4**n // 3)
    results = []
    for context in (ComputeContext.for_cpu(n), ComputeContext()):
        u = context.as_factor(factor)
        list_operator = kernels.PauliListOperator(paulis.x, paulis.z, context, values, weights)
        table_operator = kernels.PauliTableOperator(table, context)
        with threads.limit_threads(3):
            results.append(
                [list_operator.predict_values(u), kernels.compute_pauli_table(u, context)]
            )
            results[-1] += [
                *list_operator.evaluate_least_squares(u),
                list_operator.apply(u),
                *table_operator.evaluate_least_squares(u),
                table_operator.apply(u),
            ]
    for pair in zip(*results, strict=True):
        assert_close(*pair, 2e-5)


def test_rows_longer_than_the_cache_block_match_the_reference():
    factor, xs = dense.create_random_factor(15, 1, 0), np.array([0, 5, 20011])
    assert_close(
        *(
            kernels.compute_pauli_table(factor, context, xs)
            for context in (ComputeContext.for_cpu(15), ComputeContext())
        ),
        1e-5,
    )


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(("n", "rank"), [(1, 1), (2, 2), (3, 1), (4, 3)])
def test_setting_operators_match_dense_algebra(n, rank, calibrated):
    factor, settings, data = create_settings_problem(n, rank, calibrated, 12)
    x, z, table, shots, readout = data
    exact = dense.compute_probabilities(dense.create_density_matrix(factor), settings, readout)
    assert_close(kernels.compute_probabilities(factor, x, z, 0.19, readout), exact, 1e-13)
    means = exact * shots[:, None]
    deviance = (table * np.log(np.maximum(table, 1e-9) / means)).sum()
    rotation, expansion = (
        kernels.BasisRotationOperator(*data, ComputeContext()),
        kernels.PauliExpansionOperator(*data, ComputeContext()),
    )
    squares = ((means - table) ** 2 / shots[:, None]).sum() / 2
    assert_close(rotation.compute_loss(factor, 0.19), deviance, 1e-6)
    perturbation = 1e-6 * dense.create_random_factor(n, rank, 99)
    for loss, value in (
        (rotation.evaluate_negative_log_likelihood, deviance),
        (expansion.evaluate_negative_log_likelihood, deviance),
        (
            kernels.DenseEffectOperator(*data, ComputeContext()).evaluate_negative_log_likelihood,
            deviance,
        ),
        (rotation.evaluate_least_squares, squares),
    ):
        actual, gradient, floor_derivative = loss(factor, 0.19)
        assert_close(actual, value, 1e-6)
        change = (
            loss(factor + perturbation, 0.19 + 1e-6)[0]
            - loss(factor - perturbation, 0.19 - 1e-6)[0]
        )
        assert_close(
            np.vdot(gradient, perturbation).real + 1e-6 * floor_derivative, change / 2, 1e-5
        )
    vector = factor[:, :1] / np.linalg.norm(factor[:, 0])
    mean = (
        table * dense.compute_probabilities(dense.create_density_matrix(vector), settings, readout)
    ).sum()
    assert_close(np.vdot(vector, rotation.apply(vector)), mean, 1e-12)


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(("n", "rank"), [(4, 1), (5, 2), (7, 5), (14, 2)])
def test_setting_kernels_match_the_reference(n, rank, calibrated):
    factor, _, data = create_settings_problem(n, rank, calibrated, 30 if n < 14 else 4)
    results = []
    for context in (ComputeContext.for_cpu(n), ComputeContext()):
        u, rotation = context.as_factor(factor), kernels.BasisRotationOperator(*data, context)
        with threads.limit_threads(3):
            results.append(
                [
                    *rotation.evaluate_negative_log_likelihood(u, 0.1),
                    *rotation.evaluate_least_squares(u, 0.1),
                    rotation.apply(u),
                    rotation.compute_loss(u, 0.1),
                ]
            )
            results[-1].append(kernels.compute_probabilities(u, *data[:2], 0.1, data[4], context))
            if n < 14:
                results[-1] += kernels.PauliExpansionOperator(
                    *data, context
                ).evaluate_negative_log_likelihood(u, 0.1)
    for pair in zip(*results, strict=True):
        assert_close(*pair, 2e-4)


def test_sparse_counts_are_expanded_in_blocks(monkeypatch):
    factor, _, (x, z, table, *rest) = create_settings_problem(5, 2, True, 9)
    expected = kernels.BasisRotationOperator(
        x, z, table, *rest, ComputeContext()
    ).evaluate_negative_log_likelihood(factor, 0.1)
    monkeypatch.setattr(setting_operators, "_DENSE_CELLS", 64)
    actual = kernels.BasisRotationOperator(
        x, z, csr_array(table), *rest, ComputeContext()
    ).evaluate_negative_log_likelihood(factor, 0.1)
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair, 1e-12)
