"""The populations and the parity oscillation of a GHZ state."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qstkit.analysis.direct.estimator import DirectEstimator, resolve_compact_target
from qstkit.circuits.targets import Target
from qstkit.data import Dataset
from qstkit.errors import DataError
from qstkit.estimation.direct.counts import CountsPauliMeans
from qstkit.estimation.direct.parity_scan import GhzState, estimate_scan
from qstkit.estimation.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class ParityScan:
    """A GHZ state's fidelity ``(population + coherence)/2``, with the parities behind it.

    Attributes:
        phases: The sum of the azimuths of each equatorial setting's axes, in radians; shape (S,).
        parities: The parity of each.
        population: The probability of the target's two bit strings; None without a Z setting.
        coherence: The amplitude of the oscillation at the target's phase.
        fidelity: The fidelity; None without a Z setting.
        target_phase: The phase at which the target's parity is 1.
    """

    phases: NDArray[np.float64]
    parities: list[Estimate]
    population: Estimate | None
    coherence: Estimate
    fidelity: Estimate | None
    target_phase: float

    def plot(self) -> Figure:
        """Draw the parities, the sinusoid that fits them and that of the target.

        Returns:
            A figure of pyplot's.
        """
        from qstkit.analysis.plots.direct import draw_parity_scan
        from qstkit.analysis.plots.figures import create_pyplot_figure

        return create_pyplot_figure(lambda figure: draw_parity_scan(figure, self))

    def __str__(self) -> str:
        parts = {name: getattr(self, name) for name in ("fidelity", "population", "coherence")}
        return "\n".join(f"{name.capitalize():11}{item}" for name, item in parts.items() if item)


def find_parity_scan(estimator: DirectEstimator, target: GhzState | None) -> ParityScan | None:
    """Return the scan in the data of ``estimator``, or None if they or the target have none."""
    if target is None or not isinstance(estimator.means, CountsPauliMeans):
        return None
    if (scan := estimate_scan(estimator.means, target)) is None:
        return None
    population, fidelity = (e and e.clip_to_range(0, 1) for e in (scan.population, scan.fidelity))
    coherence = scan.coherence.clip_to_range(-1, 1)
    return ParityScan(scan.phases, scan.parities, population, coherence, fidelity, target.phase)


def estimate_parity_scan(data: Dataset, target: Target | None = None) -> ParityScan:
    """Estimate the population and the coherence of a GHZ state, in any equatorial bases.

    Args:
        data: Counts with settings whose axes all lie in the XY plane, and usually Z…Z.
        target: A state ``|b⟩ + exp(iφ)|b̄⟩`` of two complementary bit strings. None is the data's
            circuit or, without one, ``|0…0⟩ + |1…1⟩``.

    Returns:
        The scan. If its phases do not separate the coherence from others, that is only bounded.

    Raises:
        DataError: If ``target`` is another state, or no setting is equatorial.
    """
    estimator, ghz = DirectEstimator(data), None
    if target is None and data.origin.qpy is None:
        ghz = GhzState(np.ones(data.n), 0.0)
    elif (ghz := GhzState.from_state(resolve_compact_target(data, target))) is None:
        raise DataError(
            "a parity scan needs a GHZ target: two complementary bit strings of weight 1/2"
        )
    if (scan := find_parity_scan(estimator, ghz)) is None:
        raise DataError(
            f"a parity scan needs a setting with all axes in the XY plane, got {data!r}"
        )
    return scan
