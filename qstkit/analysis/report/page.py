"""The report: one page that needs no network and runs no script."""

from __future__ import annotations

import base64
import io
from typing import TYPE_CHECKING

import matplotlib

from qstkit import storage
from qstkit.analysis import plots
from qstkit.analysis.plots.figures import get_plot_kinds, list_report_kinds
from qstkit.analysis.report.headline import collect_headline_values
from qstkit.analysis.report.provenance import collect_provenance
from qstkit.circuits.targets import Target
from qstkit.templating import render_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from qstkit.analysis.result import FitResult

SUFFIXES = (".html", ".htm")


def write_report(
    fit: FitResult, path: storage.PathLike, target: Target | None = None, command: str | None = None
) -> None:
    """Write the headline figure, plots, the goodness of fit and what is needed to reproduce them.

    Args:
        fit: The fit to report.
        path: The file to write, which ends in ``.html``.
        target: The state to compare with; by default the circuit that the data carry.
        command: The command that made the fit, if any.
    """
    storage.check_destination(path, SUFFIXES)
    images = [
        (get_plot_kinds(fit)[kind], encode_figure(plots.figure(fit, kind, target)))
        for kind in list_report_kinds(fit, target)
    ]
    page = render_html(
        __package__,
        "page",
        **collect_headline_values(fit, target),
        title=f"{fit._subject.capitalize()} tomography of {fit._format_size()}",
        subject=fit._subject,
        images=images,
        provenance=collect_provenance(fit, target, command),
    )
    with storage.replace_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")


def encode_figure(figure: Figure) -> str:
    """Return ``figure`` as the data URL of an SVG image."""
    buffer = io.BytesIO()
    # With a layout engine attached, saving would draw the figure twice.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "qstkit"}):
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
