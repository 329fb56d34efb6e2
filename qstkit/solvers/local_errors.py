"""Fits restricted to a state's major eigenvectors and the single-qubit errors of its leading one.

Noise on single qubits moves weight from a state u to the 3n vectors ``P_q u``, for the Paulis P
on each qubit q. A fit within their span has about 9n² parameters, whereas a free fit has 2ⁿ⁺¹ for
each column. It therefore resolves eigenvectors whose weight is far below the free fit's noise.
"""

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels import Array
from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers.initialization import apply_local_paulis
from qstkit.solvers.optimization import MEDIUM, maximize_likelihood
from qstkit.states import LowRankState

#: The minimum weight of a column that stays in the subspace as a major eigenvector. The constants
#: of this module are checked by `benchmarks.accuracy` and `benchmarks.default_design`.
MAJOR_WEIGHT = 0.1
# Directions with a smaller Gram eigenvalue are noise in u that breaks one of its symmetries.
_MINIMUM_GRAM_EIGENVALUE = 0.05
# Limits on the factor's entries, and on data values times columns, which bound memory and time.
_MAXIMUM_FACTOR_SIZE, _MAXIMUM_WORKLOAD = 2**21, 2**31
_COLD_START_STEPS, _WARM_START_STEPS = 10, 5


def can_resolve_local_errors(likelihood: FactorLikelihood, state: LowRankState) -> bool:
    """Return True if `fit_local_errors` could improve ``state``, at an acceptable cost.

    The state needs a dominant eigenvector, and more weight outside it than the infidelity,
    d/N from N shots, that shot noise gives a pure fit.
    """
    column_count = 3 * likelihood.n + 1
    return bool(
        likelihood.noise_known
        and set(likelihood.dims) == {2}
        and column_count < likelihood.d <= _MAXIMUM_FACTOR_SIZE / column_count
        and likelihood.size * column_count <= _MAXIMUM_WORKLOAD
        and 2 * MAJOR_WEIGHT < state.weights[0] < 1 - 2 * likelihood.d / likelihood.information
    )


def fit_local_errors(
    likelihood: FactorLikelihood, state: LowRankState, start: LowRankState | None = None
) -> LowRankState:
    """Return the maximum-likelihood state within the local-error subspace of ``state``.

    Args:
        likelihood: The data.
        state: A free fit, which defines the subspace.
        start: An earlier result for similar data, to be projected onto the subspace.
    """
    major = state.factor[:, : count_major_columns(state)]
    basis = _build_subspace_basis(major)
    if start is None:
        weight = (1 - state.weights[0]) / (2 * basis.shape[1])
        inner = basis.conj().T @ major
        values, vectors = np.linalg.eigh(inner @ inner.conj().T)
        initial = LowRankState.from_factor(
            basis @ (vectors * np.sqrt(np.abs(values) + weight)), state.floor / 2
        )
    else:
        initial = LowRankState.from_factor(basis @ (basis.conj().T @ start.factor), start.floor)
    device_basis = likelihood.context.as_factor(basis)
    adjoint = likelihood.context.as_factor(basis.conj().T)

    def evaluate_in_subspace(factor: Array, floor: float) -> tuple[float, Array, float]:
        loss, gradient, floor_derivative = likelihood.evaluate_negative_log_likelihood(
            factor, floor
        )
        return loss, device_basis @ (adjoint @ gradient), floor_derivative

    solution = maximize_likelihood(
        likelihood,
        initial,
        MEDIUM / 10,
        steps=_COLD_START_STEPS if start is None else _WARM_START_STEPS,
        stage="local errors",
        objective=evaluate_in_subspace,
    )
    noise_level = (likelihood.d / likelihood.information) ** 0.5
    return solution.state.shrink_eigenvalues(min(1e-3 * (1 - state.weights[0]), noise_level / 16))


def count_major_columns(state: LowRankState) -> int:
    """Return the number of columns of at least `MAJOR_WEIGHT`, or 1 if there is none."""
    return max(1, int((state.weights >= MAJOR_WEIGHT).sum()))


def _build_subspace_basis(major: NDArray[np.complex128]) -> NDArray[np.complex128]:
    """Return orthonormal columns that span ``major`` and the local errors of its first column."""
    unit_columns = major / np.linalg.norm(major, axis=0)
    errors = apply_local_paulis(unit_columns[:, 0])
    errors -= unit_columns @ (unit_columns.conj().T @ errors)
    values, vectors = np.linalg.eigh(errors.conj().T @ errors)
    kept = values > _MINIMUM_GRAM_EIGENVALUE
    return np.hstack([unit_columns, errors @ (vectors[:, kept] / np.sqrt(values[kept]))])
