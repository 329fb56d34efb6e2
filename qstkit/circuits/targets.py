"""Conversion of target states to factors."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.errors import DataError
from qstkit.states import StateModel

if TYPE_CHECKING:
    from qiskit import QuantumCircuit
    from qiskit.quantum_info import DensityMatrix, StabilizerState, Statevector

#: A circuit, a Qiskit state, a vector, a density matrix, or the state of a fit.
type Target = (
    QuantumCircuit | Statevector | DensityMatrix | StabilizerState | ArrayLike | StateModel
)

# Rounding the entries to two or three decimals changes the norm by up to about this much.
_ROUNDING_TOLERANCE = 0.02


def convert_to_factor(
    target: Target, n: int | None = None, qubits: Iterable[int] | None = None
) -> NDArray[np.complex128]:
    """Return F, shape (2ⁿ, rank), where F F† is the target's state and has trace 1.

    Bit q of a row index is qubit q, and a pure state has one column.

    Args:
        target: A circuit, a Qiskit state, a vector or a density matrix. A circuit's final
            measurements are dropped; other measurements, resets and feed-forward act exactly.
            A gate other than a standard one acts as its definition.
        n: The number of qubits that the state must have.
        qubits: The indices of the circuit's qubits that hold the state, in order. The default
            is all of them or, for a transpiled circuit, its final layout. They are ignored if they
            are out of range for a circuit that has exactly ``len(qubits)`` output qubits.

    Returns:
        F, in double precision.

    Raises:
        DataError: If ``target`` is not a normalized state of ``n`` qubits.
    """
    if any(base.__module__.startswith("qiskit") for base in type(target).__mro__):
        from qiskit import QuantumCircuit
        from qiskit.quantum_info import StabilizerState

        if isinstance(target, StabilizerState):
            target, qubits = target.clifford.to_circuit(), None
        if isinstance(target, QuantumCircuit):
            return _compute_circuit_factor(target, n, qubits)
    array = _convert_to_array(target)
    d = len(array)
    if array.shape not in ((d,), (d, d)) or d < 2 or d & (d - 1):
        _raise_shape_error(array, "2ⁿ" if n is None else f"{2**n}, for {n} qubits")
    require_qubit_count(d.bit_length() - 1, n)
    return _factorize_array(array)


def convert_array_to_factor(target: Target, dims: tuple[int, ...]) -> NDArray[np.complex128]:
    """Return `convert_to_factor` of a vector or a density matrix on subsystems of any ``dims``."""
    array, d = _convert_to_array(target), math.prod(dims)
    if array.shape not in ((d,), (d, d)):
        _raise_shape_error(array, f"{d}, for dimensions {dims}")
    return _factorize_array(array)


def _compute_circuit_factor(
    circuit: QuantumCircuit, n: int | None, qubits: Iterable[int] | None
) -> NDArray[np.complex128]:
    from qstkit.circuits.preparation import Preparation

    return Preparation.from_circuit(circuit, select_target_qubits(circuit, n, qubits)).factor


def select_target_qubits(
    circuit: QuantumCircuit, n: int | None, qubits: Iterable[int] | None
) -> tuple[int, ...]:
    """Return the ``n`` qubits of ``circuit`` that hold a target; see `convert_to_factor`."""
    from qstkit.data.origin import get_output_qubits

    output_qubits = get_output_qubits(circuit)
    indices = output_qubits if qubits is None else tuple(qubits)
    if len(indices) == len(output_qubits) and max(indices, default=0) >= circuit.num_qubits:
        indices = output_qubits
    if n is not None and max(indices, default=0) >= circuit.num_qubits:
        require_qubit_count(len(output_qubits), n)
    require_qubit_count(len(indices), n)
    return indices


def require_qubit_count(qubit_count: int, n: int | None) -> None:
    """Raise a `DataError` if a target of ``qubit_count`` qubits does not have ``n``."""
    if n is not None and qubit_count != n:
        raise DataError(f"the target is a state of {qubit_count} qubits, but the data are for {n}")


def _convert_to_array(target: Target) -> NDArray[np.complex128]:
    """Return ``target`` as a complex array; a single row or column becomes a vector."""
    if isinstance(target, StateModel):
        state = target.to_low_rank()
        target = state.factor if state.rank == 1 and not state.floor else state.to_matrix()
    try:
        array = np.asarray(target, complex)
    except (TypeError, ValueError):
        array = np.zeros((), complex)
    if not array.ndim:
        raise DataError(
            f"the target must be a circuit, a Qiskit state or an array, got {target!r:.60}"
        )
    return array.ravel() if array.ndim == 2 and 1 in array.shape else array


def _raise_shape_error(array: NDArray[np.complex128], expected_size: str) -> NoReturn:
    raise DataError(
        f"the target must be a vector or a square matrix of size {expected_size}, "
        f"got shape {array.shape}"
    )


def _factorize_array(array: NDArray[np.complex128]) -> NDArray[np.complex128]:
    if not math.isfinite(norm := math.sqrt(np.vdot(array, array).real)):
        raise DataError("the target's entries must be finite numbers")
    if array.ndim == 2:
        return _factorize_density_matrix(array)
    if abs(norm - 1) > _ROUNDING_TOLERANCE:
        raise DataError(f"the target vector must have norm 1, got {norm:.6g}")
    return (array / norm)[:, None]


def _factorize_density_matrix(matrix: NDArray[np.complex128]) -> NDArray[np.complex128]:
    if (deviation := np.abs(matrix - matrix.conj().T).max()) > _ROUNDING_TOLERANCE / 10:
        raise DataError(
            f"the target matrix must be Hermitian, but differs from its adjoint by {deviation:.3g}"
        )
    if abs((trace := np.trace(matrix).real) - 1) > _ROUNDING_TOLERANCE:
        raise DataError(f"the target matrix must have trace 1, got {trace:.6g}")
    column = matrix[:, [matrix.diagonal().real.argmax()]]
    column = column / np.linalg.norm(column)
    if np.abs(matrix - trace * column @ column.conj().T).max() < 1e-12:
        return column
    values, vectors = np.linalg.eigh((matrix + matrix.conj().T) / 2)
    if values[0] < -_ROUNDING_TOLERANCE:
        raise DataError(f"the target matrix must be positive, but has eigenvalue {values[0]:.3g}")
    # Rounding perturbs zero eigenvalues symmetrically, so the most negative one sets the cutoff.
    kept_indices = np.flatnonzero(values > min(max(1e-13, -2 * values[0]), values[-1] / 2))[::-1]
    return np.ascontiguousarray(
        vectors[:, kept_indices] * np.sqrt(values[kept_indices] / values[kept_indices].sum())
    )
