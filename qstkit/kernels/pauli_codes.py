"""The code ``x + 2z`` of a qubit's Pauli letter, and the tables that it indexes."""

import numpy as np
from numpy.typing import NDArray

LETTERS = "IXZY"
X, Z, Y = map(LETTERS.index, "XZY")
#: The Pauli matrices, shape (4, 2, 2).
MATRICES = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[1, 0], [0, -1]], [[0, -1j], [1j, 0]]])
#: The rows of each matrix are the conjugates of the letter's eigenstates +1 and −1.
ROTATIONS = np.array(
    [np.eye(2), [[1, 1], [1, -1]] / np.sqrt(2), np.eye(2), [[1, -1j], [1, 1j]] / np.sqrt(2)]
)


def compute_codes(x: NDArray[np.integer], z: NDArray[np.integer], n: int) -> NDArray[np.integer]:
    """Return the codes ``[label, qubit]``, shape (m, n), of m X and Z masks."""
    qubits = np.arange(n, dtype=np.uint8)
    return (x[:, None] >> qubits & 1) + 2 * (z[:, None] >> qubits & 1)
