"""Outcomes in their common spellings: bits, signs, hexadecimal and decimal numbers."""

import functools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.formats.options import Options
from qstkit.formats.sheet import quote_cell
from qstkit.validation import MAX_QUBITS

_SIGNS = str.maketrans("+-", "01")
_DIGITS = re.compile(r"(?:0b)?([0-9]{1,4000})(?:[.,]0+)?")
_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,1000}")


def extract_outcome_digits(cell: str) -> str | None:
    """Return the digits of an outcome, with ``0x`` if hexadecimal, or None if it is none."""
    if cell and not cell.strip("01"):
        return cell
    text = cell.replace(" ", "").replace("_", "").strip("|>⟩〉").lower()
    if text and not text.strip("+-"):
        return text.translate(_SIGNS)
    if _HEXADECIMAL.fullmatch(text):
        return text
    return digits[1] if (digits := _DIGITS.fullmatch(text)) else None


def parse_outcomes(
    cells: Sequence[str],
    n: int,
    options: Options,
    create_error: Callable[[str, str], DataError],
    *,
    may_lack_zeros: bool = True,
) -> NDArray[Any]:
    """Return each outcome as the integer that its ``n`` measured bits spell, in the source's order.

    Args:
        cells: The distinct outcomes.
        n: The number of qubits.
        options: The options, for ``measured_bits`` and the order of bits.
        create_error: Returns the error for a cell and a reason.
        may_lack_zeros: Whether a spreadsheet may have dropped the leading zeros of bit strings.

    Returns:
        Shape (len(cells),); int64, or Python integers above `MAX_QUBITS`.
    """
    texts = [extract_outcome_digits(cell) or "?" for cell in cells]
    digits = [text for text in texts if text.isdigit()]
    width = n if options.measured_bits is None else _find_width(texts, options)
    may_be_indices = options.measured_bits is None and all(
        (text == "0" or text[0] != "0") and int(text) < 2**n for text in digits
    )
    are_indices = may_be_indices and any(text.strip("01") for text in digits)
    if may_be_indices and not are_indices and (text := max(digits, key=len, default=""))[1:]:
        raise create_error(
            cells[texts.index(text)],
            f"outcome {text} may be a number or bits without their leading zeros; "
            f"write all {n} bits",
        )
    values = []
    for cell, text in zip(cells, texts, strict=True):
        # A spreadsheet drops all the leading zeros of a number or none.
        is_shortened = len(text) < width and cell[:1].isdigit() and (text == "0" or text[0] == "1")
        if text.startswith("0x") and int(text, 16) < 2**width:
            values.append(int(text, 16))
        elif are_indices and text.isdigit():
            values.append(int(text))
        elif not text.strip("01") and (len(text) == width or (is_shortened and may_lack_zeros)):
            values.append(int(text, 2))
        else:
            reason = f"an outcome must be a string of {width} bits, got {quote_cell(cell)}"
            raise create_error(cell, reason + _suggest_measured_bits(texts, n, options))
    if options.measured_bits is not None:
        columns = options.select_columns(width, n)
        values = [int("".join(map(f"{v:0{width}b}".__getitem__, columns)), 2) for v in values]
    return np.array(values, np.int64 if n <= MAX_QUBITS else object)


def _find_width(texts: list[str], options: Options) -> int:
    """Return the number of bits of outcomes that include unmeasured ones."""
    assert options.measured_bits is not None
    lengths = {len(text) for text in texts if not text.strip("01")}
    is_hexadecimal = any(text.startswith("0x") for text in texts)
    if len(lengths) == 1 and not is_hexadecimal:
        return lengths.pop()
    if options.reverses_bits:
        raise DataError(
            "measured_bits counts from the left, so the outcomes must be bit strings of one "
            "length; write their leading zeros"
        )
    return max(max(options.measured_bits) + 1, *(len(t) * (1 + 3 * is_hexadecimal) for t in texts))


def _suggest_measured_bits(texts: list[str], n: int, options: Options) -> str:
    """Return advice if most outcomes have more than ``n`` bits."""
    values = [int(t, 16 if "x" in t else 2) for t in texts if "x" in t or not t.strip("01")]
    longer_count = sum(int(t, 16) >> n > 0 if "x" in t else len(t) > n for t in texts)
    if options.measured_bits is not None or 2 * longer_count < len(texts) or not values:
        return ""
    used = f"{functools.reduce(operator.or_, values):0{max(map(len, texts))}b}"
    bits = [k for k, bit in enumerate(used[:: 1 if options.reverses_bits else -1]) if bit == "1"]
    return "; " + options.format_measured_bits_advice(bits if len(bits) == n else list(range(n)))
