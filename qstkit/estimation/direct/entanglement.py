"""The fidelity as a witness of genuine multipartite entanglement."""

from __future__ import annotations

import math
from dataclasses import dataclass

from qstkit.estimation.direct.parity_scan import GhzState
from qstkit.estimation.estimate import Z95, Estimate
from qstkit.states import StabilizerState, StateModel

#: No biseparable state has a higher fidelity to a GHZ state or a connected graph state.
BISEPARABLE_FIDELITY = 0.5


@dataclass(frozen=True)
class EntanglementVerdict:
    """Whether the fidelity exceeds 1/2, which proves genuine multipartite entanglement.

    Attributes:
        genuine: Whether the whole 95% interval is above 1/2. False does not show separability.
        significance: The standard deviations by which the fidelity or its lower bound exceeds 1/2.
        p_value: The one-sided normal tail of `significance`.
        fidelity: The estimate behind the verdict.
    """

    genuine: bool
    significance: float
    p_value: float
    fidelity: Estimate

    @classmethod
    def from_fidelity(cls, fidelity: Estimate) -> EntanglementVerdict:
        """Test a fidelity to a GHZ state or a connected graph state against 1/2.

        Args:
            fidelity: Its estimate or its bounds.

        Returns:
            The verdict with its significance.
        """
        error = (fidelity.value - fidelity.low) / Z95 if fidelity.determined else fidelity.error
        error = error if error > 1e-9 else max(fidelity.high - fidelity.low, 1e-9) / (2 * Z95)
        significance = (fidelity.low - BISEPARABLE_FIDELITY) / error + Z95
        p_value = math.erfc(significance / math.sqrt(2)) / 2
        return cls(fidelity.low > BISEPARABLE_FIDELITY, significance, p_value, fidelity)

    def __bool__(self) -> bool:
        return self.genuine

    def __str__(self) -> str:
        if not self.genuine:
            return "not shown: the fidelity is not significantly above 1/2"
        subject = "the fidelity" if self.fidelity.determined else "the fidelity's lower bound"
        return (
            f"genuine multipartite: {subject} exceeds 1/2 by {self.significance:.1f} standard "
            f"deviations"
        )


def has_witness(target: StateModel) -> bool:
    """Return whether ``target`` is a GHZ state, or a connected graph state up to local gates."""
    if isinstance(target, StabilizerState):
        return target.is_fully_entangled()
    return GhzState.from_state(target) is not None
