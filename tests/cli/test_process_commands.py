"""Process tomography from the command line."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from qiskit.quantum_info import process_fidelity

import qstkit
from qstkit.cli import main
from tests.support import channels, dense

BELL_LAYER = 'OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; s q[1]; h q[0]; cx q[0],q[1];'


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("gate.qasm").write_text(BELL_LAYER)


def invoke_for_json(command):
    result = CliRunner().invoke(main, [*shlex.split(command), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_run_saves_what_fit_reads():
    command = "run gate.qasm --process --inputs 6 --seed 1 --save c.h5 --out choi.npy"
    values = invoke_for_json(f"{command} --plot a.png --kind errors")
    assert values["fidelity"]["low"] > 0.995 and values["data"].startswith("324 of 324")
    assert invoke_for_json("fit c.h5 --seed 1")["fidelity"] == values["fidelity"]
    assert invoke_for_json("fit c.h5 --target cx --solver mifgd")["fidelity"]["high"] < 0.5
    assert np.load("choi.npy").trace() == pytest.approx(4) and Path("a.png").exists()


def test_named_gate_on_a_device_through_plan_submit_and_collect():
    options = "'rx(pi/3)' --process --backend fake_vigo --passes 2"
    assert invoke_for_json(f"plan {options}")["points"] == 8
    for _ in range(2):
        invoke_for_json(f"submit {options} --record run.json")
    invoke_for_json("collect run.json --save c.json")
    values = invoke_for_json("fit c.json --target 'rx(1.0472)'")
    assert values["preparation_corrected"] and values["fitted_fidelity"] > 0.95


def test_direct_fidelity():
    assert invoke_for_json("run gate.qasm --process --direct")["fidelity"]["value"] == 1


def test_fit_applies_a_reference_and_a_matrix_target():
    unitary, channel = channels.create_noisy_gate(1, 0, 0.1)
    for name, process in ("counts", channel), ("reference", np.eye(2)):
        data = channels.sample_counts(process, 10**5, 0, readout=dense.create_readout_matrices(1))
        Path(f"{name}.json").write_text(json.dumps(data.to_dict()))
    np.save("gate.npy", unitary.data)
    values = invoke_for_json(
        "fit counts.json --reference reference.json --target gate.npy --out f.h5"
    )
    assert values["fidelity"]["value"] == pytest.approx(
        process_fidelity(channel, unitary), abs=0.006
    )
    assert invoke_for_json("fit counts.json --lossy --target f.h5")["trace_preserving"] is False
    assert qstkit.load("f.h5").data.reference is not None


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run ghz --inputs 6", "--inputs requires --process"),
        ("run ghz --process", "a gate's name must be one of"),
        ("run cx --process --kind city --plot a.png", "kind must be one of 'ptm'"),
        ("run cx --process --solver local-sfgd", "for process counts"),
        ("plan cx --process --precision 0.01", "--precision does not apply"),
    ],
)
def test_invalid_commands(command, message):
    result = CliRunner().invoke(main, shlex.split(command))
    assert result.exit_code != 0 and message in result.output
