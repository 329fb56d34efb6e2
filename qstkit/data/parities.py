"""The Pauli values that counts measure.

A setting measures 2ⁿ Paulis at once: for each mask of qubits, the setting's letters there and I
elsewhere. The value is the mean parity of those bits. Arrays here are ``[setting, mask]``.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qstkit.data.expectations import Expectations
from qstkit.data.paulis import Paulis
from qstkit.data.readout_models import PerQubitReadoutModel, ReadoutModel
from qstkit.data.sharding import Index
from qstkit.data.shot_matching import SettingIndex
from qstkit.data.shot_parities import ParityReader, ParityUses
from qstkit.errors import DataError
from qstkit.kernels import Array, apply_per_qubit, get_namespace, to_host
from qstkit.validation import require_memory

if TYPE_CHECKING:
    from qstkit.data.counts import Counts

# Above this many qubits, the stated errors of Pauli values take correlated readout errors as
# independent, which overstates them a little. Intervals use the counts, and are not affected.
_DENSE_SQUARES_QUBITS = 10
# Above this many qubits, named Paulis are read from the shots and not from tables of 2ⁿ.
_MAX_TRANSFORMED_QUBITS = 16


def get_readout_model(counts: Counts) -> ReadoutModel:
    """Return the readout model of some counts; without a calibration, the error-free one."""
    if counts.readout is None:
        return _create_ideal_model(counts.n)
    return counts.readout.model


@functools.cache
def _create_ideal_model(n: int) -> ReadoutModel:
    return PerQubitReadoutModel(np.broadcast_to(np.eye(2), (n, 2, 2)))


def _create_square_transform(model: ReadoutModel) -> Callable[[Array], Array]:
    """Return the map from rows of counts to the sums of the shots' squared corrected parities."""
    if model.correlated and model.n <= _DENSE_SQUARES_QUBITS:
        squares = model.compute_parities(np.eye(2**model.n)) ** 2
        return lambda rows: rows @ get_namespace(rows).asarray(squares)
    matrices = PerQubitReadoutModel(model.matrices).parity_matrices ** 2
    return lambda rows: apply_per_qubit(rows, matrices)


def compute_frequencies(counts: Counts, rows: Index) -> Array:
    """Return the relative frequencies of some settings' outcomes."""
    return counts.rows(rows) / counts.xp.asarray(counts.shots[rows, None])


def compute_measured_pauli_keys(settings: Paulis, xp: ModuleType = np) -> Array:
    """Return the key of each Pauli that each setting measures."""
    return xp.asarray(settings.keys)[:, None] & (xp.arange(2**settings.n) * (2**settings.n + 1))


def create_pooled_shot_lookup(counts: Counts) -> Callable[[Index], Array]:
    """Return a function that gives, for some settings, each Pauli's shots over all settings."""
    d, settings, xp = 2**counts.n, counts.settings, counts.xp
    if _should_tabulate(counts):
        table = xp.zeros(d * d)
        for rows in counts.iterate_blocks():
            xp.add.at(
                table,
                compute_measured_pauli_keys(settings[rows], xp).ravel(),
                _repeat_shots(counts, rows),
            )
        return lambda rows: table[compute_measured_pauli_keys(settings[rows], xp)]

    def sum_agreeing_shots(rows: Index) -> Array:
        x, z = (xp.asarray(masks[rows, None]) for masks in (settings.x, settings.z))
        agree = ~((x ^ xp.asarray(settings.x)) | (z ^ xp.asarray(settings.z))) & (d - 1)
        cells = (xp.arange(len(x))[:, None] * d + agree).ravel()
        shots = xp.tile(xp.asarray(counts.shots), len(x))
        exact = xp.bincount(cells, shots, len(x) * d).reshape(-1, d)
        # A setting counts for every mask within the qubits on which it agrees.
        return apply_per_qubit(exact, np.broadcast_to([[1, 1], [0, 1]], (counts.n, 2, 2)))

    return sum_agreeing_shots


def _repeat_shots(counts: Counts, rows: Index) -> Array:
    return counts.xp.asarray(counts.shots[rows]).repeat(2**counts.n)


def _should_tabulate(counts: Counts) -> bool:
    """Return True if a table of all 4ⁿ Paulis is cheaper than a search among the measured ones."""
    return 2**counts.n <= 8 * len(counts)


def compute_expectations(
    counts: Counts, paulis: Iterable[str] | None = None, *, by_shots: bool = True
) -> Expectations:
    """Return the values of some Paulis, or of all that the counts measure.

    Args:
        counts: The counts.
        paulis: The Paulis to evaluate; each must be measured by some setting.
        by_shots: Whether settings are weighted by their shots. If not, each has weight 1, and the
            result's ``shots`` are those weights' sums.
    """
    n, xp = counts.n, counts.xp
    if paulis is None:
        keys = _list_measured_keys(counts)
    else:
        requested = Paulis.from_labels(paulis)
        if requested.n != n:
            raise DataError(
                f"Pauli {requested[0]!r} has {requested.n} letters, but there are {n} qubits"
            )
        keys = np.unique(requested.keys)
        if n > _MAX_TRANSFORMED_QUBITS and by_shots and keys.any():
            return _compute_from_shots(counts, Paulis.from_keys(n, keys[keys > 0]))
    is_tabulated = _should_tabulate(counts)
    bins = 4**n if is_tabulated else len(keys) + 1
    model, sums = get_readout_model(counts), xp.zeros((4, bins))
    sum_squares = _create_square_transform(model)
    known = xp.asarray(keys)
    for rows in counts.iterate_blocks():
        index = compute_measured_pauli_keys(counts.settings[rows], xp).ravel()
        index = index if is_tabulated else find_sorted_indices(known, index)
        observed = (
            counts.rows(rows).astype(float) if by_shots else compute_frequencies(counts, rows)
        )
        xp.add.at(sums[0], index, _repeat_shots(counts, rows))
        xp.add.at(sums[1], index, model.compute_parities(observed).ravel())
        if counts.readout is not None:
            xp.add.at(sums[2], index, sum_squares(observed).ravel())
        if not by_shots:
            xp.add.at(sums[3], index, 1.0)
    first = int(keys[0] == 0)
    measured = Paulis.from_keys(n, keys[first:])
    sums = sums[:, known[first:]] if is_tabulated else sums[:, first:-1]
    shots, values, squares, setting_counts = to_host(sums)
    if not len(measured):
        raise DataError("the expectation values are empty: the identity is always 1")
    weight = shots if by_shots else setting_counts
    return _create_expectations(counts, measured, shots, weight, values, squares)


def _compute_from_shots(counts: Counts, paulis: Paulis) -> Expectations:
    """Return the values of distinct Paulis, in memory that follows the number of shots."""
    table, codes = counts.to_shot_table(), paulis.to_codes()
    terms, rows = SettingIndex(counts.settings.to_codes()).list_matches(codes)
    uses = ParityUses(codes, terms, rows, np.zeros(len(terms)), np.zeros(len(terms)))
    result = ParityReader(table, get_readout_model(counts)).sum_parities(uses)
    shots, sums, squares = (
        np.bincount(terms, column, len(codes))
        for column in (table.shots[rows], result.sums, result.squares)
    )
    return _create_expectations(counts, paulis, shots, shots, sums, squares)


def _create_expectations(
    counts: Counts, paulis: Paulis, shots: Array, weight: Array, sums: Array, squares: Array
) -> Expectations:
    if not shots.all():
        raise DataError(f"no setting measures the Pauli {paulis[int(shots.argmin())]!r}")
    values, errors = sums / weight, None
    if counts.readout is not None:
        errors = np.sqrt(np.maximum(squares / weight - values**2, 0) / np.maximum(shots - 1, 1))
    return Expectations(paulis, values, weight, errors, counts.origin, counts)


def find_sorted_indices(keys: Array, requested: Array) -> Array:
    """Return the index of each requested key in sorted ``keys``, or ``len(keys)`` if absent."""
    xp = get_namespace(keys)
    index = xp.searchsorted(keys[:-1], requested)
    return xp.where(keys.take(index) == requested, index, len(keys))


def _list_measured_keys(counts: Counts) -> NDArray[np.int64]:
    n, cells, xp = counts.n, len(counts) << counts.n, counts.xp
    require_memory(
        64 * min(cells, 4**n), "listing every Pauli that these counts measure", "name the Paulis"
    )
    if counts.complete:
        return np.arange(4**n)
    if 4**n > 64 * cells:
        keys = np.sort(compute_measured_pauli_keys(counts.settings), axis=None)
        return keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
    seen = xp.zeros(4**n, bool)
    for rows in counts.iterate_blocks():
        seen[compute_measured_pauli_keys(counts.settings[rows], xp)] = True
    return to_host(xp.flatnonzero(seen))
