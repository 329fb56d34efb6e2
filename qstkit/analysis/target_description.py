"""The description of a target in summaries and reports."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from qstkit.data.display import format_basis_states

_MAX_LISTED_AMPLITUDES = 3
_AMPLITUDE_TOLERANCE = 5e-4


class TargetDescription(TypedDict):
    """The ``target`` entry of `Reconstruction.to_dict`.

    Attributes:
        name: The circuit or state, in words.
        default: Whether it is the circuit stored with the data, and not an argument.
        rank: The rank of its density matrix; 1 for a pure state.
        purity: The trace of its squared density matrix.
    """

    name: str
    default: bool
    rank: int
    purity: float


def describe_target(
    target: Any,
    factor: NDArray[np.complex128],
    qubits: Sequence[int] | None,
    is_default: bool,
    dims: tuple[int, ...] | None = None,
) -> TargetDescription:
    """Describe ``target``, whose state is F F† for the ``factor`` F of shape (d, rank).

    Args:
        target: A circuit, a Qiskit state or an array.
        factor: The state of the measured qubits.
        qubits: The measured qubits of a circuit, or None for all of them.
        is_default: Whether ``target`` is the circuit stored with the data.
        dims: The dimensions of the subsystems; by default qubits.
    """
    rank = factor.shape[1]
    name = name_circuit(target, qubits, is_default) or (
        f"the given state {_format_amplitudes(factor[:, 0], dims)}"
        if rank == 1
        else "the given density matrix"
    )
    purity = 1.0 if rank == 1 else float(np.linalg.norm(factor.conj().T @ factor) ** 2)
    return {"name": name, "default": is_default, "rank": rank, "purity": purity}


def name_circuit(target: Any, qubits: Sequence[int] | None, is_default: bool) -> str | None:
    """Return the name of a ``target`` that is a circuit, and None for any other."""
    if not hasattr(target, "count_ops"):
        return None
    name = f"the noiseless output of {'the measured ' * is_default}circuit {target.name!r}"
    if qubits is not None and max(qubits) < target.num_qubits:
        name += f" on qubits {list(qubits)}"
    return name


def _format_amplitudes(vector: NDArray[np.complex128], dims: tuple[int, ...] | None) -> str:
    """Return the largest terms of ``vector``, with the global phase that makes the first real."""
    magnitudes = np.abs(vector).round(9)
    indices: list[int] = []
    while len(indices) <= _MAX_LISTED_AMPLITUDES and magnitudes.any():
        indices.append(index := int(magnitudes.argmax()))
        magnitudes[index] = 0
    phase, dims = np.sign(vector[indices[0]]), dims or (2,) * (len(vector).bit_length() - 1)
    terms = []
    for index in indices[:_MAX_LISTED_AMPLITUDES]:
        value = vector[index] / phase
        is_real = abs(value.imag) < _AMPLITUDE_TOLERANCE * abs(value)
        coefficient = f"{value.real:.3g}" if is_real else f"({value.real:z.3f}{value.imag:+.3f}i)"
        terms.append(f"{coefficient}|{format_basis_states([index], dims)[0]}>")
    terms += ["..."] * (len(indices) > _MAX_LISTED_AMPLITUDES)
    return " + ".join(terms).replace("+ -", "- ")
