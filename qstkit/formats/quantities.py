"""Deciding whether numbers are counts, probabilities, percentages or analogue readings."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from qstkit.errors import DataError
from qstkit.formats.entries import Entries, Vector, round_if_close
from qstkit.formats.options import Options

_SUM_TOLERANCE = 0.05  # how far rounded probabilities may sum from 1
# Analogue tomography is optical. On more qubits, fractional numbers are processed counts.
_MAX_ANALOGUE_QUBITS = 4
# Where nothing else decides, fractional numbers that reach this size are processed counts.
MIN_FRACTIONAL_COUNT = 100


def resolve_quantity(entries: Entries, options: Options) -> Entries:
    """Return the entries as the quantity "count" or "reading"; probabilities become counts."""
    _validate_values(entries, options)
    if options.precision is not None:
        if "errors" in entries.terms:
            raise DataError("the table has a column of errors, so omit the option precision")
        return replace(entries, quantity="reading" if options.is_analogue else "count")
    if entries.quantity == "reading":
        if options.shots:
            raise DataError("the numbers are analogue readings; state shots only for probabilities")
        return entries
    is_unscaled = not (options.shots or "shots" in entries.terms or (entries.values % 1).any())
    if is_unscaled and entries.quantity != "probability":
        return replace(entries, quantity="count")
    if entries.has_complete_settings:
        return _resolve_complete_settings(entries, options)
    return _resolve_projectors(entries, options)


def _validate_values(entries: Entries, options: Options) -> None:
    """Reject negative numbers, unless they are analogue readings or mitigated values."""
    values = entries.values
    is_invalid = ~(abs(values) < 1e18)
    may_be_mitigated = values.min() < 0 and not is_invalid.any()
    if may_be_mitigated and not (options.is_analogue or entries.quantity == "reading"):
        is_mitigated = _is_fractional(values) and not entries.is_projector_list
        totals = np.bincount(entries.setting_ids, values)[entries.setting_ids]
        is_invalid |= values < (-totals / 2 if is_mitigated else 0)
        is_invalid |= (values < 0) & (totals <= 0)
    if is_invalid.any():
        entry = int(is_invalid.argmax())
        raise entries.create_error(
            entry, f"the count must be a finite, non-negative number, got {values[entry]:g}"
        )


def _is_fractional(values: Vector) -> bool:
    return bool(np.count_nonzero(values % 1) > np.count_nonzero(values) / 2)


def _resolve_complete_settings(entries: Entries, options: Options) -> Entries:
    values, quantity = entries.values, entries.quantity
    # A setting that is listed several times sums to 1 each time.
    listings: Vector | int = 1
    if options.measured_bits is None and entries.lists_all_outcomes:
        listings = np.bincount(entries.setting_ids)[entries.setting_ids] / 2**entries.n
    sums = np.bincount(entries.setting_ids, values)[entries.setting_ids]
    totals, is_fractional = sums / listings, _is_fractional(values)
    shots = options.shots or entries.terms.get("shots")
    if quantity != "probability" and shots is not None and np.allclose(sums, shots):
        return replace(entries, quantity="count")
    is_percent = quantity == "probability" or (
        not quantity and (is_fractional or shots is not None)
    )
    if is_percent and (abs(totals - 100) < 1).all():
        values, totals, quantity = values / 100, totals / 100, "probability"
    is_normalized = abs(totals - 1) < _SUM_TOLERANCE
    if not quantity and is_fractional and not options.shots and is_normalized.mean() <= 0.5:
        # Mitigated counts are fractional too, but they sum to their shots.
        sums_to_shots = ((abs(sums - sums.round()) < 0.05) & (sums > 20)).all()
        n = entries.n
        if (
            n <= _MAX_ANALOGUE_QUBITS
            and entries.setting_ids.max() + 1 == 3**n
            and not sums_to_shots
        ):
            note = (
                "The numbers are not integers, so they were read as analogue readings. If they "
                f"are counts, pass {options.format_advice(precision='counts')}."
            )
            return replace(entries, quantity="reading", notes=(*entries.notes, note))
    is_small = (values % 1).any() and np.median(totals) < 1 + _SUM_TOLERANCE
    is_probability = quantity == "probability" or is_small
    if not (is_probability or options.shots or (shots is not None and is_normalized.all())):
        return replace(entries, quantity="count")
    if not is_normalized.all():
        entry = int(is_normalized.argmin())
        advice = "state shots only for probabilities"
        if is_probability:
            advice = f"for analogue readings, pass {options.format_advice(precision='fit')}"
        raise DataError(
            f"setting {entries.settings[entries.index[entry]]!r} sums to {totals[entry]:.10g}, "
            f"but probabilities must sum to 1; {advice}"
        )
    if shots is None and "errors" in entries.terms:
        shots = _infer_shots(entries, values)
    return _scale_probabilities(entries, values, shots, options, "the shots of each setting")


def _infer_shots(entries: Entries, probabilities: Vector) -> Vector:
    """Return the shots of each entry's setting that give the stated multinomial errors."""
    errors = entries.terms["errors"] * probabilities.sum() / entries.values.sum()
    spread, variance = (
        np.bincount(entries.setting_ids, column)
        for column in (probabilities * (1 - probabilities), errors**2)
    )
    if not (is_informative := (spread > 0) & (variance > 0)).any():
        raise DataError("the errors of the probabilities are all zero, so they imply no shots")
    shots = spread / np.where(is_informative, variance, 1)
    return np.where(is_informative, shots, np.median(shots[is_informative]))[entries.setting_ids]


def _resolve_projectors(entries: Entries, options: Options) -> Entries:
    values, quantity = entries.values, entries.quantity
    shots = options.shots or entries.terms.get("shots")
    if quantity == "probability" and values.max() > 1 + _SUM_TOLERANCE:
        if values.max() > 101:
            raise entries.create_error(
                int(values.argmax()), "a probability must be at most 1 or 100%"
            )
        values = values / 100
    is_fractional = (values % 1).any() and values.max() < 1 + _SUM_TOLERANCE
    if "errors" in entries.terms and shots is None and (is_fractional or quantity == "probability"):
        return replace(entries, quantity="reading")
    if quantity == "probability" or is_fractional:
        if "shots" in entries.terms and np.ptp(entries.terms["shots"]):
            entries = replace(
                entries, terms={**entries.terms, "intensities": entries.terms["shots"]}
            )
        return _scale_probabilities(
            entries, values, shots, options, "the count that probability 1 stands for"
        )
    if options.shots:
        raise DataError("the numbers are counts already; state shots only for probabilities")
    is_ambiguous = not quantity and "errors" not in entries.terms and _is_fractional(values)
    if is_ambiguous and values.max() < MIN_FRACTIONAL_COUNT:
        raise DataError(
            "the numbers are not integers, so their noise is unknown. For analogue readings, state "
            f"their relative precision with {options.format_advice(precision=...)}; for counts, "
            f"pass {options.format_advice(precision='counts')}"
        )
    return replace(entries, quantity="count")


def _scale_probabilities(
    entries: Entries,
    probabilities: Vector,
    shots: Vector | float | None,
    options: Options,
    name: str,
) -> Entries:
    if shots is None:
        raise DataError(
            f"the numbers are probabilities or percentages, which do not determine their noise; "
            f"state {name} with {options.format_advice(shots=...)}. For analogue readings, pass "
            f"{options.format_advice(precision='fit')}"
        )
    terms = {key: term for key, term in entries.terms.items() if key != "errors"}
    if "accidentals" in terms:
        terms["accidentals"] = (
            terms["accidentals"] * shots * probabilities.sum() / entries.values.sum()
        )
    return replace(
        entries, values=round_if_close(probabilities * shots), quantity="count", terms=terms
    )
