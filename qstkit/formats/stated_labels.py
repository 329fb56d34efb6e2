"""The labels that the options ``settings`` and ``projectors`` state."""

import itertools
import math
import os
import re
from collections.abc import Iterable

from qstkit import storage
from qstkit.data.projections import POLARISATIONS
from qstkit.errors import DataError
from qstkit.formats.options import Options


def count_factors(size: int, base: int) -> int:
    """Return n if ``size`` is ``base`` to the power n ≥ 1, or else 0."""
    n = round(math.log(max(size, 1), base))
    return n if base**n == size else 0


def resolve_settings(options: Options, row_count: int) -> list[str]:
    """Return the stated settings; three letters stand for all ``row_count`` = 3ⁿ of them."""
    if (stated := options.settings) is None:
        is_complete = count_factors(row_count, 3)
        advice = f"for XX, XY, XZ, YX, …, {options.format_advice(settings='XYZ')}; or "
        raise DataError(
            f"the {row_count:,} settings have no labels, so state their order: "
            f"{advice * bool(is_complete)}pass a list or a file of labels as settings= or "
            "--settings"
        )
    is_order = isinstance(stated, str) and sorted(stated.upper()) == list("XYZ")
    return _resolve_labels("settings", stated, "IXYZ", row_count if is_order else None)


def resolve_projectors(options: Options, row_count: int) -> list[str]:
    """Return the stated projectors of ``row_count`` rows; k letters stand for all kⁿ products."""
    stated = options.projectors
    assert stated is not None
    is_order = isinstance(stated, str) and not stated.upper().strip(POLARISATIONS) and stated[1:]
    labels = _resolve_labels("projectors", stated, POLARISATIONS, row_count if is_order else None)
    if len(labels) != row_count:
        raise DataError(f"projectors lists {len(labels):,} labels for {row_count:,} rows")
    return labels


def _resolve_labels(
    name: str, stated: Iterable[str] | storage.PathLike, alphabet: str, product_count: int | None
) -> list[str]:
    if product_count is not None:
        letters = str(stated).upper()
        if not (n := count_factors(product_count, len(letters))):
            raise DataError(
                f"the order {stated!r} stands for all {len(letters)}ⁿ {name}, which the data do "
                f"not have; list the {name}, separated by commas"
            )
        return list(map("".join, itertools.product(letters, repeat=n)))
    if isinstance(stated, str) and not stated.upper().strip(f"{alphabet}, "):
        stated = stated.replace(",", " ").split()
    elif isinstance(stated, str | os.PathLike):
        with storage.translate_read_errors(stated):
            stated = re.findall(r"\w+", storage.read_text(stated))
    labels = [label.to_label() if hasattr(label, "to_label") else str(label) for label in stated]
    for label in labels or [""]:
        if not label or label.upper().strip(alphabet) or len(label) != len(labels[0]):
            raise DataError(
                f"{name} must be equally long labels of {', '.join(alphabet)}, got {label!r:.40}"
            )
    return list(map(str.upper, labels))
