"""Sampling readout errors on one qubit or jointly on several."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.data.calibration import CalibrationCounts
from qstkit.data.outcomes import select_bits
from qstkit.validation import MAX_QUBITS

_BLOCK_CELLS = 2**22


class ReadoutChannel(NamedTuple):
    """A readout error on some bits of an outcome.

    Attributes:
        bits: The bits; the first is the lowest bit of an index of ``matrix``.
        matrix: ``[observed, prepared]``, shape (2ᵏ, 2ᵏ).
    """

    bits: Sequence[int]
    matrix: NDArray[np.float64]


def sample_misreads(
    keys: NDArray[np.int64],
    counts: NDArray[np.int64],
    channels: Sequence[ReadoutChannel],
    rng: np.random.Generator,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Pass counts through each channel in turn, and return the sorted keys and their counts.

    The low bits of a key are an outcome. The bits above it are kept, so they can index a setting.
    """
    for bits, matrix in channels:
        patterns = (np.arange(len(matrix))[:, None] >> np.arange(len(bits)) & 1) @ 2 ** np.array(
            bits
        )
        block_size, key_parts, count_parts = max(1, _BLOCK_CELLS // len(matrix)), [], []
        columns = (matrix / matrix.sum(axis=0)).T
        for block in iterate_slices(len(keys), block_size):
            prepared = select_bits(keys[block], bits)
            samples = rng.multinomial(counts[block], columns[prepared])
            entry, observed = np.nonzero(samples)
            key_parts.append(keys[block][entry] ^ patterns[prepared[entry] ^ observed])
            count_parts.append(samples[entry, observed])
        keys, index = np.unique(np.concatenate(key_parts), return_inverse=True)
        counts = np.bincount(index, np.concatenate(count_parts)).astype(np.int64)
    return keys, counts


def apply_joint_errors(
    bits: NDArray[np.uint8], channels: Sequence[ReadoutChannel], rng: np.random.Generator
) -> None:
    """Pass single shots ``bits[…, qubit]`` through each channel in turn, in place."""
    for qubits, matrix in channels:
        shifts = np.arange(len(qubits))
        boundaries = (matrix.cumsum(axis=0) / matrix.sum(axis=0))[:-1].T
        prepared = bits[..., qubits] @ (1 << shifts)
        observed = (rng.random((*prepared.shape, 1)) >= boundaries[prepared]).sum(axis=-1)
        bits[..., qubits] = observed[..., None] >> shifts & 1


def apply_calibration_errors(
    calibration: CalibrationCounts, channels: Sequence[ReadoutChannel], rng: np.random.Generator
) -> CalibrationCounts:
    """Return a calibration whose observed bits have passed through the channels."""
    n, (prepared, observed) = calibration.n, calibration.to_integers()
    counts = calibration.counts.astype(np.int64)
    keys, counts = sample_misreads(prepared << n | observed, counts, channels, rng)
    bits = keys[:, None] >> np.arange(2 * n) & 1
    return CalibrationCounts.from_bits(bits[:, n:], bits[:, :n], counts)


def sample_calibration(
    states: NDArray[np.uint8],
    shots: int,
    one_rates: NDArray[np.float64],
    rng: np.random.Generator,
    joint_channels: Sequence[ReadoutChannel] = (),
) -> CalibrationCounts:
    """Run ``states`` on qubits that read 1 at ``one_rates[qubit, prepared]``, then joint errors."""
    n = states.shape[1]
    if n <= MAX_QUBITS:
        matrices = np.stack([1 - one_rates, one_rates], axis=1)
        channels = [ReadoutChannel([qubit], matrix) for qubit, matrix in enumerate(matrices)]
        calibration = CalibrationCounts.from_bits(states, states, shots)
        return apply_calibration_errors(calibration, [*channels, *joint_channels], rng)
    rates, parts = one_rates[np.arange(n), states].astype(np.float32), []
    for block in iterate_slices(len(states) * shots, _BLOCK_CELLS // n):
        rows = np.arange(block.start, block.stop) // shots
        observed = (rng.random((len(rows), n), np.float32) < rates[rows]).view(np.uint8)
        apply_joint_errors(observed, joint_channels, rng)
        parts.append(CalibrationCounts.from_bits(states[rows], observed))
    return CalibrationCounts.concatenate(parts)
