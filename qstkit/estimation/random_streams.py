"""Random streams that repeat for the same data, and are independent for different data."""

import zlib

import numpy as np
from numpy.typing import NDArray

_DIGEST_DECIMALS = 6


def create_data_rng(values: NDArray[np.float64], stream: int = 0) -> np.random.Generator:
    """Return a generator whose seed is a digest of ``values``.

    With one fixed seed, similar datasets would get the same draws, so that the error of a variance
    from a few draws would not average out over runs.
    """
    digest = zlib.crc32((values.round(_DIGEST_DECIMALS) + 0.0).tobytes())  # −0.0 becomes 0.0
    return np.random.default_rng([digest, stream])
