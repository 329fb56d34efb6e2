"""Readout mitigation around a user's own tomography analysis."""

from qiskit_experiments.data_processing import LocalReadoutMitigator
from qiskit_experiments.framework import BaseAnalysis, ExperimentData
from qiskit_experiments.library import tomography

from qstkit.experiment.analysis import Results, StateTomographyAnalysis
from qstkit.formats.experiment_data.reading import TomographyRun


class MitigatingAnalysis(StateTomographyAnalysis):
    """Runs ``analysis`` on the settings' counts alone, in the calibrated measurement basis.

    Options that are set here apply to ``analysis``, as in the mitigated experiment of Qiskit
    Experiments.
    """

    def __init__(self, analysis: BaseAnalysis) -> None:
        super().__init__()
        self._analysis = analysis
        self._options.update_options(**vars(analysis.options))

    def resolve_fitter(self) -> None:
        """Return None, since the user's analysis selects the fitter."""

    def _run_base_analysis(
        self, data: ExperimentData, run: TomographyRun, mitigator: LocalReadoutMitigator | None
    ) -> Results:
        analysis = self._analysis.copy()
        options = {
            **vars(self.options),
            "measurement_qubits": run.origin.physical_qubits,
            "measurement_basis": tomography.basis.PauliMeasurementBasis(mitigator),
        }
        analysis.set_options(**{k: v for k, v in options.items() if hasattr(analysis.options, k)})
        rows = [datum for datum in data.data() if "m_idx" in datum["metadata"]]
        view = ExperimentData(data.experiment, backend=data.backend)
        view.metadata.update(data.metadata)
        view.add_data(rows)
        return analysis._run_analysis(view)
