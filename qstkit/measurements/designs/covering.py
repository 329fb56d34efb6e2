"""Settings that cover every small subsystem, or a list of observables."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import find_distinct_rows
from qstkit.data.design import Design
from qstkit.data.pauli_terms import ObservableLike, PauliTerms, list_observables
from qstkit.errors import DataError
from qstkit.kernels.pauli_codes import Z
from qstkit.validation import require_memory, validate_integer, validate_packed_qubit_count

_MAX_SUBSYSTEM_SIZE, _MAX_SUBSYSTEMS = 6, 5 * 10**6
# The determinants that the search for one block may evaluate.
_SEARCH_WORKLOAD = 2**16


def design_subsystem_settings(n: int, subsystem_size: int) -> Design:
    """Return settings that are complete on every subsystem of ``subsystem_size`` qubits.

    Their number grows with the logarithm of ``n``: all pairs of 156 qubits take 33.

    Args:
        n: The number of qubits.
        subsystem_size: The qubits in a subsystem, at most 6.

    Returns:
        The design, whose rows are distinct.

    Raises:
        DataError: If an argument is out of range, or there are over five million subsystems.
    """
    n = validate_packed_qubit_count(n)
    size = validate_integer("subsystem_size", subsystem_size, 1, min(n, _MAX_SUBSYSTEM_SIZE))
    if size > 2 and math.comb(n, size) > _MAX_SUBSYSTEMS:
        raise DataError(
            f"n={n} and subsystem_size={size} give {math.comb(n, size):,} subsystems, but the "
            f"limit is {_MAX_SUBSYSTEMS:,}; use random_settings"
        )
    # A block gives each qubit a vector v of GF(3)ᵏ, and has the row v·u for every u. It is complete
    # on the subsystems whose vectors are independent.
    vectors = np.array(list(itertools.product(range(3), repeat=size)))
    points = vectors[[row[row > 0][:1].tolist() == [1] for row in vectors]]
    if size <= 2:  # any two qubits differ in a digit of their indices in base 4
        digit_count = 1 if size == 1 else ((n - 1).bit_length() + 1) // 2
        blocks = [np.arange(n) // 4**digit % len(points) for digit in range(digit_count)]
    else:
        blocks = _search_blocks(n, points)
    rows = np.vstack([1 + vectors @ points[block].T % 3 for block in blocks]).astype(np.uint8)
    return Design(rows[find_distinct_rows(rows)[0]], purpose="subsystems")


def _search_blocks(n: int, points: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    """Return each qubit's index in ``points`` for blocks that leave no subsystem uncovered."""
    rng, size, blocks = np.random.default_rng(0), points.shape[1], []
    subsets = np.fromiter(itertools.combinations(range(n), size), (np.int16, size))
    matrices = points.astype(np.float32)
    while len(subsets):
        trial_count = int(np.clip(_SEARCH_WORKLOAD // len(subsets), 1, 1024))
        trials = rng.permuted(np.arange(trial_count * n).reshape(-1, n) % len(points), axis=1)
        trials[1::2] = rng.integers(len(points), size=trials[1::2].shape)
        is_singular = np.linalg.det(matrices[trials[:, subsets]]).round() % 3 == 0
        best = is_singular.sum(axis=1).argmin()
        blocks.append(trials[best])
        subsets = subsets[is_singular[best]]
    return blocks


def design_observable_settings(
    observables: ObservableLike | Iterable[ObservableLike], setting_count: int | None = None
) -> Design:
    """Return settings that measure every term of some observables, with a low total variance.

    Each row takes the compatible terms whose variance ``coefficient²/rows`` it reduces most.

    Args:
        observables: Pauli labels, dicts of coefficients by label, or Qiskit's Pauli operators.
        setting_count: The number of rows, which may repeat. None gives just enough to measure
            each term once.

    Returns:
        The design.

    Raises:
        DataError: If an observable is invalid, or ``setting_count`` rows cannot cover the terms.
    """
    terms = PauliTerms.from_observables(list_observables(observables), None)
    count = 1 if setting_count is None else validate_integer("setting_count", setting_count)
    first, index = find_distinct_rows(terms.codes)
    codes, squares = terms.codes[first], np.bincount(index, terms.coefficients**2)
    require_memory(4 * count * codes.shape[1], f"{count:,} settings", "reduce setting_count")
    weights, hits = np.count_nonzero(codes, axis=1), np.zeros(len(codes))
    rows: list[NDArray[np.uint8]] = []
    while len(rows) < count or not hits.all():
        gains = np.where(hits, squares / np.maximum(hits * (hits + 1), 1), np.inf)
        row, measured = _fill_row(codes, np.lexsort((-weights, -gains)))
        hits[measured] += 1
        rows.append(row)
    if setting_count is not None and len(rows) > count:
        raise DataError(
            f"setting_count must be at least {len(rows)} to measure every term of the "
            f"observables, got {count}"
        )
    return Design(np.array(rows), purpose="observables")


def _fill_row(
    codes: NDArray[np.uint8], order: NDArray[np.intp]
) -> tuple[NDArray[np.uint8], NDArray[np.intp]]:
    """Merge compatible terms in ``order`` into one setting; return it and those terms."""
    row, position = np.zeros(codes.shape[1], np.uint8), 0
    while position < len(order) and not row.all():
        term = codes[order[position]]
        if (added := np.flatnonzero(term * (row == 0))).size:
            row[added] = term[added]
            letters = codes[order[:, None], added]
            order = order[((letters == 0) | (letters == row[added])).all(axis=1)]
        position += 1
    return np.where(row, row, np.uint8(Z)), order
