"""Small sets of settings that determine a state near a known target."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit import circuits
from qstkit.arrays import iterate_slices
from qstkit.data.paulis import Paulis
from qstkit.kernels import ComputeContext, compute_pauli_table, compute_row_weights
from qstkit.measurements.designs.crossover import MAX_DEFAULT_SETTINGS
from qstkit.measurements.designs.settings import all_settings, sample_distinct_settings
from qstkit.validation import Seed, validate_integer

MAX_COMPLETE_QUBITS = 7
_HEAVY_MASK_WEIGHT = 0.1


def settings_for(target: Any, count: int, seed: Seed = None) -> Paulis:
    """Return ``count`` distinct settings that suit a state near ``target``.

    Uniformly random settings almost surely miss the few Paulis that determine, for example, the
    phase of a large GHZ state. This design starts with Z…Z, X…X, X…XY and Y…Y. The other settings
    measure Paulis sampled with probability ⟨P⟩² in the target; every third has one letter changed,
    to detect components outside the target. Only the design uses the target; a fit never does.

    Args:
        target: A circuit, a Qiskit state, a vector of shape (2ⁿ,), or a density matrix of shape
            (2ⁿ, 2ⁿ).
        count: The number of settings, from 1 to 3ⁿ.
        seed: An integer or a NumPy generator.

    Returns:
        The labels, of length ``count``. The rightmost letter of each is qubit 0.

    Raises:
        DataError: If ``target`` is not a valid state, or ``count`` is out of range.
    """
    factor = circuits.convert_to_factor(target)
    n = len(factor).bit_length() - 1
    return _sample_settings(
        factor, validate_integer("count", count, 1, 3**n, f" for {n} qubits"), seed
    )


def design_default_settings(
    n: int, shots: int, compute_factor: Callable[[], NDArray[Any]], seed: Seed
) -> Paulis:
    """Return all settings for up to seven qubits, and otherwise enough of `settings_for`.

    A pure state fitted to N shots has an infidelity near 2ⁿ/N. The count targets 0.4%, but is at
    least 20·n and at most 2000. ``compute_factor`` returns the ideal factor, shape (2ⁿ, rank),
    and is called only above seven qubits.
    """
    count = min(max(20 * n, -(-256 * 2**n // shots)), MAX_DEFAULT_SETTINGS)
    return (
        all_settings(n)
        if n <= MAX_COMPLETE_QUBITS
        else _sample_settings(compute_factor(), count, seed)
    )


def _sample_settings(factor: NDArray[Any], count: int, seed: Seed) -> Paulis:
    rng, d = np.random.default_rng(seed), len(factor)
    n = d.bit_length() - 1
    weights = compute_row_weights(factor)
    xs, draw_counts = np.unique(rng.choice(d, 2 * count, p=weights), return_counts=True)
    zs = []
    for block in iterate_slices(len(xs), 2**20 // d):
        context = ComputeContext.for_cpu(n, double=len(xs) * factor.size < 2**19)
        squares = compute_pauli_table(factor, context, xs[block]).astype(float) ** 2
        for row, draw_count in zip(squares.cumsum(axis=1), draw_counts[block], strict=True):
            zs.append(np.searchsorted(row, rng.random(draw_count) * row[-1]))
    codes = Paulis(n, np.repeat(xs, draw_counts), np.concatenate(zs)).to_codes()[
        rng.permutation(2 * count)
    ]
    codes = np.where(codes, codes, rng.integers(1, 4, codes.shape))
    changed = np.arange(2, len(codes), 3), rng.integers(n, size=len(codes) // 3)
    codes[changed] = (codes[changed] + rng.integers(2, size=len(codes) // 3)) % 3 + 1
    settings = (
        Paulis.from_labels(["Z" * n, "X" * n, "X" * (n - 1) + "Y", "Y" * n])
        + _list_partial_coherence_settings(weights)[: count // 8]
        + Paulis.from_codes(codes)
        + sample_distinct_settings(n, count, rng)
    )
    return settings[np.sort(np.unique(settings.keys, return_index=True)[1])[:count]]


def _list_partial_coherence_settings(mask_weights: NDArray[np.float64]) -> Paulis:
    """Return settings for a GHZ-like coherence with each qubit in turn measured in Z.

    If one qubit of such a state has depolarized, only these settings show that no coherence is
    left among the others. Each comes in both quadratures. Other states need none.

    Args:
        mask_weights: The fraction of the target's ``Σ⟨P⟩²`` that each X mask holds, shape (2ⁿ,).
    """
    n = len(mask_weights).bit_length() - 1
    heavy_masks = np.flatnonzero(mask_weights >= _HEAVY_MASK_WEIGHT)
    mask = int(max(heavy_masks, key=np.bitwise_count, default=0))
    # Random settings measure a coherence between fewer qubits.
    qubits = [q for q in range(n) if mask >> q & 1] if mask.bit_count() > 3 else []
    x = np.repeat([mask ^ 1 << qubit for qubit in qubits], 2).astype(np.int64)
    z = ~x & (2**n - 1)
    z[1::2] |= (x & -x)[1::2]
    return Paulis(n, x, z)
