"""Expectation values of Paulis and of their sums."""

from __future__ import annotations

import numpy as np

from qstkit.arrays import find_distinct_rows
from qstkit.data.pauli_terms import PauliTerms
from qstkit.estimation.direct import bounds
from qstkit.estimation.direct.means import Codes, Floats, PauliMeans, clip_interval
from qstkit.estimation.estimate import Estimate


def estimate_observables(means: PauliMeans, terms: PauliTerms) -> list[Estimate | None]:
    """Return the estimate of each observable, or None where the data do not determine it."""
    first = terms.starts[:-1]
    single = np.flatnonzero((np.diff(terms.starts) == 1) & terms.codes[first].any(axis=1))
    results: list[Estimate | None] = [None] * len(first)
    if len(single):
        rows = first[single]
        estimates = means.estimate_separately(terms.codes[rows], terms.coefficients[rows])
        for index, estimate in zip(single.tolist(), estimates, strict=True):
            results[index] = estimate
    return [
        result or _estimate_sum(means, *_simplify_terms(terms, index))
        for index, result in enumerate(results)
    ]


def _simplify_terms(terms: PauliTerms, index: int) -> tuple[Codes, Floats, float]:
    """Return the distinct Paulis of one observable, their coefficients, and its constant."""
    rows = slice(*terms.starts[index : index + 2])
    first, inverse = find_distinct_rows(terms.codes[rows])
    codes, coefficients = terms.codes[rows][first], np.bincount(inverse, terms.coefficients[rows])
    is_constant = ~codes.any(axis=1)
    kept = ~is_constant & (coefficients != 0)
    return codes[kept], coefficients[kept].astype(float), float(coefficients[is_constant].sum())


def _estimate_sum(
    means: PauliMeans, codes: Codes, coefficients: Floats, constant: float
) -> Estimate | None:
    if not len(codes):
        return bounds.create_constant(constant)
    linear = means.estimate_sum(codes, coefficients)
    missing = float(np.abs(coefficients[linear.shots == 0]).sum())
    if missing and not means.is_randomized:
        return None
    radius = float(np.abs(coefficients).sum())
    return clip_interval(linear.to_estimate(constant), constant, radius, missing)


def bound_observable(means: PauliMeans, terms: PauliTerms, index: int) -> Estimate:
    """Return the bounds on observable ``index``, some of whose Paulis were not measured.

    Raises:
        UnderdeterminedError: If the bounds are its whole range.
    """
    codes, coefficients, constant = _simplify_terms(terms, index)
    linear, n = means.estimate_sum(codes, coefficients), codes.shape[1]
    is_missing = linear.shots == 0
    qubits = np.flatnonzero(codes.any(axis=0) | (n <= bounds.MAX_DUAL_QUBITS)).tolist()
    if len(qubits) <= bounds.MAX_DUAL_QUBITS:
        operator = np.tensordot(coefficients, bounds.create_pauli_matrices(codes[:, qubits]), 1)
        operator += constant * np.eye(len(operator))
        minimum, maximum = np.linalg.eigvalsh(operator)[[0, -1]]
        result = bounds.bound_operator(means, operator, qubits)
    else:
        radius, missing = np.abs(coefficients).sum(), np.abs(coefficients[is_missing]).sum()
        minimum, maximum = constant - radius, constant + radius
        lower, upper = (linear.to_estimate(constant + sign * missing) for sign in (-1, 1))
        result = bounds.create_bounds(lower, upper)
    quantity = f"observable {index}" if len(terms.starts) > 2 else "the observable"
    return bounds.require_informative(result, minimum, maximum, quantity, codes[is_missing])
