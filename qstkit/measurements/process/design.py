"""The pairs of an input and a setting that a run measures."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from qstkit.data.process.input_states import InputAlphabet
from qstkit.data.process.rows import parse_row_labels
from qstkit.errors import DataError
from qstkit.validation import require_memory, validate_integer

type Codes = NDArray[np.uint8]

ALPHABET = InputAlphabet.from_preparations(None)
_LETTERS_BY_COUNT = {4: np.array([0, 1, 2, 4], np.uint8), 6: np.arange(6, dtype=np.uint8)}
# Above this many rows of complete data, the default is a subset with this many rows.
_MAX_DEFAULT_COMPLETE_ROWS, _DEFAULT_SUBSET_ROWS = 50_000, 3000


def _split_digits(keys: NDArray[np.integer], base: int, count: int) -> NDArray[np.integer]:
    return keys[:, None] // base ** np.arange(count) % base


def design_pairs(
    input_count: int,
    n: int,
    inputs: int | None,
    pairs: int | str | Iterable[str] | None,
    rng: np.random.Generator,
) -> tuple[Codes, Codes]:
    """Return the letters ``[row, input qubit]`` and the settings ``[row, output qubit]``.

    ``inputs`` and ``pairs`` are the arguments of `qstkit.measure_process`.

    Raises:
        DataError: If one of them is invalid.
    """
    if inputs not in (None, *_LETTERS_BY_COUNT):
        raise DataError(f"inputs must be 4 or 6 states for each qubit, got {inputs!r:.60}")
    is_all = isinstance(pairs, str) and pairs.lower() == "all"
    if isinstance(pairs, Iterable) and not is_all:
        letters, settings = parse_row_labels([pairs] if isinstance(pairs, str) else pairs, ALPHABET)
        if (letters.shape[1], settings.n) != (input_count, n):
            raise DataError(
                f"each of pairs must have {input_count} input letters and {n} of X, Y, Z, got "
                f"{letters.shape[1]} and {settings.n}"
            )
        return letters, settings.to_codes()
    if pairs is None and (inputs or 4) ** input_count * 3**n > _MAX_DEFAULT_COMPLETE_ROWS:
        pairs = _DEFAULT_SUBSET_ROWS
    is_subset = pairs is not None and not is_all
    # The linear estimate from a subset has a far lower variance with six inputs.
    alphabet = _LETTERS_BY_COUNT[inputs or (6 if is_subset else 4)]
    total = len(alphabet) ** input_count * 3**n
    count = validate_integer("pairs", pairs, 1, total) if is_subset else total
    require_memory(200 * count << n, f"{count:,} pairs", "pass a smaller number as pairs")
    keys = np.sort(rng.choice(total, count, replace=False)) if is_subset else np.arange(total)
    letters = alphabet[_split_digits(keys // 3**n, len(alphabet), input_count)]
    return letters, (1 + _split_digits(keys % 3**n, 3, n)).astype(np.uint8)


def design_reference(letters: Codes, n: int) -> tuple[Codes, Codes]:
    """Return the rows of the reference, in which all qubits have one letter and one basis.

    Its error is common to all rows of the run, so its own rows repeat until they add about a third
    to the variance of a fidelity.
    """
    used = np.unique(letters)
    repeat_count = max(round(len(letters) ** 0.75 / (1.6 * len(used))), 1)
    rows = np.arange(3 * len(used)).repeat(repeat_count)[:, None].repeat(n, axis=1)
    return used[rows // 3], (1 + rows % 3).astype(np.uint8)
