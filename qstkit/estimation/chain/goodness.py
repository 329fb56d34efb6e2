"""The tests of whether a tensor network holds the correlations that the shots show."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from qstkit.estimation.goodness import Goodness
from qstkit.kernels import to_host
from qstkit.likelihoods.chain import ChainLikelihood
from qstkit.states import TensorNetworkState

# A misfit is poor if it is significant, by this many standard deviations, and also large.
_MIN_POOR_SCORE = 5.0
_MIN_POOR_RATIO, _MIN_POOR_EXCESS_PER_OUTCOME = 1.1, 1e-4
# Longer blocks have too few collisions in 500 shots.
_BLOCK_SIZE, _MAX_BLOCK_COUNT, _MAX_BLOCK_ENTRIES = 16, 4, 2**17
# A fit whose purity for each qubit is below this is nearly maximally mixed.
_MIN_PURITY_PER_QUBIT = 0.55
_ENTANGLEMENT_ADVICE = (
    "Use a shallower circuit, a chain that follows its gates, or a dense solver; "
    "estimate_expectations and estimate_purity need no fit"
)


def assess_chain_fit(likelihood: ChainLikelihood, state: TensorNetworkState) -> Goodness:
    """Test the windows of ``likelihood``, and then blocks that are longer than any window."""
    observed, mean, variance = (float(a.sum()) for a in likelihood.compute_site_statistics(state))
    expected = max(mean - state.count_parameters(), mean / 2, 1.0)
    ratio, score = observed / expected, (observed - expected) / math.sqrt(max(variance, 1.0))
    result = Goodness(True, float(ratio), math.erfc(score / math.sqrt(2)) / 2)
    excess = (observed - expected) / (likelihood.information * state.n)
    if (
        score > _MIN_POOR_SCORE
        and ratio > _MIN_POOR_RATIO
        and excess > _MIN_POOR_EXCESS_PER_OUTCOME
    ):
        cause = (
            f"Bond dimension {state.bond_dimension} and Kraus dimension {state.kraus_dimension} do "
            f"not hold the correlations of {likelihood.terms.window} neighbours, or the run has "
            "drift or miscalibration. Raise bond_dimension and kraus_dimension, or give a chain "
            "that follows the circuit's gates"
        )
        return replace(result, ok=False, cause=cause)
    for block in _list_blocks(state.chain) if state.n > likelihood.terms.window else ():
        ratio, score = _compare_collisions(likelihood, state, block)
        if score > _MIN_POOR_SCORE and ratio > _MIN_POOR_RATIO:
            cause = (
                f"The outcomes of the {len(block)} qubits from {block[0]} to {block[-1]} repeat "
                "more often than the fit allows, so the state has too much entanglement for a "
                f"tensor network. {_ENTANGLEMENT_ADVICE}"
            )
            return Goodness(False, ratio, math.erfc(score / math.sqrt(2)) / 2, cause=cause)
    if state.n > _BLOCK_SIZE and state.compute_purity() ** (1 / state.n) < _MIN_PURITY_PER_QUBIT:
        cause = (
            "The fit is nearly maximally mixed, and these shots cannot tell that from a state with "
            f"too much entanglement for a tensor network. {_ENTANGLEMENT_ADVICE}"
        )
        return replace(result, ok=False, cause=cause)
    return result


def _list_blocks(chain: tuple[int, ...]) -> list[tuple[int, ...]]:
    count = min(-(-len(chain) // _BLOCK_SIZE), _MAX_BLOCK_COUNT)
    starts = np.linspace(0, max(len(chain) - _BLOCK_SIZE, 0), count).astype(int)
    return [chain[start : start + _BLOCK_SIZE] for start in starts]


def _compare_collisions(
    likelihood: ChainLikelihood, state: TensorNetworkState, block: tuple[int, ...]
) -> tuple[float, float]:
    """Return ``Σq² / Σqp`` over the outcomes of ``block``, and its standard score.

    q is the true distribution and p the fitted one. The first sum is the rate at which two shots
    of a setting are equal, and the second is the mean of p over the shots.
    """
    table = likelihood.table
    rows = np.random.default_rng(0).permutation(len(table))
    count = np.searchsorted(np.diff(table.starts)[rows].cumsum(), _MAX_BLOCK_ENTRIES) + 1
    table = table.take(rows[: max(count, 30)]).select_qubits(block)
    table = replace(table, passes=None).merge_duplicates()
    marginal = likelihood.select_block(block, table)
    train = marginal.convert_state(state.select_subsystems(block))
    logarithms = to_host(marginal.create_shot_operator(table).predict_logarithms(*train))
    weights, index = table.weights, table.setting_index
    collisions = np.bincount(index, weights * (weights - 1), len(table))
    predicted = np.bincount(index, weights * np.exp(logarithms), len(table)) * (table.shots - 1)
    if not (total := predicted.sum()) > 0:
        return 1.0, 0.0
    excess = collisions - predicted
    deviation = math.sqrt(max(len(excess) * excess.var(), 2 * total))
    return float(collisions.sum() / total), float(excess.sum() / deviation)
