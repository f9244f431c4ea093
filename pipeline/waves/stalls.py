"""Say what a driver waits for when it makes no progress."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from pipeline.core.progress import Progress, View

_FIRST_PATIENCE, _LONGEST_PATIENCE = 30.0, 300.0
_MAX_NAMED = 3


class StallWatch:
    """Notices that no result arrives. Each notice doubles its patience, so slow crawls get few."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._patience = clock, _FIRST_PATIENCE
        self._results = 0
        self._last_result = self._last_notice = clock()

    def check(self, results: int, *, is_idle: bool) -> float | None:
        """Return for how many seconds `results` has not grown, if it is time to say so."""
        now = self._clock()
        if results != self._results or is_idle:
            self._results, self._last_result = results, now
        if now - max(self._last_result, self._last_notice) < self._patience:
            return None
        self._last_notice, self._patience = now, min(2 * self._patience, _LONGEST_PATIENCE)
        return now - self._last_result


def awaited(progress: Progress, view: View, being_read: list[str]) -> str:
    """Name what the crawl waits for. `being_read` are the URLs that are being extracted."""
    things = [] if view["workers"] else ["a worker"]
    things += [f"{host}, which is down ({reason})" for host, reason in progress.outages.items()]
    things += [
        f"{host}, which is paused for {math.ceil(until - time.time()):,} s"
        for host, until in progress.pauses.items()
        if host not in progress.outages
    ]
    things += [
        f"the {each['step']} of {each['url']} (for {each['seconds']:,.0f} s)"
        for each in view["in_flight"]
    ]
    things += [f"the parser or handler of {url}" for url in being_read]
    things = things or [
        f"{host['host']} ({host['waiting']:,} URLs, {host['delay']:g} s between requests)"
        for host in view["hosts"]
        if host["waiting"]
    ]
    if not things:
        return f"{progress.waiting:,} pages and {progress.to_render:,} renders"
    more = f", and {len(things) - _MAX_NAMED:,} more" if len(things) > _MAX_NAMED else ""
    return ", ".join(things[:_MAX_NAMED]) + more
