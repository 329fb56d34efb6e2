"""Per-qubit confusion matrices on a row of outcomes, several qubits in each sweep."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels.cpu.common import Floats, allocate_aligned, copy_aligned, helper, inline
from qstkit.kernels.cpu.simd import LANES, load, permute_lanes, store

_LANE_QUBITS = 4


def pack_confusion_matrices(readout: NDArray[Any] | None) -> Floats:
    """Return the confusion matrices as ``[qubit, direction, entry, lane]``."""
    if readout is None:
        return allocate_aligned(0)
    entries = np.stack([readout, readout.swapaxes(1, 2)], axis=1).reshape(-1, 2, 4, 1)
    vectors = np.repeat(entries, LANES, axis=3)
    # Within a vector, the lanes of outcome 1 take the second row.
    is_one = np.arange(LANES) >> np.arange(_LANE_QUBITS)[:, None, None, None] & 1
    low = entries[:_LANE_QUBITS]
    vectors[:_LANE_QUBITS, :, :2] = np.where(is_one, low[:, :, [3, 2]], low[:, :, :2])
    return copy_aligned(vectors)


@inline
def _mix_lanes(readout: Floats, index: int, value: Any, bit: int) -> Any:
    return load(readout, index) * value + load(readout, index + 1) * permute_lanes(value, bit)


@inline
def _mix_vectors(readout: Floats, index: int, p: Any, q: Any) -> tuple[Any, Any]:
    return (
        load(readout, index) * p + load(readout, index + 1) * q,
        load(readout, index + 2) * p + load(readout, index + 3) * q,
    )


@helper
def apply_confusion_matrices(row: Floats, readout: Floats, direction: int) -> None:
    """Apply each qubit's readout matrix (direction 0) or its transpose (1) to a row."""
    count, index = len(row) // LANES, 4 * direction
    if not len(readout):
        return
    for j in range(count):
        p = _mix_lanes(readout, index, load(row, j), 1)
        p = _mix_lanes(readout, index + 8, p, 2)
        p = _mix_lanes(readout, index + 16, p, 4)
        store(row, j, _mix_lanes(readout, index + 24, p, 8))
    a, index = 1, index + 8 * _LANE_QUBITS
    while a < count:
        b = 2 * a & (count - 1)  # 0 if one qubit is left
        j = 0
        while j < count:
            p, q = _mix_vectors(readout, index, load(row, j), load(row, j + a))
            if b:
                r, s = _mix_vectors(readout, index, load(row, j + b), load(row, j + b + a))
                p, r = _mix_vectors(readout, index + 8, p, r)
                q, s = _mix_vectors(readout, index + 8, q, s)
                store(row, j + b, r)
                store(row, j + b + a, s)
            store(row, j, p)
            store(row, j + a, q)
            j = ((j | a | b) + 1) & ~(a | b)
        a, index = 4 * a, index + 16
