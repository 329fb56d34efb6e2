"""Errors of a recorded run. After either, the run can resume from its record."""


class RunError(OSError):
    """The service is unreachable, or some jobs of a run failed or were not submitted."""


class RunTimeoutError(RunError, TimeoutError):
    """The timeout expired before a run's jobs finished. The jobs keep running."""


def format_error(error: Exception) -> str:
    """Return the message of a client's error, without quotes or a final period."""
    return str(getattr(error, "message", error)).strip("'\" .")
