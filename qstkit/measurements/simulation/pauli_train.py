"""A mixed state as a real tensor train in the Pauli basis, and shots drawn from it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qstkit.arrays import iterate_slices
from qstkit.kernels.pauli_codes import LETTERS
from qstkit.kernels.threads import limit_threads, parallel_sum

# The shots of one block, times the bond dimension, stay in the cache.
_BLOCK_VALUES = 2**17
# From this many shots on, each setting gets its own matrices.
_MIN_BATCHED_SHOTS = 64


@dataclass(frozen=True, eq=False)
class PauliTrain:
    """The expectation value of every Pauli, as a product of one matrix for each qubit.

    Attributes:
        tensors: ``[left, Pauli, right]`` for each site, with outer bonds of size 1. The Paulis are
            I, X, Z and Y.
        chain: The qubit at each site.
    """

    tensors: tuple[NDArray[np.float64], ...]
    chain: tuple[int, ...]

    def compute_expectation(self, label: str) -> float:
        """Return the expectation value of a Pauli, whose rightmost letter is qubit 0."""
        vector = np.ones(1)
        for tensor, qubit in zip(self.tensors, self.chain, strict=True):
            vector = vector @ tensor[:, LETTERS.index(label[-1 - qubit])]
        return float(vector[0])

    def compute_overlap(self, other: PauliTrain) -> float:
        """Return tr ρσ with a state on the same `chain`; the fidelity if either state is pure."""
        environment = np.ones((1, 1))
        for first, second in zip(self.tensors, other.tensors, strict=True):
            partial = np.tensordot(environment, second, 1)
            environment = np.tensordot(first, partial, ([0, 1], [0, 1])) / 2
        return float(environment[0, 0])

    @cached_property
    def _sampling_tensors(self) -> list[NDArray[np.float32]]:
        """``[Pauli, right, left]``, in the gauge where the trace of any right part is (1, 0, …)."""
        gauge, tensors = np.ones((1, 1)), []
        for tensor in reversed(self.tensors):
            tensor = tensor @ gauge
            traces = tensor[:, 0, 0]
            rotation = np.linalg.qr(traces[:, None], "complete").Q
            scale = rotation[:, 0] @ traces
            tensors.append((tensor.transpose(1, 2, 0) @ rotation / scale).astype(np.float32))
            gauge = rotation
        return tensors[::-1]

    def sample_bits(
        self, responses: NDArray[np.float64], shots: int, rng: np.random.Generator
    ) -> NDArray[np.uint8]:
        """Return ``[setting, shot, qubit]`` for the ``responses[setting, qubit, Pauli]``."""
        bonds = [len(tensor[0]) for tensor in self._sampling_tensors]
        block_shots = max(_BLOCK_VALUES // max(*bonds, 4), 512)
        blocks = [
            (settings, shot_range)
            for settings in iterate_slices(len(responses), block_shots // shots)
            for shot_range in iterate_slices(shots, block_shots)
        ]
        bits = np.empty((len(responses), shots, len(bonds)), np.uint8)
        generators, weights = rng.spawn(len(blocks)), responses.astype(np.float32)

        def sample_blocks(start: int, stop: int) -> tuple[()]:
            for block, generator in zip(blocks[start:stop], generators[start:stop], strict=True):
                self._sample_block(weights[block[0]], bits[block], generator)
            return ()

        with limit_threads():
            seconds = estimate_sampling_seconds(bonds, len(responses), shots)
            parallel_sum(sample_blocks, len(blocks), 1e9 * seconds)
        return bits

    def _sample_block(
        self, responses: NDArray[np.float32], output: NDArray[np.uint8], rng: np.random.Generator
    ) -> None:
        """Fill ``output`` one qubit at a time, each conditioned on the outcomes before it."""
        setting_count, shots, n = output.shape
        bits = np.empty((n, setting_count, shots), bool)
        vectors = np.ones((1, setting_count, shots), np.float32)
        for tensor, qubit in zip(self._sampling_tensors, self.chain, strict=True):
            shape, flat = (tensor.shape[1], setting_count, shots), vectors.reshape(len(vectors), -1)
            if shots >= _MIN_BATCHED_SHOTS:
                measured = np.empty(shape, np.float32)
                matrices = np.tensordot(responses[:, qubit], tensor, 1)
                np.matmul(matrices, vectors.swapaxes(0, 1), out=measured.swapaxes(0, 1))
                vectors = (tensor[0] @ flat).reshape(shape)
            else:
                images = (tensor @ flat).reshape(4, shape[0], -1)
                weights = responses[:, qubit].T.repeat(shots, axis=1)
                measured = np.einsum("ps,pbs->bs", weights, images).reshape(shape)
                vectors = images[0].reshape(shape)
            # vectors[0] is 1, and measured[0] is the conditional mean of ±1.
            thresholds = 2 * rng.random(shape[1:], np.float32) - np.float32(1 - 2**-24)
            np.greater(thresholds * vectors[0], measured[0], out=bits[qubit])
            measured *= 1 - 2 * bits[qubit].astype(np.float32)
            vectors += measured
            vectors *= 1 / np.maximum(vectors[0], 1e-12)
        output[...] = bits.transpose(1, 2, 0)


def estimate_sampling_seconds(bonds: Iterable[int], setting_count: int, shots: int) -> float:
    """Return the approximate CPU time of `PauliTrain.sample_bits` for a train with ``bonds``."""
    product_seconds = 1e-10 if shots >= _MIN_BATCHED_SHOTS else 2e-10
    seconds = sum(1e-8 + 2e-9 * bond + product_seconds * bond**2 for bond in bonds)
    return setting_count * shots * seconds


def trace_out_sites(
    tensors: Sequence[NDArray[np.float64]], is_kept: Sequence[bool]
) -> list[NDArray[np.float64]]:
    """Return the tensors of the kept sites, which absorb the traces of the others."""
    kept, pending = [], np.ones((1, 1))
    for tensor, keep in zip(tensors, is_kept, strict=True):
        tensor = np.tensordot(pending, tensor, 1)
        pending = np.eye(tensor.shape[2]) if keep else tensor[:, 0]
        kept += [tensor] * keep
    kept[-1] = kept[-1] @ pending
    return kept
