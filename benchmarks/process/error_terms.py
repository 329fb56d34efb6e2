"""The coverage of the unitarity and of the error split, against Qiskit's dense algebra."""

import functools

import numpy as np
from qiskit.quantum_info import PTM, Chi, Kraus, Operator, pauli_basis

import qstkit
from benchmarks.process.problems import Problem

COLUMNS = "unitarity", "coherent", "stochastic", "rotations", "rates"
_ROUNDING_TOLERANCE = 1e-7


@functools.cache
def compute_true_terms(problem: Problem) -> list[np.ndarray]:
    """Return the true values of each of `COLUMNS`.

    Damping has a χ matrix with a real first column, so the unitary error is the problem's rotation.
    """
    n, d, error = problem.n, 2**problem.n, Kraus(list(problem.error_operators))
    cos, sin = np.cos(problem.rotation / 2), np.sin(problem.rotation / 2)
    rotation = Operator(functools.reduce(np.kron, [np.array([[cos, -sin], [sin, cos]])] * n))
    rates = np.diag(Chi(error.dot(rotation.adjoint())).data).real / d
    is_rotated = [label.replace("I", "") == "Y" for label in pauli_basis(n).to_labels()[1:]]
    unitarity = np.square(PTM(error).data.real[1:, 1:]).sum() / (d * d - 1)
    scalars = unitarity, rates[0] - problem.fidelity, 1 - rates[0]
    return [*np.array(scalars)[:, None], problem.rotation * np.array(is_rotated), rates[1:]]


def measure_term_coverage(problem: Problem, fit: qstkit.ProcessReconstruction) -> list[float]:
    """Return the fraction of the intervals of each of `COLUMNS` that hold the true value."""
    split, labels = fit.estimate_error_split(problem.unitary), pauli_basis(problem.n).to_labels()
    groups = [[fit.estimate_unitarity()], [split.coherent], [split.stochastic]]
    groups += [[terms[label] for label in labels[1:]] for terms in (split.rotations, split.rates)]
    fractions = []
    for estimates, values in zip(groups, compute_true_terms(problem), strict=True):
        low, high = np.transpose([(estimate.low, estimate.high) for estimate in estimates])
        distances = np.maximum(low - values, values - high)
        fractions.append(float((distances <= _ROUNDING_TOLERANCE).mean()))
    return fractions
