"""Plots of estimates that need no fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from qstkit.analysis.plots import style
from qstkit.estimation.estimate import Estimate

if TYPE_CHECKING:
    from qstkit.analysis.direct.parity_scan import ParityScan


def _draw_estimates(axes: Axes, positions: ArrayLike, estimates: Sequence[Estimate]) -> None:
    values, lows, highs = np.array([(e.value, e.low, e.high) for e in estimates]).T
    axes.vlines(positions, lows, highs, color=style.FIT_COLOUR, linewidth=1)
    axes.plot(positions, values, "o", color=style.FIT_COLOUR, markersize=3, label="measured")


def draw_parity_scan(figure: Figure, scan: ParityScan) -> None:
    """Draw the parities against the sum of the azimuths, within one period."""
    axes = style.create_axes(figure, "Parity scan", "Sum of the azimuths / π", "Parity")
    phases, grid = (scan.phases + 1e-9) % (2 * np.pi), np.linspace(0, 2 * np.pi, 200)
    values = [parity.value for parity in scan.parities]
    a, b = np.linalg.lstsq(np.stack([np.cos(phases), np.sin(phases)], axis=1), values, 1e-6)[0]
    ideal = np.cos(grid - scan.target_phase)
    axes.plot(grid / np.pi, ideal, "--", color=style.GUIDE_COLOUR, label="target")
    fitted = a * np.cos(grid) + b * np.sin(grid)
    axes.plot(grid / np.pi, fitted, color=style.NEGATIVE_COLOUR, label="fit")
    _draw_estimates(axes, phases / np.pi, scan.parities)
    style.add_legend(axes)


def draw_stabilizers(figure: Figure, estimates: Sequence[Estimate | None]) -> None:
    """Draw the value of each generator that was measured; the target has 1 for all."""
    axes = style.create_axes(figure, "Stabilizer generators", "Generator", "Expectation value")
    axes.axhline(1, linestyle="--", color=style.GUIDE_COLOUR, label="target")
    if indices := [index for index, estimate in enumerate(estimates) if estimate]:
        _draw_estimates(axes, indices, [estimate for estimate in estimates if estimate])
    axes.locator_params(axis="x", integer=True)
    style.add_legend(axes)


def draw_fidelity(figure: Figure, estimates: dict[str, Estimate]) -> None:
    """Draw named fidelities with their intervals, or their bounds."""
    axes = style.create_axes(figure, "Fidelity", "", "", height=1.2 + 0.5 * len(estimates))
    for row, estimate in enumerate(estimates.values()):
        axes.hlines(row, estimate.low, estimate.high, color=style.FIT_COLOUR, linewidth=3)
        axes.plot(estimate.value, row, "o", color=style.TARGET_COLOUR, markersize=4)
    axes.set_yticks(range(len(estimates)), list(estimates))
    axes.set(xlim=(0, 1), ylim=(len(estimates) - 0.5, -0.5))
