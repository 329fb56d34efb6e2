"""Transpilation of all circuits of a run, with one layout and one calibration circuit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.transpiler import Target

from qstkit.circuits.layouts import has_physical_qubits, merge_interactions, remove_idle_qubits
from qstkit.circuits.preparation import Preparation
from qstkit.circuits.template import Template, is_native
from qstkit.data.origin import Origin
from qstkit.measurements.backends import compile_template, has_readout_error, list_noise_notes
from qstkit.measurements.request import Request


@dataclass(frozen=True, eq=False)
class CompiledRequest:
    """A request in the instructions of a device.

    Attributes:
        request: The request, with one circuit for each point if the device needs bound angles.
        templates: The template of each circuit.
        calibration: The template whose measurement reads every qubit that any of them measures.
        calibration_states: Its states ``[state, qubit]``; none if the run is not calibrated.
        origins: The origin of each circuit's data.
        target: The instructions that the templates use.
    """

    request: Request
    templates: tuple[Template, ...]
    calibration: Template
    calibration_states: NDArray[np.uint8]
    origins: tuple[Origin, ...]
    target: Target


def compile_request(
    request: Request,
    device: BackendV2,
    initial_layout: Sequence[int] | None = None,
    optimization_level: int | None = None,
    twirling: Mapping[str, object] | None = None,
) -> CompiledRequest:
    """Transpile each circuit of ``request`` once; the arguments are those of `compile_template`."""
    preparations, references = request.preparations, request.reference_indices
    layout, level = initial_layout, optimization_level
    placed = [item for index, item in enumerate(preparations) if index not in references]
    if len(placed) > 1 and layout is None and device.target.build_coupling_map() is not None:
        if not references and placed[0].circuit.num_qubits > device.num_qubits:
            preparations = tuple(placed := remove_idle_qubits(placed))
        layout, level = _choose_common_layout(placed, device, level, twirling)
    is_process = "input_qubits" in request.manifest.output
    if is_process and level is None and device.target.build_coupling_map() is not None:
        # The higher levels replace a swap by a relabelling of the qubits.
        level = 0 if has_physical_qubits(placed[0], device.target) else 1
    templates: list[Template] = []
    for index, preparation in enumerate(preparations):
        qubits = templates[0].qubits if index in references else layout
        template, target = compile_template(preparation, device, qubits, level, twirling)
        if template.preparation.num_parameters and not is_native(template.preparation, target):
            # The transpiler can move only a bound angle into the range of its gate.
            bound = request.bind_all_points()
            return compile_request(bound, device, initial_layout, optimization_level, twirling)
        templates.append(template)
    if is_process and (starts := templates[0].initial_layout):
        output = {**request.manifest.output, "initial_layout": list(starts)}
        request = replace(request, manifest=replace(request.manifest, output=output))
    calibration, origins = templates[0], []
    qubits = tuple(dict.fromkeys(qubit for template in templates for qubit in template.qubits))
    if qubits != calibration.qubits:
        idle = Preparation(QuantumCircuit(len(qubits)), tuple(range(len(qubits))))
        calibration, _ = compile_template(idle, device, qubits, 0, twirling)
    for index, template in enumerate(templates):
        origin = request.create_origin(index, device.name, template.qubits)
        origins.append(replace(origin, notes=origin.notes + list_noise_notes(device, template)))
    states = request.choose_calibration_states(len(qubits), has_readout_error(device, qubits))
    return CompiledRequest(request, tuple(templates), calibration, states, tuple(origins), target)


def _choose_common_layout(
    preparations: Sequence[Preparation],
    device: BackendV2,
    level: int | None,
    twirling: Mapping[str, object] | None,
) -> tuple[Sequence[int] | None, int | None]:
    """Return the ``initial_layout`` and the ``optimization_level`` for all circuits."""
    merged = merge_interactions(preparations)
    width = merged.circuit.num_qubits
    if has_physical_qubits(merged, device.target):
        return range(width), level or 0
    template, _ = compile_template(merged, device, None, level, twirling)
    return template.initial_layout or range(width), level
