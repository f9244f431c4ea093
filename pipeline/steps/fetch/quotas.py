"""Wait out the rate limits of the hosts to which `Handlers.host` has given a `cooldown`."""

from __future__ import annotations

import time
from collections import Counter

from pipeline.core import limits
from pipeline.core.messages import Job
from pipeline.steps.fetch.pacing import is_rate_limited, quota_reset, retry_after
from pipeline.steps.fetch.transport import Transfer


class Quota:
    """Follows one host's rate limit.

    If the host does not say how long to wait, the pause is the cooldown, doubled for each refusal
    in a row. A job waits out only so many refusals before they count as failures.
    """

    def __init__(self, cooldown: float) -> None:
        self._cooldown = self._next_pause = cooldown
        self._refusals: Counter[int] = Counter()  # by job id

    def judge(self, transfer: Transfer, job: Job, *, is_paused: bool) -> tuple[float, bool]:
        """Return the seconds that the host is to pause, and whether the job is to run again.

        What ends during a pause was sent before it, so it neither doubles nor resets the cooldown.
        """
        headers = transfer.headers
        now = time.time()
        seconds = quota_reset(headers, now)
        if not is_rate_limited(transfer.status, headers, transfer.body):
            self._refusals.pop(job.id, None)
            if not is_paused:
                self._next_pause = self._cooldown
            return seconds or 0, False
        asked = retry_after(headers.get("retry-after", ""), headers.get("date"), now)
        if asked is not None:
            seconds = max(asked, 1)
        elif seconds is None and not is_paused:
            seconds = self._next_pause
            self._next_pause *= 2
        self._refusals[job.id] += 1
        return seconds or 0, self._refusals[job.id] <= limits.RATE_LIMITED
