"""The interface of a solver."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from qstkit.likelihoods import Likelihood
from qstkit.solvers.solution import Solution
from qstkit.states import StateModel


class Solver[Objective: Likelihood, State: StateModel](ABC):
    """A frozen dataclass with the options of a method; `qstkit.reconstruct` runs it.

    Under MPI only rank 0 runs the solver, and each call of the likelihood reaches all ranks.

    Attributes:
        name: The name in summaries.
        state_type: The state model that it fits. With the data, it selects the likelihood.
        benefits_from_gpu: Whether ``device="auto"`` may select a GPU.
        calibrates_eigenvalues: Whether `qstkit.reconstruct` removes the bias of the fit's dominant
            eigenvalues afterwards.
    """

    name: ClassVar[str]
    state_type: ClassVar[type[StateModel]]
    benefits_from_gpu: ClassVar[bool] = True
    calibrates_eigenvalues: ClassVar[bool] = False

    @abstractmethod
    def solve(
        self, likelihood: Objective, rng: np.random.Generator, start: State | None = None
    ) -> Solution[State]:
        """Fit the data of ``likelihood``, from ``start`` if one is given."""

    def describe_method(self, likelihood: Objective) -> str:
        """Return the name in the summary of a fit of ``likelihood``; by default `name`."""
        return self.name

    def validate_problem_size(self, dims: tuple[int, ...]) -> None:  # noqa: B027
        """Raise a `DataError` if the options or the memory rule out a state with ``dims``."""

    def solve_and_verify(self, likelihood: Objective, rng: np.random.Generator) -> Solution[State]:
        """Run `solve` with the checks of `qstkit.reconstruct`; by default only of the size."""
        self.validate_problem_size(likelihood.dims)
        return self.solve(likelihood, rng)
