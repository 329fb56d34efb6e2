"""Tables of Pauli expectation values."""

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Expectations, Paulis
from qstkit.data.expectations import MAX_VALUE
from qstkit.data.ordering import reverse_labels
from qstkit.errors import DataError
from qstkit.formats.column_reader import ColumnReader, Vector
from qstkit.formats.entries import add_notes
from qstkit.formats.labels import read_labels
from qstkit.formats.numerals import parse_fractions, parse_numbers
from qstkit.formats.options import TABLE_OPTIONS
from qstkit.formats.sheet import quote_cell
from qstkit.formats.units import Unit
from qstkit.formats.unused import check_unused_columns


def read_value_table(reader: ColumnReader) -> Expectations:
    """Read Pauli values, with their shots and their standard errors if the table has them."""
    options, labels = reader.options, reader.read_role("label")
    allowed = ("qubit_order", "label_order", "shots", "readout_error", *TABLE_OPTIONS)
    options.reject_others("Pauli values", *allowed)
    texts, index = read_labels(labels, options, "IXYZ", "Pauli")
    paulis = Paulis.from_labels(texts)[index]
    cells, scale = reader.read_role("value"), reader.get_unit("value").scale
    values = parse_fractions(cells, "value", -MAX_VALUE, MAX_VALUE, scale)[:, 0]
    # The identity is not measured, so its shots and its error may be blank.
    is_measured = paulis.weights > 0
    shots = _read_shots(reader, is_measured)
    errors = _read_errors(reader, is_measured, values, shots)

    def could_state_noise(numbers: Vector, unit: Unit) -> bool:
        if errors is not None or unit.dimension not in ("", "fraction"):
            return False
        is_error = (numbers != 0) & (abs(numbers) * unit.scale < 1)
        return bool(is_error.any() or (shots is None and (numbers > 0).any()))

    reader.mark_redundant("time", "duration", "variance")
    notes = check_unused_columns(reader, paulis.keys, could_state_noise, "error, variance or shots")
    if label := paulis.find_duplicate():
        first, second = np.flatnonzero(paulis.keys == Paulis.from_labels(label).keys)[:2]
        raise labels.create_row_error(
            second,
            f"{quote_cell(labels.get_row(second)[0])} was already given in "
            f"{labels.format_position(first)}; keep one value, or their mean",
        )
    paulis = reverse_labels(paulis) if options.reverses_labels else paulis
    data = Expectations.from_arrays(
        paulis.n, paulis.x, paulis.z, values, shots, errors, readout_error=options.readout_error
    )
    return add_notes(data, *notes)


def _read_shots(reader: ColumnReader, is_measured: NDArray[np.bool_]) -> Vector | float | None:
    if "shots" in reader and reader.options.shots:
        raise DataError(
            f"the column {reader.format_names('shots')} already states the shots; omit the option"
        )
    role = next((role for role in ("shots", "count") if role in reader), None)
    if role is None or not is_measured.any():
        return reader.options.shots
    shots, cells = np.ones(len(is_measured)), reader.read_role(role).take(is_measured)
    shots[is_measured] = parse_numbers(cells, "number of shots", "positive")[0][:, 0]
    return shots


def _read_errors(
    reader: ColumnReader,
    is_measured: NDArray[np.bool_],
    values: Vector,
    shots: Vector | float | None,
) -> Vector | None:
    role = next((role for role in ("error", "variance") if role in reader), None)
    if role is None or not is_measured.any():
        return None
    power, value_scale = 1 if role == "error" else 2, reader.get_unit("value").scale
    scale = reader.get_unit(role).scale if reader.get_unit(role).dimension else value_scale**power
    errors, cells = np.zeros(len(values)), reader.read_role(role).take(is_measured)
    name = "standard error" if role == "error" else role
    errors[is_measured] = parse_fractions(cells, name, 0, MAX_VALUE, scale)[:, 0] ** (1 / power)
    # A single shot is ±1, so its standard deviation is √(1 − value²) at any number of shots.
    single_shot = np.sqrt(np.maximum(1 - values[is_measured] ** 2, 0))
    if not 0.85 * single_shot.sum() < errors.sum() > 0.25 * is_measured.sum() ** 0.5:
        return errors
    if shots is None:
        raise DataError(
            f"the column {reader.format_names(role)} describes single shots, not the mean; state "
            f"the shots behind each value with {reader.options.format_advice(shots=...)}"
        )
    return errors / np.sqrt(shots)
