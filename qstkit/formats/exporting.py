"""Writing a fit for other programs."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np

from qstkit import storage

if TYPE_CHECKING:
    from qstkit.analysis import Reconstruction

SUFFIXES = (*storage.SUFFIXES, ".npy", ".npz")
_DENSE_QUBITS = 10


def export(fit: Reconstruction, path: storage.PathLike) -> None:
    """Write a fit in the format that the suffix names.

    ``.json`` and ``.h5`` store the complete fit, for `qstkit.load`. ``.npy`` stores the density
    matrix. ``.npz`` stores ``factor`` and ``floor``, and up to 10 qubits also ``density_matrix``.
    A process has its ``choi_matrix`` in place of that, up to 5 qubits.

    Args:
        fit: The fit.
        path: The file.

    Raises:
        DataError: If ``path`` has another suffix or cannot be written.
    """
    storage.check_destination(path, SUFFIXES)
    suffix = Path(path).suffix.lower()
    if suffix in storage.SUFFIXES:
        fit.save(path)
        return
    name = "choi_matrix" if hasattr(fit, "choi_matrix") else "density_matrix"
    with storage.replace_atomically(path) as partial:
        if suffix == ".npy":
            with partial.open("wb") as file:
                # Given a real file, NumPy ignores an error in writing the last block.
                np.save(SimpleNamespace(write=file.write), getattr(fit, name)())
        elif len(fit.dims) <= _DENSE_QUBITS:
            np.savez(partial, factor=fit.factor, floor=fit.floor, **{name: getattr(fit, name)()})
        else:
            np.savez(partial, factor=fit.factor, floor=fit.floor)
