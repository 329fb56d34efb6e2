"""A quantum channel, as its Choi state."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.kernels import ComputeContext
from qstkit.kernels.channels.transfer import TransferLayout
from qstkit.states.base import StateModel
from qstkit.states.low_rank import LowRankState
from qstkit.storage import Record
from qstkit.validation import require_memory, validate_integer, validate_number

# White noise below this weight does not add Kraus operators.
_NEGLIGIBLE_FLOOR = 1e-9


@dataclass(frozen=True, eq=False)
class ChannelState(StateModel):
    """A completely positive map E, as the state ``Σ |i⟩⟨j| ⊗ E(|i⟩⟨j|)`` scaled to trace 1.

    The low subsystems are the output qubits, and the high ones the input qubits, as in Qiskit.

    Attributes:
        choi: That state. Each column of its factor is a Kraus operator, and its floor is the weight
            of the completely depolarizing channel.
        input_count: The number of input qubits.
        success: For a map that loses shots, the probability that it keeps a maximally mixed
            input. None if it preserves the trace.
    """

    kind = "channel"

    choi: LowRankState
    input_count: int
    success: float | None = None

    @classmethod
    def from_kraus_operators(cls, operators: NDArray[np.complex128]) -> ChannelState:
        """Return the map with the Kraus operators ``[operator, output, input]``."""
        count, _, d_in = operators.shape
        weight = float(np.vdot(operators, operators).real) / d_in
        choi = LowRankState(operators.T.reshape(-1, count) / (weight * d_in) ** 0.5, 0.0)
        gram = np.tensordot(operators.conj(), operators, ((0, 1), (0, 1)))
        success = None if np.allclose(gram, np.eye(d_in), atol=1e-7) else weight
        return cls(choi.compress_columns(), d_in.bit_length() - 1, success)

    @classmethod
    def from_nearest_channel(
        cls, choi: LowRankState, input_count: int, success: float | None = None
    ) -> ChannelState:
        """Return a valid map near ``choi``, by rescaling its Kraus operators on the input side.

        With ``success``, only the inputs whose probability of success exceeds 1 are scaled.
        """
        d_in, scale = 2**input_count, success or 1.0
        left, values, right = np.linalg.svd(choi.factor.reshape(d_in, -1), full_matrices=False)
        bound = (max(1 / scale - choi.floor, 0) / d_in) ** 0.5
        values = np.full(d_in, bound) if success is None else values.clip(max=bound)
        factor = ((left * values) @ right).reshape(choi.factor.shape)
        success = success and min(success * float(values @ values + choi.floor), 1.0)
        return cls(LowRankState.from_factor(factor, choi.floor), input_count, success)

    @property
    def dims(self) -> tuple[int, ...]:
        """See `StateModel`."""
        return self.choi.dims

    @property
    def output_count(self) -> int:
        """The number of output qubits."""
        return len(self.dims) - self.input_count

    @property
    def rank(self) -> int:
        """The number of Kraus operators beside the white noise."""
        return self.choi.rank

    @property
    def hyperparameters(self) -> dict[str, int]:
        """See `StateModel`."""
        return {"Kraus rank": self.rank}

    @property
    def is_physical(self) -> bool:
        """See `StateModel`."""
        return self.choi.is_physical

    @property
    def is_unitary(self) -> bool:
        """Whether the map is a unitary gate."""
        is_square = self.input_count == self.output_count and self.success is None
        return is_square and self.rank == 1 and self.choi.floor < _NEGLIGIBLE_FLOOR

    def count_parameters(self) -> int:
        """See `StateModel`."""
        return self.choi.count_parameters() + 1 - (self.success is None) * 4**self.input_count

    def describe(self) -> Record:
        """See `StateModel`."""
        values = self.choi.describe()
        kind = "trace preserving" if self.success is None else "trace non-increasing"
        return values | {"text": f"{kind}, Kraus {values['text']}"}

    def compute_transfer(self, context: ComputeContext | None = None) -> NDArray[np.floating]:
        """Return the transfer matrix of `qstkit.kernels.channels`, with ``T[0, 0] = 1``."""
        context = context or ComputeContext.for_cpu(max(self.input_count, self.output_count))
        layout = TransferLayout(self.input_count, self.output_count, context)
        return layout.compute_transfer(self.choi.factor, self.choi.floor)

    def compute_kraus_operators(self) -> NDArray[np.complex128]:
        """Return orthogonal Kraus operators ``[operator, output, input]``, the largest first.

        Raises:
            DataError: If the map is not completely positive, or the operators exceed the memory.
        """
        choi, d_in = self.choi, 2**self.input_count
        if not self.is_physical:
            raise DataError("the map is not completely positive, so it has no Kraus operators")
        factor = choi.factor / (1 - choi.floor) ** 0.5 if choi.floor < 1 else choi.factor
        if choi.floor > _NEGLIGIBLE_FLOOR:
            require_memory(48 * choi.d**2, f"{choi.d:,} Kraus operators", "use factor and floor")
            weights = np.pad(choi.weights, (0, choi.d - choi.rank)) + choi.floor / choi.d
            factor = np.linalg.qr(choi.factor, "complete")[0] * np.sqrt(weights)
        return factor.reshape(d_in, -1, factor.shape[1]).T * ((self.success or 1) * d_in) ** 0.5

    def compute_nearest_isometry(self) -> ChannelState:
        """Return the unitary, or the isometry, that is nearest to the largest Kraus operator."""
        leading = LowRankState(self.choi.factor[:, :1], 0.0)
        return ChannelState.from_nearest_channel(leading, self.input_count)

    def to_low_rank(self) -> LowRankState:
        """See `StateModel`."""
        return self.choi

    def to_record(self) -> Record:
        """See `StateModel`."""
        return {**self.choi.to_record(), "input_count": self.input_count, "success": self.success}

    @classmethod
    def from_record(cls, record: Record, dims: tuple[int, ...]) -> Self:
        """See `StateModel`."""
        input_count = validate_integer(
            "the saved input_count", record["input_count"], 1, len(dims) - 1
        )
        success = record["success"]
        success = success and validate_number("the saved success", success, "positive")
        return cls(LowRankState.from_record(record, dims), input_count, success)
