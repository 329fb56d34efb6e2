"""The choice of a shot sampler for a template on a local backend."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from qstkit.circuits.exact import compute_reduced_factor
from qstkit.circuits.preparation import find_active_qubits
from qstkit.circuits.template import Template
from qstkit.errors import DataError
from qstkit.measurements.simulation import noise
from qstkit.measurements.simulation.aer import (
    TENSOR_NETWORK_METHODS,
    get_aer_simulator,
    get_job_result,
)
from qstkit.measurements.simulation.aer import split_shots as split_shots
from qstkit.measurements.simulation.channels import ChannelConverter
from qstkit.measurements.simulation.component_sampler import (
    ComponentSampler,
    evaluate_letter_responses,
)
from qstkit.measurements.simulation.components import MAX_MIXED_QUBITS
from qstkit.measurements.simulation.cost import Workload, get_max_seconds
from qstkit.measurements.simulation.responses import compute_response_coefficients
from qstkit.measurements.simulation.sources import (
    JointReadoutSampler,
    NoisySampler,
    ShotSampler,
    StateSampler,
    estimate_table_seconds,
    is_table_preferred,
)
from qstkit.validation import require_memory

_CHANNEL_NAMES = ("barrier", "measure", "reset", "kraus", "quantum_channel", "superop")


def create_sampler(
    backend: BackendV2, template: Template, workload: Workload | None = None
) -> ShotSampler:
    """Return the fastest sampler that includes all the noise of a local backend.

    Args:
        backend: An Aer simulator or a fake device.
        template: The transpiled circuits, without parameters in the preparation.
        workload: The size of the whole run; by default one setting of 1000 shots.

    Raises:
        DataError: If the estimated time exceeds the limit, or the state exceeds the memory.
    """
    workload, simulator = workload or Workload(), get_aer_simulator(backend)
    model = noise.get_noise_model(backend, find_active_qubits(template.circuit))
    channels = noise.list_joint_readout_channels(backend, template.qubits)
    create_components = partial(
        ComponentSampler.from_template, template, model, simulator, channels, workload
    )
    seconds, create_table_sampler = _plan_table_sampler(template, model, workload)
    if seconds <= get_max_seconds() and simulator.options.method not in TENSOR_NETWORK_METHODS:
        if not is_table_preferred(seconds, len(template.qubits), workload):
            if sampler := create_components(seconds):
                return sampler
        with suppress(DataError):  # the state is inexact, or too wide to be dense
            if table_sampler := create_table_sampler():
                return JointReadoutSampler(table_sampler, channels) if channels else table_sampler
    sampler = create_components()
    assert sampler is not None
    return sampler


def _plan_table_sampler(
    template: Template, model: NoiseModel, workload: Workload
) -> tuple[float, Callable[[], ShotSampler | None]]:
    """Return the approximate time and the constructor of a sampler of whole rows of counts."""
    circuit, seconds = template.preparation, estimate_table_seconds(len(template.qubits), workload)
    # Readout errors affect the state only through feed-forward.
    is_dynamic = circuit.has_control_flow_op()
    if model.is_ideal() or not (is_dynamic or noise.has_gate_noise(model, template.circuit)):
        readout = (
            None if model.is_ideal() else noise.compute_readout_matrices(model, template.qubits)
        )
        return seconds, lambda: StateSampler(
            compute_reduced_factor(circuit, template.qubits), readout
        )
    width = len(find_active_qubits(template.circuit))
    if is_dynamic or width > MAX_MIXED_QUBITS:
        return np.inf, lambda: None
    seconds += 5e-9 * circuit.size() * 4**width
    return seconds, partial(_create_noisy_sampler, template, model, width)


def _create_noisy_sampler(template: Template, model: NoiseModel, width: int) -> NoisySampler | None:
    """Return the sampler of Aer's density matrix, or None if Aer lacks one of the instructions."""
    simulator, qubits = AerSimulator(method="density_matrix"), template.qubits
    supported_names = {*simulator.configuration().basis_gates, *_CHANNEL_NAMES}
    circuit = template.preparation
    converted = noise.convert_for_density_matrix(model, circuit, supported_names).copy()
    if not supported_names.issuperset(converted.count_ops()):
        return None
    require_memory(
        16 * 4**width + 64 * 4 ** len(qubits),
        f"the noisy state of {width} qubits",
        "use a narrower circuit",
    )
    converted.save_density_matrix(qubits)
    job = simulator.run(converted, shots=1, noise_model=model)
    state = get_job_result(job).data(0)["density_matrix"].data
    coefficients = compute_response_coefficients(ChannelConverter(model), template)
    return NoisySampler(state, evaluate_letter_responses(coefficients))
