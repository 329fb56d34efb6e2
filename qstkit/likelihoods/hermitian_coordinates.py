"""Real coordinates of Hermitian matrices in which tensor products stay tensor products.

On one space the coordinates of M are ``Re M + Im M``, which preserves ``tr(AB)``. On several they
are the tensor product of those maps. ``sizes`` lists the dimensions, the least significant first.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from qstkit.data.effect_table import EffectTable
from qstkit.kernels import Array


def convert_table_to_coordinates(table: EffectTable) -> NDArray[np.float64]:
    """Return the coordinates of each effect, as ``[entry, outcome, d²]``."""
    matrices = table.to_matrices()
    return (matrices.real + matrices.imag).reshape(*matrices.shape[:2], -1)


def convert_matrix_to_coordinates(matrix: Array, sizes: Sequence[int]) -> Array:
    """Return the coordinates of a Hermitian ``matrix``, shape (d²,)."""
    count, interleaved = len(sizes), np.arange(2 * len(sizes)).reshape(2, -1).T.ravel().tolist()
    tensor = matrix.reshape([*sizes[::-1]] * 2).transpose(interleaved)
    for block in range(count - 1):
        tensor = _mix_with_transpose(tensor, sizes, block, 0.5 - 0.5j)
    return (tensor.real + tensor.imag).reshape(-1)


def convert_coordinates_to_matrix(coordinates: Array, sizes: Sequence[int]) -> Array:
    """Undo `convert_matrix_to_coordinates`."""
    tensor, count = coordinates, len(sizes)
    for block in range(count):
        tensor = _mix_with_transpose(tensor, sizes, block, 0.5 + 0.5j)
    tensor = tensor.reshape(np.repeat(sizes[::-1], 2).tolist())
    axes = [*range(0, 2 * count, 2), *range(1, 2 * count, 2)]
    return tensor.transpose(axes).reshape(prod(sizes), prod(sizes))


def _mix_with_transpose(tensor: Array, sizes: Sequence[int], block: int, weight: complex) -> Array:
    """Return ``weight·M + conj(weight)·Mᵀ``, where only the space ``block`` is transposed."""
    tensor = tensor.reshape(-1, sizes[block], sizes[block], prod(sizes[:block]) ** 2)
    return weight * tensor + weight.conjugate() * tensor.swapaxes(1, 2)


def apply_tensor_product(matrices: Sequence[Array], vector: Array) -> Array:
    """Multiply a flat ``vector`` by the product of ``matrices``, the least significant first."""
    for matrix in reversed(matrices):
        vector = vector.reshape(matrix.shape[1], -1).T @ matrix.T
    return vector.reshape(-1)
