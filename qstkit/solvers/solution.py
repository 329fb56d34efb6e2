"""The result of a solver, and its record in saved fits and checkpoints."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from qstkit.states import LowRankState, StateModel, get_state_type
from qstkit.storage import Record


@dataclass(frozen=True, eq=False)
class Solution[State: StateModel]:
    """The result of a solver.

    Attributes:
        state: The fitted state.
        converged: Whether the last run met its tolerance.
        history: The loss at each iteration of the last run.
        notes: The solver's choices, for the summary.
        reference: The likelihood fit at the size that the data support, if the solver made one.
            Cross-fits and the bootstrap start from it.
        selection: Other choices of the solver that estimates need, as a record.
    """

    state: State
    converged: bool = True
    history: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    notes: tuple[str, ...] = ()
    reference: State | None = None
    selection: Record = field(default_factory=dict)

    @property
    def loss(self) -> float:
        """The final loss."""
        return float(self.history[-1])

    def add_note(self, note: str) -> Self:
        """Return a copy with ``note`` appended."""
        return replace(self, notes=(*self.notes, note))

    def to_record(self) -> Record:
        """Return the solution as a record, with the fields of its state at the top level."""
        is_reference = self.reference is self.state
        other = None if is_reference else self.reference
        return {
            **self.state.to_record(),
            "state_kind": self.state.kind,
            "converged": self.converged,
            "history": self.history,
            "notes": self.notes,
            "reference": is_reference,
            "reference_state": other and other.to_record(),
            **({"selection": self.selection} if self.selection else {}),
        }

    @staticmethod
    def from_record(record: Record, dims: tuple[int, ...]) -> Solution[Any]:
        """Return the solution of a record, whose state must have the dimensions ``dims``."""
        state_type = get_state_type(record["state_kind"])
        state = state_type.from_record(record, dims)
        saved = record["reference_state"]
        other = None if saved is None else state_type.from_record(saved, dims)
        return Solution(
            state,
            bool(record["converged"]),
            np.asarray(record["history"], float).ravel(),
            tuple(map(str, record["notes"])),
            state if record["reference"] else other,
            record.get("selection", {}),
        )


type LowRankSolution = Solution[LowRankState]
