"""The files of the Kwiat group's Quantum-Tomography library.

A row of its matrix has the time, the singles, the coincidences, and each photon's Jones vector.
With two detectors a photon there are 2n singles and 2ⁿ coincidences, and each second detector
sees the orthogonal polarisation.
"""

from __future__ import annotations

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit import storage
from qstkit.data import Counts
from qstkit.errors import DataError
from qstkit.formats.datasets import create_dataset
from qstkit.formats.entries import Entries, Kets, Vector, add_notes, select_detectors
from qstkit.formats.literals import parse_python
from qstkit.formats.malformed import require_structure
from qstkit.formats.numerals import parse_complex
from qstkit.formats.options import Data, Options

type Configuration = dict[str, Any]  # by key in lower case, without underscores

_NANOSECOND = 1e-9
_REQUIREMENT = (
    "the Kwiat library's counts, Jones vectors, window, efficiency, intensity and crosstalk must "
    "be numbers or rectangular arrays of them, within the range of floating point"
)
_ALIASES = {"coincidencewindow": "window", "relativeefficiency": "efficiency"}


def find_configuration(path: Path) -> Path | None:
    """Return ``NAME_conf.txt`` if it lies beside ``NAME_data.txt``."""
    sibling = path.with_name(path.name.removesuffix("data.txt") + "conf.txt")
    return sibling if path.name.endswith("data.txt") and sibling.is_file() else None


def read_kwiat(content: Any, options: Options) -> Data | None:
    """Return the data of the library's JSON or of its text files, or None for other content."""
    if not isinstance(content, dict):
        return None
    if "tomo_input" in content:
        with require_structure("tomo_input must have rows of numbers, all of one length"):
            matrix = np.array(content["tomo_input"], complex)
        if not np.isfinite(matrix).all():
            raise DataError("each number of tomo_input must be finite")
        return read_kwiat_matrix(matrix, options, content)
    if "data" in content and content.keys() & {
        "measurement_states",
        "measurement_states_per_qubit",
    }:
        return _read_json(content, options)
    if {"NQubits", "NDetectors"} <= content.keys():
        raise DataError(
            "this is a configuration of the Kwiat library; read its data file, and name this one "
            "as configuration= or --configuration"
        )
    return None


def _find_layout(matrix: NDArray[Any]) -> tuple[int, int] | None:
    """Return the numbers of photons and of detectors for each that a matrix's width implies."""
    for n in range(1, 13) if matrix.ndim == 2 else ():
        for detector_count, width in ((1, 3 * n + 2), (2, 2**n + 4 * n + 1)):
            if matrix.shape[1] == width and not matrix[:, : -2 * n].imag.any():
                has_vectors = matrix[:, -2 * n :].reshape(-1, 2).any(axis=1).all()
                return (n, detector_count) if has_vectors else None
    return None


def is_kwiat_matrix(matrix: NDArray[Any]) -> bool:
    """Return whether an unnamed matrix has counts, and then normalized Jones vectors."""
    if (layout := _find_layout(matrix)) is None:
        return False
    numbers, vectors = np.hsplit(matrix, [-2 * layout[0]])
    norms = np.linalg.norm(vectors.reshape(-1, 2), axis=1)
    return bool(np.allclose(norms, 1, atol=0.02) and numbers.real[:, 1:].max() > 2)


@require_structure(_REQUIREMENT)
def read_kwiat_matrix(
    matrix: NDArray[Any], options: Options, variables: dict[str, Any] | None = None
) -> Data:
    """Read the matrix ``tomo_input``, with the other ``variables`` of its file."""
    configuration = _read_configuration(variables or {}, options)
    if (layout := _find_layout(matrix)) is None:
        raise DataError(
            "each row of tomo_input must have a time, singles, coincidences and Jones vectors: "
            f"3n + 2 or 2ⁿ + 4n + 1 numbers for n photons, got shape {matrix.shape}"
        )
    n, detector_count = layout
    if (
        stated := (configuration.get("nqubits", n), configuration.get("ndetectors", layout[1]))
    ) != layout:
        raise DataError(
            f"the configuration states NQubits and NDetectors as {stated}, but the width of "
            f"tomo_input implies {layout}"
        )
    rows, outcomes = np.indices((len(matrix), detector_count**n)).reshape(2, -1)
    bits = outcomes[:, None] >> np.arange(n)[::-1] & 1
    numbers, singles_end = matrix.real[rows], 1 + n * detector_count
    kets = select_detectors(matrix[rows, -2 * n :].reshape(-1, n, 2), outcomes)
    singles = np.take_along_axis(numbers, 1 + np.arange(n) * detector_count + bits, axis=1)
    terms = {"durations": numbers[:, 0]}
    if np.ndim(intensities := configuration.get("intensity", 1)):
        terms["intensities"] = _select_items("intensity", intensities, rows)
    if detector_count == 2 and np.size(configuration.get("efficiency", 1)) > 1:
        terms["efficiencies"] = _select_items("Efficiency", configuration["efficiency"], outcomes)
    windows = _select_items("Window", configuration.get("window", 0), outcomes)
    counts = numbers[np.arange(len(rows)), singles_end + outcomes]
    return _create_dataset(kets, counts, singles, windows, terms, configuration, options)


@require_structure(_REQUIREMENT)
def _read_json(content: dict[str, Any], options: Options) -> Data:
    configuration, rows = _read_configuration(content, options), content["data"]
    try:
        n = len(rows[0]["basis"])
        states = content.get("measurement_states_per_qubit") or [content["measurement_states"]] * n
        vectors = [[states[k][name] for k, name in enumerate(row["basis"])] for row in rows]
        kets = np.vectorize(parse_complex)(np.array(vectors, str))
        counts = np.array([row["counts"] for row in rows], float).reshape(len(rows), -1)
        terms = {"durations": np.array([row.get("integration_time", 1) for row in rows], float)}
        if any("relative_intensity" in row for row in rows):
            terms["intensities"] = np.array([row["relative_intensity"] for row in rows], float)
        windows, efficiencies = (
            np.array(configuration.get(k, 0), float) for k in ("window", "efficiency")
        )
        if (
            max(windows.ndim, efficiencies.ndim) == n > 1
            and configuration.get("ndetectorsperqubit") != 1
        ):
            detectors = np.array([row["detectors_used"] for row in rows]).T
            pairs = tuple(detectors - detectors.min())  # earlier versions count them from 1
            windows = windows[pairs] if windows.ndim == n else windows
            terms |= {"efficiencies": efficiencies[pairs]} if efficiencies.ndim == n else {}
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise DataError(
            "each entry of 'data' must have the same keys, a 'basis' of names from "
            f"'measurement_states', and 'counts' of one length ({type(error).__name__}: {error})"
        ) from None
    if kets.shape[2:] != (2,) or not np.isfinite(kets).all() or not kets.any(axis=2).all():
        raise DataError(
            "each of 'measurement_states' must be a Jones vector of two numbers; for mixed "
            "projectors, save the counts beside their effects"
        )
    if windows.size not in (1, len(rows)) and np.ptp(windows):
        raise DataError("'coincidence_window' must be one number, or a matrix by detector")
    windows = windows if windows.shape == (len(rows),) else np.full(len(rows), windows.max())
    # The counts list the singles first, and the coincidences of all n photons at index 2ⁿ − 2.
    coincidences = counts[:, min(2**n - 2, counts.shape[1] - 1)]
    singles = counts[:, :n] if counts.shape[1] > n else np.zeros((len(rows), n))
    return _create_dataset(kets, coincidences, singles, windows, terms, configuration, options)


def _read_configuration(variables: dict[str, Any], options: Options) -> Configuration:
    allowed = ("qubit_order", "label_order", "configuration", "window", "efficiencies", "dataset")
    options.reject_others("the Kwiat library's layout", *allowed)
    if (path := options.configuration) is not None:
        options.record("Configuration", str(path))
        with storage.translate_read_errors(path):
            parse = tomllib.loads if Path(path).suffix.lower() == ".toml" else parse_python
            variables = {**variables, **parse(storage.read_text(path))}
    keys = {name: name.lower().replace("_", "") for name in variables}
    return {_ALIASES.get(key, key): variables[name] for name, key in keys.items()}


def _select_items(name: str, values: Any, index: NDArray[np.intp]) -> Vector:
    if np.iscomplexobj(array := np.ravel(values)) and array.imag.any():
        raise DataError(f"{name} must be real, got {values!r:.40}")
    array = array.real.astype(float)
    if 1 < array.size <= index.max() or (name == "intensity" and array.size > index.max() + 1):
        raise DataError(f"{name} must have {index.max() + 1} numbers, got {array.size}")
    return array[index * (array.size > 1)]


def _create_dataset(
    kets: Kets,
    counts: Vector,
    singles: Vector,
    windows: Vector,
    terms: dict[str, Vector],
    configuration: Configuration,
    options: Options,
) -> Data:
    """Return the data of one projector a row; ``windows`` are in nanoseconds."""
    n, notes = kets.shape[1], []
    is_disabled = str(configuration.get("doaccidentalcorrection")).lower() in ("0", "no", "false")
    windows = (
        windows * _NANOSECOND * (not is_disabled)
        if options.window is None
        else np.array(options.window)
    )
    if not terms["durations"].min() > 0:
        raise DataError(f"each integration time must be positive, got {terms['durations'].min():g}")
    if n > 1 and windows.any():
        terms["accidentals"] = singles.prod(axis=1) * (windows / terms["durations"]) ** (n - 1)
    elif n > 1 and singles.any() and options.window is None:
        notes.append(
            "The coincidence window is 0 or not stated, so the state includes accidentals. "
            f"To model them, state it in seconds with {options.format_advice(window=...)}."
        )
    if options.configuration is not None:
        notes.append(f"Configuration {Path(options.configuration).name!r}.")
    if "efficiencies" in terms and not np.ptp(terms["efficiencies"]):
        del terms["efficiencies"]
    options = replace(options, bit_order=options.label_order)
    data = create_dataset(
        replace(Entries.from_kets(kets, counts), quantity="count", terms=terms), options
    )
    return add_notes(_apply_crosstalk(data, configuration.get("crosstalk", 1), options), *notes)


def _apply_crosstalk(data: Data, crosstalk: Any, options: Options) -> Data:
    """Return the data with a crosstalk matrix ``[observed][actual]`` as their readout errors."""
    matrices = np.array(crosstalk, float)
    if matrices.ndim < 2 or np.allclose(matrices, np.eye(matrices.shape[-1])):
        return data
    if not isinstance(data, Counts) or not np.allclose(matrices.sum(axis=-2), 1, atol=1e-3):
        raise DataError(
            "crosstalk is read only if its columns sum to 1, and the data are whole Pauli settings "
            "without accidentals or unequal efficiencies; otherwise save the counts beside their "
            "effects, or delete the crosstalk to get the uncorrected state"
        )
    readout = data.with_readout(matrices[::-1] if matrices.ndim == 3 else matrices).readout
    assert readout is not None
    return data.with_readout(readout[range(data.n)[::-1]] if options.reverses_labels else readout)
