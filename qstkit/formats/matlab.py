"""The numeric and text variables of MATLAB files of any version.

SciPy's reader of versions before 7.3 crashes the interpreter on some damaged files, so files are
read in a subprocess.
"""

import io
import math
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit import storage
from qstkit.errors import DataError

_REJECTED_STATUS = 2


def read_matlab(path: Path) -> dict[str, NDArray[Any]]:
    """Return the variables of a file without axes of length 1; a struct's field is ``"a/b"``."""
    # -P and the parent's path make the child import what the parent does.
    code = (
        f"import sys; sys.path = sys.argv[2:]; from {__name__} import write_variables; "
        "write_variables(sys.argv[1])"
    )
    child = subprocess.run(
        [sys.executable, "-P", "-W", "ignore", "-c", code, str(path), *sys.path],
        capture_output=True,
    )
    if child.returncode == _REJECTED_STATUS:
        raise DataError(child.stderr.decode(errors="replace"))
    if child.returncode:
        raise DataError("the file is damaged: the MATLAB reader crashed on it")
    with np.load(io.BytesIO(child.stdout), allow_pickle=False) as arrays:
        return {name.removeprefix("/"): array for name, array in arrays.items()}


def write_variables(path: str) -> None:
    """Write the variables to standard output as NPZ; the child process runs this."""
    from pymatreader import read_mat

    try:
        with storage.translate_read_errors(path):
            storage.check_unpacked(path, 8 * _count_elements(path))
            variables = {k: v for k, v in read_mat(path).items() if not k.startswith("__")}
            arrays: dict[str, Any] = dict(_flatten_variables("", variables))
            np.savez(buffer := io.BytesIO(), **arrays)
    except DataError as error:
        sys.stderr.buffer.write(str(error).removeprefix(f"{path}: ").encode(errors="replace"))
        sys.exit(_REJECTED_STATUS)
    sys.stdout.buffer.write(buffer.getvalue())


def _count_elements(path: str) -> int:
    """Return the number of elements that a file declares, and reject data in other files."""
    import h5py
    from scipy.io import whosmat

    if not h5py.is_hdf5(path):
        return sum(math.prod(shape) for _, shape, _ in whosmat(path))
    with h5py.File(path, "r") as file:
        links: dict[str, object] = {}
        file.visititems_links(links.__setitem__)
        items = [file[name] for name, link in links.items() if isinstance(link, h5py.HardLink)]
        datasets = [item for item in items if isinstance(item, h5py.Dataset)]
        if len(items) < len(links) or any(item.external or item.is_virtual for item in datasets):
            raise DataError("the file has links, which are not followed; save it again in MATLAB")
        return sum(item.size for item in datasets)


def _flatten_variables(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield the arrays in a variable; a cell array of equal shapes is one array."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten_variables(f"{name}/{key}", item)
        return
    try:
        array = value.toarray() if hasattr(value, "toarray") else np.array(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind in "biufcU" and array.size:
        yield name, array
    elif isinstance(value, list):
        yield from _flatten_variables(name, dict(enumerate(value)))
