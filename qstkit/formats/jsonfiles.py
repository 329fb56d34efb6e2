"""JSON of counts or expectation values, as users' scripts write it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from qstkit.errors import DataError
from qstkit.formats.count_dicts import convert_to_mapping, create_entries
from qstkit.formats.datasets import create_dataset
from qstkit.formats.entries import add_notes
from qstkit.formats.json_rows import (
    WRAPPERS,
    Record,
    convert_to_sheet,
    list_annotations,
    select_columns,
)
from qstkit.formats.labels import is_label, normalize_label
from qstkit.formats.literals import RepeatedKeys, get_pairs
from qstkit.formats.options import NOISE_OPTIONS, ORDER_OPTIONS, OUTCOME_OPTIONS, Data, Options
from qstkit.formats.quantities import MIN_FRACTIONAL_COUNT
from qstkit.formats.sheet import quote_cell
from qstkit.formats.tables import read_table


def read_json(content: Any, options: Options) -> Data | dict[str, Data]:
    """Read labels that map to counts or values, or a list of rows; either may be wrapped."""
    content, value_name, siblings = _unwrap_payload(content)
    if (
        options.shots is None
        and value_name != "counts"
        and type(siblings.get("shots")) in (int, float)
    ):
        options = replace(options, shots=siblings.pop("shots"))
    records = _list_records(content, value_name, siblings)
    nested = [
        n for n in (*WRAPPERS, value_name) if isinstance(records[0].fields.get(n), dict | list)
    ]
    columns, unused = select_columns(siblings, records, bool(nested))
    data: Data | dict[str, Data] | None = None
    if nested and not columns and (annotations := list_annotations(records, nested[0])) is not None:
        data = _read_plain_counts(records, nested[0], "shots" in annotations, options)
        unused += annotations if data is not None else []
    if data is None:
        rows = _expand_outcomes(records, nested[0], columns) if nested else records
        data = read_table(convert_to_sheet(rows, {} if nested else columns), options)
    notes = [f"Unused keys: {', '.join(map(quote_cell, unused))}."] if unused else []
    if isinstance(data, dict):
        return {name: add_notes(sample, *notes) for name, sample in data.items()}
    return add_notes(data, *notes)


def _read_plain_counts(
    records: list[Record], value_name: str, has_shots: bool, options: Options
) -> Data | None:
    """Read counts by setting without a table, which is faster; return None if they need one."""
    if (
        value_name == "rates"
        or options.duration
        or options.columns
        or options.all_samples
        or options.sample is not None
    ):
        return None
    options.reject_others("counts by setting", *OUTCOME_OPTIONS, *NOISE_OPTIONS, "qubits")
    rows = [record.fields.get(value_name) for record in records]
    entries = create_entries([record.label for record in records], rows, options)
    if has_shots and (value_name != "counts" or (entries.values % 1).any()):
        return None
    # Outcome strings are Qiskit's layout for counts, so large fractional numbers are counts.
    quantity = "count" if entries.values.max() >= MIN_FRACTIONAL_COUNT else ""
    named = {"counts": "count", "powers": "reading"}
    quantity = "probability" if "probabilities" in value_name else named.get(value_name, quantity)
    return create_dataset(replace(entries, quantity=quantity), options)


def _unwrap_payload(content: Any) -> tuple[Any, str, dict[str, Any]]:
    """Return the data, the name of their numbers, and the keys beside them."""
    keys = {str(key).lower(): key for key in content} if isinstance(content, dict) else {}
    wrapper = next((key for key in WRAPPERS if key in keys), None)
    if wrapper is None:
        return content, "value", {}
    for name in (*ORDER_OPTIONS, "readout"):
        if name in content:
            raise DataError(f"the key {name!r} is not read; remove it and pass it as an option")
    siblings = {key: value for key, value in content.items() if key != keys[wrapper]}
    if isinstance(siblings.get("metadata"), dict):
        siblings = {**siblings.pop("metadata"), **siblings}
    return content[keys[wrapper]], WRAPPERS[wrapper], siblings


def _list_records(content: Any, value_name: str, siblings: dict[str, Any]) -> list[Record]:
    """Return one record for each row or label; keys that are no labels move to ``siblings``."""
    if not isinstance(content, dict | list) or not content:
        raise DataError('expected counts such as {"XZ": {"01": 17}} or values such as {"XI": 0.3}')
    if isinstance(content, list):
        for position, row in enumerate(content, 1):
            if not isinstance(row, dict) or isinstance(row, RepeatedKeys):
                raise DataError(
                    f'entry {position} must be an object such as {{"setting": "XZ", "outcome": '
                    '"01", "count": 17}, with each key once'
                )
        return [Record(position, row) for position, row in enumerate(content, 1)]
    # Keys such as "date" describe the run; one that has counts is a mistyped label.
    pairs = [(str(key), value) for key, value in get_pairs(content)]
    if data_pairs := [pair for pair in pairs if not _is_metadata(*pair)]:
        siblings.update(pair for pair in pairs if _is_metadata(*pair))
    records = []
    for position, (key, value) in enumerate(data_pairs or pairs, 1):
        has_fields = isinstance(value, dict) and any(str(name)[:1].isalpha() for name in value)
        fields = (
            value
            if has_fields
            else {value_name: value.tolist() if hasattr(value, "tolist") else value}
        )
        records.append(Record(position, {"label": key, **fields}))
    return records


def _is_metadata(key: str, value: Any) -> bool:
    if key.lower() == "metadata":
        return True
    return isinstance(value, str) and key != key.upper() and not is_label(key)


def _expand_outcomes(
    records: list[Record], value_name: str, columns: dict[str, Any]
) -> Iterator[Record]:
    """Yield one record for each outcome. A field with the layout of the counts is split too."""
    for record in records:
        fields = record.add_columns(columns).fields
        n = len(normalize_label(record.label))
        counts = convert_to_mapping(record.label, fields.get(value_name), n)
        split = {
            name: convert_to_mapping(record.label, value, n)
            for name, value in fields.items()
            if (isinstance(value, dict) and value.keys() & counts.keys())
            or (isinstance(value, list) and len(value) == 2**n and name != "singles")
        }
        for key, count in get_pairs(counts):
            own = {name: values.get(key) for name, values in split.items()}
            outcome = f"{key:0{n}b}" if isinstance(key, int) else key
            yield Record(record.position, {**fields, **own, "outcome": outcome, value_name: count})
