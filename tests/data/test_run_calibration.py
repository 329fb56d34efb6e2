"""A run's calibration when one qubit is unreadable."""

import numpy as np
import pytest

import qstkit
from qstkit.data import CalibrationCounts
from qstkit.data.run_calibration import attach_readout

# Qubits 0 and 1 are misread at different rates, and qubit 2 always reads 0.
MATRICES = np.array([[[0.97, 0.06], [0.03, 0.94]], [[0.9, 0.05], [0.1, 0.95]], [[1, 1], [0, 0]]])
CHANNEL = np.kron(np.kron(MATRICES[2], MATRICES[1]), MATRICES[0])


@pytest.mark.parametrize("keeps_states", [True, False])
def test_unreadable_qubit_leaves_the_others_corrected(keeps_states):
    observed, prepared = np.indices((8, 8)).reshape(2, -1, 1) >> np.arange(3) & 1
    calibration = CalibrationCounts.from_bits(prepared, observed, 1e6 * CHANNEL.ravel())
    raw = qstkit.Counts.from_array(["ZZZ"], [1e6 * CHANNEL[:, [0b000, 0b111]].mean(axis=1)])
    counts = attach_readout(
        raw, calibration if keeps_states else calibration.count_qubit_outcomes()
    )
    assert counts.expectations(["IZZ"]).values[0] == pytest.approx(1, abs=1e-6)
    assert raw.expectations(["IZZ"]).values[0] < 0.8
    assert "qubit 2 is not corrected" in counts.origin.notes[0]
