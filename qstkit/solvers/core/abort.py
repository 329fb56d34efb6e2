"""The end of an MPI job in which a rank has failed; see `mpi.guard`."""

import os
import sys
import time
import traceback
from typing import Any, NoReturn

from .results import Diverged

#: An mpi4py communicator, which is an optional dependency.
type Comm = Any

_FAILURE_TAG = 32002
# Ranks that fail within this many seconds of each other leave the message to the lowest rank.
_GRACE_SECONDS = 0.3


def abort_job(error: BaseException, comm: Comm) -> NoReturn:
    """Abort all ranks of ``comm``, after one of those that failed has reported its error."""
    is_input_error = isinstance(error, ValueError | OSError)
    message = f"Error on rank {comm.Get_rank()} of {comm.Get_size()}: "
    if isinstance(error, Diverged):  # Every rank learns of it, and the reason names the culprit.
        message = f"Error: {error}" if error.divergence.rank is not None else f"{message}{error}"
    elif is_input_error or isinstance(error, ImportError):
        message += str(error)
    else:
        message += f"{error!r}\n{''.join(traceback.format_tb(error.__traceback__))}".rstrip()
    try:
        if not _elect_error_reporter(comm):
            # The reporting rank aborts the job long before this ends.
            time.sleep(30 * _GRACE_SECONDS)
        sys.stdout.flush()
        # Text from a user's file must not send control characters to the terminal.
        sys.stderr.write(
            "".join(c if c.isprintable() or c == "\n" else "?" for c in message) + "\n"
        )
        sys.stderr.flush()
        # The launcher drops output that it has not forwarded by the abort.
        time.sleep(_GRACE_SECONDS)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI would add a message of its own.
    finally:
        comm.Abort(2 if is_input_error else 1)
    raise error


def _elect_error_reporter(comm: Comm) -> bool:
    """Notify the other ranks of a failure, and return True if this rank is to report it."""

    def notify_ranks(ranks: range) -> None:
        for other in ranks:
            comm.Isend(b"", other, _FAILURE_TAG).Free()

    notify_ranks(range(comm.Get_rank() + 1, comm.Get_size()))
    deadline = time.monotonic() + _GRACE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.01)
        if comm.Iprobe(tag=_FAILURE_TAG):
            return False
    notify_ranks(range(comm.Get_rank()))  # They may fail before the abort reaches them.
    return True
