"""Work out when the next request to a host may start, and read the waits that servers ask for."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime

#: Some services give a quota's reset as a Unix time, and others as seconds from now.
_MIN_UNIX_TIME = 1e9


@dataclass(slots=True)
class Pacer:
    """Keeps one host's requests apart, within its slots, and out of its pauses."""

    gap: float  # the seconds from one start to the next
    slots: int  # how many requests may be in flight
    crawl_delay: float = 0.0  # from robots.txt; it counts if it is longer than `gap`
    active: int = 0
    last_start: float = -math.inf
    paused_until: float = -math.inf

    def ready_at(self) -> float:
        """Return when the next request may start, which is infinity while every slot is taken."""
        if self.active >= self.slots:
            return math.inf
        return max(self.last_start + max(self.gap, self.crawl_delay), self.paused_until)

    def has_gap(self) -> bool:
        return bool(self.gap or self.crawl_delay)

    def start(self, now: float) -> None:
        self.active += 1
        self.last_start = now

    def note_sending(self, now: float) -> None:
        """Count the gap from when a request goes out, since connecting may have held it up."""
        self.last_start = max(self.last_start, now)

    def finish(self) -> None:
        self.active -= 1

    def pause(self, until: float) -> None:
        self.paused_until = max(self.paused_until, until)


def retry_after(value: str, server_date: str | None, unix_now: float) -> float | None:
    """Return the seconds that a Retry-After header asks for, or None if it is nonsense.

    A date is measured from the server's own Date, since its clock may differ from ours.
    """
    value = value.strip()
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return float(value)
    until = _unix_time(value)
    if until is None:
        return None
    return max(0.0, until - (_unix_time(server_date) or unix_now))


def is_rate_limited(status: int | None, headers: Mapping[str, str], body: bytes) -> bool:
    """Say whether a response tells of a rate limit. Some services, like GitHub, use a 403."""
    if status != 403:
        return status == 429
    return "retry-after" in headers or _is_spent(headers) or b"rate limit" in body[:2000].lower()


def quota_reset(headers: Mapping[str, str], unix_now: float) -> float | None:
    """Return the seconds until a spent quota is renewed, or None if the headers tell of none."""
    if not _is_spent(headers):
        return None
    reset = headers.get("x-ratelimit-reset") or headers.get("ratelimit-reset", "")
    seconds = retry_after(reset, headers.get("date"), unix_now)
    if seconds is None:
        return None
    if seconds > _MIN_UNIX_TIME:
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
