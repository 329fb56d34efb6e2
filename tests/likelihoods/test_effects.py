"""The operators and frames of general measurements, against dense effects."""

import numpy as np
import pytest
from scipy.stats import unitary_group

from qstkit.data.effect_parsing import parse_effects
from qstkit.kernels import ComputeContext
from qstkit.likelihoods import effect_operators
from qstkit.likelihoods.effect_operators import GridOperator, RotationOperator
from qstkit.likelihoods.frames import DenseFrame, GramFrame, ProductFrame
from tests.support import qudits


def create_random_povms(d, count, outcome_count, rank, seed):
    isometries = unitary_group.rvs(outcome_count * rank, count, random_state=seed)[..., :d]
    roots = isometries.reshape(count, outcome_count, rank, d)
    return roots.conj().mT @ roots


@pytest.fixture(scope="module")
def local_effects():
    """A grid of noisy qubit bases, qutrit POVMs of rank 1, and non-commuting qubit POVMs."""
    bases = qudits.convert_to_projectors(qudits.create_unbiased_bases(2))
    noisy = np.einsum("ab,sbij->saij", [[0.9, 0.2], [0.1, 0.8]], bases)
    povms = [noisy, create_random_povms(3, 5, 4, 1, 0), create_random_povms(2, 3, 3, 2, 1)]
    return qudits.list_product_settings(povms)


def create_observable(d):
    matrix = np.random.default_rng(0).normal(size=(d, 2 * d)).view(complex)
    return matrix + matrix.conj().T


@pytest.mark.parametrize("layout", ["grid", "one matrix", "two groups", "blocks", "joint"])
def test_operator_matches_dense_effects(local_effects, layout, monkeypatch):
    dense = qudits.multiply_effects(local_effects)
    if layout in ("two groups", "blocks"):
        monkeypatch.setattr(effect_operators, "_MAX_DENSE_SIZE", 0)
        monkeypatch.setattr(effect_operators, "_MAX_GROUP_SIZE", 32)
    if layout == "blocks":
        monkeypatch.setattr(effect_operators, "_BLOCK_SIZES", (500, 500))
    effects = parse_effects(dense if layout == "joint" else local_effects, (2, 3, 2))
    operator = (GridOperator if layout == "grid" else RotationOperator)(effects, ComputeContext())
    rng = np.random.default_rng(1)
    factor, weights = rng.normal(size=(12, 6)).view(complex), rng.normal(size=dense.shape[:2])
    probabilities, amplitudes = operator.predict(factor)
    expected = qudits.compute_probabilities(factor @ factor.conj().T, dense)
    np.testing.assert_allclose(probabilities, expected, atol=1e-10)
    for cached in amplitudes, ():
        expected = np.einsum("so,soij->ij", weights, dense) @ factor
        np.testing.assert_allclose(operator.apply(weights, factor, cached), expected, atol=1e-10)


@pytest.mark.parametrize("frame_type", [DenseFrame, GramFrame, ProductFrame])
@pytest.mark.parametrize("rows", [slice(None), slice(6)])
def test_scores_reproduce_the_measured_part_of_an_observable(local_effects, frame_type, rows):
    local_effects = [each[rows] for each in local_effects]  # the first six form a smaller grid
    dense, effects = qudits.multiply_effects(local_effects), parse_effects(local_effects, None)
    weights = np.random.default_rng(0).uniform(1, 3, dense.shape[:2])
    frame = ProductFrame(effects) if frame_type is ProductFrame else frame_type(effects, weights)
    observable, design = create_observable(12), dense.reshape(-1, 144).T
    expected = design @ np.linalg.lstsq(design, observable.ravel(), 1e-9)[0]
    scores, covered = frame.compute_scores(observable)
    assert frame_type is GramFrame or frame.rank == np.linalg.matrix_rank(design, 1e-9)
    np.testing.assert_allclose(design @ scores.ravel(), expected, atol=1e-7)
    assert covered == pytest.approx(np.vdot(expected, expected).real)


@pytest.mark.parametrize("is_product", [False, True])
def test_inversion_of_exact_probabilities_is_the_state(local_effects, is_product):
    rho = qudits.apply_decay(qudits.create_vector(12), (2, 3, 2), 0.1)
    probabilities = qudits.compute_probabilities(rho, qudits.multiply_effects(local_effects))
    effects = parse_effects(local_effects, None)
    frame = ProductFrame(effects) if is_product else DenseFrame(effects, 1 + probabilities)
    np.testing.assert_allclose(frame.invert_probabilities(probabilities), rho, atol=1e-9)
    np.testing.assert_allclose(frame.project_probabilities(probabilities), probabilities, atol=1e-9)
