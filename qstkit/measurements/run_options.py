"""The keyword arguments that all functions which plan or run a measurement share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from qstkit.storage import PathLike


class PlanOptions(TypedDict, total=False):
    """The options that determine a run's circuits and jobs; see `qstkit.measure`."""

    initial_layout: Sequence[int] | None
    optimization_level: int | None
    options: Any
    max_qpu_seconds: float | None
    max_job_executions: int | None
    passes: int | None


class RunOptions(PlanOptions, total=False):
    """The options of a run that returns its counts; see `qstkit.measure`."""

    progress: Callable[[int, int], None] | None
    record: PathLike | None
    timeout: float | None


def reject_unknown_options(options: Mapping[str, object], *other_names: str) -> None:
    """Raise a `TypeError` if a key is neither one of `PlanOptions` nor in ``other_names``."""
    if unknown := options.keys() - {*PlanOptions.__optional_keys__, *other_names}:
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
