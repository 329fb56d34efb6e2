"""Reference implementations of the kernels, in array code for NumPy and CuPy, in any precision.

They also run for three qubits or fewer, and in double precision.
A gradient is ``∂/∂Re U + i ∂/∂Im U``. Masks, shots and calibrations are host arrays.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.kernels.arrays import (
    Array,
    apply_per_qubit,
    apply_walsh_hadamard,
    get_namespace,
    to_host,
)
from qstkit.kernels.pauli_codes import ROTATIONS

PREDICT, LIKELIHOOD, SQUARES, WEIGHTS, LOSS_ONLY = range(5)

# Rounding can leave a probability at or below zero, where the likelihood is undefined.
MIN_MEAN = 1e-9

# Entries in a block of rows: sized for the CPU's cache, and for few launches on a GPU.
_CPU_BLOCK, GPU_BLOCK = 2**17, 2**25


def compute_pauli_signs(weights: Array) -> Array:
    """Return +1 where the number of Ys is 0 or 3 modulo 4, and −1 elsewhere."""
    return 1 - ((weights + 1) & 2).astype(np.int8)


def estimate_workspace_size(n: int) -> int:
    """Return an approximate bound on the real elements of a GPU kernel's temporaries."""
    return 20 * max(2**n, min(GPU_BLOCK, 6**n))


def _iterate_blocks(count: int, factor: Array) -> Iterator[slice]:
    block_cells = _CPU_BLOCK if get_namespace(factor) is np else GPU_BLOCK
    return iterate_slices(count, block_cells // factor.size)


def _compute_signed_rows(
    factor: Array, xs: NDArray[Any], forward: bool
) -> tuple[Array, Array, Array]:
    """Return ``k ^ x``, the factor there, and the Pauli values up to their signs, or zeros."""
    xp = get_namespace(factor)
    partner_indices = xp.asarray(xs)[:, None] ^ xp.arange(len(factor))
    shifted = factor[partner_indices]
    if not forward:
        return partner_indices, shifted, xp.zeros(partner_indices.shape, factor.real.dtype)
    products = (factor * shifted.conj()).sum(axis=2)
    return partner_indices, shifted, apply_walsh_hadamard(products.real + products.imag)


def _apply_adjoint_rows(partner_indices: Array, shifted: Array, rows: Array) -> Array:
    transformed = apply_walsh_hadamard(rows)
    partner_values = get_namespace(rows).take_along_axis(transformed, partner_indices, axis=1)
    return (
        ((transformed + partner_values) + 1j * (transformed - partner_values))[:, :, None] * shifted
    ).sum(axis=0)


def run_table_kernel(
    factor: Array, xs: NDArray[Any], table: Array, forward: bool, adjoint: bool
) -> tuple[float, Array]:
    """Compare UU† with rows of a table of Pauli values.

    Args:
        factor: U, shape (d, rank).
        xs: The X mask of each row.
        table: ``[row, z]``, shape (len(xs), d), with NaN for a Pauli that was not measured.
        forward: Whether to compute the values of UU†; otherwise they count as zero.
        adjoint: Whether to compute the loss and gradient. Otherwise the values of UU† are written
            to ``table``.

    Returns:
        ``Σ r²`` for the residuals r, and the gradient ``2 Σ r P U`` of half of it, shape (d, rank).
    """
    xp, d = get_namespace(factor), len(factor)
    loss, gradient = 0.0, xp.zeros_like(factor)
    sign_table = xp.asarray(compute_pauli_signs(np.bitwise_count(np.arange(d))))
    for rows in _iterate_blocks(len(xs), factor):
        partner_indices, shifted, values = _compute_signed_rows(factor, xs[rows], forward)
        signs = sign_table[partner_indices[:, :1] & xp.arange(d)]
        if not adjoint:
            table[rows] = signs * values
            continue
        residuals = xp.where(xp.isnan(table[rows]), 0, values - signs * table[rows])
        loss += (residuals**2).sum(dtype=float)
        gradient += _apply_adjoint_rows(partner_indices, shifted, residuals)
    return float(loss), gradient


def run_list_kernel(
    factor: Array,
    xs: NDArray[Any],
    starts: NDArray[Any],
    zs: Array,
    values: Array,
    weights: Array,
    forward: bool,
    adjoint: bool,
) -> tuple[float, Array]:
    """As `run_table_kernel`, for Paulis that are listed row by row.

    Row i has the Z masks ``zs[starts[i]:starts[i + 1]]``. The ``values`` are multiplied by
    `compute_pauli_signs`. The ``weights`` multiply the squares, unless they are empty.
    """
    xp = get_namespace(factor)
    loss, gradient = 0.0, xp.zeros_like(factor)
    for rows in _iterate_blocks(len(xs), factor):
        partner_indices, shifted, predicted = _compute_signed_rows(factor, xs[rows], forward)
        edges = starts[rows.start : rows.stop + 1]
        part = slice(int(edges[0]), int(edges[-1]))
        row = xp.searchsorted(xp.asarray(edges[1:]), xp.arange(part.start, part.stop), "right")
        if not adjoint:
            values[part] = predicted[row, zs[part]]
            continue
        residuals = predicted[row, zs[part]] - values[part]
        weighted = residuals * weights[part] if len(weights) else residuals
        loss += (weighted * residuals).sum(dtype=float)
        scattered = xp.zeros_like(predicted)
        scattered[row, zs[part]] = weighted
        gradient += _apply_adjoint_rows(partner_indices, shifted, scattered)
    return float(loss), gradient


def evaluate_poisson(
    probabilities: Array, counts: Array, shots: Array | float
) -> tuple[Array, Array]:
    """Return half the Poisson deviance of each cell, and its derivative in the probability."""
    xp = get_namespace(probabilities)
    means = xp.maximum(probabilities * shots, MIN_MEAN)
    ratios = counts / means
    # In this form the rounding error of the ratio cancels, which would grow with the count.
    excess = 1 - ratios
    return counts * xp.log(xp.maximum(ratios, 1e-30)) + means * excess, shots * excess


def run_settings_kernel(
    factor: Array,
    floor: float,
    xs: NDArray[Any],
    zs: NDArray[Any],
    table: Array,
    shots: NDArray[Any],
    readout: NDArray[Any] | None,
    mode: int,
) -> tuple[float, Array, float]:
    """Compare ``UU† + floor·I/d`` with a table ``[setting, outcome]``.

    Args:
        factor: U, shape (d, rank).
        floor: The weight of the maximally mixed state.
        xs: The X mask of each setting, shape (S,).
        zs: The Z mask of each setting.
        table: Shape (S, d).
        shots: The total N of each setting.
        readout: ``[qubit, observed, prepared]``, shape (n, 2, 2), or None.
        mode: With probabilities p and table entries c: PREDICT writes p to the table. The loss is
            half the Poisson deviance for LIKELIHOOD, and ``Σ (Np − c)² / 2N`` for SQUARES. WEIGHTS
            gives the gradient in U of ``Σ c p``, and no loss. LOSS_ONLY, which CUDA lacks, is
            LIKELIHOOD with zeros for the derivatives.

    Returns:
        The loss, its gradient in U of shape (d, rank), and its derivative in ``floor``.
    """
    xp, d = get_namespace(factor), len(factor)
    qubits, rotation_table = xp.arange(d.bit_length() - 1), xp.asarray(ROTATIONS)
    x, z, all_shots = xp.asarray(xs), xp.asarray(zs), xp.asarray(shots, factor.real.dtype)
    sums, gradient = xp.zeros(2), xp.zeros_like(factor)
    for rows in _iterate_blocks(len(xs), factor):
        rotations = rotation_table[
            (x[rows, None] >> qubits & 1) + 2 * (z[rows, None] >> qubits & 1)
        ]
        columns = xp.broadcast_to(factor.T[:, None, :], (factor.shape[1], len(rotations), d))
        rotated = apply_per_qubit(columns, rotations)
        predicted = (rotated.real**2 + rotated.imag**2).sum(axis=0) + floor / d
        if readout is not None:
            predicted = apply_per_qubit(predicted, readout)
        if mode == PREDICT:
            table[rows] = predicted
            continue
        totals, derivatives = all_shots[rows, None], table[rows]
        if mode in (LIKELIHOOD, LOSS_ONLY):
            terms, derivatives = evaluate_poisson(predicted, table[rows], totals)
            sums[0] += terms.sum(dtype=float)
        elif mode == SQUARES:
            derivatives = totals * predicted - table[rows]
            sums[0] += (derivatives**2 / (2 * totals)).sum(dtype=float)
        if mode == LOSS_ONLY:
            continue
        if readout is not None:
            derivatives = apply_per_qubit(derivatives, readout.swapaxes(1, 2))
        sums[1] += derivatives.sum(dtype=float) / d
        gradient += (
            2
            * apply_per_qubit(derivatives * rotated, rotations.conj().swapaxes(2, 3)).sum(axis=1).T
        )
    loss, floor_derivative = to_host(sums).tolist()
    return loss, gradient, floor_derivative


def build_effect_matrix(response: NDArray[Any]) -> NDArray[np.float64]:
    """Return the 6×4 matrix from a qubit's values of I, X, Z, Y to its cells ``[basis, outcome]``.

    ``response`` is (a, b) such that outcome 0 has probability ``a + b·⟨P⟩``.
    """
    zero_rows = np.hstack([np.full((3, 1), response[0]), response[1] * np.eye(3)])
    return np.stack([zero_rows, np.eye(1, 4) - zero_rows], axis=1).reshape(6, 4)


def run_product_kernel(
    values: Array, counts: Array, shots: Array, cell_settings: Array, response: NDArray[Any]
) -> float:
    """Return half the Poisson deviance over all cells of k qubits, from their Pauli values.

    The first and last axis of each array are independent problems.

    Args:
        values: Shape (groups, 4ᵏ, lanes), with base-4 digit q for qubit q. It is overwritten by
            the derivatives of the loss.
        counts: Shape (groups, 6ᵏ⁻¹, 6, lanes): the cells of the lower qubits, then of the highest.
        shots: Shape (groups, 3ᵏ⁻¹, 3, lanes), likewise.
        cell_settings: The setting of each of the 6ᵏ⁻¹ cells.
        response: Shape (k, 2); see `build_effect_matrix`.
    """
    xp, lanes = get_namespace(values), values.shape[-1]
    matrices = [xp.asarray(build_effect_matrix(pair).astype(values.dtype)) for pair in response]
    cells = values
    for qubit, matrix in enumerate(matrices):
        cells = matrix @ cells.reshape(-1, 4, 6**qubit * lanes)
    cells = cells.reshape(len(values), 3, 2, -1, lanes).transpose(0, 3, 1, 2, 4)
    totals = shots[:, cell_settings, :, None]
    terms, derivatives = evaluate_poisson(cells, counts.reshape(cells.shape), totals)
    derivatives = derivatives.transpose(0, 2, 3, 1, 4)
    for qubit, matrix in reversed(list(enumerate(matrices))):
        derivatives = matrix.T @ derivatives.reshape(-1, 6, 6**qubit * lanes)
    values[...] = derivatives.reshape(values.shape)
    return float(terms.sum(dtype=float))
