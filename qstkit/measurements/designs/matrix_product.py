"""Importance sampling of the Paulis of a matrix product state."""

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.data.settings import Settings
from qstkit.kernels.pauli_codes import MATRICES
from qstkit.measurements.designs.variance import (
    FidelityVariance,
    fill_identities,
    list_single_qubit_paulis,
    predict_calibration_term,
    predict_pauli_spread,
)
from qstkit.states import TensorNetworkState
from qstkit.states.shadow_scores import create_shadow_scorer, simulate_ideal_scores

type Codes = NDArray[np.uint8]

_BLOCK_ENTRIES = 2**18
_PROBE_SETTINGS, _PROBE_SHOTS = 256, 64


def sample_paulis(state: TensorNetworkState, count: int, rng: np.random.Generator) -> Codes:
    """Return ``count`` Paulis ``[draw, qubit]``, drawn with probability ⟨P⟩²/d in a pure state.

    The tensors are isometries, so the probability of the first letters is the squared norm of their
    left environment.
    """
    codes = np.empty((count, state.n), np.uint8)
    for rows in iterate_slices(count, _BLOCK_ENTRIES // state.bond_dimension**2):
        index = np.arange(rows.stop - rows.start)
        environments = np.ones((len(index), 1, 1), complex)
        for qubit, tensor in zip(state.chain, state.tensors, strict=True):
            matrix, right = tensor.reshape(len(tensor), -1), tensor.shape[3]
            blocks = (matrix.T @ environments @ matrix.conj()).reshape(-1, 2, right, 2, right)
            candidates = np.tensordot(MATRICES, blocks, ((2, 1), (1, 3)))
            weights = (np.abs(candidates) ** 2).sum(axis=(2, 3))
            totals = weights.cumsum(axis=0)
            choice = (totals[:-1] <= totals[-1] * rng.random(len(index))).sum(axis=0)
            environments = candidates[choice, index] / weights[choice, index, None, None] ** 0.5
            codes[rows, qubit] = choice
    return codes


def draw_rows(
    state: TensorNetworkState, count: int, rng: np.random.Generator
) -> tuple[Codes, Codes, NDArray[np.int64], NDArray[np.float64]]:
    """Return ``count`` settings, the drawn Paulis, their one stratum and its weight."""
    paulis = sample_paulis(state, count, rng)
    return fill_identities(paulis, rng), paulis, np.zeros(count, np.int64), np.ones(1)


def predict_variance(
    state: TensorNetworkState, errors: NDArray[np.float64], fidelity: float
) -> FidelityVariance:
    """Return the variance, from simulated shots of the target with the readout ``errors`` (n,)."""
    rng = np.random.default_rng(0)
    rows, paulis, _, _ = draw_rows(state, _PROBE_SETTINGS, rng)
    settings = Settings(rows)
    if scorer := create_shadow_scorer(state, _PROBE_SETTINGS, _PROBE_SETTINGS * _PROBE_SHOTS):
        scores = simulate_ideal_scores(scorer, state, settings, _PROBE_SHOTS, errors, rng)
        scores /= scorer.compute_ideal_means(settings)[:, None]
        # The true mean is 1, so a deficit shows rare scores that the probe did not draw.
        deficit = max(abs(scores.mean() - 1) - 3 * scores.std() / scores.size**0.5, 0)
        second_moment = (scores**2).mean() + scores.size * deficit**2
    else:
        amplification = np.exp((paulis > 0) @ (-2 * np.log1p(-2 * errors)))
        second_moment = (amplification / state.compute_code_expectations(paulis) ** 2).mean()
    singles = state.compute_code_expectations(list_single_qubit_paulis(state.n))
    polarization = (singles**2).reshape(-1, 3).sum(axis=1)
    calibration = predict_calibration_term(errors, (paulis > 0).mean(axis=0), polarization)
    return FidelityVariance(
        predict_pauli_spread(state.n, fidelity),
        float(max(second_moment - min(fidelity, 0.995) ** 2, 0)),
        fidelity**2 * calibration,
    )
