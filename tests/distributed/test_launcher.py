import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import qstkit
from qstkit.cli import main
from tests.support.mpi import needs_mpi

QSTKIT = "-m", "qstkit"


@needs_mpi
@pytest.mark.parametrize(("ranks", "held"), [(1, [27]), (4, [6, 7, 7, 7])])
def test_rank_0_alone_prints_and_writes_the_serial_result(launch, files, tmp_path, ranks, held):
    arguments = [
        "fit",
        str(files / "three.h5"),
        "--solver",
        "local-sfgd",
        "--target",
        "w",
        "--json",
    ]

    result = launch(ranks, *QSTKIT, *arguments, "--out", "fit.h5")

    shared, serial = (
        json.loads(result.stdout),
        json.loads(CliRunner().invoke(main, arguments).stdout),
    )
    assert shared["measurements_per_rank"] == held and "measurements_per_rank" not in serial
    for key in "rank", "floor", "iterations", "fidelity", "fitted_fidelity":
        assert shared[key] == pytest.approx(serial[key], abs=1e-8)
    assert [path.name for path in tmp_path.iterdir()] == ["fit.h5"]
    assert len(qstkit.load(tmp_path / "fit.h5").data) == 27


@needs_mpi
def test_each_rank_reads_its_own_file(launch, files, tmp_path):
    counts = qstkit.load(files / "three.h5")
    for rank in 0, 1:
        counts.take(slice(rank, None, 2)).save(tmp_path / f"part{rank}.json")

    result = launch(2, *QSTKIT, "fit", "part{rank}.json", "--out", "state.npy")

    assert result.stdout.count("27 of 27 settings") == 1
    expected = qstkit.reconstruct(counts).density_matrix()
    np.testing.assert_allclose(np.load(tmp_path / "state.npy"), expected, atol=1e-9)

    (tmp_path / "part2.json").write_text("{")
    result = launch(3, *QSTKIT, "fit", "part{rank}.json", "--quiet")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and line.startswith("Error on rank 2 of 3: part2.json: line 1")


def test_a_file_that_no_rank_would_read_is_an_error(files, tmp_path):
    for rank in 0, 1:
        qstkit.load(files / "three.h5").save(tmp_path / f"part{rank}.json")
    result = CliRunner().invoke(main, ["fit", str(tmp_path / "part{rank}.json")])
    assert result.exit_code == 2 and "no rank would read" in result.stderr


@needs_mpi
def test_run_measures_only_on_rank_0(launch):
    result = launch(2, *QSTKIT, "run", "w", "--qubits", "2", "--shots", "100", "--json")
    assert json.loads(result.stdout)["data"] == "9 of 9 settings, 900 shots"


@needs_mpi
@pytest.mark.parametrize(
    ("option", "message"),
    [("--quiet", "more ranks (2) than measurements (1)"), ("--wrong", "No such option")],
)
def test_invalid_input_gives_one_line(launch, files, option, message):
    result = launch(2, *QSTKIT, "fit", files / "tiny.h5", option)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "") and message in line


@needs_mpi
def test_without_mpi4py_one_line_names_the_extra(launch, files, tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ImportError")
    result = launch(2, *QSTKIT, "fit", files / "three.h5")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and "pip install '.[mpi]'" in line


def test_only_rank_0_submits_jobs():
    env = {"PMI_RANK": "1", "PMI_SIZE": "2"}
    result = CliRunner().invoke(main, ["submit", "--help"], env=env)
    assert (result.exit_code, result.output) == (0, "")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudoterminal")
@pytest.mark.parametrize(("option", "expected"), [("-i", "None"), ("+m", "(0, 4)")])
def test_a_command_of_sruns_interactive_shell_is_not_a_launch(option, expected):
    code = "from qstkit.cli.launcher import detect_rank_and_size as f; print('result', f())"
    variables = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1 SLURM_TASK_PID=$$"
    script = f"{variables} {shlex.join([sys.executable, '-c', code])}; true"
    spawn = "import pty, sys; pty.spawn(sys.argv[1:])"
    command = [sys.executable, "-c", spawn, "bash", "--norc", option, "-c", script]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    assert f"result {expected}" in result.stdout.decode()


def test_a_single_slurm_task_needs_no_mpi(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    arguments = ["fit", str(files / "three.h5")]
    for tasks, status in ("1", 0), ("2", 2):
        env = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": tasks}
        assert CliRunner().invoke(main, arguments, env=env).exit_code == status
