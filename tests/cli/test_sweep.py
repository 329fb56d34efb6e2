import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import qstkit
from qstkit.cli import main

HEADER = 'OPENQASM 3.0; include "stdgates.inc";'
SOURCES = {
    "pair.qasm": "input float theta; qubit[2] q; ry(theta) q[0]; cx q[0], q[1];",
    "herald.qasm": "qubit[2] q; bit[1] c; ry(1.0) q[0]; cx q[0], q[1]; c[0] = measure q[1];",
}
SWEEP = "pair.qasm --parameter theta=0:1.5:3 --seed 1"


@pytest.fixture(autouse=True)
def write_circuits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in SOURCES.items():
        Path(name).write_text(HEADER + source)


def run_json(command):
    result = CliRunner().invoke(main, [*command.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_sweep_tabulates_saves_and_reopens():
    points = run_json(f"sweep {SWEEP} --entropy 0 --save s.h5 --table t.tex --plot p.pdf")["points"]
    assert [point["parameters"] for point in points] == [{"theta": t} for t in (0, 0.75, 1.5)]
    expected = -np.log2(1 - np.sin([0, 0.75, 1.5]) ** 2 / 2)
    assert np.allclose([point["entropy 0"]["value"] for point in points], expected, atol=0.04)
    assert run_json("sweep s.h5 --entropy 0")["points"] == points
    assert "theta" in Path("t.tex").read_text() and Path("p.pdf").exists()


def test_a_sweep_goes_through_plan_submit_and_collect():
    assert run_json(f"plan {SWEEP}")["settings"] == 27
    run_json(f"submit {SWEEP} --record run.json")
    assert run_json("collect run.json --save s.json")["members"] == 3
    assert qstkit.load("s.json").parameter_values["theta"].tolist() == [0, 0.75, 1.5]
    result = CliRunner().invoke(main, "fit s.json --json --out fit{sample}.json")
    assert [json.loads(line)["sample"] for line in result.stdout.splitlines()] == ["0", "1", "2"]


def test_lists_and_subsystems():
    assert len(run_json("sweep ghz --qubits 2 --append herald.qasm")["points"]) == 2
    points = run_json("sweep ghz --qubits 3 --subsystems 0,2/1 --seed 0")["points"]
    assert [point["purity"]["value"] for point in points] == pytest.approx([0.5, 0.5], abs=0.02)


def test_postselection_when_measuring_and_afterwards():
    first = run_json("run herald.qasm --measure 0 --postselect 0=1 --seed 0 --save c.json")
    second = run_json("fit c.json --postselect 0=0")
    assert first["fidelity"]["value"] > 0.99 and second["fidelity"]["value"] > 0.99
    assert first["acceptance_rate"] == pytest.approx(np.sin(0.5) ** 2, abs=0.025)
    assert first["acceptance_rate"] + second["acceptance_rate"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sweep ghz", "needs --parameter"),
        ("sweep pair.qasm --parameter theta=0:1", "NAME=START:STOP:COUNT"),
        ("sweep pair.qasm --parameter phi=1,2", "must have the keys ['theta']"),
        ("sweep ghz --subsystems 0,a", "--subsystems must list qubits"),
        ("run herald.qasm --postselect c0", "--postselect must be"),
    ],
)
def test_invalid_options_exit_with_status_2(command, message):
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 2 and message in result.stderr
