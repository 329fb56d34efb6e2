"""Storing all results of an analysis at once.

Qiskit Experiments enlarges its pandas table for each result and each new key, which takes ten times
as long as the fit of two qubits.
"""

import uuid
from datetime import datetime
from typing import Any

from qiskit_experiments.framework import AnalysisResultData, BaseAnalysis, ExperimentData

from qstkit.circuits.qiskit_internals import set_analysis_results


class BulkStorageAnalysis(BaseAnalysis):
    """Runs ``analysis``, and stores the rows that `BaseAnalysis.run` would, in one operation."""

    def __init__(self, analysis: BaseAnalysis) -> None:
        super().__init__()
        self._analysis = analysis
        self.set_options(figure_names=analysis.options.figure_names)

    def _run_analysis(self, experiment_data: ExperimentData) -> tuple[list[Any], list[Any]]:
        results, figures = self._analysis._run_analysis(experiment_data)
        # Automatic saving uploads each row as it is added, and a subclass may return artifacts.
        if experiment_data.auto_save or not all(isinstance(r, AnalysisResultData) for r in results):
            return results, figures
        defaults = {
            "experiment": experiment_data.experiment_type,
            "components": self._analysis._get_experiment_components(experiment_data),
            "experiment_id": experiment_data.experiment_id,
            "backend": experiment_data.backend_name,
            "run_time": experiment_data.running_time,
            "created_time": datetime.now().astimezone(),
        }
        rows: dict[str, dict[str, Any]] = {}
        for result in results:
            row = result.as_table_element()
            row |= {key: row[key] or value for key, value in {**defaults, "tags": []}.items()}
            while (result_id := str(uuid.uuid4()))[:8] in rows:
                pass
            rows[result_id[:8]] = row | {"result_id": result_id}
        set_analysis_results(experiment_data, rows)
        return [], figures
