"""The model of state preparation and measurement (SPAM) errors of process counts.

A reference gives each qubit's probability of outcome 0 for each letter and basis. With the readout
known, these are the Bloch vectors of the prepared states. No experiment separates an error that
shortens all of them from a readout error, so a reference attributes it to the readout.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit.data.readout import Readout
from qstkit.data.readout_models import PerQubitReadoutModel, ReadoutModel
from qstkit.errors import DataError
from qstkit.kernels.pauli_codes import LETTERS

if TYPE_CHECKING:
    from qstkit.data.process.counts import ProcessCounts

type Floats = NDArray[np.float64]


class SpamDeviation(NamedTuple):
    """The change of the model if one calibrated value changes by its standard error.

    Attributes:
        output_qubit: The qubit on which the value was measured.
        output_map: The 4×4 matrix from the corrected values of I, X, Z and Y to their change.
        input_qubit: The input that is the same physical qubit, or None.
        vectors: The change of that input's `SpamModel.input_vectors`, shape (letters, 4).
    """

    output_qubit: int
    output_map: Floats
    input_qubit: int | None
    vectors: Floats


class SpamModel:
    """The prepared states and the readout errors, from a user's models and from a reference.

    Args:
        data: The counts with their calibrations.
    """

    def __init__(self, data: ProcessCounts) -> None:
        self._reference, self._alphabet, self._n = data.reference, data.alphabet, data.n
        self._calibration = None if data.readout is None else data.readout.model
        self._has_model, self._inputs = data.prepared_vectors is not None, data.inputs
        intended = np.tile(data.alphabet.vectors, (data.input_count, 1, 1))
        self._assumed = intended if data.prepared_vectors is None else data.prepared_vectors
        pairs = enumerate(data.reference_qubits or range(min(data.n, data.input_count)))
        self._input_of = {output: index for index, output in pairs if 0 <= output < data.n}

    @cached_property
    def _reference_counts(self) -> tuple[Floats, Floats]:
        """The reference's frequency of outcome 0 and its shots, ``[qubit, letter, basis]``."""
        shape = self._n, len(self._alphabet.letters), 3
        zeros, shots = np.zeros((2, *shape))
        if (reference := self._reference) is not None:
            codes, outcomes = reference.settings.to_codes(), np.arange(2**self._n)
            for qubit in range(self._n):
                cells = reference.inputs[:, qubit], codes[:, qubit] - 1
                np.add.at(zeros[qubit], cells, reference.table @ (1.0 - (outcomes >> qubit & 1)))
                np.add.at(shots[qubit], cells, reference.shots)
        return zeros / np.maximum(shots, 1e-300), shots

    def validate_reference(self) -> None:
        """Raise a `DataError` unless the reference, if any, determines the model."""
        if (reference := self._reference) is None:
            return
        if not reference.n == reference.input_count == self._n:
            raise DataError(
                f"the reference must have {self._n} input and output qubits, got "
                f"{reference.input_count} and {reference.n}"
            )
        if reference.alphabet.letters != self._alphabet.letters:
            raise DataError("the reference must be built with the same preparations as the counts")
        for qubit, shots in enumerate(self._reference_counts[1]):
            inputs = self._inputs[:, self._input_of[qubit]] if qubit in self._input_of else ()
            for letter in np.union1d(inputs, reference.inputs[:, qubit]).astype(int):
                for basis in np.flatnonzero(shots[letter] == 0)[:1]:
                    raise DataError(
                        f"the reference never measures input {self._alphabet.letters[letter]!r} of "
                        f"qubit {qubit} in the basis {LETTERS[basis + 1]}"
                    )
        if self.readout is not None and (np.linalg.det(self.readout.matrices) < 0).any():
            raise DataError("the reference does not return its inputs; it must omit the process")

    def _solve_qubit(
        self, qubit: int, zeros: Floats, rates: Floats | None
    ) -> tuple[Floats, Floats]:
        """Return P(0 | prepared 0 and 1) and the input vectors, given the measured values."""
        shots, index = self._reference_counts[1][qubit], self._input_of.get(qubit)
        vectors = (self._alphabet.vectors if index is None else self._assumed[index]).copy()
        if rates is None and self._reference is None:
            return np.array([1.0, 0.0]), vectors
        if rates is None:
            ideal, weights = vectors[:, 1:].ravel(), np.sqrt(shots.ravel())
            design = np.stack([1 + ideal, 1 - ideal], axis=1) / 2 * weights[:, None]
            rates = np.linalg.lstsq(design, zeros.ravel() * weights)[0]
        if not self._has_model:
            measured = (2 * zeros - rates.sum()) / (rates[0] - rates[1] or 1)
            vectors[:, 1:] = np.where(shots > 0, measured, vectors[:, 1:])
        return rates, vectors

    def _get_rates(self, qubit: int) -> Floats | None:
        return None if self._calibration is None else self._calibration.matrices[qubit, 0]

    @cached_property
    def _solutions(self) -> list[tuple[Floats, Floats]]:
        solutions = []
        for qubit, zeros in enumerate(self._reference_counts[0]):
            rates = self._solve_qubit(qubit, zeros, self._get_rates(qubit))[0].clip(0, 1)
            solutions.append(self._solve_qubit(qubit, zeros, rates))
        return solutions

    @cached_property
    def readout(self) -> ReadoutModel | None:
        """The readout errors of the output qubits, if they are known."""
        if self._calibration is not None or self._reference is None:
            return self._calibration
        matrices = [[rates, 1 - rates] for rates, _ in self._solutions]
        return PerQubitReadoutModel.from_matrices(matrices)

    @cached_property
    def input_vectors(self) -> Floats:
        """The values of I, X, Z and Y in each prepared state, shape (n_in, letters, 4).

        They are unbiased, so shot noise can take them outside the Bloch ball.
        """
        vectors = self._assumed.copy()
        for qubit, index in self._input_of.items() if self._reference else ():
            vectors[index] = self._solutions[qubit][1]
        return vectors

    @cached_property
    def physical_vectors(self) -> Floats:
        """`input_vectors`, projected onto the Bloch ball."""
        vectors = self.input_vectors.copy()
        vectors[..., 1:] /= np.linalg.norm(vectors[..., 1:], axis=2, keepdims=True).clip(1)
        return vectors

    def iterate_deviations(self) -> Iterator[SpamDeviation]:
        """Yield the effect of the shot noise of each independent calibrated value."""
        for qubit, (zeros, shots) in enumerate(zip(*self._reference_counts, strict=True)):
            rates, changes = self._get_rates(qubit), []
            if rates is not None and self._calibration and self._calibration.shots is not None:
                errors = _compute_errors(rates, self._calibration.shots[qubit])
                changes += [(zeros, rates + step) for step in np.diag(errors)]
            steps = np.diag(_compute_errors(zeros, shots).ravel())[shots.ravel() > 0]
            changes += [(zeros + step.reshape(zeros.shape), rates) for step in steps]
            old_rates, old_vectors = self._solve_qubit(qubit, zeros, rates)
            for change in changes:
                new_rates, new_vectors = self._solve_qubit(qubit, *change)
                old, new = map(_compute_response, (old_rates, new_rates))
                output_map = np.linalg.solve(new, old) - np.eye(4)
                index = self._input_of.get(qubit)
                yield SpamDeviation(qubit, output_map, index, new_vectors - old_vectors)

    def list_gauge_bounds(self) -> list[tuple[int, int | None, float]]:
        """Return each output qubit, its input, and the least factor on its prepared vectors.

        Up to the smaller of a qubit's two readout error rates could be preparation error. The list
        is empty if the preparation is modelled, or no reference was measured.
        """
        if self._reference is None or self._has_model or self.readout is None:
            return []
        errors = np.minimum(self.readout.matrices[:, 0, 1], self.readout.matrices[:, 1, 0])
        return [(q, self._input_of.get(q), 1 - 2 * float(e)) for q, e in enumerate(errors)]

    def describe_sources(self) -> str:
        """Return the calibrations as a phrase, which is empty if there are none."""
        sources = {
            "a readout calibration": self._calibration is not None,
            "a preparation model": self._has_model,
            "a reference": self._reference is not None,
        }
        return " and ".join(name for name, is_present in sources.items() if is_present)


def resample_calibrations[T: ProcessCounts](data: T, rng: np.random.Generator) -> T:
    """Return ``data`` with the calibration and the reference that a repeated run would give."""
    readout, reference = data.readout and Readout(data.readout.model.resample(rng)), data.reference
    if reference is not None:
        frequencies = reference.table / reference.shots[:, None]
        table = rng.multinomial(np.ceil(reference.shots).astype(np.int64), frequencies)
        reference = replace(reference, table=table, passes=None)
    return replace(data, readout=readout, reference=reference)


def _compute_errors(frequencies: Floats, shots: Floats) -> Floats:
    rates = (frequencies * shots + 0.5) / (shots + 1)
    return np.sqrt(rates * (1 - rates) / np.maximum(shots, 1e-300))


def _compute_response(rates: Floats) -> Floats:
    """Return the 4×4 matrix from a qubit's true values of I, X, Z and Y to the measured ones."""
    response = np.eye(4) * (rates[0] - rates[1])
    response[:, 0] = 1, *[rates.sum() - 1] * 3
    return response
