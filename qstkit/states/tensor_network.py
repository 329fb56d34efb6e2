"""A density matrix as a locally purified chain of tensors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.data import Paulis
from qstkit.errors import DataError
from qstkit.kernels.pauli_codes import ROTATIONS
from qstkit.states import tensor_contractions as contractions
from qstkit.states.base import StateModel
from qstkit.states.low_rank import LowRankState
from qstkit.states.stabilizer import StabilizerState
from qstkit.states.tensor_algebra import Chain, Tensor, is_isometry, trace_out_sites
from qstkit.storage import Record
from qstkit.validation import require_memory, validate_integer

#: The most qubits on which a mixed state is diagonalized.
MAX_SPECTRUM_QUBITS = 12
_DENSE_ADVICE = "use the tensors, or the reduced state of fewer qubits"


def validate_chain(chain: Sequence[int] | None, n: int) -> tuple[int, ...]:
    """Return ``chain``, by default 0, 1, …, or raise a `DataError` unless it permutes n qubits."""
    if chain is None:
        return tuple(range(n))
    qubits = tuple(validate_integer("each qubit of chain", qubit, 0, n - 1) for qubit in chain)
    if len(qubits) != n or len(set(qubits)) != n:
        raise DataError(f"chain must list each of the {n} qubits once, got {list(qubits)}")
    return qubits


class TensorNetworkState(StateModel):
    """The state ``UU†``, where U is a chain of tensors whose Kraus indices label its columns.

    With Kraus dimension 1 it is a matrix product state.

    Args:
        tensors: One array ``[left, physical, kraus, right]`` for each qubit, with outer bonds of
            size 1. They are normalized, and brought into the gauge below.
        chain: The qubit of each tensor; by default 0, 1, ….

    Attributes:
        tensors: The tensors. Each is an isometry from its left bond, so the trace is 1.
        chain: The qubit of each tensor.

    Raises:
        DataError: If the shapes do not form a chain, or ``chain`` is not a permutation.
    """

    kind = "tensor-network"

    def __init__(self, tensors: Sequence[ArrayLike], chain: Sequence[int] | None = None) -> None:
        arrays: list[Tensor] = [np.ascontiguousarray(tensor, complex) for tensor in tensors]
        shapes = [array.shape for array in arrays]
        is_valid = all(len(shape) == 4 and shape[1] == 2 and min(shape) for shape in shapes)
        if not (
            shapes and is_valid and [*(s[0] for s in shapes), 1] == [1, *(s[3] for s in shapes)]
        ):
            raise DataError(
                "tensors must have the shapes [left, 2, kraus, right], with matching bonds and "
                f"outer bonds of size 1, got {shapes!s:.120}"
            )
        self.chain = validate_chain(chain, len(arrays))
        if not all(np.isfinite(array).all() and array.any() for array in arrays):
            raise DataError("each tensor must be finite and nonzero")
        if not all(map(is_isometry, arrays)):
            arrays = [array * (len(array) ** 0.5 / np.linalg.norm(array)) for array in arrays]
            arrays = Chain(arrays, self.chain, len(arrays) - 1).to_canonical_tensors()
        self.tensors = tuple(arrays)

    @classmethod
    def from_factor(cls, factor: Tensor, chain: Sequence[int] | None = None) -> Self:
        """Return the state ``factor @ factor†``, of shape (2ⁿ, rank), in the order ``chain``."""
        n = len(factor).bit_length() - 1
        qubits = validate_chain(chain, n)
        block = factor.reshape(*(2,) * n, -1).transpose(*(n - 1 - q for q in qubits), n)
        result = Chain([block] * n, qubits)
        result.split_block(0, block.reshape(1, *(2, 1) * (n - 1), 2, -1, 1))
        return cls(result.to_canonical_tensors(), qubits)

    @staticmethod
    def from_state(state: StateModel, chain: Sequence[int]) -> TensorNetworkState:
        """Return a ``state`` without white noise in the order ``chain``.

        Raises:
            DataError: If it needs a bond dimension above 256.
        """
        if isinstance(state, TensorNetworkState):
            return state.reorder_chain(chain)
        if not isinstance(state, StabilizerState) or state.compute_purity() < 1:
            return TensorNetworkState.from_factor(state.to_low_rank().factor, chain)
        # A random product state is orthogonal to no stabilizer state.
        vectors = np.random.default_rng(0).normal(size=(state.n, 1, 2, 1, 1, 2)) @ np.array([1, 1j])
        result = Chain(list(vectors / np.linalg.norm(vectors, axis=2, keepdims=True)), chain)
        for codes, sign in zip(state.generators, state.signs, strict=True):
            result.apply_projector(codes[list(chain)], sign)
        return TensorNetworkState(result.to_canonical_tensors(), chain)

    @property
    def n(self) -> int:
        """The number of qubits."""
        return len(self.tensors)

    @property
    def dims(self) -> tuple[int, ...]:
        """See `StateModel`."""
        return (2,) * self.n

    @property
    def bond_dimension(self) -> int:
        """The largest bond dimension."""
        return max(len(tensor) for tensor in self.tensors)

    @property
    def kraus_dimension(self) -> int:
        """The largest Kraus dimension."""
        return max(tensor.shape[2] for tensor in self.tensors)

    @property
    def hyperparameters(self) -> dict[str, int]:
        """See `StateModel`."""
        return {"bond": self.bond_dimension, "Kraus": self.kraus_dimension}

    def count_parameters(self) -> int:
        """See `StateModel`. Each isometry loses the unitaries on its Kraus and right indices."""
        shapes = (tensor.shape for tensor in self.tensors)
        count = sum(4 * a * k * b - a * a - b * b - k * k + 1 for a, _, k, b in shapes)
        return max(1, min(count, 4**self.n - 1))

    def describe(self) -> Record:
        """See `StateModel`."""
        bond, kraus = self.bond_dimension, self.kraus_dimension
        return {
            "bond_dimension": bond,
            "kraus_dimension": kraus,
            "chain": list(self.chain),
            "text": f"a tensor network of bond dimension {bond} and Kraus dimension {kraus}",
        }

    def reorder_chain(self, chain: Sequence[int]) -> TensorNetworkState:
        """Return the same state with its tensors in the order ``chain``."""
        if (qubits := validate_chain(chain, self.n)) == self.chain:
            return self
        if qubits == self.chain[::-1]:
            return TensorNetworkState([t.swapaxes(0, 3) for t in self.tensors[::-1]], qubits)
        result = Chain(self.tensors, self.chain)
        for index, qubit in enumerate(qubits):
            result.move_qubit(qubit, index)
        return TensorNetworkState(result.to_canonical_tensors(), qubits)

    def compute_expectations(self, paulis: Paulis) -> NDArray[np.float64]:
        """See `StateModel`."""
        return self.compute_code_expectations(paulis.to_codes())

    def compute_code_expectations(self, codes: NDArray[np.integer]) -> NDArray[np.float64]:
        """Return ``tr(Pρ)``, shape (m,), of the Paulis ``codes[i, qubit]`` of `Paulis.to_codes`."""
        return contractions.compute_pauli_expectations(self.tensors, codes[:, list(self.chain)])

    def compute_entry(self, row: int, column: int) -> complex:
        """Return one entry of the density matrix."""
        codes = [[2 * (column >> qubit & 1) + (row >> qubit & 1) for qubit in self.chain]]
        units = np.eye(4, dtype=complex).reshape(4, 2, 2)
        return contractions.compute_product_expectations(self.tensors, units, np.array(codes))[0]

    def compute_overlap(self, other: StateModel) -> float:
        """See `StateModel`."""
        chain = self.from_state(other, self.chain)
        overlap = contractions.compute_overlap(self.tensors, chain.tensors)
        if isinstance(other, TensorNetworkState | StabilizerState):
            return overlap
        dense = other.to_low_rank()
        return (1 - dense.floor) * overlap + dense.floor / dense.d

    def compute_fidelity(self, other: StateModel) -> float:
        """See `StateModel`. Between two mixed states it needs their dense factors."""
        is_other_pure = abs(other.compute_purity() - 1) < 1e-12
        if is_other_pure or self.kraus_dimension == 1:
            return self.compute_overlap(other)
        return super().compute_fidelity(other)

    def compute_purity(self) -> float:
        """See `StateModel`."""
        return 1.0 if self.kraus_dimension == 1 else self.compute_overlap(self)

    def compute_entropy(self) -> float:
        """See `StateModel`."""
        return 0.0 if self.kraus_dimension == 1 else super().compute_entropy()

    def select_subsystems(self, indices: Sequence[int]) -> TensorNetworkState:
        """See `StateModel`."""
        new_indices = {qubit: index for index, qubit in enumerate(indices)}
        tensors = trace_out_sites(self.tensors, [qubit in new_indices for qubit in self.chain])
        return TensorNetworkState(tensors, [new_indices[q] for q in self.chain if q in new_indices])

    def sample_outcomes(
        self, settings: Paulis, shots: int, rng: np.random.Generator
    ) -> NDArray[np.uint8]:
        """See `StateModel`."""
        return self.sample_rotated_outcomes(ROTATIONS[settings.to_codes()], shots, rng)

    def sample_rotated_outcomes(
        self, unitaries: Tensor, shots: int, rng: np.random.Generator
    ) -> NDArray[np.uint8]:
        """Return ``bits[setting, shot, qubit]`` after ``unitaries[setting, qubit, 2, 2]``."""
        bits = contractions.sample_bits(self.tensors, unitaries[:, list(self.chain)], shots, rng)
        return bits[..., np.argsort(self.chain)]

    def to_matrix(self) -> NDArray[np.complex128]:
        """See `StateModel`."""
        size = 32.0 * 4.0 ** min(self.n, 64)
        require_memory(size, f"a {self.n}-qubit density matrix", _DENSE_ADVICE)
        sites = np.argsort(self.chain)[::-1]
        matrix = contractions.contract_matrix(self.tensors)
        return matrix.transpose(*2 * sites, *2 * sites + 1).reshape(2**self.n, -1)

    def to_low_rank(self) -> LowRankState:
        """See `StateModel`."""
        if self.kraus_dimension == 1:
            size = 48.0 * 2.0 ** min(self.n, 128)
            require_memory(size, f"a {self.n}-qubit state vector", _DENSE_ADVICE)
            vector = contractions.contract_vector(self.tensors).reshape(self.dims)
            column = vector.transpose(np.argsort(self.chain)[::-1]).reshape(-1, 1)
            return LowRankState.from_factor(column, 0.0)
        if self.n > MAX_SPECTRUM_QUBITS:
            raise DataError(
                f"the spectrum and the dense factor of a mixed tensor network need at most "
                f"{MAX_SPECTRUM_QUBITS} qubits, got {self.n}; {_DENSE_ADVICE}"
            )
        return LowRankState.from_matrix(self.to_matrix())

    def to_record(self) -> Record:
        """See `StateModel`."""
        entries = np.concatenate([tensor.ravel() for tensor in self.tensors])
        return {
            "tensor_real": entries.real,
            "tensor_imag": entries.imag,
            "tensor_shapes": np.array([tensor.shape for tensor in self.tensors]),
            "chain": np.array(self.chain),
        }

    @classmethod
    def from_record(cls, record: Record, dims: tuple[int, ...]) -> Self:
        """See `StateModel`."""
        real, imag = (np.asarray(record[key], float) for key in ("tensor_real", "tensor_imag"))
        shapes = np.asarray(record["tensor_shapes"], int).reshape(-1, 4)
        stops = list(accumulate(shapes.prod(axis=1)))
        if dims != (2,) * len(shapes) or not real.shape == imag.shape == (stops[-1],):
            raise DataError(f"the saved tensors must be a chain of {len(dims)} qubits")
        entries = np.split(real + 1j * imag, stops[:-1])
        tensors = [part.reshape(shape) for part, shape in zip(entries, shapes, strict=True)]
        if not all(map(is_isometry, tensors)):
            raise DataError("the saved tensors must be isometries from their left bonds")
        return cls(tensors, np.asarray(record["chain"], int).tolist())

    def __repr__(self) -> str:
        sizes = f"bond {self.bond_dimension}, Kraus {self.kraus_dimension}"
        return f"TensorNetworkState({self.n} qubits, {sizes})"
