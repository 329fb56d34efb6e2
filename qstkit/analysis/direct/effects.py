"""Estimates from the counts of any POVMs: linear where possible, then fitted, and else bounds."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np

from qstkit.analysis.direct.estimator import DirectEstimator, create_direct_estimator
from qstkit.analysis.fitting import reconstruct
from qstkit.analysis.reconstruction import Reconstruction
from qstkit.circuits.targets import Target, convert_array_to_factor, convert_to_factor
from qstkit.data import EffectCounts
from qstkit.data.pauli_terms import ObservableLike
from qstkit.errors import UnderdeterminedError
from qstkit.estimation.direct import bounds
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.linear import EffectEstimator
from qstkit.estimation.matrix_observables import Matrix, parse_matrix_observable
from qstkit.estimation.observables import PauliSum, parse_observable
from qstkit.kernels import ComputeContext
from qstkit.kernels.threads import limit_threads
from qstkit.likelihoods import create_likelihood

# The limit on the entries of all dense effects, for bounds.
_MAX_BOUND_SIZE = 2**21


class EffectDirectEstimator(DirectEstimator):
    """The `DirectEstimator` of `EffectCounts`."""

    data: EffectCounts

    @cached_property
    def _linear(self) -> EffectEstimator:
        return EffectEstimator(create_likelihood(self.data, "cpu"))

    @limit_threads()
    def estimate_fidelity(self, target: Target | None) -> tuple[Estimate, str]:
        """See `DirectEstimator`."""
        dims = self.data.dims
        if target is None:
            return super().estimate_fidelity(target)
        is_qubits = set(dims) == {2}
        factor = (
            convert_to_factor(target, len(dims))
            if is_qubits
            else convert_array_to_factor(target, dims)
        )
        if factor.shape[1] > 1:
            return super().estimate_fidelity(target)
        estimate, method = self._estimate_matrix(
            factor @ factor.conj().T, "the fidelity", lambda fit: fit.fidelity(target)
        )
        return estimate.clip_to_range(0.0, 1.0) if estimate.determined else estimate, method

    @limit_threads()
    def estimate_expectations(self, observables: list[ObservableLike]) -> list[Estimate]:
        """See `DirectEstimator`."""
        return list(map(self._estimate_observable, observables))

    def _estimate_observable(self, observable: ObservableLike) -> Estimate:
        if (matrix := parse_matrix_observable(observable, self.data.dims)) is None:
            terms = PauliSum(*parse_observable(observable, self.data.dims), ComputeContext())
            matrix = terms.to_traceless_matrix() + terms.constant * np.eye(self.data.effects.d)
        return self._estimate_matrix(matrix, "the observable", lambda f: f.expectation(observable))[
            0
        ]

    def _estimate_matrix(
        self, matrix: Matrix, quantity: str, estimate_from_fit: Callable[[Reconstruction], Estimate]
    ) -> tuple[Estimate, str]:
        if (estimate := self._linear.estimate_measured_matrix(matrix)) is not None:
            return estimate, "a linear combination of the effects"
        if self.data.table.size * matrix.size > _MAX_BOUND_SIZE:
            return estimate_from_fit(self.fit), "a fit"
        with suppress(UnderdeterminedError):
            return estimate_from_fit(self.fit), "a fit"
        return self._bound_matrix(matrix, quantity), "bounds from the measured effects"

    def _bound_matrix(self, matrix: Matrix, quantity: str) -> Estimate:
        """Apply `bounds.bound_operator`'s method, with the effects in place of Paulis."""
        data, shots = self.data, self.data.shots[:, None]
        # The effects of a setting add up to the identity, so their traces are a free choice.
        white, d = data.effects.white_probabilities, data.effects.d
        effects = data.effects.multiply_tables().to_matrices() - white[..., None, None] * np.eye(d)
        effects, means = effects.reshape(-1, d, d), (data.table / shots - white).ravel()
        variances, results = ((data.table + 1) / shots**2).ravel(), []
        for sign in (1, -1):
            scores = bounds.maximize_dual(sign * matrix, effects, means, variances)
            offset = np.linalg.eigvalsh(sign * matrix - np.tensordot(scores, effects, 1))[0]
            constant = sign * float(offset - scores @ white.ravel())
            results.append(self._linear.sum_scores(sign * scores.reshape(white.shape), constant))
        minimum, maximum = np.linalg.eigvalsh(matrix)[[0, -1]]
        no_paulis = np.zeros((0, data.n), np.uint8)
        result = bounds.create_bounds(*results)
        return bounds.require_informative(result, minimum, maximum, quantity, no_paulis)

    def fit_subsystems(self, indices: list[int]) -> Reconstruction:
        """Fit only the subsystems' own counts, if those determine their state."""
        is_part = math.prod(self.data.dims[index] for index in indices) < self.data.effects.d
        marginal = self.data.select_subsystems(indices) if is_part else None
        if marginal is not None and create_likelihood(marginal, "cpu").complete:
            return reconstruct(marginal)
        return super().fit_subsystems(indices)


create_direct_estimator.register(EffectCounts, EffectDirectEstimator)
