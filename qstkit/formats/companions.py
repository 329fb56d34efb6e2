"""The files that go with measurements: target states and readout calibrations."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit import storage
from qstkit.data import Readout
from qstkit.errors import DataError
from qstkit.formats import loading
from qstkit.formats.arrays import list_arrays, select_array
from qstkit.formats.containers import Arrays, open_content
from qstkit.formats.literals import get_pairs
from qstkit.formats.numerals import parse_complex_cells
from qstkit.formats.options import Options
from qstkit.formats.sheet import Sheet

_CIRCUITS = (".qasm", ".qasm2", ".qasm3")
_TARGET_KEYS = {"amplitudes": 1, "density_matrix": 2}  # and their numbers of axes


def load_target(path: storage.PathLike) -> Any:
    """Read a target: a circuit, or amplitudes or a density matrix in Qiskit's order.

    The file is OpenQASM 2 or 3; NPY, NPZ, MAT, HDF5 or text with one array; a saved fit; or JSON of
    ``{"amplitudes": […]}`` or ``{"density_matrix": [[…], …]}``, whose numbers are real or pairs
    ``[re, im]``.

    Args:
        path: The file.

    Returns:
        A circuit, a vector of shape (2ⁿ,) or a matrix of shape (2ⁿ, 2ⁿ).

    Raises:
        DataError: If the file is missing or malformed.
    """
    if Path(path).suffix.lower() in _CIRCUITS:
        from qstkit import circuits

        return circuits.load(path)
    with storage.translate_read_errors(path):
        content = _read_content(Path(path))
        if hasattr(content, "density_matrix"):
            return content.density_matrix()
        if isinstance(content, np.ndarray):
            return _combine_parts(content.squeeze(), Path(path))
        for key, axes in _TARGET_KEYS.items():
            if isinstance(content, dict) and key in content:
                return _parse_complex(content[key], key, axes)
        raise DataError(
            'a target must be a circuit, an array, or JSON with "amplitudes" or "density_matrix"'
        )


def load_process_target(path: storage.PathLike) -> Any:
    """Read a process: a circuit, a saved fit, or an array of the kinds that a fit's target can be.

    In JSON, the array is under "unitary" or "choi_matrix", and may hold pairs ``[re, im]``.

    Raises:
        DataError: If the file is missing or malformed.
    """
    if Path(path).suffix.lower() in _CIRCUITS:
        return load_target(path)
    with storage.translate_read_errors(path):
        content = _read_content(Path(path))
        if isinstance(content, np.ndarray) or hasattr(content, "choi_matrix"):
            return getattr(content, "state", content)
        for key in "unitary", "choi_matrix":
            if isinstance(content, dict) and key in content:
                return _parse_complex(content[key], key, 2)
        raise DataError(
            'a process must be a circuit, an array, or JSON with "unitary" or "choi_matrix"'
        )


def _combine_parts(array: NDArray[Any], path: Path) -> NDArray[Any]:
    """Join real and imaginary parts that are two columns, or two files as QuCumber has them."""
    if array.dtype.kind == "c":
        return array
    if array.shape[1:] == (2,) and (len(array) > 2 or not np.isclose(array.trace(), 1, atol=1e-3)):
        return array @ np.array([1, 1j])
    if path.stem.endswith(("real", "imag")):
        parts = [path.with_stem(path.stem[:-4] + part) for part in ("real", "imag")]
        if all(part.is_file() for part in parts):
            return np.asarray(_read_content(parts[0]) + 1j * _read_content(parts[1]))
    return array


def load_readout(path: storage.PathLike, qubit_order: str = "right") -> Readout:
    """Read a readout calibration.

    Args:
        path: Matrices ``M[observed][prepared]`` for qubits 0, 1, …, or one full 2ⁿ×2ⁿ matrix, as an
            array, a JSON list or ``{"matrices": …, "shots": …}``; or JSON of
            ``{prepared bits: {observed bits: count}}``; or saved counts that carry a calibration.
        qubit_order: Which end of a bit string, or of a full matrix's binary index, is qubit 0.

    Returns:
        The calibration, in Qiskit's order.

    Raises:
        DataError: If the file holds no valid calibration.
    """
    is_reversed = Options(qubit_order).reverses_bits
    with storage.translate_read_errors(path):
        content = _read_content(Path(path))
        if isinstance(content, np.ndarray | list):
            content = {"matrices": content}
        if isinstance(content, dict):
            if "matrices" in content:
                readout = Readout.from_matrices(content["matrices"], content.get("shots"))
                is_reversed = is_reversed and np.ndim(content["matrices"]) == 2
            else:
                readout = Readout.from_counts(_separate_repeated_keys(content))
            return readout[range(readout.n)[::-1]] if is_reversed else readout
        if getattr(content, "readout", None) is None:
            raise DataError("the file holds no readout calibration")
        return content.readout


def _separate_repeated_keys(content: dict[str, Any]) -> dict[str, Any]:
    """Pad repeated keys with spaces, which bit strings may hold, so that their counts add up."""
    result: dict[str, Any] = {}
    for key, value in get_pairs(content):
        while key in result:
            key += " "
        result[key] = _separate_repeated_keys(value) if isinstance(value, dict) else value
    return result


def _read_content(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix in storage.HDF5_SUFFIXES and storage.is_saved_hdf5(path):
        return loading.load(path)
    with open_content(path, Options()) as content:
        if isinstance(content, Arrays):
            return select_array(dict(list_arrays(content)), Options())[1]
    if isinstance(content, Sheet):
        return parse_complex_cells(replace(content, delimiter=","))
    if storage.is_saved_json(content):
        return loading.from_record(*storage.unwrap_record(content), Options())
    return content


def _parse_complex(values: Any, key: str, axes: int) -> NDArray[np.complex128]:
    try:
        array = np.array(values, float)
    except (TypeError, ValueError):
        array = np.empty(())
    if array.shape[axes:] == (2,):
        array = array @ [1, 1j]
    if array.ndim != axes or not np.isfinite(array).all():
        shape = "a list" if axes == 1 else "equally long rows"
        raise DataError(f"{key!r} must be {shape} of finite numbers, or of pairs [re, im]")
    return array.astype(complex)
