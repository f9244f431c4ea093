"""A run's log goes to the crawl folder and to the console."""

from __future__ import annotations

import contextlib
import logging
import logging.handlers
import time
from collections.abc import Iterator

#: A log record has this attribute if it holds what a handler has printed or logged.
FROM_HANDLER = "from_handler"


def printable(text: str) -> str:
    """Replace control characters with spaces, so that a site's text cannot steer a terminal.

    Nor can such text then forge a line of the log.
    """
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


class _LogFile(logging.FileHandler):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        line = f"{moment} {record.levelname.lower()} {printable(record.getMessage())}"
        trace = record.exc_info and logging.Formatter().formatException(record.exc_info)
        return f"{line}\n{trace}" if trace else line

    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore a failed write. A full disk is reported once, by the commit that meets it."""


class RunLog(logging.Logger):
    """The log of one run. What is logged before its file can be opened is held until then.

    It is not in the global registry, so two crawls in one process keep their logs apart.
    """

    def __init__(self, verbose: bool, console: logging.Handler) -> None:
        super().__init__("wavecrawl", logging.DEBUG if verbose else logging.INFO)
        self._held = logging.handlers.MemoryHandler(capacity=1)  # without a target it keeps all
        self.addHandler(self._held)
        self.addHandler(console)

    @contextlib.contextmanager
    def writing_to(self, path: str) -> Iterator[None]:
        """Append what is held, and what is logged while the block runs, to the file at `path`."""
        file = _LogFile(path, encoding="utf-8", errors="replace")
        self._held.setTarget(file)
        self._held.flush()
        try:
            yield
        finally:
            self._held.setTarget(None)
            with contextlib.suppress(OSError):
                file.close()
