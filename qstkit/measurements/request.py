"""The validated arguments of a run."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit

from qstkit.circuits.dynamic import list_written_clbits
from qstkit.circuits.preparation import Preparation, find_active_qubits
from qstkit.data.calibration import design_calibration_states
from qstkit.data.origin import Origin, get_output_qubits
from qstkit.data.settings import Settings, SettingsLike
from qstkit.errors import DataError
from qstkit.measurements.manifest import Manifest
from qstkit.measurements.points import (
    Circuits,
    ParameterValues,
    create_preparations,
    resolve_parameter_values,
)
from qstkit.measurements.precision_goal import PrecisionGoal
from qstkit.measurements.setting_choice import resolve_settings
from qstkit.measurements.subsystem_design import design_subsystem_run
from qstkit.storage import Record
from qstkit.validation import MAX_QUBITS, MAX_SWEEP_POINTS, Seed, validate_integer

_MAX_SHOTS = 10**9
# Up to these numbers of qubits and bits, recording the bits hardly slows a simulation.
_MAX_RECORDED_QUBITS, _MAX_RECORDED_CLBITS = 10, 4


@dataclass(frozen=True, eq=False)
class Request:
    """The circuits of a run, and how to measure them.

    Attributes:
        preparations: The circuits, which may have parameters.
        manifest: The points, the settings and the kind of result.
        shots: The shots for each pair of a point and a setting.
        mitigate: Whether to calibrate the readout; None for wherever it has errors.
        calibration_states: The states ``[state, qubit]`` to calibrate with; None for the default.
        calibration_shots: The total shots of the calibration; None for the default.
        reference_indices: The circuits of n qubits that are placed on the physical qubits that the
            first circuit measures, instead of sharing its layout.
        goal: A precision, from which planning derives the settings and the shots.
    """

    preparations: tuple[Preparation, ...]
    manifest: Manifest
    shots: int
    mitigate: bool | None
    calibration_states: NDArray[np.uint8] | None = None
    calibration_shots: int | None = None
    reference_indices: tuple[int, ...] = ()
    goal: PrecisionGoal | None = None

    @classmethod
    def from_arguments(
        cls,
        circuit: Circuits,
        qubits: Iterable[int] | None,
        settings: SettingsLike | None,
        shots: int,
        mitigate: bool | None,
        seed: Seed,
        *,
        parameter_values: ParameterValues | None = None,
        subsystems: Iterable[Iterable[int]] | None = None,
        postselect: Mapping[int, int] | None = None,
        pairs: ArrayLike | None = None,
        output: Record | None = None,
        goal: PrecisionGoal | None = None,
    ) -> Request:
        """Validate the arguments of `qstkit.measure` and its variants, and resolve the settings.

        ``pairs`` lists the (point, setting index) to run, by default all; ``settings`` must then
        be whole settings. ``output`` replaces the `Manifest.output` that the arguments imply.
        """
        rng, states = np.random.default_rng(seed), None
        is_list, has_values = isinstance(circuit, list | tuple), parameter_values is not None
        if goal and (
            is_list or has_values or postselect or subsystems is not None or settings is not None
        ):
            raise DataError(
                "precision determines the settings for one bound circuit; omit settings, "
                "parameter_values, subsystems and postselect"
            )
        if subsystems is not None:
            if is_list or has_values or qubits is not None:
                raise DataError("subsystems takes one bound circuit, and replaces qubits")
            qubits, settings, states, output = design_subsystem_run(subsystems, settings)
        preparations = create_preparations(circuit, qubits, postselect, has_values)
        shots = validate_integer("shots", shots, 1, _MAX_SHOTS)
        parameters = tuple(parameter.name for parameter in preparations[0].circuit.parameters)
        names, values = parameters, np.empty((len(preparations), 0))
        if parameter_values is not None:
            point_count = len(preparations) if is_list else None
            names, values = resolve_parameter_values(parameter_values, parameters, point_count)
        if pairs is None:
            validate_integer("the number of points", len(values), 1, MAX_SWEEP_POINTS)
        manifest = Manifest(
            Settings(None),
            np.empty((0, 2), np.int64),
            np.arange(len(values)) * is_list,
            names,
            values,
            tuple(list_written_clbits(item.circuit) for item in preparations),
            preparations[0].postselect,
            output or {"kind": "sweep" if is_list or has_values else "counts"},
        )
        request = cls(preparations, manifest, shots, None if mitigate is None else bool(mitigate))
        if goal:
            return replace(request, goal=goal)
        rows, indices = resolve_settings(
            request.bind_point, manifest.point_count, settings, pairs, shots, rng
        )
        manifest = replace(manifest, settings=rows, pairs=indices)
        return replace(request, manifest=manifest, calibration_states=states)

    def bind_point(self, point: int) -> Preparation:
        """Return the preparation of a point, without parameters."""
        preparation = self.preparations[self.manifest.circuit_indices[point]]
        return preparation.bind_parameters(self.manifest.get_values(point))

    def bind_all_points(self) -> Request:
        """Return the same request with one bound circuit for each point."""
        manifest, points = self.manifest, range(self.manifest.point_count)
        references = np.flatnonzero(np.isin(manifest.circuit_indices, self.reference_indices))
        return replace(
            self,
            preparations=tuple(map(self.bind_point, points)),
            manifest=replace(
                manifest,
                circuit_indices=np.array(points),
                clbits=tuple(map(manifest.get_clbits, points)),
            ),
            reference_indices=tuple(references.tolist()),
        )

    def limit_recorded_clbits(self) -> Request:
        """Return the request for a simulator, which records other bits only if that is fast."""
        clbits = tuple(
            bits
            if len(bits) <= _MAX_RECORDED_CLBITS
            and len(find_active_qubits(item.circuit) | set(item.qubits)) <= _MAX_RECORDED_QUBITS
            else tuple(item.postselect)
            for item, bits in zip(self.preparations, self.manifest.clbits, strict=True)
        )
        return replace(self, manifest=replace(self.manifest, clbits=clbits))

    def choose_calibration_states(self, n: int, has_readout_error: bool) -> NDArray[np.uint8]:
        """Return the states ``[state, qubit]`` that calibrate ``n`` qubits, which may be none."""
        if not (has_readout_error if self.mitigate is None else self.mitigate):
            return np.empty((0, n), np.uint8)
        states = self.calibration_states
        return design_calibration_states(n) if states is None else states

    def count_calibration_circuits(self, state_count: int, pass_count: int = 1) -> int:
        """Return `count_calibration_circuits` for this request, in units of `shots`."""
        manifest = self.manifest
        if self.calibration_shots is not None:
            circuit_count = max(self.calibration_shots / self.shots, state_count / pass_count)
            return 2 * math.ceil(circuit_count / 2)
        subsystems = manifest.output.get("subsystems")
        n = max(len(qubits) for _, qubits in subsystems) if subsystems else manifest.settings.n
        setting_count = max(map(len, manifest.point_pairs))
        return max(
            count_calibration_circuits(setting_count, n, state_count / pass_count),
            2 * math.ceil(1.5 * math.sqrt(len(manifest.pairs))),
        )

    def create_origin(
        self, circuit_index: int, backend: str, physical_qubits: tuple[int, ...] | None
    ) -> Origin:
        """Return the `Origin` of one circuit's data, with the current time."""
        preparation = self.preparations[circuit_index]
        return Origin(
            qpy=encode_circuit(preparation.native_circuit),
            # Omitted by default, so that a circuit is a target before and after transpiling.
            qubits=None
            if preparation.qubits == get_output_qubits(preparation.circuit)
            else preparation.qubits,
            backend=backend,
            physical_qubits=physical_qubits,
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            notes=preparation.notes,
        )


def count_calibration_circuits(setting_count: int, n: int, minimum: float) -> int:
    """Return the even number of calibration circuits to run in each pass beside the settings.

    All settings share the calibration's error, so it needs more shots than one setting. This number
    limits its fraction of a fidelity's variance to about a half, which GHZ states attain. A small
    design for a dense fit has more information per setting than a complete one, and needs more
    calibration. The ``minimum`` lets the passes prepare every calibration state at least once.
    """
    is_small_design = n <= MAX_QUBITS and 2 * setting_count < 3**n
    pair_count = max(1.5 * math.sqrt(setting_count), setting_count / 6 * is_small_design)
    return 2 * math.ceil(max(pair_count, minimum / 2))


def encode_circuit(circuit: QuantumCircuit) -> str | None:
    """Return ``circuit`` as encoded QPY without metadata, or None if serialization fails."""
    stripped = circuit.copy()
    stripped.metadata = {}
    try:
        return Origin.encode_circuit(stripped)
    except Exception:  # QPY raises many exception types; the counts remain valid without it
        return None
