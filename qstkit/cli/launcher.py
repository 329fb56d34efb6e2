"""Detection of ``mpiexec`` and ``srun``. No other module of qstkit detects a launcher."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

import click

from qstkit.errors import DataError

# The variables for the rank and the number of ranks: Open MPI's, MPICH's and Intel's, and Slurm's.
_ENVIRONMENT_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def detect_rank_and_size() -> tuple[int, int] | None:
    """Return the rank and the number of ranks, if a launcher started this process."""
    if _is_command_of_srun_shell():
        return None
    # Slurm runs a serial job as a step with one task.
    if os.environ.get("SLURM_STEP_NUM_TASKS") == "1" and not any(
        int(os.environ.get(size, 1)) > 1 for _, size in _ENVIRONMENT_VARIABLES
    ):
        return None
    for rank, size in _ENVIRONMENT_VARIABLES:
        if rank in os.environ and size in os.environ:
            return int(os.environ[rank]), int(os.environ[size])
    return None


def _is_command_of_srun_shell() -> bool:
    """Return whether the interactive shell of ``srun --pty`` started this process, on its own.

    Such a command inherits the step's variables, but job control gives it its own process group.
    The tasks of a step that the shell starts inherit ``SLURM_PTY_PORT`` too, but have no terminal.
    """
    variables = os.environ
    is_under_mpiexec = "OMPI_COMM_WORLD_RANK" in variables or "MPI_LOCALRANKID" in variables
    if is_under_mpiexec or not {"SLURM_PTY_PORT", "SLURM_TASK_PID"} <= variables.keys():
        return False
    import psutil

    has_terminal = psutil.Process().terminal() is not None
    return has_terminal and os.getpgrp() != int(variables["SLURM_TASK_PID"])


def is_root_rank() -> bool:
    """Return whether this process is rank 0, which prints and writes, or has no launcher."""
    return (rank_and_size := detect_rank_and_size()) is None or rank_and_size[0] == 0


def get_communicator() -> Any:
    """Return the communicator of the command's ranks, or None without a launcher."""
    return click.get_current_context().meta.get("comm")


@contextmanager
def enter_launcher_context(ctx: click.Context, is_distributed: bool) -> Iterator[None]:
    """Run a subcommand on all ranks if ``is_distributed``, and otherwise on rank 0 only."""
    if (rank_and_size := detect_rank_and_size()) is None or (not is_distributed and is_root_rank()):
        yield
        return
    if not is_distributed:
        ctx.exit()
    from qstkit.solvers.core import mpi

    try:
        world = mpi.world()
        if mpi.get_size(world) != rank_and_size[1]:
            raise DataError(
                f"the launcher started {rank_and_size[1]} ranks, but MPI sees "
                f"{mpi.get_size(world)}; "
                "use the launcher of the MPI that mpi4py loads, or give srun its --mpi option"
            )
    except ImportError, DataError:
        if is_root_rank():
            raise
        time.sleep(2)  # A launcher may end rank 0, and its message, as soon as another fails.
        ctx.exit(2)
    ctx.meta["comm"] = world
    with mpi.guard(world), ExitStack() as stack:
        if not is_root_rank():
            logging.getLogger("qstkit").disabled = True
            stack.enter_context(redirect_stdout(stack.enter_context(open(os.devnull, "w"))))
        try:
            yield
        except click.exceptions.Exit as exit_request:  # as after --help
            if exit_request.exit_code:
                raise SystemExit(exit_request.exit_code) from None
        except click.ClickException as error:
            raise DataError(error.format_message()) from None
        except click.Abort:
            raise DataError("aborted") from None
        mpi.wait_at_barrier(world)
