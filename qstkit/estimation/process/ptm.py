"""The Pauli transfer matrix and the χ matrix in Qiskit's order, and the estimate of the former."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.estimation.estimate import Estimate
from qstkit.kernels.channels.transfer import list_digits
from qstkit.kernels.pauli_codes import LETTERS

_QISKIT_LETTERS = "IXYZ"


def list_pauli_labels(n: int) -> list[str]:
    """Return the 4ⁿ Pauli labels in Qiskit's order: II, IX, IY, IZ, XI, …."""
    return ["".join(_QISKIT_LETTERS[k] for k in digits[::-1]) for digits in list_digits(n, 4)]


def list_qiskit_order(size: int) -> NDArray[np.int64]:
    """Return the kernels' index of each of ``size`` Paulis in Qiskit's order, and conversely."""
    n = size.bit_length() // 2
    codes = np.array([LETTERS.index(letter) for letter in _QISKIT_LETTERS])
    return codes[list_digits(n, 4)] @ 4 ** np.arange(n)


def convert_to_ptm(transfer: NDArray[Any]) -> NDArray[np.float64]:
    """Return ``T[input, output]`` of the kernels as Qiskit's ``R[output, input]``."""
    inputs, outputs = map(list_qiskit_order, transfer.shape)
    return transfer[inputs].T[outputs].astype(float)


def parse_pauli_index(name: str, key: object, size: int) -> int:
    """Return the index in Qiskit's order of a label or an integer ``key``."""
    n = size.bit_length() // 2
    if isinstance(key, str) and len(key) == n and not key.upper().strip(_QISKIT_LETTERS):
        return int("".join(str(_QISKIT_LETTERS.index(letter)) for letter in key.upper()), 4)
    if isinstance(key, int | np.integer) and -size <= key < size:
        return int(key) % size
    raise DataError(
        f"{name} must be a label of {n} of I, X, Y, Z, or an index below {size}, got {key!r}"
    )


@dataclass(frozen=True, eq=False)
class PtmEstimate:
    """The entries ``tr(P E(Q)) / d`` of a Pauli transfer matrix, each with its 95% interval.

    Each array has shape (d_out², d_in²): the output Pauli P is the row, and the order is that of
    Qiskit's ``PTM``. ``estimate["ZI", "XI"]`` or ``estimate[12, 4]`` is one entry's `Estimate`.

    Attributes:
        value: The estimates.
        low: The lower ends of their intervals.
        high: The upper ends.
        error: The standard errors.
    """

    value: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    error: NDArray[np.float64]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the matrix."""
        return self.value.shape

    def __getitem__(self, key: tuple[str | int, str | int]) -> Estimate:
        if not (isinstance(key, tuple) and len(key) == 2):
            raise DataError(f"an entry needs a row and a column, as ['ZI', 'XI'], got {key!r}")
        index = tuple(map(parse_pauli_index, ("row", "column"), key, self.shape))
        return Estimate(*(float(a[index]) for a in (self.value, self.low, self.high, self.error)))

    def __repr__(self) -> str:
        rows, columns = self.shape
        return f"PtmEstimate({rows}×{columns}, largest standard error {self.error.max():.2g})"
