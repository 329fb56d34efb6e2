"""Each simulation method agrees with Qiskit's dense density matrix."""

import functools

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import RXGate, RZZGate
from qiskit.quantum_info import Pauli, random_unitary
from qiskit_aer import AerSimulator
from qiskit_aer import noise as aer
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2
from scipy.stats import chi2

import qstkit
from qstkit import circuits, measurements
from qstkit.circuits.preparation import Preparation, find_active_qubits
from qstkit.data.settings import Settings
from qstkit.measurements.backends import compile_template, resolve_device
from qstkit.measurements.basis_angles import compute_basis_angles
from qstkit.measurements.simulation.chain import evolve_chain
from qstkit.measurements.simulation.channels import ChannelConverter
from qstkit.measurements.simulation.clifford import CliffordState
from qstkit.measurements.simulation.component_sampler import ComponentSampler
from qstkit.measurements.simulation.cost import Workload
from qstkit.measurements.simulation.dense import FactorState, PauliVectorState
from qstkit.measurements.simulation.device import create_sampler
from qstkit.measurements.simulation.noise import get_noise_model
from qstkit.measurements.simulation.responses import compute_response_coefficients
from qstkit.measurements.simulation.sources import sample_shots

MEASURED = [3, 0, 4, 2]
READOUT = {
    q: [[0.98 - 0.01 * q, 0.02 + 0.01 * q], [0.11 - 0.02 * q, 0.89 + 0.02 * q]] for q in range(5)
}


def create_model(is_pauli=False, has_readout=True):
    model = aer.NoiseModel()
    pair = aer.pauli_error([("XZ", 0.04), ("IY", 0.03), ("ZI", 0.02), ("II", 0.91)])
    single = aer.pauli_error([("X", 0.01), ("Y", 0.03), ("I", 0.96)])
    if not is_pauli:
        damping = aer.amplitude_damping_error(0.1)
        pair = pair.compose(damping.tensor(aer.phase_damping_error(0.05)))
        pair = pair.compose(aer.coherent_unitary_error(RZZGate(0.2).to_matrix()))
        single = damping.compose(aer.coherent_unitary_error(RXGate(0.1).to_matrix()))
    model.add_all_qubit_quantum_error(pair, ["cx", "cz"])
    model.add_all_qubit_quantum_error(single, ["u", "h", "s"])
    for qubit, matrix in READOUT.items() if has_readout else ():
        model.add_readout_error(aer.ReadoutError(matrix), [qubit])
    return model


def create_general_circuit():
    circuit = circuits.random(5, 2, seed=3)
    circuit.cx(4, 1)
    circuit.unitary(random_unitary(8, seed=1), [3, 0, 2])
    circuit.reset(1)
    circuit.cz(1, 3)
    circuit.append(aer.amplitude_damping_error(0.3), [2])
    circuit.cx(2, 0)
    return circuit


def create_clifford_circuit():
    circuit, rng = QuantumCircuit(5), np.random.default_rng(4)
    for _ in range(7):
        first, second = rng.permutation(5)[:2].tolist()
        circuit.h(first)
        circuit.s(second)
        circuit.cx(first, second)
        circuit.y(second)
    return circuit


def simulate_density_matrix(circuit, model, qubits):
    saved = circuit.copy()
    saved.save_density_matrix(qubits)
    result = AerSimulator(method="density_matrix", noise_model=model).run(saved, shots=1).result()
    return result.data()["density_matrix"]


def compute_probabilities(rho, unitaries, qubits):
    readout = functools.reduce(np.kron, [np.transpose(READOUT[q]) for q in qubits[::-1]])
    rotations = (functools.reduce(np.kron, row[::-1]) for row in unitaries)
    return np.array([readout @ (u @ rho.data @ u.conj().T).diagonal().real for u in rotations])


def assert_samples_follow(table, probabilities):
    observed = np.zeros_like(probabilities)
    np.add.at(observed, (table.setting_index, table.outcomes[:, 0].astype(int)), table.weights)
    expected = probabilities * table.shots[:, None]
    statistic = ((observed - expected) ** 2 / expected).sum()
    assert chi2.sf(statistic, expected.size - len(expected)) > 1e-3


def create_state_sampler(circuit, model, create_state):
    template, _ = compile_template(
        Preparation.from_circuit(circuit, MEASURED), resolve_device(model)
    )
    converter = ChannelConverter(model)
    state = create_state(converter.list_channels(template.preparation, MEASURED), MEASURED)
    coefficients = compute_response_coefficients(converter, template)
    return ComponentSampler([([0, 1, 2, 3], state)], [], coefficients)


def create_random_bases(setting_count, n):
    unitaries = [random_unitary(2, seed).data for seed in range(setting_count * n)]
    return Settings(None, np.reshape(unitaries, (setting_count, n, 2, 2)))


def evolve_whole_chain(channels, qubits):
    return evolve_chain(channels, qubits, Workload())


def test_train_has_the_pauli_values_of_the_density_matrix():
    circuit, model = create_general_circuit(), create_model()
    rho = simulate_density_matrix(circuit, model, MEASURED)
    train = evolve_whole_chain(ChannelConverter(model).list_channels(circuit, MEASURED), MEASURED)
    for label in measurements.random_paulis(4, 0.4, seed=0):
        expected = rho.expectation_value(Pauli(label)).real
        assert train.compute_expectation(label) == pytest.approx(expected, abs=2e-5)
    assert train.compute_overlap(train) == pytest.approx(rho.purity().real, abs=1e-6)


def test_truncated_train_of_ten_qubits_matches_the_density_matrix():
    circuit, model, qubits = QuantumCircuit(10), aer.NoiseModel(), list(range(10))
    model.add_all_qubit_quantum_error(aer.depolarizing_error(0.01, 2), "rzz")
    model.add_all_qubit_quantum_error(aer.amplitude_damping_error(0.01), "rx")
    for _ in range(5):
        for qubit in qubits:
            circuit.rx(0.4 + 0.02 * qubit, qubit)
        for qubit in (*range(0, 9, 2), *range(1, 9, 2)):
            circuit.rzz(0.3, qubit, qubit + 1)
    rho = simulate_density_matrix(circuit, model, qubits)
    train = evolve_whole_chain(ChannelConverter(model).list_channels(circuit, qubits), qubits)
    assert max(map(len, train.tensors)) < 4**4
    for label in ["IIIIIIIIZY", "IIIYZIIXII", "ZZZZZZZZZZ", "YZYZYXZYYZ"]:
        expected = rho.expectation_value(Pauli(label)).real
        assert train.compute_expectation(label) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize("create_state", [evolve_whole_chain, PauliVectorState.from_channels])
@pytest.mark.parametrize("shots", [40_000, 20])
def test_shots_in_any_bases_follow_the_density_matrix(create_state, shots):
    circuit, model, bases = create_general_circuit(), create_model(), create_random_bases(6, 4)
    sampler = create_state_sampler(circuit, model, create_state)
    repeated = bases[np.tile(np.arange(6), 40_000 // shots)]
    table = sample_shots(sampler, repeated, shots, np.random.default_rng(0)).merge_duplicates()
    rho = simulate_density_matrix(circuit, model, MEASURED)
    assert_samples_follow(table, compute_probabilities(rho, bases.unitaries, MEASURED))


def test_shots_of_a_factor_follow_the_density_matrix():
    circuit, model, bases = circuits.random(5, 3, seed=1), create_model(), create_random_bases(6, 4)
    factor = circuits.convert_to_factor(circuit, qubits=MEASURED)
    sampler = create_state_sampler(circuit, model, lambda *_: FactorState(factor))
    table = sample_shots(sampler, bases, 40_000, np.random.default_rng(0))
    rho = simulate_density_matrix(circuit, None, MEASURED)
    assert_samples_follow(table, compute_probabilities(rho, bases.unitaries, MEASURED))


def test_stim_shots_follow_the_density_matrix():
    circuit, model = create_clifford_circuit(), create_model(is_pauli=True)
    sampler = create_state_sampler(circuit, model, CliffordState.from_channels)
    assert not sampler.states[0][1].is_twirled
    settings = Settings.parse(measurements.all_settings(4))
    table = sample_shots(sampler, settings, 10_000, np.random.default_rng(0))
    rho = simulate_density_matrix(circuit, model, MEASURED)
    assert_samples_follow(table, compute_probabilities(rho, settings.to_unitaries(), MEASURED))


def test_device_noise_with_routing_and_delays_matches_aer():
    backend, circuit = FakeGuadalupeV2(), circuits.random(4, 2, seed=2)
    circuit.cx(0, 3)
    circuit.delay(64_000, 1)
    template, _ = compile_template(Preparation.from_circuit(circuit), backend)
    bases, model = (
        create_random_bases(4, 4),
        get_noise_model(backend, find_active_qubits(template.circuit)),
    )
    sampler = create_sampler(backend, template, Workload(4, 10**5, is_pauli=False))
    probabilities = []
    for angles in compute_basis_angles(bases):
        bound = template.circuit.assign_parameters(angles).remove_final_measurements(inplace=False)
        errors = [backend.target["measure"][(qubit,)].error for qubit in template.qubits[::-1]]
        readout = functools.reduce(np.kron, [[[1 - e, e], [e, 1 - e]] for e in errors])
        rho = simulate_density_matrix(bound, model, template.qubits)
        probabilities.append(readout @ rho.probabilities())
    table = sample_shots(sampler, bases, 10**5, np.random.default_rng(0))
    assert_samples_follow(table, np.array(probabilities))


def test_components_with_and_without_feed_forward_are_independent():
    circuit, equivalent = QuantumCircuit(5, 1), QuantumCircuit(5)
    for target in circuit, equivalent:
        target.compose(circuits.random(2, 2, seed=1), [4, 0], inplace=True)
        target.ry(1.2, 1)
        target.ry(0.4, 3)
        target.cry(1.0, 3, 2)
    circuit.measure(1, 0)
    with circuit.if_test((0, 1)):
        circuit.rx(2.0, 3)
    equivalent.crx(2.0, 1, 3)
    model, bases = aer.NoiseModel(), create_random_bases(3, 4)
    for qubit in MEASURED:
        model.add_readout_error(aer.ReadoutError(READOUT[qubit]), [qubit])
    device = resolve_device(model)
    template, _ = compile_template(Preparation.from_circuit(circuit, MEASURED), device)
    sampler = create_sampler(device, template, Workload(3, 4000, is_pauli=False))
    assert [qubits for qubits, _ in sampler.states + sampler.engines] == [[1, 2], [0, 3]]
    table = sample_shots(sampler, bases, 4000, np.random.default_rng(0))
    rho = simulate_density_matrix(equivalent.decompose(["cry", "crx"]), None, MEASURED)
    assert_samples_follow(table, compute_probabilities(rho, bases.unitaries, MEASURED))


def test_w_state_of_thirty_qubits_has_one_excitation_and_its_coherence():
    settings = ["Z" * 30, "X" + "Z" * 28 + "X"]
    rows, outcomes, counts = qstkit.measure(
        circuits.w(30), None, None, settings, 30_000, seed=0
    ).list_entries()
    assert (np.bitwise_count(outcomes[rows == 0]) == 1).all()
    parities = 1 - 2 * ((outcomes ^ outcomes >> 29) & 1)
    assert (counts * parities)[rows == 1].sum() / 30_000 == pytest.approx(2 / 30, abs=0.02)


def test_twirling_is_stated_and_is_used_only_where_nothing_exact_is_fast():
    model, lattice = aer.NoiseModel(), circuits.hadamard(25)
    damping = aer.amplitude_damping_error(0.01)
    model.add_all_qubit_quantum_error(damping.tensor(damping), ["cx", "cz"])
    for qubit in range(25):
        for neighbor in [qubit + 1] * (qubit % 5 < 4) + [qubit + 5] * (qubit < 20):
            lattice.cz(qubit, neighbor)
    notes = qstkit.measure(lattice, model, settings=["X" * 25], seed=0).origin.notes
    assert "Pauli-twirled" in notes[0]
    assert not qstkit.measure(circuits.ghz(25), model, settings=["X" * 25], seed=0).origin.notes


def test_job_of_hours_is_rejected_with_what_to_change(monkeypatch):
    circuit, model = circuits.ghz(20), create_model(has_readout=False)
    circuit.add_bits(QuantumCircuit(1, 1).clbits)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x(19)
    settings = measurements.random_settings(20, 2000, seed=0)
    with pytest.raises(qstkit.DataError, match=r"CPU hours, because .* feed-forward.* at most"):
        qstkit.measure(circuit, model, settings=settings, shots=10**5)
    monkeypatch.setenv("QSTKIT_MAX_SIMULATION_SECONDS", "0.001")
    with pytest.raises(qstkit.DataError, match=r"raises the limit of 0\.001 s"):
        qstkit.measure(circuit, model, settings=settings[:1])


def test_wide_run_with_sampler_options_is_rejected_before_aer_starts():
    options = {"twirling": {"enable_measure": True}}
    with pytest.raises(qstkit.DataError, match="omit options"):
        qstkit.measure(circuits.ghz(40), create_model(), settings=["X" * 40], options=options)
