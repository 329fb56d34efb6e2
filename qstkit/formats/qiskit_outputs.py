"""Qiskit's outputs, as objects or as JSON: results, Sampler results and `ExperimentData`.

JSON that names classes is read as plain data, so nothing that it names is imported or run.
"""

from __future__ import annotations

import base64
import datetime
import functools
import io
import zlib
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.data.bit_packing import pack_integers, unpack_bits
from qstkit.errors import DataError
from qstkit.formats.count_dicts import create_entries, is_count_dict
from qstkit.formats.datasets import create_dataset
from qstkit.formats.general import read_general_rows
from qstkit.formats.labels import is_label
from qstkit.formats.malformed import require_structure
from qstkit.formats.options import NOISE_OPTIONS, OUTCOME_OPTIONS, Data, Loaded, Options
from qstkit.formats.selection import select_samples
from qstkit.formats.shots import create_counts_from_bits
from qstkit.formats.stated_labels import resolve_settings
from qstkit.validation import require_memory, validate_integer

_MAX_ARRAY_BYTES = 2**28
_MAX_REGISTER_BITS = 10_000
_EXPERIMENT_REQUIREMENT = (
    "each circuit of Qiskit Experiments must have 'counts' that map outcomes to numbers, and "
    "'metadata' with lists of integers 'clbits' and 'm_idx'"
)


def read_qiskit_output(content: Any, options: Options) -> Loaded | None:
    """Return the counts in one of Qiskit's outputs, or None for other content."""
    classes = {base.__name__ for base in type(content).__mro__}
    if "ExperimentData" in classes:
        return _read_experiment_data(content, options)
    if classes & {"PrimitiveResult", "PubResult"}:
        pubs = [content] if "PubResult" in classes else content
        return _read_sampler([dict(pub.data.items()) for pub in pubs], options)
    if "Result" in classes:
        content = content.to_dict()
    if isinstance(content, dict) and "__type__" in content:
        content = _remove_tags(content)
    if isinstance(content, list) and content and isinstance(content[0], dict):
        return _read_experiment_rows(content, options) if _has_basis_index(content) else None
    if not isinstance(content, dict):
        return None
    if "_result_data" in content:
        return _read_experiment_data(_restore_experiment_data(content), options)
    if "pub_results" in content or "fields" in _get_field(content, "data"):
        pubs = content.get("pub_results", [content])
        with require_structure("each of 'pub_results' must have 'data' with 'fields'"):
            registers = [dict(pub["data"]["fields"]) for pub in pubs]
        return _read_sampler(registers, options)
    results = content.get("results")
    if not (isinstance(results, list) and results and all(_get_field(r, "data") for r in results)):
        return None
    if any(isinstance(field, dict) and "samples" in field for field in results[0]["data"].values()):
        return _read_sampler([result["data"] for result in results], options)
    return _read_result(results, options)


def read_count_rows(rows: list[Any], options: Options, source: str) -> Data:
    """Read one dict of counts for each of the settings or effects that the options state."""
    if options.states_general_settings:
        return read_general_rows(rows, options)
    options.reject_others(source, *OUTCOME_OPTIONS, *NOISE_OPTIONS, "settings")
    labels = resolve_settings(options, len(rows))
    if len(labels) != len(rows):
        raise DataError(f"settings lists {len(labels):,} labels for {len(rows):,} sets of counts")
    return create_dataset(create_entries(labels, rows, options), options)


def _get_field(value: Any, name: str) -> dict[str, Any]:
    """Return ``value[name]`` if both are dicts, or else an empty dict."""
    field = value.get(name) if isinstance(value, dict) else None
    return field if isinstance(field, dict) else {}


def _remove_tags(value: Any) -> Any:
    """Replace each ``{"__type__": …, "__value__": …}`` of Qiskit's encoders by its value."""
    if isinstance(value, list):
        return list(map(_remove_tags, value))
    if not isinstance(value, dict) or is_count_dict(value):
        return value
    if "__type__" not in value:
        return {key: _remove_tags(item) for key, item in value.items()}
    inner = _remove_tags(value.get("__value__"))
    is_object = value["__type__"] == "object" and _get_field(inner, "settings")
    return {**inner["settings"], "__class__": inner.get("class")} if is_object else inner


@require_structure("each circuit's 'counts' must have outcomes, and 'memory_slots' be an integer")
def _read_result(results: list[dict[str, Any]], options: Options) -> Loaded:
    rows = []
    for index, result in enumerate(results):
        counts = result["data"].get("counts")
        if counts is None and result.get("meas_level", 2) == 2 and "memory" in result["data"]:
            counts = Counter(result["data"]["memory"])
        if not isinstance(counts, dict):
            raise DataError(
                f"circuit {index} of the result has no counts; run it with measurements"
            )
        header = _get_field(result, "header")
        if (width := header.get("memory_slots")) and all(str(key)[:2] == "0x" for key in counts):
            counts = {
                f"{int(key, 16):0{min(int(width), _MAX_REGISTER_BITS)}b}": n
                for key, n in counts.items()
            }
        rows.append({"counts": counts, "metadata": _get_field(header, "metadata")})
    if _has_basis_index(rows):
        return _read_experiment_rows(rows, options)
    names = [str(_get_field(result, "header").get("name")) for result in results]
    count_rows = [row["counts"] for row in rows]
    if (
        options.settings is not None
        or options.states_general_settings
        or not all(map(is_label, names))
    ):
        return read_count_rows(count_rows, options, "a Qiskit Result")
    options.reject_others("a Qiskit Result whose circuits are named by setting", *OUTCOME_OPTIONS)
    return create_dataset(create_entries(names, count_rows, options), options)


def _read_sampler(pubs: list[dict[str, Any]], options: Options) -> Data:
    """Read the registers of each pub, whose circuits and parameter rows are the settings."""
    rows: list[NDArray[np.uint8]] = []
    for fields in pubs:
        registers = [
            n
            for n, f in fields.items()
            if hasattr(f, "num_bits") or "num_bits" in _get_field(fields, n)
        ]
        if not registers:
            raise DataError("the result has no measured bits; run the circuits with a Sampler")
        name = options.dataset or (registers[0] if len(registers) == 1 else None)
        if name not in registers:
            raise DataError(
                f"name the register with the tomography's bits, one of {registers}, as in "
                f"{options.format_advice(dataset=registers[-1])}; got {options.dataset!r}"
            )
        bits = _unpack_register(fields[name])
        rows += list(bits.reshape(-1, *bits.shape[-2:]))
    if len({row.shape[1] for row in rows}) != 1:
        raise DataError("every circuit must measure the same number of bits")
    if options.states_general_settings:
        counts = [Counter(bytes(shot).decode() for shot in row + ord("0")) for row in rows]
        return read_general_rows(counts, replace(options, dataset=None))
    options.reject_others("a Sampler result", *OUTCOME_OPTIONS, "settings", "dataset")
    labels = resolve_settings(options, len(rows))
    if len(labels) != len(rows):
        raise DataError(
            f"the result has {len(rows)} settings of {rows[0].shape[1]} bits, but settings lists "
            f"{len(labels)}"
        )
    index = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    return create_counts_from_bits(labels, index, np.concatenate(rows), options)


@require_structure("a register must have 'num_bits', and hexadecimal 'samples' or an 'array'")
def _unpack_register(register: Any) -> NDArray[np.uint8]:
    """Return ``[..., shot, character]`` of a `BitArray` or of its JSON; bit 0 comes last."""
    if not isinstance(register, dict):
        register = {"array": register.array, "num_bits": register.num_bits}
    width = validate_integer("num_bits", register["num_bits"], 1, _MAX_REGISTER_BITS)
    if "samples" in register:  # the service's own JSON
        samples = np.array(register["samples"])
        require_memory(3 * samples.size * width, "reading the register", "split the job")
        values = [int(text, 16) for text in samples.ravel().tolist()]
        if not (samples.ndim and values and 0 <= min(values) <= max(values) < 2**width):
            raise DataError(f"'samples' must be a list of outcomes of num_bits={width} bits")
        words = pack_integers(values, width)
        return unpack_bits(words, width)[:, ::-1].reshape(*samples.shape, width)
    if isinstance(array := register["array"], str):
        stream = zlib.decompressobj()
        try:
            content = stream.decompress(base64.b64decode(array), _MAX_ARRAY_BYTES)
        except zlib.error as error:
            raise DataError(f"a register's compressed 'array' is damaged ({error})") from None
        if stream.unconsumed_tail:
            raise DataError(f"a register may unpack to {_MAX_ARRAY_BYTES:,} bytes; split the job")
        if not stream.eof:
            raise DataError("a register's compressed 'array' is truncated")
        array = np.load(io.BytesIO(content), allow_pickle=False)
    array = np.asarray(array, np.uint8)
    if array.ndim < 2 or array.shape[-1] != (width + 7) // 8:
        raise DataError(f"an 'array' of shape {array.shape} does not hold num_bits={width} bits")
    return np.unpackbits(array, axis=-1)[..., -width:]


def _has_basis_index(rows: list[Any]) -> bool:
    """Return whether rows have the metadata of Qiskit Experiments' circuits."""
    return any(_get_field(row, "metadata").keys() & {"m_idx", "composite_index"} for row in rows)


def _read_experiment_rows(rows: list[dict[str, Any]], options: Options) -> Loaded:
    if any("composite_index" in _get_field(row, "metadata") for row in rows):
        raise DataError(
            "these are the rows of a composite experiment, which do not say what each component "
            "measured; pass the ExperimentData, or save it whole with ExperimentEncoder"
        )
    return _read_experiment_data(_restore_experiment_data({"_result_data": rows}), options)


@require_structure(_EXPERIMENT_REQUIREMENT)
def _restore_experiment_data(content: dict[str, Any]) -> SimpleNamespace:
    """Return an object with the attributes of `ExperimentData` that its reader uses."""
    experiment = str(content.get("_experiment"))
    if experiment.count("MeasurementBasis") > experiment.count("PauliMeasurementBasis"):
        raise DataError(
            "the experiment has its own measurement basis, which a file can only name; decode it "
            "with ExperimentDecoder, and pass the ExperimentData"
        )
    rows, details = content["_result_data"], _get_field(content, "_db_data")
    start = details.get("start_datetime")
    return SimpleNamespace(
        data=lambda: rows["_container"] if isinstance(rows, dict) else rows,
        metadata=_get_field(details, "metadata"),
        experiment=None,
        backend_name=str(details.get("backend") or ""),
        job_ids=list(map(str, details.get("job_ids") or ())),
        start_datetime=start and datetime.datetime.fromisoformat(start),
    )


@require_structure(_EXPERIMENT_REQUIREMENT)
def _read_experiment_data(data: Any, options: Options) -> Loaded:
    from qstkit.formats.experiment_data.components import count_tomography_runs
    from qstkit.formats.experiment_data.reading import read_counts

    options.reject_others("data of Qiskit Experiments", "sample", "all_samples")
    run_count = count_tomography_runs(data)
    if run_count < 2 and options.sample is None and not options.all_samples:
        return read_counts(data)

    def read_component(component: int, _: Options) -> Data:
        return read_counts(data, component)

    readers = {str(k): functools.partial(read_component, k) for k in range(max(run_count, 1))}
    return select_samples(readers, options)
