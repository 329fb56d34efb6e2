"""Designs for a fidelity, for subsystems and for observables."""

import itertools
from collections import Counter

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Pauli, SparsePauliOp, Statevector

import qstkit
from qstkit import DataError, circuits, measurements
from qstkit.data.settings import format_codes
from tests.support import dense
from tests.support.statistics import passes_chi_square_test


def is_measured(pauli, labels):
    return any(all(a in ("I", b) for a, b in zip(pauli, row, strict=True)) for row in labels)


@pytest.mark.parametrize("name", ["ghz", "cluster", "hadamard", "w"])
@pytest.mark.parametrize("n, count", [(2, 2), (4, 40), (70, 30)])
def test_rows_measure_every_drawn_pauli(name, n, count):
    design = measurements.design_fidelity_settings(getattr(circuits, name)(n), count, seed=0)
    labels, sample = design.labels(), design.sample
    assert len(labels) == count and np.abs(sample.values).min() > 1e-9
    assert all(is_measured(pauli, labels) for pauli in format_codes(sample.paulis[-50:]))
    assert sample.weights.sum() == pytest.approx(1, abs=2.0**-n + 1e-12)


def test_a_ghz_state_in_any_frame_shares_one_setting():
    star = QuantumCircuit(9)
    star.h(range(9))
    star.cz(4, [0, 1, 2, 3, 5, 6, 7, 8])
    for circuit, expected in (circuits.ghz(9), "Z" * 9), (star, "XXXXZXXXX"):
        rows = Counter(measurements.design_fidelity_settings(circuit, 100, seed=0))
        assert rows.most_common(1)[0][0] == expected and 30 < rows[expected] < 60


def test_paulis_are_drawn_with_their_squared_values():
    vector = Statevector(circuits.random(3, seed=1))
    labels = dense.list_labels(3, "IXYZ")
    expected = np.array([vector.expectation_value(Pauli(p)).real ** 2 / 8 for p in labels])
    drawn = measurements.design_fidelity_settings(vector, 20000, seed=0).sample.paulis
    counts = Counter(format_codes(drawn))
    assert passes_chi_square_test(np.array([[counts[p] for p in labels]]), expected[None])


@pytest.mark.parametrize("n, size, limit", [(1, 1, 3), (156, 2, 33), (12, 3, 110), (6, 4, 250)])
def test_every_subsystem_has_all_settings(n, size, limit):
    codes = measurements.design_subsystem_settings(n, size).to_codes()
    keys = codes[:, list(itertools.combinations(range(n), size))] @ 4 ** np.arange(size)
    assert len(codes) <= limit and all(len(set(row)) == 3**size for row in keys.T.tolist())


def test_observable_rows_follow_the_coefficients():
    operator = SparsePauliOp(["ZZI", "IZZ", "XII", "IIX", "IYI"], [9, 9, 1, 1, 1])
    assert sorted(measurements.design_observable_settings(operator)) == ["XYX", "ZZZ"]
    assert Counter(measurements.design_observable_settings([operator], 100))["ZZZ"] == 90
    with pytest.raises(DataError, match="setting_count must be at least 3"):
        measurements.design_observable_settings(["XX", "YY", "ZZ"], 2)


def test_invalid_arguments_raise():
    with pytest.raises(DataError, match=r"needs a pure target, got one of purity 0\.5"):
        measurements.design_fidelity_settings(np.eye(2) / 2, 10)
    with pytest.raises(DataError, match="the limit is 5,000,000"):
        measurements.design_subsystem_settings(156, 4)
    assert measurements.random_settings(156, 7, seed=0).to_codes().shape == (7, 156)


def test_a_parity_scan_design_gives_the_phase_error():
    circuit = circuits.ghz(40)
    circuit.rz(0.5, 7)
    design = measurements.design_parity_scan(40)
    state = circuits.convert_to_tensor_network(circuit)
    bits = state.sample_rotated_outcomes(design.unitaries, 200, np.random.default_rng(0))
    scan = qstkit.estimate_parity_scan(qstkit.Counts.from_shots(design, bits))
    assert abs(scan.coherence.value - np.cos(0.5)) < 3 * scan.coherence.error < 0.04
    assert scan.population.value == pytest.approx(1) and scan.fidelity.determined
    assert np.allclose([p.value for p in scan.parities], np.cos(scan.phases - 0.5), atol=0.25)
