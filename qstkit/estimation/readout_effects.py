"""The dependence of a corrected fidelity on the readout calibration."""

from __future__ import annotations

import pickle
import weakref
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qstkit.data import Dataset, Readout
from qstkit.data.readout_models import PerQubitReadoutModel
from qstkit.estimation.estimate import Estimate
from qstkit.estimation.estimator import Estimator
from qstkit.states import StateModel


@dataclass(frozen=True)
class ReadoutEffects:
    """The fidelity under other assumptions about the calibration.

    Attributes:
        raw_fidelity: The estimate without readout correction.
        preparation_error: The largest probability that a qubit starts in |1⟩ that the calibration
            allows, averaged over the qubits.
        preparation_fidelity: The estimate if every qubit has its largest such probability.
    """

    raw_fidelity: Estimate
    preparation_error: float
    preparation_fidelity: float


# Summaries and reports repeat the same target.
_LAST_RESULT: weakref.WeakKeyDictionary[Estimator, tuple[bytes, ReadoutEffects | None]]
_LAST_RESULT = weakref.WeakKeyDictionary()


def estimate_readout_effects(
    estimator: Estimator, data: Dataset, target: StateModel
) -> ReadoutEffects | None:
    """Return `compute_readout_effects` for the fidelity of a fit to ``target``."""

    def estimate_variant(variant: Dataset) -> Estimate:
        return estimator.with_data(variant).estimate_fidelity(target).clip_to_range(0.0, 1.0)

    counts = data.get_source_counts()
    key = pickle.dumps(target.to_record()) if counts and counts.readout else b""
    if estimator not in _LAST_RESULT or _LAST_RESULT[estimator][0] != key:
        _LAST_RESULT[estimator] = key, compute_readout_effects(data, estimate_variant)
    return _LAST_RESULT[estimator][1]


def compute_readout_effects(
    data: Dataset, estimate_fidelity: Callable[[Dataset], Estimate]
) -> ReadoutEffects | None:
    """Return the effects on ``estimate_fidelity``, or None if ``data`` have no calibration.

    A calibration measures the readout together with the preparation of its own states. A qubit that
    starts in |1⟩ with probability ε adds ε to both of its error rates, so ε can be as large as the
    smaller rate. That error also affects the measured state, and correcting for it raises the
    fidelity above the true one.
    """
    counts = data.get_source_counts()
    if counts is None or counts.readout is None or not counts.readout.model.is_calibrated:
        return None
    matrices = counts.readout.matrices
    errors = (matrices.min(axis=2) / matrices.sum(axis=2)).min(axis=1)[:, None, None]
    preparation = np.where(np.eye(2, dtype=bool), 1 - errors, errors)
    remainder = PerQubitReadoutModel(np.maximum(matrices @ np.linalg.inv(preparation), 0))
    raw, lowest = (
        estimate_fidelity(data.replace_source_counts(counts.with_readout(readout)))
        for readout in (None, Readout(remainder))
    )
    return ReadoutEffects(raw, float(errors.mean()), lowest.value)
