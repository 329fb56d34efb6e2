"""Counted nouns, and the HTML tables that notebooks show for datasets."""

from collections.abc import Iterable, Sequence

import numpy as np

ROWS, COLUMNS = 9, 8


def format_count(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 qubit" or "2,187 settings"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def format_dims(dims: tuple[int, ...]) -> str:
    """Return a phrase such as "3 qubits" or "dimensions 2×3"."""
    if set(dims) == {2}:
        return format_count(len(dims), "qubit")
    return f"dimension{'s' * (len(dims) > 1)} {'×'.join(map(str, dims))}"


def format_basis_states(indices: Iterable[int], dims: tuple[int, ...]) -> list[str]:
    """Return one digit for each subsystem of each basis state; the rightmost is subsystem 0."""
    separator = "," * (max(dims) > 10)
    return [separator.join(map(str, np.unravel_index(index, dims[::-1]))) for index in indices]


def render_table_html(
    caption: str, header: Sequence[str], rows: Iterable[Sequence[object]], total: int
) -> str:
    """Return the first `ROWS` of a table that has ``total`` rows, with every cell escaped."""
    from qstkit.templating import render_html

    return render_html(
        __package__, "table", caption=caption, header=header, rows=rows, omitted_count=total - ROWS
    )
