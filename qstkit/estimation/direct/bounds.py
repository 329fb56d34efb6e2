"""Bounds on quantities that the data do not determine."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qstkit.data.settings import format_codes
from qstkit.errors import UnderdeterminedError
from qstkit.estimation.direct.means import Codes, Floats, PauliMeans
from qstkit.estimation.estimate import Z95, Estimate
from qstkit.kernels.pauli_codes import MATRICES, Z

type Matrix = NDArray[np.complex128]

#: Bounds from positivity use dense matrices on up to this many qubits.
MAX_DUAL_QUBITS = 5
# Bounds within this fraction of the range from both of its ends say nothing.
_RANGE_TOLERANCE = 0.01
_MAX_NAMED_SETTINGS = 4


def create_bounds(lower: Estimate, upper: Estimate) -> Estimate:
    """Return the result for a quantity between two estimated bounds."""
    return Estimate(math.nan, lower.low, max(upper.high, lower.low), lower.error, determined=False)


def create_constant(value: float) -> Estimate:
    """Return a bound that has no error."""
    return Estimate(value, value, value, 0.0)


def create_range_estimate(minimum: float, maximum: float) -> Estimate:
    """Return the estimate from random settings whose variance exceeds the quantity's range."""
    return Estimate((minimum + maximum) / 2, minimum, maximum, (maximum - minimum) / 2)


def require_informative(
    bounds: Estimate | None, minimum: float, maximum: float, quantity: str, missing: Codes
) -> Estimate:
    """Return ``bounds`` within the quantity's range, unless they are all of it.

    Raises:
        UnderdeterminedError: If they are; it names settings for the first ``missing`` Paulis.
    """
    margin = _RANGE_TOLERANCE * (maximum - minimum)
    if bounds is not None and (bounds.low > minimum + margin or bounds.high < maximum - margin):
        low, high = np.clip([bounds.low, bounds.high], minimum, maximum).tolist()
        return replace(bounds, low=low, high=high)
    heaviest = missing[np.argsort(-np.count_nonzero(missing, axis=1), kind="stable")]
    labels = format_codes(np.where(heaviest, heaviest, np.uint8(Z))[:64])
    settings = list(dict.fromkeys(labels))[:_MAX_NAMED_SETTINGS]
    advice = f"Add settings such as {', '.join(settings)}, or use" if settings else "Use"
    advice = advice if missing.shape[1] <= 20 else "Use"
    raise UnderdeterminedError(
        f"the data do not determine {quantity}: the bounds that they give are its whole range, "
        f"{minimum:.4g} to {maximum:.4g}. {advice} random settings or a design",
        settings,
    )


def list_subsystem_paulis(qubits: Sequence[int], n: int) -> Codes:
    """Return the 4ᵏ − 1 Paulis on ``qubits`` other than the identity, shape (4ᵏ − 1, n)."""
    codes = np.zeros((4 ** len(qubits) - 1, n), np.uint8)
    codes[:, list(qubits)] = np.arange(1, len(codes) + 1)[:, None] >> 2 * np.arange(len(qubits)) & 3
    return codes


def create_pauli_matrices(codes: Codes) -> Matrix:
    """Return the dense matrices of ``codes[term, qubit]``, shape (T, 2ᵏ, 2ᵏ)."""
    d = 2 ** codes.shape[1]
    products = [functools.reduce(np.kron, MATRICES[row[::-1]]) for row in codes]
    return np.array(products, complex).reshape(-1, d, d)


def bound_operator(means: PauliMeans, operator: Matrix, qubits: Sequence[int]) -> Estimate:
    """Bound a Hermitian ``operator`` on up to five ``qubits`` over all states that fit the data.

    For any coefficients y on measured Paulis, ``⟨O⟩ ≥ Σ y⟨P⟩ + λ_min(O − Σ yP)``. The best y solves
    the dual of a semidefinite program.
    """
    paulis = list_subsystem_paulis(qubits, means.data.n)
    paulis = paulis[means.count_shots(paulis) > 0]
    if not len(paulis):
        return create_bounds(*map(create_constant, np.linalg.eigvalsh(operator)[[0, -1]]))
    matrices = create_pauli_matrices(paulis[:, list(qubits)])
    linear = means.estimate_sum(paulis, np.zeros(len(paulis)))
    variances, results = linear.variances + 1 / linear.shots**2 + 1e-12, []
    for sign in (1, -1):
        y = maximize_dual(sign * operator, matrices, linear.means, variances)
        offset = np.linalg.eigvalsh(sign * operator - np.tensordot(y, matrices, 1))[0]
        results.append(means.estimate_sum(paulis, sign * y).to_estimate(sign * offset))
    return create_bounds(*results)


def maximize_dual(operator: Matrix, matrices: Matrix, means: Floats, variances: Floats) -> Floats:
    """Return the coefficients y of `bound_operator`, for any measured ``matrices``."""
    from scipy.optimize import minimize
    from scipy.special import logsumexp

    scale, flat = np.linalg.norm(operator, 2) or 1.0, matrices.reshape(len(matrices), -1)
    # The penalty has the radius of the whole noise vector, so that y does not adapt to the noise.
    radius = Z95 + math.sqrt(len(means))

    def evaluate_loss(y: Floats, temperature: float) -> tuple[float, Floats]:
        values, vectors = np.linalg.eigh(operator / scale - (y @ flat).reshape(operator.shape))
        soft_minimum = -temperature * logsumexp(-values / temperature)
        state = (vectors * np.exp((soft_minimum - values) / temperature)) @ vectors.conj().T
        error = math.sqrt(variances @ y**2 + 1e-12)
        gradient = (flat @ state.T.ravel()).real - means + radius * variances * y / error
        return radius * error - y @ means - soft_minimum, gradient

    y = np.zeros(len(means))
    for temperature in (0.05, 0.005, 0.0005):
        limits, options = [(-20, 20)] * len(y), {"maxiter": 100}
        y = minimize(
            evaluate_loss, y, temperature, "L-BFGS-B", True, bounds=limits, options=options
        ).x
    return scale * y
