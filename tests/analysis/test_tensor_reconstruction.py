"""The result of a tensor-network fit, on more qubits than any dense array holds."""

import functools
import json

import numpy as np
import pytest
from click.testing import CliRunner
from qiskit.quantum_info import SparsePauliOp, StabilizerState, Statevector

import qstkit
from benchmarks.tensor_network import truth
from qstkit import DataError, circuits, cli
from qstkit.analysis.plots import chain, figure
from qstkit.measurements.simulation.pauli_train import PauliTrain, trace_out_sites
from qstkit.solvers import TensorNetwork
from qstkit.states import TensorNetworkState

N, FAULTY_QUBIT = 36, 20


@functools.cache
def fit_chain():
    circuit = truth.create_brickwork(N, 2)
    prepared = circuit.copy()
    prepared.ry(0.6, FAULTY_QUBIT)
    case = truth.Case.simulate(circuit, prepared)
    counts = case.measure(0, setting_count=1000, shots=200, readout_error=0.01)
    return qstkit.reconstruct(counts), case


def compute_true_purity(case, qubits):
    tensors = trace_out_sites(case.truth.tensors, [qubit in qubits for qubit in range(N)])
    train = PauliTrain(tuple(tensors), tuple(qubits))
    return train.compute_overlap(train)


def assert_covers(estimate, expected, max_error):
    assert abs(estimate.value - expected) < 3.5 * estimate.error < 3.5 * max_error


def test_tensors_have_the_documented_layout():
    fit, case = fit_chain()
    assert fit.chain == list(range(N)) and len(fit.tensors) == N
    assert fit.tensors[0].shape[0] == fit.tensors[-1].shape[3] == 1
    train = truth.convert_to_train(fit.state)
    assert functools.reduce(np.matmul, (t[:, 0] for t in train.tensors)) == pytest.approx(1)
    assert fit.goodness.ok and truth.compute_overlap(fit.state, case.truth) > 0.93


def test_estimates_cover_the_truth_and_say_what_rests_on_the_fit():
    fit, case = fit_chain()
    assert_covers(fidelity := fit.fidelity(case.circuit), case.fidelity, 0.03)
    assert_covers(fit.purity(), compute_true_purity(case, range(N)), 0.04)
    half = range(5, 25)
    entropy = qstkit.estimate_renyi_entropy(fit, half)
    assert_covers(entropy, -np.log2(compute_true_purity(case, half)), 0.1)
    assert_covers(fit.reduced([8, 7]).purity(), compute_true_purity(case, [7, 8]), 0.01)
    short, long = "I" * (N - 3) + "XYZ", "I" * (N - 14) + "XYZZYXXYZZYXZZ"
    observable = SparsePauliOp([short, long], [0.5, 2])
    expected = 0.5 * case.truth.compute_expectation(short) + 2 * case.truth.compute_expectation(
        long
    )
    assert_covers(measured := fit.expectation(short), case.truth.compute_expectation(short), 0.02)
    assert_covers(predicted := fit.expectation(observable), expected, 0.02)
    assert (measured.modelled, predicted.modelled, fidelity.modelled) == (0, 1, 1)


def test_dense_members_raise_a_clear_error():
    fit, _ = fit_chain()
    for member in (fit.density_matrix, fit.eigenvalues, fit.entropy, lambda: fit.factor):
        with pytest.raises(DataError, match="reduced state of fewer qubits"):
            member()
    with pytest.raises(DataError, match="state of 3 qubits, but the data are for 36"):
        fit.fidelity(circuits.ghz(3))


def test_infidelity_plot_finds_the_faulty_qubit():
    fit, case = fit_chain()
    terms = chain.collect_infidelity_values(fit, fit.resolve_target(case.circuit)).values
    assert abs(terms.argmax() - FAULTY_QUBIT) <= 1
    assert np.exp(-terms.sum()) == pytest.approx(fit.fitted_fidelity(case.circuit))
    entropies = chain.collect_entropy_values(fit, None).values
    assert entropies[9] == pytest.approx(-np.log2(compute_true_purity(case, range(10))), abs=0.1)
    correlations = chain.collect_correlation_values(fit, None).values
    assert correlations.diagonal(1).max() > 0.5 > 0.05 > correlations.diagonal(6).max()
    assert figure(fit).axes[0].get_title() == "Rényi-2 entropy"


def test_saved_fit_and_report(tmp_path):
    fit, case = fit_chain()
    fit.save(tmp_path / "fit.h5")
    loaded = qstkit.load(tmp_path / "fit.h5")
    assert all(map(np.array_equal, loaded.tensors, fit.tensors, strict=True))
    assert (loaded.window_size, loaded.goodness) == (fit.window_size, fit.goodness)
    fit.report(tmp_path / "report.html", case.circuit)
    assert "Where the fit loses its fidelity" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("kraus_dimension", [1, 2])
def test_quimb_holds_the_same_state(kraus_dimension):
    pytest.importorskip("quimb")
    counts = qstkit.measure(circuits.random(4, 2, seed=0), shots=50, seed=0)
    fit = qstkit.reconstruct(counts, TensorNetwork(2, kraus_dimension, chain=[3, 2, 1, 0]))
    array = np.asarray(fit.to_quimb().to_dense())
    matrix = array @ array.conj().T if kraus_dimension == 1 else array
    np.testing.assert_allclose(matrix, fit.density_matrix(), atol=1e-12)


def test_stabilizer_target_becomes_a_chain():
    circuit = circuits.cluster(6)
    circuit.s([1, 4])
    circuit.cx(5, 0)
    circuit.y(2)
    target = qstkit.circuits.compact_targets.convert_to_compact_state(StabilizerState(circuit))
    state = TensorNetworkState.from_state(target, [2, 0, 1, 5, 4, 3])
    np.testing.assert_allclose(
        state.to_matrix(), Statevector(circuit).to_operator().data, atol=1e-9
    )


def test_command_line_picks_and_configures_a_tensor_network():
    def invoke(line):
        return CliRunner().invoke(cli.main, line.split(), catch_exceptions=False)

    values = json.loads(invoke("run ghz --qubits 34 --shots 20 --seed 0 --json").stdout)
    assert (values["rank"], values["floor"], values["bond_dimension"]) == (None, None, 2)
    assert values["fitted_fidelity"] > 0.97 and values["fidelity"]["modelled"] == 0
    values = json.loads(invoke("run w --qubits 3 --chain 2,1,0 --kraus-dimension 1 --json").stdout)
    assert (values["chain"], values["kraus_dimension"]) == ([2, 1, 0], 1)
    assert "requires --solver tensor" in invoke("run w --solver mle --bond-dimension 2").stderr
