"""Observables as sums of Paulis on any number of qubits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from qstkit.data.settings import parse_codes
from qstkit.errors import DataError

if TYPE_CHECKING:
    from qiskit.quantum_info import Pauli, SparsePauliOp

#: A label, a dict of coefficients by label, or one of Qiskit's Pauli operators.
type ObservableLike = str | Mapping[str, float] | Pauli | SparsePauliOp


def list_observables(
    observables: ObservableLike | Iterable[ObservableLike],
) -> list[ObservableLike]:
    """Return several observables as a list; a single one becomes a list of one."""
    is_single = isinstance(observables, str | Mapping) or not np.iterable(observables)
    is_single |= getattr(observables, "ndim", 0) == 2  # a matrix
    if is_single or hasattr(observables, "to_list") or hasattr(observables, "to_label"):
        return [cast("ObservableLike", observables)]
    return list(observables)


def _list_terms(observable: ObservableLike) -> Iterable[tuple[str, complex]]:
    if isinstance(observable, str):
        return [(observable.lstrip("+-"), -1.0 if observable.startswith("-") else 1.0)]
    if isinstance(observable, Mapping):
        return observable.items()
    if hasattr(observable, "to_list") and hasattr(observable, "simplify"):
        return observable.simplify(atol=0, rtol=0).to_list()
    if hasattr(observable, "to_label"):
        return _list_terms(observable.to_label())
    raise DataError(
        f"an observable must be a Pauli label, a dict of coefficients by label, a Pauli, "
        f"a SparsePauliOp or a matrix (for dense fits), got {type(observable).__name__}"
    )


@dataclass(frozen=True, eq=False)
class PauliTerms:
    """The T terms of K observables.

    Attributes:
        codes: ``[term, qubit]``: 0 for I, 1 for X, 2 for Z and 3 for Y.
        coefficients: Shape (T,).
        starts: Shape (K + 1,); observable k has the terms ``starts[k]:starts[k + 1]``.
    """

    codes: NDArray[np.uint8]
    coefficients: NDArray[np.float64]
    starts: NDArray[np.int64]

    @classmethod
    def from_observables(cls, observables: list[ObservableLike], n: int | None) -> PauliTerms:
        """Parse observables on ``n`` qubits, or raise a `DataError`."""
        terms: list[tuple[str, complex]] = []
        starts = [0]
        for observable in observables:
            terms += _list_terms(observable)
            if len(terms) == starts[-1]:
                raise DataError("there must be at least one Pauli, got none")
            starts.append(len(terms))
        codes = parse_codes([label for label, _ in terms])
        if n not in (None, codes.shape[1]):
            raise DataError(
                f"Pauli {terms[0][0]!r} has {codes.shape[1]} letters, but there are {n} qubits"
            )
        values = np.array([coefficient for _, coefficient in terms], complex)
        limit = 1e-12 * np.abs(values).max()
        if not (np.isfinite(values) & (np.abs(values.imag) <= limit)).all():
            raise DataError("an observable must have finite, real coefficients")
        return cls(codes, values.real, np.array(starts))
