"""Complete and random designs, and the grouping of Paulis into settings."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.data.design import Design
from qstkit.data.paulis import Paulis
from qstkit.errors import DataError
from qstkit.validation import (
    MAX_QUBITS,
    Seed,
    require_memory,
    validate_integer,
    validate_number,
    validate_packed_qubit_count,
    validate_qubit_count,
)

_CHUNK_SIZE = 2**18
_MAX_FIRST_FIT_PAULIS = 2**15


def all_settings(n: int) -> Paulis:
    """Return all 3ⁿ settings, in alphabetical order.

    Args:
        n: The number of qubits, from 1 to 30.

    Returns:
        The labels, of length 3ⁿ. The rightmost letter of each is qubit 0.

    Raises:
        DataError: If ``n`` is out of range, or the settings exceed the available memory.
    """
    n = validate_qubit_count(n)
    require_memory(48 * 3**n, f"the {3**n:,} settings of {n} qubits", "use random_settings")
    return _decode_setting_indices(n, np.arange(3**n))


def random_settings(n: int, count: int, seed: Seed = None) -> Paulis | Design:
    """Return ``count`` distinct settings, sampled uniformly.

    Args:
        n: The number of qubits, from 1 to 4096. Above 30, the settings are a `Design`.
        count: The number of settings, from 1 to 3ⁿ.
        seed: An integer or a NumPy generator.

    Returns:
        The labels, of length ``count``. The rightmost letter of each is qubit 0.

    Raises:
        DataError: If ``n`` or ``count`` is out of range, or the settings exceed the available
            memory.
    """
    if (n := validate_packed_qubit_count(n)) <= MAX_QUBITS:
        return sample_distinct_settings(n, count, seed)
    count = validate_integer("count", count)
    require_memory(4 * n * count, f"{count:,} settings", "reduce count")
    return Design(np.random.default_rng(seed).integers(1, 4, (count, n), np.uint8))


def sample_distinct_settings(n: int, count: int, seed: Seed) -> Paulis:
    """Return `random_settings` for up to 30 qubits."""
    count = validate_integer("count", count, 1, 3**n, f" for {n} qubits")
    require_memory(64 * count, f"{count:,} settings", "reduce count")
    return _decode_setting_indices(
        n, np.random.default_rng(seed).choice(3**n, count, replace=False)
    )


def random_paulis(n: int, fraction: float, seed: Seed = None) -> Paulis:
    """Return a uniformly sampled subset of the 4ⁿ − 1 Paulis other than the identity.

    Args:
        n: The number of qubits, from 1 to 30.
        fraction: The fraction of the Paulis, above 0 and at most 1.
        seed: An integer or a NumPy generator.

    Returns:
        Distinct labels, of length ``max(1, round(fraction · (4ⁿ − 1)))``. The rightmost letter of
        each is qubit 0.

    Raises:
        DataError: If ``n`` or ``fraction`` is out of range, or the Paulis exceed the available
            memory.
    """
    n = validate_qubit_count(n)
    validate_number("fraction", fraction, "positive fraction")
    pauli_count = 4**n - 1
    count = max(1, round(float(fraction) * pauli_count))
    require_memory((8 if n <= 16 else 16) * count, f"{count:,} Paulis", "reduce fraction")
    rng = np.random.default_rng(seed)
    if count <= _CHUNK_SIZE:
        return Paulis.from_keys(n, 1 + np.sort(rng.choice(pauli_count, count, replace=False)))
    # Oversample by six standard deviations, then remove the excess at random.
    while len(sampled := _sample_bernoulli(n, (count + 6 * count**0.5) / pauli_count, rng)) < count:
        pass
    keep = np.ones(len(sampled), bool)
    keep[rng.choice(len(sampled), len(sampled) - count, replace=False)] = False
    return sampled[keep]


def group_qubitwise_commuting(paulis: Iterable[str]) -> Paulis:
    """Return a small set of distinct settings such that each Pauli is measured by at least one.

    If no label contains I, the labels are returned in their order, without duplicates.
    """
    labels = Paulis.from_labels(paulis)
    if not len(labels):
        raise DataError("settings must contain at least one label, got none")
    n, weights = labels.n, labels.weights
    if (weights == n).all():
        return labels[np.sort(np.unique(labels.keys, return_index=True)[1])]
    if len(labels) > 2**11 and 4**n <= 64 * len(labels):
        return _group_by_weight(labels)
    if len(labels) <= _MAX_FIRST_FIT_PAULIS:
        labels = _group_first_fit(labels[np.argsort(n - weights, kind="stable")])
    return _fill_identities(labels)


def _decode_setting_indices(n: int, indices: NDArray[Any]) -> Paulis:
    """Return the settings whose base-3 digits, 0 for X, 1 for Y and 2 for Z, are ``indices``."""
    x, z = np.zeros((2, len(indices)), np.int64)
    for qubit in range(n):
        indices, digit = np.divmod(indices, 3)
        x |= (digit < 2).astype(np.int64) << qubit
        z |= (digit > 0).astype(np.int64) << qubit
    return Paulis(n, x, z)


def _sample_bernoulli(n: int, probability: float, rng: np.random.Generator) -> Paulis:
    """Include each non-identity Pauli with ``probability``, by sampling geometric gaps."""
    scale = -1 / np.log1p(-probability) if probability < 1 else 0.0
    parts, last = [], 0
    while last < 4**n - 1:
        keys = last + np.cumsum(rng.exponential(scale, _CHUNK_SIZE).astype(np.int64) + 1)
        last = int(keys[-1])
        parts.append(Paulis.from_keys(n, keys[: np.searchsorted(keys, 4**n)]))
    return Paulis(n, np.concatenate([p.x for p in parts]), np.concatenate([p.z for p in parts]))


def _fill_identities(paulis: Paulis) -> Paulis:
    """Return the distinct settings obtained by replacing each I with Z."""
    filled = Paulis(paulis.n, paulis.x, (paulis.z | ~paulis.x) & (2**paulis.n - 1))
    return Paulis.from_keys(paulis.n, np.unique(filled.keys))


def _group_first_fit(paulis: Paulis) -> Paulis:
    """Merge each Pauli into the first group with which it commutes qubit-wise."""
    n, support = paulis.n, (paulis.x | paulis.z).astype(np.int64)
    groups, group_masks = np.zeros((2, len(paulis)), np.int64)
    group_count = 0
    for key, mask in zip(paulis.keys.tolist(), (support << n | support).tolist(), strict=True):
        # The first unused group is compatible with every Pauli.
        group = int(
            ((groups[: group_count + 1] ^ key) & group_masks[: group_count + 1] & mask).argmin()
        )
        groups[group] |= key
        group_masks[group] |= mask
        group_count = max(group_count, group + 1)
    return Paulis.from_keys(n, groups[:group_count])


def _group_by_weight(paulis: Paulis) -> Paulis:
    """Cover a large fraction of all Paulis greedily, in order of decreasing weight."""
    n, weights = paulis.n, paulis.weights
    measured = np.zeros(4**n, bool)
    selected_keys = []
    for weight in range(n, -1, -1):
        level = paulis[weights == weight]
        if not len(remaining := level[~measured[level.keys]]):
            continue
        selected_keys.append(keys := _fill_identities(remaining).keys)
        measured[keys] = True
        for qubit in range(n):
            # A setting that measures a letter on a qubit also measures I on it.
            view = measured.reshape(-1, 2, 2 ** (n - 1), 2, 2**qubit)
            view[:, 0, :, 0] |= view[:, 0, :, 1] | view[:, 1, :, 0] | view[:, 1, :, 1]
    return Paulis.from_keys(n, np.concatenate(selected_keys))
