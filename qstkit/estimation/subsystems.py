"""The fits behind the estimates for some of the subsystems."""

from collections.abc import Sequence
from functools import cached_property

from qstkit.data import Dataset
from qstkit.estimation.bootstrap import Quantity
from qstkit.estimation.context import EstimationContext
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.goodness import Goodness
from qstkit.estimation.linear import LinearEstimator
from qstkit.estimation.matrix_observables import embed_factor, factorize_hermitian
from qstkit.estimation.observables import Observable, PauliSum, Projector, list_all_paulis
from qstkit.estimation.profiles import LikelihoodProfile
from qstkit.kernels import ComputeContext, to_host
from qstkit.likelihoods import create_likelihood
from qstkit.solvers.solution import Solution
from qstkit.states import LowRankState

# The subsystem's own counts are bootstrapped up to this many qubits, if they measure this fraction
# of its Paulis. `benchmarks.default_design` checks the coverage.
_MAX_MARGINAL_QUBITS, _MIN_MEASURED_FRACTION = 6, 0.4


class SubsystemContext(EstimationContext):
    """The context of subsystems whose own data do not determine their state.

    Every estimate is made from all the data, as a function of the entire state, so that predicted
    Pauli values are never treated as measurements.

    Args:
        parent: The context of the entire state.
        indices: The subsystems; the first listed gets index 0.
    """

    def __init__(self, parent: EstimationContext, indices: list[int]) -> None:
        self.likelihood, self._parent, self._indices = parent.likelihood, parent, indices
        self.dims = tuple(parent.dims[index] for index in indices)
        self.indices = [parent.indices[index] for index in indices]
        self.compute = ComputeContext.for_cpu(len(indices))  # the kernels need four qubits

    def with_data(self, data: Dataset) -> EstimationContext:
        """See `EstimationContext`."""
        return SubsystemContext(self._parent.with_data(data), self._indices)

    def _reduce_state(self, state: LowRankState) -> LowRankState:
        return state.with_dims(self._parent.dims).select_subsystems(self._indices)

    @cached_property
    def reference(self) -> LowRankState:
        """See `EstimationContext`."""
        return self._reduce_state(self._parent.reference)

    @cached_property
    def unshrunk_mle(self) -> LowRankState:
        """See `EstimationContext`."""
        return self._reduce_state(self._parent.unshrunk_mle)

    @cached_property
    def leading_weight(self) -> float:
        """See `EstimationContext`."""
        return self._parent.leading_weight

    @cached_property
    def half_states(self) -> list[LowRankState]:
        """See `EstimationContext`."""
        return list(map(self._reduce_state, self._parent.half_states))

    @cached_property
    def goodness(self) -> Goodness:
        """The goodness of fit of all the data."""
        return self._parent.goodness

    @cached_property
    def diagnosed_goodness(self) -> Goodness:
        """See `EstimationContext`."""
        return self._parent.diagnosed_goodness

    @cached_property
    def linear_estimator(self) -> LinearEstimator:
        """The estimator of all the data."""
        return self._parent.linear_estimator

    def estimate_linear(self, observable: Observable) -> Estimate:
        """See `EstimationContext`."""
        if set(self._parent.dims) == {2}:
            estimate = self._parent.estimate_linear(self._embed_observable(observable))
            return estimate.transform_affine(1, observable.constant)
        factor, low, high = factorize_hermitian(observable.to_traceless_matrix())
        if not factor.size:
            return Estimate.from_variance(observable.constant, 0.0)
        embedded = embed_factor(factor, self._indices, self._parent.dims)
        estimate = self._parent.estimate_linear(Projector(embedded, self.likelihood.context))
        return estimate.transform_affine(high - low, low + observable.constant)

    def estimate_on_half(self, observable: Observable, index: int) -> float:
        """See `EstimationContext`."""
        embedded = self._embed_observable(observable)
        return self._parent.estimate_on_half(embedded, index) + observable.constant

    def _embed_observable(self, observable: Observable) -> PauliSum:
        """Return the traceless part of ``observable`` as an observable of all the qubits."""
        paulis = list_all_paulis(len(self._indices))
        coefficients = to_host(observable.compute_pauli_coefficients(paulis))
        embedded = paulis.embed_qubits(self._indices, self.likelihood.n)
        return PauliSum(embedded, coefficients, self.likelihood.context)

    @cached_property
    def _marginal(self) -> EstimationContext | None:
        """The context of the subsystem's own counts, if they measure most of its Paulis.

        Their fit has full rank, and so resolves the small eigenvalues better than the entire fit.
        """
        if not self.likelihood.has_shots or len(self._indices) > _MAX_MARGINAL_QUBITS:
            return None
        if (data := self.likelihood.data.select_subsystems(self._indices)) is None:
            return None
        likelihood = create_likelihood(data)
        if likelihood.size < _MIN_MEASURED_FRACTION * likelihood.d**2:
            return None
        return EstimationContext(likelihood, Solution(self.reference))

    def create_profile(self, indices: list[int]) -> LikelihoodProfile | None:
        """See `EstimationContext`."""
        return self._parent.create_profile(indices)

    def estimate_by_bootstrap(
        self, quantity: Quantity, extremes: Sequence[LowRankState] | None = None
    ) -> Estimate:
        """See `EstimationContext`."""
        if self._marginal is not None:
            return self._marginal.estimate_by_bootstrap(quantity)
        extremes = self._purity_extremes if extremes is None else extremes
        return self._parent.estimate_by_bootstrap(
            lambda s: quantity(self._reduce_state(s)), extremes
        )

    def is_consistent_with(self, state: LowRankState) -> bool:
        """Return True if ``state`` is as close to the fit as the bootstrap's refits are."""
        if self._marginal is not None:
            return self._marginal.is_consistent_with(state)
        refits = (refit for refits in self._parent.resamples.refits for refit in refits)
        fidelities = map(self.reference.compute_fidelity, map(self._reduce_state, refits))
        return self.reference.compute_fidelity(state) >= min(fidelities)


def get_entire_context(fits: EstimationContext) -> EstimationContext:
    """Return the context of the entire state, of which ``fits`` may describe a subsystem."""
    return get_entire_context(fits._parent) if isinstance(fits, SubsystemContext) else fits
