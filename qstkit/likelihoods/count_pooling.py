"""Statistics of `Counts` that combine their settings: pooled Pauli values and missing settings."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Counts, Expectations, Paulis
from qstkit.likelihoods.process_group import ProcessGroup
from qstkit.measurements.designs.settings import all_settings


def pool_pauli_values(values: Expectations, group: ProcessGroup) -> Expectations:
    """Return this rank's range of X masks of the ranks' ``values``, averaged by their shots."""
    if group.size == 1:
        return values
    assert values.shots is not None
    d, keys = 2**values.n, values.paulis.keys
    bounds = d * np.arange(group.size + 1) // group.size * d
    start, stop = bounds[group.rank : group.rank + 2]
    splits = np.searchsorted(keys, bounds[1:-1])
    columns = (np.split(c, splits) for c in (keys, values.shots, values.shots * values.values))
    sums = np.zeros((2, stop - start))
    for received_keys, *terms in group.alltoall(list(zip(*columns, strict=True))):
        sums[:, received_keys - start] += terms
    measured = np.flatnonzero(sums[0])
    paulis = Paulis.from_keys(values.n, measured + start)
    return Expectations(paulis, sums[1, measured] / sums[0, measured])


def pool_complete_values(values: Expectations, group: ProcessGroup) -> Expectations:
    """Return all Pauli values of complete counts, given the ``values`` of each rank's settings."""
    assert values.shots is not None
    squares = values.values**2
    if values.errors is not None:
        squares = squares + values.errors**2 * np.maximum(values.shots - 1, 1)
    sums = np.zeros((3, 4**values.n))
    sums[:, values.paulis.keys] = values.shots, values.shots * values.values, values.shots * squares
    shots, totals, squares = group.sum_array(sums)[:, 1:]
    means, errors = totals / shots, None
    if values.errors is not None:
        errors = np.sqrt(np.maximum(squares / shots - means**2, 0) / np.maximum(shots - 1, 1))
    return Expectations(Paulis.from_keys(values.n, np.arange(1, 4**values.n)), means, shots, errors)


def gather_setting_totals(counts: Counts, group: ProcessGroup) -> tuple[Counts, int]:
    """Return the settings of all ranks with every shot in outcome 0, and this rank's first row."""
    from scipy.sparse import csr_array

    settings, shots = zip(*group.allgather((counts.settings, counts.shots)), strict=True)
    totals = np.concatenate(shots)
    indices = np.zeros(len(totals), int), np.arange(len(totals) + 1)
    table = csr_array((totals, *indices), shape=(len(totals), 2**counts.n))
    outline = Counts(Paulis.concatenate(settings), table, counts.readout, counts.origin)
    return replace(outline, passes=counts.passes), sum(map(len, shots[: group.rank]))


def count_measured_paulis(n: int, setting_count: int) -> int:
    """Return the expected number of Paulis that distinct random settings on n qubits measure."""
    weights = np.arange(1, n + 1)
    pauli_counts = np.array([math.comb(n, weight) for weight in weights]) * 3.0**weights
    # Of the 3ⁿ settings, 3ⁿ⁻ʷ measure a Pauli of weight w.
    probabilities = np.minimum(3.0**-weights / (1 - (setting_count - 1) / 2 / 3**n), 1 - 1e-12)
    measured = pauli_counts * -np.expm1(setting_count * np.log1p(-probabilities))
    return round(measured[:-1].sum()) + setting_count


def list_missing_settings(n: int, measured_keys: NDArray[np.integer], max_count: int) -> Paulis:
    """Return the first ``max_count`` settings whose keys are not among ``measured_keys``."""
    settings = all_settings(n)
    return settings[np.flatnonzero(~np.isin(settings.keys, measured_keys))[:max_count]]
