"""Colours and helper functions for all plots."""

from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from numpy.typing import NDArray

Factor = NDArray[np.complex128]

# Distinguishable with colour-vision deficiency and in greyscale.
FIT_COLOUR, NEGATIVE_COLOUR, TARGET_COLOUR, GUIDE_COLOUR = (
    "#3b7dbf",
    "#e08a3c",
    "#222222",
    "#999999",
)
TARGET_MARKER: dict[str, Any] = {
    "marker": "_",
    "markersize": 11,
    "markeredgewidth": 1.6,
    "color": TARGET_COLOUR,
    "linestyle": "none",
    "label": "target",
}


class PaperFigure(Figure):
    """A figure that embeds TrueType fonts, since publishers reject Matplotlib's Type 3 fonts."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """See ``Figure.savefig``."""
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*args, **kwargs)


def create_axes(figure: Figure, title: str, xlabel: str, ylabel: str, height: float = 3.2) -> Axes:
    """Size ``figure`` and add a single axes without top and right spines."""
    figure.set_size_inches(7, height)
    axes = figure.add_subplot(title=title, xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def set_tick_labels(axes: Axes, labels: Iterable[str]) -> None:
    """Label the ticks 0, 1, … of the x axis, rotated if the labels would overlap."""
    texts = list(labels)
    has_many_labels = sum(len(text) + 1 for text in texts) > 80
    axes.set_xticks(
        range(len(texts)),
        texts,
        family="monospace",
        fontsize=8,
        rotation=90 if has_many_labels else 0,
    )
    axes.set_xlim(-0.7, len(texts) - 0.3)


def add_legend(axes: Axes, *handles_and_labels: Any) -> Legend:
    """Add the legend to the right of the axes."""
    return axes.legend(
        *handles_and_labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1
    )


def compute_populations(factor: Factor) -> NDArray[np.float64]:
    """Return the diagonal of ``factor @ factor†``."""
    return np.square(np.abs(factor)).sum(axis=1)


def find_largest_indices(values: NDArray[Any], count: int) -> NDArray[np.intp]:
    """Return the indices of the ``count`` largest values, in ascending order of index."""
    if len(values) <= count:
        return np.arange(len(values))
    return np.sort(np.argpartition(values, -count)[-count:])
