"""The saved form of `ProcessCounts`. The keys are part of the file format."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.data.origin import Origin
from qstkit.data.passes import Passes
from qstkit.data.paulis import Paulis
from qstkit.data.process import rows
from qstkit.data.process.input_states import InputAlphabet
from qstkit.data.readout import Readout
from qstkit.errors import DataError
from qstkit.storage import Record
from qstkit.validation import validate_integer

if TYPE_CHECKING:
    from qstkit.data.process.counts import ProcessCounts


def create_record(data: ProcessCounts) -> Record:
    """Return ``data`` as a record for `qstkit.storage`."""
    return {
        "letters": data.alphabet.letters,
        "letter_vectors": data.alphabet.vectors,
        "inputs": data.inputs,
        "setting_keys": data.settings.keys,
        "counts": data.table,
        "readout": data.readout and data.readout.to_record(),
        "origin": data.origin.to_record(),
        "input_qubits": data.input_qubits,
        "prepared_vectors": data.prepared_vectors,
        "reference": data.reference and data.reference.to_record(),
        "reference_qubits": data.reference_qubits,
        "trials": data.trials,
        "known_trials": data.has_known_trials,
        "passes": data.passes and data.passes.to_record(),
    }


def read_record[T: ProcessCounts](cls: type[T], record: Record) -> T:
    """Return the validated data of a record from `create_record`."""
    letters, table = str(record["letters"]), rows.convert_to_array(record["counts"])
    alphabet = InputAlphabet(letters, _validate_vectors(record["letter_vectors"], len(letters)))
    inputs = np.asarray(record["inputs"])
    if (
        inputs.ndim != 2
        or len(inputs) != len(table)
        or not np.isin(inputs, range(len(letters))).all()
    ):
        raise DataError(f"the saved inputs must be {len(table)} rows of indices into {letters!r}")
    settings = Paulis.from_keys(table.shape[1].bit_length() - 1, np.asarray(record["setting_keys"]))
    data = cls(
        alphabet, inputs.astype(np.uint8), Paulis.from_labels(settings, settings=True), table
    )
    if not isinstance(is_known := record["known_trials"], bool):
        raise DataError(f"the saved known_trials must be true or false, got {is_known!r:.40}")
    if record["trials"] is not None:
        data = replace(data.with_loss(record["trials"]), has_known_trials=is_known)
    data = rows.validate_rows(data)
    prepared, passes = record["prepared_vectors"], record["passes"]
    input_qubits, reference_qubits = (
        None
        if record[key] is None
        else tuple(validate_integer(f"each of the saved {key}", q, -1) for q in record[key])
        for key in ("input_qubits", "reference_qubits")
    )
    data = replace(
        data.with_readout(record["readout"] and Readout.from_record(record["readout"])),
        origin=Origin.from_record(record["origin"]),
        input_qubits=input_qubits,
        prepared_vectors=None
        if prepared is None
        else _validate_vectors(prepared, data.input_count, len(letters)),
        reference_qubits=reference_qubits,
        passes=passes and Passes.from_record(passes, data.n, data.shots),
    )
    return data.with_reference(record["reference"] and cls.from_record(record["reference"]))


def _validate_vectors(values: ArrayLike, *shape: int) -> NDArray[np.float64]:
    vectors = np.array(values, float)
    if vectors.shape != (*shape, 4) or not (abs((vectors**2).sum(axis=-1) - 1.5) < 0.500001).all():
        raise DataError(f"the saved input states must be valid, with shape {(*shape, 4)}")
    return vectors
