"""Conversion of circuits, operators and Qiskit's channels to `ChannelState`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.circuits.targets import convert_array_to_factor
from qstkit.data.origin import get_output_qubits
from qstkit.data.process.input_states import MAX_PROCESS_QUBITS
from qstkit.errors import DataError
from qstkit.states.channel import ChannelState

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

#: A circuit, a gate or its name, a Qiskit operator or channel, an array, or a fit's channel.
type ProcessTarget = QuantumCircuit | ArrayLike | ChannelState | str | Any

# Rounding the entries to two or three decimals changes a singular value by up to about this much.
_ROUNDING_TOLERANCE = 0.02


def create_gate_circuit(name: str) -> QuantumCircuit:
    """Return the circuit of one of Qiskit's standard gates, such as ``"cx"`` or ``"rzz(0.3)"``.

    Raises:
        DataError: If ``name`` is not such a gate with its parameters.
    """
    from qiskit import QuantumCircuit, qasm2
    from qiskit.circuit import Gate
    from qiskit.circuit.library import get_standard_gate_name_mapping

    gates = {k: g for k, g in get_standard_gate_name_mapping().items() if isinstance(g, Gate)}
    del gates["global_phase"]
    key, _, arguments = name.lower().replace(" ", "").partition("(")
    key = {"cnot": "cx", "toffoli": "ccx", "fredkin": "cswap", "identity": "id"}.get(key, key)
    if key not in gates:
        raise DataError(f"a gate's name must be one of {', '.join(gates)}, got {name!r:.60}")
    texts = arguments.removesuffix(")").split(",") if arguments else []
    try:  # OpenQASM evaluates expressions such as pi/2
        program = "qreg q[1];" + "".join(
            f"U({text},0,0) q[0];" for text in texts if ";" not in text
        )
        values = [item.params[0] for item in qasm2.loads(program).data]
    except qasm2.QASM2ParseError:
        values = None
    if values is None or not len(values) == len(texts) == len(gates[key].params):
        raise DataError(f"gate {key!r} takes {len(gates[key].params)} angles, got {name!r:.60}")
    circuit = QuantumCircuit(gates[key].num_qubits, name=key)
    circuit.append(gates[key].base_class(*values), circuit.qubits)
    return circuit


def get_input_qubits(circuit: QuantumCircuit) -> tuple[int, ...]:
    """Return all qubit indices or, for a transpiled circuit, those of its initial layout."""
    if circuit.layout is None:
        return tuple(range(circuit.num_qubits))
    return tuple(circuit.layout.initial_index_layout(filter_ancillas=True))


def create_choi_circuit(circuit: QuantumCircuit, input_qubits: Sequence[int]) -> QuantumCircuit:
    """Return ``circuit`` acting on halves of Bell pairs, whose other halves are new last qubits."""
    from qiskit.circuit import Qubit

    result = circuit.copy_empty_like()
    result.add_bits(partners := [Qubit() for _ in input_qubits])
    result.h(partners)
    result.cx(partners, list(input_qubits))
    result.data.extend(circuit.data)
    return result


def convert_to_channel(
    target: ProcessTarget,
    input_count: int,
    output_count: int,
    input_qubits: Sequence[int] | None = None,
    output_qubits: Sequence[int] | None = None,
) -> ChannelState:
    """Return a target process as a channel.

    Args:
        target: A circuit, a gate or its name, a Qiskit operator or channel, or an array: one
            operator of shape (d_out, d_in), a list of Kraus operators, or a Choi matrix.
        input_count: The number of input qubits that the process must have.
        output_count: The number of its output qubits.
        input_qubits: The inputs among a circuit's qubits; its other qubits start in |0⟩.
        output_qubits: Its outputs. A circuit that is too narrow for these uses all its qubits.

    Raises:
        DataError: If ``target`` is not a process on that many qubits.
    """
    d_in, d_out = 2**input_count, 2**output_count
    target = create_gate_circuit(target) if isinstance(target, str) else target
    if hasattr(target, "count_ops"):
        channel = _convert_circuit(target, input_qubits, output_qubits)
    elif isinstance(target, ChannelState):
        channel = target
    else:
        channel = _convert_array(_convert_to_array(target), d_in, d_out)
    if (channel.input_count, channel.output_count) != (input_count, output_count):
        raise DataError(
            f"the target maps {channel.input_count} to {channel.output_count} qubits, but the data "
            f"are for {input_count} to {output_count}"
        )
    return channel


def _convert_circuit(
    circuit: QuantumCircuit, inputs: Sequence[int] | None, outputs: Sequence[int] | None
) -> ChannelState:
    from qstkit.circuits.preparation import Preparation

    if max([0, *(inputs or ()), *(outputs or ())]) >= circuit.num_qubits:
        inputs = outputs = None
    inputs = inputs or outputs or get_input_qubits(circuit)
    if max(len(inputs), len(outputs or inputs)) > MAX_PROCESS_QUBITS:
        raise DataError(
            f"the target must have at most {MAX_PROCESS_QUBITS} qubits, got {len(inputs)}"
        )
    partners = range(circuit.num_qubits, circuit.num_qubits + len(inputs))
    qubits = *(outputs or get_output_qubits(circuit)), *partners
    factor = Preparation.from_circuit(create_choi_circuit(circuit, inputs), qubits).factor
    d_in = 2 ** len(inputs)
    operators = factor.reshape(d_in, -1, factor.shape[1]).T * d_in**0.5
    return ChannelState.from_kraus_operators(operators)


def _convert_to_array(target: Any) -> NDArray[np.complex128]:
    if any(str(base.__module__).startswith("qiskit") for base in type(target).__mro__):
        from qiskit.exceptions import QiskitError
        from qiskit.quantum_info import (
            Choi,
            DensityMatrix,
            Kraus,
            Operator,
            StabilizerState,
            Statevector,
        )

        # `Operator` would take a state as its projector.
        if isinstance(target, Statevector | DensityMatrix | StabilizerState):
            raise DataError(f"the target must be a process, got a {type(target).__name__}")
        try:
            is_channel = hasattr(target, "is_cptp") or hasattr(target, "to_quantumchannel")
            target = Kraus(Choi(target)).data if is_channel else Operator(target).data
        except (QiskitError, TypeError) as error:
            raise DataError(f"the target is not an operator or a channel: {error}") from None
    try:
        array = np.asarray(target, complex)
    except (TypeError, ValueError):
        array = np.zeros((), complex)
    if array.ndim not in (2, 3) or not np.isfinite(array).all():
        raise DataError(
            "the target must be a circuit, a gate, a Qiskit operator or channel, or a matrix of "
            f"finite numbers, got {' '.join(repr(target).split()):.60}"
        )
    return array


def _convert_array(array: NDArray[np.complex128], d_in: int, d_out: int) -> ChannelState:
    size = d_in * d_out
    if array.shape == (size, size):
        is_qiskit_scale = abs(array.trace() / d_in - 1) < _ROUNDING_TOLERANCE
        factor = convert_array_to_factor(array / (d_in if is_qiskit_scale else 1), (size,))
        array = factor.reshape(d_in, d_out, -1).T * d_in**0.5
    if array.shape[-2:] != (d_out, d_in):
        raise DataError(
            f"the target must be an operator of shape {d_out, d_in}, a list of those or a Choi "
            f"matrix of shape {size, size}, got shape {array.shape}"
        )
    operators = array.reshape(-1, d_out, d_in)
    values = np.linalg.svd(operators.reshape(-1, d_in), compute_uv=False)
    # Other fitters preserve the trace only on average over the inputs.
    gain = values[0] ** 2 if len(operators) == 1 else values @ values / d_in
    if not 0 < gain < 1 + 2 * _ROUNDING_TOLERANCE:
        raise DataError(f"the target must scale the trace by at most 1, got a factor of {gain:.4g}")
    channel = ChannelState.from_kraus_operators(operators)
    if channel.success and len(values) == d_in and abs(values - 1).max() < _ROUNDING_TOLERANCE:
        return ChannelState.from_nearest_channel(channel.choi, channel.input_count)
    return channel
