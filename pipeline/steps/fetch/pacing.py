"""When the next request to one host may start."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime

_EPOCH_OR_LATER = 1e9  # a reset is a Unix time at some services, and seconds from now at others


@dataclass(slots=True)
class Pacer:
    gap: float
    slots: int
    crawl_delay: float = 0.0
    active: int = 0
    last_start: float = -math.inf
    paused_until: float = -math.inf

    def ready_at(self) -> float:
        """Infinite while every slot is taken."""
        if self.active >= self.slots:
            return math.inf
        return max(self.last_start + max(self.gap, self.crawl_delay), self.paused_until)

    def has_gap(self) -> bool:
        return bool(self.gap or self.crawl_delay)

    def start(self, now: float) -> None:
        self.active += 1
        self.last_start = now

    def note_sending(self, now: float) -> None:
        """A request that connecting or a busy machine has held up must not shorten the next gap."""
        self.last_start = max(self.last_start, now)

    def finish(self) -> None:
        self.active -= 1

    def pause(self, until: float) -> None:
        self.paused_until = max(self.paused_until, until)


def retry_after(value: str, server_date: str | None, unix_now: float) -> float | None:
    """The seconds that a Retry-After header asks for, or None if it is nonsense.

    A date is measured from the server's own Date, since its clock may differ from ours.
    """
    value = value.strip()
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return float(value)
    until = _unix_time(value)
    return None if until is None else max(0.0, until - (_unix_time(server_date) or unix_now))


def is_rate_limited(status: int | None, headers: Mapping[str, str], body: bytes) -> bool:
    """A 403 may be a limit, as at GitHub, or a refusal for good."""
    if status != 403:
        return status == 429
    return "retry-after" in headers or _is_spent(headers) or b"rate limit" in body[:2000].lower()


def quota_reset(headers: Mapping[str, str], unix_now: float) -> float | None:
    """If a response says that the quota is spent, the seconds until it is renewed."""
    reset = headers.get("x-ratelimit-reset") or headers.get("ratelimit-reset", "")
    if (
        not _is_spent(headers)
        or (seconds := retry_after(reset, headers.get("date"), unix_now)) is None
    ):
        return None
    if seconds > _EPOCH_OR_LATER:
        seconds -= _unix_time(headers.get("date")) or unix_now
    return max(seconds, 1.0)


def _is_spent(headers: Mapping[str, str]) -> bool:
    return "0" in (headers.get("x-ratelimit-remaining"), headers.get("ratelimit-remaining"))


def _unix_time(date: str | None) -> float | None:
    try:
        moment = parsedate_to_datetime(date or "")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
