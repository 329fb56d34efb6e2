"""A density matrix as a low-rank factor plus white noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Paulis
from qstkit.errors import DataError
from qstkit.kernels import (
    Array,
    ComputeContext,
    PauliListOperator,
    compute_probabilities,
    compute_row_dots,
    get_namespace,
    to_host,
)
from qstkit.states.base import StateModel
from qstkit.storage import Record
from qstkit.validation import require_memory


def count_parameters(d: int, rank: int) -> int:
    """Return the number of real parameters of a state of that rank, with its floor."""
    return min(rank * (2 * d - rank), d * d - 1)


@dataclass(frozen=True, eq=False)
class LowRankState(StateModel):
    """The state ``factor @ factor† + floor·I/d``, of trace 1.

    Attributes:
        factor: Shape (d, rank), complex128, on the host. Its columns are orthogonal, the longest
            first, and the largest entry of each is positive.
        floor: The weight of the maximally mixed state.
        stated_dims: `dims`; by default qubits if d is a power of 2, and otherwise one system.
    """

    kind = "low-rank"

    factor: NDArray[np.complex128]
    floor: float
    stated_dims: tuple[int, ...] | None = None

    @classmethod
    def from_factor(cls, factor: Array, floor: float | None = None) -> LowRankState:
        """Return the normalized state of ``factor``; ``floor`` defaults to ``1 − ‖factor‖²``.

        A factor in GPU memory is normalized there, and then copied to the host.
        """
        xp = get_namespace(factor)
        factor = xp.asarray(factor, complex)
        floor = max(0.0, 1 - float(xp.vdot(factor, factor).real)) if floor is None else floor
        return cls.from_factors(factor[None], np.array([floor], float))[0]

    @classmethod
    def from_factors(cls, factors: Array, floors: NDArray[np.float64]) -> list[LowRankState]:
        """Return the normalized states of ``factors``, shape (B, d, rank), and of B ``floors``."""
        xp, (count, _, rank) = get_namespace(factors), factors.shape
        if rank > 1:
            grams = to_host(factors.conj().swapaxes(1, 2) @ factors)
            factors = factors @ xp.asarray(np.linalg.eigh(grams)[1][..., ::-1])
        rows, flat = abs(factors).argmax(axis=1), factors.reshape(count, -1)
        peaks = to_host(factors[xp.arange(count)[:, None], rows, xp.arange(rank)])
        traces = to_host(compute_row_dots(flat, flat)).real + floors
        scales = np.exp(-1j * np.arctan2(peaks.imag, peaks.real)) / np.sqrt(traces)[:, None]
        factors = to_host(factors * xp.asarray(scales[:, None]))
        return list(map(cls, factors, (floors / traces).tolist()))

    @classmethod
    def from_matrix(cls, matrix: Array) -> LowRankState:
        """Return a Hermitian ``matrix`` of trace 1; its lowest eigenvalue becomes ``floor/d``."""
        values, vectors = map(to_host, get_namespace(matrix).linalg.eigh(matrix))
        lowest = 0.0 if abs(values[0]) < 1e-14 else float(values[0])
        rank = max(1, int((values - lowest > 1e-13).sum()))
        factor = vectors * np.sqrt(np.maximum(values - lowest, 0))
        return cls(np.ascontiguousarray(factor[:, : -rank - 1 : -1], complex), len(factor) * lowest)

    @classmethod
    def from_mixture(
        cls, states: Sequence[LowRankState], weights: Sequence[float] | None = None
    ) -> LowRankState:
        """Return the weighted mean of ``states``, with their columns concatenated unchanged."""
        weights = [1 / len(states)] * len(states) if weights is None else weights
        factors = [
            state.factor * weight**0.5 for state, weight in zip(states, weights, strict=True)
        ]
        return cls(np.hstack(factors), float(np.dot([state.floor for state in states], weights)))

    @property
    def d(self) -> int:
        """The dimension."""
        return self.factor.shape[0]

    @property
    def dims(self) -> tuple[int, ...]:
        """See `StateModel`."""
        d = len(self.factor)
        return self.stated_dims or ((2,) * (d.bit_length() - 1) if d.bit_count() == 1 else (d,))

    @property
    def hyperparameters(self) -> dict[str, int]:
        """See `StateModel`."""
        return {"rank": self.rank}

    @property
    def is_physical(self) -> bool:
        """See `StateModel`."""
        return bool(self.floor >= 0)

    @property
    def rank(self) -> int:
        """The number of columns of the factor."""
        return self.factor.shape[1]

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """The squared length of each column."""
        return np.vecdot(self.factor.T, self.factor.T).real

    def count_parameters(self) -> int:
        """See `StateModel`."""
        return count_parameters(self.d, self.rank)

    def describe(self) -> Record:
        """See `StateModel`."""
        text = f"rank {self.rank} + {self.floor:.4f} white noise"
        return {"rank": self.rank, "floor": float(self.floor), "text": text}

    def with_dims(self, dims: tuple[int, ...]) -> Self:
        """Return the state with the subsystem dimensions ``dims``."""
        return self if self.dims == dims else replace(self, stated_dims=dims)

    def with_floor(self, minimum: float) -> LowRankState:
        """Return the state with its floor raised to at least ``minimum``."""
        if self.floor >= minimum:
            return self
        return LowRankState(self.factor * np.sqrt((1 - minimum) / (1 - self.floor)), minimum)

    def shrink_eigenvalues(self, threshold: float) -> LowRankState:
        """Move ``threshold²/w`` of each column's weight w to the floor, and drop empty columns.

        Noise spreads the small eigenvalues of a fit by about that much. The first column is
        unchanged.
        """
        kept = np.maximum(1 - (threshold / np.maximum(self.weights, 1e-100)) ** 2, 0)
        kept[0] = 1
        floor = self.floor + float(self.weights @ (1 - kept))
        return LowRankState(np.ascontiguousarray((self.factor * np.sqrt(kept))[:, kept > 0]), floor)

    def compress_columns(self) -> LowRankState:
        """Return the same state with orthogonal columns, of which none is empty."""
        factor = self.factor
        if self.rank > self.d:
            factor = np.linalg.qr(factor.conj().T, "r").conj().T
        return LowRankState.from_factor(factor, self.floor).shrink_eigenvalues(1e-12)

    def select_subsystems(self, indices: Sequence[int]) -> LowRankState:
        """See `StateModel`."""
        n, dims = len(self.dims), tuple(self.dims[index] for index in indices)
        tensor = self.factor.reshape((*self.dims[::-1], -1))
        kept = np.moveaxis(tensor, [n - 1 - index for index in indices[::-1]], range(len(indices)))
        reduced = LowRankState(kept.reshape(math.prod(dims), -1), self.floor)
        return reduced.compress_columns().with_dims(dims)

    def compute_expectations(self, paulis: Paulis) -> NDArray[np.float64]:
        """See `StateModel`."""
        values = PauliListOperator(paulis.x, paulis.z, ComputeContext()).predict_values(self.factor)
        return values + self.floor * (paulis.weights == 0)

    def sample_outcomes(
        self, settings: Paulis, shots: int, rng: np.random.Generator
    ) -> NDArray[np.uint8]:
        """See `StateModel`."""
        table = compute_probabilities(self.factor, settings.x, settings.z, self.floor).astype(float)
        outcomes = [rng.choice(self.d, shots, p=row / row.sum()) for row in table.clip(0)]
        return (np.array(outcomes)[..., None] >> np.arange(settings.n) & 1).astype(np.uint8)

    def compute_entropy(self) -> float:
        """Return the von Neumann entropy in bits."""
        values = np.maximum(np.append(self.weights, 0) + self.floor / self.d, 1e-300)
        multiplicities = np.append(np.ones(self.rank), self.d - self.rank)
        return float(-multiplicities @ (values * np.log2(values)))

    def compute_overlap(self, other: StateModel) -> float:
        """See `StateModel`."""
        other = other.to_low_rank()
        inner = np.linalg.norm(self.factor.conj().T @ other.factor) ** 2
        return float(inner + (1 - (1 - self.floor) * (1 - other.floor)) / self.d)

    def compute_fidelity(self, other: StateModel) -> float:
        """See `StateModel`. It forms no d×d matrix."""
        other = other.to_low_rank()
        root, complement = other.factor, 0.0
        if other.floor:
            # Outside the span of the two factors, both states are multiples of the identity.
            basis = np.linalg.qr(np.hstack([self.factor, other.factor]))[0]
            inner = basis.conj().T @ other.factor
            values, vectors = np.linalg.eigh(inner @ inner.conj().T)
            root = basis @ (vectors * np.sqrt(np.maximum(values + other.floor / self.d, 0)))
            complement = max(self.floor * other.floor, 0) ** 0.5 * (1 - basis.shape[1] / self.d)
        inner = self.factor.conj().T @ root
        gram = inner.conj().T @ inner + self.floor / self.d * (root.conj().T @ root)
        values = np.linalg.eigvalsh(gram)
        if len(values) == 1:
            return float(values[0])
        # The square root would turn rounding errors of 1e-16 into 1e-8.
        return float((np.sqrt(values[values > 1e-15 * values[-1]]).sum() + complement) ** 2)

    def to_low_rank(self) -> Self:
        """See `StateModel`."""
        return self

    def to_matrix(self) -> NDArray[np.complex128]:
        """See `StateModel`."""
        name = f"a {len(self.dims)}-qubit density matrix"
        require_memory(16 * self.d**2, name, "use factor and floor")
        matrix = self.factor @ self.factor.conj().T
        matrix[np.diag_indices(self.d)] += self.floor / self.d
        return matrix

    def to_record(self) -> Record:
        """See `StateModel`."""
        real, imag = self.factor.real, self.factor.imag
        return {"factor_real": real, "factor_imag": imag, "floor": self.floor}

    @classmethod
    def from_record(cls, record: Record, dims: tuple[int, ...]) -> Self:
        """See `StateModel`."""
        real, imag = (np.asarray(record[key], float) for key in ("factor_real", "factor_imag"))
        factor, d = real + 1j * imag, math.prod(dims)
        if factor.ndim != 2 or len(factor) != d or not 1 <= factor.shape[1] <= d:
            raise DataError(f"the saved factor must have {d} rows, got shape {factor.shape}")
        state = cls(factor, float(record["floor"]))
        if not abs((trace := state.weights.sum() + state.floor) - 1) < 1e-6:
            raise DataError(f"the saved state must have trace 1, got {trace}")
        return state.with_dims(dims)
