"""The density matrix, as a 3D bar chart and as a heat map."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.colors import LightSource, to_rgba
from matplotlib.figure import Figure
from numpy.typing import NDArray

from qstkit.analysis.plots.style import (
    FIT_COLOUR,
    GUIDE_COLOUR,
    NEGATIVE_COLOUR,
    TARGET_COLOUR,
    Factor,
    compute_populations,
    find_largest_indices,
)
from qstkit.analysis.plots.values import StateValues
from qstkit.data.display import format_basis_states

_MAX_CITY_STATES, _MAX_HEATMAP_STATES = 16, 128
# Entries below this fraction of the largest are mostly noise, and get no colour.
_NEGLIGIBLE_HEIGHT = 0.06
_LIGHT_SOURCE = LightSource(azdeg=110, altdeg=50)
_COMPONENTS = {"Real part": np.real, "Imaginary part": np.imag}


def draw_city(figure: Figure, state: StateValues) -> None:
    """Draw each entry as a bar, and the target's as an outline."""
    target = state.target
    figure.set_size_inches(9, 4.4)
    # Automatic layout is slow for 3D axes.
    figure.set_layout_engine(None)
    figure.subplots_adjust(0.01, 0.06, 0.97, 0.9, wspace=0.02)
    states, matrix = _compute_submatrix(figure, state, _MAX_CITY_STATES)
    target_matrix = 0 * matrix if target is None else target[states] @ target[states].conj().T
    heights = np.array(
        [
            get_component(m)
            for get_component in _COMPONENTS.values()
            for m in (matrix, target_matrix)
        ]
    )
    rows, columns = np.indices(matrix.shape).reshape(2, -1) - 0.35
    for panel_index, (title, get_component) in enumerate(_COMPONENTS.items(), 1):
        axes: Any = figure.add_subplot(1, 2, panel_index, projection="3d", computed_zorder=False)
        values, outline = get_component(matrix).ravel(), get_component(target_matrix).ravel()
        _draw_bars(axes, rows, columns, values, _NEGLIGIBLE_HEIGHT * abs(heights).max())
        if (visible := abs(outline) > 0.02 * abs(heights).max()).any():
            axes.bar3d(
                *(rows[visible], columns[visible], 0, 0.7, 0.7, outline[visible]),
                color=(0, 0, 0, 0),
                edgecolor=TARGET_COLOUR,
                linewidth=0.4,
                zorder=1,
                shade=False,
            )
        ticks, labels = _select_ticks(states, state.dims, 8)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(ticks, labels, family="monospace", fontsize=7)
            axis.set_tick_params(pad=len(state.dims) - 5)
        axes.set(title=title, zlim=(min(heights.min(), 0), heights.max()))
        axes.view_init(elev=28, azim=-28)
        axes.set_box_aspect((1, 1, 0.65), zoom=0.9)
    note = (
        "Rows run along the left edge. Orange is negative, and grey is near zero."
        + " Outlines show where the target is larger." * (target is not None)
    )
    figure.supxlabel(note, fontsize=8)


def _draw_bars(
    axes: Any,
    rows: NDArray[np.float64],
    columns: NDArray[np.float64],
    values: NDArray[np.float64],
    threshold: float,
) -> None:
    """Draw the entries below ``threshold`` as translucent tiles, so that they hide no tower."""
    layers: list[tuple[NDArray[np.bool_], Any]] = [
        (values <= -threshold, NEGATIVE_COLOUR),
        (abs(values) < threshold, (GUIDE_COLOUR, 0.1)),
        (values >= threshold, FIT_COLOUR),
    ]
    for zorder, (mask, colour) in enumerate(layers, 2):
        if mask.any():
            height = abs(values[mask]) + 1e-9  # a bar of zero height would be shaded black
            corner = rows[mask], columns[mask], values[mask].clip(max=0)
            style = {"color": to_rgba(colour), "zorder": zorder, "lightsource": _LIGHT_SOURCE}
            axes.bar3d(*corner, 0.7, 0.7, height, **style)


def draw_heatmap(figure: Figure, state: StateValues) -> None:
    """Draw the real and the imaginary part on one scale."""
    figure.set_size_inches(8, 3.8)
    states, matrix = _compute_submatrix(figure, state, _MAX_HEATMAP_STATES)
    limit = abs(matrix).max()
    ticks, labels = _select_ticks(states, state.dims, 16)
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (title, get_component) in zip(panels, _COMPONENTS.items(), strict=True):
        image = axes.imshow(
            get_component(matrix), "RdBu", vmin=-limit, vmax=limit, interpolation="none"
        )
        axes.set_title(title)
        axes.set_xticks(
            ticks, labels, family="monospace", fontsize=8, rotation=90 * (len(state.dims) > 3)
        )
        axes.set_yticks(ticks, labels, family="monospace", fontsize=8)
        if len(states) <= 4:
            for (row, column), value in np.ndenumerate(get_component(matrix)):
                colour = "white" if abs(value) > 0.6 * limit else TARGET_COLOUR
                axes.text(column, row, f"{value:z.3f}", ha="center", va="center", color=colour)
    figure.colorbar(image, ax=panels, shrink=0.8)


def _compute_submatrix(
    figure: Figure, state: StateValues, max_count: int
) -> tuple[NDArray[np.intp], Factor]:
    """Return the most populated basis states and the submatrix on them."""
    states = find_largest_indices(compute_populations(state.factor), max_count)
    rows = state.factor[states]
    matrix = rows @ rows.conj().T + state.floor / len(state.factor) * np.eye(len(states))
    if len(states) < len(state.factor):
        figure.suptitle(
            f"The {max_count} most populated of {len(state.factor):,} basis states, which hold "
            f"{matrix.trace().real:.1%}",
            fontsize=10,
        )
    return states, matrix


def _select_ticks(
    states: NDArray[np.intp], dims: tuple[int, ...], max_count: int
) -> tuple[NDArray[np.intp], list[str]]:
    ticks = np.arange(len(states))
    if len(states) > max_count:
        ticks = np.append(ticks[:: -(-len(states) // (max_count // 2))], ticks[-1])
    return ticks, format_basis_states(states[ticks], dims)
