"""Counts or analogue readings of single projectors, as optical experiments give them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit import storage
from qstkit.data.counts import Counts
from qstkit.data.effect_parsing import NestedArrays, parse_kets
from qstkit.data.effect_table import EffectTable
from qstkit.data.effects import Effects
from qstkit.data.ket_projections import KetProjections, match_pauli_eigenstates, parse_ket_counts
from qstkit.data.origin import Origin
from qstkit.data.outcomes import select_bits
from qstkit.data.paulis import Paulis
from qstkit.data.projector_data import ProjectorData, Terms, read_saved_terms
from qstkit.data.sharding import Index
from qstkit.errors import DataError
from qstkit.kernels.pauli_codes import ROTATIONS

POLARISATIONS = "HVDARL"
_SETTING = str.maketrans(POLARISATIONS, "ZZXXYY")
_OUTCOME = str.maketrans(POLARISATIONS, "010101")
_LETTERS = np.array([list("??"), list("DA"), list("HV"), list("RL")])  # [Pauli code, outcome]
_EIGENSTATES = EffectTable(ROTATIONS[1:].reshape(6, 1, 2))


def parse_polarisations(labels: Iterable[str]) -> tuple[list[str], list[int]]:
    """Return the setting and the outcome of each upper-case label, such as ``"HD"``."""
    texts = list(labels)
    return [t.translate(_SETTING) for t in texts], [int(t.translate(_OUTCOME), 2) for t in texts]


@dataclass(frozen=True, eq=False, repr=False)
class Projections(ProjectorData):
    """Raw counts of distinct projectors; build them with a ``from_`` method.

    A projector is one outcome of one setting. One that is not listed was not measured, which is
    not a count of zero. Each count is Poisson with mean

        rate · duration · intensity · efficiency · tr(projector · ρ) + accidentals,

    and the rate is fitted. Analogue readings are Gaussian with the same mean. The rightmost
    character of a label is qubit 0. H, D and R = (H + iV)/√2 are outcome 0 of Z, X and Y; V, A
    and L are outcome 1. Each array has shape (m,), and a term that was not stated is None.

    Attributes:
        settings: The setting of each projector; settings repeat.
        outcomes: The outcome of each projector; bit q is qubit q.
        counts: The count or the reading of each projector; zeros are kept.
        origin: The provenance of the run.
        durations: The integration times, in any one unit.
        intensities: The source's relative intensities.
        efficiencies: The relative detection efficiencies.
        accidentals: The accidental or background counts that ``counts`` include.
        errors: The standard errors of analogue readings; None if their precision is fitted.
        analogue: Whether ``counts`` holds analogue readings.
        fit_efficiencies: Whether the ratio of each qubit's two detector efficiencies is fitted.
    """

    kind = "projections"

    settings: Paulis
    outcomes: NDArray[np.int64]
    counts: NDArray[np.float64]
    origin: Origin = field(default_factory=Origin)

    @classmethod
    def from_dict(cls, counts: Mapping[str, float], **terms: Unpack[Terms]) -> Self:
        """Build projections from a dict by label.

        Args:
            counts: ``{"HH": 34749, "DR": 16324, …}``.
            **terms: The keyword arguments of `from_arrays`.

        Returns:
            The validated data.

        Raises:
            DataError: If a label, a count or a term is invalid.
        """
        for label in counts:
            if not isinstance(label, str) or not label or label.upper().strip(POLARISATIONS):
                raise DataError(f"projector {label!r} may hold only {', '.join(POLARISATIONS)}")
            if len(label) != len(first := next(iter(counts))):
                raise DataError(
                    f"projector {label!r} has {len(label)} letters, but {first!r} has {len(first)}"
                )
        settings, outcomes = parse_polarisations(map(str.upper, counts))
        return cls.from_arrays(settings, outcomes, list(counts.values()), **terms)

    @classmethod
    def from_arrays(
        cls, settings: Iterable[str], outcomes: ArrayLike, counts: ArrayLike, **terms: Unpack[Terms]
    ) -> Self:
        """Build projections. Each term is one number, one for each projector, or a dict by label.

        Args:
            settings: The setting of each projector, m labels.
            outcomes: The outcome of each projector, shape (m,).
            counts: The count or the analogue reading of each projector, shape (m,).
            **terms: Any of these terms of the likelihood.

                - ``durations``: the integration times.
                - ``intensities``: the source's relative intensities.
                - ``accidentals``: the accidental counts within each count. Integers that vary are
                  treated as measured, with Poisson noise of their own; other values as exact.
                - ``efficiencies``: the relative efficiencies; also one for each of the 2ⁿ
                  outcomes, or ``"fit"``, which needs all 6ⁿ projectors.
                - ``errors``: the standard errors, which mark ``counts`` as analogue readings.
                - ``precision``: the relative standard error of analogue readings, or ``"fit"`` to
                  estimate their noise from the residuals.

        Returns:
            The validated data.

        Raises:
            DataError: If a shape or a value is invalid, or a projector is listed twice.
        """
        paulis = Paulis.from_labels(settings, settings=True)
        bits, values = np.asarray(outcomes), np.asarray(counts)
        if not bits.shape == values.shape == (len(paulis),):
            raise DataError(
                f"there are {len(paulis)} settings, but outcomes has shape {bits.shape} and "
                f"counts has shape {values.shape}"
            )
        if not len(paulis):
            raise DataError("there must be at least one projector, got none")
        if bits.dtype.kind not in "iu" or bits.min() < 0 or bits.max() >= 2**paulis.n:
            raise DataError(f"each outcome must be an integer from 0 to {2**paulis.n - 1}")
        if values.dtype.kind not in "iuf":
            raise DataError(f"counts must be real numbers, got {values.dtype}")
        return cls(paulis, bits.astype(np.int64), values.astype(float))._attach_terms(terms)

    @classmethod
    def from_kets(
        cls,
        kets: NestedArrays,
        counts: ArrayLike,
        dims: Sequence[int] | None = None,
        **terms: Unpack[Terms],
    ) -> ProjectorData:
        """Build the data of any rank-1 projectors, on subsystems of any dimensions.

        If each d consecutive kets form an orthonormal basis, each basis has its own fitted rate,
        which cancels source drift, and its k-th ket is detector k for ``efficiencies``.

        Args:
            kets: ``[projector, d]``, of any norm; subsystem 0 is the least significant digit of
                an index. For product states, one such array for each subsystem, subsystem 0 first.
            counts: The count or the analogue reading of each projector, shape (m,).
            dims: The dimension of each subsystem, subsystem 0 first. By default it is qubits if d
                is a power of 2, and otherwise one system.
            **terms: The keyword arguments of `from_arrays`.

        Returns:
            `Projections` if the kets are distinct products of H, V, D, A, R and L, and otherwise
            `qstkit.data.KetProjections`.

        Raises:
            DataError: If a shape, a ket, a count or a term is invalid.
        """
        effects = parse_kets(kets, dims)
        if matched := match_pauli_eigenstates(effects):
            return cls.from_arrays(*matched, parse_ket_counts(counts, len(effects)), **terms)
        return KetProjections.from_effects(effects, counts, terms)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """See `Dataset`."""
        names = ("outcomes", "counts", *parts[0].terms)
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in names
        }
        settings = Paulis.concatenate([part.settings for part in parts])
        return replace(parts[0], settings=settings, **columns)

    @property
    def dims(self) -> tuple[int, ...]:
        """See `Dataset`."""
        return (2,) * self.settings.n

    @cached_property
    def effects(self) -> Effects:  # type: ignore[override]
        """See `ProjectorData`."""
        bits = self.outcomes[:, None] >> np.arange(self.n) & 1
        index = 2 * (self.settings.to_codes() - 1) + bits
        return Effects(self.dims, (_EIGENSTATES,) * self.n, index.astype(np.intp))

    @property
    def row_keys(self) -> NDArray[np.int64]:
        """The index of each projector among all 6ⁿ."""
        return self.effects.index @ 6 ** np.arange(self.n)

    @property
    def basis_keys(self) -> NDArray[np.int64]:
        """See `ProjectorData`."""
        return self.settings.keys

    @property
    def has_all_outcomes(self) -> bool:
        """Whether each listed setting has all its 2ⁿ outcomes."""
        return len(np.unique(self.settings.keys)) << self.n == len(self)

    def _require_fittable_efficiencies(self) -> None:
        if len(self) != 6**self.n:
            raise DataError(
                f"efficiencies='fit' needs all {6**self.n} projectors, got {len(self)}; pass the "
                "efficiencies as numbers"
            )

    def labels(self) -> list[str]:
        """Return the projectors as polarisations, such as ``"HD"``."""
        bits = (self.outcomes[:, None] >> np.arange(self.n)) & 1
        return ["".join(row) for row in _LETTERS[self.settings.to_codes(), bits][:, ::-1].tolist()]

    def to_dict(self) -> dict[str, float]:
        """Return the raw counts by label."""
        return dict(zip(self.labels(), self.counts.tolist(), strict=True))

    def simplest(self) -> Counts | Projections:
        """Return the data as `Counts` if those have the same likelihood, or else unchanged."""
        has_background = self.accidentals is not None and self.accidentals.any()
        if self.analogue or self.fit_efficiencies or has_background or not self.has_all_outcomes:
            return self
        by_setting = self.exposures[np.argsort(self.settings.keys)].reshape(-1, 2**self.n)
        if not np.allclose(by_setting, by_setting[:, :1], rtol=1e-9, atol=0):
            return self
        counts = Counts.from_entries(
            self.settings, np.arange(len(self)), self.outcomes, self.counts
        )
        return replace(counts, origin=self.origin)

    def take(self, index: Index) -> Self:
        """Return the projectors at ``index``.

        Args:
            index: A slice, an integer array or a mask.

        Returns:
            Those projectors, with their terms.
        """
        columns = ("settings", "outcomes", "counts", *self.terms)
        return replace(self, **{name: getattr(self, name)[index] for name in columns})

    def select_subsystems(self, indices: Sequence[int]) -> Self | None:
        """Return the data with their qubits permuted, or None if a qubit is traced out.

        Sums over outcomes depend on the noise model; `Reconstruction.reduced` takes them.
        """
        return self.relabel_qubits(indices) if len(indices) == self.n else None

    def relabel_qubits(self, qubits: Sequence[int]) -> Self:
        """Return every row with its letters on ``qubits`` alone, so that projectors may repeat.

        Args:
            qubits: The qubits to keep; the first listed becomes qubit 0.

        Returns:
            Data with as many rows.
        """
        return replace(
            self,
            settings=self.settings.select_qubits(qubits),
            outcomes=select_bits(self.outcomes, qubits),
            origin=self.origin.select_qubits(qubits),
        )

    def iterate_columns(self) -> Iterator[Sequence[NDArray[np.number]]]:
        """See `Dataset`."""
        yield self.settings.keys, self.outcomes, self.counts, *self.terms.values()

    def to_record(self) -> storage.Record:
        """See `Dataset`."""
        return {"settings": self.settings.labels(), **super().to_record()}

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        """See `Dataset`."""
        terms = read_saved_terms(record)
        data = cls.from_arrays(record["settings"], record["outcomes"], record["counts"], **terms)
        return replace(data, origin=Origin.from_record(record["origin"]))
