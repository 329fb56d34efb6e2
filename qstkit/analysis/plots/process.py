"""Plots of a channel: its transfer matrix, its χ matrix and the terms of its error."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import NDArray

from qstkit.analysis.plots import style
from qstkit.estimation import Estimate
from qstkit.estimation.process.error_split import ErrorSplit, expand_in_paulis
from qstkit.estimation.process.ptm import convert_to_ptm, list_pauli_labels, list_qiskit_order
from qstkit.states.channel import ChannelState

if TYPE_CHECKING:
    from qstkit.analysis.process.reconstruction import ProcessReconstruction

_MAX_PAULIS, _MAX_TICKS, _MAX_ERROR_TERMS = 64, 16, 15


class MatrixPanels(NamedTuple):
    """Real matrices by title, on the same Pauli labels, and a remark on what is left out."""

    panels: dict[str, NDArray[np.float64]]
    rows: list[str]
    columns: list[str]
    remark: str


def _select_light_paulis(n: int) -> tuple[NDArray[np.intp], list[str]]:
    labels = np.array(list_pauli_labels(n))
    indices = style.find_largest_indices(np.strings.count(labels, "I"), _MAX_PAULIS)
    return indices, labels[indices].tolist()


def collect_ptm_values(fit: ProcessReconstruction, target: Any) -> MatrixPanels:
    """Return the fitted transfer matrix, and its difference from that of ``target``."""
    (rows, row_labels), (columns, column_labels) = map(
        _select_light_paulis, (fit.n, fit.input_count)
    )

    def select_entries(state: ChannelState) -> NDArray[np.float64]:
        return convert_to_ptm(state.compute_transfer())[np.ix_(rows, columns)]

    panels = {"Pauli transfer matrix": (fitted := select_entries(fit.state))}
    if target is not None:
        panels["Fit − target"] = fitted - select_entries(target)
    is_cut = max(fit.n, fit.input_count) > 3
    remark = "The input Pauli is the column." + f" These are the {_MAX_PAULIS} lightest." * is_cut
    return MatrixPanels(panels, row_labels, column_labels, remark)


def collect_chi_values(fit: ProcessReconstruction, target: Any) -> MatrixPanels:
    """Return the χ matrix of trace 1, on the Paulis with the largest diagonal entries."""
    operators = fit.factor.reshape(2**fit.n, 2**fit.n, -1).T * 2 ** (fit.n / 2)
    coefficients = expand_in_paulis(operators)[list_qiskit_order(4**fit.n)]
    shown = style.find_largest_indices(style.compute_populations(coefficients), _MAX_TICKS)
    chi = coefficients[shown] @ coefficients[shown].conj().T
    chi += fit.floor / 4**fit.n * np.eye(len(shown))
    labels = np.array(list_pauli_labels(fit.n))[shown].tolist()
    remark = f"These {len(shown)} Paulis hold {chi.trace().real:.1%} of the trace." * (fit.n > 2)
    return MatrixPanels(
        {"χ, real part": chi.real, "χ, imaginary part": chi.imag}, labels, labels, remark
    )


def collect_error_values(fit: ProcessReconstruction, target: Any) -> ErrorSplit:
    """Return the split of the error relative to ``target``."""
    return fit.estimate_error_split(target)


def _draw_matrix(
    axes: Axes, matrix: NDArray[np.float64], values: MatrixPanels, limit: float
) -> AxesImage:
    image = axes.imshow(matrix, "RdBu", vmin=-limit, vmax=limit, interpolation="none")
    for axis, labels in (axes.xaxis, values.columns), (axes.yaxis, values.rows):
        step, is_rotated = -(-len(labels) // _MAX_TICKS), axis is axes.xaxis and len(labels) > 4
        ticks = range(0, len(labels), step)
        axis.set_ticks(
            ticks, labels[::step], family="monospace", fontsize=7, rotation=90 * is_rotated
        )
    for (row, column), value in np.ndenumerate(matrix) if matrix.size <= 16 else ():
        colour = "white" if abs(value) > 0.6 * limit else style.TARGET_COLOUR
        axes.text(column, row, f"{value:z.3f}", ha="center", va="center", color=colour, fontsize=8)
    return image


def draw_ptm(figure: Figure, values: MatrixPanels) -> None:
    """Draw each panel on its own scale."""
    figure.set_size_inches(8, 3.8)
    for index, (title, matrix) in enumerate(values.panels.items(), 1):
        axes = figure.add_subplot(1, len(values.panels), index, title=title)
        figure.colorbar(_draw_matrix(axes, matrix, values, abs(matrix).max() + 1e-12), shrink=0.75)
    figure.supxlabel(values.remark, fontsize=8)


def draw_chi(figure: Figure, values: MatrixPanels) -> None:
    """Draw both panels on one scale."""
    figure.set_size_inches(8, 3.8)
    panels, limit = figure.subplots(1, 2), max(abs(m).max() for m in values.panels.values())
    for axes, (title, matrix) in zip(panels, values.panels.items(), strict=True):
        axes.set_title(title)
        image = _draw_matrix(axes, matrix, values, limit)
    figure.colorbar(image, ax=panels, shrink=0.8)
    figure.supxlabel(values.remark, fontsize=8)


def _draw_terms(axes: Axes, terms: dict[str, Estimate], colour: str) -> None:
    values, lows, highs = np.array([(e.value, e.low, e.high) for e in terms.values()]).T
    shown = style.find_largest_indices(abs(values), _MAX_ERROR_TERMS)
    extents = np.stack([values - lows, highs - values])[:, shown]
    axes.bar(
        range(len(shown)), values[shown], color=colour, yerr=extents, ecolor=style.TARGET_COLOUR
    )
    axes.axhline(0, color=style.GUIDE_COLOUR, linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    style.set_tick_labels(axes, np.array(list(terms))[shown])


def draw_errors(figure: Figure, split: ErrorSplit) -> None:
    """Draw the largest rotations above the largest rates."""
    figure.set_size_inches(7, 5)
    upper, lower = figure.subplots(2)
    upper.set(title=f"Coherent error {split.coherent}", ylabel="rotation angle (rad)")
    lower.set(title=f"Stochastic error {split.stochastic}", ylabel="probability")
    _draw_terms(upper, split.rotations, style.NEGATIVE_COLOUR)
    _draw_terms(lower, split.rates, style.FIT_COLOUR)
