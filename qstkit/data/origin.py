"""The provenance of data."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from qstkit.errors import DataError
from qstkit.storage import Record

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

#: The entry of a circuit's metadata that holds the post-selection of its data.
POSTSELECT_KEY = "qstkit_postselect"
# The first version of QPY that holds stretches.
_QPY_VERSION = 14

# Saved key: attribute name. The keys are part of the file format.
_SAVED_FIELDS = {
    "qpy": "qpy",
    "qubits": "qubits",
    "backend": "backend",
    "physical_qubits": "physical_qubits",
    "job_ids": "job_ids",
    "time": "time",
    "notes": "notes",
    "sampler_options": "sampler_options",
    "opposite_orders": "opposite_orders",
}


@dataclass(frozen=True)
class Origin:
    """The provenance of the run that produced some data.

    Attributes:
        qpy: The circuit that prepares the state, as base64 of Qiskit's QPY. It is decoded
            on demand, so that data open where Qiskit is missing.
        qubits: The qubits of that circuit that were measured; the first is qubit 0 of the data.
        backend: The backend's name.
        physical_qubits: The device's qubits that were read, in the same order.
        job_ids: The jobs that ran.
        time: When the run was made, in ISO 8601.
        notes: Remarks for the summary, such as that final measurements were dropped.
        sampler_options: The Sampler's ``twirling``, ``dynamical_decoupling`` and ``execution``
            options that differ from its defaults; None if they are not known.
        opposite_orders: True if the file was read with qubit 0 at opposite ends of its labels
            and its bit strings.
    """

    qpy: str | None = None
    qubits: tuple[int, ...] | None = None
    backend: str | None = None
    physical_qubits: tuple[int, ...] | None = None
    job_ids: tuple[str, ...] = ()
    time: str | None = None
    notes: tuple[str, ...] = ()
    sampler_options: Record | None = field(default=None, hash=False)
    opposite_orders: bool | None = None

    @staticmethod
    def encode_circuit(circuit: QuantumCircuit) -> str:
        """Return a circuit as the text that `qpy` holds.

        Args:
            circuit: The circuit.

        Returns:
            Base64 of its QPY.
        """
        from qiskit import qpy

        buffer = io.BytesIO()
        qpy.dump(circuit, buffer, version=max(_QPY_VERSION, qpy.QPY_COMPATIBILITY_VERSION))
        return base64.b64encode(buffer.getvalue()).decode()

    @property
    def circuit(self) -> QuantumCircuit | None:
        """The circuit that prepares the state, if it is known."""
        if self.qpy is None:
            return None
        from qiskit import qpy

        try:
            return qpy.load(io.BytesIO(base64.b64decode(self.qpy)))[0]
        except Exception as error:  # QPY raises errors of many types on damaged input
            raise DataError(f"the circuit saved with the data cannot be read: {error}") from None

    def condition_circuit(self, postselect: Mapping[int, int]) -> Origin:
        """Return the origin of post-selected data.

        Args:
            postselect: The value of each classical bit; empty for no condition.

        Returns:
            A copy whose circuit, as a target, is the state under that condition.
        """
        if (circuit := self.circuit) is None:
            return self
        circuit.metadata = {POSTSELECT_KEY: list(postselect.items())} if postselect else {}
        return replace(self, qpy=self.encode_circuit(circuit))

    def condition_target[Target](self, target: Target) -> Target:
        """Return a target under the post-selection of the data, if it is a circuit with those bits.

        Args:
            target: Any target.

        Returns:
            A conditioned copy of such a circuit; otherwise ``target`` itself.
        """
        given: Any = target
        if not getattr(given, "num_clbits", 0) or POSTSELECT_KEY in given.metadata:
            return target
        selection = [] if (own := self.circuit) is None else own.metadata.get(POSTSELECT_KEY, [])
        used = {given.find_bit(bit).index for step in given.data for bit in step.clbits}
        if not selection or not used.issuperset(clbit for clbit, _ in selection):
            return target
        given = given.copy()
        given.metadata = {**given.metadata, POSTSELECT_KEY: selection}
        return given

    def select_qubits(self, qubits: Sequence[int]) -> Origin:
        """Return the origin of the data of some of the qubits.

        Args:
            qubits: The indices of those qubits in the data.

        Returns:
            A copy with `qubits` and `physical_qubits` reduced.
        """
        listed, physical = (
            known and tuple(known[q] for q in qubits)
            for known in (self.qubits, self.physical_qubits)
        )
        return replace(self, qubits=listed or tuple(qubits), physical_qubits=physical)

    def merge_with(self, other: Origin) -> Origin:
        """Return the origin of two runs that are added up: what does not conflict.

        A note names a backend, physical qubits or Sampler options in which the runs differ.

        Args:
            other: The origin of the other run.

        Returns:
            The merged origin.

        Raises:
            DataError: If the runs measured different circuits, or different qubits of one.
        """
        self._require_same_state(other)
        values: Record = {}
        notes = []
        for name in (item.name for item in fields(self)):
            a, b = getattr(self, name), getattr(other, name)
            if name in ("job_ids", "notes"):
                values[name] = tuple(dict.fromkeys(a + b))
            elif a is None or b in (None, a) or name in ("time", "qpy"):
                values[name] = b if a is None else a
            elif name != "qubits":
                notes.append(f"The counts pool runs that differ in {name}: {a} and {b}.")
        if "qubits" not in values:
            del values["qpy"]
        return Origin(**{**values, "notes": (*values["notes"], *notes)})

    def _require_same_state(self, other: Origin) -> None:
        if None in (self.qpy, other.qpy) or (self.qpy, self.qubits) == (other.qpy, other.qubits):
            return
        circuits = self.circuit, other.circuit
        first, second = (
            o.qubits or get_output_qubits(c) for o, c in zip((self, other), circuits, strict=True)
        )
        if _normalize_circuit(circuits[0]) != _normalize_circuit(circuits[1]):
            difference = "different circuits"
        elif first != second:
            difference = f"different qubits of the circuit, {list(first)} and {list(second)}"
        else:
            return
        raise DataError(
            f"cannot add runs that measured {difference}; fit them apart or, to pool them on "
            f"purpose, drop one origin with dataclasses.replace(counts, origin=Origin())"
        )

    def to_record(self) -> Record:
        """Return the origin as a record for `qstkit.storage`."""
        return {key: getattr(self, name) for key, name in _SAVED_FIELDS.items()}

    @classmethod
    def from_record(cls, record: Record) -> Origin:
        """Undo `to_record`."""
        values: Record = {
            _SAVED_FIELDS[key]: tuple(value) if isinstance(value, list) else value
            for key, value in record.items()
        }
        return cls(**values)


def get_output_qubits(circuit: QuantumCircuit) -> tuple[int, ...]:
    """Return all qubit indices or, for a transpiled circuit, those of its final layout."""
    if circuit.layout is None:
        return tuple(range(circuit.num_qubits))
    return tuple(circuit.layout.final_index_layout())


def _normalize_circuit(circuit: QuantumCircuit) -> QuantumCircuit:
    """Return a circuit without its register names, barriers and global phase, for comparisons."""
    from qiskit import QuantumCircuit

    source = circuit.copy()
    source.data = [step for step in circuit.data if step.name != "barrier"]
    normalized = QuantumCircuit(circuit.num_qubits, circuit.num_clbits).compose(source)
    normalized.global_phase = 0
    return normalized
