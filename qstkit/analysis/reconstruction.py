"""The result of state tomography."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qstkit import storage
from qstkit.analysis.result import FitResult, get_result_type
from qstkit.errors import DataError
from qstkit.estimation import Estimate
from qstkit.estimation.eigenvalues import calibrate_eigenvalues
from qstkit.estimation.nonlinear import compute_signed_concurrence
from qstkit.estimation.observables import ObservableLike
from qstkit.kernels.threads import limit_threads
from qstkit.likelihoods import create_likelihood
from qstkit.solvers import Auto
from qstkit.states import LowRankState, StateModel
from qstkit.validation import validate_integer, validate_qubits

if TYPE_CHECKING:
    from qiskit.quantum_info import DensityMatrix


class Reconstruction(FitResult):
    """A fitted state, ``factor @ factor† + floor·I/d``, and estimates for the prepared one.

    Bit q of an index is qubit q, and the rightmost character of a label is qubit 0. Estimates
    come from the data and not from this fit, so neither the solver nor its rank biases them.
    The attributes are those of `FitResult`.
    """

    # For a reduced state that has no data of its own: the entire fit, and its subsystems.
    _parent: tuple[Reconstruction, list[int]] | None = None

    @cached_property
    def _dense_state(self) -> LowRankState:
        return self.state.to_low_rank()

    @property
    def factor(self) -> NDArray[np.complex128]:
        """Shape (d, rank); the columns are orthogonal, in descending order of norm."""
        return self._dense_state.factor

    @property
    def floor(self) -> float:
        """The weight of white noise, which is the maximally mixed state."""
        return float(self._dense_state.floor)

    @property
    def rank(self) -> int:
        """The number of columns of `factor`."""
        return self._dense_state.rank

    def eigenvalues(self) -> NDArray[np.float64]:
        """Compute the spectrum of the fitted state.

        Returns:
            The `rank` largest eigenvalues, descending; all others are ``floor/d``.
        """
        return self._dense_state.weights + self.floor / len(self.factor)

    def density_matrix(self) -> NDArray[np.complex128]:
        """Expand the fitted state.

        Returns:
            The density matrix, shape (d, d).

        Raises:
            DataError: If it exceeds the memory.
        """
        return self.state.to_matrix()

    def to_qiskit(self) -> DensityMatrix:
        """Convert the fitted state to Qiskit's type.

        Returns:
            `density_matrix` as a ``DensityMatrix``.

        Raises:
            DataError: If it exceeds the memory.
        """
        from qiskit.quantum_info import DensityMatrix

        return DensityMatrix(self.density_matrix(), self.dims)

    @limit_threads()
    def expectation(self, observable: ObservableLike) -> Estimate:
        """Estimate an expectation value in the prepared state.

        Args:
            observable: A Pauli label, a dict of real coefficients by label, a Qiskit ``Pauli``
                or ``SparsePauliOp`` or, for a dense fit, a Hermitian matrix of shape (d, d).

        Returns:
            The estimate. With complete settings and a good fit it is unbiased, so noise can take
            it slightly past the observable's range.

        Raises:
            DataError: If ``observable`` is invalid, or acts on another number of qubits.
        """
        return self._estimator.estimate_expectation(observable)

    def expectations(self, observables: Iterable[ObservableLike]) -> list[Estimate]:
        """Estimate several expectation values.

        Args:
            observables: Each as for `expectation`.

        Returns:
            One estimate for each.

        Raises:
            DataError: If an observable is invalid.
        """
        return [self.expectation(observable) for observable in observables]

    @limit_threads()
    def entry(self, row: int, column: int) -> tuple[Estimate, Estimate]:
        """Estimate an entry of the prepared state's density matrix.

        Args:
            row: The row, from 0 to d − 1.
            column: The column, likewise.

        Returns:
            The real and the imaginary part.

        Raises:
            DataError: If an index is out of range.
        """
        last = math.prod(self.dims) - 1
        indices = validate_integer("row", row, 0, last), validate_integer("column", column, 0, last)
        return self._estimator.estimate_entry(*indices)

    @limit_threads()
    def entropy(self) -> Estimate:
        """Estimate the von Neumann entropy of the prepared state.

        Returns:
            The estimate in bits, within [0, log₂ d].
        """
        estimate = self._estimator.estimate_quantity(lambda state: state.compute_entropy())
        return estimate.clip_to_range(0.0, math.log2(math.prod(self.dims)))

    @limit_threads()
    def concurrence(self, a: int = 0, b: int = 1) -> Estimate:
        """Estimate the concurrence of two qubits of the prepared state.

        Args:
            a: One qubit.
            b: The other.

        Returns:
            The estimate, within [0, 1].

        Raises:
            DataError: If ``a`` and ``b`` are not two different qubits.
        """
        pair = self if self.n == 2 and {a, b} == {0, 1} else self.reduced([a, b])
        if pair.dims != (2, 2):
            raise DataError(f"a and b must be qubits, got dimensions {pair.dims}")
        return pair._estimator.estimate_quantity(compute_signed_concurrence).clip_to_range(0.0, 1.0)

    @limit_threads()
    def reduced(self, qubits: Iterable[int]) -> Reconstruction:
        """Reconstruct the state of some qubits alone.

        Args:
            qubits: The qubits to keep; the first listed becomes qubit 0.

        Returns:
            A fit of their own data if those are complete. Otherwise it is the partial trace of
            this fit, whose estimates use all the data.

        Raises:
            DataError: If ``qubits`` is empty, out of range or has a repeat.
        """
        indices = validate_qubits("qubits", qubits, self.n)
        if self._parent is not None:
            parent, outer_indices = self._parent
            return parent.reduced([outer_indices[index] for index in indices])
        if (data := self._estimator.extract_complete_marginal(indices)) is None:
            return self._create_subsystem_view(indices)
        likelihood, solver = create_likelihood(data), Auto()
        solution = solver.solve(likelihood, np.random.default_rng(self.seed))
        solution = replace(solution, state=solution.state.with_dims(data.dims))
        solution = calibrate_eigenvalues(likelihood, solution)
        return Reconstruction(
            likelihood, solution, solver.describe_method(likelihood), self.seconds, self.seed
        )

    def _create_subsystem_view(self, indices: list[int]) -> Reconstruction:
        note = (
            f"This is the state of qubits {indices} of {self.n}. They have no complete data of "
            "their own, so its estimates use all the data."
        )
        solution = replace(
            self._solution, state=self.state.select_subsystems(indices), notes=(note,)
        )
        view = type(self)(self._likelihood, solution, self.solver, self.seconds, self.seed)
        view._data = replace(self._data, origin=self._data.origin.select_qubits(indices))
        view._estimator, view._parent = self._estimator.select_subsystems(indices), (self, indices)
        return view

    @limit_threads()
    def estimate_efficiency_ratios(self) -> list[Estimate]:
        """Estimate the detectors of `Projections` that have ``efficiencies="fit"``.

        Returns:
            For qubits 0, 1, …, the efficiency for outcome 1 (V, A, L) over that for outcome 0.
            A qudit has one such ratio for each of its outcomes 1, 2, ….

        Raises:
            DataError: If the data have no fitted efficiencies.
        """
        if not (ratios := self._estimator.estimate_nuisance_parameters().get("efficiency_ratios")):
            raise DataError(f"the data need efficiencies='fit', got {self.data!r}")
        return ratios

    def residuals(self) -> NDArray[np.float64]:
        """Compare the fitted state with each setting, value or projector.

        Returns:
            Each one's deviance in standard deviations of the noise, shape (m,).
        """
        return super().residuals() if self._parent is None else self._parent[0].residuals()

    def to_record(self) -> storage.Record:
        """See `FitResult`."""
        if self._parent is None:
            return super().to_record()
        return {**self._parent[0].to_record(), "subsystem": self._parent[1]}

    @classmethod
    def from_record(cls, record: storage.Record) -> Any:
        """See `FitResult`."""
        fit = super().from_record(record)
        return fit.reduced(record["subsystem"]) if record.get("subsystem") else fit


get_result_type.register(StateModel, lambda state: Reconstruction)
