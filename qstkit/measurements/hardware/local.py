"""Execution of a run's parts on a local backend, whose jobs do not outlive the process."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from qiskit.providers import BackendV2

from qstkit.circuits.preparation import find_active_qubits
from qstkit.data.bit_packing import pack_bits
from qstkit.data.postselection import append_z_bases
from qstkit.measurements.hardware.options import is_twirled
from qstkit.measurements.hardware.plans import JobSpec, Plan, PubSpec
from qstkit.measurements.hardware.results import JobResult, PairEntries, PubOutcomes, read_pub_bits
from qstkit.measurements.manifest import group_indices
from qstkit.measurements.simulation.aer import AerEngine, get_aer_simulator, split_shots
from qstkit.measurements.simulation.cost import Workload, require_simulation_time
from qstkit.measurements.simulation.noise import get_noise_model, list_joint_readout_channels
from qstkit.measurements.simulation.readout_errors import apply_joint_errors
from qstkit.measurements.simulation.running import PointSimulator
from qstkit.measurements.simulation.sources import sample_shots
from qstkit.storage import Record


def simulate_job(
    plan: Plan, part: JobSpec, simulator: PointSimulator, rng: np.random.Generator
) -> JobResult:
    """Return a part's counts; only the Sampler's options need the much slower Sampler."""
    if plan.options:
        _require_sampler_time(plan, simulator)
        return JobResult.from_outcomes(plan, part, _sample_pubs(plan, part, simulator.backend, rng))
    manifest, entries, calibrations, notes = plan.manifest, [], [], dict[str, None]()
    pairs = np.concatenate([segment.rows for segment in part.segments])
    passes = np.concatenate([np.full(len(rows), index) for index, rows, _ in part.segments])
    points, rows = manifest.pairs[pairs].T
    for point, index in enumerate(group_indices(points, manifest.point_count)):
        if len(index):
            sampler = simulator.get_sampler(point)
            settings = manifest.settings[rows[index]]
            settings = append_z_bases(settings, len(manifest.get_clbits(point)))
            table = sample_shots(sampler, settings, part.shots, rng)
            index, weights = index[table.setting_index], table.weights.astype(np.int64)
            entries.append(PairEntries(pairs[index], passes[index], weights, table.outcomes))
            notes |= dict.fromkeys(sampler.notes)
    if len(states := np.concatenate([segment.calibration_states for segment in part.segments])):
        sample_states = simulator.calibration_sampler.sample_calibration_states
        calibrations.append(sample_states(plan.calibration_states[states], part.shots, rng))
    return replace(JobResult.from_parts(plan, entries, calibrations), notes=tuple(notes))


def _require_sampler_time(plan: Plan, simulator: PointSimulator) -> None:
    """Raise `DataError` if the local Sampler would take too long for the whole run."""
    template, device = plan.templates[0], simulator.device
    width = len(find_active_qubits(template.circuit))
    model = get_noise_model(device, find_active_qubits(template.circuit))
    clbits, workload = tuple(range(len(template.qubits))), Workload(plan.settings, plan.shots)
    engine = AerEngine(template.circuit, clbits, model, get_aer_simulator(device))
    require_simulation_time(
        engine.estimate_dense_seconds(workload),
        workload,
        f"the Sampler's options need IBM's local Sampler, which runs {width} qubits on Aer",
        "omit options for the rehearsal",
    )


def _sample_pubs(
    plan: Plan, part: JobSpec, device: BackendV2, rng: np.random.Generator
) -> list[PubOutcomes]:
    """Return the outcomes of each PUB.

    PUBs of the same circuit run as one, since the local Sampler loads the noise model for each.
    """
    pubs, options = plan.list_pubs(part), plan.create_options(part)
    outcomes: dict[int, PubOutcomes] = {}
    for circuit_index in dict.fromkeys(pub.circuit_index for pub in pubs):
        rows = {k: pub.rows for k, pub in enumerate(pubs) if pub.circuit_index == circuit_index}
        merged = PubSpec(0, circuit_index, np.concatenate([*rows.values()]))
        bits = _run_sampler(plan, merged, part.shots, device, options, rng)
        # Aer omits joint readout errors. They are twirled if the others are.
        if channels := list_joint_readout_channels(device, plan.get_template(merged).qubits):
            is_masked = options.get("twirling", {}).get("enable_measure")
            masks = rng.integers(2 if is_masked else 1, size=bits.shape, dtype=np.uint8)
            apply_joint_errors(bits := bits ^ masks, channels, rng)
            bits ^= masks
        ends = np.cumsum([*map(len, rows.values())])
        outcomes.update(zip(rows, np.split(pack_bits(bits), ends[:-1]), strict=True))
    return [outcomes[index] for index in range(len(pubs))]


def _run_sampler(
    plan: Plan,
    pub: PubSpec,
    shots: int,
    device: BackendV2,
    options: Record,
    rng: np.random.Generator,
) -> NDArray[np.uint8]:
    """Run a PUB in separate jobs with independent seeds, since a job's PUBs share their seed."""
    from qiskit_ibm_runtime import Sampler

    sampler, parts = Sampler(mode=device, options=options), []
    for job_shots, seed in split_shots(shots, rng, is_one_job=is_twirled(options)):
        sampler.options.simulator.seed_simulator = seed
        (result,) = sampler.run([plan.create_pub(pub)], shots=job_shots).result()
        parts.append(read_pub_bits(plan, pub, result))
    return np.hstack(parts).view(np.uint8)
