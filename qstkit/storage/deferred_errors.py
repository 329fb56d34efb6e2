"""A file for libraries that can crash if one of its methods raises an exception, as HDF5 does."""

from __future__ import annotations

import io
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any


class DeferredErrorFile(io.FileIO):
    """A file that stores its first error, and discards all later writes."""

    error: BaseException | None = None
    #: An exception from a signal handler. Writes continue, since the library may read them back.
    interrupt: BaseException | None = None

    def write(self, buffer: Any) -> int:
        """Write all of ``buffer`` unless an error is stored, and return its size in any case."""
        remaining = data = memoryview(buffer).cast("B")
        try:
            while remaining and self.error is None:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        """Resize the file, and store any error."""
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0

    def raise_deferred_error(self) -> None:
        """Raise the stored error, if there is one."""
        if (error := self.interrupt or self.error) is not None:
            raise error


@contextmanager
def open_with_deferred_errors(path: Path) -> Iterator[DeferredErrorFile]:
    """Yield a new file, and raise its stored error at the end of the block.

    It also stores exceptions from signal handlers, such as `KeyboardInterrupt`.
    """
    handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
    if threading.current_thread() is threading.main_thread():
        handlers = {n: h for n in signal.Signals if callable(h := signal.getsignal(n))}

    def handle_signal(number: int, frame: FrameType | None) -> None:
        try:
            handlers[number](number, frame)
        except BaseException as error:
            file.interrupt = error

    with DeferredErrorFile(path, "w+") as file:
        try:
            for number in handlers:
                signal.signal(number, handle_signal)
            yield file
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        file.raise_deferred_error()
