"""The goodness of fit of a `LowRankState`, and causes of a poor fit that `qstkit.load` removes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import singledispatch
from typing import Any, NamedTuple, cast

import numpy as np

from qstkit.data import Counts, Dataset, PackedCounts, Projections
from qstkit.data.ordering import reverse_labels
from qstkit.distributed.partitioned_data import PartitionedData
from qstkit.estimation.goodness import Goodness, retest_fit
from qstkit.likelihoods import FactorLikelihood, create_likelihood
from qstkit.solvers import MaximumLikelihood
from qstkit.solvers.initialization import resize_rank
from qstkit.solvers.optimization import MEDIUM, maximize_likelihood
from qstkit.states import LowRankState

_MAX_EFFICIENCY_QUBITS = 3
# An alternative must gain this log-likelihood and, if it fits poorly as well, reduce the deviance
# by this factor.
_MIN_GAIN, _MIN_IMPROVEMENT = 10.0, 5

_OPPOSITE_ORDERS = (
    "The data fit {} if labels and bit strings have qubit 0 at opposite ends. If labels start with "
    "it, load them with `label_order='left', bit_order='right'` or `--label-order left --bit-order "
    "right`; if bit strings do, with `label_order='right', bit_order='left'` or `--label-order "
    "right --bit-order left`"
)
_EQUAL_ORDERS = (
    "The data fit {} if labels and bit strings have qubit 0 at the same end. If that is the right "
    "end, load them with `label_order='right', bit_order='right'` or `--label-order right "
    "--bit-order right`; otherwise with `label_order='left', bit_order='left'` or `--label-order "
    "left --bit-order left`"
)
_EFFICIENCIES = (
    "The data fit {} if the detectors of outcomes 0 and 1 have unequal efficiencies. Load them "
    "with `efficiencies='fit'` or `--efficiencies fit`"
)


class Alternative(NamedTuple):
    """Another interpretation of a dataset.

    Attributes:
        data: The data under that interpretation.
        description: The cause and the option that selects it, with ``{}`` for the fit's quality.
        min_gain: The log-likelihood that it must gain.
    """

    data: Dataset
    description: str
    min_gain: float = _MIN_GAIN


@singledispatch
def list_alternatives(data: Dataset) -> Iterator[Alternative]:
    """Yield the interpretations to try if ``data`` fit poorly, as registered for their type."""
    return iter(())


def _reverse_settings(counts: Counts) -> Counts:
    return replace(counts, settings=reverse_labels(counts.settings))


@list_alternatives.register(cast(type[Dataset], PartitionedData))
def _list_partitioned_alternatives(data: Any) -> Iterator[Alternative]:
    return list_alternatives.dispatch(type(data.shard))(data)


@list_alternatives.register(Counts)
def _list_count_alternatives(data: Counts) -> Iterator[Alternative]:
    # Reversing both labels and bits only renumbers the qubits, so the data cannot show which of
    # the two is reversed. For a symmetric state, the losses of the orders differ as √(cells).
    description = _EQUAL_ORDERS if data.origin.opposite_orders else _OPPOSITE_ORDERS
    min_gain = _MIN_GAIN + 2 * (len(data) << data.n) ** 0.5
    yield Alternative(data.map_shards(_reverse_settings), description, min_gain)
    if data.n <= _MAX_EFFICIENCY_QUBITS and data.readout is None:
        index, outcomes = np.indices((len(data), 2**data.n)).reshape(2, -1)
        counts = data.rows().ravel().astype(float)
        yield from list_alternatives(Projections(data.settings[index], outcomes, counts))


@list_alternatives.register(PackedCounts)
def _list_no_alternatives(data: PackedCounts) -> Iterator[Alternative]:
    # Unitaries are indexed by qubit, so they have no labels whose order could be wrong.
    return iter(())


@list_alternatives.register(Projections)
def _list_projection_alternatives(data: Projections) -> Iterator[Alternative]:
    has_efficiencies = data.efficiencies is not None or data.fit_efficiencies
    if data.n <= _MAX_EFFICIENCY_QUBITS and len(data) == 6**data.n and not has_efficiencies:
        yield Alternative(replace(data, fit_efficiencies=True), _EFFICIENCIES)


def diagnose_fit(
    likelihood: FactorLikelihood, goodness: Goodness, state: LowRankState, rng: np.random.Generator
) -> Goodness:
    """Return the poor ``goodness`` with its cause, if an alternative explains it.

    Args:
        likelihood: The data.
        goodness: The result of `assess_goodness_of_fit`.
        state: The last fit that it tested.
        rng: Draws simulated data and the starts of fits.
    """
    # Data that carry a circuit were measured by qstkit or Qiskit, so their conventions are known.
    if likelihood.data.origin.qpy is not None or likelihood.n == 1:
        return goodness
    return replace(goodness, cause=_find_cause(likelihood, state, goodness.ratio, rng))


def _find_cause(
    likelihood: FactorLikelihood, state: LowRankState, ratio: float, rng: np.random.Generator
) -> str | None:
    """Describe the best alternative that explains a deviance of ``ratio`` times shot noise."""
    causes, device = [], "gpu" if likelihood.context.on_gpu else "cpu"
    for data, description, min_gain in list_alternatives(likelihood.data):
        if isinstance(data, PartitionedData):
            alternative: FactorLikelihood = data.likelihood.with_data(data)
        else:
            alternative = create_likelihood(data, device, likelihood.fit_context.progress)
        fit = MaximumLikelihood(tolerance=MEDIUM).solve(alternative, rng).state
        if fit.rank < state.rank:  # so that both losses have as many parameters
            fit = maximize_likelihood(alternative, resize_rank(fit, state.rank, rng), MEDIUM).state
        if (gain := likelihood.compute_loss(state) - alternative.compute_loss(fit)) < min_gain:
            continue
        result = retest_fit(alternative, lambda: fit, rng)  # noqa: B023 (it is called at once)
        if result.ok or result.ratio * _MIN_IMPROVEMENT < ratio:
            quality = (
                "within shot noise" if result.ok else f"{ratio / result.ratio:.3g} times better"
            )
            causes.append((gain, description.format(quality)))
        if result.ok:
            break
    return max(causes)[1] if causes else None
