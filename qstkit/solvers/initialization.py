"""Initial states: from the top eigenvectors of the back-projection, or from a lower rank."""

from collections.abc import Callable
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels import Array, get_namespace, sampling, to_host
from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers.core.arrays import compute_squared_norm
from qstkit.solvers.krylov_operator import create_krylov_operator
from qstkit.states import LowRankState

_MAX_LANCZOS_STEPS = 24
# Above this dimension, the 3n local errors of a column take too much memory to serve as a start.
_MAX_LOCAL_START_DIMENSION = 2**16


def sample_random_columns(
    d: int, count: int, rng: np.random.Generator, xp: ModuleType = np
) -> Array:
    """Return complex Gaussian columns of norm near 1, shape (d, count), in double precision."""
    return (sampling.sample_normal(xp.empty((d, 2 * count)), rng) * (2 * d) ** -0.5).view(complex)


def compute_top_eigenpairs(
    likelihood: FactorLikelihood,
    count: int,
    rng: np.random.Generator,
    apply: Callable[[Array], Array] | None = None,
    steps: int = _MAX_LANCZOS_STEPS,
) -> tuple[NDArray[np.float64], Array]:
    """Approximate the largest eigenvalues and their eigenvectors, by block Lanczos.

    Args:
        likelihood: Provides the device and, unless ``apply`` is given, the back-projection.
        count: The number of eigenpairs.
        rng: Draws the first block.
        apply: Multiplies vectors by a Hermitian matrix.
        steps: The maximum number of products.

    Returns:
        The descending eigenvalues on the host, and the vectors on the device, shape (d, count).
    """
    apply = apply or create_krylov_operator(likelihood)
    context, d = likelihood.context, likelihood.d
    xp = context.xp
    context.check_gpu_memory(8 * d * min(d, steps * count), f"the spectral start of rank {count}")
    if d <= max(32, 2 * count * steps):
        values, vectors = np.linalg.eigh(to_host(apply(context.as_factor(np.eye(d)))))
        return values[: -count - 1 : -1], xp.asarray(vectors[:, : -count - 1 : -1])
    basis = xp.empty((steps * count, d), np.result_type(context.real, 1j))  # one vector a row
    projected = np.zeros((steps * count, steps * count), complex)
    block = context.as_factor(sample_random_columns(d, count, rng, xp)).T
    for step in range(steps):
        first, last = step * count, (step + 1) * count
        basis[first:last] = _orthonormalize_rows(block)
        block = apply(basis[first:last].T).T
        inner = (block.conj() @ basis[:last].T).conj()
        projected[:last, first:last] = to_host(inner).T
        block = block - inner @ basis[:last]
        values, vectors = np.linalg.eigh(projected[:last, :last], "U")
        values, vectors = values[: -count - 1 : -1], vectors[:, : -count - 1 : -1]
        if likelihood.fit_context.progress:
            likelihood.fit_context.progress("spectral start", step + 1)
        residual_norm = compute_squared_norm(block) ** 0.5
        residual = residual_norm * np.linalg.norm(vectors[first:]) / count
        if residual_norm <= 1e-3 * abs(values[0]) or (step >= 3 and residual < 0.05 * values[0]):
            break
    return values, basis[:last].T @ context.as_factor(vectors)


def _orthonormalize_rows(rows: Array) -> Array:
    if len(rows) == 1:
        return rows * compute_squared_norm(rows) ** -0.5
    return get_namespace(rows).linalg.qr(rows.T)[0].T


def compute_spectral_start(
    likelihood: FactorLikelihood, rank: int, rng: np.random.Generator
) -> LowRankState:
    """Return an initial state from the top ``rank`` eigenvectors.

    Weights are at least 0.02/``rank`` before normalization, since a zero column has zero gradient.
    """
    values, vectors = compute_top_eigenpairs(likelihood, rank, rng)
    weights = np.maximum(values + 1 / likelihood.d, 0.02 / rank)
    # Exact symmetry, as in noiseless data, could hold the fit on a saddle point.
    xp = likelihood.context.xp
    vectors = vectors + 1e-3 * sample_random_columns(likelihood.d, rank, rng, xp)
    return LowRankState.from_factor(vectors * xp.asarray(np.sqrt(weights)))


def resize_rank(state: LowRankState, rank: int, rng: np.random.Generator) -> LowRankState:
    """Return ``state`` truncated to ``rank``, or with random columns that take floor weight."""
    if rank <= state.rank:
        return LowRankState.from_factor(state.factor[:, :rank])
    extra_count = rank - state.rank
    # Columns of very low weight are near a saddle point, where the fit would stop.
    tail_weight = min(state.weights[state.rank // 2 :].sum() / 2, (1 - state.weights[0]) / 2)
    weight = max(min(state.floor / 2, extra_count * state.weights[-1] / 4), tail_weight, 1e-4)
    columns = sample_random_columns(state.d, extra_count, rng)
    if state.weights[0] > 0 and state.d <= _MAX_LOCAL_START_DIMENSION and state.d.bit_count() == 1:
        # A uniformly random column overlaps a missing eigenvector by 1/d, and its gradient is too
        # small to leave the saddle point. Most missing eigenvectors overlap the local errors.
        errors = apply_local_paulis(state.factor[:, 0] / state.weights[0] ** 0.5)
        columns += errors @ sample_random_columns(errors.shape[1], extra_count, rng)
        columns /= np.linalg.norm(columns, axis=0)
    columns *= np.sqrt(weight / extra_count)
    return LowRankState.from_factor(
        np.hstack([state.factor, columns]), max(state.floor - weight, 0)
    )


def apply_local_paulis(vector: NDArray[np.complex128]) -> NDArray[np.complex128]:
    """Return X, Z and XZ on each qubit applied to ``vector``, as columns of shape (d, 3n)."""
    columns = []
    for qubit in range(len(vector).bit_length() - 1):
        pairs = vector.reshape(-1, 2, 2**qubit)
        signed = pairs * np.array([[1], [-1]])
        columns += [pairs[:, ::-1].ravel(), signed.ravel(), signed[:, ::-1].ravel()]
    return np.array(columns).T
