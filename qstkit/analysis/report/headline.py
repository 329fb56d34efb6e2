"""The top of a report: the headline figure, and any warning about it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from qstkit.analysis import summary
from qstkit.circuits.targets import Target
from qstkit.estimation.estimate import Estimate
from qstkit.templating import render_html

if TYPE_CHECKING:
    from qstkit.analysis.result import FitResult


def collect_headline_values(fit: FitResult, target: Target | None = None) -> dict[str, Any]:
    """Return the values of the template ``headline``: the fidelity, or else the purity."""
    result = fit.to_dict(target)
    name = "fidelity" if summary.has_fidelity_headline(result) else "purity"
    estimate = Estimate(**result[name]) if name in result else fit.purity()
    value, low, high = re.findall(r"[^][ ,]+", str(estimate))  # as many digits as the summary has
    warnings = [
        (not fit.converged, "The fit did not converge."),
        (not fit.physical, "The fitted matrix is unphysical: it has a negative eigenvalue."),
        (fit.goodness.ok is False, f"No {fit._subject} fits the data within shot noise."),
        (result["drift"] and result["drift"]["detected"], "The outcomes drifted during the run."),
    ]
    return {
        "name": name.capitalize(),
        "goodness": result["goodness"]["text"],
        "value": value,
        "interval": f"{low} to {high}",
        "warnings": [text for applies, text in warnings if applies],
        "rows": [*fit._format_rows(result), ("Solver", repr(fit))],
    }


def render_fit_html(fit: FitResult) -> str:
    """Return a fit as a notebook shows it.

    Args:
        fit: The fit.

    Returns:
        An HTML fragment, in which all text is escaped.
    """
    return render_html(__package__, "headline", **collect_headline_values(fit))
