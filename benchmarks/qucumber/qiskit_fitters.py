"""The fitters of Qiskit Experiments, in a process with limits on CPU time and memory."""

import math
import multiprocessing
import resource
import time
from typing import Any

import numpy as np

import qstkit

FITTERS = {"qiskit-linear": "linear_inversion", "qiskit-cvxpy": "cvxpy_gaussian_lstsq"}
_MAX_MEMORY_BYTES = 8 * 10**9
_BASIS_INDEX = np.array([-1, 1, 0, 2])  # Qiskit numbers Z, X, Y as 0, 1, 2


def run_fitter(counts: qstkit.Counts, name: str, max_seconds: float) -> tuple[Any, float, bool]:
    """Return the state, or None if a limit was exceeded; the CPU seconds; and whether it was."""
    _call_fitter(qstkit.Counts.from_array(list("XYZ"), np.ones((3, 2))), name)  # loads CVXPY
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run_with_limits() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(max_seconds),) * 2)
        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES,) * 2)
        start = time.process_time()
        try:
            sender.send((_call_fitter(counts, name), time.process_time() - start, False))
        except MemoryError:
            sender.send((None, time.process_time() - start, True))

    process = context.Process(target=run_with_limits)
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        if process.exitcode is None or process.exitcode >= 0:
            raise RuntimeError(f"{name} failed") from None
        return None, max_seconds, True
    finally:
        process.join()


def _call_fitter(counts: qstkit.Counts, name: str) -> np.ndarray:
    from qiskit_experiments.library.tomography import basis, fitters

    matrix, details = getattr(fitters, FITTERS[name])(
        counts.rows()[None],
        counts.shots,
        _BASIS_INDEX[counts.settings.to_codes()],
        np.zeros((len(counts), 0), int),
        measurement_basis=basis.PauliMeasurementBasis(),
        measurement_qubits=tuple(range(counts.n)),
    )
    states, _ = fitters.postprocess_fitter(matrix, details, make_positive=True)
    return states[0].data
