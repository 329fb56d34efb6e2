"""The process tomography of Qiskit Experiments as `ProcessCounts`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Origin, ProcessCounts
from qstkit.data.process.input_states import STANDARD_LETTERS, InputAlphabet, parse_state
from qstkit.data.process.rows import create_passes, validate_rows
from qstkit.errors import DataError
from qstkit.formats.experiment_data.bases import Basis
from qstkit.formats.experiment_data.shots import Shots

if TYPE_CHECKING:
    from qiskit_experiments.library.tomography.basis import PreparationBasis

#: The letter of each index of ``PauliPreparationBasis``.
PAULI_LETTERS = "01+r"


def read_preparation_basis(
    basis: PreparationBasis | None, qubits: Sequence[int]
) -> tuple[InputAlphabet, NDArray[np.uint8], NDArray[np.float64] | None]:
    """Return the alphabet of a basis on some physical qubits; None is the Pauli basis.

    Returns:
        The alphabet, the letter of each basis index, and `ProcessCounts.prepared_vectors` if the
        qubits' states differ.

    Raises:
        DataError: If the basis does not have equally many states for each qubit.
    """
    standard = InputAlphabet.from_preparations(None)
    if basis is None:
        return standard, standard.parse_labels(list(PAULI_LETTERS))[:, 0], None
    if len(set(basis.index_shape(qubits))) > 1 or set(basis.matrix_shape(qubits)) != {2}:
        raise DataError(
            f"the preparation basis {basis.name!r} is not supported: it must have equally many "
            "states for each qubit"
        )
    states = [
        [basis.matrix((i,), (q,)) for i in range(basis.index_shape(qubits)[0])] for q in qubits
    ]
    vectors = np.array(
        [[parse_state(s, f"each state of {basis.name!r}") for s in row] for row in states]
    )
    distances = np.linalg.norm(vectors[0, :, None] - standard.vectors, axis=2)
    if distances.min(axis=1).max() < 1e-9 and np.allclose(vectors, vectors[0]):
        return standard, distances.argmin(axis=1).astype(np.uint8), None
    names = (chr(code) for code in itertools.count(ord("a")) if chr(code) not in "lr|")
    alphabet = InputAlphabet.from_preparations(dict(zip(names, states[0], strict=False)))
    prepared = np.tile(alphabet.vectors, (len(qubits), 1, 1))
    prepared[:, len(STANDARD_LETTERS) :] = vectors
    letters = np.arange(len(STANDARD_LETTERS), len(alphabet.letters), dtype=np.uint8)
    return alphabet, letters, None if np.allclose(vectors, vectors[0]) else prepared


class ProcessInputs(NamedTuple):
    """The preparation side of a process tomography.

    Attributes:
        indices: The preparation indices ``[circuit, qubit]``.
        qubits: The physical qubits that were prepared, if they are known.
        reference: The shots and the preparation indices of any circuits without the process.
        shared_qubits: `ProcessCounts.reference_qubits`.
    """

    indices: NDArray[Any]
    qubits: Sequence[int] | None = None
    reference: tuple[Shots, NDArray[Any]] | None = None
    shared_qubits: tuple[int, ...] | None = None

    def create_counts(
        self,
        shots: Shots,
        basis: Basis,
        states: PreparationBasis | None,
        origin: Origin,
        condition: int | None = None,
    ) -> ProcessCounts:
        """Return the counts of the circuits in ``shots``.

        Args:
            shots: The outcomes and the measurement indices.
            basis: The letters and readout errors of the measurement indices.
            states: The states of the preparation indices; None is the Pauli basis.
            origin: The provenance of the run.
            condition: The value of the conditional bits to keep; the other shots count as lost.
        """
        qubits = self.qubits or range(self.indices.shape[1])
        alphabet, letters, prepared = read_preparation_basis(states, qubits)
        if self.indices.max() >= len(letters):
            raise DataError(
                f"the preparation indices exceed the {len(letters)} states of the preparation "
                "basis; data that were saved no longer name theirs"
            )
        settings = basis.to_settings(shots.indices)
        weights = shots.values * (condition is None or shots.conditions == condition)
        cells, size = shots.rows << settings.n | shots.outcomes, len(settings) << settings.n
        table = np.bincount(cells, weights, size).reshape(len(settings), -1)
        data = ProcessCounts(
            alphabet, letters[self.indices], settings, table, basis.readout, origin
        )
        trials = None if condition is None else np.bincount(shots.rows, shots.values, len(settings))
        if shots.passes is not None and condition is None:
            entries = shots.rows, shots.passes[shots.rows], shots.outcomes, shots.values
            data = replace(data, passes=create_passes(data, entries))
        data = validate_rows(replace(data, prepared_vectors=prepared, trials=trials))
        if self.reference is None:
            return data
        reference_shots, indices = self.reference
        reference = ProcessInputs(indices).create_counts(reference_shots, basis, states, Origin())
        return replace(data, reference_qubits=self.shared_qubits).with_reference(reference)

    def split_conditions(
        self, shots: Shots, basis: Basis, states: PreparationBasis | None, origin: Origin
    ) -> list[ProcessCounts | None]:
        """Return the counts under each value of the conditional bits; None if it never occurred."""
        if shots.condition_count == 1:
            return [self.create_counts(shots, basis, states, origin)]
        return [
            self.create_counts(shots, basis, states, origin, k) if k in shots.conditions else None
            for k in range(shots.condition_count)
        ]
