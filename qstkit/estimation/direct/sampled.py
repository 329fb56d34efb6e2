"""Estimates from Paulis that were sampled in strata."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from qstkit.arrays import find_distinct_rows
from qstkit.data.design import PauliSample
from qstkit.estimation.direct.means import Codes, Floats, LinearEstimate, PauliMeans
from qstkit.estimation.estimate import Estimate
from qstkit.states import StabilizerState
from qstkit.states.binary_algebra import multiply_matrices, sample_nonzero_vectors

_SUBGROUP_TERM_COUNT = 1024


@dataclass(frozen=True, eq=False)
class Stratum:
    """The sum ``weight · mean(⟨P⟩/value)``, of which the ``paulis`` are a sample.

    Attributes:
        paulis: ``[term, qubit]``.
        values: The divisor of each.
        weight: The factor on the mean.
        population: The number of Paulis, if they were drawn uniformly without replacement.
    """

    paulis: Codes
    values: Floats
    weight: float
    population: float = math.inf


def list_design_strata(sample: PauliSample) -> list[Stratum]:
    """Return the strata of a fidelity design that have weight."""
    strata = []
    for index in np.flatnonzero(sample.weights):
        rows, weight = np.flatnonzero(sample.strata == index), float(sample.weights[index])
        population = math.inf
        if sample.target["kind"] == StabilizerState.kind:
            rows = rows[find_distinct_rows(sample.paulis[rows])[0]]
            population = weight * 2.0 ** min(sample.paulis.shape[1], 1000)
        strata.append(Stratum(sample.paulis[rows], sample.values[rows], weight, population))
    return strata


def sample_subgroup(state: StabilizerState, basis: Codes) -> Stratum:
    """Return the stratum whose sum, plus ``1 − weight``, is the projector of a subgroup.

    ``basis`` (k, r) selects the generators of ``state`` in each of the subgroup's own.
    """
    vectors = sample_nonzero_vectors(len(basis), _SUBGROUP_TERM_COUNT, np.random.default_rng(0))
    codes, signs = state.multiply_generators(multiply_matrices(vectors, basis))
    return Stratum(codes, signs, 1 - 2.0 ** -len(basis), 2.0 ** min(len(basis), 1000) - 1)


def estimate_strata(means: PauliMeans, strata: list[Stratum]) -> Estimate | None:
    """Estimate ``1 + Σ weight·(mean(⟨P⟩/value) − 1)``, or return None if a stratum has no shots.

    Paulis that were not measured, as in a run that stopped early, are left out of their sample.
    """
    codes = np.vstack([stratum.paulis for stratum in strata])
    first, index = find_distinct_rows(codes)
    is_measured = means.count_shots(codes[first]) > 0
    samples, coefficients = [], np.zeros(len(first))
    stops = np.cumsum([len(stratum.values) for stratum in strata])
    for stratum, terms in zip(strata, np.split(index, stops[:-1]), strict=True):
        terms, values = terms[is_measured[terms]], stratum.values[is_measured[terms]]
        if not len(terms):
            return None
        samples.append((terms, values))
        np.add.at(coefficients, terms, stratum.weight / (len(terms) * values))
    linear = means.estimate_sum(codes[first], coefficients)
    parts = np.array(
        [
            _compute_sampling_variance(linear, s, *sample)
            for s, sample in zip(strata, samples, strict=True)
        ]
    )
    variance = max(linear.variance + parts[:, 0].sum(), linear.variance / 100)
    # Welch and Satterthwaite's degrees of freedom.
    degrees_of_freedom = variance**2 / (parts[:, 1].sum() or 1e-300)
    return Estimate.from_variance(
        linear.value + 1 - sum(stratum.weight for stratum in strata),
        variance,
        (linear.skew * linear.shot_variance + parts[:, 2].sum()) / (variance or 1),
        min(degrees_of_freedom, linear.degrees_of_freedom),
    )


def _compute_sampling_variance(
    linear: LinearEstimate, stratum: Stratum, terms: np.ndarray, values: Floats
) -> tuple[float, float, float]:
    """Return the variance from the choice of Paulis, half its own variance, and a third moment.

    The spread of the terms includes their shot noise, which `LinearEstimate` already has.
    """
    count, ratios = len(terms), linear.means[terms] / values
    scale = stratum.weight**2 * max(1 - count / stratum.population, 0) / count
    if count == 1:  # the mean of a sign has a variance of at most 1 − mean²
        return scale * max(1 - ratios[0] ** 2, 0), 0.0, 0.0
    spread, noise = ratios.var(ddof=1), (linear.variances[terms] / values**2).mean()
    # The variances of single shots are upper bounds, which the spread corrects.
    excess = np.mean(linear.shots[terms] < 2) * ratios.mean() ** 2
    third = scale * stratum.weight / count * ((ratios - ratios.mean()) ** 3).mean()
    fraction = max(1 - noise / (spread or 1), 0)
    return (
        scale * max(spread - noise, -excess),
        (scale * spread) ** 2 / (count - 1),
        third * fraction**1.5,
    )
