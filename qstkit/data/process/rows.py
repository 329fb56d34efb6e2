"""Parsing, validating and adding up the rows of `ProcessCounts`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.data.passes import Passes
from qstkit.data.paulis import Paulis
from qstkit.data.process.input_states import MAX_PROCESS_QUBITS, InputAlphabet
from qstkit.errors import DataError
from qstkit.validation import validate_integer

if TYPE_CHECKING:
    from qstkit.data.process.counts import ProcessCounts

# Unknown trials are taken as this multiple of the largest total, at which the counts are Poisson.
_UNKNOWN_TRIALS_FACTOR = 100


def count_grid_rows(used_letters: NDArray[np.bool_], output_count: int) -> int:
    """Return the number of rows of complete data with ``used_letters[qubit, letter]``."""
    return math.prod(used_letters.sum(axis=1).tolist()) * 3**output_count


def parse_row_labels(
    labels: Iterable[str], alphabet: InputAlphabet
) -> tuple[NDArray[np.uint8], Paulis]:
    """Return the inputs ``[row, qubit]`` and the settings of labels such as ``"0+|XZ"``."""
    inputs, settings = [], []
    for label in labels:
        if not isinstance(label, str) or len(parts := label.replace(" ", "").split("|")) != 2:
            raise DataError(f"a row's label must be 'INPUT|SETTING', as '0+|XZ', got {label!r}")
        inputs.append(parts[0])
        settings.append(parts[1])
    if not inputs:
        raise DataError("the counts are empty: there is no row")
    for name, first in ("input", inputs[0]), ("output", settings[0]):
        validate_integer(f"the number of {name} qubits", len(first), 1, MAX_PROCESS_QUBITS)
    return alphabet.parse_labels(inputs), Paulis.from_labels(settings, settings=True)


def convert_to_array(array: ArrayLike) -> NDArray[Any]:
    """Return counts as an array of real numbers."""
    try:
        return np.asarray(array).astype(float, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise DataError(f"counts must form a rectangular array of real numbers: {error}") from None


def validate_rows[T: ProcessCounts](data: T) -> T:
    """Return ``data`` with valid counts, no empty row, and repeated rows added up."""
    table, shape = data.table, (len(data), 2**data.n)
    if table.shape != shape:
        raise DataError(f"the counts must have shape {shape}, got {table.shape}")
    if not (table.min() >= 0 and table.max() < np.inf):
        row, outcome = np.argwhere(~((table >= 0) & (table < np.inf)))[0]
        raise DataError(
            f"the count of '{outcome:0{data.n}b}' in row {data.list_row_labels()[row]!r} must be "
            f"a finite, non-negative number, got {table[row, outcome]}"
        )
    if not table.any():
        raise DataError("the counts are empty: no row has a shot")
    data = merge_repeated_rows(data if data.attempts.all() else data.take(data.attempts > 0))
    integers = data.table.clip(max=2**31 - 1).astype(np.int32)
    return replace(data, table=integers) if np.array_equal(integers, data.table) else data


def merge_repeated_rows[T: ProcessCounts](data: T) -> T:
    """Add up the rows with equal labels, at the index of the first."""
    _, first, inverse = np.unique(data.row_keys, return_index=True, return_inverse=True)
    if len(first) == len(data):
        return data
    from scipy.sparse import csr_array

    index = np.argsort(np.argsort(first))[inverse]
    sums = csr_array((np.ones(len(data), np.int64), (index, np.arange(len(data)))))
    return replace(
        data.take(np.sort(first)),
        table=sums @ data.table,
        trials=None if data.trials is None else sums @ data.trials,
        passes=data.passes and Passes(data.n, sums @ data.passes.table),
    )


def create_passes(
    data: ProcessCounts, entries: tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]
) -> Passes:
    """Return the passes of ``data``, given the row, pass, outcome and count of each entry."""
    from scipy.sparse import csr_array

    index, passes, outcomes, counts = entries
    shape = len(data), int(passes.max()) + 1 << data.n
    return Passes(data.n, csr_array((counts * 1.0, (index, passes << data.n | outcomes)), shape))


def validate_trials(data: ProcessCounts, trials: ArrayLike | None) -> NDArray[np.float64]:
    """Return the attempts behind each row; see `ProcessCounts.with_loss`."""
    if trials is None:
        return np.full(len(data), np.ceil(_UNKNOWN_TRIALS_FACTOR * data.shots.max()))
    try:
        totals = np.broadcast_to(np.asarray(trials, float), len(data)).copy()
    except (TypeError, ValueError):
        raise DataError(
            f"trials must be one number or have shape ({len(data)},), got {trials!r:.60}"
        ) from None
    is_valid = (totals >= data.shots * (1 - 1e-12)) & (totals > 0) & (totals < np.inf)
    for row in np.flatnonzero(~is_valid)[:1]:
        raise DataError(
            f"trials must be finite and at least the {data.shots[row]:.12g} counts of row "
            f"{data.list_row_labels()[row]!r}, got {totals[row]:.12g}"
        )
    return totals


def concatenate_rows[T: ProcessCounts](parts: Sequence[T]) -> T:
    """Return the rows of all ``parts``, with the metadata of the first."""
    first, passes = parts[0], None
    if all(part.passes and len(part.passes) == len(first.passes or ()) for part in parts):
        from scipy.sparse import vstack

        passes = Passes(
            first.n, vstack([part.passes.table for part in parts if part.passes], "csr")
        )
    joined = replace(
        first,
        inputs=np.concatenate([part.inputs for part in parts]),
        settings=Paulis.concatenate([part.settings for part in parts]),
        table=np.concatenate([part.table for part in parts]),
        trials=None if first.trials is None else np.concatenate([p.attempts for p in parts]),
        passes=passes,
    )
    return merge_repeated_rows(joined)


def pool_runs[T: ProcessCounts](first: T, second: T) -> T:
    """Return the sum of two runs on the same process, with their calibrations pooled.

    Raises:
        DataError: If they differ in their qubits, letters, circuits or models.
    """
    if first.describe_layout() != second.describe_layout():
        raise DataError(f"cannot add {first.describe_layout()} and {second.describe_layout()}")
    if not (first.has_known_trials and second.has_known_trials):
        raise DataError("cannot add runs with unknown trials; add them first, then call with_loss")
    for name in "alphabet", "prepared_vectors", "input_qubits", "reference_qubits":
        a, b = (getattr(run, name) for run in (first, second))
        if not np.array_equal(getattr(a, "vectors", a), getattr(b, "vectors", b)):
            raise DataError(f"cannot add runs that differ in {name}")
    metadata = {"origin": first.origin.merge_with(second.origin), "passes": None}
    for name, merge in ("readout", lambda a, b: a.merge_with(b)), ("reference", pool_runs):
        a, b = getattr(first, name), getattr(second, name)
        metadata[name] = merge(a, b) if a and b and a is not b else a or b
    return replace(concatenate_rows([first, second]), **metadata)  # type: ignore[arg-type]
