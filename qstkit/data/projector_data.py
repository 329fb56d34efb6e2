"""The counts and likelihood terms that all data of single projectors have."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Literal, Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit import storage
from qstkit.data import display
from qstkit.data.base import Dataset
from qstkit.data.effects import Effects
from qstkit.data.photon_terms import (
    Term,
    compute_reading_errors,
    expand_term,
    select_by_outcome,
    validate_counts,
)
from qstkit.errors import DataError

_TERMS = ("durations", "intensities", "efficiencies", "accidentals", "errors")


class Terms(TypedDict, total=False):
    """The keyword arguments of `Projections.from_arrays`."""

    durations: Term
    intensities: Term
    accidentals: Term
    efficiencies: Term
    errors: Term
    precision: float | Literal["fit"] | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _TermFields:
    """The fields that `Projections` describes; keyword-only, so that they follow its own."""

    durations: NDArray[np.float64] | None = None
    intensities: NDArray[np.float64] | None = None
    efficiencies: NDArray[np.float64] | None = None
    accidentals: NDArray[np.float64] | None = None
    errors: NDArray[np.float64] | None = None
    analogue: bool = False
    fit_efficiencies: bool = False


class ProjectorData(_TermFields, Dataset):
    """Poisson counts or Gaussian readings of m rank-1 projectors; see `Projections`."""

    row_name = "projector"

    outcomes: NDArray[np.int64]
    counts: NDArray[np.float64]

    @property
    @abstractmethod
    def effects(self) -> Effects:
        """The projectors, as m settings of one outcome."""

    @property
    @abstractmethod
    def basis_keys(self) -> NDArray[np.int64]:
        """An integer that is equal for the projectors of one orthonormal basis; shape (m,)."""

    @property
    @abstractmethod
    def has_all_outcomes(self) -> bool:
        """Whether the projectors form whole orthonormal bases."""

    @abstractmethod
    def labels(self) -> list[str]:
        """Return the label of each projector."""

    @abstractmethod
    def _require_fittable_efficiencies(self) -> None:
        """Raise a `DataError` unless the projectors allow ``efficiencies="fit"``."""

    @property
    def terms(self) -> dict[str, NDArray[np.float64]]:
        """The stated terms, by attribute name."""
        return {name: term for name in _TERMS if (term := getattr(self, name)) is not None}

    @property
    def exposures(self) -> NDArray[np.float64]:
        """Duration × intensity × efficiency, with maximum 1; shape (m,)."""
        product = np.ones(len(self))
        for term in (self.durations, self.intensities, self.efficiencies):
            product *= 1 if term is None else term / term.max()
        return product / product.max()

    @property
    def has_measured_accidentals(self) -> bool:
        """Whether the accidentals are Poisson counts themselves: integers that vary."""
        values = self.accidentals
        return not (self.analogue or values is None or (values % 1).any() or not np.ptp(values))

    def list_detector_indicators(self) -> NDArray[np.bool_]:
        """Mark the detectors that each projector uses.

        Returns:
            ``[projector, detector]``, for outcomes 1, 2, … of subsystem 0, then 1, ….
        """
        digits = np.unravel_index(self.outcomes, self.dims, order="F")
        pairs = zip(digits, self.dims, strict=True)
        return np.hstack([digit[:, None] == np.arange(1, size) for digit, size in pairs])

    def simplest(self) -> Dataset:
        """Convert to the simplest type that has the same likelihood.

        Returns:
            These data, which have no simpler type.
        """
        return self

    def _attach_terms(self, terms: Terms) -> Self:
        """Return the validated data with ``terms``."""
        if unknown := sorted(terms.keys() - Terms.__optional_keys__):
            raise TypeError(f"got the unexpected keyword argument {unknown[0]!r}")
        errors, precision = terms.get("errors"), terms.get("precision")
        if errors is not None and precision is not None:
            raise DataError("errors and precision both state the noise; pass only one")
        data = replace(self, analogue=errors is not None or precision is not None)
        labels, efficiencies = data.labels(), terms.get("efficiencies")
        if precision not in (None, "fit"):
            errors = compute_reading_errors(data.counts, precision)
        if isinstance(efficiencies, str) and efficiencies == "fit":
            data._require_fittable_efficiencies()
            data, efficiencies = replace(data, fit_efficiencies=True), None
        elif np.ndim(efficiencies) and np.size(efficiencies) != len(data):  # type: ignore[arg-type]
            efficiencies = data._select_efficiencies(efficiencies)  # type: ignore[arg-type]
        accidentals = expand_term("accidentals", terms.get("accidentals"), labels, allow_zero=True)
        validate_counts(data := replace(data, accidentals=accidentals), labels)
        return replace(
            data,
            durations=expand_term("durations", terms.get("durations"), labels),
            intensities=expand_term("intensities", terms.get("intensities"), labels),
            efficiencies=expand_term("efficiencies", efficiencies, labels),
            errors=expand_term("errors", errors, labels),
        )

    def _select_efficiencies(self, efficiencies: ArrayLike) -> ArrayLike:
        """Return each projector's efficiency, given one for each outcome."""
        return select_by_outcome(efficiencies, self.outcomes, self.n)

    def list_row_labels(self) -> list[str]:
        """See `Dataset`."""
        return self.labels()

    def _list_term_names(self) -> str:
        return ", ".join([*self.terms, *["fitted efficiencies"] * self.fit_efficiencies])

    def describe_layout(self) -> str:
        """See `Dataset`."""
        noun = "analogue readings" if self.analogue else "projector counts"
        subsystems = display.format_dims(self.dims)
        return f"{noun} on {subsystems} with {self._list_term_names() or 'no terms'}"

    def describe(self) -> str:
        """Describe the data for the summary.

        Returns:
            Their size and the terms of their likelihood.
        """
        amount = "analogue readings" if self.analogue else f"{self.counts.sum():,.10g} counts"
        names = self._list_term_names()
        return f"{len(self):,} projectors, {amount}" + f", with {names}" * bool(names)

    def __len__(self) -> int:
        return len(self.counts)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({display.format_dims(self.dims)}, {self.describe()})"

    def _repr_html_(self) -> str:
        head = self.take(slice(display.ROWS))
        rows = zip(head.labels(), head.counts, *head.terms.values(), strict=True)
        header = ["projector", "reading" if self.analogue else "count", *self.terms]
        return display.render_table_html(repr(self), header, rows, len(self))

    def to_record(self) -> storage.Record:
        """Return the fields other than the projectors."""
        return {
            "outcomes": self.outcomes,
            "counts": self.counts,
            "origin": self.origin.to_record(),
            **self.terms,
            **({"precision": "fit"} if self.analogue and self.errors is None else {}),
            **({"efficiencies": "fit"} if self.fit_efficiencies else {}),
        }


def read_saved_terms(record: storage.Record) -> Terms:
    """Return the terms of a record from `ProjectorData.to_record`."""
    return {name: record.get(name) for name in Terms.__optional_keys__}  # type: ignore[return-value]
