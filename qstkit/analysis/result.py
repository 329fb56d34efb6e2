"""The members that the result of every fit has, whatever its data and its state model."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, singledispatch
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qstkit import storage
from qstkit.analysis.summary import format_headline, format_rows
from qstkit.analysis.tables import EstimateTable, find_estimates
from qstkit.analysis.target_description import TargetDescription, describe_target
from qstkit.analysis.text_rows import format_labelled_rows
from qstkit.analysis.values import collect_results, describe_solver_run
from qstkit.circuits.targets import Target, convert_array_to_factor, convert_to_factor
from qstkit.data import Dataset, get_dataset_type
from qstkit.data.display import format_dims
from qstkit.errors import DataError
from qstkit.estimation import Estimate, Goodness
from qstkit.estimation.error_budget import ErrorBudget
from qstkit.estimation.estimator import Estimator
from qstkit.estimation.goodness import compute_residuals
from qstkit.estimation.readout_effects import estimate_readout_effects
from qstkit.estimation.registry import create_estimator
from qstkit.kernels.threads import limit_threads
from qstkit.likelihoods import Likelihood, create_likelihood
from qstkit.solvers.solution import Solution
from qstkit.states import LowRankState, StateModel
from qstkit.validation import validate_integer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# BLAS starts no threads up to this dimension, and limiting them would take a tenth of an estimate.
_MAX_UNTHREADED_DIMENSION = 4


class FitResult:
    """A fitted state model, with its data, its fidelity estimate and its output.

    Attributes:
        state: The fitted state model.
        dims: The dimension of each subsystem, subsystem 0 first.
        n: The number of qubits, or of subsystems.
        physical: Whether the state is positive, which only linear inversion can fail to be.
        solver: The solver's name.
        converged: Whether the last run of the solver met its tolerance.
        iterations: The steps of that run.
        history: The loss at each of them, shape (iterations,).
        notes: The solver's choices, and remarks on the run.
        seconds: The time that the fit took, without its estimates.
        seed: The seed that repeats the fit and its estimates.
        measurements_per_rank: Under MPI, the settings or values that each rank fitted.
    """

    measurements_per_rank: list[int] | None = None
    # What was measured, which selects the plots and the wording of the report.
    _subject = "state"
    # On an MPI rank that lacks some of the data, the error of estimates and of `save`.
    _missing_data_error: str | None = None

    def __init__(
        self, likelihood: Likelihood, solution: Solution, solver: str, seconds: float, seed: int
    ) -> None:
        self._likelihood, self._solution = likelihood, solution
        self._data: Dataset = likelihood.data  # under MPI, possibly a view of all ranks' rows
        self.state: StateModel = solution.state
        self.dims, self.n, self.physical = (
            self.state.dims,
            len(self.state.dims),
            self.state.is_physical,
        )
        self.solver, self.seconds, self.seed = solver, seconds, seed
        self.converged, self.history = solution.converged, solution.history
        self.iterations = len(solution.history)
        self.notes = (*solution.notes, *self._data.origin.notes)

    @cached_property
    def data(self) -> Dataset:
        """The data that were fitted. Under MPI, rank 0 gathers the ranks' parts on first use."""
        return self._data.gather_rows()

    def _require_all_data(self) -> None:
        if self._missing_data_error is not None:
            raise DataError(self._missing_data_error)

    @cached_property
    def _estimator(self) -> Estimator:
        self._require_all_data()
        return create_estimator(self.state, self._likelihood, self._solution)

    def resolve_target(self, target: Target | None = None) -> StateModel:
        """Return a target as a state model on the measured subsystems.

        Args:
            target: A circuit, a Qiskit state, a vector, a density matrix or another fit, whose
                state counts as exact. None is the circuit that the data carry.

        Returns:
            The normalized state.

        Raises:
            DataError: If there is no target, or it is not a state with the dimensions `dims`.
        """
        if target is None and (target := self._data.circuit) is None:
            raise DataError("these data carry no circuit, so a target must be given")
        target = target.state if isinstance(target, FitResult) else target
        target = self._data.origin.condition_target(target)
        if set(self.dims) == {2}:
            return LowRankState(convert_to_factor(target, self.n, self._data.origin.qubits), 0.0)
        return LowRankState(convert_array_to_factor(target, self.dims), 0.0, self.dims)

    def _describe_target(
        self, target: Target, resolved: StateModel, is_default: bool
    ) -> TargetDescription:
        factor = resolved.to_low_rank().factor
        return describe_target(target, factor, self._data.origin.qubits, is_default, self.dims)

    def fitted_fidelity(self, target: Target | None = None) -> float:
        """Compute the squared fidelity of the fitted state. It measures the solver.

        Args:
            target: As for `resolve_target`.

        Returns:
            The fidelity, which exceeds 1 only for an unphysical fit.

        Raises:
            DataError: If the target is missing or invalid.
        """
        return self._compute_fitted_fidelity(self.resolve_target(target))

    def _compute_fitted_fidelity(self, target: StateModel) -> float:
        value = self.state.compute_fidelity(target)
        return min(value, 1.0) if self.physical else value

    def fidelity(self, target: Target | None = None) -> Estimate:
        """Estimate the squared fidelity of the prepared state. This is the figure to publish.

        Args:
            target: As for `resolve_target`.

        Returns:
            The estimate, within [0, 1].

        Raises:
            DataError: If the target is missing or invalid.
        """
        return self._estimate_fidelity(self.resolve_target(target))

    def _estimate_fidelity(self, target: StateModel) -> Estimate:
        with limit_threads() if self._likelihood.d > _MAX_UNTHREADED_DIMENSION else nullcontext():
            return self._estimator.estimate_fidelity(target).clip_to_range(0.0, 1.0)

    @limit_threads()
    def estimate_error_budget(self, target: Target | None = None) -> ErrorBudget:
        """Split the infidelity into its readout, coherent and incoherent parts.

        Args:
            target: A pure state, as for `resolve_target`.

        Returns:
            The parts, the best single-qubit rotations and the worst qubit.

        Raises:
            DataError: If the target is missing, invalid or mixed, or the fit is not a dense one.
        """
        resolved = self.resolve_target(target)
        budget = self._estimate_error_budget(resolved, self._estimate_fidelity(resolved))
        if budget is None:
            raise DataError(
                "an error budget needs a pure target, and a dense fit of data with known noise"
            )
        return budget

    def _estimate_error_budget(self, target: StateModel, fidelity: Estimate) -> ErrorBudget | None:
        budget = self._estimator.estimate_error_budget(target, fidelity.value)
        if budget and (effects := estimate_readout_effects(self._estimator, self._data, target)):
            return replace(budget, readout=fidelity.value - effects.raw_fidelity.value)
        return budget

    @limit_threads()
    def purity(self) -> Estimate:
        """Estimate ``tr ρ²`` of the prepared state.

        Returns:
            The estimate, within [1/d, 1].
        """
        return self._estimator.estimate_purity().clip_to_range(1 / math.prod(self.dims), 1.0)

    @property
    @limit_threads()
    def goodness(self) -> Goodness:
        """Whether any state explains the data within shot noise."""
        return self._estimator.goodness

    @limit_threads()
    def residuals(self) -> NDArray[np.float64]:
        """Compare the fitted state with each setting, value or projector.

        Returns:
            Each one's deviance in standard deviations of the noise, shape (m,).
        """
        return compute_residuals(self._likelihood, self.state, self.goodness)

    @limit_threads()
    def to_dict(self, target: Target | None = None) -> dict[str, Any]:
        """Collect the results, from which the summary and the report are written.

        Args:
            target: As for `resolve_target`. Without any target there is no fidelity.

        Returns:
            Plain JSON values.

        Raises:
            DataError: If ``target`` is invalid.
        """
        return collect_results(self, target)

    def summary(self, target: Target | None = None) -> str:
        """Format the results as text.

        Args:
            target: As for `to_dict`.

        Returns:
            One labelled line for each result, the fidelity first.

        Raises:
            DataError: If ``target`` is invalid.
        """
        return f"{self!r}\n{format_labelled_rows(self._format_rows(self.to_dict(target)))}"

    def _format_rows(self, results: storage.Record) -> list[tuple[str, str]]:
        return format_rows(results)

    def _format_size(self) -> str:
        return format_dims(self.dims)

    def to_table(self, target: Target | None = None) -> EstimateTable:
        """Tabulate the estimates of the summary, for CSV, LaTeX or pandas.

        Args:
            target: As for `to_dict`.

        Returns:
            One row for each estimate.

        Raises:
            DataError: If ``target`` is invalid.
        """
        rows = dict(find_estimates(self.to_dict(target))) or {"purity": self.purity()}
        return EstimateTable("quantity", list(rows), {"estimate": list(rows.values())})

    def plot(self, kind: str | None = None, target: Target | None = None) -> Figure:
        """Draw the fit.

        Args:
            kind: One of `qstkit.analysis.plots.KINDS`; by default the state.
            target: As for `to_dict`.

        Returns:
            A figure of pyplot's.

        Raises:
            DataError: If ``kind`` is unknown or ``target`` is invalid.
        """
        from qstkit.analysis.plots import plot

        return plot(self, kind, target)

    def list_report_plots(self) -> list[str]:
        """Return the kinds of plot that the report shows, in their order."""
        kinds = ["heatmap" if math.prod(self.dims) <= 64 else "amplitudes"]
        kinds += ["paulis"] * (set(self.dims) == {2})
        return [*kinds, "spectrum", "residuals", *["convergence"] * (len(self.history) > 2)]

    def report(self, path: storage.PathLike, target: Target | None = None) -> None:
        """Write one HTML page that works offline.

        Args:
            path: The file, which ends in ``.html``.
            target: As for `to_dict`.

        Raises:
            DataError: If ``path`` cannot be written or ``target`` is invalid.
        """
        from qstkit.analysis.report import write_report

        write_report(self, path, target)

    def save(self, path: storage.PathLike) -> None:
        """Write the fit with its data, for `qstkit.load`.

        Args:
            path: A ``.json`` or an ``.h5`` file.

        Raises:
            DataError: If ``path`` has another suffix or cannot be written.
        """
        storage.write_record(path, "fit", self.to_record())

    def to_record(self) -> storage.Record:
        """Return the fit as a record for `qstkit.storage`, with the data that estimates need."""
        self._require_all_data()
        return {
            **self._solution.to_record(),
            "solver": self.solver,
            "seconds": self.seconds,
            "seed": self.seed,
            "data_kind": self.data.kind,
            "data": self.data.to_record(),
        }

    @classmethod
    def from_record(cls, record: storage.Record) -> Any:
        """Return the result of a record from `to_record`, in the class for its state model."""
        import_module("qstkit.analysis.fitting")  # registers the result class of each state model
        data = get_dataset_type(record["data_kind"]).from_record(record["data"])
        solution = Solution.from_record(record, data.dims)
        likelihood = create_likelihood(data, state_type=type(solution.state))
        seed = validate_integer("seed", record["seed"], 0)
        result_type = get_result_type(solution.state)
        result_type._validate_saved_solution(solution)
        return result_type(
            likelihood, solution, str(record["solver"]), float(record["seconds"]), seed
        )

    @staticmethod
    def _validate_saved_solution(solution: Solution[Any]) -> None:
        """Raise an error if a field that only this class's estimates read is invalid."""

    def __reduce__(self) -> tuple[Callable[[storage.Record], FitResult], tuple[storage.Record]]:
        """Let a fit be copied, or returned by a worker process, without its operators."""
        return type(self).from_record, (self.to_record(),)

    def __repr__(self) -> str:
        return format_headline(describe_solver_run(self), self.dims, self.state.hyperparameters)

    def __str__(self) -> str:
        return repr(self) if self._missing_data_error else self.summary()

    def _repr_html_(self) -> str:
        from qstkit.analysis.report import render_fit_html

        return render_fit_html(self)


@singledispatch
def get_result_type(state: StateModel) -> type[FitResult]:
    """Return the result class that is registered for the type of ``state``."""
    return FitResult
