"""Upgrades of saved records from older format versions to the current one."""

from typing import Any

import numpy as np

Record = dict[str, Any]


def migrate_version_1(record: Record) -> Record:
    """Return a record of format version 1, and the records within it, in version 2."""
    record = {
        key: migrate_version_1(value) if isinstance(value, dict) else value
        for key, value in record.items()
    }
    if {"stage", "finished", "factor"} <= record.keys():
        record = _migrate_checkpoint_run(record)
    if (record.get("solver"), record.get("local_steps")) == ("LocalSFGD", "10"):
        del record["local_steps"]  # version 1's default; a checkpoint matches any absent option
    if {"floor", "converged", "history"} <= record.keys():
        record.update(state_kind="low-rank", reference_state=None)
    elif {"settings", "counts", "readout"} <= record.keys():
        readout = record["readout"]
        readout = readout and {**readout, "model": "per-qubit", "calibration": None}
        record.update(readout=readout, passes=None)
    elif {"plan", "harvests"} <= record.keys():
        labels = record["plan"]["labels"]
        harvests = {key: _migrate_job(job, labels) for key, job in record["harvests"].items()}
        record.update(plan=_migrate_plan(record["plan"]), harvests=harvests)
    return record


def _migrate_checkpoint_run(run: Record) -> Record:
    """Store the state as a saved fit does, and rename the stage of the identifiability search."""
    interleaved = np.asarray(run.pop("factor"), float)
    return {
        **run,
        "stage": "identifiability" if run["stage"] == "checking for rivals" else run["stage"],
        "factor_real": interleaved[:, ::2],
        "factor_imag": interleaved[:, 1::2],
        "reference": False,
    }


def _migrate_plan(plan: Record) -> Record:
    """Make each job a segment of a single pass, calibrated by |0…0⟩ and |1…1⟩ in turn.

    The PUBs stay the same, so jobs that were sent before the upgrade can be collected.
    """
    labels, is_calibrated = plan["labels"], plan["parts"][0][1] > 0
    n = len(labels[0])
    return {
        **{key: plan[key] for key in ("shots", "options", "shot_seconds")},
        "manifest": {
            "settings": {"labels": labels},
            "pairs": [[0, row] for row in range(len(labels))],
            "circuit_indices": [0],
            "parameter_names": [],
            "parameter_values": [[]],
            "clbits": [[]],
            "postselect": [],
            "output": {"kind": "counts"},
        },
        "parts": [
            [[[0, rows, [0, 1] * repeats]], shots, executions, 0]
            for rows, repeats, shots, executions in plan["parts"]
        ],
        "calibration_states": [[0] * n, [1] * n] if is_calibrated else [],
        "origins": [plan["origin"]],
        "circuits": [plan["circuits"]],
        "calibration_circuit": plan["circuits"][1],
    }


def _migrate_job(job: Record, labels: list[str]) -> Record:
    """List a job's counts as entries, and its calibration as each qubit's own outcomes."""
    table, row_of = job["counts"]["counts"], {label: row for row, label in enumerate(labels)}
    if isinstance(table, dict):
        index = np.repeat(np.arange(len(table["starts"]) - 1), np.diff(table["starts"]))
        outcomes, values = table["outcomes"], table["values"]
    else:
        index, outcomes = np.nonzero(table)
        values = np.asarray(table)[index, outcomes]
    rows = np.array([row_of[label] for label in job["counts"]["settings"]])[index]
    ones, shots, zeros = np.asarray(job["ones"]), job["calibration_shots"], np.zeros_like(rows)
    return {
        "entries": np.column_stack([rows, zeros, values, outcomes, zeros]),
        "calibration": None,
        "time": job["time"],
        "notes": [],
        "qubit_outcomes": np.stack([shots - ones, ones], axis=1) if shots else None,
    }
