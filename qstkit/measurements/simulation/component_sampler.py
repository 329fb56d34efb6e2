"""A sampler of single shots on any number of qubits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_aer.noise import NoiseModel

from qstkit.arrays import iterate_slices
from qstkit.circuits.classical import InexactError
from qstkit.circuits.template import FLIP, Template, get_basis_angles
from qstkit.data.bit_packing import pack_bits
from qstkit.data.calibration import CalibrationCounts
from qstkit.data.paulis import Paulis
from qstkit.data.settings import Settings
from qstkit.kernels.pauli_codes import X, Y, Z
from qstkit.measurements.basis_angles import compute_basis_angles
from qstkit.measurements.simulation.aer import MAX_ROWS_PER_JOB, TENSOR_NETWORK_METHODS, AerEngine
from qstkit.measurements.simulation.chain import MAX_BOND_DIMENSION
from qstkit.measurements.simulation.channels import ZERO_STATE, ChannelConverter
from qstkit.measurements.simulation.components import Component, SimulatedState, split_components
from qstkit.measurements.simulation.cost import Workload, get_max_seconds, require_simulation_time
from qstkit.measurements.simulation.readout_errors import (
    ReadoutChannel,
    apply_joint_errors,
    sample_calibration,
)
from qstkit.measurements.simulation.responses import (
    compute_response_coefficients,
    evaluate_responses,
)
from qstkit.measurements.simulation.sources import Entries, ShotSampler

_BLOCK_BITS = 2**24
_BLOCK_BASES = 2**18
_TWIRLING_NOTE = (
    "The simulator Pauli-twirled the noise, to run the circuit on Stim. Each gate keeps its error "
    "rate, but damping and coherent errors act as random Pauli errors."
)


@dataclass(frozen=True, eq=False)
class ComponentSampler(ShotSampler):
    """Independent components, each with the indices of its measured qubits.

    Attributes:
        states: The components that are simulated once.
        engines: Those that Aer runs for each setting.
        coefficients: The noisy measurement of each qubit; see `evaluate_responses`.
        joint_channels: The readout errors on several qubits.
        notes: The approximations that were made.
    """

    states: list[tuple[list[int], SimulatedState]]
    engines: list[tuple[list[int], AerEngine]]
    coefficients: NDArray[np.float64]
    joint_channels: Sequence[ReadoutChannel] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def from_template(
        cls,
        template: Template,
        model: NoiseModel,
        simulator: Any,
        joint_channels: Sequence[ReadoutChannel],
        workload: Workload,
        max_seconds: float | None = None,
    ) -> ComponentSampler | None:
        """Select a method for each component.

        Args:
            template: The transpiled circuits.
            model: The noise.
            simulator: Runs the components that no other method applies to.
            joint_channels: The readout errors on several qubits.
            workload: The size of the run.
            max_seconds: The time of an alternative sampler, if there is one.

        Returns:
            The sampler, or None if it is not faster than the alternative.

        Raises:
            DataError: If the estimated time exceeds the limit.
        """
        converter, states, engines = ChannelConverter(model), [], []
        coefficients = compute_response_coefficients(converter, template)
        uses_aer = simulator.options.method in TENSOR_NETWORK_METHODS
        budget = get_max_seconds() if max_seconds is None else max_seconds
        total_seconds, is_twirled = 0.0, False
        for component in split_components(template):
            remaining = budget - total_seconds
            try:
                if not uses_aer and (
                    method := component.select_method(converter, workload, remaining)
                ):
                    states.append((component.indices, state := method.create_state()))
                    total_seconds += method.seconds
                    is_twirled |= method.is_twirled or _has_tilted_axes(
                        state, coefficients[component.indices]
                    )
                    continue
            except InexactError:
                pass
            if max_seconds is not None:
                return None
            engines.append((component.indices, _create_engine(component, model, simulator)))
            total_seconds += engines[-1][1].select_method(workload)[1]
            require_simulation_time(total_seconds, workload, *_explain_cost(component, uses_aer))
        return cls(states, engines, coefficients, joint_channels, (_TWIRLING_NOTE,) * is_twirled)

    def get_block_size(self, n: int, shots: int) -> int:
        """Return the number of settings in one call of `sample_entries`."""
        size = max(1, min(_BLOCK_BITS // shots, _BLOCK_BASES) // n)
        return min(size, MAX_ROWS_PER_JOB) if self.engines else size

    def sample_bits(
        self, angles: NDArray[np.float64], shots: int, rng: np.random.Generator
    ) -> NDArray[np.uint8]:
        """Return ``[setting, shot, qubit]`` for the template's parameters ``[setting, 2n]``."""
        angles = angles.reshape(len(angles), -1, 2)
        responses = evaluate_responses(self.coefficients, angles)
        parts = [
            state.sample_bits(responses[:, qubits], shots, rng) for qubits, state in self.states
        ]
        parts += [
            engine.sample_bits(angles[:, qubits], shots, rng) for qubits, engine in self.engines
        ]
        order = np.concatenate([qubits for qubits, _ in (*self.states, *self.engines)])
        bits = parts[0] if len(parts) == 1 else np.concatenate(parts, -1).take(order.argsort(), -1)
        apply_joint_errors(bits, self.joint_channels, rng)
        return bits

    def sample_entries(self, settings: Settings, shots: int, rng: np.random.Generator) -> Entries:
        """See `ShotSampler`. Each entry is one shot."""
        angles, rows = compute_basis_angles(settings), np.arange(len(settings)).repeat(shots)
        parts = [
            pack_bits(self.sample_bits(angles, block.stop - block.start, rng))
            for block in iterate_slices(shots, _BLOCK_BITS // settings.n)
        ]
        return Entries(rows, np.hstack(parts).reshape(len(rows), -1), np.ones_like(rows))

    def sample_settings(
        self, settings: Paulis, shots: int, rng: np.random.Generator
    ) -> NDArray[Any]:
        """See `ShotSampler`."""
        rows, outcomes, _ = self.sample_entries(Settings(settings.to_codes()), shots, rng)
        cells = (rows << settings.n) + outcomes[:, 0].astype(np.int64)
        return np.bincount(cells, minlength=len(settings) << settings.n).reshape(len(settings), -1)

    def sample_calibration_states(
        self, states: NDArray[np.uint8], shots: int, rng: np.random.Generator
    ) -> CalibrationCounts:
        """See `ShotSampler`."""
        means = evaluate_letter_responses(self.coefficients)[:, [Z, FLIP]] @ ZERO_STATE
        rates = np.clip((1 - means) / 2, 0, 1)
        return sample_calibration(states, shots, rates, rng, self.joint_channels)


def evaluate_letter_responses(coefficients: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the responses ``[qubit, code, Pauli]`` of the template's codes FLIP, X, Z and Y."""
    angles = get_basis_angles(np.arange(4).repeat(len(coefficients)).reshape(4, -1))
    return evaluate_responses(coefficients, angles.reshape(4, -1, 2)).swapaxes(0, 1)


def _has_tilted_axes(state: SimulatedState, coefficients: NDArray[np.float64]) -> bool:
    """Return whether Stim drops a coherent error of the basis changes."""
    axes = evaluate_letter_responses(coefficients)[:, [X, Z, Y], 1:]
    return hasattr(state, "is_twirled") and bool(np.abs(axes * (1 - np.eye(3))).max() > 1e-9)


def _create_engine(component: Component, model: NoiseModel, simulator: Any) -> AerEngine:
    template = component.template
    first_clbit = template.circuit.num_clbits - len(template.qubits)
    clbits = tuple(first_clbit + index for index in component.indices)
    return AerEngine(component.restrict_circuit(template.circuit), clbits, model, simulator)


def _explain_cost(component: Component, uses_aer: bool) -> tuple[str, str]:
    """Return why Aer must run a component, and what would avoid that."""
    subject = f"Aer must run {len(component.qubits)} connected qubits"
    if uses_aer:
        return f"{subject} by the simulator's method", "set the simulator's method to 'automatic'"
    if component.template.preparation.has_control_flow_op():
        return f"{subject} with feed-forward", "replace the feed-forward by controlled gates"
    return (
        f"{subject}, whose state is neither a Clifford state in Pauli settings nor a tensor train "
        f"that is small enough (bond dimension at most {MAX_BOND_DIMENSION})",
        "use fewer qubits, fewer layers of gates or a noiseless backend",
    )
