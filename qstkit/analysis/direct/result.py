"""What data determine without a fitted state, with a summary, plots and a report."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from qstkit import storage
from qstkit.analysis.direct import estimates, values
from qstkit.analysis.direct.estimator import create_direct_estimator
from qstkit.analysis.tables import EstimateTable
from qstkit.analysis.text_rows import format_labelled_rows
from qstkit.circuits.targets import Target
from qstkit.data import Dataset
from qstkit.data.display import format_dims
from qstkit.data.pauli_terms import ObservableLike
from qstkit.estimation.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class DirectResult:
    """The estimates of a dataset that has no fit, with the output methods of a fit.

    Args:
        data: The dataset, on up to 4096 qubits.
        notes: Remarks for the summary.

    Attributes:
        data: The dataset.
        n: The number of qubits.
        notes: The remarks, and those of the data.
    """

    def __init__(self, data: Dataset, notes: Iterable[str] = ()) -> None:
        self._estimator = create_direct_estimator(data)
        self.data, self.n, self.notes = data, data.n, (*notes, *data.origin.notes)
        self._last: tuple[bytes, values.Comparison] | None = None

    def _compare_with_target(self, target: Target | None) -> values.Comparison:
        """Return the comparison with ``target``; summaries and reports repeat the last one."""
        comparison = values.Comparison(self._estimator, target)
        if self._last is None or self._last[0] != comparison.key:
            self._last = comparison.key, comparison
        return self._last[1]

    def fidelity(self, target: Target | None = None) -> Estimate:
        """Estimate the squared fidelity of the prepared state.

        Args:
            target: As for `estimate_fidelity`.

        Returns:
            The estimate, or its bounds.

        Raises:
            DataError: As `estimate_fidelity` does.
        """
        return self._compare_with_target(target).fidelity

    def expectation(self, observable: ObservableLike) -> Estimate:
        """Estimate an expectation value in the prepared state.

        Args:
            observable: As for `estimate_expectations`.

        Returns:
            The estimate, or its bounds.

        Raises:
            DataError: As `estimate_expectations` does.
        """
        return self._estimator.estimate_expectations([observable])[0]

    def purity(self, qubits: Iterable[int] | None = None) -> Estimate:
        """Estimate ``tr ρ²`` of a subsystem.

        Args:
            qubits: The subsystem; by default all qubits.

        Returns:
            The estimate, or its bounds.

        Raises:
            DataError: As `estimate_purity` does.
        """
        return estimates.estimate_purity(self.data, qubits)

    def to_dict(self, target: Target | None = None) -> dict[str, Any]:
        """Collect the results, from which the summary and the report are written.

        Args:
            target: As for `estimate_fidelity`. Without any target there is no fidelity.

        Returns:
            Plain JSON values. The ``value`` of a fidelity that is only bounded is None.

        Raises:
            DataError: As `estimate_fidelity` does.
        """
        has_target = target is not None or values.has_default_target(self.data)
        comparison = self._compare_with_target(target) if has_target else None
        return values.collect_results(self.data, comparison, self.notes)

    def summary(self, target: Target | None = None) -> str:
        """Format the results as text.

        Args:
            target: As for `to_dict`.

        Returns:
            One labelled line for each result, the fidelity first.

        Raises:
            DataError: As `estimate_fidelity` does.
        """
        rows = values.format_rows(self.to_dict(target))
        return f"{self!r}\n{format_labelled_rows(rows)}"

    def to_table(self, target: Target | None = None) -> EstimateTable:
        """Tabulate the fidelities of the summary, for CSV, LaTeX or pandas.

        Args:
            target: As for `estimate_fidelity`.

        Returns:
            One row for each estimate.

        Raises:
            DataError: As `estimate_fidelity` does.
        """
        rows = self._compare_with_target(target).list_fidelities()
        return EstimateTable("quantity", list(rows), {"estimate": list(rows.values())})

    def plot(self, kind: str | None = None, target: Target | None = None) -> Figure:
        """Draw the results.

        Args:
            kind: "parity", "stabilizers" or "fidelity"; by default the first that applies.
            target: As for `estimate_fidelity`.

        Returns:
            A figure of pyplot's.

        Raises:
            DataError: If ``kind`` does not apply to the data and the target.
        """
        from qstkit.analysis.plots.figures import create_pyplot_figure

        return create_pyplot_figure(self._compare_with_target(target).select_plot(kind))

    def draw_figure(self, kind: str | None = None, target: Target | None = None) -> Figure:
        """Draw the same as `plot`, on a figure that does not use pyplot.

        Args:
            kind: As for `plot`.
            target: As for `plot`.

        Returns:
            The figure.

        Raises:
            DataError: If ``kind`` does not apply to the data and the target.
        """
        from qstkit.analysis.plots.style import PaperFigure

        self._compare_with_target(target).select_plot(kind)(
            figure := PaperFigure(layout="constrained")
        )
        return figure

    def report(
        self, path: storage.PathLike, target: Target | None = None, command: str | None = None
    ) -> None:
        """Write one HTML page that works offline.

        Args:
            path: The file, which ends in ``.html``.
            target: As for `to_dict`.
            command: The command that made the result, if any.

        Raises:
            DataError: If ``path`` cannot be written or ``target`` is invalid.
        """
        from qstkit.analysis.direct.report import write_direct_report

        write_direct_report(self, path, target, command)

    def save(self, path: storage.PathLike) -> None:
        """Write the data with the notes; ``DirectResult(qstkit.load(path))`` restores the result.

        Args:
            path: A ``.json`` or an ``.h5`` file.

        Raises:
            DataError: If ``path`` has another suffix or cannot be written.
        """
        replace(self.data, origin=replace(self.data.origin, notes=self.notes)).save(path)

    def __reduce__(self) -> tuple[type[DirectResult], tuple[Dataset, tuple[str, ...]]]:
        return type(self), (self.data, self.notes[: len(self.notes) - len(self.data.origin.notes)])

    def __repr__(self) -> str:
        return f"Direct estimates | {format_dims(self.data.dims)} | no fitted state"

    def __str__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from qstkit.analysis.direct.report import render_direct_html

        return render_direct_html(self)
