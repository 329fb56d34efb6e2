"""The constructors of `Counts`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from qstkit.data import mitigation, shot_conversion
from qstkit.data.count_arrays import build_table_from_array, build_table_from_entries
from qstkit.data.design import Design
from qstkit.data.effect_counts import EffectCounts
from qstkit.data.effect_parsing import NestedArrays, parse_effects
from qstkit.data.outcomes import parse_outcomes
from qstkit.data.paulis import Paulis
from qstkit.data.pooling import pool_counts
from qstkit.data.settings import SettingsLike
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError
from qstkit.validation import MAX_QUBITS

if TYPE_CHECKING:
    from qstkit.data.counts import Counts


def _get_counts_type(cls: type[CountsConstructors]) -> type[Counts]:
    return cast("type[Counts]", cls)


class CountsConstructors:
    """The ``from_`` methods of `Counts`, which is the only direct subclass."""

    @classmethod
    def from_dict(cls, counts: Mapping[str, Mapping[Any, float]]) -> Counts:
        """Build counts from nested dicts.

        Args:
            counts: ``{"XZ": {"01": 17, …}, …}``. An outcome may also be an integer or a
                hexadecimal string, and a missing outcome has count zero. Negative fractions
                mark mitigated counts; see `from_quasi_probabilities`.

        Returns:
            The validated counts.

        Raises:
            DataError: If a label, an outcome or a count is invalid, or there is no shot.
        """
        if not isinstance(counts, Mapping):
            raise DataError(f"counts must map settings to counts, got {type(counts).__name__}")
        if any(isinstance(label, str) and len(label) > MAX_QUBITS for label in counts):
            return cls.from_shot_table(shot_conversion.convert_dict_to_table(counts))
        settings = Paulis.from_labels(counts, settings=True)
        try:
            rows = [parse_outcomes(row, settings.n, f"setting {s!r}") for s, row in counts.items()]
        except DataError:
            if not mitigation.has_negative_fraction(counts):
                raise
            return _get_counts_type(cls).from_array(*mitigation.parse_quasi_probabilities(counts))
        outcomes, values = (np.concatenate(part) for part in zip(*rows, strict=True))
        index = np.repeat(np.arange(len(rows)), [len(row[0]) for row in rows])
        return _get_counts_type(cls).from_entries(settings, index, outcomes, values)

    @classmethod
    def from_array(cls, settings: Iterable[str], array: ArrayLike) -> Self:
        """Build counts from a table.

        Args:
            settings: The label of each of the S rows.
            array: ``[setting, outcome]``, shape (S, 2ⁿ), dense or SciPy sparse. Bit q of an
                outcome is qubit q.

        Returns:
            The validated counts.

        Raises:
            DataError: If a label, the shape or a count is invalid, or there is no shot.
        """
        labels = Paulis.from_labels(settings, settings=True)
        if isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.size:
            if array.min() < 0 and (
                counts := mitigation.convert_quasi_counts(_get_counts_type(cls), labels, array)
            ):
                return cast("Self", counts)
        return cast(Callable[..., Self], cls)(*build_table_from_array(labels, array))

    @classmethod
    def from_entries(
        cls, settings: Iterable[str], index: ArrayLike, outcomes: ArrayLike, values: ArrayLike = 1
    ) -> Self:
        """Build counts in which ``settings[index[i]]`` gave ``outcomes[i]`` ``values[i]`` times.

        Args:
            settings: The labels.
            index: The setting of each entry, shape (m,).
            outcomes: Its outcome, shape (m,); bit q is qubit q.
            values: Its count. Repeated entries add up, so single shots need no ``values``.

        Returns:
            The validated counts.

        Raises:
            DataError: If a label, an index or a count is invalid, or there is no shot.
        """
        labels = Paulis.from_labels(settings, settings=True)
        return cast(Callable[..., Self], cls)(
            *build_table_from_entries(labels, index, outcomes, values)
        )

    @classmethod
    def from_shots(
        cls, settings: SettingsLike, bits: ArrayLike, randomized: bool | None = None
    ) -> Counts:
        """Build counts from single shots on up to 4096 qubits.

        Args:
            settings: S labels, a design, or local unitaries ``[setting, qubit, 2, 2]`` that act
                before a Z measurement. In arrays, index q is qubit q.
            bits: ``[setting, shot, qubit]``, or ``[setting, qubit]`` for one shot each.
            randomized: Whether the bases were drawn independently and uniformly. None tests
                whether they look so, and adds the outcome to the notes.

        Returns:
            The validated counts.

        Raises:
            DataError: If a label, a shape or a bit is invalid, or a matrix is not unitary.
        """
        return shot_conversion.create_counts_from_shots(settings, bits, randomized)

    @classmethod
    def from_shot_table(
        cls, table: ShotTable, randomized: bool | None = None, design: Design | None = None
    ) -> Counts:
        """Build counts from bit-packed shots.

        Args:
            table: The shots, with their passes if it has any.
            randomized: Whether the bases were drawn independently and uniformly.
            design: The design that the settings came from.

        Returns:
            The validated counts.

        Raises:
            DataError: If the arrays of ``table`` are inconsistent, or there is no shot.
        """
        return shot_conversion.create_counts(table.validate(), randomized, design)

    @staticmethod
    def from_effects(
        effects: NestedArrays, counts: NestedArrays, dims: Sequence[int] | None = None
    ) -> EffectCounts:
        """Build the counts of any POVMs, on subsystems of any dimensions.

        Args:
            effects: ``[setting, outcome, d, d]``; subsystem 0 is the least significant digit of an
                index. For product measurements, one such array for each subsystem, subsystem 0
                first. The effects of a setting add up to a multiple of the identity. They may be
                rounded to a few digits, and settings may differ in their number of outcomes.
            counts: ``[setting, outcome]``. For product measurements, subsystem 0 is the least
                significant digit of an outcome.
            dims: The dimension of each subsystem, subsystem 0 first. By default it is qubits if d
                is a power of 2, and otherwise one system.

        Returns:
            The validated data, as `qstkit.data.EffectCounts`.

        Raises:
            DataError: If a shape or a count is invalid, or the effects are not POVMs.
        """
        return EffectCounts.from_table(parse_effects(effects, dims), counts)

    @classmethod
    def from_quasi_probabilities(
        cls,
        values: mitigation.QuasiProbabilities,
        shots: mitigation.Shots,
        calibration_shots: float | None = None,
    ) -> Counts:
        """Build counts from probabilities that a readout mitigation has already corrected.

        The mitigation's extra variance is inferred from the negative entries, and from the scatter
        between settings that measure the same Pauli.

        Args:
            values: ``{"XZ": {"01": -0.004, …}, …}``, as for `from_dict`. Each row is normalized.
            shots: The shots of each setting: one number, one for each, or a dict by label.
            calibration_shots: The shots of each state of the mitigation's calibration. Without it
                the calibration counts as exact.

        Returns:
            Non-negative counts, whose `readout` maps them back to ``values``.

        Raises:
            DataError: If a label or a number is invalid, or too negative for a readout mitigation.
        """
        settings, table = mitigation.parse_quasi_probabilities(values)
        return mitigation.create_mitigated_counts(
            _get_counts_type(cls), settings, table, shots, calibration_shots
        )

    @classmethod
    def from_passes(cls, passes: Iterable[Counts]) -> Counts:
        """Add up repeated passes over the settings, and keep them apart for the drift test.

        Args:
            passes: The counts of each pass, in the order in which they ran.

        Returns:
            Their sum, with `passes` set.

        Raises:
            DataError: If there is no pass, or for the reasons that ``a + b`` does.
        """
        parts = list(passes)
        if not parts or not all(isinstance(part, CountsConstructors) for part in parts):
            raise DataError(f"passes must list one Counts for each pass, got {parts!r:.60}")
        return pool_counts(parts, keep_passes=True)
