import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import DensityMatrix, Statevector, partial_trace
from qiskit_aer import AerSimulator
from qiskit_aer import noise as aer
from qiskit_ibm_runtime.fake_provider import FakeVigoV2

import qstkit
from qstkit import circuits, measurements
from qstkit.circuits.preparation import Preparation, find_active_qubits
from qstkit.circuits.qiskit_internals import get_quantum_error, get_readout_error
from qstkit.circuits.template import get_basis_angles
from qstkit.measurements.backends import compile_template, resolve_device
from qstkit.measurements.simulation import noise
from qstkit.measurements.simulation.aer import AerEngine
from qstkit.measurements.simulation.component_sampler import ComponentSampler
from qstkit.measurements.simulation.device import create_sampler
from qstkit.measurements.simulation.sources import NoisySampler, StateSampler
from tests.support import dense
from tests.support.statistics import passes_chi_square_test


def compute_exact_probabilities(sampler, n):
    table = sampler.sample_settings(measurements.all_settings(n), 10**12, np.random.default_rng(0))
    return table / 10**12


def create_readout_noise(n, basis=None):
    model = aer.NoiseModel(basis)
    for qubit, matrix in enumerate(dense.create_readout_matrices(n)):
        model.add_readout_error(matrix.T, [qubit])
    return model


def create_full_noise(basis=None):
    model = create_readout_noise(3, basis)
    rotation_error = aer.coherent_unitary_error(np.array([[0.96, -0.28j], [-0.28j, 0.96]]))
    one_qubit_gates = ["u", "ry"] if basis else ["u", "sx"]
    model.add_all_qubit_quantum_error(
        aer.amplitude_damping_error(0.1).compose(rotation_error), one_qubit_gates
    )
    model.add_quantum_error(aer.phase_damping_error(0.3), one_qubit_gates, [2], warnings=False)
    model.add_all_qubit_quantum_error(aer.depolarizing_error(0.1, 2), "cx")
    model.add_quantum_error(aer.amplitude_damping_error(0.2), "measure", [0])
    return model


@pytest.mark.parametrize(
    "backend", [None, AerSimulator(), AerSimulator(method="matrix_product_state")]
)
def test_ideal_counts_match_the_state(backend):
    circuit = circuits.random(3, seed=1)
    counts = qstkit.measure(circuit, backend, shots=3000, seed=2)
    assert counts.complete and (counts.shots == 3000).all() and counts.readout is None
    assert passes_chi_square_test(
        counts.rows(), dense.compute_probabilities(DensityMatrix(circuit).data, counts.settings)
    )
    assert counts.circuit == circuit


def test_sparse_counts_match_the_state():
    circuit = circuits.random(9, seed=1)
    settings = measurements.random_settings(9, 300, seed=0)
    counts = qstkit.measure(circuit, settings=settings, shots=40, seed=2)
    assert not isinstance(counts.table, np.ndarray) and (counts.shots == 40).all()
    vector = Statevector(circuit).data
    probabilities = np.array(
        [abs(vector.conj() @ dense.build_basis(s)) ** 2 for s in settings[:40]]
    )
    mean = (counts.rows(slice(40)) * probabilities).sum() / 1600
    assert mean == pytest.approx((probabilities**2).sum() / 40, rel=0.08)


def test_qubit_subset_keeps_its_order():
    circuit = circuits.random(3, seed=4)
    counts = qstkit.measure(circuit, qubits=[2, 0], shots=5000, seed=0)
    state = partial_trace(Statevector(circuit), [1]).reverse_qargs().data
    assert passes_chi_square_test(
        counts.rows(), dense.compute_probabilities(state, counts.settings)
    )
    assert counts.origin.qubits == (2, 0)


@pytest.mark.parametrize(
    ("backend", "sampler_type"),
    [
        (AerSimulator(method="density_matrix", noise_model=create_readout_noise(3)), StateSampler),
        (create_full_noise(), NoisySampler),
        (create_full_noise(["u", "cx"]), NoisySampler),
        (FakeVigoV2(), NoisySampler),
    ],
)
def test_single_simulation_matches_running_each_setting(backend, sampler_type):
    circuit = circuits.random(3, seed=5)
    circuit.add_register(ClassicalRegister(1))
    circuit.measure(0, 0)
    circuit.reset(1)
    circuit.ry(1, 0)
    circuit.cx(0, 1)
    backend = resolve_device(backend)
    template, _ = compile_template(Preparation.from_circuit(circuit, [2, 0]), backend)
    model = noise.get_noise_model(backend, find_active_qubits(template.circuit))
    engine = AerEngine(template.circuit, (1, 2), model, AerSimulator())
    aer_sampler = ComponentSampler([], [([0, 1], engine)], np.zeros((2, 9, 4)))
    fast_sampler, rng = create_sampler(backend, template), np.random.default_rng(0)
    assert isinstance(fast_sampler, sampler_type)
    assert passes_chi_square_test(
        aer_sampler.sample_settings(measurements.all_settings(2), 6000, rng),
        compute_exact_probabilities(fast_sampler, 2),
    )
    states = np.array([[0, 1], [1, 0]], np.uint8)
    engine = AerEngine(template.measurement, (0, 1), model, AerSimulator())
    angles = get_basis_angles(np.array([[2, 2], [0, 0]])).reshape(2, 2, 2)
    ones = engine.sample_bits(angles, 6000, rng).sum(axis=1).T
    rates = (
        fast_sampler.sample_calibration_states(states, 10**12, rng).count_qubit_outcomes()[:, 1]
        / 10**12
    )
    assert (abs(ones - 6000 * rates) < 4.5 * np.sqrt(6000 * rates * (1 - rates))).all()


def test_fake_backend_noise_matches_aer():
    backend = FakeVigoV2()
    restricted = noise.build_device_noise(backend, {1, 3})
    assert restricted.noise_qubits == [1, 3]
    full = aer.NoiseModel.from_backend(backend)
    for operation, qubits in backend.target.instructions:
        if qubits and {1, 3}.issuperset(qubits):
            key = operation.name, qubits
            assert get_quantum_error(restricted, *key) == get_quantum_error(full, *key)
            assert get_readout_error(restricted, qubits) == get_readout_error(full, qubits)


def test_noise_on_an_identity_and_during_a_delay_is_kept():
    model = aer.NoiseModel()
    model.add_all_qubit_quantum_error(aer.amplitude_damping_error(0.3), "id")
    circuit = QuantumCircuit(1)
    circuit.x(0)
    circuit.id(0)
    counts = qstkit.measure(circuit, model, settings=["Z"], shots=10**6, seed=0)
    assert counts.rows()[0, 1] == pytest.approx(0.7e6, rel=0.01)
    backend = FakeVigoV2()
    circuit.delay(round(backend.qubit_properties(1).t1 / backend.dt), 0)
    counts = qstkit.measure(circuit, backend, None, ["Z"], 10**6, True, 0, initial_layout=[1])
    populations = np.linalg.solve(counts.readout.matrices[0], counts.rows()[0] / 10**6)
    assert populations[1] == pytest.approx(1 / np.e, abs=0.01)


def test_layout_selects_the_qubits_of_a_noise_model():
    counts = qstkit.measure(
        circuits.ghz(2),
        create_readout_noise(5),
        shots=10**5,
        mitigate=True,
        seed=0,
        initial_layout=[4, 1],
    )
    assert counts.origin.physical_qubits == (4, 1)
    assert np.allclose(
        counts.readout.matrices, dense.create_readout_matrices(5)[[4, 1]], atol=0.002
    )


def test_settings_are_independent_shot_by_shot():
    circuit = QuantumCircuit(2, 1)
    circuit.h(0)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.z(0)
    circuit.h(0)
    circuit.cx(0, 1)
    settings = ["XZ", "YZ"]
    runs = [
        qstkit.measure(
            circuit, create_readout_noise(2), settings=settings, shots=8000, seed=seed
        ).rows()
        for seed in range(4)
    ]
    state = np.diag([0.5, 0, 0, 0.5])
    probabilities = dense.compute_probabilities(
        state, settings * 4, dense.create_readout_matrices(2)
    )
    assert passes_chi_square_test(np.vstack(runs), probabilities)
    differences = np.array([run[0] - run[1] for run in runs])
    assert differences.std() > 0.7 * np.sqrt(2 * 8000 * 3 / 16)


def test_calibration_is_on_the_qubits_that_are_read_after_routing():
    backend = GenericBackendV2(4, coupling_map=[[0, 1], [1, 2], [2, 3]], seed=0)
    simulator = AerSimulator.from_backend(backend, noise_model=create_readout_noise(4))
    circuit = QuantumCircuit(4)
    circuit.ry(1, 0)
    circuit.cx(0, [1, 2, 3])
    circuit.ry(0.4, 3)
    counts = qstkit.measure(circuit, simulator, shots=4000, mitigate=True, seed=0)
    errors = dense.create_readout_matrices(4)[list(counts.origin.physical_qubits)]
    assert counts.origin.physical_qubits != (0, 1, 2, 3)
    assert np.allclose(counts.readout.matrices, errors, atol=0.005)
    assert (counts.readout.shots >= 10 * 4000).all()
    state = DensityMatrix(circuit).data
    assert passes_chi_square_test(
        counts.rows(), dense.compute_probabilities(state, counts.settings, errors)
    )


def test_transpiled_circuit_keeps_its_layout():
    backend = FakeVigoV2()
    circuit = transpile(circuits.random(2, seed=0), backend, initial_layout=[4, 3])
    counts = qstkit.measure(circuit, backend, seed=0)
    assert counts.n == 2
    assert set(counts.origin.physical_qubits) == {3, 4}
    assert counts.origin.physical_qubits == tuple(circuit.layout.final_index_layout())


def test_a_circuit_with_idle_qubits_may_be_wider_than_the_backend():
    circuit = QuantumCircuit(127)
    circuit.x(100)
    circuit.cx(100, 16)
    circuit.barrier()
    for backend in (FakeVigoV2(), create_full_noise(), AerSimulator()):
        counts = qstkit.measure(circuit, backend, [16, 17], ["ZZ"], seed=0)
        assert counts.rows().argmax() == 1


def test_unsupported_control_flow_falls_back_to_aer():
    circuit = QuantumCircuit(2, 1)
    circuit.ry(1, 0)
    circuit.measure(0, 0)
    with circuit.for_loop(range(3)):
        with circuit.if_test((0, 1)):
            circuit.break_loop()
        circuit.x(1)
    counts = qstkit.measure(circuit, settings=["ZZ"], shots=2000, seed=0)
    assert counts.rows()[0] / 2000 == pytest.approx([0, 0.23, 0.77, 0], abs=0.04)


def test_circuit_too_large_to_simulate_raises_but_can_be_planned():
    circuit = circuits.random(60, seed=0)
    with pytest.raises(qstkit.DataError, match="Aer must run 60 connected qubits"):
        qstkit.measure(circuit, qubits=range(8))
    assert qstkit.plan(circuit, qubits=range(8)).settings < 3**8


def test_paulis_that_share_a_setting_run_once():
    counts = qstkit.measure(circuits.ghz(2), settings=["XI", "IZ", "XZ", "YI", "XZ"])
    assert len(counts) == 2 and "XZ" in counts.settings and (counts.shots == 1000).all()


@pytest.mark.parametrize("backend", [None, create_full_noise()])
def test_seed_determines_the_counts(backend):
    a, b, c = (qstkit.measure(circuits.w(3), backend, seed=seed).rows() for seed in (1, 1, 2))
    assert np.array_equal(a, b) and not np.array_equal(a, c)


def create_unbound_circuit():
    circuit = QuantumCircuit(2)
    circuit.rx(Parameter("theta"), 0)
    return circuit


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"circuit": create_unbound_circuit()}, r"unbound parameters \(theta\)"),
        ({"circuit": "ghz"}, "must be a QuantumCircuit, got str"),
        ({"circuit": QuantumCircuit(5000)}, "got 5000; choose them with qubits"),
        ({"qubits": [0, 0]}, "distinct"),
        ({"qubits": [2]}, "between 0 and 1"),
        ({"qubits": 2}, "must list the qubits"),
        ({"settings": ["XQ"]}, "'XQ' may hold only"),
        ({"settings": ["XYZ"]}, "for 3 qubits, but 2 are measured"),
        ({"settings": []}, "at least one"),
        ({"settings": 5}, "random_settings"),
        ({"shots": 0}, "shots must be"),
        ({"backend": "aer"}, "backend must be"),
        ({"backend": FakeVigoV2(), "initial_layout": [0, 9]}, "between 0 and 4"),
        ({"backend": FakeVigoV2(), "initial_layout": [0]}, "2 distinct qubits"),
        ({"backend": FakeVigoV2(), "circuit": circuits.ghz(6)}, "uses 6 qubits, but the backend"),
        (
            {
                "circuit": circuits.ghz(24),
                "settings": measurements.random_settings(24, 10**5),
                "shots": 10**7,
            },
            "GB of memory",
        ),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(qstkit.DataError, match=message):
        qstkit.measure(**{"circuit": circuits.ghz(2), **options})
