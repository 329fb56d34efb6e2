"""Detection of numbers that were rounded to a few decimals."""

import numpy as np
from numpy.typing import NDArray


def find_rounding_step(values: NDArray[np.inexact], max_decimals: int) -> float:
    """Return 10⁻ᵏ for the lowest k from 2 at which ``values`` are rounded, or else 0."""
    for decimals in range(2, max_decimals + 1):
        if abs(values - values.round(decimals)).max() < 10.0 ** -(decimals + 3):
            return 10.0**-decimals
    return 0.0
