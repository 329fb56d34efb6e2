import sys
from pathlib import Path

import pytest

from qstkit.solvers.core import mpi
from tests.support.mpi import needs_mpi, run_under_mpi


def launch_scenario(ranks, *arguments):
    return run_under_mpi(ranks, Path(__file__).with_name("ranks.py"), *arguments)


@needs_mpi
@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_distributed_runs_equal_serial_ones(ranks):
    result = launch_scenario(ranks, "run_all_checks")
    assert (result.returncode, result.stdout, result.stderr) == (0, "passed\n", "")


@needs_mpi
@pytest.mark.parametrize(
    ("ranks", "kind", "fault", "status", "message"),
    [
        (4, "minimize", "error", 2, "Error on rank 3 of 4: the third gradient failed"),
        (2, "asynchronous", "error", 2, "Error on rank 1 of 2: the third gradient failed"),
        (4, "federate", "everywhere", 2, " of 4: the third gradient failed"),
        (2, "minimize", "nan", 1, "diverged at step 3: x contains NaN on rank 1"),
        (2, "federate", "nan", 1, "diverged at step 3: x contains NaN in client 1 on rank 1"),
        (4, "asynchronous", "nan", 1, "x contains NaN on rank 3"),
    ],
)
def test_a_failure_aborts_all_ranks_with_one_line(ranks, kind, fault, status, message):
    result = launch_scenario(ranks, "inject_fault", kind, fault)
    assert (result.returncode, result.stdout) == (status, "")
    (line,) = result.stderr.splitlines()
    assert line.endswith(message)


@needs_mpi
def test_an_unexpected_error_keeps_its_traceback():
    result = launch_scenario(2, "inject_fault", "federate", "bug")
    assert result.returncode == 1
    assert (
        result.stderr.startswith("Error on rank 1 of 2: KeyError") and "ranks.py" in result.stderr
    )


@needs_mpi
def test_a_killed_rank_ends_the_job():
    assert launch_scenario(2, "inject_fault", "federate", "kill").returncode != 0


@needs_mpi
def test_more_ranks_than_clients_is_an_error():
    result = launch_scenario(2, "pass_too_few_clients")
    assert result.returncode == 2 and "at least one for each of the 2 ranks" in result.stderr


@needs_mpi
def test_lists_of_each_ranks_own_clients_are_rejected():
    result = launch_scenario(2, "pass_different_lists")
    assert result.returncode == 2 and "the ranks list different clients" in result.stderr


@needs_mpi
@pytest.mark.parametrize("ranks", [2, 3])
def test_long_messages_travel_in_segments(ranks):
    result = launch_scenario(ranks, "check_segmented_messages")
    assert (result.returncode, result.stderr) == (0, "")


def test_without_mpi4py_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(ImportError, match=r"\.\[mpi\]"):
        mpi.world()
