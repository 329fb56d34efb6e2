"""The map from unconstrained tensors to isometries, and from those to a real train."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.arrays import Array, get_namespace
from qstkit.kernels.pauli_codes import MATRICES

#: Maps the gradient in a function's result to the gradient in its argument.
type PullBack = Callable[[Array], Array]


def stack_tensors(tensors: Sequence[NDArray[np.complex128]]) -> NDArray[np.complex128]:
    """Return ``[site, left, physical, kraus, right]``, padded with zeros to the largest sizes."""
    bond, _, kraus, _ = np.max([tensor.shape for tensor in tensors], axis=0)
    stack = np.zeros((len(tensors), bond, 2, kraus, bond), complex)
    for padded, tensor in zip(stack, tensors, strict=True):
        padded[: len(tensor), :, : tensor.shape[2], : tensor.shape[3]] = tensor
    return stack


def create_trace_vector(train: Array) -> Array:
    """Return the right environment of every site of ``train``, shape (B,)."""
    identity = np.eye(math.isqrt(train.shape[1]), dtype=train.dtype)
    return get_namespace(train).asarray(identity.ravel())


def _compute_adjoints(matrices: Array) -> Array:
    return matrices.conj().swapaxes(1, 2)


def orthonormalize_rows(rows: Array, padding: Array, triangle: Array) -> tuple[Array, PullBack]:
    """Return ``C⁻¹X``, where ``CC† = XX†`` is the Cholesky decomposition, and its pull-back.

    Args:
        rows: The matrices X, shape (n, D, m).
        padding: Diagonal matrices (n, D, D) that are 1 for the rows of X that are zero.
        triangle: Shape (D, D): 1 below the diagonal, ½ on it and 0 above.
    """
    linalg = get_namespace(rows).linalg
    inverse = linalg.inv(linalg.cholesky(rows @ _compute_adjoints(rows) + padding))
    isometries = inverse @ rows

    def pull_back(gradient: Array) -> Array:
        lower = gradient @ _compute_adjoints(isometries) * triangle
        return _compute_adjoints(inverse) @ (
            gradient - (lower + _compute_adjoints(lower)) @ isometries
        )

    return isometries, pull_back


def compute_train(tensors: Array) -> tuple[Array, PullBack]:
    """Return the train of ``tensors[site, left, physical, kraus, right]``, and its pull-back.

    A Hermitian matrix H on a bond is stored as the real matrix ``Re H + Im H``. The transfer map
    ``W[l, r, l′, r′] = Σ (PA)[l, r] A*[l′, r′]`` then becomes the real array
    ``Re W[l, r, l′, r′] + Im W[l′, r, l, r′]``.
    """
    xp, (n, bond, _, kraus, _) = get_namespace(tensors), tensors.shape
    real, size = tensors.real.dtype, bond * bond
    kets = xp.ascontiguousarray(tensors.transpose(0, 1, 4, 2, 3)).reshape(n, size, 2 * kraus)
    kets = kets.view(real)
    paulis = xp.asarray(_create_pauli_maps(kraus).astype(real))
    products = (kets.reshape(n * size, -1) @ paulis).reshape(n, 8 * size, 4 * kraus)
    # The axes are site, l, r, real or imaginary part, Pauli, l′, r′.
    parts = (products @ kets.swapaxes(1, 2)).reshape(n, bond, bond, 2, 4, bond, bond)
    train = xp.ascontiguousarray(parts[:, :, :, 0].transpose(0, 1, 4, 3, 2, 5))
    train += parts[:, :, :, 1].transpose(0, 4, 1, 3, 2, 5)

    def pull_back(gradient: Array) -> Array:
        gradient = gradient.reshape(n, bond, bond, 4, bond, bond)
        by_part = xp.empty_like(parts)
        by_part[:, :, :, 0] = gradient.transpose(0, 1, 4, 3, 2, 5)
        by_part[:, :, :, 1] = gradient.transpose(0, 2, 4, 3, 1, 5)
        by_part = by_part.reshape(n, 8 * size, size)
        result = by_part.swapaxes(1, 2) @ products
        result += ((by_part @ kets).reshape(n * size, -1) @ paulis.T).reshape(result.shape)
        return result.view(tensors.dtype).reshape(n, bond, bond, 2, kraus).transpose(0, 1, 3, 4, 2)

    return train.reshape(n, size, 4, size), pull_back


@functools.cache
def _create_pauli_maps(kraus: int) -> NDArray[np.float64]:
    """Return the real matrix from a ket ``[physical, kraus]`` to its products with P and −iP."""
    units = np.eye(4 * kraus).view(complex).reshape(-1, 2, kraus)
    images = np.einsum("pts,usk->uptk", np.concatenate([MATRICES, -1j * MATRICES]), units)
    return np.ascontiguousarray(images).view(float).reshape(4 * kraus, -1)


def compute_left_environments(train: Array) -> Array:
    """Return the left environment of each site, shape (n, B)."""
    environments = get_namespace(train).zeros(train.shape[:2], train.dtype)
    environments[0, 0] = 1
    for site in range(len(train) - 1):
        environments[site + 1] = environments[site] @ train[site, :, 0]
    return environments


def add_environment_gradient(
    train: Array, environments: Array, derivatives: Array, gradient: Array
) -> None:
    """Add to ``gradient`` the pull-back of the ``derivatives`` in ``environments``, (n, B)."""
    for site in range(len(train) - 2, 0, -1):
        derivatives[site] += train[site, :, 0] @ derivatives[site + 1]
    gradient[:-1, :, 0] += environments[:-1, :, None] * derivatives[1:, None]


def pad_train(train: Array, before: int, after: int) -> Array:
    """Return ``train`` between additional sites that hold maximally mixed qubits."""
    xp, size = get_namespace(train), train.shape[1]
    padding = xp.zeros((max(before, after), size, 4, size), train.dtype)
    padding[:, :, 0] = xp.asarray(np.eye(size, dtype=train.dtype))
    return xp.concatenate([padding[:before], train, padding[:after]])
