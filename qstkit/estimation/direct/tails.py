"""The part of a target that uniformly random Pauli settings measure too rarely for a variance."""

from dataclasses import replace

import numpy as np

from qstkit.data.settings import Settings
from qstkit.estimation.estimate import Estimate
from qstkit.measurements.designs.matrix_product import draw_rows
from qstkit.states import TensorNetworkState
from qstkit.states.shadow_scores import create_shadow_scorer

_PROBE_COUNT = 128
# Settings are rare if one draw of them holds more than this fraction of the target's mean score.
_RARE_FRACTION = 1 / 3


def widen_for_rare_settings(
    estimate: Estimate, target: TensorNetworkState, draw_count: int
) -> Estimate:
    """Return a shadow fidelity from ``draw_count`` settings, allowing for those that it may lack.

    The X and Y settings of a GHZ state hold half of its weight, yet are a fraction (2/3)ⁿ of all.
    A sample without them has a small spread, so their weight comes from the target instead.
    """
    scorer = create_shadow_scorer(target, _PROBE_COUNT, 0)
    if scorer is None or 3.0 ** min(target.n, 64) / 2 < _RARE_FRACTION * draw_count:
        return estimate
    probes = Settings(draw_rows(target, _PROBE_COUNT, np.random.default_rng(0))[0])
    weight = float(np.mean(scorer.compute_ideal_means(probes) > _RARE_FRACTION * draw_count))
    # Some of the rare settings are usually drawn, unless nearly all of the weight is rare.
    weight, value = weight * (1 + weight) / 2, min(max(estimate.value, 0.0), 1.0)
    low = estimate.value - float(np.hypot(estimate.value - estimate.low, value * weight))
    high = estimate.value + float(np.hypot(estimate.high - estimate.value, (1 - value) * weight))
    return replace(estimate, low=low, high=high)
