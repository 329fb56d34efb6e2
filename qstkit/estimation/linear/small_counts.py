"""The sum of an observable's terms over complete counts of up to three qubits, in one kernel."""

import functools

import numpy as np
from numpy.typing import NDArray

from qstkit import kernels
from qstkit.data import Counts
from qstkit.data.readout_models import ReadoutModel
from qstkit.estimation.linear.passes import PassSpread
from qstkit.estimation.linear.term_sums import PSEUDO_SHOTS, Noise
from qstkit.estimation.observables import Observable
from qstkit.kernels.small_systems import select_statistics_kernels


def sum_small_counts(
    counts: Counts, readout: ReadoutModel, observable: Observable
) -> tuple[float, Noise]:
    """Return what `CountsPauliSums.sum_measured_terms` does for counts of any size."""
    table = np.array(counts.rows(), float, order="C")
    terms, calibration = np.empty((4, *table.shape)), 0.0
    total, variance, third = select_statistics_kernels().sum_pauli_terms(
        np.ascontiguousarray(observable.to_traceless_matrix()),
        _list_pauli_matrices(table.shape[1]),
        counts.row_keys,
        table,
        counts.shots,
        _tabulate_parities(readout),
        PSEUDO_SHOTS
        / max(1, int(np.count_nonzero(observable.find_compatible_settings(counts.settings)))),
        terms,
    )
    if readout.shots is not None:
        calibration = readout.compute_variance(readout.compute_sensitivity(*terms[:2]))
    if counts.passes:
        spread = PassSpread(counts.passes)
        spread.add_settings(None, terms[2], terms[3, :, 0])
        variance *= spread.compute_variance_scale()
    return total, Noise(variance, calibration, third)


@functools.cache
def _list_pauli_matrices(d: int) -> NDArray[np.complex128]:
    tables = d * np.eye(d * d).reshape(-1, d, d)
    return np.array([kernels.convert_pauli_table_to_matrix(table) for table in tables])


@functools.lru_cache(maxsize=16)
def _tabulate_parities(readout: ReadoutModel) -> NDArray[np.float64]:
    return np.ascontiguousarray(readout.compute_parities(np.eye(2**readout.n)))
