"""Least squares against a minibatch of Pauli values, in any order and without precomputation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.kernels.arrays import Array, get_namespace
from qstkit.kernels.context import ComputeContext


def run_minibatch_kernel(
    factor: Array, xs: NDArray[Any], zs: NDArray[Any], values: NDArray[Any]
) -> tuple[float, Array]:
    """Compare UU† with some Pauli values one by one; the reference implementation.

    Args:
        factor: U, shape (d, rank).
        xs: The X mask of each Pauli, shape (m,), on the host.
        zs: The Z masks, likewise.
        values: The measured values, likewise.

    Returns:
        ``Σ r²`` for the residuals r, and the gradient ``2 Σ r P U`` of half of it,
        shape (d, rank).
    """
    xp, k = get_namespace(factor), np.arange(len(factor))
    signs = xp.asarray((1 - 2.0 * (np.bitwise_count(k) & 1)).astype(factor.real.dtype))
    phases = np.array([1, 1j, -1, -1j], factor.dtype)[np.bitwise_count(xs & zs) & 3]
    k, xs, zs, values, phases = map(xp.asarray, (k, xs, zs, values, phases))
    loss, gradient = 0.0, xp.zeros_like(factor)
    for block in iterate_slices(len(xs), (2**17 if xp is np else 2**24) // factor.size):
        partner_indices = xs[block, None] ^ k
        images = (phases[block, None] * signs[partner_indices & zs[block, None]])[:, :, None]
        images = (images * factor[partner_indices]).reshape(len(partner_indices), -1)
        residuals = (images @ factor.conj().ravel()).real - values[block]
        loss += (residuals**2).sum(dtype=float)
        gradient += (2 * residuals @ images).reshape(factor.shape)
    return float(loss), gradient


def evaluate_minibatch_least_squares(
    factor: Array, xs: NDArray[Any], zs: NDArray[Any], values: NDArray[Any], context: ComputeContext
) -> tuple[float, Array]:
    """Evaluate ``½ Σ (tr(P UU†) − y)²`` at a cost of O(d·rank) for each Pauli.

    Args:
        factor: U, shape (d, rank), from ``context.as_factor``.
        xs: The X mask of each Pauli, shape (m,), on the host.
        zs: The Z masks, likewise.
        values: The measured values y, likewise.
        context: The device and precision.

    Returns:
        The loss, and its gradient of shape (d, rank).
    """
    run = getattr(context.kernels, "run_minibatch_kernel", run_minibatch_kernel)
    loss, gradient = run(factor, xs, zs, values.astype(context.real, copy=False))
    return loss / 2, gradient
