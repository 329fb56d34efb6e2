"""Samplers that produce the shots of every setting from one simulated state."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from qstkit import kernels
from qstkit.arrays import iterate_slices
from qstkit.circuits.preparation import Preparation
from qstkit.data.bit_packing import count_words
from qstkit.data.calibration import CalibrationCounts
from qstkit.data.counts import Counts
from qstkit.data.paulis import Paulis
from qstkit.data.settings import Settings
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError
from qstkit.kernels import pauli_codes
from qstkit.measurements.simulation.cost import Workload
from qstkit.measurements.simulation.readout_errors import (
    ReadoutChannel,
    apply_calibration_errors,
    sample_calibration,
    sample_misreads,
)
from qstkit.validation import MAX_QUBITS, require_memory

_BLOCK_CELLS = 2**21
# A table sampler that takes less than this is used without a search for a faster method.
_SHORT_TABLE_SECONDS = 4.0


class Entries(NamedTuple):
    """Counts in the order of their settings; outcomes are packed as in `ShotTable`."""

    rows: NDArray[np.int64]
    outcomes: NDArray[np.uint64]
    counts: NDArray[np.int64]


class ShotSampler(Protocol):
    """A source of simulated counts for settings and calibration states."""

    #: The approximations that the simulation makes, for the notes of an `Origin`.
    notes: tuple[str, ...] = ()

    def get_block_size(self, n: int, shots: int) -> int:
        """Return the number of settings in one call of `sample_settings` or `sample_entries`."""
        return max(1, _BLOCK_CELLS >> n)

    def sample_entries(self, settings: Settings, shots: int, rng: np.random.Generator) -> Entries:
        """Return the counts of ``settings`` that are not zero."""
        table = self.sample_settings(Paulis.from_codes(settings.to_codes()), shots, rng).ravel()
        rows, outcomes = np.divmod(cells := np.flatnonzero(table != 0), 2**settings.n)
        return Entries(rows, outcomes.astype(np.uint64)[:, None], table[cells])

    def sample_settings(
        self, settings: Paulis, shots: int, rng: np.random.Generator
    ) -> NDArray[Any]:
        """Return counts ``[setting, outcome]``."""

    def sample_calibration_states(
        self, states: NDArray[np.uint8], shots: int, rng: np.random.Generator
    ) -> CalibrationCounts:
        """Prepare and measure each of the basis states ``[state, qubit]``, ``shots`` times."""


@dataclass(frozen=True)
class StateSampler(ShotSampler):
    """The state F F† under ideal basis changes, with errors ``[qubit, observed, prepared]``."""

    factor: NDArray[np.complex128]
    readout: NDArray[np.float64] | None = None

    def sample_settings(
        self, settings: Paulis, shots: int, rng: np.random.Generator
    ) -> NDArray[Any]:
        """Return counts ``[setting, outcome]``."""
        table = kernels.compute_probabilities(
            self.factor, settings.x, settings.z, readout=self.readout
        )
        return _sample_multinomial(table, shots, rng)

    def sample_calibration_states(
        self, states: NDArray[np.uint8], shots: int, rng: np.random.Generator
    ) -> CalibrationCounts:
        """Prepare and measure each of the basis states ``[state, qubit]``, ``shots`` times."""
        n = len(self.factor).bit_length() - 1
        rates = np.tile([0.0, 1.0], (n, 1)) if self.readout is None else self.readout[:, 1]
        return sample_calibration(states, shots, rates, rng)


class NoisySampler(ShotSampler):
    """A density matrix under basis changes and readouts with any noise on single qubits.

    Args:
        state: The density matrix.
        responses: ``[qubit, letter, Pauli]``, shape (n, 4, 4), by Pauli code: the mean of
            ±1 that a qubit gives for a letter is this row times its Pauli expectation values.
            The letter 0 is a flip followed by a measurement.
    """

    def __init__(self, state: NDArray[np.complex128], responses: NDArray[np.float64]) -> None:
        n = len(responses)
        # With I left unmeasured, these maps take the state to the mean of every parity.
        maps = np.concatenate([np.tile(np.eye(4)[:1], (n, 1, 1)), responses[:, 1:]], axis=1)
        maps = maps @ pauli_codes.MATRICES.conj().reshape(4, 4)
        pairs = np.arange(2 * n).reshape(2, n).T.ravel()
        means = state.reshape((2,) * 2 * n).transpose(pairs)
        for matrix in maps[::-1]:
            means = means.reshape(4, -1).T @ matrix.T
        self._means = np.ascontiguousarray(means.real).ravel()
        zero_state_means = responses[:, [2, 0], 0] + responses[:, [2, 0], 2]
        self._rates = np.clip((1 - zero_state_means) / 2, 0, 1)

    def sample_settings(
        self, settings: Paulis, shots: int, rng: np.random.Generator
    ) -> NDArray[Any]:
        """Return counts ``[setting, outcome]``."""
        index = np.zeros((len(settings), 1), np.int64)
        for qubit, letters in enumerate(settings.to_codes().T.astype(np.int64)):
            index = np.hstack([index, index + (letters[:, None] << 2 * qubit)])
        return _sample_multinomial(kernels.apply_walsh_hadamard(self._means[index]), shots, rng)

    def sample_calibration_states(
        self, states: NDArray[np.uint8], shots: int, rng: np.random.Generator
    ) -> CalibrationCounts:
        """Prepare and measure each of the basis states ``[state, qubit]``, ``shots`` times."""
        return sample_calibration(states, shots, self._rates, rng)


@dataclass(frozen=True)
class JointReadoutSampler(ShotSampler):
    """Another sampler, followed by readout errors that are joint among qubits."""

    sampler: ShotSampler
    channels: list[ReadoutChannel]

    def sample_settings(
        self, settings: Paulis, shots: int, rng: np.random.Generator
    ) -> NDArray[Any]:
        """Return counts ``[setting, outcome]``."""
        table = self.sampler.sample_settings(settings, shots, rng)
        cells = np.flatnonzero(table)
        cells, counts = sample_misreads(cells, table.ravel()[cells], self.channels, rng)
        observed = np.zeros(table.size, np.int64)
        observed[cells] = counts
        return observed.reshape(table.shape)

    def sample_calibration_states(
        self, states: NDArray[np.uint8], shots: int, rng: np.random.Generator
    ) -> CalibrationCounts:
        """Prepare and measure each of the basis states ``[state, qubit]``, ``shots`` times."""
        return apply_calibration_errors(
            self.sampler.sample_calibration_states(states, shots, rng), self.channels, rng
        )


def estimate_table_seconds(n: int, workload: Workload) -> float:
    """Return the approximate CPU time of drawing all rows of counts from a dense state."""
    is_supported = workload.is_pauli and n <= MAX_QUBITS
    return 3e-8 * workload.setting_count * 2**n if is_supported else np.inf


def is_table_preferred(seconds: float, n: int, workload: Workload) -> bool:
    """Return whether a table sampler of ``seconds`` is fast, or faster than single shots."""
    return seconds <= max(_SHORT_TABLE_SECONDS, 5e-8 * n * workload.total_shots)


def create_ideal_sampler(preparation: Preparation, workload: Workload) -> ShotSampler | None:
    """Return the sampler of the noiseless dense state, or None if `create_sampler` does better."""
    n = len(preparation.qubits)
    if is_table_preferred(estimate_table_seconds(n, workload), n, workload):
        with suppress(DataError):  # the state is inexact, or too wide to be dense
            return StateSampler(preparation.factor)
    return None


def sample_counts(
    sampler: ShotSampler,
    settings: Paulis,
    shots: int,
    rng: np.random.Generator,
    progress: Callable[[int, int], None] | None = None,
) -> Counts:
    """Return the counts of all settings, sampled in blocks."""
    if 2**settings.n > 4 * shots:
        table = sample_shots(sampler, Settings(settings.to_codes()), shots, rng, progress)
        outcomes = table.outcomes[:, 0].astype(np.int64)
        counts = table.weights.astype(np.int32)
        return Counts.from_entries(settings, table.setting_index, outcomes, counts)
    dense = np.empty((len(settings), 2**settings.n), np.int32)
    for block in iterate_slices(len(settings), sampler.get_block_size(settings.n, shots)):
        dense[block] = sampler.sample_settings(settings[block], shots, rng)
        if progress:
            progress(block.stop, len(settings))
    return Counts.from_array(settings, dense)


def sample_shots(
    sampler: ShotSampler,
    settings: Settings,
    shots: int,
    rng: np.random.Generator,
    progress: Callable[[int, int], None] | None = None,
) -> ShotTable:
    """Return the shots of all settings in their order, on any number of qubits."""
    n, parts = settings.n, []
    require_memory(
        len(settings) * min(shots, 2 ** min(n, 64)) * (32 + 16 * count_words(n)),
        f"{len(settings):,} settings of {shots:,} shots on {n} qubits",
        "measure fewer settings or shots",
    )
    for block in iterate_slices(len(settings), sampler.get_block_size(n, shots)):
        entries = sampler.sample_entries(settings[block], shots, rng)
        parts.append(entries._replace(rows=entries.rows + block.start))
        if progress:
            progress(block.stop, len(settings))
    return ShotTable.from_entries(settings, *map(np.concatenate, zip(*parts, strict=True)))


def _sample_multinomial(
    weights: NDArray[Any], shots: int, rng: np.random.Generator
) -> NDArray[Any]:
    """Return multinomial counts for each row of weights, which need not sum to 1."""
    probabilities = np.maximum(weights, 0, dtype=float)
    if probabilities.shape[1] <= 2 * shots:
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return rng.multinomial(shots, probabilities)
    table = np.empty(probabilities.shape, np.int32)
    for row, cumulative in zip(table, np.cumsum(probabilities, axis=1), strict=True):
        variates = np.sort(rng.random(shots)) * cumulative[-1]
        row[:] = np.bincount(cumulative[:-1].searchsorted(variates, "right"), minlength=len(row))
    return table
