"""Estimates against a parameter."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from qstkit.analysis.plots.style import add_legend, create_axes, set_tick_labels
from qstkit.estimation import Estimate

_MARKERS = "osD^vP"


def draw_series(
    figure: Figure,
    index_name: str,
    index: Sequence[str | float],
    columns: Mapping[str, Sequence[Estimate]],
) -> None:
    """Draw each column with its intervals; where the data give only bounds, a bar alone."""
    is_numeric = not any(isinstance(label, str) for label in index)
    x = np.array(index, float) if is_numeric else np.arange(len(index))
    ylabel = next(iter(columns)) if len(columns) == 1 else "estimate, 95% interval"
    axes, order = create_axes(figure, "", index_name, ylabel), np.argsort(x)
    lines = []
    for number, column in enumerate(columns.values()):
        value, low, high = np.array([(e.value, e.low, e.high) for e in column]).reshape(-1, 3).T
        style = _MARKERS[number % len(_MARKERS)] + "-" * is_numeric
        lines += axes.plot(x[order], value[order], style, markersize=4, linewidth=1)
        axes.vlines(x, low, high, color=lines[-1].get_color())
    if not is_numeric:
        set_tick_labels(axes, map(str, index))
    texts = [axes.xaxis.label, axes.yaxis.label, *axes.get_xticklabels() * (not is_numeric)]
    if len(columns) > 1:
        texts += add_legend(axes, lines, list(columns)).get_texts()
    for text in texts:
        text.set_parse_math(False)
