"""Independent replicates of a dataset's linear coordinates, which carry their full covariance."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import find_distinct_rows
from qstkit.data import Counts, Paulis, Readout
from qstkit.data.parities import find_sorted_indices
from qstkit.errors import DataError
from qstkit.estimation.direct.bounds import list_subsystem_paulis
from qstkit.estimation.direct.counts import CountsPauliMeans
from qstkit.estimation.direct.means import Codes
from qstkit.estimation.random_streams import create_data_rng
from qstkit.kernels import to_host
from qstkit.kernels.pauli_codes import LETTERS
from qstkit.likelihoods import FactorLikelihood
from qstkit.states import LowRankState

#: Sign flips of this many replicates resolve p-values down to 2⁻¹⁹.
REPLICATE_COUNT = 20

type Keys = NDArray[np.int64]
type Values = NDArray[np.float64]


@dataclass(frozen=True)
class Coordinates:
    """Linear coordinates y of a state, with ``tr ρσ = constant + Σ weights·y(ρ)·y(σ)``.

    Attributes:
        dims: The dimension of each subsystem.
        keys: Ascending. For qubits they are those of `Paulis`; otherwise ``row·d + column`` of the
            real part of an entry if ``row ≤ column``, and of the imaginary part if not.
        values: Shape (m,).
        shots: The shots behind each value, or ones.
        paulis: If only some Paulis are listed, their codes; the keys are then their indices.
    """

    dims: tuple[int, ...]
    keys: Keys
    values: Values
    shots: Values
    paulis: Codes | None = None

    @property
    def is_pauli(self) -> bool:
        """Whether the coordinates are Pauli values."""
        return set(self.dims) == {2}

    @property
    def constant(self) -> float:
        """The term of ``tr ρσ`` that no coordinate holds."""
        return self.is_pauli / math.prod(self.dims)

    def compute_weights(self, keys: Keys) -> Values:
        """Return the weight of each of ``keys`` in ``tr ρσ``."""
        d = math.prod(self.dims)
        return np.full(len(keys), 1 / d) if self.is_pauli else 2.0 - (keys % (d + 1) == 0)

    def format_labels(self, keys: Keys) -> Sequence[str]:
        """Return the name of each of ``keys``."""
        if self.paulis is not None:
            return [_format_sparse_label(codes) for codes in self.paulis[keys]]
        if self.is_pauli:
            return Paulis.from_keys(len(self.dims), keys)
        entries = zip(*np.divmod(keys, math.prod(self.dims)), strict=True)
        return [f"{'Re' if i <= j else 'Im'} rho[{i}, {j}]" for i, j in entries]

    def select_keys(self, keys: Keys) -> tuple[Values, Values]:
        """Return the values and the shots at ``keys``, with zeros where a key is absent."""
        index = find_sorted_indices(self.keys, keys)
        return np.append(self.values, 0)[index], np.append(self.shots, 0)[index]


@dataclass(frozen=True)
class Replicates:
    """Independent estimates of some coordinates, whose weighted mean is that of all the data.

    Attributes:
        values: ``[replicate, coordinate]``.
        shots: Their weights, zero where a replicate lacks the coordinate.
    """

    values: Values
    shots: Values

    def compute_mean(self) -> Values:
        """Return the estimate from all the data."""
        return (self.values * self.shots).sum(axis=0) / self.shots.sum(axis=0)

    def compute_residuals(self) -> Values:
        """Return R, for which RᵀR is an unbiased estimate of the covariance of the mean."""
        degrees_of_freedom = np.maximum(np.count_nonzero(self.shots, axis=0) - 1, 1)
        scale = np.sqrt(self.shots / (self.shots.sum(axis=0) * degrees_of_freedom))
        return (self.values - self.compute_mean()) * scale


type CoordinateFunction = Callable[[Counts], Coordinates]


def compute_count_coordinates(counts: Counts) -> Coordinates:
    """Return the Pauli values of ``counts``, corrected for any readout calibration."""
    values = counts.expectations()
    assert values.shots is not None
    return Coordinates(counts.dims, values.paulis.keys, values.values, values.shots)


def list_probe_paulis(counts: Counts) -> Codes:
    """Return the Paulis on which wide runs are compared.

    These are all on one qubit or two consecutive ones, and those of a fidelity design.
    """
    n = counts.n
    paulis = [list_subsystem_paulis([qubit, qubit + 1], n) for qubit in range(n - 1)]
    paulis = paulis or [list_subsystem_paulis([0], n)]
    if counts.design is not None and counts.design.sample is not None:
        paulis.append(counts.design.sample.paulis)
    codes = np.vstack(paulis)
    return codes[find_distinct_rows(codes)[0]]


def compute_probe_coordinates(paulis: Codes, counts: Counts) -> Coordinates:
    """Return the corrected values of ``paulis``, in time that follows the number of shots."""
    linear = CountsPauliMeans(counts).estimate_sum(paulis, np.zeros(len(paulis)))
    return Coordinates(counts.dims, np.arange(len(paulis)), linear.means, linear.shots, paulis)


def _format_sparse_label(codes: Codes) -> str:
    return " ".join(f"{LETTERS[codes[qubit]]}{qubit}" for qubit in np.flatnonzero(codes))


def compute_linear_coordinates(likelihood: FactorLikelihood) -> Coordinates:
    """Return the listed Pauli values of the data, or else their linear inversion.

    Raises:
        DataError: If the data have neither.
    """
    dims, d = likelihood.dims, likelihood.d
    if (listed := likelihood.list_pauli_values()) is not None:
        listed = listed.take(np.argsort(listed.paulis.keys))
        keys, values = listed.paulis.keys, listed.values
    elif not (likelihood.complete and likelihood.is_invertible):
        raise DataError(
            f"a comparison needs Pauli data or complete data, got {likelihood.data!r}; add the "
            "missing measurements"
        )
    elif set(dims) == {2}:
        keys, state = (
            np.arange(1, d * d),
            LowRankState.from_matrix(likelihood.estimate_density_matrix()),
        )
        values = state.compute_expectations(Paulis.from_keys(len(dims), keys))
    else:
        matrix = to_host(likelihood.estimate_density_matrix())
        keys, values = np.arange(d * d), (np.triu(matrix.real) + np.tril(matrix.imag, -1)).ravel()
    return Coordinates(dims, keys, values, np.ones(len(keys)))


def split_shots(
    counts: Counts, compute: CoordinateFunction, keys: Keys, rng: np.random.Generator
) -> Replicates:
    """Return the coordinates at ``keys`` from each block of a random split of the shots.

    They are also spread as if each block had its own share of the calibration's shots. Runs with
    the same calibration get the same draws of that noise, which cancel in their difference.
    """
    table = replace(counts, passes=None).take(np.argsort(counts.row_keys)).to_shot_table()
    remaining, fraction = table.weights.astype(np.int64), table.weights % 1 / REPLICATE_COUNT
    values, shots = np.zeros((2, REPLICATE_COUNT, len(keys)))
    for index in range(REPLICATE_COUNT):
        drawn = rng.binomial(remaining, 1 / (REPLICATE_COUNT - index))
        remaining -= drawn
        if (weights := drawn + fraction).any():
            block = Counts.from_shot_table(replace(table, weights=weights, passes=None), False)
            values[index], shots[index] = compute(block.with_readout(counts.readout)).select_keys(
                keys
            )
    if (readout := counts.readout) is not None and readout.shots is not None:
        rng = create_data_rng(readout.matrices)
        values += _sample_centered_noise(
            lambda: compute(counts.with_readout(Readout(readout.model.resample(rng)))), keys
        )
    return Replicates(values, shots)


def simulate_replicates(
    likelihood: FactorLikelihood,
    state: LowRankState,
    variance_scale: float,
    keys: Keys,
    rng: np.random.Generator,
) -> Replicates:
    """Spread the data's coordinates by the noise of data simulated from ``state``."""
    scale = variance_scale**0.5 if likelihood.noise_known else 1.0
    noise = _sample_centered_noise(
        lambda: compute_linear_coordinates(likelihood.simulate_data(state, rng, variance_scale)),
        keys,
    )
    values = compute_linear_coordinates(likelihood).select_keys(keys)[0] + scale * noise
    return Replicates(values, np.ones_like(values))


def _sample_centered_noise(draw: Callable[[], Coordinates], keys: Keys) -> Values:
    samples = np.array([draw().select_keys(keys)[0] for _ in range(REPLICATE_COUNT)])
    return (samples - samples.mean(axis=0)) * REPLICATE_COUNT**0.5
