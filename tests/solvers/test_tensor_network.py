"""The tensor-network solver against states that are simulated without its tensors."""

import functools

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, Statevector, random_unitary, state_fidelity

import qstkit
from benchmarks.tensor_network.truth import Case, compute_overlap, create_brickwork
from qstkit import DataError, UnderdeterminedError, circuits, measurements
from qstkit.data import Design
from qstkit.data.settings import parse_codes
from qstkit.distributed import DistributedLikelihood
from qstkit.estimation.chain.calibration import calibrate_purity
from qstkit.likelihoods import create_likelihood
from qstkit.measurements.designs.chain import design_tensor_settings
from qstkit.solvers import Auto, MaximumLikelihood, TensorNetwork
from qstkit.solvers.default_solver import select_solver, summarize_shots
from qstkit.solvers.isometric_parametrization import diagonalize_gauge
from qstkit.states import TensorNetworkState
from tests.support import dense
from tests.support.paths import get_published_data_directory
from tests.support.thread_group import run_on_threads

GHZ_SIZE, GHZ_PHASE = 32, 2.5


@functools.cache
def simulate_ghz():
    prepared = circuits.ghz(GHZ_SIZE)
    prepared.rz(GHZ_PHASE, 3)
    return Case.simulate(circuits.ghz(GHZ_SIZE), prepared)


def compute_ghz_coherence(case):
    """Return ⟨0…0|ρ|1…1⟩, from the operator |1⟩⟨0| = (X − iY)/2 on each qubit."""
    return functools.reduce(np.matmul, ((t[:, 1] - 1j * t[:, 3]) / 2 for t in case.truth.tensors))[
        0, 0
    ]


def test_small_noisy_state_matches_qiskit():
    circuit = create_brickwork(6, 2, seed=3)
    rho = dense.apply_damping(Statevector(circuit).data[:, None], 0.05)
    readout = dense.create_readout_matrices(6)
    counts = dense.sample_counts(rho, 500, 0, readout=readout).with_readout(readout)
    fit = qstkit.reconstruct(counts, TensorNetwork())
    assert fit.goodness.ok and fit.converged and fit.kraus_dimension > 1
    assert state_fidelity(fit.to_qiskit(), DensityMatrix(rho)) > 0.97


def test_ghz_phase_comes_from_the_default_design():
    case = simulate_ghz()
    counts = case.measure(0, design_tensor_settings(case.circuit, 600, seed=0), shots=100)
    fit = qstkit.reconstruct(counts)
    assert fit.goodness.ok and compute_overlap(fit.state, case.truth) > 0.9
    expected = compute_ghz_coherence(case)
    real, imag = fit.entry(0, 2**GHZ_SIZE - 1)
    assert abs(real.value - expected.real) < 4 * real.error < 0.1
    assert abs(imag.value - expected.imag) < 4 * imag.error < 0.1
    fidelity = fit.fidelity(case.circuit)
    assert fidelity.modelled == 0 and abs(fidelity.value - case.fidelity) < 4 * fidelity.error


@pytest.mark.parametrize("known", [[], ["X" * GHZ_SIZE]])
def test_open_phase_names_settings_that_close_it(known):
    case, solver = simulate_ghz(), TensorNetwork(2, 2, 4)
    counts = case.measure(0, setting_count=400, shots=100)
    if known:  # it measures the real part of the coherence, and leaves the imaginary part open
        counts += case.measure(1, Design(parse_codes(known)), shots=2000)
    with pytest.raises(UnderdeterminedError, match="leave a phase open") as error:
        qstkit.reconstruct(counts, solver)
    added = case.measure(2, Design(parse_codes(error.value.settings)), shots=1000)
    coherence = qstkit.reconstruct(counts + added, solver).state.compute_entry(0, 2**GHZ_SIZE - 1)
    assert abs(coherence - compute_ghz_coherence(case)) < 0.05


def test_settings_that_miss_the_windows_are_underdetermined():
    counts = simulate_ghz().measure(0, Design(parse_codes(["X" * 32, "Z" * 32])), shots=100)
    with pytest.raises(UnderdeterminedError, match=r"neighbours \[0, 1\]") as error:
        qstkit.reconstruct(counts)
    assert len(set(error.value.settings)) == 81


def test_chain_comes_from_the_circuit_or_from_the_caller():
    order = np.random.default_rng(0).permutation(16).tolist()
    circuit = QuantumCircuit(16).compose(create_brickwork(16, 2), order)
    counts = qstkit.measure(
        circuit, settings=measurements.random_settings(16, 300, 0), shots=100, seed=0
    )
    fit = qstkit.reconstruct(counts)
    assert fit.chain in (order, order[::-1]) and fit.kraus_dimension == 1
    assert fit.fitted_fidelity() > 0.98
    wrong = qstkit.reconstruct(counts, TensorNetwork(2, 2, 4, chain=range(16)))
    assert wrong.chain == list(range(16)) and wrong.goodness.ok is False


def test_deep_circuit_is_a_poor_fit_without_bounds():
    circuit = circuits.random(14, 28, seed=0)
    settings = measurements.random_settings(14, 200, 0)
    fit = qstkit.reconstruct(qstkit.measure(circuit, settings=settings, shots=500, seed=0))
    assert fit.goodness.ok is False and "too much entanglement" in str(fit.goodness)
    assert fit.purity().high > 0.9 and fit.fidelity().high > 0.9


def test_local_unitaries_of_one_and_of_several_qubits():
    for circuit in circuits.random(1, 0, seed=0), create_brickwork(5, 2):
        n, rng = circuit.num_qubits, np.random.default_rng(0)
        unitaries = np.array([random_unitary(2, rng).data for _ in range(100 * n)])
        unitaries, vector = unitaries.reshape(100, n, 2, 2), Statevector(circuit).data
        rotations = (functools.reduce(np.kron, row[::-1]) for row in unitaries)
        outcomes = np.array([rng.choice(2**n, 100, p=abs(r @ vector) ** 2) for r in rotations])
        counts = qstkit.Counts.from_shots(unitaries, outcomes[..., None] >> np.arange(n) & 1)
        assert qstkit.reconstruct(counts, TensorNetwork()).fitted_fidelity(vector) > 0.98


def test_calibration_restores_errors_that_a_fit_left_out():
    case = Case.simulate(create_brickwork(20, 2))
    likelihood = create_likelihood(case.measure(0), state_type=TensorNetworkState)
    solution = TensorNetwork(2, 3, 4).solve(likelihood, np.random.default_rng(0))
    factors = np.array([1, 0.8, 0.8])[:, None]
    too_pure = TensorNetworkState(
        [t * factors[: t.shape[2]] for t in diagonalize_gauge(solution.state)]
    )
    calibrated = calibrate_purity(too_pure, likelihood, solution).state
    expected = case.truth.compute_overlap(case.truth)
    assert abs(calibrated.compute_purity() - expected) < 0.6 * (
        too_pure.compute_purity() - expected
    )


def test_ranks_find_the_serial_fit():
    case, solver = simulate_ghz(), TensorNetwork(2, 2, 4)
    counts = case.measure(0, design_tensor_settings(case.circuit, 400, seed=0), shots=30)

    def run_rank(group):
        shard = counts.select_shard(group.rank, group.size)
        local = create_likelihood(shard, state_type=TensorNetworkState, group=group)
        return DistributedLikelihood(local).run_on_root(
            lambda likelihood: solver.solve(likelihood, np.random.default_rng(0))
        )

    distributed, serial = run_on_threads(run_rank, 3)[0].state, qstkit.reconstruct(counts, solver)
    assert distributed.compute_overlap(serial.state) > 0.97 * serial.state.compute_purity()


@pytest.mark.parametrize(
    ("n", "shots", "solver", "is_tensor"),
    [
        (9, 1, Auto(), False),
        (12, 100, Auto(), True),
        (12, 400, Auto(), False),
        (16, 1000, Auto(), True),
        (16, 1000, Auto(rank=1), False),
        (16, 1000, MaximumLikelihood(), False),
        (16, 20_000, Auto(), False),
    ],
)
def test_default_solver_follows_the_shots(n, shots, solver, is_tensor):
    settings = measurements.random_settings(n, 200, 0)
    counts = qstkit.Counts.from_entries(settings, np.arange(200), np.zeros(200, int), shots)
    selected = select_solver(counts, solver, [summarize_shots(counts)] * 2)
    assert selected == (TensorNetwork() if is_tensor else solver)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bond_dimension": 0}, "bond_dimension must be between 1 and 32, got 0"),
        ({"kraus_dimension": 1.5}, "kraus_dimension must be an integer"),
        ({"window_size": 7}, "window_size must be between 2 and 6"),
        ({"chain": 3}, "chain must list the qubits"),
        ({"chain": [0, 0, 1]}, "each of the 3 qubits once"),
        ({"chain": [1, 0]}, "chain must list all 3 qubits, got 2"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(DataError, match=message):
        qstkit.reconstruct(dense.sample_counts(np.eye(8) / 8, 10, 0), TensorNetwork(**options))


@pytest.mark.slow
def test_trapped_ions_agree_with_the_model_free_estimates():
    data = np.load(get_published_data_directory() / "innsbruck_ion10" / "t1ms.npz")
    counts = qstkit.Counts.from_shots(data["unitaries"], data["bits"])
    fit = qstkit.reconstruct(counts, TensorNetwork(4, 2, 5))
    estimates = [fit.reduced(range(k)).purity() for k in range(1, 11)]
    errors = [estimate.value for estimate in estimates] - data["published_purity"]
    assert (np.abs(errors) < data["published_purity_error"]).all()
    assert fit.goodness.ok is False and not any(estimate.modelled for estimate in estimates)
    assert fit.fitted_fidelity(data["target"]) == pytest.approx(0.742, abs=2 * 0.035)
    assert fit.fidelity(data["target"]).modelled == 0
