"""The readout errors behind quasi-probabilities, as far as those reveal them."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qstkit.data.readout_models.per_qubit import PerQubitReadoutModel
from qstkit.data.rounding import find_rounding_step
from qstkit.errors import DataError
from qstkit.kernels import apply_per_qubit, apply_walsh_hadamard

type Table = NDArray[np.float64]

#: The error rates that a readout mitigation is taken to be able to invert.
ERROR_RATES = np.linspace(0.0, 0.25, 251)
# The mean of an exponential prior on the rate, and the posterior quantile that is used. The prior
# decides only where no Pauli is measured twice. `benchmarks.general_measurements` checks both.
_PRIOR_RATE, _QUANTILE = 0.04, 0.75
_MAX_ROUNDED_DECIMALS = 7
# The scatter of this many Paulis determines the rate more finely than `ERROR_RATES` does.
_MAX_COMPARED_PAULIS = 20_000


@dataclass(frozen=True, eq=False)
class InferredReadoutModel(PerQubitReadoutModel):
    """Errors whose inversion gives mitigated data their observed variance.

    Applying them to the quasi-probabilities gives non-negative counts with the same linear
    estimates. The rates only set the intervals, and say little about the device.
    """

    name = "inferred"
    is_calibrated = False

    def marginalize(self, qubits: Sequence[int]) -> InferredReadoutModel:
        """See `ReadoutModel`."""
        marginal = super().marginalize(qubits)
        return InferredReadoutModel(marginal.matrices, marginal.shots)

    def describe(self) -> str:
        """See `ReadoutModel`."""
        rate = (self.matrices[:, 0, 1] + self.matrices[:, 1, 0]).mean() / 2
        calibration = "an exact calibration" if self.shots is None else "its calibration's noise"
        return (
            f"data's own mitigation; intervals allow for errors of {rate:.1%} per qubit, as "
            f"inferred from the data, and for {calibration}"
        )


def compute_variance_gain[T: (float, Table)](rate: T) -> T:
    """Return the factor on a parity's mean square for each qubit with the flip ``rate``."""
    return (1 - 2 * rate) ** -2


def infer_readout_matrices(quasi: Table, shots: Table, pauli_keys: NDArray[np.int64]) -> Table:
    """Return ``[qubit, observed, prepared]`` that explain the signs and noise of ``quasi``.

    Args:
        quasi: The quasi-probabilities ``[setting, outcome]``.
        shots: The shots of each setting, shape (S,).
        pauli_keys: The Pauli that each setting measures on each mask of qubits, shape (S, 2ⁿ).

    Raises:
        DataError: If no plausible readout error explains a negative entry.
    """
    n = quasi.shape[1].bit_length() - 1
    padded = quasi + max(find_rounding_step(quasi, _MAX_ROUNDED_DECIMALS), 1e-12)

    def is_feasible(rate: float) -> bool:
        return bool(apply_per_qubit(padded, _build_matrices(np.full((n, 2), rate))).min() >= 0)

    if (lowest := bisect.bisect_left(ERROR_RATES, True, key=is_feasible)) == len(ERROR_RATES):
        raise DataError(
            f"quasi-probabilities must come from inverting readout errors of at most "
            f"{ERROR_RATES[-1]:.0%} per qubit, but those cannot give {quasi.min():.3g}; pass the "
            "raw counts, with their calibration"
        )
    rate = _estimate_rate_from_scatter(quasi, shots, pauli_keys)
    rates = np.full((n, 2), max(rate, ERROR_RATES[lowest]))
    # Only the worst qubit needs the rate that makes all entries non-negative.
    for qubit in range(n if ERROR_RATES[lowest] > rate else 0):
        others = _build_matrices(rates * (np.arange(n) != qubit)[:, None])
        pairs = apply_per_qubit(padded, others).reshape(-1, 2, 2**qubit)
        ratios = (-pairs[:, ::-1] / np.maximum(pairs, 1e-30) * (pairs > 0)).max(axis=(0, 2))
        for _ in range(4):
            rates[qubit] = np.clip(ratios * (1 - rates[qubit, ::-1]), rate, ERROR_RATES[lowest])
    return _build_matrices(rates)


def _build_matrices(rates: Table) -> Table:
    """Return the confusion matrices of the flip ``rates[qubit, prepared]``."""
    return np.where(np.eye(2, dtype=bool), 1 - rates[:, None], rates[:, None])


def _estimate_rate_from_scatter(quasi: Table, shots: Table, pauli_keys: NDArray[np.int64]) -> float:
    """Compare the settings that measure one Pauli: a value y has variance (gainʷ − y²)/shots."""
    _, first, index, repeats = np.unique(pauli_keys.ravel(), True, True, True)
    values, weights = apply_walsh_hadamard(quasi).ravel(), shots.repeat(quasi.shape[1])
    means = np.bincount(index, weights * values) / np.bincount(index, weights)
    scatter = np.bincount(index, weights * (values - means[index]) ** 2)
    pauli_weights = np.bitwise_count(first % quasi.shape[1])
    rows = np.flatnonzero((repeats > 1) & (pauli_weights > 0))
    rows = rows[:: 1 + len(rows) // _MAX_COMPARED_PAULIS]
    gains = compute_variance_gain(ERROR_RATES)[:, None] ** pauli_weights[rows]
    variances = gains - np.minimum(means[rows] ** 2, 1) + 1 / shots.max()
    losses = ((repeats[rows] - 1) * np.log(variances) + scatter[rows] / variances).sum(axis=1) / 2
    losses += ERROR_RATES / _PRIOR_RATE
    cumulative = np.exp(losses.min() - losses).cumsum()
    return float(ERROR_RATES[np.searchsorted(cumulative, _QUANTILE * cumulative[-1])])
