"""A worker's side of a lease: it fetches only while it hears from the driver.

The driver leases each site to one worker, and gives it to another when that one falls silent. A
silent worker may be cut off and not dead, so it has to stop by itself first. The limits below, in
seconds, must therefore stay in ascending order. A task that arrives just before the expiry still
renews the lease, so the expiry and the fence together must not exceed the silence.
"""

from __future__ import annotations

import time
from collections.abc import Callable

#: A Dask task waits at most this long for a report. The driver answers each with the next task.
PATIENCE = 2.0
#: After this long without a Dask task, a worker starts no request.
FENCE = 10.0
#: After this long, it cuts its requests and drops what it holds for good.
EXPIRY = 20.0
#: After this long without a result, the driver leases the worker's sites to another.
SILENCE = 30.0


class ExpiredError(Exception):
    """The worker no longer holds the session that the driver asks for."""


class Heartbeat:
    """Knows when the driver was last heard. Once it has ended, it cannot be renewed.

    `has_left` says whether the worker has left its cluster. That ends the heartbeat at once,
    because the driver then gives the worker's sites away without waiting.
    """

    def __init__(
        self, has_left: Callable[[], bool], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.clock = clock
        self._has_left = has_left
        self._renewed_at = clock()
        self._was_ended = False

    @property
    def ended(self) -> bool:
        return self._was_ended or self._has_left() or self.clock() - self._renewed_at > EXPIRY

    def renew(self) -> None:
        """Note that the driver has been heard. Raise ExpiredError if that is too late."""
        if self.ended:
            raise ExpiredError
        self._renewed_at = self.clock()

    def is_fenced(self) -> bool:
        """Say whether the worker must start no request now."""
        return self.ended or self.clock() - self._renewed_at > FENCE

    def end(self) -> None:
        self._was_ended = True
