"""The requests of process tomography and of direct process fidelity estimation."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from qstkit.circuits.channels import create_choi_circuit
from qstkit.data.process.input_states import MAX_PROCESS_QUBITS
from qstkit.errors import DataError
from qstkit.kernels.channels.transfer import list_digits
from qstkit.kernels.pauli_codes import Z
from qstkit.measurements.designs.fidelity import design_fidelity_settings
from qstkit.measurements.process.design import design_pairs, design_reference
from qstkit.measurements.process.template import assemble_request, needs_reference, resolve_process
from qstkit.measurements.request import Request
from qstkit.states import StabilizerState
from qstkit.validation import validate_integer

# The letter of the eigenstate +1, by the code of a Pauli; the next letter is the eigenstate −1.
_FIRST_LETTERS = np.array([0, 2, 0, 4])
# A small process has so few Paulis that they repeat, and their spread would not show the variance
# between eigenstates. Each of its Paulis therefore gets all its eigenstates.
_MAX_ENUMERATED_QUBITS, _MIN_PAULI_COUNT = 4, 16
_DEFAULT_DIRECT_PAIRS = 100
_KEYS = {"input_qubits", "inputs", "pairs", "direct"}


def create_process_request(
    circuit: Any,
    backend: Any,
    qubits: Iterable[int] | None,
    shots: int,
    mitigate: bool | None,
    rng: np.random.Generator,
    *,
    postselect: Mapping[int, int] | None = None,
    input_qubits: Iterable[int] | None = None,
    inputs: int | None = None,
    pairs: int | str | Iterable[str] | None = None,
) -> Request:
    """Validate the arguments of `qstkit.measure_process`, and design its rows."""
    preparation, indices = resolve_process(circuit, qubits, input_qubits, postselect)
    n = len(preparation.qubits)
    if max(n, len(indices)) > MAX_PROCESS_QUBITS:
        raise DataError(
            f"a process may have at most {MAX_PROCESS_QUBITS} input and output qubits, got "
            f"{len(indices)} and {n}; choose them with qubits and input_qubits or, for a Clifford "
            "circuit, call measure_process_fidelity"
        )
    parts = [design_pairs(len(indices), n, inputs, pairs, rng)]
    if needs_reference(backend, mitigate):
        parts.append(design_reference(parts[0][0], n))
    return assemble_request(preparation, indices, parts, shots, mitigate, {"kind": "process"})


def create_fidelity_request(
    circuit: Any,
    backend: Any,
    qubits: Iterable[int] | None,
    shots: int,
    mitigate: bool | None,
    rng: np.random.Generator,
    *,
    pairs: int | None = None,
) -> Request:
    """Validate the arguments of `qstkit.measure_process_fidelity`, and design its rows."""
    count = validate_integer("pairs", _DEFAULT_DIRECT_PAIRS if pairs is None else pairs, 2)
    preparation, indices = resolve_process(circuit, qubits, None, None)
    choi, n = create_choi_circuit(preparation.circuit, indices), len(indices)
    choi_qubits = *preparation.qubits, *range(choi.num_qubits - n, choi.num_qubits)
    is_small = n <= _MAX_ENUMERATED_QUBITS
    count = max(count >> n, _MIN_PAULI_COUNT) if is_small else count
    try:
        design = design_fidelity_settings(choi, count, rng, qubits=choi_qubits)
    except DataError as error:
        raise DataError(f"the circuit must be a unitary Clifford circuit: {error}") from None
    if design.sample is None or design.sample.target["kind"] != StabilizerState.kind:
        raise DataError("the circuit must be a unitary Clifford circuit; use measure_process")
    signs = np.tile(list_digits(n, 2), (count, 1)) if is_small else rng.integers(2, size=(count, n))
    codes = design.to_codes().repeat(len(signs) // count, axis=0)
    parts = [((_FIRST_LETTERS[codes[:, n:]] + signs).astype(np.uint8), codes[:, :n])]
    if needs_reference(backend, mitigate):
        # All 0, all 1 and both alternating patterns, so that crosstalk averages out.
        states = (
            (np.array([[0], [0], [1], [1]]) * np.arange(n) + [[0], [1], [0], [1]]) % 2
        ).astype(np.uint8)
        states = states.repeat(-(-len(codes) // (2 * len(states))), axis=0)
        parts.append((states, np.full_like(states, Z)))
    record = json.loads(json.dumps(design.to_record(), default=np.ndarray.tolist))
    output = {"kind": "process fidelity", "design": record}
    return assemble_request(preparation, indices, parts, shots, False, output)


def create_request(
    circuit: Any,
    backend: Any,
    qubits: Iterable[int] | None,
    settings: Any,
    shots: int,
    mitigate: bool | None,
    rng: np.random.Generator,
    process: bool | Mapping[str, Any] = False,
    **options: Any,
) -> Request:
    """Return the request for the arguments of `qstkit.plan`, of a process if ``process`` is set."""
    if process is False or process is None:
        return Request.from_arguments(circuit, qubits, settings, shots, mitigate, rng, **options)
    stated: Any = {} if process is True else process
    if not isinstance(stated, Mapping) or stated.keys() - _KEYS:
        raise DataError(
            f"process must be True or a dict with keys among {sorted(_KEYS)}, got {process!r:.60}"
        )
    design = dict(stated)
    is_direct, values = design.pop("direct", False), {"settings": settings, **options, **design}
    values["precision"] = values.pop("goal", None)
    given = {name: value for name, value in values.items() if value is not None}
    for name in sorted(given.keys() - ({"pairs"} if is_direct else {"postselect", *_KEYS})):
        raise DataError(
            f"{name} does not apply to {'direct estimation' if is_direct else 'a process'}"
        )
    create: Any = create_fidelity_request if is_direct else create_process_request
    return create(circuit, backend, qubits, shots, mitigate, rng, **given)
