"""Simulated Pauli values with independent shot noise."""

from __future__ import annotations

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit import circuits, kernels
from qstkit.data.origin import Origin
from qstkit.data.table import ExpectationTable, build_table_in_blocks
from qstkit.errors import DataError
from qstkit.kernels.devices import VALUES_PER_CELL, select_context
from qstkit.kernels.sampling import create_generator
from qstkit.validation import Seed, validate_integer, validate_number


def simulate_paulis(
    state: Any,
    shots: int | None = 1000,
    *,
    fraction: float = 1.0,
    floor: float = 0.0,
    device: str = "cpu",
    seed: Seed = None,
) -> ExpectationTable:
    """Measure the Paulis of ``(1 − floor)·state + floor·I/d``, into a table of 4·4ⁿ bytes.

    Args:
        state: A circuit, a Qiskit state, a vector of shape (d,), a density matrix of shape (d, d),
            or a factor U of shape (d, rank) for the state UU†, where d = 2ⁿ. Bit q of an index is
            qubit q. Arrays need no Qiskit.
        shots: Each value is the mean of this many outcomes ±1; None gives exact values.
        fraction: Each Pauli is measured with this probability, and is otherwise NaN.
        floor: The weight of depolarising noise.
        device: "cpu" or "gpu": the device that computes and stores the table.
        seed: An integer or a NumPy generator. The samples differ between the devices.

    Returns:
        The table, whose ``values[x, z]`` have shape (d, d).

    Raises:
        DataError: If an argument is invalid, or ``device`` is unavailable or lacks the memory.
    """
    shots = None if shots is None else validate_integer("shots", shots, 1, 2**31 - 1)
    validate_number("fraction", fraction, "positive fraction")
    if not (isinstance(floor, numbers.Real) and 0 <= floor <= 1):
        raise DataError(f"floor must be between 0 and 1, got {floor!r}")
    factor = _validate_factor(state) * np.sqrt(1 - floor)
    n = len(factor).bit_length() - 1
    context = select_context(device, n, element_count=4**n, cell_count=4**n // VALUES_PER_CELL)
    xp, factor = context.xp, context.as_factor(factor)
    rng = create_generator(xp, np.random.default_rng(seed))

    def sample_values(values: kernels.Array) -> kernels.Array:
        if shots is None:
            return values
        return rng.binomial(shots, xp.clip((1 + values) / 2, 0, 1)) * (2 / shots) - 1

    def simulate_rows(rows: slice) -> kernels.Array:
        values = kernels.compute_pauli_table(factor, context, np.arange(rows.start, rows.stop))
        if fraction == 1:
            return sample_values(values)
        block, is_measured = (
            xp.full(values.shape, np.nan, context.real),
            rng.random(values.shape) < fraction,
        )
        block[is_measured] = sample_values(values[is_measured])
        return block

    values = build_table_in_blocks(simulate_rows, n, context)
    values[0, 0] = 1
    origin = Origin(qpy=Origin.encode_circuit(state) if hasattr(state, "count_ops") else None)
    return replace(ExpectationTable.from_array(values, shots), origin=origin)


def _validate_factor(state: Any) -> NDArray[np.complex128]:
    if not (isinstance(state, np.ndarray) and state.ndim == 2 and 1 < state.shape[1] < len(state)):
        return circuits.convert_to_factor(state)
    norm = np.linalg.norm(state)
    if len(state).bit_count() != 1 or not abs(norm - 1) < 1e-3:
        raise DataError(
            f"state as a factor must have 2ⁿ rows and norm 1, got shape {state.shape} and "
            f"norm {norm:.6g}"
        )
    return np.asarray(state / norm, complex)
