"""An analysis that estimates a state's properties without a fit."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from matplotlib.figure import Figure
from qiskit_experiments.framework import AnalysisResultData, BaseAnalysis, ExperimentData, Options
from uncertainties import ufloat

from qstkit import analysis
from qstkit.analysis.direct.values import has_default_target
from qstkit.data import Counts
from qstkit.estimation import Estimate
from qstkit.formats.experiment_data.reading import read_counts
from qstkit.storage import Record


# Saved experiments name this module and class.
class DirectEstimationAnalysis(BaseAnalysis):
    """The ``estimate_*`` functions, for `DirectEstimation` or any state tomography experiment.

    Each result's value has its standard error, and its ``low`` and ``high`` are the 95% interval.
    Where the data only bound a quantity, they are the bounds, the value is NaN and the quality is
    "bad". A readout calibration in the data is applied. The options are:

    - ``target``: for ``state_fidelity``; by default that of the design or the circuit.
    - ``fidelity``: whether to estimate it; by default if there is a target and no other option.
    - ``observables``: a list, with one ``expectation_value`` for each.
    - ``subsystems``: lists of qubits, with a ``purity`` and a ``renyi_entropy`` for each.
    - ``bipartitions``: pairs of such lists, with a ``negativity`` and a ``mutual_information``.
    - ``randomized``: whether the settings were drawn uniformly; None takes it from the data.
    """

    @classmethod
    def _default_options(cls) -> Options:
        options = super()._default_options()
        options.update_options(
            target=None,
            fidelity=None,
            observables=(),
            subsystems=(),
            bipartitions=(),
            randomized=None,
        )
        return options

    def _run_analysis(
        self, experiment_data: ExperimentData
    ) -> tuple[list[AnalysisResultData], list[Figure]]:
        counts, results = read_counts(experiment_data), []
        if self.options.randomized is not None:
            counts = replace(counts, randomized=bool(self.options.randomized))
        for name, estimate, labels in self._iterate_estimates(counts):
            extra = {**asdict(estimate), **labels, "mitigated": counts.readout is not None}
            value = extra.pop("value")
            has_error = estimate.determined and estimate.error > 0
            results.append(
                AnalysisResultData(
                    name,
                    ufloat(value, estimate.error) if has_error else value,
                    quality="good" if estimate.determined else "bad",
                    extra=extra,
                )
            )
        return results, []

    def _iterate_estimates(self, counts: Counts) -> Iterator[tuple[str, Estimate, Record]]:
        options = self.options
        has_others = any(map(len, (options.observables, options.subsystems, options.bipartitions)))
        is_fidelity_design = bool(counts.design and counts.design.sample)
        is_implied = is_fidelity_design or (has_default_target(counts) and not has_others)
        if options.fidelity or (
            options.fidelity is None and (options.target is not None or is_implied)
        ):
            yield "state_fidelity", analysis.estimate_fidelity(counts, options.target), {}
        values = analysis.estimate_expectations(counts, options.observables)
        for index, estimate in enumerate(values):
            yield "expectation_value", estimate, {"observable_index": index}
        for qubits in map(list, options.subsystems):
            labels = {"subsystem": qubits}
            yield "purity", analysis.estimate_purity(counts, qubits), labels
            yield "renyi_entropy", analysis.estimate_renyi_entropy(counts, qubits), labels
        for first, second in options.bipartitions:
            pair = {"bipartition": [list(first), list(second)]}
            yield "negativity", analysis.estimate_negativity(counts, first, second), pair
            information = analysis.estimate_mutual_information(counts, first, second)
            yield "mutual_information", information, pair
