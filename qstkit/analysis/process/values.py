"""The results of a process fit as plain JSON values."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from qstkit.analysis.run_summary import describe_run
from qstkit.analysis.values import describe_solver_run
from qstkit.circuits.channels import ProcessTarget
from qstkit.errors import DataError
from qstkit.estimation import Estimate
from qstkit.states.channel import ChannelState
from qstkit.storage import Record

if TYPE_CHECKING:
    from qstkit.analysis.process.reconstruction import ProcessReconstruction

#: Above this size the summary omits the unitarity and the split, which take longer than the fit.
MAX_SPLIT_QUBITS = 4


def convert_to_gate_fidelity(process_fidelity: Estimate, n: int) -> Estimate:
    """Return the average gate fidelity of a process on ``n`` qubits."""
    return process_fidelity.transform_affine(2**n / (2**n + 1), 1 / (2**n + 1))


def collect_process_results(fit: ProcessReconstruction, target: ProcessTarget | None) -> Record:
    """Return the values of `ProcessReconstruction.to_dict`."""
    data, notes = fit.data, list(fit.notes)
    results: Record = {"target": None}
    if target is not None:
        results = _compare_with_target(fit, target, fit.resolve_target(target), False)
    elif data.origin.qpy is not None:
        try:
            resolved = fit.resolve_target()
        except (ImportError, DataError) as error:
            notes.append(f"The circuit that the data carry cannot serve as the target: {error}.")
        else:
            results = _compare_with_target(fit, data.circuit, resolved, True)
    if max(fit.n, fit.input_count) <= MAX_SPLIT_QUBITS:
        results["unitarity"] = asdict(fit.estimate_unitarity())
    if data.trials is not None and data.has_known_trials:
        results["success_probability"] = asdict(fit.estimate_success_probability())
    if not fit.converged:
        notes.append("The fit stopped before it converged; raise max_iterations.")
    if not fit.physical:
        lowest = fit.floor / len(fit.factor)
        notes.append(f"The fit is unphysical: its Choi state has the eigenvalue {lowest:.3g}.")
    state, readout = fit.state.describe(), data.spam.readout
    drift = data.passes and data.passes.drift
    goodness = str(fit.goodness).replace("no state fits", "no process fits")
    return {
        "qubits": fit.n,
        "input_qubits": fit.input_count,
        "state": {"kind": fit.state.kind, "dims": list(fit.dims), "text": state.pop("text")},
        **state,
        "physical": fit.physical,
        "trace_preserving": data.trials is None,
        **describe_solver_run(fit),
        **results,
        "goodness": {**asdict(fit.goodness), "text": goodness},
        **describe_run(data),
        "readout_corrected": readout is not None,
        "readout_model": readout and {"name": readout.name, "text": readout.describe()},
        "preparation_corrected": data.reference is not None or data.prepared_vectors is not None,
        "calibration": data.spam.describe_sources(),
        "drift": drift and {**asdict(drift), "detected": drift.detected},
        "notes": notes,
    }


def _compare_with_target(
    fit: ProcessReconstruction, target: ProcessTarget, resolved: ChannelState, is_default: bool
) -> Record:
    if isinstance(target, str):
        name = f"the gate {target}"
    elif hasattr(target, "count_ops"):
        name = f"the noiseless {'measured ' * is_default}circuit {target.name!r}"  # type: ignore[union-attr]
    else:
        name = f"the given {'unitary' if resolved.is_unitary else 'channel'}"
    fidelity = fit._estimate_fidelity(resolved)
    results: Record = {
        "target": {
            "name": name,
            "default": is_default,
            "rank": resolved.choi.d if resolved.choi.floor else resolved.rank,
            "purity": resolved.compute_purity(),
        },
        "fidelity": asdict(fidelity),
        "fitted_fidelity": fit._compute_fitted_fidelity(resolved),
    }
    if results["target"]["rank"] > 1:
        return results | {"purity": asdict(fit.purity())}
    if fit.data.spam.describe_sources():
        results["raw_fidelity"] = asdict(fit.estimate_raw_fidelity(resolved))
    if resolved.is_unitary:
        results["gate_fidelity"] = asdict(convert_to_gate_fidelity(fidelity, fit.n))
    if resolved.is_unitary and fit.n <= MAX_SPLIT_QUBITS:
        split = fit.estimate_error_split(resolved)
        results["coherent_error"], results["stochastic_error"] = map(
            asdict, (split.coherent, split.stochastic)
        )
        results["rotations"], results["rates"] = (
            [{"pauli": label, **asdict(estimate)} for label, estimate in terms.items()]
            for terms in split.select_significant_terms()
        )
    return results
