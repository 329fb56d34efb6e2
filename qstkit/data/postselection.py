"""Post-selection of shots on the classical bits that a circuit writes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import find_distinct_rows
from qstkit.data.bit_packing import extract_bits
from qstkit.data.settings import Settings
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError
from qstkit.kernels.pauli_codes import Z
from qstkit.storage import Record
from qstkit.validation import validate_integer

if TYPE_CHECKING:
    from qstkit.data.counts import Counts

_NOTE_PREFIX = "Post-selected on "


@dataclass(frozen=True, eq=False)
class ClassicalBits:
    """All shots of a run, accepted or not, with the classical bits that its circuit wrote.

    Attributes:
        indices: The index of each bit in the circuit.
        shots: A table whose last qubits, all in the Z basis, are those bits.
        selection: The value of each bit on which the counts are post-selected.
    """

    indices: tuple[int, ...]
    shots: ShotTable
    selection: Mapping[int, int] = field(default_factory=dict)

    @property
    def n(self) -> int:
        """The number of measured qubits."""
        return self.shots.n - len(self.indices)

    @property
    def acceptance_rate(self) -> float:
        """The fraction of the shots that have the values of `selection`."""
        weights = self.shots.weights
        return float(weights[self.find_accepted_entries()].sum() / weights.sum())

    def find_accepted_entries(self) -> NDArray[np.bool_]:
        """Return which entries of `shots` have the values of `selection`."""
        columns = [self.n + self.indices.index(clbit) for clbit in self.selection]
        bits = extract_bits(self.shots.outcomes, columns)
        return np.asarray((bits == list(self.selection.values())).all(axis=1))

    def select_qubits(self, qubits: Sequence[int]) -> ClassicalBits:
        """Return the same bits with the outcomes of ``qubits`` alone."""
        shots = self.shots.select_qubits([*qubits, *range(self.n, self.shots.n)])
        return replace(self, shots=shots.merge_duplicates())

    def select_settings(self, settings: Settings) -> ClassicalBits:
        """Return the shots of the distinct ``settings`` alone."""
        own = self.shots.settings.select_qubits(range(self.n))
        groups = find_distinct_rows(Settings.concatenate([settings, own]).array)[1]
        return replace(self, shots=self.shots.take(groups[len(settings) :] < len(settings)))

    def to_record(self) -> Record:
        """Return the bits as a record for `qstkit.storage`."""
        selection = list(self.selection.items())
        return {"indices": self.indices, "shots": self.shots.to_record(), "selection": selection}

    @classmethod
    def from_record(cls, record: Record) -> ClassicalBits:
        """Undo `to_record`."""
        indices = tuple(record["indices"])
        selection = validate_selection(dict(record["selection"]), indices)
        return cls(indices, ShotTable.from_record(record["shots"]), selection)


def append_z_bases(settings: Settings, count: int) -> Settings:
    """Return ``settings`` with ``count`` more qubits in the Z basis, which hold classical bits."""
    extra = Settings(np.full((len(settings), count), Z, np.uint8))
    if settings.codes is not None:
        return Settings(np.hstack([settings.codes, extra.to_codes()]))
    return Settings(None, np.hstack([settings.to_unitaries(), extra.to_unitaries()]))


def select_shots(counts: Counts, postselect: Mapping[int, int]) -> Counts:
    """Return the counts of the recorded shots with some bit values; see `Counts.postselect`."""
    if (bits := counts.classical_bits) is None:
        raise DataError(
            "these counts hold no classical bits; name the bits in measure(postselect=...)"
        )
    bits = replace(bits, selection=validate_selection(postselect, bits.indices))
    weights = bits.shots.weights * bits.find_accepted_entries()
    condition = ", ".join(f"bit {clbit} = {value}" for clbit, value in bits.selection.items())
    if not weights.any():
        raise DataError(
            f"none of the {bits.shots.weights.sum():,.0f} shots has classical {condition}; "
            f"postselect={{}} keeps all shots"
        )
    table = replace(bits.shots, weights=weights).select_qubits(range(bits.n))
    notes = [note for note in counts.origin.notes if not note.startswith(_NOTE_PREFIX)]
    if bits.selection:
        rate = 100 * bits.acceptance_rate
        notes.append(f"{_NOTE_PREFIX}classical {condition}: {rate:.3g}% of the shots are accepted.")
    origin = counts.origin.condition_circuit(bits.selection)
    return replace(
        counts.from_shot_table(table, counts.randomized, counts.design),
        readout=counts.readout,
        origin=replace(origin, notes=tuple(notes)),
        classical_bits=bits,
    )


def pool_classical_bits(
    parts: Sequence[Counts], first_passes: Sequence[int] | None
) -> ClassicalBits | None:
    """Return the bits of runs that are added up, or None unless all recorded the same ones.

    Args:
        parts: The runs.
        first_passes: The new index of each run's first pass, or None to merge the passes.

    Raises:
        DataError: If the runs differ in their post-selection.
    """
    recorded = [part.classical_bits for part in parts if part.classical_bits]
    if other := next((bits for bits in recorded if bits.selection != recorded[0].selection), None):
        raise DataError(
            f"cannot add runs with postselect={recorded[0].selection} and {other.selection}; give "
            f"both the same selection with postselect()"
        )
    if len(recorded) < len(parts) or len({bits.indices for bits in recorded}) > 1:
        return None
    tables = [
        replace(
            table,
            passes=None if first_passes is None else first_passes[index] + table.get_pass_index(),
        )
        for index, table in enumerate(bits.shots for bits in recorded)
    ]
    return replace(recorded[0], shots=ShotTable.concatenate(tables).merge_duplicates())


def validate_selection(postselect: Mapping[int, int], clbits: Sequence[int]) -> dict[int, int]:
    """Return ``{clbit: value}`` in ascending order, or raise a `DataError`.

    Args:
        postselect: The user's argument.
        clbits: The classical bits that can be selected.
    """
    if not isinstance(postselect, Mapping):
        raise DataError(
            f"postselect must map classical bits to 0 or 1, as in {{0: 1}}, got {postselect!r:.60}"
        )
    selection = {}
    for key, value in postselect.items():
        clbit = validate_integer("each classical bit of postselect", key, 0)
        if clbit not in clbits:
            raise DataError(
                f"postselect names classical bit {clbit}, but the measured bits are {list(clbits)}"
            )
        value = int(value) if isinstance(value, bool) else value
        selection[clbit] = validate_integer(f"postselect[{clbit}]", value, 0, 1)
    return dict(sorted(selection.items()))
