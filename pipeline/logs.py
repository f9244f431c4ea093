"""A run's log, which goes to the crawl folder and to whoever watches."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterator


def printable(text: str) -> str:
    """Sites choose part of what is logged; it must not start a line or steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


class _LogFile(logging.FileHandler):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        line = f"{moment} {record.levelname.lower()} {printable(record.getMessage())}"
        trace = record.exc_info and logging.Formatter().formatException(record.exc_info)
        return f"{line}\n{trace}" if trace else line

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the commit that meets it."""


@contextlib.contextmanager
def run_log(path: str, verbose: bool, also: logging.Handler) -> Iterator[logging.Logger]:
    # Not from the global registry, so that two crawls in one process keep their logs apart.
    log = logging.Logger("wavecrawl", logging.DEBUG if verbose else logging.INFO)
    log.addHandler(file := _LogFile(path, encoding="utf-8", errors="replace"))
    log.addHandler(also)
    try:
        yield log
    finally:
        with contextlib.suppress(OSError):
            file.close()
