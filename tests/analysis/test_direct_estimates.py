"""Estimates without a fit, against dense algebra, Stim and published data."""

import json
import math
import tracemalloc

import numpy as np
import pytest
from qiskit import quantum_info
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, Statevector

import qstkit
from qstkit import Counts, DataError, UnderdeterminedError, circuits, measurements
from qstkit.analysis import fitting
from tests.support import dense, shots
from tests.support.paths import FIXTURES, get_published_data_directory

VECTOR = dense.create_random_factor(4, 1, 0)
RHO = dense.apply_damping(VECTOR, 0.05)
BELL = np.array([1, 0, 0, 1]) / 2**0.5
NOISY_BELL = 0.9 * np.outer(BELL, BELL) + 0.1 * np.eye(4) / 4


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def no_fit(monkeypatch):
    monkeypatch.setattr(fitting, "reconstruct", lambda data: pytest.fail("the data were fitted"))


def assert_agrees(estimate, expected, max_error):
    assert estimate.determined and 0 < estimate.error < max_error
    assert abs(estimate.value - expected) < 3.5 * estimate.error
    assert estimate.low <= estimate.value <= estimate.high


def measure_labels(rho, labels, shot_count, rng):
    return Counts.from_shots(labels, shots.sample_dense_bits(rho, labels, shot_count, rng))


@pytest.mark.parametrize(
    "kind, shot_count",
    [("complete", 300), ("labels", 400), ("unitaries", 40), ("unitaries", 1), ("design", 40)],
)
def test_every_kind_of_settings_gives_the_dense_values(kind, shot_count, rng, no_fit):
    settings = {
        "complete": lambda: dense.list_labels(4),
        "labels": lambda: shots.draw_labels(4, 60, rng),
        "unitaries": lambda: shots.draw_unitaries(4, 500 if shot_count > 1 else 5000, rng),
        "design": lambda: measurements.design_fidelity_settings(VECTOR, 150, seed=0),
    }[kind]()
    bits = shots.sample_dense_bits(RHO, settings, shot_count, rng)
    counts, limit = shots.create_calibrated_counts(settings, bits, rng, rate=0.03), 0.06
    fidelity = (VECTOR.conj().T @ RHO @ VECTOR).real.item()
    assert_agrees(qstkit.estimate_fidelity(counts, VECTOR), fidelity, limit)
    operator = SparsePauliOp(["IIXY", "ZIIY", "IIII", "IXZI"], [0.5, -0.3, 2, 0.4])
    observables = ["IYIZ", "-XIII", operator]
    expected = [dense.compute_expectation(RHO, "IYIZ"), -dense.compute_expectation(RHO, "XIII")]
    expected.append(DensityMatrix(RHO).expectation_value(operator).real)
    for estimate, value in zip(
        qstkit.estimate_expectations(counts, observables), expected, strict=True
    ):
        assert_agrees(estimate, value, limit)
    purity = quantum_info.partial_trace(RHO, [1, 2]).purity().real
    assert_agrees(qstkit.estimate_purity(counts, [3, 0]), purity, limit)
    assert_agrees(qstkit.estimate_renyi_entropy(counts, [3, 0]), -math.log2(purity), 0.2)


@pytest.mark.parametrize("has_unitaries", [False, True])
def test_negativity_and_mutual_information(has_unitaries, rng, no_fit):
    settings = (shots.draw_unitaries if has_unitaries else shots.draw_labels)(4, 1500, rng)
    counts = measure_labels(RHO, settings, 30, rng)
    reduced = quantum_info.partial_trace(RHO, [1])
    negativity = quantum_info.negativity(reduced, [1])
    assert_agrees(qstkit.estimate_negativity(counts, [2], [3, 0]), negativity, 0.04)
    information = quantum_info.mutual_information(quantum_info.partial_trace(RHO, [1, 2]))
    assert_agrees(qstkit.estimate_mutual_information(counts, [3], [0]), information, 0.05)


def test_a_fit_gives_its_own_estimates():
    fit = qstkit.reconstruct(dense.sample_counts(RHO, 500, 0))
    assert qstkit.estimate_fidelity(fit, VECTOR) == fit.fidelity(VECTOR)
    assert qstkit.estimate_expectations(fit, "XYZI") == [fit.expectation("XYZI")]
    assert qstkit.estimate_purity(fit, [1]) == fit.reduced([1]).purity()
    negativity = quantum_info.negativity(quantum_info.partial_trace(RHO, [2, 3]), [0])
    assert_agrees(qstkit.estimate_negativity(fit, [0], [1]), negativity, 0.03)


def test_ghz_state_of_100_qubits(rng, tmp_path):
    circuit, expected = shots.create_noisy_ghz(100, 0.003)
    design = measurements.design_fidelity_settings(circuits.ghz(100), 500, seed=0)
    counts = Counts.from_shots(design, shots.sample_clifford_bits(circuit, design, 100, rng))
    counts.save(tmp_path / "counts.h5")
    estimate = qstkit.estimate_fidelity(qstkit.load(tmp_path / "counts.h5"))
    assert_agrees(estimate, expected, 0.003)
    predicted = measurements.predict_fidelity_variance(circuits.ghz(100), fidelity=expected)
    assert 0.9 < predicted.compute_variance(500, 100, 0) ** 0.5 / estimate.error < 1.4
    assert qstkit.verify_entanglement(counts, circuits.ghz(100)).significance > 50
    assert qstkit.estimate_fidelity(counts, circuits.ghz_minus(100)).value < 0.1


@pytest.mark.parametrize("n", [6, 20])
@pytest.mark.parametrize("noise", [{}, {"joint_decay": 0.06}, {"burst": 0.04}])
def test_correlated_readout_errors_are_corrected(n, noise, rng):
    circuit, expected = shots.create_noisy_ghz(n, 0.01)
    design = measurements.design_fidelity_settings(circuits.ghz(n), 100, seed=0)
    bits = shots.sample_clifford_bits(circuit, design, 1500, rng)
    counts = shots.create_calibrated_counts(design, bits, rng, 10**5, rate=0.005, **noise)
    assert counts.readout.model.correlated == bool(noise)
    assert_agrees(qstkit.estimate_fidelity(counts), expected, 0.006)
    independent = qstkit.estimate_fidelity(counts.with_readout(counts.readout.matrices))
    assert (abs(independent.value - expected) > 0.015) == bool(noise)


def test_a_matrix_product_target_is_never_dense(rng):
    from qstkit.circuits import convert_to_tensor_network

    prepared = circuits.w(40)
    prepared.rz(1.5, range(8))
    design = measurements.design_fidelity_settings(circuits.w(40), 400, seed=0)
    unitaries = design.to_unitaries()
    bits = convert_to_tensor_network(prepared).sample_rotated_outcomes(unitaries, 100, rng)
    counts = shots.create_calibrated_counts(design, bits, rng, rate=0.002)
    expected = abs(0.8 + 0.2 * np.exp(1.5j)) ** 2
    assert_agrees(qstkit.estimate_fidelity(counts, circuits.w(40)), expected, 0.08)


def test_drift_widens_the_interval(rng):
    passes = [Counts.from_dict({"X" * 40: {0: 900 - 30 * k, 1: 100 + 30 * k}}) for k in range(10)]
    pooled, apart = sum(passes[1:], passes[0]), Counts.from_passes(passes)
    errors = [qstkit.estimate_expectations(c, "X" * 40)[0].error for c in (pooled, apart)]
    assert errors[0] == pytest.approx(0.0085, rel=0.02) and errors[1] > 0.055


def test_memory_follows_the_shots():
    counts = Counts.from_dict({"Z" * 26: {0: 3, 1: 1}, "X" * 26: {0: 1}})
    label = "I" * 25 + "Z"
    counts.expectations([label])  # compiles the kernels
    tracemalloc.start()
    values = counts.with_readout([[[0.9, 0.1], [0.1, 0.9]]] * 26).expectations([label])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10**6 and values.to_dict() == {label: pytest.approx(0.5 / 0.8)}


def test_bell_pair_in_three_settings(rng):
    counts = measure_labels(NOISY_BELL, ["XX", "YY", "ZZ"], 2000, rng)
    for data in counts, qstkit.Expectations.from_dict(counts.expectations().to_dict(), shots=2000):
        assert_agrees(qstkit.estimate_fidelity(data, BELL), 0.925, 0.006)
    (bounded,) = qstkit.estimate_expectations(counts, "XY")
    assert not bounded.determined and math.isnan(bounded.value)
    assert 0.354 < bounded.high < 0.42  # 2√(0.925 · 0.025) + 2 · 0.025, from the Bell populations
    assert 0.8 < qstkit.estimate_purity(counts).low < 0.8575
    assert 0.39 < qstkit.estimate_negativity(counts, [0], [1]).low < 0.425
    assert 0.4 < qstkit.estimate_mutual_information(counts, [0], [1]).low < 1.5
    with pytest.raises(UnderdeterminedError, match="estimate_fidelity"):
        qstkit.reconstruct(counts)


def test_quantities_that_the_data_leave_open_raise(rng):
    counts = measure_labels(np.outer(BELL, BELL), ["ZZ"], 2000, rng)
    for estimate in (
        lambda: qstkit.estimate_fidelity(counts, BELL),
        lambda: qstkit.estimate_expectations(counts, ["ZZ", "XX"]),
        lambda: qstkit.estimate_purity(counts, [0]),
        lambda: qstkit.estimate_negativity(counts, [0], [1]),
    ):
        with pytest.raises(UnderdeterminedError, match="are its whole range") as error:
            estimate()
        assert error.value.settings and "ZZ" not in error.value.settings


def test_random_settings_determine_everything(rng):
    labels = shots.draw_labels(50, 200, rng)
    circuit = shots.create_noisy_ghz(50, 0.0)[0]
    counts = Counts.from_shots(labels, shots.sample_clifford_bits(circuit, labels, 1, rng))
    (parity,) = qstkit.estimate_expectations(counts, "X" * 50)
    fidelity, purity = (
        qstkit.estimate_fidelity(counts, circuits.ghz(50)),
        qstkit.estimate_purity(counts),
    )
    for estimate in parity, fidelity, purity:
        assert estimate.determined and estimate.low < 1e-9 and estimate.high == 1


def test_one_setting_determines_the_fidelity_to_a_product_state():
    counts = Counts.from_dict({"X" * 50: {0: 900, 1: 60, 2**40 + 2: 40}})
    assert_agrees(qstkit.estimate_fidelity(counts, circuits.hadamard(50)), 0.9, 0.011)


def test_values_without_stated_noise_have_the_whole_range():
    values = qstkit.Expectations.from_dict({"XX": 0.9, "YY": -0.9, "ZZ": 0.9})
    estimate = qstkit.estimate_fidelity(values, BELL)
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((0.925, 0, 1))


def test_populations_bound_a_w_state_from_above(rng):
    rho = dense.apply_damping(Statevector(circuits.w(7)).data[:, None], 0.2)
    bounds = qstkit.estimate_fidelity(measure_labels(rho, ["Z" * 7], 4000, rng), circuits.w(7))
    assert not bounds.determined and bounds.low == 0 and 0.8 < bounds.high < 0.83


def test_random_settings_that_miss_a_coherence_give_a_wide_interval(rng):
    labels = [row for row in shots.draw_labels(12, 300, rng) if "Z" in row]
    bits = shots.sample_clifford_bits(shots.create_noisy_ghz(12, 0.0)[0], labels, 20, rng)
    counts = Counts.from_shots(labels, bits, randomized=True)
    orthogonal = qstkit.estimate_fidelity(counts, circuits.ghz_minus(12))
    assert orthogonal.determined and orthogonal.low < 0.5


def test_two_settings_bound_a_cluster_state():
    counts = qstkit.load(FIXTURES / "direct/two_setting_bound.json")
    for target in circuits.cluster(4), Statevector(circuits.cluster(4)).data:
        bounds = qstkit.estimate_fidelity(counts, target)
        assert not bounds.determined and str(bounds).startswith("between 0.7")
        assert 0.715 < bounds.low < 0.726 and 0.811 < bounds.high < 0.82
        assert qstkit.verify_entanglement(counts, target).significance > 40


def test_parity_scan_of_three_qubits(no_fit):
    rows = json.loads((FIXTURES / "direct/parity_scan.json").read_text())["results"].values()
    outcomes = [np.repeat([int(key, 2) for key in row], list(row.values())) for row in rows]
    scan = shots.create_equatorial_unitaries(np.radians([[60] * 3, [120] * 3, [180] * 3]))
    unitaries = np.concatenate([np.tile(np.eye(2), (1, 3, 1, 1)), scan])
    counts = Counts.from_shots(unitaries, np.array(outcomes)[..., None] >> np.arange(3) & 1)
    estimate = qstkit.estimate_fidelity(counts, circuits.ghz(3))
    assert_agrees(estimate, 0.877, 0.006)
    result = qstkit.estimate_parity_scan(counts)
    assert result.fidelity.value == pytest.approx(estimate.value, abs=1e-9)
    assert result.population.value == pytest.approx(1847 / 2000)
    assert result.plot().axes[0].get_title() == "Parity scan"


@pytest.mark.parametrize("kind", ["uniform", "random", "sparse"])
def test_parity_scans_with_a_phase_and_flipped_qubits(kind, rng):
    n, vector = 7, np.zeros(128, complex)
    vector[[0b0010110, 0b1101001]] = 2**-0.5, 2**-0.5 * np.exp(0.7j)
    other = dense.create_random_factor(n, 1, 1)
    rho = 0.8 * np.outer(vector, vector.conj()) + 0.2 * other @ other.conj().T
    signs = 1 - 2 * (0b0010110 >> np.arange(n) & 1)
    angles = {
        "uniform": np.arange(16)[:, None] * np.pi / 8 * signs + rng.random(n),
        "random": rng.uniform(0, 2 * np.pi, (40, n)),
        "sparse": np.array([[0.1], [0.3]]) * signs,
    }[kind]
    unitaries = [np.tile(np.eye(2), (1, n, 1, 1)), shots.create_equatorial_unitaries(angles)]
    estimate = qstkit.estimate_fidelity(
        measure_labels(rho, np.vstack(unitaries), 3000, rng), vector
    )
    expected = (vector.conj() @ rho @ vector).real
    if kind == "sparse":
        assert not estimate.determined and 0.5 < estimate.low < expected < estimate.high < 0.85
    else:
        assert_agrees(estimate, expected, 0.008)


@pytest.mark.parametrize("name, fidelity, error", [("t1ms", 0.742, 0.035), ("t5ms", 0.627, 0.017)])
def test_trapped_ion_quench(name, fidelity, error):
    data = np.load(get_published_data_directory() / "innsbruck_ion10" / f"{name}.npz")
    counts = Counts.from_shots(data["unitaries"], data["bits"])
    purities = [qstkit.estimate_purity(counts, range(k)) for k in range(1, 11)]
    # Five of the unitaries occur twice, and their shots are pooled.
    differences = [purity.value for purity in purities] - data["published_purity"]
    assert (np.abs(differences) < data["published_purity_error"] / 3).all()
    assert np.allclose([p.error for p in purities], data["published_purity_error"], rtol=0.05)
    assert abs(qstkit.estimate_fidelity(counts, data["target"]).value - fidelity) < error


def test_invalid_arguments_raise(rng):
    counts = measure_labels(NOISY_BELL, ["XX", "YY", "ZZ"], 10, rng)
    for estimate, message in (
        (lambda: qstkit.estimate_fidelity(counts, circuits.ghz(40)), "state of 40 qubits, but"),
        (lambda: qstkit.estimate_fidelity(counts), "a target must be given"),
        (
            lambda: qstkit.estimate_fidelity({"XX": {}}, BELL),
            "must be a dataset or a fit, got dict",
        ),
        (lambda: qstkit.estimate_expectations(counts, ["XXX"]), "has 3 letters, but there are 2"),
        (lambda: qstkit.estimate_purity(counts, [2]), "between 0 and 1, got 2"),
        (lambda: qstkit.estimate_negativity(counts, [0], [1, 0]), r"disjoint, but both have \[0\]"),
        (lambda: qstkit.verify_entanglement(counts, [1, 0, 0, 0]), "only for a GHZ state or"),
    ):
        with pytest.raises(DataError, match=message):
            estimate()
