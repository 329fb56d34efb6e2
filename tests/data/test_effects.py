"""The constructors of general measurements."""

import numpy as np
import pytest

import qstkit
from qstkit import Counts, DataError, Projections
from qstkit.data import KetProjections
from tests.support import qudits
from tests.support.general_experiments import POLARISATIONS

KETS = qudits.create_unbiased_bases(3)
BASES = qudits.convert_to_projectors(KETS)
COUNTS = np.arange(1, 13).reshape(4, 3)


def get_matrices(data):
    return data.effects.multiply_tables().to_matrices()


@pytest.mark.parametrize("decimals", [2, 3, 4])
def test_rounded_effects_become_exact_povms_of_the_same_rank(decimals):
    exact = qudits.convert_to_projectors(qudits.create_sic_kets(6)) / 6
    matrices = get_matrices(Counts.from_effects(exact.round(decimals), np.ones(36)))[0]
    np.testing.assert_allclose(matrices.sum(axis=0), np.eye(6), atol=1e-12)
    np.testing.assert_allclose(matrices, exact, atol=2 * 10.0**-decimals)
    assert set(np.linalg.matrix_rank(matrices, 1e-12)) == {1}


def test_effects_may_be_scaled_lists_or_of_unequal_length():
    coarse = [BASES[1, 0], BASES[1, 1] + BASES[1, 2]]
    data = Counts.from_effects([(5 * BASES[0]).tolist(), coarse], [[1, 2, 3], [4, 5]])
    np.testing.assert_allclose(
        get_matrices(data), [BASES[0], [*coarse, 0 * BASES[0, 0]]], atol=1e-9
    )
    assert data.table.tolist() == [[1, 2, 3], [4, 5, 0]] and data.dims == (3,)
    assert qstkit.estimate_expectations(data, coarse[0])[0].value == pytest.approx(4 / 9)


def test_repeated_settings_add_up_and_empty_ones_are_left_out():
    data = Counts.from_effects(BASES[[2, 0, 2, 1]], COUNTS * [[1], [1], [1], [0]])
    assert data.table.tolist() == [[8, 10, 12], [4, 5, 6]]
    total = data + Counts.from_effects(BASES[[0, 3]], COUNTS[:2])
    assert total.table.tolist() == [[8, 10, 12], [5, 7, 9], [4, 5, 6]]
    assert total.list_row_labels() == ["0", "1", "3"]


def test_product_effects_stay_apart_and_have_marginals():
    effects = qudits.list_product_settings([BASES] * 6)
    data = Counts.from_effects([each[::16] for each in effects], np.ones((256, 729)))
    assert [table.bras.shape[1:] for table in data.effects.tables] == [(3, 3)] * 6
    small = qudits.sample_product_counts(qudits.RHO, 10**7)
    swapped = qudits.RHO.reshape(3, 2, 3, 2).transpose(1, 0, 3, 2)
    for indices, expected in ([1, 0], swapped.reshape(6, 6)), ([1], np.einsum("aiaj", swapped)):
        fit = qstkit.reconstruct(small.select_subsystems(indices), qstkit.solvers.LinearInversion())
        np.testing.assert_allclose(fit.density_matrix(), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("effects", "counts", "dims", "message"),
    [
        (BASES[:, :2], COUNTS[:, :2], None, "add the missing outcomes"),
        (BASES * np.array([1, 0.9, 0.9])[:, None, None], COUNTS, None, "multiple of the identity"),
        (BASES + 0.1j * np.eye(3, k=1), COUNTS, None, r"effects\[\d\]\[\d\] must be Hermitian"),
        (1.3 * BASES - 0.1 * np.eye(3), COUNTS, None, "must be positive"),
        (BASES * np.nan, COUNTS, None, "must be finite"),
        (KETS[0], COUNTS[0], None, "Projections.from_kets"),
        (KETS[..., :2], COUNTS, None, "Projections.from_kets"),
        ([BASES, BASES[:3]], COUNTS, None, r"same length for every subsystem, got \[4, 3\]"),
        (BASES, COUNTS, (2, 2), "product of dims must be 3"),
        (BASES, COUNTS.T, None, r"\(4, 3\), got \(3, 4\)"),
        (BASES, COUNTS - 2, None, r"counts\[0\]\[0\] must be a finite, non-negative"),
        (BASES, 0 * COUNTS, None, "empty"),
        ([[np.eye(2), np.zeros((2, 2))]], [[1, 1]], None, "effect is zero"),
    ],
)
def test_invalid_effects_name_the_cause(effects, counts, dims, message):
    with pytest.raises(DataError, match=message):
        Counts.from_effects(effects, counts, dims)


@pytest.mark.parametrize("by_subsystem", [False, True])
def test_kets_of_polarisations_give_labelled_projections(by_subsystem):
    low, high = POLARISATIONS[[0, 3, 4]] * 1j, POLARISATIONS[[2, 1, 5]]
    kets = [low, high] if by_subsystem else list(map(np.kron, high, low, strict=True))
    data = Projections.from_kets(kets, [5, 6, 7], durations=[1, 2, 3])
    assert data.to_dict() == {"DH": 5, "VR": 6, "LA": 7} and data.durations.tolist() == [1, 2, 3]


def test_kets_may_repeat_and_consecutive_bases_are_recognized():
    repeated = Projections.from_kets(POLARISATIONS[[0, 0, 2]], [5, 6, 7])
    assert isinstance(repeated, KetProjections) and len(set(repeated.row_keys)) == 3
    data = Projections.from_kets(KETS.reshape(12, 3), COUNTS.ravel(), efficiencies=[1, 0.8, 0.9])
    assert data.has_all_outcomes and data.efficiencies.tolist() == [1, 0.8, 0.9] * 4


@pytest.mark.parametrize(
    ("kets", "terms", "message"),
    [
        (KETS[0] * [[1], [0], [1]], {}, r"kets\[1\] must not be the zero vector"),
        (KETS[0, :2], {}, r"2 kets, but counts has shape \(3,\)"),
        (KETS[0, 0], {}, "got 1 axes"),
        (KETS[:3, 0], {"efficiencies": "fit"}, "form a basis"),
        (KETS[:3, 0], {"durations": [1, 2]}, "one for each of the 3 projectors"),
    ],
)
def test_invalid_kets_name_the_cause(kets, terms, message):
    with pytest.raises(DataError, match=message):
        Projections.from_kets(kets, [1, 2, 3], **terms)
