"""The entry point for every file and result with measurements."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from qstkit import storage
from qstkit.data import get_dataset_type
from qstkit.data.counts_list import CountsList
from qstkit.errors import DataError
from qstkit.formats.containers import ARRAY_SUFFIXES, Arrays, open_content
from qstkit.formats.contents import read_content
from qstkit.formats.frames import convert_pandas
from qstkit.formats.general import read_array
from qstkit.formats.kwiat import find_configuration
from qstkit.formats.options import DEFAULTS, Loaded, Options
from qstkit.formats.origins import check_origins
from qstkit.formats.parts import read_one_run, read_workbook
from qstkit.formats.pauli_tables import open_lazy_table, read_pauli_table
from qstkit.formats.selection import select_samples
from qstkit.formats.shots import parse_qucumber
from qstkit.formats.workbooks import Workbook

if TYPE_CHECKING:
    from qstkit.analysis import Reconstruction

_QISKIT_CLASSES = {"Result", "PrimitiveResult", "PubResult", "ExperimentData"}


def load(
    source: Any,
    *,
    qubit_order: str = "right",
    label_order: str | None = None,
    bit_order: str | None = None,
    shots: float | None = None,
    settings: Iterable[str] | storage.PathLike | None = None,
    dataset: str | None = None,
    bases: storage.PathLike | None = None,
    qubits: int | None = None,
    circular: str = "+i",
    columns: Mapping[str | int, str] | None = None,
    sample: str | int | None = None,
    all_samples: bool = False,
    duration: float | None = None,
    window: float | None = None,
    efficiencies: Sequence[float] | str | None = None,
    precision: float | str | None = None,
    measured_bits: Sequence[int] | None = None,
    projectors: Iterable[str] | storage.PathLike | None = None,
    wave_plates: str | None = None,
    retardance: str | None = None,
    configuration: storage.PathLike | None = None,
    effects: ArrayLike | storage.PathLike | None = None,
    kets: ArrayLike | storage.PathLike | None = None,
    unitaries: ArrayLike | storage.PathLike | None = None,
    dims: Sequence[int] | None = None,
    readout_error: float | None = None,
    calibration_shots: float | None = None,
    preparations: Mapping[str, ArrayLike] | storage.PathLike | None = None,
) -> Any:
    """Read measurements, or a saved fit.

    Args:
        source: A path (JSON, CSV, text, a workbook, NPY, NPZ, MAT or HDF5); a list of paths or a
            glob pattern, for several files of one run; Qiskit's ``Result``, Sampler result or
            ``ExperimentData``; a NumPy array; a pandas object; or dicts and lists as JSON has them.
        qubit_order: Which end of the source's labels and bit strings is qubit 0, ``"right"``
            (Qiskit's order) or ``"left"``. The result is always in Qiskit's order.
        label_order: The same for the labels alone; it overrides ``qubit_order``.
        bit_order: The same for the bit strings alone; it overrides ``qubit_order``.
        shots: The shots behind each setting's probabilities, or behind each Pauli's value.
        settings: The order of settings that have no labels: a list of labels, a text file of
            them, or three letters. ``"ZXY"`` means ZZ, ZX, ZY, XZ, ….
        dataset: The array to read from a file that has several, with an optional index as in
            ``"runs[2]"``; a workbook's sheet; or the register of a Sampler result.
        bases: QuCumber's file of bases or PennyLane's recipes, if ``source`` has the bits.
        qubits: The number of qubits, where sparse labels such as ``X0 Z2`` leave it open.
        circular: ``"+i"`` if the source's R is (H + iV)/√2, or ``"-i"`` if it is (H − iV)/√2.
        columns: The roles of a table's columns, by name or by index from 0, as in
            ``{"pair_ab": "count", 4: "ignore"}``. The manual's "File formats" lists the roles.
        sample: The sample to read, if the source has several.
        all_samples: Whether to return a dict of the data of each sample.
        duration: The integration time of each row in seconds, for rates and singles.
        window: The full width of the coincidence window in seconds. Accidentals are then
            ``singles · singles · window / duration``; 0 applies no correction.
        efficiencies: The relative detection efficiency of each of the 2ⁿ outcomes, in the
            source's binary order (HH, HV, VH, VV); or ``"fit"``.
        precision: The relative standard error of analogue readings; ``"fit"`` to estimate their
            noise; or ``"counts"`` if fractional numbers are counts.
        measured_bits: For qubits 0, 1, …, the index of its bit in outcomes that have others too.
        projectors: The order of projectors that have no labels: a list of labels, a text file of
            them, or letters. ``"HVDR"`` means HH, HV, HD, HR, VH, ….
        wave_plates: The order in which light meets the plates before an H polarizer, such as
            ``"qwp,hwp"``.
        retardance: ``"+i"`` if a quarter-wave plate at 0° is diag(1, i), or ``"-i"``.
        configuration: The Kwiat library's configuration file.
        effects: The measurements, ``[setting, outcome, d, d]``, or a file that holds them.
        kets: The projector of each count, ``[projector, d]``, or a file that holds them.
        unitaries: For Qiskit's counts, the gates before each Z measurement,
            ``[setting, qubit, 2, 2]``, or a file that holds them.
        dims: The dimensions of the subsystems of ``effects`` or ``kets``, subsystem 0 first.
        readout_error: For mitigated Pauli values, the mean error rate per qubit that was corrected.
        calibration_shots: For quasi-probabilities, the shots of each calibration state.
        preparations: For process counts, the state of each input letter other than
            ``0 1 + - r l``, as a dict or a JSON file.

    Returns:
        `Counts`; `Expectations`; `Projections`, for photon data that `Counts` cannot represent;
        an `ExpectationTable`, for a square array without settings that starts with the identity's
        value; what qstkit saved in the file; or, with ``all_samples``, a dict.

    Raises:
        DataError: If the source is malformed, ambiguous or too large, or has an unknown column
            that could change the result. An option that does not apply to it is an error too.
    """
    arguments = locals()
    return read_source(source, Options(**{name: arguments[name] for name in DEFAULTS}))


def read_source(source: Any, options: Options) -> Any:
    """Read any source of `load`."""
    if paths := list_paths(source):
        return _read_files(paths, options) if len(paths) > 1 else _read_file(paths[0], options)
    classes = {base.__name__ for base in type(source).__mro__}
    if classes & {"DataFrame", "Series"}:
        source = convert_pandas(source)
    elif isinstance(source, Mapping | tuple):
        source = dict(source) if isinstance(source, Mapping) else list(source)
    elif not (isinstance(source, list | np.ndarray) or classes & _QISKIT_CLASSES):
        advice = "; pass its result()" if hasattr(source, "result") else ""
        raise DataError(
            "the source must be a path, an array, a dict, a list, a pandas object or a result of "
            f"Qiskit, got {type(source).__name__}{advice}"
        )
    try:
        return read_content(source, options)
    except DataError:
        raise
    except (TypeError, ValueError, LookupError) as error:
        raise DataError(f"the source is malformed ({type(error).__name__}: {error})") from error


def list_paths(source: Any) -> list[Path]:
    """Return the files that a path, a glob pattern or a list of them names; none for an object."""
    items = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return []
    paths: list[Path] = []
    for item in map(os.fspath, items):
        matches = [] if os.path.exists(item) else sorted(glob.glob(item), key=_split_numbers)
        paths += map(Path, matches or [item])
    return paths


def _split_numbers(name: str) -> list[str | int]:
    """Return the key that sorts run2 before run10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]


def _read_file(path: Path, options: Options) -> Any:
    if path.is_dir():
        raise DataError(f"{path} is a directory; name its files, as in {str(path / '*.csv')!r}")
    suffix = path.suffix.lower()
    with storage.translate_read_errors(path):
        if options.bases is not None and suffix in ARRAY_SUFFIXES:
            arrays = Arrays(
                bits=read_array(path, "bits"), recipes=read_array(options.bases, "recipes")
            )
            return read_content(arrays, options)
        if options.bases is not None:
            return read_content(parse_qucumber(path, options.bases), options)
        if suffix in storage.HDF5_SUFFIXES and storage.is_saved_hdf5(path):
            return from_record(*storage.read_record(path), options)
        if options.settings is None and (table := open_lazy_table(path, options)) is not None:
            return read_pauli_table(table, options)
        with open_content(path, options) as content:
            if storage.is_saved_json(content):
                return from_record(*storage.unwrap_record(content), options)
            if isinstance(content, Workbook):
                return read_workbook(content, options)
            if isinstance(content, dict) and "tomo_input" in content:
                options = replace(
                    options, configuration=options.configuration or find_configuration(path)
                )
            return read_content(content, options)


def _read_files(paths: list[Path], options: Options) -> Any:
    if len({path.resolve() for path in paths}) < len(paths):
        raise DataError("a file is listed twice, which would double its counts; list each once")
    root = os.path.commonpath([path.absolute().parent for path in paths])
    named = {os.path.relpath(path, root): path for path in paths}
    options.record("Files", f"{len(paths):,}, from {paths[0]} to {paths[-1]}")
    with ExitStack() as stack:
        contents = {}
        for name, path in named.items():
            with storage.translate_read_errors(path):
                contents[name] = stack.enter_context(open_content(path, options))
        data_names = [n for n, c in contents.items() if isinstance(c, dict) and "tomo_input" in c]
        if len(paths) == 2 and len(data_names) == 1:  # the Kwiat library's data and configuration
            data_path = named.pop(data_names[0])
            return _read_file(data_path, replace(options, configuration=named.popitem()[1]))
        return read_one_run(contents, lambda name, stated: _read_file(named[name], stated), options)


@np.errstate(all="ignore")  # non-finite numbers fail validation, and need no warning before it
def from_record(
    kind: str, record: storage.Record, options: Options
) -> Loaded | CountsList | Reconstruction:
    """Return the data, the sweep or the fit in a file that qstkit saved."""
    allowed = ("sample", "all_samples") if kind == CountsList.kind else ()
    options.reject_others("a file that qstkit saved", *allowed)
    check_origins(record)
    if kind == "fit":
        from qstkit.analysis import Reconstruction

        return Reconstruction.from_record(record)
    if kind == CountsList.kind:
        sweep = CountsList.from_record(record)
        if options.sample is None and not options.all_samples:
            return sweep
        readers = {str(k): partial(lambda data, _: data, data) for k, data in enumerate(sweep)}
        return select_samples(readers, options)
    if kind in ("run", "checkpoint"):
        hint = "; fetch its counts with 'qstkit collect'" if kind == "run" else ""
        raise DataError(f"this is a saved {kind!r}, not measurements or a fit{hint}")
    return get_dataset_type(kind).from_record(record)
