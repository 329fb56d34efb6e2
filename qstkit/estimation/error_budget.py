"""The split of the infidelity to a pure target into its coherent and incoherent parts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qstkit.estimation.context import EstimationContext
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.local_rotations import (
    Vector,
    compute_qubit_error_weights,
    convert_to_rotation_vectors,
    optimize_local_rotations,
)
from qstkit.estimation.observables import Projector
from qstkit.solvers.optimization import ROUGH
from qstkit.solvers.small_systems import refit_states
from qstkit.states import LowRankState

# The refits that measure the bias: a limit on values times rank times refits, and their maximum.
# `tests/estimation/test_error_budget.py` checks the bias and the coverage that they leave.
_WORKLOAD, _MAX_REFITS, _REFIT_STEPS = 2**18, 4, 12
# Qubits whose error weights differ by less than this are tied, as in a Bell pair.
_TIE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class ErrorBudget:
    """Where the fidelity to a pure target is lost; ``coherent + incoherent = 1 − fidelity``.

    Attributes:
        readout: The fidelity that the readout correction restored, or None without a calibration.
        coherent: The fidelity that the best unitary would restore.
        incoherent: The remainder, which is 1 minus the state's largest eigenvalue.
        rotated_fidelity: The fidelity after the best single-qubit rotations; None for qudits.
        rotations: Those rotations, to be applied after the circuit: (θx, θy, θz) in radians for
            each qubit, as in Qiskit's ``RVGate``.
        qubit_errors: The fitted weight of the errors that each qubit alone can explain. An error
            that several qubits can explain, as a GHZ state's phase, counts for each.
        worst_qubit: The qubit with the largest such weight, or None if there is a tie.
    """

    readout: float | None
    coherent: float
    incoherent: float
    rotated_fidelity: Estimate | None = None
    rotations: list[list[float]] | None = None
    qubit_errors: list[float] | None = None
    worst_qubit: int | None = None


def estimate_error_budget(fits: EstimationContext, target: Vector, fidelity: float) -> ErrorBudget:
    """Return the budget without its readout part, for a ``target`` of shape (d,).

    A vector that is optimized on the data has an overlap that is too high by as much as its error
    costs in the true state. That cost is measured on refits of simulated data, and subtracted.
    """
    state, refits = fits.reference, _simulate_refits(fits)

    def estimate_maximum(vector: Vector, optimize: Callable[[LowRankState], Vector]) -> Estimate:
        overlaps = [_compute_overlap(state, v) for v in [vector, *map(optimize, refits)]]
        bias = max(overlaps[0] - float(np.mean(overlaps[1:])), 0.0)
        estimate = fits.estimate_linear(Projector(vector[:, None], fits.compute))
        return estimate.transform_affine(1, -bias).add_variance((bias / 2) ** 2).clip_to_range(0, 1)

    eigenvalue = estimate_maximum(_get_leading_vector(state), _get_leading_vector).value
    if set(fits.dims) != {2}:
        return ErrorBudget(None, max(eigenvalue - fidelity, 0), 1 - max(eigenvalue, fidelity))
    rotated, unitaries = optimize_local_rotations(state, target)
    rotated_fidelity = estimate_maximum(rotated, lambda s: optimize_local_rotations(s, rotated)[0])
    eigenvalue = max(eigenvalue, fidelity, rotated_fidelity.value)
    weights = compute_qubit_error_weights(state, target)
    return ErrorBudget(
        None,
        eigenvalue - fidelity,
        1 - eigenvalue,
        rotated_fidelity,
        (-convert_to_rotation_vectors(unitaries)).tolist(),
        weights.tolist(),
        _find_unique_maximum(weights),
    )


def _simulate_refits(fits: EstimationContext) -> list[LowRankState]:
    likelihood, state = fits.likelihood, fits.reference
    rng = np.random.default_rng([0, 7])
    count = min(max(_WORKLOAD // (likelihood.size * state.rank), 1), _MAX_REFITS)
    datasets = (
        likelihood.simulate_data(state, rng, fits.goodness.variance_scale) for _ in range(count)
    )
    return refit_states(((data, state) for data in datasets), "error budget", ROUGH, _REFIT_STEPS)


def _get_leading_vector(state: LowRankState) -> Vector:
    return state.factor[:, 0] / np.sqrt(state.weights[0])


def _compute_overlap(state: LowRankState, vector: Vector) -> float:
    return state.compute_overlap(LowRankState(vector[:, None], 0.0))


def _find_unique_maximum(weights: NDArray[np.float64]) -> int | None:
    is_unique = np.count_nonzero(weights > weights.max() - _TIE_TOLERANCE) == 1
    return int(weights.argmax()) if is_unique and len(weights) > 1 else None
