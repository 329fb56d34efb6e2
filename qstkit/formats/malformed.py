"""The error for a layout that is recognized, but has a missing field or one of the wrong type."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from qstkit.errors import DataError


@contextmanager
def require_structure(requirement: str) -> Iterator[None]:
    """Turn the error of a malformed field into a `DataError` that states ``requirement``."""
    try:
        with np.errstate(over="raise", divide="raise", invalid="raise"):
            yield
    except DataError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise DataError(f"{requirement} ({cause:.120})") from error
