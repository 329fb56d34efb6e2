"""Numbers as spreadsheets write them, in any locale."""

import itertools
import re

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.formats.sheet import Sheet, quote_cell
from qstkit.formats.units import Unit, parse_time_span, split_cell

NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,' ]*(e[-+]?\d+)? ?%?", re.IGNORECASE)
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # 1.234 is above a thousand or below two
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d*)?")
_RULES = {
    "non-negative": (0.0, "a finite, non-negative number"),
    "positive": (1e-30, "a positive number"),
    "any": (-1e18, "a finite number"),
}


def is_number(text: str) -> bool:
    """Return whether a cell is a number, with or without a unit."""
    return bool(NUMBER.fullmatch(split_cell(text)[0])) or not np.isnan(parse_float(text))


def split_quantity(text: str) -> tuple[str, Unit | None]:
    """Split a cell such as ``"500 ms"`` or ``"00:00:10"`` into its number and its unit."""
    seconds = parse_time_span(text)
    return split_cell(text) if seconds is None else (f"{seconds:.12e}", Unit("time"))


def parse_numbers(
    sheet: Sheet, name: str, sign: str = "non-negative", unit: Unit | None = None
) -> tuple[NDArray[np.float64], Unit]:
    """Parse cells that may have thousands separators and units, such as counts and durations.

    Args:
        sheet: The cells.
        name: The quantity, for error messages.
        sign: "non-negative", "positive" or "any".
        unit: The header's unit, for cells that have none.

    Returns:
        The values in SI units, with the shape of ``sheet.cells``, and the unit of the first cell.
    """
    texts, index = sheet.factorize()
    parts = {text: split_quantity(text) for text in texts if not text.isdigit()}
    numbers = [parts[text][0] if text in parts else text for text in texts]
    decimal_marks = _infer_decimal_marks(numbers, sheet.delimiter)
    default, (minimum, rule) = unit or Unit(), _RULES[sign]
    first = parts.get(texts[index.flat[0]], ("", None))[1] or default

    def parse_cell(text: str) -> float:
        number, own_unit = parts.get(text, (text, None))
        grouped = None if number.isdigit() else _GROUPED.fullmatch(number)
        if grouped and _AMBIGUOUS.fullmatch(number.lstrip("+-")):
            if len(decimal_marks) != 1:
                raise DataError(
                    f"the {grouped[1]!r} in the {name} {text!r} may mark thousands or decimals; "
                    "save the file without thousands separators, or with other than three decimals"
                )
            grouped = None if grouped[1] in decimal_marks else grouped
        value = parse_float(number.replace(grouped[1], "") if grouped else number)
        dimension, scale = own_unit or default
        value = 1e-3 * 10 ** np.minimum(value / 10, 30) if dimension == "dbm" else value * scale
        if not minimum <= value < 1e18:
            raise DataError(f"the {name} must be {rule}, got {quote_cell(text)}")
        if dimension != first.dimension and value:
            raise DataError(f"the {name} {quote_cell(text)} has another unit than the first row")
        return value

    return np.array(sheet.parse_texts(texts, parse_cell))[index], first


def parse_fractions(
    sheet: Sheet, name: str, minimum: float, maximum: float, scale: float = 1.0
) -> NDArray[np.float64]:
    """Parse cells of order 1, in which a comma or a point can only mark decimals.

    ``scale`` multiplies the cells that have no percent sign.
    """
    texts, index = sheet.factorize()

    def parse_cell(text: str) -> float:
        value = parse_float(text[:-1]) / 100 if text.endswith("%") else parse_float(text) * scale
        if not minimum <= value <= maximum:
            rule = f"a number from {'about -1' if minimum < 0 else 0} to 1, or a percentage"
            raise DataError(f"the {name} must be {rule}, got {quote_cell(text)}")
        return value

    return np.array(sheet.parse_texts(texts, parse_cell))[index]


def parse_complex_cells(sheet: Sheet) -> NDArray[np.inexact]:
    """Return all columns that are not blank as an array, which is real if its numbers are."""
    sheet = sheet[np.flatnonzero(~sheet.match_cells({""}).all(axis=0)).tolist()]
    texts, index = sheet.factorize()
    if not any(text.lower().rstrip(")").endswith(("i", "j")) for text in texts):
        return parse_numbers(sheet, "count", "any")[0]

    def parse_cell(text: str) -> complex:
        if not np.isfinite(value := parse_complex(text)):
            raise DataError(f"a cell must be a number such as 0.7 or 1+2j, got {quote_cell(text)}")
        return value

    return np.array(sheet.parse_texts(texts, parse_cell))[index]


def parse_float(text: str) -> float:
    """Return the number in a cell without thousands separators, or NaN."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        pass
    # Python prints expectation values as (0.5+0j). Accounting formats write (0.5) for -0.5.
    value = parse_complex(text) if text.rstrip(")").endswith(("i", "j")) else np.nan
    return value.real if abs(value.imag) < 1e-9 else np.nan


def parse_complex(text: str) -> complex:
    """Return a number as Python, MATLAB or a spreadsheet writes it, or NaN."""
    if not any(map(str.isdigit, text)):
        return complex(np.nan)
    try:
        return complex(
            re.sub(r"(?<=[\d.])\*?[ij]m?", "j", text.lower().replace(" ", "").replace(",", "."))
        )
    except ValueError:
        return complex(np.nan)


def _infer_decimal_marks(texts: list[str], delimiter: str) -> set[str]:
    """Return the characters that the unambiguous numbers use as decimal marks."""
    marks = set()
    marked = [text.lstrip("+-") for text in texts if "." in text or "," in text]
    for text in itertools.filterfalse(_AMBIGUOUS.fullmatch, marked):
        if grouped := _GROUPED.fullmatch(text):
            marks.add(grouped[2] or ("," if grouped[1] == "." else "."))
        else:
            marks.add("," if "," in text else ".")
    has_only_points = not any("," in text for text in marked)
    if delimiter == "," or (has_only_points and delimiter != ";" and len(marked) == len(texts)):
        return marks or {"."}
    return marks
