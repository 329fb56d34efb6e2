"""Numbers and times in columns that have no role."""

from __future__ import annotations

import contextlib
import datetime
import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.formats.column_reader import ColumnReader, Vector
from qstkit.formats.numerals import parse_float, split_quantity
from qstkit.formats.roles import ANNOTATION
from qstkit.formats.units import Unit, split_name

# Given a column's numbers (NaN where blank) and its unit, returns whether they could matter.
Criterion = Callable[[Vector, Unit], bool]

_BOUNDS = [re.compile(f"(t|time)?({name})(time)?") for name in ("start|begin", "end|stop|finish")]


def parse_leniently(texts: list[str]) -> tuple[Vector, NDArray[np.bool_]]:
    """Return the number in each text, or NaN, and whether it is a time, which is then in seconds.

    Thousands separators need not be resolved, and a unit may be unknown, as in "10 Sekunden".
    """
    numbers, are_times = np.empty(len(texts)), np.zeros(len(texts), bool)
    for index, text in enumerate(texts):
        number, unit = split_quantity(text)
        number = re.sub(r"(?<=\d) ?[^\W\d_]{1,16}\.?$|[' ]|[.,](?=\d{3}[.,])", "", number)
        are_times[index] = unit is not None and unit.dimension == "time"
        numbers[index] = parse_float(number) * (unit.scale if unit and are_times[index] else 1)
    return numbers, are_times


def is_clock(times: Vector, key: str) -> bool:
    """Return whether times in seconds are readings of a clock, by their name or as times of day."""
    times = times[np.isfinite(times)]
    if ANNOTATION.fullmatch(key) and not re.match("comment|note|remark", key):
        return not key.startswith("elapsed") or bool((np.diff(times) > 0).all())
    is_distinct = 2 * len(np.unique(times)) > len(times)
    return bool(times.min() >= 3600 and is_distinct and (times % 60).any())


def check_start_and_end(reader: ColumnReader, could_matter: Criterion) -> None:
    """Reject columns of start and end times that imply unequal durations, if none are stated."""
    columns = reader.columns
    keys = {c: split_name(columns.names[c])[0] for c in columns.list_unassigned()}
    found = [next((c for c in keys if pattern.fullmatch(keys[c])), -1) for pattern in _BOUNDS]
    if -1 in found or "duration" in reader or reader.options.duration:
        return
    texts, index = reader.sheet[found].factorize()
    times = parse_leniently(texts)[0]
    for position, text in enumerate(texts):
        with contextlib.suppress(ValueError):
            times[position] = datetime.datetime.fromisoformat(text).timestamp()
    spans = np.diff(times[index], axis=1)[:, 0]
    # Clocks round to seconds, and include some latency.
    if np.ptp(spans) > max(1, 0.02 * spans.mean()) and could_matter(spans, Unit("time")):
        raise DataError(
            f"the columns {columns.format_names(found)} imply unequal durations, from "
            f"{spans.min():g} to {spans.max():g}; add a column 'duration' or, if the integration "
            f"times were equal, pass {columns.format_advice(reader.options, found, 'ignore')}"
        )
