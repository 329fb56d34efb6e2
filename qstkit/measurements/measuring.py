"""From a circuit to counts."""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from qiskit import QuantumCircuit

from qstkit.data.counts import Counts
from qstkit.data.settings import SettingsLike
from qstkit.errors import DataError
from qstkit.measurements.backends import is_simulator, unwrap_sampler
from qstkit.measurements.request import Request
from qstkit.measurements.run_options import RunOptions, reject_unknown_options
from qstkit.measurements.simulation.running import simulate_request
from qstkit.storage import PathLike
from qstkit.validation import Seed


def measure(
    circuit: QuantumCircuit,
    backend: Any = None,
    qubits: Iterable[int] | None = None,
    settings: SettingsLike | None = None,
    shots: int = 1000,
    mitigate: bool | None = None,
    seed: Seed = None,
    *,
    postselect: Mapping[int, int] | None = None,
    **run_options: Unpack[RunOptions],
) -> Counts:
    """Measure the state that a circuit prepares, in Pauli settings.

    On hardware this is `qstkit.submit` followed by `qstkit.collect`.

    Args:
        circuit: Any circuit with bound parameters. Its final measurements are dropped.
        backend: None for a noiseless simulation, an `AerSimulator`, a `NoiseModel`, a fake or
            real IBM backend, a `Batch` or `Session` on one, or any other `BackendV2` or
            `BaseSamplerV2`.
        qubits: The circuit's qubits to measure; the first becomes qubit 0 of the data. By default
            all of them or, for a transpiled circuit, those on which its original qubits end up.
        settings: Labels whose rightmost letter is qubit 0. Labels with I are Paulis, and those
            that share a setting run once. By default all settings up to 7 qubits, and
            otherwise a small set that determines the state. A design, or local unitaries
            ``[setting, qubit, 2, 2]``, run row by row.
        shots: The shots for each setting.
        mitigate: Whether to calibrate the readout of the measured qubits as well, so that fits
            correct for it. The counts stay raw. By default the readout is calibrated wherever the
            backend has readout errors.
        seed: The same seed gives the same settings and, on a simulator, the same counts.
        postselect: ``{clbit: value}``; only the shots with those classical bits are counted. A
            measurement into one of them is kept even at the circuit's end.
        **run_options: Any of these options.

            - ``initial_layout``: the physical qubit for each qubit of the circuit.
            - ``optimization_level``: the transpiler level; by default 3 where a layout is needed,
              else 0.
            - ``options``: the Sampler's options, such as twirling, as a dict or `SamplerOptions`.
            - ``max_qpu_seconds``: the maximum estimated QPU time of the run.
            - ``max_job_executions``: the maximum executions in one job; by default the service's
              limit.
            - ``passes``: the number of interleaved passes that share each setting's shots; by
              default about ten. A simulator runs passes only if this or another job option is
              given.
            - ``progress``: called with the number of completed settings or jobs, and their total.
            - ``record``: the run record. On hardware the default is a new file in the working
              directory, from which `qstkit.collect` finishes an interrupted run.
            - ``timeout``: the maximum time to wait for jobs, in seconds.

    Returns:
        The raw counts, shape (settings, 2ⁿ) for n measured qubits, with the circuit and any readout
        calibration. Bit q of an outcome is qubit q.

    Raises:
        DataError: If an argument is invalid, or the run exceeds the available memory or
            ``max_qpu_seconds``.
        RunError: If a job could not be submitted, or failed. The record resumes the run.
        RunTimeoutError: If jobs have not finished after ``timeout`` seconds.
    """
    rng = create_generator(seed, backend)
    request = Request.from_arguments(
        circuit, qubits, settings, shots, mitigate, rng, postselect=postselect
    )
    if request.manifest.output["kind"] != "counts":
        raise DataError("the circuit must be a QuantumCircuit, got a list; use measure_sweep")
    return measure_request(request, backend, rng, has_settings=settings is not None, **run_options)


def create_generator(seed: Seed, backend: Any) -> np.random.Generator:
    """Return the generator of ``seed`` or, if that is None, of a simulator's or sampler's seed."""
    if seed is None and is_simulator(backend):
        options = getattr(backend, "options", None)
        seed = getattr(backend, "seed", getattr(options, "seed_simulator", None))
    return np.random.default_rng(seed)


def measure_request(
    request: Request,
    backend: Any,
    rng: np.random.Generator,
    *,
    has_settings: bool = False,
    initial_layout: Sequence[int] | None = None,
    optimization_level: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    record: PathLike | None = None,
    timeout: float | None = None,
    **job_options: Any,
) -> Any:
    """Run a validated request, and return the result that its manifest names.

    The keyword arguments are those of `measure`, and ``has_settings`` that of `submit_request`.
    """
    reject_unknown_options(job_options, "confirm")
    source, sampler_options = unwrap_sampler(backend)
    is_local = is_simulator(source)
    if is_local and all(item is None for item in (record, sampler_options, *job_options.values())):
        request = request.limit_recorded_clbits()
        data = simulate_request(request, source, rng, initial_layout, optimization_level, progress)
        return data.assemble_output()

    from qstkit.measurements.hardware.collecting import collect, validate_timeout
    from qstkit.measurements.hardware.record import create_record_path
    from qstkit.measurements.hardware.submitting import submit_request

    validate_timeout(timeout)
    job_options.update(initial_layout=initial_layout, optimization_level=optimization_level)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(record or (Path(directory, "run.json") if is_local else create_record_path()))
        try:
            submit_request(
                request, backend, rng, record=path, has_settings=has_settings, **job_options
            )
            return collect(path, source, timeout=timeout, progress=progress)
        except KeyboardInterrupt as interrupt:
            if path.exists() and not is_local:
                interrupt.add_note(
                    f"The jobs keep running; fetch them with qstkit.collect({str(path)!r})."
                )
            raise
