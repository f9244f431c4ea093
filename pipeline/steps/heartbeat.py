"""A worker's side of a lease: it acts only while it hears from the driver."""

from __future__ import annotations

import time
from collections.abc import Callable

#: The longest that a task waits for news. The driver answers each with the next, as a heartbeat.
PATIENCE = 2.0
#: After this long without a task, a worker starts no request,
FENCE = 10.0
#: after this long it drops what it holds for good,
EXPIRY = 25.0
#: and only after this long does the driver give its hosts to another.
SILENCE = 30.0


class ExpiredError(Exception):
    """The worker no longer holds what the driver asks for."""


class Heartbeat:
    def __init__(self, has_left: Callable[[], bool]) -> None:
        """The driver gives away at once what a worker held that has left its cluster."""
        self._has_left = has_left
        self._last = time.monotonic()
        self._ended = False

    @property
    def ended(self) -> bool:
        return self._ended or self._has_left() or time.monotonic() - self._last > EXPIRY

    def renew(self) -> None:
        if self.ended:
            raise ExpiredError
        self._last = time.monotonic()

    def is_fenced(self) -> bool:
        return time.monotonic() - self._last > FENCE

    def end(self) -> None:
        self._ended = True
