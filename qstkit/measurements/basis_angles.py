"""The parameters with which a template measures any local bases."""

import numpy as np
from numpy.typing import NDArray

from qstkit.circuits.template import get_basis_angles
from qstkit.data.settings import Settings


def compute_basis_angles(settings: Settings) -> NDArray[np.float64]:
    """Return a template's parameter values, shape (settings, 2n), for letters or unitaries."""
    if settings.codes is not None:
        return get_basis_angles(settings.codes)
    # rz(a) sx rz(b) sx measures along (x, y, z) = (sin b cos a, −sin b sin a, −cos b).
    x, z, y = np.moveaxis(settings.compute_axes(), -1, 0)
    angles = np.stack([np.arctan2(-y, x), np.arctan2(np.hypot(x, y), -z)], axis=-1)
    return angles.reshape(len(settings), -1)
