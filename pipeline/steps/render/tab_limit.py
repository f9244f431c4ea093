"""Decide how many pages a worker renders at once.

On the real web most of a render is waiting, which more tabs hide. On a busy machine they only
make each page paint more frames and reuse less.
"""

from __future__ import annotations

import time
from collections.abc import Iterable

import psutil

MIN_TABS = 2
MAX_TABS = 4
_SAMPLE_SECONDS = 1.0
_STUCK_SECONDS = 3.0
#: Below the first share of idle processor time the limit falls, and above the second it rises.
_BUSY_BELOW = 0.1
_IDLE_ABOVE = 0.25


class TabLimit:
    """Keeps the limit between `MIN_TABS` and `MAX_TABS` tabs, by how idle the machine is."""

    def __init__(self) -> None:
        self._tabs = MIN_TABS
        self._sampled_at = time.monotonic()
        self._idle_seconds = psutil.cpu_times().idle

    def tabs(self, starts: Iterable[float]) -> int:
        """Return the limit, given when each open render began. A stuck one adds a tab."""
        now = time.monotonic()
        if now - self._sampled_at > _SAMPLE_SECONDS:
            self._sample(now)
        stuck = [start for start in starts if now - start > _STUCK_SECONDS]
        return min(MAX_TABS, self._tabs + len(stuck))

    def _sample(self, now: float) -> None:
        idle_seconds = psutil.cpu_times().idle
        all_seconds = (now - self._sampled_at) * (psutil.cpu_count() or 1)
        idle_share = (idle_seconds - self._idle_seconds) / all_seconds
        if idle_share > _IDLE_ABOVE:
            self._tabs = MAX_TABS
        elif idle_share < _BUSY_BELOW:
            self._tabs = MIN_TABS
        self._sampled_at = now
        self._idle_seconds = idle_seconds
