"""The values and the summary lines of a `DirectResult`."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from qstkit.analysis.direct.estimator import DirectEstimator, resolve_compact_target
from qstkit.analysis.direct.parity_scan import find_parity_scan
from qstkit.analysis.run_summary import (
    describe_readout_effects,
    describe_run,
    format_backend_rows,
    format_run_rows,
)
from qstkit.analysis.target_description import TargetDescription, describe_target
from qstkit.analysis.values import replace_nan
from qstkit.circuits.targets import Target
from qstkit.data import Dataset
from qstkit.errors import DataError, UnderdeterminedError
from qstkit.estimation.direct.entanglement import EntanglementVerdict, has_witness
from qstkit.estimation.direct.parity_scan import GhzState
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.readout_effects import ReadoutEffects, compute_readout_effects
from qstkit.states import StabilizerState, TensorNetworkState
from qstkit.storage import Record
from qstkit.validation import validate_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A target's largest amplitudes are named up to this size.
_MAX_DESCRIBED_QUBITS = 12
PLOT_CAPTIONS = {
    "parity": "The parity in each equatorial setting, with its 95% interval.",
    "stabilizers": "The target's stabilizer generators that were measured, with 95% intervals.",
    "fidelity": "The fidelity with its 95% interval, or its bounds.",
}


def has_default_target(data: Dataset) -> bool:
    """Return whether ``data`` carry a circuit or a fidelity design."""
    counts = data.get_source_counts()
    return data.origin.qpy is not None or bool(counts and counts.design and counts.design.sample)


class Comparison:
    """The estimates of the data of an ``estimator`` for one ``target``, each computed on demand."""

    def __init__(self, estimator: DirectEstimator, target: Target | None) -> None:
        self._estimator, self._data, self._target = estimator, estimator.data, target
        self._state = resolve_compact_target(self._data, target)
        self.key = pickle.dumps((target is None, self._state.to_record()))

    @cached_property
    def _fidelity_and_method(self) -> tuple[Estimate, str]:
        return self._estimator.estimate_fidelity(self._state)

    @property
    def fidelity(self) -> Estimate:
        """The fidelity, or its bounds."""
        return self._fidelity_and_method[0]

    @cached_property
    def _readout_effects(self) -> ReadoutEffects | None:
        def estimate_variant(data: Dataset) -> Estimate:
            return DirectEstimator(data).estimate_fidelity(self._state)[0]

        try:
            return compute_readout_effects(self._data, estimate_variant)
        except UnderdeterminedError:  # the raw data bound nothing
            return None

    def list_fidelities(self) -> dict[str, Estimate]:
        """Return the fidelity and, with a calibration, the raw one."""
        effects = self._readout_effects
        return {"fidelity": self.fidelity} | (
            {"raw fidelity": effects.raw_fidelity} if effects else {}
        )

    def _describe_target(self) -> TargetDescription:
        is_default, state = self._target is None, self._state
        target = self._data.circuit if is_default else self._target
        if is_default and target is not None and not self._is_circuit_state(target):
            target = None
        is_small = len(state.dims) <= _MAX_DESCRIBED_QUBITS
        factor = state.to_low_rank().factor if is_small else np.ones((2, 1), complex)
        description = describe_target(target, factor, self._data.origin.qubits, is_default)
        if not is_small and not hasattr(target, "count_ops"):
            description["name"] = state.describe()["text"]
        if target is None:
            name = description["name"].removeprefix("the given state ")
            description["name"] = f"that of the design, {name}"
        return description

    def _is_circuit_state(self, circuit: Target) -> bool:
        """Return whether the default target, which may be a design's, is that of ``circuit``."""
        counts = self._data.get_source_counts()
        if not (counts and counts.design and (sample := counts.design.sample)):
            return True
        try:
            state = resolve_compact_target(self._data, circuit)
        except DataError:
            return False
        if not isinstance(state, StabilizerState | TensorNetworkState):
            return False
        rows = slice(None, None, 1 + len(sample.values) // 64)
        return np.allclose(
            state.compute_code_expectations(sample.paulis[rows]), sample.values[rows]
        )

    def collect_values(self) -> Record:
        """Return the target, the fidelities and the verdict on entanglement as JSON values."""
        fidelity, method = self._fidelity_and_method
        values: Record = {"target": self._describe_target(), "fidelity": asdict(fidelity)}
        values |= {
            "method": method,
            "entanglement": None,
            **describe_readout_effects(self._readout_effects),
        }
        if has_witness(self._state):
            verdict = EntanglementVerdict.from_fidelity(fidelity)
            numbers = {key: getattr(verdict, key) for key in ("genuine", "significance", "p_value")}
            values["entanglement"] = {**numbers, "text": str(verdict)}
        return values

    @cached_property
    def plots(self) -> dict[str, Callable[[Figure], None]]:
        """The function that draws each kind of plot that applies."""
        from qstkit.analysis.plots import direct

        state, means, counts = self._state, self._estimator.means, self._data.get_source_counts()
        plots: dict[str, Callable[[Figure], None]] = {}
        if counts and counts.to_shot_table().codes is None and not counts.is_randomized:
            if scan := find_parity_scan(self._estimator, GhzState.from_state(state)):
                plots["parity"] = lambda figure: direct.draw_parity_scan(figure, scan)
        if isinstance(state, StabilizerState) and means is not None:
            sums = map(means.estimate_sum, state.generators[:, None], state.signs[:, None])
            generators = [item.to_estimate() if item.shots.all() else None for item in sums]
            if any(generators):
                plots["stabilizers"] = lambda figure: direct.draw_stabilizers(figure, generators)
        plots["fidelity"] = lambda figure: direct.draw_fidelity(figure, self.list_fidelities())
        return plots

    def select_plot(self, kind: str | None) -> Callable[[Figure], None]:
        """Return the function that draws ``kind``, by default the first of `plots`."""
        kind = next(iter(self.plots)) if kind is None else kind
        validate_choice("kind", kind, self.plots)
        return self.plots[kind]


def collect_results(data: Dataset, comparison: Comparison | None, notes: Sequence[str]) -> Record:
    """Return the values of `DirectResult.to_dict`."""
    counts = data.get_source_counts()
    values = {
        "qubits": data.n,
        "solver": None,
        **(comparison.collect_values() if comparison else {"target": None}),
        "design": counts and counts.design and counts.design.purpose,
        "randomized": counts and counts.is_randomized,
        **describe_run(data),
        "notes": list(notes),
    }
    return replace_nan(values)


def restore_estimate(values: Record) -> Estimate:
    """Return the estimate of an entry of `collect_results`."""
    estimate = Estimate(**values)
    return estimate if estimate.determined else replace(estimate, value=math.nan)


def format_rows(values: Record) -> list[tuple[str, str]]:
    """Return the labelled lines of the summary, from the values of `collect_results`."""
    rows = [("Target", "none; give a target to get a fidelity")]
    if values["target"] is not None:
        fidelity = restore_estimate(values["fidelity"])
        remark = "95% interval" if fidelity.determined else "bounds, with their shot noise"
        rows = [("Fidelity", f"{fidelity} ({remark})")]
        if "raw_fidelity" in values:
            raw = restore_estimate(values["raw_fidelity"])
            rows.append(("Raw fidelity", f"{raw}, without readout correction"))
        if values["entanglement"]:
            rows.append(("Entanglement", values["entanglement"]["text"]))
        rows += [("Target", values["target"]["name"]), ("Method", values["method"])]
    rows.append(("Data", values["data"] + "; randomized" * bool(values["randomized"])))
    bound = values.get("preparation_error")
    rows += format_run_rows(
        values | {"preparation_error": bound and bound["fidelity"] is not None and bound}
    )
    rows += format_backend_rows(values)
    return rows + [("Note", note) for note in values["notes"]]
