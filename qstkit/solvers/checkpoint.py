"""Checkpoints, from which an interrupted fit resumes.

A fit is a sequence of optimizer runs: a warm start, one for each candidate rank, the final run and
the identifiability search. The checkpoint holds the result of each finished run and the latest
state of the current one. A resumed fit repeats the sequence, and skips the runs in the file.
"""

import functools
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from qstkit import storage
from qstkit.data.sharding import compute_checksum, compute_fingerprint
from qstkit.errors import DataError
from qstkit.kernels import Array
from qstkit.likelihoods import Likelihood
from qstkit.solvers import core
from qstkit.solvers.base import Solver
from qstkit.solvers.serialization import encode_solver
from qstkit.solvers.solution import Solution
from qstkit.states import StateModel

# Receives the first write error of a checkpoint. The fit continues, and retries at each interval.
LOGGER_NAME = "qstkit.checkpoint"
_ADVICE = "delete the file or pass another path"


class _Entry(NamedTuple):
    stage: str
    is_finished: bool
    solution: Solution


class CheckpointManager:
    """The runs of one fit, and their file. Under MPI only rank 0 has one.

    Args:
        path: The file, which is read if it exists.
        interval_seconds: The time between two writes.
        likelihood: The data of the fit.
        solver: Its solver.
        seed: Its seed.

    Attributes:
        has_resumed: Whether a run was taken from the file.

    Raises:
        DataError: If the file is damaged, or belongs to other data, options or seed.
    """

    def __init__(
        self,
        path: storage.PathLike,
        interval_seconds: float,
        likelihood: Likelihood,
        solver: Solver,
        seed: int,
    ) -> None:
        self._path, self._interval_seconds = path, interval_seconds
        name, options = encode_solver(solver)
        fingerprint = likelihood.call_on_all_ranks(_compute_data_fingerprint)
        self._identity: storage.Record = {"data": fingerprint, "solver": name, "seed": seed}
        self._identity |= {key: str(value) for key, value in options.items()}
        storage.check_destination(path, storage.SUFFIXES)
        self._entries: list[_Entry] = []
        if Path(path).exists():
            with storage.translate_read_errors(path):
                self._entries = self._read_entries(likelihood.dims)
        self._run_index, self._write_time = 0, time.monotonic()
        self._stage, self._losses = "", list[float]()
        self.has_resumed = self._has_failed = False

    def resume_run(
        self, stage: str, start: StateModel, optimize: Callable[[Any], Solution]
    ) -> Solution:
        """Return the result of the next run, from the file or else from ``optimize(start)``."""
        index, self._run_index = self._run_index, self._run_index + 1
        self._stage, self._losses = stage, []
        for saved in self._entries[index : index + 1]:
            state = saved.solution.state
            if (saved.stage, state.hyperparameters) == (stage, start.hyperparameters):
                self.has_resumed = True
                if saved.is_finished:
                    return saved.solution
                start, self._losses = state, saved.solution.history.tolist()
        del self._entries[index:]
        earlier_losses = list(self._losses)
        solution = optimize(start)
        solution = replace(solution, history=np.append(earlier_losses, solution.history))
        self._entries.append(_Entry(stage, True, solution))
        return solution

    def record_step(self, loss: float, compute_state: Callable[[], StateModel]) -> None:
        """Record a step of the current run, and write the file if the interval has passed."""
        self._losses.append(loss)
        if time.monotonic() - self._write_time >= self._interval_seconds:
            current = Solution(compute_state(), False, np.array(self._losses))
            self.write_entries(_Entry(self._stage, False, current))

    def write_entries(self, *unfinished: _Entry) -> None:
        """Write the finished runs and any ``unfinished`` one; log the first write error."""
        runs = {
            str(index): {"stage": stage, "finished": is_finished, **solution.to_record()}
            for index, (stage, is_finished, solution) in enumerate([*self._entries, *unfinished])
        }
        try:
            storage.write_record(self._path, "checkpoint", {"fit": self._identity, "runs": runs})
        except OSError as error:
            if not self._has_failed:
                logging.getLogger(LOGGER_NAME).error("%s; the fit continued without it", error)
            self._has_failed = True
        self._write_time = time.monotonic()

    def _read_entries(self, dims: tuple[int, ...]) -> list[_Entry]:
        kind, record = storage.read_record(self._path)
        if kind != "checkpoint":
            raise DataError(f"this is a saved {kind!r}, not a checkpoint; pass another path")
        for key, expected in self._identity.items():
            # A later version may have more options than the one that wrote the file.
            if (saved := record["fit"].get(key, expected)) != expected:
                name = "data fingerprint" if key == "data" else key
                raise DataError(
                    f"the checkpoint has {name} {saved}, expected {expected}; {_ADVICE}"
                )
        runs = [record["runs"][str(index)] for index in range(len(record["runs"]))]
        try:
            return [
                _Entry(run["stage"], bool(run["finished"]), Solution.from_record(run, dims))
                for run in runs
            ]
        except DataError as error:
            raise DataError(f"the checkpoint is damaged ({error}); {_ADVICE}") from error


def _compute_data_fingerprint(likelihood: Likelihood) -> str:
    checksums = likelihood.group.allgather(compute_checksum(likelihood.data))
    return compute_fingerprint(likelihood.data, checksums)


def make_resumable[Run: Callable[..., Solution]](stage: str) -> Callable[[Run], Run]:
    """Return a decorator that puts the runs of ``function(likelihood, start, …)`` in checkpoints.

    ``stage``, or the function's keyword of that name, is the saved label. The function must not
    draw from the fit's random stream, since a resumed fit may skip it.
    """

    def wrap_function(function: Run) -> Run:
        @functools.wraps(function)
        def run_resumably(
            likelihood: Likelihood, start: StateModel, *args: Any, **options: Any
        ) -> Solution:
            def optimize_state(state: StateModel) -> Solution:
                return function(likelihood, state, *args, **options)

            if (checkpoint := likelihood.fit_context.checkpoint) is None:
                return optimize_state(start)
            return checkpoint.resume_run(options.get("stage", stage), start, optimize_state)

        return cast(Run, run_resumably)

    return wrap_function


def create_step_callback(
    likelihood: Likelihood, stage: str, to_state: Callable[[Array], StateModel]
) -> core.Callback | None:
    """Return the optimizer callback that updates the progress and the checkpoint, if any."""
    progress, checkpoint = likelihood.fit_context.progress, likelihood.fit_context.checkpoint

    def report_step(step: int, x: Array, loss: float) -> None:
        if checkpoint:
            checkpoint.record_step(loss, lambda: to_state(x))
        if progress:
            progress(stage, step)

    return report_step if progress or checkpoint else None
