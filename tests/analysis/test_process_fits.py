"""Fits of process counts, against Qiskit's algebra on asymmetric, complex, non-unital channels."""

import functools
import json
import pickle

import numpy as np
import pytest
from qiskit import QuantumCircuit, quantum_info
from qiskit.circuit.library import CXGate
from qiskit.quantum_info import Choi, Kraus, Operator

import qstkit
from qstkit import DataError, ProcessCounts, UnderdeterminedError, solvers
from qstkit.analysis import plots
from tests.support import channels, examples
from tests.support.mpi import needs_mpi, run_under_mpi
from tests.support.paths import get_published_data_directory

UNITARY, CHANNEL = channels.create_noisy_gate(2, 3, damping=0.1, rotation=0.1)


@functools.cache
def fit_gate():
    return qstkit.reconstruct(channels.sample_calibrated_counts(CHANNEL, 20_000, 0))


def compute_infidelity(fit, channel):
    return 1 - channels.compute_choi_fidelity(fit.to_qiskit(), channel)


@pytest.mark.parametrize(
    ("solver", "limit"),
    [
        (None, 0.004),
        (solvers.MaximumLikelihood(), 0.004),
        (solvers.MaximumLikelihood(rank=16), 0.02),
        (solvers.MiFGD(), 0.01),
        (solvers.MiFGD(rank=4, start="random"), 0.01),
    ],
)
def test_each_solver_gives_a_valid_channel_near_the_truth(solver, limit):
    fit = qstkit.reconstruct(fit_gate().data, solver)
    assert fit.converged and fit.to_qiskit().is_cptp() and compute_infidelity(fit, CHANNEL) < limit
    assert fit.fidelity(UNITARY) == fit_gate().fidelity(UNITARY)
    np.testing.assert_allclose(Choi(Kraus(list(fit.kraus_operators))), fit.to_qiskit(), atol=1e-8)


def test_linear_inversion_is_exact_on_exact_frequencies_and_may_be_unphysical():
    labels = channels.list_pairs(2, 2)
    exact = ProcessCounts.from_array(labels, 1e3 * channels.compute_probabilities(CHANNEL, labels))
    inverted = qstkit.reconstruct(exact, solvers.LinearInversion())
    np.testing.assert_allclose(inverted.choi_matrix(), Choi(CHANNEL).data, atol=1e-9)
    noisy = qstkit.reconstruct(fit_gate().data, solvers.LinearInversion())
    assert not noisy.physical and "unphysical" in noisy.summary()


@pytest.mark.parametrize(
    "channel",
    [
        channels.create_encoder(),
        quantum_info.random_quantum_channel(4, 2, rank=3, seed=1),
        quantum_info.random_quantum_channel(4, rank=16, seed=2),
        channels.create_damping(1.0).tensor(Kraus(np.eye(2))),
        Choi(np.eye(4) / 2),
    ],
    ids=["1 to 2 qubits", "2 to 1 qubits", "full rank", "reset", "depolarizing"],
)
def test_channels_far_from_a_unitary(channel):
    fit = qstkit.reconstruct(channels.sample_counts(channel, 50_000, 0))
    assert fit.goodness.ok and fit.to_qiskit().is_cptp() and fit.to_qiskit().dim == channel.dim
    assert compute_infidelity(fit, channel) < 0.01 and fit.fidelity(channel).high > 0.99


@pytest.mark.parametrize(("damping", "limit", "rank"), [(0, 0.033 / 100, 1), (0.02, 0.065 / 5, 4)])
def test_three_qubit_choi_infidelity(damping, limit, rank):
    # The limits are the infidelities of Qiskit Experiments' fit over the benchmark's targets.
    unitary, channel = channels.create_noisy_gate(3, 1, damping)
    fit = qstkit.reconstruct(channels.sample_counts(channel, 1000, 0))
    assert compute_infidelity(fit, channel) < limit and fit.rank == rank
    assert (
        abs(fit.fitted_fidelity(unitary) - quantum_info.process_fidelity(channel, unitary)) < 0.01
    )


@pytest.mark.parametrize(("n", "row_count", "letters"), [(4, None, "01+r"), (5, 1500, "01+-rl")])
def test_larger_processes(n, row_count, letters):
    unitary = quantum_info.random_unitary(2**n, seed=2)
    channel = Kraus(unitary).compose(channels.create_damping(0.1), [1])
    labels = (
        channels.list_pairs(n, n, letters)
        if row_count is None
        else [
            "".join(rng.choice(list(letters), n)) + "|" + "".join(rng.choice(list("XYZ"), n))
            for rng in map(np.random.default_rng, range(row_count))
        ]
    )
    fit = qstkit.reconstruct(channels.sample_counts(channel, 500, 0, labels))
    estimate, truth = fit.fidelity(unitary), (1 + 0.9**0.5) ** 2 / 4
    assert abs(estimate.value - truth) < 3 * estimate.error < 0.02 and fit.goodness.ok
    assert abs(fit.fitted_fidelity(unitary) - truth) < 0.01 and fit.rank == 2


@pytest.mark.parametrize("has_trials", [True, False])
def test_lossy_data_get_a_trace_non_increasing_fit(has_trials):
    channel = examples.PROCESSES["lossy process"]
    data = channels.sample_counts(channel, 10**5, 0)
    fit = qstkit.reconstruct(data if has_trials else data.with_loss())
    best = 1 if has_trials else 1 - 0.4 / 3
    assert np.abs(fit.choi_matrix() * best - Choi(channel).data).max() < 0.015 and fit.goodness.ok
    assert "trace non-increasing" in fit.summary() and not fit.to_qiskit().is_tp()
    if has_trials:
        assert fit.estimate_success_probability().value == pytest.approx(1 - 0.8 / 3, abs=0.003)


def test_loss_that_is_not_declared_is_diagnosed():
    polarizer = Kraus(quantum_info.random_unitary(2, seed=1).data @ np.diag([1, 0.5]))
    lossy = channels.sample_counts(polarizer, 10**4, 0, channels.list_pairs(1, 1, "01+-rl"))
    assert (
        "with_loss()" in qstkit.reconstruct(ProcessCounts.from_dict(lossy.to_dict())).goodness.cause
    )
    assert qstkit.reconstruct(lossy).fidelity(polarizer).low > 0.98


def test_each_form_of_a_target_gives_the_same_fidelity():
    circuit = QuantumCircuit(2)
    circuit.cx(0, 1)
    fit, operator = fit_gate(), Operator(circuit)
    forms = [circuit, CXGate(), "cx", operator, operator.data, [operator.data], Choi(operator).data]
    forms += [cls(circuit) for cls in (quantum_info.Clifford, quantum_info.PTM, quantum_info.Chi)]
    expected = quantum_info.process_fidelity(fit.to_qiskit(), operator)
    assert [fit.fitted_fidelity(form) for form in forms] == pytest.approx([expected] * len(forms))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (None, "a target must be given"),
        (np.eye(2), r"shape \(4, 4\)"),
        (2 * np.eye(4), "scale the trace"),
        ("ccx", "maps 3 to 3 qubits"),
        ("rzz", "takes 1 angles"),
        ("bell", "must be one of"),
        (quantum_info.Statevector([1, 0, 0, 0]).data, "must be a circuit"),
        (quantum_info.Statevector([1, 0, 0, 0]), "must be a process, got a Statevector"),
    ],
)
def test_invalid_targets(target, message):
    with pytest.raises(DataError, match=message):
        fit_gate().fidelity(target)


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        (lambda label: label[0] != "r", "inputs of qubit 1, '0', '1', '\\+', do not span.*'r'"),
        (lambda label: label[:2] not in ("+r", "10"), "add the inputs '10', '\\+r'"),
        (lambda label: label[4] != "Y", "output qubit 0 is never measured in Y"),
        (lambda label: label[0] == label[1] and label[3] == label[4], "fit equally well"),
    ],
)
def test_data_that_do_not_determine_the_process(keep, message):
    labels = list(filter(keep, channels.list_pairs(2, 2)))
    with pytest.raises(UnderdeterminedError, match=message):
        qstkit.reconstruct(channels.sample_counts(Operator(CXGate()), 1000, 0, labels))


def test_unsupported_solver_and_rank():
    for solver, message in (solvers.LocalSFGD(), "got LocalSFGD"), (solvers.Auto(17), "Kraus rank"):
        with pytest.raises(DataError, match=message):
            qstkit.reconstruct(fit_gate().data, solver)


def test_only_the_fidelity_among_the_estimates_of_a_state_applies():
    assert qstkit.estimate_fidelity(fit_gate().data, UNITARY) == fit_gate().fidelity(UNITARY)
    with pytest.raises(DataError, match="got a process"):
        qstkit.estimate_expectations(fit_gate().data, "ZZ")


def test_published_teleportation():
    directory = get_published_data_directory() / "ibm_teleport1"
    contents = (
        json.loads((directory / f"{n}.json").read_text()) for n in ("counts", "preparations")
    )
    data = ProcessCounts.from_dict(*contents).with_readout([[[0.972, 0.093], [0.028, 0.907]]])
    values = qstkit.reconstruct(data).to_dict(np.eye(2))
    assert values["raw_fidelity"]["value"] == pytest.approx(0.7785, abs=5e-5)
    assert values["fidelity"]["value"] == pytest.approx(0.8512, abs=5e-5)


def test_published_data_with_a_wrong_sign_of_y():
    path = get_published_data_directory() / "kwiat_process1" / "counts.json"
    goodness = qstkit.reconstruct(ProcessCounts.from_dict(json.loads(path.read_text()))).goodness
    assert goodness.ok is False and "wrong sign of Y" in goodness.cause


def test_wrong_sign_of_y_on_one_qubit_is_named():
    prepared = [channels.STATES, channels.STATES | {"r": channels.STATES["l"]}]
    data = channels.sample_counts(
        channels.create_damping(0.1).tensor(np.eye(2)), 1000, 0, prepared=prepared
    )
    assert "wrong sign of Y on qubit 1" in qstkit.reconstruct(data).goodness.cause


@pytest.mark.parametrize("suffix", [".json", ".h5"])
def test_saved_fit_gives_the_same_summary(suffix, tmp_path):
    (fit := fit_gate()).save(path := tmp_path / f"fit{suffix}")
    assert qstkit.load(path).summary(UNITARY) == fit.summary(UNITARY)
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).choi_matrix(), fit.choi_matrix())
    assert json.loads(json.dumps(fit.to_dict(UNITARY)))["rotations"][0]["pauli"] == "YI"


def test_interrupted_fit_resumes_from_its_checkpoint(tmp_path):
    def interrupt_at_rank_2(stage, step):
        if (stage, step) == ("Kraus rank 2", 3):
            raise KeyboardInterrupt

    data, path = fit_gate().data, tmp_path / "checkpoint.h5"
    with pytest.raises(KeyboardInterrupt):
        qstkit.reconstruct(
            data, progress=interrupt_at_rank_2, checkpoint=path, checkpoint_seconds=0
        )
    fit = qstkit.reconstruct(data, checkpoint=path)
    assert "Resumed from a checkpoint." in fit.notes and fit.fitted_fidelity(fit_gate()) > 0.995
    with pytest.raises(DataError, match="data fingerprint"):
        qstkit.reconstruct(data.with_preparation(0.03), checkpoint=path)


def test_report_and_chi_plot(tmp_path):
    (fit := fit_gate()).report(tmp_path / "report.html", UNITARY)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Process tomography of 2 qubits" in page and "Raw fidelity" in page
    assert page.count("<figure>") == 6
    real, imag = (axes.images[0].get_array() for axes in plots.figure(fit, "chi").axes[:2])
    np.testing.assert_allclose(
        real + 1j * imag, quantum_info.Chi(fit.to_qiskit()).data / 4, atol=1e-9
    )


@pytest.mark.parametrize("target", [None, CHANNEL, np.diag([1, 1, 1, 0.5])])
def test_report_without_a_unitary_target_has_no_error_plot(target, tmp_path):
    fit_gate().report(tmp_path / "report.html", target)
    assert (tmp_path / "report.html").read_text("utf-8").count("<figure>") == 5


def test_report_of_a_lossy_map_between_unequal_sizes(tmp_path):
    fit = qstkit.reconstruct(examples.create_dataset("lossy process"))
    fit.report(tmp_path / "report.html")
    assert "Process tomography of 1 to 2 qubits" in (tmp_path / "report.html").read_text("utf-8")


@needs_mpi
def test_mpi_ranks_give_the_serial_fit(tmp_path):
    data = fit_gate().data
    data.save(tmp_path / "data.h5")
    script = """if True:
        import qstkit
        from mpi4py.MPI import COMM_WORLD as comm
        data = qstkit.load("data.h5")
        part = data.take(slice(comm.rank, 130, 2))
        for name, arguments in ("copies", [data]), ("parts", [part, qstkit.solvers.MiFGD()]):
            fit = qstkit.reconstruct(*arguments, comm=comm)
            comm.rank or fit.save(name + ".h5")
    """
    result = run_under_mpi(2, "-c", script, directory=tmp_path)
    assert result.returncode == 0, result.stderr
    assert qstkit.load(tmp_path / "copies.h5").fitted_fidelity(fit_gate()) > 0.9999
    serial = qstkit.reconstruct(data.take(slice(130)), solvers.MiFGD())
    assert qstkit.load(tmp_path / "parts.h5").fitted_fidelity(serial) > 0.999
