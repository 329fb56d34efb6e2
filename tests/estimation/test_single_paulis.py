"""The batched estimates of single Paulis, against the general estimator of their sums."""

from dataclasses import astuple

import numpy as np
import pytest

from qstkit import Counts
from qstkit.estimation.direct.counts import CountsPauliMeans
from qstkit.estimation.direct.means import clip_interval
from qstkit.measurements import Readout
from tests.support.shots import draw_labels


@pytest.mark.parametrize("n", [5, 70])
@pytest.mark.parametrize(("pass_count", "calibration_shots"), [(1, 500), (1, None), (6, 500)])
def test_batched_estimates_equal_general_ones(n, pass_count, calibration_shots):
    rng = np.random.default_rng(n)
    labels = draw_labels(n, 40, rng) * 9
    parts = [
        Counts.from_shots(labels, rng.random((len(labels), n)) < 0.05 + 0.06 * index)
        for index in range(pass_count)
    ]
    a, b = rng.uniform(0, 0.06, (2, n))
    matrices = np.array([[1 - a, b], [a, 1 - b]]).transpose(2, 0, 1)
    counts = Counts.from_passes(parts) if pass_count > 1 else parts[0]
    means = CountsPauliMeans(
        counts.with_readout(Readout.from_matrices(matrices, calibration_shots))
    )
    paulis = means.table.codes[:12] * (rng.random((12, n)) < np.linspace(0, 1, 12)[:, None] ** 3)
    paulis[:, -1] = means.table.codes[:12, -1]
    coefficients = rng.standard_normal(12)
    for index, actual in enumerate(means.estimate_separately(paulis, coefficients)):
        linear = means.estimate_sum(paulis[[index]], coefficients[[index]])
        expected = clip_interval(linear.to_estimate(), 0.0, abs(coefficients[index]))
        assert astuple(actual) == pytest.approx(astuple(expected), rel=1e-8, abs=1e-12)
        assert index or (linear.drift_scale > 1) == (pass_count > 1)
