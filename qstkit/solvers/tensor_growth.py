"""Starts of a tensor-network fit: a product state, and a fit with larger dimensions."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from qstkit.solvers.isometric_parametrization import diagonalize_gauge
from qstkit.states import TensorNetworkState


def list_shapes(n: int, bond: int, kraus: int) -> list[tuple[int, int, int, int]]:
    """Return the tensors' shapes, with the bonds near the ends no larger than they can be used."""
    bonds = [min(bond, (2 * kraus) ** min(cut, n - cut, 8)) for cut in range(n + 1)]
    return [(a, 2, min(kraus, 2 * a * b), b) for a, b in pairwise(bonds)]


def resize_state(
    state: TensorNetworkState, bond: int, kraus: int, noise: float, rng: np.random.Generator
) -> TensorNetworkState:
    """Return ``state`` with other dimensions.

    The indices of least weight are dropped. New entries are random, with a norm of about ``noise``
    in each row, since the gradient vanishes at zero; new rows are random isometries.
    """
    tensors = []
    for old, shape in zip(diagonalize_gauge(state), list_shapes(state.n, bond, kraus), strict=True):
        new = rng.normal(size=(*shape, 2)) @ np.array([1, 1j])
        kept = tuple(slice(min(a, b)) for a, b in zip(old.shape, shape, strict=True))
        new *= noise / np.sqrt(2 * max(new[0].size - old[kept][0].size, 1))
        new[kept] = old[kept]
        columns, triangle = np.linalg.qr(new.reshape(len(new), -1).T)
        signs = np.where(triangle.diagonal().real < 0, -1, 1)
        tensors.append((columns * signs).T.reshape(shape))
    return TensorNetworkState(tensors, state.chain)


def create_product_state(chain: tuple[int, ...], rng: np.random.Generator) -> TensorNetworkState:
    """Return a random pure product state."""
    return TensorNetworkState(list(rng.normal(size=(len(chain), 1, 2, 1, 1, 2)) @ [1, 1j]), chain)
