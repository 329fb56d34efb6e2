"""What must hold for any general measurements, processes, wide shots and comparisons."""

import itertools
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import qstkit
from qstkit import circuits, solvers
from tests.support import dense

seeded = settings(derandomize=True, deadline=None, max_examples=12, database=None)
seeds = st.integers(0, 2**16)
cells = st.sampled_from([0, 0, 1, 2, 7, 1000, 10**7])


def assert_strict_json(values):
    assert json.loads(json.dumps(values, allow_nan=False))


def assert_ordered_within(estimate, minimum, maximum):
    assert minimum <= estimate.low <= estimate.high <= maximum
    assert not estimate.determined or estimate.low <= estimate.value <= estimate.high


@st.composite
def draw_shots(draw, qubit_counts):
    """Draw labels and bits whose qubits are constant, biased or uniform."""
    n, rng = draw(st.sampled_from(qubit_counts)), np.random.default_rng(draw(seeds))
    shape = draw(st.sampled_from([1, 2, 30, 300])), draw(st.sampled_from([1, 2, 20])), n
    labels = ["".join(row) for row in rng.choice(list("XYZ"), shape[::2])]
    return labels, (rng.random(shape) < rng.choice([0, 0.1, 0.5, 1], n)).astype(np.uint8)


@seeded
@given(st.data(), st.sampled_from([2, 3, 5]), seeds)
def test_every_fit_of_general_measurements_is_a_valid_state(data, d, seed):
    rng = np.random.default_rng(seed)
    bases = np.linalg.qr(rng.normal(size=(d + 2, d, 2 * d)).view(complex))[0]
    table = data.draw(arrays(float, (d + 2, d), elements=cells)) + np.eye(1, d)
    effects = np.einsum("sio,sjo->soij", bases, bases.conj())
    fit = qstkit.reconstruct(qstkit.Counts.from_effects(effects, table))
    assert fit.to_qiskit().is_valid()
    assert_strict_json(fit.to_dict(bases[0, 0]))
    assert_ordered_within(fit.fidelity(bases[0, 0]), 0, 1)


@seeded
@given(arrays(int, (12, 2), elements=cells))
def test_every_process_fit_is_a_channel(table):
    keys = map("|".join, itertools.product("01+r", "XYZ"))
    rows = {key: {"0": 1 + int(a), "1": int(b)} for key, (a, b) in zip(keys, table, strict=True)}
    fit = qstkit.reconstruct(qstkit.ProcessCounts.from_dict(rows))
    assert fit.to_qiskit().is_cptp(atol=1e-6)
    assert_strict_json(fit.to_dict(np.diag([1, 1j])))
    assert_ordered_within(fit.fidelity(np.diag([1, 1j])), 0, 1)


@seeded
@given(draw_shots([3, 64, 65, 130]), seeds)
def test_pauli_estimate_is_the_mean_parity_of_matching_shots(shots, seed):
    labels, bits = shots
    n = bits.shape[2]
    qubits = np.random.default_rng(seed).choice(n, 2, replace=False)
    pauli = "".join(labels[0][i] if n - 1 - i in qubits else "I" for i in range(n))
    rows = [all(label[-1 - q] == pauli[-1 - q] for q in qubits) for label in labels]
    expected = np.mean(1 - 2 * (bits[rows][..., qubits].sum(axis=2) % 2).astype(float))
    (estimate,) = qstkit.estimate_expectations(qstkit.Counts.from_shots(labels, bits), [pauli])
    assert estimate.value == pytest.approx(expected)
    assert_ordered_within(estimate, -1 - 1e-9, 1 + 1e-9)


@seeded
@given(draw_shots([3, 40]), st.sampled_from([None, True]))
def test_estimates_without_a_fit_stay_in_range(shots, randomized):
    counts = qstkit.Counts.from_shots(*shots, randomized=randomized)
    for estimate, arguments, maximum in [
        (qstkit.estimate_fidelity, [circuits.ghz(counts.n)], 1),
        (qstkit.estimate_purity, [[0, 2]], 1),
        (qstkit.estimate_renyi_entropy, [[1]], 1),
        (qstkit.estimate_negativity, [[0], [2]], 1),
        (qstkit.estimate_mutual_information, [[0], [1]], 2),
    ]:
        with suppress(qstkit.UnderdeterminedError):
            assert_ordered_within(estimate(counts, *arguments), 0, maximum + 1e-9)


@settings(seeded, max_examples=5)
@given(draw_shots([2, 5]))
def test_every_tensor_fit_is_a_valid_state(shots):
    with suppress(qstkit.UnderdeterminedError):
        fit = qstkit.reconstruct(qstkit.Counts.from_shots(*shots), solvers.TensorNetwork(2, 2))
        assert fit.to_qiskit().is_valid(atol=1e-5)
        assert_strict_json(fit.to_dict(circuits.ghz(fit.n)))


@seeded
@given(arrays(float, (2, 9, 4), elements=cells))
def test_comparison_is_finite_and_antisymmetric(tables):
    first, second = (qstkit.Counts.from_array(dense.list_labels(2), t + 20) for t in tables)
    forward, backward = qstkit.compare_states(first, second), qstkit.compare_states(second, first)
    assert_strict_json(forward.to_dict())
    assert 0 < forward.p_value <= 1
    for label in forward.differences.keys() & backward.differences.keys():
        values = forward.differences[label].value, backward.differences[label].value
        assert sum(values) == pytest.approx(0, abs=1e-9)
