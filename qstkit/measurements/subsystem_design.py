"""Settings and calibration states that measure disjoint subsystems in the same shots."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from qstkit.data.calibration import ALL_STATES_MAX_QUBITS, design_calibration_states
from qstkit.data.settings import Settings, SettingsLike
from qstkit.errors import DataError
from qstkit.measurements.designs.settings import all_settings
from qstkit.measurements.designs.targeted import MAX_COMPLETE_QUBITS
from qstkit.measurements.setting_choice import parse_settings
from qstkit.storage import Record

# Qubits share a calibration pattern only if they are about this far apart.
_MIN_PATTERN_COUNT = 16


def design_subsystem_run(
    subsystems: Iterable[Iterable[int]], settings: SettingsLike | None
) -> tuple[list[int], Settings, NDArray[np.uint8], Record]:
    """Return the measured qubits, the settings, the calibration states and the output of a run.

    Args:
        subsystems: Disjoint lists of qubits.
        settings: The settings of the largest subsystem; by default all of them.

    Raises:
        DataError: If the subsystems are malformed or overlap, or ``settings`` has another size.
    """
    groups = list(subsystems) if np.iterable(subsystems) else []
    lists = [list(group) for group in groups if np.iterable(group)]
    if not groups or len(lists) < len(groups) or not all(lists):
        raise DataError(
            f"subsystems must hold lists of qubits, as in [[0, 1], [2]], got {subsystems!r:.60}"
        )
    qubits, size = [qubit for group in lists for qubit in group], max(map(len, lists))
    if repeated := [qubit for index, qubit in enumerate(qubits) if qubit in qubits[:index]]:
        raise DataError(
            f"subsystems must be disjoint, but qubit {repeated[0]} occurs twice; for overlapping "
            f"ones, measure design_subsystem_settings and take marginals"
        )
    if settings is None and size > MAX_COMPLETE_QUBITS:
        raise DataError(
            f"a subsystem has {size} qubits; above {MAX_COMPLETE_QUBITS}, settings must be given"
        )
    rows = parse_settings(all_settings(size) if settings is None else settings, size)
    positions = iter(range(len(qubits)))
    indices = [list(itertools.islice(positions, len(group))) for group in lists]
    return (
        qubits,
        tile_settings(rows, indices, len(qubits)),
        design_subsystem_calibration(indices, len(qubits)),
        {"kind": "subsystems", "subsystems": [[0, group] for group in indices]},
    )


def tile_settings(settings: Settings, subsystems: Iterable[Sequence[int]], n: int) -> Settings:
    """Return settings on ``n`` qubits; each subsystem gets the first qubits of ``settings``."""
    columns = np.zeros(n, int)
    for group in subsystems:
        columns[list(group)] = range(len(group))
    return settings.select_qubits(columns.tolist())


def design_subsystem_calibration(subsystems: Sequence[Sequence[int]], n: int) -> NDArray[np.uint8]:
    """Return states ``[state, qubit]`` that calibrate each subsystem; these may overlap.

    Their number does not grow with ``n``. Each qubit takes a column of a small design, and qubits
    of one subsystem take different columns.
    """
    neighbours: list[set[int]] = [set() for _ in range(n)]
    for group in subsystems:
        for qubit in group:
            neighbours[qubit].update(group)
    if n <= ALL_STATES_MAX_QUBITS:
        return design_calibration_states(n)
    pattern_count = min(n, max(_MIN_PATTERN_COUNT, *map(len, neighbours)))
    columns = np.full(n, -1)
    for qubit in range(n):
        candidates = (qubit + np.arange(pattern_count)) % pattern_count
        columns[qubit] = candidates[~np.isin(candidates, columns[list(neighbours[qubit])])][0]
    return design_calibration_states(pattern_count)[:, columns]
