"""The readout calibration of a run, in which single qubits may be unreadable."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qstkit.data.calibration import CalibrationCounts
from qstkit.data.readout import Readout
from qstkit.data.readout_models import PerQubitReadoutModel
from qstkit.data.readout_models.base import MIN_CONTRAST
from qstkit.errors import DataError

if TYPE_CHECKING:
    from qstkit.data.counts import Counts

#: The counts of each prepared state, or each qubit's own ``[qubit, observed, prepared]``.
type RunCalibration = CalibrationCounts | NDArray[np.float64]


def create_run_readout(calibration: RunCalibration) -> tuple[Readout, tuple[str, ...]]:
    """Return the readout of a run, which corrects every qubit that can be read, and notes.

    A qubit that reads alike in both prepared states has a singular matrix. It gets the identity,
    so that it does not prevent the correction of the others.

    Raises:
        DataError: If the calibration lacks a prepared value, or is singular for another reason.
    """
    if isinstance(calibration, CalibrationCounts):
        outcomes = calibration.count_qubit_outcomes()
    else:
        outcomes = calibration.astype(float)
    shots = outcomes.sum(axis=1)
    contrasts = np.diff(outcomes[:, 0] / np.where(shots > 0, shots, np.nan), axis=1)[:, 0]
    is_singular = np.abs(contrasts) < MIN_CONTRAST
    notes = tuple(
        f"The readout of qubit {qubit} is not corrected, because prepared 0 and 1 read alike."
        for qubit in np.flatnonzero(is_singular)
    )
    if not isinstance(calibration, CalibrationCounts):
        outcomes[is_singular] = np.eye(2) * shots[is_singular, None]
        return Readout(PerQubitReadoutModel.from_outcome_counts(outcomes)), notes
    if notes:
        prepared, observed = map(
            calibration.unpack_bits, (calibration.prepared, calibration.observed)
        )
        observed = np.where(is_singular, prepared, observed)
        calibration = CalibrationCounts.from_bits(prepared, observed, calibration.counts)
    return Readout.from_counts(calibration), notes


def attach_readout[T: Counts](counts: T, calibration: RunCalibration | None) -> T:
    """Return a run's counts with its calibration or, if that is unusable, with a note instead."""
    readout = None
    try:
        if calibration is None:
            raise DataError("no calibration circuit has been collected")
        readout, notes = create_run_readout(calibration)
    except DataError as error:  # the counts remain valid without a calibration
        notes = (f"The readout is not corrected, because {error}.",)
    origin = replace(counts.origin, notes=counts.origin.notes + notes)
    return replace(counts, readout=readout, origin=origin)
