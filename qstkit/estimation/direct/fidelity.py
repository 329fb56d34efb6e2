"""The choice of the estimator of a fidelity to a pure state."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from qstkit.data import Design, Paulis
from qstkit.data.randomness import count_draws
from qstkit.estimation.direct import bounds
from qstkit.estimation.direct.counts import CountsPauliMeans
from qstkit.estimation.direct.means import Codes, Floats, PauliMeans
from qstkit.estimation.direct.parity_scan import GhzState, estimate_scan
from qstkit.estimation.direct.projector_bounds import bound_by_outcomes, bound_stabilizer_fidelity
from qstkit.estimation.direct.sampled import estimate_strata, list_design_strata, sample_subgroup
from qstkit.estimation.direct.shadows import estimate_shadow_fidelity
from qstkit.estimation.direct.tails import widen_for_rare_settings
from qstkit.estimation.estimate import Estimate
from qstkit.kernels import ComputeContext, compute_pauli_table
from qstkit.states import StabilizerState, TensorNetworkState
from qstkit.states.binary_algebra import sample_nonzero_vectors

type PureState = StabilizerState | TensorNetworkState

# The Paulis of a target are listed up to these sizes.
_MAX_LISTED_QUBITS, _MAX_LISTED_STABILIZER_QUBITS = 8, 12
_MAX_VECTOR_QUBITS = 20


def estimate_pure_fidelity(means: PauliMeans, target: PureState) -> tuple[Estimate, str] | None:
    """Return the unclipped fidelity and the name of its method, or None if no method applies."""
    counts = means if isinstance(means, CountsPauliMeans) else None
    if not (counts and counts.has_random_axes) and (terms := _list_terms(target)):
        if means.count_shots(terms[0]).all():
            estimate = means.estimate_sum(*terms).to_estimate(2.0**-target.n)
            return estimate, "every Pauli of the target was measured"
    if counts is None:
        return None
    design = counts.counts.design
    if design and (result := _estimate_from_design(counts, target, design)):
        return result, "direct fidelity estimation"
    if isinstance(target, StabilizerState) and target.n > _MAX_LISTED_STABILIZER_QUBITS:
        if counts.assigner.is_aligned and means.count_shots(target.generators).all():
            group = sample_subgroup(target, np.eye(target.n, dtype=np.uint8))
            if means.count_shots(group.paulis).all() and (mean := estimate_strata(means, [group])):
                return mean, "a sample of the stabilizers, all of which were measured"
    if counts.is_randomized:
        network = _convert_to_network(target)
        shadow = estimate_shadow_fidelity(counts, network, None) if network else None
        if shadow and network and counts.assigner.is_aligned:
            draw_count = int(count_draws(counts.table.shots).sum())
            shadow = widen_for_rare_settings(shadow, network, draw_count)
        return shadow or bounds.create_range_estimate(0.0, 1.0), "classical shadows"
    if not counts.assigner.is_aligned and (ghz := GhzState.from_state(target)):
        if (scan := estimate_scan(counts, ghz)) and scan.fidelity:
            return scan.fidelity, "populations and a parity scan"
    return None


def _list_terms(target: PureState) -> tuple[Codes, Floats] | None:
    """Return the Paulis of the target's projector and their coefficients, unless they are many."""
    n = target.n
    if isinstance(target, StabilizerState):
        if n > _MAX_LISTED_STABILIZER_QUBITS:
            return None
        selection = sample_nonzero_vectors(n, 2**n, np.random.default_rng(0))
        codes, signs = target.multiply_generators(selection)
        return codes, signs / 2**n
    if n > _MAX_LISTED_QUBITS:
        return None
    context = ComputeContext.for_cpu(n, double=True)
    values = compute_pauli_table(target.to_low_rank().factor, context, np.arange(2**n)).ravel()
    keys = np.flatnonzero(np.abs(values) > 1e-7)[1:]
    return Paulis.from_keys(n, keys).to_codes(), values[keys] / 2**n


def _estimate_from_design(
    means: CountsPauliMeans, target: PureState, design: Design
) -> Estimate | None:
    if (sample := design.sample) is None:
        return None
    if sample.target["kind"] == StabilizerState.kind:  # any signs give the same design
        generators = StabilizerState.from_record(sample.target, target.dims).generators
        if not np.allclose(np.abs(target.compute_code_expectations(generators)), 1):
            return None
        sample = replace(sample, values=target.compute_code_expectations(sample.paulis))
        return estimate_strata(means, list_design_strata(sample))
    network = TensorNetworkState.from_record(sample.target, target.dims)
    if not isinstance(target, TensorNetworkState) or network.compute_overlap(target) < 1 - 1e-6:
        return None
    estimate = estimate_shadow_fidelity(means, target, design)
    return estimate or estimate_strata(means, list_design_strata(sample))


def _convert_to_network(target: PureState) -> TensorNetworkState | None:
    if isinstance(target, TensorNetworkState):
        return target
    if target.n > _MAX_VECTOR_QUBITS:
        return None
    return TensorNetworkState.from_factor(target.to_low_rank().factor)


def bound_pure_fidelity(means: PauliMeans, target: PureState) -> Estimate:
    """Return the bounds on a fidelity that the data do not determine.

    Raises:
        UnderdeterminedError: If the bounds are 0 and 1.
    """
    result, n = None, target.n
    if isinstance(target, StabilizerState):
        paulis = sample_subgroup(target, np.eye(n, dtype=np.uint8)).paulis
        if isinstance(means, CountsPauliMeans):
            result = bound_stabilizer_fidelity(means, target)
    else:
        paulis, coefficients = _list_terms(target) or (np.zeros((0, n), np.uint8), np.zeros(0))
        paulis = paulis[np.argsort(-np.abs(coefficients))]
        if isinstance(means, CountsPauliMeans):
            result = bound_by_outcomes(means, target)
    if n <= bounds.MAX_DUAL_QUBITS and (result is None or result.low <= 0):
        result = bounds.bound_operator(means, target.to_matrix(), range(n))
    missing = paulis[means.count_shots(paulis) == 0]
    return bounds.require_informative(result, 0.0, 1.0, "the fidelity", missing)
