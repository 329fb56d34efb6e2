"""Extraction of counts from `ExperimentData`."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit.circuits.qiskit_internals import (
    get_measured_indices,
    get_measurement_basis,
    get_preparation_basis,
    get_prepared_circuit,
    get_prepared_indices,
)
from qstkit.data import CalibrationCounts, Origin, Readout
from qstkit.data.bit_packing import pack_bits
from qstkit.data.design import Design
from qstkit.data.run_calibration import create_run_readout
from qstkit.errors import DataError
from qstkit.formats.experiment_data.bases import Basis
from qstkit.formats.experiment_data.components import (
    CircuitCounts,
    get_component_metadata,
    group_circuits,
)
from qstkit.formats.experiment_data.processes import ProcessInputs
from qstkit.formats.experiment_data.shots import Shots
from qstkit.measurements.request import encode_circuit
from qstkit.validation import validate_integer

if TYPE_CHECKING:
    from qiskit_experiments.framework import ExperimentData

_CALIBRATION_TYPE = "LocalReadoutError"


class TomographyRun(NamedTuple):
    """The data of one tomography experiment.

    Attributes:
        shots: Its shots.
        readout: The calibration that ran with it, if any.
        origin: The provenance of the run.
        path: Its component indices in nested composite experiments.
        process: For process tomography, the inputs and the reference.
    """

    shots: Shots
    readout: Readout | None
    origin: Origin
    path: tuple[int, ...]
    process: ProcessInputs | None = None


def read_counts(
    data: ExperimentData, component: int | None = None, condition: int | None = None
) -> Any:
    """Return the counts of any tomography experiment, with its readout calibration.

    Data that were saved and loaded no longer name their basis, and are taken to be Pauli.

    Args:
        data: The `ExperimentData`, after ``block_for_results``.
        component: Which tomography to read, from 0, if a composite experiment holds several.
        condition: Keep only the shots in which the conditional bits had this value.

    Returns:
        `Counts` or `ProcessCounts`, which carry the circuit if ``data`` still has its
        unconditional experiment.

    Raises:
        DataError: If ``data`` holds no tomography, or several and ``component`` is None.
    """
    if not callable(getattr(data, "data", None)):
        raise DataError(f"data must be an ExperimentData, got {type(data).__name__}")
    shots, readout, origin, path, process = extract_tomography_run(data, component)
    experiment = data.experiment
    for index in path if experiment is not None else ():
        experiment = experiment.component_experiment(index)
    basis = Basis.from_measurement_basis(
        get_measurement_basis(experiment), origin.physical_qubits or ()
    )
    basis = basis._replace(readout=readout or basis.readout)
    if condition is not None:
        condition = validate_integer("condition", condition, 0, shots.condition_count - 1)
    elif experiment is not None and shots.condition_count == 1:
        circuit, qubits = get_prepared_circuit(experiment), get_measured_indices(experiment)
        origin = replace(origin, qpy=encode_circuit(circuit), qubits=qubits)
    if process is not None:
        states, indices = get_preparation_basis(experiment), get_prepared_indices(experiment)
        counts = process.create_counts(shots, basis, states, origin, condition)
        return replace(counts, input_qubits=indices)
    is_selected = slice(None) if condition is None else shots.conditions == condition
    state_counts = shots.to_counts(basis, origin, is_selected)
    if not (record := get_component_metadata(data.metadata, path)[1].get("design")):
        return state_counts
    design = Design.from_record(record)
    return replace(state_counts, design=design, randomized=design.purpose == "randomized")


def extract_tomography_run(data: ExperimentData, component: int | None = None) -> TomographyRun:
    """Return one tomography experiment of some `ExperimentData`."""
    groups, paths = group_circuits(data)
    if not paths:
        raise DataError(
            "the experiment data hold no tomography counts; call block_for_results() first, and "
            "see errors()"
        )
    if component is None and len(paths) > 1:
        raise DataError(f"the data hold {len(paths)} tomography runs; choose one with component")
    path = paths[validate_integer("component", component or 0, 0, len(paths) - 1)]
    rows = [row for row in groups[path] if "m_idx" in row.metadata]
    first_metadata, (parent_metadata, metadata) = (
        rows[0].metadata,
        get_component_metadata(data.metadata, path),
    )
    n = len(first_metadata["m_idx"])
    qubits = tuple(first_metadata.get("read_qubits") or metadata.get("m_qubits") or range(n))
    calibrations, bits = groups[path], list(range(n))
    # Qiskit Experiments' mitigated experiment calibrates all its qubits in a sibling component.
    if (
        len(rows) == len(groups[path])
        and parent_metadata.get("component_types", [""])[0] == _CALIBRATION_TYPE
    ):
        calibrated = parent_metadata["component_metadata"][0]["physical_qubits"]
        if set(qubits) <= set(calibrated):
            calibrations, bits = groups[*path[:-1], 0], [calibrated.index(q) for q in qubits]
    readout, readout_notes = _build_readout(calibrations, bits)
    origin = Origin(
        backend=data.backend_name or None,
        physical_qubits=qubits,
        job_ids=tuple(data.job_ids),
        time=data.start_datetime and data.start_datetime.isoformat(timespec="seconds"),
        notes=(
            *metadata.get("notes", ()),
            *first_metadata.get("simulation_notes", ()),
            *readout_notes,
        ),
        sampler_options=first_metadata.get("sampler_options"),
    )
    process = _build_process_inputs(groups[path], metadata) if first_metadata.get("p_idx") else None
    return TomographyRun(_build_shots(rows), readout, origin, path, process)


def _build_process_inputs(rows: list[CircuitCounts], metadata: dict[str, Any]) -> ProcessInputs:
    indices = np.array([row.metadata["p_idx"] for row in rows if "m_idx" in row.metadata])
    # The reference keeps its indices under another key, so that other analyses ignore it.
    references = [
        row._replace(metadata=row.metadata["reference"])
        for row in rows
        if "reference" in row.metadata
    ]
    if not references:
        return ProcessInputs(indices, metadata.get("p_qubits"))
    reference = _build_shots(references), np.array([row.metadata["p_idx"] for row in references])
    shared = tuple(references[0].metadata["shared_qubits"])
    return ProcessInputs(indices, metadata.get("p_qubits"), reference, shared)


def _build_shots(rows: list[CircuitCounts]) -> Shots:
    first_metadata = rows[0].metadata
    n = len(first_metadata["m_idx"])
    measured_bits, conditional_bits = (
        first_metadata.get("clbits") or range(n),
        sorted(first_metadata.get("cond_clbits") or ()),
    )
    index, bits, values = _parse_counts(rows, [*measured_bits, *conditional_bits])
    outcomes, conditions = (
        columns @ (1 << np.arange(columns.shape[1])) for columns in np.hsplit(bits, [n])
    )
    indices = np.array([row.metadata["m_idx"] for row in rows])
    passes = np.array([row.metadata.get("pass_index", 0) for row in rows])
    columns = indices, index, outcomes, values, conditions, 2 ** len(conditional_bits)
    return Shots(*columns, passes if passes.any() else None, pack_bits(bits[:, :n]))


def _build_readout(
    rows: list[CircuitCounts], bit_indices: list[int]
) -> tuple[Readout | None, tuple[str, ...]]:
    """Return the calibration that ``rows`` hold, if any, and its notes."""
    if not (rows := [row for row in rows if "state_label" in row.metadata]):
        return None, ()
    index, observed, values = _parse_counts(rows, bit_indices)
    labels = [row.metadata["state_label"] for row in rows]
    prepared = np.array([[int(label[-1 - bit]) for bit in bit_indices] for label in labels])
    if not np.ptp(prepared, axis=0).all():  # the job with the other states is missing
        return None, ()
    return create_run_readout(CalibrationCounts.from_bits(prepared[index], observed, values))


def _parse_counts(
    rows: list[CircuitCounts], clbits: list[int]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the row index, the ``clbits`` as ``[entry, bit]`` and the count of every key."""
    index = np.repeat(np.arange(len(rows)), [len(row.counts) for row in rows])
    values = np.fromiter(chain.from_iterable(row.counts.values() for row in rows), float)
    # One pass over all keys; a comma follows the last character of each, which is bit 0.
    text = ",".join(chain.from_iterable(row.counts for row in rows)).replace(" ", "") + ","
    characters = np.frombuffer(text.encode(), np.uint8)
    end_indices = np.flatnonzero(characters == ord(","))
    bit_indices = np.array([[row.bit_indices[bit] for bit in clbits] for row in rows])
    lengths = np.diff(end_indices, prepend=-1) - 1
    if text.strip("01,") or (lengths <= bit_indices.max(axis=1)[index]).any():
        raise DataError("the keys of the counts must be strings of all the circuit's bits")
    return index, characters[end_indices[:, None] - 1 - bit_indices[index]] - ord("0"), values
