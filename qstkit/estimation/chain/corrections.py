"""A fit with the residuals of its windows, which remove the model's bias from overlaps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qstkit.likelihoods.chain import ChainLikelihood
from qstkit.likelihoods.chain_loss import ChainTerms
from qstkit.states import TensorNetworkState

# The least overlap of two windows, relative to the target's purity there, that is divided by.
_MIN_RELATIVE_OVERLAP = 0.02
_MIN_RESIDUAL_WINDOW = 5


def select_residual_windows(
    likelihood: ChainLikelihood, state: TensorNetworkState, window: int
) -> ChainLikelihood:
    """Return the windows for the residuals of ``state``, a fit at the size ``window``."""
    size = min(max(window, _MIN_RESIDUAL_WINDOW), state.n)
    return likelihood.select_terms(ChainTerms(state.chain, size))


@dataclass(frozen=True, eq=False)
class CorrectedFit:
    """A fit σ, and unbiased estimates of ``ρ − σ`` in each window.

    Errors that are too rare to be worth a parameter are left out of a fit, which raises its
    fidelity. For local errors, the logarithm of an overlap is the sum of those of the windows,
    minus those of the intersections of neighbouring windows. That sum gives the first-order change
    from σ to ρ, and so the model enters only in what the windows do not hold.

    Attributes:
        state: The fit.
        values: Its Pauli values, as from `ChainLikelihood.compute_window_values`.
        errors: The estimates of the true values minus those.
    """

    state: TensorNetworkState
    values: NDArray[np.float64]
    errors: NDArray[np.float64]

    @classmethod
    def from_fit(cls, likelihood: ChainLikelihood, state: TensorNetworkState) -> Self:
        """Return ``state`` with its residuals in the windows of ``likelihood``."""
        return cls(
            state, likelihood.compute_window_values(state), likelihood.estimate_window_errors(state)
        )

    def estimate_relative_changes(self, target_values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return each site's term of ``ln(tr ρτ / tr στ)``, for τ with the ``target_values``."""
        changes = []
        # Every fourth Pauli has the identity on the last site of the window.
        for paulis in (slice(None), slice(None, None, 4)):
            target = target_values[:, paulis]
            minimum = _MIN_RELATIVE_OVERLAP * np.vecdot(target, target)
            overlaps = np.maximum(np.vecdot(target, self.values[:, paulis]), minimum)
            changes.append(np.vecdot(target, self.errors[:, paulis]) / overlaps)
        return changes[0] - changes[1]

    def estimate_overlap(self, target: TensorNetworkState, values: NDArray[np.float64]) -> float:
        """Return ``tr ρτ`` for the ``target`` τ, whose windows have about the Pauli ``values``."""
        return self.state.compute_overlap(target) * (
            1 + self.estimate_relative_changes(values).sum()
        )

    def estimate_purity(self) -> float:
        """Return ``tr ρ²``."""
        return self.state.compute_purity() * (
            1 + 2 * self.estimate_relative_changes(self.values).sum()
        )
