"""From entries to `Counts` or `Projections`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from qstkit.data import Counts, Paulis, Projections
from qstkit.data.mitigation import create_mitigated_counts
from qstkit.data.ordering import reverse_bits, reverse_labels
from qstkit.data.photon_terms import select_by_outcome
from qstkit.errors import DataError
from qstkit.formats.entries import Entries, Vector, add_notes, is_constant_within, round_if_close
from qstkit.formats.identities import compute_parities, measures_identities, replace_identities
from qstkit.formats.options import Data, Options
from qstkit.formats.order import convert_to_qiskit_order, mark_opposite_orders
from qstkit.formats.quantities import resolve_quantity
from qstkit.validation import require_memory

_EXPOSURES = ("durations", "intensities", "efficiencies")
_MAX_PASSES = 100
_MAX_PROJECTORS = 6**6


def create_dataset(entries: Entries, options: Options) -> Data:
    """Return `Counts` if they have the likelihood of ``entries``, or else `Projections`."""
    entries = _resolve_errors(resolve_quantity(entries, options))
    if options.calibration_shots is not None and entries.values.min() >= 0:
        raise DataError("calibration_shots applies only to negative quasi-probabilities; omit it")
    if any("I" in label for label in entries.settings):
        if not measures_identities(entries, options):
            return add_notes(compute_parities(entries, options), *entries.notes)
        entries = replace_identities(entries)
    terms = entries.terms
    has_terms = bool(np.any(terms.get("accidentals", 0))) or "errors" in terms
    has_terms |= not all(
        is_constant_within(terms[name], entries.setting_ids) for name in _EXPOSURES if name in terms
    )
    is_multinomial = entries.quantity == "count" and options.efficiencies is None
    if is_multinomial and not has_terms and entries.has_complete_settings:
        return add_notes(_create_counts(entries, options), *entries.notes)
    if not entries.is_projector_list and not entries.lists_all_outcomes:
        entries = _add_missing_outcomes(entries, has_terms)
    return add_notes(_create_projections(entries, options), *entries.notes)


def _resolve_errors(entries: Entries) -> Entries:
    """Drop errors that only restate shot noise. Counts with other errors are Gaussian readings."""
    if (errors := entries.terms.get("errors")) is None:
        return entries
    is_poisson = 0.3 < (errors**2).sum() / max(entries.values.sum(), 1e-300) < 1.25
    if not errors.any() or (entries.quantity == "count" and is_poisson):
        terms = {name: term for name, term in entries.terms.items() if name != "errors"}
        return replace(entries, terms=terms)
    terms = {**entries.terms, "errors": np.where(errors > 0, errors, errors[errors > 0].min())}
    return replace(entries, quantity="reading", terms=terms)


def _create_counts(entries: Entries, options: Options) -> Counts:
    if entries.values.min() < 0:
        return _create_mitigated_counts(entries, options)
    passes = entries.terms.get("passes")
    if passes is None or not 0 < passes.max() < _MAX_PASSES:
        return entries.to_counts(options)
    masks = (passes == index for index in np.unique(passes[entries.values > 0]))
    return Counts.from_passes(entries.to_counts(options, mask) for mask in masks)


def _create_mitigated_counts(entries: Entries, options: Options) -> Counts:
    """Return the counts of quasi-probabilities that were multiplied by their shots."""
    _, first, rows = np.unique(entries.setting_ids, return_index=True, return_inverse=True)
    settings, outcomes = (
        Paulis.from_labels(entries.settings)[entries.index[first]],
        entries.outcomes,
    )
    settings = reverse_labels(settings) if options.reverses_labels else settings
    outcomes = reverse_bits(outcomes, entries.n) if options.reverses_bits else outcomes
    require_memory(len(settings) << entries.n + 5, "quasi-probabilities", "read the raw counts")
    table = np.zeros((len(settings), 2**entries.n))
    np.add.at(table, (rows, outcomes), entries.values)
    shots = options.shots or round_if_close(table.sum(axis=1))
    table /= np.reshape(shots, (-1, 1))
    counts = create_mitigated_counts(Counts, settings, table, shots, options.calibration_shots)
    return mark_opposite_orders(counts, options)


def _add_missing_outcomes(entries: Entries, has_terms: bool) -> Entries:
    """List the outcomes of count zero too, which needs all terms to be equal within a setting."""
    if has_terms:
        raise DataError(
            "the table states accidentals, errors or exposures for each outcome, so it must list "
            "every outcome of each setting equally often, also those of count 0"
        )
    counts = entries.to_counts(Options())
    if len(counts) << counts.n > _MAX_PROJECTORS:
        raise DataError(
            f"precision and efficiencies apply to at most {_MAX_PROJECTORS:,} outcomes in all, got "
            f"{len(counts) << counts.n:,}"
        )
    return Entries.from_array(counts.settings, counts.rows(), entries.quantity)


def _create_projections(entries: Entries, options: Options) -> Data:
    """Add up repeated projectors with their exposures, and average repeated readings."""
    _, first, inverse = np.unique(entries.keys, return_index=True, return_inverse=True)
    index, first = np.argsort(np.argsort(first))[inverse], np.sort(first)
    repeats, terms = np.bincount(index), entries.terms
    is_analogue = entries.quantity == "reading"
    has_exposure = "durations" in terms or "intensities" in terms
    pooled: dict[str, Vector] = {}
    divisor = repeats if is_analogue else 1
    if np.ptp(repeats) and not (is_analogue or has_exposure or entries.has_complete_settings):
        entry = int(np.flatnonzero(index == repeats.argmax())[1])
        raise entries.create_error(
            entry,
            f"this projector has {repeats.max()} rows, but another has {repeats.min()}; add a "
            f"column 'duration' with each row's integration time or, if all rows were equally "
            f"long, pass {options.format_advice(duration=1)}",
        )
    # Each term is averaged with the weight of those before it, so that their product is the sum.
    weights, totals = np.ones(len(index)), np.ones(len(first)) * divisor
    for name in _EXPOSURES:
        if name in terms or (name == "durations" and not is_analogue and repeats.max() > 1):
            weights = weights * terms.get(name, 1)
            sums = np.bincount(index, weights)
            pooled[name], totals = sums / totals, sums
    if "accidentals" in terms:
        pooled["accidentals"] = round_if_close(np.bincount(index, terms["accidentals"]) / divisor)
    if "errors" in terms:
        pooled["errors"] = np.sqrt(np.bincount(index, terms["errors"] ** 2)) / divisor
    efficiencies: Vector | str | None = pooled.pop("efficiencies", None)
    outcomes = entries.outcomes[first]
    if options.efficiencies is not None and efficiencies is not None:
        raise DataError("the table has a column of efficiencies, so omit the option efficiencies")
    if isinstance(options.efficiencies, str):
        efficiencies = options.efficiencies
    elif options.efficiencies is not None:
        efficiencies = select_by_outcome(options.efficiencies, outcomes, entries.n)
    precision = options.precision if options.is_analogue else "fit"
    stated: dict[str, Any] = {
        **pooled,
        "efficiencies": efficiencies,
        "precision": precision if is_analogue and "errors" not in terms else None,
    }
    values = np.bincount(index, entries.values) / divisor
    if entries.kets is not None:
        kets = entries.kets[entries.index[first], :: 1 if options.reverses_labels else -1]
        return Projections.from_kets(list(kets.swapaxes(0, 1)), values, **stated).simplest()
    settings = Paulis.from_labels(entries.settings)[entries.index[first]]
    data = Projections.from_arrays(settings, outcomes, values, **stated)
    return convert_to_qiskit_order(data, options).simplest()
