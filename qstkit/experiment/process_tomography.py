"""Drop-in replacements for the process tomography experiments of Qiskit Experiments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Choi, Operator
from qiskit_experiments.library import tomography

from qstkit.arrays import factorize_rows
from qstkit.circuits.channels import convert_to_channel, get_input_qubits
from qstkit.circuits.preparation import Preparation
from qstkit.circuits.template import Template
from qstkit.data import Paulis
from qstkit.data.origin import get_output_qubits
from qstkit.errors import DataError
from qstkit.experiment import running
from qstkit.experiment.base_experiment import TemplateExperiment
from qstkit.experiment.binding import bind_calibration_circuits, bind_setting_circuits
from qstkit.experiment.passes import choose_experiment_passes
from qstkit.experiment.process_analysis import ProcessTomographyAnalysis
from qstkit.formats.experiment_data.bases import Basis
from qstkit.formats.experiment_data.processes import read_preparation_basis
from qstkit.measurements import Plan, plan
from qstkit.measurements.process.design import ALPHABET, Codes, design_reference
from qstkit.measurements.process.template import get_input_angles, prepend_input_layer

_MEASUREMENT_BASIS = tomography.basis.PauliMeasurementBasis()
_PREPARATION_BASIS = tomography.basis.PauliPreparationBasis()
_PAULI_BASES = tomography.basis.PauliPreparationBasis, tomography.basis.Pauli6PreparationBasis


# Saved experiments name this module and its classes.
class ProcessTomography(TemplateExperiment, tomography.ProcessTomography):
    """Process tomography with the arguments and results of Qiskit Experiments, fitted by qstkit.

    The circuit is transpiled once for all inputs and settings, and its final measurements are
    dropped unless they are conditions. The bases must be the Pauli bases, with four or six inputs;
    for others, set a `Fitter` in the original experiment.
    """

    def __init__(
        self,
        circuit: Any,
        backend: Any = None,
        physical_qubits: Sequence[int] | None = None,
        measurement_basis: Any = _MEASUREMENT_BASIS,
        measurement_indices: Sequence[int] | None = None,
        preparation_basis: Any = _PREPARATION_BASIS,
        preparation_indices: Sequence[int] | None = None,
        basis_indices: Sequence[tuple[list[int], list[int]]] | None = None,
        conditional_circuit_clbits: Any = False,
        analysis: Any = "default",
        target: Any = "default",
    ) -> None:
        is_pauli = isinstance(measurement_basis, type(_MEASUREMENT_BASIS))
        if not (is_pauli and isinstance(preparation_basis, _PAULI_BASES)):
            raise DataError(
                f"the bases must be Pauli bases, got {measurement_basis!r} and "
                f"{preparation_basis!r}; set fitter=Fitter() in the original ProcessTomography"
            )
        if getattr(circuit, "layout", None) is not None:
            measurement_indices = measurement_indices or get_output_qubits(circuit)
            preparation_indices = preparation_indices or get_input_qubits(circuit)
        analysis = ProcessTomographyAnalysis() if analysis == "default" else analysis
        super().__init__(
            *(circuit, backend, physical_qubits, measurement_basis, measurement_indices),
            *(preparation_basis, preparation_indices, basis_indices, conditional_circuit_clbits),
            analysis=analysis,
            target=None,
        )
        process = Preparation.from_circuit(
            self._circuit, self._meas_indices, self._cond_clbits or ()
        )
        self._circuit = process.circuit
        self._preparation = prepend_input_layer(process, self._prep_indices)
        self._letters = read_preparation_basis(preparation_basis, [0])[1]
        if isinstance(self.analysis, tomography.TomographyAnalysis):
            is_default = isinstance(target, str) and target == "default"
            self.analysis.set_options(
                target=self._target_quantum_channel() if is_default else target
            )

    def plan(self, backend: Any = None, shots: int | None = None) -> Plan:
        """Return the executions, jobs and estimated QPU time of a run, and send nothing.

        Args:
            backend: The backend; by default the experiment's.
            shots: The shots for each circuit; by default those of the run options.

        Returns:
            The plan, which prints as a table of its cost.
        """
        (letters, codes), backend, passes = self._list_rows(), backend or self.backend, 1
        shots = shots or running.get_shot_count(vars(self.run_options))
        if backend is not None and not running.is_local_backend(backend):
            passes = choose_experiment_passes(self.experiment_options.passes, len(codes), shots)
        pairs = zip(ALPHABET.format_labels(letters), Paulis.from_codes(codes), strict=True)
        return plan(
            *(self._circuit, backend, self._meas_indices, None, shots, self._mitigate),
            process={"input_qubits": self._prep_indices, "pairs": [*map("|".join, pairs)]},
            passes=passes,
            initial_layout=self.physical_qubits,
            optimization_level=self.transpile_options.optimization_level,
        )

    def _target_quantum_channel(self) -> Operator | Choi | None:
        inputs, outputs = self._prep_indices, self._meas_indices
        try:
            channel = convert_to_channel(self._circuit, len(inputs), len(outputs), inputs, outputs)
            if channel.is_unitary:
                return Operator(channel.compute_kraus_operators()[0])
            return Choi(channel.to_matrix() * 2 ** len(inputs), 2 ** len(inputs), 2 ** len(outputs))
        except DataError:  # it is too wide, or has gates without a matrix
            return None

    def _list_rows(self) -> tuple[Codes, Codes]:
        inputs, settings = map(np.array, zip(*self._basis_indices(), strict=True))
        basis = Basis.from_measurement_basis(None, self._meas_indices)
        return self._letters[inputs], basis.to_settings(settings).to_codes()

    def _bind_circuits(
        self, template: Template, is_transpiled: bool = True
    ) -> list[QuantumCircuit]:
        letters, codes = self._list_rows()
        qubit_metadata = {"read_qubits": list(template.qubits)} if is_transpiled else {}
        metadata = {**self._circuit.metadata, **qubit_metadata, "cond_clbits": self._cond_clbits}
        circuits = self._bind_rows(template, letters, codes, metadata)
        if not self._mitigate:
            return circuits
        starts = [
            (template.initial_layout or range(self.num_qubits))[q] for q in self._prep_indices
        ]
        shared = [template.qubits.index(q) if q in template.qubits else -1 for q in starts]
        rows = design_reference(letters, len(template.qubits))
        for circuit in self._bind_rows(self._compile_reference(template, is_transpiled), *rows, {}):
            circuit.name = f"reference_{circuit.name}"
            circuit.metadata = {"reference": {**circuit.metadata, "shared_qubits": shared}}
            circuits.append(circuit)
        settings = Paulis.from_codes(np.concatenate([codes, rows[1]]))
        return circuits + bind_calibration_circuits(template, settings, qubit_metadata)

    def _compile_reference(self, template: Template, is_transpiled: bool) -> Template:
        """Return the template of the inputs alone, on the qubits that ``template`` measures."""
        idle = Preparation(QuantumCircuit(n := len(template.qubits)), tuple(range(n)))
        reference = prepend_input_layer(idle, idle.qubits)
        if is_transpiled:
            options = vars(self.transpile_options)
            return running.compile_experiment_template(
                reference, self.backend, template.qubits, options
            )
        wide = Preparation(QuantumCircuit(self.num_qubits), template.qubits)
        layout = list(range(self.num_qubits))
        return Template.from_transpile_options(prepend_input_layer(wide, wide.qubits), layout, 0)

    def _bind_rows(
        self, template: Template, letters: Codes, codes: Codes, metadata: dict[str, Any]
    ) -> list[QuantumCircuit]:
        """Return the circuit of each row, in their order."""
        distinct, index = factorize_rows(letters)
        circuits, positions = [], {letter: k for k, letter in enumerate(self._letters.tolist())}
        for point, angles in enumerate(get_input_angles(distinct).tolist()):
            values = {f"input[{k}]": angle for k, angle in enumerate(angles)}
            indices = [positions[letter] for letter in distinct[point].tolist()]
            settings, name = Paulis.from_codes(codes[index == point]), self.experiment_type
            arguments = settings, name, {**metadata, "p_idx": indices}
            for circuit in bind_setting_circuits(template.bind_parameters(values), *arguments):
                circuit.name += f"_{tuple(indices)}"
                circuits.append(circuit)
        return [circuits[k] for k in np.argsort(np.argsort(index, kind="stable"))]


class MitigatedProcessTomography(ProcessTomography):
    """`ProcessTomography` with a readout calibration, and a reference for the prepared states."""

    _mitigate = True

    def __init__(
        self,
        circuit: Any,
        backend: Any = None,
        physical_qubits: Sequence[int] | None = None,
        measurement_indices: Sequence[int] | None = None,
        preparation_indices: Sequence[int] | None = None,
        basis_indices: Sequence[tuple[list[int], list[int]]] | None = None,
        conditional_circuit_clbits: Any = False,
        analysis: Any = "default",
        *,
        target: Any = "default",
    ) -> None:
        if type(analysis) is tomography.ProcessTomographyAnalysis:
            base_analysis, analysis = analysis, ProcessTomographyAnalysis()
            analysis.set_options(**vars(base_analysis.options))
        elif not isinstance(analysis, str | ProcessTomographyAnalysis | None):
            raise DataError(
                f"analysis must be a ProcessTomographyAnalysis, which applies the calibration, got "
                f"{type(analysis).__name__}; to change the fit, set its option fitter"
            )
        super().__init__(
            *(circuit, backend, physical_qubits, _MEASUREMENT_BASIS, measurement_indices),
            *(_PREPARATION_BASIS, preparation_indices, basis_indices, conditional_circuit_clbits),
            analysis=analysis,
            target=target,
        )
