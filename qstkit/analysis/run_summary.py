"""The summary's values and lines on readout correction, drift and the Sampler's options."""

from __future__ import annotations

import json
from dataclasses import asdict

from qstkit.data import Dataset
from qstkit.estimation.readout_effects import ReadoutEffects
from qstkit.storage import Record


def describe_run(data: Dataset) -> Record:
    """Return the data's size, readout model, drift test and provenance as plain JSON values."""
    counts = data.get_source_counts()
    model = counts.readout.model if counts and counts.readout else None
    drift = counts.passes.drift if counts and counts.passes else None
    origin = data.origin
    return {
        "data": data.describe(),
        "readout_corrected": model is not None,
        "readout_model": model and {"name": model.name, "text": model.describe()},
        "drift": drift and {**asdict(drift), "detected": drift.detected},
        **({"acceptance_rate": counts.acceptance_rate} if counts and counts.classical_bits else {}),
        "sampler_options": origin.sampler_options,
        "backend": origin.backend,
        "physical_qubits": origin.physical_qubits and list(origin.physical_qubits),
    }


def describe_readout_effects(effects: ReadoutEffects | None) -> Record:
    """Return the raw fidelity and the bound from preparation error as plain JSON values."""
    if effects is None:
        return {}
    return {
        "raw_fidelity": asdict(effects.raw_fidelity),
        "preparation_error": {
            "maximum": effects.preparation_error,
            "fidelity": effects.preparation_fidelity,
        },
    }


def format_run_rows(values: Record) -> list[tuple[str, str]]:
    """Return the labelled lines for the values of `describe_run` and `describe_readout_effects`."""
    model, drift = values["readout_model"], values["drift"]
    rows = [("Readout", f"corrected, by the {model['text']}" if model else "not corrected")]
    if bound := values.get("preparation_error"):
        line = (
            f"up to {bound['maximum']:.2%} per qubit of the calibrated error could be preparation "
            f"error; the fidelity would then fall to {bound['fidelity']:.4f}"
        )
        rows.append(("Preparation", line))
    if drift:
        p_value = "p < 0.001" if drift["p_value"] < 0.001 else f"p = {drift['p_value']:.2g}"
        line = f"between {drift['pass_count']} passes ({p_value})"
        if drift["detected"]:
            line += "; estimates describe the run's mean state, and include the passes' spread"
        rows.append(("Drift", f"{'detected' if drift['detected'] else 'none detected'} {line}"))
    if values["sampler_options"]:
        rows.append(("Sampler", format_sampler_options(values["sampler_options"])))
    return rows


def format_sampler_options(options: Record) -> str:
    """Return options as ``twirling.enable_gates=true, …``, or "defaults" if there are none."""

    def list_items(prefix: str, value: object) -> list[str]:
        if not isinstance(value, dict):
            return [f"{prefix[1:]}={json.dumps(value)}"]
        return [text for key, item in value.items() for text in list_items(f"{prefix}.{key}", item)]

    return ", ".join(list_items("", options)) or "defaults"


def format_backend_rows(values: Record) -> list[tuple[str, str]]:
    """Return the line on the backend and its qubits, if `describe_run` names one."""
    backend, physical = values["backend"], values["physical_qubits"]
    return [("Backend", backend + (f", qubits {physical}" if physical else ""))] if backend else []
