"""Tables of counts by outcome or by projector, in long or wide form."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qstkit.data.projections import POLARISATIONS, parse_polarisations
from qstkit.errors import DataError
from qstkit.formats.column_reader import ColumnReader, Vector
from qstkit.formats.datasets import create_dataset
from qstkit.formats.entries import Entries, select_detectors
from qstkit.formats.labels import normalize_label, read_labels
from qstkit.formats.numerals import parse_numbers
from qstkit.formats.options import NOISE_OPTIONS, OUTCOME_OPTIONS, TABLE_OPTIONS, Data
from qstkit.formats.outcomes import parse_outcomes
from qstkit.formats.photonic import read_terms
from qstkit.formats.roles import MEASURED_ROLES
from qstkit.formats.sheet import Sheet, quote_cell
from qstkit.formats.units import Unit
from qstkit.formats.unused import check_unused_columns
from qstkit.formats.unused_times import Criterion

_SWAP_HANDEDNESS = str.maketrans("RL", "LR")
_DETECTOR_BITS = str.maketrans("HV", "01")
_ROLES = "count, duration, intensity, accidentals, efficiency, singles, error, shots or sample"


def read_count_table(reader: ColumnReader) -> Data:
    """Read a table whose numbers each belong to one outcome of one setting."""
    options, columns = reader.options, reader.columns
    allowed = (*NOISE_OPTIONS, *TABLE_OPTIONS, "duration", "window")
    if columns.is_photonic:
        handedness = ("circular",) if reader.sheet.kets is None else ()
        options.reject_others("projectors", *allowed, "qubit_order", "label_order", *handedness)
        options = replace(options, bit_order=options.label_order)
    else:
        options.reject_others("counts by setting", *allowed, *OUTCOME_OPTIONS)
    rows, positions = np.arange(len(reader.sheet)), np.zeros(len(reader.sheet), np.intp)
    if columns.wide:
        cells = reader.read_cells(list(columns.wide))
        # In a matrix of projectors, a blank cell was not measured.
        is_skipped = cells.match_cells({"", "-"})
        rows, positions = np.nonzero(~is_skipped)
        all_cells = cells
        cells = replace(cells[[0]].take(rows), cells=cells.cells[rows, positions, None])
        role, (values, unit) = "value", _read_wide_values(reader, cells)
        if not columns.is_photonic:
            _check_missing_outcomes(
                reader, all_cells, is_skipped, np.bincount(rows, values, len(all_cells))
            )
    else:
        role, values, unit = _read_long_values(reader)
    if reader.sheet.kets is not None:
        entries = _create_ket_entries(reader, rows, positions, values)
    else:
        read_keys = _read_projector_keys if columns.is_photonic else _read_outcome_keys
        entries = Entries(*read_keys(reader, rows, positions), values)
    entries = replace(
        entries,
        is_projector_list=columns.is_photonic,
        create_error=lambda entry, reason: reader.sheet.create_row_error(rows[entry], reason),
    )
    entries = read_terms(reader, entries, rows, role, unit)
    first_entries = np.minimum(np.searchsorted(rows, np.arange(len(reader.sheet))), len(rows) - 1)
    criterion = _create_criterion(reader, entries, rows, role)
    notes = check_unused_columns(reader, entries.keys[first_entries], criterion, _ROLES)
    return create_dataset(replace(entries, notes=(*entries.notes, *notes)), options)


def _read_wide_values(reader: ColumnReader, cells: Sheet) -> tuple[Vector, Unit]:
    units = {reader.columns.units[column] for column in reader.columns.wide}
    if len(units) > 1 or not len(cells):
        names = reader.columns.format_names(list(reader.columns.wide)[:8])
        raise DataError(f"the columns {names} must have numbers, all in one unit")
    values, unit = parse_numbers(cells, "count", "any", units.pop())
    return values[:, 0], unit


def _check_missing_outcomes(
    reader: ColumnReader, cells: Sheet, is_blank: NDArray[np.bool_], totals: Vector
) -> None:
    """Reject blank cells and missing columns, unless equal totals show that they are zeros."""
    if len(totals) > 1 and np.allclose(totals, totals.max(), rtol=1e-6, atol=0):
        return
    if is_blank.any():
        raise cells.create_row_error(
            int(is_blank.any(axis=1).argmax()),
            "the count must be a number, got an empty cell; write 0 if the outcome never occurred",
        )
    names = list(reader.columns.wide.values())
    n = len(read_labels(reader.read_role("label"), reader.options, "IXYZ", "setting")[0][0])
    if len(names) < 2**n:
        raise DataError(
            f"the header must name each of the {2**n:,} outcomes of {n} qubits, but names "
            f"{len(names):,}: {quote_cell(', '.join(names))}; add the others, with 0 for no count"
        )


def _read_long_values(reader: ColumnReader) -> tuple[str, Vector, Unit]:
    """Return the measured column's role, numbers and unit; single shots have no role."""
    roles = [role for role in (*MEASURED_ROLES, "shots") if role in reader]
    role = next(iter([*filter(reader.is_stated, MEASURED_ROLES), *roles]), "")
    if reader.columns.is_photonic and (role in ("", "shots") or "outcome" in reader):
        raise reader.sheet.create_row_error(
            0, "a table of projectors needs a column 'count', and no 'outcome'"
        )
    if not role:
        return role, np.ones(len(reader.sheet)), Unit()
    is_signed = role == "power" or reader.options.is_analogue or not reader.columns.is_photonic
    is_signed |= role == "net_count" and "accidentals" in reader
    return role, *reader.read_numbers(role, "any" if is_signed else "non-negative")


def _read_outcome_keys(
    reader: ColumnReader, rows: NDArray[np.intp], positions: NDArray[np.intp]
) -> tuple[list[str], NDArray[np.intp], NDArray[np.int64]]:
    labels, index = read_labels(reader.read_role("label"), reader.options, "IXYZ", "setting")
    if not reader.columns.wide:
        cells = reader.read_role("outcome")
        texts, outcome_index = cells.factorize()
        # Under labels with I, a short outcome may list only the measured qubits.
        may_lack_zeros = not any("I" in label for label in labels)
        outcomes = parse_outcomes(
            texts,
            len(labels[0]),
            reader.options,
            cells.create_cell_error,
            may_lack_zeros=may_lack_zeros,
        )
        return labels, index, outcomes[outcome_index[:, 0]]
    names = list(reader.columns.wide.values())
    return labels, index[rows], _parse_header(names, len(labels[0]), reader)[positions]


def _parse_header(names: list[str], n: int, reader: ColumnReader) -> NDArray[np.int64]:
    outcomes = parse_outcomes(
        names, n, reader.options, lambda _, why: DataError(f"the header: {why}")
    )
    if reader.options.measured_bits is None and len(set(outcomes)) < len(names):
        raise DataError("two columns of the header name the same outcome")
    return outcomes


def _create_ket_entries(
    reader: ColumnReader, rows: NDArray[np.intp], positions: NDArray[np.intp], values: Vector
) -> Entries:
    """Return the entries of analysers; the columns of a wide table are their H and V detectors."""
    assert reader.sheet.kets is not None
    kets = reader.sheet.kets[rows]
    if names := [
        normalize_label(name).translate(_DETECTOR_BITS) for name in reader.columns.wide.values()
    ]:
        kets = select_detectors(kets, _parse_header(names, kets.shape[1], reader)[positions])
    return Entries.from_kets(kets, values)


def _read_projector_keys(
    reader: ColumnReader, rows: NDArray[np.intp], positions: NDArray[np.intp]
) -> tuple[list[str], NDArray[np.intp], NDArray[np.int64]]:
    options, labels = replace(reader.options, qubits=None), np.array("")
    for column in reader.columns.roles["label"]:
        texts, index = read_labels(reader.read_cells([column]), options, POLARISATIONS, "projector")
        labels = np.strings.add(labels, np.array(texts)[index[rows]])
    if last := list(map(normalize_label, reader.columns.wide.values())):
        labels = np.strings.add(labels, np.array(last)[positions])
    distinct, index = np.unique(labels, return_inverse=True)
    table = _SWAP_HANDEDNESS if options.circular == "-i" else {}
    texts, outcomes = parse_polarisations(label.translate(table) for label in distinct.tolist())
    if reader.options.qubits not in (None, n := len(texts[0])):
        raise DataError(f"the labels are for {n} qubits, but qubits is {reader.options.qubits}")
    return texts, index, np.array(outcomes)[index]


def _create_criterion(
    reader: ColumnReader, entries: Entries, rows: NDArray[np.intp], role: str
) -> Criterion:
    """Return the test of whether an unknown numeric column could be a term of the likelihood."""
    values = entries.values

    def could_matter(row_numbers: Vector, unit: Unit) -> bool:
        numbers = np.nan_to_num(row_numbers[rows])
        if not numbers.any():
            return False
        if not role:  # it could be the count
            return unit.dimension != "time"
        if entries.is_cancelled(numbers):
            is_background = (numbers <= values + 5 * np.sqrt(abs(values)) + 5) & (numbers >= 0)
            is_possible = unit.dimension == "rate" or (not unit.dimension and is_background.all())
            return bool(entries.is_projector_list and is_possible)
        groups = entries.setting_ids * entries.has_complete_settings
        return not any(is_proportional(numbers, v, groups) for v in (values, abs(values) ** 0.5))

    return could_matter


def is_proportional(numbers: Vector, values: Vector, groups: NDArray[np.intp]) -> bool:
    """Return whether ``numbers`` are ``values`` times one factor for each group, up to rounding."""
    factors = np.bincount(groups, numbers) / np.maximum(np.bincount(groups, values), 1e-300)
    has_redundancy = len(numbers) > 2 * len(factors) - 1
    tolerance = 2e-3 * abs(numbers).max()
    return has_redundancy and np.allclose(numbers, factors[groups] * values, rtol=0, atol=tolerance)
