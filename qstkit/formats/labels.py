"""Pauli labels and projectors in their common spellings."""

import re

import numpy as np
from numpy.typing import NDArray

from qstkit.data.projections import POLARISATIONS
from qstkit.errors import DataError
from qstkit.formats.options import Options
from qstkit.formats.sheet import Sheet, quote_cell
from qstkit.validation import validate_integer

_DECORATION = str.maketrans("", "", " _*,⊗|<>⟨⟩〈〉")
_PYQUIL = re.compile(r".*→\(1\+0j\)\*")  # pyQuil writes the input state before the operator
_SPARSE = re.compile(r"(?:[IXYZ]\d{1,4})+")
_FACTOR = re.compile(r"([IXYZ])(\d+)")
_TUPLE = re.compile(r"[(\[]\s*(?:['\"]?[XYZxyz]['\"]?\s*,?\s*)+[)\]]")
_MAX_NUMBERED_QUBITS = 10_000


def normalize_label(cell: str) -> str:
    """Return a label in upper case, without spaces, brackets and product signs."""
    if not cell.isalpha():
        if _TUPLE.fullmatch(cell):  # Qiskit Ignis's ('X', 'Z') starts with qubit 0
            letters = filter(str.isalpha, cell.upper())
            return "".join(f"{letter}{qubit}" for qubit, letter in enumerate(letters))
        cell = cell[start.end() :] if (start := _PYQUIL.match(cell)) else cell
        cell = cell.translate(_DECORATION)
    return cell.upper()


def is_polarisation(cell: str) -> bool:
    """Return whether a cell names a projector, such as ``HD``."""
    return bool(text := normalize_label(cell)) and not text.strip(POLARISATIONS)


def is_label(cell: str) -> bool:
    """Return whether a cell is a Pauli label, dense or sparse, or names a projector."""
    text = normalize_label(cell)
    return bool((text and not text.strip("IXYZ")) or _SPARSE.fullmatch(text)) or is_polarisation(
        cell
    )


def is_sparse_label(cell: str) -> bool:
    """Return whether a cell is a label that numbers its qubits, such as ``X0 Z2``."""
    return bool(_SPARSE.fullmatch(normalize_label(cell)))


def has_labels(sheet: Sheet) -> bool:
    """Return whether one of the first 200 rows has a label."""
    texts = sheet.take(np.arange(min(len(sheet), 200))).factorize()[0]
    # A process has the input before the setting, as in 0+|XZ.
    return any(is_label(text) or is_label(text.rpartition("|")[2]) for text in texts)


def read_labels(
    sheet: Sheet, options: Options, alphabet: str, noun: str
) -> tuple[list[str], NDArray[np.intp]]:
    """Return the labels of a column, dense and in the source's order, and each row's index."""
    cells, index = sheet.factorize()
    is_sparse = any(map(is_sparse_label, cells[:100]))
    n = (
        _count_sparse_qubits(sheet, cells, options)
        if is_sparse
        else len(normalize_label(cells[index[0, 0]]))
    )

    def parse_cell(cell: str) -> str:
        label = (
            _expand_sparse_label(cell, n, options.reverses_labels)
            if is_sparse
            else normalize_label(cell)
        )
        if not label or label.strip(alphabet):
            raise DataError(
                f"a {noun} must hold only {', '.join(alphabet)}, got {quote_cell(cell)}"
            )
        if len(label) != n:
            raise DataError(
                f"{noun} {quote_cell(cell)} has {len(label)} letters, but the first has {n}"
            )
        return label

    labels = sheet.parse_texts(cells, parse_cell)
    if options.measured_bits is not None and n > len(options.measured_bits):
        n, columns = len(options.measured_bits), options.select_columns(n, is_label=True)
        labels = ["".join(map(label.__getitem__, columns)) for label in labels]
    if options.qubits not in (None, n):
        raise DataError(f"the labels are for {n} qubits, but qubits is {options.qubits}")
    return labels, index[:, 0]


def _count_sparse_qubits(sheet: Sheet, cells: list[str], options: Options) -> int:
    if options.qubits is not None:
        return validate_integer("qubits", options.qubits, 1, _MAX_NUMBERED_QUBITS)
    texts = filter(_SPARSE.fullmatch, map(normalize_label, cells))
    qubits = {int(number) for number in set(re.findall(r"\d+", "".join(texts)))}
    if min(qubits) > 0:
        raise sheet.create_row_error(
            0, f"qubits are numbered from 0, but the lowest in the labels is {min(qubits)}; "
            f"renumber them, or state their number with {options.format_advice(qubits=...)}",
        )  # fmt: skip
    return max(qubits) + 1


def _expand_sparse_label(cell: str, n: int, is_reversed: bool) -> str:
    text = normalize_label(cell)
    if text and not text.strip("I"):
        return "I" * n
    if not _SPARSE.fullmatch(text):
        raise DataError(
            f"other labels name their qubits, as in 'X0 Z2', but not {quote_cell(cell)}"
        )
    label: dict[int, str] = {}
    for letter, number in _FACTOR.findall(text):
        if (qubit := int(number)) in label or qubit >= n:
            raise DataError(
                f"{quote_cell(cell)} must name qubits from 0 to {n - 1}, each at most once"
            )
        label[qubit] = letter
    # Numbered qubits have no order, so this cancels the later reversal for label_order="left".
    return "".join(label.get(qubit, "I") for qubit in range(n))[:: 1 if is_reversed else -1]
