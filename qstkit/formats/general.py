"""Counts of general measurements, whose effects or kets are arrays."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit import storage
from qstkit.data import Counts, Projections
from qstkit.data.settings import Settings, validate_unitaries
from qstkit.errors import DataError
from qstkit.formats.arrays import list_arrays, select_array
from qstkit.formats.containers import open_content
from qstkit.formats.count_dicts import create_entries
from qstkit.formats.entries import add_notes, create_packed_counts
from qstkit.formats.literals import get_pairs
from qstkit.formats.numerals import parse_complex, parse_complex_cells
from qstkit.formats.options import Data, Options
from qstkit.formats.outcomes import parse_outcomes
from qstkit.formats.sheet import Sheet, quote_cell

_TERMS = ("durations", "intensities", "accidentals", "efficiencies", "errors")


def read_array(source: Any, dataset: str | None = None) -> NDArray[Any]:
    """Return an array that is given, or the only one in a file; ``dataset`` is tried first."""
    if not isinstance(source, str | os.PathLike):
        return np.asarray(source)
    with storage.translate_read_errors(source), open_content(Path(source), Options()) as content:
        if isinstance(content, Sheet):
            return parse_complex_cells(content)
        arrays = dict(list_arrays(content))
        if dataset in arrays:
            return _convert_to_numbers(arrays[dataset])
        return select_array(arrays, Options())[1]


def _convert_to_numbers(array: Any) -> NDArray[Any]:
    """Return an array whose complex numbers may be text, as in JSON, as numbers."""
    array = np.array(array)
    return np.vectorize(parse_complex)(array) if array.dtype.kind == "U" else array


def read_general_arrays(arrays: Mapping[str, Any], options: Options) -> Data | None:
    """Read counts whose ``effects`` or ``kets`` are an option or an array beside them."""
    names = [n for n in ("effects", "kets") if getattr(options, n) is not None or n in arrays]
    if not names:
        return None
    others, name = dict(arrays), names[0]
    stated = getattr(options, name)
    operators = (
        _convert_to_numbers(others.pop(name)) if stated is None else read_array(stated, name)
    )
    dims = options.dims or (
        np.ravel(others.pop("dims")).astype(int).tolist() if "dims" in others else None
    )
    terms: dict[str, Any] = {
        term: np.squeeze(others.pop(key))
        for term in _TERMS
        for key in (term, term.removesuffix("s"), term.replace("ies", "y"))
        if key in others and name == "kets"
    }
    dataset = options.dataset or ("counts" if "counts" in others else None)
    key, counts = select_array(others, replace(options, dataset=dataset))
    allowed = ("dataset", "dims", name, *(("precision", "efficiencies") if name == "kets" else ()))
    options.reject_others(f"counts of {name}", *allowed)
    data: Data
    if name == "effects":
        data = _create_effect_counts(operators, counts, dims)
    else:
        if options.efficiencies is not None:
            terms["efficiencies"] = options.efficiencies
        if options.is_analogue:
            terms["precision"] = options.precision
        # [projector, subsystem, amplitude] has one product ket a row; index k is subsystem k.
        kets: Any = list(operators.swapaxes(0, 1)) if operators.ndim == 3 else operators
        data = Projections.from_kets(kets, counts.ravel(), dims, **terms).simplest()
    unused = [quote_cell(other) for other in others if other != key]
    return add_notes(data, *[f"Unused arrays: {', '.join(unused)}."] * bool(unused))


def read_general_rows(rows: list[Any], options: Options) -> Data:
    """Read one dict of counts for each setting of ``options.unitaries`` or ``options.effects``."""
    if options.unitaries is None:
        return _read_rows_of_effects(rows, options)
    options.reject_others("counts in local bases", "unitaries", "bit_order", "measured_bits")
    settings = Settings(None, validate_unitaries(read_array(options.unitaries, "unitaries")))
    if len(settings) != len(rows):
        raise DataError(
            f"unitaries has {len(settings):,} settings for {len(rows):,} sets of counts"
        )
    entries = create_entries(["Z" * settings.n] * len(rows), rows, options)
    index = np.repeat(np.arange(len(rows)), [len(list(get_pairs(row))) for row in rows])
    return create_packed_counts(settings, index, entries.outcomes, entries.values, options)


def _read_rows_of_effects(rows: list[Any], options: Options) -> Data:
    """Read counts whose keys are the indices of the outcomes, in binary or as integers."""
    options.reject_others("counts of effects", "effects", "dims", "measured_bits")
    effects = read_array(options.effects, "effects")
    if effects.ndim not in (3, 4):
        raise DataError(f"effects must be [setting, outcome, d, d], got shape {effects.shape}")
    counts = np.zeros((len(rows), outcome_count := effects.shape[-3]))
    pairs = [(row, *pair) for row, mapping in enumerate(rows) for pair in get_pairs(mapping)]
    cells = [key if isinstance(key, str) else hex(key) for _, key, _ in pairs]
    width = max(outcome_count - 1, 1).bit_length()
    outcomes = parse_outcomes(cells, width, options, lambda _, reason: DataError(reason))
    if outcomes.max() >= outcome_count:
        raise DataError(f"the effects have {outcome_count} outcomes, but one is {outcomes.max()}")
    np.add.at(
        counts, (np.array([pair[0] for pair in pairs]), outcomes), [pair[2] for pair in pairs]
    )
    return _create_effect_counts(effects, counts, options.dims)


def _create_effect_counts(effects: NDArray[Any], counts: NDArray[Any], dims: Any) -> Data:
    effects = effects[None] if effects.ndim == 3 else effects  # one setting, as of a SIC
    if counts.squeeze().ndim == 1 and counts.size == np.prod(effects.shape[:2]):
        counts = counts.reshape(effects.shape[:2])
    return Counts.from_effects(effects, counts, dims)
