"""The analysis of the drop-in process tomography."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from qiskit_experiments.framework import AnalysisResultData
from qiskit_experiments.library import tomography
from uncertainties import ufloat

from qstkit.analysis import ProcessReconstruction
from qstkit.analysis.plots.figures import LazyFigure
from qstkit.errors import DataError
from qstkit.experiment.base_analysis import FitterAnalysis, Results
from qstkit.experiment.fitter import Fitter
from qstkit.experiment.process_fits import convert_process_fits, reject_conditional_indices
from qstkit.formats.experiment_data.reading import TomographyRun

_TRACE_TOLERANCE = 1e-5


# Saved experiments name this module and class.
class ProcessTomographyAnalysis(FitterAnalysis, tomography.ProcessTomographyAnalysis):
    """The results of Qiskit Experiments from qstkit's fit, with intervals and goodness of fit.

    ``process_fidelity`` estimates the measured process; its ``low`` and ``high`` are the 95%
    interval. The options are those of `StateTomographyAnalysis`. Under
    ``conditional_circuit_clbits``, each outcome gets a trace-non-increasing fit.
    """

    def _run_fitter(self, fitter: Fitter, run: TomographyRun) -> Results:
        options = self.options
        if run.process is None:
            raise DataError("these are data of state tomography; use StateTomographyAnalysis")
        reject_conditional_indices(
            options.conditional_measurement_indices, options.conditional_preparation_indices
        )
        arguments = run.shots, self._read_basis(run), options.preparation_basis, run.origin
        fits = fitter.fit_processes(run.process.split_conditions(*arguments))
        matrices, metadata = convert_process_fits(fits)
        # The base class formats the matrices, and tests their positivity.
        states = self._fit_state_results(lambda *_: (matrices, metadata), *[None] * 4, qpt=True)
        checks = self._positivity_result(states, qpt=True)
        checks.append(_create_trace_result(matrices, len(run.process.indices[0])))
        fidelities, figures = [], list[Figure]()
        target = options.target if len(fits) == 1 else None
        for state, fit in zip(states, fits, strict=True):
            del state.extra["eigvecs"]
            state.quality = "good" if fit and fit.converged and fit.goodness.ok else "bad"
            if fit is None:
                continue
            state.chisq = fit.goodness.ratio
            state.extra.update(goodness=str(fit.goodness), notes=list(fit.notes))
            if target is not None:
                fidelities.append(self._create_fidelity_result(fit, target, state.quality))
            if options.plot:
                figures.append(
                    LazyFigure(fit, None if options.plot is True else options.plot, target)
                )
        return states + fidelities + checks, figures

    def _create_fidelity_result(
        self, fit: ProcessReconstruction, target: Any, quality: str
    ) -> AnalysisResultData:
        channel = fit.resolve_target(target)
        estimate = fit.fidelity(channel)
        extra = {"low": estimate.low, "high": estimate.high, "error": estimate.error}
        value = np.float64(estimate.value)
        return AnalysisResultData(
            "process_fidelity",
            ufloat(value, estimate.error) if self.options.target_bootstrap_samples else value,
            quality=quality,
            extra=extra | {"fitted_fidelity": fit.fitted_fidelity(channel)},
        )


def _create_trace_result(matrices: list[Any], input_count: int) -> AnalysisResultData:
    """Test the sum of the Choi matrices. The test of the base class is one of unitality."""
    d_in, total = 2**input_count, np.sum(matrices, axis=0)
    reduced = np.trace(total.reshape(d_in, len(total) // d_in, d_in, -1), axis1=1, axis2=3)
    delta = float(np.abs(np.linalg.eigvalsh(reduced - np.eye(d_in))).sum())
    is_preserving = delta < _TRACE_TOLERANCE
    extra = {} if is_preserving else {"delta": delta}
    return AnalysisResultData("trace_preserving", is_preserving, extra=extra)
