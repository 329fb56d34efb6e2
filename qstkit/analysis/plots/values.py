"""The plain arrays that the plots draw, and their extraction from a fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit.analysis.plots.style import Factor, compute_populations, find_largest_indices
from qstkit.data import Paulis
from qstkit.errors import DataError
from qstkit.kernels import ComputeContext, compute_pauli_table
from qstkit.states import StateModel

if TYPE_CHECKING:
    from qstkit.analysis import Reconstruction

_MAX_PAULI_COUNT = 32
_SEARCH_BUDGET = 2**20  # amplitude products in the search for the largest values

type Vector = NDArray[np.float64]


class StateValues(NamedTuple):
    """The state ``factor @ factor† + floor·I/d``, and the factor of any target."""

    factor: Factor
    floor: float
    dims: tuple[int, ...]
    target: Factor | None


class PauliValues(NamedTuple):
    """Estimates of m Paulis as ``[value, low, high]``, shape (3, m), and the target's values."""

    labels: Sequence[str]
    estimates: Vector
    target: Vector | None


class BlochValues(NamedTuple):
    """The Bloch vector of each qubit, shape (n, 3), and those of any target."""

    vectors: Vector
    target: Vector | None


class ResidualValues(NamedTuple):
    """The residual and the label of each row of the data, and what a row is called."""

    residuals: Vector
    labels: Sequence[str]
    row_name: str


class ConvergenceValues(NamedTuple):
    """The loss at each iteration, and whether the run converged."""

    losses: Vector
    converged: bool


def collect_state_values(fit: Reconstruction, target: StateModel | None) -> StateValues:
    """Return the dense factors of ``fit`` and ``target``."""
    state = fit.state.to_low_rank()
    return StateValues(
        state.factor, state.floor, fit.dims, None if target is None else target.to_low_rank().factor
    )


def collect_pauli_values(fit: Reconstruction, target: StateModel | None) -> PauliValues:
    """Estimate the Paulis that are largest in ``fit`` or in ``target``."""
    _require_qubits(fit.dims)
    states = [fit.state] if target is None else [fit.state, target]
    labels = _find_largest_paulis([state.to_low_rank().factor for state in states], fit.n)
    estimates = np.array([(e.value, e.low, e.high) for e in fit.expectations(labels)]).T
    return PauliValues(
        labels, estimates, None if target is None else target.compute_expectations(labels)
    )


def collect_bloch_values(fit: Reconstruction, target: StateModel | None) -> BlochValues:
    """Return the single-qubit Pauli values of the fitted state and of ``target``."""
    _require_qubits(fit.dims)
    labels = Paulis.from_labels(
        "I" * (fit.n - 1 - qubit) + letter + "I" * qubit
        for qubit in range(fit.n)
        for letter in "XYZ"
    )
    vectors = fit.state.compute_expectations(labels).reshape(-1, 3)
    return BlochValues(
        vectors, None if target is None else target.compute_expectations(labels).reshape(-1, 3)
    )


def collect_residual_values(fit: Reconstruction, target: StateModel | None) -> ResidualValues:
    """Return the residuals of ``fit``."""
    return ResidualValues(fit.residuals(), fit._data.list_row_labels(), fit._data.row_name)


def collect_convergence_values(fit: Reconstruction, target: StateModel | None) -> ConvergenceValues:
    """Return the history of ``fit``."""
    return ConvergenceValues(np.asarray(fit.history, float), fit.converged)


def _require_qubits(dims: tuple[int, ...]) -> None:
    if set(dims) != {2}:
        raise DataError(f"this kind of plot needs qubits, but the dimensions are {dims}")


def _find_largest_paulis(factors: list[Factor], n: int) -> Paulis:
    """Search all Paulis of a small state, or else those whose X mask connects populated states."""
    weights = sum(map(compute_populations, factors), np.zeros(2**n))
    row_count = max(4, _SEARCH_BUDGET // max(factor.size for factor in factors))
    x_masks = np.union1d(find_largest_indices(weights, row_count) ^ weights.argmax(), [0])
    tables = [abs(compute_pauli_table(factor, ComputeContext(), x_masks)) for factor in factors]
    magnitudes = np.max(tables, axis=0).ravel()
    row, z = np.divmod(1 + find_largest_indices(magnitudes[1:], _MAX_PAULI_COUNT), 2**n)
    return Paulis.from_labels(sorted(Paulis(n, x_masks[row], z)))
