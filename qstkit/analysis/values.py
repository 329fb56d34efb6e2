"""The results of a fit as plain JSON values, from which all text and HTML are written."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import TYPE_CHECKING

from qstkit.analysis.run_summary import describe_readout_effects, describe_run
from qstkit.analysis.summary import has_fidelity_headline
from qstkit.circuits.targets import Target
from qstkit.errors import DataError
from qstkit.estimation.readout_effects import estimate_readout_effects
from qstkit.states import StateModel
from qstkit.storage import Record

if TYPE_CHECKING:
    from qstkit.analysis.result import FitResult


def describe_solver_run(fit: FitResult) -> Record:
    """Return the values that need no estimate."""
    return {
        "solver": fit.solver,
        "converged": fit.converged,
        "iterations": fit.iterations,
        "seconds": fit.seconds,
        "seed": fit.seed,
        **({"measurements_per_rank": counts} if (counts := fit.measurements_per_rank) else {}),
    }


def collect_results(fit: FitResult, target: Target | None) -> Record:
    """Return the values of `FitResult.to_dict`."""
    notes = list(fit.notes)
    comparison: Record = {"target": None}
    if target is not None:
        comparison = _compare_with_target(fit, target, fit.resolve_target(target), False)
    elif fit._data.origin.qpy is not None:
        try:
            circuit = fit._data.circuit
            resolved = fit.resolve_target(circuit)
        except (ImportError, DataError) as error:
            notes.append(f"The circuit that the data carry cannot serve as the target: {error}.")
        else:
            comparison = _compare_with_target(fit, circuit, resolved, True)
    if not fit.converged:
        notes.append("The fit stopped before it converged; raise max_iterations.")
    if not fit.physical:
        dense = fit.state.to_low_rank()
        notes.append(
            f"The fit is unphysical: its lowest eigenvalue is {dense.floor / dense.d:.3g}."
        )
    goodness = {**asdict(fit.goodness), "text": str(fit.goodness)}
    if goodness["noise"] == math.inf:
        goodness["noise"] = None
    state, nuisance = fit.state.describe(), fit._estimator.estimate_nuisance_parameters()
    return {
        "qubits": fit.n,
        "rank": None,
        "floor": None,
        "state": {"kind": fit.state.kind, "dims": list(fit.dims), "text": state.pop("text")},
        **state,
        "physical": fit.physical,
        **describe_solver_run(fit),
        **comparison,
        "goodness": goodness,
        **{name: list(map(asdict, estimates)) for name, estimates in nuisance.items()},
        **describe_run(fit._data),
        "notes": notes,
    }


def _compare_with_target(
    fit: FitResult, target: Target, resolved: StateModel, is_default: bool
) -> Record:
    """Return the target's description and fidelities, and the purity where that is the headline."""
    fidelity = fit._estimate_fidelity(resolved)
    values: Record = {
        "target": fit._describe_target(target, resolved, is_default),
        "fidelity": asdict(fidelity),
        "fitted_fidelity": fit._compute_fitted_fidelity(resolved),
    }
    if has_fidelity_headline(values):
        effects = estimate_readout_effects(fit._estimator, fit._data, resolved)
        budget = fit._estimate_error_budget(resolved, fidelity) if fidelity.high < 1 else None
        values["error_budget"] = budget and asdict(budget)
        return values | describe_readout_effects(effects)
    return values | {"purity": asdict(fit.purity())}


def replace_nan(values: Record) -> Record:
    """Return nested values with None for NaN, which JSON lacks."""
    cleaned = {k: replace_nan(v) if isinstance(v, dict) else v for k, v in values.items()}
    return {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in cleaned.items()}
