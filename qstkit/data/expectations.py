"""Expectation values of Pauli operators."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit import storage
from qstkit.data import display, mitigated_values
from qstkit.data.base import Dataset, get_dataset_type
from qstkit.data.mitigated_values import VALUE_RULE
from qstkit.data.origin import Origin
from qstkit.data.paulis import Paulis
from qstkit.data.sharding import Index
from qstkit.data.value_columns import (
    compress_column,
    concatenate_columns,
    take_column,
    validate_column,
)
from qstkit.errors import DataError

if TYPE_CHECKING:
    from qstkit.data.counts import Counts

# The limit for saved data, which include values that strong readout corrections took far past 1.
MAX_VALUE = 5.0

type NoiseArgument = ArrayLike | Mapping[str, float] | None


@dataclass(frozen=True, eq=False, repr=False)
class Expectations(Dataset):
    """Measured values of distinct Paulis other than the identity; build them with ``from_``.

    The rightmost character of a label is qubit 0. With neither shots nor errors, a fit estimates
    the noise from its residuals.

    Attributes:
        paulis: The Paulis, m of them.
        values: Their values, shape (m,).
        shots: The shots behind each value, shape (m,), if known.
        errors: The standard error of each value, shape (m,), if known. They override ``shots``.
        origin: The provenance of the run.
        source: The counts that the values were taken from, if any. Values that share shots or
            a calibration have correlated errors, which intervals read from here; fits do not.
    """

    kind = "expectations"
    row_name = "Pauli"

    paulis: Paulis
    values: NDArray[Any]
    shots: NDArray[Any] | None = None
    errors: NDArray[Any] | None = None
    origin: Origin = field(default_factory=Origin)
    source: Counts | None = None

    @classmethod
    def from_dict(
        cls,
        values: Mapping[str, float],
        shots: NoiseArgument = None,
        errors: NoiseArgument = None,
        *,
        readout_error: float | None = None,
    ) -> Self:
        """Build values from a dict by label.

        Args:
            values: ``{"XI": 0.3, …}``.
            shots: The shots behind each value: one number, or a dict with the same labels.
            errors: The standard error of each value, likewise.
            readout_error: For mitigated values with ``shots``, the mean error rate per qubit that
                was corrected, from which their errors follow. None is 0.06 or more if raw counts
                of ``shots`` could not give the values, and otherwise 0.

        Returns:
            The validated values.

        Raises:
            DataError: If a label or a number is invalid, or a Pauli is listed twice.
        """
        if not isinstance(values, Mapping):
            raise DataError(f"values must map Paulis to numbers, got {type(values).__name__}")
        paulis = Paulis.from_labels(values)
        noise = []
        for name, given in (("shots", shots), ("errors", errors)):
            if isinstance(given, Mapping):
                if missing := [label for label in values if label not in given]:
                    raise DataError(f"{name} has no entry for {missing[0]!r}")
                given = [given[label] for label in values]
            noise.append(given)
        return cls.from_arrays(
            paulis.n, paulis.x, paulis.z, list(values.values()), *noise, readout_error=readout_error
        )

    @classmethod
    def from_arrays(
        cls,
        n: int,
        x: ArrayLike,
        z: ArrayLike,
        values: ArrayLike,
        shots: ArrayLike | None = None,
        errors: ArrayLike | None = None,
        *,
        readout_error: float | None = None,
    ) -> Self:
        """Build values from masks whose bit q is qubit q: X sets x, Z sets z, Y sets both.

        Args:
            n: The number of qubits.
            x: The X masks, shape (m,).
            z: The Z masks, shape (m,).
            values: The values, shape (m,). The identity may be listed with 1, and is omitted.
            shots: The shots behind each value: one number, or shape (m,).
            errors: The standard error of each value, likewise.
            readout_error: For mitigated values with ``shots``, the mean error rate per qubit that
                was corrected, from which their errors follow. None is 0.06 or more if raw counts
                of ``shots`` could not give the values, and otherwise 0.

        Returns:
            The validated values.

        Raises:
            DataError: If a shape or a number is invalid, or a Pauli is listed twice.
        """
        data = cls._validate_columns(Paulis(n, x, z), values, shots, errors)
        mitigated_values.validate_magnitudes(data)
        return mitigated_values.add_mitigated_errors(data, readout_error)

    @classmethod
    def _validate_columns(
        cls, paulis: Paulis, values: ArrayLike, shots: ArrayLike | None, errors: ArrayLike | None
    ) -> Self:
        if np.ndim(values) != 1:
            raise DataError(f"values must have shape ({len(paulis)},), got {np.shape(values)}")
        data = cls(
            paulis,
            validate_column("value", values, paulis, -MAX_VALUE, MAX_VALUE, VALUE_RULE),
            None
            if shots is None
            else validate_column("shots", shots, paulis, 1e-9, 1e18, "positive"),
            None
            if errors is None
            else validate_column("error", errors, paulis, 0, 1e3, "non-negative"),
        )
        if label := paulis.find_duplicate():
            raise DataError(f"Pauli {label!r} is listed more than once")
        if not (informative := (paulis.x | paulis.z) != 0).all():
            if abs((trace := data.values[~informative][0]) - 1) > 0.05:
                identity = "I" * paulis.n
                raise DataError(
                    f"the value of {identity!r} is the trace and must be 1, got {trace}"
                )
            data = data.take(informative)
        if not len(data):
            raise DataError("the expectation values are empty")
        return data

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """See `Dataset`. The first part's ``source`` is kept if it reproduces all the values."""
        paulis = Paulis.concatenate([part.paulis for part in parts])
        values = np.concatenate([part.values for part in parts])
        shots = concatenate_columns([part.shots for part in parts])
        errors = concatenate_columns([part.errors for part in parts])
        result = replace(parts[0], paulis=paulis, values=values, shots=shots, errors=errors)
        if result.source is not None:
            with suppress(DataError):
                expected = result.source.expectations(paulis).values
                if np.allclose(expected, values[np.argsort(paulis.keys)], atol=1e-6):
                    return result
        return replace(result, source=None)

    @property
    def dims(self) -> tuple[int, ...]:
        """See `Dataset`."""
        return (2,) * self.paulis.n

    @property
    def row_keys(self) -> NDArray[np.int64]:
        """See `Dataset`."""
        return self.paulis.keys

    @property
    def partition_keys(self) -> NDArray[np.unsignedinteger]:
        """The X masks, since the kernels transform all Paulis of one mask together."""
        return self.paulis.x

    def find_key_range(self) -> tuple[int, int]:
        """Return the range of `row_keys`, so that parts may meet within one X mask."""
        x, z = self.paulis.x, self.paulis.z
        low, high = int(x.min()), int(x.max())
        return low << self.n | int(z[x == low].min()), high << self.n | int(z[x == high].max())

    @property
    def complete(self) -> bool:
        """Whether all 4ⁿ − 1 Paulis were measured."""
        return len(self) == 4**self.n - 1

    def to_dict(self) -> dict[str, float]:
        """Return the values by label."""
        return dict(zip(self.paulis, self.values.tolist(), strict=True))

    def take(self, index: Index) -> Self:
        """Return the values at ``index``.

        Args:
            index: A slice, an integer array or a mask.

        Returns:
            Those values, with the same origin.
        """
        values = self.values[index]
        shots, errors = (
            take_column(column, index, len(values)) for column in (self.shots, self.errors)
        )
        return replace(self, paulis=self.paulis[index], values=values, shots=shots, errors=errors)

    def select_subsystems(self, indices: Sequence[int]) -> Self:
        """Return the values of the Paulis that are I on all other qubits."""
        selected = self.take(self.find_subsystem_rows(indices))
        return replace(
            selected,
            paulis=selected.paulis.select_qubits(indices),
            origin=self.origin.select_qubits(indices),
            source=None,
        )

    def find_subsystem_rows(self, qubits: Sequence[int]) -> NDArray[np.intp]:
        """Return the rows of the Paulis that act on ``qubits`` alone, ordered by subsystem key.

        Args:
            qubits: The subsystem.

        Returns:
            The row indices.
        """
        mask = sum(1 << qubit for qubit in qubits)
        rows = np.flatnonzero((self.paulis.x | self.paulis.z | mask) == mask)
        return rows[np.argsort(self.paulis[rows].select_qubits(qubits).keys)]

    def iterate_columns(self) -> Iterator[Sequence[NDArray[np.number]]]:
        """See `Dataset`."""
        noise = (column for column in (self.shots, self.errors) if column is not None)
        yield self.paulis.keys, self.values, *noise

    def get_source_counts(self) -> Counts | None:
        """See `Dataset`."""
        return self.source

    def replace_source_counts(self, counts: Counts) -> Expectations:
        """See `Dataset`."""
        return counts.expectations(self.paulis)

    def drop_provenance(self) -> Self:
        """See `Dataset`."""
        return replace(self, origin=Origin(), source=None)

    def listed(self) -> Self:
        """See `Dataset`."""
        return self

    def list_row_labels(self) -> Paulis:
        """See `Dataset`."""
        return self.paulis

    def describe(self) -> str:
        """See `Dataset`."""
        return f"{len(self):,} of {4**self.n - 1:,} Pauli values"

    def describe_layout(self) -> str:
        """See `Dataset`."""
        stated = [name for name in ("shots", "errors") if getattr(self, name) is not None]
        return f"Pauli values on {self.n} qubits with {' and '.join(stated) or 'no stated noise'}"

    def __getstate__(self) -> dict[str, object]:
        # Pickle would expand a constant column to its full length.
        noise = {name: compress_column(getattr(self, name)) for name in ("shots", "errors")}
        return vars(self) | noise

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name in ("shots", "errors"):
            if isinstance(state[name], float):
                vars(self)[name] = np.broadcast_to(state[name], len(self))

    def __len__(self) -> int:
        return len(self.paulis)

    def __repr__(self) -> str:
        qubits = display.format_count(self.n, "qubit")
        return f"Expectations({qubits}, {len(self):,} of {4**self.n - 1:,} Paulis)"

    def _repr_html_(self) -> str:
        rows = self.take(slice(display.ROWS)).to_dict().items()
        return display.render_table_html(repr(self), ["Pauli", "value"], rows, len(self))

    def to_record(self) -> storage.Record:
        """See `Dataset`."""
        return {
            "qubits": self.n,
            "x": self.paulis.x,
            "z": self.paulis.z,
            "values": self.values,
            "shots": compress_column(self.shots),
            "errors": compress_column(self.errors),
            "origin": self.origin.to_record(),
            "source": self.source and self.source.to_record(),
        }

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        """See `Dataset`."""
        paulis = Paulis(record["qubits"], record["x"], record["z"])
        source: Any = record["source"] and get_dataset_type("counts").from_record(record["source"])
        return replace(
            cls._validate_columns(paulis, record["values"], record["shots"], record["errors"]),
            origin=Origin.from_record(record["origin"]),
            source=source,
        )
