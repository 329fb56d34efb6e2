"""An upper bound on the back-projection Y outside a fitted vector ψ, from one exchange.

Rank r's part Y_r of Y is close to ρ∘M_r, where ρ = w·ψψ†, and M_r multiplies entry ``[k, k ^ x]``
by the rank's number of Paulis with X mask x, times d/m. Let Q project out ψ, so that QρQ = 0. By
Weyl's inequality,

    λ_max(QYQ) ≤ Σ_r λ_max(Q(Y_r − ρ∘M_r)Q) + ‖ρ∘(Σ_r M_r − 1)‖_F,

and each rank computes its term by Lanczos without messages. On R ranks the bound is about √R times
the eigenvalue.
"""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels import Array, apply_walsh_hadamard, to_host
from qstkit.likelihoods import FactorLikelihood, create_likelihood
from qstkit.likelihoods.pauli_values import PauliTerms
from qstkit.solvers.initialization import compute_top_eigenpairs
from qstkit.solvers.krylov_operator import MAX_LATENCY_BOUND_DIMENSION

# With m values the bound is at least about 2·sqrt(R·d/m), which is of no use above 0.5.
_MIN_VALUES_PER_RANK_AND_MASK = 16


class SpectralBound(NamedTuple):
    """The result of `compute_spectral_bound`.

    Attributes:
        image: Yψ on the device, shape (d, 1).
        eigenvalue: The bound on the largest eigenvalue of QYQ.
        may_be_conjugation_invariant: See `FactorLikelihood`.
    """

    image: Array
    eigenvalue: float
    may_be_conjugation_invariant: bool


def compute_spectral_bound(
    likelihood: FactorLikelihood, vector: Array, weight: float, rng: np.random.Generator, steps: int
) -> SpectralBound | None:
    """Return the bound; None on one rank, for other data than Pauli values, or for few values.

    Args:
        likelihood: The likelihood.
        vector: ψ, of unit norm and shape (d, 1).
        weight: w.
        rng: Draws the start of Lanczos, from a copy.
        steps: The maximum number of Lanczos steps.
    """
    d, rank_count = likelihood.d, likelihood.group.size
    min_size = _MIN_VALUES_PER_RANK_AND_MASK * rank_count * d
    if rank_count == 1 or d > MAX_LATENCY_BOUND_DIMENSION or likelihood.size < min_size:
        return None
    return likelihood.call_on_all_ranks(_sum_shard_bounds, vector, weight, deepcopy(rng), steps)


def _convolve_xor(first: NDArray[np.number], second: NDArray[np.number]) -> NDArray[np.number]:
    """Return ``Σ_x first[…, x]·second[…, k ^ x]`` for each k."""
    spectrum = apply_walsh_hadamard(first) * apply_walsh_hadamard(second)
    return apply_walsh_hadamard(spectrum) / first.shape[-1]


def _sum_shard_bounds(
    likelihood: FactorLikelihood, vector: Array, weight: float, rng: np.random.Generator, steps: int
) -> SpectralBound | None:
    if not isinstance(terms := likelihood.create_least_squares_terms(), PauliTerms):
        return None
    context, d, row = likelihood.context, likelihood.d, to_host(vector).astype(complex).T
    multipliers = np.bincount(terms.data.partition_keys, minlength=d)[None] * (d / likelihood.size)

    def apply_shard(rows: NDArray[np.complex128]) -> NDArray[np.complex128]:
        product = likelihood.call_local("apply_backprojection", context.as_factor(rows.T))
        return to_host(product).astype(complex).T

    def apply_remainder(vectors: Array) -> Array:
        rows = to_host(vectors).T
        rows = rows - rows @ row.conj().T @ row
        rows = apply_shard(rows) - weight * row * _convolve_xor(multipliers, row.conj() * rows)
        return context.as_factor((rows - rows @ row.conj().T @ row).T)

    eigenvalue = compute_top_eigenpairs(likelihood, 1, rng, apply_remainder, steps)[0]
    is_complex = not create_likelihood(terms.data, "cpu").may_be_conjugation_invariant()
    parts = apply_shard(row)[0].ravel().view(float), multipliers[0], eigenvalue, [is_complex]
    sums = likelihood.group.sum_array(np.concatenate(parts))
    image, total, eigenvalue, complex_count = np.split(sums, [2 * d, 3 * d, -1])
    mask_norms = _convolve_xor(abs(row) ** 2, abs(row) ** 2)[0]
    return SpectralBound(
        context.as_factor(image.view(complex)[:, None]),
        float(eigenvalue[0] + weight * abs((total - 1) ** 2 @ mask_norms) ** 0.5),
        not complex_count[0],
    )
