"""What every `ReadoutModel` must do, against exact exponentials of Markov generators."""

import numpy as np
import pytest
from scipy.linalg import hadamard

from benchmarks.readout_channels import create_channel
from qstkit.data.readout_models import MODELS_BY_NAME
from qstkit.measurements import Readout
from tests.support.calibrations import CASES, expand_to_matrix, sample_calibration


@pytest.mark.parametrize(("name", "n", "expected_model"), CASES)
def test_the_selected_model_matches_the_true_channel(name, n, expected_model):
    channel = create_channel(name, n)
    readout = Readout.from_counts(sample_calibration(channel, 4000))
    assert readout.model.name == expected_model
    error = abs(expand_to_matrix(readout.model) - channel).sum(axis=0).mean()
    if readout.model.correlated:
        per_qubit = expand_to_matrix(Readout.from_matrices(readout.matrices).model)
        assert error < 0.1 * abs(per_qubit - channel).sum(axis=0).mean()
    else:
        assert error < 1e-12


@pytest.mark.parametrize(("name", "n"), [case[:2] for case in CASES])
def test_transposes_inverses_and_marginals(name, n):
    readout = Readout.from_counts(sample_calibration(create_channel(name, n), 4000))
    model, identity = readout.model, np.eye(2**n)
    matrix, inverse = expand_to_matrix(model), np.linalg.inv(expand_to_matrix(model))
    np.testing.assert_allclose(matrix.sum(axis=0), 1, atol=1e-12)
    np.testing.assert_allclose(model.apply(identity, transpose=True), matrix, atol=1e-12)
    np.testing.assert_allclose(model.apply_inverse(identity).T, inverse, atol=1e-12)
    np.testing.assert_allclose(model.compute_scores(identity), hadamard(2**n) @ inverse, atol=1e-11)
    assert model.apply(identity.astype(np.float32)).dtype == np.float32
    # Qubit 1 becomes the low bit, and qubit 0 the high one.
    averaged = np.einsum("iabjcd->badc", matrix.reshape((2 ** (n - 2), 2, 2) * 2))
    expected = averaged.reshape(4, 4) / 2 ** (n - 2)
    np.testing.assert_allclose(expand_to_matrix(readout[[1, 0]].model), expected, atol=4e-4)


@pytest.mark.parametrize(("name", "n"), [CASES[k][:2] for k in (0, 1, 3, 5, 6)])
def test_the_calibration_variance_is_that_of_repeated_calibrations(name, n):
    channel, rng = create_channel(name, n), np.random.default_rng(0)
    probabilities = rng.dirichlet(np.full(2**n, 0.05), 3)
    frequencies, weights = probabilities @ channel.T, probabilities @ hadamard(2**n)
    models = [
        Readout.from_counts(sample_calibration(channel, 4000, seed)).model for seed in range(80)
    ]
    estimates = [(weights * model.compute_parities(frequencies)).sum() for model in models]
    sensitivity = models[0].compute_sensitivity(weights, models[0].compute_parities(frequencies))
    error = np.std(estimates, ddof=1)
    assert models[0].compute_variance(sensitivity) ** 0.5 == pytest.approx(error, rel=0.3)
    assert np.mean(estimates) == pytest.approx((weights**2).sum(), abs=0.4 * error)


def test_every_model_has_an_example():
    calibrated = {name for name, model in MODELS_BY_NAME.items() if model.is_calibrated}
    assert {name for _, _, name in CASES} == calibrated


@pytest.mark.parametrize(("name", "n"), [case[:2] for case in CASES])
def test_record_round_trips(name, n):
    readout = Readout.from_counts(sample_calibration(create_channel(name, n), 4000, seed=0))
    loaded = Readout.from_record(readout.to_record()).model
    assert loaded.list_parameters() == readout.model.list_parameters()
    assert np.array_equal(expand_to_matrix(loaded), expand_to_matrix(readout.model))
