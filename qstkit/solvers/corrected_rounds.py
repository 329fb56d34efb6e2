"""Local steps on entire shards, with control variates and curvature-weighted averaging.

A random shard of Pauli values touches every X mask, so it costs as much as all the data. A shard of
entire masks costs its fraction of them, but is not representative: for GHZ, only two masks
constrain each amplitude. From the anchor U₀, worker w therefore steps along

    g(U₀) + (1 − μ)·(g_w(U) − g_w(U₀))/f_w + μ·(UU† − U₀U₀†)U,

and the round returns ``U₀ + Σ f_w·(U_w − U₀)``. Here g is the exact gradient, g_w the worker's part
of it, and f_w the worker's fraction of the curvature of each row of U. The last term is the change
of gradient that complete data would give; it bounds the steps in directions that a shard does not
constrain. A stationary point of the exact loss is a fixed point of the round.
"""

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels import Array, apply_walsh_hadamard, to_host
from qstkit.likelihoods import FactorLikelihood, LeastSquaresTerms
from qstkit.likelihoods.pauli_values import PauliTerms
from qstkit.solvers import core
from qstkit.solvers.convergence import OptimalityEstimate
from qstkit.solvers.core.arrays import compute_inner_product, compute_squared_norm
from qstkit.solvers.shard_problems import ShardProblem, partition_masks, partition_terms

# μ. A lower value saves rounds with few local steps, and overshoots with many.
_MODEL_WEIGHT = 0.5
# Populations are mixed with this weight of uniform ones, which keeps every f_w away from 0.
_UNIFORM_WEIGHT = 0.1
# The preconditioned curvature is about 1 across U and 2 along it, so the best step is near 2/3.
_MAX_STEP = 0.6


class CorrectedWorkers:
    """This rank's workers. Construction and `run_round` are collective.

    Args:
        terms: This rank's terms.
        worker_count: The number of workers on all ranks.
        seed: The seed of the assignment of terms that have no X masks, or too few.
        likelihood: The likelihood of the terms.

    Attributes:
        stable_step: The default step size.
    """

    def __init__(
        self, terms: LeastSquaresTerms, worker_count: int, seed: int, likelihood: FactorLikelihood
    ) -> None:
        self._group = group = likelihood.group
        self._context = likelihood.context
        self._term_count, self._mask_counts = terms.term_count, np.zeros(likelihood.d, int)
        if isinstance(terms, PauliTerms):
            counts = np.bincount(terms.data.partition_keys, minlength=likelihood.d + group.size)
            counts[likelihood.d + group.rank] = len(terms.data)
            self._mask_counts, row_counts = np.split(group.sum_array(counts), [likelihood.d])
        if np.count_nonzero(self._mask_counts) >= worker_count:
            shards = partition_masks(terms, self._mask_counts, worker_count, group, row_counts)
        else:
            ranks = [worker % group.size for worker in range(worker_count)]
            shards = partition_terms(terms, ranks, seed, group)
        self._shards = list(shards.values())
        batch_noise = terms.critical_batch_size * worker_count / terms.term_count
        self.stable_step = _MAX_STEP / (1 + batch_noise)

    def run_round(self, anchor: OptimalityEstimate, step: float, step_count: int) -> Array | None:
        """Return the factor after ``step_count`` steps of each worker; None if one diverged."""
        change = np.zeros(anchor.factor.shape, complex)
        for shard in self._shards:
            fraction = self._compute_curvature_fraction(shard, anchor)
            scale = self._context.as_real(shard.size / self._term_count / fraction)
            problem = _create_local_problem(shard, anchor, scale)
            run = core.minimize(problem, core.SGD(step), anchor.factor, steps=step_count)
            change += np.nan if run.diverged else fraction * to_host(run.x - anchor.factor)
        change = self._group.sum_array(change)
        return (
            anchor.factor + self._context.as_factor(change) if np.isfinite(change).all() else None
        )

    def _compute_curvature_fraction(
        self, shard: ShardProblem, anchor: OptimalityEstimate
    ) -> NDArray[np.float64]:
        """Return f_w as a column. A term with mask x adds ``|U[k ^ x]|²`` to row k's curvature."""
        if shard.masks is None:
            return np.full((1, 1), shard.size / self._term_count)
        factor = to_host(anchor.factor).astype(complex)
        populations = (factor @ to_host(anchor.preconditioner) * factor.conj()).real.sum(axis=1)
        populations += _UNIFORM_WEIGHT * populations.mean() + 1e-30
        counts = np.zeros((2, len(factor)))  # The sums over x are XOR convolutions.
        counts[0], counts[1, shard.masks] = self._mask_counts, self._mask_counts[shard.masks]
        total, own = apply_walsh_hadamard(
            apply_walsh_hadamard(counts) * apply_walsh_hadamard(populations[None])
        )
        return (own / total)[:, None]


def _create_local_problem(
    shard: ShardProblem, anchor: OptimalityEstimate, scale: Array
) -> core.Smooth:
    """Return the preconditioned local gradient; ``scale`` converts the shard's mean to g_w/f_w."""
    indices, start = np.arange(shard.size), anchor.factor
    _, start_gradient = shard.evaluate_batch(start, indices)
    # The anchor's multiplier lets a step of unit curvature reach ‖U‖ = 1; that along U is 2.
    slack = 1 - compute_squared_norm(start)
    weight = compute_inner_product(start, start @ anchor.preconditioner)
    multiplier, is_first_step = max(0.0, anchor.multiplier - slack / (2 * weight + 1e-30)), True

    def compute_direction(factor: Array) -> tuple[None, Array]:
        nonlocal is_first_step
        gradient = anchor.gradient + multiplier * factor
        if not is_first_step:
            measured = scale * (shard.evaluate_batch(factor, indices)[1] - start_gradient)
            modelled = factor @ (factor.conj().T @ factor) - start @ (start.conj().T @ factor)
            gradient += (1 - _MODEL_WEIGHT) * measured + _MODEL_WEIGHT * modelled
        is_first_step = False
        return None, gradient @ anchor.preconditioner

    return core.Smooth(compute_direction)
