import numpy as np
import pytest

import qstkit
from benchmarks import states
from qstkit import measurements
from qstkit.likelihoods import ProcessGroup, create_likelihood
from qstkit.solvers import LocalSFGD, MiFGD
from qstkit.solvers.shard_problems import partition_masks


def sample_values(name, n, fraction):
    vector = states.create_state_vector(name, n)
    paulis = measurements.random_paulis(n, fraction, seed=0)
    return states.sample_pauli_values(vector, paulis, 10 * 2**n, 0), np.outer(vector, vector.conj())


@pytest.mark.parametrize("workers", [4, 13])
@pytest.mark.parametrize("name", ["haar", "ghz", "w"])
def test_few_rounds_reach_mifgds_solution(name, workers):
    data, rho = sample_values(name, 8, 0.2)
    fit = qstkit.reconstruct(data, LocalSFGD(1, workers=workers))
    exact = qstkit.reconstruct(data, MiFGD(1, tolerance=1e-6)).density_matrix()
    assert fit.converged and fit.iterations <= 5
    assert np.linalg.norm(fit.density_matrix() - exact) < 0.2 * np.linalg.norm(exact - rho)


def test_shards_have_disjoint_masks_and_add_up_to_the_exact_gradient():
    data, _ = sample_values("haar", 6, 0.3)
    data = data.take(np.random.default_rng(0).permutation(len(data)))
    likelihood = create_likelihood(data)
    counts = np.bincount(data.paulis.x, minlength=64)
    shards = partition_masks(
        likelihood.create_least_squares_terms(), counts, 5, ProcessGroup(), [counts.sum()]
    )
    assert [x for shard in shards.values() for x in range(64)[shard.masks]] == list(range(64))
    assert all(counts[shard.masks].sum() == shard.size for shard in shards.values())
    factor = likelihood.context.as_factor(states.create_state_vector("w", 6)[:, None])
    total = sum(s.size * s.evaluate_batch(factor, np.arange(s.size))[1] for s in shards.values())
    expected = likelihood.evaluate_least_squares(factor)[1]
    np.testing.assert_allclose(total / len(data), expected, atol=1e-5)
