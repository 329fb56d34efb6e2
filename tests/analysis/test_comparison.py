"""`compare_states` against dense density matrices."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, Pauli

import qstkit
from benchmarks import states
from qstkit import measurements
from qstkit.cli import main

MATRICES = np.array([[[0.95, 0.1], [0.05, 0.9]], [[0.9, 0.04], [0.1, 0.96]]])


def create_state(n, noise=0.03, name="random"):
    return states.apply_combined_noise(
        states.create_projector(states.create_state_vector(name, n)), noise
    )


def create_bell_state(angle):
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.cx(0, 1)
    circuit.rz(angle, 1)
    return DensityMatrix(circuit).data


def sample_counts(rho, shots, seed, setting_count=None):
    n = len(rho).bit_length() - 1
    settings = measurements.all_settings(n)
    if setting_count:
        settings = measurements.random_settings(n, setting_count, 0)
    return states.sample_counts(rho, settings, shots, seed)


def sample_calibrated_counts(rho, seed):
    rng, exact = np.random.default_rng(seed), sample_counts(rho, 10**9, seed)
    probabilities = exact.rows() / 1e9 @ np.kron(MATRICES[1], MATRICES[0]).T
    counts = qstkit.Counts.from_array(exact.settings, rng.multinomial(2000, probabilities))
    zeros = rng.binomial(300, MATRICES[:, 0]) / 300
    return counts.with_readout(np.stack([zeros, 1 - zeros], axis=1), shots=300)


def sample_projections(rho, seed):
    exact = sample_counts(rho, 10**9, seed)
    index, outcomes = np.indices((9, 4)).reshape(2, -1)
    counts = np.random.default_rng(seed).poisson(exact.rows().ravel() / 1e6)
    return qstkit.Projections(exact.settings[index], outcomes, counts.astype(float))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "trial_count"),
    [
        (lambda seed: sample_counts(create_state(3), 200 + 800 * (seed % 2), seed), 100),
        (lambda seed: sample_calibrated_counts(create_state(2), seed), 40),
    ],
    ids=["unequal shots", "noisy calibrations"],
)
def test_equal_states_are_rejected_at_the_stated_rate(sample, trial_count):
    results = [qstkit.compare_states(sample(2 * k), sample(2 * k + 1)) for k in range(trial_count)]
    p_values = np.array([result.p_value for result in results])
    assert np.mean(p_values < 0.05) <= 0.05 + 2.5 * (0.0475 / trial_count) ** 0.5
    assert abs(p_values.mean() - 0.5) < 3 * (12 * trial_count) ** -0.5
    distances = np.array([result.distance.value for result in results])
    assert abs(distances.mean()) < 3 * distances.std() / trial_count**0.5


@pytest.mark.parametrize(
    "sample", [lambda rho, seed: sample_counts(rho, 1000, seed), sample_projections]
)
def test_small_rotation_of_a_bell_pair_is_detected(sample):
    result = qstkit.compare_states(
        sample(create_bell_state(0.2), 1), sample(create_bell_state(0), 2)
    )
    assert result.p_value < 0.01
    assert set(list(result.differences)[:2]) == {"XY", "YX"}
    assert result.distance.low < 2 * np.sin(0.1) ** 2 < result.distance.high


def test_intervals_cover_the_distance_the_overlap_and_the_differences():
    first, second = create_state(3, 0.01), create_state(3, 0.08)
    distance, overlap = np.linalg.norm(first - second) ** 2, np.trace(first @ second).real
    hits = []
    for seed in range(60):
        result = qstkit.compare_states(
            sample_counts(first, 500, seed), sample_counts(second, 800, seed + 100)
        )
        label, difference = next(iter(result.differences.items()))
        expected = np.trace(Pauli(label).to_matrix() @ (first - second)).real
        pairs = (result.distance, distance), (result.overlap, overlap), (difference, expected)
        hits.append([estimate.low <= value <= estimate.high for estimate, value in pairs])
    assert np.mean(hits, axis=0).min() >= 0.88


def test_incomplete_fits_of_eight_qubits():
    first, second = create_state(8, 0.005), create_state(8, 0.02)
    fit = qstkit.reconstruct(sample_counts(first, 1000, 3, 160))
    result = qstkit.compare_states(fit, sample_counts(second, 1000, 4, 160))
    assert result.p_value < 0.01
    assert result.distance.low < np.linalg.norm(first - second) ** 2 < result.distance.high
    assert result.overlap.value == pytest.approx(np.trace(first @ second).real, abs=0.02)


def test_wide_runs_are_compared_on_local_paulis():
    settings = measurements.design_subsystem_settings(40, 2)
    prefix = qstkit.circuits.hadamard(40)
    runs = [qstkit.measure(prefix, settings=settings, shots=200, seed=seed) for seed in (1, 2)]
    assert qstkit.compare_states(*runs).p_value > 0.01
    prefix.s(17)
    result = qstkit.compare_states(runs[0], qstkit.measure(prefix, settings=settings, seed=3))
    assert result.p_value < 0.001 and not result.distance.determined
    assert all("17" in label for label in result.differences)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["overlap"]["value"] is None


def test_qutrit_runs_are_compared_on_matrix_entries():
    rng = np.random.default_rng(0)
    bases = np.linalg.qr(rng.normal(size=(6, 3, 3)) + 1j * rng.normal(size=(6, 3, 3)))[0]
    effects = np.einsum("sio,sjo->soij", bases, bases.conj())
    vectors = np.array([[1, 1j, 0], [1, 1, 0]]) / 2**0.5
    probabilities = np.einsum("ki,soij,kj->kso", vectors.conj(), effects, vectors).real
    runs = [qstkit.Counts.from_effects(effects, rng.multinomial(5000, p)) for p in probabilities]
    result = qstkit.compare_states(*runs)
    assert result.p_value < 0.001 and result.distance.low < 1 < result.distance.high
    assert result.differences["Im rho[1, 0]"].value == pytest.approx(0.5, abs=0.05)


def test_fit_serves_as_a_target():
    first, second = (qstkit.reconstruct(sample_counts(create_state(2), 2000, s)) for s in (1, 2))
    assert first.fidelity(second).value > 0.97
    assert "Fidelity" in first.summary(second)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"X": {"0": 5}}, "2 qubits and 1 qubit"),
        ({"ZZ": {"00": 5}}, "no Pauli in common"),
    ],
)
def test_incomparable_runs_are_rejected(second, message):
    first = qstkit.Counts.from_dict({"XX": {"00": 5}})
    with pytest.raises(qstkit.DataError, match=message):
        qstkit.compare_states(first, qstkit.Counts.from_dict(second))


def test_command_prints_json_and_writes_a_table(tmp_path):
    paths = [str(tmp_path / name) for name in ("a.json", "b.h5", "table.tex")]
    sample_counts(create_bell_state(0.5), 1000, 1).save(paths[0])
    qstkit.reconstruct(sample_counts(create_bell_state(0), 1000, 2)).save(paths[1])
    output = CliRunner().invoke(main, ["compare", *paths[:2], "--json", "--table", paths[2]]).stdout
    assert json.loads(output)["p_value"] < 0.001
    assert "overlap & $0.9" in (tmp_path / "table.tex").read_text()
    assert "the runs differ" in CliRunner().invoke(main, ["compare", *paths[:2]]).stdout


def test_a_run_has_no_distance_from_itself():
    counts = qstkit.measure(qstkit.circuits.random(3, seed=1), seed=1)
    comparison = qstkit.compare_states(counts, qstkit.reconstruct(counts))
    assert comparison.distance.value == 0 and comparison.p_value > 0.9
