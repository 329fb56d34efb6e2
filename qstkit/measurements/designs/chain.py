"""Settings from which a tensor network of a circuit's state is fitted."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from qstkit.circuits.compact_targets import convert_to_compact_state
from qstkit.circuits.targets import Target
from qstkit.data.design import Design
from qstkit.data.origin import get_output_qubits
from qstkit.errors import DataError
from qstkit.measurements.designs.crossover import MAX_DEFAULT_SETTINGS
from qstkit.measurements.designs.fidelity import design_fidelity_settings
from qstkit.validation import Seed, validate_integer

# The shots that the default design aims for, and its least number of settings.
_TOTAL_SHOTS, _MIN_SETTINGS = 10**6, 500
# The rows that are merged into one to replace its identities.
_MERGED_ROW_COUNT = 4


def count_default_settings(shots: int) -> int:
    """Return the number of settings of the default design, for ``shots`` shots each."""
    return min(max(_TOTAL_SHOTS // shots, _MIN_SETTINGS), MAX_DEFAULT_SETTINGS)


def design_tensor_settings(
    target: Target,
    setting_count: int,
    seed: Seed = None,
    *,
    qubits: Iterable[int] | None = None,
) -> Design:
    """Return settings for `qstkit.solvers.TensorNetwork`, with those that hold long-range order.

    Half of the rows are uniformly random, which covers every window in all bases. A quarter are
    those of `design_fidelity_settings`, which hold the target's coherences, such as the phase of a
    GHZ state. The others are the target's Paulis with one random letter, which hold the imaginary
    parts of those coherences. If the target is mixed or too entangled to sample, all are random.

    Args:
        target: The intended state, as for `design_fidelity_settings`.
        setting_count: The number of rows, at least 8. Rows may repeat.
        seed: An integer or a NumPy generator.
        qubits: The qubits of a circuit that hold the state; by default all.

    Returns:
        The design, which the counts then carry.

    Raises:
        DataError: If ``target`` is invalid, or ``setting_count`` is out of range.
    """
    count, rng = validate_integer("setting_count", setting_count, 8), np.random.default_rng(seed)
    qubits = None if qubits is None else tuple(qubits)
    try:
        state = convert_to_compact_state(target, None, qubits)
        fidelity = design_fidelity_settings(state, count // 4, rng)
    except DataError:
        if not hasattr(target, "count_ops"):
            raise
        n = len(qubits or get_output_qubits(target))
        return Design(rng.integers(1, 4, (count, n), np.uint8))
    assert fidelity.sample is not None
    sample, shape = fidelity.sample, (count // 4, fidelity.n)
    weights = (sample.weights / np.bincount(sample.strata, minlength=len(sample.weights)).clip(1))[
        sample.strata
    ]
    varied = np.zeros(shape, np.uint8)
    for _ in range(_MERGED_ROW_COUNT):
        rows = rng.choice(len(weights), len(varied), p=weights / weights.sum())
        varied = np.where(varied == 0, sample.paulis[rows], varied)
    varied[np.arange(len(varied)), rng.integers(fidelity.n, size=len(varied))] = 0
    varied = np.pad(varied, ((0, count - 2 * len(varied)), (0, 0)))
    varied = np.where(varied == 0, rng.integers(1, 4, varied.shape, np.uint8), varied)
    order = rng.permutation(count)
    rows = np.vstack([fidelity.to_codes(), varied])[order]
    return Design(
        np.asarray(rows, np.uint8),
        purpose="fidelity",
        sample=sample,
        is_extra=order >= len(fidelity),
    )
