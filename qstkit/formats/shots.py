"""Single shots: QuCumber's paired files, lines of classical shadows, and arrays of bits."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit import storage
from qstkit.data import Counts
from qstkit.data.bit_packing import pack_bits
from qstkit.data.settings import Settings, parse_codes
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError
from qstkit.formats.options import ORDER_OPTIONS, OUTCOME_OPTIONS, Options
from qstkit.formats.order import mark_opposite_orders
from qstkit.formats.sheet import quote_cell
from qstkit.kernels.pauli_codes import X, Y, Z
from qstkit.validation import validate_packed_qubit_count

_SEPARATORS = str.maketrans("", "", " \t,;\"'\ufeff\xa0")
_DECIMALS = re.compile(r"\.0*(E\+0+)?")  # NumPy writes a bit as 1.000000000000000000e+00
_SHADOW_ROW = r"(?:[XYZ][ \t,;]+[+-]?1[ \t,;]*)+"
_SHADOW_START = re.compile(
    rf"(?:\s*#.*\n)*\s*(?:\d+[ \t,;]*\n\s*{_SHADOW_ROW}"
    rf"|(?:{_SHADOW_ROW}\n\s*){{3}}{_SHADOW_ROW})(?:\n|$)",
    re.IGNORECASE,
)
_RECIPE_CODES = np.array([X, Y, Z], np.uint8)  # PennyLane's recipes 0, 1 and 2


class ShotLines(NamedTuple):
    """One shot a row, in the source's order: a label, and bits of shape (shots, width)."""

    labels: list[str]
    bits: NDArray[np.uint8]


def create_counts_from_bits(
    labels: list[str], index: NDArray[np.intp], bits: NDArray[np.uint8], options: Options
) -> Counts:
    """Return the counts of ``bits[shot, character]``, each measured in ``labels[index[shot]]``.

    The characters of labels and bits are in the source's order.
    """
    codes, width = (
        parse_codes([label.replace("I", "Z") for label in labels])[:, ::-1],
        bits.shape[1],
    )
    if options.measured_bits is not None and codes.shape[1] > len(options.measured_bits):
        codes = codes[:, options.select_columns(codes.shape[1], is_label=True)]
    n = codes.shape[1]
    if options.measured_bits is not None:
        bits = bits[:, options.select_columns(width, n)]
    elif width != n:
        used = np.flatnonzero(bits.any(axis=0)[:: 1 if options.reverses_bits else -1]).tolist()
        advice = options.format_measured_bits_advice(used if len(used) == n else list(range(n)))
        reason = f"the outcomes have {width} bits, but the settings have {n} letters"
        raise DataError(f"{reason}; {advice}" if width > n else reason)
    settings = Settings(np.ascontiguousarray(codes[:, :: 1 if options.reverses_labels else -1]))
    outcomes = pack_bits(bits[:, :: 1 if options.reverses_bits else -1])
    counts = Counts.from_shot_table(ShotTable.from_entries(settings, index, outcomes))
    return mark_opposite_orders(counts, options)


def read_shot_lines(content: Any, options: Options) -> Counts | None:
    """Return the counts of `ShotLines`, or None for other content."""
    if not isinstance(content, ShotLines):
        return None
    options.reject_others("single shots", *OUTCOME_OPTIONS, "bases")
    return create_counts_from_bits(
        content.labels, np.arange(len(content.bits)), content.bits, options
    )


def is_shadow_text(text: str) -> bool:
    """Return whether a text starts with shots such as ``X 1 Z -1``."""
    head = "\n".join(text[:200_000].splitlines()[:20])
    if not _SHADOW_START.match(head):
        return False
    # Without the number of qubits, "X 1" on three lines may be three Pauli values.
    return bool(re.search(r"(?im)^\s*\d|1[ \t,;]+[XYZ]", head)) or head.count("\n") > 3


def parse_shadow_lines(text: str) -> ShotLines:
    """Parse the number of qubits, which is optional, and then one shot a line."""
    lines = _split_lines(text.replace("−", "-").replace("-1", "-").replace("+1", "1"))
    first = next(iter(lines))
    n = int(lines.pop(first)[:30]) if lines[first].isdigit() else len(lines[first]) // 2
    validate_packed_qubit_count(n)
    pattern = re.compile(f"(?:[XYZ][1-]){{{n}}}")
    for number, line in lines.items():
        if not pattern.fullmatch(line):
            raise DataError(
                f"line {number} must have {n} pairs of a letter and a sign, such as 'X -1', got "
                f"{quote_cell(text.splitlines()[number - 1])}"
            )
    signs = np.frombuffer("".join(lines.values()).encode(), np.uint8).reshape(-1, 2 * n)[:, 1::2]
    return ShotLines([line[::2] for line in lines.values()], (signs == ord("-")).astype(np.uint8))


def parse_qucumber(path: storage.PathLike, bases_path: storage.PathLike) -> ShotLines:
    """Parse one shot a line, with its setting on the same line of ``bases_path``."""
    with storage.translate_read_errors(bases_path):
        bases = _split_lines(storage.read_text(bases_path))
        _validate_lines(bases, "XYZ")
    samples = _split_lines(storage.read_text(path))
    if len(samples) != len(bases) or not samples:
        raise DataError(f"there are {len(samples):,} samples, but {len(bases):,} lines of bases")
    _validate_lines(samples, "01")
    characters = np.frombuffer("".join(samples.values()).encode(), np.uint8)
    return ShotLines(list(bases.values()), characters.reshape(len(samples), -1) - ord("0"))


def _split_lines(text: str) -> dict[int, str]:
    """Return the lines by number, in upper case and without separators, blanks and comments."""
    lines = _DECIMALS.sub("", text.upper()).translate(_SEPARATORS).splitlines()
    return {number: line for number, line in enumerate(lines, 1) if line and line[0] != "#"}


def _validate_lines(lines: dict[int, str], alphabet: str) -> None:
    width = len(next(iter(lines.values()), ""))
    for number, line in lines.items():
        if len(line) != width or line.strip(alphabet):
            raise DataError(
                f"line {number} must have {width} of {', '.join(alphabet)}, got {quote_cell(line)}"
            )


def is_shadow_array(array: NDArray[Any]) -> bool:
    """Return whether an array is PennyLane's stack of bits and recipes, shape (2, shots, n)."""
    if array.ndim != 3 or len(array) != 2 or array.dtype.kind not in "iuf":
        return False
    return bool(np.isin(array[0], (0, 1)).all() and np.isin(array[1], (0, 1, 2)).all())


def read_shot_arrays(arrays: Mapping[str, Any], options: Options) -> Counts | None:
    """Read ``bits`` beside ``recipes``, ``unitaries`` or ``settings``; index q is qubit q."""
    name = next((key for key in ("recipes", "unitaries", "settings") if key in arrays), None)
    if "bits" not in arrays or name is None or arrays["bits"].dtype.kind not in "biuf":
        return None
    allowed = ORDER_OPTIONS[1:2] if name == "settings" else ()
    options.reject_others(f"bits and {name}, whose index q is qubit q", *allowed, "bases")
    settings = np.array(arrays[name])
    if name == "settings":
        step = -1 if options.reverses_labels else 1
        return Counts.from_shots([str(label)[::step] for label in settings], arrays["bits"][()])
    if name == "unitaries":
        return Counts.from_shots(settings, arrays["bits"][()])
    if settings.ndim > 2 or not np.isin(settings, (0, 1, 2)).all():
        raise DataError("recipes must be [shot, qubit], with 0 for X, 1 for Y and 2 for Z")
    bits = np.array(arrays["bits"])
    codes = _RECIPE_CODES[settings.astype(int)].reshape(len(settings), -1)
    return Counts.from_shots(Settings(codes), bits[:, None] if bits.ndim == 1 else bits)
