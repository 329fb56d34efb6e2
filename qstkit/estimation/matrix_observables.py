"""Observables that are given as Hermitian matrices, on subsystems of any dimensions."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError

type Matrix = NDArray[np.complex128]

# Rounding to three digits leaves a matrix this far from Hermitian, relative to its largest entry.
_MAX_ASYMMETRY = 2e-3


def parse_matrix_observable(observable: object, dims: tuple[int, ...]) -> Matrix | None:
    """Return an array, nested list or ``Operator`` as a Hermitian matrix, and None for others.

    Raises:
        DataError: If it is not a Hermitian matrix on ``dims``.
    """
    is_pauli = hasattr(observable, "to_label") or hasattr(observable, "to_list")
    if is_pauli or not (isinstance(observable, list | tuple) or hasattr(observable, "__array__")):
        return None
    rule = f"a matrix observable must have shape {(d := math.prod(dims), d)}, for dimensions {dims}"
    try:
        matrix = np.asarray(observable, complex)
    except (TypeError, ValueError):
        raise DataError(f"{rule}, and numeric entries, got {observable!r:.60}") from None
    if matrix.shape != (d, d):
        raise DataError(f"{rule}, got {matrix.shape}")
    if not (deviation := abs(matrix - matrix.conj().T).max()) <= _MAX_ASYMMETRY * abs(matrix).max():
        raise DataError(
            f"the observable must be Hermitian, but differs from its adjoint by {deviation:.3g}"
        )
    return (matrix + matrix.conj().T) / 2


def factorize_hermitian(matrix: Matrix) -> tuple[Matrix, float, float]:
    """Return F and the extreme eigenvalues, so that ``matrix = low·I + (high − low)·FF†``.

    F has no column if the matrix is a multiple of the identity.
    """
    values, vectors = np.linalg.eigh(matrix)
    low, high = float(values[0]), float(values[-1])
    kept = values - low > 1e-12 * max(-low, high)
    factor = vectors[:, kept] * np.sqrt((values[kept] - low) / (high - low))
    return np.ascontiguousarray(factor), low, high


def embed_factor(factor: Matrix, indices: Sequence[int], dims: tuple[int, ...]) -> Matrix:
    """Return the factor of ``FF† ⊗ I``, where F acts on the subsystems ``indices`` of ``dims``."""
    order = [*indices, *(index for index in range(len(dims)) if index not in indices)][::-1]
    product = np.kron(np.eye(math.prod(dims) // len(factor), dtype=complex), factor)
    tensor = product.reshape(*(dims[index] for index in order), -1)
    return np.asarray(tensor.transpose(*np.argsort(order)[::-1], -1), complex).reshape(
        product.shape
    )
