"""Fitted channels in the form that the tomography analyses of Qiskit Experiments take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.analysis import ProcessReconstruction
from qstkit.errors import DataError


def reject_conditional_indices(*options: object) -> None:
    """Raise a `DataError` if any of the options conditions on prepared or measured qubits."""
    if any(options):
        raise DataError(
            "qstkit's Fitter does not condition a process on conditional_measurement_indices or "
            "conditional_preparation_indices; measure into conditional_circuit_clbits, or set "
            "fitter to 'linear_inversion'"
        )


def describe_process_fit(fit: ProcessReconstruction | None) -> dict[str, Any]:
    """Return the diagnostics of a fit as JSON values."""
    if fit is None:
        return {"notes": ["This outcome never occurred, so its map is zero."]}
    return {
        "solver": fit.solver,
        "rank": fit.rank,
        "converged": fit.converged,
        "goodness": str(fit.goodness),
        "data": fit.data.describe(),
        "notes": list(fit.notes),
    }


def convert_process_fits(
    fits: Sequence[ProcessReconstruction | None],
) -> tuple[list[NDArray[np.complex128]], dict[str, Any]]:
    """Return the Choi matrix under each condition, and the metadata of a fitter."""
    first = next(filter(None, fits))
    components = list(map(describe_process_fit, fits))
    conditions = {"components": components, "conditional_circuit_outcome": [*range(len(fits))]}
    metadata = {
        "fitter": "qstkit",
        "input_dims": (2,) * first.input_count,
        "output_dims": (2,) * first.n,
        **(components[0] if len(fits) == 1 else conditions),
    }
    zero = np.zeros((len(first.factor),) * 2, complex)
    return [zero if fit is None else fit.choi_matrix() for fit in fits], metadata
