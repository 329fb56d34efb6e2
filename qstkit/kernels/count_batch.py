"""The counts and the fitted states of several small systems, as arrays with a batch axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Real = NDArray[np.float64]
type Complex = NDArray[np.complex128]

# A fit stops after a step for which Newton's model predicts less gain in log-likelihood than this.
TOLERANCE, MAX_STEPS = 2e-2, 60
# The damping as a fraction of the shots: its minimum, and its value after a rejected step.
MIN_DAMPING, RETRY_DAMPING = 1e-9, 1e-2
TINY = 1e-150


class CountBatch(NamedTuple):
    """The counts of K effects in each of B datasets.

    Attributes:
        effects: Hermitian matrices, shape (B, K, d, d), or (1, K, d, d) if all share them.
        counts: Shape (B, K).
        shots: The total of each effect's setting, shape (B, K).
    """

    effects: Complex
    counts: Real
    shots: Real

    @classmethod
    def concatenate(cls, parts: Sequence[CountBatch]) -> CountBatch:
        """Return the batch of single datasets of the same size."""
        effects, counts, shots = zip(*parts, strict=True)
        is_shared = all(array is effects[0] for array in effects)
        stacked = effects[0] if is_shared else np.concatenate(effects)
        return cls(stacked, np.concatenate(counts), np.concatenate(shots))

    def take(self, index: NDArray[np.intp] | NDArray[np.bool_]) -> CountBatch:
        """Return the datasets at ``index``."""
        effects = self.effects if len(self.effects) == 1 else self.effects[index]
        return CountBatch(effects, self.counts[index], self.shots[index])

    def apply_effects(self, columns: Complex) -> Complex:
        """Return each effect times ``columns``, shape (B, d, r), as shape (B, K, d, r)."""
        batch_size, count, d, _ = self.effects.shape
        products = self.effects.reshape(batch_size, count * d, d) @ columns
        return products.reshape(len(columns), count, d, -1)

    def compute_loss(self, probabilities: Real) -> Real:
        """Return half the deviance of ``probabilities``, shape (..., B, K), as shape (..., B)."""
        means = self.shots * probabilities
        logarithms = np.log((self.counts + TINY) / (means + TINY))
        return (self.counts * (logarithms - 1) + means).sum(axis=-1)


class NewtonFit(NamedTuple):
    """The states ``UU† + t²·I/d`` of B datasets.

    Attributes:
        points: Each U with real and imaginary parts interleaved, and then t; shape (B, 2·d·r + 1).
        probabilities: Shape (B, K).
        histories: The loss after each step, shape (B, `MAX_STEPS`); undefined after the last.
        step_counts: Shape (B,).
        losses: The final losses, shape (B,).
    """

    points: Real
    probabilities: Real
    histories: Real
    step_counts: NDArray[np.int64]
    losses: Real

    def get_history(self, index: int) -> Real:
        """Return the loss of one dataset after each of its steps."""
        return self.histories[index, : self.step_counts[index]]


def pack_points(factors: Complex, floors: Real) -> Real:
    """Return the points of ``factors``, shape (B, d, r), and ``floors``, shape (B,)."""
    flat = np.ascontiguousarray(factors).reshape(len(factors), -1).view(float)
    return np.concatenate([flat, np.sqrt(floors)[:, None]], axis=1)


def unpack_factors(points: Real, d: int) -> Complex:
    """Return the factors of ``points``, shape (B, d, r)."""
    return points[:, :-1].view(complex).reshape(len(points), d, -1)
