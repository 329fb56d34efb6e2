"""The letters that name single-qubit input states, and the validation of users' own states."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.errors import DataError
from qstkit.kernels.pauli_codes import MATRICES

#: Qiskit's letters: the eigenstates +1 and −1 of Z, X and Y.
STANDARD_LETTERS = "01+-rl"
MAX_PROCESS_QUBITS = 7

type StateLike = ArrayLike | Any
type PreparationModel = ArrayLike | Mapping[str, StateLike] | Sequence[Mapping[str, StateLike]]

# The values of I, X, Z and Y in each standard state.
_STANDARD_VECTORS = np.hstack([np.ones((6, 1)), np.kron(np.eye(3)[[1, 0, 2]], [[1], [-1]])])
_MAX_LETTERS = 64
# Published amplitudes are rounded.
_NORM_TOLERANCE = 5e-3


def convert_to_matrices(vectors: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Return the density matrices, shape (..., 2, 2), of the values of I, X, Z, Y, (..., 4)."""
    return np.tensordot(vectors, MATRICES, 1) / 2


def parse_state(state: StateLike, name: str) -> NDArray[np.float64]:
    """Return the values of I, X, Z and Y in a qubit's state.

    Args:
        state: A ket, a density matrix, or either with ``[re, im]`` pairs as entries.
        name: What the state is, for messages.

    Raises:
        DataError: If it is not a normalized state of one qubit.
    """
    try:
        array = np.asarray(state, complex)
    except (TypeError, ValueError, OverflowError):
        array = np.empty(0, complex)
    array = array if (abs(array) < 2).all() else np.empty(0, complex)
    # A real matrix that is a pure state describes the same state when it is read as pairs.
    is_matrix = array.shape == (2, 2) and abs(array.trace() - 1) < _NORM_TOLERANCE
    is_matrix = is_matrix and np.allclose(array, array.conj().T, atol=1e-6)
    if array.shape in ((2, 2), (2, 2, 2)) and not is_matrix and not array.imag.any():
        array = array @ [1, 1j]
    matrix = np.outer(array, array.conj()) if array.shape == (2,) else array
    if matrix.shape == (2, 2):
        vector = np.einsum("kij,ji->k", MATRICES, matrix)
        length = np.linalg.norm(vector[1:].real)
        errors = abs(vector[0] - 1), abs(vector.imag).max(), length - vector[0].real
        if all(error < _NORM_TOLERANCE for error in errors):
            return np.append(1, vector[1:].real / max(vector[0].real, length))
    raise DataError(
        f"{name} must be a ket of norm 1 or a 2×2 density matrix, got {_format_value(state)}"
    )


def _format_value(value: object) -> str:
    return f"{' '.join(repr(value).split()):.80}"


@dataclass(frozen=True, eq=False)
class InputAlphabet:
    """The input states that were intended, by letter.

    Attributes:
        letters: `STANDARD_LETTERS`, followed by any others.
        vectors: The values of I, X, Z and Y in each letter's state, shape (letters, 4).
    """

    letters: str
    vectors: NDArray[np.float64]

    @classmethod
    def from_preparations(cls, preparations: Mapping[str, StateLike] | None) -> InputAlphabet:
        """Return the standard letters, with ``preparations`` added or redefined.

        Raises:
            DataError: If a key is not one character, or a value is not a state.
        """
        if not isinstance(preparations, Mapping | None):
            raise DataError(
                f"preparations must map letters to states, got {type(preparations).__name__}"
            )
        vectors = dict(zip(STANDARD_LETTERS, _STANDARD_VECTORS, strict=True))
        for letter in sorted(preparations or (), key=str):
            if not isinstance(letter, str) or len(letter.strip("| ")) != 1 or len(letter) != 1:
                raise DataError(f"each key of preparations must be one character, got {letter!r}")
            vectors[letter] = parse_state((preparations or {})[letter], f"preparation {letter!r}")
        if len(vectors) > _MAX_LETTERS:
            raise DataError(f"there may be at most {_MAX_LETTERS} letters, got {len(vectors)}")
        return cls("".join(vectors), np.array(list(vectors.values())))

    def parse_labels(self, labels: Sequence[str]) -> NDArray[np.uint8]:
        """Return ``[label, qubit]``: the index of each letter; the rightmost is qubit 0.

        Raises:
            DataError: If the labels differ in length or hold an unknown letter.
        """
        indices = {"−": STANDARD_LETTERS.index("-")} | {k: i for i, k in enumerate(self.letters)}
        rows = dict.fromkeys(labels, b"")
        for label in rows:
            if not isinstance(label, str) or not label or not set(label) <= indices.keys():
                raise DataError(
                    f"input {label!r:.60} may hold only the letters {' '.join(self.letters)}; "
                    "define other letters with preparations"
                )
            if len(label) != len(labels[0]):
                raise DataError(
                    f"input {label!r:.60} has {len(label)} letters, but {labels[0]!r} has "
                    f"{len(labels[0])}"
                )
            rows[label] = bytes(indices[letter] for letter in reversed(label))
        codes = np.frombuffer(b"".join(rows[label] for label in labels), np.uint8)
        return codes.reshape(len(labels), -1)

    def format_labels(self, inputs: NDArray[np.uint8]) -> list[str]:
        """Undo `parse_labels`."""
        letters = np.ascontiguousarray(np.array(list(self.letters))[inputs[:, ::-1]])
        return letters.view(f"U{inputs.shape[1]}").ravel().tolist()

    def parse_model(self, model: PreparationModel, qubit_count: int) -> NDArray[np.float64]:
        """Return the prepared states' vectors ``[qubit, letter]``; see `with_preparation`.

        Raises:
            DataError: If ``model`` is not valid for ``qubit_count`` input qubits.
        """
        items: Any = [model] * qubit_count if isinstance(model, Mapping | float | int) else model
        if not hasattr(items, "__len__") or len(items) != qubit_count:
            raise DataError(
                f"the preparation model must be a probability or a dict of states, or list one for "
                f"each of the {qubit_count} input qubits, got {_format_value(model)}"
            )
        vectors = np.tile(self.vectors, (qubit_count, 1, 1))
        for qubit, item in enumerate(items):
            if isinstance(item, Mapping):
                for letter, state in item.items():
                    if letter not in list(self.letters):
                        raise DataError(
                            f"the preparation model may name only {' '.join(self.letters)}, "
                            f"got {letter!r}"
                        )
                    name = f"prepared state {letter!r} of qubit {qubit}"
                    vectors[qubit, self.letters.index(letter)] = parse_state(state, name)
            elif isinstance(item, int | float | np.floating) and 0 <= item < 0.5:
                vectors[qubit, :, 1:] *= 1 - 2 * item
            else:
                raise DataError(
                    f"the preparation error of qubit {qubit} must be at least 0 and below 0.5, "
                    f"got {_format_value(item)}"
                )
        return vectors
