"""The text of a process's summary, from the plain values of its `to_dict`."""

from qstkit.analysis.run_summary import format_backend_rows, format_run_rows
from qstkit.analysis.summary import format_headline, has_fidelity_headline
from qstkit.data.display import format_count, format_dims
from qstkit.estimation import Estimate
from qstkit.states.channel import ChannelState
from qstkit.storage import Record

_MAX_LISTED_TERMS = 3


def format_qubit_counts(input_count: int, output_count: int) -> str:
    """Return a phrase such as "2 qubits" or "1 to 3 qubits"."""
    return f"{input_count} to " * (input_count != output_count) + format_count(
        output_count, "qubit"
    )


def format_process_headline(values: Record, state: ChannelState) -> str:
    """Return one line on the solver's run, from the ``values`` of `describe_solver_run`."""
    size = f"process on {format_qubit_counts(state.input_count, state.output_count)}"
    headline = format_headline(values, state.dims, state.hyperparameters)
    return headline.replace(format_dims(state.dims), size)


def _format_error(total: Record, terms: list[Record], unit: str) -> str:
    listed = [
        f"{term['pauli']} {term['value']:.4f} ± {term['high'] - term['value']:.4f}{unit}"
        for term in terms[:_MAX_LISTED_TERMS]
    ]
    return f"{Estimate(**total)}" + f"; largest: {', '.join(listed)}" * bool(listed)


def _format_target(values: Record) -> str:
    if (target := values["target"]) is None:
        return "none; give a target to get a fidelity"
    line = target["name"] + f", of Kraus rank {target['rank']}" * (target["rank"] > 1)
    if not has_fidelity_headline(values):
        line += (
            f". The fidelity to it, {Estimate(**values['fidelity'])}, does not show that the "
            "process is unitary; give the intended gate as the target"
        )
    return line


def format_process_rows(values: Record) -> list[tuple[str, str]]:
    """Return the labelled lines of the summary."""
    rows, channel = [], values["state"]["text"]
    if has_fidelity_headline(values):
        rows.append(("Process fidelity", f"{Estimate(**values['fidelity'])} (95% interval)"))
        channel += f", with fidelity {values['fitted_fidelity']:.4f}"
    for key, label, remark in (
        ("raw_fidelity", "Raw fidelity", ", without preparation and readout correction"),
        ("gate_fidelity", "Gate fidelity", ", averaged over pure inputs"),
        ("success_probability", "Success", " for a maximally mixed input"),
        ("unitarity", "Unitarity", ""),
    ):
        rows += [(label, f"{Estimate(**values[key])}{remark}")] if key in values else []
    if "coherent_error" in values:
        coherent = _format_error(values["coherent_error"], values["rotations"], " rad")
        stochastic = _format_error(values["stochastic_error"], values["rates"], "")
        rows += [("Coherent error", coherent), ("Stochastic error", stochastic)]
    rows += [("Target", _format_target(values)), ("Fitted channel", channel)]
    rows += [("Goodness of fit", values["goodness"]["text"]), ("Data", values["data"])]
    sources = (
        values["calibration"] or "none, so preparation and readout errors count as the process's"
    )
    rows += [
        ("Calibration", sources),
        *(row for row in format_run_rows(values) if row[0] != "Readout"),
    ]
    rows += format_backend_rows(values)
    return rows + [("Note", note) for note in values["notes"]]
