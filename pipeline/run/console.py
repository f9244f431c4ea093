"""Print a run's notices and its progress on standard error."""

from __future__ import annotations

import logging
import math
import sys
import time
from collections import deque
from typing import TYPE_CHECKING

from pipeline.core.logs import FROM_HANDLER, printable
from pipeline.core.progress import Progress
from pipeline.core.settings import Settings

if TYPE_CHECKING:
    from rich.status import Status

_PLAIN_SECONDS = 5.0
_RATE_SECONDS = 10.0
_MAX_NOTICES = 50


class Console(logging.Handler):
    """Shows progress as a live line on a terminal, and otherwise as a plain line now and then."""

    def __init__(self, settings: Settings, *, quiet: bool = False) -> None:
        """A `quiet` one is for a run that a widget shows. It prints only the handlers' output."""
        super().__init__()
        self._quiet = quiet or settings.quiet
        self._shows_output = not settings.quiet
        self._verbose = settings.verbose
        self._live: Status | None = None
        self._samples: deque[tuple[float, int]] = deque()
        self._last_line = time.monotonic()
        self._notices = 0

    def say(self, text: str) -> None:
        if self._live:
            self._live.console.out(text, highlight=False)
        elif not self._quiet:
            print(text, file=sys.stderr, flush=True)

    def say_beside_widget(self, text: str) -> None:
        """Print what a widget, which stands in for the summary, has no place for."""
        if self._quiet and self._shows_output:
            print(text, file=sys.stderr, flush=True)

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, FROM_HANDLER):
            self._show_output(record)
        elif self._verbose or record.levelno >= logging.WARNING:
            self._show_notice(record)

    def _show_output(self, record: logging.LogRecord) -> None:
        line = printable(record.getMessage())
        if not self._quiet:
            self.say(line)
        elif self._shows_output:  # a notebook paints standard error red
            file = sys.stdout if record.levelno < logging.WARNING else sys.stderr
            print(line, file=file, flush=True)

    def _show_notice(self, record: logging.LogRecord) -> None:
        self._notices += 1
        if self._verbose or self._notices <= _MAX_NOTICES:
            self.say(printable(record.getMessage()))
        elif self._notices == _MAX_NOTICES + 1:
            self.say("further notices go only to crawl.log")

    def show(self, progress: Progress) -> None:
        now = time.monotonic()
        if self._quiet or (self._samples and now - self._samples[-1][0] < 0.25):
            return
        self._samples.append((now, progress.pages_this_run))
        while now - self._samples[0][0] > _RATE_SECONDS:
            self._samples.popleft()
        since, pages = self._samples[0]
        line = _line(progress, (progress.pages_this_run - pages) / max(now - since, 0.25))
        if sys.stderr.isatty():
            from rich.markup import escape

            self._live = self._live or _start_live()
            self._live.update(escape(line))
        elif now - self._last_line >= _PLAIN_SECONDS:
            self._last_line = now
            self.say(line)

    def end_progress(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None


def _start_live() -> Status:
    import rich.console

    live = rich.console.Console(stderr=True).status("", refresh_per_second=4)
    live.start()
    return live


def _line(progress: Progress, rate: float) -> str:
    parts = [
        f"{progress.done:,} done",
        f"{progress.waiting:,} waiting",
        f"{progress.failed:,} failed",
    ]
    if progress.rendered or progress.to_render:
        parts.append(
            f"{progress.rendered:,} of {progress.rendered + progress.to_render:,} rendered"
        )
    if progress.to_check:
        parts.append(f"{progress.to_check:,} resources or links to check")
    parts.append(f"{rate:,.1f} pages/s" if rate < 100 else f"{rate:,.0f} pages/s")
    longest = sorted(progress.pauses.items(), key=lambda pause: -pause[1])
    waits = []
    for host, until in longest[:2]:
        why = "is down, next try in" if host in progress.outages else "asks to wait"
        waits.append(f"; {host} {why} {math.ceil(until - time.time()):,} s")
    return f"{progress.phase}: {', '.join(parts)}{''.join(waits)}"
