"""Drop-in replacements for the state tomography experiments of Qiskit Experiments."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, Statevector
from qiskit_experiments.framework import ExperimentConfig
from qiskit_experiments.library import tomography

from qstkit.circuits.exact import compute_conditional_factors
from qstkit.circuits.preparation import Preparation
from qstkit.circuits.template import Template
from qstkit.data import Paulis
from qstkit.errors import DataError
from qstkit.experiment import running
from qstkit.experiment.analysis import StateTomographyAnalysis
from qstkit.experiment.base_experiment import TemplateExperiment
from qstkit.experiment.binding import bind_calibration_circuits, bind_setting_circuits
from qstkit.experiment.custom_analysis import MitigatingAnalysis
from qstkit.experiment.passes import choose_experiment_passes
from qstkit.formats.experiment_data.bases import Basis, get_basis_indices
from qstkit.measurements import Plan, plan, settings_for
from qstkit.measurements.setting_choice import compute_design_factor, parse_settings
from qstkit.validation import Seed, require_memory

_PAULI_BASIS = tomography.basis.PauliMeasurementBasis()
_MAX_MIXED_TARGET_QUBITS = 12


# Saved experiments name this module and its classes.
class StateTomography(TemplateExperiment, tomography.StateTomography):
    """State tomography with the arguments and results of Qiskit Experiments, fitted by qstkit.

    The circuit is transpiled once for all settings, and its final measurements are dropped unless
    they are conditions. On hardware the circuits run in shuffled passes, whose number is the
    experiment option ``passes``. The additional arguments are:

    Args:
        settings: The settings to measure; by default all: labels whose rightmost letter is the
            first measured qubit, or a number of settings to choose for the state.
        seed: The seed for that choice.
    """

    def __init__(
        self,
        circuit: Any,
        backend: Any = None,
        physical_qubits: Sequence[int] | None = None,
        measurement_basis: Any = _PAULI_BASIS,
        measurement_indices: Sequence[int] | None = None,
        basis_indices: Sequence[list[int]] | None = None,
        conditional_circuit_clbits: Any = False,
        analysis: Any = "default",
        target: Any = "default",
        *,
        settings: Iterable[str] | int | None = None,
        seed: Seed = None,
    ) -> None:
        if not isinstance(measurement_basis, tomography.basis.PauliMeasurementBasis):
            raise DataError(
                f"the measurement basis {measurement_basis!r} is not supported: it must be a "
                f"PauliMeasurementBasis"
            )
        if not measurement_indices and getattr(circuit, "layout", None) is not None:
            measurement_indices = circuit.layout.final_index_layout()
        analysis = StateTomographyAnalysis() if analysis == "default" else analysis
        super().__init__(
            *(circuit, backend, physical_qubits, measurement_basis, measurement_indices),
            *(basis_indices, conditional_circuit_clbits, analysis),
            target=None,
        )
        self._preparation = Preparation.from_circuit(
            self._circuit, self._meas_indices, self._cond_clbits or ()
        )
        self._circuit = self._preparation.circuit
        if self._cond_clbits and not any(step.clbits for step in self._circuit.data):
            raise DataError("conditional_circuit_clbits needs a circuit that measures into them")
        if settings is not None:
            if basis_indices is not None:
                raise DataError("give settings or basis_indices, not both")
            if isinstance(settings, numbers.Integral):
                settings = settings_for(
                    compute_design_factor(self._preparation), int(settings), seed
                )
            rows = parse_settings(settings, len(self._meas_indices))  # type: ignore[arg-type]
            indices = get_basis_indices(Paulis.from_codes(rows.to_codes()))
            self.set_experiment_options(basis_indices=[([], index) for index in indices])
        if isinstance(self.analysis, tomography.TomographyAnalysis):
            is_default = isinstance(target, str) and target == "default"
            self.analysis.set_options(target=self._target_quantum_state() if is_default else target)

    @property
    def settings(self) -> Paulis:
        """The settings that are measured."""
        n, basis_indices = len(self._meas_indices), self.experiment_options.basis_indices
        if basis_indices is None:
            require_memory(10_000 * 3**n, f"{3**n:,} circuits", "choose fewer with settings")
        indices = np.array([index for _, index in self._basis_indices()])
        return Basis.from_measurement_basis(None, range(n)).to_settings(indices)

    def plan(self, backend: Any = None, shots: int | None = None) -> Plan:
        """Return the executions, jobs and estimated QPU time of a run, and send nothing.

        Args:
            backend: The backend; by default the experiment's.
            shots: The shots for each setting; by default those of the run options.

        Returns:
            The plan, which prints as a table of its cost.
        """
        backend, settings, passes = backend or self.backend, self.settings, 1
        shots = shots or running.get_shot_count(vars(self.run_options))
        if backend is not None and not running.is_local_backend(backend):
            passes = choose_experiment_passes(self.experiment_options.passes, len(settings), shots)
        return plan(
            *(self._circuit, backend, self._meas_indices, settings, shots),
            mitigate=self._mitigate,
            passes=passes,
            initial_layout=self.physical_qubits,
            optimization_level=self.transpile_options.optimization_level,
        )

    def config(self) -> ExperimentConfig:
        """Return the experiment's configuration, whose options hold the chosen settings."""
        config = super().config()
        return replace(config, kwargs={**config.kwargs, "settings": None, "seed": None})

    def _target_quantum_state(self) -> Any:
        """Return the ideal state of the measured qubits, or a list by conditional outcome."""
        bits = sorted(self._cond_clbits or ())
        try:
            factors = compute_conditional_factors(self._circuit, self._meas_indices, bits)
        except DataError:  # it is too wide, or has gates without a matrix
            return None
        states = [_convert_factor_to_state(factors.get(value)) for value in range(2 ** len(bits))]
        return states if bits else states[0]

    def _bind_circuits(
        self, template: Template, is_transpiled: bool = True
    ) -> list[QuantumCircuit]:
        settings = self.settings
        qubit_metadata = {"read_qubits": list(template.qubits)} if is_transpiled else {}
        metadata = {**self._circuit.metadata, **qubit_metadata, "cond_clbits": self._cond_clbits}
        circuits = bind_setting_circuits(template, settings, self.experiment_type, metadata)
        if self._mitigate:
            circuits += bind_calibration_circuits(template, settings, qubit_metadata)
        return circuits


class MitigatedStateTomography(StateTomography):
    """`StateTomography` with a readout calibration of the qubits measured after routing."""

    _mitigate = True

    def __init__(
        self,
        circuit: Any,
        backend: Any = None,
        physical_qubits: Sequence[int] | None = None,
        measurement_indices: Sequence[int] | None = None,
        basis_indices: Sequence[list[int]] | None = None,
        conditional_circuit_clbits: Any = False,
        analysis: Any = "default",
        *,
        target: Any = "default",
        settings: Iterable[str] | int | None = None,
        seed: Seed = None,
    ) -> None:
        if type(analysis) is tomography.StateTomographyAnalysis:
            base_analysis, analysis = analysis, StateTomographyAnalysis()
            analysis.set_options(**vars(base_analysis.options))
        elif not isinstance(analysis, str | StateTomographyAnalysis | None):
            analysis = MitigatingAnalysis(analysis)
        super().__init__(
            *(circuit, backend, physical_qubits, _PAULI_BASIS, measurement_indices),
            *(basis_indices, conditional_circuit_clbits, analysis, target),
            settings=settings,
            seed=seed,
        )


def _convert_factor_to_state(factor: Any) -> Statevector | DensityMatrix | None:
    if factor is not None and factor.shape[1] == 1:
        return Statevector(factor[:, 0])
    if factor is None or len(factor) > 2**_MAX_MIXED_TARGET_QUBITS:
        return None
    return DensityMatrix(factor @ factor.conj().T)
