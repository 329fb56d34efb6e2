"""The tensor-network solver, and its search for the dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qstkit.errors import DataError
from qstkit.likelihoods import Likelihood
from qstkit.likelihoods.chain_loss import MAX_WINDOW, ChainTerms
from qstkit.solvers.base import Solver
from qstkit.solvers.solution import Solution
from qstkit.solvers.tensor_search import Limits, search_dimensions
from qstkit.states import TensorNetworkState
from qstkit.states.tensor_network import validate_chain
from qstkit.validation import require_memory, validate_fields, validate_integer

_MAX_DIMENSION = 32
# The train, its gradient and their intermediates, for each site and each of bond⁴ entries.
_BYTES_PER_TRANSFER_ENTRY = 200


@dataclass(frozen=True)
class TensorNetwork(Solver[Likelihood, TensorNetworkState]):
    """Maximum likelihood over locally purified states: positive, of trace 1, and linear in size.

    It suits states with little entanglement along a chain of qubits, on up to thousands of qubits.
    The data are `Counts` whose settings cover each few neighbours in all bases, such as random
    ones. An option that is None is selected on held-out shots.

    Attributes:
        bond_dimension: The size of the bonds. An iteration's time grows as its fourth power.
        kraus_dimension: The size of each qubit's purifying index; 1 is a pure state.
        window_size: The number of neighbours whose outcomes are fitted jointly, from 2 to 6.
        chain: The qubits in their order along the chain. By default it follows the gates of the
            circuit that the data carry, or else it is 0, 1, ….
        max_iterations: The limit on the steps of the last run.
    """

    name = "tensor network"
    state_type = TensorNetworkState
    benefits_from_gpu = False
    calibrates_eigenvalues = True

    bond_dimension: int | None = None
    kraus_dimension: int | None = None
    window_size: int | None = None
    chain: Sequence[int] | None = None
    max_iterations: int = 1000

    def __post_init__(self) -> None:
        validate_fields(self, max_iterations="count")
        for name, low, high in (
            ("bond_dimension", 1, _MAX_DIMENSION),
            ("kraus_dimension", 1, _MAX_DIMENSION),
            ("window_size", 2, MAX_WINDOW),
        ):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, validate_integer(name, value, low, high))
        if self.chain is not None:
            if not np.iterable(self.chain):
                raise DataError(
                    f"chain must list the qubits, such as [2, 0, 1], got {self.chain!r}"
                )
            qubits = list(self.chain)
            object.__setattr__(self, "chain", validate_chain(qubits, len(qubits)))

    def validate_problem_size(self, dims: tuple[int, ...]) -> None:
        """See `Solver`."""
        if self.chain is not None and len(self.chain) != len(dims):
            raise DataError(f"chain must list all {len(dims)} qubits, got {len(self.chain)}")
        require_memory(
            _BYTES_PER_TRANSFER_ENTRY * len(dims) * (self.bond_dimension or 2) ** 4,
            f"a fit of bond_dimension={self.bond_dimension} on {len(dims)} qubits",
            "ask for a smaller one",
        )

    def solve(
        self,
        likelihood: Likelihood,
        rng: np.random.Generator,
        start: TensorNetworkState | None = None,
    ) -> Solution[TensorNetworkState]:
        """See `Solver`."""
        chain = tuple(self.chain or (start.chain if start else likelihood.call_local("find_chain")))
        limits = Limits(self.bond_dimension, self.kraus_dimension, self.window_size)
        solution, terms = search_dimensions(
            likelihood, chain, limits, self.max_iterations, rng, start
        )
        return replace(
            solution, notes=(_describe_terms(terms, limits),), selection=terms.to_record()
        )


def _describe_terms(terms: ChainTerms, limits: Limits) -> str:
    text = f"Fitted to windows of {terms.window} neighbouring qubits"
    text += " and to complete shots." if terms.shot_count else "."
    names = [name for name, value in limits._asdict().items() if value is None]
    sizes = ", ".join(names).replace("kraus", "Kraus")
    return text + f" Held-out shots selected these sizes: {sizes}." * bool(names)
