"""The only module that accesses private attributes of Qiskit's packages.

Each function covers something that has no public API. ``tests/circuits/test_qiskit_internals.py``
checks each one against the installed versions. Subclasses in `qstkit.experiment` also override and
call the protected members that Qiskit Experiments provides for subclasses.
"""

import copy
from collections.abc import Iterable, Set
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from qiskit import QuantumCircuit
    from qiskit.circuit import CircuitInstruction
    from qiskit.providers import BackendV2, JobV1
    from qiskit.transpiler import TranspileLayout
    from qiskit_aer.backends.aerbackend import AerBackend
    from qiskit_aer.noise import NoiseModel, QuantumError, ReadoutError
    from qiskit_aer.primitives import SamplerV2
    from qiskit_experiments.framework import ExperimentData
    from qiskit_experiments.library.tomography import TomographyExperiment
    from qiskit_experiments.library.tomography.basis import MeasurementBasis, PreparationBasis
    from qiskit_ibm_runtime import Session


def append_unchecked(circuit: QuantumCircuit, instructions: Iterable[CircuitInstruction]) -> None:
    """Append ``instructions``, whose bits must be in ``circuit``, without validation or copies."""
    for instruction in instructions:
        circuit._append(instruction)


def set_analysis_results(data: ExperimentData, rows: dict[str, dict[str, Any]]) -> None:
    """Replace the table of analysis results by ``rows``, each under its short result ID."""
    import pandas as pd

    table = data._analysis_results
    columns = list(dict.fromkeys(chain(table.DEFAULT_COLUMNS, *rows.values())))
    cells = (row.get(column) for row in rows.values() for column in columns)
    values = np.fromiter(cells, object).reshape(len(rows), len(columns))
    with table._lock:
        table._data = pd.DataFrame(values, list(rows), columns, dtype=object)


def set_layout(circuit: QuantumCircuit, layout: TranspileLayout) -> None:
    """Set the read-only property ``circuit.layout``."""
    circuit._layout = layout


def get_session_backend(session: Session) -> BackendV2:
    """Return the backend of a `Session` or `Batch`; ``session.backend()`` returns only its name."""
    return session._backend


def get_backend_instance(backend: BackendV2) -> str | None:
    """Return the service instance of an `IBMBackend`, or None for any other backend."""
    return getattr(backend, "_instance", None)


def set_job_backend(job: JobV1, backend: BackendV2) -> None:
    """Set the value that ``job.backend()`` returns."""
    job._backend = backend


def get_prepared_circuit(experiment: TomographyExperiment) -> QuantumCircuit:
    """Return the circuit whose output a tomography experiment measures."""
    return experiment._circuit


def get_measured_indices(experiment: TomographyExperiment) -> tuple[int, ...]:
    """Return the indices of the circuit's qubits that a tomography experiment measures."""
    return experiment._meas_indices


def get_measurement_basis(experiment: TomographyExperiment | None) -> MeasurementBasis | None:
    """Return the basis of a tomography experiment's circuits, or None without an experiment."""
    return getattr(experiment, "_meas_circ_basis", None)


def get_preparation_basis(experiment: TomographyExperiment | None) -> PreparationBasis | None:
    """Return the input states of a process tomography, or None without an experiment."""
    return getattr(experiment, "_prep_circ_basis", None)


def get_prepared_indices(experiment: TomographyExperiment | None) -> tuple[int, ...] | None:
    """Return the indices of the circuit's input qubits, or None without an experiment."""
    return getattr(experiment, "_prep_indices", None)


def has_device_target(simulator: AerBackend) -> bool:
    """Return whether ``simulator`` was built with ``from_backend`` or an explicit ``target``."""
    return simulator._target is not None


def get_quantum_error(
    model: NoiseModel, label: str, qubits: tuple[int, ...]
) -> QuantumError | None:
    """Return the error of the instruction ``label`` on ``qubits``; a local one has precedence."""
    local_errors = model._local_quantum_errors.get(label, {})
    return local_errors.get(qubits, model._default_quantum_errors.get(label))


def get_readout_error(model: NoiseModel, qubits: tuple[int, ...]) -> ReadoutError | None:
    """Return the readout error on exactly ``qubits``; a local one has precedence."""
    default_error = model._default_readout_error if len(qubits) == 1 else None
    return model._local_readout_errors.get(qubits, default_error)


def list_joint_readout_qubits(model: NoiseModel) -> list[tuple[int, ...]]:
    """Return the qubits of each readout error that acts on more than one qubit."""
    return [qubits for qubits in model._local_readout_errors if len(qubits) > 1]


def has_noise_passes(model: NoiseModel) -> bool:
    """Return whether ``model`` adds errors in transpiler passes, as for relaxation in delays."""
    return bool(model._custom_noise_passes)


def apply_noise_passes(model: NoiseModel, circuit: QuantumCircuit) -> QuantumCircuit:
    """Return ``circuit`` with the errors that the transpiler passes of ``model`` insert."""
    pass_manager = model._pass_manager()
    return circuit if pass_manager is None else pass_manager.run(circuit)


def restrict_noise_model(model: NoiseModel, qubits: Set[int]) -> NoiseModel:
    """Return a shallow copy of ``model`` without the local errors that involve other qubits."""

    def select_errors[Error](errors: dict[tuple[int, ...], Error]) -> dict[tuple[int, ...], Error]:
        return {indices: error for indices, error in errors.items() if set(indices) <= qubits}

    restricted = copy.copy(model)
    restricted._local_quantum_errors = {
        label: select_errors(errors) for label, errors in model._local_quantum_errors.items()
    }
    restricted._local_readout_errors = select_errors(model._local_readout_errors)
    return restricted


def get_aer_sampler_backend(sampler: SamplerV2) -> AerBackend:
    """Return the simulator behind Aer's `SamplerV2`."""
    return sampler._backend
