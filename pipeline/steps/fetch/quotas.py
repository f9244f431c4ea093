"""The rate limits of hosts that were given a `cooldown`."""

from __future__ import annotations

import time
from collections import Counter

from pipeline.core import limits
from pipeline.core.messages import Job
from pipeline.steps.fetch.pacing import is_rate_limited, quota_reset, retry_after
from pipeline.steps.fetch.transport import Transfer


class Quota:
    def __init__(self, cooldown: float) -> None:
        self._cooldown = self._next = cooldown
        self._refusals: Counter[int] = Counter()  # by job

    def judge(self, transfer: Transfer, job: Job, *, is_paused: bool) -> tuple[float, bool]:
        """How long the host is to pause, and whether the job is to run again after that.

        What ends during a pause was sent before it, so it neither doubles nor resets the cooldown.
        """
        headers, now = transfer.headers, time.time()
        seconds = quota_reset(headers, now)
        if not is_rate_limited(transfer.status, headers, transfer.body):
            self._refusals.pop(job.id, None)
            self._next = self._next if is_paused else self._cooldown
            return seconds or 0, False
        asked = retry_after(headers.get("retry-after", ""), headers.get("date"), now)
        if asked is not None:
            seconds = max(asked, 1)
        elif seconds is None and not is_paused:
            seconds, self._next = self._next, 2 * self._next
        self._refusals[job.id] += 1
        return seconds or 0, self._refusals[job.id] <= limits.RATE_LIMITED
