"""The details that are needed to repeat a fit."""

from __future__ import annotations

import platform
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from qstkit.analysis.run_summary import format_sampler_options
from qstkit.circuits.targets import Target
from qstkit.data import Dataset
from qstkit.errors import DataError

if TYPE_CHECKING:
    from qstkit.analysis.result import FitResult

_LIBRARIES = ("qstkit", "numpy", "scipy", "numba", "cupy", "qiskit", "qiskit_aer")


def collect_provenance(
    fit: FitResult, target: Target | None, command: str | None
) -> dict[str, object]:
    """Return the rows of the report's last table; unknown values are omitted."""
    sizes = {name.capitalize(): value for name, value in fit.state.hyperparameters.items()}
    method = {"Solver": fit.solver, **sizes, "Seed": fit.seed}
    return collect_data_provenance(fit._data, target, command, method)


def collect_data_provenance(
    data: Dataset, target: Target | None, command: str | None, method: Mapping[str, object]
) -> dict[str, object]:
    """Return the rows of `collect_provenance` for any ``data``, with those of the ``method``."""
    origin, readout = data.origin, getattr(data, "readout", None)
    options = origin.sampler_options
    rows = {
        "Command": command,
        "Data": repr(data),
        "Circuit": _describe_circuit(data),
        "Measured qubits": _join_items(origin.qubits),
        "Target": _describe_state(target),
        "Backend": origin.backend,
        "Physical qubits": _join_items(origin.physical_qubits),
        "Jobs": _join_items(origin.job_ids),
        "Measured at": origin.time,
        "Sampler options": None if options is None else format_sampler_options(options),
        "Calibration": readout and readout.calibration and repr(readout.calibration),
        "Readout errors": readout
        and "; ".join(
            f"qubit {qubit}: 0→1 {matrix[1, 0]:.4f}, 1→0 {matrix[0, 1]:.4f}"
            for qubit, matrix in enumerate(readout.matrices)
        ),
        **method,
        "Software": _join_items(
            [
                f"{name} {sys.modules[name].__version__}"
                for name in _LIBRARIES
                if sys.modules.get(name)
            ]
            + [f"Python {platform.python_version()} on {platform.system()}"]
        ),
    }
    return {name: value for name, value in rows.items() if value is not None}


def _describe_circuit(data: Dataset) -> str | None:
    try:
        return _describe_state(data.circuit)
    except (DataError, ImportError):  # the summary's notes give the cause
        return "saved with the data"


def _join_items(items: Sequence[object] | None) -> str | None:
    return ", ".join(map(str, items)) if items else None


def _describe_state(state: Any) -> str | None:
    if state is None:
        return None
    if hasattr(state, "count_ops"):
        gates = _join_items([f"{count} {name}" for name, count in state.count_ops().items()])
        return f"{state.name}: {state.num_qubits} qubits, {gates or 'no gates'}"
    if isinstance(state, np.ndarray | list):
        return np.array2string(np.asarray(state), precision=4, suppress_small=True, threshold=16)
    return f"{'Qiskit ' * type(state).__module__.startswith('qiskit')}{type(state).__name__}"
