"""Bounds on a fidelity from projectors that contain the target and that single settings measure."""

from __future__ import annotations

import numpy as np

from qstkit.estimation.direct.bounds import create_bounds, create_constant
from qstkit.estimation.direct.counts import CountsPauliMeans
from qstkit.estimation.direct.means import Codes
from qstkit.estimation.direct.sampled import estimate_strata, sample_subgroup
from qstkit.estimation.estimate import Estimate
from qstkit.kernels import apply_per_qubit, apply_walsh_hadamard
from qstkit.kernels.pauli_codes import ROTATIONS
from qstkit.states import StabilizerState, TensorNetworkState
from qstkit.states.binary_algebra import reduce_rows

_MAX_SETTINGS, _MAX_SUPPORT_QUBITS = 32, 14


def _list_largest_settings(means: CountsPauliMeans) -> Codes:
    return means.assigner.codes[np.argsort(-means.table.shots, kind="stable")[:_MAX_SETTINGS]]


def bound_by_outcomes(means: CountsPauliMeans, target: TensorNetworkState) -> Estimate | None:
    """Return the upper bound from the probability of the outcomes that the target can give.

    Returns None above 14 qubits, or if the target can give every outcome of every setting.
    """
    if target.n > _MAX_SUPPORT_QUBITS:
        return None
    vector, uppers = target.to_low_rank().factor.T, []
    masks = (np.arange(2**target.n)[:, None] >> np.arange(target.n) & 1).astype(np.uint8)
    for setting in filter(np.all, _list_largest_settings(means)):
        is_possible = np.abs(apply_per_qubit(vector, ROTATIONS[setting])) > 1e-7
        if not is_possible.all():
            coefficients = apply_walsh_hadamard(is_possible / len(masks))[0]
            linear = means.estimate_sum(masks[1:] * setting, coefficients[1:])
            uppers.append(linear.to_estimate(coefficients[0]))
    if not uppers:
        return None
    return create_bounds(create_constant(0.0), min(uppers, key=lambda upper: upper.high))


def bound_stabilizer_fidelity(means: CountsPauliMeans, target: StabilizerState) -> Estimate | None:
    """Bound the fidelity by the projectors Π on the stabilizers that single settings measure.

    ``F ≤ min⟨Π⟩``, and ``F ≥ Σ⟨Π⟩ − (m − 1)`` for m of them whose product is the target. Returns
    None if no setting measures a stabilizer.
    """
    subgroups = list(map(target.find_measured_subgroup, _list_largest_settings(means)))
    covered, strata = np.zeros((0, target.n), np.uint8), []
    for subgroup in sorted(subgroups, key=len, reverse=True):
        if len(pivots := reduce_rows((joined := np.vstack([covered, subgroup])).T)[0]) > len(
            covered
        ):
            covered = joined[pivots]
            strata.append(sample_subgroup(target, subgroup))
    uppers = [estimate for stratum in strata if (estimate := estimate_strata(means, [stratum]))]
    if not uppers:
        return None
    lower = estimate_strata(means, strata) if len(covered) == target.n else None
    return create_bounds(lower or create_constant(0.0), min(uppers, key=lambda upper: upper.high))
