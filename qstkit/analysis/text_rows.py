"""The layout of a summary's labelled lines."""

import textwrap
from collections.abc import Iterable

_WIDTH, _LABEL_WIDTH = 96, 17


def format_labelled_rows(rows: Iterable[tuple[str, str]]) -> str:
    """Return each label beside its wrapped line."""
    indent = " " * _LABEL_WIDTH
    return "\n".join(
        textwrap.fill(
            line, _WIDTH, initial_indent=label.ljust(_LABEL_WIDTH), subsequent_indent=indent
        )
        for label, line in rows
    )
