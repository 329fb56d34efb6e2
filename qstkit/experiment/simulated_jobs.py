"""An experiment's circuits on qstkit's own simulator, which handles wide ones that Aer cannot."""

import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2, JobStatus, JobV1
from qiskit.result import Result

from qstkit.circuits.template import Template
from qstkit.data.settings import Settings
from qstkit.experiment.running import get_shot_count
from qstkit.formats.experiment_data.bases import LETTERS
from qstkit.measurements.backends import resolve_device
from qstkit.measurements.measuring import create_generator
from qstkit.measurements.simulation.cost import Workload
from qstkit.measurements.simulation.device import create_sampler
from qstkit.measurements.simulation.sources import sample_shots


class _FinishedJob(JobV1):
    def __init__(self, backend: BackendV2, result: Result) -> None:
        super().__init__(backend, result.job_id)
        self._result = result

    def submit(self) -> None:
        pass

    def result(self) -> Result:
        return self._result

    def status(self) -> JobStatus:
        return JobStatus.DONE


def simulate_circuits(
    backend: BackendV2,
    template: Template,
    circuits: Sequence[QuantumCircuit],
    run_options: Mapping[str, Any],
) -> JobV1:
    """Return a finished job for bound copies of ``template``: settings, then calibrations.

    The preparation's own classical bits are not recorded, and read 0.
    """
    shots, rng = (
        get_shot_count(run_options),
        create_generator(run_options.get("seed_simulator"), backend),
    )
    indices = [circuit.metadata["m_idx"] for circuit in circuits if "m_idx" in circuit.metadata]
    settings = Settings(LETTERS[np.array(indices)].astype(np.uint8))
    sampler = create_sampler(resolve_device(backend), template, Workload(len(settings), shots))
    table, shift = sample_shots(sampler, settings, shots, rng), template.preparation.num_clbits
    counts = [
        _format_counts(table.outcomes[start:stop], table.weights[start:stop], shift)
        for start, stop in zip(table.starts, table.starts[1:], strict=False)
    ]
    for circuit in circuits[len(counts) :]:
        state = np.array([[*map(int, circuit.metadata["state_label"][::-1])]], np.uint8)
        calibration = sampler.sample_calibration_states(state, shots, rng)
        counts.append(_format_counts(calibration.observed, calibration.counts, 0))
    results = [
        {
            "shots": shots,
            "success": True,
            "data": {"counts": row},
            "header": {
                "memory_slots": circuit.num_clbits,
                "metadata": {**circuit.metadata, "simulation_notes": list(sampler.notes)},
            },
        }
        for circuit, row in zip(circuits, counts, strict=True)
    ]
    header = {"backend_name": backend.name, "backend_version": "", "job_id": str(uuid.uuid4())}
    return _FinishedJob(backend, Result.from_dict({**header, "success": True, "results": results}))


def _format_counts(
    outcomes: NDArray[Any], weights: NDArray[np.float64], shift: int
) -> dict[str, int]:
    """Return packed little-endian outcomes as Qiskit's hexadecimal counts, from bit ``shift``."""
    counts = Counter[str]()
    for outcome, weight in zip(outcomes, weights.tolist(), strict=True):
        counts[hex(int.from_bytes(outcome.tobytes(), "little") << shift)] += int(weight)
    return dict(counts)
