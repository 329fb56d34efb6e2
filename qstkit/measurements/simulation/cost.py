"""The size of a simulated run, and the limit on its estimated time.

Estimates count operations and never read a clock, so a seed selects the same method everywhere.
"""

import os
from typing import NamedTuple

from qstkit.errors import DataError

_LIMIT_VARIABLE = "QSTKIT_MAX_SIMULATION_SECONDS"
_DEFAULT_MAX_SECONDS = 3600.0


class Workload(NamedTuple):
    """The totals of a run, from which the simulation method is selected.

    Attributes:
        setting_count: The number of settings.
        shots: The shots for each setting.
        is_pauli: Whether every basis is X, Y or Z.
    """

    setting_count: int = 1
    shots: int = 1000
    is_pauli: bool = True

    @property
    def total_shots(self) -> int:
        """The shots of all settings."""
        return self.setting_count * self.shots


def get_max_seconds() -> float:
    """Return the longest estimated CPU time that a simulation may have."""
    text = os.environ.get(_LIMIT_VARIABLE, _DEFAULT_MAX_SECONDS)
    try:
        return float(text)
    except ValueError:
        raise DataError(f"{_LIMIT_VARIABLE} must be a number of seconds, got {text!r}") from None


def require_simulation_time(seconds: float, workload: Workload, cause: str, advice: str) -> None:
    """Raise `DataError` if the estimated CPU time ``seconds`` exceeds `get_max_seconds`.

    Args:
        seconds: The estimate.
        workload: The run.
        cause: Why the simulation is slow, as a clause.
        advice: The changes that would make it fast, as a clause.
    """
    if seconds <= (max_seconds := get_max_seconds()):
        return
    hours = seconds / 3600
    duration = f"about {seconds:,.0f} CPU seconds" if hours < 2 else f"about {hours:,.0f} CPU hours"
    options = f"{advice}; or measure"
    max_shots = int(workload.total_shots * max_seconds / seconds)
    options += f" at most {max_shots:,} shots in all" if max_shots >= 100 else " a smaller circuit"
    raise DataError(
        f"simulating {workload.setting_count:,} settings of {workload.shots:,} shots would take "
        f"{'over a CPU year' if hours > 8766 else duration}, because {cause}. To make it faster, "
        f"{options}. {_LIMIT_VARIABLE} raises the limit of {max_seconds:,g} s"
    )
