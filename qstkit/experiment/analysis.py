"""The analysis of the drop-in state tomography."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from qiskit.quantum_info import DensityMatrix, state_fidelity
from qiskit_experiments.framework import AnalysisResultData
from qiskit_experiments.library import tomography
from uncertainties import ufloat

from qstkit import circuits
from qstkit.analysis.plots.figures import LazyFigure
from qstkit.analysis.target_description import describe_target
from qstkit.errors import DataError
from qstkit.experiment.base_analysis import FitterAnalysis, Results
from qstkit.experiment.branch_fits import BranchFit
from qstkit.experiment.fitter import Fitter
from qstkit.formats.experiment_data.reading import TomographyRun
from qstkit.formats.experiment_data.shots import Branch


# Saved experiments name this module and class.
class StateTomographyAnalysis(FitterAnalysis, tomography.StateTomographyAnalysis):
    """The results of Qiskit Experiments from qstkit's fit, with intervals and goodness of fit.

    ``state_fidelity`` estimates the prepared state; its ``low`` and ``high`` are the 95% interval.
    Where the data hold a readout calibration, it is applied and reported. The options are those of
    the base class, with these changes:

    - ``fitter``: a `Fitter` by default. Any other fitter runs the analysis of the base class.
    - ``fitter_options``: for a `Fitter`, its attributes.
    - ``rescale_positive``: False selects linear inversion, unless the `Fitter` names a solver.
    - ``plot``: whether to add a figure for each state, or the kind of figure.
    - ``unmitigated_fit``: whether to add a fit without the calibration.
    - ``target``: for conditional tomography, it may be a list with a state for each outcome.
    """

    def _run_fitter(self, fitter: Fitter, run: TomographyRun) -> Results:
        if run.process is not None:
            raise DataError("these are data of process tomography; use ProcessTomographyAnalysis")
        options, basis = self.options, self._read_basis(run)
        conditional_qubits = options.conditional_measurement_indices
        states, fidelities, figures = [], [], list[Figure]()
        is_positive: dict[tuple[int, ...] | None, bool] = {}
        for fit in fitter.fit_branches(
            run.shots.split_branches(basis, run.origin, conditional_qubits)
        ):
            states.append(state := self._create_state_result(fit))
            key = fit.branch.condition.get("conditional_measurement_index")
            is_positive[key] = is_positive.get(key, True) and state.extra["positive"]
            if (target := self._get_target(fit.branch)) is not None:
                fidelities.append(self._create_fidelity_result(fit, state, target))
            if options.plot and fit.reconstruction is not None:
                kind = None if options.plot is True else options.plot
                figures.append(LazyFigure(fit.reconstruction, kind, target))
        positives = [AnalysisResultData("positive", value) for value in is_positive.values()]
        for key, result in zip(is_positive, positives, strict=True):
            result.extra.update({"conditional_measurement_index": key} if key else {})
        return states + fidelities + positives, figures

    def _get_target(self, branch: Branch) -> Any:
        if "conditional_measurement_index" in branch.condition:
            return None
        target, outcome = self.options.target, branch.condition.get("conditional_circuit_outcome")
        is_state_list = isinstance(target, list) and not any(np.isscalar(item) for item in target)
        return target[outcome] if outcome is not None and is_state_list else target

    def _create_state_result(self, fit: BranchFit) -> AnalysisResultData:
        """Return the ``state`` result, after ``rescale_positive`` and ``rescale_trace``."""
        branch, matrix, metadata = fit.branch, fit.build_density_matrix(), fit.build_metadata()
        eigenvalues = raw_eigenvalues = fit.compute_eigenvalues()
        is_positive = fit.reconstruction is None or fit.reconstruction.physical
        if is_rescaled := bool(self.options.rescale_positive and not is_positive):
            (state,), (extra,) = tomography.fitters.postprocess_fitter(
                matrix, {}, make_positive=True
            )
            matrix, eigenvalues, is_positive = state.data, extra["eigvals"], True
        trace = 1.0 if self.options.rescale_trace else branch.probability
        extra = {
            "trace": trace,
            "eigvals": trace * eigenvalues,
            "raw_eigvals": trace * raw_eigenvalues,
            "rescaled_psd": is_rescaled,
            "fitter_metadata": {"fitter": "qstkit", **metadata},
            "conditional_probability": branch.probability,
            **branch.condition,
            "positive": is_positive,
            "goodness": metadata.get("goodness"),
            "notes": metadata["notes"],
            "measured": metadata.get("data"),
        }
        matrix *= trace
        return AnalysisResultData(
            "state",
            DensityMatrix(matrix, dims=(2,) * branch.qubit_count),
            chisq=fit.reconstruction and fit.reconstruction.goodness.ratio,
            quality=fit.quality,
            extra=extra,
        )

    def _create_fidelity_result(
        self, fit: BranchFit, state: AnalysisResultData, target: Any
    ) -> AnalysisResultData:
        estimate, fitted_fidelity = (
            fit.estimate_fidelity(target),
            fit.compute_fitted_fidelity(target),
        )
        factor = circuits.convert_to_factor(target, fit.branch.qubit_count)
        if state.extra["rescaled_psd"]:
            normalized_state = state.value / state.extra["trace"]
            fitted_fidelity = state_fidelity(normalized_state, factor @ factor.conj().T, False)
        description, value = (
            describe_target(target, factor, None, False),
            np.float64(estimate.value),
        )
        extra = {
            "low": estimate.low,
            "high": estimate.high,
            "error": estimate.error,
            "fitted_fidelity": fitted_fidelity,
            "target": description["name"],
            "target_purity": description["purity"],
            **fit.branch.condition,
        }
        return AnalysisResultData(
            "state_fidelity",
            ufloat(value, estimate.error) if self.options.target_bootstrap_samples else value,
            quality=fit.quality,
            extra=extra,
        )
