"""The jobs of a run, and their cost."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit

from qstkit.circuits.template import FLIP, Template, Z, get_basis_angles
from qstkit.data.origin import Origin
from qstkit.data.paulis import Paulis
from qstkit.data.settings import Settings
from qstkit.measurements.basis_angles import compute_basis_angles
from qstkit.measurements.hardware.plan_summary import format_plan_rows, summarize_plan
from qstkit.measurements.manifest import Manifest
from qstkit.storage import Record
from qstkit.validation import MAX_QUBITS

# IBM's approximate overhead for each job.
JOB_SECONDS = 2.0


class Segment(NamedTuple):
    """The part of one pass that a job runs: a PUB for each circuit, then the calibration.

    Attributes:
        pass_index: The pass.
        rows: Its indices in `Manifest.pairs`, in the order in which they run.
        calibration_states: The indices of its states in `Plan.calibration_states`.
    """

    pass_index: int
    rows: NDArray[np.int64]
    calibration_states: NDArray[np.int64]


class JobSpec(NamedTuple):
    """What one job runs.

    Attributes:
        segments: Its passes, or its part of one, in the order in which they run.
        shots: The requested shots for each setting and calibration state of a segment.
        executions: The total number of executed shots.
        randomization_count: The twirling randomizations that share ``shots``; 0 leaves the
            Sampler's options as they are.
    """

    segments: tuple[Segment, ...]
    shots: int
    executions: int
    randomization_count: int


class PubSpec(NamedTuple):
    """The rows of one PUB.

    Attributes:
        pass_index: The pass.
        circuit_index: Its circuit, or None for the calibration.
        rows: Its indices in `Manifest.pairs`, or in `Plan.calibration_states`.
    """

    pass_index: int
    circuit_index: int | None
    rows: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Plan:
    """A run before it is sent; print it to see the cost.

    Attributes:
        manifest: The points, the settings, and the pairs of both that run.
        shots: The requested shots for each setting.
        parts: The specification of each job.
        calibration_states: The basis states that calibrate the readout, shape (states, qubits).
        origins: For each circuit, the circuit, the backend and the physical qubits.
        circuits: For each circuit, the preparation and the measurement of its template, as QPY.
        calibration_circuit: The measurement of all `physical_qubits`, as encoded QPY.
        options: The Sampler's options that differ from its defaults.
        shot_seconds: The estimated QPU time of one execution.
        prediction: For a plan that was made for a precision, the ``requested_precision``, the
            ``predicted_precision`` and the ``expected_fidelity``.
    """

    manifest: Manifest
    shots: int
    parts: tuple[JobSpec, ...]
    calibration_states: NDArray[np.uint8]
    origins: tuple[Origin, ...]
    circuits: tuple[tuple[str, str], ...]
    calibration_circuit: str
    options: Record
    shot_seconds: float
    prediction: Record | None = None

    @property
    def labels(self) -> Paulis | Settings:
        """The settings."""
        settings = self.manifest.settings
        is_dense = settings.codes is not None and settings.n <= MAX_QUBITS
        return Paulis.from_codes(settings.to_codes()) if is_dense else settings

    @property
    def origin(self) -> Origin:
        """The origin of the first circuit."""
        return self.origins[0]

    @property
    def physical_qubits(self) -> tuple[int, ...]:
        """The device's qubits that any circuit measures."""
        return tuple(dict.fromkeys(q for item in self.origins for q in item.physical_qubits or ()))

    @property
    def settings(self) -> int:
        """The number of settings that the parts run, summed over the points of a sweep."""
        rows = [segment.rows for part in self.parts for segment in part.segments]
        return len(np.unique(np.concatenate(rows)))

    @property
    def passes(self) -> int:
        """The number of passes that the parts run, in whole or in part."""
        return len({segment.pass_index for part in self.parts for segment in part.segments})

    @property
    def jobs(self) -> int:
        """The number of jobs."""
        return len(self.parts)

    @property
    def executions(self) -> int:
        """The total number of shots, calibration included."""
        return sum(part.executions for part in self.parts)

    @property
    def qpu_seconds(self) -> float:
        """The estimated QPU time."""
        return JOB_SECONDS * self.jobs + self.shot_seconds * self.executions

    @property
    def mitigate(self) -> bool:
        """Whether the readout is calibrated."""
        return len(self.calibration_states) > 0

    @cached_property
    def templates(self) -> tuple[Template, ...]:
        """The transpiled circuits."""
        return tuple(
            Template(Origin(body).circuit, origin.physical_qubits or (), Origin(tail).circuit)
            for (body, tail), origin in zip(self.circuits, self.origins, strict=True)
        )

    @cached_property
    def calibration_template(self) -> Template:
        """The template that prepares nothing, and measures all `physical_qubits`."""
        measurement: QuantumCircuit = Origin(self.calibration_circuit).circuit
        return Template(QuantumCircuit(*measurement.qregs), self.physical_qubits, measurement)

    def list_pubs(self, part: JobSpec) -> list[PubSpec]:
        """Return the rows of each PUB of a part.

        Args:
            part: One of `parts`.

        Returns:
            The PUBs, in the order in which they run.
        """
        pubs = []
        for pass_index, rows, states in part.segments:
            indices = self.manifest.circuit_indices[self.manifest.pairs[rows, 0]]
            starts = np.flatnonzero(np.diff(indices, prepend=-1))
            for start, group in zip(starts, np.split(rows, starts[1:]), strict=False):
                pubs.append(PubSpec(pass_index, int(indices[start]), group))
            pubs += [PubSpec(pass_index, None, states)] if len(states) else []
        return pubs

    def get_template(self, pub: PubSpec) -> Template:
        """Return the template of a PUB.

        Args:
            pub: One of `list_pubs`.

        Returns:
            One of `templates`, or the `calibration_template`.
        """
        index = pub.circuit_index
        return self.calibration_template if index is None else self.templates[index]

    def create_pub(self, pub: PubSpec) -> tuple[QuantumCircuit, NDArray[np.float64]]:
        """Return the Sampler's input for a PUB.

        Args:
            pub: One of `list_pubs`.

        Returns:
            Its circuit and its parameter values, shape (rows, parameters).
        """
        template, manifest = self.get_template(pub), self.manifest
        if pub.circuit_index is None:
            codes = np.where(self.calibration_states[pub.rows], FLIP, Z)
            return template.circuit, get_basis_angles(codes)
        points, rows = manifest.pairs[pub.rows].T
        columns = manifest.parameter_values[points].T
        values = dict(zip(manifest.parameter_names, columns, strict=True))
        angles = compute_basis_angles(manifest.settings[rows])
        return template.circuit, template.arrange_values(angles, values)

    def create_options(self, part: JobSpec) -> Record:
        """Return the Sampler's options for a part.

        Args:
            part: One of `parts`.

        Returns:
            A copy of `options` with that part's twirling randomizations.
        """
        options = copy.deepcopy(self.options)
        if count := part.randomization_count:
            shots = part.shots // count
            options["twirling"].update(num_randomizations=count, shots_per_randomization=shots)
        return options

    def select_parts(self, part_indices: Iterable[int]) -> Plan:
        """Return the plan of a subset of the parts.

        Args:
            part_indices: Indices into `parts`.

        Returns:
            A plan whose cost is that of those parts alone.
        """
        return replace(self, parts=tuple(self.parts[part_index] for part_index in part_indices))

    def to_dict(self) -> dict[str, Any]:
        """Return the cost as JSON values, as ``qstkit plan --json`` prints them."""
        return summarize_plan(self)

    def __repr__(self) -> str:
        return "\n".join(f"{name:<17}{value}" for name, value in format_plan_rows(self))

    def _repr_html_(self) -> str:
        from qstkit.templating import render_html

        return render_html(__package__, "plan", rows=format_plan_rows(self))

    def to_record(self) -> Record:
        """Return the plan as a record for `qstkit.storage`."""
        return {
            "manifest": self.manifest.to_record(),
            "shots": self.shots,
            "parts": [
                [
                    [[index, rows.tolist(), states.tolist()] for index, rows, states in segments],
                    *fields,
                ]
                for segments, *fields in self.parts
            ],
            "calibration_states": self.calibration_states,
            "origins": [origin.to_record() for origin in self.origins],
            "circuits": self.circuits,
            "calibration_circuit": self.calibration_circuit,
            "options": self.options,
            "shot_seconds": self.shot_seconds,
            **({"prediction": self.prediction} if self.prediction else {}),
        }

    @classmethod
    def from_record(cls, record: Record) -> Plan:
        """Deserialize a plan.

        Args:
            record: The result of `to_record`.

        Returns:
            The plan.
        """
        origins, parts = tuple(map(Origin.from_record, record["origins"])), []
        for segment_records, *fields in record["parts"]:
            segments = (
                Segment(k, np.array(a, np.int64), np.array(b, np.int64))
                for k, a, b in segment_records
            )
            parts.append(JobSpec(tuple(segments), *fields))
        decoded = {
            "manifest": Manifest.from_record(record["manifest"]),
            "parts": tuple(parts),
            "calibration_states": np.asarray(record["calibration_states"], np.uint8),
            "origins": origins,
            "circuits": tuple(map(tuple, record["circuits"])),
        }
        return cls(**{**record, **decoded})
