"""Estimates from a dataset: with no fit where possible, then from a fit, and else as bounds."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, singledispatch
from typing import TYPE_CHECKING

import numpy as np

from qstkit.circuits.compact_targets import convert_to_compact_state
from qstkit.circuits.targets import Target
from qstkit.data import Dataset, Expectations
from qstkit.data.pauli_terms import ObservableLike, PauliTerms
from qstkit.errors import DataError
from qstkit.estimation.direct import bounds, expectations, fidelity, purity
from qstkit.estimation.direct.bipartite import BipartiteMeasure
from qstkit.estimation.direct.means import ListedPauliMeans, create_pauli_means
from qstkit.estimation.estimate import Estimate
from qstkit.kernels.threads import limit_threads
from qstkit.states import StabilizerState, StateModel, TensorNetworkState, get_state_type
from qstkit.validation import validate_integer

if TYPE_CHECKING:
    from qstkit.analysis.reconstruction import Reconstruction

# A fit is tried for the Paulis that were not measured up to this size.
MAX_FITTED_QUBITS = 14
_MAX_MATRIX_QUBITS = 6
# A standard error that exceeds the range of any quantity.
_UNKNOWN_ERROR = 1e6


def resolve_compact_target(data: Dataset, target: Target | None) -> StateModel:
    """Return ``target``, by default that of the design or the circuit, on the data's qubits."""
    counts = data.get_source_counts()
    sample = counts.design.sample if counts and counts.design else None
    if target is None and sample is not None:
        return get_state_type(sample.target["kind"]).from_record(sample.target, data.dims)
    if target is None and (target := data.circuit) is None:
        raise DataError("these data carry no circuit, so a target must be given")
    target = data.origin.condition_target(getattr(target, "state", target))
    return convert_to_compact_state(target, data.n, data.origin.qubits)


class DirectEstimator:
    """Decides for each quantity whether ``data`` determine it, bound it or leave it open."""

    def __init__(self, data: Dataset) -> None:
        if not isinstance(data, Dataset):
            raise DataError(
                f"data must be a dataset or a fit, got {type(data).__name__}; build one with "
                f"Counts.from_dict, Counts.from_shots or qstkit.load"
            )
        self.data, self.means = data, create_pauli_means(data)

    @cached_property
    def fit(self) -> Reconstruction:
        """The default fit, which raises if the data do not determine the state."""
        from qstkit.analysis.fitting import reconstruct

        return reconstruct(self.data)

    def fit_subsystems(self, indices: list[int]) -> Reconstruction:
        """Return the fit of the reduced state."""
        return self.fit.reduced(indices)

    @cached_property
    def _optional_fit(self) -> Reconstruction | None:
        """The fit, if the data are few qubits in enough settings to determine their state."""
        counts, n = self.data.get_source_counts(), self.data.n
        if n > MAX_FITTED_QUBITS or len(self.data) <= n or (counts and counts.design):
            return None
        try:
            return self.fit
        except DataError:
            return None

    @limit_threads()
    def estimate_fidelity(self, target: Target | None) -> tuple[Estimate, str]:
        """Return the fidelity within [0, 1], and the name of the method."""
        if self.means is None:
            return self.fit.fidelity(target), "a fit"
        state = resolve_compact_target(self.data, target)
        is_compact = isinstance(state, StabilizerState | TensorNetworkState)
        if not is_compact or state.compute_purity() < 1 - 1e-9:
            if self.data.n > MAX_FITTED_QUBITS:
                raise DataError(
                    f"above {MAX_FITTED_QUBITS} qubits the target must be pure, got one of purity "
                    f"{state.compute_purity():.4g}"
                )
            return self.fit.fidelity(state), "a fit"
        assert isinstance(state, StabilizerState | TensorNetworkState)
        result = fidelity.estimate_pure_fidelity(self.means, state)
        if result is not None and result[0].determined:
            return result[0].clip_to_range(0.0, 1.0), result[1]
        if result is not None:
            no_paulis = np.zeros((0, state.n), np.uint8)
            return bounds.require_informative(result[0], 0, 1, "the fidelity", no_paulis), result[1]
        if self._optional_fit is not None:
            return self._optional_fit.fidelity(state), "a fit"
        return fidelity.bound_pure_fidelity(self.means, state), "bounds from the measured Paulis"

    def estimate_expectations(self, observables: list[ObservableLike]) -> list[Estimate]:
        """Return the estimate or the bounds of each observable."""
        if self.means is None:
            return self.fit.expectations(observables)
        if not observables:
            return []
        terms = PauliTerms.from_observables(observables, self.data.n)
        results = []
        for index, estimate in enumerate(expectations.estimate_observables(self.means, terms)):
            if estimate is None and self._optional_fit is not None:
                estimate = self._optional_fit.expectation(observables[index])
            results.append(estimate or expectations.bound_observable(self.means, terms, index))
        return results

    @limit_threads()
    def estimate_purity(self, qubits: list[int]) -> Estimate:
        """Return the purity of ``qubits`` within its range, or its bounds."""
        if self.means is None:
            return self.fit_subsystems(qubits).purity()
        if estimate := purity.estimate_subsystem_purity(self.means, qubits):
            return estimate.clip_to_range(2.0 ** -len(qubits), 1.0)
        if (fit := self._optional_fit) is not None:
            return (fit if len(qubits) == fit.n else fit.reduced(qubits)).purity()
        return purity.bound_subsystem_purity(self.means, qubits)

    @limit_threads()
    def estimate_bipartite(self, measure: BipartiteMeasure, qubits: list[int]) -> Estimate:
        """Return ``measure`` of the state of ``qubits`` within its range, or its bounds."""
        if self.means is None:
            return _estimate_from_fit(self.fit_subsystems(qubits), measure)
        note = f" for {measure.name}; estimate_renyi_entropy takes larger subsystems"
        validate_integer("the number of qubits", len(qubits), 2, _MAX_MATRIX_QUBITS, note)
        paulis = bounds.list_subsystem_paulis(qubits, self.data.n)
        missing = paulis[self.means.count_shots(paulis) == 0]
        if not len(missing):
            estimate = measure.estimate_from_means(self.means, qubits)
            return estimate.clip_to_range(0.0, measure.maximum)
        if len(qubits) < self.data.n and len(missing) < len(paulis):
            marginal = self.data.select_subsystems(qubits)
            if marginal and (fit := DirectEstimator(marginal)._optional_fit) is not None:
                return _estimate_from_fit(fit, measure)
        if self._optional_fit is not None:
            return _estimate_from_fit(self._optional_fit.reduced(qubits), measure)
        if self.means.is_randomized:
            return bounds.create_range_estimate(0.0, measure.maximum)
        lower = measure.bound_from_below(self.means, qubits)
        result = lower and bounds.create_bounds(lower, bounds.create_constant(measure.maximum))
        return bounds.require_informative(result, 0.0, measure.maximum, measure.name, missing)


@singledispatch
def create_direct_estimator(data: Dataset) -> DirectEstimator:
    """Return the estimator that is registered for the type of ``data``."""
    return DirectEstimator(data)


@create_direct_estimator.register(Expectations)
def _create_value_estimator(data: Expectations) -> DirectEstimator:
    """Only a fit can estimate noise that is not stated; without one, intervals are whole ranges."""
    estimator = DirectEstimator(data)
    if estimator.means is None and estimator._optional_fit is None:
        estimator.means = ListedPauliMeans(replace(data, errors=np.full(len(data), _UNKNOWN_ERROR)))
    return estimator


def _estimate_from_fit(fit: Reconstruction, measure: BipartiteMeasure) -> Estimate:
    estimate = fit._estimator.estimate_quantity(lambda s: float(measure.evaluate(s.to_matrix())))
    return estimate.clip_to_range(0.0, measure.maximum)


def convert_to_renyi_entropy(estimate: Estimate) -> Estimate:
    """Return ``−log₂`` of a purity."""
    value, high, low = (0.0 - np.log2([estimate.value, estimate.low, estimate.high])).tolist()
    error = estimate.error / np.log(2) / (estimate.value if estimate.determined else estimate.low)
    return replace(estimate, value=value, low=low, high=high, error=float(error))
