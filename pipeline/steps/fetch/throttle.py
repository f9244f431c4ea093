"""Bound the bytes that a worker's transfers hold, by leaving the sockets of some unread.

TCP then makes their servers wait. Only large bodies are paused, and the largest go on, so that
they end and free their memory. The time for which a transfer is paused is not part of its timeout.
"""

from __future__ import annotations

import math
import time

from pipeline.steps.fetch.transport import Transfer, Transport

#: A body is never paused while it is smaller than this.
_SMALL_BYTES = 256 << 10
#: Beside the largest few, the large bodies may hold so much together before they wait.
_MAX_BYTES = 32 << 20
_NEVER_PAUSED = 2
_INTERVAL = 0.01  # in seconds, between two looks at the transfers


class Throttle:
    """Pauses and resumes the transfers of one transport."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._seconds_left: dict[Transfer, float] = {}  # of each paused transfer's timeout
        self._next_look = 0.0

    def adjust(self, *, has_room: bool) -> None:
        """Act on what has arrived. Without room for another response, every large body waits."""
        now = time.monotonic()
        if now < self._next_look and not self._seconds_left:
            return
        self._next_look = now + _INTERVAL
        sizes = self._transport.received(_SMALL_BYTES)
        waiting = set(sizes)
        if has_room:
            others = sorted(sizes, key=sizes.__getitem__)[:-_NEVER_PAUSED]
            waiting = set(others if sum(map(sizes.__getitem__, others)) > _MAX_BYTES else ())
        for transfer in waiting - self._seconds_left.keys():
            self._seconds_left[transfer] = transfer.deadline - now
            transfer.deadline = math.inf
            transfer.was_paused = True
            self._transport.pause(transfer)
        for transfer in self._seconds_left.keys() - waiting:
            transfer.deadline = now + self._seconds_left.pop(transfer)
            if transfer in sizes:  # or it has ended all the same
                self._transport.resume(transfer)
