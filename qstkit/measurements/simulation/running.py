"""Simulation of the points of a run, and of a whole run without a run record."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from qstkit.circuits.preparation import find_active_qubits
from qstkit.circuits.template import Template
from qstkit.data.calibration import CalibrationCounts
from qstkit.data.counts import Counts
from qstkit.data.design import Design
from qstkit.data.paulis import Paulis
from qstkit.data.postselection import append_z_bases
from qstkit.data.shot_table import ShotTable
from qstkit.measurements.backends import has_qiskit_base_class, resolve_device
from qstkit.measurements.compilation import compile_request
from qstkit.measurements.manifest import Manifest
from qstkit.measurements.request import Request
from qstkit.measurements.run_data import RunData
from qstkit.measurements.simulation import sources
from qstkit.measurements.simulation.cost import Workload
from qstkit.validation import MAX_QUBITS, require_memory

type Progress = Callable[[int, int], None]


@dataclass(eq=False)
class PointSimulator:
    """Creates the sampler of each point of a run on a local backend, with one noise model.

    Attributes:
        backend: An Aer simulator or a fake device.
        manifest: The points.
        templates: The template of each circuit.
        calibration: The template of the calibration.
        shots: The shots of each pair in the whole run.
    """

    backend: BackendV2
    manifest: Manifest
    templates: Sequence[Template]
    calibration: Template
    shots: int
    _last: tuple[int, sources.ShotSampler] | None = field(default=None, init=False)

    @cached_property
    def device(self) -> BackendV2:
        """`backend` or, for a fake device, Aer with its noise on the qubits that the run uses."""
        if has_qiskit_base_class(self.backend, "AerBackend"):
            return self.backend
        from qiskit_aer import AerSimulator

        from qstkit.measurements.simulation.noise import get_noise_model

        circuits = [item.circuit for item in (*self.templates, self.calibration)]
        qubits, gates = set().union(*map(find_active_qubits, circuits)), None
        if not any(circuit.has_control_flow_op() for circuit in circuits):
            gates = {
                (item.name, tuple(circuit.find_bit(qubit).index for qubit in item.qubits))
                for circuit in circuits
                for item in circuit.data
            }
        return AerSimulator(noise_model=get_noise_model(self.backend, qubits, gates))

    def get_sampler(self, point: int) -> sources.ShotSampler:
        """Return the sampler of a point. Only the latest is kept, since each holds a state."""
        from qstkit.measurements.simulation.device import create_sampler
        from qstkit.measurements.simulation.recorded_bits import create_bit_sampler

        if self._last is None or self._last[0] != point:
            manifest, workload = self.manifest, _get_workload(self.manifest, point, self.shots)
            template = self.templates[manifest.circuit_indices[point]]
            template = template.bind_parameters(manifest.get_values(point))
            if clbits := manifest.get_clbits(point):
                self._last = point, create_bit_sampler(self.device, template, clbits, workload)
            else:
                self._last = point, create_sampler(self.device, template, workload)
        return self._last[1]

    @cached_property
    def calibration_sampler(self) -> sources.ShotSampler:
        """A sampler of the calibration states."""
        from qstkit.measurements.simulation.device import create_sampler

        if self._last and not self.manifest.get_clbits(point := self._last[0]):
            template = self.templates[self.manifest.circuit_indices[point]]
            if template.qubits == self.calibration.qubits:
                return self._last[1]
        idle = QuantumCircuit(self.calibration.measurement.num_qubits)
        return create_sampler(self.device, replace(self.calibration, preparation=idle))


def _get_workload(manifest: Manifest, point: int, shots: int) -> Workload:
    return Workload(len(manifest.point_pairs[point]), shots, manifest.settings.codes is not None)


def simulate_request(
    request: Request,
    backend: Any,
    rng: np.random.Generator,
    initial_layout: Sequence[int] | None = None,
    optimization_level: int | None = None,
    progress: Progress | None = None,
) -> RunData:
    """Run a request on a local backend, simulating each state only once where that is exact."""
    manifest, shots, n = request.manifest, request.shots, request.manifest.settings.n
    require_memory(
        len(manifest.pairs) * min(12 * 2 ** min(n, 64), 96 * shots),
        f"the counts of {len(manifest.pairs):,} settings on {n} qubits",
        "measure fewer settings, as settings_for chooses them",
    )
    if backend is None and initial_layout is None and not any(manifest.clbits):
        if data := _simulate_without_noise(request, rng, progress):
            return data
    device = resolve_device(backend)
    compiled = compile_request(request, device, initial_layout, optimization_level)
    manifest, origins, results = compiled.request.manifest, list(compiled.origins), []
    simulator = PointSimulator(device, manifest, compiled.templates, compiled.calibration, shots)
    for point, index in enumerate(manifest.circuit_indices):
        sampler = simulator.get_sampler(point)
        results.append(_sample_point(manifest, point, sampler, shots, rng, progress))
        notes = tuple(dict.fromkeys(origins[index].notes + sampler.notes))
        origins[index] = replace(origins[index], notes=notes)
    if not len(states := compiled.calibration_states):
        return RunData(manifest, origins, results)
    calibration = _sample_calibration(request, simulator.calibration_sampler, states, rng)
    return RunData(manifest, origins, results, compiled.calibration.qubits, calibration)


def _simulate_without_noise(
    request: Request, rng: np.random.Generator, progress: Progress | None
) -> RunData | None:
    """Sample from the exact states, without transpiling; return None if one is not available."""
    manifest, results = request.manifest, []
    for point in range(manifest.point_count):
        workload = _get_workload(manifest, point, request.shots)
        if (sampler := sources.create_ideal_sampler(request.bind_point(point), workload)) is None:
            return None
        results.append(_sample_point(manifest, point, sampler, request.shots, rng, progress))
    indices = range(len(request.preparations))
    origins = [request.create_origin(index, "aer_simulator", None) for index in indices]
    if not len(states := request.choose_calibration_states(manifest.settings.n, False)):
        return RunData(manifest, origins, results)
    assert sampler is not None
    calibration = _sample_calibration(request, sampler, states, rng)
    return RunData(manifest, origins, results, range(manifest.settings.n), calibration)


def _sample_point(
    manifest: Manifest,
    point: int,
    sampler: sources.ShotSampler,
    shots: int,
    rng: np.random.Generator,
    progress: Progress | None,
) -> Counts | ShotTable:
    """Return the shots of a point, as dense counts where its result needs nothing else."""
    settings, clbit_count = manifest.select_settings(point), len(manifest.get_clbits(point))
    report = None
    if progress:
        completed = sum(map(len, manifest.point_pairs[:point]))

        def report(count: int, _: int) -> None:
            progress(completed + count, len(manifest.pairs))

    if (
        manifest.output["kind"] in ("counts", "sweep")
        and settings.codes is not None
        and settings.n <= MAX_QUBITS
        and not (clbit_count or isinstance(settings, Design))
    ):
        return sources.sample_counts(sampler, Paulis.from_codes(settings.codes), shots, rng, report)
    return sources.sample_shots(sampler, append_z_bases(settings, clbit_count), shots, rng, report)


def _sample_calibration(
    request: Request,
    sampler: sources.ShotSampler,
    states: NDArray[np.uint8],
    rng: np.random.Generator,
) -> CalibrationCounts:
    total = (
        request.calibration_shots or request.count_calibration_circuits(len(states)) * request.shots
    )
    return sampler.sample_calibration_states(states, -(-total // len(states)), rng)
