"""What a certification must achieve."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from qstkit.circuits.targets import Target
from qstkit.errors import DataError
from qstkit.validation import validate_number

#: The half-width of the fidelity's 95% interval, or "best" for the narrowest within the budget.
type Precision = float | Literal["best"]

#: The limit on the QPU time of a certification for which no budget is given.
DEFAULT_MAX_QPU_SECONDS = 3600.0


@dataclass(frozen=True, eq=False)
class PrecisionGoal:
    """A fidelity to estimate within a budget.

    Attributes:
        precision: The half-width of its 95% interval; None for the narrowest within the budget.
        max_qpu_seconds: The budget.
        target: The pure state to compare with; None for the circuit's noiseless output.
    """

    precision: float | None
    max_qpu_seconds: float
    target: Target | None = None

    @classmethod
    def from_arguments(
        cls, precision: Precision, max_qpu_seconds: float | None, target: Target | None = None
    ) -> PrecisionGoal:
        """Validate the arguments of `qstkit.certify_state`."""
        budget = DEFAULT_MAX_QPU_SECONDS
        if max_qpu_seconds is not None:
            budget = validate_number("max_qpu_seconds", max_qpu_seconds, "positive")
        if isinstance(precision, str) and precision == "best":
            if max_qpu_seconds is None:
                raise DataError("precision='best' spends a whole budget, and needs max_qpu_seconds")
            return cls(None, budget, target)
        half_width = validate_number("precision", precision, "positive")
        if half_width > 0.5:
            raise DataError(
                f"precision is the half-width of the fidelity's interval and must be at most 0.5, "
                f"such as 0.01, got {precision!r}"
            )
        return cls(half_width, budget, target)
