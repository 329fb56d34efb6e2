"""Counts of outcomes for pairs of an input state and a measurement setting."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit import storage
from qstkit.data import display
from qstkit.data.base import Dataset
from qstkit.data.counts import Calibration, Counts
from qstkit.data.origin import Origin
from qstkit.data.outcomes import parse_outcomes
from qstkit.data.passes import Passes
from qstkit.data.paulis import Paulis
from qstkit.data.process import records, rows
from qstkit.data.process.input_states import InputAlphabet, PreparationModel, StateLike
from qstkit.data.process.spam import SpamModel
from qstkit.data.readout import Readout
from qstkit.data.sharding import Index
from qstkit.errors import DataError

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


@dataclass(frozen=True, eq=False, repr=False)
class ProcessCounts(Dataset):
    """Raw counts of process tomography; build them with `from_dict` or `from_array`.

    A row is a product input and a Pauli setting, labelled as ``"0+|XZ"``. The rightmost character
    of each part is qubit 0. The letters ``0 1 + - r l`` are the eigenstates +1 and −1 of Z, X and
    Y. Repeated rows add up, and rows without a shot are left out.

    Attributes:
        alphabet: The intended input states, by letter.
        inputs: The index of the letter of each row and input qubit, shape (m, n_in).
        settings: The setting of each row.
        table: ``[row, outcome]``, shape (m, 2ⁿ).
        readout: The readout calibration of the output qubits, if any.
        origin: The provenance of the run; its ``qubits`` are the circuit's output qubits.
        input_qubits: The circuit's input qubits, if they are not its output qubits.
        prepared_vectors: From `with_preparation`, the values of I, X, Z and Y in each prepared
            state, shape (n_in, letters, 4).
        reference: From `with_reference`, counts without the process.
        reference_qubits: For each input qubit, the output qubit that is the same physical qubit,
            or −1. None pairs equal indices.
        trials: From `with_loss`, the attempts behind each row, shape (m,).
        has_known_trials: Whether `trials` were counted, and are not only equal.
        passes: The same shots by pass, if the rows were measured in several passes.
    """

    kind = "process-counts"
    row_name = "input and setting"
    merged_fields = ("origin", "readout")
    sample_size = 16

    alphabet: InputAlphabet
    inputs: NDArray[np.uint8]
    settings: Paulis
    table: NDArray[Any]
    readout: Readout | None = None
    origin: Origin = field(default_factory=Origin)
    _: KW_ONLY
    input_qubits: tuple[int, ...] | None = None
    prepared_vectors: NDArray[np.float64] | None = None
    reference: ProcessCounts | None = None
    reference_qubits: tuple[int, ...] | None = None
    trials: NDArray[np.float64] | None = None
    has_known_trials: bool = True
    passes: Passes | None = None

    @classmethod
    def from_dict(
        cls,
        counts: Mapping[str, Mapping[Any, float]],
        preparations: Mapping[str, StateLike] | None = None,
    ) -> Self:
        """Build process counts from nested dicts.

        Args:
            counts: ``{"0+|XZ": {"01": 17, …}, …}``; a missing outcome has count zero.
            preparations: The ket or density matrix of each letter other than ``0 1 + - r l``.

        Returns:
            The validated counts.

        Raises:
            DataError: If a label, a state, an outcome or a count is invalid, or there is no shot.
        """
        if not isinstance(counts, Mapping):
            raise DataError(f"counts must map labels to counts, got {type(counts).__name__}")
        alphabet = InputAlphabet.from_preparations(preparations)
        inputs, settings = rows.parse_row_labels(counts, alphabet)
        table = np.zeros((len(inputs), 2**settings.n))
        for index, (label, row) in enumerate(counts.items()):
            outcomes, values = parse_outcomes(row, settings.n, f"row {label!r}")
            table[index] = np.bincount(outcomes, values, table.shape[1])
        return rows.validate_rows(cls(alphabet, inputs, settings, table))

    @classmethod
    def from_array(
        cls,
        labels: Iterable[str],
        array: ArrayLike,
        preparations: Mapping[str, StateLike] | None = None,
    ) -> Self:
        """Build process counts from a table.

        Args:
            labels: The label of each of the m rows, such as ``"0+|XZ"``.
            array: ``[row, outcome]``, shape (m, 2ⁿ). Bit q of an outcome is qubit q.
            preparations: As for `from_dict`.

        Returns:
            The validated counts.

        Raises:
            DataError: If a label, a state, the shape or a count is invalid, or there is no shot.
        """
        alphabet = InputAlphabet.from_preparations(preparations)
        inputs, settings = rows.parse_row_labels(labels, alphabet)
        return rows.validate_rows(cls(alphabet, inputs, settings, rows.convert_to_array(array)))

    def with_readout(self, calibration: Calibration | None, shots: ArrayLike | None = None) -> Self:
        """Return the same raw counts with a readout calibration of the output qubits.

        Args:
            calibration: As for `Counts.with_readout`.
            shots: As for `Counts.with_readout`.

        Returns:
            A copy with `readout` replaced.

        Raises:
            DataError: If the calibration is malformed, singular or for another number of qubits.
        """
        first_row = Counts(self.settings[:1], self.table[:1])
        return replace(self, readout=first_row.with_readout(calibration, shots).readout)

    def with_preparation(self, model: PreparationModel | None) -> Self:
        """Return the same raw counts with a model of the states that were really prepared.

        Args:
            model: The probability that a qubit is prepared in the orthogonal state; or a dict of
                the prepared ket or density matrix by letter; or a list with either for each input
                qubit; or None to remove the model. It counts as exact.

        Returns:
            A copy with `prepared_vectors` replaced.

        Raises:
            DataError: If ``model`` is invalid.
        """
        vectors = None if model is None else self.alphabet.parse_model(model, self.input_count)
        return replace(self, prepared_vectors=vectors)

    def with_reference(self, reference: ProcessCounts | None) -> Self:
        """Return the same raw counts with a reference, which calibrates preparation and readout.

        A model from `with_readout` or `with_preparation` takes precedence over it.

        Args:
            reference: Counts of the output qubits without the process, in which each qubit has
                each input letter with X, Y and Z; or None to remove the reference.

        Returns:
            A copy with `reference` replaced.

        Raises:
            DataError: If ``reference`` has other qubits or letters, or lacks a combination.
        """
        if not isinstance(reference, ProcessCounts | None):
            raise DataError(f"reference must be ProcessCounts, got {type(reference).__name__}")
        result = replace(self, reference=reference and reference.drop_calibration())
        result.spam.validate_reference()
        return result

    def with_loss(self, trials: ArrayLike | None = None) -> Self:
        """Mark the counts as post-selected or lossy, so that the fit need not preserve the trace.

        Args:
            trials: The attempts behind each row, as one number or shape (m,). None says that all
                rows had the same unknown number, as with equal exposure times.

        Returns:
            A copy with `trials` set.

        Raises:
            DataError: If a row has more counts than ``trials``.
        """
        return replace(
            self, trials=rows.validate_trials(self, trials), has_known_trials=trials is not None
        )

    def drop_calibration(self) -> Self:
        """Return the counts without any model of preparation and readout errors."""
        return replace(self, readout=None, prepared_vectors=None, reference=None)

    @cached_property
    def spam(self) -> SpamModel:
        """The model of state preparation and measurement errors that fits apply."""
        return SpamModel(self)

    @property
    def input_count(self) -> int:
        """The number of input qubits."""
        return self.inputs.shape[1]

    @property
    def n(self) -> int:
        """The number of output qubits."""
        return self.settings.n

    @property
    def dims(self) -> tuple[int, ...]:
        """The subsystems of the Choi state: the output qubits, then the input qubits."""
        return (2,) * (self.n + self.input_count)

    @property
    def circuit(self) -> QuantumCircuit | None:
        """The circuit of the process, if it is known."""
        return self.origin.circuit

    @cached_property
    def shots(self) -> NDArray[np.float64]:
        """The total count of each row, shape (m,)."""
        return self.table.sum(axis=1, dtype=float)

    @property
    def attempts(self) -> NDArray[np.float64]:
        """`trials` if there are any, and otherwise `shots`."""
        return self.shots if self.trials is None else self.trials

    @cached_property
    def used_letters(self) -> NDArray[np.bool_]:
        """Whether each input qubit has each letter in some row, shape (n_in, letters)."""
        size = len(self.alphabet.letters)
        return np.array([np.bincount(column, minlength=size) > 0 for column in self.inputs.T])

    @property
    def complete(self) -> bool:
        """Whether every combination of the qubits' letters was measured in all 3ⁿ settings."""
        return len(self) == rows.count_grid_rows(self.used_letters, self.n)

    @cached_property
    def row_keys(self) -> NDArray[np.int64]:  # type: ignore[override]
        """See `Dataset`. Rows with the same input have adjacent keys."""
        powers = len(self.alphabet.letters) ** np.arange(self.input_count)
        return (self.inputs @ powers) << 2 * self.n | self.settings.keys

    def take(self, index: Index) -> Self:
        """Select rows, with their trials and passes.

        Args:
            index: A slice, an integer array or a mask.

        Returns:
            The counts of those rows.
        """
        return replace(
            self,
            inputs=self.inputs[index],
            settings=self.settings[index],
            table=self.table[index],
            trials=None if self.trials is None else self.trials[index],
            passes=self.passes and self.passes.take(index),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """See `Dataset`. Repeated rows add up."""
        return rows.concatenate_rows(parts)

    def iterate_columns(self) -> Iterator[Sequence[NDArray[np.number]]]:
        """See `Dataset`."""
        digests = self.spam.input_vectors.round(12) @ np.sqrt([2, 3, 5, 7])
        prepared = digests[np.arange(self.input_count), self.inputs].sum(axis=1).round(9)
        yield self.row_keys, prepared, self.attempts, *self.table.T

    def list_row_labels(self) -> list[str]:
        """See `Dataset`."""
        inputs = self.alphabet.format_labels(self.inputs)
        return [f"{a}|{b}" for a, b in zip(inputs, self.settings, strict=True)]

    def to_dict(self) -> dict[str, dict[str, float]]:
        """Return the counts in the form that `from_dict` takes, without zeros."""
        outcomes = [f"{outcome:0{self.n}b}" for outcome in range(2**self.n)]
        return {
            label: {outcome: count for outcome, count in zip(outcomes, row, strict=True) if count}
            for label, row in zip(self.list_row_labels(), self.table.tolist(), strict=True)
        }

    def describe(self) -> str:
        """Return the numbers of rows, shots and any trials."""
        total = rows.count_grid_rows(self.used_letters, self.n)
        text = (
            f"{len(self):,} of {total:,} pairs of input and setting, {self.shots.sum():,.12g} shots"
        )
        if self.trials is not None and self.has_known_trials:
            text += f" of {self.trials.sum():,.12g} trials"
        return text

    def describe_layout(self) -> str:
        """See `Dataset`."""
        kind = "process counts" if self.trials is None else "lossy process counts"
        return f"{kind} from {self.input_count} to {self.n} qubits, letters {self.alphabet.letters}"

    def to_record(self) -> storage.Record:
        """See `Dataset`."""
        return records.create_record(self)

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        """See `Dataset`."""
        return records.read_record(cls, record)

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, ProcessCounts):
            return NotImplemented
        return rows.pool_runs(self, other)

    def __len__(self) -> int:
        return len(self.settings)

    def __repr__(self) -> str:
        qubits = display.format_count(self.n, "qubit")
        qubits = qubits if self.n == self.input_count else f"{self.input_count} to {qubits}"
        model = f", with {text}" if (text := self.spam.describe_sources()) else ""
        return f"ProcessCounts({qubits}, {self.describe()}{model})"
