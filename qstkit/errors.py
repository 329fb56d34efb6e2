"""The errors that qstkit raises for input it cannot use."""

from collections.abc import Sequence


class DataError(ValueError):
    """Input that is malformed, inconsistent or too large to process."""


class UnderdeterminedError(DataError):
    """Data that two different states fit equally well, because of what was not measured.

    Attributes:
        settings: Labels of settings that would tell the two states apart.
    """

    def __init__(self, message: str, settings: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.settings = list(settings)
