"""Qiskit Experiments' measurement bases, as Pauli settings and readout errors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Paulis, Readout
from qstkit.errors import DataError
from qstkit.kernels.pauli_codes import MATRICES, X, Y, Z

if TYPE_CHECKING:
    from qiskit_experiments.library.tomography.basis import MeasurementBasis

# The letter of each index of Qiskit Experiments' Pauli basis.
LETTERS = np.array([Z, X, Y])

_TOLERANCE = 1e-7
_MAX_JOINT_CHECK_QUBITS = 10


class Basis(NamedTuple):
    """The Pauli letters and readout errors of a measurement basis.

    Attributes:
        letters: ``[qubit, index]``, in the codes of `Paulis.to_codes`.
        readout: The errors that its effects include, if any.
    """

    letters: NDArray[np.integer]
    readout: Readout | None = None

    @classmethod
    def from_measurement_basis(cls, basis: MeasurementBasis | None, qubits: Sequence[int]) -> Basis:
        """Read the effects of a basis on some physical qubits; None is the ideal Pauli basis."""
        if basis is None:
            return cls(np.tile(LETTERS, (len(qubits), 1)))
        unsupported_error = DataError(
            f"the measurement basis {basis.name!r} is not supported: qstkit fits X, Y and Z "
            f"measurements of single qubits, with independent readout errors"
        )
        if set(basis.outcome_shape(qubits)) != {2} or set(basis.matrix_shape(qubits)) != {2}:
            raise unsupported_error
        indices = range(max(basis.index_shape(qubits)))
        effects = np.array([[basis.matrix((i,), 0, (q,)) for i in indices] for q in qubits])
        # Each effect must be offset·I + contrast·σ, with one offset and contrast for each qubit.
        coefficients = np.einsum("pab,qiba->qip", MATRICES, effects).real / 2
        letters = 1 + np.abs(coefficients[..., 1:]).argmax(axis=-1)
        offset, contrast = (
            coefficients[:, 0, 0],
            coefficients[np.arange(len(qubits)), 0, letters[:, 0]],
        )
        expected = np.einsum("q,ab->qab", offset, MATRICES[0])[:, None]
        expected = expected + np.einsum("q,qiab->qiab", contrast, MATRICES[letters])
        if not _are_close(effects, expected):
            raise unsupported_error
        if len(qubits) <= _MAX_JOINT_CHECK_QUBITS:
            joint_effect = basis.matrix((0,) * len(qubits), 0, qubits)
            if not _are_close(joint_effect, reduce(np.kron, effects[::-1, 0])):
                raise unsupported_error
        zero_probabilities = np.clip(np.stack([offset + contrast, offset - contrast], axis=1), 0, 1)
        if _are_close(zero_probabilities, np.array([1, 0])):
            return cls(letters)
        return cls(
            letters,
            Readout.from_matrices(np.stack([zero_probabilities, 1 - zero_probabilities], axis=1)),
        )

    def to_settings(self, indices: NDArray[np.integer]) -> Paulis:
        """Return the settings of basis indices ``[circuit, qubit]``."""
        return Paulis.from_codes(self.to_codes(indices))

    def to_codes(self, indices: NDArray[np.integer]) -> NDArray[np.uint8]:
        """Return the letters of basis indices ``[circuit, qubit]``, on any number of qubits."""
        n, index_count = self.letters.shape
        if indices.shape[1:] != (n,) or indices.min() < 0 or indices.max() >= index_count:
            raise DataError(f"each basis index must list {n} numbers from 0 to {index_count - 1}")
        return self.letters[np.arange(n), indices].astype(np.uint8)


def _are_close(a: NDArray[np.number], b: NDArray[np.number]) -> bool:
    return bool(np.abs(a - b).max() <= _TOLERANCE)


def get_basis_indices(settings: Paulis) -> list[list[int]]:
    """Return the indices ``[setting, qubit]`` of Qiskit Experiments' Pauli basis."""
    return np.argsort(LETTERS)[settings.to_codes() - 1].tolist()
