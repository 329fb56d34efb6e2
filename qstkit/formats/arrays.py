"""Choosing one among named arrays, and reading an array of counts that has no labels."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.data import Counts, Paulis
from qstkit.errors import DataError
from qstkit.formats.datasets import create_dataset
from qstkit.formats.entries import Entries
from qstkit.formats.options import NOISE_OPTIONS, ORDER_OPTIONS, Data, Options
from qstkit.formats.order import convert_to_qiskit_order
from qstkit.formats.stated_labels import count_factors, resolve_settings
from qstkit.validation import require_memory

_SELECTION = re.compile(r"(.*?)(?:\[([\d, ]+)\])?", re.DOTALL)


def list_arrays(content: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the arrays and the rectangular lists in nested dicts, with paths such as ``"a/b"``."""
    if isinstance(content, Mapping):
        for key, value in content.items():
            yield from list_arrays(value, f"{name}/{key}".removeprefix("/"))
    elif hasattr(content, "dtype"):
        yield name, content
    elif isinstance(content, list | tuple) and content:
        try:
            yield name, np.array(content)
        except ValueError:
            return


def select_array(arrays: Mapping[str, Any], options: Options) -> tuple[str, NDArray[Any]]:
    """Return the name and the array that ``options.dataset`` selects, or else the only one."""
    match = _SELECTION.fullmatch(options.dataset or "")
    assert match
    index = tuple(map(int, re.findall(r"\d+", match[2] or "")))
    name = _select_name(arrays, match[1].strip("/"), options)
    shape = arrays[name].shape
    if len(index) > len(shape) or any(map(int.__ge__, index, shape)):
        raise DataError(f"the index {list(index)} is outside an array of shape {shape}")
    require_memory(8 * math.prod(shape[len(index) :]), "reading the array", "use a larger machine")
    options.record("Array", f"{name!r}, of shape {shape}" if name else f"of shape {shape}")
    return name, np.array(arrays[name][index])


def _select_name(arrays: Mapping[str, Any], name: str, options: Options) -> str:
    shapes = {key: array.shape for key, array in arrays.items() if array.dtype.kind in "biufc"}
    matches = [key for key in arrays if f"/{key}".endswith(f"/{name.replace('.', '/')}")]
    name = matches[0] if name not in arrays and len(matches) == 1 else name
    if name in shapes:
        return name
    if name in arrays or not shapes:
        key = name if name in arrays else next(iter(arrays), None)
        is_text = key is not None and arrays[key].dtype.kind in "US"
        found = (
            f"{key!r} is text, such as a MATLAB char matrix"
            if is_text
            else "there is no array of numbers"
        )
        raise DataError(f"{found}, which holds no counts; save the counts as a numeric array")
    for minimum_axes in (2, 1, 0):
        candidates = [k for k, s in shapes.items() if sum(size > 1 for size in s) >= minimum_axes]
        if candidates:
            break
    if not name and len(candidates) == 1:
        return candidates[0]
    listed = ", ".join(f"{key!r} {shape}" for key, shape in itertools.islice(shapes.items(), 10))
    problem = f"there is no array {name!r}" if name else "the file has several arrays"
    raise DataError(
        f"{problem}: {listed}. Name one, as in {options.format_advice(dataset=candidates[0])}"
    )


def is_stack(array: NDArray[Any], options: Options) -> bool:
    """Return whether the first axis of a squeezed array runs over several tomographies."""
    if options.projectors is not None:
        return array.ndim == 3 and len(set(array.shape)) > 1
    if array.ndim == 2:  # flat vectors of all 6ⁿ outcomes
        is_listed = options.settings is not None and len(str(options.settings)) != 3
        return not is_listed and array.shape[1] > 6 and bool(count_factors(array.shape[1], 6))
    return array.ndim > 2 and not _has_axis_per_qubit(array.shape)


def _has_axis_per_qubit(shape: tuple[int, ...]) -> bool:
    n = shape.count(3)
    return shape in ((3,) * n + (2**n,), (3,) * n + (2,) * n)


def convert_array(array: NDArray[Any], options: Options) -> Data:
    """Return a squeezed array of counts as the data of ``options.settings``.

    The array is ``[setting, outcome]``, its transpose, flat, or has one axis for each qubit's
    setting. Bit q of an outcome's index is qubit q.
    """
    if options.settings is None:
        raise DataError(explain_missing_labels(array.shape, options))
    options.reject_others("an array", *ORDER_OPTIONS, *NOISE_OPTIONS, "settings", "dataset")
    if not array.size:
        raise DataError(f"the array is empty, with shape {array.shape}")
    if array.dtype.kind not in "biuf":
        if array.dtype.kind != "c" or array.imag.any():
            raise DataError(f"counts must be real numbers, got {array.dtype}")
        array = array.real
    # Without its index, pandas writes an array below a header that numbers the columns.
    if array.ndim in (1, 2) and np.array_equal(array[0].ravel(), np.arange(array[0].size)):
        is_surplus = count_factors(array[1:].size, 6) and not count_factors(array.size, 6)
        array = array[1:] if is_surplus else array
    n = count_factors(array.size, 6)
    settings = Paulis.from_labels(resolve_settings(options, n and 3**n))
    array = _arrange_array(array, (len(settings), 2**settings.n), options)
    has_options = any(getattr(options, name) is not None for name in NOISE_OPTIONS)
    if array.dtype.kind in "iu" and not has_options and (settings.weights == settings.n).all():
        return convert_to_qiskit_order(Counts.from_array(settings, array), options)
    return create_dataset(Entries.from_array(settings, array), options)


def _arrange_array(array: NDArray[Any], shape: tuple[int, int], options: Options) -> NDArray[Any]:
    """Return the array as ``[setting, outcome]``, of the given shape."""
    if array.shape != shape and array.shape == shape[::-1]:
        return array.T
    if array.shape == shape or (
        _has_axis_per_qubit(array.shape) and array.size == math.prod(shape)
    ):
        return array.reshape(shape)
    if array.shape != (math.prod(shape),):
        raise DataError(
            f"the array must have shape {shape}, for the {shape[0]} stated settings, or its "
            f"transpose, or be flat, got shape {array.shape}"
        )
    # MATLAB's counts(:) lists each outcome's settings. Equal totals show which order it is.
    by_setting, by_outcome = array.reshape(shape), array.reshape(shape, order="F")
    max_ratio = 1e-2 if shape[0] >= 9 else 1e-9  # few totals can agree by chance
    is_by_outcome = by_outcome.sum(axis=1).var() < max_ratio * (by_setting.sum(axis=1).var() - 1e-6)
    options.record("Order", f"the {'setting' if is_by_outcome else 'outcome'} changes fastest")
    return by_outcome if is_by_outcome else by_setting


def explain_missing_labels(shape: tuple[int, ...], options: Options) -> str:
    """Return the message for numbers without labels, with the options that fit their shape."""
    advice = []
    sizes = (math.prod(shape), math.prod(shape[1:]))
    is_table = len(shape) != 2 or bool(count_factors(shape[0], 2) or count_factors(shape[1], 2))
    if is_table and any(count_factors(size, 6) for size in sizes) and shape != (6, 6):
        advice.append(f"settings XX, XY, XZ, YX, …, {options.format_advice(settings='XYZ')}")
    for letters in ("HVDARL", "HVDR"):
        if shape and count_factors(shape[0], len(letters)) and not (advice and len(shape) > 1):
            order = f"HH, HV, HD, H{letters[3]}, …"
            advice.append(f"projectors {order}, {options.format_advice(projectors=letters)}")
    if not advice:
        return (
            f"the numbers, of shape {shape}, have no labels; state the order of their settings or "
            "projectors as a list or a file of labels (settings= or --settings, projectors= or "
            "--projectors), or for one shot a row the file of their bases (bases= or --bases)"
        )
    return (
        f"the numbers, of shape {shape}, have no labels, so state their order: for "
        f"{'; for '.join(advice)}. The letters may come in another order, or be a list of labels"
    )
