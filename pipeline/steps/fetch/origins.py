"""What a worker knows of each origin, and the three ways in which it stops fetching from one.

A *pause* delays a host's next request. An *outage* returns an origin's jobs to the driver, which
tries them again later. *Giving up* returns them too, and every later one until the next recall.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from pipeline.core import limits, urls
from pipeline.core.backoff import backoff
from pipeline.core.messages import Job, Outage
from pipeline.core.rules import Rules
from pipeline.steps.fetch.health import Health
from pipeline.steps.fetch.outbox import Outbox
from pipeline.steps.fetch.pacing import retry_after
from pipeline.steps.fetch.robots import Robots
from pipeline.steps.fetch.schedule import Schedule
from pipeline.steps.fetch.transport import Transfer

#: After confirming an outage, a worker waits this long for the driver to set the real pause.
_OUTAGE_PAUSE = 1.0


@dataclass(slots=True)
class Origin:
    """The state of one scheme, name and port."""

    name: str
    obeys_robots: bool
    health: Health = field(default_factory=Health)
    failures_in_a_row: int = 0  # pages that have used all their attempts
    is_private: bool = False  # the address guard has refused its robots.txt
    is_given_up: bool = False

    robots: Robots | None = None
    robots_expiry: float = -math.inf
    parked: list[Job] = field(default_factory=list)  # the jobs that wait for robots.txt
    is_asking_robots: bool = False
    robots_attempt: int = 0
    robots_redirects: int = 0


class Origins:
    """Holds the origins. Each pause, outage and giving up is both carried out and reported."""

    def __init__(
        self, rules: Rules, schedule: Schedule, outbox: Outbox, clock: Callable[[], float]
    ) -> None:
        self._rules = rules
        self._schedule = schedule
        self._outbox = outbox
        self._clock = clock
        self._by_name: dict[str, Origin] = {}

    def get(self, name: str) -> Origin:
        """Return the origin of this name, which is made on first use."""
        if name not in self._by_name:
            self._by_name[name] = Origin(name, self._rules.obeys_robots(urls.host_of(name)))
        return self._by_name[name]

    def robots_verdict(self, url: str) -> bool | None:
        """Say whether robots.txt allows a URL, or return None if that file has yet to be read."""
        origin = self._by_name.get(urls.origin_of(url))
        if not self._rules.obeys_robots(urls.host_of(url)):
            return True
        if origin and origin.robots and origin.robots_expiry >= self._clock():
            return origin.robots.allows(urls.document_of(url))
        return None

    def forget(self, host: str) -> None:
        """Drop a host's origins, whose robots.txt will then be read again before any page."""
        for name in (f"http://{host}", f"https://{host}"):
            if name in self._by_name and not self._by_name[name].is_asking_robots:
                del self._by_name[name]

    def recall(self) -> None:
        """Return all parked jobs, and reopen the origins that the user may have asked for since."""
        for name, origin in self._by_name.items():
            self._return_parked(origin)
            if origin.is_given_up or origin.is_private:
                health = Health(origin.health.probe_url)
                self._by_name[name] = Origin(name, origin.obeys_robots, health)

    def pause(self, host: str, seconds: float) -> None:
        self._schedule.pacer(host).pause(self._clock() + seconds)
        pauses = self._outbox.report.pauses
        pauses[host] = max(seconds, pauses.get(host, 0))

    def pause_or_give_up(self, host: str, origin: Origin, seconds: float, source: str) -> None:
        """Pause a host as its server asks, or give the origin up if that is too long."""
        if seconds > limits.RETRY_AFTER:
            asked = f"it asks to wait {seconds:g} s ({source})"
            self.give_up(origin, f"{asked}; the limit is {limits.RETRY_AFTER:g} s")
        elif seconds:
            self.pause(host, seconds)

    def obey_retry_after(self, transfer: Transfer, origin: Origin, attempt: int) -> None:
        """Wait as a response's Retry-After asks. A 429 without one gets the attempt's backoff."""
        headers = transfer.headers
        seconds = retry_after(headers.get("retry-after", ""), headers.get("date"), time.time())
        if seconds is None and transfer.status == 429:
            seconds = backoff(attempt)
        self.pause_or_give_up(urls.host_of(transfer.url), origin, seconds or 0, "Retry-After")

    def report_outage(self, origin: Origin, reason: str) -> None:
        """Return an origin's jobs. Those that failed come last, in case they are bad after all."""
        self._return_queued(origin)
        self._return_parked(origin)
        self._outbox.return_transfers(origin.health.end_probe(is_up=False))
        origin.robots_attempt = 0
        self._rules.proxies.note_outage(urls.site_of(urls.host_of(origin.name)))
        origin.health.down_at = time.time()
        if not origin.is_given_up:
            self._outbox.report.outages[origin.name] = Outage(reason, origin.health.probe_url)
            self.pause(urls.host_of(origin.name), _OUTAGE_PAUSE)

    def give_up(self, origin: Origin, reason: str) -> None:
        if not origin.is_given_up:
            origin.is_given_up = True
            self._outbox.report.given_up[origin.name] = reason
            self._return_queued(origin)

    def _return_parked(self, origin: Origin) -> None:
        self._outbox.return_jobs(origin.parked)
        origin.parked = []

    def _return_queued(self, origin: Origin) -> None:
        """Return the origin's jobs that are in the schedule and have not started."""

        def is_its_page(transfer: Transfer) -> bool:
            return bool(transfer.job) and urls.origin_of(transfer.url) == origin.name

        withdrawn = self._schedule.withdraw(is_its_page, urls.host_of(origin.name))
        self._outbox.return_transfers(withdrawn)
