"""``qstkit fit`` on data that determine a fidelity, or bounds on it, but no state."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from qstkit import Counts, circuits, measurements
from qstkit.cli import main
from tests.support import shots
from tests.support.paths import FIXTURES


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FIXTURES / "direct/two_setting_bound.json", "cluster.json")


def run_fit(*arguments):
    return CliRunner().invoke(main, ["fit", *arguments], catch_exceptions=False)


def test_bounds_are_printed_where_no_state_is_determined():
    result = run_fit("cluster.json", "--target", "cluster", "--table", "table.csv")
    assert (
        "Fidelity         between 0.7" in result.stdout and "No state was fitted" in result.stdout
    )
    assert "genuine multipartite" in result.stdout and "nan,0.7" in Path("table.csv").read_text()


@pytest.mark.parametrize("options", [[], ["--target", "cluster", "--solver", "mle"]])
def test_without_a_target_or_with_a_solver_the_error_remains(options):
    result = run_fit("cluster.json", *options)
    assert result.exit_code != 0 and "do not determine the state" in result.stderr


def test_a_fidelity_design_of_156_qubits():
    circuit, expected = shots.create_noisy_ghz(156, 0.001)
    design = measurements.design_fidelity_settings(circuits.ghz(156), 20, seed=0)
    bits = shots.sample_clifford_bits(circuit, design, 200, np.random.default_rng(0))
    Counts.from_shots(design, bits).save("ghz.h5")
    result = run_fit("ghz.h5", "--json", "--report", "a.html", "--plot", "a.png", "--out", "a.json")
    values = json.loads(result.stdout)
    assert abs(values["fidelity"]["value"] - expected) < 3 * values["fidelity"]["error"] < 0.03
    assert values["target"]["name"].startswith("that of the design")
    assert "<img" in Path("a.html").read_text() and Path("a.png").stat().st_size > 1000
    again = json.loads(run_fit("a.json", "--target", "ghz", "--json").stdout)
    assert again["fidelity"] == values["fidelity"]


def test_run_prints_bounds_for_settings_that_determine_no_state():
    command = "run cluster --qubits 4 --settings XZXZ,ZXZX --backend fake_vigo --seed 1"
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 0 and "No state was fitted" in result.stdout
    assert "Fidelity         between 0.8" in result.stdout
