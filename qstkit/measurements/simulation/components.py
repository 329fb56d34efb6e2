"""The independent parts of a circuit, each sampled by the fastest method that applies to it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import rustworkx
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit_aer.noise import NoiseModel

from qstkit.circuits.classical import InexactError
from qstkit.circuits.exact import compute_reduced_factor
from qstkit.circuits.preparation import find_active_qubits
from qstkit.circuits.qiskit_internals import append_unchecked
from qstkit.circuits.template import Template
from qstkit.measurements.simulation.chain import MAX_BOND_DIMENSION, evolve_chain
from qstkit.measurements.simulation.channels import Channel, ChannelConverter
from qstkit.measurements.simulation.clifford import CliffordState
from qstkit.measurements.simulation.cost import Workload
from qstkit.measurements.simulation.dense import FactorState, PauliVectorState
from qstkit.measurements.simulation.noise import has_gate_noise
from qstkit.measurements.simulation.pauli_train import estimate_sampling_seconds

# The Pauli values of this many qubits take 0.5 GB.
MAX_MIXED_QUBITS = 13
_MAX_PURE_QUBITS = 26
# A method that takes less than this is not worth comparing with a tensor train.
_NEGLIGIBLE_SECONDS = 0.02
# Noise is not twirled if a dense state takes less than this, or a train this bond dimension.
MAX_UNTWIRLED_SECONDS = 120.0
_SMALL_BOND_DIMENSION = 16


class SimulatedState(Protocol):
    """A state that can be measured in many settings."""

    def sample_bits(
        self, responses: NDArray[np.float64], shots: int, rng: np.random.Generator
    ) -> NDArray[np.uint8]:
        """Return ``[setting, shot, qubit]`` for the ``responses[setting, qubit, Pauli]``."""


class Method(NamedTuple):
    """A way to simulate a component.

    Attributes:
        seconds: The approximate CPU time of the whole run.
        create_state: Computes the state.
        is_twirled: Whether the noise is replaced by Pauli errors.
    """

    seconds: float
    create_state: Callable[[], SimulatedState]
    is_twirled: bool = False


@dataclass(frozen=True, eq=False)
class Component:
    """Qubits that no gate and no classical bit connects to any others.

    Attributes:
        template: The whole run's template.
        qubits: All its physical qubits.
        indices: The indices in ``template.qubits`` of the measured ones, in increasing order.
    """

    template: Template
    qubits: frozenset[int]
    indices: list[int]

    def restrict_circuit(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """Return the instructions of one of the template's circuits that are on `qubits`."""
        bits = {circuit.qubits[qubit] for qubit in self.qubits}
        restricted = circuit.copy_empty_like()
        append_unchecked(
            restricted,
            (i for i in circuit.data if i.name != "barrier" and bits.issuperset(i.qubits)),
        )
        return restricted

    def select_method(
        self, converter: ChannelConverter, workload: Workload, max_seconds: float
    ) -> Method | None:
        """Return the fastest method that simulates the state once within ``max_seconds``."""
        circuit = self.restrict_circuit(self.template.preparation)
        measured = [self.template.qubits[index] for index in self.indices]
        methods: list[Method] = []
        channels = None
        with suppress(InexactError):
            if not circuit.has_control_flow_op():
                channels = converter.list_channels(circuit, measured)
        if channels is None or len(measured) > 1:
            methods += _list_factor_methods(circuit, measured, converter.model, workload)
        if channels is not None:
            methods += _list_channel_methods(channels, measured, workload)
        exact = min((m for m in methods if not m.is_twirled), key=_get_seconds, default=None)
        exact = exact if exact and exact.seconds <= max_seconds else None
        budget = exact.seconds if exact else max_seconds
        twirled = next((method for method in methods if method.is_twirled), None)
        max_bond = MAX_BOND_DIMENSION
        if twirled and budget > MAX_UNTWIRLED_SECONDS:
            bonds = [_SMALL_BOND_DIMENSION] * len(self.qubits)
            small_seconds = 2e-3 * len(bonds) + estimate_sampling_seconds(bonds, *workload[:2])
            exact, budget = twirled, 1 + max(3 * twirled.seconds, small_seconds)
            max_bond = 4 * _SMALL_BOND_DIMENSION
        if channels is not None and budget > _NEGLIGIBLE_SECONDS:
            if train := evolve_chain(channels, measured, workload, budget, max_bond):
                bonds = [len(tensor) for tensor in train.tensors]
                return Method(estimate_sampling_seconds(bonds, *workload[:2]), lambda: train)
        return exact


def split_components(template: Template) -> list[Component]:
    """Return the components that hold a measured qubit."""
    circuit, width = template.preparation, template.preparation.num_qubits
    graph = rustworkx.PyGraph()
    graph.add_nodes_from(range(width + circuit.num_clbits))
    nodes = {bit: node for node, bit in enumerate((*circuit.qubits, *circuit.clbits))}
    groups = [
        [nodes[bit] for bit in (*instruction.qubits, *instruction.clbits)]
        for instruction in circuit.data
        if instruction.name != "barrier"
    ]
    if circuit.num_vars or "store" in circuit.count_ops():  # these do not list their bits
        groups.append([*find_active_qubits(circuit), *template.qubits])
    graph.add_edges_from_no_data([(group[0], node) for group in groups for node in group[1:]])
    indices = {qubit: index for index, qubit in enumerate(template.qubits)}
    components = (
        Component(
            template,
            frozenset(node for node in members if node < width),
            sorted(indices[node] for node in members if node in indices),
        )
        for members in rustworkx.connected_components(graph)
    )
    return sorted((c for c in components if c.indices), key=lambda component: component.indices)


def _list_factor_methods(
    circuit: QuantumCircuit, measured: Sequence[int], model: NoiseModel, workload: Workload
) -> list[Method]:
    """Return the method of a state vector, if the circuit is noiseless and narrow enough."""
    # Readout errors affect the state only through feed-forward.
    is_noisy = circuit.has_control_flow_op() or has_gate_noise(model, circuit)
    width = len(find_active_qubits(circuit).union(measured))
    if (is_noisy and not model.is_ideal()) or width > _MAX_PURE_QUBITS:
        return []
    has_branches = "measure" in circuit.count_ops() or "reset" in circuit.count_ops()
    size = 2.0 ** min(width + has_branches * len(measured), 2 * len(measured))
    seconds = 3e-9 * circuit.size() * 2**width + 5e-8 * workload.setting_count * size
    create_state = partial(_create_factor_state, circuit, measured)
    return [Method(seconds + 1e-7 * workload.total_shots, create_state)]


def _create_factor_state(circuit: QuantumCircuit, measured: Sequence[int]) -> FactorState:
    return FactorState(compute_reduced_factor(circuit, measured))


def _list_channel_methods(
    channels: Sequence[Channel], measured: Sequence[int], workload: Workload
) -> list[Method]:
    """Return the methods of a dense mixed state and of Stim, where they apply."""
    methods = []
    width = len({*measured}.union(*(channel.qubits for channel in channels)))
    if width <= MAX_MIXED_QUBITS:
        size = len(channels) * math.pow(4, width) + workload.setting_count * 4 ** len(measured)
        create_state = partial(PauliVectorState.from_channels, channels, measured)
        methods.append(Method(5e-9 * size + 1e-7 * workload.total_shots, create_state))
    if workload.is_pauli and (state := CliffordState.from_channels(channels, measured)):
        methods.append(Method(state.estimate_seconds(workload), lambda: state, state.is_twirled))
    return methods


def _get_seconds(method: Method) -> float:
    return method.seconds
