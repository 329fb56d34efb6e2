"""From a circuit to the counts of its process."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from qstkit.data import Counts, ProcessCounts
from qstkit.measurements.measuring import create_generator, measure_request
from qstkit.measurements.process import request as requests
from qstkit.measurements.run_options import RunOptions
from qstkit.validation import Seed


def measure_process(
    circuit: Any,
    backend: Any = None,
    qubits: Iterable[int] | None = None,
    shots: int = 1000,
    mitigate: bool | None = None,
    seed: Seed = None,
    *,
    input_qubits: Iterable[int] | None = None,
    inputs: int | None = None,
    pairs: int | str | Iterable[str] | None = None,
    postselect: Mapping[int, int] | None = None,
    **run_options: Unpack[RunOptions],
) -> ProcessCounts:
    """Measure the process of a circuit, on product inputs in Pauli settings.

    All rows share one parametrized template, one layout and one calibration. ``process=True`` makes
    `qstkit.plan` and `qstkit.submit` do the same, and `qstkit.collect` then returns these counts.

    Args:
        circuit: A circuit, which may be dynamic; a gate or operator; or a name such as ``"cx"``.
        backend: As for `qstkit.measure`.
        qubits: The circuit's output qubits; the first becomes qubit 0. By default all.
        shots: The shots for each pair of an input and a setting.
        mitigate: Whether to measure a reference and a readout calibration, so that fits correct for
            preparation and readout errors. By default wherever the backend can have those.
        seed: The same seed gives the same pairs and, on a simulator, the same counts.
        input_qubits: The circuit's input qubits; by default ``qubits``. Others start in |0⟩.
        inputs: The states of each input qubit: 4 (``0 1 + r``) or 6 (``0 1 + - r l``). By default
            4 for all pairs, and 6 for a subset.
        pairs: "all", a number of pairs to draw at random, or labels such as ``"0+|XZ"``. By default
            all up to 50,000, which covers four qubits, and otherwise 3000.
        postselect: ``{clbit: value}``; other shots count as lost, so the fit is trace
            non-increasing.
        **run_options: ``initial_layout``, ``options``, ``record`` and the other keyword arguments
            of `qstkit.measure`. ``optimization_level`` is at most 1 by default.

    Returns:
        The raw counts, with the circuit and any calibration and reference.

    Raises:
        DataError: If an argument is invalid, or the run exceeds the memory or ``max_qpu_seconds``.
        RunError: If a job could not be submitted, or failed. The record resumes the run.
    """
    rng = create_generator(seed, backend)
    design = {"input_qubits": input_qubits, "inputs": inputs, "pairs": pairs}
    request = requests.create_request(
        circuit, backend, qubits, None, shots, mitigate, rng, design, postselect=postselect
    )
    return measure_request(request, backend, rng, **run_options)


def measure_process_fidelity(
    circuit: Any,
    backend: Any = None,
    qubits: Iterable[int] | None = None,
    shots: int = 1000,
    mitigate: bool | None = None,
    seed: Seed = None,
    *,
    pairs: int = 100,
    **run_options: Unpack[RunOptions],
) -> Counts:
    """Measure what the process fidelity of a Clifford circuit needs, on any number of qubits.

    Each pair prepares a random eigenstate of a random Pauli, and measures the Pauli that the ideal
    circuit maps it to. `qstkit.estimate_fidelity` of the result is the process fidelity.
    `qstkit.plan` and `qstkit.submit` take ``process={"direct": True}``.

    Args:
        circuit: A unitary Clifford circuit, or a gate or its name.
        backend: As for `qstkit.measure`.
        qubits: The circuit's input and output qubits; by default all.
        shots: The shots for each pair.
        mitigate: As for `measure_process`.
        seed: The same seed gives the same pairs and, on a simulator, the same counts.
        pairs: The approximate number of pairs. The precision does not depend on the number of
            qubits, except through the readout correction.
        **run_options: As for `measure_process`.

    Returns:
        Counts of the Choi state, on twice as many qubits: the outputs, then the inputs.

    Raises:
        DataError: If the circuit is not a unitary on ``qubits``, or an argument is invalid.
        RunError: If a job could not be submitted, or failed. The record resumes the run.
    """
    rng = create_generator(seed, backend)
    request = requests.create_fidelity_request(
        circuit, backend, qubits, shots, mitigate, rng, pairs=pairs
    )
    return measure_request(request, backend, rng, **run_options)
