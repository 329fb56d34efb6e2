"""The estimates that the counts of a fit give without that fit, or else None."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from qstkit.data import Counts
from qstkit.data.pauli_terms import ObservableLike, PauliTerms
from qstkit.estimation.direct.counts import CountsPauliMeans
from qstkit.estimation.direct.expectations import estimate_observables
from qstkit.estimation.direct.fidelity import estimate_pure_fidelity
from qstkit.estimation.direct.purity import estimate_subsystem_purity
from qstkit.estimation.estimate import Estimate
from qstkit.states import StabilizerState, StateModel, TensorNetworkState

# A few thousand random settings are complete on at most this many qubits.
_MAX_MARGINAL_QUBITS = 6
# On more qubits, the scores of random settings have tails that their sample does not show.
_MAX_RANDOMIZED_QUBITS = 14
# A model-free estimate is used if its standard error is below this, or near that of the fit.
_SMALL_ERROR, _MAX_ERROR_RATIO = 0.01, 2.0


def select_estimate(direct: Estimate | None, estimate_from_fit: Callable[[], Estimate]) -> Estimate:
    """Return the model-free estimate ``direct``, unless the fit's is much more precise."""
    if direct is not None and direct.error <= _SMALL_ERROR:
        return direct
    fitted = estimate_from_fit()
    return direct if direct and direct.error <= _MAX_ERROR_RATIO * fitted.error else fitted


def embed_observable(observable: ObservableLike, indices: list[int], n: int) -> PauliTerms:
    """Return a sum of Paulis on the qubits ``indices`` as one on all ``n`` qubits."""
    terms = PauliTerms.from_observables([observable], len(indices))
    codes = np.zeros((len(terms.codes), n), np.uint8)
    codes[:, indices] = terms.codes
    return replace(terms, codes=codes)


def _require_determined(estimate: Estimate | None) -> Estimate | None:
    return estimate if estimate is not None and estimate.determined else None


class ModelFreeEstimates:
    """The linear estimates of ``counts``."""

    def __init__(self, counts: Counts) -> None:
        self._counts = counts

    @cached_property
    def _means(self) -> CountsPauliMeans:
        return CountsPauliMeans(self._counts)

    @cached_property
    def _drawn_means(self) -> CountsPauliMeans:
        """Those of the settings that were drawn for the fidelity; scoring the others is wasted."""
        design = self._counts.design
        if design is None or design.is_extra is None:
            return self._means
        is_drawn = np.isin(self._counts.list_row_labels(), design[~design.is_extra].labels())
        return CountsPauliMeans(self._counts.take(is_drawn)) if is_drawn.any() else self._means

    def estimate_fidelity(self, target: StateModel) -> Estimate | None:
        """Estimate the fidelity to a pure ``target``."""
        design, result = self._counts.design, None
        if isinstance(target, StabilizerState | TensorNetworkState):
            if self._counts.n <= _MAX_RANDOMIZED_QUBITS or (design and design.sample):
                is_network = isinstance(target, TensorNetworkState)
                result = estimate_pure_fidelity(
                    self._drawn_means if is_network else self._means, target
                )
        return _require_determined(result and result[0])

    def estimate_purity(self, qubits: Iterable[int]) -> Estimate | None:
        """Estimate the purity of ``qubits``."""
        if len(indices := list(qubits)) > _MAX_RANDOMIZED_QUBITS:
            return None
        return _require_determined(estimate_subsystem_purity(self._means, indices))

    def estimate_expectation(self, terms: PauliTerms) -> Estimate | None:
        """Estimate the one observable of ``terms``."""
        return _require_determined(estimate_observables(self._means, terms)[0])

    def extract_complete_marginal(self, indices: list[int]) -> Counts | None:
        """Return the counts of the qubits ``indices`` if they have all Pauli settings."""
        if len(indices) > _MAX_MARGINAL_QUBITS:
            return None
        marginal = self._counts.select_subsystems(indices)
        return marginal if marginal is not None and marginal.complete else None
