from unittest import mock

import numpy as np
import pytest

import qstkit
from benchmarks import states
from qstkit import measurements
from qstkit.distributed import DistributedLikelihood
from qstkit.likelihoods import create_likelihood
from qstkit.solvers.identifiability import check_identifiability
from qstkit.solvers.initialization import compute_top_eigenpairs
from qstkit.solvers.krylov_operator import create_krylov_operator
from qstkit.solvers.spectral_bound import compute_spectral_bound
from qstkit.states import LowRankState
from tests.support.thread_group import run_on_threads


def sample_values(name, fraction=0.3):
    vector = states.create_state_vector(name, 8)
    paulis = measurements.random_paulis(8, fraction, seed=1)
    return vector[:, None], states.sample_pauli_values(vector, paulis, 5000, 0)


def run_on_root(function, data, rank_count):
    def run_rank(group):
        # Equal parts of the rows meet within an X mask.
        rows = np.array_split(np.argsort(data.row_keys), rank_count)[group.rank]
        local = create_likelihood(data.take(rows), "cpu", group=group)
        return DistributedLikelihood(local).run_on_root(function)

    return run_on_threads(run_rank, rank_count)[0]


@pytest.mark.parametrize(("name", "rank_count"), [("haar", 2), ("haar", 4), ("ghz", 3)])
def test_bound_is_above_the_dense_eigenvalue_and_near_it(name, rank_count):
    vector, data = sample_values(name)
    serial = create_likelihood(data, "cpu")
    matrix = serial.apply_backprojection(serial.context.as_factor(np.eye(256)))
    projector = np.eye(256) - vector @ vector.conj().T
    expected = np.linalg.eigvalsh(projector @ matrix @ projector)[-1]
    arguments = serial.context.as_factor(vector), 1.0, np.random.default_rng(0), 8

    bound = run_on_root(lambda shard: compute_spectral_bound(shard, *arguments), data, rank_count)

    assert expected < bound.eigenvalue < 1.5 * rank_count**0.5 * expected
    np.testing.assert_allclose(bound.image, matrix @ vector, atol=1e-5)


@pytest.mark.parametrize("symmetry", ["conjugation", "phase flip"])
def test_many_values_with_a_symmetry_are_underdetermined_on_several_ranks(symmetry):
    vector, data = sample_values("haar", 0.6)
    x, z = data.paulis.x, data.paulis.z
    data = data.take((np.bitwise_count(x & z) if symmetry == "conjugation" else x) % 2 == 0)

    def find_error(likelihood):
        with pytest.raises(qstkit.UnderdeterminedError) as caught:
            state = LowRankState.from_factor(vector)
            check_identifiability(likelihood, state, np.random.default_rng(0))
        return caught.value

    assert run_on_root(find_error, data, 2).settings


@pytest.mark.parametrize(("count", "fraction"), [(1, 0.02), (3, 0.3), (1, 1.0)])
def test_krylov_operator_gives_the_serial_eigenpairs_in_half_the_calls(count, fraction):
    _, data = sample_values("haar", fraction)

    def compute_eigenpairs(likelihood):
        operator = mock.Mock(wraps=create_krylov_operator(likelihood))
        with mock.patch.object(
            likelihood.group, "broadcast", wraps=likelihood.group.broadcast
        ) as sent:
            pairs = compute_top_eigenpairs(likelihood, count, np.random.default_rng(0), operator)
        return *pairs, operator.call_count, sent.call_count

    expected_values, expected_vectors, *_ = compute_eigenpairs(create_likelihood(data, "cpu"))
    values, vectors, product_count, call_count = run_on_root(compute_eigenpairs, data, 2)

    np.testing.assert_allclose(values, expected_values, atol=1e-4)
    np.testing.assert_allclose(abs((vectors.conj() * expected_vectors).sum(0)), 1, atol=1e-4)
    assert call_count == (product_count + 1) // 2
