"""The fidelity to a GHZ state from its populations and from parities in equatorial bases."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from qstkit.arrays import find_distinct_rows
from qstkit.estimation.direct import bounds
from qstkit.estimation.direct.assignment import AXIS_TOLERANCE, Assignment, Indices
from qstkit.estimation.direct.counts import CountsPauliMeans
from qstkit.estimation.direct.means import Codes, Floats
from qstkit.estimation.direct.sampled import estimate_strata, sample_subgroup
from qstkit.estimation.estimate import Estimate
from qstkit.kernels.pauli_codes import X, Y, Z
from qstkit.states import StabilizerState, StateModel, TensorNetworkState

_MAX_HARMONIC_CELLS = 2**21
_MIN_RANDOM_SETTINGS = 20


@dataclass(frozen=True, eq=False)
class GhzState:
    """The state ``(|b⟩ + exp(i·phase)|b̄⟩)/√2``, whose ``signs`` are (−1)^b, with b₀ = 0."""

    signs: Floats
    phase: float

    @classmethod
    def from_state(cls, state: StateModel) -> GhzState | None:
        """Return ``state`` in this form, or None if it has another."""
        if not isinstance(state, StabilizerState | TensorNetworkState) or state.n < 2:
            return None
        quadratures = np.full((2, state.n), X, np.uint8)
        quadratures[1, 0] = Y
        values = state.compute_code_expectations(np.vstack([quadratures, _list_pairs(state.n)]))
        if min(math.hypot(*values[:2]), np.abs(values[2:]).min()) < 1 - 1e-6:
            return None
        return cls(np.append(1.0, np.sign(values[2:])), math.atan2(values[1], values[0]))


def _list_pairs(n: int) -> Codes:
    """Return Z₀Z_q for q = 1, …, n − 1."""
    codes = Z * np.eye(n, dtype=np.uint8)[1:]
    codes[:, 0] = Z
    return codes


@dataclass(frozen=True, eq=False)
class ScanEstimates:
    """The estimates of a parity scan; see `qstkit.ParityScan`."""

    phases: Floats
    parities: list[Estimate]
    population: Estimate | None
    coherence: Estimate
    fidelity: Estimate | None


def estimate_scan(means: CountsPauliMeans, target: GhzState) -> ScanEstimates | None:
    """Return the estimates, or None if no setting has all its axes in the XY plane.

    The parity of a setting with azimuths θ is ``Σ ρ[x̄, x]·exp(i Σ ±θ)`` over the bit strings x.
    Weights on the settings isolate the target's coherence. Where they cannot, the other
    coherences add at most their largest weight times ``1 − population``.
    """
    table, n = means.table, means.table.n
    axes = table.settings.compute_axes()
    rows = np.flatnonzero((np.abs(axes[:, :, Z - 1]) < AXIS_TOLERANCE).all(axis=1))
    if not len(rows):
        return None
    angles = np.arctan2(axes[rows, :, Y - 1], axes[rows, :, X - 1]) * target.signs
    phases = angles.sum(axis=1)
    weights, leakage = _solve_weights(angles, phases - target.phase, table.shots[rows])
    terms, masks = np.arange(len(rows)), np.ones((len(rows), n), np.uint8)
    uses = Assignment(terms, rows, 1 / table.shots[rows], terms, np.ones(len(rows)))
    linear = means.estimate_assigned(masks, weights, uses)
    coherence = linear.to_estimate()
    if leakage > AXIS_TOLERANCE and _has_independent_angles(angles):
        residuals = linear.means - linear.value * np.cos(phases - target.phase)
        excess = weights**2 @ (residuals**2 - linear.variances)
        coherence, leakage = coherence.add_variance(max(float(excess), 0)), 0.0
    pairs = StabilizerState(_list_pairs(n), target.signs[1:])
    population = estimate_strata(means, [sample_subgroup(pairs, np.eye(n - 1, dtype=np.uint8))])
    bias = leakage * (1 - max(population.low, 0) if population else 1)
    fidelity = None
    if population is not None:
        # The calibration moves both terms together, so its standard errors add.
        shared = (
            2
            * linear.calibration_variance
            * min(1, abs(population.value / (linear.value or 1)) / 2)
        )
        total = coherence.add_variance(population.error**2 + min(shared, 2 * population.error**2))
        fidelity = _add_bias(total.transform_affine(0.5, population.value / 2), bias / 2)
        if not fidelity.determined:
            fidelity = replace(fidelity, high=min(fidelity.high, population.high))
    parities = list(map(Estimate.from_variance, linear.means, linear.variances))
    return ScanEstimates(phases, parities, population, _add_bias(coherence, bias), fidelity)


def _add_bias(estimate: Estimate, bias: float) -> Estimate:
    """Widen the interval by ``bias``; one that exceeds the standard error leaves only bounds."""
    widened = replace(estimate, low=estimate.low - bias, high=estimate.high + bias)
    return widened if bias <= estimate.error else bounds.create_bounds(widened, widened)


def _solve_weights(angles: Floats, phases: Floats, shots: Floats) -> tuple[Floats, float]:
    """Return the weight of each setting's parity, and the largest weight on another coherence."""
    # Qubits whose angles differ by a constant enter a coherence only through their number.
    relative = np.exp(1j * (angles - angles[0])).T
    first, index = find_distinct_rows(relative.round(6) + 0.0)
    sizes: Indices = np.bincount(index)
    main, roots = np.exp(1j * phases)[None], np.sqrt(shots)

    def solve_constraints(harmonics: np.ndarray) -> Floats:
        matrix = np.vstack([harmonics.real, harmonics.imag]) * roots
        return roots * np.linalg.lstsq(matrix, np.eye(len(matrix), 1)[:, 0], 1e-6)[0]

    weights = solve_constraints(main)
    if math.prod((sizes + 1).tolist()) * len(shots) > _MAX_HARMONIC_CELLS:
        return weights, float(np.abs(weights).sum() + abs((main @ weights)[0] - 1))
    orders = np.array(list(itertools.product(*(range(-size, size + 1, 2) for size in sizes))))
    others = np.exp(1j * orders[1:-1] @ np.angle(relative[first]))
    exact = solve_constraints(np.vstack([main, others]))
    leakages = [
        float(np.abs(others @ w).max() + abs((main @ w)[0] - 1) * 1e3) for w in (exact, weights)
    ]
    if leakages[0] < 1e-2 * max(leakages[1], AXIS_TOLERANCE * 1e3) and exact**2 @ (1 / shots) < 1:
        return exact, float(np.abs(others @ exact).max())
    return weights, leakages[1]


def _has_independent_angles(angles: Floats) -> bool:
    """Return whether no Rayleigh test finds a preferred angle, of a qubit or between two."""
    count, n = angles.shape
    phasors = np.exp(2j * np.hstack([angles, -angles, np.zeros((count, 1))]))
    resultants = np.abs(np.triu(phasors.conj().T @ phasors, 1)) ** 2 / count
    return count >= _MIN_RANDOM_SETTINGS and resultants.max() < min(math.log(1e4 * n**2), count / 2)
