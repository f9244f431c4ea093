"""Get each origin's robots.txt, and act on the answer.

As RFC 9309 says, a file that is missing allows everything, and one that cannot be reached allows
nothing. robots.py reads the file itself.
"""

from __future__ import annotations

from collections.abc import Callable

from pipeline.core import limits, urls
from pipeline.core.backoff import backoff
from pipeline.core.messages import Response
from pipeline.core.settings import Settings
from pipeline.core.tasks import BUILT_IN, CHECK, handler_of
from pipeline.steps import addresses
from pipeline.steps.fetch.origins import Origin, Origins
from pipeline.steps.fetch.outbox import Outbox
from pipeline.steps.fetch.robots import Robots
from pipeline.steps.fetch.schedule import Schedule
from pipeline.steps.fetch.transport import Transfer


class RobotsRequests:
    """Keeps at most one request for robots.txt going for each origin, and only while jobs wait."""

    def __init__(
        self,
        settings: Settings,
        origins: Origins,
        schedule: Schedule,
        outbox: Outbox,
        clock: Callable[[], float],
    ) -> None:
        self.can_move = False  # see `Feed.can_move`
        self.second_tries: set[str] = set()  # see `Feed.second_tries`
        self._settings = settings
        self._origins = origins
        self._schedule = schedule
        self._outbox = outbox
        self._clock = clock
        self._origin_of: dict[Transfer, Origin] = {}  # a redirect may lead to another origin

    def ask(self, origin: Origin) -> None:
        """Request an origin's robots.txt, unless that is under way."""
        if not origin.is_asking_robots:
            origin.robots_redirects = 0
            self._request(origin, f"{origin.name}/robots.txt")

    def cancel(self, transfer: Transfer) -> None:
        """Forget a request that has been taken out of the schedule."""
        self._origin_of.pop(transfer).is_asking_robots = False

    def ended(self, transfer: Transfer) -> Origin:
        """Act on a request that has ended, and return the origin that it was for.

        After a redirect or for a retry, that origin `is_asking_robots` again.
        """
        origin = self._origin_of.pop(transfer)
        origin.is_asking_robots = False
        status = transfer.status or 0
        location = transfer.headers.get("location")
        target = urls.from_header(transfer.url, location) if location else None
        may_redirect = origin.robots_redirects < limits.ROBOTS_REDIRECTS
        is_unreachable = status >= 500 or status == 429 or (transfer.error and status < 300)
        if transfer.refused and not origin.robots_redirects:
            origin.is_private = True
        elif transfer.refused:
            reason = f"robots.txt leads to {transfer.url}, and {addresses.REFUSAL}"
            self._origins.give_up(origin, reason)
        elif transfer.needs_repeat:
            self._request(origin, transfer.url)
        elif status in urls.REDIRECTS and target and may_redirect:
            origin.robots_redirects += 1
            self._request(origin, target)
        elif is_unreachable and origin.obeys_robots:
            self._failed(transfer, origin)
        elif is_unreachable:  # only its list of sitemaps was wanted
            self._adopt(origin, transfer.url, b"")
        else:
            self._adopt(origin, transfer.url, transfer.body if status < 300 else b"")
            # Without a probe URL no outage is waited out, which suits a site that is only checked.
            is_for_pages = any(handler_of(job.encoded_task) != CHECK for job in origin.parked)
            if is_for_pages and not origin.health.probe_url:
                origin.health.probe_url = f"{origin.name}/robots.txt"
        return origin

    def _request(self, origin: Origin, url: str) -> None:
        if not origin.parked:  # its jobs have been recalled
            return
        origin.is_asking_robots = True
        transfer = Transfer(url, None, limits.ROBOTS_BYTES)
        self._origin_of[transfer] = origin
        self._schedule.add(transfer, first=True)

    def _failed(self, transfer: Transfer, origin: Origin) -> None:
        """Ask again for a robots.txt that could not be reached, report an outage, or give up."""
        self._origins.obey_retry_after(transfer, origin, origin.robots_attempt)
        reason = f"robots.txt: {transfer.describe_failure()}"
        is_transient = (transfer.transient or not transfer.error) and not origin.is_given_up
        may_retry = is_transient and urls.host_of(origin.name) not in self.second_tries
        if is_transient and origin.health.probe_url:
            self._origins.report_outage(origin, reason)
        elif may_retry and origin.robots_attempt < self._settings.retries:
            self._origins.pause(urls.host_of(transfer.url), backoff(origin.robots_attempt))
            origin.robots_attempt += 1
            self._request(origin, transfer.url)
        elif may_retry and transfer.status is None and self.can_move:
            self._origins.report_outage(origin, reason)  # another worker may get through
        else:
            if transfer.status is None:
                self._fail_first_page(origin, reason, transfer.started_at)
            self._origins.give_up(origin, reason)

    def _fail_first_page(self, origin: Origin, reason: str, started_at: float) -> None:
        """Give one parked page a failed row, so that a dead host shows in `pages`."""
        for job in origin.parked:
            if handler_of(job.encoded_task) not in BUILT_IN:
                origin.parked.remove(job)
                self._outbox.deliver(Response(job, error=reason, started_at=started_at))
                return

    def _adopt(self, origin: Origin, url: str, body: bytes) -> None:
        """Make `body` the origin's robots.txt, and take up its Crawl-delay."""
        origin.robots = robots = Robots(url, body, self._settings.user_agent)
        origin.robots_expiry = self._clock() + limits.ROBOTS_LIFETIME
        origin.robots_attempt = 0
        if not origin.obeys_robots:
            return
        report = self._outbox.report
        if robots.cut_short:
            report.notices.append(f"{url}: only its first {limits.ROBOTS_BYTES:,} bytes count")
        host = urls.host_of(origin.name)
        pacer = self._schedule.pacer(host)
        if robots.crawl_delay > limits.CRAWL_DELAY:
            asked = f"robots.txt asks for a Crawl-delay of {robots.crawl_delay:g} s"
            self._origins.give_up(origin, f"{asked}; the limit is {limits.CRAWL_DELAY:g} s")
        elif robots.crawl_delay > pacer.crawl_delay:
            pacer.crawl_delay = report.gaps[host] = robots.crawl_delay
