import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Clbit
from qiskit.quantum_info import Statevector
from qiskit_aer.noise import NoiseModel, ReadoutError

import qstkit
from qstkit import circuits
from qstkit.analysis.direct.estimator import resolve_compact_target
from tests.support import dense

SOURCE = circuits.random(3, depth=2, seed=5)
# The unnormalized state of qubits 0 and 1 for each value of qubit 2.
BRANCHES = [np.outer(ket, ket.conj()) for ket in Statevector(SOURCE).data.reshape(2, 4)]
CONFUSION = np.array([[0.9, 0.2], [0.1, 0.8]])


def create_heralded_circuit(has_feed_forward=False):
    circuit = QuantumCircuit(3, 1)
    circuit.add_bits([Clbit()])
    circuit.compose(SOURCE, inplace=True)
    circuit.measure(2, 1)
    if has_feed_forward:
        with circuit.if_test((1, 1)):
            circuit.x(2)
    else:
        circuit.reset(2)
    return circuit


def assert_counts_match(counts, unnormalized):
    probability = unnormalized.trace().real
    expected = dense.compute_probabilities(unnormalized / probability, counts.settings)
    assert np.allclose(counts.rows() / counts.shots[:, None], expected, atol=0.06)
    assert counts.acceptance_rate == pytest.approx(probability, abs=0.012)


@pytest.mark.parametrize("has_feed_forward", [False, True])
@pytest.mark.parametrize(
    "arguments", [{}, {"passes": 2}, {"options": {"execution": {"rep_delay": 1e-4}}}]
)
def test_bits_are_kept_for_a_later_choice(has_feed_forward, arguments):
    circuit = create_heralded_circuit(has_feed_forward)
    counts = qstkit.measure(circuit, qubits=[0, 1], shots=2000, seed=0, **arguments)
    assert_counts_match(counts, sum(BRANCHES))
    for value in (0, 1):
        assert_counts_match(counts.postselect({1: value}), BRANCHES[value])


@pytest.mark.parametrize("has_feed_forward", [False, True])
def test_selection_is_on_the_bit_as_it_was_read(has_feed_forward):
    model = NoiseModel()
    model.add_readout_error(ReadoutError(CONFUSION.T), [2])
    circuit = create_heralded_circuit(has_feed_forward)
    counts = qstkit.measure(circuit, model, [0, 1], shots=3000, seed=0, postselect={1: 0})
    assert_counts_match(counts, np.tensordot(CONFUSION[0], BRANCHES, 1))


def test_a_named_final_measurement_is_kept_and_conditions_the_target():
    circuit = SOURCE.measure_all(inplace=False)
    counts = qstkit.measure(circuit, qubits=[0, 1], seed=0, postselect={2: 1})
    assert_counts_match(counts, BRANCHES[1])
    fit = qstkit.reconstruct(counts)
    assert fit.fidelity().value > 0.98 and fit.fidelity(circuit).value > 0.98
    assert f"bit 2 = 1: {100 * counts.acceptance_rate:.3g}% of the shots" in str(fit)
    other = qstkit.reconstruct(counts.postselect({2: 0}))
    assert other.fidelity().value > 0.98 and str(other).count("Post-selected") == 1


@pytest.mark.parametrize("suffix", [".json", ".h5"])
def test_bits_survive_saving_and_other_operations(suffix, tmp_path):
    runs = [
        qstkit.measure(
            create_heralded_circuit(), qubits=[0, 1], seed=k, postselect={1: 1}, passes=2
        )
        for k in (0, 1)
    ]
    (runs[0] + runs[1]).save(tmp_path / f"counts{suffix}")
    counts = qstkit.load(tmp_path / f"counts{suffix}")
    assert_counts_match(counts, BRANCHES[1])
    assert_counts_match(counts.postselect({1: 0}), BRANCHES[0])
    assert (counts.postselect({}).shots == 2000).all() and len(counts.postselect({}).passes) == 4
    assert counts.take([3, 1]).postselect({}).shots.tolist() == [2000] * 2
    assert counts.marginal([1]).postselect({1: 0}).to_dict() == (
        counts.postselect({1: 0}).marginal([1]).to_dict()
    )
    with pytest.raises(qstkit.DataError, match="both the same selection"):
        counts + counts.postselect({1: 0})


def test_a_record_without_accepted_shots_can_be_collected(tmp_path):
    circuit = QuantumCircuit(2, 1)
    circuit.measure(1, 0)
    run = qstkit.submit(circuit, None, [0], postselect={0: 1}, record=tmp_path / "run.json")
    with pytest.raises(qstkit.DataError, match="none of the 3,000 shots has classical bit 0 = 1"):
        qstkit.collect(run)
    assert qstkit.collect(run, postselect={0: 0}).acceptance_rate == 1


@pytest.mark.parametrize(
    ("postselect", "message"),
    [
        ({0: 1}, r"bit 0, but the measured bits are \[1\]"),
        ({1: 2}, r"postselect\[1\] must be between 0 and 1"),
        ([1], "must map classical bits"),
    ],
)
def test_invalid_selections_raise(postselect, message):
    with pytest.raises(qstkit.DataError, match=message):
        qstkit.measure(create_heralded_circuit(), postselect=postselect)


def test_a_wide_target_is_conditioned_too():
    circuit = QuantumCircuit(18, 1).compose(circuits.ghz(18))
    circuit.measure(0, 0)
    counts = qstkit.measure(circuit, None, range(1, 18), ["Z" * 17], 100, postselect={0: 1}, seed=0)
    for target in (None, circuit):
        factor = resolve_compact_target(counts, target).to_low_rank().factor
        assert np.linalg.norm(factor[-1]) == pytest.approx(1)


def test_counts_without_bits_cannot_be_selected():
    with pytest.raises(qstkit.DataError, match="hold no classical bits"):
        qstkit.measure(SOURCE).postselect({0: 1})
