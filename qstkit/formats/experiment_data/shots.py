"""The shots of a tomography experiment, and their branches under conditions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Counts, Origin
from qstkit.data.outcomes import select_bits
from qstkit.data.passes import Passes
from qstkit.data.settings import Settings
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError
from qstkit.formats.experiment_data.bases import Basis
from qstkit.validation import MAX_QUBITS, validate_integer

_MAX_CONDITION_COUNT = 2**12


class Branch(NamedTuple):
    """The shots that meet one condition.

    Attributes:
        condition: Its keys and values in the results; empty without conditions.
        probability: Its fraction of the shots.
        counts: Its counts, or None if it never occurred or leaves no qubit to fit.
        qubit_count: The number of qubits of its state.
    """

    condition: dict[str, Any]
    probability: float
    counts: Counts | None
    qubit_count: int


@dataclass(frozen=True, eq=False)
class Shots:
    """Sparse counts: circuit ``rows[i]`` gave ``outcomes[i]``, ``values[i]`` times.

    Attributes:
        indices: The basis indices ``[circuit, qubit]``.
        rows: The circuit of each entry.
        outcomes: Its outcome, whose bit q is qubit q.
        values: Its count.
        conditions: Its value of the circuit's conditional bits.
        condition_count: The number of values of those bits; 1 if there are none.
        passes: The pass of each circuit, if they ran in several.
        packed_outcomes: The outcomes as in `ShotTable`; above 30 qubits only these are valid.
    """

    indices: NDArray[Any]
    rows: NDArray[Any]
    outcomes: NDArray[Any]
    values: NDArray[Any]
    conditions: NDArray[Any]
    condition_count: int = 1
    passes: NDArray[np.int64] | None = None
    packed_outcomes: NDArray[np.uint64] | None = None

    def to_counts(
        self, basis: Basis, origin: Origin, mask: NDArray[np.bool_] | slice = slice(None)
    ) -> Counts:
        """Return the counts of the entries that ``mask`` selects."""
        rows, outcomes, values = (item[mask] for item in (self.rows, self.outcomes, self.values))
        if self.packed_outcomes is not None and self.indices.shape[1] > MAX_QUBITS:
            bases = Settings(basis.to_codes(self.indices))
            entry_passes = None if self.passes is None else self.passes[rows]
            table = ShotTable.from_entries(
                bases, rows, self.packed_outcomes[mask], values, entry_passes
            )
            return replace(Counts.from_shot_table(table), readout=basis.readout, origin=origin)
        settings, passes = basis.to_settings(self.indices), None
        counts = Counts.from_entries(settings, rows, outcomes, values)
        if self.passes is not None:
            a, b, c, d = (
                column[values > 0]
                for column in (settings.keys[rows], self.passes[rows], outcomes, values)
            )
            passes = Passes.from_entries(counts.settings, [(a, b, c, d)])
        return replace(counts, readout=basis.readout, origin=origin, passes=passes)

    def split_branches(
        self, basis: Basis, origin: Origin, conditional_qubits: Iterable[int] | bool | None = None
    ) -> Iterator[Branch]:
        """Yield the branches in the order of Qiskit Experiments.

        Args:
            basis: The letters and readout errors of the basis indices.
            origin: The provenance of the run.
            conditional_qubits: The qubits whose setting and outcome are also conditions, if any.
        """
        n = self.indices.shape[1]
        conditional_qubits = (
            range(n)
            if conditional_qubits is True
            else []
            if conditional_qubits is None or conditional_qubits is False
            else conditional_qubits
        )
        conditional_qubits = [
            validate_integer("each of conditional_measurement_indices", q, 0, n - 1)
            for q in conditional_qubits
        ]
        fitted_qubits = [qubit for qubit in range(n) if qubit not in conditional_qubits]
        outcome_count = self.condition_count << len(conditional_qubits)
        if outcome_count > _MAX_CONDITION_COUNT:
            raise DataError(
                f"the conditions may have {_MAX_CONDITION_COUNT} outcomes, got {outcome_count}"
            )
        marginal = self
        if conditional_qubits and fitted_qubits:
            marginal = replace(
                self,
                indices=self.indices[:, fitted_qubits],
                outcomes=select_bits(self.outcomes, fitted_qubits),
            )
            basis = Basis(
                basis.letters[fitted_qubits], basis.readout and basis.readout[fitted_qubits]
            )
            physical = origin.physical_qubits
            origin = replace(
                origin, physical_qubits=physical and tuple(physical[q] for q in fitted_qubits)
            )
        keys = [tuple(row) for row in self.indices[:, conditional_qubits].tolist()]
        conditional_outcomes = select_bits(self.outcomes, conditional_qubits)
        for value in range(self.condition_count):
            for key in dict.fromkeys(keys):
                setting_mask = np.array([other == key for other in keys])[self.rows]
                for outcome in range(2 ** len(conditional_qubits)):
                    condition: dict[str, Any] = {}
                    if self.condition_count > 1:
                        condition["conditional_circuit_outcome"] = value
                    if conditional_qubits:
                        condition["conditional_measurement_index"] = key
                        condition["conditional_measurement_outcome"] = outcome
                    mask = (
                        setting_mask
                        & (self.conditions == value)
                        & (conditional_outcomes == outcome)
                    )
                    probability = float(self.values[mask].sum() / self.values[setting_mask].sum())
                    has_state = probability and fitted_qubits
                    counts = marginal.to_counts(basis, origin, mask) if has_state else None
                    yield Branch(condition, probability, counts, len(fitted_qubits))
