"""Validation of users' POVMs and kets, and their conversion to `Effects`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.data.effect_table import EffectTable
from qstkit.data.effects import Effects
from qstkit.data.rounding import find_rounding_step
from qstkit.errors import DataError
from qstkit.validation import require_memory, validate_integer

#: An array, or nested sequences of arrays that may differ in length.
type NestedArrays = NDArray[np.number] | Sequence[Any]

# The range of the tolerance on an eigenvalue's rounding error, for effects that add up to 1.
_MIN_TOLERANCE, _MAX_TOLERANCE = 0.02, 0.15
_MAX_ROUNDED_DECIMALS = 3
_WORKING_BYTES_PER_ENTRY = 80  # five complex copies


def count_axes(nested: object) -> int:
    """Return the number of axes of an array, or of nested sequences along their first items."""
    if isinstance(nested, list | tuple) or getattr(nested, "dtype", None) == np.object_:
        return 1 + (count_axes(nested[0]) if len(nested) else 0)  # type: ignore[index, arg-type]
    return np.ndim(nested)  # type: ignore[arg-type]


def parse_effects(effects: NestedArrays, dims: Sequence[int] | None) -> Effects:
    """Return the validated ``effects`` of `Counts.from_effects`."""
    if (axis_count := count_axes(effects)) not in (3, 4, 5):
        raise DataError(
            "effects must be [setting, outcome, d, d], or one such array for each subsystem, got "
            f"{axis_count} axes; for single projectors as vectors use Projections.from_kets"
        )
    if axis_count < 5:
        table = _parse_povms([effects] if axis_count == 3 else effects, "effects")
        return _combine_tables([table], dims, "effects")
    tables = [_parse_povms(povms, f"effects[{index}]") for index, povms in enumerate(effects)]
    return _combine_tables(tables, dims, "effects")


def parse_kets(kets: NestedArrays, dims: Sequence[int] | None) -> Effects:
    """Return ``kets`` of `Projections.from_kets` as settings with one normalized projector each."""
    if (axis_count := count_axes(kets)) not in (2, 3):
        raise DataError(
            "kets must be [projector, d], or one such array for each subsystem, got "
            f"{axis_count} axes"
        )
    tables = []
    for index, vectors in enumerate([kets] if axis_count == 2 else kets):
        name = "kets" if axis_count == 2 else f"kets[{index}]"
        array = _convert_to_complex(vectors, name, "[projector, d]", 2)
        if not (norms := np.linalg.norm(array, axis=1, keepdims=True)).all():
            raise DataError(f"{name}[{norms.argmin()}] must not be the zero vector")
        tables.append(EffectTable((array.conj() / norms)[:, None]))
    return _combine_tables(tables, dims, "kets")


def _combine_tables(tables: list[EffectTable], dims: Sequence[int] | None, name: str) -> Effects:
    sizes, lengths = tuple(table.d for table in tables), [len(table) for table in tables]
    if len(set(lengths)) > 1:
        raise DataError(f"{name} must have the same length for every subsystem, got {lengths}")
    d = math.prod(sizes)
    if dims is None:
        is_qubits = len(tables) == 1 and d.bit_count() == 1
        return Effects.from_tables((2,) * (d.bit_length() - 1) if is_qubits else sizes, tables)
    stated = tuple(validate_integer("each of dims", size, 2) for size in np.ravel(dims).tolist())
    if len(tables) == 1 and math.prod(stated) != d:
        raise DataError(f"the product of dims must be {d}, the size of {name}, got {stated}")
    if len(tables) > 1 and stated != sizes:
        raise DataError(f"dims must be {sizes}, the sizes of {name} by subsystem, got {stated}")
    return Effects.from_tables(stated, tables)


def _convert_to_complex(
    nested: NestedArrays, name: str, layout: str, axis_count: int
) -> NDArray[np.complex128]:
    size = _WORKING_BYTES_PER_ENTRY * getattr(nested, "size", 0)
    require_memory(size, f"validating {name}", "pass one array for each subsystem")
    try:
        array = np.asarray(nested, complex)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{name} must be a numeric array {layout}: {error}") from None
    is_square = axis_count == 2 or array.shape[-2:-1] == array.shape[-1:]
    if array.ndim != axis_count or not array.size or array.shape[-1] < 2 or not is_square:
        advice = "" if is_square else "; for vectors use Projections.from_kets"
        raise DataError(f"{name} must be {layout} with d ≥ 2, got shape {array.shape}{advice}")
    if not np.isfinite(array).all():
        raise DataError(f"{name} must be finite, got {array[~np.isfinite(array)][0]}")
    return array


def _parse_povms(povms: NestedArrays, name: str) -> EffectTable:
    """Return exact POVMs near ``[setting, outcome, d, d]``; short ones get zero effects."""
    layout = "[setting, outcome, d, d]"
    if count_axes(povms) == 4 and len(lengths := set(map(len, povms))) > 1:
        arrays = [
            _convert_to_complex(povm, f"each of {name}", "[outcome, d, d]", 3) for povm in povms
        ]
        povms = [np.pad(a, [(0, max(lengths) - len(a)), (0, 0), (0, 0)]) for a in arrays]
    matrices = _convert_to_complex(povms, name, layout, 4)
    setting_count, outcome_count, d, _ = matrices.shape
    scales = np.einsum("soii->s", matrices).real / d
    if not (scales > 0).all():
        raise DataError(f"{name}[{scales.argmin()}] must add up to the identity, got trace ≤ 0")
    step = find_rounding_step(matrices, _MAX_ROUNDED_DECIMALS) / scales.min()
    matrices = matrices / scales[:, None, None, None]
    tolerance = float(np.clip(step * (d * outcome_count) ** 0.5, _MIN_TOLERANCE, _MAX_TOLERANCE))
    asymmetry = abs(matrices - matrices.conj().mT).max(axis=(2, 3))
    _require_below(asymmetry, tolerance, name, "be Hermitian", "differs from its adjoint by")
    matrices = (matrices + matrices.conj().mT) / 2
    values, vectors = np.linalg.eigh(matrices)
    _require_below(-values[..., 0], tolerance, name, "be positive", "has an eigenvalue of minus")
    deviations = abs(np.linalg.eigvalsh(matrices.sum(axis=1)) - 1).max(axis=1)
    if deviations.max() > tolerance:
        raise DataError(
            f"{name}[{deviations.argmax()}] must add up to a multiple of the identity, but "
            f"deviates by {deviations.max():.3g}; add the missing outcomes with their counts, or "
            "pass single projectors to Projections.from_kets"
        )
    # Rounding perturbs zero eigenvalues symmetrically. Keeping the positive ones would add white
    # noise to the effects, and so raise every fidelity.
    cutoff = np.minimum(max(1e-13, -2 * values.min()), values[..., -1:] / 2)
    values = np.where(values > np.maximum(cutoff, 0), values, 0)
    rank = int(np.count_nonzero(values, axis=2).max())
    roots = (vectors[..., -rank:] * np.sqrt(values[..., None, -rank:])).conj().mT
    bras = roots.reshape(setting_count, -1, d)
    totals, axes = np.linalg.eigh(bras.conj().mT @ bras)
    bras = bras @ (axes / np.sqrt(totals[:, None])) @ axes.conj().mT
    return EffectTable(bras) if rank == 1 else _compress_rows(bras, outcome_count)


def _require_below(
    values: NDArray[np.float64], limit: float, name: str, rule: str, finding: str
) -> None:
    if values.max() > limit:
        setting, outcome = np.unravel_index(values.argmax(), values.shape)
        raise DataError(
            f"{name}[{setting}][{outcome}] must {rule}, but {finding} {values.max():.3g}"
        )


def _compress_rows(bras: NDArray[np.complex128], outcome_count: int) -> EffectTable:
    """Return the table of equally many rows for each outcome; d rows if the effects commute."""
    entry_count, row_count, d = bras.shape
    rank = row_count // outcome_count
    weights = np.cos(np.arange(1.0, outcome_count + 1) ** 2).repeat(rank)
    basis = np.linalg.eigh(bras.conj().mT * weights @ bras)[1]
    roots = (bras @ basis).reshape(entry_count, outcome_count, rank, d)
    rotated = roots.conj().mT @ roots
    if abs(rotated * (1 - np.eye(d))).max() < 1e-10:
        return EffectTable(basis.conj().mT, np.einsum("soii->soi", rotated).real.copy())
    return EffectTable(bras, np.tile(np.eye(outcome_count).repeat(rank, 1), (entry_count, 1, 1)))
