"""The goodness of fit of a channel, and the likely cause of a poor one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qstkit.data import ProcessCounts
from qstkit.data.ordering import reverse_labels
from qstkit.estimation.goodness import Goodness, assess_goodness_of_fit, run_deviance_test
from qstkit.kernels.pauli_codes import Y
from qstkit.likelihoods import FitContext
from qstkit.likelihoods.channel import ChannelLikelihood
from qstkit.solvers.channels.rank_selection import can_afford_rank, resize_kraus_rank
from qstkit.solvers.channels.solver import ChannelSolver
from qstkit.solvers.optimization import MEDIUM, ROUGH, maximize_likelihood
from qstkit.states.channel import ChannelState

# An alternative that fits poorly as well must reduce the excess deviance by this factor.
_MIN_IMPROVEMENT = 5
_MAX_DIAGNOSED_QUBITS = 4

_WRONG_Y_SIGN = (
    "A likely cause is a wrong sign of Y{qubit}: the data fit {{}} if the inputs r and l are "
    "exchanged or, equally, the outcomes of the Y setting. r is (|0> + i|1>)/√2, which is "
    "outcome 0 of Y"
)
_OPPOSITE_ORDERS = (
    "The data fit {} if settings and bit strings have qubit 0 at opposite ends; say which with "
    "`label_order` and `bit_order`"
)
_LOSS = (
    "The data fit {} if the process loses shots and all rows had equal trials; call `with_loss()` "
    "on the counts, or pass `--lossy`"
)


def _flip_y_outcomes(data: ProcessCounts, qubits: int) -> ProcessCounts:
    """Return ``data`` with the outcomes of Y exchanged on the mask ``qubits``."""
    flips = (data.settings.to_codes() == Y) @ (1 << np.arange(data.n)) & qubits
    table = np.take_along_axis(data.table, np.arange(2**data.n) ^ flips[:, None], axis=1)
    return replace(data, table=table, passes=None)


def _list_alternatives(data: ProcessCounts) -> Iterator[tuple[ProcessCounts, str]]:
    """Yield other interpretations, each with a description that has ``{}`` for the quality."""
    if data.origin.qpy is not None:  # measured by qstkit or Qiskit, so the conventions are known
        return
    yield _flip_y_outcomes(data, 2**data.n - 1), _WRONG_Y_SIGN.format(qubit="")
    if data.trials is None and data.shots.max() > data.shots.min():
        yield data.with_loss(), _LOSS
    if data.n > 1:
        yield replace(data, settings=reverse_labels(data.settings)), _OPPOSITE_ORDERS
        for qubit in range(data.n):
            yield (
                _flip_y_outcomes(data, 1 << qubit),
                _WRONG_Y_SIGN.format(qubit=f" on qubit {qubit}"),
            )


class _AnyGaugeLikelihood(ChannelLikelihood):
    """The likelihood in which all error that a reference cannot assign belongs to the process.

    A preparation error that is corrected as a readout error leaves an entangling gate that is not
    completely positive. That is no fault of the data, and this likelihood does not see it.
    """

    def __init__(self, data: ProcessCounts, fit_context: FitContext) -> None:
        self._source, spam = data, data.spam
        assert spam.readout is not None
        factors = np.array([factor for *_, factor in spam.list_gauge_bounds()])[:, None, None]
        flips = factors * np.eye(2) + (1 - factors) / 2
        matrices = (spam.readout.matrices @ np.linalg.inv(flips)).clip(0)
        relaxed = data.drop_calibration().with_readout(matrices)
        super().__init__(replace(relaxed, prepared_vectors=spam.physical_vectors), fit_context)

    def _get_source_data(self) -> ProcessCounts:
        return self._source


def _assess_fit(
    likelihood: ChannelLikelihood, state: ChannelState, rng: np.random.Generator
) -> Goodness:
    if likelihood.data.spam.list_gauge_bounds():
        if (goodness := run_deviance_test(likelihood, state)).ok:
            return goodness
        likelihood = _AnyGaugeLikelihood(likelihood.data, likelihood.fit_context)
        state = ChannelSolver().solve(likelihood, rng).state

    def fit_higher_rank() -> ChannelState:
        rank = min(max(4 * state.rank, 16), likelihood.d - 1)
        while rank > state.rank and not can_afford_rank(likelihood, rank // 2):
            rank //= 2
        start = resize_kraus_rank(state, rank, rng) if rank > state.rank else state
        tolerance = MEDIUM if likelihood.d <= 16 else ROUGH
        return maximize_likelihood(likelihood, start, tolerance, stage="goodness of fit").state

    return assess_goodness_of_fit(likelihood, state, fit_higher_rank, lambda: rng)


def assess_channel_fit(likelihood: ChannelLikelihood, state: ChannelState) -> Goodness:
    """Test the deviance of ``state``, and name the cause of a poor fit if one explains it."""
    rng = np.random.default_rng(0)
    goodness = _assess_fit(likelihood, state, rng)
    if goodness.ok or likelihood.n > _MAX_DIAGNOSED_QUBITS:
        return goodness
    cause, best_excess = None, (goodness.ratio - 1) / _MIN_IMPROVEMENT
    for data, description in _list_alternatives(likelihood.data):
        alternative = likelihood.with_data(data)
        result = _assess_fit(alternative, ChannelSolver().solve(alternative, rng).state, rng)
        if result.ratio - 1 < best_excess:
            gain = f"{goodness.ratio / result.ratio:.3g} times better"
            cause = description.format("within shot noise" if result.ok else gain)
            best_excess = result.ratio - 1
        if cause and result.ok:
            break
    return replace(goodness, cause=cause)
