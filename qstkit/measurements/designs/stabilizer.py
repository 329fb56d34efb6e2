"""Stratified sampling of a stabilizer group."""

import math

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.pauli_codes import Z
from qstkit.measurements.designs.variance import (
    FidelityVariance,
    fill_identities,
    list_single_qubit_paulis,
    predict_calibration_term,
    predict_pauli_spread,
)
from qstkit.states import StabilizerState
from qstkit.states.binary_algebra import multiply_matrices, reduce_rows, sample_nonzero_vectors

type Codes = NDArray[np.uint8]

# A setting is a stratum of its own if it measures at least this fraction of the group.
_MIN_SHARED_FRACTION = 1 / 8
# The stabilizers that stand for that setting's subgroup.
_SHARED_TERM_COUNT = 1024
# Rows are allocated for this fidelity, since the optimum hardly depends on it.
_TYPICAL_FIDELITY = 0.8


class StabilizerStrata:
    """The stabilizers that one shared setting measures, if they are many, and all others.

    Args:
        state: A pure state.
        errors: The mean readout error of each qubit, shape (n,).
    """

    def __init__(self, state: StabilizerState, errors: NDArray[np.float64]) -> None:
        self._state, self._errors, n = state, errors, state.n
        self._singles = np.abs(state.compute_code_expectations(list_single_qubit_paulis(n)))
        self._setting = self._find_shared_setting()
        subgroup = state.find_measured_subgroup(self._setting)
        self._shared = subgroup[
            : len(subgroup) * (2.0 ** (len(subgroup) - n) >= _MIN_SHARED_FRACTION)
        ]
        fraction = 2.0 ** (len(self._shared) - n)
        self._weights = np.array([fraction - 2.0**-n, 1 - fraction])
        self._probe = self._sample_others(256, np.random.default_rng(0))
        deviations = self._weights * np.sqrt(self._predict_shot_variances(_TYPICAL_FIDELITY))
        self._fractions = deviations / deviations.sum()

    def _find_shared_setting(self) -> Codes:
        """Return the letters of stabilizers on one qubit or on two neighbours, and else Z."""
        n = self._state.n
        singles = list_single_qubit_paulis(n).reshape(n, 3, n)
        pairs = singles[:, :, None] | np.roll(singles, -1, axis=0)[:, None]
        scores = np.abs(self._state.compute_code_expectations(pairs.reshape(-1, n)))
        scores = scores.reshape(n, 3, 3).sum(axis=2) + 4 * self._singles.reshape(n, 3)
        scores[:, Z - 1] += 0.5
        setting = (1 + scores.argmax(axis=1)).astype(np.uint8)
        if n == 2:  # the letters of the two qubits must belong to the same stabilizer
            partners = np.abs(self._state.compute_code_expectations(pairs[0, setting[0] - 1]))
            setting[1] = 1 + partners.argmax()
        return setting

    def _sample_others(self, count: int, rng: np.random.Generator) -> Codes:
        """Return up to ``count`` distinct stabilizers outside the shared subgroup."""
        n, rank = self._state.n, len(self._shared)
        complement = np.delete(np.eye(n, dtype=np.uint8), reduce_rows(self._shared)[0], axis=0)
        if n > 60:
            vectors = sample_nonzero_vectors(n, 3 * count + 64, rng)
            vectors = vectors[vectors[:, rank:].any(axis=1)][:count]
        else:
            total = 2**n - 2**rank
            values = 2**rank + rng.choice(total, min(count, total), replace=False)
            vectors = (values[:, None] >> np.arange(n) & 1).astype(np.uint8)
        selection = multiply_matrices(vectors, np.vstack([self._shared, complement]))
        return self._state.multiply_generators(selection)[0]

    def _predict_shot_variances(self, fidelity: float) -> NDArray[np.float64]:
        """Return the variance of one shot's score in each of the two strata."""
        e, fidelity = self._errors, min(fidelity, 0.995)
        indicator = np.prod(((1 - e) ** 3 + e**3) / (1 - 2 * e) ** 2)
        parity = np.exp((self._probe > 0) @ (-2 * np.log1p(-2 * e))).sum() / max(
            len(self._probe), 1
        )
        # The mean over a subgroup without the identity is (2ᵏ·indicator − 1)/(2ᵏ − 1).
        scale = 1 / (1 - 2.0 ** -max(len(self._shared), 1))
        shared = fidelity * indicator - fidelity**2
        return np.array([scale**2 * shared, max(parity - fidelity**2, 0)])

    def draw_rows(
        self, count: int, rng: np.random.Generator
    ) -> tuple[Codes, Codes, NDArray[np.int64], NDArray[np.float64]]:
        """Return ``count`` settings, the drawn stabilizers, their strata and the weights."""
        has_shared, has_others = self._weights > 0
        shared_count = int(
            np.clip(round(count * self._fractions[0]), has_shared, count - has_others)
        )
        population = 2**self._state.n - 2 ** len(self._shared)
        if has_shared and 0 < population < count - shared_count:  # whole cycles are balanced
            shared_count = count - (count - shared_count) // population * population
        elif 0 < population <= count - has_shared:
            shared_count = min(shared_count, count - population)
        others = self._sample_others(count - shared_count, rng)
        cycle = np.arange(count - shared_count) % max(len(others), 1)
        rows = [np.tile(self._setting, (shared_count, 1)), fill_identities(others, rng)[cycle]]
        vectors = sample_nonzero_vectors(len(self._shared), _SHARED_TERM_COUNT, rng)
        shared = self._state.multiply_generators(multiply_matrices(vectors, self._shared))[0]
        strata = np.repeat([0, 1], [len(shared), len(others)])
        return rng.permutation(np.vstack(rows)), np.vstack([shared, others]), strata, self._weights

    def predict_variance(self, fidelity: float) -> FidelityVariance:
        """Return the variance for an expected ``fidelity``."""
        n, weights, fractions = self._state.n, self._weights, np.maximum(self._fractions, 1e-300)
        within = (weights**2 * self._predict_shot_variances(fidelity) / fractions).sum()
        between = weights[1] ** 2 * predict_pauli_spread(n, fidelity) / fractions[1]
        polarization = self._singles.reshape(n, 3).sum(axis=1)
        calibration = predict_calibration_term(self._errors, 0.75 - polarization / 4, polarization)
        population = (2**n - 2 ** len(self._shared)) if n < 60 else math.inf
        exhaustive_count = max(population / fractions[1], 1.0)
        return FidelityVariance(
            float(between), float(within), fidelity**2 * calibration, float(exhaustive_count)
        )
