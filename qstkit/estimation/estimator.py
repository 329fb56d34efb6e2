"""The interface through which a result estimates properties of the prepared state."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from qstkit.data import Dataset
from qstkit.estimation.error_budget import ErrorBudget
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.goodness import Goodness
from qstkit.estimation.observables import ObservableLike
from qstkit.states import StateModel


class Estimator(ABC):
    """Estimates with 95% intervals, from the data and from fits of one state model.

    `create_estimator` selects the subclass by the type of the fitted state.
    """

    @property
    @abstractmethod
    def goodness(self) -> Goodness:
        """The goodness of fit."""

    @abstractmethod
    def estimate_quantity(self, quantity: Callable[[StateModel], float]) -> Estimate:
        """Estimate any function of the state, without clipping it to a range."""

    @abstractmethod
    def estimate_expectation(self, observable: ObservableLike) -> Estimate:
        """Estimate a sum of Paulis."""

    @abstractmethod
    def select_subsystems(self, indices: list[int]) -> Estimator:
        """Return the estimator of the reduced state, which uses all of this one's data."""

    @abstractmethod
    def with_data(self, data: Dataset) -> Estimator:
        """Return the estimator of the same measurements under another readout calibration."""

    def estimate_fidelity(self, target: StateModel) -> Estimate:
        """Estimate the squared fidelity to ``target``, without clipping it to [0, 1]."""
        return self.estimate_quantity(lambda state: state.compute_fidelity(target))

    def estimate_overlap(self, other: StateModel) -> Estimate:
        """Estimate ``tr ρσ``, where σ is ``other`` and counts as exact."""
        return self.estimate_quantity(lambda state: state.compute_overlap(other))

    def estimate_error_budget(self, target: StateModel, fidelity: float) -> ErrorBudget | None:
        """Split ``1 − fidelity`` into its parts, or return None if that does not apply."""
        return None

    def estimate_purity(self) -> Estimate:
        """Estimate ``tr ρ²``, without clipping it to its range."""
        return self.estimate_quantity(lambda state: state.compute_purity())

    def estimate_entry(self, row: int, column: int) -> tuple[Estimate, Estimate]:
        """Estimate the real and the imaginary part of an entry of the density matrix."""
        real = self.estimate_quantity(lambda state: state.to_matrix()[row, column].real)
        return real, self.estimate_quantity(lambda state: state.to_matrix()[row, column].imag)

    def extract_complete_marginal(self, indices: list[int]) -> Dataset | None:
        """Return the data of the subsystems ``indices`` if they determine their state, or None."""
        return None

    def estimate_nuisance_parameters(self) -> dict[str, list[Estimate]]:
        """Return the fitted parameters of the apparatus, by their key in the results."""
        return {}
