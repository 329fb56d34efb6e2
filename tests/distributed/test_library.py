import json
from pathlib import Path

import numpy as np
import pytest

import qstkit
from qstkit import storage
from tests.support.mpi import needs_mpi

pytestmark = needs_mpi
SCRIPT = Path(__file__).with_name("rank_scenarios.py")


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.slow
def test_distributed_fits_equal_serial_ones(launch, files, ranks, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # so that the ranks must share the cores
    result = launch(ranks, SCRIPT, "run_passing_scenarios", files)
    assert (result.returncode, result.stdout) == (0, "passed\n"), result.stderr


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("overlap", 2, "is listed by more than one rank"),
        (
            "qubits",
            2,
            "rank 1 of 2: this rank holds counts on 4 qubits, but rank 0 holds counts on 3",
        ),
        ("divergence", 1, "in client 0 on rank 0"),
    ],
)
def test_error_aborts_all_ranks_with_one_line(launch, files, fault, status, message):
    result = launch(2, SCRIPT, "run_failing_scenario", files, fault)
    lines = [line for line in result.stderr.splitlines() if "Compiling kernels" not in line]
    assert len(lines) == 1, result.stderr
    assert result.returncode == status and message in result.stderr


@pytest.mark.slow
def test_killed_fit_resumes_on_another_number_of_ranks(launch, files, tmp_path):
    assert launch(2, SCRIPT, "kill_last_rank_in_stage", files, "rank 2").returncode != 0
    runs = storage.read_record(tmp_path / "fit.h5")[1]["runs"]
    last = runs[str(len(runs) - 1)]
    assert (last["stage"], last["finished"]) == ("rank 2", False)

    options = "--checkpoint", "fit.h5", "--out", "state.npy", "--json"
    result = launch(3, "-m", "qstkit", "fit", files / "counts.h5", *options)

    assert "Resumed from a checkpoint." in json.loads(result.stdout)["notes"]
    uninterrupted = qstkit.reconstruct(qstkit.load(files / "counts.h5"))
    assert np.linalg.norm(np.load(tmp_path / "state.npy") - uninterrupted.density_matrix()) < 1e-3
