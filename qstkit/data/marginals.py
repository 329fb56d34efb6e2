"""The counts of some of the measured qubits."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from qstkit.data.outcomes import select_bits
from qstkit.data.passes import Passes, find_setting_rows
from qstkit.validation import require_memory, validate_qubits

if TYPE_CHECKING:
    from qstkit.data.counts import Counts


def marginalize_counts(counts: Counts, qubits: list[int]) -> Counts:
    """Return the counts of ``qubits``, with their calibration, passes and origin."""
    qubits = validate_qubits("qubits", qubits, counts.n)
    result = _sum_other_qubits(counts, qubits)
    result = replace(result, readout=counts.readout and counts.readout[qubits])
    if counts.readout and (coupled := counts.readout.model.find_coupled_qubits(qubits)):
        if not result.is_packed:
            adjusted = _remove_crosstalk(counts, qubits, coupled, result)
            result = replace(result, table=adjusted.table)
    origin = counts.origin.select_qubits(qubits)
    bits = counts.classical_bits and counts.classical_bits.select_qubits(qubits)
    return replace(result, origin=origin, randomized=counts.randomized or None, classical_bits=bits)


def _sum_other_qubits(counts: Counts, qubits: list[int]) -> Counts:
    if counts.is_packed:
        return counts.from_shot_table(counts.to_shot_table().select_qubits(qubits))
    index, outcomes, values = counts.list_entries()
    settings = counts.settings.select_qubits(qubits)
    result = counts.from_entries(settings, index, select_bits(outcomes, qubits), values)
    if counts.passes is None:
        return result
    rows, pass_index, outcomes, values = counts.passes.list_entries()
    entries = settings.keys[rows], pass_index, select_bits(outcomes, qubits), values
    return replace(result, passes=Passes.from_entries(result.settings, [entries]))


def _remove_crosstalk(
    counts: Counts, qubits: list[int], coupled: list[int], marginal: Counts
) -> Counts:
    """Return the counts that ``qubits`` would give under the calibration of ``marginal``.

    That calibration is averaged over the states of the ``coupled`` qubits, whereas the real error
    rates follow the states that those qubits had. The difference can only be removed while their
    outcomes are still known. The counts become fractional, and each setting keeps its total.
    """
    assert counts.readout is not None and marginal.readout is not None
    wider_qubits, size = [*qubits, *coupled], 2 ** len(qubits)
    require_memory(
        64 * 2 ** len(wider_qubits) + 32 * size * len(marginal),
        f"the crosstalk correction of {len(wider_qubits)} qubits",
        "choose fewer qubits",
    )
    wider, model = _sum_other_qubits(counts, wider_qubits), counts.readout.model
    model, table = model.marginalize(wider_qubits), np.zeros((len(marginal), size))
    keys = wider.settings.select_qubits(range(len(qubits))).keys
    rows = find_setting_rows(marginal.settings, keys)
    for block in wider.iterate_blocks():
        corrected = model.apply_inverse(wider.rows(block).astype(float))
        np.add.at(table, rows[block], corrected.reshape(len(corrected), -1, size).sum(axis=1))
    table = np.maximum(marginal.readout.model.apply(table), 0)
    return counts.from_array(marginal.settings, table * (marginal.shots / table.sum(1))[:, None])
