"""The choice between a dense factor and a tensor network, where the caller names neither."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from qstkit.likelihoods import ProcessGroup
from qstkit.likelihoods.chain import find_counts_chain
from qstkit.likelihoods.chain_shots import find_uncovered_sites
from qstkit.measurements.designs.crossover import MIN_TENSOR_QUBITS, supports_dense_fit
from qstkit.solvers.base import Solver
from qstkit.solvers.maximum_likelihood import Auto
from qstkit.solvers.tensor_network import TensorNetwork

# Up to this many qubits, a dense fit of local unitaries takes seconds, and assumes no chain.
_MAX_DENSE_UNITARY_QUBITS = 8


def summarize_shots(data: Any) -> tuple[int, float] | None:
    """Return the first key and the shots of counts that may need `TensorNetwork`; else None."""
    is_counts = hasattr(data, "to_shot_table") and not data.on_gpu and data.n >= MIN_TENSOR_QUBITS
    return (int(data.row_keys[0]), float(data.shots.sum())) if is_counts else None


def select_solver(
    data: Any, solver: Solver, summaries: Iterable[tuple[int, float] | None]
) -> Solver:
    """Return `TensorNetwork` in place of ``Auto()`` for counts that need it, or else ``solver``.

    Args:
        data: This process's data: all of them, a part, or None.
        solver: The caller's solver.
        summaries: The result of `summarize_shots` in each process.
    """
    is_counts = summarize_shots(data) is not None
    is_packed = getattr(data, "is_packed", False) and data.n > _MAX_DENSE_UNITARY_QUBITS
    parts = set(filter(None, summaries))  # Copies of one dataset count once.
    if solver != Auto() or not (is_counts or is_packed):
        return solver
    if is_packed:
        return TensorNetwork()
    if supports_dense_fit(data.n, float(sum(shots for _, shots in parts))):
        return solver
    codes = data.settings.to_codes()[:, list(find_counts_chain(data))]
    return solver if find_uncovered_sites(codes, ProcessGroup()) else TensorNetwork()
