"""The shots of a process's run as `ProcessCounts`, or as counts of its Choi state."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from qstkit.circuits.channels import create_choi_circuit, get_input_qubits
from qstkit.data import Counts, Design, Origin, Paulis, ProcessCounts, ShotTable
from qstkit.data.bit_packing import extract_bits, pack_bits
from qstkit.data.process.input_states import InputAlphabet
from qstkit.data.process.rows import create_passes, validate_rows
from qstkit.data.run_calibration import attach_readout
from qstkit.errors import DataError

if TYPE_CHECKING:
    from qstkit.measurements.run_data import RunData

_ALPHABET = InputAlphabet.from_preparations(None)


def _join_points(data: RunData, circuit_index: int) -> tuple[NDArray[np.uint8], ShotTable]:
    """Return the letters ``[row, qubit]`` and the shots of all points of one circuit."""
    points = np.flatnonzero(np.array(data.manifest.output["parts"]) == circuit_index).tolist()
    tables = [cast(ShotTable, data.shots[point]) for point in points]
    letters = _ALPHABET.parse_labels([data.manifest.output["inputs"][point] for point in points])
    return letters.repeat([*map(len, tables)], axis=0), ShotTable.concatenate(tables)


def _create_origin(data: RunData) -> Origin:
    origin = replace(data.origins[0], qpy=data.manifest.output["qpy"])
    return (
        origin.condition_circuit(selection) if (selection := data.manifest.postselect) else origin
    )


def _count_rows(data: RunData, circuit_index: int) -> ProcessCounts:
    """Return the counts of the process (0) or of its reference (1)."""
    n, (letters, shots) = data.manifest.settings.n, _join_points(data, circuit_index)
    selection = {} if circuit_index else data.manifest.postselect
    columns = [n + data.manifest.get_clbits(0).index(clbit) for clbit in selection]
    is_accepted = (extract_bits(shots.outcomes, columns) == [*selection.values()]).all(axis=1)
    if not (weights := shots.weights * is_accepted).any():
        cause = f"passes postselect={selection}" if shots.weights.any() else "has been collected"
        raise DataError(f"no shot of the {['process', 'reference'][circuit_index]} {cause}")
    rows, outcomes = shots.setting_index, (shots.outcomes[:, 0] % 2**n).astype(np.int64)
    table = np.bincount(rows << n | outcomes, weights, len(shots) << n).reshape(len(shots), -1)
    settings = Paulis.from_codes(shots.settings.to_codes()[:, :n])
    counts = ProcessCounts(
        _ALPHABET, letters, settings, table, trials=shots.shots if selection else None
    )
    if shots.passes is not None and not (circuit_index or selection):
        counts = replace(
            counts, passes=create_passes(counts, (rows, shots.passes, outcomes, weights))
        )
    return validate_rows(counts)


def assemble_process_counts(data: RunData) -> ProcessCounts:
    """Return the counts of `qstkit.measure_process`, with its calibration and its reference."""
    output, origin = data.manifest.output, _create_origin(data)
    circuit, inputs = origin.circuit, tuple(output["input_qubits"])
    is_default = inputs == (origin.qubits or (circuit is not None and get_input_qubits(circuit)))
    counts = replace(
        _count_rows(data, 0), origin=origin, input_qubits=None if is_default else inputs
    )
    if data.calibration_qubits is not None:
        counts = attach_readout(counts, data.calibration)  # type: ignore[type-var]
    if 1 not in output["parts"]:
        return counts
    layout, physical = output.get("initial_layout"), origin.physical_qubits or ()
    # The layout of a circuit that is wider than the device lists only its active qubits.
    layout = (
        layout if layout and circuit is not None and len(layout) >= circuit.num_qubits else None
    )
    starts = [layout[qubit] for qubit in inputs] if layout else inputs
    ends = list(physical if layout else output["output_qubits"])
    shared = tuple(ends.index(qubit) if qubit in ends else -1 for qubit in starts)
    try:
        return replace(counts, reference_qubits=shared).with_reference(_count_rows(data, 1))
    except DataError as error:  # the counts remain valid without it
        notes = *counts.origin.notes, f"The preparation is not corrected, because {error}."
        return replace(counts, origin=replace(counts.origin, notes=notes))


def assemble_choi_counts(data: RunData) -> Counts:
    """Return the counts of `qstkit.measure_process_fidelity`.

    Preparing an eigenstate is the same as measuring the other half of a Bell pair and finding the
    complex conjugate of that state. So the inputs are the outcomes of error-free extra qubits.
    """
    output, n, origin = data.manifest.output, data.manifest.settings.n, _create_origin(data)
    letters, shots = _join_points(data, 0)
    input_codes, input_bits = (
        np.array([2, 1, 3], np.uint8)[letters // 2],
        letters % 2 ^ (letters >= 4),
    )
    bits = np.hstack([extract_bits(shots.outcomes, range(n)), input_bits[shots.setting_index]])
    codes = np.hstack([shots.settings.to_codes()[:, :n], input_codes])
    table = replace(shots, n=codes.shape[1], codes=codes, outcomes=pack_bits(bits))
    counts = Counts.from_shot_table(table, design=Design.from_record(output["design"]))
    if (circuit := origin.circuit) is not None:
        choi = create_choi_circuit(circuit, output["input_qubits"])
        qubits = *output["output_qubits"], *range(circuit.num_qubits, choi.num_qubits)
        origin = replace(origin, qpy=Origin.encode_circuit(choi), qubits=qubits)
    note = "These are counts of the Choi state, so the fidelity is the process fidelity."
    counts = replace(
        counts, origin=replace(origin, physical_qubits=None, notes=(*origin.notes, note))
    )
    if 1 not in output["parts"]:
        return counts
    prepared, shots = _join_points(data, 1)
    cells = 2 * extract_bits(shots.outcomes, range(n)) + prepared[shots.setting_index]
    confusion_counts = [np.bincount(column, shots.weights, 4).reshape(2, 2) for column in cells.T]
    return attach_readout(
        counts, np.array(confusion_counts + [1e15 * np.eye(2)] * letters.shape[1])
    )
