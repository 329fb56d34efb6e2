"""Pacing of submissions to IBM's service, and backoff after HTTP status 429."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable

#: The service accepts this many submissions in each window.
MAX_SUBMISSIONS, WINDOW_SECONDS = 5, 60.0
# These add up to more than two windows.
_BACKOFF_SECONDS = (1, 2, 4, 8, 16, 32, 64)
_MARGIN_SECONDS = 0.5

_submission_times: deque[float] = deque(maxlen=MAX_SUBMISSIONS)
_lock = threading.Lock()


def submit_paced[Job](submit_job: Callable[[], Job]) -> Job:
    """Call ``submit_job`` once this process is within the limit, and again after status 429."""
    with _lock:
        if len(_submission_times) == MAX_SUBMISSIONS:
            earliest = _submission_times[0] + WINDOW_SECONDS + _MARGIN_SECONDS
            time.sleep(max(0.0, earliest - time.monotonic()))
        try:
            return call_with_backoff(submit_job)
        finally:
            _submission_times.append(time.monotonic())


def call_with_backoff[Result](request: Callable[[], Result]) -> Result:
    """Return ``request()``, which is repeated at growing intervals after status 429.

    The service did not act on such a request, so repeating it cannot duplicate a job.
    """
    for seconds in _BACKOFF_SECONDS:
        try:
            return request()
        except Exception as error:
            if not is_rate_limit(error):
                raise
        time.sleep(seconds)
    return request()


def is_rate_limit(error: BaseException | None) -> bool:
    """Return whether an error is or wraps status 429; the client often keeps only its text."""
    while error is not None:
        if getattr(error, "status_code", None) == 429 or re.search(r"\b429 Client", str(error)):
            return True
        error = error.__cause__
    return False
