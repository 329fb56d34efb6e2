"""Settings for direct fidelity estimation, and the variance that they give."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.circuits.compact_targets import convert_to_compact_state
from qstkit.circuits.targets import Target
from qstkit.data.design import Design, PauliSample
from qstkit.errors import DataError
from qstkit.measurements.designs import matrix_product, stabilizer
from qstkit.measurements.designs.variance import FidelityVariance
from qstkit.states import StabilizerState, TensorNetworkState
from qstkit.validation import Seed, require_memory, validate_integer, validate_number


def design_fidelity_settings(
    target: Target,
    setting_count: int,
    seed: Seed = None,
    *,
    qubits: Iterable[int] | None = None,
    readout_errors: ArrayLike = 0.0,
) -> Design:
    """Return settings from which `qstkit.estimate_fidelity` needs no fit, at any size.

    Each row measures a Pauli drawn with probability ``⟨P⟩²/d``, so many rows of few shots are best.
    If one setting measures a large part of a stabilizer target, as Z…Z does for a GHZ state, it is
    repeated in proportion. Measure every row with the same number of shots.

    Args:
        target: A pure state: a circuit, a Qiskit state, a vector or a fit's state. A Clifford
            circuit or a matrix product state is never made dense.
        setting_count: The number of rows, at least 2. Rows may repeat.
        seed: An integer or a NumPy generator.
        qubits: The qubits of a circuit that hold the state; by default all.
        readout_errors: The mean error rate of each qubit, or one for all. It shifts rows to the
            Paulis that the readout correction amplifies most.

    Returns:
        The design, which the counts then carry.

    Raises:
        DataError: If ``target`` is invalid or mixed, or an argument is out of range.
    """
    problem = _FidelityProblem.from_arguments(target, qubits, readout_errors)
    state, rng = problem.state, np.random.default_rng(seed)
    count = validate_integer("setting_count", setting_count, 2)
    require_memory(40 * count * state.n, f"{count:,} settings", "reduce setting_count")
    if isinstance(state, StabilizerState):
        drawn = stabilizer.StabilizerStrata(state, problem.errors).draw_rows(count, rng)
    else:
        drawn = matrix_product.draw_rows(state, count, rng)
    rows, paulis, strata, weights = drawn
    record = {"kind": state.kind, **state.to_record()}
    sample = PauliSample(paulis, state.compute_code_expectations(paulis), strata, weights, record)
    return Design(rows, purpose="fidelity", sample=sample)


def predict_fidelity_variance(
    target: Target,
    readout_errors: ArrayLike = 0.0,
    fidelity: float = 0.8,
    *,
    qubits: Iterable[int] | None = None,
) -> FidelityVariance:
    """Predict the variance of the fidelity from `design_fidelity_settings`, before measuring.

    Args:
        target: As for `design_fidelity_settings`.
        readout_errors: The mean error rate of each qubit, or one for all.
        fidelity: The expected fidelity.
        qubits: The qubits of a circuit that hold the state; by default all.

    Returns:
        The terms of the variance.

    Raises:
        DataError: If ``target`` is invalid or mixed, or an argument is out of range.
    """
    problem = _FidelityProblem.from_arguments(target, qubits, readout_errors)
    fidelity = validate_number("fidelity", fidelity, "positive fraction")
    if isinstance(problem.state, StabilizerState):
        return stabilizer.StabilizerStrata(problem.state, problem.errors).predict_variance(fidelity)
    return matrix_product.predict_variance(problem.state, problem.errors, fidelity)


@dataclass(frozen=True)
class _FidelityProblem:
    state: StabilizerState | TensorNetworkState
    errors: NDArray[np.float64]

    @classmethod
    def from_arguments(
        cls, target: Target, qubits: Iterable[int] | None, readout_errors: ArrayLike
    ) -> _FidelityProblem:
        state = convert_to_compact_state(target, None, qubits)
        purity = state.compute_purity()
        if not isinstance(state, StabilizerState | TensorNetworkState) or purity < 1 - 1e-9:
            raise DataError(
                f"direct fidelity estimation needs a pure target, got one of purity {purity:.4g}"
            )
        errors = np.asarray(readout_errors, float)
        if errors.shape not in ((), (state.n,)) or not ((errors >= 0) & (errors < 0.5)).all():
            raise DataError(
                f"readout_errors must be 1 or {state.n} rates of at least 0 and below 0.5, got "
                f"{readout_errors!r:.60}"
            )
        return cls(state, np.broadcast_to(errors, state.n))
