"""The projector data of a subset of the qubits."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from qstkit.data import Counts, Expectations, Projections
from qstkit.estimation.goodness import Goodness
from qstkit.estimation.observables import PauliSum, list_all_paulis
from qstkit.kernels import ComputeContext
from qstkit.likelihoods import ProjectionsLikelihood, create_likelihood


def reduce_projections(
    likelihood: ProjectionsLikelihood, qubits: list[int], goodness: Goodness
) -> Counts | Projections | Expectations | None:
    """Return the data of ``qubits``, of which the first becomes qubit 0.

    Pauli estimates from projectors are correlated, so the projectors are summed over the outcomes
    of the other qubits wherever that is possible: disjoint sums are independent.

    Args:
        likelihood: The data of all qubits.
        qubits: The qubits to keep.
        goodness: The goodness of fit of all the data, which scales the errors.

    Returns:
        Data that determine the reduced state, or None if the projectors do not.
    """
    data, kept = likelihood.data, likelihood.data.relabel_qubits(qubits)
    if len(qubits) == data.n:
        return kept
    if not data.fit_efficiencies and not math.isinf(goodness.variance_scale):
        summed = _sum_projectors(likelihood, kept, goodness)
        if summed is not None and create_likelihood(summed, "cpu").complete:
            return summed.simplest()
    return _estimate_paulis(likelihood, qubits, goodness) if likelihood.complete else None


def _sum_projectors(
    likelihood: ProjectionsLikelihood, kept: Projections, goodness: Goodness
) -> Projections | None:
    """Sum the rows of ``kept`` whose traced-out qubits have all the outcomes of their setting."""
    outcome_count = 2 ** (likelihood.n - kept.n)
    keys = np.stack([likelihood.data.settings.keys, kept.outcomes])
    _, group, group_sizes = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(group_sizes[group] == outcome_count)
    kept, noise = kept.take(rows), likelihood.noise
    if not kept.counts.any():
        return None
    keys = np.stack([kept.settings.keys, kept.outcomes])
    _, first, index = np.unique(keys, axis=1, return_index=True, return_inverse=True)
    exposures, durations = noise.exposures[rows], np.bincount(index) / outcome_count
    summed = Projections(kept.settings[first], kept.outcomes[first], np.zeros(0), kept.origin)
    if goodness.ok and not kept.analogue and np.allclose(exposures, exposures[first][index]):
        return replace(
            summed,
            counts=np.bincount(index, kept.counts),
            durations=durations * exposures[first],
            accidentals=None if kept.accidentals is None else np.bincount(index, kept.accidentals),
        )
    # A sum with unequal weights is not Poisson, so it carries its standard error.
    variances = (
        goodness.variance_scale * likelihood.noise.estimate_count_variances()[rows] / exposures**2
    )
    if not kept.analogue:
        variances = np.maximum(variances, exposures**-2 / outcome_count)
    return replace(
        summed,
        counts=np.bincount(index, (kept.counts - noise.accidentals[rows]) / exposures),
        durations=durations,
        errors=np.sqrt(np.bincount(index, variances)),
        analogue=True,
    )


def _estimate_paulis(
    likelihood: ProjectionsLikelihood, qubits: list[int], goodness: Goodness
) -> Expectations:
    """Return the Pauli values of ``qubits``, with errors that bound their correlations."""
    paulis = list_all_paulis(len(qubits))
    embedded, context = paulis.embed_qubits(qubits, likelihood.n), ComputeContext()
    terms = (PauliSum(embedded[k : k + 1], np.ones(1), context) for k in range(len(paulis)))
    linear = [
        likelihood.inversion.linearize_expectation(term.to_traceless_matrix()) for term in terms
    ]
    values, gradients, prior_variances = map(np.array, zip(*linear, strict=True))
    gradients *= np.sqrt(
        min(goodness.variance_scale, 1e6) * likelihood.noise.estimate_count_variances()
    )
    factor = np.column_stack([gradients, np.sqrt(prior_variances)])
    errors = np.maximum(np.linalg.norm(factor, axis=1), 1e-7)
    # The correlation matrix is at most its largest eigenvalue times the identity.
    errors *= np.linalg.norm(factor / errors[:, None], 2)
    origin = likelihood.data.origin.select_qubits(qubits)
    return Expectations(paulis, values, None, np.minimum(errors, 1), origin)
