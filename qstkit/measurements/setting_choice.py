"""The settings that each point of a run measures."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.circuits.preparation import Preparation
from qstkit.data.paulis import Paulis
from qstkit.data.settings import Settings, SettingsLike
from qstkit.errors import DataError
from qstkit.measurements.designs.chain import count_default_settings, design_tensor_settings
from qstkit.measurements.designs.crossover import MAX_DEFAULT_SETTINGS, supports_dense_fit
from qstkit.measurements.designs.settings import group_qubitwise_commuting
from qstkit.measurements.designs.targeted import MAX_COMPLETE_QUBITS, design_default_settings
from qstkit.validation import MAX_QUBITS, require_memory


def resolve_settings(
    bind_point: Callable[[int], Preparation],
    point_count: int,
    settings: SettingsLike | None,
    pairs: ArrayLike | None,
    shots: int,
    rng: np.random.Generator,
) -> tuple[Settings, NDArray[np.int64]]:
    """Return the settings of a run, and its (point, setting index) pairs, shape (pairs, 2).

    A default design that depends on the state is chosen for each point.
    """
    n = len(bind_point(0).qubits)
    if settings is None and pairs is None and n > MAX_COMPLETE_QUBITS and point_count > 1:
        designs = [_design_settings(bind_point(point), shots, rng) for point in range(point_count)]
        points = np.repeat(np.arange(point_count), [*map(len, designs)])
        return Settings.concatenate(designs), np.column_stack([points, np.arange(len(points))])
    if settings is None:
        rows = _design_settings(bind_point(0), shots, rng)
    else:
        rows = parse_settings(settings if pairs is None else Settings.parse(settings), n)
    if pairs is None:
        return rows, np.column_stack(np.divmod(np.arange(point_count * len(rows)), len(rows)))
    indices, sizes = np.asarray(pairs), (point_count, len(rows))
    if not (
        indices.shape[1:] == (2,)
        and indices.size
        and indices.dtype.kind in "iu"
        and ((indices >= 0) & (indices < sizes)).all()
    ):
        raise DataError(
            f"pairs must list (point, setting) indices below {sizes}, got {pairs!r:.60}"
        )
    return rows, indices.astype(np.int64)


def parse_settings(settings: SettingsLike, n: int) -> Settings:
    """Return a design or unitaries as they are, and labels as distinct settings that cover them."""
    if (rows := _parse_any_width(settings)).n != n:
        raise DataError(f"settings has labels for {rows.n} qubits, but {n} are measured")
    return rows


def _parse_any_width(settings: SettingsLike) -> Settings:
    if not np.iterable(settings) or (isinstance(settings, str) and settings.lower() == "all"):
        raise DataError(
            f"settings must list labels such as 'XZ', got {settings!r}; all_settings, "
            f"random_settings and settings_for return such lists"
        )
    if isinstance(settings, Settings):
        return settings
    if not isinstance(settings, Paulis):
        items: list[Any] = [settings] if isinstance(settings, str) else list(settings)
        if items and not (isinstance(items[0], str) or hasattr(items[0], "to_label")):
            return Settings.parse(items)
        if items and len(items[0]) > MAX_QUBITS:
            labels = (item if isinstance(item, str) else item.to_label() for item in items)
            return Settings.parse(
                dict.fromkeys(label.upper().replace("I", "Z") for label in labels)
            )
        settings = items
    return Settings(group_qubitwise_commuting(cast(list[str], settings)).to_codes())


def _design_settings(preparation: Preparation, shots: int, rng: np.random.Generator) -> Settings:
    n = len(preparation.qubits)
    if n > MAX_QUBITS or not supports_dense_fit(n, MAX_DEFAULT_SETTINGS * shots):
        count = count_default_settings(shots)
        return design_tensor_settings(preparation.circuit, count, rng, qubits=preparation.qubits)
    labels = design_default_settings(n, shots, lambda: compute_design_factor(preparation), rng)
    return Settings(labels.to_codes())


def compute_design_factor(preparation: Preparation) -> NDArray[Any]:
    """Return the factor to design settings for; a generic state if simulation is infeasible."""
    try:
        return preparation.factor
    except DataError:
        d = 2 ** len(preparation.qubits)
        require_memory(64 * d, f"designing settings for dimension {d:,}", "measure fewer qubits")
        return np.exp(2j * np.pi * np.random.default_rng(0).random((d, 1))) / np.sqrt(d)
