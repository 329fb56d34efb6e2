"""The likelihood fit leaves the saddle point at which its floor is zero."""

import pytest

import qstkit
from qstkit.likelihoods import create_likelihood
from qstkit.states import LowRankState
from tests.support import dense, qudits


@pytest.mark.parametrize(("n", "seed"), [(2, 6), (2, 8), (3, 4)])
@pytest.mark.parametrize("as_projections", [False, True])
def test_fit_of_precise_data_is_as_likely_as_the_true_state(n, seed, as_projections):
    rho = qudits.apply_decay(qudits.create_vector(2**n, seed), (2,) * n, 0.15)
    data = dense.sample_counts(rho, 10**8, seed)
    if as_projections:
        index, outcomes, counts = (column[1:] for column in data.list_entries())
        data = qstkit.Projections.from_arrays(data.settings[index], outcomes, counts)
    fit = qstkit.reconstruct(data, qstkit.solvers.MaximumLikelihood())
    compute_loss = create_likelihood(data).compute_loss
    assert compute_loss(fit.state) < compute_loss(LowRankState.from_matrix(rho))
    assert fit.goodness.ok
