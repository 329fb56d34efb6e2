"""The checks that process counts determine a channel."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import factorize_rows
from qstkit.data import ProcessCounts
from qstkit.errors import UnderdeterminedError
from qstkit.kernels import Array
from qstkit.kernels.channels.transfer import compute_row_kronecker, list_digits
from qstkit.kernels.pauli_codes import LETTERS
from qstkit.likelihoods import Likelihood
from qstkit.likelihoods.channel import ChannelLikelihood
from qstkit.solvers.channels.rank_selection import mix_with_random_channel
from qstkit.solvers.optimization import ROUGH, maximize_likelihood
from qstkit.states.channel import ChannelState

# The indices of the letters 0, 1, + and r, which span a qubit's operators.
_SPANNING_LETTERS = np.array([0, 1, 2, 4], np.uint8)
_SPAN_TOLERANCE = 1e-2
_MAX_SPAN_QUBITS, _MAX_LISTED = 4, 8
# Above four qubits, data with this many values for each parameter get no search.
_REDUNDANCY = 8
# The search trades this much log-likelihood for a unit of overlap with the fit. A second channel
# counts if it is within the loss and below the fidelity; with few shots, any would be.
_OVERLAP_PENALTY, _LOSS_TOLERANCE, _MAX_FIDELITY, _MIN_SHOTS = 60.0, 5.0, 0.7, 2000


def _gather_rows(likelihood: Likelihood) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    data: ProcessCounts = likelihood.data  # type: ignore[assignment]
    shards = likelihood.group.allgather((data.inputs, data.settings.to_codes()))
    return np.concatenate([s[0] for s in shards]), np.concatenate([s[1] for s in shards])


def _find_missing_inputs(data: ProcessCounts, inputs: NDArray[np.uint8]) -> list[str]:
    """Return inputs from ``0 1 + r`` with which the distinct ``inputs`` span all operators."""
    candidates = _SPANNING_LETTERS[list_digits(inputs.shape[1], 4)]
    measured, remainders = (
        compute_row_kronecker(data.alphabet.vectors[rows][:, :, None])[:, 0]
        for rows in (inputs, candidates)
    )
    values, vectors = np.linalg.eigh(measured.T @ measured)
    remainders = remainders @ vectors[:, values < _SPAN_TOLERANCE**2]
    missing = []
    for index, remainder in enumerate(remainders):
        if (norm := np.linalg.norm(remainder)) > _SPAN_TOLERANCE:
            missing.append(index)
            remainders[index + 1 :] -= (
                np.outer(remainders[index + 1 :] @ remainder, remainder) / norm**2
            )
    return data.alphabet.format_labels(candidates[missing])


def _format_labels(labels: list[str]) -> str:
    rest = len(labels) - _MAX_LISTED
    return ", ".join(map(repr, labels[:_MAX_LISTED])) + f" and {rest:,} more" * (rest > 0)


def check_operator_span(likelihood: ChannelLikelihood) -> None:
    """Raise an `UnderdeterminedError` that names what to add, if inputs or bases are missing."""
    data, (inputs, codes) = likelihood.data, likelihood.call_on_all_ranks(_gather_rows)
    for qubit, column in enumerate(inputs.T):
        letters = np.flatnonzero(np.bincount(column)).astype(np.uint8)[:, None]
        if missing := _find_missing_inputs(data, letters):
            present = _format_labels(data.alphabet.format_labels(letters))
            raise UnderdeterminedError(
                f"the inputs of qubit {qubit}, {present}, do not "
                f"span its operators, so they do not determine the process; add rows "
                f"with its input {_format_labels(missing)}",
                missing,
            )
    for qubit, column in enumerate(codes.T):
        if missing := [LETTERS[k] for k in (1, 3, 2) if not (column == k).any()]:
            raise UnderdeterminedError(
                f"output qubit {qubit} is never measured in {' or '.join(missing)}, so the counts "
                f"do not determine the process; add settings that have it",
                missing,
            )
    if likelihood.complete or data.input_count > _MAX_SPAN_QUBITS:
        return
    distinct = factorize_rows(inputs)[0]
    # A random subset of the rows need not span, but a list of inputs with all settings must.
    if len(inputs) == len(distinct) * 3**data.n and (
        missing := _find_missing_inputs(data, distinct)
    ):
        raise UnderdeterminedError(
            f"the {len(distinct)} inputs do not span the operators of {data.input_count} qubits, "
            f"so they do not determine the process; add the inputs {_format_labels(missing)}",
            missing,
        )


def check_channel_identifiability(
    likelihood: ChannelLikelihood, state: ChannelState, rng: np.random.Generator
) -> ChannelState | None:
    """Search incomplete data for a distant channel that fits as well as ``state``.

    Returns:
        A channel that fits better, if the search found one.

    Raises:
        UnderdeterminedError: If a distant channel fits equally well.
    """
    is_large = max(likelihood.n, likelihood.data.input_count) > _MAX_SPAN_QUBITS
    is_redundant = is_large and likelihood.size > _REDUNDANCY * state.count_parameters()
    if likelihood.complete or is_redundant or likelihood.information < _MIN_SHOTS:
        return None
    xp, fitted = likelihood.context.xp, likelihood.context.as_factor(state.choi.factor)
    penalty = _OVERLAP_PENALTY / (state.compute_purity() * (state.success or 1))

    def evaluate_penalized(factor: Array, floor: float) -> tuple[float, Array, float]:
        loss, gradient, derivative = likelihood.evaluate_negative_log_likelihood(factor, floor)
        inner = fitted.conj().T @ factor
        overlap = float(xp.vdot(inner, inner).real) + floor * (1 - state.choi.floor) / likelihood.d
        derivative += penalty * (1 - state.choi.floor) / likelihood.d
        return loss + penalty * overlap, gradient + 2 * penalty * (fitted @ inner), derivative

    best_loss = likelihood.compute_loss(state)
    for weight in 0.5, 2.0, 100.0:
        start = mix_with_random_channel(state, weight, rng)
        other = maximize_likelihood(
            likelihood,
            start,
            ROUGH,
            steps=100,
            stage="identifiability",
            objective=evaluate_penalized,
        ).state
        excess = likelihood.compute_loss(other) - best_loss
        if (fidelity := other.compute_fidelity(state)) > _MAX_FIDELITY or excess > _LOSS_TOLERANCE:
            continue
        if excess < -_LOSS_TOLERANCE:
            return other
        raise UnderdeterminedError(
            f"the {likelihood.row_count:,} pairs of input and setting do not determine the "
            f"process: two channels with a fidelity of {fidelity:.2f} fit equally well; add other "
            f"pairs, drawn at random"
        )
    return None
