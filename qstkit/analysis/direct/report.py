"""The report and the notebook display of a result that has no fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qstkit import storage
from qstkit.analysis.direct.values import PLOT_CAPTIONS, format_rows, restore_estimate
from qstkit.circuits.targets import Target
from qstkit.data.display import format_dims
from qstkit.templating import render_html

if TYPE_CHECKING:
    from qstkit.analysis.direct.result import DirectResult

_TEMPLATES = "qstkit.analysis.report"


def _collect_headline_values(result: DirectResult, target: Target | None) -> storage.Record:
    values = result.to_dict(target)
    headline: storage.Record = {"name": "No target", "value": "", "interval": None}
    if values["target"] is not None:
        estimate = restore_estimate(values["fidelity"])
        headline = {"name": "Fidelity", "value": str(estimate), "interval": None}
        if estimate.determined:
            value, low, high = (part.strip("[],") for part in str(estimate).split())
            headline |= {"value": value, "interval": f"{low} to {high}"}
    has_drift = bool(values["drift"] and values["drift"]["detected"])
    warnings = ["The outcomes drifted during the run."] * has_drift
    return {**headline, "warnings": warnings, "rows": format_rows(values)}


def render_direct_html(result: DirectResult) -> str:
    """Return a result as a notebook shows it, with all text escaped."""
    return render_html(_TEMPLATES, "headline", **_collect_headline_values(result, None))


def write_direct_report(
    result: DirectResult, path: storage.PathLike, target: Target | None, command: str | None
) -> None:
    """Write the page of `DirectResult.report`."""
    from qstkit.analysis.report.page import SUFFIXES, encode_figure
    from qstkit.analysis.report.provenance import collect_data_provenance

    storage.check_destination(path, SUFFIXES)
    headline, images = _collect_headline_values(result, target), []
    for kind in result._compare_with_target(target).plots if headline["value"] else ():
        plot = {"caption": PLOT_CAPTIONS[kind], "is_diagnostic": False}
        images.append((plot, encode_figure(result.draw_figure(kind, target))))
    page = render_html(
        _TEMPLATES,
        "page",
        **headline,
        title=f"Direct estimates on {format_dims(result.data.dims)}",
        subject="measurements",
        images=images,
        goodness=None,
        provenance=collect_data_provenance(result.data, target, command, {}),
    )
    with storage.replace_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")
