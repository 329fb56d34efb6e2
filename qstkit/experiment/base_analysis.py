"""The part of the drop-in analyses that states and processes share."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from matplotlib.figure import Figure
from qiskit_experiments.data_processing import LocalReadoutMitigator
from qiskit_experiments.framework import AnalysisResultData, ExperimentData, Options
from qiskit_experiments.library import tomography

from qstkit.experiment.fitter import Fitter
from qstkit.experiment.result_storage import BulkStorageAnalysis
from qstkit.formats.experiment_data.bases import Basis
from qstkit.formats.experiment_data.reading import TomographyRun, extract_tomography_run
from qstkit.solvers import LinearInversion
from qstkit.startup import prefer_fast_startup

Results = tuple[list[AnalysisResultData], list[Figure]]


class FitterAnalysis(tomography.TomographyAnalysis):
    """Selects the fitter, and applies any calibration that the data hold."""

    @classmethod
    def _default_options(cls) -> Options:
        options = super()._default_options()
        options.update_options(fitter=Fitter(), plot=True, unmitigated_fit=False)
        return options

    def resolve_fitter(self) -> Fitter | None:
        """Return the `Fitter` that the options select, or None if they select another fitter.

        Raises:
            DataError: If ``fitter_options`` holds an option that a `Fitter` does not have.
        """
        if not isinstance(self.options.fitter, Fitter):
            return None
        fitter = self.options.fitter.apply_options(self.options.fitter_options)
        if fitter.solver is None and not self.options.rescale_positive:
            return replace(fitter, solver=LinearInversion())
        return fitter

    def run(
        self, experiment_data: ExperimentData, replace_results: bool = False, **options: Any
    ) -> ExperimentData:
        """Start the analysis, as the base class does.

        Args:
            experiment_data: The data.
            replace_results: Whether to replace earlier results, or else to analyze a copy.
            **options: Options for this run alone.

        Returns:
            The data, which hold the results after ``block_for_results``.
        """
        analysis = self
        if options:
            (analysis := self.copy()).set_options(**options)
        return BulkStorageAnalysis(analysis).run(experiment_data, replace_results)

    def _run_analysis(self, experiment_data: ExperimentData) -> Results:
        run = extract_tomography_run(experiment_data)
        if run.readout is None:
            return self._analyze_run(experiment_data, run, None)
        mitigator = LocalReadoutMitigator(list(run.readout.matrices), run.origin.physical_qubits)
        results, figures = self._analyze_run(experiment_data, run, mitigator, mitigated=True)
        results.append(AnalysisResultData("Local Readout Mitigator", mitigator))
        if self.options.unmitigated_fit:
            process = run.process and run.process._replace(reference=None)
            raw_run = run._replace(readout=None, process=process)
            raw = self._analyze_run(experiment_data, raw_run, None, mitigated=False)
            results, figures = results + raw[0], figures + raw[1]
        return results, figures

    @prefer_fast_startup()
    def _analyze_run(
        self,
        data: ExperimentData,
        run: TomographyRun,
        mitigator: LocalReadoutMitigator | None,
        **extra: bool,
    ) -> Results:
        if (fitter := self.resolve_fitter()) is not None:
            results, figures = self._run_fitter(fitter, run)
        else:
            results, figures = self._run_base_analysis(data, run, mitigator)
        for result in results:
            result.extra.update(self.options.extra, **extra)
        return results, figures

    def _run_fitter(self, fitter: Fitter, run: TomographyRun) -> Results:
        raise NotImplementedError

    def _read_basis(self, run: TomographyRun) -> Basis:
        qubits = run.origin.physical_qubits or ()
        basis = Basis.from_measurement_basis(self.options.measurement_basis, qubits)
        return basis._replace(readout=run.readout or basis.readout)

    def _run_base_analysis(
        self, data: ExperimentData, run: TomographyRun, mitigator: LocalReadoutMitigator | None
    ) -> Results:
        analysis = self.copy()
        analysis.set_options(measurement_qubits=run.origin.physical_qubits)
        if mitigator is not None:
            analysis.set_options(
                measurement_basis=tomography.basis.PauliMeasurementBasis(mitigator)
            )
        rows = [datum for datum in data.data() if "m_idx" in datum["metadata"]]
        view = SimpleNamespace(data=lambda: rows, metadata=data.metadata)
        return super(FitterAnalysis, analysis)._run_analysis(view)
