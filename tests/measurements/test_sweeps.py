import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.quantum_info import DensityMatrix, partial_trace, random_unitary
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import qstkit
from qstkit import circuits
from qstkit.data.bit_packing import unpack_bits
from qstkit.measurements import CountsList, measure_subsystems, measure_sweep
from qstkit.measurements.measuring import measure_request
from qstkit.measurements.request import Request
from tests.support import dense

MANILA = FakeManilaV2()
TWIRLING = {"enable_measure": True, "num_randomizations": 2}
VALUES = np.array([[0.3, 1.1], [1.9, -0.4], [2.6, 0.8]])


def create_parametrized_circuit():
    """The names sort on both sides of the template's own parameters."""
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("a"), 0)
    circuit.cx(0, 1)
    circuit.rx(2 * Parameter("z"), 1)
    circuit.t(0)
    return circuit


CIRCUIT = create_parametrized_circuit()


def assert_counts_match(counts, state, tolerance=0.04):
    expected = dense.compute_probabilities(DensityMatrix(state).data, counts.settings)
    assert np.allclose(counts.rows() / counts.shots[:, None], expected, atol=tolerance)


@pytest.mark.parametrize(
    "arguments", [{}, {"passes": 4}, {"options": {"twirling": TWIRLING}, "passes": 2}]
)
@pytest.mark.parametrize("is_list", [False, True])
def test_each_point_has_its_own_state_and_circuit(is_list, arguments):
    bound = [CIRCUIT.assign_parameters(row) for row in VALUES]
    source = bound if is_list else CIRCUIT
    sweep = measure_sweep(source, None, VALUES, shots=2048, seed=1, **arguments)
    for counts, circuit in zip(sweep, bound, strict=True):
        assert_counts_match(counts, circuit)
        assert counts.circuit == circuit and (counts.shots == 2048).all()
    assert np.array_equal([*sweep.parameter_values.values()], VALUES.T)


def test_values_bind_by_name_and_in_vector_order():
    angles, circuit = ParameterVector("t", 11), QuantumCircuit(1)
    for index, angle in enumerate(angles):
        (circuit.rx, circuit.ry)[index % 2](angle, 0)
    values = np.random.default_rng(0).random((2, 11))
    for given in (values, {angles: values}, {f"t[{k}]": values[:, k] for k in range(11)[::-1]}):
        sweep = measure_sweep(circuit, None, given, shots=4000, seed=0, passes=2)
        assert_counts_match(sweep[1], circuit.assign_parameters(values[1]))


def test_circuits_share_one_layout_and_calibration():
    first, second = QuantumCircuit(3), circuits.ghz(3)
    first.h(0)
    plan = qstkit.plan([first, second, first], MANILA, seed=0)
    assert len({origin.physical_qubits for origin in plan.origins}) == 1
    assert plan.to_dict()["calibration_executions"] < 2 * 16_000 and "for 3 states" in str(plan)
    orders = [
        tuple(plan.manifest.pairs[segment.rows, 0][::27]) for segment in plan.parts[0].segments
    ]
    assert all(sorted(order) == [0, 1, 2] for order in orders) and len(set(orders)) > 2
    sweep = measure_sweep([first, second], MANILA, seed=0)
    assert sweep[0].readout is sweep[1].readout is not None


@pytest.mark.parametrize("passes", [None, 2])
def test_calibration_follows_qubits_that_routing_moves(passes):
    plain, routed = QuantumCircuit(3), circuits.random(3, depth=1, seed=0)
    routed.cx(0, 2)
    routed.cx(1, 2)
    routed.cx(0, 1)
    sweep = measure_sweep(
        [plain, routed], MANILA, initial_layout=[0, 2, 4], shots=4000, seed=0, passes=passes
    )
    assert sweep[0].origin.physical_qubits != sweep[1].origin.physical_qubits
    for counts in sweep:
        errors = [MANILA.target["measure"][(q,)].error for q in counts.origin.physical_qubits]
        assert np.allclose(counts.readout.matrices[:, [0, 1], [1, 0]].mean(1), errors, atol=0.006)


def test_circuits_wider_than_the_device_share_its_qubits():
    bound = [CIRCUIT.assign_parameters(row) for row in VALUES[:2]]
    wide = [QuantumCircuit(9).compose(circuit, [7, 2]) for circuit in bound]
    sweep = measure_sweep(wide, MANILA, qubits=[7, 2], shots=4000, seed=0)
    assert sweep[0].origin.physical_qubits == sweep[1].origin.physical_qubits
    assert_counts_match(sweep[1], bound[1], tolerance=0.08)


def test_any_pairs_of_points_and_settings():
    rng, pairs = np.random.default_rng(0), [(2, 1), (0, 0), (1, 2), (2, 0), (2, 1)]
    request = Request.from_arguments(
        CIRCUIT, None, ["XY", "ZZ", "YX"], 2000, None, rng, parameter_values=VALUES, pairs=pairs
    )
    for passes in (None, 5):
        sweep = measure_request(request, None, rng, passes=passes)
        assert [dict(zip(c.settings, c.shots, strict=True)) for c in sweep] == [
            {"XY": 2000},
            {"YX": 2000},
            {"ZZ": 4000, "XY": 2000},
        ]
        assert_counts_match(sweep[2], CIRCUIT.assign_parameters(VALUES[2]))


@pytest.mark.parametrize("suffix", [".json", ".h5"])
def test_a_sweep_saves_as_one_file(suffix, tmp_path):
    sweep = measure_sweep(CIRCUIT, MANILA, VALUES, shots=100, seed=0, passes=2)
    sweep.reverse()
    sweep.save(tmp_path / f"sweep{suffix}")
    loaded = qstkit.load(tmp_path / f"sweep{suffix}")
    assert isinstance(loaded, CountsList) and len(loaded[0].passes) == 2
    assert loaded.parameter_values["z"].tolist() == VALUES[::-1, 1].tolist()
    for first, second in zip(sweep, loaded, strict=True):
        assert first.to_dict() == second.to_dict() and first.origin == second.origin
        assert np.array_equal(first.readout.matrices, second.readout.matrices)


def test_a_long_list_saves_within_the_limit_on_hdf5_items(tmp_path):
    counts = qstkit.measure(circuits.ghz(1), mitigate=True, passes=2, shots=10, seed=0)
    CountsList([counts] * 900).save(tmp_path / "long.h5")
    assert qstkit.load(tmp_path / "long.h5")[899].to_dict() == counts.to_dict()


@pytest.mark.parametrize("suffix", [".json", ".h5"])
def test_a_run_record_holds_unitaries_on_70_qubits(suffix, tmp_path):
    circuit = QuantumCircuit(70)
    circuit.ry(0.9, range(70))
    circuit.rz(0.5, range(0, 70, 3))
    unitaries = np.array([[random_unitary(2, 70 * s + q).data for q in range(70)] for s in (0, 1)])
    run = qstkit.submit(
        circuit, None, settings=unitaries, shots=2000, seed=0, record=tmp_path / f"run{suffix}"
    )
    counts = qstkit.collect(run.path)
    table = counts.to_shot_table()
    ones = np.zeros((2, 70))
    np.add.at(ones, table.setting_index, unpack_bits(table.outcomes, 70) * table.weights[:, None])
    phases = np.exp(0.5j * (np.arange(70) % 3 == 0))
    kets = np.column_stack([np.full(70, np.cos(0.45)), np.sin(0.45) * phases])
    expected = np.abs(np.einsum("sqj,qj->sq", unitaries[:, :, 1], kets)) ** 2
    assert np.allclose(ones / 2000, expected, atol=0.045) and len(counts.passes) == 10


@pytest.mark.parametrize("passes", [None, 2])
def test_subsystems_share_their_shots(passes):
    circuit, groups = circuits.random(6, depth=2, seed=3), [[4, 1], [0], [2, 3, 5]]
    results = measure_subsystems(circuit, None, groups, shots=2000, seed=0, passes=passes)
    assert qstkit.plan(circuit, subsystems=groups).settings == 27
    assert [counts.shots.sum() for counts in results] == [54_000] * 3
    state = DensityMatrix(circuit)
    assert_counts_match(results[0], partial_trace(state, [0, 2, 3, 5]).reverse_qargs())
    assert_counts_match(results[2], partial_trace(state, [0, 1, 4]))
    assert qstkit.reconstruct(results[0]).fitted_fidelity() > 0.99


def test_each_subsystem_gets_the_calibration_of_its_qubits():
    groups = [[3, 2], [0, 1]]
    results = measure_subsystems(
        QuantumCircuit(5), MANILA, groups, initial_layout=range(5), shots=4000, seed=0
    )
    for counts, group in zip(results, groups, strict=True):
        errors = [MANILA.target["measure"][(qubit,)].error for qubit in group]
        assert counts.origin.physical_qubits == tuple(group)
        assert np.allclose(counts.readout.matrices[:, [0, 1], [1, 0]].mean(1), errors, atol=0.006)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"circuit": []}, "at least one circuit"),
        ({"circuit": [circuits.ghz(2), circuits.ghz(3)]}, "circuit 1 measures 3 of 3"),
        ({"circuit": CIRCUIT}, "unbound parameters"),
        ({"circuit": CIRCUIT, "parameter_values": [1, 2]}, r"shape \(points, 2\)"),
        ({"circuit": CIRCUIT, "parameter_values": [[1, np.nan]]}, "finite real"),
        ({"circuit": CIRCUIT, "parameter_values": [[1, 1j]]}, "finite real"),
        ({"circuit": CIRCUIT, "parameter_values": {"a": [1]}}, r"keys \['a', 'z'\]"),
        ({"circuit": CIRCUIT, "parameter_values": {"a": [1], "z": [1, 2]}}, "equally many"),
        ({"parameter_values": [1, 2]}, "has no parameters"),
        ({"circuit": [circuits.ghz(2)], "parameter_values": [1, 2]}, r"shape \(1, 1\)"),
        ({"subsystems": [0, 1]}, "lists of qubits"),
        ({"subsystems": [[0, 1], [1]]}, "qubit 1 occurs twice"),
        ({"subsystems": [[0, 7]]}, "between 0 and 1"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(qstkit.DataError, match=message):
        qstkit.plan(**{"circuit": circuits.ghz(2), **arguments})
