"""Validation of the circuits and the parameter values of a sweep."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector

from qstkit.circuits.preparation import Preparation
from qstkit.errors import DataError

#: ``[point]`` for one parameter, ``[point, parameter]``, or the values of each parameter.
type ParameterValues = ArrayLike | Mapping[Parameter | ParameterVector | str, ArrayLike]
#: One circuit, or one for each point of a sweep.
type Circuits = QuantumCircuit | Sequence[QuantumCircuit]


def create_preparations(
    circuits: Circuits,
    qubits: Iterable[int] | None,
    postselect: Mapping[int, int] | None,
    has_values: bool,
) -> tuple[Preparation, ...]:
    """Validate one circuit, which ``has_values`` allows parameters, or a list of bound ones."""
    if not isinstance(circuits, list | tuple):
        return (
            Preparation.from_circuit(
                circuits, qubits, postselect=postselect, allow_parameters=has_values
            ),
        )
    if not circuits:
        raise DataError("circuits must hold at least one circuit, got none")
    qubits = list(qubits) if qubits is not None and np.iterable(qubits) else qubits
    preparations = tuple(
        Preparation.from_circuit(circuit, qubits, postselect=postselect) for circuit in circuits
    )
    sizes = [(item.circuit.num_qubits, len(item.qubits)) for item in preparations]
    for index, (width, n) in enumerate(sizes):
        if (width, n) != sizes[0]:
            raise DataError(
                f"the circuits of a sweep must have the same qubits, but circuit 0 measures "
                f"{sizes[0][1]} of {sizes[0][0]}, and circuit {index} measures {n} of {width}"
            )
    return preparations


def resolve_parameter_values(
    values: ParameterValues, names: Sequence[str], point_count: int | None
) -> tuple[tuple[str, ...], NDArray[np.float64]]:
    """Return the parameters' names and ``[point, parameter]``.

    Args:
        values: The user's ``parameter_values``.
        names: The parameters of the circuit, in Qiskit's order.
        point_count: The length of a list of bound circuits, which ``values`` then only label; None
            for one circuit.

    Raises:
        DataError: If ``values`` do not match the parameters or the circuits.
    """
    if point_count is None and not names:
        raise DataError(
            "parameter_values were given, but the circuit has no parameters; list the circuits"
        )
    if isinstance(values, Mapping):
        columns = _split_columns(values)
        if names and set(columns) != set(names):
            raise DataError(
                f"parameter_values must have the keys {list(names)}, got {list(columns)}"
            )
        names = names or list(columns)
        array = _convert_to_array([columns[name] for name in names]).T
    else:
        array = _convert_to_array(values)
    if array.ndim == 1 and len(names) <= 1:
        array = array[:, None]
    if not names and array.ndim == 2:
        width = array.shape[1]
        names = [f"parameter {index}" for index in range(width)] if width > 1 else ["parameter"]
    if not array.size or array.shape != (point_count or len(array), len(names)):
        raise DataError(
            f"parameter_values must have shape ({point_count or 'points'}, {len(names) or 1}), "
            f"with a row for each point and a column for each of {list(names)}, got {array.shape}"
        )
    return tuple(names), array


def _split_columns(
    values: Mapping[Parameter | ParameterVector | str, ArrayLike],
) -> dict[str, ArrayLike]:
    columns: dict[str, ArrayLike] = {}
    for key, column in values.items():
        if isinstance(key, ParameterVector):
            array = np.atleast_2d(_convert_to_array(column)).T
            columns.update((f"{key.name}[{index}]", row) for index, row in enumerate(array))
        else:
            columns[str(getattr(key, "name", key))] = column
    return columns


def _convert_to_array(values: object) -> NDArray[np.float64]:
    try:
        array = np.atleast_1d(values).astype(float, casting="same_kind")  # type: ignore[call-overload]
    except (TypeError, ValueError):
        array = np.array([np.nan])
    if not np.isfinite(array).all():
        raise DataError(
            f"parameter_values must be finite real numbers, equally many for each parameter, got "
            f"{values!r:.60}"
        )
    return array
