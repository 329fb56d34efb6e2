"""Validation of a circuit and its measured qubits, and removal of its final measurements."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Qubit

from qstkit.circuits.definitions import resolve_definitions
from qstkit.circuits.dynamic import inline_boxes, list_written_clbits, standardize_instructions
from qstkit.circuits.exact import compute_conditional_factors
from qstkit.circuits.qiskit_internals import append_unchecked
from qstkit.data.origin import POSTSELECT_KEY, get_output_qubits
from qstkit.data.postselection import validate_selection
from qstkit.errors import DataError
from qstkit.validation import MAX_PACKED_QUBITS, validate_integer


@dataclass(frozen=True, eq=False)
class Preparation:
    """The state of some qubits at the end of a circuit.

    Attributes:
        circuit: A copy of the circuit without its final measurements, after `resolve_definitions`.
        qubits: The indices of the qubits that hold the state; the first is qubit 0 of the state.
        dropped_measurement_count: The number of final measurements that were removed.
        postselect: The value of each classical bit on which the state is conditioned.
        source: `circuit` with IBM's own instructions, such as `MidCircuitMeasure` and delays of a
            stretch, if it has any.
    """

    circuit: QuantumCircuit
    qubits: tuple[int, ...]
    dropped_measurement_count: int = 0
    postselect: Mapping[int, int] = field(default_factory=dict)
    source: QuantumCircuit | None = None

    @classmethod
    def from_circuit(
        cls,
        circuit: QuantumCircuit,
        qubits: Iterable[int] | None = None,
        kept_clbits: Iterable[int] = (),
        *,
        postselect: Mapping[int, int] | None = None,
        allow_parameters: bool = False,
    ) -> Preparation:
        """Validate ``circuit`` and ``qubits``, which default to `get_output_qubits`.

        Measurements into the classical bits of ``kept_clbits`` and ``postselect`` are kept, even if
        they are final. The circuit of post-selected data has its ``postselect`` in its metadata.
        """
        if not isinstance(circuit, QuantumCircuit):
            raise DataError(f"the circuit must be a QuantumCircuit, got {type(circuit).__name__}")
        if circuit.num_parameters and not allow_parameters:
            names = ", ".join(parameter.name for parameter in circuit.parameters[:5])
            raise DataError(
                f"the circuit has unbound parameters ({names}); give them values with "
                f"assign_parameters, or pass parameter_values to measure_sweep"
            )
        indices = (
            get_output_qubits(circuit) if qubits is None else _validate_qubits(circuit, qubits)
        )
        if not 1 <= len(indices) <= MAX_PACKED_QUBITS:
            raise DataError(
                f"between 1 and {MAX_PACKED_QUBITS} qubits can be measured, got {len(indices)}; "
                f"choose them with qubits"
            )
        if postselect is None:
            postselect = dict(circuit.metadata.get(POSTSELECT_KEY, ()))
        circuit = resolve_definitions(inline_boxes(circuit))
        while composites := {item.name for item in circuit.data if _is_composite_with_clbits(item)}:
            circuit = circuit.decompose(list(composites))
        written = list_written_clbits(circuit) if postselect else ()
        selection = validate_selection(postselect, written)
        stripped = _remove_final_measurements(circuit, [*kept_clbits, *selection])
        standard = standardize_instructions(stripped)
        source = None if standard is stripped else stripped
        return cls(standard, indices, len(circuit.data) - len(stripped.data), selection, source)

    def bind_parameters(self, values: Mapping[str, float]) -> Preparation:
        """Return the preparation with the ``values`` of its parameters, which are keyed by name."""
        if not self.circuit.num_parameters:
            return self
        source = None if self.source is None else bind_by_name(self.source, values)
        return replace(self, circuit=bind_by_name(self.circuit, values), source=source)

    @property
    def native_circuit(self) -> QuantumCircuit:
        """`source` if there is one, and otherwise `circuit`."""
        return self.circuit if self.source is None else self.source

    @property
    def notes(self) -> tuple[str, ...]:
        """The notes on the circuit for the summary."""
        count = self.dropped_measurement_count
        subject = "measurement was" if count == 1 else "measurements were"
        return (f"{count} final {subject} dropped from the circuit.",) if count else ()

    @cached_property
    def factor(self) -> NDArray[np.complex128]:
        """F of shape (2ⁿ, rank), where F F† is the state that a noiseless run prepares."""
        factors = compute_conditional_factors(self.circuit, self.qubits, list(self.postselect))
        branch = sum(value << index for index, value in enumerate(self.postselect.values()))
        if branch not in factors:
            raise DataError(f"postselect={self.postselect} has probability 0 without noise")
        return factors[branch]


def bind_by_name(circuit: QuantumCircuit, values: Mapping[str, float]) -> QuantumCircuit:
    """Return a copy of the same name, with each parameter set to its entry in ``values``."""
    bound = circuit.assign_parameters([values[parameter.name] for parameter in circuit.parameters])
    bound.name = circuit.name
    return bound


def find_active_qubits(circuit: QuantumCircuit) -> set[int]:
    """Return the indices of the qubits with an instruction other than a barrier or a delay."""
    instructions = (item for item in circuit.data if item.name not in ("barrier", "delay"))
    qubits = {qubit for instruction in instructions for qubit in instruction.qubits}
    return {circuit.find_bit(qubit).index for qubit in qubits}


def _is_composite_with_clbits(instruction: CircuitInstruction) -> bool:
    return (
        bool(instruction.clbits) and getattr(instruction.operation, "definition", None) is not None
    )


def _remove_final_measurements(
    circuit: QuantumCircuit, kept_clbits: Iterable[int]
) -> QuantumCircuit:
    """Return a copy without the measurements whose qubit and bit no later instruction uses."""
    kept_instructions, live_bits = [], {circuit.clbits[bit] for bit in kept_clbits}
    has_later_store = False
    for instruction in reversed(circuit.data):
        bits = (*instruction.qubits, *instruction.clbits)
        is_measurement = (
            instruction.name.partition("_")[0] == "measure" and "reset" not in instruction.name
        )
        if is_measurement and not has_later_store and live_bits.isdisjoint(bits):
            continue
        if instruction.name not in ("barrier", "delay"):
            live_bits.update(bits)
        # Classical assignments do not list the bits that they read.
        has_later_store |= instruction.name == "store"
        kept_instructions.append(instruction)
    stripped = circuit.copy_empty_like()
    append_unchecked(stripped, reversed(kept_instructions))
    return stripped


def _validate_qubits(circuit: QuantumCircuit, qubits: Iterable[int]) -> tuple[int, ...]:
    if not np.iterable(qubits):
        raise DataError(f"qubits must list the qubits to measure, such as [0, 2], got {qubits!r}")
    width, circuit_qubits = circuit.num_qubits, circuit.qubits
    note = f" for a circuit of {width} qubits"
    candidates = (
        circuit_qubits.index(q) if isinstance(q, Qubit) and q in circuit_qubits else q
        for q in qubits
    )
    indices = tuple(validate_integer("each of qubits", q, 0, width - 1, note) for q in candidates)
    if len(set(indices)) < len(indices):
        raise DataError(f"qubits must be distinct, got {list(indices)}")
    return indices
