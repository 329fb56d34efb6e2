"""The parametrized circuit that measures a state in any setting."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit import ClassicalRegister, QuantumCircuit, transpile
from qiskit.circuit import CircuitInstruction, ParameterVector
from qiskit.exceptions import QiskitError
from qiskit.transpiler import Target

from qstkit.circuits.dynamic import make_clbits_readable
from qstkit.circuits.layouts import has_physical_qubits, validate_layout
from qstkit.circuits.markers import REGISTER as REGISTER
from qstkit.circuits.markers import append_measurements, remove_measurements
from qstkit.circuits.preparation import Preparation, bind_by_name, find_active_qubits
from qstkit.errors import DataError
from qstkit.kernels.pauli_codes import Z as Z
from qstkit.validation import validate_integer

# (a, b) of rz(a) sx rz(b) sx, by letter: 1 for X, 2 for Z, 3 for Y. The code 0 flips the qubit,
# with which a calibration prepares |1⟩.
FLIP = 0
_BASIS_ANGLES = np.pi * np.array([[0, 0], [0, 0.5], [0, 1], [0.5, -0.5]])


def get_basis_angles(codes: NDArray[Any]) -> NDArray[np.float64]:
    """Return a template's parameter values, shape (rows, 2n), for letters ``[row, qubit]``."""
    return _BASIS_ANGLES[codes].reshape(len(codes), -1)


@dataclass(frozen=True, eq=False)
class Template:
    """A preparation and a basis change, both in a backend's native instructions.

    Attributes:
        preparation: The circuit that prepares the state.
        qubits: The physical qubits that hold the state after routing; the first is qubit 0.
        measurement: The basis change, whose parameters are `get_basis_angles`, then a measurement
            of qubit q into bit q of `REGISTER`. Without the preparation it calibrates the readout.
        initial_layout: The physical qubit on which each of the circuit's qubits starts, if the
            transpiler placed them.
    """

    preparation: QuantumCircuit
    qubits: tuple[int, ...]
    measurement: QuantumCircuit
    initial_layout: tuple[int, ...] | None = None

    @classmethod
    def compile(
        cls,
        preparation: Preparation,
        target: Target,
        initial_layout: Sequence[int] | None = None,
        optimization_level: int | None = None,
    ) -> Template:
        """Transpile once for a target. The result is deterministic.

        Args:
            preparation: The state to measure.
            target: The backend's instructions.
            initial_layout: The physical qubit for each qubit of the circuit. By default a circuit
                keeps its qubits if it is transpiled, or as wide as the device with idle qubits.
            optimization_level: The transpiler's level; by default 3 if a layout is needed, else 0.
        """
        circuit = append_measurements(preparation)
        has_coupling_map = target.build_coupling_map() is not None
        active, width = find_active_qubits(circuit), target.num_qubits
        level = 3 if has_coupling_map else 0
        layout = None if initial_layout is None else validate_layout(initial_layout, circuit, width)
        if layout is None and has_coupling_map:
            if has_physical_qubits(preparation, target):
                layout, level = list(range(circuit.num_qubits)), 0
            elif len(active) > width:
                raise DataError(
                    f"the circuit uses {len(active)} qubits, but the backend has {width}"
                )
            elif circuit.num_qubits > width:
                circuit = append_measurements(preparation, sorted(active))
        if optimization_level is not None:
            level = validate_integer("optimization_level", optimization_level, 0, 3)
        return cls._build_template(
            circuit, partial(_transpile_for_target, target=target), layout, level
        )

    @classmethod
    def from_transpile_options(
        cls, preparation: Preparation, layout: list[int], level: int, **options: Any
    ) -> Template:
        """Transpile once with any options of Qiskit's `transpile`."""
        return cls._build_template(
            append_measurements(preparation), partial(transpile, **options), layout, level
        )

    @classmethod
    def _build_template(
        cls,
        circuit: QuantumCircuit,
        transpile_circuit: Callable[..., Any],
        layout: list[int] | None,
        level: int,
    ) -> Template:
        transpiled = transpile_circuit(circuit, initial_layout=layout, optimization_level=level)
        body, qubits = remove_measurements(transpiled, len(circuit.cregs[0]))
        trivial_layout = list(range(body.num_qubits))
        measurement = transpile_circuit(
            _create_measurement_circuit(body, qubits),
            initial_layout=trivial_layout,
            optimization_level=0,
        )
        layout_source = transpiled.layout
        placement = layout_source and tuple(
            layout_source.initial_index_layout(filter_ancillas=True)
        )
        return cls(make_clbits_readable(body), qubits, measurement, placement)

    def bind_parameters(self, values: Mapping[str, float]) -> Template:
        """Return the template with the ``values`` of the preparation's parameters, by name."""
        if not self.preparation.num_parameters:
            return self
        return replace(self, preparation=bind_by_name(self.preparation, values))

    def arrange_values(
        self, angles: NDArray[np.float64], values: Mapping[str, NDArray[np.float64]]
    ) -> NDArray[np.float64]:
        """Return ``[row, parameter]`` for `circuit`.

        Args:
            angles: The basis angles, shape (rows, 2n).
            values: For each parameter of the preparation, by name, its values, shape (rows,).
        """
        if not self.preparation.num_parameters:
            return angles
        names = (parameter.name for parameter in self.measurement.parameters)
        columns = {**values, **dict(zip(names, angles.T, strict=True))}
        return np.column_stack([columns[parameter.name] for parameter in self.circuit.parameters])

    @cached_property
    def circuit(self) -> QuantumCircuit:
        """The preparation followed by the measurement, whose bits come last."""
        circuit = self.preparation.copy()
        circuit.add_register(*self.measurement.cregs)
        circuit.compose(self.measurement, circuit.qubits, self.measurement.clbits, inplace=True)
        return circuit


def is_native(
    circuit: QuantumCircuit, target: Target, qubit_indices: Sequence[int] | None = None
) -> bool:
    """Return whether a target supports every instruction of a circuit, on its qubits."""
    indices = dict(zip(circuit.qubits, qubit_indices or range(circuit.num_qubits), strict=True))
    for instruction in circuit.data:
        name, qubits = instruction.name, tuple(indices[qubit] for qubit in instruction.qubits)
        if instruction.is_control_flow():
            blocks = instruction.operation.blocks
            if name not in target or not all(is_native(b, target, qubits) for b in blocks):
                return False
        elif name not in ("barrier", "store") and not (
            target.instruction_supported(name, qubits) and _has_valid_angles(instruction, target)
        ):
            return False
    return True


def _has_valid_angles(instruction: CircuitInstruction, target: Target) -> bool:
    """Return whether an instruction's angles are numbers within any bounds of the target."""
    if not target.gate_has_angle_bounds(instruction.name):
        return True
    return not instruction.is_parameterized() and target.supported_angle_bound(
        instruction.name, instruction.params
    )


def _create_measurement_circuit(body: QuantumCircuit, qubits: Sequence[int]) -> QuantumCircuit:
    circuit = QuantumCircuit(*body.qregs, ClassicalRegister(len(qubits), REGISTER))
    for index, angle in enumerate(ParameterVector("qstkit_basis", 2 * len(qubits))):
        circuit.rz(angle, qubits[index // 2])
        circuit.sx(qubits[index // 2])
    circuit.measure(qubits, circuit.clbits)
    return circuit


def _transpile_for_target(
    circuit: QuantumCircuit,
    target: Target,
    initial_layout: list[int] | None,
    optimization_level: int,
) -> QuantumCircuit:
    has_trivial_layout = initial_layout in (None, list(range(circuit.num_qubits)))
    if not optimization_level and has_trivial_layout and is_native(circuit, target):
        return circuit
    try:
        return transpile(
            circuit,
            target=target,
            initial_layout=initial_layout,
            optimization_level=optimization_level,
            seed_transpiler=0,
        )
    except QiskitError as error:
        raise DataError(f"the circuit cannot run on this backend: {error.message}") from None
