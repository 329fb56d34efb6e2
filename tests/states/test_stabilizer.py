"""Stabilizer states and shadow scores, against Qiskit's dense algebra."""

import itertools

import numpy as np
import pytest
from qiskit import transpile
from qiskit.quantum_info import Pauli, Statevector, partial_trace, random_clifford
from scipy.stats import unitary_group

from qstkit import Counts, DataError, circuits
from qstkit.circuits.compact_targets import convert_to_compact_state
from qstkit.data.readout_models import PerQubitReadoutModel
from qstkit.data.settings import parse_codes
from qstkit.states import StabilizerState, TensorNetworkState
from qstkit.states.shadow_scores import DenseShadowScorer, TrainShadowScorer
from tests.support import dense


@pytest.mark.parametrize("seed", range(6))
def test_circuits_and_vectors_give_qiskits_values(seed):
    circuit = random_clifford(4, seed).to_circuit()
    vector, labels = Statevector(circuit), dense.list_labels(4, "IXYZ")
    expected = [vector.expectation_value(Pauli(label)).real for label in labels]
    transpiled = transpile(circuit, basis_gates=["rz", "sx", "cz"], optimization_level=0)
    for target in circuit, transpiled, vector:
        state = convert_to_compact_state(target)
        assert isinstance(state, StabilizerState)
        assert np.allclose(state.compute_code_expectations(parse_codes(labels)), expected)
    assert np.allclose(state.to_matrix(), vector.to_operator().data)
    reduced = partial_trace(vector, [0, 2]).reverse_qargs()
    assert np.allclose(state.select_subsystems([3, 1]).to_matrix(), reduced.data)
    parts = [part for k in (1, 2) for part in itertools.combinations(range(4), k)]
    is_entangled = all(partial_trace(vector, list(part)).purity().real < 0.9 for part in parts)
    assert state.is_fully_entangled() == is_entangled


def test_other_targets_are_tensor_networks():
    phased = np.array([1, 0, 0, np.exp(0.01j)]) / 2**0.5
    for target in circuits.w(4), circuits.w(20), phased, [0.5, 0.5, 0.5, 0.5j]:
        assert isinstance(convert_to_compact_state(target), TensorNetworkState)
    with pytest.raises(DataError, match="state of 100 qubits, but the data are for 99"):
        convert_to_compact_state(circuits.ghz(100), 99)
    with pytest.raises(DataError, match="must commute and be independent"):
        StabilizerState.from_labels(["XI", "ZZ"])


def test_dense_and_train_scores_agree():
    factor, rng = dense.create_random_factor(4, 1, 0), np.random.default_rng(0)
    unitaries = unitary_group.rvs(2, 40, random_state=0).reshape(10, 4, 2, 2)
    table = Counts.from_shots(unitaries, rng.integers(2, size=(10, 5, 4))).to_shot_table()
    model = PerQubitReadoutModel.from_matrices(dense.create_readout_matrices(4), 1000)
    weights, chain = rng.random(len(table.weights)), TensorNetworkState.from_factor
    results = [
        np.hstack(
            [
                scorer.compute_ideal_means(table.settings),
                scorer.score_entries(table, model),
                scorer.compute_calibration_variance(table, model, weights),
            ]
        )
        for scorer in (
            DenseShadowScorer(factor[:, 0]),
            TrainShadowScorer(chain(factor, [2, 0, 3, 1])),
        )
    ]
    np.testing.assert_allclose(*results, atol=1e-10)
