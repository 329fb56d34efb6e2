"""An experiment that measures any design, on any number of qubits."""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qiskit import QuantumCircuit
from qiskit_experiments.framework import Options

from qstkit.circuits.targets import Target
from qstkit.data.design import Design
from qstkit.data.settings import Settings, SettingsLike
from qstkit.errors import DataError
from qstkit.experiment import running
from qstkit.experiment.estimation_analysis import DirectEstimationAnalysis
from qstkit.experiment.simulated_jobs import simulate_circuits
from qstkit.experiment.tomography import StateTomography
from qstkit.measurements.designs.fidelity import design_fidelity_settings
from qstkit.measurements.setting_choice import parse_settings
from qstkit.validation import Seed


# Saved experiments name this module and class.
class DirectEstimation(StateTomography):
    """Measures a design, for the fidelity or other estimates of `DirectEstimationAnalysis`.

    Each row of the design is one circuit, of 100 shots by default.

    Args:
        circuit: The circuit that prepares the state.
        backend: The backend.
        physical_qubits: The device's qubit for each of the circuit's.
        measurement_indices: The circuit's qubits that hold the state; by default all.
        settings: A design or Pauli labels; or the number of rows of a design for the fidelity.
        mitigate: Whether to calibrate the readout as well.
        target: The pure target of that design; by default the circuit's noiseless output.
        seed: The seed of that design.

    Raises:
        DataError: If ``settings`` are invalid or are not Pauli settings, or the target is mixed.
    """

    def __init__(
        self,
        circuit: QuantumCircuit,
        backend: Any = None,
        physical_qubits: Sequence[int] | None = None,
        measurement_indices: Sequence[int] | None = None,
        *,
        settings: SettingsLike | int = 400,
        mitigate: bool = True,
        target: Target | None = None,
        seed: Seed = None,
    ) -> None:
        super().__init__(
            *(circuit, backend, physical_qubits),
            measurement_indices=measurement_indices,
            analysis=DirectEstimationAnalysis(),
        )
        preparation, self._mitigate = self._preparation, mitigate
        if not isinstance(settings, numbers.Integral):
            rows = parse_settings(settings, len(preparation.qubits))  # type: ignore[arg-type]
            self.analysis.set_options(target=target)
        elif target is None:
            rows = design_fidelity_settings(
                preparation.circuit, int(settings), seed, qubits=preparation.qubits
            )
        else:
            rows = design_fidelity_settings(target, int(settings), seed)
        if (n := rows.to_codes().shape[1]) != len(preparation.qubits):
            raise DataError(
                f"settings are for {n} qubits, but {len(preparation.qubits)} are measured"
            )
        self.set_experiment_options(design=rows.to_record())

    @classmethod
    def _default_experiment_options(cls) -> Options:
        options = super()._default_experiment_options()
        options.update_options(design=None)
        return options

    @classmethod
    def _default_run_options(cls) -> Options:
        options = super()._default_run_options()
        options.update_options(shots=100)
        return options

    @property
    def settings(self) -> Settings:  # type: ignore[override]
        """The settings that are measured, one for each circuit."""
        record = self.experiment_options.design
        return (Design if "purpose" in record else Settings).from_record(record)

    def config(self) -> Any:
        """Return the experiment's configuration, whose options hold the design."""
        config = super().config()
        placeholder = ["Z" * len(self._preparation.qubits)]
        return replace(config, kwargs={**config.kwargs, "settings": placeholder})

    def _metadata(self) -> dict[str, Any]:
        record = self.experiment_options.design
        return {**super()._metadata(), "design": record if "purpose" in record else None}

    def _run_jobs(
        self, circuits: list[QuantumCircuit], sampler: Any = None, **run_options: Any
    ) -> list[Any]:
        is_direct = sampler is None and not self._backend_run and "noise_model" not in run_options
        if is_direct and running.is_local_backend(self.backend):
            return [
                simulate_circuits(self.backend, self._compile_template(), circuits, run_options)
            ]
        return super()._run_jobs(circuits, sampler, **run_options)
