"""Catch what handlers print, log and warn of, in the handler process.

Each line leaves the process at once, so it is not lost if its handler then hangs or crashes.
"""

from __future__ import annotations

import contextlib
import io
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pipeline.core import limits
from pipeline.core.messages import Output
from pipeline.core.usercode import is_users


@dataclass
class _Call:
    """Where the output of one running handler goes."""

    send: Callable[[Output], None]
    room: int = limits.OUTPUT_CHARACTERS
    unfinished_line: str = ""
    is_muted: bool = False

    def say(self, level: int, text: str) -> None:
        if self.is_muted or self.room < 0 or not text.strip():
            return
        self.send(Output(level, text[: self.room]))
        self.room -= len(text)
        if self.room < 0:
            note = f"its output is cut off at {limits.OUTPUT_CHARACTERS:,} characters, the limit"
            self.send(Output(logging.WARNING, note))

    def write(self, text: str) -> None:
        if not self.is_muted and self.room >= 0:
            lines, _, self.unfinished_line = (self.unfinished_line + text).rpartition("\n")
            self.say(logging.INFO, lines)


_calls: dict[int, _Call] = {}  # by thread, the latest last


def install(*, verbose: bool) -> None:
    """Take over the standard streams and the root logger, which also gets the warnings."""
    sys.stdout = sys.stderr = io.TextIOWrapper(
        _Stream(), "utf-8", errors="backslashreplace", write_through=True
    )
    level = logging.DEBUG if verbose else logging.INFO
    logging.basicConfig(level=level, format="%(message)s", handlers=[_LogHandler()], force=True)
    logging.captureWarnings(True)


@contextlib.contextmanager
def sent_to(send: Callable[[Output], None]) -> Iterator[None]:
    """Send this thread's output to a function while the block runs."""
    call = _calls[threading.get_ident()] = _Call(send)
    try:
        yield
    finally:
        call.write("\n")
        del _calls[threading.get_ident()]


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Drop this thread's output while the block runs."""
    call = _calls.get(threading.get_ident()) or _Call(lambda _: None)
    call.is_muted = True
    try:
        yield
    finally:
        call.is_muted = False


def _current_call() -> _Call | None:
    """Return this thread's call. A thread that a handler has started counts for the latest."""
    calls = _calls.copy()
    return calls.get(threading.get_ident()) or next(reversed(calls.values()), None)


class _Stream(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        """Return the worker's standard error, for a program that a handler starts."""
        return 2

    def write(self, data: bytes) -> int:  # type: ignore[override]
        if call := _current_call():
            call.write(bytes(data).decode(errors="replace"))
        return len(data)


class _LogHandler(logging.Handler):
    """Passes on all that the user's own code logs, and the warnings and errors of libraries."""

    def emit(self, record: logging.LogRecord) -> None:
        call = _current_call()
        if call and (record.levelno >= logging.WARNING or is_users(record.pathname)):
            try:
                call.say(record.levelno, self.format(record).strip())
            except (TypeError, ValueError):  # its arguments do not fit its message
                self.handleError(record)
