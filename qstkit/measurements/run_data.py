"""The shots of a run, and the results that they are assembled into."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from qiskit import QuantumCircuit

from qstkit.circuits.preparation import bind_by_name
from qstkit.data.calibration import CalibrationCounts
from qstkit.data.counts import Counts
from qstkit.data.counts_list import CountsList
from qstkit.data.design import Design
from qstkit.data.origin import Origin
from qstkit.data.postselection import ClassicalBits
from qstkit.data.readout import Readout
from qstkit.data.run_calibration import RunCalibration, attach_readout
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError
from qstkit.measurements.manifest import Manifest
from qstkit.measurements.process.output import assemble_choi_counts, assemble_process_counts


@dataclass(frozen=True, eq=False)
class RunData:
    """The shots of every point, with the run's calibration.

    Attributes:
        manifest: What was measured.
        origins: The origin of each circuit.
        shots: For each point, a table whose rows are its pairs, and whose qubits end with its
            recorded classical bits. A simulator returns dense `Counts` for the built-in outputs.
        calibration_qubits: The physical qubits of the calibration; None if the run has none.
        calibration: Its counts; None if none were collected.
    """

    manifest: Manifest
    origins: Sequence[Origin]
    shots: Sequence[ShotTable | Counts]
    calibration_qubits: Sequence[int] | None = None
    calibration: RunCalibration | None = None
    _readouts: dict[tuple[int, ...], tuple[Readout | None, tuple[str, ...]]] = field(
        default_factory=dict, init=False
    )

    @cached_property
    def _circuits(self) -> list[QuantumCircuit | None]:
        return [origin.circuit for origin in self.origins]

    def create_origin(self, point: int) -> Origin:
        """Return the origin of a point, with its bound circuit."""
        index = self.manifest.circuit_indices[point]
        circuit = self._circuits[index] if self.manifest.parameter_names else None
        if circuit is None or not circuit.num_parameters:
            return self.origins[index]
        bound = bind_by_name(circuit, self.manifest.get_values(point))
        return replace(self.origins[index], qpy=Origin.encode_circuit(bound))

    def create_counts(self, point: int, qubits: Sequence[int] | None = None) -> Counts:
        """Return the counts of a point, or of some of its measured ``qubits``.

        Raises:
            DataError: If the point has no shot, or none that passes the post-selection.
        """
        manifest, shots, origin = self.manifest, self.shots[point], self.create_origin(point)
        n, clbits = manifest.settings.n, manifest.get_clbits(point)
        indices = range(n) if qubits is None else qubits
        physical_qubits = origin.physical_qubits or range(n)
        if isinstance(shots, Counts):
            counts = shots
        elif not shots.weights.any():
            raise DataError(f"the jobs that are collected hold no counts of point {point}")
        else:
            settings = manifest.select_settings(point)
            design = settings if isinstance(settings, Design) and qubits is None else None
            table = shots if qubits is None and not clbits else shots.select_qubits(indices)
            counts = Counts.from_shot_table(table, design=design)
        counts = replace(counts, origin=origin if qubits is None else origin.select_qubits(qubits))
        if self.calibration_qubits is not None:
            columns = (self.calibration_qubits.index(physical_qubits[index]) for index in indices)
            counts = self._attach_readout(counts, tuple(columns))
        if isinstance(shots, Counts) or not clbits:
            return counts
        joint = shots.select_qubits([*indices, *range(n, n + len(clbits))])
        counts = replace(counts, classical_bits=ClassicalBits(clbits, joint.merge_duplicates()))
        return counts.postselect(manifest.postselect) if manifest.postselect else counts

    def _attach_readout(self, counts: Counts, columns: tuple[int, ...]) -> Counts:
        """Return ``counts`` with the calibration of some columns, whose model is selected once."""
        if columns not in self._readouts:
            calibration = self.calibration
            if isinstance(calibration, CalibrationCounts) and columns != (*range(calibration.n),):
                calibration = calibration.select_qubits(columns)
            calibrated = attach_readout(replace(counts, origin=Origin()), calibration)
            self._readouts[columns] = calibrated.readout, calibrated.origin.notes
        readout, notes = self._readouts[columns]
        origin = replace(counts.origin, notes=counts.origin.notes + notes)
        return replace(counts, readout=readout, origin=origin)

    def assemble_output(self) -> Any:
        """Return the result that `Manifest.output` names."""
        return _ASSEMBLERS[self.manifest.output["kind"]](self)


def _assemble_sweep(data: RunData) -> CountsList:
    manifest = data.manifest
    members = map(data.create_counts, range(manifest.point_count))
    return CountsList(members, manifest.parameter_names, manifest.parameter_values)


def _assemble_subsystems(data: RunData) -> CountsList:
    return CountsList(data.create_counts(*item) for item in data.manifest.output["subsystems"])


# The keys are saved in run records.
_ASSEMBLERS: dict[str, Callable[[RunData], Any]] = {
    "counts": lambda data: data.create_counts(0),
    "sweep": _assemble_sweep,
    "subsystems": _assemble_subsystems,
    "process": assemble_process_counts,
    "process fidelity": assemble_choi_counts,
}
