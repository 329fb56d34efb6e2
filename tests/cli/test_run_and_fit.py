import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import rich.progress  # noqa: F401  (so that the timed test does not wait for its import)
from click.testing import CliRunner
from qiskit.quantum_info import Statevector

import qstkit
from qstkit import circuits
from qstkit.analysis import plots
from qstkit.analysis.direct.values import PLOT_CAPTIONS
from qstkit.cli import fitting_options, main
from qstkit.cli.terminal import create_progress_bar
from tests.support import dense, fake_service
from tests.support.fake_service import ibm as ibm

STATE = dense.create_random_factor(2, 1, seed=4)[:, 0]
RHO = 0.8 * np.outer(STATE, STATE.conj()) + 0.05 * np.eye(4)
QASM = 'OPENQASM 2.0; include "qelib1.inc"; qreg q[3]; x q[0]; h q[2];'


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counts.json").write_text(json.dumps(dense.sample_counts(RHO, 20_000, seed=0).to_dict()))
    Path("values.json").write_text('{"X": 0.3, "Y": 0.2, "Z": 0.5}')
    Path("c.qasm").write_text(QASM)
    np.save("target.npy", STATE)


def invoke_command(line, stdin=None):
    return CliRunner().invoke(main, shlex.split(line), input=stdin, catch_exceptions=False)


def invoke_for_json(line):
    result = invoke_command(f"{line} --json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_run_prints_a_summary_with_the_fidelity():
    result = invoke_command("run ghz --qubits 2")
    assert result.exit_code == 0
    assert "Fidelity" in result.stdout and "2 qubits" in result.stdout


def test_a_seeded_run_repeats_and_its_counts_carry_the_circuit():
    first = invoke_for_json("run random --qubits 3 --seed 5 --save a.h5 --out a.npy")
    assert {"qubits", "rank", "floor", "converged", "seconds", "fitted_fidelity"} <= first.keys()
    state = Statevector(circuits.random(3, seed=5)).data
    assert (state.conj() @ np.load("a.npy") @ state).real > 0.99
    for line in ("run random --seed 5", "fit a.h5 --seed 5", "fit a.h5 --seed 5 --target random"):
        assert invoke_for_json(line)["fidelity"] == first["fidelity"]


@pytest.mark.parametrize(
    ("options", "settings"),
    [("--settings all", 27), ("--settings 20", 20), ("--paulis 1", 27), ("--measure 1", 3)],
)
def test_run_measures_the_requested_settings(options, settings):
    invoke_for_json(f"run w {options} --shots 300 --seed 1 --save a.json")
    assert qstkit.load("a.json").shots.tolist() == [300] * settings


def test_part_of_a_circuit_in_a_file():
    invoke_for_json("run c.qasm --measure 0,2 --seed 0 --out fit.npz")
    saved, expected = np.load("fit.npz"), np.kron(np.full((2, 2), 0.5), np.diag([0, 1]))
    assert saved["density_matrix"] == pytest.approx(expected, abs=0.04)
    rebuilt = saved["factor"] @ saved["factor"].conj().T + saved["floor"] * np.eye(4) / 4
    assert rebuilt == pytest.approx(saved["density_matrix"])


def test_a_circuit_on_physical_qubits_has_only_those_that_it_uses():
    Path("p.qasm").write_text('OPENQASM 3; include "stdgates.inc"; h $16; cx $16, $17;')
    assert invoke_for_json("run p.qasm --qubits 2 --settings all")["qubits"] == 2


def test_mitigation_on_a_fake_backend():
    line = "run ghz --qubits 2 --backend fake_vigo --layout 0,1 --shots 4000 --seed 0"
    raw, corrected = invoke_for_json(f"{line} --no-mitigate"), invoke_for_json(line)
    assert raw["physical_qubits"] == [0, 1]
    assert raw["fidelity"]["high"] < 0.87 and corrected["fidelity"]["low"] > 0.94


def test_run_on_hardware_requires_confirmation(ibm, monkeypatch):
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: ibm.service)
    line = f"run ghz --qubits 2 --backend {fake_service.BACKEND}"
    assert invoke_command(line, "n\n").exit_code == 1 and not ibm.jobs
    assert invoke_for_json(f"{line} --yes")["backend"] == fake_service.BACKEND


@pytest.mark.parametrize("solver", ["auto", "mifgd", "mle --rank 2", "linear"])
def test_fit_with_each_solver(solver):
    values = invoke_for_json(f"fit counts.json --target target.npy --solver {solver}")
    assert values["fidelity"]["value"] == pytest.approx(0.85, abs=0.01)
    assert values["fitted_fidelity"] == pytest.approx(0.85, abs=0.01)


def test_fit_with_readout_and_qubit_0_on_the_left():
    matrices = dense.create_readout_matrices(2)
    counts = dense.sample_counts(RHO, 20_000, seed=0, readout=matrices).to_dict()
    rows = [f"{s[::-1]},{o[::-1]},{c}\n" for s in counts for o, c in counts[s].items()]
    Path("left.csv").write_text("setting,outcome,count\n" + "".join(rows))
    Path("readout.json").write_text(json.dumps(matrices.tolist()))
    values = invoke_for_json(
        "fit left.csv --qubit-order left --readout readout.json --target target.npy"
    )
    assert values["fidelity"]["value"] == pytest.approx(0.85, abs=0.01)


def test_saved_fit_is_printed_or_refitted():
    first = invoke_for_json("fit counts.json --solver mle --rank 3 --out fit.json")
    assert "fidelity" not in first
    assert invoke_for_json("fit fit.json") == first
    assert invoke_for_json("fit fit.json --rank 1")["rank"] == 1
    assert invoke_for_json("fit counts.json --target fit.json")["fitted_fidelity"] > 0.999


def test_a_report_and_a_figure():
    invoke_for_json("fit counts.json --report 'a b.html' --plot a.pdf --kind spectrum")
    assert "qstkit fit counts.json --report" in Path("a b.html").read_text(encoding="utf-8")
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")
    assert {*plots.figures.CHAIN_KINDS, *plots.PROCESS_KINDS, *PLOT_CAPTIONS} == set(
        fitting_options._PLOTS
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run gzh", "ghz-minus"),
        ("run missing.qasm", "missing.qasm"),
        ("run ghz --qubits 0", "--qubits"),
        ("run ghz --rank 9", "between 1 and 8"),
        ("run ghz --settings some", "--settings"),
        ("run ghz --settings 4 --paulis 0.5", "not both"),
        ("run ghz --paulis 2", "fraction"),
        ("run ghz --backend quito", "fake_NAME"),
        ("run ghz --backend fake_nowhere", "fake_vigo"),
        ("run c.qasm --qubits 2", "--measure"),
        ("run ghz --save no/a.json", "does not exist"),
        ("run ghz --save a.json --out a.json", "already"),
        ("run ghz --report a.txt", ".html"),
        ("fit missing.json", "no such file"),
        ("fit c.qasm", "qstkit run"),
        ("fit counts.json --out counts.json", "already"),
        ("fit counts.json --target c.qasm", "3 qubits"),
        ("fit counts.json --target random", "carry"),
        ("fit counts.json --solver linear --rank 1", "no rank"),
        ("fit counts.json --kind city", "--plot"),
        ("fit values.json --readout counts.json", "counts by setting"),
    ],
)
def test_invalid_input_exits_2_before_any_work(line, message, monkeypatch):
    for name in ("measure", "reconstruct"):
        monkeypatch.setattr(qstkit, name, lambda *_, **__: pytest.fail("work began"))
    before = set(Path().iterdir())
    result = invoke_command(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert set(Path().iterdir()) == before


def test_control_characters_from_a_file_are_replaced():
    origin = qstkit.measurements.Origin(notes=("\x1b]0;title\x07[bold]",))
    counts = qstkit.load("counts.json")
    qstkit.Counts(counts.settings, counts.table, origin=origin).save("a.json")
    assert "?]0;title?[bold]" in invoke_command("fit a.json").stdout


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_help_loads_no_numerical_library():
    code = (
        "import sys, qstkit.cli; qstkit.cli.main(['--help'], standalone_mode=False);"
        "print({'numpy', 'qiskit', 'numba', 'matplotlib'} & set(sys.modules))"
    )
    assert run_python(code).endswith("set()\n")


def test_stored_data_fit_and_report_without_qiskit():
    qstkit.measure(circuits.ghz(2), seed=0).save("a.json")
    code = "import sys; sys.modules['qiskit'] = None; import qstkit.cli; qstkit.cli.main()"
    assert "cannot serve as the target" in run_python(code, "fit", "a.json", "--report", "a.html")
    assert Path("a.html").exists()


def test_progress_goes_to_standard_error_unless_quiet(capsys, monkeypatch):
    monkeypatch.setattr("qstkit.progress._START_DELAY_SECONDS", 0.05)
    for quiet in (False, True):
        with create_progress_bar("Fitting", quiet) as progress_bar:
            progress_bar("rank 2", 1200)
            time.sleep(0.5)
        captured = capsys.readouterr()
        assert not captured.out and ("Fitting" in captured.err) != quiet


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_ends_a_fit_inside_compiled_code_and_damages_no_file():
    code = (
        "import signal, qstkit, qstkit.cli; signal.signal(2, signal.default_int_handler)\n"
        "qstkit.reconstruct = lambda *a, **k: [print(flush=True), sum(range(10**13))]\n"
        "qstkit.cli.main()"
    )
    Path("fit.json").write_text("old")
    before = set(Path().iterdir())
    command = [sys.executable, "-c", code, "fit", "counts.json", "--out", "fit.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"Traceback" not in process.communicate(timeout=20)[1]
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT
    assert set(Path().iterdir()) == before and Path("fit.json").read_text() == "old"
