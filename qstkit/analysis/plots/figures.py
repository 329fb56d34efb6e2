"""The named plots, and the figures that hold them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from qstkit.analysis.plots import amplitudes, chain, diagnostics, matrix, paulis, process, values
from qstkit.analysis.plots.style import PaperFigure
from qstkit.circuits.targets import Target
from qstkit.errors import DataError
from qstkit.states import StateModel, TensorNetworkState
from qstkit.validation import validate_choice

if TYPE_CHECKING:
    from qstkit.analysis.result import FitResult


class Plot[Values](NamedTuple):
    """One kind of plot.

    Attributes:
        collect: Extracts plain values from a fit and its target.
        draw: Draws those values into a figure.
        caption: The caption in the report.
        shows_target: Whether ``collect`` needs the target; otherwise it gets None.
        is_diagnostic: Whether the report shows it with the goodness of fit.
        needs_pure_target: Whether it cannot be drawn without one; for a process, a unitary.
    """

    collect: Callable[[Any, StateModel | None], Values]
    draw: Callable[[Figure, Values], None]
    caption: str
    shows_target: bool = True
    is_diagnostic: bool = False
    needs_pure_target: bool = False


_MATRIX_CAPTION = "The fitted density matrix. Qubit 0 is the last bit of a label."
KINDS: dict[str, Plot] = {
    "city": Plot(values.collect_state_values, matrix.draw_city, _MATRIX_CAPTION),
    "heatmap": Plot(
        values.collect_state_values, matrix.draw_heatmap, _MATRIX_CAPTION, shows_target=False
    ),
    "amplitudes": Plot(
        values.collect_state_values,
        amplitudes.draw_amplitudes,
        "The largest amplitudes of the fitted state's leading eigenvector.",
    ),
    "paulis": Plot(
        values.collect_pauli_values, paulis.draw_paulis, "Estimates of the largest Pauli values."
    ),
    "bloch": Plot(
        values.collect_bloch_values, paulis.draw_bloch_vectors, "The Bloch vector of each qubit."
    ),
    "spectrum": Plot(
        values.collect_state_values,
        diagnostics.draw_spectrum,
        "The fitted state's eigenvalues. Those past the rank, in grey, are white noise.",
    ),
    "residuals": Plot(
        values.collect_residual_values,
        diagnostics.draw_residuals,
        "Where noise alone explains the misfit, about 95% of the points lie in the band.",
        shows_target=False,
        is_diagnostic=True,
    ),
    "convergence": Plot(
        values.collect_convergence_values,
        diagnostics.draw_convergence,
        "The solver's loss at each iteration.",
        shows_target=False,
        is_diagnostic=True,
    ),
}
CHAIN_KINDS: dict[str, Plot] = {
    "entropy": Plot(
        chain.collect_entropy_values,
        chain.draw_entropy,
        "The fitted entropy of all qubits up to each cut. Noise makes it grow along the chain.",
    ),
    "correlations": Plot(
        chain.collect_correlation_values,
        chain.draw_correlations,
        "The fitted connected correlation of each two qubits, along their best axes.",
        shows_target=False,
    ),
    "infidelity": Plot(
        chain.collect_infidelity_values,
        chain.draw_infidelity,
        "Where the fit loses its fidelity: the terms add up to −ln F. A faulty gate raises those "
        "of its qubits and of their neighbours.",
        needs_pure_target=True,
    ),
    **KINDS,
}
PROCESS_KINDS: dict[str, Plot] = {
    "ptm": Plot(
        process.collect_ptm_values,
        process.draw_ptm,
        "The fitted Pauli transfer matrix. Qubit 0 is the last letter of a label.",
    ),
    "chi": Plot(
        process.collect_chi_values,
        process.draw_chi,
        "The fitted χ matrix, at trace 1.",
        shows_target=False,
    ),
    "errors": Plot(
        process.collect_error_values,
        process.draw_errors,
        "The largest Pauli rotations and Pauli errors after the target, with 95% intervals.",
        needs_pure_target=True,
    ),
    "spectrum": KINDS["spectrum"]._replace(
        caption="The Choi state's eigenvalues. Those past the Kraus rank, in grey, are white noise."
    ),
    "residuals": KINDS["residuals"],
    "convergence": KINDS["convergence"],
}


def get_plot_kinds(fit: FitResult) -> dict[str, Plot]:
    """Return the kinds of plot that apply to ``fit``."""
    if isinstance(fit.state, TensorNetworkState):
        return CHAIN_KINDS
    return {"state": KINDS, "process": PROCESS_KINDS}[fit._subject]


def list_report_kinds(fit: FitResult, target: Target | None) -> list[str]:
    """Return the kinds of `FitResult.list_report_plots` that can be drawn with ``target``."""
    kinds, entries = fit.list_report_plots(), get_plot_kinds(fit)
    unconditional = [kind for kind in kinds if not entries[kind].needs_pure_target]
    if unconditional == kinds:
        return kinds
    resolved = _resolve_optional_target(fit, target)
    is_pure = resolved is not None and resolved.compute_purity() > 1 - 1e-9
    return kinds if is_pure and getattr(resolved, "is_unitary", True) else unconditional


def get_default_kind(dims: tuple[int, ...]) -> str:
    """Return the default kind of plot for a state with the subsystem dimensions ``dims``."""
    d = math.prod(dims)
    return "city" if d <= 8 else "heatmap" if d <= 64 else "amplitudes"


def plot(fit: FitResult, kind: str | None = None, target: Target | None = None) -> Figure:
    """Return a plot as a figure of pyplot's, so that ``plt.show()`` shows it.

    Args:
        fit: The fit to draw.
        kind: One of `KINDS` or, for a process, of `PROCESS_KINDS`; by default a plot of the
            state that depends on ``fit.n``, or the transfer matrix.
        target: The state to draw beside it; by default the circuit that the data carry.

    Returns:
        The figure.

    Raises:
        DataError: If ``kind`` is unknown, or ``target`` is not a state of ``fit.n`` qubits.
    """
    return create_pyplot_figure(lambda result: _draw_plot(result, fit, kind, target))


def create_pyplot_figure(draw: Callable[[Figure], None]) -> Figure:
    """Return a new figure of pyplot's, after ``draw`` has filled it."""
    from matplotlib import pyplot

    result = pyplot.figure(layout="constrained", FigureClass=PaperFigure)
    try:
        draw(result)
    except BaseException:
        pyplot.close(result)
        raise
    if "inline" in matplotlib.get_backend():
        pyplot.close(result)  # a notebook would show it twice
    return result


def figure(fit: FitResult, kind: str | None = None, target: Target | None = None) -> Figure:
    """Return the same as `plot`, as a figure that needs no display and does not use pyplot.

    Args:
        fit: The fit to draw.
        kind: As for `plot`.
        target: As for `plot`.

    Returns:
        The figure.

    Raises:
        DataError: If ``kind`` is unknown, or ``target`` is invalid.
    """
    result = PaperFigure(layout="constrained")
    _draw_plot(result, fit, kind, target)
    return result


class LazyFigure(PaperFigure):
    """The result of `figure`, initialized and drawn when an instance attribute is first accessed.

    Drawing takes longer than a small fit, and Qiskit Experiments stores only `Figure` instances.
    """

    def __init__(
        self, fit: FitResult, kind: str | None = None, target: Target | None = None
    ) -> None:
        vars(self)["_pending_plot"] = fit, _validate_kind(kind, fit), target

    def _draw_pending_plot(self) -> None:
        if arguments := vars(self).pop("_pending_plot", None):
            super().__init__(layout="constrained")
            _draw_plot(self, *arguments)

    def __getattr__(self, name: str) -> Any:
        self._draw_pending_plot()
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: object) -> None:
        self._draw_pending_plot()
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        self._draw_pending_plot()
        return super().__getstate__()  # type: ignore[return-value]


def _resolve_optional_target(fit: FitResult, target: Target | None) -> StateModel | None:
    if target is not None:
        return fit.resolve_target(target)
    try:
        return fit.resolve_target()
    except (DataError, ImportError):  # the data carry no circuit, or one that the summary reports
        return None


def _validate_kind(kind: str | None, fit: FitResult) -> str:
    kinds = get_plot_kinds(fit)
    if kind is None:
        kind = get_default_kind(fit.dims) if kinds is KINDS else next(iter(kinds))
    validate_choice("kind", kind, kinds)
    return kind


def _draw_plot(result: Figure, fit: FitResult, kind: str | None, target: Target | None) -> None:
    entry = get_plot_kinds(fit)[_validate_kind(kind, fit)]
    resolved = _resolve_optional_target(fit, target) if entry.shows_target else None
    entry.draw(result, entry.collect(fit, resolved))
