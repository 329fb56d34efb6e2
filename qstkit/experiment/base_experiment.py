"""The transpilation and execution that the drop-in experiments share."""

from typing import Any

from qiskit import QuantumCircuit
from qiskit_experiments.framework import Options
from qiskit_experiments.library import tomography

from qstkit.circuits.preparation import Preparation
from qstkit.circuits.template import Template
from qstkit.experiment import running
from qstkit.experiment.base_analysis import FitterAnalysis
from qstkit.experiment.passes import run_in_passes
from qstkit.measurements import Plan
from qstkit.measurements.backends import list_noise_notes
from qstkit.measurements.hardware.options import is_twirled


class TemplateExperiment(tomography.TomographyExperiment):
    """A tomography whose circuits are bound copies of one transpiled template."""

    _mitigate = False
    _circuit: QuantumCircuit
    _preparation: Preparation

    def plan(self, backend: Any = None, shots: int | None = None) -> Plan:
        """Return the executions, jobs and estimated QPU time of a run, and send nothing."""
        raise NotImplementedError

    def _bind_circuits(
        self, template: Template, is_transpiled: bool = True
    ) -> list[QuantumCircuit]:
        raise NotImplementedError

    @classmethod
    def _default_experiment_options(cls) -> Options:
        options = super()._default_experiment_options()
        options.update_options(passes=None)
        return options

    def job_info(self, backend: Any = None) -> dict[str, Any]:
        """Return the numbers of circuits and jobs, counting the passes on hardware.

        Args:
            backend: The backend; by default the experiment's.

        Returns:
            The entries of Qiskit Experiments.
        """
        info = super().job_info(backend)
        if not running.is_local_backend(backend or self.backend):
            info["Total number of jobs"] = self.plan(backend).jobs
        return info

    def circuits(self) -> list[QuantumCircuit]:
        """Return a circuit for each setting, then any calibration circuits."""
        return self._bind_circuits(
            Template.from_transpile_options(self._preparation, list(range(self.num_qubits)), 0),
            False,
        )

    def _metadata(self) -> dict[str, Any]:
        notes = self._preparation.notes
        if running.is_uncoupled_aer(self.backend):
            notes += list_noise_notes(self.backend, self._compile_template())
        return {**super()._metadata(), "notes": list(notes)}

    def _finalize(self) -> None:
        super()._finalize()
        if isinstance(self.analysis, FitterAnalysis):
            self.analysis.resolve_fitter()  # rejects invalid options before a job is submitted

    def _transpiled_circuits(self) -> list[QuantumCircuit]:
        return self._bind_circuits(self._compile_template())

    def _compile_template(self) -> Template:
        return running.compile_experiment_template(
            self._preparation, self.backend, self.physical_qubits, vars(self.transpile_options)
        )

    def _max_circuits(self, backend: Any = None) -> int | None:
        if not running.is_local_backend(backend or self.backend):
            return super()._max_circuits(backend)  # `run_in_passes` limits the executions
        maximum = running.compute_max_circuits(vars(self.run_options))
        return min(super()._max_circuits(backend) or maximum, maximum)

    def _run_jobs(
        self, circuits: list[QuantumCircuit], sampler: Any = None, **run_options: Any
    ) -> list[Any]:
        if sampler is None and not self._backend_run and running.is_local_backend(self.backend):
            return running.run_on_aer(
                self.backend, circuits, run_options, self._max_circuits() or 1
            )
        if (options := running.extract_sampler_options(sampler)) is not None:
            for circuit in circuits:
                circuit.metadata = {**circuit.metadata, "sampler_options": options}
            if is_twirled(options) and running.is_uncoupled_aer(self.backend):
                circuits = running.decompose_for_twirling(circuits)
        run_jobs = super()._run_jobs
        if not running.is_local_backend(self.backend):
            source = self.backend if self._backend_run else sampler
            run_options["shots"] = running.get_shot_count(run_options, source)
            passes = self.experiment_options.passes
            return run_in_passes(run_jobs, self.backend, circuits, sampler, run_options, passes)
        circuits_per_job = running.compute_max_circuits(run_options, sampler)
        chunks = (
            circuits[start : start + circuits_per_job]
            for start in range(0, len(circuits), circuits_per_job)
        )
        return [job for chunk in chunks for job in run_jobs(chunk, sampler, **run_options)]
