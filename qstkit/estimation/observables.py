"""Observables as sums ``constant + Σ c_P P`` over the Paulis other than the identity."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit import kernels
from qstkit.arrays import iterate_slices
from qstkit.data import Paulis, parities
from qstkit.data.pauli_terms import PauliTerms
from qstkit.errors import DataError
from qstkit.kernels import ComputeContext
from qstkit.states import LowRankState
from qstkit.validation import require_memory

if TYPE_CHECKING:
    from qiskit.quantum_info import Pauli, SparsePauliOp

#: A label, a dict of coefficients by label, one of Qiskit's Pauli operators, or a matrix.
type ObservableLike = str | Mapping[str, float] | Pauli | SparsePauliOp | ArrayLike


class Observable(Protocol):
    """The coefficients c_P, in the forms that the estimators need."""

    constant: float
    max_coefficient: float  # a bound on every |c_P|

    def compute_expectation(self, state: LowRankState) -> float:
        """Return the expectation value in a state."""

    def to_traceless_matrix(self) -> NDArray[np.complex128]:
        """Return ``Σ c_P P`` on the host, shape (d, d)."""

    def sum_squared_coefficients_by_weight(self) -> NDArray[np.float64]:
        """Return ``Σ c_P²`` for each weight of P from 0 to n."""

    def find_compatible_settings(self, settings: Paulis) -> NDArray[np.bool_]:
        """Return which settings may measure a term."""

    def compute_setting_coefficients(self, settings: Paulis) -> kernels.Array:
        """Return c_P as ``[setting, mask]``, on the device."""

    def compute_pauli_coefficients(self, paulis: Paulis) -> kernels.Array:
        """Return c_P for each Pauli, on the device."""

    def list_x_masks(self) -> NDArray[np.integer]:
        """Return the X masks that may have a term, ascending."""

    def compute_row_coefficients(self, rows: slice) -> kernels.Array:
        """Return c_P as ``[x, z]`` for a range of X masks, on the device."""


class Projector:
    """``FF†`` for a factor F of shape (d, k); for a unit vector, the fidelity to that vector."""

    def __init__(self, vector: NDArray[np.complex128], context: ComputeContext) -> None:
        self._vector, self._context, self._d = vector, context, len(vector)
        self.constant = self.max_coefficient = float(np.vdot(vector, vector).real) / self._d

    @cached_property
    def _factor(self) -> kernels.Array:
        return self._context.as_factor(self._vector)

    def compute_squared_norm(self) -> float:
        """Return the squared Frobenius norm of the traceless part."""
        gram = self._vector.conj().T @ self._vector
        return max(float(np.vdot(gram, gram).real) - self._d * self.constant**2, 0.0)

    @cached_property
    def _row_weights(self) -> NDArray[np.float64]:
        return kernels.to_host(kernels.compute_row_weights(self._context.xp.asarray(self._vector)))

    def compute_expectation(self, state: LowRankState) -> float:
        """See `Observable`."""
        inner = state.factor.conj().T @ self._vector
        return float(np.vdot(inner, inner).real) + state.floor * self.constant

    def to_traceless_matrix(self) -> NDArray[np.complex128]:
        """See `Observable`."""
        matrix = self._vector.dot(self._vector.conj().T)
        matrix.ravel()[:: self._d + 1] -= self.constant
        return matrix

    def sum_squared_coefficients_by_weight(self) -> NDArray[np.float64]:
        """See `Observable`; for many qubits the total is exact and the split is sampled."""
        d, n = self._d, self._d.bit_length() - 1
        weights, max_row_count = self._row_weights, max(16, min(256, 2**22 // d))
        xs = np.flatnonzero(weights)
        fractions = weights[xs]
        if len(xs) > max_row_count:
            # Golden-ratio steps cover the rows evenly, without correlating with their bits.
            points = (np.arange(max_row_count) + 0.5) * 0.6180339887498949 % 1
            xs, repeats = np.unique(np.searchsorted(weights.cumsum(), points), return_counts=True)
            fractions = repeats / max_row_count
        xp, sums = self._context.xp, np.zeros(n + 1)
        bit_counts = xp.asarray(np.bitwise_count(np.arange(d)))
        for rows in iterate_slices(len(xs), 2**18 // d):
            squares = kernels.compute_pauli_table(self._factor, self._context, xs[rows]) ** 2
            squares *= xp.asarray(fractions[rows] / weights[xs[rows]])[:, None]
            weight = bit_counts[xp.asarray(xs[rows, None]) | xp.arange(d)]
            sums += kernels.to_host(xp.bincount(weight.ravel(), squares.ravel(), n + 1))
        sums[0] = 0
        return sums * (self.compute_squared_norm() / d / sums.sum())

    def find_compatible_settings(self, settings: Paulis) -> NDArray[np.bool_]:
        """See `Observable`."""
        return np.ones(len(settings), bool)

    def compute_setting_coefficients(self, settings: Paulis) -> kernels.Array:
        """See `Observable`."""
        return compute_state_parities(self._factor, settings, self._context) / self._d

    def compute_pauli_coefficients(self, paulis: Paulis) -> kernels.Array:
        """See `Observable`."""
        return (
            kernels.PauliListOperator(paulis.x, paulis.z, self._context).predict_values(
                self._factor
            )
            / self._d
        )

    def list_x_masks(self) -> NDArray[np.integer]:
        """See `Observable`."""
        return np.flatnonzero(self._row_weights)

    def compute_row_coefficients(self, rows: slice) -> kernels.Array:
        """See `Observable`."""
        xs = np.arange(rows.start, rows.stop)
        return kernels.compute_pauli_table(self._factor / self._d**0.5, self._context, xs)


def compute_state_parities(
    factor: kernels.Array, settings: Paulis, context: ComputeContext
) -> kernels.Array:
    """Return the Pauli values of UU† as ``[setting, mask]``, with zero for the identity."""
    values = kernels.apply_walsh_hadamard(
        kernels.compute_probabilities(factor, settings.x, settings.z, context=context)
    )
    values[:, 0] = 0
    return values


class PauliSum:
    """Listed Paulis with real coefficients; repeated ones add up."""

    def __init__(
        self, paulis: Paulis, coefficients: NDArray[np.floating], context: ComputeContext
    ) -> None:
        keys, inverse = np.unique(paulis.keys, return_inverse=True)
        summed = np.bincount(inverse, coefficients)
        self.constant = float(summed[keys == 0].sum())
        kept = (keys != 0) & (summed != 0)
        self._keys, self._n, self._context = keys[kept], paulis.n, context
        self._padded = np.append(summed[kept], 0.0)
        self.max_coefficient = float(np.abs(self._padded).max())
        self.bound = float(np.abs(self._padded).sum())

    @cached_property
    def _paulis(self) -> Paulis:
        return Paulis.from_keys(self._n, self._keys)

    def compute_expectation(self, state: LowRankState) -> float:
        """See `Observable`."""
        operator = kernels.PauliListOperator(self._paulis.x, self._paulis.z, self._context)
        values = kernels.to_host(operator.predict_values(state.factor))
        return self.constant + float(values @ self._padded[:-1])

    def to_traceless_matrix(self) -> NDArray[np.complex128]:
        """See `Observable`."""
        table = np.zeros((d := 2**self._n, d))
        table.flat[self._keys] = d * self._padded[:-1]
        return kernels.convert_pauli_table_to_matrix(table)

    def sum_squared_coefficients_by_weight(self) -> NDArray[np.float64]:
        """See `Observable`."""
        return np.bincount(self._paulis.weights, self._padded[:-1] ** 2, self._n + 1).astype(float)

    def find_compatible_settings(self, settings: Paulis) -> NDArray[np.bool_]:
        """See `Observable`."""
        if len(self._keys) > 2**self._n // 4:
            return np.ones(len(settings), bool)
        x, z = self._paulis.x[:, None], self._paulis.z[:, None]
        return (((x ^ settings.x) | (z ^ settings.z)) & (x | z) == 0).any(axis=0)

    def compute_setting_coefficients(self, settings: Paulis) -> kernels.Array:
        """See `Observable`."""
        return self._look_up_coefficients(
            parities.compute_measured_pauli_keys(settings, self._context.xp)
        )

    def _look_up_coefficients(self, keys: kernels.Array) -> kernels.Array:
        sorted_keys, coefficients = self._device_arrays
        return coefficients[parities.find_sorted_indices(sorted_keys, keys)]

    @cached_property
    def _device_arrays(self) -> tuple[kernels.Array, kernels.Array]:
        return self._context.xp.asarray(self._keys), self._context.as_real(self._padded)

    def compute_pauli_coefficients(self, paulis: Paulis) -> kernels.Array:
        """See `Observable`."""
        xp = self._context.xp
        return xp.asarray(self._padded)[
            parities.find_sorted_indices(self._device_arrays[0], xp.asarray(paulis.keys))
        ]

    def list_x_masks(self) -> NDArray[np.integer]:
        """See `Observable`."""
        return np.unique(self._paulis.x)

    def compute_row_coefficients(self, rows: slice) -> kernels.Array:
        """See `Observable`."""
        keys = self._context.xp.arange(rows.start << self._n, rows.stop << self._n)
        return self._look_up_coefficients(keys.reshape(-1, 2**self._n))


def create_entry_observables(
    row: int, column: int, n: int, context: ComputeContext
) -> tuple[PauliSum, PauliSum]:
    """Return the observables for the real and the imaginary part of ``ρ[row, column]``."""
    z = np.arange(2**n)
    paulis = Paulis(n, np.full(2**n, row ^ column), z)
    # ⟨row| i^w X^x Z^z |column⟩ / d
    powers_of_i = np.bitwise_count((row ^ column) & z) + 2 * np.bitwise_count(column & z)
    real, imag = (np.array(part)[powers_of_i % 4] / 2**n for part in ([1, 0, -1, 0], [0, 1, 0, -1]))
    return PauliSum(paulis, real, context), PauliSum(paulis, imag, context)


def list_all_paulis(n: int) -> Paulis:
    """Return the 4ⁿ − 1 Paulis other than the identity, in the order of their keys."""
    require_memory(100 * 4**n, f"the reduced state of {n} qubits", "choose fewer qubits")
    return Paulis.from_keys(n, np.arange(1, 4**n))


def parse_observable(
    observable: ObservableLike, dims: tuple[int, ...]
) -> tuple[Paulis, NDArray[np.float64]]:
    """Return the Paulis of ``observable``, and their real coefficients.

    Raises:
        DataError: If it has another type, complex coefficients, or does not act on ``dims``.
    """
    is_qubits = set(dims) == {2}
    terms = PauliTerms.from_observables([observable], len(dims) if is_qubits else None)
    paulis = Paulis.from_codes(terms.codes)
    if not is_qubits:
        raise DataError(f"Pauli {paulis[0]!r} needs qubits, but the dimensions are {dims}")
    return paulis, terms.coefficients
