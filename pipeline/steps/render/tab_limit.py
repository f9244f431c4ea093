"""How many pages a worker renders at once.

On the real web most of a render is waiting, which more tabs hide. On a busy machine they only
make each page paint more frames and reuse less.
"""

from __future__ import annotations

import time
from collections.abc import Iterable

import psutil

FEWEST, MOST = 2, 4
_LOOK_SECONDS, _STUCK_SECONDS = 1.0, 3.0
_BUSY, _SLACK = 0.1, 0.25  # the share of the machine's time that is idle


class TabLimit:
    def __init__(self) -> None:
        self._tabs = FEWEST
        self._looked, self._idle = time.monotonic(), psutil.cpu_times().idle

    def tabs(self, starts: Iterable[float]) -> int:
        """`starts` has the time at which each open render began."""
        now = time.monotonic()
        if now - self._looked > _LOOK_SECONDS:
            idle = psutil.cpu_times().idle
            share = (idle - self._idle) / (now - self._looked) / (psutil.cpu_count() or 1)
            self._tabs = MOST if share > _SLACK else FEWEST if share < _BUSY else self._tabs
            self._looked, self._idle = now, idle
        return min(MOST, self._tabs + sum(now - start > _STUCK_SECONDS for start in starts))
