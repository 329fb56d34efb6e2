"""Counts of outcomes for each measurement setting."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit import storage
from qstkit.arrays import iterate_slices
from qstkit.data import counts_records, shot_conversion
from qstkit.data.base import Dataset
from qstkit.data.calibration import CalibrationCounts
from qstkit.data.counts_constructors import CountsConstructors
from qstkit.data.design import Design
from qstkit.data.marginals import marginalize_counts
from qstkit.data.origin import Origin
from qstkit.data.parities import compute_expectations
from qstkit.data.passes import Passes
from qstkit.data.paulis import Paulis
from qstkit.data.pooling import concatenate_counts, pool_counts, reweight_passes, split_passes
from qstkit.data.postselection import ClassicalBits, select_shots
from qstkit.data.randomness import count_draws, has_random_bases
from qstkit.data.readout import Readout
from qstkit.data.settings import Settings
from qstkit.data.sharding import Index
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError

if TYPE_CHECKING:
    from qstkit.data.expectations import Expectations

type Calibration = Readout | CalibrationCounts | Mapping[str, Mapping[Any, float]] | ArrayLike

_BLOCK_CELLS = 2**18


@dataclass(frozen=True, eq=False, repr=False)
class Counts(CountsConstructors, Dataset):
    """Raw counts for distinct settings; build them with a ``from_`` method.

    The rightmost character of a label or bit string is qubit 0, and outcome 0 is the +1
    eigenstate. Totals may differ and counts may be fractional. Repeated settings add up, and
    settings without a shot are left out. Above 30 qubits, or with unitaries as settings, the counts
    are bit-packed: `table` is then a `ShotTable`, and the limit is 4096 qubits.

    Attributes:
        settings: The settings, S of them.
        table: ``[setting, outcome]``, shape (S, 2ⁿ): a NumPy array, or a SciPy CSR array where
            there are far fewer shots than outcomes.
        readout: The readout calibration that fits apply, if any.
        origin: The provenance of the run.
        passes: The same shots by pass, if the settings were measured in several passes.
        randomized: Whether the bases were drawn independently and uniformly; None if not stated.
        design: The design that the settings came from, if any.
        classical_bits: All shots with the circuit's mid-circuit bits, if those were recorded.
    """

    kind = "counts"
    row_name = "setting"
    merged_fields = ("origin", "readout")
    sample_size = 16

    settings: Paulis
    table: Any
    readout: Readout | None = None
    origin: Origin = field(default_factory=Origin)
    passes: Passes | None = field(default=None, kw_only=True)
    randomized: bool | None = field(default=None, kw_only=True)
    design: Design | None = field(default=None, kw_only=True)
    classical_bits: ClassicalBits | None = field(default=None, kw_only=True)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """See `Dataset`. Repeated settings add up, and so do passes with the same index."""
        return concatenate_counts(parts)

    @property
    def dims(self) -> tuple[int, ...]:
        """See `Dataset`."""
        return (2,) * self.settings.n

    @property
    def row_keys(self) -> NDArray[np.int64]:
        """See `Dataset`."""
        return self.settings.keys

    @cached_property
    def shots(self) -> NDArray[np.float64]:
        """The total of each setting, shape (S,)."""
        return np.asarray(self.table.sum(axis=1), float)

    @property
    def complete(self) -> bool:
        """Whether all 3ⁿ settings were measured."""
        return len(self) == 3**self.n

    @cached_property
    def is_randomized(self) -> bool:
        """`randomized` or, if that is None, whether the settings look drawn at random."""
        if self.randomized is not None:
            return self.randomized
        bases = self.table.settings if self.is_packed else Settings(self.settings.to_codes())
        return has_random_bases(bases, count_draws(self.shots))

    @property
    def is_packed(self) -> bool:
        """Whether `table` is a `ShotTable`."""
        return False

    @property
    def sparse(self) -> bool:
        """Whether `table` is a SciPy sparse array."""
        return hasattr(self.table, "toarray")

    @property
    def xp(self) -> ModuleType:
        """The array module of `rows`."""
        return np

    def rows(self, index: Index = slice(None)) -> NDArray[Any]:
        """Return dense counts.

        Args:
            index: The settings to select; by default all.

        Returns:
            ``[setting, outcome]``, shape (selected, 2ⁿ).
        """
        part = self.table[index]
        return part if isinstance(part, np.ndarray) else part.toarray()

    def iterate_blocks(self) -> Iterator[slice]:
        """Return slices of the settings, small enough that their `rows` stay in cache."""
        return iterate_slices(len(self), _BLOCK_CELLS >> self.n)

    def iterate_columns(self) -> Iterator[Sequence[NDArray[np.number]]]:
        """See `Dataset`."""
        for block in map(self.take, self.iterate_blocks()):
            index, outcomes, counts = block.list_entries()
            yield block.settings.keys[index], outcomes, counts

    def list_entries(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Return the setting index, the outcome and the count of every count above zero."""
        if isinstance(self.table, np.ndarray):
            index, outcomes = np.nonzero(self.table)
            return index, outcomes, self.table[index, outcomes]
        listed = self.table.tocoo()
        return listed.row, listed.col, listed.data

    def to_dict(self) -> dict[str, dict[str, float]]:
        """Return the counts in the form that `from_dict` takes, without zeros."""
        return counts_records.convert_to_dict(self)

    def to_shot_table(self) -> ShotTable:
        """Return the counts above zero as bit-packed entries, with the same rows and passes."""
        return shot_conversion.convert_counts_to_table(self)

    def take(self, index: Index) -> Self:
        """Return the counts of the settings at ``index``.

        Args:
            index: A slice, an integer array or a mask.

        Returns:
            Their counts, with the same calibration and origin.
        """
        passes = self.passes and self.passes.take(index)
        part = replace(self, settings=self.settings[index], table=self.table[index], passes=passes)
        return part._restrict_classical_bits()

    def _restrict_classical_bits(self) -> Self:
        if self.classical_bits is None:
            return self
        bits = self.classical_bits.select_settings(self.to_shot_table().settings)
        return replace(self, classical_bits=bits)

    def postselect(self, postselect: Mapping[int, int]) -> Counts:
        """Return the counts of the shots in which classical bits have some values.

        Args:
            postselect: ``{clbit: value}``, by the index of each bit in the circuit. It replaces any
                earlier selection, and ``{}`` selects all shots.

        Returns:
            The counts, whose default target is the circuit's state under that condition.

        Raises:
            DataError: If a bit was not recorded, or no shot has those values.
        """
        return select_shots(self, postselect)

    @property
    def acceptance_rate(self) -> float:
        """The fraction of the run's shots that passed the post-selection; 1 without any."""
        return self.classical_bits.acceptance_rate if self.classical_bits else 1.0

    def drop_provenance(self) -> Self:
        """See `Dataset`."""
        return replace(self, origin=Origin(), classical_bits=None)

    def split_passes(self) -> list[Counts]:
        """Return the counts of each pass, with the run's calibration; undoes `from_passes`."""
        return [self] if self.passes is None else split_passes(self)

    def with_pass_weights(self, weights: ArrayLike) -> Counts:
        """Return the weighted sum of the passes.

        Args:
            weights: A non-negative factor for the counts of each pass, shape (passes,).

        Returns:
            The pooled counts, with the run's calibration and without `passes`.
        """
        return reweight_passes(self, weights)

    def marginal(self, qubits: list[int]) -> Counts:
        """Return the counts of some qubits alone.

        If the calibration shows crosstalk from the other qubits, the counts are adjusted for it
        and become fractional; ``with_readout(None).marginal(qubits)`` is always raw.

        Args:
            qubits: The qubits to keep; the first listed becomes qubit 0.

        Returns:
            The counts summed over the other qubits, with their calibration, passes and origin.
        """
        return marginalize_counts(self, list(qubits))

    def select_subsystems(self, indices: Sequence[int]) -> Counts:
        """See `Dataset`; this is `marginal`."""
        return self.marginal(list(indices))

    def get_source_counts(self) -> Counts:
        """See `Dataset`."""
        return self

    def with_readout(self, calibration: Calibration | None, shots: ArrayLike | None = None) -> Self:
        """Return the same raw counts with a readout calibration, which fits then apply.

        Args:
            calibration: For qubits 0, 1, …, a 2×2 matrix ``M[observed][prepared]``; or the full
                2ⁿ×2ⁿ matrix; or calibration counts, ``{prepared bits: {observed bits: count}}``,
                from which the model is selected; or a `Readout`; or None to remove the calibration.
            shots: The shots behind each column of stored matrices. Without it they count as exact.

        Returns:
            A copy with `readout` replaced.

        Raises:
            DataError: If the calibration is malformed, singular or for another number of qubits.
        """
        if calibration is not None and self.readout and not self.readout.model.is_calibrated:
            raise DataError("the data are already mitigated, so they take no readout calibration")
        if isinstance(calibration, Mapping | CalibrationCounts):
            calibration = Readout.from_counts(calibration, shots)
        elif calibration is not None and not isinstance(calibration, Readout):
            calibration = Readout.from_matrices(calibration, shots)
        if calibration is not None and calibration.n != self.n:
            raise DataError(
                f"the calibration is for {calibration.n} qubits, but the counts are for {self.n}"
            )
        return replace(self, readout=calibration)

    def expectations(self, paulis: Iterable[str] | None = None) -> Expectations:
        """Return Pauli values, each from the shots of every setting that measures it.

        Args:
            paulis: The Paulis to evaluate; by default all that the settings measure.

        Returns:
            The values, corrected for any readout calibration, in the order of their keys.

        Raises:
            DataError: If no setting measures one of ``paulis``, or the list exceeds the memory.
        """
        return compute_expectations(self, paulis)

    def list_row_labels(self) -> Paulis:
        """See `Dataset`."""
        return self.settings

    def describe(self) -> str:
        """Return the numbers of settings and shots, and the missing settings if they are few."""
        return counts_records.describe_counts(self)

    def describe_layout(self) -> str:
        """See `Dataset`."""
        return f"counts on {self.n} qubits"

    def __add__(self, other: Counts) -> Counts:
        if not isinstance(other, Counts):
            return NotImplemented
        return pool_counts([self, other], keep_passes=bool(self.passes or other.passes))

    def __len__(self) -> int:
        return len(self.settings)

    def __repr__(self) -> str:
        return counts_records.format_counts(self)

    def _repr_html_(self) -> str:
        return counts_records.render_counts_html(self)

    def to_record(self) -> storage.Record:
        """See `Dataset`."""
        return counts_records.convert_to_record(self)

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        """See `Dataset`."""
        return counts_records.restore_counts(cls, record)
