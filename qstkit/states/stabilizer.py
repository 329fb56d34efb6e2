"""A stabilizer state on any number of qubits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Paulis
from qstkit.data.settings import format_codes, parse_codes
from qstkit.errors import DataError
from qstkit.kernels import apply_walsh_hadamard
from qstkit.states.base import StateModel
from qstkit.states.binary_algebra import find_null_space, multiply_matrices, reduce_rows
from qstkit.states.low_rank import LowRankState
from qstkit.storage import Record
from qstkit.validation import require_memory

type Codes = NDArray[np.uint8]

_TOLERANCE = 1e-6


def _split_codes(codes: Codes) -> NDArray[np.uint8]:
    return np.hstack([codes & 1, codes >> 1])


@dataclass(frozen=True, eq=False, repr=False)
class StabilizerState(StateModel):
    """The normalized projector ``Π (1 + sign·g)/2`` of r independent, commuting Paulis g.

    The state is pure if r is the number of qubits.

    Attributes:
        generators: ``[generator, qubit]``, shape (r, n): 0 for I, 1 for X, 2 for Z and 3 for Y.
        signs: Each +1 or −1, shape (r,).
    """

    kind = "stabilizer"

    generators: Codes
    signs: NDArray[np.float64]

    @classmethod
    def from_labels(cls, labels: Sequence[str]) -> Self:
        """Return the state of generators such as ``"-XZI"``, or raise a `DataError`."""
        codes = parse_codes([label.lstrip("+-") for label in labels])
        state = cls(codes, np.array([-1.0 if label[0] == "-" else 1.0 for label in labels]))
        products = multiply_matrices(codes & 1, (codes >> 1).T)
        if (products != products.T).any() or len(state._echelon[0]) < len(codes):
            raise DataError("the generators of a stabilizer state must commute and be independent")
        return state

    @classmethod
    def from_vector(cls, vector: NDArray[np.complex128]) -> Self | None:
        """Return a unit vector of shape (2ⁿ,) as a stabilizer state, or None if it is not one."""
        magnitudes, indices = np.abs(vector), np.arange(len(vector))
        support = np.flatnonzero(magnitudes > magnitudes.max() / 2)
        if len(support) & (len(support) - 1) or magnitudes[support].min() ** 2 < (
            1 - _TOLERANCE
        ) / len(support):
            return None
        # In a sorted linear subspace, the elements at the powers of two are a basis.
        offsets, masks = np.sort(support ^ support[0]), []
        for x in [0, *offsets[2 ** np.arange(len(support).bit_length() - 1)]]:
            values = apply_walsh_hadamard((vector[indices ^ x].conj() * vector)[None])[0]
            zs = np.flatnonzero(np.abs(values) > 1 - _TOLERANCE)
            zs = zs[:1] if x else zs[2 ** np.arange(len(zs).bit_length() - 1)]
            masks += [(x, z, (values[z] * 1j ** int(x & z).bit_count()).real) for z in zs]
        if len(masks) != (n := len(vector).bit_length() - 1):
            return None
        xs, zs, signs = map(np.array, zip(*masks, strict=True))
        return cls(Paulis(n, xs, zs).to_codes(), np.sign(signs))

    @property
    def n(self) -> int:
        """The number of qubits."""
        return int(self.generators.shape[1])

    @property
    def dims(self) -> tuple[int, ...]:
        """See `StateModel`."""
        return (2,) * self.n

    @property
    def hyperparameters(self) -> dict[str, int]:
        """See `StateModel`."""
        return {"generators": len(self.signs)}

    def count_parameters(self) -> int:
        """See `StateModel`; the state is discrete, so this is the number of its signs."""
        return len(self.signs)

    def describe(self) -> Record:
        """See `StateModel`."""
        return {"text": f"a stabilizer state with {len(self.signs)} generators"}

    @cached_property
    def _echelon(self) -> tuple[list[int], NDArray[np.uint8]]:
        return reduce_rows(_split_codes(self.generators))

    def multiply_generators(
        self, selection: NDArray[np.uint8]
    ) -> tuple[Codes, NDArray[np.float64]]:
        """Return the codes and signs of the products that the rows of ``selection`` (m, r) mark."""
        x, z = self.generators & 1, self.generators >> 1
        codes = multiply_matrices(selection, x) | multiply_matrices(selection, z) << 1
        # Each generator is sign·i^|x∧z| X^x Z^z; moving Z factors past later X factors gives signs.
        swaps = multiply_matrices(selection, np.triu(multiply_matrices(z, x.T), 1)) & selection
        powers = selection @ ((x & z).sum(axis=1) + 1 - self.signs) + 2 * swaps.sum(axis=1)
        return codes.astype(np.uint8), 1 - (powers - (codes == 3).sum(axis=1)) % 4

    def compute_code_expectations(self, codes: Codes) -> NDArray[np.float64]:
        """Return ``tr(Pρ)``, which is 0, 1 or −1, of the Paulis ``codes[i, qubit]``."""
        pivots, transform = self._echelon
        selection = multiply_matrices(_split_codes(codes)[:, pivots], transform)
        products, signs = self.multiply_generators(selection)
        return np.where((products == codes).all(axis=1), signs, 0.0)

    def compute_expectations(self, paulis: Paulis) -> NDArray[np.float64]:
        """See `StateModel`."""
        return self.compute_code_expectations(paulis.to_codes())

    def find_measured_subgroup(self, setting: Codes) -> NDArray[np.uint8]:
        """Return a basis of the stabilizers that ``setting`` (n,) measures, as selections (k, r).

        Where ``setting`` is 0, the stabilizers have I.
        """
        x, z = self.generators & 1, self.generators >> 1
        anticommutes = x & setting >> 1 ^ z & setting & 1
        unmeasured = _split_codes(self.generators[:, setting == 0])
        return find_null_space(np.hstack([anticommutes, unmeasured]))

    def is_fully_entangled(self) -> bool:
        """Return whether the state is pure and entangled across every bipartition."""
        from scipy.sparse.csgraph import connected_components

        # The reduced echelon form of a product state has each row within one factor.
        supports = (self.multiply_generators(self._echelon[1])[0] > 0).astype(np.float32)
        return len(self.signs) == self.n > 1 and connected_components(supports.T @ supports)[0] == 1

    def select_subsystems(self, indices: Sequence[int]) -> StabilizerState:
        """See `StateModel`."""
        others = np.delete(self.generators, list(indices), axis=1)
        codes, signs = self.multiply_generators(find_null_space(_split_codes(others)))
        return StabilizerState(np.ascontiguousarray(codes[:, list(indices)]), signs)

    def compute_purity(self) -> float:
        """See `StateModel`."""
        return 2.0 ** (len(self.signs) - self.n)

    def compute_entropy(self) -> float:
        """See `StateModel`."""
        return float(self.n - len(self.signs))

    def to_low_rank(self) -> LowRankState:
        """See `StateModel`."""
        rank = 2 ** (self.n - len(self.signs))
        size = 80.0 * min(2**self.n * rank, 2**200)
        require_memory(size, f"a dense {self.n}-qubit state", "use the estimate functions")
        rng, indices = np.random.default_rng(0), np.arange(2**self.n)
        factor = rng.normal(size=(len(indices), rank, 2)) @ [1, 1j]
        paulis = Paulis.from_codes(self.generators)
        for x, z, sign in zip(paulis.x.tolist(), paulis.z.tolist(), self.signs, strict=True):
            phases = sign * 1j ** (x & z).bit_count() * (-1.0) ** np.bitwise_count(indices & z)
            factor += (phases[:, None] * factor)[indices ^ x]
        return LowRankState.from_factor(np.linalg.qr(factor)[0], 0.0)

    def to_record(self) -> Record:
        """See `StateModel`."""
        labels = zip(self.signs, format_codes(self.generators), strict=True)
        return {"generators": [f"{'+' if sign > 0 else '-'}{label}" for sign, label in labels]}

    @classmethod
    def from_record(cls, record: Record, dims: tuple[int, ...]) -> Self:
        """See `StateModel`."""
        state = cls.from_labels(record["generators"])
        if state.dims != dims:
            raise DataError(f"the saved generators must have {len(dims)} letters, got {state.n}")
        return state

    def __repr__(self) -> str:
        return f"StabilizerState({self.n} qubits, {len(self.signs)} generators)"
