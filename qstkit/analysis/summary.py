"""The text of a summary, from the plain values of `qstkit.analysis.values`."""

from collections.abc import Mapping

from qstkit.analysis.budget_summary import format_budget_rows
from qstkit.analysis.run_summary import format_backend_rows, format_run_rows
from qstkit.data.display import format_count, format_dims
from qstkit.estimation import Estimate
from qstkit.storage import Record


def format_headline(
    values: Record, dims: tuple[int, ...], hyperparameters: Mapping[str, int]
) -> str:
    """Return one line on the solver's run, from the ``values`` of `describe_solver_run`."""
    size = [format_dims(dims), *(f"{k} {v}" for k, v in hyperparameters.items())]
    status = "converged" if values["converged"] else "NOT CONVERGED"
    steps = f"{status} after {format_count(values['iterations'], 'iteration')}, "
    timing = f"{steps * bool(values['iterations'])}{values['seconds']:.2g} s"
    return f"{values['solver']} | {', '.join(size)} | {timing}"


def has_fidelity_headline(values: Record) -> bool:
    """Return whether the fidelity in the ``values`` of `FitResult.to_dict` is the headline figure.

    A circuit that lacks its feed-forward corrections has a mixed output and matches it exactly, so
    the fidelity to a mixed default target does not show that the intended state was prepared.
    """
    target = values["target"]
    return target is not None and not (target["default"] and target["rank"] > 1)


def _format_estimate(values: Record) -> str:
    estimate = Estimate(**values)
    line = f"{estimate} (95% interval)"
    if estimate.modelled:
        line += (
            f"; {estimate.modelled:.0%} of it lies in Paulis that were not measured and "
            "rests on the fitted model"
        )
    return line


def _format_target(values: Record) -> str:
    if (target := values["target"]) is None:
        return "none; give a target to get a fidelity"
    if target["rank"] == 1:
        return target["name"]
    line = f"{target['name']}, a mixed state of rank {target['rank']}"
    line += f" and purity {target['purity']:.4f}"
    if not has_fidelity_headline(values):
        line += (
            f". The fidelity to it, {Estimate(**values['fidelity'])}, does not show that a pure "
            "state was prepared; give the intended state as the target"
        )
    return line


def format_rows(values: Record) -> list[tuple[str, str]]:
    """Return the labelled lines of the summary, from the values of `FitResult.to_dict`."""
    lines, state = [], values["state"]["text"]
    if has_fidelity_headline(values):
        lines.append(("Fidelity", _format_estimate(values["fidelity"])))
        if "raw_fidelity" in values:
            raw = Estimate(**values["raw_fidelity"])
            lines.append(("Raw fidelity", f"{raw}, without readout correction"))
        lines += format_budget_rows(values)
        state += f", with fidelity {values['fitted_fidelity']:.4f}"
    elif "purity" in values:
        lines.append(("Purity", _format_estimate(values["purity"])))
    lines.append(("Target", _format_target(values)))
    lines += [("Fitted state", state), ("Goodness of fit", values["goodness"]["text"])]
    lines.append(("Data", values["data"]))
    dims = values["state"]["dims"] if "efficiency_ratios" in values else ()
    detectors = [(index, outcome) for index, size in enumerate(dims) for outcome in range(1, size)]
    for (index, outcome), ratio in zip(detectors, values.get("efficiency_ratios", ()), strict=True):
        name = f"{'qubit' if dims[index] == 2 else 'subsystem'} {index}, outcome {outcome} over 0"
        lines.append(("Efficiency", f"{name}: {Estimate(**ratio):.3f}"))
    lines += format_run_rows(values)
    lines += format_backend_rows(values)
    return lines + [("Note", note) for note in values["notes"]]
