from pathlib import Path

import pytest

from tests.support.mpi import needs_mpi

pytestmark = needs_mpi
SCRIPT = Path(__file__).with_name("estimate_scenarios.py")


@pytest.mark.slow
@pytest.mark.parametrize(("scenario", "ranks"), [("check_counts", 2), ("check_values", 2)])
def test_estimates_on_partitioned_data_equal_serial_ones(launch, files, scenario, ranks):
    result = launch(ranks, SCRIPT, scenario, files)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("ending", ["exit", "barrier", "finalize"])
def test_rank_0_estimates_while_the_other_ranks_wait_or_end(launch, files, ending):
    result = launch(2, SCRIPT, "estimate_after_other_ranks_end", files, ending)
    errors = [line for line in result.stderr.splitlines() if "Compiling kernels" not in line]
    assert (result.returncode, result.stdout, errors) == (0, "0.8\n", [])
