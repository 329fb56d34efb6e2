"""The division of shots between settings and the readout calibration."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from qstkit.measurements.designs.variance import FidelityVariance

Z95 = NormalDist().inv_cdf(0.975)
MAX_EXECUTIONS = 1e15
# An interval needs enough settings for their spread, and each needs shots for its passes.
_MIN_SETTINGS, _MIN_SHOTS = 64, 4
_MAX_SETTINGS = 20_000
# Even if no shot shows an error, the interval extends by up to this number over the shots.
_MIN_WIDTH_IN_SHOTS = 10.0
_MIN_CALIBRATION_SHOTS = 1000
# Settings are added until their spread adds at most this fraction to the shot noise.
_SPREAD_FRACTION = 0.05
# The passes of a run together have about this many rows at most, to keep its jobs small.
_MAX_ROWS = 20_000
_MIN_PASSES, _MAX_PASSES = 2, 10


@dataclass(frozen=True)
class Allocation:
    """The size of a run.

    Attributes:
        setting_count: The rows of the design.
        shots: The shots of each row.
        passes: The number of interleaved passes.
        calibration_shots: The shots of all calibration circuits; 0 for none.
        precision: The predicted half-width of the 95% interval.
    """

    setting_count: int
    shots: int
    passes: int
    calibration_shots: int
    precision: float

    @property
    def executions(self) -> int:
        """The total number of shots."""
        return self.setting_count * self.shots + self.calibration_shots


@dataclass(frozen=True)
class Allocator:
    """Finds the allocation with the fewest executions, or with the narrowest interval.

    Attributes:
        variances: The variance in each scenario; an allocation is judged by the worst.
        state_count: The number of calibration states; 0 if the run is not calibrated.
        round_shots: Returns the shots that run if some are requested; twirling rounds them up.
    """

    variances: Sequence[FidelityVariance]
    state_count: int
    round_shots: Callable[[int], int] = int

    def allocate_executions(self, executions: float) -> Allocation:
        """Return the best allocation of about ``executions`` shots, and at least the smallest."""
        between, within, calibration = np.max(
            [(v.between, v.within, v.calibration) for v in self.variances], axis=0
        )
        ratio = math.sqrt(calibration / max(within, 1e-12)) if self.state_count else 0.0
        calibration_shots = max(executions * ratio / (1 + ratio), _MIN_CALIBRATION_SHOTS)
        total = executions - calibration_shots * bool(self.state_count)
        needed = between * total / max(within, 1e-12) / _SPREAD_FRACTION
        needed = min(needed, 4 * max(v.exhaustive_count for v in self.variances), _MAX_SETTINGS)
        # The calibration states share the rows' shot count, and each must run at least once.
        needed = max(needed, min(self.state_count * total / calibration_shots, _MAX_SETTINGS))
        setting_count = max(min(needed, total / _MIN_SHOTS), _MIN_SETTINGS)
        shots = max(total / setting_count, _MIN_SHOTS)
        passes = int(min(np.clip(_MAX_ROWS / setting_count, _MIN_PASSES, _MAX_PASSES), shots))
        shots = self.round_shots(passes * int(shots / passes))
        rows = max(int(total / shots), _MIN_SETTINGS)
        if self.state_count:
            circuit_count = max(calibration_shots / shots, self.state_count / passes)
            calibration_shots = 2 * math.ceil(circuit_count / 2) * shots
        calibration_shots = int(calibration_shots) * bool(self.state_count)
        variance = max(v.compute_variance(rows, shots, calibration_shots) for v in self.variances)
        precision = max(Z95 * math.sqrt(variance), _MIN_WIDTH_IN_SHOTS / (rows * shots))
        return Allocation(rows, shots, passes, calibration_shots, precision)

    def allocate_precision(self, precision: float) -> Allocation:
        """Return the smallest allocation that reaches ``precision``, or else the largest."""
        low, high = 1.0, MAX_EXECUTIONS
        for _ in range(24):
            middle = math.sqrt(low * high)
            is_enough = self.allocate_executions(middle).precision <= precision
            low, high = (low, middle) if is_enough else (middle, high)
        return self.allocate_executions(high)

    def allocate_budget(self, max_executions: float) -> Allocation:
        """Return the best allocation within ``max_executions``, or else the smallest."""
        executions = min(max_executions, MAX_EXECUTIONS)
        while True:
            allocation = self.allocate_executions(executions)
            if allocation.executions <= max_executions or executions < 1:
                return allocation
            executions *= 0.995
