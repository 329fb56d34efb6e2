"""Counts under labels with I, as the MiFGD authors' code keeps them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from qstkit.data import Expectations
from qstkit.formats.entries import Entries
from qstkit.formats.options import Options

_NOTE = "Some settings have the letter I; those qubits were read in Z."


def measures_identities(entries: Entries, options: Options) -> bool:
    """Return whether a qubit under an I ever has outcome 1, which shows that it was measured."""
    step = 1 if options.reverses_labels == options.reverses_bits else -1
    to_mask = str.maketrans("IXYZ", "1000")
    masks = [int(label.translate(to_mask)[::step], 2) for label in entries.settings]
    overlaps = np.array(masks, entries.outcomes.dtype)[entries.index] & entries.outcomes
    return bool(overlaps[entries.values != 0].any())


def replace_identities(entries: Entries) -> Entries:
    """Return the entries with Z in place of each I."""
    labels = [label.replace("I", "Z") for label in entries.settings]
    return replace(entries, settings=labels, notes=(*entries.notes, _NOTE))


def compute_parities(entries: Entries, options: Options) -> Expectations:
    """Return the value of each label's Pauli, for counts whose qubits under an I stayed 0."""
    ids, step = entries.setting_ids, -1 if options.reverses_labels else 1
    signs = 1 - 2 * (np.bitwise_count(entries.outcomes.astype(np.int64)).astype(int) % 2)
    shots, sums = np.bincount(ids, entries.values), np.bincount(ids, signs * entries.values)
    labels = dict(zip(ids.tolist(), entries.index.tolist(), strict=True))
    values = {
        entries.settings[row][::step]: float(sums[k] / shots[k])
        for k, row in labels.items()
        if shots[k]
    }
    return Expectations.from_dict(values, shots=shots[[k for k in labels if shots[k]]])
